"""The measure of a count that loses a share of the travel in one direction."""

import math
from typing import NamedTuple

import numpy as np

from controller.codec import Array
from controller.model.history import Motion

LARGEST_SLIP = 0.93
"""At 1 the count would stand still one way, and the loss for each metre counted would have no bound."""


class Slip(NamedTuple):
    """The share s by which the true speed goes with `counted speed + s |counted speed|`."""

    size: float
    error: float
    """Its standard error."""


UNKNOWN = Slip(0.0, math.inf)
Travel = tuple[float, float]
"""As counted, to the positive and to the negative side."""
Range = tuple[float, float]
"""How far the cart may be beyond its count, to the negative and to the positive side."""


def travel_m(motion: Motion) -> Travel:
    steps_m = np.diff(motion.position_m) * motion.joined[1:]
    return float(np.maximum(steps_m, 0).sum()), float(np.maximum(-steps_m, 0).sum())


def lost_share(slip: Array | float) -> Array:
    """The travel lost for each metre counted to the slip's side. The other way, the count is right."""
    slip = np.clip(slip, -LARGEST_SLIP, LARGEST_SLIP)
    return np.asarray(2 * slip / (1 - np.abs(slip)))
