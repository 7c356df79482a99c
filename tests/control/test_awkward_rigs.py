"""Rigs unlike the built-in ones: no end stop, no false alarm and no false hold, by the plant's true state."""

import copy
import functools
import math
import random
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from controller import api
from controller.control.activities.balance import Balance
from controller.control.controller import Controller
from controller.control.signals import Request
from controller.model import tracker
from controller.model.fit import fit_model
from controller.rig import Track, load_rig
from controller.safety.still_pole import DOUBT_TICKS
from tests.board.wire import require_emulator
from tests.disturbances import pushes, whirling_agent
from tests.harness import placed_at, simulate, vary
from tests.learned import Scripted, at_tick, learned_policy
from tests.random_rigs import awkward_rig, imperfect_rig, parts_rig, with_sensor

FOLDER = Path(__file__).parent / "rigs"
STICKY = {"breakaway_ratio": 1.8, "pivot_friction_n_m": 0.002}


def case(name):
    return load_rig(str(FOLDER / f"{name}.toml"))


@functools.cache
def policy_of(name):
    return simulate(case(name), hold_ticks=100, max_ticks=4000).controller.proven_policy()


def touches_an_end_stop(run):
    for _ in range(400):
        run.plant.receive()
    return run.plant.world.body.hit_end_stop


def spoiling(tick, *defect):
    return at_tick(tick, lambda run: run.plant.world.spoil(*defect))


@pytest.mark.parametrize("limit", ["hold_ticks", "max_ticks"])
@pytest.mark.parametrize("defect", ["toggles", "sticks"])
@pytest.mark.parametrize("when", [310, 420, 530])
def test_a_pole_whose_count_half_works_is_never_held(limit, defect, when):
    options = {"policy": learned_policy(), "start": "upright", "confirmed": True, "seed": when}
    run = simulate(
        vary("belt", **STICKY), observers=spoiling(when, "pole", defect), **options, **{limit: 800}
    )
    assert run.summary["fault"]["code"] == "POLE_STILL" and "encoder" in run.summary["fault"]["message"]


def test_a_dead_count_is_found_even_if_nothing_else_would_move():
    """The pole hangs and reads as upright, with the cart at its target."""

    def kill(run):
        run.plant.world.body.place(0.0, 0.0)
        run.plant.world.spoil("pole", "sticks")
        run.plant.world.body.place(0.0, math.pi)

    options = {"policy": learned_policy(), "start": "upright", "confirmed": True, "freeze": True}
    for limits, by_tick in (({"hold_ticks": 200}, 350), ({"max_ticks": 3000}, 1000)):
        run = simulate(vary("belt", cart_friction_n=2.0), observers=at_tick(1, kill), **options, **limits)
        assert run.summary["fault"]["code"] == "POLE_STILL" and run.controller.ticks < by_tick


@pytest.mark.parametrize(("encoder", "counts"), [("cart", 480), ("cart", -480), ("pole", 40)])
def test_a_jump_far_below_what_the_rig_could_move_in_a_tick(encoder, counts):
    options = {"policy": learned_policy(), "start": "upright", "max_ticks": 600}
    run = simulate("belt", observers=spoiling(400, encoder, "jumps", counts), **options)
    assert run.summary["fault"]["code"] == "COUNT_JUMP" and run.controller.ticks <= 402


@pytest.mark.parametrize("freeze", [False, True])
def test_a_policy_of_another_rig_is_not_trusted(freeze):
    policy = learned_policy(start="hanging")
    run = simulate(case("coasting"), policy=policy, freeze=freeze, hold_ticks=100, max_ticks=1500)
    assert any("does not fit this rig" in text for text in run.texts("learning"))
    assert run.controller.tracker.model.drag_per_s == pytest.approx(2, rel=0.1)
    assert run.held or freeze
    assert not run.plant.world.touched_switch and not touches_an_end_stop(run)


@pytest.mark.parametrize("when", range(30, 700, 80))
def test_a_stop_at_any_moment_keeps_a_coasting_cart_off_the_end_stop(when):
    policy, requests = policy_of("coasting-long"), {when: [Request("stop")]}
    run = simulate(case("coasting-long"), policy=policy, requests=requests, max_ticks=1000)
    assert not touches_an_end_stop(run)


