"""The pole feels each change of the cart's speed."""

import math

import numpy as np
import pytest
from pytest import approx

from controller.protocol.messages import Status
from controller.safety.witness import Witness
from tests.safety.scripts import MODEL, ZEROED, Step, both_ways, make_model, make_rig, readings

RIG = make_rig(counts_per_m=100_000)
"""A count in a tick is 1 mm/s."""
LIMIT_M_S = 0.04 + 2 * math.radians(0.1) * 0.25 / 0.06
"""0.0545: 0.04, and two counts at the end of the pendulum within the window of six ticks."""


def felt(script, witness=None, rig=RIG, model=MODEL, zero_rad=0.0):
    witness, speeds = witness or Witness(), []
    for last, reading in readings(script, rig):
        witness.observe(last, reading, model, zero_rad, rig)
        speeds.append(witness.felt_m_s)
    return speeds


def usual_after(script, usual_m_s):
    witness = Witness(usual_m_s=usual_m_s)
    felt(script, witness)
    return witness.usual_m_s


def felt_by_free_pole(angle_deg, kick_m_s, counted, marked=()):
    """θ'' = (g sin θ - x'' cos θ) / 0.25 - 3 θ'. The cart is kicked at the 8th tick. The zero is 0.5 off."""
    rig, count_rad = make_rig(counts_per_m=100_000, counts_per_rev=2**24), math.tau / 2**24
    angle, rate, speed = math.radians(angle_deg), 0.0, 0.0
    script = [Step(pole=round((angle + 0.5 - math.pi) / count_rad), ticks=2)]
    for tick in range(40):
        gained = kick_m_s * (tick == 7)
        rate += (9.8 * math.sin(angle) * 0.01 - gained * math.cos(angle)) / 0.25 - 3 * rate * 0.01
        angle, speed = angle + rate * 0.01, speed + gained
        status = ZEROED | Status.NO_ANGLE * (tick in marked)
        script.append(Step(round(1000 * speed * counted), round(rate * 0.01 / count_rad), status=status))
    return max(felt(script, None, rig, make_model(damping=3.0), 0.5), key=abs)


def test_nothing_is_felt_at_first():
    assert Witness().felt_m_s == 0
    assert Witness().ticks == 0


@both_ways
@pytest.mark.parametrize("angle_deg", [0, 60, -130, 180])
def test_a_free_pole_agrees_with_a_sound_count(way, angle_deg):
    assert felt_by_free_pole(angle_deg, 0.5 * way, counted=True) == 0


@both_ways
@pytest.mark.parametrize("angle_deg", [0, 180])
def test_a_standing_or_hanging_pole_feels_a_kick_that_the_count_lacks(way, angle_deg):
    assert felt_by_free_pole(angle_deg, 0.5 * way, counted=False) == approx(0.5 * way, rel=1e-3)
    assert felt_by_free_pole(angle_deg, 0.038 * way, counted=False) == 0
    assert felt_by_free_pole(angle_deg, 0.042 * way, counted=False) == approx(0.042 * way, rel=1e-3)


@both_ways
def test_a_stop_that_the_pole_did_not_feel_passes_through_two_windows_of_six_ticks(way):
    rise_and_fall = [way * tenths / 10 for tenths in (1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1, 0, 0)]
    assert felt([Step(600 * way)] * 20 + [Step()] * 13) == approx([0] * 20 + rise_and_fall)


@both_ways
@pytest.mark.parametrize("usual_m_s", [0.0, 0.01])
def test_the_limit_allows_for_the_encoder_and_for_four_times_the_usual(way, usual_m_s):
    def stop_from(counts):
        return felt([Step(way * counts)] * 7 + [Step()] * 6, Witness(usual_m_s=usual_m_s))[-1]

    most = math.floor(1000 * (LIMIT_M_S + 4 * usual_m_s))
    assert stop_from(most) == 0
    assert stop_from(most + 1) == approx(way * (most + 1) / 1000)


def test_speeds_are_not_compared_across_missed_samples():
    assert not any(felt([Step(600)] * 20 + [Step(ticks=2)] + [Step()] * 20))
    assert not any(felt([Step(600)] * 20 + [Step(1200, ticks=2)] + [Step()] * 20))
    assert not any(felt([Step(600)] * 20 + [Step(), Step(600, ticks=2)] + [Step(600)] * 20)[21:])


@both_ways
def test_the_usual_is_a_mean_over_two_seconds_of_a_moving_count(way):
    """The first twelve steps fill the windows. A count that only toggles may be dead, and teaches nothing."""
    assert usual_after([Step(2 * way)] * 62, 0.01) == approx(0.01 * (1 - 1 / 200) ** 50)
    assert usual_after([Step(way), Step(-way)] * 31, 0.01) == 0.01


@both_ways
@pytest.mark.parametrize(("counts", "taught_m_s"), [(30, 0.03), (900, LIMIT_M_S)])
def test_a_blow_teaches_no_more_than_the_limit(way, counts, taught_m_s):
    assert usual_after([Step()] * 7 + [Step(way * counts)] * 6, 0.0) == approx(taught_m_s / 200)


