"""`upright run` as users run it: two processes, over a real socket."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from controller.control.activities.probe import BRIEF_TICKS
from controller.learning.policy import Policy, save_policy
from controller.plant.opening import open_plant
from controller.protocol.messages import Status
from controller.rig import BUILT_IN, load_rig
from tests.commands import UPRIGHT, upright
from tests.harness import simulate

KEYS = {"outcome", "trials", "experience_s", "ticks", "missed_ticks", "rms_angle_deg", "rms_position_m"}
KEYS |= {"max_position_m", "latency_us", "fault", "policy", "recording"}


def run(folder, *options):
    result = upright("run", "--lockstep", "--json", *options, cwd=folder)
    return result, json.loads(result.stdout)


@pytest.fixture
def plant():
    command = [sys.executable, "-m", "sim_plant", "--bind", "tcp://127.0.0.1:*", "--lockstep"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.mark.parametrize(("rig", "seed"), [("belt", 1), ("light", 2), ("paper", 3)])
def test_it_learns_from_upright_just_as_it_does_in_one_process(tmp_path, rig, seed):
    options = "--rig", rig, "--seed", seed, "--start", "upright", "--hold", 5000, "--max-trials", 3
    result, summary = run(tmp_path, *options)
    assert (result.returncode, summary["outcome"], summary["trials"]) == (0, "held", 2)
    assert summary.keys() >= KEYS and "TD error" in result.stderr
    local = simulate(rig, seed=seed, start="upright", hold_ticks=5000, max_trials=3).summary
    assert summary["rms_position_m"] == local["rms_position_m"]


def test_it_learns_from_hanging_and_its_policy_runs_frozen(tmp_path):
    _, first = run(tmp_path, "--hold", 1000, "--max-seconds", 40)
    saved = (tmp_path / first["policy"]).read_bytes()
    result, second = run(
        tmp_path, "--hold", 500, "--max-seconds", 40, "--policy", first["policy"], "--freeze"
    )
    assert (result.returncode, first["outcome"], second["trials"]) == (0, "held", 1)
    confirming_s = BRIEF_TICKS / 100
    assert second["experience_s"] - confirming_s < first["experience_s"] - 1
    assert (tmp_path / first["policy"]).read_bytes() == saved and second["recording"] != first["recording"]


def test_with_updates_off_it_gives_up(tmp_path):
    result, summary = run(tmp_path, "--start", "upright", "--freeze", "--hold", 500, "--max-trials", 4)
    assert (result.returncode, summary["outcome"], summary["trials"]) == (1, "gave_up", 0)
    assert "Learning is off" in summary["reason"]


def start_driving(folder, address):
    command = [*UPRIGHT, "run", "--plant", address, "--start", "upright", "--max-seconds", "1e6", "--json"]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert any("balancing" in line for line in process.stderr)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_brakes_and_finishes_the_files(tmp_path, plant, number):
    with start_driving(tmp_path, plant[1]) as process:
        process.send_signal(number)
        summary = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, summary["outcome"]) == (0, "stopped")
    assert (tmp_path / summary["policy"]).exists() and (tmp_path / summary["recording"]).exists()
    with open_plant(plant[1], "belt") as link:
        sample = next(filter(None, iter(link.receive, 0)))
    assert sample.tick == summary["ticks"] and not sample.status & Status.ARMED  # the last word was a brake


def test_a_killed_plant_is_a_fault(tmp_path, plant):
    with start_driving(tmp_path, plant[1]) as process:
        plant[0].kill()
        summary = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, summary["outcome"], summary["fault"]["code"]) == (1, "fault", "NO_SAMPLES")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rig", "bad.toml"], "bad.toml: unknown key `colour`"),
        (["--rig", "bare.toml"], "bare.toml: a simulated plant needs a [physics] table"),
        (["--policy", "bad.toml"], "bad.toml: is not an Upright policy"),
        (["--policy", "empty.policy"], "no weights of the default learner"),
        (["--policy", "empty.policy", "--learner", "paper", "--freeze"], "no weights of the paper learner"),
        (["--settings", "bad.toml"], "bad.toml: unknown key"),
        (["--max-seconds", "nan"], "--max-seconds"),
        (["--plant", "tcp://"], "tcp://HOST:PORT"),
        (["--out", "bad.toml"], "cannot be written"),
    ],
)
def test_bad_input_exits_2_with_the_cause(tmp_path, options, cause):
    belt = (BUILT_IN / "belt.toml").read_text("utf-8")
    Path(tmp_path, "bad.toml").write_text(belt + "colour = 3\n", "utf-8")
    Path(tmp_path, "bare.toml").write_text(belt.split("[physics]")[0], "utf-8")
    save_policy(tmp_path / "empty.policy", Policy(load_rig("belt").without_physics()))
    result = upright("run", "--lockstep", "--max-trials", 1, *options, cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr and not result.stdout
