"""Run a learner in the loop, behind the same safety layer, and load what runs save. See docs/python.md."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from controller import loop
from controller.analysis import export
from controller.analysis.saved_policy import SavedPolicy
from controller.codec import Array
from controller.errors import InputError
from controller.learning.learner import Learner, Lesson, Transition
from controller.learning.policy import Policy
from controller.model.dynamics import Model, State
from controller.options import Options, checked_options
from controller.plant.interface import Plant
from controller.protocol.messages import Trait
from controller.recording.reader import open_recording
from controller.rig import Rig
from controller.run import Run

__all__ = [
    "Learner",
    "Lesson",
    "Model",
    "SavedPolicy",
    "State",
    "Transition",
    "load_policy",
    "load_run",
    "run",
]

MAX_TRIALS = 1000


def run(
    learner: Learner | str = "fast",
    *,
    max_trials: int | None = MAX_TRIALS,
    allow_motion: bool = False,
    observers: Sequence[loop.Observer] = (),
    **options: Any,
) -> dict[str, Any]:
    """Run until `learner` has held the pole, a limit is reached or a fault trips, and return the summary.

    The keywords are the options of `upright run`; `controller.options.Options` lists them. A real rig moves
    only with `allow_motion`. However the call ends, the motor is braked.
    """
    chosen = checked_options({"learner": learner, "max_trials": max_trials, **options})
    return open_run(chosen, allow_motion).finish(tuple, observers)


def load_policy(path: str | Path) -> SavedPolicy:
    """From a policy file, or a run's folder."""
    return SavedPolicy.load(path)


def load_run(path: str | Path, *, salvage: bool = False) -> dict[str, Array]:
    """The columns of `upright export`, as `pandas.DataFrame` takes them. From a file, or a run's folder."""
    recording = open_recording(Path(path), salvage)
    if recording.truncation:
        warnings.warn(f"{path} ends at tick {recording.last_tick}: {recording.truncation}", stacklevel=2)
    return export.columns(recording)


def open_run(options: Options, allow_motion: bool, policy: Policy | None = None) -> Run:
    def consent(plant: Plant, rig: Rig) -> bool:
        if not plant.hello.traits & Trait.SIMULATED and not (options.rig and allow_motion):
            raise InputError(
                "this is a real rig: pass its rig file, and allow_motion=True once everyone is clear"
            )
        return False

    return Run(options, consent, lambda text: print(text, file=sys.stderr), policy)
