"""`upright identify` on simulated rigs, whose true values are known, and the twins that it makes."""

import math
import tempfile
from pathlib import Path

import numpy as np

from controller.analysis.identification import findings, twin
from controller.analysis.identification.recorded_log import read_recording
from controller.errors import InputError
from controller.rig import GRAVITY_M_S2, parse_rig
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sizing import scaled
from tests.harness import simulate, vary
from tests.random_rigs import random_rig
from tests.recording.making import record

PLAIN_SEEDS, WORN_SEEDS = range(7600, 7600 + scaled(30)), range(7700, 7700 + scaled(10))
WEAR = {"motor_lag_s": 0.005, "backlash_m": 0.0005, "friction_ripple": 0.2, "extra_delay_ticks": 1}
RECORDED_TICKS = 2000
HOLD_TICKS = 1000
MOST_TICKS = 12000
TOLERANCE = 0.03


def true_values(physics):
    p = physics
    mass, drag = p.cart_mass_kg + p.pole_mass_kg, p.back_emf_n_s_per_m + p.cart_damping_n_s_per_m
    inertia = p.pole_inertia_kg_m2 + p.pole_mass_kg * p.pole_com_m**2
    return {
        "speed_per_command_m_s": p.max_force_n / drag,
        "dead_band": p.cart_friction_n / p.max_force_n,
        "time_constant_s": mass / drag,
        "pole_frequency_rad_s": math.sqrt(p.pole_mass_kg * p.pole_com_m * GRAVITY_M_S2 / inertia),
    }


def measure(seed, wear):
    """(true values, estimates, whether a policy from the twin held the original)"""
    original = vary(random_rig(seed), **wear)
    truth = true_values(original.physics)
    with tempfile.TemporaryDirectory() as folder:
        log, rig = read_recording(record(Path(folder), original, seed=seed, max_ticks=RECORDED_TICKS).path)
        estimates = dict.fromkeys(truth)
        try:
            found = findings.identify({"recording": log})
            estimates = found.estimates
            text = twin.with_physics(twin.rig_text(Path(folder, "twin.toml"), rig), twin.twin_physics(found))
        except InputError:
            return truth, estimates, False
    limits = {"hold_ticks": HOLD_TICKS, "max_ticks": MOST_TICKS}
    policy = simulate(parse_rig(text), seed=seed + 1, **limits).controller.proven_policy()
    return (
        truth,
        estimates,
        simulate(original, seed=seed + 2, policy=policy, freeze=True, **limits).held,
    )


def accuracy(results, key):
    pairs = [(truth[key], estimates[key]) for truth, estimates, _ in results if estimates[key]]
    errors = np.array(
        [abs(found.value - true) / (1 if key == "dead_band" else true) for true, found in pairs]
    )
    return [
        f"`{key}`",
        f"{len(pairs)} of {len(results)}",
        f"{np.median(errors):.2%}",
        f"{errors.max():.2%}",
        f"{(errors < TOLERANCE).sum()} of {len(results)}",
        count(abs(found.value - true) < 3 * found.error for true, found in pairs),
    ]


def run():
    groups = {
        "plain": parallel(measure, [(seed, {}) for seed in PLAIN_SEEDS], "plain rigs"),
        "worn": parallel(measure, [(seed, WEAR) for seed in WORN_SEEDS], "worn rigs"),
    }
    rows = [[name, *accuracy(results, key)] for name, results in groups.items() for key in results[0][0]]
    twins = [[name, count(held for *_, held in results)] for name, results in groups.items()]
    header = [
        "Rigs",
        "Quantity",
        "Reported",
        "Median error",
        "Worst",
        "Within 3%",
        "Within 3 standard errors",
    ]
    return f"""## Identification and twins

Each randomly drawn rig is recorded for the first {RECORDED_TICKS / 100:.0f} s of an ordinary run from
hanging, which is then identified. Worn rigs also have 5 ms of motor lag, a tick of delay, 0.5 mm of backlash
and 20% friction ripple. The dead band's error is a share of full duty.

{table(header, rows)}

A policy is then learned on the twin alone, and run frozen on the original. It must swing the pole up and
hold it for {HOLD_TICKS:,} ticks. A refused fit counts as a failure.

{table(["Rigs", "Held"], twins)}
"""
