"""A cart whose count stands still: held by friction, stalled, or running unseen."""

import math

import pytest
from pytest import approx

from controller.protocol.messages import Status
from controller.safety.still_cart import StillCart
from tests.safety.scripts import (
    MODEL,
    RIG,
    ZEROED,
    Step,
    both_ways,
    first_fault,
    make_model,
    make_rig,
    readings,
)

PAUSE = Step(duty=None)
CAPPED = make_rig(duty=0.2006)
"""The plant rounds this cap down, to 160 of its 800 steps."""
SLIPPERY = make_model(drag=0.0, friction=0.0)


def found(script, rig=RIG, model=None, felt=(), cart=None):
    """`felt` is what the pole feels in each step."""
    cart, felt = cart or StillCart(rig), iter(felt)
    cause = first_fault(lambda last, reading: cart.check(last, reading, model, next(felt, 0.0)), script, rig)
    assert cause is None or cause.code == "NO_MOTION"
    return cause


def after(script, model=None):
    cart = StillCart(RIG)
    assert found(script, model=model, cart=cart) is None
    return cart


def drive(duty, steps, counts=0, **rest):
    """The cart moves by `counts` a step, the way that it is driven."""
    return [Step(int(math.copysign(counts, duty)), duty=duty, **rest)] * steps


def run_up(top_m_s, time_s):
    """Distance and speed from rest, under a drag of 10 /s."""
    speed_m_s = top_m_s * (1 - math.exp(-10 * time_s))
    return approx((top_m_s * time_s - speed_m_s / 10, speed_m_s), rel=0.005)


# A dead stop


@both_ways
def test_a_count_that_stops_dead_from_a_steady_speed_is_found_in_50_ms(way):
    cause = found(drive(0.2 * way, 11, 40) + drive(0.2 * way, 20))
    assert cause.step == 11 + 5 and "stopped dead from 0.40 m/s" in cause.message
    assert found(drive(0.2 * way, 6, 80, ticks=2) + drive(0.2 * way, 5, ticks=2)).step == 6 + 3


@both_ways
def test_a_count_that_toggles_has_stopped_but_one_that_creeps_has_not(way):
    cruise = drive(0.2 * way, 20, 40)
    assert found(cruise + [Step(way, duty=0.2 * way), Step(-way, duty=0.2 * way)] * 5).step == 20 + 5
    assert found(cruise + drive(0.2 * way, 30, 1)) is None


@both_ways
def test_a_motor_that_takes_up_the_belts_slack_has_not_stopped_dead(way):
    """It has not kept its speed for ten ticks."""
    assert found(drive(0.2 * way, 10, 40) + drive(0.2 * way, 20)) is None
    assert found(drive(0.2 * way, 20) + drive(0.2 * way, 10, 40) + drive(0.2 * way, 20)) is None


@both_ways
def test_a_cart_that_was_already_losing_30_percent_a_tick_has_not_stopped_dead(way):
    def slowing_to(counts):
        return found(drive(0.2 * way, 20, 50) + drive(0.2 * way, 1, counts) + drive(0.2 * way, 10))

    assert slowing_to(36) and not slowing_to(34)


@both_ways
@pytest.mark.parametrize(
    ("rig", "status", "slow", "fast"),
    [
        (RIG, ZEROED, 13, 15),  # 0.07 m/s
        (RIG, 0, 24, 26),  # 0.125 m/s, because homing may meet an end stop
        (make_rig(counts_per_m=1000), ZEROED, 5, 7),  # three counts a tick
    ],
)
def test_friction_may_stop_a_slow_cart_dead(way, rig, status, slow, fast):
    def stop_from(counts_in_two_ticks):
        cruise = drive(0.2 * way, 10, counts_in_two_ticks, ticks=2, status=status)
        return found(cruise + drive(0.2 * way, 10, status=status), rig)

    assert stop_from(fast) and not stop_from(slow)


@both_ways
def test_a_cart_may_stop_dead_if_its_drive_was_eased_or_reversed_or_absent(way):
    cruise = drive(0.2 * way, 20, 24)
    assert found(cruise + drive(0.19 * way, 10)) is None
    assert found(cruise + drive(-0.2 * way, 10)) is None
    assert found(cruise + drive(0.19 * way, 1) + drive(0.2 * way, 10)) is None
    assert found(cruise + drive(0.2 * way, 4) + drive(0.19 * way, 10)) is None
    assert found([*cruise, PAUSE, *drive(0.2 * way, 10)]) is None
    assert found(cruise + [Step()] * 10) is None


