"""The angle's zero, from a pole that hangs, swings or stands. Gravity pulls it towards the true vertical."""

import math

import numpy as np

from controller.model.rows import Rows


def fit_zero(rows: Rows, pole_per_m: float, near_rad: float = 0.0) -> tuple[float, float]:
    """What the angle reads upright, and the standard error of that. It is within 90° of `near_rad`.

    θ'' = pole (g sin(θ - zero) - x'' cos(θ - zero)) is linear in the cosine and the sine of the zero, so
    every whole degree can be tried at once. Half a turn is too many: a still pole fits either way up.
    """
    terms = rows.terms(near_rad)
    smooth = rows.smooth(
        terms.by_gravity + terms.by_cart, -terms.by_angle, rows.angular_acceleration / pole_per_m
    )
    tries = np.column_stack([_COS, _SIN, np.full(len(_COS), -1.0)])
    best = int(((tries @ (smooth.T @ smooth)) * tries).sum(axis=1).argmin())
    slope = smooth @ [-_SIN[best], _COS[best], 0.0]
    errors, weight = smooth @ tries[best], slope @ slope + 1e-12
    step_rad = -(slope @ errors) / weight
    independent = len(errors) * (rows.window @ rows.window)  # smoothing makes neighbours alike
    error_rad = np.linalg.norm(errors + step_rad * slope) / math.sqrt(weight * independent)
    return near_rad + math.atan2(_SIN[best], _COS[best]) + float(step_rad), float(error_rad)


_COS, _SIN = (wave(np.radians(np.arange(-90, 91))) for wave in (np.cos, np.sin))
