"""The state machine: one table of transitions, and the activity of the present mode."""

from collections.abc import Callable

from msgspec import Struct

from controller.control.activities.balance import Balance
from controller.control.activities.base import Activity, Now, Trigger
from controller.control.activities.preparing import Centre, Faulted, Home, Start, Stopped, Study, Wait
from controller.control.activities.probe import Probe
from controller.control.activities.swing_up import Steady, SwingUp
from controller.control.signals import Event, Mode
from controller.learning.learner import Lesson
from controller.protocol.faults import Fault
from controller.protocol.messages import Action, Command

AnyActivity = Stopped | Faulted | Start | Home | Centre | Wait | Probe | Study | SwingUp | Steady | Balance
Kinds = tuple[type[AnyActivity], ...]
Condition = Callable[[Now], object]


def unzeroed(now: Now) -> bool:
    return not now.reading.zeroed


def needs_probe(now: Now) -> bool:
    return now.need == "probe"


def needs_study(now: Now) -> bool:
    return now.need == "study"


def is_prepared(now: Now) -> bool:
    return now.need == "trial"


def needs_centring(now: Now) -> bool:
    """From upright, the plant or a hand may yet do it."""
    return not needs_lifting(now) and now.off_centre(0.9 if now.need == "trial" else 0.5)


def needs_lifting(now: Now) -> bool:
    return now.probes_upright if needs_probe(now) else now.settings.start == "upright"


def learner_swings(now: Now) -> bool:
    return now.settings.learner_swings


def learner_catches(now: Now) -> bool:
    return now.learner.catches


ACTIVE: Kinds = (Start, Home, Centre, Wait, Probe, Study, SwingUp, Steady, Balance)
DONE, FAILED, OFF_CENTRE, STOP, ARM, FAULT = Trigger

# From, on, if, to. The first row that fits decides; with none, nothing changes.
TRANSITIONS: list[tuple[Kinds, set[Trigger], Condition | None, type[AnyActivity]]] = [
    ((*ACTIVE, Stopped), {FAULT}, None, Faulted),
    (ACTIVE, {STOP}, None, Stopped),
    ((Stopped, Faulted), {ARM}, None, Start),
    ((Start,), {DONE}, unzeroed, Home),
    ((Wait, Study), {OFF_CENTRE}, None, Centre),
    ((Centre,), {FAILED}, None, Stopped),
    ((Wait,), {DONE}, needs_probe, Probe),
    ((Wait,), {DONE}, is_prepared, Balance),
    ((SwingUp,), {DONE}, learner_catches, Balance),
    ((SwingUp,), {DONE}, None, Steady),
    ((Steady,), {DONE}, None, Balance),
    # Every other ending leads towards the next trial.
    (ACTIVE, {DONE, FAILED}, needs_study, Study),
    (ACTIVE, {DONE, FAILED}, needs_centring, Centre),
    (ACTIVE, {DONE, FAILED}, needs_lifting, Wait),
    (ACTIVE, {DONE, FAILED}, needs_probe, Probe),
    (ACTIVE, {DONE, FAILED}, learner_swings, Balance),
    (ACTIVE, {DONE, FAILED}, None, SwingUp),
]


def next_activity(activity: Activity, trigger: Trigger, now: Now | None) -> type[AnyActivity] | None:
    for origins, triggers, condition, destination in TRANSITIONS:
        if type(activity) in origins and trigger in triggers and (not condition or (now and condition(now))):
            return destination
    return None


def _narrowing(now: Now) -> str:
    low_m, high_m = now.checks.astray_m
    if high_m - low_m < now.rig.track.half_length_m / 2:
        return ""
    return (
        f". The fence kept {high_m - low_m:.2f} m of the track clear, as the cart's count may have slipped: "
        "check the belt and the encoder's coupler, and that the motor is as strong both ways"
    )


class Supervisor(Struct):
    activity: AnyActivity
    trials: int = 0
    in_trial: bool = False
    failure: str | None = None
    """Why the activity is failing in this tick, which then brakes."""
    gave_up: str | None = None
    events: list[Event] = []

    @property
    def mode(self) -> Mode:
        return self.activity.mode

    @property
    def on_trial(self) -> bool:
        """Whether a pole that is upright now counts towards the hold."""
        return self.in_trial and self.mode is not Mode.PROBING and self.failure is None

    def interrupt(self, trigger: Trigger) -> None:
        """A stop, a fault or the order to arm, none of which needs a sample."""
        if destination := next_activity(self.activity, trigger, None):
            self._end_trial(self.failure)
            self.activity = destination()

    def observe(self, now: Now, cutoff: Fault | None) -> None:
        self.activity.ticks += 1
        if (fall_rad := self.activity.fall_rad(now)) is None:
            return
        if cutoff is not None:
            self.failure = "the cart reached its limit"
            self.events.append(Event("cutoff", cutoff.message, cutoff.code))
        elif abs(now.measured.angle_rad) > fall_rad:
            self.failure = "the pole fell"

    def act(self, now: Now) -> float | Command | Fault:
        return now.command(Action.BRAKE) if self.failure else self.activity.act(now)

    def review(self, now: Now, sent_duty: float) -> Lesson:
        """Once the command has gone."""
        lesson = self.activity.learn(now, sent_duty, self.failure is not None)
        if trigger := FAILED if self.failure else self.activity.review(now):
            self._move_on(trigger, now)
        return lesson

    def _move_on(self, trigger: Trigger, now: Now) -> None:
        self.activity.end(now, trigger)
        if self.mode is Mode.PROBING:
            self._end_trial(self.failure or "the probe is complete")
        elif trigger is FAILED:
            self._end_trial(self.failure or "the swing-up stalled")
        destination = next_activity(self.activity, trigger, now)
        assert destination is not None
        if not self.in_trial and destination is not Home:
            reason = self._reason_to_give_up(now, destination)
            self.gave_up = reason and reason + _narrowing(now)
        self.activity = Stopped() if self.gave_up else destination()
        if not self.in_trial and self._is_trial(now):
            self.trials, self.in_trial = self.trials + 1, True
            self.events.append(Event("trial", f"Trial {self.trials} began"))
        self.activity.begin(now)

    def _is_trial(self, now: Now) -> bool:
        """The probe and the swing-up count only for a learner that has a part in them."""
        if self.mode is Mode.PROBING:
            return now.probes_upright and now.learner.uses_model
        return self.mode is Mode.BALANCING or (self.mode is Mode.SWINGING and now.learner.catches)

    def _end_trial(self, why: str | None) -> None:
        if self.in_trial and why:
            self.events.append(Event("trial", f"Trial {self.trials} ended: {why}"))
        self.in_trial, self.failure = False, None

    def _reason_to_give_up(self, now: Now, destination: type[AnyActivity]) -> str | None:
        if destination is Stopped:
            return "The cart could not be brought to the centre; check that it runs freely"
        if now.settings.max_trials is not None and self.trials >= now.settings.max_trials:
            return f"The limit of {now.settings.max_trials} trials was reached"
        return now.trainer.reason_to_give_up(now.learner, frozen=now.settings.freeze and not now.learning)
