"""Fitting a one-way slip to the duty, which needs neither the pole nor a model.

The cart's equation is fitted with a term for the size of the counted speed. Its other constants are fitted
afresh, since a model that was made of a slipping count hides part of the slip.
"""

import math

import numpy as np
from msgspec import Struct

from controller.codec import Array
from controller.model.dynamics import Model
from controller.model.fit import cart_rows
from controller.model.history import Motion
from controller.model.regression import hann, regress
from controller.model.rows import WINDOW_S, Rows, between
from controller.protocol.messages import PERIOD_S
from controller.safety.slip import UNKNOWN, Slip, Travel, lost_share, travel_m

PRIOR = 1.0, 30.0, 0.5, 0.015, 0.02, 2.0, 1.0
"""Of the duty that goes to the cart's acceleration, its speed, its friction, a slope and the pole's pull; of
the error in the delay, in ticks; and of the slip."""
USUAL_CART, USUAL_DELAY_TICKS = (0.05, 1.0), 0.5
"""To start from while there is no model: the first two of those, and the delay."""
UNEVEN_FRICTION = 0.2
"""This share of it may act as a slope does."""
IMPOSSIBLE = 1.1
ROUGHNESS, STICKING_M = 3.0, 0.003
"""The fit is further out than its residual says. And of a way that the cart has barely gone, it sees only the
friction."""


class DriveSlipFit(Struct):
    """The slip's term is made of two of the other constants, so it takes two rounds."""

    travel_m: Travel
    duty: Array
    terms: Array
    """One for each of PRIOR but the last."""
    sizes: Array
    """The speed's size: its rate of change, and itself."""
    cart: Array
    """The first two constants, as the last round left them."""
    slope: float = PRIOR[3]
    """Its prior."""

    def refine(self) -> Slip:
        """One round."""
        by_slip, prior = self.sizes @ self.cart, [*PRIOR[:3], self.slope, *PRIOR[4:]]
        fit = regress(np.column_stack([self.terms, by_slip]), self.duty, prior, [], hann(WINDOW_S, PERIOD_S))
        self.cart, self.slope = fit.values[:2], math.hypot(PRIOR[3], UNEVEN_FRICTION * fit.values[2])
        scale = float(np.linalg.norm(by_slip) / (np.linalg.norm(self.sizes @ self.cart) + 1e-12))
        if not abs(slip := scale * float(fit.values[-1])) < IMPOSSIBLE:
            return UNKNOWN
        (forth_m, back_m), lost = self.travel_m, float(lost_share(slip))
        each_way_m = min(forth_m * (1 + max(lost, 0.0)), back_m * (1 - min(lost, 0.0)))
        return Slip(slip, math.hypot(ROUGHNESS * scale * fit.error(-1), STICKING_M / each_way_m))


def begin_drive_fit(motion: Motion, model: Model | None, zero_rad: float) -> DriveSlipFit | None:
    """None unless the duty and the count have both gone both ways. Raises PoorData."""
    if not (all(travel := travel_m(motion)) and motion.duty.min() < 0 < motion.duty.max()):
        return None
    rows, speeds = Rows(motion), np.abs(np.diff(motion.position_m)) / PERIOD_S
    pole_per_m, delay_ticks = (model.pole_per_m, model.delay_ticks) if model else (0.0, USUAL_DELAY_TICKS)
    columns = cart_rows(rows, pole_per_m, zero_rad, delay_ticks)
    slowing, duty, against, moving, pull, acceleration, taken_up = columns.T
    by_pole = (pull + taken_up) / pole_per_m if model else np.zeros_like(pull)
    return DriveSlipFit(
        travel,
        duty,
        np.column_stack([acceleration, -slowing, against, moving, by_pole, np.gradient(duty)]),
        rows.smooth(np.diff(speeds) / PERIOD_S, between(speeds)),
        np.array([1.0, model.drag_per_s]) / model.gain_m_s2 if model else np.array(USUAL_CART),
    )
