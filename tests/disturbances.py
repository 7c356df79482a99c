"""What people do to a sound rig. None of it may raise a fault."""

import math
import random

from controller.control.signals import Request
from controller.model.dynamics import clip
from tests.learned import Scripted


def whirling_agent(rig, seed):
    """A learner in the middle of its training: it pumps the pole round and round, with random duties."""
    draw, duties = random.Random(seed), []
    gain, noise = draw.uniform(0.4, 2), draw.uniform(0, 0.8)

    def whirl(tick, state):
        if tick % 4 == 1:
            centring = 0.4 * state.position_m / rig.track.half_length_m
            duties.append(clip(-gain * math.sin(state.angle_rad) - centring + draw.gauss(0, noise), -1, 1))
        return duties[-1]

    return Scripted(whirl)


def pushes(seed, from_tick, to_tick):
    """Requests, by tick, that give a standing pole 0.1 to 3 rad/s within 10 to 150 ms, every 0.3 to 3 s."""
    draw, requests, tick = random.Random(f"pushes {seed}"), {}, from_tick
    while tick < to_tick:
        rate_rad_s, ticks = draw.choice([-1, 1]) * 0.1 * 30 ** draw.random(), draw.choice([1, 1, 5, 15])
        requests |= {tick + each: [Request("push", rate_rad_s / ticks)] for each in range(ticks)}
        tick += draw.choice([30, 100, 300])
    return requests
