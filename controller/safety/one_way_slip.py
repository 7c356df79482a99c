"""A count that loses part of the travel in one direction, so that each stroke leaves it further out.

The pole feels the true motion. Its equation is fitted with a term for the size of the counted speed, which
a sound count leaves at zero: play, stretch and a wrong scale are the same both ways.
"""

import numpy as np
from msgspec import Struct

from controller.codec import Array
from controller.model.dynamics import Model
from controller.model.history import History, Motion
from controller.model.regression import hann, regress
from controller.model.rows import PoorData, Rows
from controller.protocol.faults import Fault, FaultCode, fault
from controller.protocol.messages import PERIOD_S

EVERY_TICKS, SPAN_TICKS, WINDOW_S = 25, 150, 0.21
LIVELY_M_S, LIVELY_M_S2 = 0.08, 0.5
"""In gentler motion a sticky pivot can feign a slip, and the cart goes little astray."""
PRIOR = [0.2, 0.1, 0.1, 0.3, 0.03, 1.0, 2e-4, 1e-5, 0.01, 0.015, 0.015]
"""Of the slip; and of errors in the pole's constant, by gravity and by the cart, its damping and its zero.
The rest would pass for a slip within one swing: gravity's lag in ticks, the belt's stretch by the cart and by
the pole, the pole's sag, and a sensor that is off centre in either direction."""
KEPT_SHARE = 0.87
"""Of the evidence, from one fit to the next."""
MOST_SHARE = 0.4
"""One span alone, such as the probe's, can mislead by more than its standard error says."""
GENTLE_ERROR = 0.01
"""At 1 m/s² rms, and more in gentler motion, of which a robust fit may keep too few rows to be so sure."""
CHANGE_ERROR = 0.3
"""Of the change since the fit before. A push can mislead one fit, but a slip shows in the next as well."""
LEAST_ERROR, SURE = 0.003, 2.5
MOST_SLIP = 0.015
"""The count's error, as a share of the travel both ways. Rough rigs with sound counts show half of it."""


class OneWaySlip(Struct):
    ticks: int = SPAN_TICKS
    was_lively: bool = True
    """Both are since the last fit. The first is of the probe, as soon as there is a model."""
    columns: Array | None = None
    """Those of the fit that is due in the next tick. To do both in one would make it too long."""
    last_slip: float | None = None
    weight: float = 0.0
    weighted_slip: float = 0.0

    @property
    def has_worked(self) -> bool:
        """In the latest tick."""
        return self.columns is not None or not self.ticks

    def check(self, speed_m_s: float, history: History, model: Model, zero_rad: float) -> Fault | None:
        self.ticks, self.was_lively = self.ticks + 1, self.was_lively or abs(speed_m_s) > LIVELY_M_S
        if (columns := self.columns) is not None:
            new_share = min(self.ticks / SPAN_TICKS, MOST_SHARE)
            self.ticks, self.was_lively, self.columns = 0, False, None
            if columns[:, 0].std() < LIVELY_M_S2:
                return None
            slip, error = fit_slip(columns)
            if self.last_slip is not None:
                error = max(error, CHANGE_ERROR * abs(slip - self.last_slip))
            self.last_slip = slip
            return self.weigh(slip, error, new_share)
        if self.was_lively and self.ticks >= EVERY_TICKS - 1:
            try:
                self.columns = slip_columns(history.latest(SPAN_TICKS), model.pole_per_m, zero_rad)
            except PoorData:
                self.was_lively = False
        return None

    def weigh(self, slip: float, error: float, new_share: float) -> Fault | None:
        """Add a fit, of whose samples `new_share` were in no earlier one."""
        weight = new_share / (error**2 + LEAST_ERROR**2)
        self.weight = KEPT_SHARE * self.weight + weight
        self.weighted_slip = KEPT_SHARE * self.weighted_slip + weight * slip
        slip = self.weighted_slip / self.weight
        if abs(slip) <= MOST_SLIP + SURE * self.weight**-0.5:
            return None
        return fault(
            FaultCode.COUNT_JUMP,
            f"For each metre of travel, the cart went {abs(slip) * 1e3:.0f} mm further to the "
            f"{'positive' if slip > 0 else 'negative'} side than its count, as the pole felt it; the limit "
            f"is {MOST_SLIP * 1e3:.0f}: the belt or the encoder's coupler slips",
        )


def fit_slip(columns: Array) -> tuple[float, float]:
    """The share s in `true speed = counted speed + s |counted speed|`, and its standard error."""
    fit = regress(columns[:, :-1], columns[:, -1], PRIOR, [], hann(WINDOW_S, PERIOD_S))
    return float(fit.values[0]), max(fit.error(0), GENTLE_ERROR / (float(columns[:, 0].var()) + 1e-9))


def slip_columns(motion: Motion, pole_per_m: float, zero_rad: float) -> Array:
    """One for each of PRIOR, and last what the model leaves unexplained."""
    rows = Rows(motion, WINDOW_S)
    _, sin, cos = terms = rows.terms(zero_rad)
    by_gravity, by_cart, by_angle = terms.by_gravity, terms.by_cart, terms.by_angle
    sag = _twice_differenced(sin) / pole_per_m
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
        _twice_differenced(cos) / pole_per_m - by_angle * cos,
        rows.angular_acceleration / pole_per_m - by_gravity - by_cart,
    )


def _twice_differenced(values: Array) -> Array:
    return np.diff(values, 2, prepend=values[:1], append=values[-1:]) / PERIOD_S**2