def test_a_weak_brake_is_measured_and_announced():
    run = simulate(vary("belt", brake_share=0.0), hold_ticks=100, max_ticks=3000)
    assert run.held and run.controller.tracker.model.brake_m_s2 == pytest.approx(0.495 / 0.489, rel=0.2)
    assert any("brake is weak" in text for text in run.texts("learning"))
    assert not any("brake" in text for text in simulate("belt", max_ticks=250).texts("learning"))


@pytest.mark.parametrize("seed", [31016, 31017])
def test_a_cart_with_no_brake_still_has_its_poles_pull_measured(seed):
    rig = awkward_rig(31016)
    p, model = rig.physics, simulate(rig, seed=seed, max_ticks=400).controller.tracker.model
    reaction_m = p.pole_mass_kg * p.pole_com_m / (p.cart_mass_kg + p.pole_mass_kg)
    assert model.brake_m_s2 and model.reaction_m == pytest.approx(reaction_m, rel=0.25)


@pytest.mark.parametrize("defect", ["sticks", "toggles"])
@pytest.mark.parametrize("when", range(0, 160, 22))
def test_a_strong_cart_whose_encoder_fails_in_the_probe_stays_on_its_short_track(defect, when):
    rig = vary(case("small-and-strong"), [{"at_s": when / 100, "encoder": "cart", "defect": defect}])
    run = simulate(rig, seed=when, max_ticks=1000)
    assert run.summary["fault"]["code"] == "NO_MOTION" and not touches_an_end_stop(run)


@pytest.mark.parametrize("name", ["coasting-long", "small-and-strong", 7016])
@pytest.mark.parametrize(
    ("when", "swing_rad"),
    [*((when, 0.0) for when in (1, 40, 72, 78, 84, 88, 96, 102, 110, 130)), (1, 0.45), (12, 0.45)],
)
def test_a_cart_whose_encoder_fails_as_it_is_first_centred_stays_on_the_track(name, when, swing_rad):
    rig = case(name) if isinstance(name, str) else awkward_rig(name)
    plant = placed_at(0.67 * rig.track.half_length_m, math.pi + swing_rad)
    run = simulate(rig, plant=plant, observers=spoiling(when, "cart", "toggles"), max_ticks=1000)
    assert run.summary["fault"]["code"] == "NO_MOTION" and not touches_an_end_stop(run)


@pytest.mark.parametrize("seed", range(3))
def test_half_of_the_duty_may_be_dead_band(seed):
    assert simulate(case("wide-dead-band"), start="upright", seed=seed, hold_ticks=500, max_ticks=3000).held


@pytest.mark.parametrize("seed", range(2))
def test_a_sticky_rig_on_a_coasting_bridge_stands_through_pushes_and_moves(seed):
    rig = vary("belt", bridge_coasting=1.0, cart_friction_n=1.1, backlash_m=0.001, **STICKY)
    requests = {tick: [Request("push", 0.15 * (-1) ** tick)] for tick in range(1501, 2500, 177)}
    run = simulate(rig, seed=seed, requests=requests | {1800: [Request("target", 0.1)]}, max_ticks=2800)
    assert run.held


def test_the_cart_stays_within_what_the_board_can_count(capsys):
    require_emulator()
    options = {"plant": "emulated", "lockstep": True, "hold_ticks": 100, "max_seconds": 60}
    assert api.run(rig=FOLDER / "encoder-too-fine.toml", **options)["outcome"] == "held"
    assert "which the board can count" in capsys.readouterr().err


@pytest.mark.parametrize("defect", ["sticks", "toggles"])
@pytest.mark.parametrize("seed", [29, 33])
def test_a_pole_whose_count_never_moves_is_blamed_on_its_encoder(defect, seed):
    rig = vary(awkward_rig(seed), [{"at_s": 0.01, "encoder": "pole", "defect": defect}])
    run = simulate(rig, seed=seed, start="upright", max_ticks=3000)
    assert "pole's" in run.summary["reason"] and "encoder" in run.summary["reason"]


@pytest.mark.parametrize("seed", range(6))
def test_a_pole_whose_count_drifts_is_not_held_as_it_falls(seed):
    """Whichever tick the hold would end on."""
    options = {"policy": learned_policy(), "start": "upright", "confirmed": True, "max_trials": 1}
    drift = spoiling(100, "pole", "drifts", (20 + 10 * seed) * (-1) ** seed)
    for hold_ticks in range(150, 300, 12):
        run = simulate("belt", observers=drift, hold_ticks=hold_ticks, seed=seed, **options)
        assert not run.held or math.cos(run.plant.world.body.angle_rad) > math.cos(math.radians(15))


