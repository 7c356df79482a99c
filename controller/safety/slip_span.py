"""One span of samples, and what the pole may be asked about a one-way slip in it."""

import math

from msgspec import Struct

from controller.codec import Array
from controller.protocol.faults import Fault, FaultCode, fault
from controller.safety.drive_slip_fit import DriveSlipFit
from controller.safety.slip import UNKNOWN, Slip, Travel
from controller.safety.slip_fit import GROSS_FACTOR, WINDOW_S, each_way_m_s2, fit_slip, grossness

LIVELY_M_S2, EACH_WAY_M_S2 = 0.5, 0.1
"""In gentler motion a sticky pivot can feign a slip. In motion one way, a steady push can. The first is for
the usual window, and a longer one smooths it away in proportion."""
GENTLE_ERROR = 0.1
"""The most that they feign. So the pole is asked about such motion only if the drive shows twice as much."""
GROSS_SLIP, GROSS_SURE = 0.3, 2.5
"""If the drive shows the first, the pole is asked even with no model. Each must be sure by the second, in
standard errors."""


class SlipSpan(Struct):
    """The fits in hand."""

    travel_m: Travel
    drive_fit: DriveSlipFit | None = None
    by_drive: Slip | None = None
    """From the second tick."""
    columns: Array | None = None
    window_s: float = WINDOW_S
    """These two are the pole's."""

    @property
    def is_lively(self) -> bool:
        if (columns := self.columns) is None:
            return False
        is_brisk = columns[:, 0].std() * self.window_s > LIVELY_M_S2 * WINDOW_S
        return bool(is_brisk and each_way_m_s2(columns) > EACH_WAY_M_S2)

    def by_pole(self, by_drive: Slip, is_lively: bool) -> Slip:
        if (columns := self.columns) is None:
            return UNKNOWN
        if is_lively:
            return fit_slip(columns, self.window_s)
        if abs(by_drive.size) - by_drive.error / 2 < 2 * GENTLE_ERROR:
            return UNKNOWN
        slip, error = fit_slip(columns, self.window_s)
        return Slip(slip, math.hypot(error, GENTLE_ERROR))

    def gross_fault(self, by_drive: Slip) -> Fault | None:
        """A push on a cart that sticks can fool the pole, so the drive must be sure too."""
        if self.columns is None or abs(by_drive.size) <= max(GROSS_SLIP, GROSS_SURE * by_drive.error):
            return None
        if grossness(self.columns, math.copysign(1, by_drive.size), self.window_s) <= GROSS_SURE:
            return None
        return fault(
            FaultCode.COUNT_JUMP,
            f"The drive and the pole agree that the cart goes over {GROSS_FACTOR:g} times as far to the "
            f"{'positive' if by_drive.size > 0 else 'negative'} side as its count: the encoder's coupler "
            "slips, or it misses counts",
        )
