"""A pole whose count stands still, but for a toggle or noise. A dead sensor shows one standing for ever."""

import math

from msgspec import Struct

from controller.model.dynamics import Model
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S
from controller.rig import Rig
from controller.sensing.encoders import Reading

STRIDE_TICKS = 10
JERK_M, JERK_SHARE, JERK_COUNTS = 0.012, 0.035, 6
"""How far the cart must leave its steady course for the pole's count to have to show it, belt and all."""
JERK_BANDS = 3.5
"""And this many times further than noise alone moves the smoothed count."""
NOISY_M = 0.01
"""If that is further than this at the pole's centre of swing, the stride is doubled, for a gentler test."""
LONGEST_POLE_M = 1.0
DOUBT_TICKS, FAULT_TICKS = 10, 60
"""A hand may still be letting go of the pole."""
TEST_TICKS = 800
"""A good balance can keep within two counts, so it is tested this often."""


class StillPole(Struct):
    rig: Rig
    low_counts: float = 0.0
    high_counts: float = 0.0
    ticks: int = 0
    """Since the smoothed count last moved by more than one, and its noise."""
    positions_m: list[float] = []
    """The cart's, in that time."""
    stride_ticks: int = STRIDE_TICKS
    jerk_m: float = 0.0
    limit_m: float = math.inf
    """The jerk that must be answered. Once it has been passed, a dead sensor's noise cannot raise it."""
    unanswered_ticks: int = 0

    @property
    def is_doubted(self) -> bool:
        return self.unanswered_ticks > DOUBT_TICKS

    @property
    def wants_test(self) -> bool:
        return self.ticks > TEST_TICKS and not self.unanswered_ticks

    def begin_proof(self, reading: Reading) -> None:
        """What the count did before must not help noise to pass for motion."""
        self.low_counts = self.high_counts = reading.smooth_counts

    def check(self, reading: Reading, model: Model | None, leans: bool = False) -> Fault | None:
        """`leans` if a free pole could not stay at this angle, on a cart that moves so."""
        if reading.blind_ticks:
            self.positions_m = []
            return None
        counts = reading.smooth_counts
        self.low_counts, self.high_counts = min(self.low_counts, counts), max(self.high_counts, counts)
        if self.high_counts - self.low_counts > 1 + reading.band_counts:
            self.low_counts, self.high_counts = counts, counts
            self.ticks, self.positions_m, self.jerk_m, self.unanswered_ticks = 0, [], 0.0, 0
        elif reading.driven and reading.zeroed:
            return self._judge(reading, model.pole_per_m if model else 1 / LONGEST_POLE_M, leans)
        else:
            self.positions_m = []
        return None

    def _judge(self, reading: Reading, pole_per_m: float, leans: bool) -> Fault | None:
        ticks = reading.elapsed_ticks
        self.ticks += ticks
        position_m, step_m = reading.raw.position_m, reading.raw.speed_m_s * PERIOD_S
        latest_m = [position_m - back * step_m for back in reversed(range(ticks))]  # with missed samples
        count_m = math.tau / self.rig.encoders.pole_counts_per_rev / pole_per_m
        self.stride_ticks = stride = STRIDE_TICKS * (2 if reading.band_counts * count_m > NOISY_M else 1)
        self.positions_m = path = [*self.positions_m[-2 * stride :], *latest_m]
        stride = min(stride, (len(path) - 1) // 2)  # a cart that runs away must not wait for a whole one
        if self.jerk_m <= self.limit_m:
            self.limit_m = max(
                min(JERK_M, JERK_SHARE * self.rig.track.half_length_m),
                (JERK_COUNTS + JERK_BANDS * reading.band_counts) * count_m,
            )
        self.jerk_m = max(self.jerk_m, abs(path[-1] - 2 * path[-1 - stride] + path[-1 - 2 * stride]))
        limit_m = self.limit_m
        self.unanswered_ticks += ticks * (self.jerk_m > limit_m or (leans and self.ticks > FAULT_TICKS))
        if self.unanswered_ticks <= FAULT_TICKS:
            return None
        still = f"moved by {1 + reading.band_counts:.0f} at most in {self.ticks * PERIOD_S:.1f} s"
        cause = f"while the cart jerked by {self.jerk_m:.3f} m; a free pole answers {limit_m:.3f}"
        if self.jerk_m <= limit_m:
            cause = "at an angle where a free pole cannot stay"
        return fault(FaultCode.POLE_STILL, f"The count of the pole's encoder {still}, {cause}")
