"""The model's dead band is 10%, so a sticky cart's is 30%. Each 1% beyond that is worth 0.02 m/s."""

import pytest

from controller.safety.stall import Stall
from tests.safety.scripts import MODEL, RIG, Step, both_ways, first_fault, make_model, make_rig


def found(script, model=MODEL, rig=RIG, least_duty=0.0):
    stall = Stall()
    return first_fault(lambda last, reading: stall.check(last, reading, model, rig, least_duty), script, rig)


@both_ways
@pytest.mark.parametrize("creep", [-3, 0, 3])
def test_a_cart_that_only_creeps_under_hard_drive_is_stalled(way, creep):
    cause = found([Step(creep, duty=0.5 * way)] * 20)
    assert (cause.step, cause.code) == (13, "NO_MOTION")
    assert (
        f"for 0.13 s, under a duty that reached {0.5 * way:.2f} and should have given it 0.29"
        in cause.message
    )
    assert found([Step(creep, duty=0.5 * way)] * 20, make_model(delay=3)).step == 16


@both_ways
def test_a_creep_is_25_mm_a_second_and_a_count(way):
    assert found([Step(4 * way, duty=0.5)] * 20) is None
    coarse = make_rig(counts_per_m=2000)
    assert found([Step(way, duty=0.5)] * 20, rig=coarse) and not found(
        [Step(2 * way, duty=0.5)] * 20, rig=coarse
    )


@both_ways
def test_friction_may_be_far_worse_than_the_models(way):
    assert found([Step(duty=0.35 * way)] * 200) is None and found([Step(duty=0.36 * way)] * 200)
    wide = make_model(friction=8.0)
    assert found([Step(duty=0.75 * way)] * 200, wide) is None and found([Step(duty=0.76 * way)] * 200, wide)


@both_ways
def test_a_cart_that_has_never_moved_under_less_may_need_that_whatever_its_model_says(way):
    assert found([Step(duty=0.65 * way)] * 200, least_duty=0.5) is None
    assert found([Step(duty=0.66 * way)] * 200, least_duty=0.5)


@both_ways
def test_the_push_must_be_unbroken_and_one_way(way):
    push = [Step(duty=0.9 * way)] * 12
    assert found([*push, Step(duty=0.29 * way), *push]) is None
    assert found([*push, Step(duty=0.31 * way)]).step == 13
    assert found([*push, *[Step(duty=-0.9 * way)] * 13]) is None
    assert found([*push, Step(9, duty=0.9 * way), *[Step(duty=0.31 * way)] * 20]) is None


@both_ways
def test_a_pole_that_the_model_takes_for_weightless_may_hold_the_cart_back(way):
    """At 45°, one with 15% of the moving mass pulls by 0.74 m/s², which is 3.7% of full duty."""

    def stalls(duty, lean, model=MODEL):
        return found([Step(pole=450 * lean * way)] + [Step(duty=duty * way)] * 200, model)

    assert not stalls(0.385, 1) and stalls(0.4, 1) and stalls(0.36, -1)
    assert stalls(0.4, 1, make_model(reaction=0.0375)) and not stalls(0.385, 1, make_model(reaction=0.0375))


@both_ways
def test_a_pole_that_the_model_says_would_help_the_cart_may_be_weightless(way):
    def stalls(duty):
        script = [Step(pole=-450 * way), Step(), *[Step(duty=duty * way)] * 200]
        return found(script, make_model(reaction=0.1))

    assert stalls(0.36) and not stalls(0.31)
