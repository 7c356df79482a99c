"""A pole whose count does not answer the cart."""

import pytest

from controller.protocol.messages import Status
from controller.safety.still_pole import StillPole
from tests.safety.scripts import MODEL, RIG, ZEROED, Step, both_ways, first_fault, make_rig, readings

REST = [Step()] * 20
JERK = [*REST, Step(200)]


def found(script, rig=RIG, model=None, pole=None):
    pole = pole or StillPole(rig)
    return first_fault(lambda _, reading: pole.check(reading, model), script, rig)


def after(script):
    pole = StillPole(RIG)
    assert found(script, pole=pole) is None
    return pole


@both_ways
@pytest.mark.parametrize(
    ("rig", "model", "limit_counts"),
    [
        (RIG, None, 120),  # 12 mm
        (make_rig(half_length_m=0.2, counts_per_rev=36_000), None, 70),  # 3.5% of half a short track
        (make_rig(counts_per_rev=600), None, 628),  # six counts of 0.6° at the end of a pendulum of 1 m
        (make_rig(counts_per_rev=600), MODEL, 157),  # and of the model's, of 0.25 m
    ],
)
def test_a_jerk_of_the_cart_must_be_answered_in_600_ms(way, rig, model, limit_counts):
    assert found([*REST, Step(way * (limit_counts - 1)), *REST * 4], rig, model) is None
    cause = found([*REST, Step(way * (limit_counts + 1)), *REST * 4], rig, model)
    assert (cause.step, cause.code) == (21 + 60, "POLE_STILL")


@both_ways
def test_a_jerk_is_how_far_the_cart_leaves_a_steady_course_in_100_ms(way):
    cruise = [Step(150 * way)] * 30
    assert found(cruise + [Step(161 * way)] * 80) is None
    assert found(cruise + [Step(163 * way)] * 80).step == 30 + 10 + 60


@both_ways
def test_a_count_that_toggles_is_no_answer(way):
    assert found(JERK + [Step(pole=way), Step(pole=-way)] * 40).step == 21 + 60
    assert after([Step(pole=way), Step(pole=-way)] * 5).ticks == 10


@both_ways
def test_a_third_count_answers_and_all_begins_again(way):
    answered = [*JERK, *REST * 2, Step(pole=way), Step(pole=way), *[Step()] * 2]
    assert (after(answered).ticks, after(answered).is_doubted) == (0, False)
    assert after([Step(pole=way)] * 2 + [Step()] * 2).ticks == 0
    assert found(answered + REST * 5) is None
    assert found(answered + JERK + REST * 4).step == len(answered) + 21 + 60


def test_the_pole_is_doubted_after_100_ms():
    assert not after(JERK + [Step()] * 9).is_doubted
    assert after(JERK + [Step()] * 10).is_doubted


def test_missed_samples_count_as_time():
    slow = Step(ticks=4)
    cause = found([*[slow] * 5, Step(200), *[slow] * 20])
    assert cause.step == 6 + 15 and "in 0.8 s" in cause.message


def test_only_a_driven_and_zeroed_rig_is_judged():
    assert found([step._replace(duty=None) for step in JERK + REST * 4]) is None
    assert found([step._replace(status=0) for step in JERK + REST * 4]) is None


def test_a_cart_moved_by_hand_between_trials_has_not_jerked():
    assert found([*REST * 2, Step(500, duty=None), *REST * 5]) is None


def test_a_pole_that_has_been_still_for_8_s_wants_one_test():
    still = [Step(ticks=5)] * 160
    assert not after(still).wants_test
    assert after([*still, Step()]).wants_test
    assert not after([*still, Step(200)]).wants_test


@both_ways
@pytest.mark.parametrize("ticks", [2, 4, 6])
def test_missed_samples_of_a_steady_cart_are_no_jerk(way, ticks):
    cruise = [Step(70 * way)] * 90
    assert found([*cruise, Step(70 * way * ticks, ticks=ticks), *cruise]) is None


NOISY = make_rig(noise_counts=4.0)


@both_ways
def test_a_noisy_count_must_move_by_three_times_its_noise_more_to_answer(way):
    def ticks_after(counts):
        pole = StillPole(NOISY)
        found([Step(pole=way * counts), *REST * 3], NOISY, pole=pole)
        return pole.ticks

    assert ticks_after(13) == 61 and ticks_after(14) < 60
    noise = [Step(pole=way * turn) for turn in (8, -16, 8)]
    assert "moved by 13" in found([*noise * 10, Step(2000), *noise * 40], NOISY).message


def test_it_takes_a_larger_jerk_to_show_through_noise_but_over_a_longer_stride():
    """Six counts and three and a half bands of 12 are 84 mm at the end of a pendulum of 1 m."""
    assert found([*REST * 2, *[Step(41)] * 120], NOISY) is None
    cause = found([*REST * 2, *[Step(42)] * 120], NOISY)
    assert cause.step == 40 + 20 + 60 and "answers 0.084" in cause.message


@pytest.mark.parametrize(("noise_counts", "stride_ticks"), [(1.9, 10), (1.92, 20)])
def test_the_stride_doubles_once_the_band_of_noise_is_a_centimetre(noise_counts, stride_ticks):
    pole = StillPole(rig := make_rig(noise_counts=noise_counts))
    assert pole.stride_ticks == 10
    found(REST, rig, pole=pole)
    assert pole.stride_ticks == stride_ticks


def test_a_marked_count_is_neither_still_nor_moving():
    marked = [Step(status=ZEROED | Status.NO_ANGLE)] * 30
    assert found(JERK + marked + REST * 4).step == 21 + 60 + 31
    assert found([*REST * 2, *marked, Step(200), *REST * 4]) is None


def test_a_count_that_rests_where_a_free_pole_cannot_is_doubted_after_600_ms():
    pole = StillPole(RIG)
    cause = first_fault(lambda _, reading: pole.check(reading, MODEL, leans=True), REST * 7)
    assert cause.step == 121 and "cannot stay" in cause.message


@both_ways
def test_a_proof_takes_no_credit_for_how_far_the_count_had_moved_before(way):
    script, pole = [Step(pole=way * 10), *REST * 2, Step(pole=way * 10), *REST], StillPole(NOISY)
    for step, (_, reading) in enumerate(readings(script, NOISY)):
        pole.check(reading, None)
        if step == 40:
            pole.begin_proof(reading)
    assert pole.ticks == len(script)


@both_ways
def test_a_cart_that_runs_away_as_the_count_stops_is_noticed_before_a_whole_stride(way):
    assert after([Step(), Step(), Step(121 * way)]).unanswered_ticks == 1
    assert after([Step(), Step(119 * way), Step(238 * way)]).unanswered_ticks == 0
    assert after([Step(500 * way)] * 8).unanswered_ticks == 0


def test_noise_that_grows_after_a_jerk_does_not_excuse_it():
    check = after(JERK)
    for _, reading in readings([Step()] * 5, make_rig(noise_counts=9.0)):
        check.check(reading, MODEL)
    assert check.unanswered_ticks == 6
