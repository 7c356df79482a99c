"""At first, the cart may not go much faster than the brake has been tried from."""

from msgspec import Struct

from controller.model.dynamics import LONGEST_COAST_S
from controller.protocol.messages import PERIOD_S
from controller.rig import Rig
from controller.sensing.encoders import Reading

FIRST_M_S, FIRST_COUNTS = 0.1, 6
TELLING_M_S = 0.2
LEAST_DUTY = 0.08
GROWTH = 2.5
LONGEST_TICKS = 14
SHORTEST_COAST_S = 0.15
"""A trial with a quiet pole says little of how a swinging one will drag the cart."""


class BrakeTrial(Struct):
    tried_m_s: float = 0.0
    tried_coast_s: float = 0.0
    """The distance slid, over the speed lost."""
    gain_m_s2: float = 1.0
    """The greatest acceleration seen, for a unit of duty."""
    ticks: int = 0
    """Of the trial in hand. While there is one, the fence allows no drive."""
    has_ended: bool = False
    """With the latest reading."""
    from_m: float = 0.0
    peak_m_s: float = 0.0

    @property
    def was_slow(self) -> bool:
        """So slow that friction alone may have stopped the cart, which says nothing of the brake."""
        return self.tried_m_s < TELLING_M_S

    def cancel(self) -> None:
        self.ticks, self.has_ended = 0, False

    def observe(self, last: Reading, reading: Reading, rig: Rig) -> None:
        self.has_ended = False
        if abs(last.duty) > LEAST_DUTY and last.duty * last.raw.speed_m_s >= 0 and reading.moved_ticks == 1:
            gained_m_s = reading.raw.speed_m_s - last.raw.speed_m_s
            self.gain_m_s2 = max(self.gain_m_s2, gained_m_s / PERIOD_S / last.duty)
        position_m, speed_m_s = reading.raw.position_m, abs(reading.raw.speed_m_s)
        if not self.ticks:
            first_m_s = max(FIRST_M_S, FIRST_COUNTS / rig.encoders.cart_counts_per_m / PERIOD_S)
            is_due = reading.driven and speed_m_s > max(first_m_s, GROWTH * self.tried_m_s)
            # A reversal that is already on its way would pass for a perfect brake.
            reverses = min(last.duty * reading.raw.speed_m_s, reading.duty * reading.raw.speed_m_s) < 0
            self.ticks = int(is_due and not reverses)
            return
        self.ticks += 1
        if self.ticks == 2:  # the brake acts from this sample on
            self.from_m, self.peak_m_s = position_m, speed_m_s
        self.peak_m_s = max(self.peak_m_s, speed_m_s)
        lost_m_s = self.peak_m_s - speed_m_s
        if not reading.moved_ticks:
            self.ticks = 0
        elif lost_m_s > speed_m_s or self.ticks > LONGEST_TICKS:
            slid_m = abs(position_m - self.from_m)
            self.tried_coast_s = slid_m / lost_m_s if slid_m < LONGEST_COAST_S * lost_m_s else LONGEST_COAST_S
            self.tried_m_s, self.ticks, self.has_ended = self.peak_m_s, 0, True

    def coast_s(self, speed_m_s: float) -> float:
        """Under back-EMF it is the same at any speed, and under dry friction it grows: assume the worse."""
        faster = abs(speed_m_s) / self.tried_m_s if self.tried_m_s else 0.0
        return max(self.tried_coast_s * max(faster, 1.0), SHORTEST_COAST_S)
