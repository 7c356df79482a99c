import math

import msgspec
import numpy as np
import pytest

from controller import codec
from controller.control.controller import Controller
from controller.control.signals import Inputs
from controller.learning.learner import Transition
from controller.learning.paper import (
    CENTRE,
    EVEN,
    ODD,
    WEIGHT,
    WIDTH,
    PaperLearner,
    PaperSettings,
    PaperWeights,
    descend,
    output,
    output_and_gradient,
)
from controller.learning.policy import decode_policy, encode_policy
from controller.model.dynamics import Model, State
from tests.harness import simulate

LEANING, FURTHER = State(0.1, 0.2, 0.02, 0.1), State(0.102, 0.2, 0.021, 0.11)
PROTOCOL = {"learner": "paper", "seed": 0, "hold_ticks": 5000, "max_trials": 40}


@pytest.fixture(scope="module")
def learned():
    return simulate("rod", **PROTOCOL)


def test_it_learns_under_the_papers_protocol(learned):
    assert learned.held
    assert learned.summary["trials"] > 3


@pytest.mark.parametrize("change", [{"learning_rate": 0.0}, {"actor_error_gain": -70.0}])
def test_it_does_not_with_its_updates_off_or_reversed(change):
    run = simulate("rod", paper=PaperSettings(**change), **PROTOCOL)
    assert run.summary["outcome"] == "gave_up"


def test_it_learns_the_default_rig_without_rattling_and_its_policy_holds_frozen():
    options = PROTOCOL | {"start": "upright", "hold_ticks": 3000}
    run = simulate("belt", keep_reports=True, **options)
    signs = np.sign([report.sent_duty for report in run.reports[-3000:] if report.sent_duty])
    assert run.held and run.summary["trials"] > 3 and np.count_nonzero(np.diff(signs)) < 8 * 30
    saved = decode_policy(encode_policy(run.controller.proven_policy()))
    assert simulate("belt", policy=saved, freeze=True, **options | {"hold_ticks": 1000, "max_trials": 1}).held
    unscaled = options | {"max_trials": run.summary["trials"], "paper": PaperSettings(scale_to_rig=False)}
    assert not simulate("belt", **unscaled).held


def test_scaling_to_the_rig_leaves_what_the_user_set():
    model = Model(24, 15, 1, 0, 0.04, 2.2, 0.1)
    scaled = PaperSettings(noise=0.1).scaled_to(model, 0.3)
    assert scaled.noise == 0.1 and scaled.position_scale_m < 1


def test_its_saved_policy_holds_frozen_whatever_the_settings(learned):
    saved = encode_policy(learned.controller.proven_policy())
    other = PaperSettings(mirror=False, angle_scale_rad=1.0)
    limits = {"hold_ticks": 1000, "max_trials": 1}
    run = simulate(
        "rod", learner="paper", policy=decode_policy(saved), paper=other, freeze=True, seed=9, **limits
    )
    assert run.held
    assert codec.encode(run.controller.learner.weights) == codec.encode(learned.controller.learner.weights)


def test_a_snapshot_taken_mid_trial_continues_identically():
    turns, snapshots = [], {}

    def watch(run):
        def keep(inputs, command, report, latency_ns):
            turns.append((inputs, command))
            if report.tick == 150:
                snapshots[len(turns)] = run.controller.snapshot()

        return [keep]

    run = simulate("rod", learner="paper", max_ticks=600, observers=watch)
    ((turn, snapshot),) = snapshots.items()
    controller = Controller(run.controller.rig, run.controller.settings)
    controller.restore(snapshot)
    for inputs, command in turns[turn:]:
        assert controller.act(Inputs(inputs.sample)) == command
        controller.review()


def test_the_networks_and_the_rule_have_the_papers_sizes():
    learner = PaperLearner.create(PaperSettings(), 0)
    assert learner.weights.actor[:, CENTRE].shape == (6, 4)
    assert learner.weights.critic[:, CENTRE].shape == (6, 5)
    network, change = np.ones((6, 6)), np.zeros((6, 6))
    for expected in (1.25, 1.25 + 0.25 + 0.1 * 0.25):
        descend(network, change, np.ones((6, 6)), learner.settings)
        assert network == pytest.approx(expected)


def test_the_output_is_a_sum_of_gaussians():
    network = np.array([[2.0, 0.5, 1.0, 0.0], [-1.0, 2.0, 0.0, 3.0]])
    assert output(network, np.array([1.0, 1.0]), 0) == pytest.approx(2 * math.exp(-2) - math.exp(-5 / 8))


