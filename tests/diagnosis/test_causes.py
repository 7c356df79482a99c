"""Each cause alone on `belt`, examined live. A saved policy spares the training."""

import math

import pytest
from msgspec.structs import replace

from controller.analysis.diagnosis import pole, reach
from controller.analysis.diagnosis.finding import explained
from controller.analysis.diagnosis.watch import Diagnosis
from controller.model.dynamics import Model
from controller.rig import Limits, Track, load_rig
from tests.harness import LocalPlant, simulate, vary
from tests.learned import Scripted

BELT = load_rig("belt")
HOLDING_N_M = 0.05 * 0.401 * 9.8
MODEL = Model(25.0, 16.0, 1.0, 0.0, 0.04, 2.2, 0.09)


def examined(rig, **options):
    """The summary, with what was said while it ran. The LQR needs no training."""
    said, watching = [], []

    def observers(run):
        watching.append(Diagnosis(run.controller, said.append))
        return watching

    options = {"learner": "lqr", "start": "upright", "max_ticks": 800} | options
    run = simulate(rig, observers=observers, **options)
    watching[0].conclude()
    return explained(run.summary, watching[0].findings) | {"said": said, "found": watching[0].findings}


def codes(summary):
    return [finding["code"] for finding in summary["findings"]]


def spoilt(encoder, defect, size=0.0, at_s=0.0):
    return vary("belt", [{"at_s": at_s, "encoder": encoder, "defect": defect, "size": size}])


PROBE = {"start": "hanging", "max_ticks": 190}


@pytest.mark.parametrize(
    ("rig", "options", "code", "words"),
    [
        (vary("belt", extra_delay_ticks=8), PROBE, "DELAY", "answers 90 ms after"),
        (vary("belt", backlash_m=0.008), PROBE, "BACKLASH", "mm before the pole feels it"),
        (vary("belt", backlash_m=0.025), PROBE, "BACKLASH", "mm before the pole feels it"),
        (vary("belt", pivot_friction_n_m=HOLDING_N_M * math.radians(2)), PROBE, "PIVOT_STICKS", "° off"),
        (vary("belt", angle_noise_counts=4), PROBE, "SENSOR_NOISY", "rms of noise"),
        (spoilt("cart", "slips", 0.3), PROBE, "CART_SLIPS", "further to the negative side"),
        (spoilt("cart", "jumps", 480, at_s=1), PROBE, "CART_SLIPS", "jumped by about"),
        (replace(BELT, limits=Limits(duty=0.05)), {"start": "hanging"}, "DUTY_CAPPED", "from 0.05 to 0.6"),
    ],
)
def test_a_cause_is_named_alone_with_its_size(rig, options, code, words):
    summary = examined(rig, **options)
    assert codes(summary) == [code] and words in summary["findings"][0]["message"]
    assert f"{code}: " in summary["reason"]


def test_a_drift_is_said_once_while_the_pole_still_stands():
    summary = examined(spoilt("pole", "drifts", 2, at_s=3), max_ticks=2000)
    assert summary["outcome"] == "held" and "ANGLE_DRIFTS" not in summary["reason"]
    assert [line.partition(":")[0] for line in summary["said"]] == ["ANGLE_DRIFTS"]


class Mounted(LocalPlant):
    """The pole's hub flexes: a mode of 11 Hz that the cart's acceleration rings is added to its count."""

    bend = bending = last_m_s = 0.0

    def receive(self):
        sample, speed_m_s, w = super().receive(), self.world.body.speed_m_s, math.tau * 11
        self.bending -= 5 * (speed_m_s - self.last_m_s) * math.cos(self.world.body.angle_rad)
        self.last_m_s = speed_m_s
        for _ in range(10):
            self.bending -= 0.001 * (w * w * self.bend + 0.04 * w * self.bending)
            self.bend += 0.001 * self.bending
        return replace(sample, pole_counts=sample.pole_counts + round(self.bend / math.tau * 2400))


def test_a_flexing_pole_is_named_with_its_pitch():
    summary = examined(BELT, plant=Mounted, max_ticks=1500)
    assert codes(summary) == ["RESONANCE"]
    assert float(summary["findings"][0]["message"].split()[4]) == pytest.approx(11, abs=0.8)


class Skipping(LocalPlant):
    def receive(self):
        """8 mm in four ticks, which no cutoff notices."""
        sample = super().receive()
        return replace(sample, cart_counts=sample.cart_counts + 120 * min(max(sample.tick - 100, 0), 4))


def test_a_belt_that_skips_is_felt_by_the_pole():
    summary = examined(BELT, plant=Skipping, **PROBE)
    assert codes(summary) == ["CART_SLIPS"] and "stepped by about 8 mm, once" in summary["reason"]


