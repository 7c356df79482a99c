"""Sways a standing pole, so that it can say whether the cart's count slips.

The learner is shown an upright that leans to and fro. That needs no knowledge of its gains, and leaves its
allowance for friction right. The pole swings by about twice as much.
"""

import math

from msgspec import Struct

from controller.model.dynamics import Model, clip
from controller.protocol.messages import PERIOD_S

WANTED_RAD, MOST_LEAN_RAD, GROWTH_RAD_S = math.radians(4.5), math.radians(3), math.radians(2)
"""The lean grows until the pole swings by the first."""
MOST_SHARE = 0.2
"""Of the position limit: a long pole on a short track swings less, to keep its cart within this."""
FREQUENCY_FACTOR = 1.5
"""Over the pole's own. Slower takes more track, and faster more duty."""


class Sway(Struct):
    lean_rad: float = 0.0
    swing_rad: float = 0.0
    """The amplitudes: of the upright that is shown, and of the pole."""
    phase_rad: float = 0.0
    angle_rad: float = 0.0
    rate_rad_s: float = 0.0
    """Those two are of the upright that is shown."""

    def advance(self, is_wanted: bool, angle_rad: float, model: Model, limit_m: float) -> None:
        frequency_rad_s = FREQUENCY_FACTOR * model.pole_frequency_rad_s
        step_rad = frequency_rad_s * PERIOD_S
        self.swing_rad = max(abs(angle_rad), self.swing_rad * (1 - step_rad / 4 / math.pi))
        grows = is_wanted and self.swing_rad < min(WANTED_RAD, MOST_SHARE * limit_m * model.pole_per_m)
        change_rad = GROWTH_RAD_S * PERIOD_S * (1 if grows else -1)
        self.lean_rad = clip(self.lean_rad + change_rad, 0.0, MOST_LEAN_RAD)
        self.phase_rad = (self.phase_rad + step_rad) % math.tau
        self.angle_rad = self.lean_rad * math.sin(self.phase_rad)
        self.rate_rad_s = self.lean_rad * frequency_rad_s * math.cos(self.phase_rad)
