"""The default learner, on the software plant. Each claim has its control."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from controller.control.controller import Controller
from controller.control.signals import Request
from controller.learning import balance
from controller.learning.fast import FastSettings
from controller.learning.policy import decode_policy, encode_policy
from controller.model.change import ChangeDetector, Inspection, inspect
from controller.model.dynamics import Model
from controller.model.history import Motion
from controller.model.tracker import Tracker
from tests.harness import simulate, vary
from tests.learned import at_tick, learned_policy
from tests.random_rigs import imperfect_rig, random_rig

BUILT_IN = ["belt", "light", "short-track", "worn"]


def shakes(run):
    return sum("refitting" in text for text in run.texts("learning"))


@pytest.mark.parametrize("rig", [*BUILT_IN, "paper", "rod", *map(random_rig, range(3))])
def test_from_upright_it_holds_by_the_third_trial_and_not_with_updates_off(rig):
    options = {"start": "upright", "hold_ticks": 1500, "max_trials": 3}
    assert simulate(rig, **options).held
    assert not simulate(rig, freeze=True, **options).held


@pytest.mark.parametrize("rig", [*BUILT_IN, *map(random_rig, range(2))])
def test_from_hanging_it_stands_within_seconds_and_not_with_updates_off(rig):
    run = simulate(rig, hold_ticks=1000, max_ticks=4000)
    assert run.held and run.summary["experience_s"] < 8 and not run.plant.world.touched_switch
    control = simulate(rig, hold_ticks=1000, freeze=True)
    assert control.summary["outcome"] == "gave_up" and "Learning is off" in control.summary["reason"]


def test_nothing_but_the_actor_holds_the_pole_up():
    policy = learned_policy()
    blank = balance.untrained(policy.fast.model, 0.315, np.random.default_rng(0))
    blanked = replace(policy, fast=replace(policy.fast, balance=blank))
    assert not simulate(
        "belt", start="upright", policy=blanked, freeze=True, hold_ticks=300, max_trials=3
    ).held


@pytest.mark.parametrize(("rig", "seed"), [("paper", 0), ("rod", 3)])
def test_it_converges_to_zero_where_sensing_is_exact(rig, seed):
    """On most other seeds `rod` keeps a dead band of about one step of the duty, and dithers by 0.01°."""
    summary = simulate(rig, seed=seed, hold_ticks=5000, max_trials=3).summary
    assert summary["rms_angle_deg"] < 0.01 and summary["rms_position_m"] < 0.01


@pytest.mark.parametrize("delay_ticks", [0, 1, 3])
def test_the_probe_finds_the_physics_and_the_delay(delay_ticks):
    run = simulate(vary("belt", extra_delay_ticks=delay_ticks), max_ticks=260)
    model = run.controller.tracker.model
    assert model.delay_ticks == delay_ticks
    assert model.gain_m_s2 / model.drag_per_s == pytest.approx(7.81 / 12.34, rel=0.05)
    assert model.pole_frequency_rad_s == pytest.approx(4.665, rel=0.02)
    assert run.summary["max_position_m"] < 0.35 * 0.35


def test_the_probe_starts_gently():
    run = simulate("belt", max_ticks=160, keep_reports=True)
    duties = [abs(report.sent_duty) for report in run.reports]
    assert max(duties[:8]) <= 0.2 < 0.4 < max(duties)


def test_a_saved_policy_swings_up_as_soon_as_its_model_is_confirmed():
    run = simulate("belt", policy=learned_policy(start="hanging"), freeze=True, hold_ticks=300, max_trials=1)
    assert run.held and run.texts("mode") == ["probing", "studying", "swinging", "balancing"]
    assert run.texts("learning") == ["The policy's model fits this rig"]
    assert next(tick for tick, event in run.events if event.text == "swinging") < 120


def test_it_takes_a_full_probe_to_refuse_a_policys_model():
    run = simulate(vary("belt", max_force_n=6.0), policy=learned_policy(start="hanging"), max_ticks=400)
    assert [text for text in run.texts("learning") if "policy's model" in text] == [
        "No new model: a short probe has left the policy's model in doubt",
        "The policy's model does not fit this rig",
    ]
    begun, ended = [tick for tick, event in run.events if event.text in ("probing", "studying")][2:4]
    assert ended - begun == 130


def test_a_policy_learned_upright_needs_no_new_model_to_swing_up():
    run = simulate("belt", policy=learned_policy(), hold_ticks=300, max_trials=1)
    assert run.held and run.texts("mode") == ["probing", "studying", "swinging", "balancing"]
    assert not any(text.startswith("Fitted") for text in run.texts("learning"))


@pytest.mark.parametrize("push_n_s", [0.03, -0.1])
def test_it_gets_up_again_after_a_push(push_n_s):
    rig = vary("belt", [{"at_s": 10, "push_n_s": push_n_s}])
    run = simulate(rig, policy=learned_policy(start="hanging"), hold_ticks=1000, max_ticks=3000)
    assert run.held and run.summary["trials"] == 2


def test_an_impossible_rig_is_given_up_with_the_reason():
    run = simulate(vary("belt", max_force_n=1.5, pivot_damping_n_m_s=0.01), max_ticks=20_000)
    assert run.summary["outcome"] == "gave_up" and "short of upright" in run.summary["reason"]


STICKY = {"pivot_friction_n_m": 0.001, "breakaway_ratio": 1.6, "draught_rad_s": 0.02}


def true_cost(rig, last_ticks, **options):
    costs, real_cost = [], FastSettings().real_cost

    def observers(run):
        def keep(inputs, command, report, _):
            body = run.plant.world.body
            state = body.position_m, 0.0, math.remainder(body.angle_rad, math.tau), 0.0
            costs.append(real_cost(state, report.applied_duty, report.sent_duty - report.applied_duty))

        return [keep]

    run = simulate(rig, start="upright", confirmed=True, max_trials=1, observers=observers, **options)
    assert run.held
    return np.mean(costs[-last_ticks:]), run


def test_on_a_sticky_rig_it_halves_the_cost_of_the_lqr_and_the_saved_policy_keeps_that():
    rig = vary("belt", **STICKY)
    tuned, run = true_cost(rig, 4000, policy=learned_policy(), hold_ticks=12_000)
    lqr, _ = true_cost(rig, 4000, policy=learned_policy(), learner="lqr", hold_ticks=6000)
    saved = decode_policy(encode_policy(run.controller.proven_policy()))
    frozen, _ = true_cost(rig, 3000, policy=saved, freeze=True, hold_ticks=4000)
    assert max(tuned, frozen) < lqr / 2


def test_a_snapshot_taken_while_a_change_is_on_trial_continues_identically():
    turns, snapshots = [], {}

    def watch(run):
        def keep(inputs, command, report, latency_ns):
            turns.append((inputs, command, report.events))
            if not snapshots and run.controller.learner.guard.change and (data := run.controller.snapshot()):
                snapshots[len(turns)] = data

        return [keep]

    options = {"start": "upright", "policy": learned_policy(), "confirmed": True, "max_ticks": 2500}
    run = simulate(vary("belt", **STICKY), observers=watch, **options)
    ((turn, snapshot),) = snapshots.items()
    controller = Controller(run.controller.rig, run.controller.settings)
    controller.restore(snapshot)
    for inputs, command, events in turns[turn:]:
        assert (controller.act(inputs), controller.review().events) == (command, events)


def inspected(model, motion):
    work = inspect(model, motion, 0.0)
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return stop.value.trimmed if stop.value else model


@pytest.mark.parametrize(("duty", "stalled"), [(0.14, True), (-0.14, True), (0.03, False)])
def test_a_motor_that_stands_under_power_has_its_dead_band_raised_to_that_duty(duty, stalled):
    model = first = learned_policy().model
    still = Motion(np.full(110, 0.03), np.zeros(110), np.full(110, duty), np.arange(110) > 0)
    for _ in range(12):
        model = inspected(model, still)
    assert model.dead_band == pytest.approx(abs(duty) if stalled else first.dead_band, abs=0.005)


def test_a_cart_that_only_stretches_its_belt_does_not_lower_the_dead_band():
    duty = 0.04 * np.sin(np.arange(110) / 5)
    stuck = Motion(0.002 * duty, np.zeros(110), duty, np.arange(110) > 0)
    assert inspected(learned_policy().model, stuck).dead_band == learned_policy().model.dead_band


def test_freezing_changes_no_weight():
    run = simulate("belt", start="upright", policy=learned_policy(), freeze=True, hold_ticks=1000)
    after = replace(run.controller.current_policy(), model=learned_policy().model)  # which each run confirms
    assert run.held and encode_policy(after) == encode_policy(learned_policy())


def test_it_follows_a_fading_motor_where_a_frozen_policy_falls():
    rig = vary("short-track", [{"at_s": 10, "over_s": 60, "scale": {"max_force_n": 0.45}}])
    options = {
        "start": "upright",
        "policy": learned_policy("short-track"),
        "hold_ticks": 9000,
        "max_trials": 1,
    }
    run = simulate(rig, **options)
    model = run.controller.tracker.model
    assert run.held and model.gain_m_s2 / model.drag_per_s == pytest.approx(10.64 / 14.39 * 0.45, rel=0.2)
    assert not simulate(rig, freeze=True, **options).held


@pytest.mark.parametrize("seed", [104, 909, 920])
def test_it_follows_a_fading_motor_on_a_sticky_rig_too(seed):
    """The last two carts stay stuck unless the excitation gets past their dead band."""
    rig, options = imperfect_rig(seed), {"seed": 1000 + seed, "start": "upright"}
    policy = simulate(rig, hold_ticks=1500, max_trials=5, **options).controller.proven_policy()
    fading = vary(rig, [{"at_s": 10, "over_s": 60, "scale": {"max_force_n": 0.5}}])
    run = simulate(fading, policy=policy, hold_ticks=10_500, max_trials=1, **options)
    assert run.held and run.controller.tracker.model.gain_m_s2 < 0.7 * policy.model.gain_m_s2


def test_a_pole_that_its_pivot_holds_over_a_parked_cart_barely_moves_the_zero():
    def trimmed_rad(step_m):
        tracker = Tracker(np.random.default_rng(0), trimmed_s=60.0)
        for tick in range(600):
            tracker.trim_zero(0.01, tick * step_m)
        return -tracker.zero_rad

    assert trimmed_rad(0.0001) == pytest.approx(0.02) and trimmed_rad(0.0) < 0.0025


def test_sticking_and_slipping_is_not_worth_an_excitation_and_a_worse_misfit_is():
    def alarm(misfit):
        detector, model = ChangeDetector(), Model(10.0, 20.0, 2.0, 0.0, 0.0, 4.0, 0.0)
        return any(detector.judge(Inspection(model, each)) for each in [0.005] * 10 + [misfit] * 5)

    assert not alarm(0.06) and alarm(0.08)


def test_quiet_balance_is_never_shaken_and_nothing_is_tried():
    run = simulate("belt", start="upright", hold_ticks=8000, max_trials=3)
    assert shakes(run) == 0 and not any("a change" in text for text in run.texts("learning"))


def lean_on_the_pole(run):
    """A hand that steadies and nudges the pole for fifteen seconds."""

    def hand(inputs, command, report, _):
        body = run.plant.world.body
        if 1000 < report.tick < 2500:
            body.rate_rad_s += -0.3 * body.rate_rad_s - 2 * math.remainder(body.angle_rad, math.tau)
            body.rate_rad_s += 0.02 * math.sin(report.tick / 15)

    return [hand]


@pytest.mark.parametrize(
    "disturbance",
    [
        {"requests": {tick: [Request("push", 0.3 * (-1) ** (tick // 50))] for tick in range(1000, 1500, 50)}},
        {"observers": lean_on_the_pole},
        {
            "observers": at_tick(
                1000, lambda run: run.plant.world.body.set_physics(vary("belt", angle_offset_deg=1.5).physics)
            )
        },
    ],
    ids=["pushes", "a hand", "a slipped encoder"],
)
def test_a_disturbance_does_not_poison_the_model(disturbance):
    models = []

    def observers(run):
        keep = lambda *_: models.append(run.controller.tracker.model)  # noqa: E731
        return [keep, *disturbance.get("observers", lambda run: [])(run)]

    policy, requests = learned_policy(start="hanging"), disturbance.get("requests")
    run = simulate("belt", policy=policy, max_ticks=5000, observers=observers, requests=requests)
    assert run.summary["rms_position_m"] < 0.005 and run.summary["rms_angle_deg"] < 0.3
    for model in set(models) - {None}:
        assert model.gain_m_s2 / model.drag_per_s == pytest.approx(7.81 / 12.34, rel=0.1)
        assert model.pole_frequency_rad_s == pytest.approx(4.665, rel=0.05)


def test_a_drifting_angle_zero_is_removed():
    rig = vary("belt", [{"at_s": 5, "over_s": 40, "scale": {"angle_offset_deg": 50}}], angle_offset_deg=0.1)
    run = simulate(rig, start="upright", policy=learned_policy(), hold_ticks=6500, max_trials=1)
    assert run.held and run.summary["rms_position_m"] < 0.005
    assert math.degrees(run.controller.tracker.zero_rad) == pytest.approx(5, abs=0.1)
