"""What follows from the fits of a stall: a fault, or less room. test_stall_fit.py has the rig."""

import math

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from controller import codec
from controller.model.history import History
from controller.safety.lost_steps import Evidence, LostSteps, weigh
from controller.safety.stall_fit import Fits, Span, fit_stalls, span_of
from tests.safety.scripts import Step, both_ways, make_model, make_rig, readings
from tests.safety.test_stall_fit import MODEL, stepped

RIG = make_rig()
SPAN = Span(None, None, np.arange(90.0) ** 2, 2.0)


def fitted(*stalls, by_push=0.0, by_two_pushes=0.0):
    """Each stall is its end, in strides, what it explains and what it has lost. It begins at the fourth."""

    class Scripted(Fits):
        def by_push(self):
            return by_push

        def by_two_pushes(self):
            return by_two_pushes

    by_stalls, lost_m = np.zeros((2, 45, 45))
    for end, explained, loss_m in stalls:
        by_stalls[3, end], lost_m[3, end] = explained, loss_m
    return Scripted(by_stalls, lost_m, None, 7.0)


def test_the_evidence_is_that_of_the_stall_that_fits_best():
    evidence = weigh(SPAN, fitted((10, 50.0, 0.1), (20, 60.0, -0.2), by_push=40.0))
    assert evidence == approx((0.2, SPAN.swing_m[24:].std() / 2, 60.0, 40.0, 7.0))


def test_a_stall_must_have_lost_15_mm_under_a_live_sensor_and_fit_clearly_better_than_a_push():
    clear = Evidence(lost_m=0.0151, swing=2.01, by_stall=100.0, by_push=87.9, beyond_noise=0.0)
    assert clear.is_clear()
    for change in {"lost_m": 0.0149}, {"swing": 1.99}, {"by_push": 88.1}, {"beyond_noise": 102.1}:
        assert not clear._replace(**change).is_clear()
    assert clear._replace(by_push=37.9, beyond_noise=112.0).is_clear()
    assert not clear._replace(by_push=38.1, beyond_noise=112.0).is_clear()


def test_no_stall_is_one_unless_it_explains_more_than_chance_would():
    assert Evidence(0.02, 9.0, 30.1, 0.0, 0.0).is_clear()
    assert not Evidence(0.02, 9.0, 29.9, 0.0, 0.0).is_clear()


@pytest.mark.parametrize(
    ("lost_m", "by_two_pushes", "is_fault"),
    [(0.069, 102.9, True), (0.069, 103.1, False), (0.071, 139, True), (0.071, 141, False)],
)
def test_a_stall_is_no_fault_if_two_pushes_fit_clearly_better(lost_m, by_two_pushes, is_fault):
    check = LostSteps()
    cause = check.judge(SPAN, fitted((9, 100.0, -lost_m), by_push=60.0, by_two_pushes=by_two_pushes))
    assert bool(cause) == is_fault and check.astray_m == (-lost_m, 0)
    assert not cause or f"for {lost_m:.3f} m; the limit is 0.015" in cause.message


def test_the_fence_allows_for_each_stall_that_fits_about_as_well_as_anything():
    def astray_m(*stalls, **others):
        check = LostSteps()
        assert check.judge(SPAN, fitted(*stalls, **others)) is None
        return check.astray_m

    assert astray_m((9, 11.1, 0.05), (10, 10.9, 0.1), (11, 11.1, -0.02)) == (-0.02, 0.05)
    assert astray_m((9, 25.0, 0.01), (10, 20.1, 0.05), (11, 19.9, 0.1)) == (0, 0.05)
    assert astray_m((10, 95.1, -0.05), (11, 94.9, -0.1), by_push=100.0) == (-0.05, 0)


@both_ways
@pytest.mark.parametrize(("end", "lasts"), [(32, True), (33, False)])
def test_a_stall_that_ended_240_ms_ago_is_allowed_for_from_then_on(way, end, lasts):
    check = LostSteps()
    check.judge(SPAN, fitted((end, 20.0, way * 0.05)))
    assert sum(check.astray_m) == way * 0.05
    check.judge(SPAN, fitted())
    assert sum(check.astray_m) == way * 0.05 * lasts


def test_a_count_that_stands_leaves_only_the_lasting_allowance():
    check = LostSteps(settled_m=(-0.01, 0.02), astray_m=(-0.1, 0.2))
    check.check(next(readings([Step()]))[1], History(), MODEL, 0.0, RIG)
    assert check.astray_m == (-0.01, 0.02)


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


def test_it_is_behind_with_more_to_judge_than_one_turn_takes():
    assert [LostSteps(unjudged_ticks=ticks).is_behind(MODEL) for ticks in (15, 16)] == [False, True]
    models = make_model(friction=0.5), make_model(friction=0.52)
    assert [LostSteps(unjudged_ticks=99).is_behind(model) for model in models] == [True, False]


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
    assert fit_stalls(restored.span).by_stalls == approx(fit_stalls(check.span).by_stalls)


def test_the_noise_is_the_sensors_and_its_roundings_and_no_less_than_a_floor():
    [(_, noise_m)] = weighings(stepped(), [Step()] * 20, make_rig(noise_counts=2.0))
    assert noise_m == approx(math.hypot(math.radians(0.1) * 0.25 * math.hypot(2, 0.29), 0.0003))


@pytest.mark.parametrize(("travel_m", "looks"), [(0.0149, 0), (0.0151, 1)])
def test_a_count_that_has_gone_less_than_the_limit_is_not_weighed(travel_m, looks):
    history = History()
    for position_m in np.linspace(0, travel_m, 20):
        history.add(position_m, 0.0, 0.0, True)
    assert len(weighings(history, [Step()] * 20)) == looks


def test_it_begins_at_a_break_and_with_no_doubt():
    assert LostSteps() == LostSteps(0, 0, None, False, (0, 0), (0, 0))
