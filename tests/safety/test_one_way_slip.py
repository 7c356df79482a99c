"""The check, tick by tick, on a swinging pole whose cart's count may lose a share of one direction."""

import math
from unittest import mock

import numpy as np
import pytest
from msgspec.structs import replace
from pytest import approx

from controller import codec
from controller.model.dynamics import State
from controller.model.history import History
from controller.safety.gentle_slip import GentleSlip
from controller.safety.one_way_slip import OneWaySlip
from controller.safety.slip import UNKNOWN, Slip
from controller.safety.slip_evidence import SlipEvidence
from controller.safety.slip_span import SlipSpan
from tests.safety.scripts import MODEL, RIG, Step, both_ways, make_rig, readings
from tests.safety.swings import last, poles_columns, swung

SWITCHLESS = make_rig(end_switches=False, position_m=0.4)
[(_, READING)] = readings([Step()])


def tick(
    check, speed_m_s, history=None, model=MODEL, zero_rad=0.0, noise_rad=0.0, angle_rad=math.pi, ticks=1
):
    reading = replace(READING, raw=State(0.0, speed_m_s, angle_rad, 0.0), moved_ticks=ticks)
    with mock.patch.object(type(reading), "noise_rad", lambda *_: noise_rad):
        return check.check(reading, history or History(), model, zero_rad, RIG)


def found(zero_rad=0.0, **how):
    check = OneWaySlip()
    causes = (tick(check, *each, zero_rad=zero_rad) for each in swung(zero_rad=zero_rad, **how))
    return next(filter(None, causes), None)


class Noting(SlipEvidence):
    calls: list = []  # noqa: RUF012

    def weigh(self, *arguments):
        self.calls.append(arguments)


def weighed(history, **how):
    """What the evidence is given for this history."""
    check = OneWaySlip(ticks=100, evidence=Noting())
    for _ in range(3):
        tick(check, 1.0, history, **how)
    return check.evidence.calls[0]


@both_ways
def test_a_count_that_loses_a_tenth_one_way_is_found_and_the_side_named(way):
    cause = found(lost=0.1, way=way, zero_rad=1.0)
    assert cause.code == "COUNT_JUMP" and ("positive" if way > 0 else "negative") in cause.message


@both_ways
@pytest.mark.parametrize("lost", [0.5, 0.85])
def test_so_is_one_that_loses_most_of_it(way, lost):
    assert found(lost=lost, way=way, ticks=300).code == "COUNT_JUMP"


@both_ways
@pytest.mark.parametrize("gained", [0.15, 0.6])
def test_so_is_one_that_runs_ahead_one_way_as_when_a_belt_jumps_its_teeth(way, gained):
    assert found(lost=-gained, way=way, ticks=300).code == "COUNT_JUMP"


@pytest.mark.parametrize("scale", [0.9, 1.0, 1.1])
def test_a_wrong_scale_is_the_same_both_ways_and_no_slip(scale):
    assert found(scale=scale, ticks=400) is None
    assert weighed(last(scale=scale))[0].size == approx(0, abs=0.002)


@both_ways
@pytest.mark.parametrize("zero_rad", [0.0, 0.04])
def test_the_pole_and_the_drive_measure_the_same_slip_though_the_angles_zero_is_off(way, zero_rad):
    pole, drive, *_ = weighed(last(lost=0.2, way=way, zero_rad=zero_rad, driven=True))
    assert (pole.size, drive.size) == approx((way * 0.2 / 1.8,) * 2, rel=0.03)


def test_with_no_model_only_the_drive_is_asked():
    pole, drive, *_ = weighed(last(lost=0.2, driven=True), model=None)
    assert pole == UNKNOWN and drive.size == approx(0.2 / 1.8, rel=0.05)
    assert weighed(last(lost=0.2))[1] == UNKNOWN


