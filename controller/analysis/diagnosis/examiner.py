"""Follows a run's turns, live or recorded, in flat memory, and says what limits the rig."""

import contextlib
from typing import get_args

import numpy as np

from controller.analysis.diagnosis import drive, pole, reach
from controller.analysis.diagnosis.evidence import Clues, Evidence
from controller.analysis.diagnosis.finding import Code, Finding
from controller.analysis.diagnosis.following import Attempts, Piece, Pieces
from controller.control.signals import Report
from controller.model.dynamics import Model
from controller.model.rows import PoorData
from controller.model.work import Job, Work, finish
from controller.protocol.messages import Sample
from controller.rig import Rig

PERIOD_STRETCHES, FIRST_STRETCHES = 50, 5
"""Each two minutes are judged alone, so that a long calm cannot hide a spell of trouble."""
MIMICS: dict[Code, tuple[Code, ...]] = {
    "BACKLASH": ("CART_SLIPS", "SENSOR_NOISY", "RESONANCE", "PIVOT_STICKS"),
    "ANGLE_DRIFTS": ("CART_SLIPS",),
}
"""What each cause can pass for, and so is not reported beside it."""
MISLEAD_MODEL: tuple[Code, ...] = ("DELAY", "BACKLASH", "ANGLE_DRIFTS")
HINDER_SWING: tuple[Code, ...] = ("PIVOT_STICKS", "SENSOR_NOISY")


class Examiner:
    """`follow` only keeps the sample. The fits are made in the slices of `advance`."""

    def __init__(self, rig: Rig, learner: str) -> None:
        self._rig, self._may_fall = rig, learner not in ("fast", "lqr")
        self._pieces, self._attempts = Pieces(), Attempts(self._may_fall, rig.limits.duty)
        self._evidence, self._job = Evidence(rig.encoders), Job()
        self._earlier: dict[Code, Finding] = {}
        self._homings = 0
        self.stretches = 0
        self.findings: list[Finding] = []
        """So far, the likeliest first."""

    def follow(self, sample: Sample | None, report: Report) -> None:
        self._pieces.follow(sample, report)
        self._attempts.follow(report)

    @property
    def is_behind(self) -> bool:
        return bool(self._job and self._pieces.ready)

    def advance(self) -> bool:
        """One slice. False if there was nothing to do."""
        if not self._job:
            if not self._pieces.ready:
                return False
            self._job.start(self._examine(self._pieces.ready.popleft()))
        self._job.advance()
        return True

    def conclude(self, model: Model | None) -> list[Finding]:
        """At the end of the run, with the controller's last model. This can take a fifth of a second."""
        self._pieces.break_off()
        while self.advance():
            pass
        finish(self._judge())
        found = self.findings
        # What is wrong at the top matters only once the pole gets there.
        first = [finding for finding in found if finding.code in HINDER_SWING]
        if limits := self._limits(model):
            self.findings = [*first, *limits, *(each for each in found if each.code not in HINDER_SWING)]
        return self.findings

    def _limits(self, model: Model | None) -> list[Finding]:
        attempts, evidence = self._attempts, self._evidence
        if any(attempts.caught or finding.code in MISLEAD_MODEL for finding in self.findings):
            return []
        if model is not None and attempts.are_failing and attempts.swinging_ticks:
            found = reach.judge_reach(
                evidence.with_pole(model), self._rig, evidence.highest_deg, attempts.flat_out
            )
            if found:
                return found
        stalled = attempts.are_failing or "NO_MOTION" in attempts.faults
        if not (self.stretches and stalled):
            return []
        found = reach.judge_crawl(evidence.top_speed, evidence.top_duty, self._rig)
        if not (found or attempts.lifted) and attempts.are_failing and evidence.knows_pole:
            return reach.judge_track(evidence.pole_per_m, self._rig)
        return found

    def _examine(self, piece: Piece) -> Work[None]:
        evidence = self._evidence
        if evidence.clues.stretches >= PERIOD_STRETCHES or piece.homings != self._homings:
            yield from self._judge()
            self._earlier, evidence.clues = {finding.code: finding for finding in self.findings}, Clues()
            yield 0.0
        if piece.homings != self._homings:
            evidence.zeros, self._homings = pole.Zeros(), piece.homings
        with contextlib.suppress(PoorData, np.linalg.LinAlgError):
            stretch = yield from evidence.take(piece)
            self.stretches += 1
            yield 0.0
            if piece.fault_code and (
                finding := drive.judge_fault(stretch, piece.fault_code, evidence.reach_m, self._rig)
            ):
                self._earlier[finding.code] = finding
        if evidence.clues.stretches >= FIRST_STRETCHES or piece.fault_code:
            yield from self._judge()

    def _judge(self) -> Work[None]:
        clues, struggling = self._evidence.clues, self._attempts.are_failing and not self._may_fall
        now = [
            drive.judge_delay(clues.delay),
            drive.judge_play(clues.play, clues.skips),
            drive.judge_slips(clues.skips, clues.slip, self._rig),
            pole.judge_sticking(clues.sticking),
            pole.judge_noise(clues.noise, self._rig, struggling),
            pole.judge_ringing(
                clues.rings, struggling, self._may_fall, "STEPS_LOST" in self._attempts.faults
            ),
        ]
        yield 0.0
        now.append(self._evidence.zeros.judge(self._evidence.stick_deg))
        found = self._earlier | {finding.code: finding for finding in now if finding}
        hidden = {mimic for code in found for mimic in MIMICS.get(code, ())}
        self.findings = [found[code] for code in get_args(Code) if code in found and code not in hidden]
