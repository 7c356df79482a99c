"""A pole of 0.25 m hangs from a cart that goes to and fro. The count may lose a share of one direction."""

import math

import numpy as np
import pytest
from pytest import approx

from controller import codec
from controller.model.history import History
from controller.rig import GRAVITY_M_S2
from controller.safety.one_way_slip import OneWaySlip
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
    [(weight, weighted, *_)] = check.sums
    return weighted / weight


@both_ways
def test_a_count_that_loses_a_tenth_one_way_is_found_and_the_side_named(way):
    cause = found(lost=0.1, way=way, zero_rad=1.0)
    assert cause.code == "COUNT_JUMP" and ("positive" if way > 0 else "negative") in cause.message


@both_ways
@pytest.mark.parametrize("lost", [0.5, 0.85])
def test_so_is_one_that_loses_most_of_it(way, lost):
    assert found(lost=lost, way=way, ticks=300).code == "COUNT_JUMP"


@both_ways
@pytest.mark.parametrize("gained", [0.15, 0.6])
def test_so_is_one_that_runs_ahead_one_way_as_when_a_belt_jumps_its_teeth(way, gained):
    assert found(lost=-gained, way=way, ticks=300).code == "COUNT_JUMP"


@both_ways
@pytest.mark.parametrize(("back_m_s2", "is_evidence"), [(0.099, False), (0.101, True)])
def test_motion_nearly_all_one_way_is_no_evidence_since_a_push_can_explain_it(way, back_m_s2, is_evidence):
    row = [3, 0, way * (3 - 2 * back_m_s2), *[0] * 8, 0.9]
    check = OneWaySlip(columns=np.outer((-1.0) ** np.arange(100), row))
    check.check(0.0, History(), MODEL, 0.0)
    assert len(check.sums) == is_evidence


@pytest.mark.parametrize("scale", [0.9, 1.0, 1.1])
def test_a_wrong_scale_is_the_same_both_ways_and_no_slip(scale):
    assert found(scale=scale, ticks=400) is None
    assert measured(scale=scale) == approx(0, abs=0.002)


@both_ways
@pytest.mark.parametrize("zero_rad", [0.0, 0.04])
def test_the_slip_is_measured_though_the_angles_zero_is_off(way, zero_rad):
    assert measured(lost=0.2, way=way, zero_rad=zero_rad) == approx(way * 0.25 / 2, rel=0.02)


@pytest.mark.parametrize(("rms_m_s2", "is_slip"), [(0.49, False), (0.51, True)])
def test_gentle_motion_is_no_evidence(rms_m_s2, is_slip):
    check = OneWaySlip(columns=np.outer(rms_m_s2 * (-1.0) ** np.arange(100), [1, *[0] * 10, 0.3]))
    assert bool(check.check(0.0, History(), MODEL, 0.0)) == is_slip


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
    assert fits == [(2, 150), (27, 25), (52, 25), (111, 59), (401, 150)]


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


def test_a_fit_in_hand_survives_a_snapshot():
    *_, (_, history) = swung(lost=0.3)
    check = OneWaySlip()
    check.check(0.0, history, MODEL, 0.0)
    restored = codec.decode(codec.encode(check), OneWaySlip)
    assert restored.check(0.0, history, MODEL, 0.0) == check.check(0.0, history, MODEL, 0.0) is not None


@both_ways
def test_the_limit_is_15_mm_a_metre_and_three_standard_errors(way):
    assert OneWaySlip().weigh(way * 0.0449, 0.004, 0.25) is None
    message = OneWaySlip().weigh(way * 0.0451, 0.004, 0.25).message
    assert "went 45 mm further" in message and "the limit is 15" in message


def test_one_fit_counts_for_no_more_than_two_fifths_of_its_samples():
    limit = 0.015 + 3 * 0.005 / math.sqrt(0.4)
    assert OneWaySlip().weigh(0.999 * limit, 0.004, 1.0) is None
    assert OneWaySlip().weigh(1.001 * limit, 0.004, 1.0)


