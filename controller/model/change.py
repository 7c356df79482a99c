"""Following a rig that changes while it balances.

Quiet balance tells a fit little, and constant excitation costs steadiness. So each second of motion is held
against the model. Friction is trimmed from that; if the rest stops fitting, the cart is excited and the model
refitted.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from controller.codec import Array
from controller.model.dynamics import Model, clip
from controller.model.fit import cart_errors, cart_misfit, check_untouched, fit_pole
from controller.model.history import Motion
from controller.model.regression import median_size
from controller.model.rows import PoorData, Rows
from controller.model.work import Work

WINDOW_TICKS = 100
EXCITATION_TICKS, EXCITATION_SIZES = 250, (1.0, 3.0)

TRIM_RATE = 0.3
MAX_TRIM = 0.005
"""Of the dead band, in one window."""
STALL_TICKS, STALL_M, STALL_SHARE = 30, 0.0003, 0.3
STALL_TRIM_RATE, MAX_STALL_TRIM = 0.5, 0.01
SETTLING_WINDOWS = 6
DRIFT, LEAST_DRIFT, DRIFT_WINDOWS = 0.25, 0.03, 4
ALARM, ALARM_WINDOWS = 2.5, 2
NEGLIGIBLE_MISFIT, STICKING_SHARE = 0.006, 0.5
"""An unchanged cart that sticks and slips misses its model by up to this share of the dead band."""
FORGETTING_WINDOWS = 60
FIRST_PAUSE_WINDOWS, LONGEST_PAUSE_WINDOWS = 5, 120
"""No excitation follows a needless one sooner than this. Each in a row makes it three times as long."""

POLE_WINDOW_S = 0.21
MAX_UNEXPLAINED = 0.25
CLEAN = 0.12
BETTER = 0.75
LIKELY_DRAG, LIKELY_FORCES = 0.1, (0.4, 0.06, 0.02)
"""Changes: of the drag, as a share of it; and of the gain, friction and bias, as shares of the gain."""
POLE_CHANGE = 0.06
LITTLE_CHANGED = 0.1
"""About the error of a refit."""
MAX_MODEL_FACTOR = 1.5


class Excitation(Struct):
    """Pairs of equal and opposite steps, which leave the pole nearly as they found it.

    With only one size, a weaker motor would pass for friction.
    """

    ticks_left: int = 0
    level: float = 0.0
    step_ticks: int = 0
    half_period_ticks: int = 0

    def advance(self, rng: np.random.Generator) -> bool:
        """False once it is over."""
        self.ticks_left, self.step_ticks = self.ticks_left - 1, self.step_ticks - 1
        if not self.ticks_left:
            self.level = 0.0
        elif self.step_ticks <= 0:
            if self.level > 0:
                self.half_period_ticks = int(rng.integers(5, 12))
                self.level = EXCITATION_SIZES[rng.integers(2)]
            self.level, self.step_ticks = -self.level, self.half_period_ticks
        return bool(self.ticks_left)


class Inspection(NamedTuple):
    trimmed: Model
    misfit: float | None
    """The error in the cart's acceleration, as the duty that would explain it. None if it barely moved."""


def inspect(model: Model, motion: Motion, zero_rad: float) -> Work[Inspection | None]:
    """With a small step in friction and bias: the only two values that quiet balance does reveal."""
    try:
        rows = Rows(motion)
    except PoorData:
        return None
    stands, beyond = standstills(model, motion)
    if stands.mean() > STALL_SHARE:
        # A cart that sticks shows a fit only the stretching of its belt, which looks like less friction.
        stalls = stands & (beyond > 0)
        if stalls.mean() <= STALL_SHARE:
            return Inspection(model, None)
        lack = min(STALL_TRIM_RATE * float(beyond[stalls].mean()), MAX_STALL_TRIM)
        return Inspection(replace(model, friction_m_s2=model.friction_m_s2 + lack * model.gain_m_s2), None)
    yield 0.3
    columns, errors = cart_errors(rows, model, zero_rad)
    misfit = median_size(errors) / model.gain_m_s2
    yield 0.6
    lacks = rows.regress(columns[:, 2:4], errors, [0.01 * model.gain_m_s2] * 2, positive=[]).values
    room_m_s2 = MAX_TRIM * model.gain_m_s2
    friction, bias = (clip(TRIM_RATE * lack, -room_m_s2, room_m_s2) for lack in lacks.tolist())
    trimmed = replace(
        model, friction_m_s2=max(model.friction_m_s2 + friction, 0.0), bias_m_s2=model.bias_m_s2 + bias
    )
    return Inspection(trimmed, misfit)


def standstills(model: Model, motion: Motion) -> tuple[Array, Array]:
    """For each span of STALL_TICKS: whether the cart stood, and how far the duty was beyond the dead band."""
    ticks = min(STALL_TICKS, len(motion.duty))
    stands = np.ptp(sliding_window_view(motion.position_m, ticks), axis=1) < STALL_M
    duties = np.convolve(motion.duty, np.full(ticks, 1 / ticks), "valid")
    beyond = np.abs(duties + model.bias_m_s2 / model.gain_m_s2) - model.dead_band
    return stands, beyond * motion.joined[1:].all()


