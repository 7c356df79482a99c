"""What goes into the controller and what comes out of it. A recording of the first reproduces the second."""

import math
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from controller.learning.fast import FastSettings
from controller.learning.learner import Lesson
from controller.learning.paper import PaperSettings
from controller.model.dynamics import State
from controller.protocol.faults import Fault
from controller.protocol.messages import Command, Sample
from controller.rig import Rig, Start

Outcome = Literal["held", "gave_up", "fault", "stopped"]
LearnerKind = Literal["fast", "paper", "lqr", "own", "agent"]

UPRIGHT_RAD = math.radians(15)


def target_limit_m(rig: Rig) -> float:
    return 0.5 * rig.position_limit_m


class Settings(Struct, frozen=True, kw_only=True):
    learner: LearnerKind = "fast"
    own_name: str | None = None
    """How the user named a learner of their own. It is shown, and never imported."""
    start: Start = "hanging"
    seed: int = 0
    freeze: bool = False
    hold_ticks: int | None = None
    max_ticks: int | None = None
    max_trials: int | None = None
    start_stopped: bool = False
    """Wait for an `arm` request before anything moves."""
    learner_swings: bool = False
    """The learner has the pole from wherever it is, and no angle ends its trial."""
    fast: FastSettings = FastSettings()
    paper: PaperSettings = PaperSettings()

    @property
    def learner_name(self) -> str:
        return self.own_name or self.learner

    @property
    def is_service(self) -> bool:
        """With no limit set, a fault or a stop leaves the controller up, disarmed until armed again."""
        return self.hold_ticks is None and self.max_ticks is None and self.max_trials is None


class Mode(StrEnum):
    STARTING = "starting"
    HOMING = "homing"
    CENTRING = "centring"
    WAITING = "waiting"
    PROBING = "probing"
    STUDYING = "studying"
    SWINGING = "swinging"
    STEADYING = "steadying"
    BALANCING = "balancing"
    STOPPED = "stopped"
    FAULT = "fault"


DISARMED_MODES = (Mode.STOPPED, Mode.FAULT)


class Request(Struct, frozen=True):
    """From the operator. `value` is the target in metres, or the push in rad/s. `save` is only recorded."""

    kind: Literal["stop", "arm", "interrupt", "freeze", "learn", "target", "push", "save"]
    value: Annotated[float, Meta(ge=-1000, le=1000)] = 0.0

    def __str__(self) -> str:
        return f"{self.kind} {self.value:g}" if self.value else self.kind


class Inputs(Struct, frozen=True, gc=False):
    """One turn of the loop. With neither a sample nor a fault, the wait for a sample timed out."""

    sample: Sample | None = None
    link_fault: Fault | None = None
    requests: tuple[Request, ...] = ()


class Event(Struct, frozen=True):
    kind: Literal["mode", "trial", "cutoff", "fault", "learning", "outcome"]
    text: str
    code: str | None = None
    """For a cutoff or a fault, the name of its FaultCode."""


class Report(Struct, frozen=True):
    tick: int
    """Samples that the plant has taken since the run began, the missed ones included."""
    mode: Mode
    trial: int
    measured: State
    """The encoders' position and angle, and their differences."""
    state: State
    """The estimate, for the moment when this tick's command takes effect."""
    proposed_duty: float
    sent_duty: float
    applied_duty: float
    lesson: Lesson
    missed_ticks: int
    events: tuple[Event, ...]
    brake: Command | None
    """Set when learning failed after the command had gone: send this too."""
    error: Exception | None = None
    """The exception that caused a fault in this tick."""
    outcome: Outcome | None = None
    """In the tick that ends the run."""
