import itertools
import math

import pytest

from controller.control.signals import Request
from controller.protocol.faults import FaultCode, fault
from tests.harness import LocalPlant, simulate, vary
from tests.learned import learned_policy


def frozen(rig="belt", **options):
    return simulate(rig, policy=learned_policy(), freeze=True, start="upright", **options)


def test_steadiness_covers_only_the_standing():
    true_deg = []

    def watch(run):
        return [
            lambda *_: true_deg.append(math.degrees(math.remainder(run.plant.world.body.angle_rad, math.tau)))
        ]

    summary = simulate("belt", hold_ticks=400, max_ticks=6000, observers=watch).summary
    stood = list(itertools.takewhile(lambda angle: abs(angle) <= 15, reversed(true_deg)))
    assert 400 <= len(stood) < 1000
    counted = true_deg[-round(100 * summary["upright_s"]) :]  # one sample at 15° makes a tenth of it
    assert summary["rms_angle_deg"] == pytest.approx(math.hypot(*counted) / len(counted) ** 0.5, rel=0.03)
    assert (summary["upright_s"], summary["falls"]) == (pytest.approx(len(stood) / 100, abs=0.1), 0)
    assert 0 < summary["rms_duty"] < 0.5


def test_a_pole_that_never_stood_has_no_steadiness():
    summary = simulate("belt", max_ticks=100).summary
    assert [summary[key] for key in ("outcome", "upright_s", "rms_angle_deg", "rms_duty")] == [
        "gave_up",
        0,
        None,
        None,
    ]


def test_standing_at_the_end_of_a_duration_is_held_unless_a_longer_hold_was_asked():
    assert frozen(max_ticks=500).summary["outcome"] == "held"
    assert frozen(max_ticks=500, hold_ticks=600).summary["outcome"] == "gave_up"


@pytest.mark.parametrize(("push_n_s", "falls"), [(0.002, 0), (0.1, 1), (1, 1)])
def test_a_push_that_topples_the_pole_is_a_fall(push_n_s, falls):
    assert frozen(vary("belt", [{"at_s": 5, "push_n_s": push_n_s}]), max_ticks=900).summary["falls"] == falls


def test_a_fault_is_a_fall_and_a_stop_is_not():
    class Unplugged(LocalPlant):
        def receive(self):
            return super().receive() if self.world.ticks < 500 else fault(FaultCode.LINK_LOST, "Gone")

    assert frozen(max_ticks=900, plant=Unplugged).summary["falls"] == 1
    assert frozen(max_ticks=900, requests={500: [Request("stop")]}).summary["falls"] == 0
