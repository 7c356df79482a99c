"""Keeping the cart where the brake alone can stop it. The track ends at ±0.5 m, and the fence is at ±0.45."""

import math

import pytest
from pytest import approx

from controller.model.dynamics import State
from controller.safety.brake_trial import BrakeTrial
from controller.safety.fence import Fence
from tests.safety.scripts import MODEL, RIG, both_ways, make_model, make_rig

SLOW = make_rig(speed_m_s=1.0)


def fence(position_m, speed_m_s, model=None, rig=RIG, angle_rad=math.pi, brake=None, **unseen):
    return Fence(rig, State(position_m, speed_m_s, angle_rad, 0.0), model, brake or BrakeTrial(), **unseen)


def allowed(way, duty, position_m, speed_m_s, *more, **options):
    """With the duty, the state and the answer all measured towards `way`."""
    return way * fence(way * position_m, way * speed_m_s, *more, **options).allowed(way * duty)


@both_ways
@pytest.mark.parametrize("model", [None, MODEL])
def test_in_the_middle_a_duty_is_only_capped(way, model):
    assert allowed(way, 0.5, 0, 0, model) == 0.5
    assert allowed(way, 0.0, 0, 0, model) == 0
    assert allowed(way, 0.5, 0, 0, model, make_rig(duty=0.3)) == 0.3


@both_ways
@pytest.mark.parametrize("model", [None, MODEL])
def test_a_cart_beyond_the_fence_may_be_driven_only_inwards(way, model):
    assert allowed(way, 0.5, 0.48, 0, model) == 0
    assert allowed(way, -0.5, 0.48, 0, model) == -0.5


@both_ways
def test_nothing_is_allowed_while_the_brake_is_tried(way):
    assert allowed(way, 0.5, 0, 0, brake=BrakeTrial(ticks=1)) == 0


@both_ways
@pytest.mark.parametrize(
    ("speed_m_s", "brake", "slide_m"),
    [
        (0.0, BrakeTrial(), 0.0),
        (0.4, BrakeTrial(), 0.4 * 0.15),
        (0.2, BrakeTrial(tried_m_s=0.4, tried_coast_s=0.5), 0.2 * 0.5),
        (0.8, BrakeTrial(tried_m_s=0.4, tried_coast_s=0.25), 0.8 * 0.5),
        # Even a cart that cannot brake is allowed 0.4 m/s from the centre to the fence.
        (0.1, BrakeTrial(tried_m_s=0.4, tried_coast_s=2.0), 0.1 * 0.45 / 0.4),
    ],
)
def test_without_a_model_the_cart_must_stop_within_45_percent(way, speed_m_s, brake, slide_m):
    assert allowed(way, 0.2, 0.224 - slide_m, speed_m_s, brake=brake) == 0.2
    assert allowed(way, 0.2, 0.226 - slide_m, speed_m_s, brake=brake) == 0


@both_ways
@pytest.mark.parametrize(("speed_m_s", "slide_m"), [(0.0, 0.0), (0.8, 0.08), (-0.2, -0.02)])
def test_with_a_model_the_cart_must_stop_within_the_fence(way, speed_m_s, slide_m):
    assert allowed(way, 0.2, 0.449 - slide_m, speed_m_s, MODEL) == 0.2
    assert allowed(way, 0.2, 0.451 - slide_m, speed_m_s, MODEL) == 0


@both_ways
def test_room_is_left_for_a_standing_pole_to_fall_and_drag_the_cart(way):
    """At the bottom θ'² = 4 g / 0.25, which sways the cart by 0.05 θ' / √(10² + θ'² / 2) = 0.047 m."""
    model = make_model(reaction=0.05)
    assert allowed(way, 0.2, 0.402, 0, model, angle_rad=0.0) == 0.2
    assert allowed(way, 0.2, 0.404, 0, model, angle_rad=0.0) == 0


@both_ways
def test_an_unseen_cart_counts_against_a_duty_and_never_for_it(way):
    def beside(position_m, unseen_m, unseen_m_s):
        return allowed(way, 0.2, position_m, 0, MODEL, unseen=[(way * unseen_m, way * unseen_m_s)])

    assert (beside(0.299, 0.1, 0.5), beside(0.301, 0.1, 0.5)) == (0.2, 0)
    assert (beside(0.449, -0.1, -0.5), beside(0.451, -0.1, -0.5)) == (0.2, 0)


