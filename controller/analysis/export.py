"""A recording as CSV, one row a turn of the loop, with the unit in each column's name."""

import csv
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from msgspec.structs import astuple

from controller.codec import Array
from controller.model.dynamics import State
from controller.protocol.messages import PERIOD_S, Action
from controller.recording.entries import Gap, Tick
from controller.recording.reader import WHOLE, Recording, Span

COLUMNS = (
    *("time_s", "tick", "mode", "trial"),
    *State._fields,
    *(f"estimated_{name}" for name in State._fields),
    *("proposed_duty", "sent_duty", "applied_duty", "reward", "value", "td_error", "latency_us"),
    *("missed_ticks", "cart_counts", "pole_counts", "status", "action", "requests", "events"),
)
TEXTS = ("mode", "action", "requests", "events")
ACTIONS = {action.value: action.name.lower() for action in Action}


def rows(recording: Recording, span: Span) -> Iterator[Sequence[object]]:
    for entry in recording.entries(span):
        if isinstance(entry, Tick):
            yield _row(entry)
        elif isinstance(entry, Gap):
            said = f"gap: nothing was recorded after tick {entry.after_tick}: {entry.reason}"
            yield (round(entry.tick * PERIOD_S, 2), entry.tick, *[None] * (len(COLUMNS) - 3), said)


def columns(recording: Recording) -> dict[str, Array]:
    """A number that is missing is NaN."""
    found: dict[str, list[object] | array[float]] = {
        name: [] if name in TEXTS else array("d") for name in COLUMNS
    }
    for row in rows(recording, WHOLE):
        for (name, column), cell in zip(found.items(), row, strict=True):
            column.append(cast(Any, str(cell or "") if name in TEXTS else math.nan if cell is None else cell))
    kinds = {"tick": np.int64, **dict.fromkeys(TEXTS, object)}
    return {name: np.array(column, dtype=kinds.get(name, float)) for name, column in found.items()}


def _row(tick: Tick) -> Sequence[object]:
    """A turn without a sample measured nothing, so those cells are empty."""
    sample, command = tick.sample, tick.late_brake or tick.command
    signals = (
        *astuple(tick.measured),
        *astuple(tick.estimate),
        *(tick.proposed_duty, tick.sent_duty, tick.applied_duty, tick.reward, tick.value, tick.td_error),
        tick.latency_ns / 1000,
    )
    return (
        *(round(tick.tick * PERIOD_S, 2), tick.tick, tick.mode, tick.trial),
        *(signals if sample else [None] * len(signals)),
        tick.missed_ticks,
        *((sample.cart_counts, sample.pole_counts, sample.status) if sample else [None] * 3),
        command and ACTIONS.get(command.action, command.action),
        " | ".join(map(str, tick.requests)),
        " | ".join(f"{event.code or event.kind}: {event.text}" for event in tick.events),
    )


def write_csv(path: Path, columns: Sequence[str], table: Iterable[Sequence[object]]) -> int:
    """Returns the number of rows."""
    count = 0
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in table:
            writer.writerow([_inert(cell) if isinstance(cell, str) else cell for cell in row])
            count += 1
    return count


def _inert(text: str) -> str:
    """A spreadsheet must not take it for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