@pytest.mark.parametrize(
    ("rig", "options", "fault", "code"),
    [
        (vary("belt", extra_delay_ticks=14), PROBE, "WRONG_DIRECTION", "DELAY"),
        (vary("belt", backlash_m=0.03), PROBE, "POLE_STILL", "BACKLASH"),
        (spoilt("cart", "drifts", -4000), {"max_ticks": 1500}, "END_SWITCH", "CART_SLIPS"),
        (spoilt("cart", "slips", 0.2, at_s=2.5), PROBE | {"max_ticks": 900}, "COUNT_JUMP", "CART_SLIPS"),
    ],
)
def test_a_measured_cause_replaces_a_faults_general_remedy(rig, options, fault, code):
    summary = examined(rig, **options)
    assert summary["fault"]["code"] == fault and summary["reason"] == summary["fault"]["message"]
    assert f"{code}: " in summary["reason"]
    assert not any(wrong in summary["reason"] for wrong in ("calibrate", "its wire", "Check the pole's"))


class Backwards(LocalPlant):
    def receive(self):
        sample = super().receive()
        return replace(sample, cart_counts=-sample.cart_counts, pole_counts=-sample.pole_counts)


@pytest.mark.parametrize(
    ("rig", "options"),
    [
        ("worn", {}),
        ("kit", {}),
        ("stepper", {}),
        ("worn", PROBE),
        (vary("belt", [{"at_s": 5, "push_n_s": 0.005}]), {}),
        (spoilt("pole", "sticks"), PROBE),
        (spoilt("pole", "toggles", at_s=4), {}),
        (spoilt("pole", "jumps", 6, at_s=1), PROBE),
        (spoilt("cart", "sticks", at_s=1), PROBE),
        (vary("belt", max_force_n=0.0), {"start": "hanging"}),
        *(("belt", PROBE | {"plant": Backwards, "seed": seed}) for seed in range(3)),
    ],
)
def test_a_sound_rig_or_a_fault_of_another_kind_gets_no_finding(rig, options):
    summary = examined(rig, **options)
    assert summary["findings"] == summary["said"] == []


@pytest.mark.parametrize(
    ("model", "rig", "code"),
    [
        (MODEL, replace(BELT, limits=Limits(duty=0.2)), "DUTY_CAPPED"),
        (replace(MODEL, gain_m_s2=3.0), BELT, "MOTOR_WEAK"),
        (replace(MODEL, gain_m_s2=30.0), replace(BELT, track=Track(0.04)), "TRACK_SHORT"),
    ],
)
def test_the_model_is_asked_what_would_get_the_pole_up(model, rig, code):
    (finding,) = reach.judge_reach(model, rig, 90)
    assert finding.code == code
    change = finding.change
    model = replace(model, gain_m_s2=model.gain_m_s2 * change.get("motor_factor", 1))
    track = Track(change.get("track.half_length_m", rig.track.half_length_m))
    assert not reach.judge_reach(
        model, replace(rig, track=track, limits=Limits(duty=change.get("limits.duty", 1))), 90
    )


def test_a_track_that_no_motor_could_use_is_named_without_a_model_of_the_cart():
    (finding,) = reach.judge_track(1.2, replace(BELT, track=Track(0.05)))
    assert finding.code == "TRACK_SHORT" and "one of 0.83 m" in finding.message
    assert not reach.judge_track(1.2, replace(BELT, track=Track(finding.change["track.half_length_m"])))
    assert not reach.judge_track(MODEL.pole_per_m, BELT)


def test_a_motor_that_is_far_too_weak_is_blamed_even_if_it_was_seldom_flat_out():
    weak = replace(MODEL, gain_m_s2=0.5, friction_m_s2=0.1, drag_per_s=9.0)
    assert reach.judge_reach(weak, replace(BELT, track=Track(0.12)), 5, flat_out=0.1)[0].code == "MOTOR_WEAK"


def test_the_examination_changes_no_command_and_a_bug_in_it_stops_only_itself(monkeypatch):
    options = {"learner": "lqr", "start": "upright", "max_ticks": 800}
    alone = simulate("belt", **options).summary
    assert examined("belt")["rms_duty"] == alone["rms_duty"]
    monkeypatch.setattr("controller.analysis.diagnosis.pole.spectrum", lambda _: 1 / 0)
    broken = examined("belt")
    assert (broken["outcome"], broken["rms_duty"]) == ("held", alone["rms_duty"])
    assert len(broken["said"]) == 1 and "ZeroDivisionError" in broken["said"][0]


def test_the_drag_on_a_whirling_pole_is_not_taken_for_a_sticky_pivot(monkeypatch):
    clues, measure = [], pole.measure_sticking
    monkeypatch.setattr(pole, "measure_sticking", lambda *given: clues.append(measure(*given)) or clues[-1])
    whirler = Scripted(lambda tick, state: -2 * math.sin(state.angle_rad) - state.position_m)
    summary = examined("belt", own=whirler, learner_swings=True, start="hanging", max_ticks=2000)
    assert clues[0] and any(clue is None for clue in clues) and summary["findings"] == []
