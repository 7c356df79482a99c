"""Whether the cart slows under the brake as its drag says it should. Some bridges let it coast."""

import numpy as np

from controller.model.dynamics import DRY_COAST_S, Model
from controller.model.rows import Rows, between, driven_share

SLIDING_M_S, LEAST_PEAK_M_S = 0.04, 0.1
WEAK_SHARE = 0.6
"""Of the drag. Sound brakes on soft belts have shown as little as 0.63."""


def weak_brake_m_s2(rows: Rows, model: Model, zero_rad: float) -> float | None:
    """How fast the cart slows at zero duty, if that is much less than the model's drag would give.

    What counts is the rig's momentum, so that the pole's pull is not taken for a slide. Each slide counts
    whole, from the last driven tick: on a soft belt the motor slows first, and then rings.
    """
    motion, speed = rows.motion, np.abs(rows.speed)
    slides = (motion.duty[1:-1] == 0) & motion.joined[1:-1] & motion.joined[2:] & (speed > SLIDING_M_S)
    peaks_m_s = np.zeros(len(speed))
    for start, end in np.flatnonzero(np.diff(slides, prepend=0, append=0)).reshape(-1, 2).tolist():
        peaks_m_s[start:end] = speed[start:end].max()
    felt, weights = rows.felt_duty(model.delay_ticks), peaks_m_s**2  # friction alone stops a slow cart
    driven = driven_share(felt)
    braked = weights * (1 - driven)
    if driven[peaks_m_s > LEAST_PEAK_M_S].all() or model.drag_per_s * DRY_COAST_S <= 1:
        return None
    # The pole's part comes from its equation, since its count may be noisy.
    terms, pole_per_m = rows.terms(zero_rad), model.pole_per_m
    pulled = model.reaction_m * (terms.pull(pole_per_m) + pole_per_m * terms.cos**2 * rows.acceleration)
    pushed = model.gain_m_s2 * between(felt) + model.bias_m_s2 - model.drag_per_s * rows.speed * driven
    slowing = (pushed + pulled - rows.acceleration) * np.sign(rows.speed)
    slowing_m_s2 = float(slowing @ weights / braked.sum())
    if slowing_m_s2 - model.friction_m_s2 >= WEAK_SHARE * model.drag_per_s * (speed @ braked / braked.sum()):
        return None
    # What the model gets wrong about the last of the drive must not flatter a weak brake.
    undriven = weights * (driven == 0)
    return max(min(slowing_m_s2, float(slowing @ undriven / undriven.sum())), 0.0)
