"""The paper's learner on the default rig, whose motor sets a speed."""

import math
import statistics

import numpy as np

from controller.learning.paper import PaperSettings
from controller.protocol.messages import PERIOD_S
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.paper import HOLD_TICKS, Scrambled
from tests.benchmarks.sizing import scaled
from tests.harness import simulate

FIRST_SEED, MAX_TRIALS = 6300, 300
VARIANTS = {
    "Defaults": (20, {}, False),
    "Control: Actor's updates of random sign": (4, {}, True),
    "Without scaling to the rig": (2, {"scale_to_rig": False}, False),
}


def attempt(variant, seed):
    """The successful trial or infinity, and how often the duty changed sign in a second of it."""
    _, changes, scrambles = VARIANTS[variant]
    duties = []

    def observers(run):
        if scrambles:
            learner = run.controller.learner
            run.controller.learner = Scrambled.create(learner.settings, seed, limit_m=learner.limit_m)
        return [lambda inputs, command, report, _: duties.append(report.applied_duty)]

    limits = {"hold_ticks": HOLD_TICKS, "max_trials": MAX_TRIALS, "start": "upright"}
    settings = PaperSettings(**changes)
    run = simulate("belt", learner="paper", paper=settings, seed=seed, observers=observers, **limits)
    signs = np.sign([duty for duty in duties[-HOLD_TICKS:] if duty])
    reversals_per_s = np.count_nonzero(np.diff(signs)) / (HOLD_TICKS * PERIOD_S)
    return run.summary["trials"] if run.held else math.inf, reversals_per_s


def section(results):
    rows = []
    for name, attempts in results.items():
        median = statistics.median(trial for trial, _ in attempts)
        rates = [rate for trial, rate in attempts if math.isfinite(trial)]
        rows.append(
            [
                name,
                count(math.isfinite(trial) for trial, _ in attempts),
                f"{median:g}" if math.isfinite(median) else "none",
                f"{statistics.median(rates):.1f} ({max(rates):.1f})" if rates else "-",
            ]
        )
    return f"""## The paper's learner on `belt`

From upright, with {MAX_TRIALS} trials to hold the pole for {HOLD_TICKS:,} ticks.
The seeds run from {FIRST_SEED}; the settings were tuned on other seeds, and mostly on a separate simulator.
Reversals are over the successful trial: the median, and the most.

{table(["Learner", "Succeeded", "Median trial", "Reversals of the motor a second"], rows)}"""


def run():
    jobs = {
        name: [(name, FIRST_SEED + n) for n in range(scaled(runs))] for name, (runs, *_) in VARIANTS.items()
    }
    return section({name: parallel(attempt, each, name) for name, each in jobs.items()})
