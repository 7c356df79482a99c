"""Fits the model by two linear regressions on differenced samples.

Outlying rows (a push, a hand, a slipped count) are weighted away.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np
import numpy.ma  # np.unique and np.median would import it on first use, which takes longer than a tick
from msgspec.structs import replace

from controller.codec import Array
from controller.model.brake import weak_brake_m_s2
from controller.model.dynamics import MAX_COUPLING, MAX_DELAY_TICKS, Model
from controller.model.history import Motion
from controller.model.regression import Regression, median_size
from controller.model.rows import PoorData, Rows, between, driven_share
from controller.model.work import Work
from controller.rig import GRAVITY_M_S2

NOISY_WINDOW_S, NOISY_ERROR = 0.31, 0.02
"""The pole's equation gets the longer window if the shorter leaves its constant this uncertain."""
UNBRAKED_MISFIT = 1.5
"""A fit with no brake is ruled out if it leaves this many times the residual. A weak one does brake a bit."""
SLOPE_M_S2 = 0.3
OTHER_WAY_SHARE = 0.05
"""With less of its travel the other way, a cart cannot tell a slope from friction, and is taken as level."""
DELAY_STEP_TICKS = 0.5
DELAY_PENALTY = 0.03
"""Each tick of delay must cut the residual by this share to be believed."""


class Touched(PoorData):
    """Something held the pole, so none of these samples can be trusted."""


class Fit(NamedTuple):
    model: Model
    angle_offset_rad: float
    gain_error: float
    pole_error: float
    """Standard errors, as shares of the values."""


def fit_pole(rows: Rows, offset_rad: float = 0.0) -> Regression:
    """The values are `pole_per_m`, `damping_per_s`, and `pole_per_m` times what `offset_rad` still lacks."""
    terms = rows.terms(offset_rad)
    smooth = rows.smooth(
        terms.by_gravity + terms.by_cart, -rows.rate, -terms.by_angle, rows.angular_acceleration
    )
    return rows.regress(smooth[:, :3], smooth[:, 3], [100, 0.3, 0.1], positive=[1])


def clearest_rows(rows: Rows, offset_rad: float) -> Rows:
    """A noisy angle needs more smoothing than the cart's quick answers could bear."""
    short = fit_pole(rows, offset_rad)
    if short.error(0) > NOISY_ERROR * abs(short.values[0]):
        with contextlib.suppress(PoorData):
            longer = Rows(rows.motion, NOISY_WINDOW_S)
            if longer.whole.sum() >= len(longer.window) and fit_pole(longer, offset_rad).error(
                0
            ) < short.error(0):
                return longer
    return rows


def fit_free_pole(rows: Rows, offset_rad: float) -> Regression:
    """A free pole answers gravity and the cart's acceleration with one constant; this fits the two apart.

    The values are `pole_per_m` by gravity and by the cart, `damping_per_s`, and a steady sideways pull.
    """
    terms = rows.terms(offset_rad)
    smooth = rows.smooth(terms.by_gravity, terms.by_cart, -rows.rate, terms.cos, rows.angular_acceleration)
    return rows.regress(smooth[:, :4], smooth[:, 4], [100, 100, 100, 10], positive=[])


def check_untouched(rows: Rows, offset_rad: float) -> None:
    """Raises Touched unless the pole was free. A hand acts as a spring and a damper, which no pivot does."""
    fit = fit_free_pole(rows, offset_rad)
    by_gravity, by_cart, damping_per_s, _ = fit.values.tolist()
    frequency = math.sqrt(max(by_gravity, by_cart, 0.0) * GRAVITY_M_S2)
    if by_gravity + 3 * fit.error(0) < by_cart / 2 or damping_per_s - 3 * fit.error(2) > frequency:
        raise Touched("the pole did not move freely; check that nothing holds it, and its encoder's polarity")


