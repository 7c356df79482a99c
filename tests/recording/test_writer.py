import json
import threading

import pytest
from mcap.reader import make_reader
from msgspec.structs import replace

from controller.control.controller import Controller
from controller.control.signals import Settings
from controller.recording import writer
from controller.recording.entries import TOPICS, Gap, SwingUp, Tick
from controller.recording.reader import open_recording
from controller.recording.replay import replay
from controller.rig import load_rig
from tests.recording.making import at_ticks, failing_disk, learned, record, rewrite


@pytest.fixture
def short_backlog(monkeypatch):
    monkeypatch.setattr(writer, "MAX_BACKLOG", 200)


def balanced(folder, actions, **options):
    made = record(folder, policy=learned(), start="upright", observers=[at_ticks(actions)], **options)
    assert made.run.controller.trials == 1 and made.run.controller.fault is None
    return made


def test_every_turn_is_recorded_as_the_loop_saw_it(tmp_path):
    turns = []
    made = record(tmp_path, start="upright", max_ticks=700, observers=[lambda *turn: turns.append(turn)])
    ticks = list(open_recording(made.path).ticks())
    assert len(ticks) == len(turns) == 700
    for tick, (inputs, command, report, latency_ns) in zip(ticks, turns, strict=True):
        read = tick.report()
        assert (tick.inputs(), tick.command, tick.latency_ns) == (inputs, command, latency_ns)
        rounded = {name: getattr(report, name) for name in ("measured", "state", "lesson")}
        assert replace(read, **rounded) == report
        assert all(getattr(read, name) == pytest.approx(value, abs=1e-6) for name, value in rounded.items())
    assert made.said == []


def conforms(value, schema):
    if schema["type"] == "object":
        known = schema["properties"]
        return not known or all(conforms(v, known[key]) for key, v in value.items() if v is not None)
    if schema["type"] == "array":
        return all(conforms(item, schema["items"]) for item in value)
    return isinstance(
        value, {"string": str, "integer": int, "number": float, "boolean": bool}[schema["type"]]
    )


def test_it_is_indexed_compressed_mcap_of_json_that_fits_its_schemas(swung):
    with swung.path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        summary = reader.get_summary()
        assert {channel.topic for channel in summary.channels.values()} == set(TOPICS.values())
        assert {chunk.compression for chunk in summary.chunk_indexes} == {"zstd"}
        times_ns = []
        for schema, channel, message in reader.iter_messages():
            assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
            assert conforms(json.loads(message.data, parse_constant=pytest.fail), json.loads(schema.data))
            times_ns += [message.log_time] * (channel.topic == "/upright/tick")
    assert times_ns[-1] - times_ns[0] == (swung.run.controller.ticks - 1) * 10**7


def test_an_hour_takes_at_most_60_mb(lifted):
    assert lifted.path.stat().st_size / 2500 * 360_000 < 60e6


def test_the_swing_up_is_stored_only_when_it_changes(swung):
    stored = [entry for entry in open_recording(swung.path).entries() if isinstance(entry, SwingUp)]
    assert sum(bool(entry.policy) for entry in stored) == " ".join(swung.run.texts("learning")).count(
        "swing-up"
    )


def test_a_recording_is_never_overwritten(tmp_path):
    first = record(tmp_path, max_ticks=5).path
    before = first.read_bytes()
    assert record(tmp_path, max_ticks=9).path != first
    assert first.read_bytes() == before


def test_the_file_is_never_a_second_behind_the_run(tmp_path):
    behind = []

    def look(inputs, command, report, latency_ns):
        if report.tick % 7 == 0:
            recording = open_recording(tmp_path)
            assert recording.truncation
            behind.append(report.tick - recording.last_tick)

    record(tmp_path, start="upright", max_ticks=400, observers=[look])
    assert max(behind) < 60


def test_what_a_hung_loop_left_is_written_all_the_same(tmp_path):
    saved = threading.Event()

    def hang():
        for _ in range(1000):
            if open_recording(tmp_path).last_tick == 7:
                saved.set()
                return
            saved.wait(0.02)

    record(tmp_path, max_ticks=9, lockstep=False, observers=[at_ticks({7: hang})])
    assert saved.is_set()


@pytest.mark.parametrize(
    "options",
    [
        {"hold_ticks": 1500, "max_ticks": 9000},
        {"rig": "rod", "learner": "paper", "start": "upright", "max_ticks": 1500},
    ],
)
def test_each_file_of_a_long_run_replays_alone(tmp_path, options):
    made = record(tmp_path, part_turns=300, **options)
    assert len(made.paths) >= 5
    total = 0
    for path in made.paths:
        recording = open_recording(path)
        result = replay(recording)
        assert (result.difference, recording.truncation, recording.heading.tick) == (None, None, total)
        total += result.ticks
    assert total == made.run.controller.ticks
    assert (recording.last_weights(total)[0].swing is None) == ("rig" in options)


def test_a_state_that_this_release_cannot_restore_still_opens(tmp_path, upright):
    made = balanced(tmp_path, {}, part_turns=300, max_ticks=500)

    def edit(topic, message):
        if topic == "/upright/snapshot":
            message["state"] = "gA=="

    old = rewrite(made.paths[1], tmp_path / "old.mcap", edit)
    answer = upright("replay", old)
    assert (answer.status, "cannot restore" in answer.err) == (2, True)
    assert upright("export", old, "--json").json["rows"] == 200
    assert upright("replay", old, "--save-policy", tmp_path / "p", "--json").json["policy_tick"] == 500


