"""What every activity is told, and what it may answer."""

import math
from enum import StrEnum, auto
from typing import ClassVar

import numpy as np
from msgspec import Struct

from controller.control.signals import Mode, Settings
from controller.control.training import Need, Trainer
from controller.learning.learner import BaseLearner, Lesson
from controller.learning.swing import Swing
from controller.model.dynamics import Model, State, clip
from controller.model.tracker import Tracker
from controller.protocol.faults import Fault
from controller.protocol.messages import Action, Command
from controller.rig import Rig
from controller.safety.response import ResponseChecks
from controller.sensing.encoders import Reading

CATCHING_RAD = math.radians(35)
"""A swing-up hands over outside 15 degrees, so its catch gets more room."""
FURTHEST_MIDDLE = 0.75
"""Of the position limit."""


class Trigger(StrEnum):
    """What moves the supervisor from one mode to another."""

    DONE = auto()
    FAILED = auto()
    OFF_CENTRE = auto()
    STOP = auto()
    ARM = auto()
    FAULT = auto()


class Now(Struct, frozen=True, gc=False):
    """One tick, as an activity sees it."""

    rig: Rig
    settings: Settings
    reading: Reading
    measured: State
    state: State
    checks: ResponseChecks
    tracker: Tracker
    trainer: Trainer
    learner: BaseLearner
    rng: np.random.Generator
    learning: bool
    target_m: float
    wants_proof: bool
    """The pole has read as upright for long enough, and has only to show that its encoder is alive."""

    @property
    def model(self) -> Model:
        """For the activities that begin only once there is one."""
        assert self.tracker.model is not None
        return self.tracker.model

    @property
    def swing_up(self) -> Swing:
        assert self.trainer.swing_up is not None
        return self.trainer.swing_up

    @property
    def need(self) -> Need:
        return self.trainer.need(self.tracker.model, self.learner, self.learning)

    @property
    def probes_upright(self) -> bool:
        """A loaded model is confirmed with the pole as it is, so that nobody has to lift it twice."""
        return self.settings.start == "upright" and self.tracker.loaded is None

    @property
    def probes_briefly(self) -> bool:
        """From hanging, a short probe may confirm a loaded model. It takes a full one to refuse it."""
        return self.settings.start == "hanging" and bool(self.tracker.loaded) and not self.trainer.poor_fits

    @property
    def middle_m(self) -> float:
        """Of the room that the fence leaves, while it allows for a count that has gone astray."""
        most_m = FURTHEST_MIDDLE * self.rig.position_limit_m
        return -clip(sum(self.checks.astray_m) / 2, -most_m, most_m)

    @property
    def centred(self) -> State:
        """The state, as seen from there."""
        position_m, *rest = self.state
        return State(position_m - self.middle_m, *rest)

    def command(self, action: Action) -> Command:
        return Command(self.reading.sample.session, self.reading.sample.tick, action.value)

    def off_centre(self, share: float) -> bool:
        return self.off_centre_share > share

    @property
    def off_centre_share(self) -> float:
        """Of the way from the middle to the nearer position limit."""
        middle_m = self.middle_m
        return abs(self.state.position_m - middle_m) / (self.rig.position_limit_m - abs(middle_m))


class Activity(Struct, tag=True, kw_only=True):
    """The supervisor calls these methods, in this order. The defaults leave the motor braked."""

    mode: ClassVar[Mode]
    ticks: int = 0

    def begin(self, now: Now) -> None:
        pass

    def fall_rad(self, now: Now) -> float | None:
        """The angle at which it has failed, as it has at the position cutoff. None if neither ends it."""
        return None

    def act(self, now: Now) -> float | Command | Fault:
        """A duty, which then passes the fence; or a command of its own."""
        return now.command(Action.BRAKE)

    def learn(self, now: Now, sent_duty: float, failed: bool) -> Lesson:
        """Once the command has gone."""
        return Lesson()

    def review(self, now: Now) -> Trigger | None:
        """Whether it is over."""
        return None

    def end(self, now: Now, trigger: Trigger) -> None:
        pass

    def note(self, trainer: Trainer) -> str:
        """A few words on what it is busy with."""
        return ""