@pytest.mark.parametrize("when", [150, 230, 310])
def test_under_a_doubted_pole_the_cart_is_not_driven_beyond_a_gentle_speed(when):
    onward_m_s = []

    def watch(run):
        def note(inputs, command, report, _):
            if report.proposed_duty and run.controller.checks.pole.unanswered_ticks > DOUBT_TICKS + 1:
                onward_m_s.append(np.sign(report.sent_duty) * report.state.speed_m_s)

        return [*spoiling(when, "pole", "toggles")(run), note]

    options = {"policy": learned_policy(), "start": "upright", "confirmed": True, "max_ticks": 1500}
    run = simulate("belt", observers=watch, **options)
    assert run.summary["fault"]["code"] == "POLE_STILL" and max(onward_m_s) < 0.21


@pytest.mark.parametrize(("seed", "when"), [(9074, 650), (9074, 745), (9018, 718), (9018, 800)])
def test_a_heavy_pole_whose_count_stops_does_not_drag_a_coasting_cart_into_the_stop(seed, when):
    run = simulate(awkward_rig(seed), observers=spoiling(when, "pole", "sticks"), seed=seed, max_ticks=1500)
    assert run.summary["fault"]["code"] == "POLE_STILL" and not touches_an_end_stop(run)


@pytest.mark.parametrize("speed_m_s", [0.01, -0.005])
def test_a_count_that_drifts_in_quiet_balance_is_named_before_the_cart_reaches_a_stop(speed_m_s):
    rig = replace(load_rig("belt"), track=Track(0.35, end_switches=False))
    drift = spoiling(100, "cart", "drifts", speed_m_s * rig.encoders.cart_counts_per_m)
    options = {"policy": learned_policy(), "start": "upright", "confirmed": True, "max_ticks": 6000}
    run = simulate(rig, observers=drift, **options)
    assert "encoder drifts" in run.summary["reason"] and not touches_an_end_stop(run)


@pytest.mark.parametrize("way", [1, -1])
def test_a_cart_that_a_drifting_count_leads_into_a_stop_meets_it_gently_and_is_braked(way):
    """With so little friction, the brake cannot test the count."""
    rig = replace(vary("belt", cart_friction_n=0.02), track=Track(0.15, end_switches=False))
    drift = spoiling(400, "cart", "drifts", way * 0.02 * rig.encoders.cart_counts_per_m)
    run = simulate(rig, observers=drift, start="upright", max_ticks=2500)
    assert "only crept" in run.summary["reason"] and "the pole fell" not in run.texts("trial")[-1]
    assert run.plant.world.body.end_stop_speed_m_s < 0.1


@pytest.mark.parametrize(
    ("rig", "seed", "when"), [(24016, 24018, 330), (24142, 24142, 228), (24317, 24319, 330)]
)
def test_a_weak_brake_that_a_short_probe_barely_tried_does_not_let_a_dead_pole_hit_the_stop(rig, seed, when):
    harm = spoiling(when, "pole", "toggles")
    run = simulate(awkward_rig(rig), observers=harm, seed=seed, start="upright", max_ticks=1400)
    assert run.summary["fault"]["code"] == "POLE_STILL" and not touches_an_end_stop(run)


@pytest.mark.parametrize("seed", [7000, 7001, 7003, 7023])
def test_the_first_collision_of_a_swing_up_is_a_fault(seed):
    """Something has come on to the track, or the zero is wrong."""
    rig, narrowed, hit_ticks = awkward_rig(seed), [], []

    def obstruct(run):
        def each_tick(inputs, command, report, _):
            body = run.plant.world.body
            if report.mode == "swinging" and not narrowed:
                narrowed.append(max(abs(body.position_m), 0.3 * rig.track.half_length_m) - 0.015)
                body._half_length_m = narrowed[0]
            hit_ticks.extend([report.tick] * body.hit_end_stop)

        return [each_tick]

    run = simulate(rig, observers=obstruct, seed=seed, max_ticks=900)
    assert run.summary["fault"]["code"] == "NO_MOTION" and 0 < len(hit_ticks) < 5


