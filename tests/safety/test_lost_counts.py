"""The model's cart has 20 m/s² at full duty, a drag of 10 /s and no friction. The pole's word is scripted."""

import math

import pytest
from pytest import approx

from controller.safety.lost_counts import Loss, LostCounts
from controller.safety.witness import Witness
from tests.safety.scripts import Step, both_ways, make_model, readings

CART = make_model(friction=0.0)
UNSURE = Witness()


def after(script, duty, check=None, model=CART, witness=UNSURE, zero_rad=0.0):
    """The first step only sets the speed."""
    check = check or LostCounts()
    for last, reading in list(readings(script))[1:]:
        check.check(last, reading, duty, model, zero_rad, witness)
    return check


@both_ways
def test_the_missing_speed_is_what_the_duty_would_keep_up_less_what_is_counted(way):
    assert after([Step(20 * way)] * 200, 0.5 * way).missing_m_s == approx(0.8 * way, rel=1e-3)
    assert after([Step(100 * way)] * 200, 0.5 * way).missing_m_s == approx(0, abs=1e-9)


def test_on_a_cart_that_coasts_it_fades_at_3_a_second():
    check = after([Step(20)] * 11, 0.0, LostCounts(missing_m_s=1.0), make_model(drag=0.0, friction=0.0))
    assert check.missing_m_s == approx(math.exp(-0.3))


@pytest.mark.parametrize("script", [[Step(), Step(ticks=2)], [Step(ticks=2), Step()]])
def test_a_missed_sample_says_nothing(script):
    assert after(script, 0.5) == LostCounts() != after([Step(), Step()], 0.5)


def test_a_cart_that_is_moved_by_hand_while_disarmed_is_not_judged():
    check = after([Step(50, duty=None)] * 9, 0.0, LostCounts(0.3, positive=Loss(5.0, 0.1)))
    assert (check.negative, check.positive) == (Loss(), Loss(5.0, 0.1))


@both_ways
@pytest.mark.parametrize("zero_rad", [0.0, 1.0])
def test_the_pole_is_due_to_feel_the_part_across_it(way, zero_rad):
    check = after([Step(), Step()], 0.5 * way, zero_rad=zero_rad)
    assert check.change.speed_m_s == approx(-check.missing_m_s * math.cos(zero_rad))


def support(felt_m_s, way=1, limit_m_s=0.04, pole=0):
    """In a tick at whose end the pole is due to have felt a change of -0.03 m/s."""
    check = LostCounts(positive=Loss(20.0), negative=Loss(20.0))
    check.change.smoothed_m_s = [0.0] * 12
    duty = way * 0.18 / CART.advance((0, 0, math.pi, 0), 1.0)[1]
    script = [Step(pole=-pole), Step(pole=pole), Step()]
    check.check(
        *list(readings(script))[2], duty, CART, 0.0, Witness(change_m_s=felt_m_s, limit_m_s=limit_m_s)
    )
    ahead, behind = (check.positive, check.negative)[::way]
    assert behind == Loss(20 * 0.995 - 0.02) and ahead.lost_m == approx(way * 0.0018)
    return ahead.evidence - behind.evidence


@both_ways
def test_the_pole_sides_with_the_drive_or_with_the_count(way):
    assert support(-0.03 * way, way) == approx(math.log(10))
    assert support(0.0, way) == approx(-math.log(10))
    assert support(-0.015 * way, way) == approx(0, abs=1e-9)


@both_ways
def test_a_hard_push_or_a_pole_that_cannot_tell_counts_for_little(way):
    assert abs(support(0.6 * way)) < 0.11
    assert support(-0.03, limit_m_s=0.0) == 0


def test_a_whirling_pole_is_a_poorer_witness():
    doubt_m_s = 0.05 * (math.radians(8) / 0.01) ** 2 / 4 * 0.06
    assert support(-0.03, pole=80) == approx(math.log(1 + 0.03**2 / (0.01**2 + doubt_m_s**2)))


@both_ways
@pytest.mark.parametrize(
    ("counts", "share", "toll"), [(50, 0.199, 0.12), (50, 0.201, 0.02), (3, 0, 0.12), (1, 0, 0.02)]
)
def test_a_moving_count_that_keeps_up_with_the_drive_is_trusted_again_sooner(way, counts, share, toll):
    speed_m_s = way * counts / 100
    check = LostCounts(
        share * speed_m_s * math.exp(0.1) + 1e-9 * way, positive=Loss(10.0), negative=Loss(10.0)
    )
    after([Step(way * counts)] * 2, speed_m_s / 2, check)
    ahead, behind = (check.positive, check.negative)[::way]
    assert (ahead.evidence, behind.evidence) == approx((9.95 - toll, 9.93))
    assert ahead.lost_m == approx(share * speed_m_s * 0.01 * (share > 0.2), abs=1e-9)


@both_ways
@pytest.mark.parametrize(("counts", "is_ahead"), [(1, False), (3, True)])
def test_the_direction_is_the_counts_unless_that_barely_moves(way, counts, is_ahead):
    check = LostCounts(-way * 0.5, positive=Loss(10.0), negative=Loss(10.0))
    after([Step(way * counts)] * 2, 0.0, check)
    assert ((check.positive if way > 0 else check.negative).evidence < 9.9) == is_ahead


def test_the_loss_is_forgotten_with_its_evidence():
    loss = Loss(0.03, 0.01)
    loss.add(0.0, 0.005)
    assert loss.lost_m == approx(0.015)
    loss.add(0.0, 0.005)
    assert loss == Loss()


@both_ways
def test_it_is_a_fault_once_it_is_sure_and_over_20_mm(way):
    cause = Loss(25.1, way * 0.0201).fault()
    assert cause.code == "COUNT_JUMP" and "0.020 m further than its count; the limit is 0.02" in cause.message
    assert Loss(24.9, way * 0.0201).fault() is None is Loss(25.1, way * 0.0199).fault()
    check = LostCounts(positive=Loss(30, 0.1), negative=Loss(30, -0.2))
    message = check.check(*list(readings([Step(way * 50)] * 2))[1], way * 0.25, CART, 0.0, UNSURE).message
    assert ("0.100" if way > 0 else "0.200") in message


def test_a_suspicion_is_enough_for_the_fence():
    assert LostCounts(0.5, positive=Loss(3.1, 0.1), negative=Loss(2.9, -0.2)).unseen == [(0.1, 0.5)]
    assert LostCounts(0.5, positive=Loss(2.9, 0.1), negative=Loss(3.1, -0.2)).unseen == [(-0.2, 0.5)]


def test_a_steady_missing_speed_is_no_change_for_the_pole():
    check = after([Step(20)] * 200, 0.5)
    assert check.change.speed_m_s == approx(-check.missing_m_s)
