"""What a tick costs, and what happens on a host that is several times slower. It needs no idle machine."""

import random
import tempfile
import time

import numpy as np

from controller.control.signals import Mode, Request
from controller.options import checked_options
from controller.protocol.messages import PERIOD_S, Status
from controller.rig import load_rig
from controller.run import Run
from tests.benchmarks.common import count, parallel, table
from tests.board.wire import connected, wired

SEEDS, REPEATS, SLOWDOWN = range(30_500, 30_506), 3, 5
CASES = [("belt", "fast"), ("worn", "fast"), ("stepper", "fast"), ("belt", "lqr"), ("belt", "paper")]
TICKS = 4000


class Timed:
    """A serial plant that times the host. The board runs on for `slowdown` times what the host has used."""

    def __init__(self, plant, wire, slowdown):
        self._plant, self._wire, self._slowdown = plant, wire, slowdown
        self.hello, self.forget_zeros, self.close = plant.hello, plant.forget_zeros, plant.close
        self.costs_s, self.armed = [], []
        self._since_s = None

    def _charge(self):
        if self._since_s is not None:
            used_s = time.thread_time() - self._since_s
            self.costs_s[-1] += used_s
            if self._slowdown:
                self._wire.stall(self._slowdown * used_s)

    def receive(self):
        self._charge()
        sample = self._plant.receive()
        self.costs_s.append(0.0)
        self.armed.append(bool(getattr(sample, "status", 0) & Status.ARMED))
        self._since_s = time.thread_time()
        return sample

    def send(self, command):
        self._charge()
        self._plant.send(command)
        self._since_s = time.thread_time()


def timed_run(name, learner, seed, slowdown):
    """The plant, the summary, whether the pole truly stood at the stop, and the ms from that to the brake."""
    rig = wired(name, bridge=load_rig(name).board.bridge or "pwm-dir")
    with connected(rig, seed) as (serial, wire), tempfile.TemporaryDirectory() as out:
        plant, world, asked = Timed(serial, wire, slowdown), wire.board.world, []
        options = {"rig": name, "learner": learner, "seed": seed, "out": out, "max_seconds": 3600}
        run = Run(checked_options(options | {"plant": plant}), lambda *_: False, lambda _: None)
        stop_tick, driven_s, advance = TICKS + random.Random(seed).randrange(100), [0.0], world.advance

        def watched(duty, *more):
            driven_s[0] = wire.clock() + PERIOD_S if duty else driven_s[0]
            advance(duty, *more)

        def requests():
            if run.controller.ticks < stop_tick:
                return ()
            asked.append((wire.clock(), run.controller.mode, np.cos(world.body.angle_rad)))
            return (Request("stop"),)

        world.advance = watched
        summary = run.finish(requests, ())
        wire.stall(0.1)
        asked_s, mode, height = asked[0] if asked else (np.inf, None, -1)
        stood = mode is Mode.BALANCING and height > np.cos(np.radians(15))
        return plant, summary, stood, (driven_s[0] - asked_s) * 1e3


def costs_ms(name, learner, seed):
    """Each tick's least over identical runs, to leave out what other programs add; and which were armed."""
    plants = [timed_run(name, learner, seed, 0)[0] for _ in range(REPEATS)]
    return 1e3 * np.min([plant.costs_s for plant in plants], axis=0), np.array(plants[0].armed)


def slowed(seed):
    _, summary, stood, stop_ms = timed_run("belt", "fast", seed, SLOWDOWN)
    return summary["missed_ticks"], stood, stop_ms


def run():
    rows, jobs = [], [(*case, SEEDS[0]) for case in CASES]
    for (name, learner, _), (costs, armed) in zip(jobs, parallel(costs_ms, jobs, "costs"), strict=True):
        figures = np.median(costs[armed]), costs[armed].max(), costs[~armed].max()
        rows.append([f"`{name}`", f"`{learner}`", *(f"{ms:.2f}" for ms in figures)])
    missed, stood, stop_ms = zip(*parallel(slowed, [(seed,) for seed in SEEDS], "slowed"), strict=True)
    slow = [
        ["Standing at the end, by the true angle", count(stood)],
        ["Ticks missed under drive, in all", sum(missed)],
        ["Longest drive after the loop heard the stop", f"{max(stop_ms):.0f} ms"],
    ]
    return f"""## On a slow computer

An untrained run of {TICKS / 100:g} s on the emulated board homes, probes, trains, swings up and balances,
with the recording on. The figures are the loop's CPU time from one sample to the wait for the next; the
serial port and the recorder's own thread are left out. Each tick counts its least of {REPEATS} like runs.

{table(["Rig", "Learner", "Median under drive, ms", "Longest under drive", "Longest at rest"], rows)}

A slower host is then simulated: the board runs on for {SLOWDOWN} times the CPU time that the loop uses.
That is not a Raspberry Pi, whose caches and libraries differ. These are {len(SEEDS)} such runs on `belt`,
each ended by a stop.

{table(["", "Measured"], slow)}
"""