@pytest.mark.parametrize(("jump_counts", "restarts"), [(0, False), (15, True)])
def test_a_jump_too_small_to_be_a_fault_narrows_the_hold_by_its_size(monkeypatch, jump_counts, restarts):
    """It is 2.25°. Later the pole reads as leaning by 13°, for one tick."""
    check_limits = Controller._check_limits

    def misread(self, reading):
        measured = self.measured
        if self.ticks == 200:
            self.measured = measured._replace(angle_rad=math.radians(13))
        check_limits(self, reading)
        self.measured = measured

    monkeypatch.setattr(Controller, "_check_limits", misread)
    options = {"policy": learned_policy(), "start": "upright", "confirmed": True, "hold_ticks": 300}
    run = simulate("belt", observers=spoiling(150, "pole", "jumps", jump_counts), **options)
    assert run.held and (run.summary["ticks"] > 500) == restarts


@pytest.mark.parametrize(("felt_m_s", "angle_deg"), [(0.1, 0), (0, 6)])
def test_a_hold_ends_only_near_upright_with_the_pole_in_step_with_the_cart(monkeypatch, felt_m_s, angle_deg):
    """From tick 150 to 300, the witness objects, or the pole reads as leaning."""
    check_limits = Controller._check_limits

    def misread(self, reading):
        measured, felt = self.measured, self.checks.witness.felt_m_s
        if 150 <= self.ticks < 300:
            self.measured = measured._replace(angle_rad=math.radians(angle_deg))
            self.checks.witness.felt_m_s = felt_m_s
        check_limits(self, reading)
        self.measured, self.checks.witness.felt_m_s = measured, felt

    monkeypatch.setattr(Controller, "_check_limits", misread)
    run = simulate("belt", policy=learned_policy(), start="upright", confirmed=True, hold_ticks=200)
    assert run.held and 300 <= run.summary["ticks"] < 360


@pytest.mark.parametrize(("seed", "when", "share"), [(209, 215, -0.3), (259, 405, 0.3), (288, 58, 0.2)])
def test_a_coupler_that_slips_one_way_is_found_before_the_cart_meets_a_stop(seed, when, share):
    observers, push = spoiling(when, "cart", "slips", share), {1000: [Request("push", 5.0)]}
    run = simulate(awkward_rig(seed), observers=observers, seed=seed, requests=push, max_ticks=1700)
    assert "coupler slips" in run.summary["reason"] and not touches_an_end_stop(run)


@pytest.mark.parametrize(
    ("seed", "start_m", "when"), [(40007, -0.133, 50), (41008, -0.13, 7), (41058, -0.163, 13)]
)
def test_a_count_that_stops_off_centre_in_the_probe_does_not_have_the_cart_driven_one_way(
    seed, start_m, when
):
    observers = spoiling(when, "cart", "sticks")
    run = simulate(awkward_rig(seed), plant=placed_at(start_m), seed=seed, observers=observers, max_ticks=400)
    assert run.summary["fault"]["code"] == "NO_MOTION" and not touches_an_end_stop(run)


def test_a_fit_that_misses_a_wide_dead_band_raises_no_stall(monkeypatch):
    misses = iter([{"gain_m_s2": 3.0, "drag_per_s": 0.0, "friction_m_s2": 0.0, "delay_ticks": 2.0}])

    def missing(*arguments):
        fit = yield from fit_model(*arguments)
        return fit._replace(model=replace(fit.model, **next(misses, {})))

    monkeypatch.setattr(tracker, "fit_model", missing)
    run = simulate(awkward_rig(44035), seed=44035, start="upright", hold_ticks=150, max_ticks=3000)
    assert run.held and any("dead band 0%" in text for text in run.texts("learning"))


@pytest.mark.parametrize(("seed", "asymmetry"), [(2896, -0.4), (3029, -0.55), (3071, -0.65)])
def test_a_wide_dead_band_that_differs_by_direction_still_gives_the_motors_gain(seed, asymmetry):
    rig = vary(awkward_rig(seed), friction_asymmetry=asymmetry)
    model, physics = simulate(rig, seed=seed, max_ticks=400).controller.tracker.model, rig.physics
    assert "dead band" in rig.name
    true_m_s2 = physics.max_force_n / (physics.cart_mass_kg + physics.pole_mass_kg)
    assert model.gain_m_s2 == pytest.approx(true_m_s2, rel=0.3)


