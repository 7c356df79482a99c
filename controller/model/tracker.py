"""The one owner of the model and of the angle's zero. Everything else is handed them as frozen values."""

import contextlib
import itertools
import math

import numpy as np
from msgspec import Struct, field

from controller.model.brake import weak_brake_m_s2
from controller.model.change import EXCITATION_TICKS, WINDOW_TICKS, ChangeDetector, Excitation, inspect, refit
from controller.model.dynamics import Model, State, clip
from controller.model.fit import Touched, agrees, fit_model, refit_reaction
from controller.model.history import BREAK, JOINED, UNSEEN, History, Motion
from controller.model.rows import PoorData, Rows
from controller.model.work import Job, Work
from controller.model.zero import fit_zero
from controller.protocol.messages import PERIOD_S

MAX_BRIDGED_TICKS = 2
ZERO_DOUBT_RAD = 0.02
"""A fit finds the zero less exactly than homing or balancing does, so it corrects only a large error."""
GOOD_FIT, USABLE_FIT = 0.05, 0.2
"""Relative standard errors of the motor's gain and the pole's constant."""
SAME, SIMILAR = 0.015, 0.17
"""A loaded model that is the same is kept. For a similar one, the fit takes over and the networks stay."""
FIRST_ZERO_TIME_S, ZERO_TIME_S = 0.4, 3.0
"""The trim is quick at first: an off-centre magnet puts upright some degrees from opposite to hanging."""
DRIFT_RAD, DRIFT_TIME_S = math.radians(1.5), 0.7
"""A zero that moves this far after it has settled is drifting, and is trimmed this quickly from then on."""
PARKED_M, PARKED_TICKS, PARKED_SLOWING = 0.0005, 30, 20
"""Over a cart that stands, a pole is held by its pivot's friction, wherever it last stopped. To take that
for upright would send the cart hunting, so the trim is then this much slower."""
RETAKE_EVERY_TICKS, RETAKE_TICKS = 50, 120
SLIPPED_RAD, FREE_SWING_RAD, SURE_ZERO_RAD = math.radians(5), math.radians(8), math.radians(1.5)
"""No off-centre sensor is as far out as the first. A pole that swings less than the second may be held."""
MAX_LEAN_RAD = 0.05
"""The largest error in the angle's zero that one tick may suggest, so that a push barely moves it."""
BRAKE_TICKS, FALL_TICKS = 50, 20
RESTORED_WINDOWS = 7
SETTLING_TICKS = 100
"""A catch is no time to judge the model."""


