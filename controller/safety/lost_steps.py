"""A count that runs on while the cart stands, as a stepper's does when it stalls.

Summed twice, what the pole's equation leaves unexplained is a distance, whose only noise is the angle's. A
stall gives it a shape that follows from the count, and a push gives it a bend of any size. Each is tried from
every start to every end within the latest samples, and the best of each are compared.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from controller.codec import Array
from controller.model.dynamics import Model
from controller.model.history import CAPACITY, History, Motion
from controller.model.tracker import MAX_BRIDGED_TICKS
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S
from controller.rig import GRAVITY_M_S2, Rig
from controller.sensing.encoders import Reading

FRICTIONLESS = 0.025
"""A count with less dead band than this may be no measurement, but what was asked. Where one that yields to
friction disagrees with the pole, a slack belt or a pole that flexes is the likelier cause."""
EVERY_TICKS, CATCHING_UP_TICKS, SPAN_TICKS, LEAST_TICKS = 5, 15, 90, 20
STRIDE_TICKS, LONGEST_PUSH_TICKS = 2, 16
KEPT_SPEED = 0.7
"""From one tick to the next, by a cart whose motor has stalled."""
ROUNDING_COUNTS, LEAST_NOISE_M = 0.29, 0.0003
ZERO_RAD, OFF_CENTRE_RAD, STICKING_RAD, LAG_TICKS = 0.012, 0.03, 0.003, 0.3
BY_GRAVITY, BY_CART, DAMPING_PER_S = 0.01, 0.015, 0.1
"""These two rows are how far out a sound rig's model may be. BY_ are shares of the pole's constant."""
BY_NOISE_PER_M = 4.0
"""The probe of a noisy pole leaves its constant out by this share, for each metre of noise."""
LEAST_LOST_M, LEAST_SWING = 0.015, 2.0
SURE, MISFIT_WEIGHT, ROUGH_SHARE = 12.0, 5.0, 0.02
"""A stall must explain SURE more than a push; and more again for what it leaves, beyond the noise and this
share of what it explains. Two pushes in a row are roughly like its start and its end."""
FAR_M, FAR_SURE = 0.05, 8.0
"""This loss can put the cart on a stop, so less will do. Noise gives a stall a lead of s over a true push
about as often as it exceeds √s standard deviations."""
BEYOND_CHANCE = 30.0
"""Of so many stalls, one may explain nearly this much of mere noise."""

_SINCE = np.arange(SPAN_TICKS) - np.arange(0, SPAN_TICKS, STRIDE_TICKS)[:, None]
"""Ticks since a cause began: a row for each start, and a column for each sample."""
_BEGUN = 1.0 * (_SINCE >= 0)
_SLOWING = _BEGUN * (1 - KEPT_SPEED) * KEPT_SPEED ** np.abs(_SINCE)
_SUMMING = np.eye(SPAN_TICKS).cumsum(axis=1).cumsum(axis=1) * PERIOD_S
"""From changes of speed to distances."""
_PUSHES = _BEGUN @ _SUMMING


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

    def fault(self) -> Fault | None:
        misfit = max(self.beyond_noise - (1 + ROUGH_SHARE) * self.by_stall, 0.0)
        sure = FAR_SURE if self.lost_m > FAR_M else SURE
        is_clear = self.by_stall > max(self.by_push + sure + MISFIT_WEIGHT * misfit, BEYOND_CHANCE)
        if not (is_clear and self.lost_m > LEAST_LOST_M and self.swing > LEAST_SWING):
            return None
        return fault(
            FaultCode.STEPS_LOST,
            f"The pole felt the cart stand while its count ran on for {self.lost_m:.3f} m; the limit is "
            f"{LEAST_LOST_M:g}: the motor stalled, the belt slipped, or the pole was held",
        )


class Span(NamedTuple):
    """Some samples, ready to be weighed."""

    shapes: tuple[Array, Array, Array, Array]
    position_m: Array
    swing_m: Array
    """The angle, as a distance at the pole's centre of swing."""
    noise_m: float


def span_of(motion: Motion, model: Model, zero_rad: float, noise_m: float) -> Span:
    swing_m = motion.angle_rad / model.pole_per_m
    return Span(shapes(motion, model, zero_rad, noise_m), motion.position_m, swing_m, noise_m)


