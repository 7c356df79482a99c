"""One MCAP file, on a disk that may refuse a write at any byte and accept it later."""

import contextlib
import io
import os
from pathlib import Path

import msgspec
from mcap.data_stream import RecordBuilder
from mcap.records import Metadata
from mcap.writer import Writer

from controller.protocol.messages import PERIOD_US
from controller.recording.entries import CUT_RECORD, TOPICS, Entry, Heading, json_schema
from controller.recording.upkeep import check_room

REASON_BYTES = 100


def create(path: Path) -> io.RawIOBase:
    return path.open("xb", buffering=0)


class Spool:
    """The stream that the MCAP writer fills. It keeps its bytes until the disk has taken all of them.

    An unfinished file ends in a cut record, which the next write covers. The room that this holds is
    where the reason goes when the disk is full.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: io.RawIOBase | None = None
        self._saved_bytes = 0
        self._pending = bytearray()

    def write(self, data: bytes) -> None:
        self._pending += data

    def tell(self) -> int:
        return self._saved_bytes + len(self._pending)

    def flush(self) -> None:
        """The MCAP writer cannot survive an error, so only `save` touches the disk."""

    def save(self, last: bool) -> None:
        """Raises OSError, and may then be called again."""
        if not self._pending:
            return
        try:
            check_room(self._path.parent)
            file = self._file = self._file or create(self._path)
            self._put(file, bytes(self._pending) + (b"" if last else _cut_record("")))
        except OSError as error:
            if self._file and self._saved_bytes:
                with contextlib.suppress(OSError):
                    self._put(self._file, _cut_record(error.strerror or str(error)))
                    self._file.truncate()
            raise
        self._saved_bytes, self._pending = self.tell(), bytearray()

    def _put(self, file: io.RawIOBase, data: bytes) -> None:
        file.seek(self._saved_bytes)
        left = memoryview(data)
        while left:
            left = left[file.write(left) :]

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with file:
                os.fsync(file.fileno())


def _cut_record(reason: str) -> bytes:
    builder = RecordBuilder()
    text = reason.encode("ascii", "replace")[:REASON_BYTES].decode().ljust(REASON_BYTES)
    Metadata(CUT_RECORD, {"reason": text}).write(builder)
    return bytes(builder.end())


class Part:
    """A message's time is the start of the run plus the plant's time, also in lockstep."""

    def __init__(self, path: Path, heading: Heading) -> None:
        self._spool = Spool(path)
        self._mcap = Writer(self._spool)  # type: ignore[arg-type]
        self._encode = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item()).encode
        self._start_ns = round(heading.started_unix_s * 1e3) * 10**6
        self._finished = False
        self._mcap.start()
        self._channels = {
            kind: self._mcap.register_channel(topic, "json", self._register_schema(kind))
            for kind, topic in TOPICS.items()
        }
        self.add(heading)
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def _register_schema(self, kind: type[Entry]) -> int:
        schema = json_schema(kind)
        number: int = self._mcap.register_schema(schema["title"], "jsonschema", self._encode(schema))
        return number

    def add(self, entry: Entry) -> None:
        time_ns = self._start_ns + entry.tick * PERIOD_US * 1000
        self._mcap.add_message(self._channels[type(entry)], time_ns, self._encode(entry), time_ns)

    def save(self) -> None:
        """Hand all that was added to the system, as one chunk. Raises OSError, and may be called again."""
        self._mcap.flush()  # type: ignore[no-untyped-call]
        self._spool.save(last=self._finished)

    def finish(self) -> None:
        """Add the index and close. Raises OSError, and may be called again."""
        if not self._finished:
            self.save()
            self._mcap.finish()  # type: ignore[no-untyped-call]
            self._finished = True
        self.save()
        self.close()

    def close(self) -> None:
        self._spool.close()