@both_ways
def test_a_cart_that_may_be_astray_is_fenced_sooner_on_that_side_whatever_else_is_unseen(way):
    def beside(position_m, astray_m, unseen_m=0.0):
        return allowed(way, 0.2, position_m, 0, MODEL, unseen=[(way * unseen_m, 0), (way * astray_m, 0)])

    assert (beside(0.349, 0.1, -0.1), beside(0.351, 0.1, -0.1)) == (0.2, 0)
    assert (beside(0.449, -0.1), beside(0.451, -0.1)) == (0.2, 0)


@both_ways
def test_without_a_model_a_duty_may_take_30_ms_to_reach_88_percent_of_the_speed_limit(way):
    brake = BrakeTrial(gain_m_s2=20.0)
    assert allowed(way, 0.9, 0, 0.7, None, SLOW, brake=brake) == approx((0.88 - 0.7) / 0.03 / 20)
    assert allowed(way, 0.9, 0, 0.9, None, SLOW, brake=brake) == 0
    assert allowed(way, -0.9, 0, 0.9, None, SLOW, brake=brake) == -0.9


@both_ways
def test_with_a_model_the_duty_that_drag_takes_is_allowed_too(way):
    """So is the duty that friction takes, until the cart is too fast."""
    assert allowed(way, 0.9, 0, 0.82, MODEL, SLOW) == approx(((0.88 - 0.82) / 0.03 + 10 * 0.82 + 2) / 20)
    assert allowed(way, 0.9, 0, 0.88, MODEL, SLOW) == approx(10 * 0.88 / 20)
    assert allowed(way, 0.9, 0, 0.9, MODEL, SLOW) == approx((8 * (0.88 - 0.9) / 0.03 + 10 * 0.9) / 20)
    assert allowed(way, 0.9, 0, 1.3, MODEL, SLOW) == 0


@both_ways
@pytest.mark.parametrize(("end_switches", "spare_m"), [(True, 0.07), (False, 0.06)])
@pytest.mark.parametrize(("position_m", "speed_m_s"), [(0.44, 0.0), (0.39, 0.5)])
def test_the_cart_could_still_stop_if_the_host_died(way, end_switches, spare_m, position_m, speed_m_s):
    """In the 60 ms until the plant times out, each unit of duty beyond the dead band adds 1.2 m/s, or 0.12 m.

    The cart would stop at 0.44 m without it, and may overrun a switch by 0.01 m.
    """
    rig = make_rig(end_switches=end_switches)
    assert allowed(way, 0.55, position_m, speed_m_s, MODEL, rig) == 0.55
    assert allowed(way, 1.0, position_m, speed_m_s, MODEL, rig) == approx(0.1 + spare_m / 0.12)


@both_ways
def test_under_dry_friction_the_cart_also_travels_until_the_plant_times_out(way):
    """It is taken to slide v² / 2 m, and to reach 0.8 + 1.2 × 0.4 m/s. The effort is cut in proportion."""
    further_m = (1.28**2 - 0.8**2) / 2 + 0.8 * 0.06
    spare_m = 0.51 - 0.8**2 / 2
    assert allowed(way, 0.5, 0, 0.8, make_model(drag=0.0)) == approx(0.1 + 0.4 * spare_m / further_m)


@both_ways
def test_weak_drag_is_not_trusted_to_make_up_for_that_travel(way):
    further_m = 1.2 * 0.5 / 2 + 0.5 * 0.06
    spare_m = 0.51 - 0.1 - 0.5 / 2
    model = make_model(drag=2.0, friction=0.0)
    assert allowed(way, 0.5, 0.1, 0.5, model) == approx(0.5 * spare_m / further_m)


@both_ways
def test_strong_drag_is_not_trusted_to_stop_the_cart_in_under_30_ms(way):
    model = make_model(drag=50.0, gain=100.0, friction=0.0)
    assert allowed(way, 1.0, 0.425, 0.5, model) == approx((0.51 - 0.44) / (100 * 0.06 * 0.03))