class LostSteps(Struct):
    ticks: int = 0
    """Since the last break in the readings."""
    unjudged_ticks: int = 0
    """What happens before there is a model is judged once there is one."""
    span: Span | None = None
    """It is weighed in a tick of its own."""
    has_worked: bool = False
    """In the latest tick."""

    def observe(self, reading: Reading) -> None:
        self.has_worked = False
        self.ticks = self.ticks + 1 if 0 < reading.moved_ticks <= MAX_BRIDGED_TICKS else 0
        self.unjudged_ticks = min(self.unjudged_ticks + 1, self.ticks, CAPACITY)

    def is_due(self, model: Model) -> bool:
        return bool(self.span) or (self.unjudged_ticks >= EVERY_TICKS and model.dead_band <= FRICTIONLESS)

    def check(
        self, reading: Reading, history: History, model: Model, zero_rad: float, rig: Rig
    ) -> Fault | None:
        if span := self.span:
            self.span, self.has_worked = None, True
            return weigh(span).fault()
        self.unjudged_ticks = ago = max(self.unjudged_ticks - CATCHING_UP_TICKS, 0)
        motion = history.latest(min(self.ticks, ago + SPAN_TICKS), but=ago)
        if motion.joined.sum() < LEAST_TICKS or np.ptp(motion.position_m) < LEAST_LOST_M:
            return None
        count_m = math.tau / rig.encoders.pole_counts_per_rev / model.pole_per_m
        noise_m = math.hypot(reading.noise_counts * count_m, ROUNDING_COUNTS * count_m, LEAST_NOISE_M)
        self.span, self.has_worked = span_of(motion, model, zero_rad, noise_m), True
        return None


def weigh(span: Span) -> Evidence:
    (doubts, stalls, pushes, unexplained), position_m, swing_m, noise_m = span
    rows = np.vstack([stalls, pushes, unexplained]) / noise_m
    doubts, count = doubts / noise_m, len(stalls)
    # Take out what the doubts could account for, each as far as it is likely.
    weighted = rows - rows @ doubts.T @ (np.linalg.inv(doubts @ doubts.T + np.eye(len(doubts))) @ doubts)
    stall_match, stall_size = _between(rows[:count], weighted[:count], rows[-1])
    push_match, push_size = _between(rows[count:-1], weighted[count:-1], rows[-1])
    lasts_ticks = _SINCE[:count, ::STRIDE_TICKS][:, :count]
    by_stall = (2 * stall_match - stall_size) * (lasts_ticks > 0)
    by_push = push_match**2 / (push_size + 1e-3) * (np.abs(lasts_ticks) <= LONGEST_PUSH_TICKS)
    start, end = (1 + STRIDE_TICKS * index for index in divmod(by_stall.argmax(), count))
    return Evidence(
        float(abs(position_m[end] - position_m[start])),
        float(swing_m[(start + end) // 2 :].std() / noise_m),
        float(by_stall.max()),
        float(by_push.max()),
        float(weighted[-1] @ rows[-1]) - len(unexplained),
    )


def shapes(
    motion: Motion, model: Model, zero_rad: float, noise_m: float
) -> tuple[Array, Array, Array, Array]:
    """Distances, at each sample with an angle: from each error that a sound rig's model may have; from a
    stall, and a steady push, that begin at each stride and go on; and from the samples themselves."""
    seen, ticks = motion.joined, np.arange(len(motion.joined))
    angle = np.interp(ticks, ticks[seen], motion.angle_rad[seen]) - zero_rad
    sin, cos = np.sin(angle), np.cos(angle)
    speed, swing = np.diff(motion.position_m) / PERIOD_S, np.diff(angle) / PERIOD_S / model.pole_per_m
    # These are changes, in one tick, of the speed across the pole.
    pull, counted = GRAVITY_M_S2 * PERIOD_S, np.diff(speed) * cos[1:-1]
    by_gravity, by_damping = pull * sin[1:-1], swing[:-1] * PERIOD_S
    doubts = [
        ZERO_RAD * (pull * cos[1:-1] + np.diff(speed) * sin[1:-1]),
        BY_GRAVITY * by_gravity,
        BY_CART * counted,
        BY_NOISE_PER_M * noise_m * (by_gravity - counted),
        DAMPING_PER_S * by_damping,
        STICKING_RAD * pull * np.sign(by_damping),
        LAG_TICKS * np.gradient(counted),
    ]
    from_m_s = speed[::STRIDE_TICKS, None]
    begun, slowing, pushes = (each[: len(from_m_s), : len(counted)] for each in (_BEGUN, _SLOWING, _PUSHES))
    stalls = begun * -counted - slowing * from_m_s * cos[1:-1]
    unexplained = by_gravity - np.diff(swing) - model.damping_per_s * by_damping - counted
    off_centre_m = OFF_CENTRE_RAD / model.pole_per_m
    unknown = np.array([ticks**0, ticks, off_centre_m * sin, off_centre_m * cos])[:, 2:]
    kept = seen[2:]
    summing = _SUMMING[: len(kept), : len(kept)][:, kept]
    all_doubts = np.vstack([doubts @ summing, unknown[:, kept]])
    return all_doubts, stalls @ summing, pushes[:, kept], unexplained @ summing


def _between(shapes: Array, weighted: Array, target: Array) -> tuple[Array, Array]:
    """For one shape less another, which is a cause from a start to an end: its product with the target, and
    with itself."""
    match, products = weighted @ target, weighted @ shapes.T
    sizes = products.diagonal()
    return match[:, None] - match, sizes[:, None] + sizes - 2 * products
