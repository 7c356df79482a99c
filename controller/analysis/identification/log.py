"""Logged motion, whatever wrote it, and how it becomes runs of evenly spaced samples."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from controller.codec import Array
from controller.model.history import Motion
from controller.model.rows import PoorData

AngleZero = Literal["hanging", "upright"]
ROLES = ("time", "command", "position", "angle")

SHORTEST_PERIOD_S, LONGEST_PERIOD_S = 0.004, 0.11
SHORTEST_INTERVAL_S = 2e-5
GAP = 3.0
"""A pause this many times the usual longest one separates two runs."""
MIN_RUN_SAMPLES = 8
MAX_SAMPLES = 2_000_000
MAX_DUTY = 1.05
MAX_SPEED_M_S = 20.0


class Log(NamedTuple):
    """In SI units, with None for what was not logged. A duty lasts until the next sample."""

    time_s: Array
    duty: Array | None
    position_m: Array | None
    angle_rad: Array | None
    angle_zero: AngleZero | None = None
    """None leaves it to the fit, where only one choice makes gravity pull downwards."""
    breaks: Array | None = None
    """The indices of samples that begin a run, besides those that follow a pause."""
    remarks: tuple[str, ...] = ()
    """What its reader has to tell the user, each to follow the log's name."""
    seen: str = "it has none"
    """The columns of its file, for a message about one that is missing."""
    sensor_defects: tuple[tuple[str, float], ...] = ()
    """Keys of [physics] that only a recording's raw samples can tell."""

    def has(self, role: str) -> bool:
        return self[ROLES.index(role)] is not None


def evenly_sampled(log: Log, period_s: float | None = None) -> Motion:
    """What was not logged is zero, and the angle keeps the log's own zero. Raises PoorData."""
    columns = [np.zeros(len(log.time_s)) if column is None else column for column in log[:4]]
    table = np.column_stack(columns)
    if len(table) < MIN_RUN_SAMPLES:
        raise PoorData(f"it has {len(table)} samples; log at least a few seconds of motion")
    intervals = np.diff(log.time_s)
    if (intervals < 0).mean() > 0.9:  # newest first
        table, intervals = table[::-1], -intervals[::-1]
    if (intervals > 0).mean() < 0.7:
        raise PoorData(
            f"time advances in only {(intervals > 0).mean():.0%} of its rows; "
            "check the time column, its order, and that it was saved with all of its digits"
        )
    joins = (intervals >= 0) & (intervals <= GAP * np.quantile(intervals, 0.9))
    if log.breaks is not None:
        joins[log.breaks[log.breaks > 0] - 1] = False
    period_s = period_s or _period(intervals[joins])
    runs = [
        run
        for run in np.split(table, np.flatnonzero(~joins) + 1)
        if _span_s(run) >= MIN_RUN_SAMPLES * period_s
    ]
    if not runs:
        raise PoorData(
            f"no run lasts {MIN_RUN_SAMPLES * period_s:.2g} s without a pause; check the time column"
        )
    rows = np.vstack([_resample(run, period_s) for run in runs])
    motion = Motion(rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3] > 0, period_s)
    _check_scales(motion)
    return motion


def _span_s(run: Array) -> float:
    return float(run[-1, 0] - run[0, 0])


def _period(intervals: Array) -> float:
    """The log's own where it is regular, so that samples stay put; a multiple of it if it is very short."""
    mean_s = float(intervals.mean()) if len(intervals) else 0.0
    if not SHORTEST_INTERVAL_S <= mean_s <= LONGEST_PERIOD_S:
        raise PoorData(
            f"its samples are {mean_s:.3g} s apart; the limits are {SHORTEST_INTERVAL_S:g} and "
            f"{LONGEST_PERIOD_S:g} s. If time is not in seconds, scale it, as in --column time=NAME:1e-3"
        )
    median_s = float(np.median(intervals))
    usual_s = median_s if abs(median_s / mean_s - 1) < 0.2 else mean_s
    return usual_s * math.ceil(SHORTEST_PERIOD_S / usual_s - 1e-6)


def _resample(run: Array, period_s: float) -> Array:
    time_s = run[:, 0] - run[0, 0]
    distinct = np.diff(time_s, append=math.inf) > 0.1 * np.diff(time_s).mean()
    time_s, (_, duty, position_m, angle_rad) = time_s[distinct], run[distinct].T
    grid_s = time_s[0] + period_s * np.arange(int((time_s[-1] - time_s[0]) / period_s + 1e-6) + 1)
    moved = CubicSpline(time_s, np.column_stack([position_m, np.unwrap(angle_rad)]))(grid_s)
    impulse_s = np.interp(grid_s, time_s, np.cumsum([0, *(duty[:-1] * np.diff(time_s))]))
    return np.column_stack([moved, np.append(np.diff(impulse_s) / period_s, duty[-1]), grid_s > grid_s[0]])


def _check_scales(motion: Motion) -> None:
    if (duty := np.quantile(np.abs(motion.duty), 0.999)) > MAX_DUTY:
        raise PoorData(
            f"its command reaches {duty:.4g}, where full power is 1; "
            "give its scale, as in --column command=NAME:1/255"
        )
    moves_m = np.diff(motion.position_m)[motion.joined[1:]]
    if (speed_m_s := np.quantile(np.abs(moves_m), 0.99) / motion.period_s) > MAX_SPEED_M_S:
        raise PoorData(
            f"its cart reaches {speed_m_s:.3g} m/s; the limit is {MAX_SPEED_M_S:g}. "
            "If position is not in metres, give its scale, as in --column position=NAME:1e-3"
        )