@both_ways
@pytest.mark.parametrize(("rig", "slow", "fast"), [(RIG, 24, 26), (make_rig(counts_per_m=1000), 5, 7)])
def test_with_no_model_no_brake_is_believed_to_stop_a_fast_cart_dead(way, rig, slow, fast):
    """From 0.25 m/s, and six counts a tick."""
    assert found(drive(0.2 * way, 20, slow) + [Step()] * 10, rig) is None
    assert found(drive(0.2 * way, 20, fast) + [Step()] * 10, rig).step == 20 + 5
    assert found(drive(0.2 * way, 20, fast) + [Step()] * 10, rig, MODEL) is None
    assert found(drive(0.2 * way, 20, fast) + drive(-0.2 * way, 10), rig) is None


@both_ways
def test_with_no_model_a_cart_that_slid_under_the_brake_cannot_stop_dead(way):
    def braked(*counts):
        return found(drive(0.2 * way, 20, 20) + [Step(way * each) for each in counts] + [Step()] * 10)

    assert found([Step(15 * way)] * 20 + [Step()] * 10)
    assert braked(*[15] * 9) and not braked(15, 15) and not braked(*[15] * 8, 13)


@both_ways
def test_a_cart_that_coasts_cannot_stop_dead_even_without_drive(way):
    """It coasts if its drag is under 4 /s, and the unseen cart keeps half of its speed for the 50 ms."""

    def stop(drag, friction):
        return found([Step(40 * way)] * 20 + [Step()] * 10, model=make_model(drag=drag, friction=friction))

    assert stop(3.9, 0.0).step == stop(0.0, 2.6).step == 20 + 5
    assert stop(4.0, 0.0) is None and stop(0.0, 2.7) is None


def test_a_cart_that_has_yet_to_move_has_not_stopped_dead():
    assert found(drive(0.5, 10), model=make_model(drag=0.0, gain=100.0)) is None


def test_checks_that_begin_with_the_cart_moving_wait_the_same_ten_ticks():
    cart = StillCart(RIG)
    _, *pairs = readings(drive(0.2, 1 + 9, 40) + drive(0.2, 10))
    assert not any(cart.check(last, reading, None, 0.0) for last, reading in pairs)


# The unseen cart


