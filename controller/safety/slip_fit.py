"""Fitting a one-way slip to the pole, which feels the true motion.

Its equation is fitted with a term for the size of the counted speed, which a sound count leaves at zero:
play, stretch and a wrong scale are the same both ways.
"""

import math

import numpy as np

from controller.codec import Array
from controller.model.fit import NOISY_WINDOW_S
from controller.model.history import Motion
from controller.model.regression import Regression, hann, regress
from controller.model.rows import Rows
from controller.protocol.messages import PERIOD_S
from controller.safety.slip import Slip

WINDOW_S, NOISY_M = 0.21, 0.001
PRIOR = [1.0, 0.3, 1.0, 0.3, 0.03, 1.0, 2e-4, 1e-5, 0.01, 0.015, 0.015]
"""Of the slip; and of errors in the pole's constant, by gravity and by the cart, its damping and its zero.
The rest would pass for a slip within one swing: gravity's lag in ticks, the belt's stretch by the cart and by
the pole, the pole's sag, and a sensor that is off centre in either direction."""
MOST_SCALE_ERROR = 0.3
"""In one direction a slipping count is right, and in neither does it go against the cart."""
PUSH_ERROR = 1.2
"""Of the square of a slip in which the pole feels less than is counted. It feels much less while the cart
answers a push, and the fits that see one push must not add up to a proof."""
GROSS_FACTOR = 2.5
GROSS_PRIOR = [30.0, 3.0, 30.0, 1.0, 0.1]
"""The first five of PRIOR, for a model that may be made of a slipping count, or be none."""


def grossness(columns: Array, side: float, window_s: float) -> float:
    """In standard errors, how surely the pole feels GROSS_FACTOR times the counted motion to this side.

    A free pole answers gravity and the cart alike, so this needs no model.
    """
    terms, target = columns[:, : len(GROSS_PRIOR)], columns[:, -1]
    fit = regress(terms, target, GROSS_PRIOR, [], hann(window_s, PERIOD_S))
    shares = np.array([side, -GROSS_FACTOR, 1.0])
    error = math.sqrt(abs(shares @ fit.covariance[:3, :3] @ shares)) * _misfit(terms, target, fit)
    return float(shares @ fit.values[:3] + 1 - GROSS_FACTOR) / error


def _misfit(terms: Array, target: Array, fit: Regression) -> float:
    """A slip explains every row, and a push does not. So the rows that the fit drops count in the error."""
    left = target - terms @ fit.values
    return max(math.sqrt(left @ left / len(left)) / fit.residual, 1.0)


def fit_slip(columns: Array, window_s: float = WINDOW_S) -> Slip:
    terms, target = columns[:, :-1], columns[:, -1]
    fit = regress(terms, target, PRIOR, [], hann(window_s, PERIOD_S))
    slip, gravity, cart = fit.values[:3].tolist()
    right, slower, faster = 1 + gravity, 1 + cart - abs(slip), 1 + cart + abs(slip)
    if slower < 0 or min(abs(slower - right), abs(faster - right)) > MOST_SCALE_ERROR * right:
        return Slip(slip, math.inf)
    error = fit.error(0) * _misfit(terms, target, fit)
    scale = max(1 + cart - gravity, 1.0)
    return Slip(slip / scale, max(error, PUSH_ERROR * slip**2 * (cart < gravity)) / scale)


def each_way_m_s2(columns: Array) -> float:
    """The rms of the acceleration that the pole feels while the cart goes one way: the lesser of the two."""
    by_slip, by_cart = columns[:, 0], columns[:, 2]
    return float(min((by_cart + by_slip).std(), (by_cart - by_slip).std())) / 2


def slip_columns(motion: Motion, pole_per_m: float, zero_rad: float, window_s: float = WINDOW_S) -> Array:
    """One for each of PRIOR, and last what the model leaves unexplained."""
    rows = Rows(motion, window_s)
    _, sin, cos = terms = rows.terms(zero_rad)
    by_gravity, by_cart, by_angle = terms.by_gravity, terms.by_cart, terms.by_angle
    # The second derivatives of sin and cos are the model's. The measured ones would share the target's noise,
    # and at small angles explain all of it.
    along, inward = by_gravity + by_cart, rows.rate**2 / pole_per_m
    sag = along * cos - inward * sin
    return rows.smooth(
        terms.by_slip,
        by_gravity,
        by_cart,
        rows.rate / pole_per_m,
        by_angle,
        by_angle * rows.rate * PERIOD_S,
        _twice_differenced(rows.acceleration) * cos,
        _twice_differenced(terms.pull(pole_per_m)) * cos,
        sag,
        sag - by_angle * sin,
        -along * sin - (inward + by_angle) * cos,
        rows.angular_acceleration / pole_per_m - along,
    )


def window_for(noise_m: float) -> float:
    """`noise_m` is the angle's, as a distance at the pole's centre of swing."""
    return NOISY_WINDOW_S if noise_m > NOISY_M else WINDOW_S


def _twice_differenced(values: Array) -> Array:
    return np.diff(values, 2, prepend=values[:1], append=values[-1:]) / PERIOD_S**2
