import pytest
from msgspec.structs import replace

from controller import codec, loop
from controller.control.controller import Controller
from controller.control.homing import Homing
from controller.control.signals import Settings
from controller.protocol.messages import Action, Command, Status, signed
from controller.rig import Limits
from tests.board.wire import answer, connected, home, next_sample, wired
from tests.bringup.calibrating import MISWIRINGS
from tests.harness import vary, with_track
from tests.random_rigs import random_rig

ZEROED = Status.CART_ZEROED | Status.POLE_ZEROED


def homes_well(rig):
    """Returns the time that it took."""
    with connected(rig) as (plant, wire):
        sample, fault = home(plant, rig)
        world, encoders = wire.board.world, rig.encoders
        assert (fault, sample.status, sample.fault) == (None, ZEROED, 0)
        cart_counts, pole_counts = world.cart_counts(), world.pole_counts()  # the world is a tick ahead
        sample = answer(plant, sample, Action.BRAKE)
        assert abs(sample.cart_counts - cart_counts) < 0.002 * encoders.cart_counts_per_m
        assert abs(signed(sample.pole_counts - pole_counts)) <= 1 + encoders.pole_counts_per_rev / 1000
        assert abs(world.body.position_m) < 0.015
        assert not world.body.hit_end_stop
        return wire.clock()


def test_it_is_quick_on_the_default_rig():
    """The creep to the first switch alone takes 4.3 s, and watching the pole 0.7 s."""
    assert homes_well(wired()) < 10


@pytest.mark.parametrize(
    "rig",
    [
        wired("light", start_position_m=-0.21),
        wired("short-track", start_position_m=0.155),
        wired(start_position_m=-0.347),
        wired(start_swing_deg=60),
        wired(vary("belt", cart_friction_n=1.95)),
        wired(vary("belt", back_emf_n_s_per_m=1.5)),
        wired(vary("belt", back_emf_n_s_per_m=1.5, cart_friction_n=0.2), start_swing_deg=50),
        replace(wired(), limits=Limits(duty=0.3)),
        wired(bridge="in1-in2", driver="l298n"),
        with_track(wired(), end_switches=False),
        wired(random_rig(1), start_position_m=0.1),
    ],
    ids=[
        *[
            "on a switch",
            "on the other",
            "near one",
            "swinging",
            "dead band",
            "weak brake",
            "and swinging",
            "low limit",
        ],
        *["coasting bridge", "no switches", "random"],
    ],
)
def test_it_finds_both_zeros(rig):
    homes_well(rig)


@pytest.mark.parametrize(
    ("defects", "code", "words"),
    [
        (["pole-stuck-upright"], "POLE_NOT_HANGING", "did not swing"),
        (["pole-encoder-dead"], "POLE_NOT_HANGING", "encoder is dead"),
        (["pole-encoder-reversed"], "WRONG_DIRECTION", "counts backwards"),
        (["cart-encoder-dead"], "NO_MOTION", "counted nothing"),
        (["motor-dead"], "NO_MOTION", "did not move"),
        (["switches-swapped"], "HOMING_FAILED", "swapped"),
        (["negative-switch-open"], "HOMING_FAILED", "negative end switch read as pressed"),
        (["negative-switch-open", "positive-switch-open"], "HOMING_FAILED", "Both end switches"),
    ],
)
def test_a_defect_is_refused_and_nothing_is_zeroed(defects, code, words):
    rig = wired("short-track", defects=tuple(defects))
    with connected(rig) as (plant, wire):
        sample, fault = home(plant, rig)
        assert (fault.code, sample.status & ZEROED) == (code, 0)
        assert words in fault.message
        assert not wire.board.world.body.hit_end_stop


@pytest.mark.parametrize("defects", MISWIRINGS[1:-1], ids="+".join)
def test_a_run_refuses_every_miswiring_that_the_rig_file_does_not_correct(defects):
    rig = wired("short-track", defects=defects)
    with connected(rig) as (plant, wire):
        controller = Controller(rig.without_physics(), Settings(max_ticks=1500))
        loop.run(plant, controller)
        wire.stall(0.3)
        assert controller.fault.code in ("WRONG_DIRECTION", "HOMING_FAILED")
        assert not controller.sample.status & ZEROED and not wire.board.world.body.hit_end_stop


def test_swapped_switches_are_refused_at_the_slowest_speed_too():
    rig = replace(wired("short-track", defects=("switches-swapped",)), limits=Limits(speed_m_s=0.06))
    with connected(rig) as (plant, wire):
        assert "swapped" in home(plant, rig)[1].message
        assert not wire.board.world.body.hit_end_stop


@pytest.mark.parametrize(
    ("at_s", "within_s"), [(0.9, 2.5), *((at_s, 1.5) for at_s in (1.5, 4.9, 5.3, 5.5, 6.0, 7.4, 7.9, 8.5))]
)
def test_an_encoder_that_dies_on_the_way_does_not_send_the_cart_into_the_end_stop(at_s, within_s):
    """It takes a try at backing off to tell it from a stop, and longer if the cart has not yet moved."""
    rig = wired()
    with connected(rig) as (plant, wire):
        defects = wire.board.defects
        wire.to_board = lambda data: (wire.clock() > at_s and defects.add("cart-encoder-dead")) or data
        sample, fault = home(plant, rig)
        answer(plant, sample, Action.BRAKE)
        assert fault.code == "NO_MOTION" and wire.clock() < at_s + within_s
        wire.stall(0.3)
        assert not wire.board.world.body.hit_end_stop


def test_no_zero_is_taken_from_a_pole_that_stood_upright_and_then_fell():
    rig = wired(start_swing_deg=180)
    with connected(rig) as (plant, _):
        sample, fault = home(plant, rig)
        assert (fault.code, sample.status & ZEROED) == ("POLE_NOT_HANGING", 0)


@pytest.mark.parametrize(("half_length_m", "words"), [(0.2, "apart"), (0.12, "did not trip")])
def test_a_wrong_track_length_is_refused(half_length_m, words):
    rig = wired("short-track")
    believed = with_track(rig, half_length_m=half_length_m)
    with connected(rig, believed=believed) as (plant, _):
        assert words in home(plant, believed)[1].message


def test_it_survives_skipped_samples_and_a_snapshot_at_any_tick():
    rig, homing = wired("short-track"), Homing()
    with connected(rig) as (plant, _):
        while True:
            sample = next_sample(plant)
            if sample.tick % 7 == 0:
                continue
            copy = codec.decode(codec.encode(homing), Homing)
            result = homing.advance(sample, rig)
            assert copy.advance(sample, rig) == result
            if not isinstance(result, Command):
                break
            plant.send(result)
        assert result is None


@pytest.mark.parametrize("end", ["negative", "positive"])
def test_a_dead_switch_is_named_and_its_stop_is_met_gently(end):
    rig = wired("short-track", defects=(f"{end}-switch-shorted",))
    with connected(rig) as (plant, wire):
        assert f"{end} end switch did not trip" in home(plant, rig)[1].message
        assert (wire.board.world.body.end_stop_speed_m_s or 0) <= 0.1


def test_without_switches_the_true_centre_is_found_from_off_centre():
    rig = with_track(wired("short-track", start_position_m=-0.08), end_switches=False)
    with connected(rig) as (plant, wire):
        sample, fault = home(plant, rig)
        body = wire.board.world.body
        assert fault is None and 0 < body.end_stop_speed_m_s <= 0.1
        assert abs(sample.cart_counts / rig.encoders.cart_counts_per_m - body.position_m) < 0.002
