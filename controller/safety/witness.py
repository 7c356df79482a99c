"""The pole as a witness: it feels each change of the cart's speed, whether or not the count shows it."""

import math

from msgspec import Struct

from controller.model.dynamics import Model, clip
from controller.protocol.messages import PERIOD_S
from controller.rig import GRAVITY_M_S2, Rig
from controller.sensing.encoders import Reading

WINDOW_TICKS = 6
LEAST_M_S = 0.04
USUAL_FACTOR = 4.0
MEMORY_TICKS = 200
QUIET_M, MOST_SMOOTHING_TICKS = 0.0003, 10
"""The sums are smoothed over a tick for each time this much noise at the pole's centre of swing."""
NOISES = 4.0
WARY_TICKS = 30
"""A sensor that has died and become noisy agrees with the cart now and then, but not for this long."""
LEAN_TICKS, MOST_LEAN_RAD = 20, math.radians(5)


class Witness(Struct):
    ticks: int = 0
    """Since the last break in the readings."""
    sum_m_s: float = 0.0
    """Of the changes in the pivot's speed that were felt and not counted."""
    unexplained_m_s: list[float] = []
    """The latest values of that sum, smoothed."""
    usual_m_s: float = 0.0
    """What this rig's belt, pivot and model leave unexplained while the count is moving."""
    felt_m_s: float = 0.0
    """What the pole has just felt that the count lacks; 0 unless it is far beyond the usual."""
    wary_ticks: int = 0
    lean_rad: float = 0.0
    """The error in the angle that would account for what has lately been unexplained."""

    @property
    def leans(self) -> bool:
        return abs(self.lean_rad) > MOST_LEAN_RAD

    @property
    def agrees(self) -> bool:
        return not (self.felt_m_s or self.wary_ticks or self.leans)

    def observe(self, last: Reading, reading: Reading, model: Model, zero_rad: float, rig: Rig) -> None:
        was, now, self.felt_m_s = last.raw, reading.raw, 0.0
        if reading.moved_ticks != 1 or last.moved_ticks != 1 or reading.blind_ticks or last.blind_ticks:
            self.ticks, self.unexplained_m_s = 0, []
            return
        angle_rad = was.angle_rad - zero_rad
        spun_rad_s = now.rate_rad_s - was.rate_rad_s + model.damping_per_s * was.rate_rad_s * PERIOD_S
        felt_m_s = GRAVITY_M_S2 * math.sin(angle_rad) * PERIOD_S - spun_rad_s / model.pole_per_m
        counted_m_s = (now.speed_m_s - was.speed_m_s) * math.cos(angle_rad)
        self.ticks += 1
        self.sum_m_s += felt_m_s - counted_m_s
        count_m = math.tau / rig.encoders.pole_counts_per_rev / model.pole_per_m
        smoothing_ticks = clip(reading.noise_counts * count_m / QUIET_M, 1, MOST_SMOOTHING_TICKS)
        share = 1 / min(smoothing_ticks, self.ticks)
        change_m_s = _change(self.unexplained_m_s, self.sum_m_s, share)
        if self.ticks < 2 * WINDOW_TICKS + smoothing_ticks - 1:
            return
        count_m_s = count_m * _passed(share) / (WINDOW_TICKS * PERIOD_S)
        noise_m_s = math.sqrt(6) * reading.noise_counts * count_m_s
        limit_m_s = LEAST_M_S + 2 * count_m_s + max(USUAL_FACTOR * self.usual_m_s, NOISES * noise_m_s)
        if abs(change_m_s) > limit_m_s:
            self.felt_m_s = change_m_s * math.copysign(1, math.cos(angle_rad))
        self.wary_ticks = WARY_TICKS if self.felt_m_s else max(self.wary_ticks - 1, 0)
        self.lean_rad += (change_m_s / (GRAVITY_M_S2 * WINDOW_TICKS * PERIOD_S) - self.lean_rad) / LEAN_TICKS
        if abs(now.speed_m_s) * PERIOD_S * rig.encoders.cart_counts_per_m > 1.5:
            self.usual_m_s += (min(abs(change_m_s), limit_m_s) - self.usual_m_s) / MEMORY_TICKS


def _change(sums: list[float], latest: float, share: float) -> float:
    """Adds to `sums`, and returns the mean of its latest window less that of the one before."""
    sums.append(latest + (1 - share) * (sums[-1] - latest) if sums else latest)
    del sums[: -2 * WINDOW_TICKS]
    return (sum(sums[WINDOW_TICKS:]) - sum(sums[:WINDOW_TICKS])) / WINDOW_TICKS


def _passed(share: float) -> float:
    """The part of the angle's noise that this smoothing leaves in a second difference over the windows."""
    kept = (1 - share) ** WINDOW_TICKS
    return math.sqrt(share / (2 - share) * (1 - kept) * (1 - kept / 3))
