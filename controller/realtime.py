"""Keeps the operating system, the garbage collector and BLAS from taking a tick away."""

import contextlib
import ctypes
import gc
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from controller.control.signals import Inputs, Report
from controller.protocol.messages import Command, Status

LOOP_PRIORITY = 30
OTHER_PRIORITY = 20
ORDINARY_THREADS = 1
"""ZeroMQ's prefix for the names of threads that get no priority, so that their callers cannot starve ours."""
SWITCH_INTERVAL_S = 0.0005
TICKS_BETWEEN_COLLECTIONS = 6000


def ask_for_priority() -> bool:
    """Real-time priority for this thread, if the system grants it. Child processes do not inherit it.

    The other threads get a little less: one of them may hold the interpreter's lock or carry our messages,
    and must not be kept waiting by some other program either. A thread of ZeroMQ's that has yet to name
    itself is left alone: it would abort the process on finding this policy.
    """
    try:
        policy = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK
        ours = {thread.native_id for thread in threading.enumerate()}
        for task in Path("/proc/self/task").iterdir():
            priority = LOOP_PRIORITY if int(task.name) == threading.get_native_id() else OTHER_PRIORITY
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                if int(task.name) in ours or (task / "comm").read_bytes().startswith(b"ZMQ"):
                    os.sched_setscheduler(int(task.name), policy, os.sched_param(priority))
    except (AttributeError, OSError):
        return False
    return True


class Collector:
    """An observer of the loop that makes the full collections, only while the plant is disarmed."""

    def __init__(self) -> None:
        self._last_tick = 0

    def __call__(self, inputs: Inputs, command: Command | None, report: Report, latency_ns: int) -> None:
        if report.tick - self._last_tick < TICKS_BETWEEN_COLLECTIONS or inputs.sample is None:
            return
        if not (inputs.sample.status & Status.ARMED or report.mode not in ("stopped", "fault", "waiting")):
            self._last_tick = report.tick
            gc.collect()


@contextlib.contextmanager
def _fine_timers() -> Iterator[None]:
    """Windows rounds every timeout up to 15.6 ms unless asked, the interpreter's switch interval too."""
    with contextlib.ExitStack() as stack:
        if sys.platform == "win32":
            ctypes.windll.winmm.timeBeginPeriod(1)
            stack.callback(ctypes.windll.winmm.timeEndPeriod, 1)
        yield


@contextlib.contextmanager
def quiet_interpreter() -> Iterator[Collector]:
    """One BLAS thread, no automatic full collection, and other threads that soon give way."""
    thresholds, interval_s = gc.get_threshold(), sys.getswitchinterval()
    gc.collect()
    gc.freeze()
    gc.set_threshold(thresholds[0], thresholds[1], 2**31 - 1)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    try:
        with threadpool_limits(1), _fine_timers():
            yield Collector()
    finally:
        sys.setswitchinterval(interval_s)
        gc.set_threshold(*thresholds)
        gc.unfreeze()
