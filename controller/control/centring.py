"""Brings the cart back to the middle between trials, with no model. It ignores the pole."""

import math

from msgspec import Struct, field

from controller.control.throttle import CUTOFF, Throttle, duty_ceiling
from controller.model.dynamics import State, clip
from controller.rig import Rig

APPROACH_PER_S = 2.5
FASTEST_M_S, TOP_SPEED_PER_S = 0.3, 1.5
CENTRAL_SHARE = 0.2
ROUGH_SHARE = 0.8
SLOW_M_S = 0.08
OUTWARD_S_PER_M, EXCESS_S_PER_M = 1.5, 0.6


class Centring(Struct):
    """Homing's throttle. The polarities are now confirmed, so it also opposes a cart that runs away."""

    rig: Rig
    roughly: bool
    """Well clear of the ends will do, at any speed: a swing-up follows."""
    throttle: Throttle = field(default_factory=Throttle)
    direction: int = 0
    unanswered: float = 0.0
    """The sum of the kicks since the count last moved. The next undoes it, in case the cart moves unseen."""

    @property
    def is_kicking(self) -> bool:
        return self.throttle.waited_ticks > 0

    def duty(self, state: State) -> float:
        rig, throttle, (position_m, speed_m_s, *_) = self.rig, self.throttle, state
        direction = int(math.copysign(1, -position_m))
        if direction != self.direction:
            throttle.start(direction * position_m, after_stall=False)
        self.direction, speed_m_s = direction, direction * speed_m_s
        top_m_s = min(FASTEST_M_S, TOP_SPEED_PER_S * rig.position_limit_m)
        wanted_m_s = min(top_m_s, APPROACH_PER_S * abs(position_m))
        duty = throttle.duty(wanted_m_s, direction * position_m, speed_m_s, rig)
        if self.is_kicking and self.unanswered > duty / 2 and abs(position_m) < rig.position_limit_m:
            duty = -duty
        self.unanswered = self.unanswered + duty if self.is_kicking else 0.0
        outward_m_s, excess_m_s = max(-speed_m_s, 0.0), max(speed_m_s - CUTOFF * wanted_m_s, 0.0)
        duty += OUTWARD_S_PER_M * outward_m_s - EXCESS_S_PER_M * excess_m_s
        ceiling = duty_ceiling(rig)
        return direction * clip(duty, -ceiling, ceiling)

    def arrived(self, share: float, speed_m_s: float) -> bool:
        """`share` is of the way from the middle to the limit."""
        if self.roughly:
            return share < ROUGH_SHARE
        return share < CENTRAL_SHARE and abs(speed_m_s) < SLOW_M_S
