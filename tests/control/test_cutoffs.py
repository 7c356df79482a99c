"""Each cutoff, provoked on a plant that is otherwise healthy."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from controller import loop
from controller.control.controller import Controller
from controller.control.signals import Request, Settings
from controller.learning.learner import Lesson
from controller.model.dynamics import State
from controller.protocol.faults import REMEDIES, FaultCode, fault
from controller.protocol.messages import Action, Status, signed
from controller.rig import Limits, load_rig
from tests.harness import LocalPlant, simulate, vary
from tests.learned import Scripted, at_tick, learned_policy

WHEN = 300


def tampering(change, since=WHEN):
    """A plant whose samples, from tick `since` on, are `change(sample, the first of those)`."""

    class Tampered(LocalPlant):
        first = None

        def receive(self):
            sample = super().receive()
            if sample.tick < since:
                return sample
            self.first = self.first or sample
            return change(sample, self.first)

    return Tampered


def balance(rig="belt", **options):
    options = {"start": "upright", "policy": learned_policy(), "max_ticks": 1000, "confirmed": True} | options
    return simulate(rig, **options)


def assert_tripped(run, code, by_tick):
    assert run.summary["outcome"] == "fault" and run.summary["fault"]["code"] == code
    assert run.summary["fault"]["message"].endswith(REMEDIES[FaultCode[code]])
    assert run.controller.ticks <= by_tick
    assert run.plant.plant.next_tick() is None and not run.plant.board.armed and run.plant.board.duty == 0
    assert not run.plant.world.body.hit_end_stop


def test_a_healthy_run_trips_nothing():
    assert balance(hold_ticks=900).held


@pytest.mark.parametrize("duty", [math.nan, math.inf, -math.inf])
def test_a_non_finite_duty_brakes_in_the_same_tick(duty):
    commands = []
    actor = Scripted(lambda tick, state: duty if tick == 5 else 0.2)
    run = balance(own=actor, observers=[lambda inputs, command, *_: commands.append(command)])
    assert actor.ticks == 5 and [c.action for c in commands[-2:]] == [Action.DRIVE, Action.BRAKE]
    assert_tripped(run, "NON_FINITE", 10)


@pytest.mark.parametrize("network", ["actor", "critic"])
def test_a_non_finite_weight_brakes_in_the_same_tick_and_is_not_saved(network):
    def poison(run):
        fast = run.controller.learner
        networks = fast.policy.balance
        bad = replace(getattr(networks, network), weights=getattr(networks, network).weights * np.nan)
        fast.policy = replace(fast.policy, balance=replace(networks, **{network: bad}))

    run = balance(observers=at_tick(100, poison))
    assert_tripped(run, "NON_FINITE", 101)
    assert np.isfinite(getattr(run.controller.proven_policy().fast.balance, network).weights).all()


def test_a_non_finite_state_brakes_in_the_same_tick():
    run = balance(
        observers=at_tick(
            100, lambda run: setattr(run.controller.estimator, "filtered", State(*[math.nan] * 4))
        )
    )
    assert_tripped(run, "NON_FINITE", 101)


@pytest.mark.parametrize("method", ["begin_trial", "act", "learn"])
def test_an_exception_in_the_learner_brakes_in_the_same_tick(method):
    actor = Scripted(lambda tick, state: 0.2)
    setattr(actor, method, lambda *_: 1 / 0)
    run = balance(own=actor)
    assert_tripped(run, "LEARNER_ERROR", 4)
    assert "ZeroDivisionError" in run.controller.fault.message


def test_a_bug_in_a_cutoff_is_not_blamed_on_the_learner(monkeypatch):
    def sabotage(run):
        monkeypatch.setattr("controller.safety.fence.Fence.allowed", lambda *_: 1 / 0)

    run = simulate(
        "belt", start="upright", max_ticks=1000, observers=at_tick(WHEN, sabotage), keep_reports=True
    )
    assert_tripped(run, "INTERNAL_ERROR", WHEN + 1)
    assert run.controller.proven_policy().fast and isinstance(run.reports[-1].error, ZeroDivisionError)


def test_a_non_finite_td_error_brakes():
    actor = Scripted(lambda tick, state: 0.2)
    actor.learn = lambda *_: Lesson(td_error=math.nan)
    assert_tripped(balance(own=actor), "NON_FINITE", 4)


def test_an_exception_outside_the_step_still_ends_with_a_brake():
    plant = LocalPlant(load_rig("belt"))
    with pytest.raises(ZeroDivisionError):
        controller = Controller(load_rig("belt").without_physics(), Settings())
        loop.run(
            plant, controller, observers=[lambda inputs, *_: inputs.sample.status & Status.ARMED and 1 / 0]
        )
    assert plant.board.armed and not plant.receive().status & Status.ARMED


def flung(tick, speed_m_s):
    return at_tick(tick, lambda run: setattr(run.plant.world.body, "speed_m_s", speed_m_s))


def test_too_much_speed():
    rig = replace(load_rig("belt"), limits=Limits(speed_m_s=0.3))
    run = balance(rig, observers=flung(100, 0.5))
    assert_tripped(run, "SPEED", 101)
    assert "the limit is 0.30" in run.controller.fault.message


@pytest.mark.parametrize("physics", [{}, {"max_force_n": 30.0}])
def test_no_learner_can_drive_the_cart_past_the_speed_limit(physics):
    rig = replace(vary("belt", **physics), limits=Limits(speed_m_s=0.4))
    actor = Scripted(lambda tick, state: 1 if tick // 40 % 2 else -1)
    run = simulate(rig, own=actor, learner_swings=True, max_ticks=400, keep_reports=True)
    assert run.controller.fault is None and 0.3 < max(abs(r.measured.speed_m_s) for r in run.reports) < 0.4


def test_the_duty_cap_holds():
    rig = replace(load_rig("belt"), limits=Limits(duty=0.4))
    actor = Scripted(lambda tick, state: 5.0 if tick < 15 else -5.0)
    run = simulate(
        rig,
        policy=learned_policy(),
        own=actor,
        confirmed=True,
        learner_swings=True,
        max_ticks=30,
        keep_reports=True,
    )
    assert {report.sent_duty for report in run.reports} == {0, 0.4, -0.4}


def test_passing_the_position_limit_ends_the_trial_not_the_run():
    rig = replace(load_rig("belt"), limits=Limits(position_m=0.1))
    run = simulate(rig, own=Scripted(lambda *_: 0.5), learner_swings=True, max_trials=2, max_ticks=2000)
    assert [event.code for _, event in run.events if event.kind == "cutoff"] == ["POSITION"] * 2
    assert (run.summary["outcome"], run.summary["fault"]) == ("gave_up", None)
    assert run.summary["max_position_m"] < 0.12


def test_a_cart_that_could_not_stop_is_cut_off_before_its_limit():
    rig, idle = vary("belt", back_emf_n_s_per_m=0.0), Scripted(lambda *_: 0.0)
    run = simulate(rig, own=idle, learner_swings=True, max_trials=1, max_ticks=500, observers=flung(400, 1.5))
    assert "would stop at" in run.texts("cutoff")[0] and run.summary["max_position_m"] < 0.3


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("STALE_SAMPLE", lambda s, first: replace(s, tick=first.tick - 1)),
        ("STALE_SAMPLE", lambda s, first: replace(s, tick=s.tick + 10)),
        ("COUNT_JUMP", lambda s, first: replace(s, cart_counts=s.cart_counts + 1500)),
        ("COUNT_JUMP", lambda s, first: replace(s, pole_counts=s.pole_counts + 200)),
        ("ENCODER_ERRORS", lambda s, first: replace(s, encoder_errors=30)),
        ("EMERGENCY_STOP", lambda s, first: replace(s, fault=FaultCode.EMERGENCY_STOP)),
        ("PLANT_FAULT", lambda s, first: replace(s, fault=200)),
        ("PLANT_RESTARTED", lambda s, first: fault(FaultCode.PLANT_RESTARTED, "The plant restarted")),
    ],
)
def test_a_bad_sample_brakes_at_once(code, change):
    assert_tripped(balance(plant=tampering(change)), code, WHEN + 11)


def test_a_dead_cart_encoder():
    run = simulate(
        "belt", max_ticks=500, plant=tampering(lambda s, first: replace(s, cart_counts=0), since=0)
    )
    assert_tripped(run, "NO_MOTION", 150)


@pytest.mark.parametrize("when", [300, 450, 600, 750])
def test_a_cart_encoder_that_dies_on_a_rig_that_needs_little_duty(when):
    rig = vary("belt", max_force_n=30.0, cart_friction_n=0.2)
    frozen = tampering(lambda s, first: replace(s, cart_counts=first.cart_counts), when)
    run = simulate(rig, start="upright", plant=frozen, max_ticks=6000)
    assert_tripped(run, "NO_MOTION", 6000)
    assert abs(run.plant.world.body.position_m) < 0.35 / 2


def test_a_cart_that_runs_blind_below_the_stall_duty_is_stopped():
    """This duty never counts as a stall, and would carry the cart to the end in under a second."""
    rig = vary("belt", max_force_n=30.0, cart_friction_n=0.2)
    policy = simulate(rig, start="upright", hold_ticks=500, max_ticks=3000).controller.proven_policy()
    blind = tampering(lambda s, first: replace(s, cart_counts=0), since=0)
    actor = Scripted(lambda *_: 0.25)
    run = simulate(
        rig, policy=policy, own=actor, learner_swings=True, plant=blind, confirmed=True, max_ticks=300
    )
    assert_tripped(run, "NO_MOTION", 30)
    assert abs(run.plant.world.body.position_m) < 0.35 / 2


def test_a_dead_motor_is_found_across_short_upright_trials():
    assert_tripped(simulate(vary("belt", max_force_n=0.0), start="upright", max_ticks=2000), "NO_MOTION", 300)


@pytest.mark.parametrize("rig", ["belt", "light", "short-track"])
@pytest.mark.parametrize("when", [300, 725, 910, 1270])
def test_a_dead_pole_encoder_is_not_taken_for_a_standing_pole(rig, when):
    frozen = tampering(lambda s, first: replace(s, pole_counts=first.pole_counts), when)
    run = balance(rig, policy=learned_policy(rig), plant=frozen, max_ticks=3000)
    assert_tripped(run, "POLE_STILL", when + 300)
    assert run.summary["max_position_m"] < 0.8 * run.controller.rig.track.half_length_m
    for _ in range(300):
        run.plant.receive()
    assert not run.plant.world.touched_switch


@pytest.mark.parametrize("rig", ["belt", "light", "short-track"])
def test_a_motor_wired_backwards(rig):
    class Backwards(LocalPlant):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            advance = self.world.advance
            self.world.advance = lambda duty: advance(-duty)

    run = simulate(rig, max_ticks=1000, plant=Backwards)
    assert_tripped(run, "WRONG_DIRECTION", 300)
    assert not run.plant.world.touched_switch


def test_commands_that_never_arrive():
    class Deaf(LocalPlant):
        def send(self, command):
            if command.action != Action.ARM:
                super().send(command)

    assert_tripped(balance(plant=Deaf, hold_ticks=10), "STALE_SAMPLE", 40)


def test_an_interrupt_brakes_and_ends_the_run():
    run = balance(requests={WHEN: [Request("interrupt")]}, max_ticks=None)
    assert (run.summary["outcome"], run.controller.ticks) == ("stopped", WHEN + 1)
    assert not run.plant.receive().status & Status.ARMED


def test_the_counters_may_wrap():
    class NearTheWrap(LocalPlant):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.board.tick = 2**32 - 200

        def receive(self):
            sample = super().receive()  # 2³¹ counts is a whole number of this encoder's turns
            return replace(sample, pole_counts=signed(sample.pole_counts + 2**31))

    options = {"policy": learned_policy("light", "hanging"), "hold_ticks": 100, "max_ticks": 1000}
    wrapped, plain = simulate("light", plant=NearTheWrap, **options), simulate("light", **options)
    assert wrapped.held and wrapped.controller.ticks == pytest.approx(plain.controller.ticks, abs=5)
