"""A pole of 0.25 m hangs from a cart that goes to and fro. The count may lose a share of one direction."""

import math

import numpy as np

from controller.model.history import UNSEEN, History
from controller.rig import GRAVITY_M_S2


def swung(lost=0.0, way=1, scale=1.0, zero_rad=0.0, ticks=150, driven=False, unseen=()):
    """Each tick's counted speed, and the history up to it. If `driven`, that has the duty too."""
    history, counted_m, angle_rad, rate_rad_s, speed_m_s = History(), 0.0, math.pi, 0.0, 0.0
    for tick in range(ticks):
        for step in range(10):
            time_s = tick / 100 + step / 1000
            acceleration = 4 * math.cos(11 * time_s) + 2 * math.cos(17 * time_s)
            rate_rad_s += 4 * (GRAVITY_M_S2 * math.sin(angle_rad) - acceleration * math.cos(angle_rad)) / 1000
            angle_rad, speed_m_s = angle_rad + rate_rad_s / 1000, speed_m_s + acceleration / 1000
            counted_m += scale * speed_m_s * (1 - lost * (way * speed_m_s > 0)) / 1000
        duty = driven * (acceleration + 10 * speed_m_s) / 20
        history.add(counted_m, angle_rad + zero_rad, duty, UNSEEN if tick in unseen else tick > 0)
        yield scale * speed_m_s, history


def last(**how):
    *_, (_, history) = swung(**how)
    return history


def poles_columns(by_slip, by_cart=0.0):
    return np.outer((-1.0) ** np.arange(100), [by_slip, 0, by_cart, *[0] * 8, 0.3 * by_slip])
