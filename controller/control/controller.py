"""One tick of the controller. With the same inputs it gives the same outputs, which is what replay rests on.

`observe` and `decide` lead from the sample to the command, and `review` runs once the command has gone.
None of them raises: an exception is a fault.
"""

import math
import traceback

import numpy as np
from msgspec.structs import replace

from controller.control import snapshot
from controller.control.activities.base import Now, Trigger
from controller.control.activities.preparing import Start, Stopped
from controller.control.drive import Drive
from controller.control.learners import make_learner
from controller.control.signals import (
    DISARMED_MODES,
    UPRIGHT_RAD,
    Event,
    Inputs,
    Mode,
    Outcome,
    Report,
    Request,
    Settings,
    target_limit_m,
)
from controller.control.supervisor import Supervisor
from controller.control.tally import SURE_RAD, Tally
from controller.control.training import Trainer
from controller.learning.learner import Learner, Lesson
from controller.learning.own import OwnLearner
from controller.learning.policy import Policy
from controller.model.dynamics import Model, State, clip
from controller.model.tracker import Tracker
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import FULL_DUTY, PERIOD_S, Action, Command, Sample
from controller.rig import Rig
from controller.safety.brake_trial import BrakeTrial
from controller.safety.fence import Fence
from controller.safety.momentum import HiddenMomentum
from controller.safety.response import ResponseChecks
from controller.safety.samples import check_finite, check_leap, check_sample
from controller.sensing.encoders import Reading, from_upright, read
from controller.sensing.estimator import Estimator

HANDLED_MODES = (Mode.WAITING, Mode.HOMING, Mode.STARTING, *DISARMED_MODES)
"""Someone may be holding the rig, or its counts are not yet zeroed: no use to the model."""
LEARNERS_FAULTS = (FaultCode.NON_FINITE.name, FaultCode.LEARNER_ERROR.name)