@both_ways
def test_a_pole_that_stays_off_vertical_leans_and_past_five_degrees_it_objects(way):
    def after(zero_deg, ticks):
        felt(
            [Step()] * (12 + ticks), witness := Witness(usual_m_s=1.0), zero_rad=math.radians(way * zero_deg)
        )
        return witness

    assert after(3, 10).lean_rad == approx(way * math.sin(math.radians(3)) * (1 - 0.95**10))
    assert after(4.9, 200).agrees and not after(4.9, 200).leans
    assert after(5.1, 200).leans and not after(5.1, 200).agrees
    assert Witness().agrees and not Witness(felt_m_s=way * 0.1).agrees


MARKED = ZEROED | Status.NO_ANGLE


@pytest.mark.parametrize(("marked", "is_felt"), [(1, True), (5, True), (6, False)])
def test_a_stop_within_a_short_gap_in_the_angle_is_felt_after_it(marked, is_felt):
    speeds = felt([Step(600)] * 20 + [Step(status=MARKED)] * marked + [Step()] * 20)
    assert not any(speeds[: 21 + marked]) and any(speeds) == is_felt


def test_a_gap_with_a_missed_sample_or_no_angle_before_it_is_a_break():
    assert not any(felt([Step(600)] * 20 + [Step(status=MARKED), Step(ticks=2)] + [Step()] * 20))
    felt([Step(status=MARKED)] * 2 + [Step()] * 5, witness := Witness())
    assert witness.ticks == 3


@both_ways
@pytest.mark.parametrize("angle_deg", [0, 60, -130, 180])
def test_a_free_pole_agrees_with_a_sound_count_across_a_gap_and_not_with_a_dead_one(way, angle_deg):
    assert felt_by_free_pole(angle_deg, 0.5 * way, counted=True, marked=(16, 17)) == 0
    assert felt_by_free_pole(angle_deg, 0.5 * way, counted=True, marked=(6, 7)) == 0
    assert felt_by_free_pole(angle_deg, 0.5 * way, counted=False, marked=(6, 7)) * way > 0.1


def test_a_pole_that_turns_steadily_through_a_gap_leaves_as_much_unexplained_as_if_it_were_seen():
    def unexplained_m_s(status):
        felt([Step(0, 50)] * 4 + [Step(0, 50, status=status)] * 3 + [Step(0, 50)] * 3, witness := Witness())
        return witness.unexplained.speed_m_s

    assert unexplained_m_s(MARKED) == approx(unexplained_m_s(ZEROED))


def test_within_a_gap_the_unexplained_speed_is_taken_to_be_its_mean():
    felt(
        [Step()] * 3 + [Step(300, status=MARKED), Step(600, status=MARKED), Step(), Step(100)],
        witness := Witness(),
    )
    assert witness.unexplained.smoothed_m_s == approx([0, 0, 0.3, 0.3, 0.3, 0.1], abs=1e-9)


@pytest.mark.parametrize(("noise_counts", "smoothing_ticks"), [(0.5, 1), (2.0, 2.909), (20.0, 10)])
def test_a_noisy_angle_is_smoothed_and_the_limit_is_four_times_the_noise_that_is_left(
    noise_counts, smoothing_ticks
):
    """A count is 0.436 mm at the end of this pendulum."""
    rig, share = make_rig(counts_per_m=100_000, noise_counts=noise_counts), 1 / smoothing_ticks
    smoothing = share * (1 - share) ** np.arange(200)
    weights = np.convolve(smoothing, [1, 0, 0, 0, 0, 0, -2, 0, 0, 0, 0, 0, 1])
    count_m_s = math.radians(0.1) * 0.25 / 0.06 * np.linalg.norm(weights) / math.sqrt(6)
    limit_m_s = 0.04 + (2 + 4 * math.sqrt(6) * noise_counts) * count_m_s
    peak = np.convolve(smoothing, [1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1]).max() / 6

    def stop_from(speed_m_s):
        return max(felt([Step(round(1000 * speed_m_s))] * 40 + [Step()] * 20, rig=rig))

    assert stop_from(0.98 * limit_m_s / peak) == 0
    assert stop_from(1.02 * limit_m_s / peak) == approx(1.02 * limit_m_s, rel=0.01)


def test_the_smoothing_begins_as_a_mean_and_is_not_judged_until_it_has_settled():
    """The cart stops, unfelt, in the third tick. The first step only begins the motion."""
    rig, witness = make_rig(counts_per_m=100_000, noise_counts=20.0), Witness()
    felt([Step(600)] * 3 + [Step()] * 2, witness, rig)
    assert witness.unexplained.smoothed_m_s == approx([0, 0, -0.2, -0.3], abs=1e-9)
    speeds = felt([Step(3000)] * 16 + [Step()] * 9, rig=rig)
    assert [bool(speed) for speed in speeds].index(True) == 21


def test_the_witness_stays_wary_for_300_ms_after_it_has_felt_something():
    def agrees_after(ticks):
        felt([Step(100)] * 20 + [Step()] * ticks, witness := Witness())
        return witness.agrees

    assert not agrees_after(8 + 29) and agrees_after(8 + 30) and agrees_after(8 + 40)


def test_until_it_can_tell_it_has_no_limit_and_no_change():
    new, witness = Witness(), Witness(limit_m_s=0.5)
    witness.observe(*next(readings([Step()])), MODEL, 0.0, RIG)
    assert (new.share, new.change_m_s, new.limit_m_s, witness.limit_m_s) == (1, 0, 0, 0)
