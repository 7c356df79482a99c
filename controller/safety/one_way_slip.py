"""A count that loses part of the travel in one direction, so that each stroke leaves it further out.

A slip may have begun with any of the latest fits, so the evidence is summed from each. A fault needs proof,
which can take longer than the cart needs to reach a stop. Meanwhile the fence allows for the likely error:
the drive's model says what that is, until the pole knows better.
"""

import numpy as np
from msgspec import Struct, field

from controller.codec import Array
from controller.model.dynamics import Model
from controller.model.history import History
from controller.model.rows import PoorData
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S
from controller.safety.slip_fit import each_way_m_s2, fit_slip, slip_columns

EVERY_TICKS, SPAN_TICKS, KEPT_FITS = 25, 150, 24
LIVELY_M_S, LIVELY_M_S2, EACH_WAY_M_S2 = 0.08, 0.5, 0.1
"""In gentler motion a sticky pivot can feign a slip, and the cart goes little astray. In motion one way, a
steady push can."""
MOST_SHARE = 0.4
"""One span alone, such as the probe's, can mislead by more than its standard error says."""
LEAST_ERROR, SURE = 0.003, 3.0
MOST_SLIP = 0.015
"""The count's error, as a share of the travel both ways. Rough rigs with sound counts show half of it."""
DRIVES_ERROR = 0.06
"""Of the slip that the drive's model shows. A motor may be stronger one way."""
MARGIN = 1.4
"""The likely error falls short of a true one, since the first fits of a slip are partly of sound motion."""


class OneWaySlip(Struct):
    ticks: int = SPAN_TICKS
    was_lively: bool = True
    missing_m: float = 0.0
    """By the drive's model. All three are since the last fit. The first fit is of the probe."""
    columns: Array | None = None
    """Those of the fit that is due in the next tick. To do both in one would make it too long."""
    span_m: float = 0.0
    """The travel that they cover."""
    sums: Array = field(default_factory=lambda: np.zeros((0, 4)))
    """Since each fit began: the weight, the weighted slip, the missing travel and the lively travel."""
    likely_m: float = 0.0
    """How far the cart has gone beyond its count."""

    @property
    def has_worked(self) -> bool:
        """In the latest tick."""
        return self.columns is not None or not self.ticks

    @property
    def astray_m(self) -> float:
        """For the fence. A calm cart has the whole track, since it could only creep into a stop."""
        return MARGIN * self.likely_m if self.was_lively or self.ticks <= SPAN_TICKS else 0.0

    def check(
        self, speed_m_s: float, history: History, model: Model, zero_rad: float, missing_m_s: float = 0.0
    ) -> Fault | None:
        self.ticks, self.was_lively = self.ticks + 1, self.was_lively or abs(speed_m_s) > LIVELY_M_S
        self.missing_m += missing_m_s * PERIOD_S * self.was_lively
        if (columns := self.columns) is not None:
            is_lively = columns[:, 0].std() > LIVELY_M_S2 and each_way_m_s2(columns) > EACH_WAY_M_S2
            cause = self.weigh(*fit_slip(columns), min(self.ticks / SPAN_TICKS, 1.0)) if is_lively else None
            self.ticks, self.was_lively, self.missing_m, self.columns = 0, False, 0.0, None
            return cause
        if self.was_lively and self.ticks >= EVERY_TICKS - 1:
            motion = history.latest(SPAN_TICKS)
            self.span_m = float(np.abs(np.diff(motion.position_m)) @ motion.joined[1:])
            try:
                self.columns = slip_columns(motion, model.pole_per_m, zero_rad)
            except PoorData:
                self.was_lively = False
        return None

    def weigh(self, slip: float, error: float, new_share: float) -> Fault | None:
        """Add a fit, of whose samples `new_share` were in no earlier one."""
        weight = min(new_share, MOST_SHARE) / (error**2 + LEAST_ERROR**2)
        added = np.array([weight, weight * slip, self.missing_m, new_share * self.span_m])
        self.sums = np.vstack([self.sums[1 - KEPT_FITS :] + added, [*added[:3], self.span_m]])
        weights, weighted, missing_m, travel_m = self.sums.T
        likely_m = (weighted * travel_m + missing_m / DRIVES_ERROR**2) / (weights + DRIVES_ERROR**-2)
        self.likely_m = max(likely_m.tolist(), key=abs)
        sureness = (np.abs(weighted) - MOST_SLIP * weights) / np.sqrt(weights + 1e-9)
        if sureness[onset := sureness.argmax()] <= SURE:
            return None
        slip = weighted[onset] / weights[onset]
        return fault(
            FaultCode.COUNT_JUMP,
            f"For each metre counted, the cart went {abs(slip) * 1e3:.0f} mm further to the "
            f"{'positive' if slip > 0 else 'negative'} side than its count, as the pole felt it; the limit "
            f"is {MOST_SLIP * 1e3:.0f}: the belt or the encoder's coupler slips",
        )
