"""Swinging the pole up until it can be caught and, for a learner that does not catch, steadying it."""

import math

from msgspec.structs import replace

from controller.control.activities.base import CATCHING_RAD, Activity, Now, Trigger
from controller.control.signals import Mode
from controller.learning.learner import Lesson
from controller.learning.lqr import lqr_gains
from controller.model.dynamics import Four, Model, clip
from controller.protocol.messages import PERIOD_S
from controller.rig import Rig
from controller.safety.fence import fence_m

PATIENCE_RAD = 22.0
"""An attempt ends when the pole has gained nothing over this much of its phase: three and a half swings."""
PATIENCE_NEARLY_UP_RAD = 14.0
"""A pole that keeps falling just short shows that the model is a little off: better to refit than go on."""
GAIN = 0.03
NEARLY_UP = 0.1
CALM_RAD, CALM_TICKS = math.radians(2.5), 50
NOT_HELD = "the pole reached the top but was not held"


class SwingUp(Activity):
    mode = Mode.SWINGING

    shortfall: float = 1e9
    """The closest that the pole's energy has come to that of standing; hanging at rest is 2 away."""
    barren_ticks: int = 0

    def fall_rad(self, now: Now) -> float:
        return math.inf

    def act(self, now: Now) -> float:
        # Read through today's model, the networks aim at the right energy even for a pole that has changed.
        return replace(now.swing_up, model=now.model).duty(now.centred)

    def learn(self, now: Now, sent_duty: float, failed: bool) -> Lesson:
        return Lesson(value=now.swing_up.value(now.state))

    def review(self, now: Now) -> Trigger | None:
        model, state = now.model, now.centred
        shortfall = abs(model.energy(state))
        if abs(state.angle_rad) <= 0.4 and shortfall <= 0.3:
            gains = now.learner.gains() or lqr_gains(model, now.rig.position_limit_m)
            if would_catch(gains, model, state, now.rig):
                return Trigger.DONE
        self.barren_ticks += 1
        if shortfall < self.shortfall - GAIN:
            self.shortfall, self.barren_ticks = shortfall, 0
        patience_rad = PATIENCE_NEARLY_UP_RAD if self.shortfall < NEARLY_UP else PATIENCE_RAD
        stalled = self.barren_ticks * PERIOD_S * model.pole_frequency_rad_s > patience_rad
        return Trigger.FAILED if stalled else None

    def end(self, now: Now, trigger: Trigger) -> None:
        if trigger is Trigger.DONE:
            now.trainer.note_catch()
        else:
            now.trainer.note_fall(0, now.learning, self._obstacle())

    def _obstacle(self) -> str:
        """Only what was seen. The diagnosis, outside the tick, adds the cause."""
        if self.shortfall < NEARLY_UP:
            return NOT_HELD
        return f"the pole stayed {math.degrees(math.acos(max(1 - self.shortfall, -1))):.0f}° short of upright"


def would_catch(gains: Four, model: Model, state: Four, rig: Rig) -> bool:
    """Whether, on the model, this feedback brings the state to rest upright without leaving the track."""
    frequency, duty_limit = model.pole_frequency_rad_s, rig.limits.duty
    dt_s = max(0.12 / frequency, PERIOD_S)
    for _ in range(round(8 / frequency / dt_s)):
        state = model.advance(state, clip(model.feedback(gains, state), -duty_limit, duty_limit), dt_s)
        centre_m, sway_m = model.braked(state, fence_m(rig))
        if not (abs(state[2]) < 0.6 and abs(centre_m) + sway_m < 0.92 * fence_m(rig)):
            return False
    return bool(abs(state[2] + state[3] / frequency) < 0.15)


class Steady(Activity):
    """The LQR brings the caught pole to rest near the centre."""

    mode = Mode.STEADYING

    calm_ticks: int = 0

    def fall_rad(self, now: Now) -> float:
        return CATCHING_RAD

    def act(self, now: Now) -> float:
        return now.model.feedback(lqr_gains(now.model, now.rig.position_limit_m), now.centred)

    def review(self, now: Now) -> Trigger | None:
        calm = abs(now.state.angle_rad) < CALM_RAD and not now.off_centre(0.1)
        self.calm_ticks = self.calm_ticks + 1 if calm else 0
        # A cart that friction parks off centre is as calm as it will get.
        return Trigger.DONE if self.calm_ticks >= CALM_TICKS or self.ticks >= 20 * CALM_TICKS else None

    def end(self, now: Now, trigger: Trigger) -> None:
        if trigger is Trigger.DONE:
            now.trainer.note_handover()
        else:
            now.trainer.note_fall(self.ticks, now.learning, NOT_HELD)
