"""A few seconds of free motion, and what the pole's equation leaves unexplained in them.

The pole feels where the cart truly goes, and the cart's count says where the motor goes. Most causes show
as a difference between the two, each with a shape of its own.
"""

from typing import NamedTuple

import numpy as np

from controller.codec import Array
from controller.model.history import Motion
from controller.model.regression import Regression
from controller.model.rows import Rows
from controller.model.work import Work
from controller.protocol.messages import PERIOD_S
from controller.rig import GRAVITY_M_S2

SLOW_WINDOW_S = 0.15
"""It hides ringing and noise from the fits of the pole and of play."""
POLE, DAMPING, STICKING, SLIPPING = 0, 1, 3, 4
"""Places in that fit."""


class Stretch(NamedTuple):
    time_s: Array
    rows: Rows
    balancing: float
    """The share of it in which the learner balanced."""
    pole_per_m: float
    zero_rad: float

    @property
    def motion(self) -> Motion:
        return self.rows.motion

    @property
    def cos(self) -> Array:
        return np.asarray(np.cos(self.rows.angle - self.zero_rad))

    @property
    def pull_m_s2(self) -> Array:
        """What gravity and the counted motion should do to the pole's centre of swing."""
        terms = self.rows.terms(self.zero_rad)
        return terms.by_gravity + terms.by_cart

    @property
    def residual_m_s2(self) -> Array:
        """What it did besides. Zero where the angle was not read."""
        was_read = np.convolve(self.motion.joined, np.ones(3), "valid") == 3
        return np.asarray(was_read * (self.rows.angular_acceleration / self.pole_per_m - self.pull_m_s2))

    @property
    def gap_m(self) -> Array:
        """How far the count is ahead of the cart that the pole feels, give or take a slow curve."""
        return np.asarray(self.residual_m_s2.cumsum().cumsum() * PERIOD_S**2)

    @property
    def stretching(self) -> Array:
        """The residual that an elastic belt leaves is in proportion to this."""
        return np.asarray(np.gradient(np.gradient(self.rows.acceleration)) / PERIOD_S**2 * self.cos)


def fit_imperfect_pole(stretch: Stretch) -> Work[Regression]:
    """As the model's, with terms for dry friction, a count that slips one way, and an elastic belt.

    STICKING is the lean that the pivot holds, and SLIPPING the count's error over its travel, each times
    `pole_per_m`.
    """
    rows, terms = stretch.rows, stretch.rows.terms(stretch.zero_rad)
    smooth = rows.smooth(
        terms.by_gravity + terms.by_cart,
        -rows.rate,
        -terms.by_angle,
        -GRAVITY_M_S2 * np.sign(np.convolve(rows.rate, [1, 2, 1], "same")),
        -terms.by_slip,
        stretch.stretching,
        rows.angular_acceleration,
    )
    yield 0.0
    return rows.regress(smooth[:, :-1], smooth[:, -1], [100, 0.3, 1, 0.5, 2, 0.01], positive=[DAMPING])


def without(known: Array, columns: Array) -> Array:
    """What is left of each column once the `known` columns have explained all that they can."""
    return np.asarray(columns - known @ np.linalg.lstsq(known, columns)[0])


def correlations(target: Array, candidates: Array) -> Array:
    return np.asarray(target @ candidates / np.sqrt((candidates**2).sum(axis=0) * (target @ target) + 1e-18))