@both_ways
@pytest.mark.parametrize("model", [None, replace(MODEL, pole_per_m=0.9)])
def test_a_gross_slip_is_named_with_no_model_or_a_wrong_one(way, model):
    check, history = OneWaySlip(ticks=100), last(lost=0.92, way=way, driven=True)
    *_, cause = (tick(check, 1.0, history, model) for _ in range(3))
    assert cause.code == "COUNT_JUMP"
    assert f"2.5 times as far to the {'positive' if way > 0 else 'negative'} side" in cause.message


@both_ways
@pytest.mark.parametrize(("lost", "is_asked"), [(0.42, False), (0.48, True)])
def test_with_no_model_the_pole_is_asked_only_about_a_gross_slip(way, lost, is_asked):
    check, history = OneWaySlip(ticks=100), last(lost=lost, way=way, driven=True)
    for _ in range(2):
        tick(check, 1.0, history, None)
    assert (check.span.columns is not None) == is_asked
    assert tick(check, 1.0, history, None) is None and check.evidence.sums[0, 0] == 0


def test_wild_reads_of_the_angle_do_not_spoil_the_fits():
    pole, drive, *_ = weighed(last(lost=0.2, driven=True, unseen=range(9, 150, 20)))
    assert (pole.size, drive.size) == approx((0.2 / 1.8,) * 2, rel=0.05)


def test_with_too_few_samples_neither_can_tell():
    assert weighed(last(ticks=1))[:2] == (UNKNOWN, UNKNOWN) == weighed(last(ticks=20))[:2]


@pytest.mark.parametrize(("noise_rad", "rows"), [(0.0039, 128), (0.0041, 118)])
def test_a_noisy_angle_is_smoothed_for_longer(noise_rad, rows):
    check = OneWaySlip(ticks=100)
    for _ in range(2):
        tick(check, 1.0, last(), noise_rad=noise_rad)
    assert check.span.columns.shape == (rows, 12)


@pytest.mark.parametrize(("noise_rad", "rows"), [(0.0029, 128), (0.0031, 118)])
def test_with_no_model_that_is_judged_for_a_pole_of_a_third_of_a_metre(noise_rad, rows):
    check = OneWaySlip(ticks=100)
    for _ in range(2):
        tick(check, 1.0, last(lost=0.8, driven=True), None, noise_rad=noise_rad)
    assert len(check.span.columns) == rows


@both_ways
def test_it_fits_every_250_ms_after_lively_motion_and_when_there_is_first_a_model(way):
    check, fits = OneWaySlip(evidence=Noting()), []
    for now in range(2, 600):
        speed_m_s = way * (0.081 if now in (5, 30, 110, 400) else 0.079)
        tick(check, speed_m_s, model=MODEL if now >= 500 else None)
        fits += [(now, round(150 * new_share, 3)) for _, _, new_share, *_ in check.evidence.calls]
        check.evidence.calls.clear()
    assert fits == [(25, 25), (50, 25), (112, 62), (402, 150), (502, 100)]


def test_a_check_that_begins_with_a_model_fits_what_came_before():
    tick(check := OneWaySlip(), 0.0)
    assert check.was_lively


@pytest.mark.parametrize(("ticks", "has_stood"), [(150, False), (151, True)])
def test_the_evidence_is_told_whether_the_pole_has_stood_for_a_whole_span(ticks, has_stood):
    check = OneWaySlip(had_model=True, ticks=100, evidence=Noting())
    for angle_rad, speed_m_s in [(0, 0)] * 9 + [(1, 0)] + [(0, 0)] * (ticks - 3) + [(0, 1)] * 3:
        tick(check, speed_m_s, angle_rad=angle_rad)
    assert check.evidence.calls[0][-1] == has_stood


def test_it_says_in_which_ticks_it_has_worked():
    check = OneWaySlip(ticks=21)
    assert not OneWaySlip().has_worked
    assert [tick(check, 1.0) or check.has_worked for _ in range(5)] == [0, 1, 1, 1, 0]