@pytest.mark.parametrize("room_bytes", [0, 1, 3000])
def test_a_disk_that_is_full_for_a_moment_loses_nothing(tmp_path, room_bytes):
    with failing_disk() as disk:
        made = balanced(tmp_path, {120: lambda: disk.fill(room_bytes), 420: disk.free}, max_ticks=600)
    assert ["No space left" in made.said[0], "again" in made.said[1], len(made.said)] == [True, True, 2]
    result = replay(open_recording(made.path))
    assert (result.difference, result.ticks, result.gaps) == (None, 600, [])


def test_a_disk_that_is_full_for_long_leaves_a_marked_gap(tmp_path, short_backlog, upright):
    with failing_disk() as disk:
        made = balanced(tmp_path, {120: disk.fill, 820: disk.free}, max_ticks=1500)
    answer = upright("replay", made.path, "--json")
    (gap,) = answer.json["gaps"]
    assert (answer.status, answer.json["truncated"], gap["reason"]) == (0, False, "No space left on device")
    assert 300 <= gap["after_tick"] < 820 < gap["tick"] < 900
    recorded = {tick.tick for tick in open_recording(made.path).ticks()}
    assert set(range(1, 1501)) - recorded == set(range(gap["after_tick"] + 1, gap["tick"] + 1))
    assert answer.json["ticks"] == len(recorded)
    assert any("gap" in text for text in made.said)
    assert "No space left" in upright("replay", made.path).out
    upright("export", made.path)
    upright("report", made.path)
    assert all("No space left" in made.path.with_suffix(kind).read_text() for kind in (".csv", ".html"))
    with made.path.open("rb") as file:
        assert sum(1 for _ in make_reader(file, validate_crcs=True).iter_messages("/upright/tick")) == len(
            recorded
        )


@pytest.mark.parametrize("room_bytes", [0, 3000])
def test_a_disk_that_stays_full_is_named_in_the_file(tmp_path, short_backlog, room_bytes):
    with failing_disk() as disk:
        made = balanced(tmp_path, {120: lambda: disk.fill(room_bytes)}, max_ticks=900)
    recording = open_recording(made.path)
    assert recording.truncation == "the disk failed: No space left on device"
    assert (replay(recording).difference, recording.last_tick) == (None, 100)
    assert "may lack the end" in made.said[-1]


def test_a_disk_that_is_full_when_the_next_file_is_due(tmp_path, short_backlog):
    with failing_disk() as disk:
        made = balanced(tmp_path, {280: disk.fill, 720: disk.free}, max_ticks=1000, part_turns=300)
    recordings = [open_recording(path) for path in made.paths]
    assert [(r.truncation, replay(r).difference) for r in recordings] == [(None, None)] * len(recordings)
    assert (len(recordings) >= 3, recordings[-1].last_tick) == (True, 1000)


def test_a_folder_that_cannot_be_written_does_not_stop_the_run(tmp_path):
    said, controller = [], Controller(load_rig("belt").without_physics(), Settings())
    with writer.Recorder(tmp_path / "gone", controller, None, True, said.append):
        pass
    assert "No such file" in said[0]


@pytest.mark.parametrize("lockstep", [False, True])
def test_a_stalled_disk_holds_up_no_tick_and_takes_bounded_memory(
    tmp_path, short_backlog, monkeypatch, lockstep
):
    """The disk flows again only once the loop has got to tick 900, so a loop that waited would never end."""
    waiting = []

    def watch(run):
        def flow():
            thread = next(t for t in threading.enumerate() if t.name == "recorder")._target.__self__
            waiting.append(len(thread.backlog) - writer.MAX_BACKLOG)
            monkeypatch.setattr(writer, "STALL_S", 30)
            monkeypatch.setattr(writer, "MAX_BACKLOG", 10_000)  # this loop is not paced, and outruns any disk
            disk.flowing.set()
            assert thread.wake().wait(30)

        def stall():
            monkeypatch.setattr(writer, "STALL_S", 0)
            disk.flowing.clear()

        return [at_ticks({20: stall, 900: flow})]

    with failing_disk() as disk:
        made = record(
            tmp_path, policy=learned(), start="upright", hold_ticks=1000, lockstep=lockstep, observers=watch
        )
    assert made.run.held and waiting[0] <= 2
    assert "has taken nothing" in made.said[0]
    result = replay(open_recording(made.path))
    assert (result.difference, result.tick) == (None, made.run.controller.ticks)
    assert result.gaps[0].reason == "the disk stalled"


def test_in_real_time_the_loop_never_waits_for_the_disk(tmp_path, monkeypatch):
    main, wait = threading.current_thread(), threading.Event.wait

    def watched(event, timeout=None):
        assert threading.current_thread() is not main
        return wait(event, timeout)

    actions = {1: lambda: monkeypatch.setattr(threading.Event, "wait", watched), 400: monkeypatch.undo}
    assert open_recording(balanced(tmp_path, actions, max_ticks=400, lockstep=False).path).last_tick == 400


def test_a_run_that_ends_inside_a_gap_marks_it(tmp_path, short_backlog):
    with failing_disk() as disk:
        made = balanced(tmp_path, {120: disk.fill, 620: disk.free}, max_ticks=620)
    recording = open_recording(made.path)
    *_, tick, gap = (entry for entry in recording.entries() if isinstance(entry, Tick | Gap))
    assert (gap.after_tick, gap.tick, replay(recording).difference) == (tick.tick, 620, None)
