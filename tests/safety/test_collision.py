"""A duty of 0.35 keeps the model's cart at 0.5 m/s, which is 50 counts a tick."""

from controller.safety.collision import Collision
from tests.safety.scripts import MODEL, Step, both_ways, first_fault, make_model, readings


def found(script, model=MODEL):
    collision = Collision()
    return first_fault(lambda last, reading: collision.check(reading, model), script)


def moving(way, counts=50, duty=0.35, ticks=1):
    return [Step(counts * way, duty=duty * way)] * ticks


@both_ways
def test_a_cart_that_stops_under_a_drive_that_should_keep_it_going_has_hit_something(way):
    cause = found(moving(way, ticks=12) + moving(way, 0))
    assert (cause.step, cause.code) == (13, "NO_MOTION")
    assert "from 0.50 to 0.00 m/s in 0.03 s, where it should have kept 0.50" in cause.message
    assert found(moving(way, ticks=12) + moving(way, -20))


@both_ways
def test_it_must_lose_70_percent_within_30_ms(way):
    def slows(*counts):
        return found(moving(way, ticks=12) + [step for each in counts for step in moving(way, each)])

    assert slows(38, 26, 14) and not slows(38, 26, 16) and not slows(41, 32, 23, 14)


@both_ways
def test_a_harder_drive_promises_no_more_speed(way):
    assert "kept 0.50" in found(moving(way, duty=1, ticks=12) + moving(way, 0, 1)).message


@both_ways
def test_the_brake_may_be_twice_as_good_as_the_models(way):
    """It takes 0.18 m/s in 30 ms, and a duty of 0.05 takes 0.155."""

    def stops_under(duty, counts=0):
        return found(moving(way, duty=duty, ticks=13) + moving(way, counts, duty))

    assert not stops_under(0.0) and stops_under(0.05)
    assert stops_under(0.05, 5) and not stops_under(0.05, 6)


@both_ways
def test_a_drive_that_has_eased_may_brake_far_harder_than_the_model_knows(way):
    def stops_from(counts, duty):
        script = moving(way, counts, 0.6, 14) + moving(way, counts, duty, 3) + moving(way, 0, duty)
        return found(script, make_model(drag=2.0, gain=6.0, friction=0.5))

    assert not stops_from(58, 0.0) and stops_from(59, 0.0)
    assert not stops_from(58, 0.08)
    assert not stops_from(34, 0.09) and stops_from(36, 0.09)
    assert not stops_from(24, 0.475) and stops_from(26, 0.475)


@both_ways
def test_a_reversal_excuses_a_stop_for_as_long_as_it_may_take_to_act(way):
    def stops_after(ticks, delay):
        script = moving(way, 70, 0.45, 12) + moving(way, 70, -1) + moving(way, 70, 0.45, ticks)
        script += moving(way, 0)
        return found(script, make_model(delay=delay))

    assert not stops_after(2, 0) and stops_after(3, 0)
    assert not stops_after(4, 2) and stops_after(5, 2)
    assert not stops_after(8, 5.5) and stops_after(9, 5.5)
    assert not found(moving(way, ticks=12) + moving(way, 0, -1))


def test_it_keeps_only_what_the_longest_delay_needs():
    collision = Collision()
    for _, reading in readings(moving(1, ticks=30)):
        collision.check(reading, MODEL)
    assert len(collision.recent) == 11


@both_ways
def test_the_run_up_begins_again_from_rest(way):
    slowly = moving(way, 10, 0.15, ticks=40) + moving(way, 0, 0.15)
    assert not found(slowly + moving(way, ticks=6) + moving(way, 0))


@both_ways
def test_a_motor_that_crosses_the_belts_slack_has_not_come_30_mm(way):
    back = moving(-way, duty=-0.35, ticks=3)
    assert not found(back + moving(way, 49, ticks=8) + moving(way, 0))
    assert found(back + moving(way, 51, ticks=8) + moving(way, 0))


@both_ways
def test_a_slow_cart_or_one_that_is_not_driven_or_not_seen_says_nothing(way):
    assert found(moving(way, 16, ticks=30) + moving(way, 0))
    assert not found(moving(way, 14, ticks=30) + moving(way, 0))
    free = make_model(drag=0.0, friction=0.0)
    assert not found([Step(50 * way, duty=None)] * 12 + [Step(duty=None)], free)
    assert not found([*moving(way, ticks=12), Step(duty=0.35 * way, ticks=2), *moving(way, 0, ticks=3)])


@both_ways
def test_a_fast_cart_that_keeps_a_quarter_of_its_speed_has_hit_something_too(way):
    assert found(moving(way, 200, 1, ticks=12) + moving(way, 40, 1), make_model(drag=5.0))


@both_ways
def test_the_easing_is_measured_from_the_hardest_drive_however_late_that_came(way):
    def stops_after(*duties):
        script = moving(way, 30, 0.3, 14) + [step for duty in duties for step in moving(way, 30, duty)]
        return found(script[:-1] + moving(way, 0, duties[-1]), make_model(drag=2.0, gain=6.0, friction=0.5))

    assert stops_after(0.3, 0.3) and not stops_after(0.6, 0.3) and not stops_after(0.3, 0.6)


@both_ways
def test_a_pole_that_the_model_takes_for_weightless_may_slow_the_cart(way):
    """At 45°, one with 15% of the moving mass takes 0.022 m/s in 30 ms, and twice that is allowed."""

    def kept(lean):
        script = [Step(pole=450 * lean * way), *moving(way, ticks=12), *moving(way, 0)]
        return found(script).message

    assert "kept 0.46" in kept(1) and "kept 0.50" in kept(-1)