def test_the_new_travel_is_all_since_the_last_fit():
    check = OneWaySlip(had_model=True, evidence=Noting())
    for _ in range(2):
        for speed_m_s in [0.05] * 4 + [0.2] * 10 + [-0.1] * 10 + [0.05] * bool(check.evidence.calls):
            tick(check, speed_m_s, last(ticks=3), ticks=2)
    assert [call[4] for call in check.evidence.calls] == [approx((0.044, 0.02)), approx((0.045, 0.02))]


@pytest.mark.parametrize("ticks", [1, 2])
def test_a_fit_in_hand_survives_a_snapshot(ticks):
    check, history = OneWaySlip(ticks=100), last(lost=0.3, driven=True)
    for _ in range(ticks):
        tick(check, 1.0, history)
    restored = codec.decode(codec.encode(check), OneWaySlip)
    causes = [[tick(each, 1.0, history) for _ in range(3 - ticks)] for each in (check, restored)]
    assert causes[0] == causes[1] and causes[0][-1] and check.astray_m == restored.astray_m


@both_ways
@pytest.mark.parametrize(("speed_m_s", "is_lively"), [(0.053, False), (0.054, True)])
def test_motion_is_lively_by_the_speed_that_a_believed_slip_would_give(way, speed_m_s, is_lively):
    tick(check := OneWaySlip(had_model=True, evidence=SlipEvidence(lost_share=way * 0.5)), way * speed_m_s)
    assert check.was_lively == is_lively


@both_ways
def test_a_believed_slip_is_carried_on_between_fits_in_its_own_direction(way):
    check = OneWaySlip(had_model=True, evidence=SlipEvidence(astray_m=(-0.05, 0.05), lost_share=way * 0.5))
    for speed_m_s, further_m, faster_m_s in (0.04, 0.0002, 0.02), (0.2, 0.0012, 0.1), (-1.0, 0.0012, 0):
        tick(check, way * speed_m_s)
        assert check.astray_m == approx(sorted([-way * 0.05, way * (0.05 + further_m)]))
        assert check.faster_m_s == approx(way * faster_m_s)


@both_ways
@pytest.mark.parametrize(("angle_deg", "stands"), [(14.9, True), (15.1, False), (359, True)])
def test_it_is_calm_once_a_standing_pole_has_had_a_span_of_gentle_motion(way, angle_deg, stands):
    check, angle_rad = OneWaySlip(had_model=True), 1 + way * math.radians(angle_deg)
    speeds_m_s = [0] * 151 + [0.1] + [0] * 151
    calm = [tick(check, speed, zero_rad=1.0, angle_rad=angle_rad) or check.is_calm for speed in speeds_m_s]
    assert np.flatnonzero(calm).tolist() == [150, 302] * stands and not OneWaySlip(gentle_ticks=999).is_calm
    assert OneWaySlip(gentle_ticks=999, stood_ticks=1).is_calm and OneWaySlip().faster_m_s == 0


@pytest.mark.parametrize(
    ("forth_m", "back_m", "angle_rad", "fitted_at"),
    [(0.0051, 0.0051, 0, [150]), (0.0049, 1, 0, []), (1, 0.0049, 0, []), (1, 1, math.pi, [])],
)
def test_gentle_balance_is_fitted_once_a_span_if_the_cart_has_gone_both_ways(
    forth_m, back_m, angle_rad, fitted_at
):
    check = OneWaySlip(had_model=True, stood_ticks=999, forth_m=forth_m, back_m=back_m, evidence=Noting())
    for _ in range(400):
        tick(check, 0.0, angle_rad=angle_rad)
    assert [150 * new_share for _, _, new_share, *_ in check.evidence.calls] == fitted_at


def test_a_gentle_fit_is_not_begun_early_and_leaves_the_pole_out():
    check = OneWaySlip(ticks=146, had_model=True, stood_ticks=999, forth_m=1, back_m=1)
    assert [tick(check, 0.0, last(driven=True), angle_rad=0) or bool(check.span) for _ in range(3)] == [
        0,
        1,
        1,
    ]
    assert check.span.by_drive != UNKNOWN and check.span.columns is None