class ChangeDetector(Struct):
    """Decides when the model is worth an excitation."""

    windows: int = 0
    usual_misfit: float = 0.0
    dead_band: float = 0.0
    """Where the trims settled. If they keep going one way, they may be covering for a changed motor."""
    drift: float = 0.0
    """From there, over about DRIFT_WINDOWS."""
    alarms: int = 0
    alarming_misfit: float = 0.0
    pause_windows: int = 0
    next_window: int = 0

    def judge(self, found: Inspection) -> str | None:
        """What has changed, if anything has."""
        self.windows += 1
        dead_band, misfit = found.trimmed.dead_band, found.misfit
        limit = ALARM * self.usual_misfit + NEGLIGIBLE_MISFIT + STICKING_SHARE * dead_band
        if self.windows <= SETTLING_WINDOWS:
            self.start_from(dead_band)
            self.usual_misfit += ((misfit or 0.0) - self.usual_misfit) / self.windows
            return None
        self.drift += (dead_band - self.dead_band - self.drift) / DRIFT_WINDOWS
        if misfit is not None:
            self.usual_misfit += (
                min(misfit, 1.5 * self.usual_misfit) - self.usual_misfit
            ) / FORGETTING_WINDOWS
            self.alarms = self.alarms + 1 if misfit > limit else 0
        if self.windows < self.next_window:
            return None
        if self.alarms >= ALARM_WINDOWS and misfit is not None:
            change = f"The model's error has grown to {misfit:.1%} of full duty"
        elif abs(self.drift) > max(DRIFT * self.dead_band, LEAST_DRIFT):
            change = f"The dead band has drifted to {dead_band:.0%}"
        else:
            return None
        self.alarms, self.alarming_misfit = 0, misfit or 0.0
        self.start_from(dead_band)
        return change

    def start_from(self, dead_band: float) -> None:
        self.dead_band, self.drift = dead_band, 0.0

    def false_alarm(self) -> None:
        """The model was right after all: the rig is just this rough."""
        self.usual_misfit = max(1.3 * self.usual_misfit, self.alarming_misfit / ALARM)
        self.pause_windows = min(3 * self.pause_windows or FIRST_PAUSE_WINDOWS, LONGEST_PAUSE_WINDOWS)
        self.next_window = self.windows + self.pause_windows


def refit(model: Model, motion: Motion, offset_rad: float) -> Work[Model | None]:
    """A bounded step towards the model that `motion` shows, if it is clearly better. Raises PoorData."""
    rows, slow_rows = Rows(motion), Rows(motion, POLE_WINDOW_S)
    yield 0.1
    check_untouched(slow_rows, offset_rad)
    yield 0.2
    pole = fit_pole(slow_rows, offset_rad)
    better = model
    change = abs(pole.values[0] - model.pole_per_m)
    # A run of taps or a sticky pivot can pass for a longer pole, but leaves more than rounding does.
    rounded = pole.unexplained < MAX_UNEXPLAINED and pole.residual < 2 * slow_rows.rounding_rad_s2()
    clean = pole.unexplained < CLEAN or rounded
    if clean and change > max(POLE_CHANGE * model.pole_per_m, 3 * pole.error(0)):
        better = bounded_model(model, replace(model, pole_per_m=float(pole.values[0]), reaction_m=0.0))
    yield 0.4
    # So short a motion hardly tells the drag from the gain, so the fit is of the changes, and expects few.
    columns, errors = cart_errors(rows, better, offset_rad)
    was = np.array([model.drag_per_s, model.gain_m_s2, model.friction_m_s2, model.bias_m_s2])
    prior = [LIKELY_DRAG * model.drag_per_s + 0.1, *(share * model.gain_m_s2 for share in LIKELY_FORCES)]
    changes = rows.regress(columns[:, :4], errors, prior, positive=[])
    yield 0.8
    drag, gain, friction, bias = (was + changes.values).tolist()
    if gain > 5 * changes.error(1):
        fitted = replace(
            better, drag_per_s=max(drag, 0), gain_m_s2=gain, friction_m_s2=max(friction, 0), bias_m_s2=bias
        )
        if cart_misfit(rows, fitted, offset_rad) < BETTER * cart_misfit(rows, better, offset_rad):
            better = bounded_model(better, fitted)
    # Friction in such lively motion differs from that in quiet balance, which the trims know better.
    return None if better.resembles(model, LITTLE_CHANGED) else better


def bounded_model(old: Model, new: Model) -> Model:
    def near(name: str, slack: float = 0.0) -> float:
        was: float = getattr(old, name)
        return clip(getattr(new, name), was / MAX_MODEL_FACTOR - slack, was * MAX_MODEL_FACTOR + slack)

    slack_m_s2 = 0.03 * old.gain_m_s2
    return replace(
        old,
        drag_per_s=near("drag_per_s", 1.0),
        gain_m_s2=near("gain_m_s2"),
        friction_m_s2=near("friction_m_s2", slack_m_s2),
        bias_m_s2=clip(new.bias_m_s2, old.bias_m_s2 - slack_m_s2, old.bias_m_s2 + slack_m_s2),
        pole_per_m=near("pole_per_m"),
        reaction_m=old.reaction_m * old.pole_per_m / near("pole_per_m"),
    )
