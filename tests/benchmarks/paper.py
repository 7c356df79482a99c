"""The paper's learner under the paper's protocol, with each of our additions removed, and with controls."""

import math
import statistics

import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import replace

from controller.control.signals import Mode
from controller.learning.paper import PaperLearner, PaperSettings
from controller.protocol.messages import PERIOD_S
from tests.benchmarks.common import IMAGES, count, parallel, table
from tests.benchmarks.sizing import scaled
from tests.harness import simulate

RIGS = ["paper", "rod"]
SEEDS = range(5100, 5100 + scaled(50))
PLOTTED_SEEDS = SEEDS[:4]
FULL, BRIEF = (len(SEEDS), 1000), (scaled(10), 300)
HOLD_TICKS = 5000


class FrozenCritic(PaperLearner):
    def learn(self, transition, learning):
        critic = self.weights.critic.copy()
        lesson = super().learn(transition, learning)
        self.weights.critic = critic
        return lesson


class Scrambled(PaperLearner):
    """Steps as large as ever, but for or against the TD error by a coin tossed in each trial."""

    def begin_trial(self):
        super().begin_trial()
        gain = self.random.choice([-1, 1]) * self.settings.actor_error_gain
        self.settings = replace(self.settings, actor_error_gain=gain)


VARIANTS = {
    "Defaults": ({}, None, FULL),
    "Without mirroring": ({"mirror": False}, None, BRIEF),
    "Without traces": ({"traces": False}, None, BRIEF),
    "Literal: without either": ({"mirror": False, "traces": False}, None, BRIEF),
    "Control: updates off": ({"learning_rate": 0.0}, None, BRIEF),
    "Control: Actor's updates of random sign": ({}, Scrambled, BRIEF),
    "Control: Critic's updates off": ({}, FrozenCritic, BRIEF),
    "The default learner": (None, None, BRIEF),
}


def attempt(variant, rig, seed):
    """(the successful trial or infinity, whether a fault ended the run, that trial's angle and position)"""
    changes, kind, (_, max_trials) = VARIANTS[variant]
    settings, path = PaperSettings(**changes or {}), []

    def follow(inputs, command, report, latency_ns):
        if report.mode is Mode.BALANCING:
            path.append((math.degrees(report.measured.angle_rad), report.measured.position_m))
        else:
            path.clear()

    run = simulate(
        rig,
        learner="fast" if changes is None else "paper",
        paper=settings,
        own=kind and kind.create(settings, seed),
        seed=seed,
        hold_ticks=HOLD_TICKS,
        max_trials=max_trials,
        observers=[follow],
    )
    trial = run.summary["trials"] if run.held else math.inf
    return trial, run.summary["outcome"] == "fault", np.array(path) if run.held else None


def draw(results):
    figure = Figure(figsize=(10, 5), layout="constrained")
    for rig, (angle_axes, position_axes) in zip(RIGS, figure.subplots(2, 2, sharex=True).T, strict=True):
        for seed in PLOTTED_SEEDS:
            trial, _, path = results["Defaults", rig, seed]
            if path is not None:
                seconds = np.arange(len(path)) * PERIOD_S
                angle_axes.plot(seconds, path[:, 0], linewidth=0.7)
                position_axes.plot(seconds, path[:, 1], label=f"seed {seed}, trial {trial}")
        angle_axes.set(title=f"Rig {rig}", ylabel="angle, degrees")
        position_axes.set(xlabel="seconds of the successful trial", ylabel="position, m", ylim=(-2.4, 2.4))
        position_axes.legend(fontsize=8, ncols=2)
    IMAGES.mkdir(parents=True, exist_ok=True)
    figure.savefig(IMAGES / "paper.png", dpi=80)


def ending(results, rig):
    paths = [path for seed in SEEDS if (path := results["Defaults", rig, seed][2]) is not None]
    angle_deg, position_m = np.array([np.sqrt((path[-1000:] ** 2).mean(axis=0)) for path in paths]).T
    converged = count((angle_deg < 0.25) & (position_m < 0.1))
    return [f"`{rig}`", f"{np.median(angle_deg):.2f}°", f"{np.median(position_m):.2f} m", converged]


def run():
    jobs = [
        (name, rig, seed) for name, (*_, (n, _)) in VARIANTS.items() for rig in RIGS for seed in SEEDS[:n]
    ]
    results = dict(zip(jobs, parallel(attempt, jobs, "paper"), strict=True))
    draw(results)
    rows = []
    for name, (*_, (seeds, max_trials)) in VARIANTS.items():
        rows.append([name, f"{max_trials:,}"])
        for rig in RIGS:
            trials = [results[name, rig, seed][0] for seed in SEEDS[:seeds]]
            median = statistics.median(trials)
            rows[-1] += [
                count(map(math.isfinite, trials)),
                f"{median:g}" if math.isfinite(median) else "none",
            ]
    rows.append(["As published: trials 198, 150, 184 and 50", "not stated", "4 of 4", "167", "not run", ""])
    header = [
        "Learner",
        "Most trials",
        "`paper`: succeeded",
        "Median trial",
        "`rod`: succeeded",
        "Median trial",
    ]
    endings = table(
        ["Rig", "Median rms angle", "Median rms position", "Within 0.25° and 0.1 m"],
        [ending(results, rig) for rig in RIGS],
    )
    return f"""## The paper's learner

The paper's protocol, through the product's controller and plant: a trial starts within 2.5° of upright, and
success is {HOLD_TICKS:,} ticks within 15° and 2.4 m. The seeds run from {SEEDS[0]}; the settings were
tuned on a separate simulator. The median counts failed runs as endless. A safety fault ended
{count(faulted for _, faulted, _ in results.values())} runs.

{table(header, rows)}

The paper says that angle and position converge to zero. These are the successful trials of the first four
seeds, and the last 10 s of all successful trials, with learning and its exploration noise still on:

![Angle and position over the successful trial](images/paper.png)

{endings}
"""
