"""The recent samples that the model is fitted to."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from controller.codec import Array
from controller.protocol.messages import PERIOD_S

CAPACITY = 1000
BREAK, JOINED, UNSEEN = 0.0, 1.0, -1.0
"""How a sample follows the one before. The last is by free motion, but with no reading of the angle."""
LONGEST_GAP_TICKS = 12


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

    def add(self, position_m: float, angle_rad: float, duty: float, link: float) -> None:
        self.rows[self.count % CAPACITY] = position_m, angle_rad, duty, link
        self.count += 1

    def keep_only(self, count: int) -> None:
        self.rows[np.arange(self.count, self.count + CAPACITY - count) % CAPACITY, 3] = BREAK

    def latest(self, count: int = CAPACITY, but: int = 0) -> Motion:
        """The last `count` samples, without the last `but` of them."""
        position_m, angle_rad, duty, links = self._columns(count, but)
        return Motion(position_m, angle_rad, duty, links == JOINED)

    def bridged(self, count: int) -> Motion:
        """The last `count` samples, with the angle drawn straight across its short gaps."""
        position_m, angle_rad, duty, links = self._columns(count)
        ticks, seen = np.arange(len(links)), np.flatnonzero(links != UNSEEN)
        if len(seen) in (0, len(links)):
            return self.latest(count)
        ends = np.searchsorted(seen, ticks)
        is_short = np.diff(seen, prepend=-np.inf, append=np.inf)[ends] <= LONGEST_GAP_TICKS
        is_closed = np.append(links[seen], BREAK)[ends] == JOINED
        return Motion(position_m, np.interp(ticks, seen, angle_rad[seen]), duty, is_short & is_closed)

    def _columns(self, count: int, but: int = 0) -> Array:
        first = self.count - min(count, self.count, CAPACITY)
        return self.rows[np.arange(first, self.count - but) % CAPACITY].T
