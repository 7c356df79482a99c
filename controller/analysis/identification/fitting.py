"""Fits the model to a log: first the pole, to the cart's measured motion, and then the cart.

The regressions that a run uses give the first guess. Shooting then refines it on the same model, and a
prediction of windows that it never saw decides whether the fit is believed.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from controller.analysis.identification.log import AngleZero
from controller.codec import Array
from controller.model import fit as regression
from controller.model.dynamics import MAX_COUPLING, Model
from controller.model.history import Motion
from controller.model.rows import PoorData, Rows
from controller.model.shooting import (
    Problem,
    Solution,
    Unknown,
    best_guess,
    fit_starts,
    guessing,
    is_pinned,
    settle,
    shoot,
)
from controller.model.windows import (
    LONGEST_STEP_S,
    QUIET,
    Windows,
    cuts,
    pole_problem,
    pole_unknowns,
    predict,
    tiled,
)
from controller.rig import GRAVITY_M_S2

CART_WINDOW_S = 0.5
POLE_WINDOW_RAD = 3.0
LONGEST_POLE_WINDOW_S = 1.0
"""An upright pole's errors grow by e for each radian of its phase, so its windows must be short."""
HEAD = 0.25
"""The share of a held-out window from which its starting state is taken."""
MAX_MISFIT = 0.2
MISFIT_SHARE = 0.5
"""What the model lacks biases every window alike, and so shows in no scatter. It does show in the misfit."""
ANGLE_WEIGHT = 0.2
"""In the cart's fit, the angle is there only to pin the pole's state."""
MIN_DUTY_SPREAD = 0.15
GUESS_SAMPLES = 50_000
LONGEST_DELAY_S, DELAY_SPREAD_S = 0.2, 0.08
EARLIEST_PERIODS = 1.5
"""Some programs log a command at the end of the period in which it acted, which is a delay of -1."""
QUICK_S, LATE_S = 0.05, 0.1
"""A time constant and a delay to start from, besides the regression's guess."""
ROUGH_STEP_S = 0.01
"""Fine enough to choose among guesses."""


class HeldOutTest(NamedTuple):
    """Held-out windows, one a row."""

    measured: Array
    predicted: Array
    period_s: float

    @property
    def misfit(self) -> float:
        """The rms error of the prediction, as a share of the rms motion, in the median window."""
        errors = np.linalg.norm(self.predicted - self.measured, axis=1)
        motions = np.linalg.norm(self.measured - self.measured[:, :1], axis=1)
        order = np.argsort(errors / motions)
        middle = order[
            np.searchsorted(np.cumsum(motions[order]), motions.sum() / 2)
        ]  # lively ones count more
        return float(np.nan_to_num(errors[middle] / motions[middle], nan=1e3))


class Predictor(NamedTuple):
    """A fitted model, and the windows that it was fitted to."""

    problem: Callable[[Windows], Problem]
    values: Array
    fitted: Windows

    def test(self, windows: Windows) -> HeldOutTest:
        unseen, length = self.problem(windows), windows.indices.shape[1]
        predicted = unseen.simulate(self.values, fit_starts(self.problem(windows.head(HEAD)), self.values))
        return HeldOutTest(unseen.measured[:, :length], predicted[:, :length], windows.motion.period_s)

    def misfits(self, ends: Array) -> Array:
        """For each of the logs that end at these samples of the motion. NaN if it has no lively window."""
        motion = self.fitted.motion
        windows = tiled(motion, self.fitted.indices.shape[1] * motion.period_s)
        measured, predicted, period_s = self.test(windows)
        moves = measured.std(axis=1)
        lively = moves > QUIET * np.sort(moves)[-3:].mean()
        owners = np.searchsorted(ends, windows.indices[:, 0], side="right")
        return np.array(
            [
                HeldOutTest(measured[rows], predicted[rows], period_s).misfit if rows.any() else math.nan
                for rows in (lively & (owners == log) for log in range(len(ends)))
            ]
        )


class PoleFit(NamedTuple):
    solution: Solution
    """Of `pole_per_m`, `damping_per_s` and what the angle reads upright."""
    test: HeldOutTest
    motion: Motion
    """With the angle zero upright, and positive towards positive x."""
    zero: AngleZero
    reversed: bool
    predictor: Predictor


class CartFit(NamedTuple):
    solution: Solution
    """Of the drag, gain, friction, bias, delay in seconds and, if there was a pole, its reaction."""
    test: HeldOutTest
    reversed: bool
    varied: bool
    """Whether it moved under duties of several sizes. Under one, more force looks like less friction."""
    with_pole: bool
    predictor: Predictor


