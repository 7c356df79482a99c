import contextlib
import math
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from controller.errors import InputError
from controller.gym import RigFault, UprightEnv
from controller.learning.policy import save_policy
from controller.protocol.faults import FaultCode, fault
from controller.protocol.messages import COMMAND_TIMEOUT_TICKS, Status
from controller.rig import load_rig
from tests.harness import LocalPlant
from tests.learned import learned_policy
from tests.python.plants import FreeRunning, Physical


def make(rig="rod", start="upright", **options):
    plant = FreeRunning(load_rig(rig), 0, start)
    return UprightEnv(plant, rig, start=start, **options), plant


def balance(observation):
    position, speed, sine, _, rate, _ = observation
    return np.array([0.1 * position + 0.2 * speed + 3 * sine + 0.7 * rate], dtype=np.float32)


def play(env, agent):
    observation, _ = env.reset()
    rewards, ended = [], False
    while not ended:
        observation, reward, terminated, truncated, info = env.step(agent(observation))
        assert observation in env.observation_space
        rewards.append(reward)
        ended = terminated or truncated
    return rewards, info


def assert_braked(plant):
    plant.wait(1)
    assert not plant.board.armed and plant.board.duty == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("start", ["upright", "hanging"])
def test_it_passes_gymnasiums_checker(start):
    with gymnasium.make("Upright-v0", start=start) as env:
        check_env(env.unwrapped)


def test_a_good_agent_reaches_the_time_limit_again_and_again():
    env, plant = make(episode_ticks=300)
    for _ in range(2):
        rewards, info = play(env, balance)
        assert (len(rewards), info["truncation"]) == (300, "time_limit")
        assert info["held_ticks"] >= 299
        assert min(rewards) > 0.9
        assert_braked(plant)


def test_a_fall_terminates_the_episode():
    env, plant = make()
    for _ in range(2):
        rewards, info = play(env, lambda _: [0.3])
        assert (rewards[-1], info["termination"]) == (0, "the pole fell")
        assert_braked(plant)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0.0])


def test_no_agent_can_reach_the_end_of_the_track():
    env, plant = make("short-track", "hanging", episode_ticks=300)
    env.reset(seed=0)
    for duty in (1e6, -1.0):
        in_effect = []
        play(env, lambda seen, duty=duty, in_effect=in_effect: in_effect.append(seen[5]) or [duty])
        assert in_effect[-5:].count(0) or in_effect.count(0) > 100
        assert plant.world.body.position_m * np.sign(duty) > 0.02
    assert not plant.world.touched_switch


@pytest.mark.parametrize(("quick_steps", "thinking_ticks"), [(10, 30), (10, 1), (0, 1)])
def test_a_slow_agent_gets_a_brake_and_a_clear_truncation_and_may_go_on(quick_steps, thinking_ticks):
    env, plant = make(episode_ticks=100)
    steps = iter(range(1000))

    def slow(observation):
        plant.wait(thinking_ticks * (next(steps) >= quick_steps))
        return balance(observation)

    rewards, info = play(env, slow)
    assert info["truncation"] == "too_slow"
    assert "10 ms" in info["message"]
    assert len(rewards) <= quick_steps + COMMAND_TIMEOUT_TICKS
    assert_braked(plant)
    assert play(env, balance)[1]["truncation"] == "time_limit"


def test_a_pause_before_reset_is_forgiven():
    env, plant = make(episode_ticks=50)
    observation, _ = env.reset()
    for _ in range(5):
        observation, *_ = env.step(balance(observation))
    plant.wait(500)
    assert play(env, balance)[1]["truncation"] == "time_limit"


def test_a_fault_is_not_cleared_by_a_plain_reset():
    env, plant = make()
    env.reset()
    env.step([0.1])
    with pytest.raises(RigFault, match="NON_FINITE"):
        env.step([math.nan])
    assert_braked(plant)
    with pytest.raises(RigFault, match="clear_fault"):
        env.reset()
    env.reset(options={"clear_fault": True})
    env.step([0.1])
    assert plant.board.armed


def test_an_emergency_stop_between_episodes_is_not_cleared_either():
    env, plant = make(episode_ticks=5)
    play(env, balance)
    plant.board.next_tick(0, Status.EMERGENCY_STOP)
    with pytest.raises(RigFault, match="EMERGENCY_STOP"):
        env.reset()


def test_closing_brakes():
    env, plant = make()
    env.reset()
    env.step([0.5])
    assert plant.board.armed
    env.close()
    assert_braked(plant)


@pytest.mark.parametrize("options", [{"rig": "belt"}, {"allow_motion": True}])
def test_a_real_rig_needs_its_file_and_consent(options):
    with pytest.raises(InputError, match="allow_motion"):
        UprightEnv(Physical(load_rig("belt")), **options).reset()


def test_the_policy_is_read_once_as_the_environment_is_made(tmp_path):
    path = tmp_path / "policy"
    with pytest.raises(InputError, match="cannot be read"):
        UprightEnv(policy=path)
    save_policy(path, learned_policy())
    env = UprightEnv(LocalPlant(load_rig("belt"), 0, "upright"), start="upright", policy=path)
    path.unlink()
    with contextlib.closing(env):
        assert env.reset()[0] in env.observation_space


def test_a_fault_survives_the_way_back_from_a_worker_process():
    raised = RigFault(fault(FaultCode.SPEED, "Too fast"))
    arrived = pickle.loads(pickle.dumps(raised))
    assert (arrived.code, str(arrived)) == ("SPEED", str(raised))
