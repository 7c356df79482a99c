"""Trying the brake before speed depends on it."""

import pytest
from pytest import approx

from controller.protocol.messages import Status
from controller.safety.brake_trial import BrakeTrial
from tests.safety.scripts import RIG, ZEROED, Step, both_ways, make_rig, readings


def after(script, rig=RIG):
    trial = BrakeTrial()
    for last, reading in readings(script, rig):
        trial.observe(last, reading, rig)
    return trial


def sliding(way, *counts):
    return [Step(way * count) for count in counts]


@both_ways
def test_a_trial_begins_when_a_driven_cart_passes_a_tenth_of_a_metre_a_second(way):
    assert not after(sliding(way, 9)).ticks
    assert after(sliding(way, 11)).ticks
    assert not after([Step(50 * way, duty=None)]).ticks


@both_ways
def test_a_coarse_encoder_must_show_six_counts_a_tick_first(way):
    coarse = make_rig(counts_per_m=1000)
    assert not after([Step(11 * way, ticks=2)], coarse).ticks
    assert after([Step(13 * way, ticks=2)], coarse).ticks


@both_ways
def test_a_trial_ends_when_over_half_of_the_speed_is_lost(way):
    """The brake's command takes a tick to act, so the slide is measured from the end of the second step."""
    assert after(sliding(way, 20, 30, 24, 15)).ticks
    trial = after(sliding(way, 20, 30, 24, 16, 14))
    assert not trial.ticks
    assert (trial.tried_m_s, trial.tried_coast_s) == approx((0.30, 0.0054 / (0.30 - 0.14)))


@both_ways
def test_a_delayed_motor_is_tried_from_its_peak(way):
    trial = after(sliding(way, 20, 30, 36, 17))
    assert (trial.tried_m_s, trial.tried_coast_s) == approx((0.36, 0.0053 / (0.36 - 0.17)))


@both_ways
@pytest.mark.parametrize(("counts", "coast_s"), [(28, 13 * 0.0028 / 0.02), (29, 3.0), (30, 3.0)])
def test_a_weak_brake_is_tried_for_14_ticks_and_taken_to_coast_for_3_s_at_most(way, counts, coast_s):
    script = sliding(way, 30, 30, *[counts] * 13)
    assert after(script[:-1]).ticks
    trial = after(script)
    assert (trial.ticks, trial.tried_m_s, trial.tried_coast_s) == approx((0, 0.3, coast_s))


@both_ways
def test_the_brake_is_tried_again_at_two_and_a_half_times_the_speed(way):
    assert not after(sliding(way, 30, 30, 10, 74)).ticks
    assert after(sliding(way, 30, 30, 10, 76)).ticks


def test_placing_the_cart_is_not_taken_for_a_good_brake():
    placed = [*sliding(1, 50, 50), Step(-100, duty=None, status=ZEROED | Status.PLACED), Step(duty=None)]
    assert (after(placed).ticks, after(placed).tried_m_s) == (0, 0)
    assert after(placed + sliding(1, 20, 20, 5)).tried_m_s == approx(0.2)


@both_ways
def test_the_gain_is_the_greatest_acceleration_for_a_unit_of_duty(way):
    def gain(*counts, duty=0.5):
        return after([Step(way * count, duty=way * duty) for count in counts]).gain_m_s2

    assert gain(3) == approx(3 / 0.5)
    assert gain(3, 8, 9) == approx(5 / 0.5)
    assert gain(3, duty=0.09) == approx(3 / 0.09)


@both_ways
def test_the_gain_is_not_judged_from_a_slight_duty_or_from_braking_or_across_a_gap(way):
    assert after([Step(3 * way, duty=0.08 * way)]).gain_m_s2 == 1
    assert after([Step(-8 * way), Step(0, duty=0.5 * way)]).gain_m_s2 == 1
    assert after([Step(8 * way, duty=0.5 * way, ticks=2)]).gain_m_s2 == 1


@both_ways
def test_beyond_the_speed_that_was_tried_the_coast_grows_as_under_dry_friction(way):
    trial = BrakeTrial(tried_m_s=0.4, tried_coast_s=0.5)
    assert [trial.coast_s(way * speed) for speed in (0.0, 0.2, 0.4, 1.2)] == approx([0.5, 0.5, 0.5, 1.5])


def test_a_trial_from_under_200_mm_a_second_says_little():
    assert BrakeTrial(tried_m_s=0.199).was_slow and not BrakeTrial(tried_m_s=0.201).was_slow


def test_no_brake_is_trusted_to_coast_for_less_than_150_ms():
    assert BrakeTrial().coast_s(0.3) == BrakeTrial(tried_m_s=0.4, tried_coast_s=0.02).coast_s(0.3) == 0.15


@both_ways
def test_no_trial_begins_under_a_reversal_or_just_before_one(way):
    def begins(duty, next_duty):
        trial, script = BrakeTrial(), [Step(20 * way, duty=duty * way), Step(duty=next_duty * way)]
        trial.observe(*next(readings(script)), RIG)
        return trial.ticks

    assert begins(0.3, 0.3) and not begins(0.3, -0.3) and not begins(-0.3, 0.3)


def test_the_end_of_a_trial_shows_for_one_reading():
    script = sliding(1, 20, 30, 24, 14, 10)
    assert [after(script[:length]).has_ended for length in (3, 4, 5)] == [False, True, False]
    assert not BrakeTrial().has_ended


def test_a_trial_that_is_cancelled_holds_the_cart_no_longer():
    under_way, ended = after(sliding(1, 20, 30)), after(sliding(1, 20, 30, 14))
    under_way.cancel()
    ended.cancel()
    assert not under_way.ticks and not ended.has_ended
