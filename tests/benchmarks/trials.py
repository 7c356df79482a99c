"""Learning runs for the benchmarks, on seeds and random rigs that nothing was tuned on."""

import math
from statistics import median
from unittest import mock

from controller.model.tracker import Tracker
from controller.rig import load_rig
from tests.harness import simulate
from tests.random_rigs import imperfect_rig, random_rig

FIRST_SEED = 2400
HOLD_TICKS = 5000
DRAWN = {"random": random_rig, "imperfect": imperfect_rig}


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def rig_for(name, seed):
    return DRAWN[name](seed) if name in DRAWN else load_rig(name)


def label(name):
    return f"{name} rigs" if name in DRAWN else f"`{name}`"


def learn(rig, seed, options):
    """The summary of one run, with whether it held and whether it touched an end switch."""
    run = simulate(rig, seed=seed, **{"hold_ticks": HOLD_TICKS} | options)
    return run.summary | {"held": run.held, "touched": run.plant.world.touched_switch}


def refitting(is_on):
    """A context in which the tracker follows the rig as usual, or keeps the model that it began with."""
    return mock.patch.object(Tracker, "follow", Tracker.follow if is_on else lambda tracker: None)


def spread(results, key, scale=1.0, digits=2):
    """The median, and in brackets the worst, over the runs that held."""
    values = [result[key] * scale for result in results if result["held"]]
    return f"{median(values):.{digits}f} ({max(values):.{digits}f})" if values else "-"


def last_tick_down(run):
    return max((r.tick for r in run.reports if abs(r.measured.angle_rad) > math.radians(15)), default=0)
