"""The swing-up Actor and Critic: normalised Gaussian networks with a unit at each node of a grid.

The axes are the cart's position and speed, the pole's angle, and its momentum θ' + pole x' cos θ, which
unlike θ' does not jump when the cart does. Along each axis the two nearest units share a state, and the
rest are too far to count. The Critic is trained by value iteration on the model, and each of the Actor's
weights is the duty that the Critic prefers at that unit's centre.
"""

import itertools
import math
from typing import Any

import numpy as np
from msgspec import Struct
from scipy import sparse

from controller.codec import Array
from controller.model.dynamics import MANY, Four, Model, clip
from controller.model.work import Work
from controller.rig import Rig

SPEEDS, ANGLES, MOMENTA, POSITIONS = SHAPE = (5, 48, 45, 15)
SHARPNESS = 5.5
"""(spacing / width)² of the units."""
TOP_MOMENTUM = 2.75
"""In units of the pole's frequency. A pole that falls from upright reaches 2."""
STEP_RAD = 0.25
"""How far a small swing's phase moves in one imagined step."""
SUBSTEPS = 3
EFFORTS = (-1.0, -0.45, 0.0, 0.45, 1.0)
SWEEPS = 56
DISCOUNT = 0.985
MAX_SHIFT = 2
BLOCKS = 4
HANGING_STILL = -1.97
SPEED_SHARE = 0.8

ROWS = SPEEDS * ANGLES * MOMENTA


class Swing(Struct, frozen=True):
    span_m: float
    top_speed_m_s: float
    model: Model
    """The one it was trained on."""
    actor: Array
    critic: Array

    def __post_init__(self) -> None:
        if self.actor.ndim != 4 or min(self.actor.shape) < 2 or self.critic.shape != self.actor.shape:
            raise ValueError("the swing-up networks' arrays do not fit together")
        if not (self.span_m > 0 and self.top_speed_m_s > 0):
            raise ValueError("the swing-up grid has no extent")

    def duty(self, state: Four) -> float:
        # From hanging still either way is as good, and the two sides would cancel: the nearest decides.
        return self._output(self.actor, state, nearest=self.model.energy(state) < HANGING_STILL)

    def value(self, state: Four) -> float:
        return self._output(self.critic, state, nearest=False)

    def _output(self, weights: Array, state: Four, nearest: bool) -> float:
        places = _places(self.model, state, self.top_speed_m_s, weights.shape)
        places.append(((state[0] / self.span_m + 1) / 2 * (weights.shape[3] - 1), weights.shape[3], False))
        corners = [(0, 1.0)]
        for place, size, wraps in places:
            place = float(place) if wraps else clip(float(place), 0, size - 1)
            below = math.floor(place) if wraps else min(int(place), size - 2)
            share = round(place - below) if nearest else _share(place - below)
            sides = (below % size, 1 - share), ((below + 1) % size, share)
            corners = [
                (index * size + step, so_far * part) for index, so_far in corners for step, part in sides
            ]
        return float(sum(weights.item(index) * share for index, share in corners))


def _places(
    model: Model, state: Four, top_speed_m_s: float, shape: tuple[int, ...]
) -> list[tuple[Any, int, bool]]:
    """Along the axes of speed, angle and momentum: the state's place, the size, and whether it wraps."""
    _, speed, angle, rate = state
    momentum = (rate + model.pole_per_m * speed * np.cos(angle)) / model.pole_frequency_rad_s
    return [
        ((speed / top_speed_m_s + 1) / 2 * (shape[0] - 1), shape[0], False),
        (angle / math.tau % 1 * shape[1] - 0.5, shape[1], True),
        ((momentum / TOP_MOMENTUM + 1) / 2 * (shape[2] - 1), shape[2], False),
    ]


def _share(fraction: Any) -> Any:
    """Of two neighbouring Gaussian units, the farther-along one's part of their summed activation."""
    return 1 / (1 + math.e ** (SHARPNESS * (0.5 - fraction)))


