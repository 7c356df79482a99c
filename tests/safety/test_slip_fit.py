"""The fit of a one-way slip. test_one_way_slip.py tries it on a swinging pole."""

import math

import numpy as np
import pytest
from pytest import approx

from controller.model.history import History
from controller.rig import GRAVITY_M_S2
from controller.safety.slip_fit import each_way_m_s2, fit_slip, grossness, slip_columns, window_for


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
    along = GRAVITY_M_S2 * sin + cos
    sag = along * cos - 0.2**2 * sin / 4
    expected += [by_angle * 0.002, 0, pull * cos, sag, sag - by_angle * sin]
    expected += [-along * sin - (0.2**2 / 4 + by_angle) * cos, -along]
    assert slip_columns(history.latest(), 4.0, 0.5)[4] == approx(np.array(expected), rel=1e-3, abs=1e-5)


def test_a_belt_stretches_by_the_second_difference_of_the_carts_acceleration():
    history = History()
    for tick in range(-15, 16):
        history.add((tick / 100) ** 4, 0.8, 0.0, tick > -15)
    assert slip_columns(history.latest(), 4.0, 0.5)[4, 6] == approx(24 * math.cos(0.3))


def test_an_error_that_could_be_any_of_them_is_shared_by_their_likely_sizes():
    variances = np.array([1.0, 0.3, 1.0, 0.3, 0.3, 1.0, 0.2, 0.1, 0.1, 0.15, 0.15]) ** 2
    slip, error = fit_slip(np.outer(2 * np.sin(np.arange(100)), [*[1] * 4, 10, 1, 1e3, 1e4, 10, 10, 10, 0.1]))
    share, gravity, cart = variances[:3] / variances.sum()
    scale = 1 + 0.1 * (cart - gravity)
    assert (slip * scale, (error * scale) ** 2) == approx((0.1 * share, variances[0] * (1 - share)), rel=1e-3)


def test_rows_that_no_slip_explains_make_the_fit_unsure_though_it_drops_them():
    columns = np.outer(2 * np.sin(np.arange(100)), [1, *[0] * 10, 0.1])
    columns[:, -1] += 0.01 * np.cos(3 * np.arange(100))
    slip, error = fit_slip(columns)
    columns[40:60, -1] += 3
    pushed_slip, pushed_error = fit_slip(columns)
    assert (slip, pushed_slip) == approx((0.1, 0.1), abs=0.002) and pushed_error > 100 * error


@pytest.mark.parametrize("pole", [0.7, 1.4])
@pytest.mark.parametrize(
    ("back", "forth", "is_possible"),
    [(3, 1.29, True), (3, 1.31, False), (0.02, 0.71, True), (0.02, 0.69, False), (1, -0.02, False)],
)
def test_a_slipping_count_is_right_one_way_and_never_goes_against_the_cart(back, forth, pole, is_possible):
    """The true speeds over the counted ones, and the pole's true constant over the model's."""
    columns = np.zeros((100, 12))
    columns[:, :3] = np.sin(np.outer(np.arange(100), [1, 2, 3]))
    columns[:, -1] = columns[:, :3] @ [pole * (forth - back) / 2, pole - 1, pole * (forth + back) / 2 - 1]
    assert math.isfinite(fit_slip(columns)[1]) == is_possible


@pytest.mark.parametrize(
    ("slip", "cart", "least"), [(0.3, -0.3, 0.108), (-0.3, -0.3, 0.108), (0.3, 0.3, 0.0)]
)
def test_a_count_that_runs_ahead_of_the_pole_may_be_a_cart_that_answers_a_push(slip, cart, least):
    columns = np.zeros((100, 12))
    columns[:, :3] = np.sin(np.outer(np.arange(100), [1, 2, 3]))
    columns[:, -1] = columns[:, :3] @ [slip, 0, cart]
    assert fit_slip(columns) == approx((slip / max(1 + cart, 1), least), abs=1e-3)


def feeling(forth, back, pole=1.0, noise=0.05):
    """The true speeds over the counted ones, and the pole's true constant over the model's."""
    columns = np.zeros((100, 12))
    columns[:, :3] = np.sin(np.outer(np.arange(100), [1, 2, 3]))
    columns[:, -1] = columns[:, :3] @ [pole * (forth - back) / 2, pole - 1, pole * (forth + back) / 2 - 1]
    columns[:, -1] += noise * np.sin(0.5 * np.arange(100))
    return columns


@pytest.mark.parametrize("pole", [0.3, 1.0, 4.0])
@pytest.mark.parametrize(("times", "is_gross"), [(2.45, False), (2.55, True), (30, True)])
def test_a_slip_is_gross_if_the_pole_feels_two_and_a_half_times_the_count(pole, times, is_gross):
    forth, back = feeling(times, 1, pole, 0.001), feeling(1, times, pole, 0.001)
    assert (grossness(forth, 1, 0.21) > 0) == is_gross == (grossness(back, -1, 0.21) > 0)
    assert grossness(forth, -1, 0.21) < 0 > grossness(back, 1, 0.21)


def test_that_is_in_standard_errors_which_rows_that_it_drops_make_larger():
    columns = feeling(3.5, 1, noise=0.2)
    error = 0.2 / math.sqrt(100) * math.sqrt((1 + 2.5**2 + 1) * 22 * 2 / 3)
    assert grossness(columns, 1, 0.21) == approx(1 / error, rel=0.1)
    columns[40:45, -1] += 10
    assert grossness(columns, 1, 0.21) < 0.1 / error


def test_a_gross_error_that_could_be_any_of_them_is_shared_by_their_likely_sizes():
    variances, shares = np.array([30, 3, 30, 10, 10]) ** 2, np.array([1, -2.5, 1])
    columns = np.outer(2 * np.sin(np.arange(100)), [1, 1, 1, 10, 100, *[0] * 6, 50])
    covariance = np.diag(variances) - np.outer(variances, variances) / variances.sum()
    felt = shares @ variances[:3] * 50 / variances.sum() - 1.5
    assert grossness(columns, 1, 0.21) == approx(
        felt / math.sqrt(shares @ covariance[:3, :3] @ shares), rel=1e-3
    )


def test_each_way_is_the_gentler_of_the_two_directions():
    columns = np.outer((-1.0) ** np.arange(100), [3, 0, 1])
    assert each_way_m_s2(columns) == each_way_m_s2(columns * [-1, 1, 1]) == approx(1.0)


def test_the_noise_of_a_standing_poles_angle_is_not_explained_by_itself():
    history, rng = History(), np.random.default_rng(0)
    for tick in range(1000):
        history.add(1e-4 * math.sin(tick / 20), rng.normal(0, 0.003), 0.0, tick > 0)
    assert fit_slip(slip_columns(history.latest(), 4.0, 0.0))[1] > 0.1


def test_the_slip_is_a_share_of_the_true_speed_where_that_is_the_greater():
    columns = np.zeros((100, 12))
    columns[:, :3] = np.sin(np.outer(np.arange(100), [1, 2, 3]))
    columns[:, -1] = columns[:, :3] @ [1.0, 0.1, 1.1]
    assert fit_slip(columns).size == approx(0.5, abs=1e-3)


def test_noise_of_over_a_millimetre_gets_the_longer_window():
    assert (window_for(0.00099), window_for(0.00101)) == (0.21, 0.31)