@both_ways
@pytest.mark.parametrize("ticks", [1, 2])
def test_the_unseen_cart_has_half_as_much_motor_and_friction_again(way, ticks):
    cart = after(drive(0.3 * way, 40 // ticks, ticks=ticks), make_model(reaction=0.1))
    assert cart.unseen == run_up(way * 1.5 * (20 * 0.3 - 2) / 10, 0.4)
    assert after(drive(0.1 * way, 40), MODEL).unseen == approx((0, 0))


@pytest.mark.parametrize("delay", [0, 1, 6])
def test_the_unseen_cart_has_the_models_delay(delay):
    model = make_model(drag=0.0, friction=0.0, delay=delay)
    assert after(drive(0.1, 10), model).unseen[1] == approx(3.0 * 0.01 * (10 - delay))


def test_a_duty_has_acted_through_missed_samples():
    model = make_model(drag=0.0, friction=0.0, delay=2)
    assert after(drive(0.1, 1, ticks=3), model).unseen[1] > 0


@both_ways
def test_the_unseen_cart_goes_on_from_the_last_speed_that_was_seen(way):
    assert after([Step(50 * way)] * 3, SLIPPERY).unseen == (0, 0)
    assert after([Step(50 * way)] * 3 + [Step()] * 10, SLIPPERY).unseen == approx((0.05 * way, 0.5 * way))


@both_ways
def test_a_count_that_toggles_hides_the_cart_but_two_counts_show_it(way):
    assert after(drive(0.3 * way, 30) + drive(0.3 * way, 1, 1), MODEL).unseen == run_up(0.6 * way, 0.31)
    assert after(drive(0.3 * way, 30) + drive(0.3 * way, 1, 2), MODEL).unseen == (0, 0)


def test_disarming_stops_the_unseen_cart_and_placing_brings_it_back():
    assert after([*drive(0.1, 21), PAUSE], SLIPPERY).unseen == approx((3.0 * 0.2**2 / 2, 0))
    placed = Step(duty=None, status=ZEROED | Status.PLACED)
    assert after([*drive(0.1, 21), placed], SLIPPERY).unseen == (0, 0)
    assert after([*drive(0.1, 21), placed._replace(cart=300)], SLIPPERY).unseen == (0, 0)


def test_there_is_no_unseen_cart_before_there_is_a_zero():
    assert after(drive(0.3, 30, status=0), MODEL).unseen == (0, 0)


@both_ways
@pytest.mark.parametrize("ticks", [1, 5, 60])
def test_without_a_model_the_unseen_cart_goes_half_as_fast_again_for_its_duty_as_was_seen(way, ticks):
    seen = [*drive(0.2, ticks, 30), Step(-2), *drive(0.0, 100)]
    position_m, speed_m_s = after(seen + drive(0.1 * way, 30)).unseen
    reached = 1 - math.exp(-ticks / 10)  # of its final speed, while it was seen
    assert (position_m + 0.02 / 10, speed_m_s) == run_up(way * 1.5 * 0.3 / reached / 0.2 * 0.1, 0.3)
    assert after(drive(0.5 * way, 30)).unseen == approx((0, 0), abs=1e-5)


@pytest.mark.parametrize(("tried_s", "coast_s"), [(0.05, 0.1), (0.2, 0.2)])
def test_without_a_model_the_unseen_cart_coasts_as_the_brakes_trial_did_or_for_100_ms(tried_s, coast_s):
    cart = StillCart(RIG, coast_s=tried_s)
    assert found([Step(50)] * 3 + [Step()] * 10, cart=cart) is None
    assert cart.unseen[1] == approx(0.5 * math.exp(-0.1 / coast_s), rel=1e-3)


@both_ways
def test_the_top_speed_is_credited_to_the_duty_of_late_if_that_was_more(way):
    def top(*script):
        cart = after([step for steps in script for step in steps])
        return cart.top_m_s, cart.top_duty

    assert top(drive(0.4 * way, 3, 10), drive(0.2 * way, 1, 30)) == approx((0.3, 0.35))
    assert top(drive(0.2 * way, 3, 10), drive(0.4 * way, 1, 30)) == approx((0.3, 0.4))
    assert top(drive(0.2 * way, 1, 30), drive(0.4 * way, 1, 30), drive(0.6 * way, 1, 10)) == approx(
        (0.3, 0.2)
    )


@both_ways
def test_the_proven_duty_is_the_greatest_mean_over_200_ms_that_the_cart_followed(way):
    script = drive(0.1 * way, 30, 5) + drive(0.3 * way, 10, 5) + drive(0.1 * way, 30, 5)
    assert after(script).proven_duty == approx(0.3 - 0.2 * (1 - 1 / 20) ** 10)
    assert after(drive(0.1 * way, 1, 5)).has_driven
    assert not after([Step(5 * way), Step(5 * way, duty=-0.5 * way)]).has_driven


@both_ways
def test_a_test_is_wanted_when_the_unseen_cart_has_gone_a_fifth_of_the_way_to_the_end(way):
    """On its way to 0.6 m/s, it passes 0.1 m at 0.259 s."""
    assert not after(drive(0.3 * way, 25), MODEL).wants_test
    assert after(drive(0.3 * way, 27), MODEL).wants_test


@both_ways
@pytest.mark.parametrize(("ticks", "step"), [(1, 44 + 150), (2, 22 + 75)])
def test_the_cart_is_lost_a_second_and_a_half_after_two_fifths_of_the_way(way, ticks, step):
    """It passes 0.2 m at 0.432 s."""
    cause = found(drive(0.3 * way, 250, ticks=ticks), model=MODEL)
    assert cause.step == step and "stood still for 1.9 s" in cause.message


# The pole as a witness


@both_ways
@pytest.mark.parametrize(("felt_m_s", "ticks"), [(0.85, 4), (0.95, 12), (-0.85, 12)])
def test_the_pole_is_believed_sooner_if_the_drive_explains_a_fifth_of_what_it_felt(way, felt_m_s, ticks):
    """At 3 m/s², the unseen cart gains 0.18 m/s in the witness's window of 60 ms."""
    cause = found(drive(0.1 * way, 60), model=SLIPPERY, felt=[0.0] * 40 + [felt_m_s * way] * 20)
    assert cause.step == 40 + ticks and "pole felt" in cause.message


def test_the_pole_can_agree_from_the_first_tick():
    assert found(drive(0.1, 20), model=SLIPPERY, felt=[0.1] * 20).step == 4


@both_ways
def test_what_the_pole_feels_is_a_push_unless_the_drive_could_be_moving_the_cart(way):
    """These duties would take the unseen cart to 0.015 and 0.03 m/s."""
    assert found(drive(0.105 * way, 60), model=MODEL, felt=[0.5 * way] * 60) is None
    assert found(drive(0.11 * way, 60), model=MODEL, felt=[0.5 * way] * 60)


# A stall


@both_ways
@pytest.mark.parametrize(
    ("rig", "weak", "strong", "step"),
    [
        (RIG, 0.74875, 0.75, 21),
        (make_rig(duty=0.76), 0.74875, 0.75, 21),
        (make_rig(duty=0.7506), 0.74875, 0.75, 51),
        (CAPPED, 0.19875, 0.2, 51),
    ],
)
def test_three_quarters_duty_must_start_the_cart_in_200_ms_and_a_lower_cap_in_500(
    way, rig, weak, strong, step
):
    assert found(drive(weak * way, 60), rig) is None
    cause = found(drive(strong * way, 60), rig)
    assert cause.step == step and "did not move" in cause.message


def test_strong_drive_adds_up_over_short_trials_and_missed_samples():
    """The tick in which the plant disarms does not count."""
    assert found([*drive(0.9, 11), PAUSE, *drive(-0.9, 20)]).step == 12 + 11
    assert found(drive(0.9, 10, ticks=4)).step == 6


def under_way(way, steps=71):
    return drive(0.1 * way, steps, 3)


@both_ways
def test_without_a_model_a_fifth_more_duty_than_kept_the_cart_moving_must_start_it_in_120_ms(way):
    assert found(under_way(way) + drive(0.29 * way, 40)) is None
    cause = found(under_way(way) + drive(0.31 * way, 40))
    assert cause.step == 71 + 13 and "limit is 0.12 s" in cause.message
    assert found(under_way(way) + drive(0.31 * way, 40, ticks=4)).step == 71 + 4
    assert found(under_way(way) + drive(0.31 * way, 40), model=MODEL) is None


def test_a_duty_is_proven_only_by_700_ms_of_motion():
    assert found(under_way(1, 70) + drive(0.31, 40)) is None


def test_at_a_low_cap_the_cap_must_start_the_cart():
    assert found(under_way(1) + drive(0.19875, 40), CAPPED) is None
    assert found(under_way(1) + drive(0.2, 40), CAPPED).step == 71 + 13


@both_ways
def test_the_push_is_timed_from_when_it_reached_the_proven_duty(way):
    assert found(under_way(way) + drive(0.1 * way, 20) + drive(0.31 * way, 20)).step == 91 + 1
    assert found(under_way(way) + drive(0.09 * way, 20) + drive(0.31 * way, 20)).step == 91 + 13


@both_ways
@pytest.mark.parametrize("duty", [-0.31, 0.0, None])
def test_a_push_that_is_broken_off_is_timed_afresh(way, duty):
    """From its second tick."""
    script = [*under_way(way), *drive(0.31 * way, 10), Step(duty=duty and duty * way)]
    assert found(script + drive(0.31 * way, 20)).step == len(script) + 1 + 13


@both_ways
def test_without_a_model_steps_both_ways_must_restart_a_cart_that_less_has_moved(way):
    def steps(duty, moved=9, back=20, model=None, **rest):
        script = (
            drive(0.1, moved, 3, **rest) + drive(duty * way, 30, **rest) + drive(-duty * way, back, **rest)
        )
        return found(script, model=model)

    cause = steps(0.125)
    assert cause.step == 9 + 30 + 13 and "limit is 0.25 s" in cause.message
    assert steps(0.125, ticks=2).step == 9 + 30 + 7
    assert steps(0.115) is None
    assert [bool(steps(duty, moved=6)) for duty in (0.265, 0.275)] == [False, True]
    assert steps(0.115, moved=18) is None is steps(0.5, moved=0)
    assert steps(0.125, back=0) is None
    assert steps(0.125, status=0) is None
    assert steps(0.125, model=MODEL) is None


# A swing without a cause


def swing(way, steps=40, **rest):
    return [Step(pole=way, duty=0.1, **rest)] * steps


@both_ways
@pytest.mark.parametrize(
    ("rig", "counts"),
    [
        (RIG, 10),  # 0.85°, and the 0.11° that two counts of the cart could swing a pendulum of 0.1 m
        (make_rig(counts_per_m=1000), 20),  # 0.85° and 1.15°
        (make_rig(counts_per_rev=360), 4),  # three counts and 0.11°
    ],
)
def test_without_a_model_a_quiet_pole_that_begins_to_swing_tells_of_the_cart(way, rig, counts):
    cause = found([PAUSE] * 65 + swing(way), rig)
    assert cause.step == 65 + counts and "pole swung" in cause.message
    assert found([PAUSE] * 65 + swing(way), rig, MODEL) is None


def test_a_quiet_pole_has_kept_within_a_degree_for_650_ms():
    def sway(counts):
        return [Step(pole=turn, duty=None) for turn in [1] * counts + [-1] * 2 * counts + [1] * counts]

    assert found([PAUSE] * 64 + swing(1)) is None
    assert found([Step(duty=None, ticks=65), *swing(1)])
    assert found([PAUSE] * 65 + sway(10) + swing(1)).step == 105 + 14 + 10
    assert found([PAUSE] * 65 + sway(11) + swing(1)) is None


@both_ways
def test_a_free_swing_that_grows_tells_too(way):
    """It swings 10° to either side, and is on its way back to the middle."""
    turns = [5] * 20 + [-5] * 40 + [5] * 40 + [-5] * 20
    free = [Step(pole=turn, duty=None) for turn in turns]
    assert found(free + swing(way, 160)).step == 120 + 140 + 10
    assert found(free[:80] + swing(way, 160)) is None


def test_the_pole_is_a_witness_once_its_swing_is_known():
    cart = StillCart(RIG)
    known = [cart.check(*pair, None, 0.0) or cart.has_witness for pair in readings([PAUSE] * 65)]
    assert known == [False] * 64 + [True]


@both_ways
def test_counted_travel_excuses_the_swing_that_it_could_give_the_shortest_pole(way):
    """4 mm over 0.1 m is 2.3°. After a rest, the pole must be seen to hang still again."""
    start = [PAUSE] * 65 + drive(0.1 * way, 4, 10) + drive(0.1 * way, 2)
    assert found(start + swing(1)).step == 65 + 6 + 10 + 23
    assert found([*[PAUSE] * 65, Step(10 * way, duty=None), *swing(1)]) is None
    assert found([*start, PAUSE, PAUSE, *swing(1)]) is None
    assert found(start + [PAUSE] * 70 + swing(1)).step == 65 + 6 + 70 + 10


def test_a_rest_after_2_mm_of_travel_forgets_nothing():
    def after(counts):
        return found([*[PAUSE] * 65, *drive(0.1, 1, counts), *drive(0.1, 2), PAUSE, PAUSE, *swing(1)])

    assert after(20) and after(21) is None


def test_a_swing_that_grows_after_a_short_pulse_still_tells():
    script = [PAUSE] * 65 + swing(0, 3) + [Step(pole=10, duty=None)] * 4 + swing(0, 3)
    assert found(script).step == 65 + 3 + 4 + 1


@both_ways
def test_a_pole_that_is_known_to_stand_may_fall_by_itself(way):
    def from_deg(angle_deg, status=ZEROED):
        held = [Step(pole=10 * angle_deg * way, duty=None, status=status)] + [
            PAUSE._replace(status=status)
        ] * 70
        return found(held + swing(way, status=status))

    assert from_deg(180) is None and from_deg(95) is None
    assert from_deg(85) and from_deg(180, status=Status.CART_ZEROED)


def test_a_noisy_pole_must_swing_further_by_half_of_its_band_and_its_marked_counts_show_nothing():
    noisy, quiet = make_rig(noise_counts=4.0), [PAUSE] * 200

    def lean(counts):
        return [Step(pole=counts, duty=0.1)] + [Step(duty=0.1)] * 30

    assert found(quiet + lean(15), noisy) is None
    assert "pole swung" in found(quiet + lean(16), noisy).message
    marked = Step(duty=None, status=ZEROED | Status.NO_ANGLE)
    assert found([PAUSE] * 100 + [marked] * 100 + lean(50), noisy) is None


def test_the_swing_is_measured_from_where_the_pole_rested():
    assert found([Step(pole=1, duty=None)] * 100 + [PAUSE] * 65 + [Step(duty=0.1)] * 30) is None


@both_ways
def test_it_keeps_the_least_mean_duty_that_the_cart_has_clearly_followed(way):
    cart = StillCart(RIG)
    script = [
        Step(way * counts, duty=way * duty) for counts, duty in [(3, 0.3), (4, 0.7), (4, 0.2), (4, 0.8)]
    ]
    assert cart.least_duty == 0
    assert not any(cart.check(last, reading, None, 0.0) for last, reading in readings(script))
    assert cart.least_duty == pytest.approx(0.4)
