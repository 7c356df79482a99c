"""The pole as a witness: it feels each change of the cart's speed, whether or not the count shows it."""

import math

from msgspec import Struct, field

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


class Change(Struct):
    """How much a speed has changed from one window to the next."""

    speed_m_s: float = 0.0
    smoothed_m_s: list[float] = []

    def add(self, step_m_s: float, share: float) -> float:
        """`share` is the weight of the latest speed in its smoothing."""
        self.speed_m_s += step_m_s
        latest, speeds = self.speed_m_s, self.smoothed_m_s
        speeds.append(latest + (1 - share) * (speeds[-1] - latest) if speeds else latest)
        del speeds[: -2 * WINDOW_TICKS]
        return (sum(speeds[WINDOW_TICKS:]) - sum(speeds[:WINDOW_TICKS])) / WINDOW_TICKS


class Witness(Struct):
    ticks: int = 0
    """Since the last break in the readings."""
    unexplained: Change = field(default_factory=Change)
    """In the pivot's speed, as it was felt and not counted."""
    share: float = 1.0
    change_m_s: float = 0.0
    limit_m_s: float = 0.0
    """Its smoothing, its latest value and the most that is usual. The last is 0 while there is no telling."""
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
        was, now, self.felt_m_s, self.limit_m_s = last.raw, reading.raw, 0.0, 0.0
        if reading.moved_ticks != 1 or last.moved_ticks != 1 or reading.blind_ticks or last.blind_ticks:
            self.ticks, self.unexplained = 0, Change()
            return
        angle_rad = was.angle_rad - zero_rad
        spun_rad_s = now.rate_rad_s - was.rate_rad_s + model.damping_per_s * was.rate_rad_s * PERIOD_S
        felt_m_s = GRAVITY_M_S2 * math.sin(angle_rad) * PERIOD_S - spun_rad_s / model.pole_per_m
        counted_m_s = (now.speed_m_s - was.speed_m_s) * math.cos(angle_rad)
        self.ticks += 1
        count_m = math.tau / rig.encoders.pole_counts_per_rev / model.pole_per_m
        smoothing_ticks = clip(reading.noise_counts * count_m / QUIET_M, 1, MOST_SMOOTHING_TICKS)
        self.share = share = 1 / min(smoothing_ticks, self.ticks)
        self.change_m_s = change_m_s = self.unexplained.add(felt_m_s - counted_m_s, share)
        if self.ticks < 2 * WINDOW_TICKS + smoothing_ticks - 1:
            return
        count_m_s = count_m * _passed(share) / (WINDOW_TICKS * PERIOD_S)
        noise_m_s = math.sqrt(6) * reading.noise_counts * count_m_s
        self.limit_m_s = LEAST_M_S + 2 * count_m_s + max(USUAL_FACTOR * self.usual_m_s, NOISES * noise_m_s)
        if abs(change_m_s) > self.limit_m_s:
            self.felt_m_s = change_m_s * math.copysign(1, math.cos(angle_rad))
        self.wary_ticks = WARY_TICKS if self.felt_m_s else max(self.wary_ticks - 1, 0)
        self.lean_rad += (change_m_s / (GRAVITY_M_S2 * WINDOW_TICKS * PERIOD_S) - self.lean_rad) / LEAN_TICKS
        if abs(now.speed_m_s) * PERIOD_S * rig.encoders.cart_counts_per_m > 1.5:
            self.usual_m_s += (min(abs(change_m_s), self.limit_m_s) - self.usual_m_s) / MEMORY_TICKS


def _passed(share: float) -> float:
    """The part of the angle's noise that this smoothing leaves in a second difference over the windows."""
    kept = (1 - share) ** WINDOW_TICKS
    return math.sqrt(share / (2 - share) * (1 - kept) * (1 - kept / 3))
