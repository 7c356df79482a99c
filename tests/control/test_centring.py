"""Centring has no model, so one set of gains must suit every cart."""

import pytest

from controller.control.centring import Centring
from controller.model.dynamics import Model, State
from controller.rig import load_rig

CARTS = {
    "ordinary": Model(14, 14, 1, 0, 0.03, 3, 0.1),
    "no brake": Model(0, 9, 0, 0, 0.03, 3, 0.1),
    "weak, with no brake": Model(0, 3, 0.1, 0, 0.03, 3, 0.1),
    "strong": Model(16, 60, 1, 0, 0.03, 3, 0.1),
    "wide dead band": Model(14, 20, 10, 0, 0.03, 3, 0.1),
}


@pytest.mark.parametrize("delay_ticks", [1, 3])
@pytest.mark.parametrize("speed_m_s", [-0.3, 0.0, 0.3])
@pytest.mark.parametrize("cart", CARTS)
def test_the_cart_comes_to_the_middle_without_leaving_the_track(cart, speed_m_s, delay_ticks):
    rig = load_rig("belt").without_physics()
    centring, state, duties = Centring(rig, roughly=False), State(0.25, speed_m_s, 2.5, 0), [0] * delay_ticks
    for _ in range(400):
        duties.append(centring.duty(state))
        state = State(*CARTS[cart].advance(state, duties.pop(0)))
        assert abs(state.position_m) < rig.track.half_length_m
        if centring.arrived(abs(state.position_m) / centring.rig.position_limit_m, state.speed_m_s):
            return
    pytest.fail(f"still at {state}")