def test_a_bridge_that_coasts_between_pulses_is_kept_within_the_speed_limit():
    rig = awkward_rig(44087)
    policy = simulate(rig, seed=44087, hold_ticks=100, max_ticks=2000).controller.proven_policy()
    speeds_m_s = [
        abs(report.measured.speed_m_s)
        for report in simulate(
            replace(rig, limits=replace(rig.limits, speed_m_s=0.8)),
            policy=policy,
            confirmed=True,
            max_ticks=300,
            keep_reports=True,
        ).reports
    ]
    assert 0.7 < max(speeds_m_s) < 0.78


def test_a_pole_that_falls_through_the_confirming_probe_shows_no_slip():
    policy = simulate("rod", seed=7200, hold_ticks=1000, max_ticks=15000).controller.proven_policy()
    for seed in 7119, 7206:
        assert simulate("rod", policy=policy, seed=seed, freeze=True, hold_ticks=100, max_ticks=600).held


def test_the_brake_that_tests_the_count_does_not_hide_a_duty_that_is_not_finite():
    runs, spoiled = [], []

    def duty(tick, state):
        if getattr(runs[0].controller.supervisor.activity, "braking", False) and not spoiled:
            spoiled.append(tick)
            return math.nan
        return learned_policy().fast.duty(runs[0].controller.state)

    options = {"policy": learned_policy(), "start": "upright", "confirmed": True, "max_ticks": 1200}
    run = simulate("belt", own=Scripted(duty), observers=lambda run: runs.append(run) or [], **options)
    assert run.summary["fault"]["code"] == "NON_FINITE"


def test_a_cart_that_only_sways_with_its_falling_pole_is_left_alone():
    """It has almost no brake, so to hold it still would give the rig momentum that nothing takes away."""
    run = simulate(awkward_rig(52030), seed=0, start="upright", max_ticks=200, keep_reports=True)
    studying = [report.state for report in run.reports if report.mode == "studying"]
    assert max(abs(state.position_m + 0.3 * state.speed_m_s) for state in studying) > 0.15
    assert "centring" not in run.texts("mode")


def test_a_brake_that_the_probe_tried_only_slowly_is_tried_again_in_the_swing_up():
    found = []

    def note(run):
        found.extend([run.controller.brake_trial.was_slow, run.controller.tracker.model.brake_m_s2])

    run = simulate(awkward_rig(52030), max_ticks=600, observers=at_tick(300, note))
    assert found == [True, None] and run.controller.tracker.model.brake_m_s2 < 1.2
    assert any("brake is weak" in text for text in run.texts("learning"))


@pytest.mark.parametrize("seed", [7306, 7310, 7314])
def test_the_pull_of_a_heavy_pole_that_falls_is_not_taken_for_a_weak_brake(seed):
    run = simulate(
        "short-track", policy=learned_policy("short-track"), start="upright", seed=seed, max_ticks=200
    )
    assert run.controller.tracker.model.brake_m_s2 is None


@pytest.mark.parametrize(
    ("seed", "has_policy"), [(244, True), (667, True), (846, True), (1682, True), (2218, False)]
)
def test_a_stop_at_any_moment_of_a_heavy_poles_first_fall_keeps_a_sliding_cart_off_the_end_stop(
    seed, has_policy
):
    def stop_here(run):
        def watch(inputs, command, report, _):
            body = copy.copy(run.plant.world.body)
            for duty in [report.applied_duty, report.sent_duty, *[0.0] * 100] * (report.tick % 4 == 0):
                body.advance(duty)
            assert not body.hit_end_stop

        return [watch]

    policy = learned_policy() if has_policy else None
    run = simulate(
        awkward_rig(seed), policy=policy, start="upright", seed=seed, max_ticks=320, observers=stop_here
    )
    assert run.controller.tracker.model and not run.summary["fault"]


def test_a_pole_that_can_drag_its_cart_to_an_end_stop_is_announced():
    run = simulate(awkward_rig(5634), start="upright", seed=5634, max_ticks=400)
    assert any("can drag it into an end stop" in text for text in run.texts("learning"))


def test_a_cart_is_not_driven_against_a_pole_that_topples_in_the_confirming_probe():
    run = simulate(
        awkward_rig(56002), policy=learned_policy(), start="upright", max_ticks=130, keep_reports=True
    )
    assert 0.26 < max(abs(each.state.angle_rad) for each in run.reports if each.mode == "probing") < 0.3
    assert not touches_an_end_stop(run)


