"""Takes every measure of each piece of a run, in slices short enough for the loop, and keeps the clues."""

import math
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from controller.analysis.diagnosis import drive, pole
from controller.analysis.diagnosis.finding import Clue, Plot, pooled
from controller.analysis.diagnosis.following import Piece
from controller.analysis.diagnosis.stretch import DAMPING, POLE, SLOW_WINDOW_S, Stretch, fit_imperfect_pole
from controller.model.dynamics import Model
from controller.model.rows import Rows
from controller.model.work import Work
from controller.model.zero import fit_zero
from controller.rig import Encoders

LIVELY_M_S, LIVELY_RAD = 0.01, 0.02
"""The spread of the cart's speed, or of the angle, below which a stretch tells nothing of how they move."""
USABLE_POLE, SURE_POLE = 0.5, 0.08
"""Standard errors of `pole_per_m`, as shares of it."""
KEPT_POLES = 9
USUAL_POLE_PER_M = 3.0
"""Until the rig's own is known."""
LEAST_DELAY_TICKS, LEAST_PLAY_TICKS = 45, 70
"""One step of the duty could be explained in many ways."""
THOROUGH_STRETCHES, SAMPLED_EVERY = 50, 4
"""Later in a run, the costly fits take only some of the stretches of steady balancing."""
NO_PLOT = Plot("", "", {})


@dataclass
class Clues:
    stretches: int = 0
    delay: list[Clue] = field(default_factory=list)
    play: list[Clue] = field(default_factory=list)
    skips: list[Clue] = field(default_factory=list)
    slip: list[Clue] = field(default_factory=list)
    sticking: list[Clue] = field(default_factory=list)
    noise: list[Clue] = field(default_factory=list)
    rings: list[pole.Ring] = field(default_factory=list)


class Evidence:
    def __init__(self, encoders: Encoders) -> None:
        self._encoders, self._taken = encoders, 0
        self.clues, self.zeros = Clues(), pole.Zeros()
        self._poles: list[Clue] = []
        self._dampings: list[Clue] = []
        self._zero_rad = self.stick_deg = 0.0
        self.top_speed = Clue(0.0, 0.0, NO_PLOT)
        self.top_duty = self.highest_deg = 0.0
        self.reach_m = [0.0, 0.0]
        """The furthest that the count has been, to the negative and to the positive side."""

    def take(self, piece: Piece) -> Work[Stretch]:
        """Raises PoorData if too few of its angles were read."""
        time_s, motion, balancing = piece.motion(self._encoders)
        yield 0.0
        clues, slow = self.clues, Rows(motion, SLOW_WINDOW_S)
        clues.stretches, self._taken = clues.stretches + 1, self._taken + 1
        is_due = balancing < 1 or self._taken <= THOROUGH_STRETCHES or self._taken % SAMPLED_EVERY == 0
        is_lively = is_due and slow.speed.std() > LIVELY_M_S
        yield 0.0
        guess_per_m = self.pole_per_m
        self._zero_rad, zero_error_rad = fit_zero(slow, guess_per_m)
        yield 0.0
        if is_lively or (is_due and slow.angle.std() > LIVELY_RAD):
            yield from self._fit_pole(Stretch(time_s[1:-1], slow, balancing, guess_per_m, self._zero_rad))
        if not math.isclose(guess_per_m, self.pole_per_m, rel_tol=0.02):
            self._zero_rad, zero_error_rad = fit_zero(slow, self.pole_per_m)
            yield 0.0
        stretch = Stretch(time_s[1:-1], Rows(motion), balancing, self.pole_per_m, self._zero_rad)
        self._note_extremes(stretch)
        if self._poles and piece.fault_code != "POLE_STILL":
            self.zeros.add(stretch, zero_error_rad)
        yield 0.0
        spectrum = pole.spectrum(stretch)
        clues.noise.append(pole.measure_noise(spectrum))
        clues.rings += filter(None, [pole.measure_ring(stretch, spectrum)])
        yield 0.0
        has_play = False
        if is_lively and len(time_s) >= LEAST_DELAY_TICKS:
            clues.delay += filter(None, [(yield from drive.measure_delay(stretch))])
            yield 0.0
        if is_lively and len(time_s) >= LEAST_PLAY_TICKS:
            clues.play.append((yield from drive.measure_play(stretch._replace(rows=slow))))
            has_play = clues.play[-1].size > 0
            yield 0.0
        if self._poles and self._poles[0].error < SURE_POLE and not has_play:
            clues.skips += filter(None, [(yield from drive.measure_skip(stretch))])
        return stretch

    @property
    def knows_pole(self) -> bool:
        return bool(self._poles)

    @property
    def pole_per_m(self) -> float:
        return pooled(self._poles).size if self._poles else USUAL_POLE_PER_M

    def _fit_pole(self, stretch: Stretch) -> Work[None]:
        fit = yield from fit_imperfect_pole(stretch)
        yield 0.0
        doubt = fit.error(POLE) / fit.values[POLE] if fit.values[POLE] > 0 else math.inf
        if doubt < USABLE_POLE:
            self._poles = _surest([*self._poles, Clue(float(fit.values[POLE]), doubt, NO_PLOT)])
            damping = Clue(float(fit.values[DAMPING]), fit.error(DAMPING), NO_PLOT)
            self._dampings = _surest([*self._dampings, damping])
        if doubt < SURE_POLE:
            self.clues.sticking += filter(None, [pole.measure_sticking(stretch, fit)])
            self.clues.slip += filter(None, [drive.measure_slip(stretch, fit)])
            self.stick_deg = pole.sticking_deg(self.clues.sticking) or self.stick_deg
        yield 0.0

    def _note_extremes(self, stretch: Stretch) -> None:
        position_m, duty, rows = stretch.motion.position_m, stretch.motion.duty, stretch.rows
        self.reach_m = [max(self.reach_m[0], -position_m.min()), max(self.reach_m[1], position_m.max())]
        self.top_duty = max(self.top_duty, float(np.abs(duty).max()))
        self.highest_deg = max(self.highest_deg, math.degrees(math.acos(-stretch.cos.max())))
        if (top_m_s := float(np.abs(rows.smooth(rows.speed)).max())) >= self.top_speed.size:
            lines = {"Speed (m/s)": (stretch.time_s, rows.speed), "Duty": (stretch.time_s, duty[1:-1])}
            self.top_speed = Clue(top_m_s, 0.0, Plot("Time (s)", "", lines))

    def with_pole(self, model: Model) -> Model:
        """In small swings the model's damping is mostly dry friction, which matters less in large ones."""
        if not self._poles:
            return model
        damping = pooled(self._dampings)
        dry_per_s = 8 / math.pi**2 * math.radians(self.stick_deg) * model.pole_frequency_rad_s  # at ±90°
        return replace(
            model,
            pole_per_m=self.pole_per_m,
            reaction_m=model.reaction_m * model.pole_per_m / self.pole_per_m,
            damping_per_s=damping.size + damping.error + dry_per_s,
        )


def _surest(clues: list[Clue]) -> list[Clue]:
    return sorted(clues, key=lambda clue: clue.error)[:KEPT_POLES]
