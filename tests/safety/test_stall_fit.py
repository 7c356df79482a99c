"""A pole of 0.25 m swings from a cart that follows its steps, unless it stalls."""

import itertools
import math

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from controller.model.history import History
from controller.safety.stall_fit import SPAN_TICKS, fit_stalls, shapes, span_of
from tests.safety.scripts import both_ways, make_model

MODEL = make_model(friction=0.0, damping=0.2)


def stepped(stall=(), push=(), way=1, ticks=60, pivot_rad=0.0, unseen=()):
    """The history. `stall` has the ticks in which the motor stalls, and `push` those pushed by 0.01 m/s."""
    history, counted_m, angle, rate, speed = History(), 0.1, 2.5, -3.0, way * 0.2
    for tick in range(ticks):
        history.add(counted_m, angle * (tick not in unseen), 0.0, tick not in unseen)
        steps_m_s = way * (0.2 + 0.5 * math.sin(tick / 12))
        last, speed = speed, steps_m_s
        if tick in stall:
            speed = way * (0.2 + 0.5 * math.sin((stall[0] - 1) / 12)) * 0.7 ** (tick - stall[0] + 1)
        pull = 0.098 * (math.sin(angle) - pivot_rad * math.copysign(1, rate)) - 0.01 * (tick in push)
        rate += 4 * (pull - (speed - last) * math.cos(angle)) - 0.2 * rate * 0.01
        angle, counted_m = angle + rate * 0.01, counted_m + steps_m_s * 0.01
    return history


def unexplained(history, model=MODEL, zero_rad=0.0):
    return shapes(history.latest(), model, zero_rad, 0.0)[3]


def test_a_sound_count_leaves_nothing_unexplained_even_across_a_gap_in_the_angle():
    assert unexplained(stepped()) == approx(np.zeros(58), abs=1e-12)
    assert unexplained(stepped(unseen=(20, 21))) == approx(np.zeros(56), abs=2e-4)


@both_ways
def test_a_stall_and_a_push_leave_their_shapes(way):
    _, stalls, _, left = shapes(stepped(stall=range(21, 60), way=way).latest(), MODEL, 0.0, 0.0)
    assert left == approx(stalls[10], abs=1e-12) and abs(left).max() > 0.01
    _, _, pushes, left = shapes(stepped(push=range(21, 29), way=way).latest(), MODEL, 0.0, 0.0)
    assert left == approx(0.01 * (pushes[10] - pushes[14]), abs=1e-12)


def test_each_doubt_is_what_that_error_of_the_model_would_leave():
    history, ticks = stepped(), np.arange(2, 60)
    zero, gravity, cart, both, damping, sticking, lag, *others = shapes(history.latest(), MODEL, 0.0, 0.01)[0]
    assert unexplained(history, zero_rad=-1e-6) * 0.012e6 == approx(zero, rel=1e-4)
    assert -unexplained(history, replace(MODEL, damping_per_s=0.3)) == approx(damping)
    wrong = unexplained(history, replace(MODEL, pole_per_m=8.0))
    assert 2 * wrong == approx(gravity / 0.01 - cart / 0.015) == both / 0.04
    sticky = shapes(stepped(pivot_rad=0.003).latest(), MODEL, 0.0, 0.0)
    assert sticky[3] == approx(sticky[0][5]) and sticking.any()
    shifted = np.gradient(cart / 0.015)
    assert np.diff(lag / 0.3, 2)[2:-2] == approx(np.diff(shifted, 2)[2:-2])
    angle = history.latest().angle_rad[2:]
    assert np.array(others) == approx(
        np.array([ticks**0, ticks, 0.0075 * np.sin(angle), 0.0075 * np.cos(angle)])
    )


@pytest.mark.parametrize(
    "harm", [{"stall": range(21, 41)}, {"push": range(11, 40)}, {"push": [5, 6, *range(31, 47)]}]
)
def test_the_fits_are_those_of_trying_each_start_and_end_in_turn(harm):
    motion, noise_m = stepped(**harm).latest(), 0.002
    doubts, stalls, pushes, left = shapes(motion, MODEL, 0.01, noise_m)
    precision = np.linalg.inv(noise_m**2 * np.eye(len(left)) + doubts.T @ doubts)

    def size(row):
        return row @ precision @ row

    def explained(*rows):
        matches, products = np.array(rows) @ precision @ left, np.array(rows) @ precision @ np.array(rows).T
        return matches @ np.linalg.pinv(products, rcond=1e-4) @ matches

    fits, by_stalls = fit_stalls(span_of(motion, MODEL, 0.01, noise_m)), np.zeros((30, 30))
    pairs = list(itertools.combinations(range(30), 2))
    for start, end in pairs:
        by_stalls[start, end] = size(left) - size(left - stalls[start] + stalls[end])
    assert fits.by_stalls == approx(by_stalls, abs=1e-4) and fits.beyond_noise == approx(size(left) - 58)
    assert fits.lost_m[3, 20] == motion.position_m[7] - motion.position_m[41]
    by_push = max(explained(pushes[a] - pushes[b]) for a, b in pairs if b - a <= 8)
    assert fits.by_push() == approx(by_push, rel=1e-3)


@pytest.mark.parametrize(("ticks", "is_tried"), [(2, True), (4, False), (6, True), (8, False), (16, True)])
def test_two_pushes_of_20_60_or_160_ms_are_wholly_explained_as_two(ticks, is_tried):
    motion = stepped(push=[*range(11, 11 + ticks), *range(41, 41 + ticks)], ticks=80).latest()
    fits = fit_stalls(span_of(motion, MODEL, 0.0, 1e-6))
    everything = fits.beyond_noise + 78
    assert fits.by_push() < 0.99 * everything
    assert (fits.by_two_pushes() == approx(everything, rel=1e-6)) == is_tried


def test_a_pole_at_rest_gives_finite_fits():
    history = History()
    for tick in range(30):
        history.add(tick / 100, math.pi, 0.0, True)
    fits = fit_stalls(span_of(history.latest(), MODEL, 0.0, 0.001))
    assert (fits.by_stalls.max(), fits.by_push(), fits.by_two_pushes()) == approx((0, 0, 0), abs=1e-6)


def test_it_has_room_for_90_samples():
    motion = stepped(ticks=200).latest(SPAN_TICKS)
    span = span_of(motion, MODEL, 0.0, 0.001)
    assert fit_stalls(span).by_stalls.shape == (45, 45) and span.swing_m == approx(0.25 * motion.angle_rad)
    assert len(span.position_m) == 90
