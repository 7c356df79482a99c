"""A motion as the rows of a regression: its differences, the terms made of them, and their smoothing.

Raw differences of counts are mostly quantisation noise, so both sides of each equation pass through
the same Hann window.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.codec import Array
from controller.model.history import Motion
from controller.model.regression import Regression, hann, regress
from controller.rig import GRAVITY_M_S2

WINDOW_S = 0.09
MIN_ROWS = 8


class PoorData(ValueError):
    """The samples cannot support a fit."""


class Rows:
    """One for each sample but the first and the last."""

    def __init__(self, motion: Motion, window_s: float = WINDOW_S) -> None:
        self.motion = motion
        dt = motion.period_s
        self.window = hann(window_s, dt)
        span = len(self.window) + 1
        breaks = np.cumsum(~motion.joined)
        self.whole = breaks[span:] == breaks[:-span]
        if self.whole.sum() < MIN_ROWS:
            raise PoorData("there are too few consecutive samples")
        moves, turns = np.diff(motion.position_m) / dt, np.diff(motion.angle_rad) / dt
        self.direction = np.sign(moves) * _moving_share(moves)
        self.speed, self.acceleration = between(moves), np.diff(moves) / dt
        self.rate, self.angular_acceleration = between(turns), np.diff(turns) / dt
        self.angle, self.dragged_speed = motion.angle_rad[1:-1], self.speed

    def terms(self, zero_rad: float) -> "PoleTerms":
        angle = self.angle - zero_rad
        return PoleTerms(self, np.sin(angle), np.cos(angle))

    def felt_duty(self, delay_ticks: float) -> Array:
        """From each sample to the next."""
        ticks = np.arange(len(self.motion.duty) - 1)
        return np.asarray(np.interp(ticks - delay_ticks, ticks, self.motion.duty[:-1]))

    def smooth(self, *columns: Array) -> Array:
        return np.column_stack([np.convolve(column, self.window, "valid")[self.whole] for column in columns])

    def rounding_rad_s2(self) -> float:
        """The rms that rounding the angle to counts leaves in its smoothed second difference."""
        turns = np.abs(np.diff(self.motion.angle_rad))
        count_rad = float(turns[turns > 1e-12].min(initial=math.tau))
        kernel = np.convolve(self.window, [1, -2, 1]) / self.motion.period_s**2
        return count_rad * math.sqrt(kernel @ kernel / 12)

    def regress(self, columns: Array, target: Array, prior: list[float], positive: list[int]) -> Regression:
        return regress(columns, target, prior, positive, self.window)


class PoleTerms(NamedTuple):
    """What speeds up the pole's centre of swing, in m/s²: θ'' / pole = by_gravity + by_cart, but for drag."""

    rows: Rows
    sin: Array
    cos: Array

    @property
    def by_gravity(self) -> Array:
        return GRAVITY_M_S2 * self.sin

    @property
    def by_cart(self) -> Array:
        return -self.rows.acceleration * self.cos

    @property
    def by_angle(self) -> Array:
        """How their sum grows with the angle."""
        return GRAVITY_M_S2 * self.cos + self.rows.acceleration * self.sin

    @property
    def by_slip(self) -> Array:
        """What s adds, in `true speed = counted speed + s |counted speed|`."""
        motion = self.rows.motion
        return np.asarray(-np.diff(np.abs(np.diff(motion.position_m))) / motion.period_s**2 * self.cos)

    def pull(self, pole_per_m: float) -> Array:
        """The pole's on a cart at a steady speed, as an acceleration for each metre of `reaction_m`."""
        return np.asarray(self.sin * (self.rows.rate**2 - pole_per_m * GRAVITY_M_S2 * self.cos))


def _moving_share(speeds: Array) -> Array:
    """Of each tick. Much friction stops a cart early in one, and the rest of the duty then does nothing."""
    before, now, after = speeds[:-2], speeds[1:-1], speeds[2:]
    shares, stops = np.ones(len(speeds)), (after == 0) & (before * now > 2 * now * now)
    np.divide(2 * now, before, out=shares[1:-1], where=stops)
    return shares


def driven_share(felt_duty: Array) -> Array:
    """Of each row, the part in which the motor is not braked."""
    return between(np.sign(felt_duty) ** 2)


def between(values: Array) -> Array:
    means: Array = (values[1:] + values[:-1]) / 2
    return means
