"""Writes the events of Chrome's trace format, one at a time. Times are microseconds since 1970."""

import math
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, timezone
from itertools import count

from hybridlog._runs.files.fast_json import encode
from hybridlog._runs.stream.record_text import value_text
from hybridlog._runs.text.escaping import escape_controls
from hybridlog._runs.text.notes import Notes

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=timezone.utc), timedelta(microseconds=1)
_LATEST = 2**63 // 1000  # Perfetto counts nanoseconds in 64 bits
_EXACT = 2**53  # a browser rounds a larger integer

Details = Mapping[str, object]
Span = tuple[int, int]


def microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _TICK


class TraceFile:
    def __init__(self, write: Callable[[bytes], object], notes: Notes) -> None:
        self.notes = notes
        self.is_empty = True
        # For processes and tracks. Real ids recur, in a restart and on other hosts.
        self.ids = count(1)
        self._write = write
        write(b'{"traceEvents":[')

    def add(self, event: Details) -> None:
        self._write((b"\n" if self.is_empty else b",\n") + encode(event))
        self.is_empty = False

    def end(self) -> None:
        self._write(b"\n]}\n")


class TraceProcess:
    """It shows only once one of its tracks has an event."""

    def __init__(self, file: TraceFile, name: str) -> None:
        self.file, self.id = file, next(file.ids)
        self._name: str | None = name

    def announce(self) -> None:
        if self._name is not None:
            name = {"name": escape_controls(self._name)}
            self.file.add({"ph": "M", "name": "process_name", "pid": self.id, "args": name})
            self._name = None


class Track:
    """Two spans of one track must lie apart, or one within the other."""

    def __init__(self, process: TraceProcess, name: str) -> None:
        self._process, self._file = process, process.file
        self._ids = {"pid": process.id, "tid": next(process.file.ids)}
        self._name: str | None = name

    def span(self, kind: str, name: str, began: int, ended: int, details: Details) -> None:
        self._add({"ph": "X", "dur": ended - began}, kind, name, began, ended, details)

    def instant(self, kind: str, name: str, time: int, details: Details) -> None:
        self._add({"ph": "i", "s": "t"}, kind, name, time, time, details)

    def _add(
        self, shape: Details, kind: str, name: str, began: int, ended: int, details: Details
    ) -> None:
        if began < 0 or ended > _LATEST:
            self._file.notes.add("the trace leaves out what is dated before 1970 or after 2262")
            return
        if self._name is not None:
            self._process.announce()
            own = {"name": escape_controls(self._name)}
            self._file.add({"ph": "M", "name": "thread_name", **self._ids, "args": own})
            self._name = None
        args = {_text(key): _plain(value) for key, value in details.items()}
        self._file.add(
            {"name": _text(name), "cat": kind, "ts": began, **shape, **self._ids, "args": args}
        )


class Row:
    """A track whose spans follow one another. Each is cut to the `period`."""

    def __init__(self, process: TraceProcess, kind: str, period: Span) -> None:
        self.kind = kind
        self._track = Track(process, f"{kind}s")
        self._reached, self._until = period

    def draw(self, name: str, began: int, ended: int, details: Details) -> None:
        start, end = max(began, self._reached), min(ended, self._until)
        if start < end or start == end == began == ended:
            self._track.span(self.kind, name, start, end, details)
            self._reached = end


def _text(text: str) -> str:
    return text if text.isprintable() else escape_controls(text)


def _plain(value: object) -> object:
    """Perfetto would drop a null or an empty list, and make a row of each element of another."""
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int) and abs(value) <= _EXACT:
        return value
    return _text(value_text(value))
