"""A count that creeps on while friction holds the cart.

The pole feels only acceleration, so it cannot show a steady drift. The brake can: a braked cart stops. But a
sound motor may creep until it has crossed its belt's slack. So each test that finds the count moving asks for
a longer one, and a drift is a fault only once they have all shown it for long enough to matter.
"""

import math

from msgspec import Struct, field

from controller.model.dynamics import Model, clip
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S
from controller.rig import Rig
from controller.safety.slip import Range
from controller.sensing.encoders import Reading

SETTLING_TICKS, WATCHED_TICKS, LONGER_TICKS = 5, 8, 6
EVERY_S = 4.0
"""From one test to the next, unless the count moves so fast that it takes more to name a drift in time."""
LEAST_DEAD_BAND, MOST_SLOPE = 0.02, 0.8
"""A cart with less friction, or on a slope that takes more than this share of it, may roll by itself."""
SPREAD = 0.3
"""Speeds agree if they are within a count and this share."""
SLACK_M, ONWARD_M_S = 0.002, 0.004
"""A test is clear if the count ran on this far; or came in this much faster, which takes up the slack."""
MOST_SLOWING = 0.02
"""A drift keeps its pace. A cart that rolls on, with less friction than its model's, loses more of it."""
LEAST_TESTS, LEAST_CLEAR_TESTS, MOST_TESTS = 8, 4, 24
"""A slow drift may never cross the slack within a brake, so the third needs no clear ones."""
MOST_SHARE = 0.12
"""The error that the tests must add up to, in half tracks: about the room beyond the fence."""


class Streak(Struct):
    """Tests in a row that found the count moving at the same speed."""

    tests: int = 0
    clear_tests: int = 0
    speed_m_s: float = 0.0
    seconds: float = 0.0
    """From the first to the last."""
    slowing_m: float = 0.0
    """How much further the count went in the tests' first halves than in their second, less MOST_SLOWING."""


class Drift(Struct):
    holds: bool = False
    """Friction can hold the cart. A drift soon passes for a slope, so once is enough."""
    waited_s: float = 0.0
    """Since the last test."""
    due_s: float = EVERY_S
    braked_m: list[float] = []
    """The positions since the brake began."""
    streak: Streak = field(default_factory=Streak)

    @property
    def overdue_s(self) -> float:
        """For how long it has wanted a brief brake. Positive only if it does."""
        return self.waited_s - self.due_s if self.holds else 0.0

    @property
    def astray_m(self) -> Range:
        """By a drift that has shown often, and is not yet a fault."""
        streak = self.streak
        lost_m = -streak.speed_m_s * streak.seconds * (streak.tests >= LEAST_TESTS)
        return min(lost_m, 0.0), max(lost_m, 0.0)

    def check(self, last: Reading, reading: Reading, model: Model, rig: Rig) -> Fault | None:
        self.holds |= (
            model.dead_band > LEAST_DEAD_BAND and abs(model.bias_m_s2) < MOST_SLOPE * model.friction_m_s2
        )
        self.waited_s += PERIOD_S
        least_ticks = SETTLING_TICKS + math.ceil(model.delay_ticks) + WATCHED_TICKS
        if not last.duty and last.armed and reading.moved_ticks == 1 and self.holds:
            self.braked_m.append(reading.raw.position_m)
            longer_ticks = 0 if self._crosses_slack(self.braked_m) else LONGER_TICKS * self.streak.tests
            if len(self.braked_m) < least_ticks + longer_ticks:
                return None
        braked_m, self.braked_m = self.braked_m, []
        if len(braked_m) < least_ticks:
            return None
        rounding_m = 1.5 / rig.encoders.cart_counts_per_m
        self._note(braked_m, rounding_m, self._watched_ticks(len(braked_m) - least_ticks, rounding_m))
        streak, limit_m = self.streak, MOST_SHARE * rig.track.half_length_m
        allowed_s = limit_m / abs(streak.speed_m_s) if streak.tests else math.inf
        self.waited_s, self.due_s = 0.0, min(allowed_s / LEAST_TESTS, EVERY_S)
        least_tests = LEAST_TESTS if streak.clear_tests >= LEAST_CLEAR_TESTS else MOST_TESTS
        if streak.tests < least_tests or streak.seconds < allowed_s:
            return None
        if streak.slowing_m > rounding_m * math.sqrt(streak.tests):
            self.streak = Streak()
            return None
        return fault(
            FaultCode.COUNT_JUMP,
            f"For {streak.seconds:.0f} s the cart's count ran on at {streak.speed_m_s * 1e3:+.1f} mm/s "
            f"whenever the cart was braked; the limit is {limit_m * 1e3:.0f} mm in all: its encoder drifts",
        )

    def _watched_ticks(self, spare_ticks: int, rounding_m: float) -> int:
        """A slow drift of a coarse count is watched for longer, as far as the brake has lasted."""
        needed_ticks = rounding_m / abs(self.streak.speed_m_s) / PERIOD_S if self.streak.tests else 0.0
        return 2 * int(clip(needed_ticks + 2, WATCHED_TICKS, WATCHED_TICKS + spare_ticks) // 2)

    def _note(self, braked_m: list[float], rounding_m: float, watched_ticks: int) -> None:
        first, middle, last = braked_m[-1 - watched_ticks :: watched_ticks // 2]
        streak, watched_s = self.streak, watched_ticks * PERIOD_S
        moved_m = last - first
        usual_m = streak.speed_m_s * watched_s if streak.tests else moved_m
        if not moved_m and abs(usual_m) < rounding_m:  # too brief to tell
            return
        unsteady_m = max(abs(moved_m - usual_m), abs(first + last - 2 * middle))
        if moved_m * usual_m <= 0 or unsteady_m > rounding_m + SPREAD * abs(usual_m):
            self.streak = Streak()
            return
        streak.seconds += self.waited_s if streak.tests else 0.0
        streak.tests += 1
        streak.slowing_m += abs(middle - first) - abs(last - middle) - MOST_SLOWING * abs(moved_m)
        streak.speed_m_s += (moved_m / watched_s - streak.speed_m_s) / streak.tests
        onward_m_s = math.copysign(1, moved_m) * ((braked_m[1] - braked_m[0]) / PERIOD_S - streak.speed_m_s)
        streak.clear_tests += onward_m_s > ONWARD_M_S or self._crosses_slack(braked_m)

    def _crosses_slack(self, braked_m: list[float]) -> bool:
        return abs(self.streak.speed_m_s) * len(braked_m) * PERIOD_S > SLACK_M