@pytest.mark.parametrize("parity", [0, ODD, EVEN])
@pytest.mark.parametrize("inputs", [4, 5])
def test_the_gradients_match_finite_differences(inputs, parity):
    random = np.random.default_rng(inputs)
    network, x = random.normal(size=(6, 2 + inputs)), random.normal(size=inputs)
    network[:, WIDTH] = random.uniform(1, 3, 6)
    y, gradient = output_and_gradient(network, x, parity)
    nudges = 1e-6 * np.eye(network.size).reshape(-1, *network.shape)
    numeric = [(output(network + d, x, parity) - output(network - d, x, parity)) / 2e-6 for d in nudges]
    assert y == pytest.approx(output(network, x, parity))
    assert gradient.ravel() == pytest.approx(numeric, abs=1e-8)


@pytest.mark.parametrize("failed", [False, True])
def test_every_tick_trains_weights_widths_and_centres_of_both_networks(failed):
    learner = PaperLearner.create(PaperSettings(), 1)
    actor, critic = learner.weights.actor.copy(), learner.weights.critic.copy()
    lesson = learner.learn(Transition(LEANING, learner.act(LEANING, True), FURTHER, failed), True)
    assert lesson.reward == (-1 if failed else 0)
    for before, after in ((actor, learner.weights.actor), (critic, learner.weights.critic)):
        assert all((before[:, part] != after[:, part]).all() for part in (WEIGHT, WIDTH, CENTRE))


def test_the_td_error_looks_ahead_unless_the_trial_failed():
    learner = PaperLearner.create(PaperSettings(discount=0.9), 1)
    value, next_value = learner.critic_surface(np.array([LEANING, FURTHER]))
    duty = learner.act(LEANING, False)
    learner.act(FURTHER, False)
    assert learner.learn(Transition(LEANING, duty, FURTHER, False), False).td_error == pytest.approx(
        0.9 * next_value - value
    )
    assert learner.learn(Transition(LEANING, duty, FURTHER, True), False).td_error == pytest.approx(
        -1 - value
    )


def test_the_networks_persist_across_trials():
    learner = PaperLearner.create(PaperSettings(), 1)
    learner.learn(Transition(LEANING, 0.5, FURTHER, True), True)
    before = codec.encode(learner.weights)
    learner.begin_trial()
    assert codec.encode(learner.weights) == before
    assert not learner.trace.any()


@pytest.mark.parametrize("mirror", [True, False])
def test_mirroring_makes_the_actor_odd_and_the_critic_even(mirror):
    learner = PaperLearner.create(PaperSettings(mirror=mirror), 2)
    states = np.array([LEANING, np.negative(LEANING)])
    assert (abs(learner.actor_surface(states).sum()) < 1e-12) == mirror
    assert (np.ptp(learner.critic_surface(states)) < 1e-12) == mirror


@pytest.mark.filterwarnings("ignore:invalid value")
def test_an_infinite_weight_is_not_hidden_as_full_duty():
    learner = PaperLearner.create(PaperSettings(), 0)
    learner.weights.actor[0, WEIGHT] = math.inf
    assert math.isnan(learner.act(LEANING, False))


@pytest.mark.parametrize(
    "damage", [{"actor": np.ones((6, 7))}, {"scales": np.zeros(5)}, {"critic": np.zeros((6, 7))}]
)
def test_unusable_weights_are_refused(damage):
    with pytest.raises(ValueError, match="paper learner's"):
        PaperWeights(**msgspec.structs.asdict(PaperLearner.create(PaperSettings(), 0).weights) | damage)


@pytest.mark.parametrize("rig", ["paper", "rod"])
def test_the_fence_takes_no_part_in_the_papers_protocol(rig):
    run = simulate(rig, learner="paper", seed=1, max_trials=6, keep_reports=True)
    trials = [report for report in run.reports if report.mode == "balancing"]
    assert max(abs(report.proposed_duty - report.sent_duty) for report in trials) < 0.01


def test_on_a_cart_driven_by_force_a_duty_that_the_fence_cut_is_not_taken_for_its_choice():
    def actor_after(share_sent):
        learner = PaperLearner.create(PaperSettings(), 1)
        duty = learner.act(LEANING, True)
        learner.act(FURTHER, True)
        learner.learn(Transition(LEANING, share_sent * duty, FURTHER, True), True)
        return learner.weights.actor

    assert (actor_after(0.0) == actor_after(1.0)).all()
    assert (actor_after(0.0) != PaperLearner.create(PaperSettings(), 1).weights.actor).all()
