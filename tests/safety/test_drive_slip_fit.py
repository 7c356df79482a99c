"""A cart is driven by random steps. Its count may lose a share of one direction."""

import math

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from controller.model.fit import cart_rows
from controller.model.history import Motion
from controller.model.rows import Rows
from controller.safety.drive_slip_fit import DriveSlipFit, begin_drive_fit
from controller.safety.slip import UNKNOWN, lost_share
from tests.safety.scripts import MODEL, both_ways, make_model


def driven(cart=MODEL, lost=0.0, way=1, size=0.5):
    rng, state = np.random.default_rng(1), (0.0, 0.0, 2.0, 0.0)
    duties, states = np.repeat(size * rng.uniform(0.5, 1, 10) * (-1) ** np.arange(10), 15), []
    for duty in duties:
        states.append(state)
        state = cart.advance(state, duty)
    position_m, _, angle_rad, _ = np.transpose(states)
    steps_m = np.diff(position_m, prepend=0.0)
    return Motion(np.cumsum(steps_m * (1 - lost * (way * steps_m > 0))), angle_rad, duties, duties**2 > 0)


def fitted(motion, model=MODEL):
    fit = begin_drive_fit(motion, model, 0.0)
    fit.refine()
    return fit.refine()


@both_ways
@pytest.mark.parametrize("lost", [0.0, 0.2, 0.9])
@pytest.mark.parametrize("model", [MODEL, make_model(drag=30.0, gain=10.0), None])
def test_the_slip_is_measured_with_any_model_or_none(way, lost, model):
    slip, error = fitted(driven(lost=lost, way=way), model)
    assert slip == approx(way * lost / (2 - lost), abs=0.025) and error < 0.1 + lost / 6


@both_ways
def test_a_heavy_pole_a_slope_or_uneven_friction_is_no_slip(way):
    heavy = make_model(drag=2.0, gain=10.0, friction=0.3, reaction=0.08)
    assert fitted(driven(heavy), heavy).size == approx(0, abs=0.01)
    assert fitted(driven(replace(heavy, bias_m_s2=way * 0.3)), heavy).size == approx(0, abs=0.01)
    sticky = replace(make_model(friction=8.0), bias_m_s2=way * 2.0)
    slip, error = fitted(driven(sticky, size=1.0), sticky)
    assert abs(slip) < error


@both_ways
def test_it_cannot_tell_unless_the_duty_and_the_count_both_go_both_ways(way):
    motion = driven()
    assert begin_drive_fit(motion._replace(duty=way * np.maximum(motion.duty, 0)), MODEL, 0.0) is None
    assert begin_drive_fit(driven(lost=1.0, way=way), MODEL, 0.0) is None


@pytest.mark.parametrize(
    ("model", "delay", "cart"), [(make_model(delay=2), 2, [0.05, 0.5]), (None, 0.5, [0.05, 1])]
)
def test_the_terms_are_those_of_the_carts_equation(model, delay, cart):
    motion = driven()
    fit, rows = begin_drive_fit(motion, model, 0.3), cart_rows(Rows(motion), 4.0, 0.3, delay).T
    pull = (rows[4] + rows[6]) / 4 * bool(model)
    terms = rows[5], -rows[0], rows[2], rows[3], pull, np.gradient(rows[1])
    assert fit.terms == approx(np.column_stack(terms))
    assert (fit.duty, fit.cart, fit.slope) == (approx(rows[1]), approx(cart), 0.015)


def exact(slip, travel_m=(1e9, 1e9), friction=0.0):
    """Its columns are independent, and its cart needs twice the duty that it starts with."""
    columns = np.sin(np.outer(np.arange(200), np.arange(1, 9) / 3))
    duty = columns @ [0.2, 2, friction, 0, 0, 0, 0.2 * slip, 2 * slip]
    return DriveSlipFit(travel_m, duty, columns[:, :6], columns[:, 6:], np.array([0.1, 1.0]))


@both_ways
def test_no_count_goes_against_the_cart(way):
    assert exact(way * 1.09).refine().size == approx(way * 1.09)
    assert exact(way * 1.11).refine() == UNKNOWN


@both_ways
def test_the_less_the_cart_has_truly_gone_one_way_the_less_sure_it_is(way):
    travel_m = (0.01, 1.0)[::way]
    assert exact(way * 0.5, travel_m).refine().error == approx(0.003 / (0.01 * (1 + lost_share(0.5))), 1e-3)
    assert exact(-way * 0.5, travel_m).refine().error == approx(0.003 / 0.01, 1e-3)


def test_a_fifth_of_the_friction_may_act_as_a_slope():
    (fit := exact(0.0, friction=0.1)).refine()
    assert (fit.slope, *fit.cart) == approx((math.hypot(0.015, 0.02), 0.2, 2))


def test_a_duty_that_any_term_could_explain_is_shared_by_their_likely_sizes():
    sizes, wave = np.array([1.0, 0.1, 1, 100, 100, 1, 3]), np.sin(np.arange(100))
    variances = (sizes * [1.0, 30.0, 0.5, 0.015, 0.02, 2.0, 1.0]) ** 2
    fit = DriveSlipFit(
        (1e9, 1e9), wave, np.outer(wave, sizes[:6]), np.outer(wave, [0, 1]), np.array([0, 3.0])
    )
    slip, error = fit.refine()
    values = variances / variances.sum() / sizes
    assert (*fit.cart, slip) == approx((*values[:2], 3 * values[6] / values[1]), rel=1e-3)
    assert error == approx(3 * 3 / values[1] * math.sqrt(1 - variances[6] / variances.sum()), rel=1e-3)