@both_ways
@pytest.mark.parametrize("sound_fits", [0, 5, 100])
def test_sound_fits_do_not_dilute_a_slip_that_begins_after_them(way, sound_fits):
    check = OneWaySlip()
    assert not any(check.weigh(0.0, 0.004, 1 / 6) for _ in range(sound_fits))
    causes = [check.weigh(way * 0.07, 0.013, 1 / 6) for _ in range(4)]
    assert not any(causes[:3]) and "went 70 mm further" in causes[3].message


def test_weak_evidence_adds_up_over_24_fits_and_no_more():
    def named_at(slip):
        check = OneWaySlip()
        return next((fit for fit in range(1, 60) if check.weigh(slip, 0.004, 1 / 6)), None)

    assert [named_at(0.015 + 3 * 0.005 * math.sqrt(6 / fits)) for fits in (23.9, 24.1)] == [24, None]


@both_ways
def test_short_of_proof_the_cart_is_taken_to_be_astray_by_the_likely_slip_of_its_travel(way):
    """Each fit is as sure as the prior, so one is believed by half, and two by two thirds."""
    check, error = OneWaySlip(span_m=2.0), math.sqrt(0.06**2 / 4 - 0.003**2)
    check.weigh(way * 0.08, error, 0.25)
    assert check.likely_m == approx(way * 0.04 * 2.0)
    check.weigh(way * 0.08, error, 0.25)
    assert check.likely_m == approx(way * 0.08 * 2 / 3 * 2.5)


@both_ways
def test_the_start_that_would_put_the_cart_furthest_astray_is_the_one_allowed_for(way):
    check = OneWaySlip(span_m=1.0)
    check.weigh(-way * 0.01, 0.03, 0.25)
    check.weigh(way * 0.08, math.sqrt(0.06**2 / 4 - 0.003**2), 0.25)
    assert check.likely_m == approx(way * 0.04, rel=0.1) and check.likely_m * way >= 0.04 - 1e-9


def test_a_spans_travel_is_both_ways_and_leaves_out_a_break():
    history, check = History(), OneWaySlip()
    for tick in range(150):
        history.add(0.001 * (tick % 2) + (tick >= 100), 0.0, 0.0, tick not in (0, 100))
    check.check(0.0, history, MODEL, 0.0)
    assert check.span_m == approx(0.148)


def test_a_cart_that_has_been_calm_for_a_span_has_the_whole_track_until_it_moves_briskly():
    check = OneWaySlip(ticks=148, was_lively=False, likely_m=0.05)
    *_, (_, history) = swung()
    astray_m = [check.check(speed, history, MODEL, 0.0) or check.astray_m for speed in (0, 0, 0, 0.1)]
    assert astray_m == approx([0.07, 0.07, 0.0, 0.07])


@both_ways
@pytest.mark.parametrize(("error", "share"), [(math.inf, 1), (math.sqrt(0.06**2 / 4 - 0.003**2), 1 / 2)])
def test_the_drive_says_how_far_astray_the_cart_is_until_the_pole_knows_better(way, error, share):
    check = OneWaySlip(missing_m=way * 0.04, span_m=1.0)
    assert check.weigh(0.0, error, 0.25) is None and check.likely_m == approx(way * 0.04 * share)


def test_the_missing_travel_is_that_of_lively_motion_since_the_last_fit():
    *_, (_, history) = swung()
    check = OneWaySlip(ticks=0, was_lively=False)
    for tick in range(50):
        check.check(0.1 * (tick >= 5), history, MODEL, 0.0, 0.2)
    assert check.sums[:, 2] == approx([0.09, 0.05])
    check.check(0.1, history, MODEL, 0.0)
    assert check.missing_m == 0


def test_nothing_is_astray_before_any_travel_or_after_a_fit_that_says_nothing():
    check = OneWaySlip()
    assert check.astray_m == 0
    assert check.weigh(0.02, 0.1, 0.25) is None and check.astray_m == 0
    check = OneWaySlip(span_m=1.0)
    assert check.weigh(5.0, math.inf, 0.25) is None and check.astray_m == 0
    assert check.weigh(0.1, 0.004, 0.25)
