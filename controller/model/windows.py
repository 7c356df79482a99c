"""Short stretches of a motion, and what the model predicts for them."""

import math
from typing import NamedTuple, Self

import numpy as np

from controller.codec import Array
from controller.model.dynamics import MANY, Four, Model
from controller.model.history import Motion
from controller.model.rows import PoorData
from controller.model.shooting import Problem, Unknown

MIN_SAMPLES = 6
SHORTEST_S = 0.15
MIN_WINDOWS, ENOUGH_WINDOWS, MAX_WINDOWS = 5, 7, 240
HELD_OUT_EVERY = 4
QUIET = 0.05
"""A window with less than this share of the lively ones' motion tells of little but stiction and counts."""
GENTLE = 0.25
LONGEST_STEP_S = 0.002
BEFORE_STEP = 0.35
"""The share of a window that comes before a step of the duty."""
SMALLEST_STEP = 0.01


class Windows(NamedTuple):
    motion: Motion
    indices: Array
    """Into the motion; one row a window."""

    @property
    def position_m(self) -> Array:
        return np.asarray(self.motion.position_m[self.indices])

    @property
    def angle_rad(self) -> Array:
        return np.asarray(self.motion.angle_rad[self.indices])

    def head(self, share: float) -> Self:
        return self._replace(indices=self.indices[:, : max(round(share * self.indices.shape[1]), 3)])

    def first_states(self) -> Array:
        """A rough state at the start of each window."""
        span = max(min(round(0.02 / self.motion.period_s), self.indices.shape[1] - 1), 1)
        parts = [
            (x[:, 0], (x[:, span] - x[:, 0]) / (span * self.motion.period_s))
            for x in (self.position_m, self.angle_rad)
        ]
        return np.column_stack([*parts[0], *parts[1]])

    def felt_duty(self, delay_s: float) -> Array:
        """The mean duty of each period, `delay_s` earlier. Before a run began, take its first duty."""
        motion, (whole, fraction) = self.motion, divmod(delay_s / self.motion.period_s, 1)
        firsts = np.flatnonzero(~motion.joined)
        run_first = firsts[np.searchsorted(firsts, self.indices[:, :1], side="right") - 1]
        late, later = (
            motion.duty[np.clip(self.indices[:, :-1] - int(whole) - back, run_first, self.indices[:, -1:])]
            for back in (0, 1)
        )
        return np.asarray(late + fraction * (later - late))

    def cart_acceleration(self) -> Array:
        """Of each period, as measured."""
        speeds = np.gradient(self.position_m, self.motion.period_s, axis=1, edge_order=2)
        return np.diff(speeds) / self.motion.period_s


