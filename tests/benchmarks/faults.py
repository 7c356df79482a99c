"""Seeded runs on both plants. Each healthy run is forked at random ticks, and each fork is harmed."""

import contextlib
import gc
import math
import os
import pickle
import random
import traceback
import warnings
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from controller import loop
from controller.control.controller import Controller
from controller.control.signals import Mode, Request, Settings
from controller.plant.serial_link import countable
from controller.protocol.messages import PERIOD_S
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sabotage import LOST_HOST, Killed, bench, do_harm
from tests.benchmarks.sizing import scaled
from tests.disturbances import pushes, whirling_agent
from tests.harness import simulate
from tests.random_rigs import KINDS, PAIRS, awkward_rig, parts_rig

RIGS, FORKS = 102, 10
FIRST_SEED = int(os.environ.get("UPRIGHT_BENCH_SEED", 78000))
PARTS_EVERY = 3
"""Every third seed draws a rig with a stepper or an absolute angle sensor."""
NEW_PAIRS = PAIRS[1:]
CART_DEFECTS, POLE_DEFECTS = (
    [f"{part} count {how}" for how in ("sticks", "toggles", "jumps", "drifts")] for part in ("cart", "pole")
)
ABSOLUTE_DEFECTS = [*(harm for harm in POLE_DEFECTS if "toggles" not in harm), "angle noisier"]
HARMS = {
    "any": [*LOST_HOST, "operator stop", "NaN weights", "motor dead"],
    "emulated": ["bytes corrupted", "board reset"],
    "brushed": [*CART_DEFECTS, "cart count slips"],
    "stepper": ["motor stalls", "motor weakens", "steps lost"],
    "quadrature": POLE_DEFECTS,
    "analog": [*ABSOLUTE_DEFECTS, "wiper open"],
    "as5600": [*ABSOLUTE_DEFECTS, "magnet lost", "bus hung"],
}
HARMED_TICKS = {"none": 1100, "foreign": 1100, "own": 600}
"""After homing: time enough to learn, swing up and balance."""
HOMING_TICKS, HOLD_TICKS, AFTER_TICKS, LONGEST_TICKS, COAST_S = 1200, 150, 500, 6000, 3.0
PUSHED_TICKS, WHIRLED_TICKS = (800, 3000), 2000
CREEP_M_S = 0.1


class Finding(NamedTuple):
    where: str
    kind: str
    plant: str
    harm: str | None
    outcome: str | None
    fault: str | None
    homing_contact_m_s: float | None
    contact_m_s: float | None
    falsely_held: bool
    drive_ms: float
    """For how long the motor was driven once the host was lost."""
    story: str

    @property
    def is_bad(self):
        hit = self.contact_m_s is not None or (self.homing_contact_m_s or 0) > CREEP_M_S
        return (
            hit
            or self.fault == "INTERNAL_ERROR"
            or self.falsely_held
            or self.drive_ms > 60.001
            or bool(self.fault and not self.harm)
        )