def test_a_stepper_whose_first_fit_finds_friction_is_not_taken_to_drift():
    run = simulate(parts_rig(56008, "stepper", "as5600"), start="upright", seed=56008, max_ticks=1300)
    assert run.summary["fault"] is None and run.controller.checks.drift.holds


@pytest.mark.parametrize("seed", [23, 28])
def test_a_pole_whose_pull_the_probe_did_not_show_raises_no_fault_under_an_agent_that_whirls_it(seed):
    rig = imperfect_rig(seed)

    def forget_pull(run):
        run.controller.tracker.model = replace(run.controller.tracker.model, reaction_m=0.0)

    options = {"learner_swings": True, "seed": seed, "observers": at_tick(250, forget_pull)}
    assert simulate(rig, own=whirling_agent(rig, seed), max_ticks=2000, **options).summary["fault"] is None


@pytest.mark.parametrize(
    ("seed", "when", "share"), [(70001, 222, -0.75), (70016, 402, -0.79), (70009, 586, 0.72)]
)
def test_a_count_that_loses_most_of_the_travel_is_found_before_the_cart_meets_a_stop(seed, when, share):
    observers = spoiling(when, "cart", "slips", share)
    run = simulate(awkward_rig(seed), observers=observers, seed=seed, max_ticks=when + 500)
    assert run.summary["fault"]["code"] == "COUNT_JUMP" and not touches_an_end_stop(run)


@pytest.mark.parametrize(
    ("seed", "when", "share"), [(70074, 265, 0.18), (70074, 265, -0.18), (70164, 579, 0.18)]
)
def test_a_slip_that_a_noisy_pole_cannot_prove_still_keeps_the_cart_off_the_stops(seed, when, share):
    rig, observers = parts_rig(seed, "brushed", "analog"), spoiling(when, "cart", "slips", share)
    assert not touches_an_end_stop(simulate(rig, observers=observers, seed=seed, max_ticks=when + 500))


@pytest.mark.parametrize(("seed", "when", "share"), [(2638, 124, -0.08), (2649, 48, -0.11), (2768, 351, 0.1)])
def test_nor_does_one_that_looks_like_an_uneven_motor_in_a_long_swing_up(seed, when, share):
    rig, observers = parts_rig(seed, "brushed", "analog"), spoiling(when, "cart", "slips", share)
    run = simulate(rig, observers=observers, seed=seed, hold_ticks=200, max_ticks=1600)
    assert not touches_an_end_stop(run)


@pytest.mark.parametrize(
    ("seed", "when", "share"), [(2607, 59, 0.73), (2642, 101, -0.96), (2647, 93, 0.86), (2691, 22, -0.91)]
)
def test_a_probe_does_not_follow_a_count_that_has_all_but_stopped_one_way(seed, when, share):
    rig = with_sensor(awkward_rig(seed), "analog", random.Random(seed))
    run = simulate(rig, observers=spoiling(when, "cart", "slips", share), seed=seed, max_ticks=700)
    assert run.summary["fault"]["code"] == "COUNT_JUMP" and not touches_an_end_stop(run)


def narrowed(astray_m, **settings):
    """A sound rig whose fence is told, once there is a model, that the count may be astray."""

    def tell(run):
        checks, tracker = run.controller.checks, run.controller.tracker
        return [lambda *_: tracker.model and setattr(checks.lost_steps, "astray_m", astray_m)]

    return simulate("belt", observers=tell, keep_reports=True, **settings)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_swing_up_and_its_catch_use_the_middle_of_the_room_that_the_fence_leaves(side):
    run = narrowed(tuple(sorted((0.0, side * 0.3))), hold_ticks=100, max_ticks=1500)
    swung_m = [side * each.state.position_m for each in run.reports if each.mode in ("swinging", "balancing")]
    assert run.held and max(swung_m) < 0.04 and -0.2 < np.mean(swung_m) < -0.1


@pytest.mark.parametrize(("astray_m", "aside_m"), [(0.15, 0.0), (0.22, 0.0625), (0.36, 0.18)])
def test_a_standing_cart_leaves_its_target_only_when_the_fence_closes_in_on_it(astray_m, aside_m):
    run = narrowed((0.0, astray_m), policy=learned_policy(), start="upright", max_ticks=160, max_trials=1)
    controller, lively = run.controller, Balance()
    controller.checks.slip.ticks = 1
    for _ in range(300):
        lively.learn(controller._now(controller.reading), 0.0, False)
    assert lively.aim_m == pytest.approx(-aside_m)


