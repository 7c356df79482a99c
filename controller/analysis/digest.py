"""Boils a recording of any length down to what a report shows, in one pass and in flat memory."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from controller.analysis.costs import Costs
from controller.analysis.recorded_summary import RecordedSummary
from controller.codec import Array
from controller.control.statistics import Latencies, Trials
from controller.errors import InputError
from controller.learning.policy import Policy
from controller.protocol.messages import PERIOD_S
from controller.recording.entries import Gap, Snapshot, Tick, number
from controller.recording.reader import Recording, Span

SIGNALS = {
    "angle": "Angle (°)",
    "rate": "Rate (°/s)",
    "position": "Position (m)",
    "speed": "Speed (m/s)",
    "duty": "Applied duty",
    "upright": "Time upright (s)",
    "td_error": "TD error",
    "latency": "Latency (µs)",
}
BUCKETS = 2500
MAX_LINES = 300
MAX_TRIALS = 5000


class Line(NamedTuple):
    time_s: float
    kind: str
    text: str


@dataclass
class Digest:
    recording: Recording
    span: Span
    time_s: Array
    """Where each bucket begins."""
    low: Array
    high: Array
    """A row for each bucket and a column for each of SIGNALS; NaN where nothing was measured."""
    modes: list[str]
    summary: RecordedSummary
    latencies: Latencies = field(default_factory=Latencies)
    trials: Trials = field(default_factory=lambda: Trials(MAX_TRIALS))
    costs: Costs = field(default_factory=Costs)
    faults: deque[Line] = field(default_factory=lambda: deque(maxlen=MAX_LINES))
    lines: deque[Line] = field(default_factory=lambda: deque(maxlen=MAX_LINES))
    """The latest of the other events."""
    counts: Counter[str] = field(default_factory=Counter)
    """Of each kind of event."""
    last: Tick | None = None
    outcome: str | None = None

    def signal(self, name: str) -> tuple[Array, Array]:
        column = list(SIGNALS).index(name)
        return self.low[:, column], self.high[:, column]

    @cached_property
    def last_weights(self) -> tuple[Policy | None, int]:
        return self.recording.last_weights(self.span.last_tick)


def signal_names(lists: Iterable[str]) -> list[str]:
    """From the user's lists with commas."""
    names = [name.strip().lower() for each in lists for name in each.split(",")]
    if unknown := [name for name in names if name not in SIGNALS]:
        raise InputError(f"there is no signal {unknown[0]!r}; choose from {', '.join(SIGNALS)}")
    return list(dict.fromkeys(names))


def digest(recording: Recording, span: Span) -> Digest:
    first, last = max(span.first_tick, recording.heading.tick), min(span.last_tick, recording.last_tick)
    width = (last - first) // BUCKETS + 1
    time_s = np.arange(first, last + 1, width) * PERIOD_S
    low, high = np.full((2, len(time_s), len(SIGNALS)), math.nan)
    summary = RecordedSummary(recording, max(first - 1, recording.heading.tick))
    found = Digest(recording, Span(first, last), time_s, low, high, [""] * len(time_s), summary)
    for bucket, group in groupby(_sampled_ticks(found), key=lambda tick: (tick.tick - first) // width):
        modes, rows = zip(*((tick.mode, _signals(tick, summary.upright_s)) for tick in group), strict=True)
        values = np.array(rows).clip(-1e30, 1e30)
        low[bucket], high[bucket] = np.fmin.reduce(values), np.fmax.reduce(values)  # so no spike is lost
        found.modes[bucket] = modes[-1]
    return found


def _sampled_ticks(found: Digest) -> Iterator[Tick]:
    """On the way it notes the gaps, trials, events and latencies."""
    for entry in found.recording.entries(found.span):
        report = found.summary.see(entry)
        if isinstance(entry, Gap):
            text = f"Nothing was recorded until {entry.tick * PERIOD_S:.2f} s: {entry.reason}"
            found.faults.append(Line(entry.after_tick * PERIOD_S, "gap", text))
            found.counts["gap"] += 1
            found.last = None
            found.trials.skip_gap()
        elif isinstance(entry, Snapshot) and entry.trial is not None:
            found.trials.resume(entry.tick, entry.trial, entry.upright_ticks)
        elif isinstance(entry, Tick) and report is not None:
            found.trials.follow(report)
            found.costs.follow(report)
            _note_events(found, entry)
            found.last = entry
            if entry.sample is not None:
                found.latencies.add(entry.latency_ns)
                yield entry


def _signals(tick: Tick, upright_s: float) -> tuple[float, ...]:
    position_m, speed_m_s, angle_rad, rate_rad_s = tick.measured.state()
    pole = math.degrees(angle_rad), math.degrees(rate_rad_s)
    duty, td_error = number(tick.applied_duty), number(tick.td_error)
    return *pole, position_m, speed_m_s, duty, upright_s, td_error, tick.latency_ns / 1000


def _note_events(found: Digest, tick: Tick) -> None:
    time_s = tick.tick * PERIOD_S
    for text in map(str, tick.requests):
        if text == "stop" and found.lines and found.lines[-1][1:] == ("request", text):
            continue  # a stop is sent until it is confirmed
        found.lines.append(Line(time_s, "request", text))
        found.counts["request"] += 1
    for event in tick.events:
        if event.kind == "mode":
            continue
        text = event.text[:500]
        if event.kind == "outcome":
            found.outcome = text
        listed = found.faults if event.kind == "fault" else found.lines
        listed.append(Line(time_s, event.code or event.kind, text))
        found.counts[event.kind] += 1