class Tracker(Struct, dict=True):
    rng: np.random.Generator
    loaded: Model | None = None
    """A policy's model, until this rig has confirmed or refuted it. Nothing relies on it meanwhile."""
    model: Model | None = None
    zero_rad: float = 0.0
    """The measured angle of a pole that is truly upright."""
    trimmed_s: float = 0.0
    settled_rad: float = 0.0
    drifts: bool = False
    parked_m: float = 0.0
    parked_ticks: int = 0
    history: History = field(default_factory=History)
    detector: ChangeDetector = field(default_factory=ChangeDetector)
    excitation: Excitation = field(default_factory=Excitation)
    followed_ticks: int = 0
    since_retake_ticks: int = 0
    news: list[str] = []

    def __post_init__(self) -> None:
        self.job = Job()

    def record(self, raw: State, duty: float, free_ticks: int, is_seen: bool = True) -> None:
        """`free_ticks` is the time since the sample before, or 0 if someone may have held the rig."""
        self.since_retake_ticks += 1
        is_joined = 0 < free_ticks <= MAX_BRIDGED_TICKS and self.history.count > 0
        link = (JOINED if is_seen else UNSEEN) if is_joined else BREAK
        for back in range(is_joined * (free_ticks - 1), 0, -1):  # a few missed samples would spoil many rows
            position_m = raw.position_m - back * PERIOD_S * raw.speed_m_s
            angle_rad = raw.angle_rad - back * PERIOD_S * raw.rate_rad_s
            self.history.add(position_m, angle_rad, float(self.history.latest(1).duty[0]), link)
        self.history.add(raw.position_m, raw.angle_rad, duty, link)

    def fit(self, allowed_error: float, pole_falls: bool = False, was_brief: bool = False) -> Work[bool]:
        """At rest: a model from the whole history. False if it is like the loaded one. Raises PoorData."""
        motion = self.history.latest()
        try:
            fit = yield from fit_model(motion, self.zero_rad)
        except Touched:
            self.history = History()
            raise
        if (error := max(fit.gain_error, fit.pole_error)) > allowed_error:
            raise PoorData(f"the fit is uncertain by {error:.0%}")
        yield 1.0
        if self.loaded and not agrees(self.loaded, fit, motion, SIMILAR):
            if was_brief:
                raise PoorData("a short probe has left the policy's model in doubt")
            self.loaded = None
            self.news.append("The policy's model does not fit this rig")
            if error > GOOD_FIT:
                raise PoorData(f"the fit is uncertain by {error:.0%}")
        loaded, self.loaded = self.loaded, None
        yield 1.0
        is_same = loaded is not None and agrees(loaded, fit, motion, SAME)
        # The brake is always this rig's own. A quiet history may not show what an earlier one did.
        known = loaded or self.model
        brakes = [each.brake_m_s2 for each in (fit.model, known) if each and each.brake_m_s2 is not None]
        self.model = (loaded if loaded and is_same else fit.model).with_brake(brakes[0] if brakes else None)
        if abs(fit.angle_offset_rad - self.zero_rad) > ZERO_DOUBT_RAD:
            self.zero_rad, self.trimmed_s = fit.angle_offset_rad, 0.0
        self.detector = ChangeDetector()
        if pole_falls and not known and self.model.brake_m_s2 is not None:
            yield from self._weigh_pole(self.model, motion)
        self.news.append("The policy's model fits this rig" if is_same else f"Fitted {self.model}")
        return loaded is None

    def _weigh_pole(self, model: Model, probe: Motion) -> Work[None]:
        """A weak brake leaves the cart to its pole, whose pull shows only as it falls through the bottom."""
        yield from itertools.repeat(1.0, FALL_TICKS)
        with contextlib.suppress(PoorData):  # a hand may have caught it
            better = yield from refit_reaction(model, probe, self.history.latest(), self.zero_rad)
            self.model = better.with_brake(model.brake_m_s2)

    def judge_brake(self) -> None:
        """The brake has just been tried from a greater speed than the fit saw."""
        if self.model is not None and self.model.brake_m_s2 is None:
            with contextlib.suppress(PoorData):
                rows = Rows(self.history.latest(BRAKE_TICKS), PERIOD_S)
                self.model = self.model.with_brake(weak_brake_m_s2(rows, self.model, self.zero_rad))

    def trust_loaded(self) -> None:
        self.model, self.loaded = self.loaded, None

    def restore(self, model: Model) -> None:
        """Go back to an earlier model, since the rig did better with it. Another fit gets time to show that.

        Other trims of the same fit must not put off the excitation that a changing rig is due.
        """
        self.pause()
        detector, left, self.model = self.detector, self.model, model
        if left is None or left.frictionless() != model.frictionless():
            detector.start_from(model.dead_band)
            detector.next_window = max(detector.next_window, detector.windows + RESTORED_WINDOWS)

    def forget_zero(self) -> None:
        """Homing is about to give the plant a new one."""
        self.zero_rad = self.trimmed_s = 0.0

    def trim_zero(self, lean_rad: float, position_m: float) -> None:
        """While the pole stands: move the zero towards where the pole balances."""
        self.trimmed_s += PERIOD_S
        time_s = clip(self.trimmed_s / 2, FIRST_ZERO_TIME_S, ZERO_TIME_S)
        if abs(position_m - self.parked_m) > PARKED_M:
            self.parked_m, self.parked_ticks = position_m, 0
        self.parked_ticks += 1
        if self.drifts:
            time_s = min(time_s, DRIFT_TIME_S)
        elif self.parked_ticks > PARKED_TICKS and self.trimmed_s > ZERO_TIME_S:
            time_s *= PARKED_SLOWING
        self.zero_rad -= clip(lean_rad, -MAX_LEAN_RAD, MAX_LEAN_RAD) * PERIOD_S / time_s
        if self.trimmed_s < ZERO_TIME_S:
            self.settled_rad = self.zero_rad
        self.drifts |= abs(self.zero_rad - self.settled_rad) > DRIFT_RAD

    def retake_zero(self) -> None:
        """While the pole swings freely: take the zero from where it hangs, if its sensor has slipped."""
        if self.model is None or self.since_retake_ticks < RETAKE_EVERY_TICKS:
            return
        motion, self.since_retake_ticks = self.history.latest(RETAKE_TICKS), 0
        if motion.joined.sum() < 0.7 * RETAKE_TICKS or np.ptp(motion.angle_rad) < FREE_SWING_RAD:
            return
        try:
            zero_rad, error_rad = fit_zero(Rows(motion), self.model.pole_per_m, self.zero_rad)
        except PoorData:
            return
        if (
            error_rad < SURE_ZERO_RAD
            and abs(moved_rad := zero_rad - self.zero_rad) > SLIPPED_RAD + 2 * error_rad
        ):
            self.zero_rad, self.trimmed_s = zero_rad, 0.0
            self.history.keep_only(RETAKE_TICKS)
            self.news.append(f"Took the angle's zero again: it had moved by {math.degrees(moved_rad):+.0f}°")

    def follow(self) -> None:
        """One tick of keeping the model right while a learner drives."""
        if self.model is None:
            return
        self.followed_ticks += 1
        if self.excitation.ticks_left:
            if not self.excitation.advance(self.rng):
                self.job.start(self._refit(self.model))
        elif self.followed_ticks >= SETTLING_TICKS + WINDOW_TICKS and not self.job:
            self.followed_ticks = SETTLING_TICKS
            self.job.start(self._inspect(self.model))
        self.job.advance()

    def pause(self) -> None:
        """The learner no longer drives, or learning is off."""
        self.job.drop()
        self.excitation, self.followed_ticks = Excitation(), 0

    def _inspect(self, model: Model) -> Work[None]:
        found = yield from inspect(model, self.history.latest(WINDOW_TICKS + 10), self.zero_rad)
        if found is not None:
            self.model = found.trimmed
            if change := self.detector.judge(found):
                self.excitation = Excitation(EXCITATION_TICKS, 1.0)
                self.news.append(f"{change}: refitting the model")

    def _refit(self, model: Model) -> Work[None]:
        self.followed_ticks = 0
        try:
            better = yield from refit(model, self.history.latest(EXCITATION_TICKS + 50), self.zero_rad)
        except PoorData as cause:
            self.news.append(f"No new model: {cause}")
            self.history = History()
            self.detector.false_alarm()
            return
        if better is None:
            self.detector.false_alarm()
        else:
            self.detector.pause_windows //= 3
            self.model = better
            self.detector.start_from(better.dead_band)
        self.news.append(f"Refitted {better}" if better else "The model still fits")
