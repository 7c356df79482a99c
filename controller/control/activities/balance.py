"""The learner has the pole."""

import math

from controller.control.activities.base import CATCHING_RAD, Activity, Now, Trigger
from controller.control.activities.swing_up import NOT_HELD
from controller.control.signals import UPRIGHT_RAD, Mode
from controller.control.sway import Sway
from controller.learning.balance import cost_for
from controller.learning.learner import Lesson, Transition
from controller.model.dynamics import State, clip
from controller.protocol.messages import PERIOD_S

TARGET_SPEED_PER_S = 0.25
"""In position limits."""
STUCK_M_S = 0.003
CALM_M_S, CALM_RAD_PER_S, MOST_LEAN_RAD = 0.02, math.radians(0.3), math.radians(1.5)
"""The longer a brake is overdue, the less calm a moment will do for it."""
TEST_M_S2, TEST_GROWTH, STRONG_M_S2 = 0.15, 1.08, 40.0
SWAYING = "Swaying the pole, to check that the cart's count does not slip"


class Balance(Activity):
    mode = Mode.BALANCING

    aim_m: float = 0.0
    """Follows the operator's target at a gentle speed."""
    last: tuple[State, float] | None = None
    """The state acted on in the tick before, and the duty sent for it."""
    test_ticks: int = 0
    braking: bool = False
    sway: Sway | None = None

    def begin(self, now: Now) -> None:
        self.aim_m = now.middle_m if _catches(now) else 0.0
        self._hand_over_model(now)
        now.learner.begin_trial()

    def fall_rad(self, now: Now) -> float:
        if now.settings.learner_swings:
            return math.inf
        return CATCHING_RAD if _catches(now) else UPRIGHT_RAD

    def act(self, now: Now) -> float:
        duty = now.learner.act(self._seen(now), now.learning)
        if now.learner.uses_model and (level := now.tracker.excitation.level):
            effort = level * now.settings.fast.shake * cost_for(now.model, now.rig.position_limit_m).effort
            duty += effort
            if effort and abs(now.measured.speed_m_s) < STUCK_M_S:  # a cart that stays stuck shows nothing
                duty += math.copysign(now.model.dead_band, effort)
        rocking = self._test(now)
        # A duty that is not finite must still reach the safety layer.
        brakes = self._brakes(now, bool(rocking or self.sway))
        return 0.0 if brakes and math.isfinite(duty) else duty + rocking

    def _brakes(self, now: Now, rocks: bool) -> bool:
        """A count that drifts shows only under the brake. Pick a moment when the pole would stay up."""
        model, (_, speed_m_s, angle_rad, rate_rad_s) = now.tracker.model, now.state
        if model is None or rocks or (overdue_s := now.checks.drift.overdue_s) <= 0:
            self.braking = False
            return False
        lean_rad = angle_rad + (rate_rad_s + model.pole_per_m * speed_m_s) / model.pole_frequency_rad_s
        if self.braking:
            self.braking = abs(lean_rad) < MOST_LEAN_RAD
        else:
            calm_rad = min(CALM_RAD_PER_S * overdue_s, MOST_LEAN_RAD / 3)
            self.braking = abs(speed_m_s) < CALM_M_S and abs(lean_rad) < calm_rad
        return self.braking

    def _test(self, now: Now) -> float:
        """A count that has long stood still may be dead. Rock the cart, ever harder, until it shows."""
        cart, pole = now.checks.cart, now.checks.pole
        due = now.wants_proof and not pole.unanswered_ticks
        if not (cart.wants_test or ((due or pole.wants_test) and abs(now.measured.angle_rad) < UPRIGHT_RAD)):
            self.test_ticks = 0
            return 0.0
        self.test_ticks += 1
        gain_m_s2 = now.tracker.model.gain_m_s2 if now.tracker.model else STRONG_M_S2
        size = min(TEST_M_S2 * TEST_GROWTH ** min(self.test_ticks, 100) / gain_m_s2, 1.0)
        return math.copysign(size, math.cos(math.pi * self.test_ticks / pole.stride_ticks))

    def learn(self, now: Now, sent_duty: float, failed: bool) -> Lesson:
        seen, lesson = self._seen(now), Lesson()
        step_m = TARGET_SPEED_PER_S * now.rig.position_limit_m * PERIOD_S
        was_m, self.aim_m = self.aim_m, clip(_goal_m(now), self.aim_m - step_m, self.aim_m + step_m)
        self._hand_over_model(now)
        self._sway(now)
        if self.last is not None and now.reading.moved_ticks == 1:
            # A moving aim is no part of the model, so it would mislead a learner that uses one.
            has_moved = was_m != self.aim_m or self.sway is not None
            learning = now.learning and not (now.learner.uses_model and has_moved)
            lesson = now.learner.learn(Transition(*self.last, seen, failed), learning)
        self.last = seen, sent_duty
        return lesson

    def _sway(self, now: Now) -> None:
        is_wanted = now.tracker.model is not None and now.checks.slip.wants_sway(now.rig)
        if is_wanted and self.sway is None:
            self.sway = Sway()
            now.trainer.news.append(SWAYING)
        if self.sway:
            self.sway.advance(is_wanted, now.state.angle_rad, now.model, now.rig.position_limit_m)
            self.sway = self.sway if is_wanted or self.sway.lean_rad else None

    def end(self, now: Now, trigger: Trigger) -> None:
        now.learner.end_trial(fell=True)
        self._hand_over_model(now)
        if now.learner.uses_model:
            now.trainer.note_fall(self.ticks, now.learning, NOT_HELD if _catches(now) else None)

    def _seen(self, now: Now) -> State:
        position, speed, angle, rate = now.state if now.learner.uses_estimate else now.measured
        if self.sway:
            angle, rate = angle - self.sway.angle_rad, rate - self.sway.rate_rad_s
        return State(position - self.aim_m, speed, angle, rate)

    def _hand_over_model(self, now: Now) -> None:
        if (earlier := now.learner.model_to_restore()) is not None:
            now.tracker.restore(earlier)
        if now.tracker.model is not None:
            now.learner.follow(now.tracker.model, excited=bool(now.tracker.excitation.level))


def _goal_m(now: Now) -> float:
    """The operator's target, unless the fence has closed in on it by half of the position limit."""
    middle_m = now.middle_m
    aside_m = clip(2 * abs(middle_m) - now.rig.position_limit_m / 2, 0.0, abs(middle_m))
    return now.target_m + math.copysign(aside_m, middle_m)


def _catches(now: Now) -> bool:
    """Whether the learner takes the pole straight from the swing-up."""
    return now.trainer.swings and now.learner.catches
