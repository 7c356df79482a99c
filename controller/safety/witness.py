"""The pole as a witness: it feels each change of the cart's speed, whether or not the count shows it."""

import itertools
import math

from msgspec import Struct, field

from controller.model.dynamics import Model, State, clip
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
LONGEST_GAP_TICKS = 6
"""After a longer one it starts again, and is blind until its windows are full."""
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
    gap: list[State] = []
    """While the angle is unseen: the last sample that had one, and those since."""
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
        is_joined = reading.moved_ticks == last.moved_ticks == 1 and last.blind_ticks == len(self.gap)
        if not is_joined or reading.blind_ticks > LONGEST_GAP_TICKS:
            self.ticks, self.unexplained, self.gap = 0, Change(), []
            return
        if reading.blind_ticks:
            self.gap.append(was)
            return
        if self.gap:
            was = self._bridge(was, now, model, zero_rad)
        self.ticks += 1
        count_m = math.tau / rig.encoders.pole_counts_per_rev / model.pole_per_m
        smoothing_ticks = clip(reading.noise_counts * count_m / QUIET_M, 1, MOST_SMOOTHING_TICKS)
        self.share = share = 1 / min(smoothing_ticks, self.ticks)
        self.change_m_s = change_m_s = self.unexplained.add(
            _unexplained_m_s(was, now, model, zero_rad), share
        )
        if self.ticks < 2 * WINDOW_TICKS + smoothing_ticks - 1:
            return
        count_m_s = count_m * _passed(share) / (WINDOW_TICKS * PERIOD_S)
        noise_m_s = math.sqrt(6) * reading.noise_counts * count_m_s
        self.limit_m_s = LEAST_M_S + 2 * count_m_s + max(USUAL_FACTOR * self.usual_m_s, NOISES * noise_m_s)
        if abs(change_m_s) > self.limit_m_s:
            self.felt_m_s = change_m_s * math.copysign(1, math.cos(was.angle_rad - zero_rad))
        self.wary_ticks = WARY_TICKS if self.felt_m_s else max(self.wary_ticks - 1, 0)
        self.lean_rad += (change_m_s / (GRAVITY_M_S2 * WINDOW_TICKS * PERIOD_S) - self.lean_rad) / LEAN_TICKS
        if abs(now.speed_m_s) * PERIOD_S * rig.encoders.cart_counts_per_m > 1.5:
            self.usual_m_s += (min(abs(change_m_s), self.limit_m_s) - self.usual_m_s) / MEMORY_TICKS

    def _bridge(self, was: State, now: State, model: Model, zero_rad: float) -> State:
        """Catch up to `was`, and give it its angle. The ends of a gap show only the mean speed within it."""
        (first, *unseen), self.gap = (*self.gap, was), []
        turn_rad = (now.angle_rad - now.rate_rad_s * PERIOD_S - first.angle_rad) / len(unseen)
        states = [first] + [
            State(position_m, speed_m_s, first.angle_rad + ticks * turn_rad, turn_rad / PERIOD_S)
            for ticks, (position_m, speed_m_s, *_) in enumerate(unseen, 1)
        ]
        steps_m_s = (_unexplained_m_s(*pair, model, zero_rad) for pair in itertools.pairwise(states))
        speeds_m_s = [self.unexplained.speed_m_s + each for each in itertools.accumulate(steps_m_s)]
        self.unexplained.speed_m_s = sum(speeds_m_s) / len(unseen)
        for _ in unseen:
            self.unexplained.add(0.0, self.share)
        self.unexplained.speed_m_s = speeds_m_s[-1]
        return states[-1]


def _unexplained_m_s(was: State, now: State, model: Model, zero_rad: float) -> float:
    """The change in the pivot's speed that the pole has felt within a tick, less the counted one."""
    angle_rad = was.angle_rad - zero_rad
    spun_rad_s = now.rate_rad_s - was.rate_rad_s + model.damping_per_s * was.rate_rad_s * PERIOD_S
    felt_m_s = GRAVITY_M_S2 * math.sin(angle_rad) * PERIOD_S - spun_rad_s / model.pole_per_m
    return felt_m_s - (now.speed_m_s - was.speed_m_s) * math.cos(angle_rad)


def _passed(share: float) -> float:
    """The part of the angle's noise that this smoothing leaves in a second difference over the windows."""
    kept = (1 - share) ** WINDOW_TICKS
    return math.sqrt(share / (2 - share) * (1 - kept) * (1 - kept / 3))
