"""The cart's count, the pole's count and the drive must agree."""

import pytest

from controller.protocol.messages import Status
from controller.safety.drift import Streak
from controller.safety.lost_counts import Loss
from controller.safety.response import ResponseChecks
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
from tests.safety.test_one_way_slip import swung
from tests.safety.test_stall_fit import stepped

FINE = make_rig(counts_per_m=20_000)


def found(script, rig=RIG, model=None, **options):
    checks = ResponseChecks.of(rig)
    return first_fault(lambda last, reading: checks.check(last, reading, model, **options), script, rig)


def moving(way, *counts, **rest):
    return [Step(way * count, **rest) for count in counts]


def backwards(way, *counts, duty=0.2, pole=2):
    return [Step(-way * count, way * pole, way * duty) for count in counts]


def test_the_first_sample_and_a_repeated_one_are_not_judged():
    [(last, reading)] = readings([Step(errors=50)])
    assert ResponseChecks.of(RIG).check(None, reading) is None
    assert found([Step(errors=50, ticks=0), Step()]) is None
    assert ResponseChecks.of(RIG).check(last, reading).code == "ENCODER_ERRORS"


def test_a_still_cart_and_a_still_pole_are_faults():
    assert found([Step(duty=0.9)] * 30).code == "NO_MOTION"
    assert found([Step()] * 20 + [Step(13)] * 80).code == "POLE_STILL"


def test_a_cart_that_coasted_in_the_brakes_trial_cannot_stop_dead():
    script, checks = [Step(20, 2, 0.1)] * 20 + [Step(0, 2)] * 10, ResponseChecks.of(RIG)
    checks.note_coast(0.5)
    assert "stopped dead" in first_fault(checks.check, script).message
    assert found(script) is None


@both_ways
def test_the_pole_bears_witness_against_the_carts_count(way):
    """A pole that hangs still says that the cart has not moved, unless the zero says that it is held out."""
    script = [Step(duty=0.2 * way)] * 40
    assert found(script, model=MODEL) is None
    assert "pole felt" in found(script, model=MODEL, zero_rad=0.5).message


@both_ways
@pytest.mark.parametrize(
    ("rig", "model", "most"),
    [
        (RIG, None, 44),  # 1.5 mm, and the 3 mm that 60 m/s² adds in a tick
        (RIG, MODEL, 24),  # 1.5 mm, and the 1 mm of the model's 20 m/s²
        (make_rig(counts_per_m=500), None, 5),  # four counts, and 3 mm
    ],
)
def test_a_jump_of_the_carts_count_is_found_a_tick_later(way, rig, model, most):
    assert found(moving(way, 5, 5 + most, 5, 5), rig, model) is None
    cause = found(moving(way, 5, 5 + most + (2 if rig is RIG else 1), 5, 5), rig, model)
    assert (cause.step, cause.code) == (3, "COUNT_JUMP") and "cart's count" in cause.message


@both_ways
@pytest.mark.parametrize(("counts_per_rev", "counts", "limit"), [(3600, 30, "0.052"), (240, 4, "0.105")])
def test_the_poles_count_may_jump_by_three_degrees_or_four_counts(way, counts_per_rev, counts, limit):
    def jump(size):
        script = [Step(pole=way * turn) for turn in (*[7] * 23, 7 + size, 7)]
        return found(script, make_rig(counts_per_rev=counts_per_rev))

    assert jump(counts - 1) is None
    cause = jump(counts + 1)
    assert (cause.step, cause.code) == (25, "COUNT_JUMP")
    assert "pole's count" in cause.message and f"limit is {limit}" in cause.message


@both_ways
def test_a_push_is_no_jump_because_its_speed_stays(way):
    assert found(moving(way, 0, 100, 100, 100)) is None
    assert found(moving(way, 0, 100, 200, 300)) is None
    assert found(moving(way, 0, 100, 60, 60)) is None
    assert found(moving(way, 60, 100, 0, 0)) is None


