"""A pole of 0.25 m hangs from a cart that goes to and fro. The count may lose a share of one direction."""

import math

import numpy as np
import pytest
from pytest import approx

from controller import codec
from controller.model.history import History
from controller.rig import GRAVITY_M_S2
from controller.safety.one_way_slip import OneWaySlip, fit_slip, slip_columns
from tests.safety.scripts import MODEL, both_ways


def swung(lost=0.0, way=1, scale=1.0, zero_rad=0.0, ticks=150):
    """Each tick's counted speed, and the history up to it."""
    history, counted_m, angle_rad, rate_rad_s, speed_m_s = History(), 0.0, math.pi, 0.0, 0.0
    for tick in range(ticks):
        for step in range(10):
            time_s = tick / 100 + step / 1000
            acceleration = 4 * math.cos(11 * time_s) + 2 * math.cos(17 * time_s)
            rate_rad_s += 4 * (GRAVITY_M_S2 * math.sin(angle_rad) - acceleration * math.cos(angle_rad)) / 1000
            angle_rad, speed_m_s = angle_rad + rate_rad_s / 1000, speed_m_s + acceleration / 1000
            counted_m += scale * speed_m_s * (1 - lost * (way * speed_m_s > 0)) / 1000
        history.add(counted_m, angle_rad + zero_rad, 0.0, tick > 0)
        yield scale * speed_m_s, history


def found(zero_rad=0.0, **how):
    check = OneWaySlip()
    causes = (
        check.check(speed, history, MODEL, zero_rad) for speed, history in swung(zero_rad=zero_rad, **how)
    )
    return next(filter(None, causes), None)


def measured(model=MODEL, believed_rad=0.0, **how):
    *_, (speed_m_s, history) = swung(**how)
    check = OneWaySlip()
    for _ in range(2):
        check.check(speed_m_s, history, model, believed_rad)
    return check.weighted_slip / check.weight


@both_ways
def test_a_count_that_loses_a_tenth_one_way_is_found_and_the_side_named(way):
    cause = found(lost=0.1, way=way, zero_rad=1.0)
    assert cause.code == "COUNT_JUMP" and ("positive" if way > 0 else "negative") in cause.message


@pytest.mark.parametrize("scale", [0.9, 1.0, 1.1])
def test_a_wrong_scale_is_the_same_both_ways_and_no_slip(scale):
    assert found(scale=scale, ticks=400) is None
    assert measured(scale=scale) == approx(0, abs=0.002)


@both_ways
@pytest.mark.parametrize("zero_rad", [0.0, 0.04])
def test_the_slip_is_measured_though_the_angles_zero_is_off(way, zero_rad):
    assert measured(lost=0.2, way=way, zero_rad=zero_rad) == approx(way * 0.25 / 2, rel=0.02)


def test_a_belt_that_a_whirling_pole_stretches_is_no_slip():
    history, angle_rad, rate_rad_s = History(), 0.4, 0.0
    for tick in range(150):
        time_s = tick / 100
        pull = math.sin(angle_rad) * (rate_rad_s**2 - 4 * GRAVITY_M_S2 * math.cos(angle_rad))
        history.add(-0.1 * math.cos(4 * time_s) - 1e-5 * pull, angle_rad, 0.0, True)
        for step in range(100):
            acceleration = 1.6 * math.cos(4 * (time_s + step / 1e4))
            rate_rad_s += 4 * (GRAVITY_M_S2 * math.sin(angle_rad) - acceleration * math.cos(angle_rad)) / 1e4
            angle_rad += rate_rad_s / 1e4
    assert fit_slip(slip_columns(history.latest(), 4.0, 0.0))[0] == approx(0, abs=0.003)


def test_the_columns_are_those_of_the_poles_equation():
    """At 0.3 rad from upright and 0.2 rad/s, on a cart that gains 1 m/s² backwards."""
    history = History()
    for tick in range(-15, 16):
        history.add(-((tick / 100 + 1) ** 2) / 2, 0.8 + tick / 500, 0.0, tick > -15)
    sin, cos = math.sin(0.3), math.cos(0.3)
    expected = [-cos, GRAVITY_M_S2 * sin, cos, 0.2 / 4, GRAVITY_M_S2 * cos - sin]
    pull = 0.2**2 * (-(0.2**2) * sin + 4 * 4 * GRAVITY_M_S2 * sin * cos)
    by_angle = expected[-1]
    expected += [by_angle * 0.002, 0, pull * cos, -(0.2**2) * sin / 4]
    expected += [-(0.2**2 / 4 + by_angle) * each for each in (sin, cos)] + [-GRAVITY_M_S2 * sin - cos]
    assert slip_columns(history.latest(), 4.0, 0.5)[4] == approx(np.array(expected), rel=1e-3, abs=1e-5)


