"""The measure of a one-way slip."""

import math

from pytest import approx

from controller.model.history import History
from controller.safety.slip import UNKNOWN, lost_share, travel_m
from tests.safety.scripts import both_ways


def test_the_travel_is_each_way_and_leaves_out_a_break():
    history = History()
    for tick, position_m in enumerate([0.0, 0.3, 0.2, 5.0, 5.1]):
        history.add(position_m, 0.0, 0.0, tick not in (0, 3))
    assert travel_m(history.latest()) == approx((0.4, 0.1))


@both_ways
def test_a_count_that_shows_a_quarter_of_one_way_loses_three_metres_for_each(way):
    assert lost_share(way * (4 - 1) / (4 + 1)) == approx(way * 3)
    assert lost_share(way * 1.0) == approx(way * 2 * 0.93 / 0.07)


def test_an_unknown_slip_is_none_and_has_no_weight():
    assert (UNKNOWN.size, UNKNOWN.error) == (0, math.inf)
