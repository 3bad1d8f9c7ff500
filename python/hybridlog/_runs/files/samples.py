"""Reads one process's lines of `rank<N>.samples`, as docs/run-files.md describes them."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from hybridlog._runs.files import fast_json
from hybridlog._runs.files.file_bytes import FileBytes
from hybridlog._runs.text.notes import Notes

PERIOD = 0.05  # seconds from one instant to the next
FIRST_CODE_POINT = 256
_VERSION = 1
_LARGEST = 16 << 20  # a rank writes at most 5 MB to a file
_LATEST_INSTANT = 10**11
_NUMBER = re.compile(rb"(\d{1,11}),")
_DEFINITION = re.compile(rb"(\d{1,5}),(.*)")


class Line(NamedTuple):
    at: int  # the instant of the first sample
    samples: str
    keys: dict[str, Any]

    @property
    def counts_optimizer(self) -> bool:
        return "steps" not in self.keys


class SampleFile:
    """A day has 17,000 lines, so only those that are asked for are looked at."""

    def __init__(self, path: Path, process_id: str, notes: Notes) -> None:
        self._path, self._notes = path, notes
        file = FileBytes(path)
        self._data = data = file.read(0, _LARGEST)
        if file.error:
            notes.add(f"cannot read all of {path}: {file.error}")
        own = f'{{"id":"{process_id}",'.encode()
        self._with_samples = own + b'"at":'
        self._first = self._last = -1
        self.definitions: dict[int, bytes] = {}  # JSON by key
        at = data.find(with_version := own + b'"version":')
        version = self.decode(self._line_at(at)).get("version", _VERSION) if at >= 0 else _VERSION
        if version != _VERSION:
            notes.add(f"{path}: skipped, as its version is {version!r:.20}. Upgrade hybridlog.")
            return
        began = 0
        for at in _places_after(b"\n" + own + b'"key":', data):
            if match := _DEFINITION.match(data, at):
                if match[1] == b"1":  # keys start anew in a file that was emptied, or joined
                    began = max(data.rfind(with_version, 0, at), 0)
                    self.definitions.clear()
                self.definitions[int(match[1])] = b"{" + match[2]
        if data.find(self._with_samples, 0, began) >= 0:
            self.note_damage()
        self._first = data.find(self._with_samples, began)
        self._last = data.rfind(self._with_samples, began)

    def note_damage(self) -> None:
        self._notes.add(f"{self._path}: skipped samples that are damaged")

    def decode(self, text: bytes) -> dict[str, Any]:
        """Empty if it is damaged."""
        try:
            return dict(fast_json.decode(text))
        except (fast_json.DecodeError, RecursionError, TypeError, ValueError):
            self.note_damage()
            return {}

    def lines(self, start: int = 0, end: int = _LATEST_INSTANT) -> Iterator[Line]:
        """Those that may have samples of the instants from `start` to `end`."""
        if self._first < 0:
            if self._data and b'{"id":"' not in self._data:
                self.note_damage()
            return
        offsets = range(self._first, self._last + 1)
        later = self._first + bisect_right(offsets, start, key=self._next_instant)
        before = self._data.rfind(self._with_samples, 0, later - 1 + len(self._with_samples))
        for line in self._lines_from(max(before, self._first)):
            if line.at >= end:
                return
            yield line

    def last_lines(self, count: int) -> Iterator[Line]:
        at = self._last
        for _ in range(count - 1):
            at = max(self._data.rfind(self._with_samples, 0, max(at, 0)), self._first)
        return self._lines_from(at) if at >= 0 else iter(())

    def steps_in(self, line: Line) -> list[tuple[int, float]]:
        """Each one's number and time."""
        changes = self._numbers(line, "optimizer_steps" if line.counts_optimizer else "steps")
        times = (milliseconds / 1000 for milliseconds in accumulate(changes[1::2]))
        latest = (line.at + len(line.samples)) * PERIOD + 60
        steps = zip(accumulate(changes[::2]), times, strict=False)
        return [(number, time) for number, time in steps if 0 < time < latest]

    def groups_in(self, line: Line) -> list[tuple[int, int]]:
        """Each process group's number, and how often it was found to be in use."""
        numbers = self._numbers(line, "groups")
        return list(zip(numbers[::2], numbers[1::2], strict=False))

    def _numbers(self, line: Line, key: str) -> list[int]:
        numbers = line.keys.get(key, [])
        if isinstance(numbers, list) and all(map(_is_integer, numbers)):
            return numbers
        self.note_damage()
        return []

    def _next_instant(self, offset: int) -> int:
        at = self._data.find(self._with_samples, offset) + len(self._with_samples)
        return int(match[1]) if (match := _NUMBER.match(self._data, at)) else 0

    def _line_at(self, offset: int) -> bytes:
        end = self._data.find(b"\n", offset)
        return self._data[offset : None if end < 0 else end]

    def _lines_from(self, offset: int) -> Iterator[Line]:
        while offset <= self._last:
            text = self._line_at(offset)
            offset += len(text) + 1
            if text.startswith(self._with_samples):
                keys = self.decode(text)
                at, samples = keys.get("at"), keys.get("samples")
                if type(at) is int and 0 <= at < _LATEST_INSTANT and isinstance(samples, str):
                    yield Line(at, samples, keys)
                else:
                    self.note_damage()
            elif text.strip() and not text.startswith(b'{"id":"'):
                self.note_damage()


def _places_after(text: bytes, data: bytes) -> Iterator[int]:
    at = 0
    while (found := data.find(text, at)) >= 0:
        yield (at := found + len(text))


def _is_integer(value: object) -> bool:
    return type(value) is int and abs(value) <= 2**63


def sample_paths(folder: Path, rank: int) -> list[Path]:
    """The older first."""
    choices = (
        (folder / f"rank{rank}.samples{part}{packed}" for packed in ("", ".gz"))
        for part in (".1", "")
    )
    return [path for paths in choices if (path := next(filter(os.path.isfile, paths), None))]
