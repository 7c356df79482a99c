"""A cart that loses its speed far faster than its drive and its brake could take it away."""

import math

from msgspec import Struct

from controller.model.dynamics import MAX_DELAY_TICKS, Model, State
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S
from controller.sensing.encoders import Reading

WINDOW_TICKS = 3
"""A bumper, or the belt's stretch, spreads a collision over this long."""
LEAST_M_S, KEPT_SHARE = 0.15, 0.3
BRAKING_MARGIN = 2.0
FULL_EASING, FRICTION_M_S, DRAG_SHARE = 0.25, 0.1, 0.2
"""A bridge that coasts between pulses brakes far harder than its model. So a drive that has lately eased by
this much may lose this speed, whatever the model says; and this share too, if it no longer pushes."""
RUN_UP_M = 0.03
"""A motor that crosses the belt's slack also stops dead, but it has not come this far."""


class Collision(Struct):
    recent: list[tuple[State, float, float]] = []
    """Newest last: a reading, the duty from then on, and how far the cart had then come without turning."""

    def check(self, reading: Reading, model: Model) -> Fault | None:
        now, recent = reading.raw, self.recent
        if reading.moved_ticks != 1 or not reading.driven:
            recent.clear()
        run_m = recent[-1][2] if recent and recent[-1][2] * now.speed_m_s > 0 else 0.0
        recent.append((now, reading.duty, run_m + now.speed_m_s * PERIOD_S))
        del recent[: -WINDOW_TICKS - MAX_DELAY_TICKS - 2]
        if len(recent) <= WINDOW_TICKS:
            return None
        was, _, run_m = recent[-1 - WINDOW_TICKS]
        side = math.copysign(1, run_m)
        from_m_s, kept_m_s = side * was.speed_m_s, side * now.speed_m_s
        if abs(run_m) < RUN_UP_M or kept_m_s > KEPT_SHARE * from_m_s:
            return None
        acting = recent[-WINDOW_TICKS - math.ceil(model.delay_ticks) - 2 : -1]
        weakest = side * min(side * duty for _, duty, _ in acting)
        lost_m_s = from_m_s - side * model.advance(was, weakest, WINDOW_TICKS * PERIOD_S)[1]
        lost_m_s += model.unfitted_hindrance_m_s2(was, side) * WINDOW_TICKS * PERIOD_S
        eased = max(side * duty for _, duty, _ in recent[:-1]) - side * weakest
        dragged_m_s = 0.0 if side * weakest > model.dead_band else DRAG_SHARE * from_m_s
        unknown_m_s = min(eased / FULL_EASING, 1.0) * (FRICTION_M_S + dragged_m_s)
        due_m_s = from_m_s - BRAKING_MARGIN * max(lost_m_s, unknown_m_s)
        if due_m_s < LEAST_M_S or kept_m_s > KEPT_SHARE * due_m_s:
            return None
        return fault(
            FaultCode.NO_MOTION,
            f"The cart slowed from {from_m_s:.2f} to {kept_m_s:z.2f} m/s in {WINDOW_TICKS * PERIOD_S:g} s, "
            f"where it should have kept {due_m_s:.2f}: it has hit something, or its encoder has failed",
        )
