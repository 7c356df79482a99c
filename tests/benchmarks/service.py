"""What viewers cost the loop, how soon a stop brakes the plant, and how soon a signal ends a run."""

import asyncio
import contextlib
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import aiohttp

from controller.errors import UprightError
from controller.rig import load_rig
from controller.service import client
from sim_plant.pacing import Pacer
from sim_plant.plant import SoftwarePlant
from sim_plant.server import Server
from tests.benchmarks.common import table
from tests.benchmarks.sizing import scaled
from tests.commands import UPRIGHT
from tests.service.running import Service, process, trained_file

ROUNDS, WATCHED_S, VIEWERS, STOPS, TYPED_STOPS = scaled(2), 30, 5, scaled(100), 20


async def page(url, seconds, stall):
    """Asks as the page does. `stall` is called after the first second, and then nothing more is read."""
    frames, request, end_s = 0, {}, time.monotonic() + seconds
    origin = "/".join(url.split("/")[:3])
    async with aiohttp.ClientSession() as http, http.ws_connect(url + "frames", origin=origin) as line:
        while time.monotonic() < end_s:
            await line.send_json(request)
            if stall and frames > 20:
                stall()
                await asyncio.sleep(end_s - time.monotonic())
                break
            frame = await line.receive_json()
            request = request | {
                "epoch": frame["epoch"],
                "surfaces": frame.get("surfaces_version", request.get("surfaces", 0)),
            }
            if "status" in frame:
                frames, request["tick"] = frames + 1, frame["status"]["tick"]
    return frames


async def pages(servers, urls):
    def freeze():
        servers[0].send_signal(signal.SIGSTOP)
        asyncio.get_running_loop().call_later(WATCHED_S - 1.5, servers[0].send_signal, signal.SIGCONT)

    return await asyncio.gather(*(page(url, WATCHED_S, None if i else freeze) for i, url in enumerate(urls)))


def watched_run(folder, viewers):
    with contextlib.ExitStack() as stack:
        service = Service(stack, folder, "--policy", folder / "policy", "--disarmed")
        service.reaches("stopped")
        servers = [
            stack.enter_context(process(folder / "view.log", "view", "--port=0")) for _ in range(viewers)
        ]
        urls = [server.stdout.readline().strip() for server in servers]
        client.order(service.controller, "arm")
        frames = asyncio.run(pages(servers, urls))[1:] if viewers else time.sleep(WATCHED_S)
        signalled_s = time.monotonic()
        service.process.terminate()
        summary = service.summary()
        exit_s = time.monotonic() - signalled_s
        priority = "without real-time priority" not in service.log.read_text()
        return summary | {"frames": frames, "exit_s": exit_s, "priority": priority}


def stop_ticks(folder):
    """This process is the plant, in real time, and counts its own ticks from each stop to the brake."""
    plant, rng, counts = SoftwarePlant(load_rig("belt"), 0, "hanging"), random.Random(0), []
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(Server(plant, "tcp://127.0.0.1:*", lockstep=False)))
        service = Service(stack, folder, "--plant", server.endpoint, "--policy", folder / "policy")
        controller, pacer, board = service.controller, Pacer(), plant.board

        def tick():
            assert service.process.poll() is None, service.log.read_text()
            time.sleep(max(pacer.remaining_s(), 0.0))
            server.tick()
            pacer.ticked()

        def arm():
            with contextlib.suppress(UprightError):
                client.order(controller, "arm")

        while len(counts) < STOPS + TYPED_STOPS:
            arming = threading.Thread(target=arm)
            arming.start()
            while arming.is_alive():
                tick()
            for _ in range(rng.randrange(5, 60)):
                tick()
            if board.armed:
                time.sleep(max(pacer.remaining_s(), 0.0) * rng.random())
                sent_at, typing = board.tick, None
                if len(counts) < STOPS:
                    client.send_stop(controller)
                else:
                    typing = subprocess.Popen([*UPRIGHT, "stop"], stdout=subprocess.DEVNULL)
                while board.armed:
                    tick()
                counts.append(board.tick - sent_at)
                while typing and typing.poll() is None:
                    tick()
    return counts[:STOPS], counts[STOPS:]


def row(label, runs):
    return [
        label,
        ", ".join(f"{r['missed_ticks']}{' (fault)' if r['fault'] else ''}" for r in runs),
        *(f"{statistics.median(r['latency_us'][key] for r in runs):.0f}" for key in ("p50", "p99")),
    ]


def run():
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, UPRIGHT_RUNTIME_DIR=f"{name}/r"):
        folder, alone, watched = Path(name), [], []
        (folder / "policy").write_bytes(trained_file())
        for done in range(ROUNDS):
            print(f"service: round {done + 1} of {ROUNDS}", file=sys.stderr)
            alone.append(watched_run(folder, 0))
            watched.append(watched_run(folder, VIEWERS))
        counts, typed = stop_ticks(folder)
    runs = alone + watched
    rate = min(min(r["frames"]) for r in watched) / WATCHED_S
    costs = table(
        ["Viewers", "Missed ticks in each run", "Latency p50, µs", "Latency p99, µs"],
        [row("None", alone), row(f"{VIEWERS}, one stalled", watched)],
    )
    endings = table(
        ["", "Worst"],
        [
            [f"Ticks from a stop to the brake, in {STOPS} stops at random moments", max(counts)],
            [
                f"Seconds from starting `upright stop` to the brake, in {TYPED_STOPS} stops",
                f"{max(typed) / 100:.2f}",
            ],
            [
                f"Seconds from SIGTERM to exit, in {len(runs)} runs",
                f"{max(r['exit_s'] for r in runs):.2f}",
            ],
        ],
    )
    priority = "with" if all(r["priority"] for r in runs) else "without"
    return f"""## The service and its viewers

`upright run` swings up, balances, learns and records on the software plant for {WATCHED_S} s of real time,
{priority} real-time priority. Runs without and with viewers alternate.
Each viewer is an `upright view` process of its own, and a script that asks it for frames as the page does;
no browser draws them. One is suspended after a second. The others got {rate:.0f} frames a second or more.
Latencies are medians over the runs.

{costs}

{endings}
"""
