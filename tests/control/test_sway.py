"""A count that begins to slip in gentle balance, and the sway that shows it."""

import math

import pytest

from controller.control.activities.balance import SWAYING
from controller.control.sway import Sway
from tests.harness import simulate, with_track
from tests.learned import at_tick
from tests.random_rigs import imperfect_rig, parts_rig
from tests.safety.scripts import MODEL


@pytest.mark.parametrize(
    ("seed", "share", "has_switches"),
    [
        (589, -0.45, False),
        (557, -0.58, False),
        (539, 0.34, False),
        (506, 0.4, False),
        (523, 0.16, False),
        (571, -0.39, True),
    ],
)
def test_it_is_named_before_the_cart_walks_into_a_stop(seed, share, has_switches):
    rig = imperfect_rig(seed) if seed % 2 else parts_rig(seed, "brushed", "analog")
    observers = at_tick(2500, lambda run: run.plant.world.spoil("cart", "slips", share))
    run = simulate(
        with_track(rig, end_switches=has_switches), seed=seed, max_ticks=17_000, observers=observers
    )
    assert "coupler slips" in run.summary["reason"] and run.plant.world.body.end_stop_speed_m_s is None


@pytest.mark.parametrize("has_switches", [False, True])
def test_a_sound_rig_whose_drive_feigns_one_sways_once_and_briefly(has_switches):
    rig = with_track(imperfect_rig(414), end_switches=has_switches)
    run = simulate(rig, seed=414, max_ticks=9000, keep_reports=True)
    assert run.held and run.controller.trials == 1 and run.texts("learning").count(SWAYING) == 1
    assert 30 < sum(abs(report.state.angle_rad) > math.radians(3) for report in run.reports[1500:]) < 300


@pytest.mark.parametrize("seed", [639, 665])
def test_a_cart_that_sticks_in_gentle_balance_keeps_its_track(seed):
    widths_m = []

    def watch(run):
        return [lambda *_: widths_m.append(max(map(abs, run.controller.checks.slip.astray_m)))]

    simulate(with_track(imperfect_rig(seed), end_switches=True), seed=seed, max_ticks=8000, observers=watch)
    assert max(widths_m[1500:]) < 0.04


def leans_deg(sway, is_wanted, gain, limit_m=0.3):
    """For 5 s, under a pole that follows by `gain`."""
    for _ in range(500):
        sway.advance(is_wanted, gain * sway.angle_rad, MODEL, limit_m)
        yield math.degrees(sway.lean_rad)


@pytest.mark.parametrize(("gain", "limit_m", "lean_deg"), [(0, 0.3, 3), (3, 0.3, 1.5), (3, 0.05, 0.76)])
def test_the_lean_grows_until_the_pole_swings_enough_and_then_dies_away(gain, limit_m, lean_deg):
    sway = Sway()
    assert lean_deg * 0.99 < max(leans_deg(sway, True, gain, limit_m)) < lean_deg + 0.6
    assert list(leans_deg(sway, False, gain))[150] == 0 == sway.angle_rad == sway.rate_rad_s


def test_a_drift_too_slow_to_cross_the_slack_is_named_before_it_can_pass_for_a_slip():
    rig = with_track(imperfect_rig(3404), end_switches=False)
    counts_per_s = 0.00094 * rig.encoders.cart_counts_per_m
    observers = at_tick(2500, lambda run: run.plant.world.spoil("cart", "drifts", counts_per_s))
    run = simulate(rig, seed=3404, max_ticks=19_000, observers=observers)
    assert "its encoder drifts" in run.summary["reason"] and run.plant.world.body.end_stop_speed_m_s is None