@both_ways
def test_a_rig_that_rattles_is_allowed_three_times_its_largest_rattle_more(way):
    assert found(moving(way, 0, 40, 0, 0, 10, 0, 0, 45 + 119, 0)) is None
    assert found(moving(way, 0, 40, 0, 0, 10, 0, 0, 45 + 121, 0)).code == "COUNT_JUMP"


def test_speeds_are_not_compared_across_missed_samples():
    assert found([Step(), Step(100, 100), Step(ticks=2), Step()]) is None


def test_before_there_is_a_zero_a_jump_matters_once_the_cart_has_been_driven():
    jump = moving(1, 0, 0, 100, 0, status=0)
    assert found(jump) is None
    assert found([Step(5, duty=0.2, status=0), *jump]).code == "COUNT_JUMP"


@both_ways
@pytest.mark.parametrize(("start", "limit"), [(0, 9), (20, 29), (-20, 9)])
def test_a_steady_push_must_not_speed_the_cart_up_the_other_way(way, start, limit):
    """By 0.04 m/s and a count, for seven ticks, after the seven that a delayed motor may take."""
    assert found(backwards(way, start, *[limit - 1] * 30), FINE) is None
    cause = found(backwards(way, start, *[limit + 1] * 30), FINE)
    assert (cause.step, cause.code) == (14, "WRONG_DIRECTION")
    assert "After 0.14 s" in cause.message


@both_ways
def test_the_limit_allows_for_one_count_of_a_coarse_encoder(way):
    coarse = make_rig(counts_per_m=1000)
    assert found(backwards(way, 0, *[1] * 30), coarse) is None
    assert found(backwards(way, 0, *[2] * 30), coarse).step == 14


@both_ways
def test_a_push_begins_with_its_first_duty(way):
    assert found([Step()] * 5 + backwards(way, *[10] * 30)).step == 4 + 14


@both_ways
@pytest.mark.parametrize(
    ("model", "weak", "enough"),
    [
        (None, 0.1, 0.105),
        # 0.1 more than the dead band of 0.1, and the pole's pull of 0.05 (4 g + 3²) / 20 = 0.1205.
        (make_model(reaction=0.05), 0.32, 0.3225),
    ],
)
def test_a_push_that_the_pole_could_overcome_proves_nothing(way, model, weak, enough):
    assert found(backwards(way, 0, *[10] * 20, duty=weak), model=model) is None
    assert found(backwards(way, 0, *[10] * 20, duty=enough), model=model).code == "WRONG_DIRECTION"


@both_ways
def test_a_pole_at_over_3_rad_s_may_drag_the_cart_against_its_drive(way):
    assert found(backwards(way, 0, *[10] * 20, pole=17)).code == "WRONG_DIRECTION"
    assert found(backwards(way, 0, *[10] * 20, pole=18)) is None


def test_a_pole_whose_count_is_in_doubt_may_be_whirling():
    assert found([Step()] * 20 + backwards(1, *[40] * 80, pole=0)).code == "POLE_STILL"


@both_ways
def test_short_pushes_add_up_until_the_cart_follows_one(way):
    """The first push goes wrong for four ticks beyond its seven, so the second needs only three."""
    first, second = backwards(way, 0, *[10] * 11), backwards(-way, *[10] * 20)
    assert found([*first, Step(), *second]).step == len(first) + 7 + 3
    assert found(backwards(way, 0, *[10] * 12, 3, *[10] * 20)).step == 14 + 7


def test_twenty_illegal_transitions_are_allowed():
    assert found([Step(errors=1)] * 30)[:2] == (21, "ENCODER_ERRORS")


def test_one_illegal_transition_is_forgiven_each_second_but_none_in_advance():
    def after(ticks):
        return found([Step(errors=20), Step(ticks=ticks - 2), Step(errors=1)])

    assert after(99) and after(100) is None and after(200) is None
    assert found([Step(ticks=100), Step(errors=20)]) is None
    assert found([Step(ticks=100), Step(errors=21)])