class Controller:
    def __init__(
        self, rig: Rig, settings: Settings, policy: Policy | None = None, own: Learner | None = None
    ):
        """`own` is the user's learner, for `settings.learner == "own"`."""
        self.rig, self.settings, self._own = rig, settings, own
        self._given = given = replace(policy or Policy(rig), rig=rig)
        self.rng = np.random.default_rng([settings.seed, 1])
        learners_rng, trackers_rng = self.rng.spawn(2)
        self.estimator, self.checks = Estimator(rig.encoders), ResponseChecks.of(rig)
        self.tracker = Tracker(trackers_rng, given.model)
        self.learner = make_learner(rig, settings, given, own, learners_rng)
        swings = settings.start == "hanging" and not settings.learner_swings
        self.trainer = Trainer(rig, swings, given.swing, given.swing)
        self.supervisor = Supervisor(Stopped() if settings.start_stopped else Start())
        self.brake_trial, self.drive, self.tally = BrakeTrial(), Drive(), Tally()
        self.momentum = HiddenMomentum()
        self.learning, self.target_m = not settings.freeze, 0.0
        self.reading: Reading | None = None
        self.measured = self.state = State(0.0, 0.0, math.pi, 0.0)
        self.fault: Fault | None = None
        self.reported_mode: Mode | None = None
        self.outcome: Outcome | None = None
        self.reason: str | None = None
        self.proposed_duty = self.sent_duty = 0.0
        self.has_worked = False
        """Whether the latest tick had a slice of long work."""
        self._fresh: Reading | None = None
        self._events: list[Event] = []
        self._error: Exception | None = None

    # The tick.

    def observe(self, sample: Sample | None, link_fault: Fault | None) -> None:
        self._fresh, self._last = None, self.reading
        self._trip(link_fault)
        if sample is None:
            return
        try:
            self.reading = self._fresh = reading = read(sample, self._last, self.rig)
            self.tally.count(self._last, reading)
            homing, clearing = self.mode is Mode.HOMING, self.mode is Mode.STARTING
            self._trip(check_sample(self._last, reading, self.rig, homing=homing, clearing=clearing))
            self.measured = from_upright(reading.raw, self.tracker.zero_rad)
            self.state = self.estimator.update(reading, self._model(reading), self.tracker.zero_rad)
            if self._last and self.estimator.leap_rad and self.mode not in HANDLED_MODES:
                noise_rad = reading.noise_rad(self.rig)
                self._trip(check_leap(self.estimator.leap_rad, self._last.blind_ticks, noise_rad))
            self._fence = self._place_fence(reading)
            self.supervisor.observe(self._now(reading), self._fence.cutoff())
            self._check_limits(reading)
        except Exception as error:
            self._blame(error)

    def decide(self, requests: tuple[Request, ...]) -> Command | None:
        """The answer to this tick's sample. Without a sample, a brake if one is due."""
        self.proposed_duty, command = 0.0, None
        try:
            for request in requests:
                self._obey(request)
            if self._fresh and self._is_active:
                command = self._answer(self._fresh)
        except Exception as error:
            self._blame(error)
        command = command if self._is_active else self.brake()
        self.sent_duty = command.duty / FULL_DUTY if command else 0.0
        return command

    def review(self) -> Report:
        mode, trial, was_sound, lesson = self.mode, self.trials, self.fault is None, Lesson()
        had_job = self._has_job
        try:
            if (reading := self._fresh) and self.outcome is None:
                model, tracker = self._model(reading), self.tracker
                self._trip(self.checks.check(self._last, reading, model, tracker.zero_rad, tracker.history))
                self._track(reading)
                lesson = self.supervisor.review(self._now(reading), self.sent_duty)
            if self.supervisor.gave_up:
                self._finish("gave_up", self.supervisor.gave_up)
            if cause := check_finite("reward, value and TD error", *lesson):
                lesson = Lesson()
                self._trip(cause)
            if self.outcome or self.mode in DISARMED_MODES:
                self.learner.end_trial(fell=False)
        except Exception as error:
            self._blame(error)
        has_fitted = self.checks.has_worked or not self.tracker.since_retake_ticks
        self.has_worked = had_job or self._has_job or has_fitted
        return self._report(mode, trial, lesson, self.brake() if was_sound and self.fault else None)

    # Its parts.

    def act(self, inputs: Inputs) -> Command | None:
        self.observe(inputs.sample, inputs.link_fault)
        return self.decide(inputs.requests)

    def brake(self) -> Command | None:
        sample = self.sample
        return None if sample is None else Command(sample.session, sample.tick, Action.BRAKE.value)

    def _place_fence(self, reading: Reading) -> Fence:
        may_try = self.tracker.model is None or (self.mode is Mode.SWINGING and self.brake_trial.was_slow)
        if may_try and reading.zeroed and self._last:
            self.brake_trial.observe(self._last, reading, self.rig)
            self.checks.note_coast(self.brake_trial.tried_coast_s)
        else:
            self.brake_trial.cancel()
        # A pole that cannot be seen may drag the cart any way, so the fence then relies on no model.
        doubted = self.checks.pole.is_doubted
        model, unseen = self._model(reading), self.checks.unseen
        if model and self._last and reading.moved_ticks:
            self.momentum.observe(self._last, reading, model, self.checks.pole.ticks)
            unseen = [(unseen_m, unseen_m_s + self.momentum.hidden_m_s) for unseen_m, unseen_m_s in unseen]
        trusted = None if doubted else model
        return Fence(self.rig, self.state, trusted, self.brake_trial, unseen, doubted, reading.raw.speed_m_s)

    def _answer(self, reading: Reading) -> Command | None:
        answer = self.supervisor.act(self._now(reading))
        if isinstance(answer, float):
            self.proposed_duty = answer
            cause = check_finite("duty and the state", answer, *self.state)
            answer = cause or self.drive.command(reading.sample, answer, self._fence)
        elif isinstance(answer, Command):
            self.proposed_duty = answer.duty / FULL_DUTY
        if isinstance(answer, Command):
            return answer
        self._trip(answer)
        return None

    def _track(self, reading: Reading) -> None:
        is_seen = not (reading.blind_ticks or (self._last and self._last.blind_ticks))
        is_free = self.mode not in HANDLED_MODES
        self.tracker.record(reading.raw, reading.duty, reading.moved_ticks * is_free, is_seen)
        self.trainer.warn_of_noise(self.tracker.model, reading.noise_rad(self.rig))
        if self.brake_trial.has_ended:
            self.tracker.judge_brake()
            self.trainer.warn_of_brake(self.tracker.model)
        if self.mode is Mode.BALANCING and abs(self.measured.angle_rad) < UPRIGHT_RAD:
            self.tracker.trim_zero(self.estimator.lean_rad, reading.raw.position_m)
        elif is_seen and is_free and not (self.trainer.job or self.checks.has_worked):
            self.tracker.retake_zero()
        if self.mode is Mode.BALANCING and self.learning:
            self.tracker.follow()
        else:
            self.tracker.pause()

    def _obey(self, request: Request) -> None:
        match request.kind:
            case "interrupt":
                self._interrupt(Trigger.STOP)
                self._finish(
                    "stopped", fault(FaultCode.INTERRUPTED, "The controller was told to end").message
                )
            case "stop":
                self._interrupt(Trigger.STOP)
                if not self.settings.is_service:
                    self._finish("stopped", "The operator stopped the run")
            case "arm" if self.mode in DISARMED_MODES and self._fresh:
                self.fault, self.drive, self.checks = None, Drive(), self.checks.rearmed(self._fresh.zeroed)
                self._interrupt(Trigger.ARM)
            case "freeze":
                self.learning = False
                self.learner.end_trial(fell=False)
            case "learn":
                self.learning = True
            case "target":
                self.target_m = clip(request.value, -target_limit_m(self.rig), target_limit_m(self.rig))
            case "push" if self.mode is Mode.BALANCING:
                self.drive.push_rad_s = request.value

    def _check_limits(self, reading: Reading) -> None:
        angle_rad = self.measured.angle_rad if self.supervisor.on_trial else None
        was_up = self.tally.held_since_ticks >= 0
        # A jump too small to be a fault may still have moved the zero.
        doubt_rad = reading.noise_rad(self.rig) + self.checks.pole_jumps.largest
        self.tally.count_hold(reading, angle_rad, doubt_rad, self.settings, self.mode is Mode.BALANCING)
        if self.tally.held_since_ticks >= 0 and not was_up:
            self.checks.pole.begin_proof(reading)
        # A count that drifts misreads a falling pole, which then disagrees with the cart or is well off zero.
        calm = angle_rad is not None and abs(angle_rad) <= SURE_RAD and self.checks.witness.agrees
        if ending := self.tally.ending(self.settings, self.checks.pole.ticks, calm):
            self._finish(*ending)

    def _model(self, reading: Reading) -> Model | None:
        return self.tracker.model if reading.zeroed else None

    def _now(self, reading: Reading) -> Now:
        return Now(
            self.rig,
            self.settings,
            reading,
            self.measured,
            self.state,
            self.checks,
            self.tracker,
            self.trainer,
            self.learner,
            self.rng,
            self.learning,
            self.target_m,
            self.tally.wants_proof(self.checks.pole.ticks),
        )

    @property
    def _is_active(self) -> bool:
        return self.outcome is None and self.mode not in DISARMED_MODES

    def _interrupt(self, trigger: Trigger) -> None:
        self.supervisor.interrupt(trigger)
        self.trainer.start_afresh()

    def _trip(self, cause: Fault | None) -> None:
        """The first fault latches."""
        if cause is None or self.fault is not None:
            return
        self.fault, self.tally.held_ticks, self.tally.sure_ticks = cause, 0, 0
        self._events.append(Event("fault", cause.message, cause.code))
        self._interrupt(Trigger.FAULT)
        if cause.code in LEARNERS_FAULTS:
            self.learner.recover(cause.code)
            self.estimator = Estimator(self.rig.encoders)
        if not self.settings.is_service:
            self._finish("fault", cause.message)

    def _blame(self, error: Exception) -> None:
        self._error, text = error, f"raised {type(error).__name__}: {error}"
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
        if any(module.startswith("controller.learning.") for module in modules):
            self._trip(fault(FaultCode.LEARNER_ERROR, f"The learner {text}"))
        else:
            self._trip(fault(FaultCode.INTERNAL_ERROR, f"The controller {text}"))

    def _finish(self, outcome: Outcome, reason: str) -> None:
        if self.outcome is None or outcome == "fault":  # as when the last weights cannot be taken
            self.outcome, self.reason = "fault" if self.fault else outcome, reason
            self._events.append(Event("outcome", reason))

    def _report(self, mode: Mode, trial: int, lesson: Lesson, brake: Command | None) -> Report:
        learning = self.tracker, self.learner, self.trainer
        events = [Event("learning", text) for part in learning for text in part.news]
        events += [*self.supervisor.events, *self._events]
        if self.mode is not self.reported_mode:
            events.append(Event("mode", self.mode.value))
        for part in learning:
            part.news = []
        error, self._error, self._events, self.supervisor.events = self._error, None, [], []
        self.reported_mode = self.mode
        return Report(
            *(self.ticks, mode, trial, self.measured, self.state),
            *(self.proposed_duty, self.sent_duty, self.applied_duty, lesson, self.missed_ticks),
            *(tuple(events), brake, error, self.outcome),
        )

    # For whoever watches, saves or records.

    @property
    def mode(self) -> Mode:
        return self.supervisor.mode

    @property
    def note(self) -> str:
        return self.supervisor.activity.note(self.trainer)

    @property
    def _has_job(self) -> bool:
        return bool(self.tracker.job or self.trainer.job or self.learner.is_busy)

    @property
    def trials(self) -> int:
        return self.supervisor.trials

    @property
    def failure(self) -> str | None:
        return self.supervisor.failure

    @property
    def sample(self) -> Sample | None:
        return self.reading.sample if self.reading else None

    @property
    def applied_duty(self) -> float:
        return self.reading.duty if self.reading else 0.0

    @property
    def ticks(self) -> int:
        return self.tally.ticks

    @property
    def missed_ticks(self) -> int:
        return self.tally.missed_ticks

    @property
    def driven_ticks(self) -> int:
        return self.tally.driven_ticks

    @property
    def held_ticks(self) -> int:
        return self.tally.held_ticks

    @property
    def experience_s(self) -> float:
        return max(self.driven_ticks - self.held_ticks, 0) * PERIOD_S

    def current_policy(self) -> Policy:
        """The weights in use. Those of other learners stay as the run was given them."""
        policy = replace(
            self._given, model=self.tracker.model or self.tracker.loaded, swing=self.trainer.swing_up
        )
        return self.learner.store(policy, proven=False)

    def proven_policy(self) -> Policy:
        """What is fit to save: the last weights that held on the real rig, if any have."""
        swing = self.trainer.proven_swing_up or self.trainer.swing_up
        return self.learner.store(
            replace(self._given, model=self.tracker.model or self.tracker.loaded, swing=swing), proven=True
        )

    def trust_policy(self) -> None:
        """Skip the probe that confirms a loaded model. Only for samples that are already recorded."""
        if self.tracker.loaded is not None:
            self.tracker.trust_loaded()
            self.trainer.model_needs = "trial"

    def snapshot(self) -> bytes | None:
        """The whole state, between ticks; None while long work is in hand."""
        return None if self._has_job else snapshot.take(self, replace(self._given, swing=None))

    def restore(self, data: bytes) -> None:
        """Raises ValueError unless `data` is a snapshot of today's layout."""
        self._given = snapshot.apply(data, self)
        if isinstance(self.learner, OwnLearner) and self._own is not None:
            self.learner.attach(self._own)
