"""One set-up of a run, for the command line, the API and Gymnasium."""

import contextlib
import math
import os
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Sequence
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from controller import learner_import, loop, realtime
from controller.analysis.diagnosis.finding import explained
from controller.analysis.diagnosis.watch import Diagnosis
from controller.control.controller import Controller
from controller.control.signals import Inputs, LearnerKind, Report, Settings, target_limit_m
from controller.control.summary import Summary
from controller.errors import InputError, UprightError
from controller.learning.fast import FastSettings
from controller.learning.learner import Learner
from controller.learning.own import Agent
from controller.learning.paper import PaperSettings
from controller.learning.policy import PlantKind, Policy, load_policy
from controller.options import (
    LearnerSettings,
    Options,
    unplayed_events,
    unused_policy,
    unused_settings,
    unused_simulation,
)
from controller.plant.child import child_server
from controller.plant.interface import Plant
from controller.plant.opening import open_plant
from controller.plant.serial_link import SerialPlant, countable
from controller.protocol.messages import PERIOD_S, Command, Trait
from controller.recording.origin import version
from controller.recording.writer import Recorder
from controller.rig import Rig, load_rig
from controller.service.checkpoints import Checkpoints, last_checkpoint, new_run_folder
from controller.service.control_socket import Sockets, listening
from controller.service.directory import RunInfo, run_name
from controller.service.messages import valid_text
from controller.service.operator import OperatorService
from controller.tables import load_tables

__all__ = ["Options", "Run"]

Consent = Callable[[Plant, Rig], bool]
"""Raises unless the plant may move. Returns whether it must then wait for `upright arm`."""


