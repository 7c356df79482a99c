"""The drive's fits in gentle balance, and the pole's verdict on them."""

import pytest
from pytest import approx

from controller.safety.gentle_slip import GentleSlip
from controller.safety.slip import UNKNOWN, Slip
from tests.safety.scripts import both_ways


def noted(fits, check=None, new_share=1.0, most_m=0.05):
    """Each fit comes with 10 mm of travel each way."""
    check = check or GentleSlip()
    for fit in fits:
        check.note(fit, new_share, 0.01, most_m)
    return check


def suspecting():
    return noted([Slip(0.2, 0.0)] * 19)


def spans_until_cleared(by_pole, new_share=1.0):
    check, spans = suspecting(), 0
    while check.is_suspected and spans < 99:
        check, spans = check.judged(by_pole, new_share, False), spans + 1
    return spans


@both_ways
def test_a_steady_slip_is_suspected_once_its_loss_matters_and_only_then_allowed_for(way):
    check = noted([Slip(way * 0.2, 0.0)] * 11)
    assert (check.is_suspected, check.suspected_m) == (False, 0)
    noted([Slip(way * 0.2, 0.0)] * 8, check)
    assert check.is_suspected and check.suspected_m == approx(way * 2 * 0.19 / 0.81 * 0.19)


def test_wild_fits_to_both_sides_add_up_to_nothing():
    assert not noted([Slip(0.6, 0.15), Slip(-0.6, 0.15)] * 100).is_suspected


def test_a_fit_counts_by_its_error_and_its_new_samples():
    assert noted([Slip(0.3, 0.1)]).change == approx(0.1) == noted([Slip(0.3, 0.0)], new_share=0.5).change


def test_travel_that_no_fit_saw_is_taken_to_slip_as_the_rest_did():
    check = noted([Slip(0.4, 0.0), *[UNKNOWN] * 19])
    assert check.suspected_m == approx(0.5 * 0.2)


def test_only_the_pole_ends_a_suspicion():
    assert noted([Slip(-0.2, 0.0)] * 19, suspecting(), most_m=1.0).is_suspected


@pytest.mark.parametrize(("error", "spans"), [(0.0149, 1), (0.0151, 2), (0.029, 4)])
def test_it_ends_once_the_poles_error_is_small(error, spans):
    assert spans_until_cleared(Slip(0.0, error)) == spans


def test_or_after_seven_spans_if_the_pole_is_too_noisy_to_tell():
    assert spans_until_cleared(UNKNOWN, new_share=0.6) == 12


def test_but_not_while_the_lively_fits_show_the_slip():
    assert suspecting().judged(Slip(0.0, 0.001), 1.0, True).is_suspected


def test_lively_motion_with_no_suspicion_changes_nothing():
    check = noted([Slip(0.2, 0.0)] * 3)
    assert check.judged(Slip(0.0, 0.001), 1.0, False) == noted([Slip(0.2, 0.0)] * 3)


def test_a_bias_that_the_pole_has_cleared_is_the_rigs_own_and_only_a_change_counts():
    check = suspecting().judged(Slip(0.0, 0.001), 1.0, False)
    assert check == GentleSlip(usual=check.usual, usual_weight=check.usual_weight)
    assert check.usual == approx(0.19) and not noted([Slip(0.19, 0.0)] * 500, check).is_suspected
    assert noted([Slip(0.3, 0.0)] * 50, check).is_suspected


def test_the_usual_is_the_mean_of_all_that_was_cleared():
    check = noted([Slip(0.0, 0.0)] * 59, suspecting().judged(Slip(0.0, 0.001), 1.0, False))
    assert check.judged(Slip(0.0, 0.001), 1.0, False).usual == approx(0.19 * 21 / 80)
