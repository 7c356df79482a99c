"""How well a stall of the cart, or a push on the pole, explains what the pole has felt.

Summed twice, what the pole's equation leaves unexplained is a distance, whose only noise is the angle's. A
stall gives it a shape that follows from the count, and a push gives it a bend of any size. Each is tried from
every start to every end within the latest samples.
"""

from typing import NamedTuple

import numpy as np

from controller.codec import Array
from controller.model.dynamics import Model
from controller.model.history import Motion
from controller.protocol.messages import PERIOD_S
from controller.rig import GRAVITY_M_S2

SPAN_TICKS, STRIDE_TICKS, LONGEST_PUSH_TICKS = 90, 2, 16
PAIRED_STRIDES = 1, 3, 8
"""How long each of two pushes may last."""
KEPT_SPEED = 0.7
"""From one tick to the next, by a cart whose motor has stalled."""
ZERO_RAD, OFF_CENTRE_RAD, STICKING_RAD, LAG_TICKS = 0.012, 0.03, 0.003, 0.3
BY_GRAVITY, BY_CART, DAMPING_PER_S = 0.01, 0.015, 0.1
"""These two rows are how far out a sound rig's model may be. BY_ are shares of the pole's constant."""
BY_NOISE_PER_M = 4.0
"""The probe of a noisy pole leaves its constant out by this share, for each metre of noise."""

_SINCE = np.arange(SPAN_TICKS) - np.arange(0, SPAN_TICKS, STRIDE_TICKS)[:, None]
"""Ticks since a cause began: a row for each start, and a column for each sample."""
_BEGUN = 1.0 * (_SINCE >= 0)
_SLOWING = _BEGUN * (1 - KEPT_SPEED) * KEPT_SPEED ** np.abs(_SINCE)
_SUMMING = np.eye(SPAN_TICKS).cumsum(axis=1).cumsum(axis=1) * PERIOD_S
"""From changes of speed to distances."""
_PUSHES = _BEGUN @ _SUMMING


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


class Fits(NamedTuple):
    """What each cause explains, as a sum of squares in units of the noise's variance."""

    by_stalls: Array
    """A row for each start, and a column for each end."""
    lost_m: Array
    """How far beyond its count each of those leaves the cart."""
    pushes: tuple[Array, Array]
    """Of pushes that begin at each stride and go on: their products with the samples, and with each other."""
    beyond_noise: float
    """What there was to explain."""

    def by_push(self) -> float:
        match, size = _between(*self.pushes)
        is_brief = np.abs(_lasts_ticks(len(match))) <= LONGEST_PUSH_TICKS
        return float((match**2 / (size + 1e-3) * is_brief).max())

    def by_two_pushes(self) -> float:
        match, products = self.pushes
        each = np.eye(len(match))
        brief = np.vstack([each[:-strides] - each[strides:] for strides in PAIRED_STRIDES])
        match, products = brief @ match, brief @ products @ brief.T
        sizes = products.diagonal() * (1 + 1e-8) + 1e-3  # so that a push can be paired with itself
        one = np.outer(match**2, sizes)
        both = one + one.T - 2 * products * np.outer(match, match)
        return float((both / (np.outer(sizes, sizes) - products**2)).max())


def fit_stalls(span: Span) -> Fits:
    (doubts, stalls, pushes, unexplained), position_m, _, noise_m = span
    rows = np.vstack([stalls, pushes, unexplained]) / noise_m
    doubts, count = doubts / noise_m, len(stalls)
    # Take out what the doubts could account for, each as far as it is likely.
    weighted = rows - rows @ doubts.T @ (np.linalg.inv(doubts @ doubts.T + np.eye(len(doubts))) @ doubts)
    matches = weighted @ rows[-1]
    match, size = _between(matches[:count], weighted[:count] @ rows[:count].T)
    at_m = position_m[1::STRIDE_TICKS]
    return Fits(
        (2 * match - size) * (_lasts_ticks(count) > 0),
        at_m[:, None] - at_m,
        (matches[count:-1], weighted[count:-1] @ rows[count:-1].T),
        float(matches[-1]) - len(unexplained),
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


def _lasts_ticks(strides: int) -> Array:
    """From each start to each end."""
    return _SINCE[:strides, ::STRIDE_TICKS][:, :strides]


def _between(match: Array, products: Array) -> tuple[Array, Array]:
    """For one shape less another, which is a cause from a start to an end: its product with the samples, and
    with itself."""
    sizes = products.diagonal()
    return match[:, None] - match, sizes[:, None] + sizes - 2 * products