class Run:
    """A connected plant, its controller and their observers. Nothing moves before `turns` or `finish`."""

    def __init__(
        self, options: Options, consent: Consent, say: Callable[[str], None], policy: Policy | None = None
    ) -> None:
        """`say` must not block. `policy` is that of the options, if it has been read already."""
        self._options, self._say = options, say
        self._rig_file = load_rig(options.rig_source)
        self._rig = rig = self._rig_file.without_physics()
        self.name = run_name(options.name, options.rig_source)
        self._ignored: list[str] = []
        tables = (
            LearnerSettings()
            if options.settings is None
            else load_tables(Path(options.settings), LearnerSettings)
        )
        settings, own = _settings(options, tables, rig)
        if policy is None and options.policy is not None:
            policy = load_policy(Path(options.policy), rig)
        if policy is not None and (lack := _unsuitable(policy, settings, own)):
            raise InputError(f"{options.policy}: {lack}")
        uses_model = settings.learner == "lqr" or hasattr(own, "use_model")
        self._ignore(unused_settings(options, tables, settings, uses_model))
        self._ignore(unused_simulation(options, self._rig_file))
        with contextlib.ExitStack() as stack:
            # The sockets open first, so that a stop during start-up is obeyed before anything moves.
            sockets = self._listen(settings, stack) if options.is_watched else None
            self.plant = self._connect(settings, stack)
            if options.lockstep and not self.in_lockstep and settings.learner != "agent":
                self._ignore(["lockstep, since this plant keeps its own time"])
            self.policy = policy = self._starting_policy(policy, settings)
            if (
                isinstance(self.plant, SerialPlant)
                and (slower := countable(rig)).speed_limit_m_s < rig.speed_limit_m_s
            ):
                say(f"The cart stays under {slower.speed_limit_m_s:.2f} m/s, which the board can count.")
                rig = slower
            settings = replace(settings, start_stopped=consent(self.plant, rig) or options.disarmed)
            with learner_import.blaming_the_learner():
                self.controller = Controller(rig, settings, policy, own)
            self._observe(policy, sockets, stack)
            self.close = stack.pop_all().close

    @property
    def in_lockstep(self) -> bool:
        return bool(self.plant.hello.traits & Trait.LOCKSTEP)

    @property
    def plant_kind(self) -> PlantKind:
        if not self.plant.hello.traits & Trait.SIMULATED:
            return "real"
        return "emulated" if isinstance(self.plant, SerialPlant) else "software"

    @property
    def plant_tick(self) -> int:
        """The plant's own count, by which it plays events."""
        return self.controller.sample.tick if self.controller.sample else 0

    def turns(
        self, requests: loop.Requests, observers: Sequence[loop.Observer]
    ) -> Generator[bool, None, None]:
        asked = self._operator.requests if self._operator else tuple
        return loop.turns(
            self.plant, self.controller, lambda: (*asked(), *requests()), [*self._observers, *observers]
        )

    def finish(self, requests: loop.Requests, observers: Sequence[loop.Observer]) -> dict[str, Any]:
        """Run to the outcome, close everything, and give the summary."""
        with contextlib.ExitStack() as stack:
            stack.callback(self.close)
            if self.in_lockstep:
                stack.enter_context(threadpool_limits(1))
            else:
                observers = [stack.enter_context(realtime.quiet_interpreter()), *observers]
            for _ in stack.enter_context(contextlib.closing(self.turns(requests, observers))):
                pass
        return self._result()

    def _result(self) -> dict[str, Any]:
        controller, settings, recorder = self.controller, self.controller.settings, self._recorder
        if not self._options.plant_is_elsewhere:
            self._ignore(unplayed_events(self._rig_file, self.plant_tick))
        result = self._summary.result(controller) | {
            "version": version(),
            "rig": self._rig.name,
            "plant": self.plant_kind,
            "learner": settings.learner_name,
            "seed": settings.seed,
            "ignored": self._ignored,
            "recording_error": recorder and recorder.error,
        }
        result = explained(result, self._diagnosis.findings)
        if recorder is None:
            return result
        files = {"policy": self._checkpoints.path, "recording": recorder.path}
        written = {key: str(path) if path and path.is_file() else None for key, path in files.items()}
        return result | written | {"policy_error": self._checkpoints.error}

    def _ignore(self, inputs: Iterable[str]) -> None:
        for text in map(valid_text, inputs):
            self._ignored.append(text)
            self._say(f"Ignored {text}.")

    def _starting_policy(self, given: Policy | None, settings: Settings) -> Policy | None:
        options, learner = self._options, settings.learner_name
        if options.resume and options.out is not None:
            out = Path(options.out)
            if resumed := last_checkpoint(out, self.name, self._rig, self.plant_kind, learner, self._say):
                if given is not None:
                    self._ignore([f"the policy {options.policy}, since there is a checkpoint to resume from"])
                return resumed
        if given is not None:
            self._ignore(unused_policy(options, given, settings))
        return given

    def _listen(self, settings: Settings, stack: contextlib.ExitStack) -> Sockets | None:
        options, rig = self._options, self._rig
        info = RunInfo(
            name=self.name,
            pid=os.getpid(),
            rig=rig.name,
            plant=valid_text(options.plant) if isinstance(options.plant, str) else "given",
            learner=settings.learner,
            started_s=time.time(),
            half_length_m=rig.track.half_length_m,
            position_limit_m=rig.position_limit_m,
            target_limit_m=target_limit_m(rig),
        )
        try:
            sockets = stack.enter_context(listening(info))
        except UprightError as error:
            if options.view or options.disarmed:
                raise
            self._say(f"`upright stop` will not reach this run, and Ctrl-C will: {error}")
            return None
        if options.view:
            port = [] if options.port is None else [f"--port={options.port}"]
            viewer = child_server("controller", "view", "--child", *port, str(os.getpid()))
            self._say(f"The live page is at {stack.enter_context(viewer)}")
        return sockets

    def _connect(self, settings: Settings, stack: contextlib.ExitStack) -> Plant:
        plant, rig_source, lockstep = self._options.plant, self._options.rig_source, self._options.lockstep
        if not isinstance(plant, str):
            return plant
        return stack.enter_context(
            open_plant(plant, rig_source, start=settings.start, seed=settings.seed, lockstep=lockstep)
        )

    def _observe(
        self,
        policy: Policy | None,
        sockets: Sockets | None,
        stack: contextlib.ExitStack,
    ) -> None:
        controller, out, kind = self.controller, self._options.out, self.plant_kind
        keep_bytes = self._options.keep_gb and self._options.keep_gb * 1e9
        self.folder = folder = None if out is None else new_run_folder(Path(out), self.name)
        self._summary, self._recorder, self._operator = Summary(), None, None
        self._diagnosis = diagnosis = Diagnosis(controller, self._say)
        if folder is not None:
            stack.callback(_remove_if_empty, folder)
        self._checkpoints = stack.enter_context(
            contextlib.closing(Checkpoints(folder, controller, self._say, plant=kind))
        )
        if folder is not None:
            self._recorder = stack.enter_context(
                Recorder(
                    folder, controller, policy, self.in_lockstep, self._say, plant=kind, keep_bytes=keep_bytes
                )
            )
        if sockets is not None:
            can_push = bool(self.plant.hello.traits & Trait.SIMULATED)
            operator = OperatorService(
                sockets,
                controller,
                self._checkpoints,
                can_push=can_push,
                recorder=self._recorder,
                diagnosis=diagnosis,
            )
            self._operator = stack.enter_context(contextlib.closing(operator))
        stack.callback(diagnosis.conclude)  # after the last brake, and before the operator's last status
        watching = self._summary, self._show_traceback, self._recorder, self._checkpoints, diagnosis
        self._observers: list[loop.Observer] = [
            each for each in (*watching, self._operator) if each is not None
        ]

    def _show_traceback(
        self, inputs: Inputs, command: Command | None, report: Report, latency_ns: int
    ) -> None:
        if report.error is not None:
            self._say("".join(traceback.format_exception(report.error)).rstrip())


