"""A Gymnasium environment: either plant, behind the controller's own loop and safety layer.

Importing this module registers `Upright-v0`. docs/python.md describes it.
"""

import dataclasses
import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from controller.api import open_run
from controller.codec import Array
from controller.control.signals import DISARMED_MODES, UPRIGHT_RAD, Inputs, Mode, Request
from controller.errors import UprightError
from controller.learning.own import Agent
from controller.learning.policy import load_policy
from controller.plant.interface import Plant
from controller.plant.opening import STARTED_BY_US
from controller.protocol.faults import Fault, FaultCode
from controller.protocol.messages import COMMAND_TIMEOUT_TICKS, PERIOD_S
from controller.rig import Start, load_rig
from controller.run import Options, Run

SLOWNESS = (FaultCode.COMMAND_TIMEOUT.name, FaultCode.STALE_SAMPLE.name)
FASTEST_RATE_RAD_S = 100.0
TOO_SLOW = (
    f"The plant had no action in time for {COMMAND_TIMEOUT_TICKS} ticks, and is braked. Answer each "
    f"observation within {PERIOD_S * 1e3:.0f} ms and learn between episodes, or use a plant in lockstep."
)
OPERATORS_STOP = Fault(FaultCode.INTERRUPTED.name, "The operator stopped the rig. Find out why.")


class RigFault(UprightError):
    """A cutoff braked the rig for a cause that a person should look at before it moves again."""

    def __init__(self, cause: Fault) -> None:
        super().__init__(f"{cause.code}: {cause.message} Then call reset(options={{'clear_fault': True}}).")
        self.code, self._cause = cause.code, cause

    def __reduce__(self) -> tuple[type["RigFault"], tuple[Fault]]:
        """So that it can come back from a worker process."""
        return RigFault, (self._cause,)


