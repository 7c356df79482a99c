"""How well the default learner balances, against an LQR from python-control that is told the physics."""

import math

import numpy as np
from msgspec.structs import replace

from controller.control.signals import Mode
from controller.learning.balance import cost_for
from controller.learning.learner import Lesson
from controller.model.dynamics import Model
from controller.protocol.messages import PERIOD_S
from controller.rig import GRAVITY_M_S2, load_rig
from tests.benchmarks.common import parallel, table
from tests.harness import simulate, vary
from tests.random_rigs import random_rig

BUILT_IN = ["belt", "light", "short-track", "rod"]
RANDOM_SEEDS = range(7800, 7804)
SEED = 7800
STARTS = 8
"""Sticking makes the cost of a single run scatter by a tenth, for either controller."""
TAP_RAD = 0.03
"""A tap adds this times the pole's frequency to its rate."""
TAPS_AT_S = [5, 9, 13, 17, 21]
"""The first 1.6 s go to the probe that confirms the policy."""
LARGEST_TAP_RAD = 0.8


def true_model(physics):
    p = physics
    mass, moment = p.cart_mass_kg + p.pole_mass_kg, p.pole_mass_kg * p.pole_com_m
    inertia = p.pole_inertia_kg_m2 + moment * p.pole_com_m
    drag = p.back_emf_n_s_per_m + p.cart_damping_n_s_per_m
    cart = [drag / mass, p.max_force_n / mass, p.cart_friction_n / mass, 0.0, moment / mass]
    return Model(*cart, moment / inertia, p.pivot_damping_n_m_s / inertia, 0.5 * (p.integrator == "euler"))


class Regulator:
    """It acts on the product's estimate of the state, which the policy that it runs with makes a true one."""

    wants_estimate = True

    def __init__(self, model, cost):
        import control

        masses = np.array([[1, model.reaction_m], [model.pole_per_m, 1]])
        forces = [
            [0, -model.drag_per_s, 0, 0, model.gain_m_s2],
            [0, 0, model.pole_per_m * GRAVITY_M_S2, -model.damping_per_s, 0],
        ]
        cart, pole = np.linalg.solve(masses, forces)
        rates = np.array([[0, 1, 0, 0, 0], cart, [0, 0, 0, 1, 0], pole])
        system = control.c2d(control.ss(rates[:, :4], rates[:, 4:], np.eye(4), 0), PERIOD_S)
        weights = np.diag([cost.position_m**-2, 0, cost.angle_rad**-2, 0])
        self.model = model
        self.gains = control.dlqr(system, weights, cost.effort**-2)[0][0]

    def begin_trial(self):
        pass

    def act(self, state, learning):
        return self.model.duty_for(-float(self.gains @ state), state.speed_m_s)

    def learn(self, transition, learning):
        return Lesson()


def trial(rig, policy, regulator, seconds, taps=(), seed=SEED):
    """The true position, speed, angle and duty of each tick, or None if the pole fell."""
    model, rows = true_model(rig.physics), []
    impulse_per_rad = model.pole_frequency_rad_s * rig.physics.pole_mass_kg / model.pole_per_m
    events = [{"at_s": at_s, "push_n_s": size_rad * impulse_per_rad} for at_s, size_rad in taps]

    def watch(run):
        body = run.plant.world.body

        def note(inputs, command, report, latency_ns):
            if report.mode is Mode.BALANCING:
                angle_rad = math.remainder(body.angle_rad, math.tau)
                rows.append((body.position_m, body.speed_m_s, angle_rad, report.applied_duty))

        return [note]

    options = {"start": "upright", "seed": seed, "freeze": True, "max_trials": 1, "observers": watch}
    run = simulate(vary(rig, events), policy=policy, own=regulator, hold_ticks=seconds * 100, **options)
    return np.array(rows) if run.held else None


def judge(rig, policy, regulator):
    """(mean cost under taps, rms angle in degrees, rms position in mm, largest tap in rad/s, falls)"""
    model = true_model(rig.physics)
    taps = [(at_s, TAP_RAD * (-1) ** index) for index, at_s in enumerate(TAPS_AT_S)]
    tapped = [trial(rig, policy, regulator, 23, taps, SEED + start) for start in range(STARTS)]
    quiet = trial(rig, policy, regulator, 30)
    stood = [rows for rows in tapped if rows is not None]
    if quiet is None or not stood:
        return (math.nan,) * 5
    position, speed, angle, duty = np.concatenate(stood).T
    effort = np.where(speed != 0, duty - model.dead_band * np.sign(speed), 0.0)
    cost = cost_for(model, rig.position_limit_m)((position, speed, angle, None), effort).mean()
    position_m, _, angle_rad, _ = np.sqrt((quiet[1000:] ** 2).mean(axis=0))
    low, high = 0.0, LARGEST_TAP_RAD
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (
            (low, middle) if trial(rig, policy, regulator, 9, [(5, middle)]) is None else (middle, high)
        )
    largest_rad_s = low * model.pole_frequency_rad_s
    return cost, math.degrees(angle_rad), position_m * 1000, largest_rad_s, STARTS - len(stood)


def compare(rig):
    policy = simulate(rig, seed=SEED, hold_ticks=3000, max_ticks=15000).controller.proven_policy()
    model = true_model(rig.physics)
    told = replace(policy, model=model)
    return judge(rig, policy, None), judge(rig, told, Regulator(model, cost_for(model, rig.position_limit_m)))


def run():
    rigs = [*map(load_rig, BUILT_IN), *map(random_rig, RANDOM_SEEDS)]
    results = parallel(compare, [(rig,) for rig in rigs], "LQR")
    rows = [
        [
            f"`{rig.name}`",
            f"{ours[0] / theirs[0]:.2f}",
            *(f"{ours[i]:.{digits}f} / {theirs[i]:.{digits}f}" for i, digits in ((1, 3), (2, 1), (3, 2))),
            f"{ours[4]} / {theirs[4]}",
        ]
        for rig, (ours, theirs) in zip(rigs, results, strict=True)
    ]
    header = [
        "Rig",
        "Cost, ours over LQR's",
        "Rms angle, °",
        "Rms position, mm",
        "Largest tap survived, rad/s",
        "Runs that fell",
    ]
    return f"""## Control quality, against an LQR

The default learner's policy, frozen after it has held for 30 s, against python-control's `dlqr`. The LQR has
the true physics and the same encoders, and is lent our estimator, delay prediction and friction
compensation, all with the true values. Both minimise the learner's quadratic cost, which is measured on the
plant's true state over {STARTS} runs of 23 s with five taps each, leaving out any that fell.
Steadiness is over 20 s without taps.
Pairs are ours / LQR's.

{table(header, rows)}
"""