def fit_pole(motion: Motion, stated_zero: AngleZero | None) -> PoleFit:
    """Raises PoorData, with the cause."""
    if not np.diff(motion.angle_rad)[motion.joined[1:]].any():
        raise PoorData("its angle never changes; check the pole's encoder")
    sign, upright_rad, pole_per_m = _orient_pole(motion)
    motion = motion._replace(angle_rad=sign * motion.angle_rad)
    seconds = min(POLE_WINDOW_RAD / math.sqrt(pole_per_m * GRAVITY_M_S2), LONGEST_POLE_WINDOW_S)
    ways = cuts(motion, seconds, motion.angle_rad)
    guess = pole_unknowns(pole_per_m, upright_rad)
    remedy = "check the scales of angle and position, and log the cart if it moved"
    solution, test, predictor = _solve(pole_problem, lambda _: guess, ways, 0, "a free pole", remedy)
    upright_rad = solution.values[2]
    zero: AngleZero = "upright" if math.cos(upright_rad) > 0 else "hanging"
    if stated_zero not in (None, zero):
        raise PoorData(
            f"its pole moves as if its angle were zero {zero}, not {stated_zero}; check --angle-zero"
        )
    motion = motion._replace(angle_rad=motion.angle_rad - upright_rad)
    return PoleFit(solution, test, motion, zero, sign < 0, predictor)


def _orient_pole(motion: Motion) -> tuple[int, float, float]:
    """A first guess at the angle's direction, what it reads upright once directed, and `pole_per_m`."""
    part, guesses = _liveliest(motion, motion.angle_rad), []
    for sign in (1, -1):
        rows = Rows(part._replace(angle_rad=sign * part.angle_rad))
        for upright_rad in np.arange(4) * math.pi / 4:
            fit = regression.fit_pole(rows, upright_rad)
            # Half a turn in the zero flips the constant's sign. With a still cart, both directions fit.
            pole_per_m, doubt = float(fit.values[0]), fit.unexplained * (1 if sign > 0 else 1.05)
            guesses.append(
                (doubt, sign, upright_rad - math.pi * (pole_per_m < 0), max(abs(pole_per_m), 0.01))
            )
    return min(guesses)[1:]


def fit_cart(motion: Motion, pole: PoleFit | None, strict: bool = True) -> CartFit:
    """Without a pole, its pull is left out. Raises PoorData, with the cause; for a misfit, if `strict`."""
    if not motion.duty.any():
        raise PoorData("its command is always zero; log the cart under drive")
    if not np.diff(motion.position_m)[motion.joined[1:]].any():
        raise PoorData("its position never changes; check the motor's supply and the cart's encoder")
    pole_per_m, damping_per_s, _ = pole.solution.values if pole else (0.0, 0.0, 0.0)
    motion = pole.motion if pole else motion._replace(angle_rad=np.zeros(len(motion.duty)))
    lever_m = ANGLE_WEIGHT / pole_per_m if pole else 0.0
    seconds = min(CART_WINDOW_S, POLE_WINDOW_RAD / math.sqrt(pole_per_m * GRAVITY_M_S2 + 1e-9))
    drag, gain, friction = _guess_cart(motion, pole_per_m)
    if is_reversed := gain < 0:
        motion, gain = motion._replace(duty=-motion.duty), -gain

    def problem(windows: Windows, step_s: float = LONGEST_STEP_S) -> Problem:
        def simulate(values: Array, starts: Array) -> Array:
            drag, gain, friction, bias, delay_s, *reaction = values
            model = Model(drag, gain, friction, bias, sum(reaction), pole_per_m, damping_per_s)
            state = starts[..., 0], starts[..., 1], starts[..., 2], starts[..., 3]
            position_m, angle_rad = predict(model, state, windows.felt_duty(delay_s), motion.period_s, step_s)
            return np.concatenate([position_m, lever_m * angle_rad], axis=-1)

        return Problem(
            simulate, np.hstack([windows.position_m, lever_m * windows.angle_rad]), windows.first_states()
        )

    def unknowns(quicker: float, delay_s: float) -> list[Unknown]:
        """`quicker` shortens the time constant, and keeps the steady speeds."""
        force = quicker * gain
        reaction = (
            [Unknown(0.05 / pole_per_m, 0.3 / pole_per_m, 0, MAX_COUPLING / pole_per_m)] if pole else []
        )
        return [
            Unknown(quicker * drag, 3 * quicker * drag + 10, 0, 1000),
            Unknown(force, 3 * force, 1e-4, 1e4),
            Unknown(min(quicker * friction, 0.2 * force), force, 0, 1e4),
            Unknown(0, 0.1 * force, -1e4, 1e4),
            Unknown(delay_s, DELAY_SPREAD_S, -EARLIEST_PERIODS * motion.period_s, LONGEST_DELAY_S),
            *reaction,
        ]

    def guess(windows: Windows) -> list[Unknown]:
        # A cart without drag coasts through any steady window, so a stray one pulls a free fit that way.
        rough = problem(windows, ROUGH_STEP_S)
        quick = settle(rough, unknowns(1 / (QUICK_S * max(drag, 1)), 0), held=0)
        late = unknowns(1 / (QUICK_S * max(drag, 1)), LATE_S)
        return best_guess(rough, [unknowns(1, 0), quick, late])

    remedy = f"check that the command is the motor's signed duty, and acts within {LONGEST_DELAY_S:g} s"
    ways = cuts(motion, seconds, motion.position_m, at_steps=True)
    solution, test, predictor = _solve(
        problem, guess, ways, 1, "a cart driven by its command", remedy, strict
    )
    varied = is_varied(predictor.fitted.felt_duty(0.0)[np.diff(predictor.fitted.position_m) != 0])
    return CartFit(solution, test, is_reversed, varied, pole is not None, predictor)


