"""Telling a weak brake from a sound one, by how the cart slides."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from controller.model.brake import weak_brake_m_s2
from controller.model.history import Motion
from controller.model.rows import Rows
from tests.harness import simulate, vary
from tests.random_rigs import awkward_rig, imperfect_rig
from tests.safety.scripts import make_model

MODEL = make_model(drag=20.0, friction=1.0, reaction=0.08)


def slide(brake_share=1.0, duty=0.5, angle_rad=math.pi, rate_rad_s=0.0):
    """A tenth of a second of drive, and then the brake."""
    braked = replace(MODEL, drag_per_s=brake_share * MODEL.drag_per_s)
    duties, states = [duty] * 10 + [0.0] * 20, [(0.0, 0.0, angle_rad, rate_rad_s)]
    for each in duties[:-1]:
        states.append((MODEL if each else braked).advance(states[-1], each))
    position_m, _, angle_rad, _ = np.array(states).T
    return Motion(position_m, angle_rad, np.array(duties), np.arange(len(duties)) > 0)


def judged(motion):
    return weak_brake_m_s2(Rows(motion), MODEL, 0.0)


@pytest.mark.parametrize("duty", [0.5, -0.5])
def test_a_cart_with_no_brake_slows_by_its_friction_alone(duty):
    assert judged(slide(0.0, duty)) == pytest.approx(1.0, rel=0.1)


@pytest.mark.parametrize(("share", "is_weak"), [(0.3, True), (0.5, True), (0.7, False), (1.0, False)])
def test_a_brake_is_weak_below_three_fifths_of_the_drag(share, is_weak):
    assert (judged(slide(share)) is not None) == is_weak


@pytest.mark.parametrize("angle_rad", np.arange(0, math.tau, 0.5))
def test_the_pull_of_a_whirling_pole_changes_neither_verdict(angle_rad):
    assert judged(slide(1.0, angle_rad=angle_rad, rate_rad_s=6.0)) is None
    assert judged(slide(0.0, angle_rad=angle_rad, rate_rad_s=6.0)) < 1.5


def test_noise_in_the_angle_does_not_make_a_sound_brake_look_weak():
    for seed in range(20):
        motion, noise_rad = slide(), np.random.default_rng(seed).normal(0, 0.02, 30)
        assert judged(motion._replace(angle_rad=motion.angle_rad + noise_rad)) is None


def test_a_slide_from_a_creep_says_nothing():
    assert judged(slide(0.0, duty=0.12)) is None


@pytest.mark.parametrize("seed", [4, 24, 26, 37, 42])
def test_a_soft_belt_is_not_taken_for_a_weak_brake(seed):
    run = simulate(vary(imperfect_rig(seed), belt_stretch_m_per_n=2e-4), seed=seed, max_ticks=200)
    assert run.controller.tracker.model.brake_m_s2 is None


@pytest.mark.parametrize(("rig_seed", "seed"), [(66100, 66100), (77027, 11003), (77090, 11012)])
def test_a_short_probe_from_upright_does_not_hide_a_weak_brake_in_the_other_constants(rig_seed, seed):
    rig = awkward_rig(rig_seed)
    model, p = simulate(rig, seed=seed, start="upright", max_ticks=190).controller.tracker.model, rig.physics
    assert p.brake_share < 0.2 and model.brake_m_s2 is not None
    assert model.drag_per_s == pytest.approx(
        p.back_emf_n_s_per_m / (p.cart_mass_kg + p.pole_mass_kg), rel=0.3
    )


@pytest.mark.parametrize(("rig_seed", "seed"), [(91440, 13062), (92266, 13180)])
def test_with_a_weak_brake_the_poles_pull_is_measured_from_its_whole_first_fall(rig_seed, seed):
    rig = awkward_rig(rig_seed)
    model, p = simulate(rig, seed=seed, start="upright", max_ticks=300).controller.tracker.model, rig.physics
    reaction_m = p.pole_mass_kg * p.pole_com_m / (p.cart_mass_kg + p.pole_mass_kg)
    assert model.reaction_m == pytest.approx(reaction_m, rel=0.15)


def test_with_a_weak_brake_a_pull_that_the_fit_missed_is_taken_to_be_the_usual():
    assert (
        make_model().with_brake(1.0).reaction_m == 0.15 / 4 and make_model().with_brake(None).reaction_m == 0
    )
