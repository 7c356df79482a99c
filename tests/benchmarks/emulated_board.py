"""Learning through pyserial and the real firmware, and how fast the firmware can count."""

import json
import statistics
import subprocess
import sys
import tempfile

from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sizing import scaled
from tests.board.counting import count_edges
from tests.board.wire import connected, home, wired
from tests.board.wirings import WIRINGS

SEEDS = range(1500, 1500 + scaled(20))
RATES = range(40_000, 120_001, 5_000)


def held(seed, learner):
    with tempfile.TemporaryDirectory() as folder:
        options = f"--plant emulated --rig belt --lockstep --hold 5000 --max-seconds 120 --json --seed {seed}"
        command = [sys.executable, "-m", "controller", "run", *options.split(), "--learner", learner]
        command += ["--out", folder, "--name", f"benchmark-{seed}-{learner}"]
        return json.loads(subprocess.run(command, capture_output=True, text=True).stdout)


def highest_exact_rate(mcu, rig=None):
    """No count, command or serial byte is lost at this rate, nor at any below it."""
    best = 0
    for rate in RATES:
        cart_lost, pole_lost, sample, overruns = count_edges(rate, 2.0, mcu, rig)
        if (
            cart_lost
            or pole_lost
            or overruns
            or sample.encoder_errors
            or sample.missed_ticks
            or not sample.duty
        ):
            break
        best = rate
    return best


def homing_s(name):
    rig = wired(name)
    with connected(rig) as (plant, wire):
        assert home(plant, rig)[1] is None
        return wire.clock()


def run():
    learning = parallel(held, [(seed, "fast") for seed in SEEDS], "learning")
    control = parallel(held, [(seed, "lqr") for seed in SEEDS], "lqr")
    rates = parallel(
        highest_exact_rate,
        [("atmega328p", None), ("atmega2560", None), *((None, rig) for rig in WIRINGS.values())],
        "counting",
    )
    experience_s = statistics.median(summary["experience_s"] for summary in learning)
    rows = [
        ["Seeds that hold 5,000 ticks", count(s["outcome"] == "held" for s in learning)],
        ["The same with `--learner lqr`", count(s["outcome"] == "held" for s in control)],
        ["Median experience before the hold, homing included", f"{experience_s:.1f} s"],
        ["Missed ticks, in all", sum(s["missed_ticks"] for s in learning)],
        ["Edges a second counted exactly, Uno and Nano", f"{rates[0]:,}"],
        ["The same on the Mega", f"{rates[1]:,}"],
        ["The same on zjor's pins, on a Mega", f"{rates[2]:,}"],
        ["The same on the WHEELTEC kit's pins", f"{rates[3]:,}"],
        ["The same with all four lines on one interrupt", f"{rates[4]:,}"],
        *([f"Homing on `{name}`", f"{homing_s(name):.1f} s"] for name in ("belt", "light", "short-track")),
    ]
    return f"""## The emulated board

`upright run --plant emulated --rig belt --lockstep` from hanging, on seeds {SEEDS[0]} to {SEEDS[-1]}, with
120 s allowed. The edge rate is for both encoders at once, evenly spaced, for 2 s, while commands and samples
flow; it is tried in steps of 5,000. A real encoder's edges are uneven, so leave a margin.

{table(["", "Measured"], rows)}
"""