def cart_rows(rows: Rows, pole_per_m: float, offset_rad: float, delay_ticks: float) -> Array:
    """The cart's equation: five columns, the acceleration, and the part of it that the pole takes up.

    While the cart is stuck, friction matches whatever pushes it, so those ticks count as no force at all.
    """
    moving, felt, terms = np.abs(rows.direction), rows.felt_duty(delay_ticks), rows.terms(offset_rad)
    return rows.smooth(
        -rows.dragged_speed,
        between(felt * moving),
        -between(rows.direction),
        between(moving),
        between(moving) * terms.pull(pole_per_m),
        rows.acceleration,
        pole_per_m * terms.cos**2 * rows.acceleration,
    )


def fit_cart(
    rows: Rows, pole_per_m: float, offset_rad: float, delay_ticks: float, reaction_m: float | None = None
) -> Regression:
    """The values are drag, gain, friction, bias and reaction, which may be given. With no pole, give 0.

    The pole's share of the acceleration stays on the target's side: as a column, it would let the fit
    explain the acceleration by itself.
    """
    smooth = cart_rows(rows, pole_per_m, offset_rad, delay_ticks)
    one_way = abs(rows.speed.sum()) > (1 - 2 * OTHER_WAY_SHARE) * np.abs(rows.speed).sum()
    smooth[:, 3] *= not one_way
    prior = [300, 300, 10, SLOPE_M_S2]
    if reaction_m is not None or not pole_per_m:
        known = reaction_m or 0.0
        target = smooth[:, 5] - known * (smooth[:, 4] + smooth[:, 6])
        fit = rows.regress(smooth[:, :5], target, [*prior, 1e-9], positive=[0, 2])
        fit.values[4] = known
        return fit
    prior = [*prior[:3], prior[2], 0.2 / pole_per_m]
    reaction = 0.0
    for _ in range(3):
        fit = rows.regress(smooth[:, :5], smooth[:, 5] - reaction * smooth[:, 6], prior, positive=[0, 2, 4])
        # Where the fit would settle if the pole's share were the same in every row.
        share = smooth[:, 6] @ smooth[:, 5] / (smooth[:, 5] @ smooth[:, 5] + 1e-12)
        used, found = reaction, fit.values[4]
        # Friction may be greater one way, which the first round is free to find. Where it takes much of the
        # drive, that outweighs any slope.
        gain, friction = fit.values[1:3]
        prior[3] = max(SLOPE_M_S2, friction * friction / (abs(gain) + friction + 1e-9))
        reaction = min(found / max(1 + share * (found - used), 0.2), MAX_COUPLING / pole_per_m)
    fit.values[4] = used
    return fit


def fit_model(motion: Motion, offset_rad: float = 0.0, delay_ticks: float | None = None) -> Work[Fit]:
    """Fit everything; the delay too, unless it is given. Raises PoorData, with the cause."""
    rows = Rows(motion)
    if not rows.direction.any():
        raise PoorData("the cart did not move; check the motor's supply, or raise limits.duty")
    if len(np.unique(motion.angle_rad[motion.joined])) < 3:
        raise PoorData("the pole's count moved by one at most; check its encoder, and that nothing holds it")
    yield 0.0
    check_untouched(rows, offset_rad)
    yield 0.05
    pole_rows = clearest_rows(rows, offset_rad)
    yield 0.05
    for _ in range(2):
        pole = fit_pole(pole_rows, offset_rad)
        pole_per_m, damping_per_s, lack = pole.values.tolist()
        if pole_per_m < 3 * pole.error(0) + 1e-3:
            raise PoorData("the pole does not answer the cart as a free pole would; check its encoder")
        offset_rad += lack / pole_per_m
        yield 0.1
    steps = np.arange(0, MAX_DELAY_TICKS + 0.01, DELAY_STEP_TICKS).tolist()
    carts: list[tuple[float, float, Regression]] = []
    for delay in steps if delay_ticks is None else [delay_ticks]:
        cart = fit_cart(rows, pole_per_m, offset_rad, delay)
        carts.append((cart.unexplained * (1 + DELAY_PENALTY * delay), delay, cart))
        yield 0.1 + 0.9 * delay / MAX_DELAY_TICKS
    _, delay, cart = min(carts, key=lambda scored: scored[0])
    drag, gain, friction, bias, reaction = cart.values.tolist()
    if gain < 3 * cart.error(1) + 1e-3:
        raise PoorData("the cart does not follow the duty; check the motor's polarity and the belt")
    model = Model(drag, gain, friction, bias, reaction, pole_per_m, damping_per_s, delay)
    model = _judge_brake(rows, model, cart.residual, offset_rad)
    return Fit(model, offset_rad, cart.error(1) / gain, pole.error(0) / pole_per_m)


