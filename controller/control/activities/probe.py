"""Random steps of the motor, from which the model is first fitted. They begin gently and stay central."""

import math

from controller.control.activities.base import Activity, Now, Trigger
from controller.control.signals import UPRIGHT_RAD, Mode
from controller.protocol.messages import PERIOD_S

TICKS, BRIEF_TICKS = 130, 80
UNANSWERED_TICKS = 30
"""How much longer it goes on if the count stands still, so that the steps grow until a dead one is clear."""
FIRST_LEVEL = 0.2
TOP_LEVEL = 0.8
PATIENCE_TICKS = 9
"""A step that has moved no count by then is over."""
TURN_BACK_SHARE = 0.25
LOOK_AHEAD_S = 0.15
LIGHT_DEAD_BAND, LIGHT_DUTY = 0.15, 0.25
"""Where it takes more to start or to move the cart, friction may differ so much by direction that the duty
says little of its place."""
BRISK_CROSSING_S = 0.5
"""The steps stop growing once the cart is fast enough to reach its limit in this time."""


class Probe(Activity):
    mode = Mode.PROBING

    level: float = FIRST_LEVEL
    duty: float = 0.0
    ticks_left: int = 0
    top_speed_m_s: float = 0.0
    step_ticks: int = 0
    from_m: float = 0.0
    start_m: float = 0.0
    impulse_s: float = 0.0
    """The sum of the duty."""
    dead_band: float = 0.0
    """The largest step that did not move the cart, while none has."""

    def begin(self, now: Now) -> None:
        self.start_m = now.centred.position_m + now.trainer.probe_lead_m

    def fall_rad(self, now: Now) -> float:
        return UPRIGHT_RAD if now.probes_upright else math.inf

    def act(self, now: Now) -> float:
        self.top_speed_m_s = max(self.top_speed_m_s, abs(now.state.speed_m_s))
        self.impulse_s += now.reading.duty * PERIOD_S
        ahead_m = self._heading_m(now)
        outside = abs(ahead_m) > TURN_BACK_SHARE * now.rig.position_limit_m
        moved = abs(now.measured.position_m - self.from_m) * now.rig.encoders.cart_counts_per_m > 2.5
        if self.duty and not moved and (self.ticks_left <= 0 or self.step_ticks >= PATIENCE_TICKS):
            self._next_step(now, -self.duty, moved)  # it may be moving unseen, so bring it back
        # A step that the count has not answered is not cut short, or an unseen cart would go only one way.
        elif self.ticks_left <= 0 or (outside and moved and self.duty * ahead_m > 0):
            self._next_step(now, -ahead_m if outside else -self.duty or now.rng.uniform(-1, 1), moved)
        self.ticks_left, self.step_ticks = self.ticks_left - 1, self.step_ticks + 1
        return self.duty

    def _heading_m(self, now: Now) -> float:
        """To follow a count that slips would drive the cart away, so the duty has the first say."""
        if abs(driven_m := self._driven_m(now)) > TURN_BACK_SHARE * now.rig.position_limit_m:
            return driven_m
        return now.centred.position_m + LOOK_AHEAD_S * now.state.speed_m_s

    def _driven_m(self, now: Now) -> float:
        cart = now.checks.cart
        if not cart.top_duty or self.dead_band > LIGHT_DEAD_BAND or cart.least_duty > LIGHT_DUTY:
            return now.centred.position_m
        return self.start_m + self.impulse_s * cart.top_m_s / cart.top_duty

    def _next_step(self, now: Now, direction: float, moved: bool) -> None:
        """An upright pole falls within half a second, so its steps are short and grow sooner."""
        growth, durations = (0.15, (4, 8)) if abs(now.state.angle_rad) < math.pi / 2 else (0.1, (8, 20))
        brisk_m_s = min(now.rig.position_limit_m / BRISK_CROSSING_S, now.rig.speed_limit_m_s / 2)
        if self.duty and not moved and self.top_speed_m_s < brisk_m_s / 10:
            self.dead_band = max(self.dead_band, abs(self.duty))
        if self.duty and self.top_speed_m_s < brisk_m_s:
            self.level = min(self.level + growth, max(TOP_LEVEL, self.dead_band + 0.3), 1.0)
        most = min(self.level, now.rig.limits.duty)
        size = now.rng.uniform(min(max(most / 2, self.dead_band), most), most)
        self.duty, self.ticks_left = math.copysign(size, direction), int(now.rng.integers(*durations))
        self.step_ticks, self.from_m = 0, now.measured.position_m

    def review(self, now: Now) -> Trigger | None:
        _, _, angle_rad, rate_rad_s = now.state
        # To drive against a falling pole gives the rig momentum, which a weak brake would carry to a stop.
        if UPRIGHT_RAD < abs(angle_rad) < math.pi / 2 and angle_rad * rate_rad_s > 0:
            return Trigger.DONE
        ticks = BRIEF_TICKS if now.probes_briefly else TICKS
        is_unanswered = now.checks.cart.still.ticks > PATIENCE_TICKS
        return Trigger.DONE if self.ticks >= ticks + UNANSWERED_TICKS * is_unanswered else None

    def end(self, now: Now, trigger: Trigger) -> None:
        now.trainer.note_probe(0.0 if now.probes_upright else self._driven_m(now) - now.centred.position_m)
