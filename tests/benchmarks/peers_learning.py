"""Experience needed to hold the pole: our learners against Stable-Baselines3's PPO and SAC."""

import math
import statistics
import time

import numpy as np

from controller.protocol.messages import PERIOD_S
from controller.rig import load_rig
from tests.benchmarks.common import count, parallel, table
from tests.benchmarks.sizing import scaled
from tests.harness import simulate
from tests.peers import make_agent, scaled_environment

TASKS = [("rod", "upright"), ("belt", "upright"), ("belt", "hanging")]
SEEDS = range(7111, 7111 + scaled(3))
HOLD_TICKS = 5000
SWING_UP_TICKS = 2000
BUDGET_S = {"PPO": 1500, "SAC": 400, "fast": 400, "paper": 400}
EXAM_EVERY_S = 10
EXAM_GROWTH = 1.05


def ours(learner, rig, start, seed):
    """(held, trials, seconds of experience)"""
    most_ticks = round(BUDGET_S[learner] / PERIOD_S) + HOLD_TICKS
    run = simulate(rig, learner=learner, start=start, seed=seed, hold_ticks=HOLD_TICKS, max_ticks=most_ticks)
    return run.held, run.summary["trials"], run.summary["experience_s"]


def peer(name, rig, start, seed):
    """Trains until an exam is passed. Exams are on a second plant, and do not count as experience."""
    from stable_baselines3.common.callbacks import ConvertCallback

    policy = simulate(rig, start=start, seed=seed, hold_ticks=500, max_ticks=40000).controller.proven_policy()
    lessons = scaled_environment(rig, start, seed, policy)
    agent, due_s, passed = make_agent(name, lessons, seed), EXAM_EVERY_S, False

    def goes_on(*_):
        nonlocal due_s, passed
        if lessons.experience_s >= due_s:
            due_s = max(due_s + EXAM_EVERY_S, due_s * EXAM_GROWTH)
            passed = passes_exam(agent, rig, start, seed + lessons.trials, policy)
        return not passed and lessons.experience_s < BUDGET_S[name]

    agent.learn(10**9, callback=ConvertCallback(goes_on))
    return passed, lessons.trials, lessons.experience_s


def passes_exam(agent, rig, start, seed, policy):
    """One episode without exploration noise."""
    exam = scaled_environment(rig, start, seed, policy, episode_ticks=SWING_UP_TICKS + HOLD_TICKS)
    observation, info = exam.reset()
    while info["held_ticks"] < HOLD_TICKS:
        observation, _, terminated, truncated, info = exam.step(
            agent.predict(observation, deterministic=True)[0]
        )
        if terminated or truncated or exam.experience_s / PERIOD_S - info["held_ticks"] > SWING_UP_TICKS:
            return False
    return True


def timed(name, rig, start, seed):
    began_s = time.process_time()
    result = (peer if name in ("PPO", "SAC") else ours)(name, load_rig(rig), start, seed)
    return *result, time.process_time() - began_s


def run():
    import stable_baselines3

    jobs = [
        (name, *task, seed) for task in TASKS for name in ("fast", "paper", "PPO", "SAC") for seed in SEEDS
    ]
    results = dict(zip(jobs, parallel(timed, jobs, "peers"), strict=True))
    rows, ratios = [], []
    for task in TASKS:
        medians = {}
        for name in ("fast", "paper", "PPO", "SAC"):
            held, trials, seconds, cpu_s = zip(*(results[name, *task, seed] for seed in SEEDS), strict=True)
            medians[name] = statistics.median(np.where(held, seconds, math.inf))
            each = [", ".join(f"{'' if ok else '>'}{v:{form}}" for ok, v in zip(held, values, strict=True))
                    for values, form in ((trials, "d"), (seconds, ".1f"))]  # fmt: skip
            rows.append([f"`{task[0]}`, {task[1]}", name, count(held), *each, f"{sum(cpu_s):.0f}"])
        ratios.append([f"`{task[0]}`, {task[1]}", *(advantage(medians, name) for name in ("fast", "paper"))])
    return f"""## Learning, against PPO and SAC

Every learner has the same plant, sensors and safety layer, and must hold the pole for {HOLD_TICKS:,} ticks.
The peers are Stable-Baselines3 {stable_baselines3.__version__}, through the Gymnasium environment, with
scaled observations, its shaped reward, each action held for 4 ticks, and a position fence that already
knows the rig; `tests/peers.py` has their settings, which were not searched. Each is evaluated without
noise every {EXAM_EVERY_S} s of experience (every 5%, later on), which does not count as experience. Budgets
of experience are {BUDGET_S["PPO"]:,} s for PPO and {BUDGET_S["SAC"]} s for the others,
and 50 s more for our hold; `>` marks a run that
had not held by then. From hanging, the swing-up raises the pole for the paper's learner.
Each cell lists every seed:

{table(["Task", "Learner", "Held", "Trials", "Experience, s", "CPU, s"], rows)}

The better peer's median experience over ours. Where a peer's
median run did not learn, its budget stands in, so the ratio is a lower bound.

{table(["Task", "fast", "paper"], ratios)}
"""


def advantage(medians, name):
    if math.isinf(medians[name]):
        return "did not learn"
    best = min(("PPO", "SAC"), key=lambda peer: min(medians[peer], BUDGET_S[peer]))
    bound = "at least " if math.isinf(medians[best]) else ""
    return f"{bound}{min(medians[best], BUDGET_S[best]) / max(medians[name], PERIOD_S):.1f} times"