def is_varied(duties: Array) -> bool:
    sizes = np.abs(duties)
    return bool(sizes.size and sizes.std() > MIN_DUTY_SPREAD * sizes.mean())


def _solve(
    problem: Callable[[Windows], Problem],
    guess: Callable[[Windows], list[Unknown]],
    ways: list[tuple[Windows, Windows]],
    chief: int,
    what: str,
    remedy: str,
    strict: bool = True,
) -> tuple[Solution, HeldOutTest, Predictor]:
    """Fit and test each way to cut the motion, and keep the one that is surest of the `chief` unknown."""
    results = []
    for fitted, held_out in ways:
        solution = shoot(problem(fitted), unknowns := guess(fitted))
        if is_pinned(unknowns, solution.values):
            continue
        test = Predictor(problem, solution.values, fitted).test(held_out)
        doubt = (
            solution.covariance[chief, chief] / solution.values[chief] ** 2
            + (MISFIT_SHARE * test.misfit) ** 2
        )
        results.append((doubt, (solution, test, unknowns, fitted, held_out)))
    if not results:
        raise PoorData(f"it does not move like {what}: every fit ends with a value at its bound; {remedy}")
    solution, test, unknowns, fitted, held_out = min(results, key=lambda result: result[0])[1]
    if strict and test.misfit > MAX_MISFIT:
        raise PoorData(
            f"it does not move like {what}: on data that was not fitted, the prediction is off by "
            f"{min(test.misfit, 9.99):.0%} of the motion, and the limit is {MAX_MISFIT:.0%}; {remedy}"
        )
    # Once the test is passed, the held-out windows count too: a short log has few steps to spare.
    every = fitted._replace(indices=np.vstack([fitted.indices, held_out.indices]))
    final = shoot(problem(every), guessing(unknowns, solution.values))
    agrees = (final.values[chief] - solution.values[chief]) ** 2 < solution.covariance[chief, chief]
    surer = final.covariance[chief, chief] < solution.covariance[chief, chief]
    if agrees and surer and not is_pinned(unknowns, final.values):
        solution = final
    return solution, test, Predictor(problem, solution.values, every)


def _guess_cart(motion: Motion, pole_per_m: float) -> tuple[float, float, float]:
    """Drag, gain and friction. The gain is negative for a motor that is wired backwards."""
    rows = Rows(_liveliest(motion, motion.position_m))
    fit = regression.fit_cart(rows, pole_per_m, 0.0, 0.0, reaction_m=0.0)
    drag, gain, friction = fit.values[:3].tolist()
    if fit.unexplained < 0.5 and abs(gain) > 3 * fit.error(1):
        return drag, gain, friction
    # Long steady steps have too little acceleration to regress on, but their speeds tell gain over drag.
    duty, drag = rows.motion.duty[1:-1], 10.0
    speed, duty = rows.smooth(rows.speed, duty).T
    return drag, drag * float(speed @ duty / (duty @ duty + 1e-12)) or 1.0, 0.0


def _liveliest(motion: Motion, signal: Array) -> Motion:
    """A sample of the seconds in which `signal` moves much, so that a long rest cannot drown them."""
    length = round(1 / motion.period_s)
    blocks = np.arange(len(signal)) // length
    travel = np.bincount(blocks, np.abs(np.diff(signal, prepend=signal[0])) * motion.joined)
    lively = np.flatnonzero(travel >= 0.1 * np.sort(travel)[-3:][0])
    keep = np.isin(blocks, lively[:: 1 + len(lively) * length // GUESS_SAMPLES])
    joined = motion.joined & np.roll(keep, 1)
    return Motion(
        motion.position_m[keep], motion.angle_rad[keep], motion.duty[keep], joined[keep], motion.period_s
    )
