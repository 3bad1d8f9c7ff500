"""Turns lines into records, and notes the lines that are none.

A record is a dict with a `message` that is a string and a `time` in the writer's own spelling.
Any other key may be absent or hold any type.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timezone
from itertools import compress
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from hybridlog._runs.files.fast_json import DecodeError, decode
from hybridlog._runs.files.lines import LineReader
from hybridlog._runs.text.notes import InputError

Record = dict[str, Any]

MOST_RANKS = 1 << 18  # the readers list each rank, even one with no file
# A key that no line has. `rank_fields` puts there the process's values that fields have replaced.
SHADOWED = "\0shadowed"
_TIME_WIDTH = len("2026-03-01T09:30:00.123456+00:00")
_RECORD_START = b'{"time"'
# How the writer begins a line, for looking at a time without parsing the rest.
LEADING_TIME = rb'\{"time": ?"([-\d]{10}T[:\d]{8}\.\d{6}\+00:00)"'
_LONG_LINE_BYTES = 1024
# A small gzip can hold so many bad lines that to skip them would take hours.
_MOST_SKIPPED, _MOST_SKIPPED_A_RECORD = 100_000, 10
_time_of = itemgetter("time")
_message_of = itemgetter("message")


class Batch(NamedTuple):
    records: list[Record]
    times: list[datetime]

    def only(self, taken: Iterable[object]) -> "Batch":
        """The records for which `taken` is true."""
        taken = list(taken)
        return Batch(list(compress(self.records, taken)), list(compress(self.times, taken)))


class _NoRecord(Exception):
    """The text says what the line is instead."""


def integer(record: Record, key: str, default: int = 0) -> int:
    """Also takes `7.0` and `"7"`, which is what a pass through a data frame leaves."""
    value = record.get(key)
    if type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return default


def own_value(record: Record, key: str, default: int = 0) -> int:
    """The process's `rank`, `local_rank` or `world_size`, though a field may have that name."""
    shadowed = record.get(SHADOWED)
    is_shadowed = isinstance(shadowed, dict) and key in shadowed
    return integer(record[SHADOWED] if is_shadowed else record, key, default)


def rank_of(record: Record) -> int:
    rank = own_value(record, "rank")
    return rank if 0 <= rank < MOST_RANKS else 0


def writer_of(record: Record) -> tuple[str, int]:
    return str(record.get("host", "?")), integer(record, "pid")


def world_size_of(record: Record) -> int:
    size = own_value(record, "world_size")
    return size if 1 <= size <= MOST_RANKS else 1


def check_size_of_job(event: Record, path: Path) -> None:
    """Only an event is sure to have the process's own values, and not fields."""
    for key, most in (("world_size", MOST_RANKS), ("rank", MOST_RANKS - 1)):
        if integer(event, key) > most:
            raise too_many_ranks(path, f"its {key} is {str(event[key])[:30]}")


def too_many_ranks(path: Path, reason: str) -> InputError:
    return InputError(
        f"cannot read {path}: {reason}, and a job may have {MOST_RANKS:,} ranks at most"
    )


def event_of(record: Record) -> Record | None:
    """The keys of an event; None for an ordinary record."""
    keys = record.get("hybridlog")
    return keys if isinstance(keys, dict) and record.get("logger") == "hybridlog" else None


def call_site(record: Record) -> str:
    """`kernels.cpp:88`."""
    return f"{str(record.get('file', '?')).rpartition('/')[2]}:{integer(record, 'line')}"


