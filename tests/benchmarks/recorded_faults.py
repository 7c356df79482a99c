"""What a recording keeps of a run that meets a fault at a random tick."""

import contextlib
import functools
import random
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from controller import loop
from controller.control.controller import Controller
from controller.control.signals import Request, Settings
from controller.errors import InputError
from controller.learning.policy import decode_policy, encode_policy
from controller.protocol.messages import PERIOD_S
from controller.recording.reader import open_recording
from controller.recording.replay import replay
from controller.recording.writer import Recorder
from controller.rig import load_rig
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sabotage import Killed, bench, do_harm
from tests.benchmarks.sizing import scaled
from tests.harness import simulate
from tests.random_rigs import random_rig
from tests.recording.making import failing_disk

RUNS, RUNS_PER_RIG, FIRST_SEED = 96, 24, 1100
BUILT_IN = ("belt", "worn", "light", "short-track")
BOTH = (
    "host killed",
    "host paused",
    "link cut",
    "disk full",
)
CASES = [
    *((harm, plant) for harm in BOTH for plant in ("software", "emulated")),
    ("bytes corrupted", "emulated"),
    ("board reset", "emulated"),
]
LATEST_TICK = {"software": 1000, "emulated": 1700}
"""Time enough to home, swing up and balance."""
AFTER_TICKS = 300
UNTAUGHT_SHARE = 0.15


class Finding(NamedTuple):
    harm: str
    plant: str
    readable: bool
    lost_s: float


class Victim:
    """One run. As an observer it does the harm, just after a command has gone."""

    def __init__(self, harm, rigging, disk, recorder, tick, draw):
        self.harm, self.rigging, self.disk, self.recorder = harm, rigging, disk, recorder
        self.due_tick, self.draw = tick, draw
        self.left_file, self.turns_since = None, 0

    def requests(self):
        return (Request("interrupt"),) if self.turns_since >= AFTER_TICKS else ()

    def __call__(self, inputs, command, report, latency_ns):
        self.turns_since += report.tick >= self.due_tick
        if self.turns_since != 1:
            return
        if self.harm == "disk full":
            self.disk.fill(self.draw.randrange(10_000))
            return
        if self.harm == "host killed":
            self.left_file = Path(shutil.copy(self.recorder.path, self.recorder.path.with_name("left")))
        do_harm(self.harm, self.rigging, self.draw)


@functools.lru_cache(maxsize=1)
def taught(number):
    """A rig, and the file of a policy that was learned on it."""
    rig = load_rig(BUILT_IN[number]) if number < len(BUILT_IN) else random_rig(FIRST_SEED + number)
    run = simulate(rig, start="hanging", seed=FIRST_SEED + number, hold_ticks=500, max_ticks=12_000)
    return rig, encode_policy(run.controller.proven_policy())


def one_run(rig_number, harm, plant, seed):
    rig, policy_file = taught(rig_number)
    draw = random.Random(seed)
    policy = None if draw.random() < UNTAUGHT_SHARE else decode_policy(policy_file)
    controller = Controller(rig.without_physics(), Settings(seed=seed, max_ticks=6000), policy)
    with tempfile.TemporaryDirectory() as folder, bench(plant, rig, seed) as rigging, failing_disk() as disk:
        with Recorder(Path(folder), controller, policy, True, lambda text: None) as recorder:
            victim = Victim(harm, rigging, disk, recorder, draw.randrange(1, LATEST_TICK[plant]), draw)
            with contextlib.suppress(Killed):
                loop.run(rigging.plant_of_host, controller, victim.requests, [recorder, victim])
        try:
            recording = open_recording(victim.left_file or recorder.path)
            readable, last_tick = replay(recording).difference is None, recording.last_tick
        except InputError as error:
            print(error)
            readable, last_tick = False, 0
    return Finding(harm, plant, readable, (controller.ticks - last_tick) * PERIOD_S)


def one_rig(number, runs):
    return [one_run(number, *CASES[n % len(CASES)], FIRST_SEED + n) for n in runs]


def run():
    runs = range(scaled(RUNS))
    jobs = [(n, runs[first : first + RUNS_PER_RIG]) for n, first in enumerate(runs[::RUNS_PER_RIG])]
    findings = [finding for each in parallel(one_rig, jobs, "rigs") for finding in each]
    rows = [
        ["Recordings that open and replay identically", count(f.readable for f in findings)],
        [
            "Most of a recording lost to a kill",
            f"{max(f.lost_s for f in findings if f.harm == 'host killed'):.2f} s",
        ],
    ]
    return f"""## Recordings of runs that meet a fault

Runs of the built-in rigs on both plants, as in the fault campaign, with recording on. Each meets one
of these at a random tick: {", ".join(dict(CASES))}. A kill keeps the file as it stood.

{table(["", "Measured"], rows)}
"""
