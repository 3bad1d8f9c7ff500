"""Reads one process's lines of `rank<N>.samples`, as docs/run-files.md describes them."""

import os
import re
from bisect import bisect_left, bisect_right
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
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
_AT = re.compile(rb'"at":(\d{1,11}),')
_DEFINITION = re.compile(rb'\{"id":"\w+","key":(\d{1,5}),(.*)', re.DOTALL)


class Line(NamedTuple):
    at: int  # the instant of the first sample
    samples: str
    steps: list[tuple[int, float]]  # each one's number, and when it began
    counts_optimizer: bool


class SampleFile:
    """A line is parsed only when it is asked for, since a day has 17,000."""

    def __init__(self, path: Path, process_id: str, notes: Notes) -> None:
        self._path, self._notes = path, notes
        file = FileBytes(path)
        lines = file.read(0, _LARGEST).removeprefix(BOM_UTF8).split(b"\n")
        if file.error:
            notes.add(f"cannot read all of {path}: {file.error}")
        own = f'{{"id":"{process_id}",'.encode()
        with_samples = own + b'"at":'
        self._lines = [line for line in lines if line.startswith(with_samples)]
        self.definitions: dict[int, bytes] = {}  # JSON by key
        for line in [line for line in lines if not line.startswith(with_samples)]:
            if not line.startswith(own):
                if line.strip() and not line.startswith(b'{"id":"'):
                    self.note_damage()
            elif match := _DEFINITION.match(line):
                self.definitions[int(match[1])] = b"{" + match[2]
            elif (version := self.decode(line).get("version", _VERSION)) != _VERSION:
                notes.add(f"{path}: skipped, as its version is {version!r:.20}. Upgrade hybridlog.")
                self._lines = []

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
        first = max(bisect_right(self._lines, start, key=_instant_of) - 1, 0)
        return self._parsed(self._lines[first : bisect_left(self._lines, end, key=_instant_of)])

    def last_lines(self, count: int) -> Iterator[Line]:
        return self._parsed(self._lines[-count:])

    def _parsed(self, lines: Iterable[bytes]) -> Iterator[Line]:
        for keys in map(self.decode, lines):
            at, samples = keys.get("at"), keys.get("samples")
            changes = keys.get("steps", keys.get("optimizer_steps", []))
            is_whole = isinstance(changes, list) and all(map(_is_integer, changes))
            if not (is_whole and type(at) is int and 0 <= at < _LATEST_INSTANT):
                self.note_damage()
            elif isinstance(samples, str):
                times = (milliseconds / 1000 for milliseconds in accumulate(changes[1::2]))
                steps = zip(accumulate(changes[::2]), times, strict=False)
                latest = (at + len(samples)) * PERIOD + 60
                steps_in_time = [step for step in steps if 0 < step[1] < latest]
                yield Line(at, samples, steps_in_time, "steps" not in keys)
            else:
                self.note_damage()


def _is_integer(value: object) -> bool:
    return type(value) is int and abs(value) <= 2**63


def _instant_of(line: bytes) -> int:
    return int(match[1]) if (match := _AT.search(line, 0, 80)) else 0


def sample_paths(folder: Path, rank: int) -> list[Path]:
    """The older first."""
    choices = (
        (folder / f"rank{rank}.samples{part}{packed}" for packed in ("", ".gz"))
        for part in (".1", "")
    )
    return [path for paths in choices if (path := next(filter(os.path.isfile, paths), None))]