class RecordReader:
    """Reads one file. While it is `growing`, a last line with no end is left for later."""

    def __init__(self, lines: LineReader, *, growing: bool = False) -> None:
        self.lines = lines
        self._growing = growing
        self._finished = False
        self._may_skip = _MOST_SKIPPED

    def read(self, size: int = 1 << 16) -> Batch | None:
        """The records in about `size` bytes, at least one; None at the end of the file."""
        return read[0] if (read := self.read_with_lines(size)) else None

    def read_with_lines(self, size: int = 1 << 16) -> tuple[Batch, list[bytes]] | None:
        """The lines are quicker to search than their records."""
        while not self._finished:
            if lines := self.lines.read(size):
                first_number = self.lines.number - len(lines) + 1
                batch = _parse_clean(lines) or self._parse_each(lines, first_number)
            else:
                self._finished = True
                lines = [self.lines.rest] if self.lines.rest and not self._growing else []
                batch = self._parse_each(lines, self.lines.number + 1)
            if batch.records:
                self._may_skip += _MOST_SKIPPED_A_RECORD * len(batch.records)
                return batch, lines
        return None

    def time_of_long_next_line(self) -> datetime | None:
        """From its start, which the last read took in."""
        rest = self.lines.rest
        if len(rest) > _LONG_LINE_BYTES and (match := re.match(LEADING_TIME, rest)):
            with suppress(ValueError):
                return datetime.fromisoformat(match[1].decode())
        return None

    def _parse_each(self, lines: list[bytes], first_number: int) -> Batch:
        batch = Batch([], [])
        # A lone carriage return ends a line too, such as a progress bar's.
        parts = ((n, part) for n, text in enumerate(lines, first_number) for part in _parts(text))
        for number, line in parts:
            try:
                record, time = _parse(line)
            except _NoRecord as reason:
                found = _parse_tail(line)
                if found is None:
                    self._skip(number, str(reason))
                    continue
                self.lines.note_skipped(number, "cut short by the next record")
                record, time = found
            batch.records.append(record)
            batch.times.append(time)
        return batch

    def _skip(self, number: int, reason: str) -> None:
        self.lines.note_skipped(number, reason)
        self._may_skip -= 1
        if self._may_skip < 0:
            raise InputError(
                f"cannot read {self.lines.path}: over {_MOST_SKIPPED:,} of its lines, and over "
                f"{_MOST_SKIPPED_A_RECORD} for each record, are no records (the last is {reason})"
            )


def _parts(line: bytes) -> list[bytes]:
    return [part for part in line.split(b"\r") if part] or [b""]


def _parse_clean(lines: list[bytes]) -> Batch | None:
    """Parses lines that are all as the writer left them, with no loop in Python."""
    try:
        records = list(map(decode, lines))
        stamps = list(map(_time_of, records))
        times = list(map(datetime.fromisoformat, stamps))
        "".join(map(_message_of, records))  # raises unless each is a string
    except (DecodeError, ValueError, TypeError, KeyError, RecursionError):
        return None
    joined, count = "".join(stamps), len(stamps)
    is_utc = joined[10::_TIME_WIDTH] == "T" * count and joined.count("+00:00") == count
    return Batch(records, times) if is_utc and len(joined) == _TIME_WIDTH * count else None


def _parse(line: bytes) -> tuple[Record, datetime]:
    record = _load(line.strip())
    if not isinstance(record, dict) or not isinstance(record.get("message"), str):
        raise _NoRecord('JSON with no "message"')
    try:
        time = datetime.fromisoformat(record["time"].replace("Z", "+00:00"))
        time = time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
    except (KeyError, AttributeError, ValueError, OverflowError):
        raise _NoRecord('JSON with no "time" in ISO 8601') from None
    record["time"] = time.isoformat(timespec="microseconds")
    return record, time


def _load(line: bytes) -> object:
    if not line:
        raise _NoRecord("blank")
    with suppress(DecodeError, ValueError, RecursionError):
        return decode(line)
    try:
        # This takes more: a lone surrogate, and a bare NaN, which the writer would have quoted.
        return json.loads(line.decode("utf-8-sig"), parse_constant=str)
    except RecursionError:
        raise _NoRecord("nested too deep") from None
    except ValueError as error:
        if line.startswith(b"{") and not line.endswith(b"}"):
            raise _NoRecord("cut short") from None
        if isinstance(error, UnicodeDecodeError):
            raise _NoRecord("not UTF-8; save the file as UTF-8") from None
        raise _NoRecord("not JSON") from None


def _parse_tail(line: bytes) -> tuple[Record, datetime] | None:
    """Finds the record that a later process appended to a line which had been cut."""
    if (start := line.rfind(_RECORD_START)) > 0:
        with suppress(_NoRecord):
            return _parse(line[start:])
    return None