def _judge_brake(rows: Rows, model: Model, residual: float, offset_rad: float) -> Model:
    """The model took the drag to act at zero duty too. If it does not, the other constants made up for that,
    and may hide the weak brake. So the cart is fitted the other way too."""
    brake_m_s2 = weak_brake_m_s2(rows, model, offset_rad)
    model, rows = replace(model, brake_m_s2=brake_m_s2), _unbraked(rows.motion, model)
    pole_per_m, delay = model.pole_per_m, model.delay_ticks
    cart = fit_cart(rows, pole_per_m, offset_rad, delay)
    drag, gain, friction, bias, reaction = cart.values.tolist()
    if gain < model.gain_m_s2 / 3 or (brake_m_s2 is None and cart.residual > UNBRAKED_MISFIT * residual):
        return model
    unbraked = Model(drag, gain, friction, bias, reaction, pole_per_m, model.damping_per_s, delay)
    brakes = [each for each in (brake_m_s2, weak_brake_m_s2(rows, unbraked, offset_rad)) if each is not None]
    return replace(unbraked, brake_m_s2=min(brakes)) if brakes else model


def refit_reaction(model: Model, probe: Motion, longer: Motion, offset_rad: float) -> Work[Model]:
    """For a weak brake: the pole's pull from the longer motion, and the rest from the probe. Raises PoorData.

    In the longer one the cart mostly coasts, and the probe's few rows would pass for outliers.
    """
    constants = model.pole_per_m, offset_rad, model.delay_ticks
    check_untouched(rows := _unbraked(longer, model), offset_rad)
    yield 1.0
    reaction_m = float(fit_cart(rows, *constants).values[4])
    yield 1.0
    drag, gain, friction, bias, _ = fit_cart(_unbraked(probe, model), *constants, reaction_m).values.tolist()
    if gain < model.gain_m_s2 / 3:
        raise PoorData("the pole's pull does not suit the probe")
    return replace(
        model, drag_per_s=drag, gain_m_s2=gain, friction_m_s2=friction, bias_m_s2=bias, reaction_m=reaction_m
    )


def _unbraked(motion: Motion, model: Model) -> Rows:
    """Rows in which the drag acts only under drive."""
    rows = Rows(motion)
    rows.dragged_speed = rows.speed * driven_share(rows.felt_duty(model.delay_ticks))
    return rows


def agrees(model: Model, fit: Fit, motion: Motion, slack: float) -> bool:
    """Whether a model from elsewhere explains this motion as well as its own fit, give or take `slack`."""
    rows = Rows(motion)
    theirs, ours = (cart_misfit(rows, each, fit.angle_offset_rad) for each in (model, fit.model))
    size = median_size(rows.smooth(rows.acceleration)[:, 0])
    pole_error = abs(model.pole_per_m / fit.model.pole_per_m - 1)
    return theirs < 1.5 * ours + slack * size and pole_error < slack + 2 * fit.pole_error


def cart_misfit(rows: Rows, model: Model, offset_rad: float) -> float:
    """The median size of what `model` gets wrong about the cart's acceleration."""
    return median_size(cart_errors(rows, model, offset_rad)[1])


def cart_errors(rows: Rows, model: Model, offset_rad: float) -> tuple[Array, Array]:
    """`cart_rows`, and the acceleration in each that `model` does not explain."""
    smooth = cart_rows(rows, model.pole_per_m, offset_rad, model.delay_ticks)
    values = [model.drag_per_s, model.gain_m_s2, model.friction_m_s2, model.bias_m_s2, model.reaction_m]
    return smooth, -smooth @ [*values, -1, model.reaction_m]