def train(model: Model, rig: Rig, fence_m: float) -> Work[Swing]:
    """Value iteration. The rig is mirror-symmetric, so half of the grid is computed and then reflected."""
    limit_m = rig.position_limit_m
    frequency, span_m = model.pole_frequency_rad_s, min(limit_m, fence_m, 2.5 / model.pole_per_m)
    top_speed_m_s, duties = _repertoire(model, rig, span_m, fence_m)
    speed, angle, momentum = (
        axis.ravel()[: ROWS // 2]
        for axis in np.meshgrid(
            np.linspace(-top_speed_m_s, top_speed_m_s, SPEEDS),
            (np.arange(ANGLES) + 0.5) * math.tau / ANGLES,
            np.linspace(-TOP_MOMENTUM, TOP_MOMENTUM, MOMENTA) * frequency,
            indexing="ij",
        )
    )
    rate = momentum - model.pole_per_m * speed * np.cos(angle)
    moves, costs = [], []
    for block, duty in itertools.product(np.array_split(np.arange(ROWS // 2), BLOCKS), duties):
        state = (np.zeros(len(block)), speed[block], angle[block], rate[block])
        for _ in range(SUBSTEPS):
            state = model.advance(state, duty, STEP_RAD / frequency / SUBSTEPS, MANY)
        costs.append(_cost(model, state, duty / duties[-1], span_m, limit_m, fence_m, top_speed_m_s))
        moves.append(_transition(model, state, span_m, top_speed_m_s))
        yield 0.0

    by_duty = np.empty((len(duties), ROWS // 2, POSITIONS), dtype=np.float32)
    options = [each for block in np.array_split(by_duty, BLOCKS, axis=1) for each in block]
    shifted = np.empty((2 * MAX_SHIFT + 1, ROWS, POSITIONS), dtype=np.float32)
    for fresh in shifted, by_duty:
        fresh.fill(0)  # the first touch of new memory is slow, so it has slices of its own
        yield 0.0
    to_go = shifted[MAX_SHIFT]
    half = to_go[: ROWS // 2]
    for sweep in range(SWEEPS):
        _shift(shifted)
        for index, (move, cost, option) in enumerate(zip(moves, costs, options, strict=True), 1):
            np.add(cost, move @ shifted.reshape(-1, POSITIONS), out=option)
            if index == len(moves) // 2:
                yield sweep / SWEEPS
        by_duty.min(axis=0, out=half)
        to_go[ROWS // 2 :] = half[::-1, ::-1]
        yield sweep / SWEEPS
    best = np.empty_like(half)
    for duty, option in reversed(list(zip(duties, by_duty, strict=True))):
        np.copyto(best, duty, where=option == half)
    yield 1.0
    actor, critic = np.concatenate([best, -best[::-1, ::-1]]), -to_go
    yield 1.0
    del moves, costs  # to free memory is slow too, and the last slice's tick also records the networks
    yield 1.0
    del by_duty, options, option, fresh, shifted, to_go, half
    yield 1.0
    return Swing(span_m, top_speed_m_s, model, actor.reshape(SHAPE), critic.reshape(SHAPE))


def _shift(copies: Array) -> None:
    """Make each copy the middle one, moved along the last axis by its distance from the middle."""
    middle = copies[MAX_SHIFT]
    for by in range(1, MAX_SHIFT + 1):
        ahead, behind = copies[MAX_SHIFT + by], copies[MAX_SHIFT - by]
        ahead.ravel()[:-by], behind.ravel()[by:] = middle.ravel()[by:], middle.ravel()[:-by]
        for edge in range(by):
            ahead[:, -1 - edge], behind[:, edge] = middle[:, -1], middle[:, 0]


def _repertoire(model: Model, rig: Rig, span_m: float, fence_m: float) -> tuple[float, list[float]]:
    """The top speed worth planning for, and the duties to choose from. A strong motor is not used in full."""
    frequency, duty_limit = model.pole_frequency_rad_s, rig.limits.duty
    stoppable_m_s = model.stoppable_m_s(0.9 * fence_m, fence_m)
    useful_m_s = min(1.1 * span_m * frequency, stoppable_m_s, SPEED_SHARE * rig.speed_limit_m_s)
    spare = max(duty_limit - model.dead_band, 0.01)
    spare = min(spare, useful_m_s * math.hypot(model.drag_per_s, 2 * frequency) / model.gain_m_s2)
    top_speed_m_s = min(useful_m_s, 1.1 * spare * model.gain_m_s2 / (model.drag_per_s + 1e-9))
    duties = [clip(spare * e + model.dead_band * float(np.sign(e)), -duty_limit, duty_limit) for e in EFFORTS]
    return top_speed_m_s, duties


def _cost(
    model: Model,
    after: Four,
    effort: float,
    span_m: float,
    limit_m: float,
    fence_m: float,
    top_speed_m_s: float,
) -> Array:
    """Of arriving in `after`, whose position is relative, from each of the grid's positions."""
    start_m = np.linspace(-span_m, span_m, POSITIONS)
    centre_m, sway_m = model.braked(after, fence_m, MANY)
    position_m = np.abs(start_m + after[0][:, None])
    reach_m = np.abs(start_m + centre_m[:, None]) + sway_m[:, None]
    nearness = np.maximum(reach_m / fence_m, position_m / min(limit_m, span_m))
    height = (1 - np.cos(after[2])) / 2
    pole = np.abs(model.energy(after, MANY)) + height + 1 - np.exp(-20 * height)
    pole += 5 * np.maximum(np.abs(after[1]) / top_speed_m_s - 1, 0)
    cart = 0.2 * (position_m / span_m) ** 2 + 300 * np.maximum(nearness - 0.85, 0) ** 2
    cost: Array = (pole[:, None] + cart + 0.02 * effort**2).astype(np.float32)
    return cost


def _transition(model: Model, after: Four, span_m: float, top_speed_m_s: float) -> Any:
    """Each arrival's discounted shares of the Critic's units.

    Motion does not depend on position, so a row serves all positions at once: its columns index copies of
    the Critic shifted along that axis.
    """
    shift = after[0] / (2 * span_m) * (POSITIONS - 1) + MAX_SHIFT, 2 * MAX_SHIFT + 1, False
    places, count = [shift, *_places(model, after, top_speed_m_s, SHAPE)], len(after[0])
    columns, shares = np.zeros((1, count), dtype=np.int32), np.full((1, count), DISCOUNT, dtype=np.float32)
    for place, size, wraps in places:
        below = np.floor(place if wraps else np.clip(place, 0, size - 2)).astype(np.int32)
        share = _share(np.clip(place - below, -1, 2)).astype(np.float32)
        columns = np.concatenate([columns * size + below % size, columns * size + (below + 1) % size])
        shares = np.concatenate([shares * (1 - share), shares * share])
    starts = np.arange(count + 1, dtype=np.int32) * len(columns)
    return sparse.csr_array(
        (shares.T.ravel(), columns.T.ravel(), starts), shape=(count, (2 * MAX_SHIFT + 1) * ROWS)
    )
