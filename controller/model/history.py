"""The recent samples that the model is fitted to."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from controller.codec import Array
from controller.protocol.messages import PERIOD_S

CAPACITY = 1000


class Motion(NamedTuple):
    """Evenly spaced samples. The angle is 0 upright, unwrapped; a duty lasts until the next sample."""

    position_m: Array
    angle_rad: Array
    duty: Array
    joined: Array
    """Whether a sample follows the one before by one period of free motion."""
    period_s: float = PERIOD_S


class History(Struct):
    rows: Array = field(default_factory=lambda: np.zeros((CAPACITY, 4)))
    count: int = 0

    def add(self, position_m: float, angle_rad: float, duty: float, joined: bool) -> None:
        self.rows[self.count % CAPACITY] = position_m, angle_rad, duty, joined
        self.count += 1

    def keep_only(self, count: int) -> None:
        self.rows[np.arange(self.count, self.count + CAPACITY - count) % CAPACITY, 3] = False

    def latest(self, count: int = CAPACITY, but: int = 0) -> Motion:
        """The last `count` samples, without the last `but` of them."""
        first = self.count - min(count, self.count, CAPACITY)
        rows = self.rows[np.arange(first, self.count - but) % CAPACITY]
        return Motion(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3] > 0)
