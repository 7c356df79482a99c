"""Scripted fits of a one-way slip. Each span has 1 m of travel to the positive side, and 2 m back."""

import math

import numpy as np
import pytest
from pytest import approx

from controller.safety.slip import UNKNOWN, Slip, lost_share
from controller.safety.slip_evidence import SlipEvidence
from tests.safety.scripts import both_ways


def weigh(evidence, pole=UNKNOWN, drive=UNKNOWN, share=0.25, has_stood=True):
    return evidence.weigh(pole, drive, share, (1.0, 2.0), (0.1, 0.2), has_stood)


def by_pole(size, weight):
    return Slip(size, math.sqrt(0.25 / weight - 0.003**2))


def by_drive(size, weight):
    return Slip(size, math.sqrt(0.25 / weight - 0.017**2))


def astray_m(by_pole=0.0, by_drive=0.0, fits=1):
    """The fence's range for these slips."""
    shares = 1.4 * lost_share(by_pole), 1.1 * lost_share(by_drive)
    return 2 * min(0, *shares) * (0.9 + fits / 10), max(0, *shares) * (0.9 + fits / 10)


@both_ways
def test_the_limit_is_15_mm_a_metre_and_three_standard_errors(way):
    assert weigh(SlipEvidence(), Slip(way * 0.0449, 0.004)) is None
    message = weigh(SlipEvidence(), Slip(way * 0.0451, 0.004)).message
    assert f"went 45 mm further to the {'positive' if way > 0 else 'negative'}" in message
    assert "the limit is 15" in message


def test_one_fit_counts_for_no_more_than_two_fifths_of_its_samples():
    limit = 0.015 + 3 * 0.005 / math.sqrt(0.4)
    assert weigh(SlipEvidence(), Slip(0.999 * limit, 0.004), share=1.0) is None
    assert weigh(SlipEvidence(), Slip(1.001 * limit, 0.004), share=1.0)


@both_ways
@pytest.mark.parametrize("sound_fits", [0, 5, 100])
def test_sound_fits_do_not_dilute_a_slip_that_begins_after_them(way, sound_fits):
    evidence = SlipEvidence()
    assert not any(weigh(evidence, Slip(0.0, 0.004), share=1 / 6) for _ in range(sound_fits))
    causes = [weigh(evidence, Slip(way * 0.07, 0.013), share=1 / 6) for _ in range(4)]
    assert not any(causes[:3]) and "went 70 mm further" in causes[3].message
    assert len(evidence.sums) == min(sound_fits + 4, 23)


@pytest.mark.parametrize(("errors_in_24_fits", "named_at"), [(1.01, 212), (0.99, None)])
def test_weak_evidence_adds_up_for_as_long_as_it_takes_if_24_fits_give_a_standard_error(
    errors_in_24_fits, named_at
):
    evidence, pole = SlipEvidence(), by_pole(0.015 + errors_in_24_fits / math.sqrt(24 * 100), 100)
    assert next((fit for fit in range(1, 300) if weigh(evidence, pole)), None) == named_at


@both_ways
def test_short_of_proof_the_cart_is_taken_to_be_astray_by_the_likely_slip_of_its_travel(way):
    """Each fit is as sure as the prior, so one is believed by half, and two by two thirds."""
    evidence = SlipEvidence()
    weigh(evidence, by_pole(way * 0.06, 400))
    assert evidence.astray_m == approx(astray_m(way * 0.03))
    weigh(evidence, by_pole(way * 0.06, 400))
    assert evidence.astray_m == approx(astray_m(way * 0.04, fits=2)) and evidence.lost_share == 0


@both_ways
def test_the_start_that_would_put_the_cart_furthest_astray_is_the_one_allowed_for(way):
    evidence = SlipEvidence()
    weigh(evidence, by_pole(-way * 0.01, 400))
    weigh(evidence, by_pole(way * 0.08, 400))
    assert evidence.astray_m == approx(astray_m(way * 0.04))


@both_ways
def test_if_the_two_witnesses_point_opposite_ways_both_are_allowed_for(way):
    weigh(evidence := SlipEvidence(), by_pole(way * 0.06, 400), by_drive(-way * 0.05 * 800 / 799, 799))
    assert evidence.astray_m == approx(astray_m(way * 0.03, -way * 0.05))
    assert evidence.lost_share == approx(lost_share(-way * 0.05))


@both_ways
@pytest.mark.parametrize(("errors", "belief"), [(2, 1), (1.001, 1), (0.999, 0.999**2), (0.5, 0.25)])
def test_the_drive_is_believed_in_full_beyond_its_standard_error(way, errors, belief):
    slip, evidence = way * errors * math.sqrt(0.02**2 + 1 / 400), SlipEvidence()
    assert weigh(evidence, drive=by_drive(slip * 400 / 399, 399)) is None
    assert evidence.astray_m == approx(astray_m(by_drive=belief * slip))
    assert evidence.lost_share == approx(lost_share(slip) * (belief == 1))