def test_illegal_transitions_while_disarmed_are_a_fault_on_arming():
    assert found([Step(errors=30, duty=None), Step(duty=None), Step()]).step == 3


def test_the_plants_counter_of_illegal_transitions_wraps():
    script = [Step(errors=65_530, ticks=0), Step(errors=20), Step(errors=1)]
    assert found(script).step == 3


@both_ways
def test_a_noisy_count_may_jump_by_ten_times_its_noise_more_and_only_the_excess_is_rattle(way):
    def jumps(*sizes):
        script = [
            step for size in sizes for step in [Step(pole=way * 7)] * 250 + [Step(pole=way * (7 + size))]
        ]
        return found([*script, Step(pole=way * 7)], make_rig(noise_counts=10.0))

    assert jumps(129) is None and jumps(131).code == "COUNT_JUMP"
    assert jumps(110, 159) is None and jumps(110, 161).code == "COUNT_JUMP"


def test_no_jump_of_the_pole_is_judged_across_a_gap_or_before_its_noise_is_known():
    steady, marked = [Step(pole=7)] * 30, Step(pole=7, status=ZEROED | Status.NO_ANGLE)
    assert found([*steady, Step(pole=60), marked, *steady]) is None
    assert found([*steady[:5], Step(pole=100), *steady]) is None


def test_a_still_count_at_an_angle_is_a_dead_pole():
    assert "cannot stay" in found([Step(2)] * 150, model=MODEL, zero_rad=0.5).message


def test_a_tick_that_fits_the_slip_leaves_the_stall_for_later():
    model, history = make_model(friction=0.0, damping=0.2), stepped(stall=range(21, 41))

    def found_at(ticks):
        checks = ResponseChecks.of(RIG)
        checks.lost_steps.ticks, checks.lost_steps.unjudged_ticks, checks.slip.ticks = 60, ticks, 150
        return first_fault(lambda *pair: checks.check(*pair, model, 0.0, history), [Step(2, 5)] * 9).step

    assert [found_at(ticks) for ticks in (4, 2, 1, 0)] == [5, 5, 5, 6]


@pytest.mark.parametrize(("slip_ticks", "weighed"), [(0, False), (1, True), (1, False)])
def test_a_tick_with_either_fit_has_worked(slip_ticks, weighed):
    checks = ResponseChecks.of(RIG)
    checks.slip.ticks, checks.lost_steps.has_worked = slip_ticks, weighed
    assert checks.has_worked == (weighed or not slip_ticks)


def test_with_a_history_a_stall_is_found():
    model, history = make_model(friction=0.0, damping=0.2), stepped(stall=range(21, 41))
    assert found([Step(2, 5)] * 60, model=model, history=history).code == "STEPS_LOST"


def test_with_a_model_a_cart_that_creeps_or_collides_is_found():
    assert "only crept" in found([Step(2, pole=1, duty=0.5)] * 20, model=MODEL).message
    script = [Step(50, pole=1, duty=0.35)] * 12 + [Step(2, pole=1, duty=0.35)]
    assert "hit something" in found(script, model=MODEL).message


def test_with_a_model_a_count_that_runs_on_under_the_brake_is_found():
    assert (
        "encoder drifts" in found([Step(2, pole=1), Step(2, pole=-1), Step(2, 2)] * 200, model=MODEL).message
    )


def test_a_cart_that_a_dead_pole_drags_to_a_stop_has_hit_nothing():
    script = [Step(duty=0.0)] * 25 + [Step(50, duty=0.35)] * 12 + [Step(2, duty=0.35)]
    assert found(script, model=MODEL) is None