def test_a_belt_stretches_by_the_second_difference_of_the_carts_acceleration():
    history = History()
    for tick in range(-15, 16):
        history.add((tick / 100) ** 4, 0.8, 0.0, tick > -15)
    assert slip_columns(history.latest(), 4.0, 0.5)[4, 6] == approx(24 * math.cos(0.3))


@both_ways
def test_the_limit_is_15_mm_a_metre_and_two_and_a_half_standard_errors(way):
    assert OneWaySlip().weigh(way * 0.0274, 0.004, 1.0) is None
    message = OneWaySlip().weigh(way * 0.0276, 0.004, 1.0).message
    assert "went 28 mm further" in message and "the limit is 15" in message
    assert OneWaySlip().weigh(way * 0.0399, 0.004, 0.25) is None
    assert OneWaySlip().weigh(way * 0.0401, 0.004, 0.25)


@pytest.mark.parametrize(("rms_m_s2", "is_slip"), [(0.49, False), (0.51, True)])
def test_gentle_motion_is_no_evidence(rms_m_s2, is_slip):
    check = OneWaySlip(columns=np.outer(rms_m_s2 * (-1.0) ** np.arange(100), [1, *[0] * 10, 0.3]))
    assert bool(check.check(0.0, History(), MODEL, 0.0)) == is_slip


def test_a_fit_to_gentle_motion_is_never_sure_however_well_it_fits():
    columns = np.outer(0.5 * (-1.0) ** np.arange(100), [1, *[0] * 10, 0.064])
    assert fit_slip(columns) == approx((0.064, 0.04), rel=1e-3)
    assert fit_slip(np.zeros((100, 12))) == approx((0, 1e7))


@both_ways
def test_a_fit_that_differs_from_the_one_before_is_less_sure(way):
    def weight(last_slip):
        columns = np.outer(3 * (-1.0) ** np.arange(100), [1, *[0] * 10, 0.1 * way])
        check = OneWaySlip(columns=columns, last_slip=last_slip * way)
        check.check(0.0, History(), MODEL, 0.0)
        assert check.last_slip == approx(0.1 * way)
        return check.weight

    assert weight(0.02) == approx(0.4 / (0.024**2 + 0.003**2), rel=1e-3) and weight(0.1) > 20 * weight(0.02)


def test_evidence_adds_up_and_fades():
    check = OneWaySlip()
    assert check.weigh(0.026, 0.004, 1.0) is None and check.weigh(0.026, 0.004, 1.0)
    check.weigh(0.0, 0.004, 1.0)
    assert check.weight == approx((0.87**2 + 0.87 + 1) / 0.005**2)
    assert check.weighted_slip == approx((0.87**2 + 0.87) * 0.026 / 0.005**2)


@both_ways
def test_it_fits_at_once_and_then_every_250_ms_but_only_after_lively_motion(way):
    *_, (_, history) = swung()
    fits = []

    class Noting(OneWaySlip):
        def weigh(self, slip, error, new_share):
            fits.append((tick, round(new_share * 150, 3)))

    check = Noting()
    for tick in range(1, 500):
        check.check(way * (0.081 if tick in (5, 30, 110, 400) else 0.079), history, MODEL, 0.0)
    assert fits == [(2, 60), (27, 25), (52, 25), (111, 59), (401, 60)]


def test_it_says_in_which_ticks_it_has_worked():
    *_, (_, history) = swung()
    check = OneWaySlip()
    assert [check.check(0.0, history, MODEL, 0.0) or check.has_worked for _ in range(3)] == [1, 1, 0]


def test_with_too_few_samples_it_waits_for_the_next_lively_one():
    *_, (_, history) = swung()
    check = OneWaySlip()
    assert check.check(0.0, next(swung())[1], MODEL, 0.0) is None
    check.check(0.0, history, MODEL, 0.0)
    assert check.columns is None
    check.check(1.0, history, MODEL, 0.0)
    assert check.columns.shape == (128, 12)


def test_an_error_that_could_be_any_of_them_is_shared_by_their_likely_sizes():
    check, variances = OneWaySlip(), np.array([0.2, 0.1, 0.1, 0.3, 0.03, 1.0, 0.2, 0.1, 0.1, 0.15, 0.15]) ** 2
    check.columns = np.outer(2 * np.sin(np.arange(100)), [*[1] * 6, 1e3, 1e4, 10, 10, 10, 0.1])
    assert check.check(0.0, History(), MODEL, 0.0) is None
    share = variances[0] / variances.sum()
    assert check.weighted_slip / check.weight == approx(0.1 * share, rel=1e-3)
    assert 0.4 / check.weight == approx(variances[0] * (1 - share) + 0.003**2, rel=1e-3)


def test_a_fit_in_hand_survives_a_snapshot():
    *_, (_, history) = swung(lost=0.3)
    check = OneWaySlip()
    check.check(0.0, history, MODEL, 0.0)
    restored = codec.decode(codec.encode(check), OneWaySlip)
    assert restored.check(0.0, history, MODEL, 0.0) == check.check(0.0, history, MODEL, 0.0) is not None
