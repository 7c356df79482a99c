"""The host on a noisy angle with gaps, and on a stepper."""

import functools
import math
import random

import pytest
from msgspec.structs import replace

from controller.protocol.messages import Sample, Status
from controller.rig import load_rig
from controller.sensing.encoders import read
from tests.harness import LocalPlant, simulate, vary
from tests.learned import at_tick, learned_policy
from tests.safety.scripts import RIG, ZEROED, Step, make_rig, readings


def last_reading(pole_counts, cart_counts=None, rig=RIG):
    reading = None
    for tick, counts in enumerate(pole_counts):
        cart = cart_counts[tick] if cart_counts else 0
        reading = read(Sample(1, tick, round(cart), round(counts), 0, ZEROED), reading, rig)
    return reading


@functools.cache
def policy_of(name):
    return simulate(name, hold_ticks=100, max_ticks=3000).controller.proven_policy()


def standing(name, events=(), ticks=400, **options):
    rig = vary(name, events)
    return simulate(rig, policy=policy_of(name), start="upright", confirmed=True, hold_ticks=ticks, **options)


@pytest.mark.parametrize("noise", [0.0, 1.0, 8.0])
def test_noise_is_measured_through_a_swing_and_a_jump(noise):
    draw = random.Random(1)
    counts = [900 * math.sin(tick / 15) + 500 * (tick > 200) + draw.gauss(0, noise) for tick in range(600)]
    assert last_reading(counts).noise_counts == pytest.approx(noise, rel=0.25)


def test_a_pole_that_the_cart_shakes_is_not_noisy_but_the_rig_file_is_believed():
    shaken = [5 * (-1) ** tick for tick in range(100)]
    assert last_reading(shaken).noise_counts > 5
    assert last_reading(shaken, [4 * counts for counts in shaken]).noise_counts == 0
    assert last_reading([0] * 50, rig=make_rig(noise_counts=2.0)).noise_counts == 2


def test_a_marked_count_is_never_motion_and_nor_is_a_lone_reading_among_them():
    marked = Step(pole=700, status=ZEROED | Status.NO_ANGLE)
    script = [Step(pole=3), marked, marked, Step(pole=700), marked, Step(pole=-2800), Step(pole=3)]
    found = [reading for _, reading in readings(script)]
    assert [reading.blind_ticks for reading in found] == [0, 1, 2, 3, 4, 5, 0]
    assert {reading.raw[2:] for reading in found[:-1]} == {found[0].raw[2:]}
    assert found[-1].raw.rate_rad_s == found[0].raw.rate_rad_s


@pytest.mark.parametrize(
    ("noise", "stated", "most_duty"), [(2, True, 0.15), (2, False, 0.15), (8, False, 0.2)]
)
def test_noise_does_not_rattle_the_motor(noise, stated, most_duty):
    rig = vary("belt", angle_noise_counts=noise)
    encoders = replace(rig.encoders, pole_counts_per_rev=4096, pole_noise_counts=noise * stated)
    options = {"policy": learned_policy(), "start": "upright", "confirmed": True}
    run = simulate(replace(rig, encoders=encoders), hold_ticks=600, keep_reports=True, **options)
    assert run.held and run.summary["trials"] == 1
    assert math.hypot(*(report.applied_duty for report in run.reports[375:600])) / 15 < most_duty


@pytest.mark.parametrize("name", ["kit", "stepper"])
def test_the_built_in_rigs_stand_from_hanging(name):
    run = simulate(name, policy=policy_of(name), hold_ticks=300, max_ticks=2000, seed=1)
    assert run.held and not run.plant.world.body.hit_end_stop
    upright_deg = 2 * math.sin(math.radians(40)) * (name == "stepper")  # its magnet is off centre
    assert math.degrees(run.controller.tracker.zero_rad) == pytest.approx(upright_deg, abs=0.25)


