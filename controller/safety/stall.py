"""A cart that is driven hard and only creeps. A count that drifts never stands still, even against a stop."""

import math

from msgspec import Struct
from msgspec.structs import replace

from controller.model.dynamics import Model
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S
from controller.rig import Rig
from controller.sensing.encoders import Reading

CREEP_M_S, MARGIN_M_S = 0.025, 0.075
MOST_BREAKAWAY, SPARE_DUTY = 0.2, 0.1
"""To start may take the model's dead band twice over, though no more than the first extra; and the second."""
LEAST_TICKS = 12


class Stall(Struct):
    ticks: int = 0
    due_m_s: float = 0.0
    """The speed that even a sticky cart would have by now."""

    def check(
        self, last: Reading, reading: Reading, model: Model, rig: Rig, least_duty: float
    ) -> Fault | None:
        """`least_duty` is the least that has kept this cart moving. A poor fit can miss a wide dead band."""
        dead_band = max(model.dead_band + min(model.dead_band, MOST_BREAKAWAY), least_duty) + SPARE_DUTY
        creep_m_s = CREEP_M_S + 1 / rig.encoders.cart_counts_per_m / PERIOD_S
        pushed = abs(last.duty) > dead_band and last.duty * self.due_m_s >= 0
        if not pushed or abs(reading.raw.speed_m_s) > creep_m_s:
            self.ticks, self.due_m_s = 0, 0.0
            return None
        hindrance_m_s2 = model.unfitted_hindrance_m_s2(last.raw, math.copysign(1, last.duty))
        sticky = replace(model, friction_m_s2=dead_band * model.gain_m_s2 + hindrance_m_s2)
        self.ticks += 1
        self.due_m_s = sticky.advance(last.raw._replace(speed_m_s=self.due_m_s), last.duty)[1]
        if self.ticks <= LEAST_TICKS + model.delay_ticks or abs(self.due_m_s) <= creep_m_s + MARGIN_M_S:
            return None
        return fault(
            FaultCode.NO_MOTION,
            f"The cart only crept for {self.ticks * PERIOD_S:.2f} s, under a duty that reached "
            f"{last.duty:.2f} and should have given it {abs(self.due_m_s):.2f} m/s: "
            "it is against something, or its motor or encoder has failed",
        )