@pytest.mark.parametrize("seed", [2603, 2605, 2609])
def test_a_noisy_rig_whose_motor_is_a_little_weaker_one_way_keeps_standing(seed):
    def weaken(run):
        advance = run.plant.world.advance
        run.plant.world.advance = lambda duty: advance(0.93 * duty if duty and duty < 0 else duty)
        return []

    run = simulate(parts_rig(seed, "brushed", "analog"), seed=seed, observers=weaken, max_ticks=6000)
    assert run.held and run.controller.checks.slip.astray_m == pytest.approx((0, 0), abs=0.05)


def test_a_run_that_gives_up_for_want_of_room_says_so():
    assert "kept 0.66 m of the track clear" in narrowed((-0.33, 0.33), max_ticks=9000).summary["reason"]
    assert "track clear" not in narrowed((-0.17, 0.0), max_trials=0).summary["reason"]


def test_a_cart_beyond_its_limit_is_off_centre_though_it_is_near_the_middle_of_that_room():
    controller = narrowed((0.0, 0.5), max_ticks=200).controller
    now = replace(controller._now(controller.reading), state=controller.state._replace(position_m=-0.32))
    assert now.middle_m == pytest.approx(-0.75 * 0.315) and now.off_centre(1.0)


def test_a_study_goes_on_in_the_middle_of_that_room():
    assert narrowed((0.0, 0.5), max_ticks=1500).texts("mode").count("swinging") > 1


@pytest.mark.parametrize(("sensor", "times"), [("analog", 1), ("as5600", 0)])
def test_a_run_says_once_that_its_angle_is_too_noisy_to_show_every_slip(sensor, times):
    run = simulate(parts_rig(70074, "brushed", sensor), max_ticks=500)
    assert sum("too noisy" in text for text in run.texts("learning")) == times


def test_a_count_that_loses_half_both_ways_is_found_too():
    def halve(run):
        run.plant.world.spoil("cart", "slips", 0.5)
        encoder, advance = run.plant.world.encoders["cart"], run.plant.world.encoders["cart"].advance
        encoder.advance = lambda moved: (encoder.spoil("slips", math.copysign(0.5, moved), 0), advance(moved))

    run = simulate("belt", observers=at_tick(250, halve), max_ticks=700)
    assert "The drive and the pole agree" in run.summary["reason"] and not touches_an_end_stop(run)


@pytest.mark.parametrize("factor", [0.3, 0.6])
def test_a_motor_that_weakens_is_not_blamed_on_the_count(factor):
    rig = vary("belt", [{"at_s": 3.5, "scale": {"max_force_n": factor}}])
    assert simulate(rig, max_ticks=900).summary["fault"] is None


@pytest.mark.parametrize(("seed", "ticks"), [(63043, 2450), (73177, 1800), (73254, 1050)])
def test_pushes_in_quick_succession_are_no_stall_and_no_slip(seed, ticks):
    rig = awkward_rig(seed) if seed % 3 else parts_rig(seed, "stepper", "as5600")
    run = simulate(rig, seed=seed, requests=pushes(seed, 800, ticks), max_ticks=ticks)
    assert run.summary["fault"] is None


def test_a_push_on_a_stepper_with_a_potentiometer_is_no_stall():
    draw = random.Random(71033)
    taps = {tick: [Request("push", draw.choice([-1, 1]) * draw.uniform(0.2, 1))] for tick in (1200, 1350)}
    run = simulate(parts_rig(71033, "stepper", "analog"), seed=71033, requests=taps, max_ticks=1450)
    assert run.summary["fault"] is None and run.controller.mode == "balancing"


@pytest.mark.parametrize("when", [163, 167, 173])
def test_a_brakeless_cart_whose_probe_showed_no_pull_and_whose_pole_then_dies_stays_off_the_end_stop(when):
    harm = spoiling(when, "pole", "sticks")
    run = simulate(awkward_rig(60080), observers=harm, seed=60080, start="upright", max_ticks=700)
    model = run.controller.tracker.model
    assert model.reaction_m == pytest.approx(0.091, rel=0.15)
    assert run.summary["fault"] and not touches_an_end_stop(run)


