"""A pole of 0.25 m swings from a cart that follows its steps, unless it stalls."""

import itertools
import math

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from controller import codec
from controller.model.history import History
from controller.safety.lost_steps import Evidence, LostSteps, shapes, span_of, weigh
from tests.safety.scripts import Step, both_ways, make_model, make_rig, readings

MODEL, RIG = make_model(friction=0.0, damping=0.2), make_rig()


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


@pytest.mark.parametrize("harm", [{"stall": range(21, 41)}, {"push": range(11, 40)}])
def test_the_evidence_is_that_of_trying_each_start_and_end_in_turn(harm):
    motion, noise_m = stepped(**harm).latest(), 0.002
    doubts, stalls, pushes, left = shapes(motion, MODEL, 0.01, noise_m)
    precision = np.linalg.inv(noise_m**2 * np.eye(len(left)) + doubts.T @ doubts)

    def size(row):
        return row @ precision @ row

    pairs = list(itertools.combinations(range(30), 2))
    by_stall, start, end = max((size(left) - size(left - stalls[a] + stalls[b]), a, b) for a, b in pairs)
    brief = [pushes[a] - pushes[b] for a, b in pairs if b - a <= 8]
    by_push = max((push @ precision @ left) ** 2 / size(push) for push in brief)
    lost_m = abs(motion.position_m[1 + 2 * end] - motion.position_m[1 + 2 * start])
    swing = motion.angle_rad[1 + start + end :].std() * 0.25 / noise_m
    expected = lost_m, swing, by_stall, by_push, size(left) - 58
    assert weigh(span_of(motion, MODEL, 0.01, noise_m)) == approx(expected, rel=1e-3)


def test_a_stall_must_have_lost_15_mm_under_a_live_sensor_and_fit_clearly_better_than_a_push():
    clear = Evidence(lost_m=0.0151, swing=2.01, by_stall=100.0, by_push=87.9, beyond_noise=0.0)
    assert clear.fault().code == "STEPS_LOST" and "for 0.015 m; the limit is 0.015" in clear.fault().message
    for change in {"lost_m": 0.0149}, {"swing": 1.99}, {"by_push": 88.1}, {"beyond_noise": 102.1}:
        assert clear._replace(**change).fault() is None
    assert clear._replace(by_push=37.9, beyond_noise=112.0).fault()
    assert clear._replace(by_push=38.1, beyond_noise=112.0).fault() is None


def test_a_stall_of_over_5_cm_need_only_fit_a_little_better_than_a_push():
    far = Evidence(lost_m=0.0501, swing=9.0, by_stall=30.1, by_push=22.0, beyond_noise=0.0)
    assert far.fault()
    for change in {"lost_m": 0.0499}, {"by_push": 22.2}, {"by_stall": 29.9, "by_push": 21.0}:
        assert far._replace(**change).fault() is None


def test_no_stall_is_one_unless_it_explains_more_than_chance_would():
    assert Evidence(0.02, 9.0, 30.1, 0.0, 0.0).fault()
    assert Evidence(0.02, 9.0, 29.9, 0.0, 0.0).fault() is None


def first_fault(history, script=None, model=MODEL, rig=RIG, modelled_from=0):
    check = LostSteps()
    for step, (_, reading) in enumerate(readings(script or [Step()] * 60, rig), 1):
        check.observe(reading)
        is_due = step >= modelled_from and check.is_due(model)
        if cause := is_due and check.check(reading, history, model, 0.0, rig):
            return step, cause.code
    return None


def test_a_stall_from_before_there_was_a_model_is_found_15_samples_at_a_time():
    history = stepped(stall=range(21, 41), ticks=400)
    assert first_fault(history, [Step()] * 450) is None
    assert first_fault(history, [Step()] * 450, modelled_from=400) == (404, "STEPS_LOST")


@both_ways
def test_a_stall_is_found_and_a_push_is_not(way):
    assert first_fault(stepped(stall=range(21, 41), way=way))[1] == "STEPS_LOST"
    assert first_fault(stepped(push=range(21, 33), way=way)) is None
    assert first_fault(stepped(way=way)) is None


def test_a_count_that_yields_to_friction_is_a_measurement():
    history = stepped(stall=range(21, 41))
    assert first_fault(history, model=replace(MODEL, friction_m_s2=0.49))
    assert first_fault(history, model=replace(MODEL, friction_m_s2=0.51)) is None


def weighings(history, script, rig=RIG, **options):
    """How many samples each was given, and what noise."""
    seen = []

    def note(motion, model, zero_rad, noise_m):
        seen.append((len(motion.joined), noise_m))

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(weigh.__globals__, "span_of", note)
        first_fault(history, script, rig=rig, **options)
    return seen


def test_it_looks_every_fifth_tick_at_20_to_90_samples_since_the_last_break():
    def spans(script):
        return [span for span, _ in weighings(stepped(ticks=105), script)]

    assert spans([Step()] * 100) == [*range(20, 91, 5), 90, 90]
    assert spans([Step()] * 21 + [Step(ticks=2)] + [Step()] * 3) == [20, 25]
    assert spans([Step()] * 21 + [Step(ticks=3)] + [Step()] * 19) == [20]
    late = weighings(stepped(ticks=1500), [Step()] * 1503, modelled_from=1500)
    assert [span for span, _ in late] == [29, 43, 57]
    assert spans([Step()] * 21 + [Step(ticks=0)] + [Step()] * 20) == [20, 20]


def test_it_says_in_which_ticks_it_has_weighed():
    check, history, worked = LostSteps(), stepped(), []
    for _, reading in readings([Step()] * 26, RIG):
        check.observe(reading)
        assert not (check.is_due(MODEL) and check.check(reading, history, MODEL, 0.0, RIG))
        worked.append(check.has_worked)
    assert np.flatnonzero(worked).tolist() == [19, 20, 24, 25] and not LostSteps().has_worked


def test_a_span_in_hand_survives_a_snapshot():
    check = LostSteps(span=span_of(stepped(stall=range(21, 41)).latest(), MODEL, 0.0, 0.001))
    restored = codec.decode(codec.encode(check), LostSteps)
    assert weigh(restored.span) == approx(weigh(check.span))


def test_the_noise_is_the_sensors_and_its_roundings_and_no_less_than_a_floor():
    [(_, noise_m)] = weighings(stepped(), [Step()] * 20, make_rig(noise_counts=2.0))
    assert noise_m == approx(math.hypot(math.radians(0.1) * 0.25 * math.hypot(2, 0.29), 0.0003))


@pytest.mark.parametrize(("travel_m", "looks"), [(0.0149, 0), (0.0151, 1)])
def test_a_count_that_has_gone_less_than_the_limit_is_not_weighed(travel_m, looks):
    history = History()
    for position_m in np.linspace(0, travel_m, 20):
        history.add(position_m, 0.0, 0.0, True)
    assert len(weighings(history, [Step()] * 20)) == looks


def test_it_begins_at_a_break_and_a_pole_at_rest_gives_finite_evidence():
    history = History()
    for tick in range(30):
        history.add(tick / 100, math.pi, 0.0, True)
    assert LostSteps() == LostSteps(0, 0)
    assert weigh(span_of(history.latest(), MODEL, 0.0, 0.001)) == approx((0, 0, 0, 0, -28), abs=1e-6)