def test_the_estimator_coasts_through_a_short_gap_and_the_hold_does_not_count_it():
    run = standing("stepper", [{"at_s": 1, "over_s": 0.1, "encoder": "pole", "defect": "hangs-bus"}], 200)
    assert run.held and run.summary["trials"] == 1 and run.summary["ticks"] > 211
    history = run.controller.tracker.history.latest()
    assert not history.joined[101:113].any() and history.joined[113]


def test_a_hold_begins_again_after_a_gap_in_which_the_pole_could_have_strayed():
    run = standing("stepper", [{"at_s": 1, "over_s": 0.2, "encoder": "pole", "defect": "hangs-bus"}], 200)
    assert run.held and run.summary["ticks"] > 320


@pytest.mark.parametrize(
    ("name", "encoder", "defect", "size", "code"),
    [
        ("stepper", "pole", "loses-magnet", 0, "ANGLE_LOST"),
        ("kit", "pole", "opens-wiper", 0, "ANGLE_LOST"),
        ("kit", "pole", "sticks", 0, "POLE_STILL"),
        ("stepper", "pole", "sticks", 0, "POLE_STILL"),
        ("stepper", "pole", "jumps", 500, "COUNT_JUMP"),
        ("stepper", "cart", "stalls", 0, "STEPS_LOST"),
    ],
)
def test_a_part_that_fails_just_before_the_hold_is_up_is_a_fault(name, encoder, defect, size, code):
    run = standing(name, [{"at_s": 1, "encoder": encoder, "defect": defect, "size": size}], 160)
    assert run.summary["fault"]["code"] == code
    for _ in range(100):
        run.plant.receive()
    assert not run.plant.world.body.hit_end_stop


def test_a_brief_stall_in_a_swing_up_is_noticed():
    def stall(run):
        def observe(inputs, command, report, latency_ns):
            body = run.plant.world.body
            if (
                report.mode == "swinging"
                and report.tick > 30
                and abs(body.speed_m_s) > 0.3
                and abs(body.lost_m) < 1e-6
            ):
                body.spoil("stalls", 0.0, 0.05)

        return [observe]

    run = simulate("stepper", policy=policy_of("stepper"), confirmed=True, observers=stall, max_ticks=600)
    assert run.summary["fault"]["code"] == "STEPS_LOST"


def test_steps_that_were_lost_before_there_was_a_model_are_noticed_before_the_swing_up():
    run = simulate(
        vary("stepper", [{"at_s": 0.5, "encoder": "cart", "defect": "loses-steps", "size": 2000}]),
        max_ticks=600,
    )
    assert run.summary["fault"]["code"] == "STEPS_LOST" and "swinging" not in run.texts("mode")


def test_pushes_on_a_steppers_pole_are_no_stall():
    pushes = [{"at_s": 1 + n, "push_n_s": 0.008 * (-1) ** n, "over_s": 0.1 * n} for n in range(3)]
    assert standing("stepper", pushes).held


def test_a_noisy_pole_that_a_hand_holds_upright_is_seen_to_be_lifted():
    class Hand(LocalPlant):
        def receive(self):
            sample = super().receive()
            return replace(sample, status=sample.status & ~Status.PLACED)

    rig = vary(load_rig("kit"), angle_noise_counts=3.0, wild_read_share=0.02)
    run = simulate(rig, plant=Hand, start="upright", max_ticks=90)
    assert "probing" in run.texts("mode")


@pytest.mark.parametrize(("before", "after"), [(0.0, 0.4), (0.0, 2.5), (0.6, 0.6), (2.0, 2.0), (2.0, 10.0)])
def test_a_dead_sensors_noise_is_never_taken_for_a_standing_pole(before, after):
    def kill(run):
        world = run.plant.world
        world.spoil("pole", "sticks")
        world.body.set_physics(replace(world.body.physics, angle_noise_counts=after))

    options = {"policy": learned_policy(), "start": "upright", "confirmed": True, "max_ticks": 400}
    rig = vary("belt", angle_noise_counts=before)
    for seed in range(4):
        run = simulate(rig, observers=at_tick(200, kill), hold_ticks=240 + 15 * seed, seed=seed, **options)
        assert not run.held
