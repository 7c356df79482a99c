"""Wall-clock figures. Linux only; run it on a machine that is otherwise idle."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.common import table
from tests.benchmarks.sizing import scaled
from tests.commands import UPRIGHT

SECONDS = scaled(30)
LINKS = {"sim": "ZeroMQ", "emulated": "Emulated board"}
NO_PRIORITY = ["setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"]


def measure(command):
    """The command's JSON, its wall time, and the peak memory in MB of it and its children together."""
    peaks_kb, started_s = {}, time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError, TypeError):
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                for pid in [process.pid, *children]:
                    peaks_kb[pid] = int(
                        re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
                    )
            time.sleep(0.1)
        return json.load(process.stdout), time.monotonic() - started_s, sum(peaks_kb.values()) / 1000


def controller(*options, prefix=()):
    with tempfile.TemporaryDirectory() as out:
        return measure([*prefix, *UPRIGHT, "run", "--json", "--seed=1000", f"--out={out}", *options])


@contextlib.contextmanager
def busy_cores(count):
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def missed_ticks(plant, busy, prefix):
    print(f"missed ticks: {plant}, {busy} busy cores", file=sys.stderr)
    with busy_cores(busy):
        echo, _, _ = measure(
            [*prefix, sys.executable, "-m", "tests.benchmarks.echo", plant, str(SECONDS * 100)]
        )
        ours, _, _ = controller(f"--plant={plant}", f"--max-seconds={SECONDS}", prefix=prefix)
    return [
        LINKS[plant],
        "all busy" if busy else "idle",
        "refused" if prefix else "asked for",
        f"{ours['missed_ticks']} of {ours['ticks']}"
        + (f", {ours['fault']['code']}" if ours["fault"] else ""),
        f"{echo['missed_ticks']} of {SECONDS * 100}",
        f"{ours['latency_us']['p50']:.0f}, {ours['latency_us']['p99']:.0f}",
    ]


def run():
    starts = []
    for plant, name in LINKS.items():
        summary, wall_s, memory_mb = controller(f"--plant={plant}", "--hold=200", "--max-seconds=60")
        starts.append(
            [name, f"{wall_s - 2:.1f}" if summary["outcome"] == "held" else "never", f"{memory_mb:.0f}"]
        )
    summary, wall_s, memory_mb = controller("--lockstep", "--start=upright", "--hold=60000", "--max-trials=3")
    prefixes = [[], NO_PRIORITY] if os.geteuid() == 0 and shutil.which("setpriv") else [[]]
    rows = [
        missed_ticks(plant, busy, prefix)
        for prefix in prefixes
        for plant in LINKS
        for busy in (0, os.cpu_count())
    ]
    header = ["Link", "Cores", "Real-time priority", "Missed by Upright", "Missed by the echo loop"]
    return f"""## Real time

`upright run` on `belt`, untrained, from hanging, with recording on. The time runs from starting the command
to the start of the hold, and memory is the peak of the controller and the plant together.

{table(["Link", "Seconds until upright", "Memory, MB"], starts)}

Ten minutes of plant time in lockstep over ZeroMQ, start-up and recording included, ran at
{summary["ticks"] / 100 / wall_s:.0f} times real time in {memory_mb:.0f} MB.

Missed ticks over {SECONDS} s of that learning run, each straight after a loop that only echoes samples.
Latency is from sample received to command sent, after a 10 ms sleep has let the caches cool,
and includes the send.

{table([*header, "Latency p50, p99, µs"], rows)}"""
