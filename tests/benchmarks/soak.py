"""Twelve hours of learning and recording, with the memory watched and every file replayed."""

import multiprocessing
import random
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from controller import loop, realtime
from controller.control.controller import Controller
from controller.control.signals import Mode, Request, Settings
from controller.control.summary import Summary
from controller.protocol.messages import PERIOD_S
from controller.recording.reader import open_recording
from controller.recording.replay import replay
from controller.recording.writer import PART_TURNS, Recorder
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sizing import memory_mb, scaled
from tests.harness import LocalPlant, vary

HOURS, HOUR_TICKS, SEED = 12, 360_000, 1100
MEDDLE_TICKS = 6000
KNOCK_DOWN_SHARE = 1 / 30


def soak(folder, hour_ticks):
    hour_s = hour_ticks * PERIOD_S
    rig = vary(
        "worn",
        events=[
            {"at_s": 2 * hour_s, "over_s": 3 * hour_s, "scale": {"max_force_n": 0.75}},
            {"at_s": 7 * hour_s, "over_s": 3 * hour_s, "scale": {"cart_friction_n": 1.5}},
        ],
    )
    controller = Controller(rig.without_physics(), Settings(seed=SEED, max_ticks=HOURS * hour_ticks))
    plant, draw = LocalPlant(rig, SEED), random.Random(SEED)
    peaks_mb, modes, said = [0.0] * HOURS, Counter(), []

    def meddle():
        if controller.ticks % MEDDLE_TICKS != MEDDLE_TICKS - 1:
            return ()
        push_rad_s = 8 if draw.random() < KNOCK_DOWN_SHARE else draw.uniform(-0.3, 0.3)
        return Request("push", push_rad_s), Request("target", draw.uniform(-0.1, 0.1))

    def watch(inputs, command, report, latency_ns):
        modes[report.mode] += 1
        if report.tick % 1000 == 0:
            hour = (report.tick - 1) // hour_ticks
            peaks_mb[hour] = max(peaks_mb[hour], memory_mb())

    part_turns = PART_TURNS * hour_ticks // HOUR_TICKS
    with (
        Recorder(folder, controller, None, True, said.append, part_turns) as recorder,
        realtime.quiet_interpreter() as collector,
    ):
        loop.run(plant, controller, meddle, [Summary(), recorder, collector, watch])
    return {
        "paths": recorder.paths,
        "peaks_mb": peaks_mb,
        "ticks": controller.ticks,
        "rows": [
            ["Hours run", f"{controller.ticks / HOUR_TICKS:.3g}"],
            ["Fault", controller.fault.code if controller.fault else "none"],
            ["End stop hit", "yes" if plant.world.body.hit_end_stop else "no"],
            ["Time spent balancing", f"{modes[Mode.BALANCING] / modes.total():.2%}"],
            ["Trials", controller.trials],
            ["Complaints of the recorder", len(said)],
        ],
    }


def check(path):
    recording = open_recording(path)
    result = replay(recording)
    if result.difference:
        print(f"{path.name} differs at tick {result.tick}: {result.difference}")
    return not (result.difference or result.gaps or recording.truncation), result.ticks


def run():
    hour_ticks = scaled(HOUR_TICKS)
    with tempfile.TemporaryDirectory() as folder:
        # A fresh process, whose memory owes nothing to the benchmarks before it.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found = pool.submit(soak, Path(folder), hour_ticks).result()
        size_mb = sum(path.stat().st_size for path in found["paths"]) / 1e6
        same, ticks = zip(*parallel(check, [(path,) for path in found["paths"]], "replay"), strict=True)
    rows = [
        *found["rows"],
        ["Recorded, MB an hour", f"{size_mb / found['ticks'] * HOUR_TICKS:.0f}"],
        ["Files that replay alone, identically", count(same)],
        ["Ticks replayed", f"{sum(ticks)} of {found['ticks']}"],
    ]
    hours = [f"{(hour + 1) * hour_ticks / HOUR_TICKS:.3g}" for hour in range(HOURS)]
    return f"""## Soak

One run of `worn` starts from hanging with no policy, and goes on in lockstep with learning and recording on.
The loop, the software plant and the recorder share one process. Each minute the pole gets a tap and the cart
a new target; one tap in {1 / KNOCK_DOWN_SHARE:.0f} knocks the pole down.
The motor slowly loses a quarter of its force, and later the friction grows by half.

{table(["", "Measured"], rows)}

{table(["Up to hour", *hours], [["Peak resident MB", *(f"{mb:.1f}" for mb in found["peaks_mb"])]])}
"""