def cuts(
    motion: Motion, seconds: float, signal: Array, at_steps: bool = False
) -> list[tuple[Windows, Windows]]:
    """Ways to take the windows in which `signal` moves most: some to fit, and some held out to test the fit.

    Where the motion is brief, one can make up the number with quiet windows, or cut shorter ones. Where
    much of it is gentle, and so at the mercy of backlash, one can leave that out.
    """
    ranked, shares = _rank(tiled(motion, seconds, at_steps).indices, signal)
    lively, bold = (shares > QUIET).sum(), (shares > GENTLE).sum()
    ways = [ranked[: max(lively, ENOUGH_WINDOWS)]]
    if bold < 0.8 * lively:
        ways.append(ranked[: max(bold, ENOUGH_WINDOWS)])
    if lively < ENOUGH_WINDOWS:
        while lively < ENOUGH_WINDOWS and seconds > SHORTEST_S:
            seconds = max(0.7 * seconds, SHORTEST_S)
            ranked, shares = _rank(tiled(motion, seconds, at_steps).indices, signal)
            lively = (shares > QUIET).sum()
        ways[1:] = [ranked[:lively]]
    if not (ways := [way for way in ways if len(way) >= MIN_WINDOWS]):
        window_s = ranked.shape[1] * motion.period_s
        raise PoorData(
            f"it moves for {lively * window_s:.1f} s of the log; "
            f"the fit needs {MIN_WINDOWS * window_s:.1f} s at the least, and is better with 10 s"
        )

    def split(indices: Array) -> tuple[Windows, Windows]:
        indices = indices[:: 1 + len(indices) // MAX_WINDOWS]  # evenly: the very liveliest are all alike
        held_out = np.arange(len(indices)) % HELD_OUT_EVERY == 2
        return Windows(motion, indices[~held_out]), Windows(motion, np.sort(indices[held_out], axis=0))

    return [split(way) for way in ways]


def tiled(motion: Motion, seconds: float, at_steps: bool = False) -> Windows:
    """Each run of the motion, cut into windows end to end.

    With `at_steps`, a window begins shortly before each step that ends a steady duty. Only those show how
    quickly the cart answers, and one at a window's edge is lost in its unknown starting speed.
    """
    length = max(round(seconds / motion.period_s), MIN_SAMPLES)
    firsts = np.flatnonzero(~motion.joined)
    if at_steps:
        changes = np.union1d(firsts, np.flatnonzero(np.abs(np.diff(motion.duty)) > SMALLEST_STEP) + 1)
        steps = changes[1:][(np.diff(changes) >= length) & motion.joined[changes[1:]]]
        firsts = np.union1d(firsts, steps - round(BEFORE_STEP * length))
    ends = [*firsts[1:], len(motion.joined)]
    starts = [np.arange(first, end - length + 1, length) for first, end in zip(firsts, ends, strict=True)]
    return Windows(motion, np.concatenate(starts)[:, None] + np.arange(length))


def _rank(indices: Array, signal: Array) -> tuple[Array, Array]:
    """The windows in which `signal` moves at all, liveliest first, and their motion as shares of the most."""
    moves = np.diff(signal[indices])
    usual_most = np.sort(np.abs(moves))[:, -3:-2]  # a jump or a spike is not motion
    liveliness = moves.clip(-usual_most, usual_most).cumsum(axis=1).std(axis=1)
    order = np.argsort(-liveliness, kind="stable")[: (liveliness > 1e-9).sum()]
    return indices[order], liveliness[order] / (liveliness[order[:3]].sum() / 3)


def predict(
    model: Model, state: Four, duties: Array, period_s: float, longest_step_s: float = LONGEST_STEP_S
) -> tuple[Array, Array]:
    """The position and the angle at each sample of each window, from `state` at the first."""
    steps = math.ceil(period_s / longest_step_s - 0.01)
    positions, angles = [state[0]], [state[2]]
    for duty in duties.T:
        for _ in range(steps):
            state = model.advance(state, duty, period_s / steps, MANY)
        positions.append(state[0])
        angles.append(state[2])
    return np.stack(positions, axis=-1), np.stack(angles, axis=-1)


def pole_unknowns(pole_per_m: float, upright_rad: float) -> list[Unknown]:
    """`pole_per_m`, `damping_per_s` and what the angle reads upright, from guesses at the first and last."""
    return [
        Unknown(pole_per_m, pole_per_m, 1e-3, 500),
        Unknown(0.05, 2, 0, 50),
        Unknown(upright_rad, 0.5, -math.tau, math.tau),
    ]


def pole_problem(windows: Windows, longest_step_s: float = LONGEST_STEP_S) -> Problem:
    """The pole on the cart's measured path. A fourth unknown, if there is one, scales that path."""
    accelerations = windows.cart_acceleration()

    def simulate(values: Array, starts: Array) -> Array:
        pole_per_m, damping_per_s, upright_rad, *scale = values
        # A cart without drag or friction accelerates just as it is told to, times its gain.
        model = Model(0, math.prod(scale), 0, 0, 0, pole_per_m, damping_per_s)
        rest = np.zeros(starts.shape[:-1])
        state = rest, rest, starts[..., 0] - upright_rad, starts[..., 1]
        _, angle_rad = predict(model, state, accelerations, windows.motion.period_s, longest_step_s)
        return np.asarray(angle_rad + upright_rad)

    return Problem(simulate, windows.angle_rad, windows.first_states()[:, 2:])