@both_ways
@pytest.mark.parametrize(("support", "is_believed"), [(-2.51, False), (-2.49, True), (2.49, True)])
def test_the_pole_refutes_the_drive(way, support, is_believed):
    evidence, felt = SlipEvidence(), way * (support / (0.2 * 100) + 0.1)
    assert weigh(evidence, by_pole(felt, 100), by_drive(way * 0.2 * 400 / 399, 399)) is None
    assert evidence.astray_m == approx(astray_m(felt / 5, way * 0.2 * is_believed))


@both_ways
@pytest.mark.parametrize(("errors", "is_named"), [(1.001, True), (0.999, False)])
def test_what_an_uneven_motor_might_show_needs_the_poles_full_proof(way, errors, is_named):
    slip = way * errors * math.sqrt(0.06**2 + 0.02**2 + 1 / 400)
    pole = by_pole(2.6 / (slip * 400) + slip / 2, 400)
    assert bool(weigh(SlipEvidence(), pole, by_drive(slip * 400 / 399, 399))) == is_named


@both_ways
def test_or_confirms_it_with_less_than_it_would_need_alone(way):
    pole = by_pole(way * (2.51 / (0.2 * 100) + 0.1), 100)
    assert weigh(SlipEvidence(), pole, by_drive(way * 0.2 * 400 / 399, 399)).code == "COUNT_JUMP"
    assert weigh(SlipEvidence(), pole) is None is weigh(SlipEvidence(), pole, by_drive(way * 0.4, 1))


def test_the_drive_alone_gives_no_fault():
    evidence = SlipEvidence()
    assert not any(weigh(evidence, drive=Slip(0.9, 0.0)) for _ in range(100))


@both_ways
def test_what_the_drive_showed_before_a_start_is_taken_for_the_motors(way):
    evidence = SlipEvidence(by_drive=np.array([2500.0, way * 2500 * 0.1]))
    weigh(evidence, drive=by_drive(-way * 0.1, 399))
    motors = 0.1 * 1250 / (1250 + 0.06**-2)
    assert evidence.lost_share == approx(lost_share(-way * (0.1 + motors) * 399 / 400))


def test_a_slip_that_is_usual_for_a_motor_is_allowed_for_at_first_and_then_taken_for_the_motors():
    evidence = SlipEvidence()
    for _ in range(24):
        weigh(evidence, drive=by_drive(0.06, 500))
    assert evidence.astray_m == approx(astray_m(by_drive=0.06, fits=24), rel=1e-3)
    for _ in range(24):
        weigh(evidence, drive=by_drive(0.06, 500))
    assert evidence.astray_m == approx((0, 0), abs=0.01)


@pytest.mark.parametrize(("slip", "kept_fits"), [(0.03, 28), (0.022, 42), (0.019, 24)])
def test_while_the_pole_is_down_that_takes_a_quarter_of_a_metre(slip, kept_fits):
    evidence, furthest_m = SlipEvidence(), 0.0
    for _ in range(80):
        weigh(evidence, drive=by_drive(slip, 800), has_stood=False)
        furthest_m = max(furthest_m, evidence.sums[0, 4] + 0.1)
    assert furthest_m == approx(0.9 + kept_fits / 10)


def test_a_greater_one_is_remembered_from_its_start_until_it_ends():
    evidence = SlipEvidence()
    for _ in range(60):
        weigh(evidence, drive=by_drive(0.1, 500))
    assert evidence.astray_m == approx(astray_m(by_drive=0.1, fits=60), rel=1e-3)
    for _ in range(100):
        weigh(evidence, drive=by_drive(0.0, 500))
    assert evidence.sums[0, 4] < 0.9 + 100 / 10 and evidence.astray_m[1] == 0


@pytest.mark.parametrize(("poles_weight", "is_kept"), [(0, True), (200, False)])
def test_or_until_the_pole_refutes_it_from_that_start(poles_weight, is_kept):
    sums = np.tile([0, 0, 2000.0, 400, 1, 1], (23, 1))
    sums[0, [0, 1, 4]], sums[1, 4] = (poles_weight, poles_weight / 100, 9), -0.1
    weigh(evidence := SlipEvidence(sums, by_drive=sums[0, 2:4].copy()))
    assert (evidence.sums[0, 4] > 9) == is_kept


@both_ways
@pytest.mark.parametrize(("share", "is_kept"), [(0.91, True), (0.89, False)])
def test_but_not_if_the_next_start_puts_the_cart_much_further_astray(way, share, is_kept):
    sums = np.zeros((23, 6))
    sums[:2] = [100, way * 20, 0, 0, 10 * share - 0.1, 10 * share - 0.2], [100, way * 20, 0, 0, 9.9, 9.8]
    weigh(evidence := SlipEvidence(sums))
    assert evidence.sums[0, 4] == approx(10 * share if is_kept else 10)


def test_nothing_is_astray_at_first_or_after_fits_that_say_nothing():
    evidence = SlipEvidence()
    assert (*evidence.astray_m, evidence.lost_share) == (0, 0, 0)
    assert weigh(evidence, Slip(5.0, math.inf), Slip(5.0, math.inf)) is None and evidence.astray_m == (0, 0)