def _settings(options: Options, tables: LearnerSettings, rig: Rig) -> tuple[Settings, Learner | None]:
    """With the user's own learner, if that is what runs."""
    learner, kind, own, own_name = options.learner, "own", None, None
    if isinstance(learner, Agent):
        kind = "agent"
    elif not isinstance(learner, str):
        own_name = getattr(learner, "__name__", type(learner).__name__)
        own = learner_import.checked(learner, own_name)
    elif learner.lower() in learner_import.BUILT_IN:
        kind = learner.lower()
    else:
        own, own_name = learner_import.import_learner(learner), valid_text(learner)
    start, seconds = options.start or rig.start, options.max_seconds
    return Settings(
        learner=cast(LearnerKind, kind),
        own_name=own_name,
        start=start,
        seed=int(options.seed),
        freeze=bool(options.freeze),
        hold_ticks=options.hold_ticks and math.ceil(options.hold_ticks),
        max_ticks=None if seconds is None else math.ceil(round(seconds / PERIOD_S, 6)),
        max_trials=options.max_trials and math.ceil(options.max_trials),
        learner_swings=kind == "agent" and start == "hanging",
        fast=tables.fast or FastSettings(),
        paper=tables.paper or PaperSettings(),
    ), own


def _unsuitable(policy: Policy, settings: Settings, own: Learner | None) -> str | None:
    """Any learner may take a policy's model and swing-up, but none passes over another's weights unasked."""
    loads, kind = hasattr(own, "weights_from_bytes"), settings.learner
    if (
        kind == "fast"
        and policy.fast is None
        and (settings.freeze or policy.is_empty or policy.paper or policy.own)
    ):
        return "holds no weights of the default learner; give the --learner that it was learned with"
    if kind == "paper" and policy.paper is None and settings.freeze:
        return "holds no weights of the paper learner for --freeze to run"
    if loads and policy.own is None and settings.freeze:
        return f"holds no weights of {settings.own_name} for --freeze to run"
    if kind == "own" and not loads and policy.own is not None:
        return (
            f"holds a learner's own weights, and {settings.own_name} has no weights_from_bytes to take them"
        )
    return "holds nothing; its run ended before anything was learned" if policy.is_empty else None


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