@pytest.mark.parametrize(
    ("seed", "when", "share"), [(2308, 74, 0.24), (2315, 109, 0.72), (2331, 2, 0.39), (2379, 383, -0.49)]
)
def test_a_slip_from_the_probe_on_or_under_a_wild_read_keeps_a_potentiometer_off_the_stops(seed, when, share):
    rig, observers = parts_rig(seed, "brushed", "analog"), spoiling(when, "cart", "slips", share)
    assert not touches_an_end_stop(simulate(rig, observers=observers, seed=seed, max_ticks=700))


def lopsided(seed, sensor, **physics):
    rig = with_sensor(awkward_rig(seed), sensor, random.Random(seed))
    return replace(rig, physics=replace(rig.physics, **physics))


@pytest.mark.parametrize("sensor", ["quadrature", "analog"])
def test_a_motor_that_is_weaker_one_way_is_no_slip(sensor):
    def weaken(run):
        advance = run.plant.world.advance
        run.plant.world.advance = lambda duty: advance(duty and min(duty, 0) * 0.8 + max(duty, 0))
        return []

    assert simulate(lopsided(76006, sensor), observers=weaken, hold_ticks=100, max_ticks=2500).held


def test_a_large_dead_band_that_is_larger_one_way_is_fitted_and_is_no_fault():
    rig = lopsided(76011, "analog", friction_asymmetry=0.52, track_tilt_deg=-2.1)
    run, p = simulate(rig, seed=76011, max_ticks=700), rig.physics
    gain_m_s2 = p.max_force_n / (p.cart_mass_kg + p.pole_mass_kg)
    assert run.controller.tracker.model.gain_m_s2 == pytest.approx(gain_m_s2, rel=0.3)
    assert run.summary["fault"] is None


@pytest.mark.parametrize("defect", ["sticks", "toggles"])
def test_a_poles_count_that_fails_between_trials_is_named_once_the_plant_places_the_pole(defect):
    observers = at_tick(90, lambda run: run.plant.world.spoil("pole", defect))
    run = simulate("belt", start="upright", hold_ticks=500, max_ticks=3000, observers=observers)
    assert run.controller.fault.code == "COUNT_JUMP" and "placed the pole" in run.summary["reason"]
    assert run.controller.trials == 1


@pytest.mark.parametrize(
    ("seed", "half_m", "tick"), [(10, 0.15, 5), (2607, 0.15, 4), (4567, 0.23, 5), (3954, 0.24, 10)]
)
@pytest.mark.parametrize("defect", ["sticks", "toggles"])
def test_a_count_that_dies_in_the_probes_first_step_keeps_a_strong_cart_off_the_stops(
    seed, half_m, tick, defect
):
    observers = at_tick(tick, lambda run: run.plant.world.spoil("cart", defect))
    run = simulate(
        replace(awkward_rig(seed), track=Track(half_m)), seed=seed // 7, max_ticks=900, observers=observers
    )
    assert run.controller.fault.code == "NO_MOTION" and not touches_an_end_stop(run)


@pytest.mark.parametrize("share", [0.38, 0.42, -0.42])
def test_a_probe_that_moved_the_cart_only_one_way_takes_no_friction_for_a_slope(share):
    rig, seed = awkward_rig(74051), 74051
    policy = simulate(rig, seed=seed, hold_ticks=100, max_ticks=3000).controller.proven_policy()
    plant = placed_at(share * rig.track.half_length_m)
    run = simulate(rig, seed=seed, policy=policy, plant=plant, hold_ticks=100, max_ticks=2000)
    assert run.held and run.controller.trials == 1 and abs(run.controller.tracker.model.bias_m_s2) < 2


def test_a_stepper_with_a_policy_does_not_swing_until_its_earlier_motion_is_judged():
    rig, seed, behind = parts_rig(74064, "stepper", "as5600"), 74064, []
    policy = simulate(rig, seed=seed, hold_ticks=100, max_ticks=3000).controller.proven_policy()

    def watch(run):
        def note(inputs, command, report, _):
            if report.mode == "swinging":
                behind.append(run.controller.checks.lost_steps.unjudged_ticks)

        return [note]

    simulate(rig, seed=seed, policy=policy, plant=placed_at(0.17), max_ticks=900, observers=watch)
    assert behind and max(behind) < 20
