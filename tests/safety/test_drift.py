"""On this rig a count in a tick is 1 mm/s, and the limit is 60 mm."""

import pytest
from msgspec.structs import replace

from controller.safety.drift import Drift
from tests.safety.scripts import MODEL, Step, both_ways, first_fault, make_model, make_rig

RIG = make_rig(counts_per_m=100_000)


def braked(moves, driven_ticks=87):
    """A second: the drive, and then a brake with these moves of the count."""
    return [Step(duty=0.2)] * driven_ticks + [Step(move) for move in moves]


def after(script, model=MODEL):
    drift, script = Drift(), [*script, Step(duty=0.2)]
    return drift, first_fault(lambda last, reading: drift.check(last, reading, model, RIG), script, RIG)


def in_a_row(*brakes):
    return after([step for moves in brakes for step in braked(moves)])[0].streak.tests


@both_ways
def test_a_count_that_runs_on_at_every_brake_is_a_fault_at_the_eighth(way):
    cause = after(braked([20 * way] * 13) * 9)[1]
    assert (cause.step, cause.code) == (800, "COUNT_JUMP")
    assert f"For 7 s the cart's count ran on at {20 * way:+.1f} mm/s" in cause.message
    assert "the limit is 60 mm" in cause.message


@both_ways
def test_a_slow_drift_is_no_fault_until_it_adds_up(way):
    test = braked([0, 9 * way, *[4 * way] * 11], driven_ticks=97)
    assert after(test * 14)[1] is None and after(test * 15)[1]


@both_ways
def test_a_creep_that_the_slack_could_hide_is_no_fault(way):
    def found(clear, unclear):
        return after(braked(clear) * 3 + braked(unclear) * 20)[1]

    creep, onward = [15 * way] * 13, [0, 20 * way, *[15 * way] * 11]
    assert found(onward, creep) is None and after(braked(onward) * 4 + braked(creep) * 4)[1]
    for came in (-20, 18):
        assert found(onward, [0, came * way, *creep[2:]]) is None
    assert found(creep, [*creep, 15 * way])


@both_ways
def test_unless_it_is_there_at_24_brakes_in_a_row(way):
    test = braked([3 * way] * 13)
    assert after(test * 23)[1] is None and after(test * 24)[1].code == "COUNT_JUMP"


@both_ways
def test_the_fence_allows_for_it_from_the_eighth(way):
    test = braked([3 * way] * 13)
    assert after(test * 7)[0].astray_m == (0, 0)
    assert after(test * 8)[0].astray_m == pytest.approx(sorted([0, -way * 0.003 * 7]), abs=1e-4)


@both_ways
def test_one_test_that_disagrees_ends_the_run(way):
    steady = [10 * way] * 13
    assert in_a_row(steady, steady, steady) == 3
    for other, tests in ((0, 0), (-10, 0), (6, 0), (7, 3), (13, 3), (14, 0)):
        assert in_a_row(steady, steady, [other * way] * 13) == tests
    assert in_a_row([0] * 13) == 0


@both_ways
def test_a_drift_of_a_count_or_so_is_watched_for_longer_and_a_brief_still_test_proves_nothing(way):
    def ending(ticks_ago, ticks=19):
        return [way * (ticks - tick == ticks_ago) for tick in range(ticks)]

    first = ending(1, 13)
    assert [in_a_row(first, ending(ticks_ago)) for ticks_ago in (1, 14, 15)] == [2, 2, 0]
    assert in_a_row(first, ending(9, 13)) == 1 and in_a_row(first, ending(9, 13), ending(1)) == 2
    assert [in_a_row(first, ending(ticks_ago, 15)) for ticks_ago in (10, 11)] == [2, 1]
    assert in_a_row(first, first, ending(15, 25)) == 0
    quicker = [way * (tick in (13, 16)) for tick in range(19)]
    assert in_a_row(first, quicker, ending(13, 25)) == 0 < in_a_row(first, quicker, ending(12, 25))


