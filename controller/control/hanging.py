"""Showing, from how it swings when the cart moves, that the pole hangs where it was seen to rest."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from controller.model.fit import fit_free_pole
from controller.model.history import Motion
from controller.model.regression import median_size
from controller.model.rows import Rows
from controller.protocol.messages import FULL_DUTY, PERIOD_S, Sample, Status, signed
from controller.rig import GRAVITY_M_S2, Rig
from controller.safety.stillness import still_counts

WINDOWS_S = (0.25, 0.5)
"""A longer window lifts a slow swing above a coarse encoder's rounding, but smooths a quick one away."""
MAX_UNCERTAINTY = 0.3
MAX_OFFSET_DEG = 5.0
LATE_S, LEAKAGE = 4.0, 0.03
"""A Hann window of this length passes this much of a swing of 3 rad/s or more."""
JOLT_WINDOWS_S, JOLT_DOUBTS = (0.5, 1.0), 5.0
"""A jolt must be this many times the usual error. The longer window is only for a noisy angle, since a
pivot that sticks also shows in it."""


class HangingFit(Struct, frozen=True):
    """A rigid pole answers gravity and the cart's acceleration alike, so its swing tells the cart's scale."""

    pole_per_m: float
    offset_rad: float
    counts_per_m: float
    """Negative if one of the encoders is reversed."""
    uncertainty: float
    """The standard error of that scale, as a share of it."""

    @property
    def frequency_rad_s(self) -> float:
        return math.sqrt(self.pole_per_m * GRAVITY_M_S2)

    @property
    def hangs(self) -> bool:
        return (
            self.pole_per_m > 0
            and self.uncertainty < MAX_UNCERTAINTY
            and abs(self.offset_rad) < math.radians(MAX_OFFSET_DEG)
        )


def averaged(samples: list[Sample]) -> Sample:
    """One sample in the middle of a few, with less noise."""
    first, size = samples[0], len(samples)
    ticks, cart, pole = (
        sum(signed(getattr(sample, name) - getattr(first, name)) for sample in samples) / size
        for name in ("tick", "cart_counts", "pole_counts")
    )
    return replace(
        first,
        tick=first.tick + int(ticks),
        cart_counts=first.cart_counts + round(cart),
        pole_counts=first.pole_counts + round(pole),
    )


def swing_motion(samples: list[Sample], hanging_counts: int, rig: Rig, step_ticks: int = 1) -> Motion:
    """Evenly spaced, with missed and marked samples filled in."""
    samples = [sample for sample in samples if not sample.status & Status.NO_ANGLE] or samples
    first = samples[0].tick
    rows = [
        (signed(s.tick - first), s.cart_counts, signed(s.pole_counts - hanging_counts), s.duty)
        for s in samples
    ]
    ticks, *columns = np.array(rows, dtype=float).T
    grid = np.arange(0, ticks[-1] + 1, step_ticks)
    cart, pole, duty = (np.interp(grid, ticks, column) for column in columns)
    angle_rad = math.pi + pole * math.tau / rig.encoders.pole_counts_per_rev
    position_m = cart / rig.encoders.cart_counts_per_m
    return Motion(position_m, angle_rad, duty / FULL_DUTY, grid > 0, step_ticks * PERIOD_S)


def fit_hanging(motion: Motion, rig: Rig) -> HangingFit | None:
    """None if the pole never moved. The rig's scale for the cart may be wrong by any factor."""
    counts_per_rev, swing_rad = rig.encoders.pole_counts_per_rev, float(np.ptp(motion.angle_rad))
    if swing_rad / math.tau * counts_per_rev <= still_counts(counts_per_rev):
        return None
    unit_m = float(np.ptp(motion.position_m)) or 1.0  # so that the regression's prior suits any scale
    motion, fits = motion._replace(position_m=motion.position_m / unit_m), []
    for window_s in WINDOWS_S:
        fit = fit_free_pole(Rows(motion, window_s), 0.0)
        by_gravity, by_cart, _, pull = (value or 1e-12 for value in fit.values.tolist())
        counts_per_m = rig.encoders.cart_counts_per_m * unit_m * by_gravity / by_cart
        uncertainty = math.hypot(fit.error(0) / by_gravity, fit.error(1) / by_cart)
        fits.append(HangingFit(by_gravity, -pull / (by_gravity * GRAVITY_M_S2), counts_per_m, uncertainty))
    return min(fits, key=lambda fit: fit.uncertainty)


def late_offset_deg(motion: Motion) -> tuple[float, float]:
    """How far from its zero the pole hung in the last seconds, and how much of that may be its swing.

    On average a hanging pole leans by the cart's acceleration over g, whatever its length.
    """
    rows = round(LATE_S / motion.period_s)
    lean_rad, position_m = motion.angle_rad[-rows:] - math.pi, motion.position_m[-rows:]
    rest_rad = lean_rad[1:-1] - np.diff(position_m, 2) / motion.period_s**2 / GRAVITY_M_S2
    offset_rad = np.average(rest_rad, weights=np.hanning(len(rest_rad)))
    leakage = LEAKAGE * (rows / len(lean_rad)) ** 3
    return math.degrees(offset_rad), math.degrees(leakage * np.ptp(lean_rad) / 2)


def unexplained_jolt_m_s(motion: Motion, first_row: int, least_m_s: float) -> float | None:
    """The greatest change of speed, from this row on, that the pole and the count disagree on, if any."""
    rows = Rows(motion, WINDOWS_S[-1])
    by_gravity, by_cart, damping_per_s, pull = fit_free_pole(rows, 0.0).values.tolist()
    terms = rows.terms(0.0)
    expected = (
        by_gravity * terms.by_gravity + by_cart * terms.by_cart + pull * terms.cos - damping_per_s * rows.rate
    )
    for window_s in JOLT_WINDOWS_S:
        smoother = Rows(motion, window_s)
        errors = np.abs(smoother.smooth(rows.angular_acceleration - expected)[:, 0])
        jolts_m_s = errors / abs(by_gravity) * motion.period_s / smoother.window.max()
        if (doubt_m_s := JOLT_DOUBTS * 1.5 * median_size(jolts_m_s)) < least_m_s:
            break
    largest_m_s = float(jolts_m_s[first_row:].max(initial=0.0))
    return largest_m_s if largest_m_s > max(doubt_m_s, least_m_s) else None