def after_span(by_slip=0.49, travel_m=(0.1, 0.049), rig=SWITCHLESS, stood_ticks=999, new_m=0.01, **parts):
    """The drive shows a slip of 0.5. By default the span is gentle."""
    span = SlipSpan(travel_m, by_drive=Slip(0.5, 0.0), columns=poles_columns(by_slip))
    parts.setdefault("evidence", Noting())
    check = OneWaySlip(149, True, new_m, 3 * new_m, True, span, stood_ticks=stood_ticks, **parts)
    check.check(replace(READING, raw=State(0.0, 0.0, 0.0, 0.0)), History(), MODEL, 0.0, rig)
    return check


def test_a_sticky_carts_wild_fit_in_gentle_balance_is_no_evidence():
    check = after_span()
    assert check.evidence.calls[0][:2] == (UNKNOWN, UNKNOWN)
    assert (check.gentle.change, check.gentle.travel_m) == approx((0.25, 0.02))


@pytest.mark.parametrize("how", [{"by_slip": 0.51}, {"travel_m": (0.1, 0.051)}, {"stood_ticks": 0}])
def test_a_span_is_not_gentle_if_it_is_brisk_or_long_or_the_pole_has_not_stood(how):
    check = after_span(**how)
    assert UNKNOWN not in check.evidence.calls[0][:2] and check.gentle == GentleSlip()


@pytest.mark.parametrize(("new_m", "is_suspected"), [(0.0449, False), (0.0451, True)])
def test_a_slip_is_suspected_once_it_would_have_lost_15_percent_of_the_position_limit(new_m, is_suspected):
    check = after_span(new_m=new_m)
    assert check.wants_sway(SWITCHLESS) == is_suspected
    assert check.astray_m == approx((0, 0.06 * is_suspected), abs=0.001)
    with_switches = after_span(new_m=2 * new_m, rig=make_rig(position_m=0.4))
    assert with_switches.gentle.is_suspected == is_suspected


@pytest.mark.parametrize("is_suspected", [False, True])
def test_nor_can_it_name_a_gross_slip_unless_one_is_suspected(is_suspected):
    with mock.patch.object(SlipSpan, "gross_fault") as gross_fault:
        after_span(gentle=GentleSlip(is_suspected=is_suspected))
    assert (gross_fault.call_args.args != (UNKNOWN,)) == is_suspected


def test_under_suspicion_gentle_spans_count_too():
    check = after_span(gentle=GentleSlip(is_suspected=True))
    assert UNKNOWN not in check.evidence.calls[0][:2] and check.gentle.travel_m == approx(0.02)


@both_ways
@pytest.mark.parametrize(("lost_share", "stays"), [(0.1, True), (0.0, False), (-0.1, False)])
def test_the_suspicion_stays_while_the_lively_fits_agree_with_it(way, lost_share, stays):
    gentle, evidence = GentleSlip(change=way * 0.1, is_suspected=True), Noting(lost_share=way * lost_share)
    assert (
        after_span(by_slip=3, gentle=replace(gentle, judged_share=1), evidence=evidence).gentle.is_suspected
        == stays
    )


@both_ways
def test_a_suspected_loss_widens_the_allowance_on_its_own_side(way):
    gentle = GentleSlip(change=way * 0.2, travel_m=0.1, is_suspected=True)
    check = OneWaySlip(evidence=SlipEvidence(astray_m=(-0.01, 0.01)), gentle=gentle)
    assert check.astray_m == approx(sorted([-way * 0.01, way * 0.06]))


@both_ways
def test_a_large_allowance_asks_for_a_sway_once_the_pole_has_stood(way):
    def wants(astray_m, stood_ticks):
        evidence = SlipEvidence(astray_m=tuple(sorted([0.0, way * astray_m])))
        return OneWaySlip(evidence=evidence, stood_ticks=stood_ticks).wants_sway(SWITCHLESS)

    assert [wants(0.161, 151), wants(0.159, 151), wants(0.161, 150)] == [True, False, False]