@both_ways
def test_rounding_is_forgiven_and_a_cart_that_is_still_slowing_is_not_drifting(way):
    def ending(*moves):
        return [0] * (13 - len(moves)) + [move * way for move in moves]

    assert in_a_row(ending(1)) == in_a_row(ending(2)) == 1 and in_a_row(ending(3)) == 0
    assert in_a_row(ending(1), ending(-1)) == in_a_row(ending(2), ending(0)) == 0
    assert in_a_row(ending(*[13] * 4, *[7] * 4)) == 1 and in_a_row(ending(*[14] * 4, *[7] * 4)) == 0
    assert in_a_row(ending(99, *[10] * 8)) == 1 and in_a_row(ending(99, *[10] * 7)) == 0


def test_the_speed_is_the_mean_of_the_tests():
    drift, _ = after(braked([10] * 13) + braked([12] * 13) + braked([14] * 13))
    assert drift.streak.speed_m_s == pytest.approx(0.012)


def test_a_brake_counts_only_if_it_outlasts_the_delay_unbroken():
    def tests(script, model=MODEL):
        return after(script, model)[0].streak.tests

    assert tests(braked([10] * 12)) == 0
    assert [tests(braked([10] * ticks), make_model(delay=1.5)) for ticks in (14, 15)] == [0, 1]
    for odd in (Step(10, duty=0.2), Step(10, duty=None), Step(20, ticks=2)):
        assert tests([*braked([10] * 6), odd, *[Step(10)] * 12]) == 0


def test_each_test_that_finds_the_count_moving_asks_for_a_longer_one():
    assert [in_a_row([5] * ticks) for ticks in (13 + 19 + 12, 13 + 19 + 13)] == [2, 3]
    assert [in_a_row([5] * ticks) for ticks in (13 + 19 + 25 + 12, 13 + 19 + 25 + 13)] == [3, 4]


@both_ways
def test_no_test_is_longer_than_it_takes_to_cross_the_slack(way):
    assert [in_a_row([14 * way] * ticks) for ticks in (13 + 15 + 12, 13 + 15 + 13)] == [2, 3]


def test_it_wants_a_brake_every_four_seconds_and_sooner_for_a_quick_drift():
    def overdue_s(script):
        return after(script)[0].overdue_s

    assert overdue_s(braked([], 499)) == pytest.approx(1.0)
    for speed, due_s in ((0, 4.0), (1, 4.0), (10, 0.75), (-10, 0.75)):
        assert overdue_s(braked([speed] * 13)) == pytest.approx(0.01 - due_s)


@both_ways
def test_a_cart_that_may_roll_by_itself_is_not_tested(way):
    script = braked([20] * 13) * 9
    for model, holds in (
        (make_model(friction=0.39), False),
        (make_model(friction=0.41), True),
        (replace(MODEL, bias_m_s2=1.61 * way), False),
        (replace(MODEL, bias_m_s2=1.59 * way), True),
    ):
        assert bool(after(script, model)[1]) == holds
        assert (after(braked([], 500), model)[0].overdue_s > 0) == holds


def test_a_slope_that_the_model_comes_to_see_does_not_end_the_tests():
    drift, models = Drift(), iter([MODEL, *[replace(MODEL, bias_m_s2=2.0)] * 900])
    assert first_fault(lambda *pair: drift.check(*pair, next(models), RIG), braked([20] * 13) * 9, RIG)


@both_ways
def test_a_cart_that_rolls_on_and_slows_is_no_drift(way):
    """Eight tests may slow by 2% of their travel, and by 1.5 counts times the root of their number."""

    def found(*slower):
        tests = [braked([50 * way] * 12 + [(50 - less) * way]) for less in slower]
        return after([step for test in tests for step in test])

    assert found(*[8] * 6, 9, 9)[1]
    drift, cause = found(*[8] * 5, 9, 9, 9)
    assert cause is None and drift.streak.tests == 0
