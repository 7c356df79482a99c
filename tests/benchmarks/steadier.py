"""Five minutes of balancing on rough MuJoCo rigs: the default learner, its controls and its ablations."""

import dataclasses
import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from controller.learning.fast import FastSettings
from tests.benchmarks.common import IMAGES, count, parallel, table
from tests.benchmarks.sizing import scaled
from tests.benchmarks.trials import refitting

RIGS, FIRST_SEED = 50, 1700
RELEASE = "9840b44"
ROOT = Path(__file__).parents[2]
LENT = ["examples/mujoco_plant.py", "tests/benchmarks/mujoco_rigs.py", "tests/benchmarks/true_cost.py"]
WAIT_TICKS = 30_000
FADED, FADE_TICKS = 0.3, 12_000

WHOLE, RELEASED, LQR, FROZEN = (
    "The default learner",
    "Release 0.1.0",
    "`--learner lqr`",
    "Frozen after the catch",
)
NO_CRITIC, NO_ACTOR, NO_REFITS = (
    "Without the Critic's real updates",
    "Without the Actor's updates",
    "Without trims and refits",
)
OPTIONS = {
    WHOLE: {},
    RELEASED: {},
    LQR: {"learner": "lqr"},
    FROZEN: {"on_hold": lambda run: setattr(run.controller, "learning", False)},
    NO_CRITIC: {"fast": FastSettings(critic_rate=0.0)},
    NO_ACTOR: {"fast": FastSettings(improve_every_s=1e6)},
    NO_REFITS: {},
}


def fade(run):
    """From now on the motor weakens, as it does when it warms up."""
    world, ticks = run.plant.world, itertools.count()
    cold, advance = world.mechanism, world.advance

    def advance_warmer(duty):
        left = 1 - FADED * min(next(ticks) / FADE_TICKS, 1)
        world.mechanism = dataclasses.replace(
            cold, top_speed_m_s=left * cold.top_speed_m_s, friction=cold.friction / left
        )
        advance(duty)

    world.advance = advance_warmer


def attempt_fading(variant, seed):
    from tests.benchmarks.true_cost import measure

    with refitting(variant != NO_REFITS):
        return measure(seed, FADE_TICKS, on_hold=fade)


def attempt(variant, seed, release):
    from tests.benchmarks.true_cost import measure

    if variant == RELEASED:
        command = [sys.executable, "-m", "tests.benchmarks.true_cost", str(seed), str(WAIT_TICKS)]
        environment = os.environ | {"PYTHONPATH": release}
        return json.loads(subprocess.check_output(command, cwd=release, env=environment))
    with refitting(variant != NO_REFITS):
        return measure(seed, 1500 if variant == FROZEN else WAIT_TICKS, **OPTIONS[variant])


def unpack_release(folder):
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    for name in LENT:
        shutil.copy(ROOT / name, Path(folder) / name)


def ratio(theirs, ours):
    """The geometric mean of their cost over ours, with a 95% bootstrap interval, where both held."""
    logs = np.log(
        [a["cost"] / b["cost"] for a, b in zip(theirs, ours, strict=False) if "rms" in a and "rms" in b]
    )
    means = np.random.default_rng(0).choice(logs, (4000, len(logs))).mean(axis=1)
    return "{:.2f} ({:.2f} to {:.2f})".format(*np.exp([logs.mean(), *np.percentile(means, [2.5, 97.5])]))


def row(variant, results, whole):
    held = [result for result in results if "rms" in result]
    position_m, angle_rad, duty, _ = np.median([result["rms"] for result in held], axis=0)
    return [
        variant,
        count("rms" in result for result in results),
        sum(result["falls"] for result in results),
        f"{np.median([result['cost'] for result in held]):.2f}",
        f"{1000 * position_m:.1f} mm, {np.degrees(angle_rad):.2f}°, {duty:.2f}",
        "" if variant == WHOLE else ratio(results, whole),
    ]


def is_harmed(learned, frozen):
    if "rms" not in learned:
        return "rms" in frozen
    is_steady = learned["rms"][0] <= 0.005 and np.degrees(learned["rms"][1]) <= 0.1
    return learned["cost"] > 1.5 * frozen["cost"] and not is_steady


def draw(results):
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for variant in (RELEASED, LQR, NO_CRITIC, WHOLE):
        course = np.median([result["course"] for result in results[variant] if "rms" in result], axis=0)
        axes.plot((np.arange(len(course))[1:] + 0.5) / 4, course[1:], label=variant.replace("`", ""))
    axes.set(xlabel="minutes since the catch", ylabel="true cost, median over the rigs", ylim=0)
    figure.legend(loc="outside upper center", ncols=2)
    figure.savefig(IMAGES / "steadier.png", dpi=80)


def section(results, fading):
    whole = results[WHOLE]
    draw(results)
    experience_s = np.median([result.get("experience_s", np.inf) for result in whole])
    harmed = count(map(is_harmed, whole, results[FROZEN]))
    header = ["Controller", "Stood", "Falls", "Cost", "Position, angle, duty: rms", "Cost over the default's"]
    return f"""## Getting steadier on rough rigs

{len(whole)} random rigs of [the MuJoCo plant](../examples/mujoco_plant.py), from seed {FIRST_SEED};
tuning used lower ones. Each has dry friction at the pivot and the cart, a belt that stretches, a sagging
supply and draughts. Many have backlash, a swaying table, a flexing pole, a coasting bridge or a noisy
sensor. Each controller starts untrained, from hanging, and balances for five minutes.
The figures are medians over the next minute, from the plant's true state, with
[the default cost](learning.md#the-real-cost), and with learning still on. A frozen
controller does not change, so its minute starts after 15 s. The last column is a geometric mean over paired
rigs, with its 95% interval; one that spans 1 shows no difference. A run "stood" if it got up and no fault
ended it.

{table(header, [row(variant, each, whole) for variant, each in results.items()])}

The default learner stood after a median of {experience_s:.2f} s under drive, and met an end stop on
{count(result["end_stop"] for result in whole)} rigs. It left {harmed} over 1.5 times worse than frozen, and
beyond 5 mm or 0.1°.

![The true cost over time](images/steadier.png)

Those rigs do not change, which leaves trims and refits little to do. Here are the same rigs with a motor that
loses {FADED:.0%} of its force in the two minutes after the catch, judged over the third:

{table(header, [row(variant, each, fading[WHOLE]) for variant, each in fading.items()])}"""


def run():
    if importlib.util.find_spec("mujoco") is None:
        print("steadier needs MuJoCo: pip install mujoco", file=sys.stderr)
        return None
    with tempfile.TemporaryDirectory() as release:
        unpack_release(release)
        rigs = range(FIRST_SEED, FIRST_SEED + scaled(RIGS))
        results = {name: parallel(attempt, [(name, s, release) for s in rigs], name) for name in OPTIONS}
    fading = {name: parallel(attempt_fading, [(name, s) for s in rigs], name) for name in (WHOLE, NO_REFITS)}
    return section(results, fading)