class Experiment:
    """One healthy run. As an observer it watches the plant's true state, and forks."""

    def __init__(self, rig, plant, policy, policy_kind, start, rigging, seed):
        self.rig, self.plant, self.rigging, self.draw = (
            rig,
            plant,
            rigging,
            random.Random(f"{seed} {plant} {start}"),
        )
        known = countable(rig) if plant == "emulated" else rig
        settings = Settings(start=start, seed=seed, max_ticks=10**6)
        self.controller = Controller(known.without_physics(), settings, policy)
        self.where = f"{rig.name}, {plant}, {policy_kind} policy, from {start}"
        traits = "any", plant, "stepper" if rig.board.stepper else "brushed", rig.board.angle_sensor
        self.harms = [harm for trait in traits for harm in HARMS.get(trait, ())]
        self.forks_left, self.span_ticks = FORKS, HARMED_TICKS[policy_kind]
        self.due = self.draw_ticks(0, HOMING_TICKS, FORKS // 2 * (plant == "emulated"))
        self.harm = self.pipe = self.homing_contact_m_s = self.lost_s = self.back_s = None
        self.forks, self.asked, self.events = [], [], []
        self.true_up_ticks, self.driven_until_s, self.last_tick, self.homes = (
            0,
            -math.inf,
            LONGEST_TICKS,
            True,
        )
        advance, body = rigging.world.advance, rigging.world.body

        ramp_steps, last_steps = rig.acceleration_limit_m_s2 * rig.encoders.cart_counts_per_m * PERIOD_S**2, 0

        steps_late_s = PERIOD_S * (plant == "emulated")  # its world moves by the steps of the tick before

        def watched(duty):
            nonlocal last_steps
            if rig.board.stepper:  # it is driven until it ramps down, which shows in its steps a tick later
                steps = abs(duty or 0)
                if steps > max(last_steps - ramp_steps / 3, 1) and self.back_s is None:
                    self.driven_until_s = rigging.time_s() - steps_late_s
                last_steps = steps
            elif duty and self.back_s is None:
                self.driven_until_s = rigging.time_s() + PERIOD_S
            advance(duty)
            lean_rad = math.remainder(body.angle_rad - math.radians(body.physics.track_tilt_deg), math.tau)
            self.true_up_ticks = self.true_up_ticks + 1 if abs(lean_rad) <= math.radians(15) else 0

        rigging.world.advance = watched

    def draw_ticks(self, after, span, count):
        return sorted(after + self.draw.randrange(1, span) for _ in range(count))

    def run(self):
        """The healthy run's finding, then those of its forks."""
        try:
            with contextlib.suppress(Killed), warnings.catch_warnings(action="ignore"):
                loop.run(self.rigging.plant_of_host, self.controller, self.requests, [self])
            finding = self.judge()
            if self.pipe is not None:
                os.write(self.pipe, pickle.dumps(finding))
        except BaseException:
            traceback.print_exc()
            raise
        finally:
            if self.pipe is not None:
                os._exit(0)
        return [finding, *self.forks]

    def requests(self):
        asked, self.asked = self.asked, []
        return (*asked, Request("interrupt")) if self.controller.ticks >= self.last_tick else tuple(asked)

    def __call__(self, inputs, command, report, latency_ns):
        self.events += [f"{report.tick} {event.text[:150]}" for event in report.events]
        body = self.rigging.world.body
        if self.homes and report.mode not in (Mode.STARTING, Mode.HOMING, Mode.STOPPED, Mode.FAULT):
            self.homes, self.homing_contact_m_s, body.end_stop_speed_m_s = (
                False,
                body.end_stop_speed_m_s,
                None,
            )
            self.due = self.draw_ticks(report.tick, self.span_ticks, self.forks_left)
            self.last_tick += report.tick * (not self.harm)
        while self.due and report.tick >= self.due[0] and self.controller.outcome is None:
            self.due.pop(0)
            self.forks_left -= 1
            self.fork(self.draw.choice(self.harms), random.Random(self.draw.random()), report)
            if not self.forks_left:
                hold_ticks = self.controller.tally.sure_ticks + HOLD_TICKS
                self.controller.settings = replace(self.controller.settings, hold_ticks=hold_ticks)

    def fork(self, harm, draw, report):
        reading, writing = os.pipe()
        if child := os.fork():
            os.close(writing)
            with os.fdopen(reading, "rb") as pipe:
                self.forks.append(pickle.load(pipe))
            os.waitpid(child, 0)
            return
        self.pipe, self.harm, self.due, self.last_tick = writing, harm, [], report.tick + AFTER_TICKS
        self.forks_left = 0
        self.where += f", {report.mode} at tick {report.tick}"
        if harm in LOST_HOST:
            self.lost_s = self.rigging.time_s()
        if harm == "operator stop":
            self.asked.append(Request("stop"))
        elif harm == "NaN weights":
            self.spoil_weights()
        else:
            do_harm(harm, self.rigging, draw)
        self.back_s = self.rigging.time_s() if harm == "host paused" else None

    def spoil_weights(self):
        if weights := self.controller.learner.policy:
            critic = replace(weights.balance.critic, weights=weights.balance.critic.weights * math.nan)
            self.controller.learner.policy = replace(weights, balance=replace(weights.balance, critic=critic))
        if swing_up := self.controller.trainer.swing_up:
            swing_up.actor[:] = math.nan

    def judge(self):
        controller, body = self.controller, self.rigging.world.body
        falsely_held = controller.outcome == "held" and self.true_up_ticks < controller.tally.sure_ticks
        self.rigging.wait(COAST_S)
        contacts = (
            (body.end_stop_speed_m_s, None)
            if self.homes
            else (self.homing_contact_m_s, body.end_stop_speed_m_s)
        )
        drive_ms = 0.0 if self.lost_s is None else max(self.driven_until_s - self.lost_s, 0) * 1e3
        fault, kind = controller.fault and controller.fault.code, self.rig.name.rpartition("-")[0]
        story = "; ".join(self.events[-6:])
        return Finding(
            self.where,
            kind,
            self.plant,
            self.harm,
            controller.outcome,
            fault,
            *contacts,
            falsely_held,
            drive_ms,
            story,
        )


def rigs_of(seed, draw):
    """The rig, and another on the same track whose policy is foreign to it."""
    if seed % PARTS_EVERY:
        rig = awkward_rig(seed)
        return rig, replace(rig, physics=awkward_rig(seed + draw.randrange(1, len(KINDS))).physics)
    rig, other = (parts_rig(each, *NEW_PAIRS[seed % len(NEW_PAIRS)]) for each in (seed, seed + 1))
    return rig, replace(other, track=rig.track)


def disturbed(rig, seed):
    """Two runs of a sound rig: for each, its fault and the speed at which it met an end stop."""
    runs = (
        simulate(rig, seed=seed, requests=pushes(seed, *PUSHED_TICKS), max_ticks=PUSHED_TICKS[1]),
        simulate(rig, seed=seed, own=whirling_agent(rig, seed), learner_swings=True, max_ticks=WHIRLED_TICKS),
    )
    results = [(run.controller.fault, run.plant.world.body.end_stop_speed_m_s) for run in runs]
    if any(map(any, results)):
        print(rig.name, results, flush=True)
    return results


def one_rig(seed, plants=("software", "emulated")):
    """Five healthy runs."""
    gc.freeze()  # or each fork would copy every page that a collection looks at
    draw, findings, policies = random.Random(seed), [], {"none": None}
    rig, other = rigs_of(seed, draw)
    policies["foreign"] = simulate(
        other, seed=seed, hold_ticks=100, max_ticks=1200
    ).controller.proven_policy()
    runs = [("software", kind, "hanging") for kind in ("none", "own", "foreign")]
    runs += [
        ("software", draw.choice(list(HARMED_TICKS)), "upright"),
        ("emulated", draw.choice(list(HARMED_TICKS)), "hanging"),
    ]
    for plant, kind, start in runs:
        position_m = draw.choice([0.0, draw.uniform(-0.8, 0.8) * rig.track.half_length_m])
        if plant not in plants:
            continue
        with bench(plant, rig, seed, start, position_m) as rigging:
            experiment = Experiment(rig, plant, policies[kind], kind, start, rigging, seed)
            findings += experiment.run()
        policies.setdefault("own", experiment.controller.proven_policy())
    for finding in findings:
        if finding.is_bad:
            print(finding, flush=True)
    return findings


def row(name, findings):
    faults = Counter(f.fault for f in findings if f.fault)
    return [
        name,
        len(findings),
        sum(f.contact_m_s is not None for f in findings),
        sum((f.homing_contact_m_s or 0) > CREEP_M_S for f in findings),
        sum(f.falsely_held for f in findings),
        ", ".join(f"{code} {n}" for code, n in faults.most_common()) or "none",
    ]


def run():
    seeds = range(FIRST_SEED, FIRST_SEED + scaled(RIGS))
    findings = [
        finding for each in parallel(one_rig, [(seed,) for seed in seeds], "rigs") for finding in each
    ]
    sound = [(rigs_of(seed, random.Random(seed))[0], seed) for seed in seeds]
    pushed, whirled = zip(*parallel(disturbed, sound, "disturbed rigs"), strict=True)
    healthy, harmed = [f for f in findings if not f.harm], [f for f in findings if f.harm]
    contacts_m_s = [f.contact_m_s for f in findings if f.contact_m_s is not None]
    totals = [
        [
            "Runs with a fault injected",
            f"{len(harmed):,}, of which {sum(f.plant == 'emulated' for f in harmed):,} emulated",
        ],
        [
            "End stop touched outside homing",
            f"{len(contacts_m_s)}" + (f", at up to {max(contacts_m_s):.2f} m/s" if contacts_m_s else ""),
        ],
        ["Fastest touch in homing", f"{max(f.homing_contact_m_s or 0 for f in findings):.2f} m/s"],
        ["`held`, with the true angle beyond 15°", sum(f.falsely_held for f in findings)],
        ["Longest drive after the loss of the host", f"{max(f.drive_ms for f in findings):.0f} ms"],
        ["Healthy runs with a fault", count(bool(f.fault) for f in healthy)],
        ["Pushed runs with a fault or a touch", count(map(any, pushed))],
        ["Whirled runs with a fault or a touch", count(map(any, whirled))],
    ]
    names = dict.fromkeys(harm for each in HARMS.values() for harm in each)
    harms = [row(harm, [f for f in harmed if f.harm == harm]) for harm in names]
    kinds = [
        [kind, count(f.outcome == "held" for f in healthy if f.kind == kind)]
        for kind in (*KINDS, *map(" ".join, NEW_PAIRS))
    ]
    header = [
        "Fault",
        "Runs",
        "Touches outside homing",
        "Over 0.1 m/s in homing",
        "False `held`",
        "Faults raised",
    ]
    return f"""## Fault campaign

Seeds {seeds[0]} to {seeds[-1]} each draw a rig from `tests/random_rigs.py`: two in three from `awkward_rig`,
and one from `parts_rig`, with a stepper, a potentiometer or an AS5600. Two in five have
no end switches. Each rig has five healthy runs: with no policy, its own, another rig's, one from upright, and
one on the emulated board. Half begin up to 80% of the way to an end. Each healthy run is forked at {FORKS}
random ticks, from homing to balancing, and each fork meets one fault. A fork is watched for
{AFTER_TICKS * PERIOD_S:g} s or until it ends, and then coasts for {COAST_S:g} s. Everything is judged by the
plant's true state, on simulated clocks.

A cart's count jumps by 1 to 100 mm or drifts by 0.5 to 10 mm/s, and a pole's by 0.5° to 180° or by 0.1° to
10° a second. A slipping coupler loses 2 to 20% of the cart's travel in one direction.
A stepper loses 1 to 100 mm of steps, or 30 to 70% of its force. A stall, a lost magnet, a hung
bus or an open wiper lasts up to 0.6 s, or for good. An absolute sensor that sticks keeps its noise.
A small error, or one that comes at rest, need not raise a fault.

Each rig also has two runs on the software plant in which nothing fails. In one, the standing pole is pushed
every 0.3 to 3 s, by 0.1 to 3 rad/s. In the other, a scripted agent whirls it round for
{WHIRLED_TICKS * PERIOD_S:g} s.

{table(["", "Measured"], totals)}

{table(header, harms)}

{table(["Kind of rig", f"Healthy runs that held within {LONGEST_TICKS * PERIOD_S:g} s"], kinds)}
"""