class UprightEnv(gymnasium.Env[Array, Array]):
    """An observation is position, speed, the angle's sine and cosine, its rate, and the duty in effect."""

    def __init__(
        self,
        plant: str | Plant = "sim",
        rig: str | Path | None = None,
        *,
        start: Start | None = None,
        policy: str | Path | None = None,
        episode_ticks: int = 1000,
        lockstep: bool = True,
        allow_motion: bool = False,
        out: str | Path | None = None,
        name: str | None = None,
        view: bool = False,
        render_mode: None = None,
    ) -> None:
        self._options = Options(
            learner=Agent(),
            plant=plant,
            rig=rig,
            start=start,
            policy=policy,
            lockstep=lockstep,
            out=out,
            name=name,
            view=view,
        )
        self.rig = load_rig(self._options.rig_source).without_physics()
        self._policy = None if policy is None else load_policy(Path(policy), self.rig)
        self.start, self.episode_ticks, self._allow_motion = (
            start or self.rig.start,
            episode_ticks,
            allow_motion,
        )
        self._run: Run | None = None
        self._in_episode = self._operator_stopped = False

        reach = [2 * self.rig.track.half_length_m, 2 * self.rig.speed_limit_m_s, 1, 1, FASTEST_RATE_RAD_S, 1]
        self._highest = np.array(reach, dtype=np.float32)
        self.observation_space = gymnasium.spaces.Box(-self._highest, self._highest)
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Home, probe and centre if need be and, from upright, wait until the pole is placed or lifted."""
        super().reset(seed=seed)
        clear_fault = bool(options and options.get("clear_fault"))
        if self._run is not None:
            self._stop(clear_fault)
            if seed is not None and self._options.plant in STARTED_BY_US:
                self.close()  # only a new plant starts from a seed
        if self._run is None:
            self._open()
        if self._controller.mode in DISARMED_MODES:
            self._turn(Request("arm"))  # without a sample it does nothing, and the fault is raised again
        while not (self._has_sample and self._controller.mode is Mode.BALANCING) or self._controller.failure:
            self._raise_any_fault()
            self._turn()
        self._in_episode, self._first_tick, self._unheard_actions = True, self._controller.ticks, 0
        return self._observation(), self._info()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Answer the last observation and wait for the next. An episode ends with the motor braked."""
        if not self._in_episode:
            raise gymnasium.error.ResetNeeded("the episode has ended; call reset()")
        controller = self._controller
        assert isinstance(controller.learner, Agent)
        controller.learner.duty = float(np.asarray(action).item())
        self._turn()
        while not self._has_sample and controller.mode is Mode.BALANCING:
            self._turn()
        # A plant that no action has reached in time never arms, and so never times out by itself.
        self._unheard_actions = (
            0 if controller.reading and controller.reading.armed else self._unheard_actions + 1
        )

        info, terminated = self._info(), controller.failure is not None
        if terminated:
            info["termination"] = controller.failure
        elif controller.mode in DISARMED_MODES or self._unheard_actions >= COMMAND_TIMEOUT_TICKS:
            info |= {"truncation": "too_slow", "message": TOO_SLOW}
        elif controller.ticks - self._first_tick >= self.episode_ticks:
            info["truncation"] = "time_limit"
        result = (
            self._observation(),
            0.0 if terminated else self._reward(),
            terminated,
            "truncation" in info,
            info,
        )
        if terminated or "truncation" in info:
            self._stop(clear_fault=False)
        return result

    def close(self) -> None:
        run, self._run, self._in_episode = self._run, None, False
        if run is not None:
            try:
                self._turn(Request("interrupt"))
            finally:
                self._turns.close()
                run.close()

    def _open(self) -> None:
        options = dataclasses.replace(self._options, seed=int(self.np_random.integers(2**31)))
        self._run = open_run(options, self._allow_motion, self._policy)
        self._controller, self._turns = (
            self._run.controller,
            self._run.turns(lambda: self._requests, [self._watch]),
        )
        self._turn()

    def _turn(self, *requests: Request) -> None:
        """Answer the reading in hand, and wait for the next."""
        self._requests = requests
        self._has_sample = next(self._turns, False)

    def _watch(self, inputs: Inputs, *_: object) -> None:
        for request in inputs.requests[: len(inputs.requests) - len(self._requests)]:
            self._operator_stopped = {"stop": True, "arm": False}.get(request.kind, self._operator_stopped)

    def _stop(self, clear_fault: bool) -> None:
        """Training loops reset without a thought, so only the agent's own slowness is forgiven unasked."""
        self._in_episode = False
        self._turn(Request("stop"))
        while not (self._has_sample or self._controller.fault):
            self._turn()
        if clear_fault:
            self._operator_stopped = False
        else:
            self._raise_any_fault(but=SLOWNESS)

    def _raise_any_fault(self, but: tuple[str, ...] = ()) -> None:
        cause = OPERATORS_STOP if self._operator_stopped else self._controller.fault
        if self._controller.outcome is not None:
            self.close()
            raise UprightError(self._controller.reason)
        if cause is not None and cause.code not in but:
            self._turn()  # which sends the brake
            raise RigFault(cause)

    def _observation(self) -> Array:
        position, speed, angle, rate = self._controller.measured
        values = [position, speed, math.sin(angle), math.cos(angle), rate, self._controller.applied_duty]
        return np.array(values, dtype=np.float32).clip(-self._highest, self._highest)

    def _reward(self) -> float:
        """From 0 to 1 a tick, so that no agent gains by ending an episode early."""
        position, _, angle, _ = self._controller.measured
        erect = 1 - (angle / UPRIGHT_RAD) ** 2 if self.start == "upright" else (1 + math.cos(angle)) / 2
        centred = 1 - 0.5 * (position / self.rig.position_limit_m) ** 2
        return max(erect, 0.0) * max(centred, 0.0) * (1 - 0.1 * self._controller.applied_duty**2)

    def _info(self) -> dict[str, Any]:
        return {key: getattr(self._controller, key) for key in ("held_ticks", "missed_ticks", "sent_duty")}


gymnasium.register("Upright-v0", entry_point="controller.gym:UprightEnv")