def test_with_a_history_a_slip_is_found_unless_the_pole_is_in_doubt():
    *_, (_, history) = swung(lost=0.3)
    assert "coupler slips" in found([Step(2, 5)] * 25, model=MODEL, history=history).message

    def after_standing(ticks):
        checks = ResponseChecks.of(RIG)
        checks.pole.ticks, checks.slip.ticks = ticks - 3, 150
        return first_fault(lambda *pair: checks.check(*pair, MODEL, 0.0, history), [Step(2)] * 3)

    assert after_standing(10) and not after_standing(11)


@pytest.mark.parametrize(("delay", "steps"), [(0.0, 2), (0.6, 3), (2.4, 4)])
def test_the_count_is_held_against_the_duty_that_the_cart_has_felt(delay, steps):
    checks, missing_m_s = ResponseChecks.of(RIG), []
    for pair in readings([Step(), *[Step(duty=0.5)] * 4]):
        checks.check(*pair, make_model(delay=delay))
        missing_m_s.append(checks.lost_counts.missing_m_s)
    assert [bool(each) for each in missing_m_s].index(True) + 1 == steps


def doubting():
    checks = ResponseChecks.of(RIG)
    checks.slip.evidence.astray_m, checks.lost_counts.positive = (-0.1, 0.01), Loss(30.0, 0.2)
    checks.lost_steps.settled_m, checks.lost_steps.astray_m = (-0.01, 0.02), (-0.03, 0.04)
    return checks


def test_each_check_that_doubts_the_count_tells_the_fence():
    checks = doubting()
    checks.slip.faster_m_s = 0.3
    assert checks.unseen == [(0, 0), (0.2, 0), (-0.1, 0.3), (0.04, 0.3)]
    assert "pole agree" in first_fault(lambda *pair: checks.check(*pair, MODEL), [Step(3, 1)] * 3).message


@pytest.mark.parametrize(
    ("cart_ticks", "pole_ticks", "code"), [(5, 10, "COUNT_JUMP"), (6, 10, "NO_MOTION"), (5, 11, None)]
)
def test_lost_counts_are_named_by_which_count_has_stopped(cart_ticks, pole_ticks, code):
    checks = doubting()
    checks.cart.still.ticks, checks.pole.ticks = cart_ticks - 2, pole_ticks - 2
    cause = first_fault(lambda *pair: checks.check(*pair, MODEL), [Step(duty=0.2)] * 2)
    assert (cause and cause.code) == code


def test_a_cart_under_a_calmly_standing_pole_has_the_whole_track():
    checks = doubting()
    checks.slip.stood_ticks, checks.slip.gentle_ticks = 1, 999
    assert checks.unseen == [(0, 0), (0.2, 0), (0, 0), (0, 0)]


def test_a_drift_that_is_not_yet_a_fault_is_allowed_for():
    checks = ResponseChecks.of(RIG)
    checks.drift.streak = Streak(tests=8, speed_m_s=0.001, seconds=50)
    assert checks.astray_m == (-0.05, 0)


def test_doubts_of_the_count_outlast_a_stop_but_not_homing():
    kept = doubting().rearmed(is_zeroed=True)
    assert kept.unseen == [(0, 0), (-0.1, 0), (0.02, 0)]
    assert kept.lost_steps.settled_m == (-0.01, 0.02)
    assert doubting().rearmed(is_zeroed=False).unseen == [(0, 0)] * 3
    (checks := doubting()).slip.gentle.is_suspected = True
    assert [checks.rearmed(is_zeroed).slip.gentle.is_suspected for is_zeroed in (True, False)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(("status", "travel_m"), [(ZEROED, 0.025), (0, 0)])
def test_the_slip_is_watched_with_no_model_but_not_in_homing(status, travel_m):
    checks = ResponseChecks.of(RIG)
    for pair in readings([Step(50, status=status)] * 5):
        checks.check(*pair, None, 0.0, stepped())
    assert checks.slip.forth_m == pytest.approx(travel_m)