@both_ways
def test_a_trial_ends_beyond_the_position_limit(way):
    rig = make_rig(position_m=0.3)
    assert fence(0.3 * way, 0, rig=rig).cutoff() is None
    cause = fence(0.301 * way, 0, rig=rig).cutoff()
    assert cause.code == "POSITION" and f"reached {0.301 * way} m" in cause.message


@both_ways
@pytest.mark.parametrize(("model", "speed_m_s"), [(MODEL, 1.5), (None, 1.0)])
def test_a_trial_ends_when_the_cart_could_not_stop_before_the_end(way, model, speed_m_s):
    assert fence(0.349 * way, speed_m_s * way, model).cutoff() is None
    cause = fence(0.351 * way, speed_m_s * way, model).cutoff()
    assert cause.code == "POSITION" and f"would stop at {0.501 * way} m" in cause.message


@both_ways
def test_under_a_pole_that_cannot_be_seen_the_cart_is_kept_slow(way):
    assert allowed(way, 0.5, -0.1, 0.21, gentle=True) == 0 < allowed(way, 0.5, -0.1, 0.19, gentle=True)
    assert allowed(way, 0.5, 0.001, 0, gentle=True) == 0 < allowed(way, 0.5, -0.001, 0, gentle=True)
    assert allowed(way, 0.5, 0, 0.21) == 0.5
    assert allowed(way, 0.5, -0.1, 0.11, gentle=True, unseen=[(0, 0.1 * way)]) == 0


@both_ways
def test_on_a_tiny_track_a_cart_with_no_brake_also_travels_until_the_plant_times_out(way):
    """The fence takes it to coast for the time that 0.4 m/s needs to reach the fence."""
    coast_s, model = 0.09 / 0.4, make_model(drag=0.0, friction=0.0)
    spare_m, further_m = 0.11 - 0.2 * coast_s, 1.2 * 0.5 * coast_s + 0.2 * 0.06
    assert allowed(way, 0.5, 0, 0.2, model, make_rig(half_length_m=0.1)) == approx(0.5 * spare_m / further_m)


@both_ways
def test_the_speed_is_limited_by_the_count_too(way):
    assert allowed(way, 0.9, 0, 0.5, MODEL, SLOW, counted_m_s=0.88 * way) == approx(10 * 0.5 / 20)
    assert allowed(way, 0.9, 0, 0.5, MODEL, SLOW, counted_m_s=-0.88 * way) > 0.8


@both_ways
def test_without_a_model_a_cart_that_coasts_gets_no_duty_that_the_loss_of_the_host_would_carry_to_the_end(
    way,
):
    def beside(coast_s):
        return allowed(way, 0.8, 0.1, 0.1, brake=BrakeTrial(2.0, coast_s, gain_m_s2=20.0))

    spare_m, further_m = 0.51 - 0.1 - 0.1 * 0.5, 0.8 * 20 * 0.06 * 0.5 + 0.1 * 0.06
    assert beside(0.5) == approx(0.8 * spare_m / further_m)
    assert allowed(way, 1.0, 0, 0, brake=BrakeTrial(0.1, 0.15, gain_m_s2=20.0)) == 1.0
    assert allowed(way, 1.0, 0, 0, brake=BrakeTrial(0.1, 0.151, gain_m_s2=20.0)) < 1.0


@both_ways
def test_with_a_weak_brake_a_duty_whose_drag_would_send_the_rig_out_the_other_way_is_the_brake(way):
    """The drag takes a duty of 0.1 at this speed. The pole swings through the bottom, the other way."""

    def sent(duty, position_m, model):
        state = State(way * position_m, way * 0.2, math.pi, way * 8.0)
        return way * Fence(RIG, state, model, BrakeTrial()).allowed(way * duty)

    sound = make_model(reaction=0.1)
    weak = sound.with_brake(2.0)
    stop_m, sway_m = weak.braked((0.0, 0.2, math.pi, 8.0), 0.45)
    edge_m = sway_m - 0.45 - stop_m
    assert (sent(0.099, edge_m - 0.001, weak), sent(0.101, edge_m - 0.001, weak)) == (0, 0.101)
    assert sent(0.099, edge_m + 0.001, weak) == sent(0.099, -0.44, sound) == 0.099
