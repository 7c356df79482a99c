"""The samples that the fits are given."""

import pytest

from controller.model.history import BREAK, JOINED, UNSEEN, History


def history_of(links):
    """The angle is the sample's number, where it was seen."""
    history = History()
    for tick, link in enumerate(links):
        history.add(0.0, tick if link != UNSEEN else -1.0, 0.0, link)
    return history


@pytest.mark.parametrize(("gap", "is_bridged"), [(1, True), (11, True), (12, False)])
def test_a_short_gap_in_the_angle_is_drawn_straight_across(gap, is_bridged):
    history = history_of([BREAK, JOINED, *[UNSEEN] * gap, JOINED, JOINED])
    motion = history.bridged(99)
    assert motion.angle_rad.tolist() == list(range(gap + 4))
    assert motion.joined[1:].tolist() == [True, *[is_bridged] * (gap + 1), True]
    assert history.latest().joined.tolist() == [False, True, *[False] * gap, True, True]


def test_a_gap_needs_an_angle_on_both_sides_and_no_break():
    links = [UNSEEN, JOINED, JOINED, UNSEEN, BREAK, JOINED, UNSEEN]
    assert history_of(links).bridged(99).joined.tolist() == [False, False, True, False, False, True, False]
    assert not history_of([UNSEEN] * 3).bridged(99).joined.any()
