"""A count that runs on while the cart stands, as a stepper's does when it stalls.

It is a fault if a stall explains the pole's motion clearly better than a push does. A noisy or level pole may
leave that open, so the fence allows for every stall that fits about as well as anything else.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from controller.codec import Array
from controller.model.dynamics import Model
from controller.model.history import CAPACITY, History
from controller.model.tracker import MAX_BRIDGED_TICKS
from controller.protocol.faults import Fault, FaultCode, fault
from controller.rig import Rig
from controller.safety.slip import Range
from controller.safety.stall_fit import SPAN_TICKS, STRIDE_TICKS, Fits, Span, fit_stalls, span_of
from controller.sensing.encoders import Reading

FRICTIONLESS = 0.025
"""A count with less dead band than this may be no measurement, but what was asked. Where one that yields to
friction disagrees with the pole, a slack belt or a pole that flexes is the likelier cause."""
EVERY_TICKS, CATCHING_UP_TICKS, LEAST_TICKS = 5, 15, 20
ROUNDING_COUNTS, LEAST_NOISE_M = 0.29, 0.0003
LEAST_LOST_M, LEAST_SWING = 0.015, 2.0
SURE, MISFIT_WEIGHT, ROUGH_SHARE = 12.0, 5.0, 0.02
"""A stall must explain SURE more than a push; and more again for what it leaves, beyond the noise and this
share of what it explains."""
BEYOND_CHANCE = 30.0
"""Of so many stalls, one may explain nearly this much of mere noise."""
FAR_M, TWO_PUSHES_LEAD = 0.07, 3.0
"""Two pushes in a row are roughly like the start and the end of a stall that is shorter than the first. They
may lead a longer one by as much as it leads one push."""
POSSIBLE, LIKE_THE_BEST = 11.0, 5.0
"""The fence allows for a stall that explains the first, and within the second of what anything else does."""
SETTLED_STRIDES = 12
"""Later samples will say no more about a stall that ended this long ago."""


class Evidence(NamedTuple):
    """Of the stall that fits best. Sums of squares are in units of the noise's variance."""

    lost_m: float
    swing: float
    """The angle's spread since its middle, over the noise. A dead sensor feels nothing either."""
    by_stall: float
    by_push: float
    """What each explains."""
    beyond_noise: float
    """What there was to explain."""

    def is_clear(self) -> bool:
        misfit = max(self.beyond_noise - (1 + ROUGH_SHARE) * self.by_stall, 0.0)
        is_best = self.by_stall > max(self.by_push + SURE + MISFIT_WEIGHT * misfit, BEYOND_CHANCE)
        return is_best and self.lost_m > LEAST_LOST_M and self.swing > LEAST_SWING


def weigh(span: Span, fits: Fits) -> Evidence:
    start, end = np.unravel_index(fits.by_stalls.argmax(), fits.by_stalls.shape)
    swing = span.swing_m[1 + STRIDE_TICKS * (start + end) // 2 :].std() / span.noise_m
    lost_m, by_stall = abs(fits.lost_m[start, end]), fits.by_stalls[start, end]
    return Evidence(float(lost_m), float(swing), float(by_stall), fits.by_push(), fits.beyond_noise)


class LostSteps(Struct):
    ticks: int = 0
    """Since the last break in the readings."""
    unjudged_ticks: int = 0
    """What happens before there is a model is judged once there is one."""
    span: Span | None = None
    """It is weighed in a tick of its own."""
    has_worked: bool = False
    """In the latest tick."""
    settled_m: Range = (0.0, 0.0)
    astray_m: Range = (0.0, 0.0)
    """The second includes the first, and the stalls that may yet be ruled out."""

    def observe(self, reading: Reading) -> None:
        self.has_worked = False
        self.ticks = self.ticks + 1 if 0 < reading.moved_ticks <= MAX_BRIDGED_TICKS else 0
        self.unjudged_ticks = min(self.unjudged_ticks + 1, self.ticks, CAPACITY)

    def is_behind(self, model: Model) -> bool:
        return self.unjudged_ticks > CATCHING_UP_TICKS and model.dead_band <= FRICTIONLESS

    def is_due(self, model: Model) -> bool:
        return bool(self.span) or (self.unjudged_ticks >= EVERY_TICKS and model.dead_band <= FRICTIONLESS)

    def check(
        self, reading: Reading, history: History, model: Model, zero_rad: float, rig: Rig
    ) -> Fault | None:
        if span := self.span:
            self.span, self.has_worked = None, True
            return self.judge(span, fit_stalls(span))
        self.unjudged_ticks = ago = max(self.unjudged_ticks - CATCHING_UP_TICKS, 0)
        motion = history.latest(min(self.ticks, ago + SPAN_TICKS), but=ago)
        if motion.joined.sum() < LEAST_TICKS or np.ptp(motion.position_m) < LEAST_LOST_M:
            self.astray_m = self.settled_m
            return None
        count_m = math.tau / rig.encoders.pole_counts_per_rev / model.pole_per_m
        noise_m = math.hypot(reading.noise_counts * count_m, ROUNDING_COUNTS * count_m, LEAST_NOISE_M)
        self.span, self.has_worked = span_of(motion, model, zero_rad, noise_m), True
        return None

    def judge(self, span: Span, fits: Fits) -> Fault | None:
        best = weigh(span, fits)
        least = max(max(best.by_stall, best.by_push) - LIKE_THE_BEST, POSSIBLE)
        possible_m = fits.lost_m * (fits.by_stalls > least)
        self.settled_m = _widened(self.settled_m, possible_m[:, :-SETTLED_STRIDES])
        self.astray_m = _widened(self.settled_m, possible_m)
        if not best.is_clear():
            return None
        lead = TWO_PUSHES_LEAD if best.lost_m < FAR_M else best.by_stall - best.by_push
        if fits.by_two_pushes() > best.by_stall + lead:
            return None
        return fault(
            FaultCode.STEPS_LOST,
            f"The pole felt the cart stand while its count ran on for {best.lost_m:.3f} m; the limit is "
            f"{LEAST_LOST_M:g}: the motor stalled, the belt slipped, or the pole was held",
        )


def _widened(range_m: Range, lost_m: Array) -> Range:
    return float(lost_m.min(initial=range_m[0])), float(lost_m.max(initial=range_m[1]))
