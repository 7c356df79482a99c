"""When the pole is asked about a slip, and when it may name a gross one."""

from unittest import mock

from pytest import approx

from controller.safety.slip import UNKNOWN, Slip
from controller.safety.slip_fit import slip_columns
from controller.safety.slip_span import SlipSpan
from tests.safety.scripts import both_ways
from tests.safety.swings import last, poles_columns


def by_pole(by_slip, by_cart=0.0, by_drive=UNKNOWN, window_s=0.21):
    fits = SlipSpan((0.0, 0.0), columns=poles_columns(by_slip, by_cart), window_s=window_s)
    return fits.by_pole(by_drive, fits.is_lively)


@both_ways
def test_motion_nearly_all_one_way_is_no_evidence_since_a_push_can_explain_it(way):
    assert by_pole(3, way * (3 - 2 * 0.099)) == UNKNOWN != by_pole(3, way * (3 - 2 * 0.101))


def test_gentle_motion_is_no_evidence():
    assert by_pole(0.49) == UNKNOWN != by_pole(0.51) and not SlipSpan((0.0, 0.0)).is_lively
    assert by_pole(0.24, window_s=0.42) == UNKNOWN != by_pole(0.26, window_s=0.42)


@both_ways
def test_unless_the_drive_shows_a_large_slip_and_then_it_is_rough_evidence(way):
    assert by_pole(0.49, by_drive=Slip(way * 0.249, 0.1)) == UNKNOWN
    assert by_pole(0.49, by_drive=Slip(way * 0.251, 0.1)) == approx((0.3, 0.1), rel=1e-3)


@both_ways
def test_a_gross_slip_takes_both_witnesses(way):
    fits = SlipSpan((0.0, 0.0), columns=slip_columns(last(lost=0.92, way=way).latest(), 4.0, 0.0))
    assert [bool(fits.gross_fault(Slip(way * size, 0.1))) for size in (0.31, 0.3, -0.9)] == [1, 0, 0]
    assert [bool(fits.gross_fault(Slip(way * 0.5, error))) for error in (0.199, 0.201)] == [1, 0]
    assert SlipSpan((0.0, 0.0)).gross_fault(Slip(way * 0.9, 0.0)) is None
    for sureness in 2.5, 2.51:
        with mock.patch.dict(
            SlipSpan.gross_fault.__globals__, grossness=(fit := mock.Mock(return_value=sureness))
        ):
            assert bool(fits.gross_fault(Slip(way * 0.9, 0.0))) == (sureness > 2.5)
        assert fit.call_args.args[1:] == (way, 0.21)
