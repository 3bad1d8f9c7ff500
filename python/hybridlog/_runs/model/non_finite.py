"""Finds the record in which a value stopped being finite, in its fields or in its message.

Most files have no NaN and no infinity, so nothing is kept of the finite values. Once a name is seen
with a value that is not finite, the file is searched again for a finite one of that name.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, filterfalse
from typing import Literal

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.fast_json import DecodeError, decode
from hybridlog._runs.files.lines import LineReader, Position
from hybridlog._runs.files.records import Record, writer_of
from hybridlog._runs.model.processes import Nan, Process
from hybridlog._runs.stream.entries import level_of
from hybridlog._runs.stream.record_text import STANDARD_KEYS
from hybridlog._runs.text.notes import Notes

_Kind = Literal["finite", "nan", "infinity"]

# Two patterns are far quicker than one with a choice, since each begins with a literal.
_NAN, _INFINITY = re.compile(rb"nans?\b"), re.compile(rb"inf(?!o)(?:inity|s)?\b")
_KINDS: dict[str, _Kind] = {"nan": "nan", "inf": "infinity", "infinity": "infinity"}
_NUMBER = r"[-+]?(?:nan|inf(?:inity)?|\.?\d[\d.]*(?:e[-+]?\d+)?)(?![\w/-])"
_ONLY_NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_QUALIFIER = r"(?:train(?:ing)?|val(?:id(?:ation)?)?|eval|test|best|min|max|grad(?:ient)?|lm) "
_NAME = rf"(?<![\w/.@-])(?P<name>(?:{_QUALIFIER}){{0,2}}[a-z][\w/.@-]{{0,60}})"
# `loss: 1`, `loss=tensor(1.)`, `'loss': 1`, `('loss', (1, 1))`, `loss is 1` and `loss 1`.
_NAMED_VALUE = re.compile(
    rf"{_NAME}(?:['\"]?[ ]?[:=]|['\"],|[ ](?:is|was|became|went)[ ]|[ ])"
    rf"[ ]{{0,20}}(?:[\w.]{{1,20}}\()?[(\['\"]{{0,3}}(?P<value>{_NUMBER})",
    re.IGNORECASE,
)
_ANY = r"(?P<value>nan|inf(?:inity)?)s?(?:(?: or | and |/)(?:nan|inf)s?)?(?: values?)?"
_FOUND = "(?:found|detected|encountered|got)"
_ARTICLE = "(?:(?:the|local|global) )*"
_ANNOUNCEMENTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b{_FOUND} (?:an? )?{_ANY} in {_ARTICLE}{_NAME}",
        rf"\b{_ANY} (?:(?:was|were) )?{_FOUND} in {_ARTICLE}{_NAME}",
        rf"{_NAME} (?:contains?|became|went) {_ANY}\b",
        rf"\b{_ANY} (?P<name>loss|grad(?:ient)?s?)\b",
        rf"\b(?P<name>loss|grad(?:ient)?s?(?:[ _]norm)?) (?:is|are|was) {_ANY}\b",
    )
]
_DENIAL = re.compile(r"\b(?:no|not|if|whether|without)\b[^.,;:|]*$|\b0 $", re.IGNORECASE)
_NO_NAMES = frozenset(("a", "and", "for", "in", "is", "no", "of", "on", "or", "the", "to", "with"))
# No program logs this as a placeholder, so it counts even as NaN from the first step on.
_THE_LOSS = re.compile(r"((train(ing)?|total|lm)[ _/.])?loss([_/.]train)?", re.IGNORECASE)
# `iter 7`, `step=7` and `Step 7/100`.
_STEP = re.compile(
    r"\b(?:(?:global_)?step|iter(?:ation)?)[ :=\[]{1,12}(\d{1,18})(?!\w|[.,]\d)", re.I
)
_LONGEST_MESSAGE, _DEEPEST, _MOST_NAMES, _MOST_REREADINGS = 4096, 8, 4096, 16


def may_have_non_finite(lines: bytes) -> bool:
    lowered = lines.lower()
    return bool(_NAN.search(lowered) or _INFINITY.search(lowered))


@dataclass(slots=True)
class _Watched:
    """A name under which a process has logged a value that is not finite."""

    offset: int  # how far the file has been searched for a finite one
    index: int = 0  # and how far the batch that begins there
    was_finite: bool = False


class NonFiniteFinder:
    """Sets `first_nan` of the processes in one file, whose positions begin at `base`."""

    def __init__(self, file: RunFile, base: int, earlier: "NonFiniteFinder | None") -> None:
        """`earlier` has read the part of a rotated file that comes before this one."""
        self._file, self._base, self._earlier = file, base, earlier
        self._watched: dict[tuple[Process, str], _Watched] = {}
        self._bytes_reread = 0
        self._records: Sequence[Record] = ()
        self._lines: list[bytes] | None = None
        self._span = range(-1, -1)

    def begin_batch(self, records: Sequence[Record], lines: list[bytes], span: range) -> None:
        """`span` has the batch's offsets in the file."""
        for (process, name), watched in self._watched.items():
            if watched.offset == self._span.start:
                self._was_finite(process, name, len(self._records))
                watched.offset, watched.index = self._span.stop, 0
        self._records, self._span = records, span
        self._lines = lines if len(lines) == len(records) else None

    def end_file(self, size: int) -> None:
        self.begin_batch((), [], range(size, size))
        if self._earlier and self._earlier._earlier:  # the search goes back through three parts
            self._earlier._earlier._earlier = None

    def take(self, process: Process, index: int, time: datetime) -> None:
        """Looks at the batch's record with that index, which the process has just taken."""
        known, record = process.first_nan, self._records[index]
        if known and not known.is_infinity:
            return
        if self._lines and not may_have_non_finite(self._lines[index]):
            return
        in_message = may_have_non_finite(record["message"].encode(errors="replace"))
        values = _values_in(record, with_message=in_message)
        odd: list[tuple[str, _Kind]] = [one for one in values.items() if one[1] != "finite"]
        if known:
            # Loss scaling overflows now and then, which must not hide a NaN that comes later.
            odd = [(name, kind) for name, kind in odd if kind == "nan"]
            if not (odd and self._was_finite(process, known.name, index)):
                return
        found = [
            (name, kind)
            for name, kind in odd
            if (kind == "nan" and _THE_LOSS.fullmatch(name))
            or self._was_finite(process, name, index)
        ]
        if in_message and not (found or known):
            found = list(_announced(record))
        if found:
            name, kind = max(found, key=lambda one: one[1] == "nan")
            step = _step_named_in(record) if process.step is None else process.step
            process.first_nan = Nan(name, time, step, kind == "infinity")
            self._watched[process, name] = _Watched(self._span.start, index + 1)

    def _was_finite(self, process: Process, name: str, index: int) -> bool:
        """Whether the process gave it a finite value before the batch's record with that index."""
        if (watched := self._watched.get((process, name))) is None:
            if len(self._watched) >= _MOST_NAMES:
                return False
            start = max(process.clock.lines[0] - self._base, 0)
            watched = _Watched(min(start, self._span.start), max(start - self._span.start, 0))
            self._watched[process, name] = watched
            if self._earlier and process.clock.lines[0] < self._base:
                watched.was_finite = self._earlier._was_finite(process, name, 0)
        if not watched.was_finite and (watched.index < index or watched.offset < self._span.start):
            earlier = chain(
                reversed(self._records[watched.index : index]), self._reread(watched.offset, name)
            )
            watched.was_finite = any(_is_finite_in(one, name, process) for one in earlier)
        watched.offset, watched.index = self._span.start, index + 1
        return watched.was_finite

    def _reread(self, start: int, name: str) -> Iterator[Record]:
        """The records that may have the name, from `start` up to this batch."""
        end = self._span.start
        word = max(re.findall(r"[a-zA-Z0-9_]+", name), key=len, default="").encode()
        reader = LineReader(self._file.path, Notes(), self._file.inode, Position(start))
        while (left := end - reader.offset - len(reader.rest)) > 0:
            size = min(left, 1 << 18)
            self._bytes_reread += size
            if self._bytes_reread > _MOST_REREADINGS * end or not (lines := reader.read(size)):
                return
            for line in (line for line in lines if word in line):
                with suppress(DecodeError, ValueError, RecursionError):
                    if isinstance(record := decode(line), dict):
                        yield record


def _is_finite_in(record: Record, name: str, process: Process) -> bool:
    if writer_of(record) != (process.host, process.pid) or "hybridlog" in record:
        return False
    # In a container, an earlier attempt may have had the same pid.
    began, _ = process.clock.written_between(process.last_seen)
    if str(record.get("time")) < began.isoformat():
        return False
    return _values_in(record, with_message=name in str(record.get("message"))).get(name) == "finite"


def _step_named_in(record: Record) -> int | None:
    match = _STEP.search(record["message"][:_LONGEST_MESSAGE])
    return int(match[1]) if match else None


def _values_in(record: Record, *, with_message: bool) -> dict[str, _Kind]:
    values: dict[str, _Kind] = {}
    if with_message:
        for match in _NAMED_VALUE.finditer(str(record.get("message"))[:_LONGEST_MESSAGE]):
            if match["name"].lower() not in _NO_NAMES:
                values.setdefault(match["name"], _kind_of(match["value"]))
    for key in filterfalse(STANDARD_KEYS.__contains__, record):
        _add_field(values, key, record[key], 0)
    return values


def _add_field(values: dict[str, _Kind], name: str, value: object, depth: int) -> None:
    """A list is finite if all its numbers are."""
    if isinstance(value, int | float):
        values.setdefault(name[:200], "finite")
    elif isinstance(value, str):
        name, number = name[:200], value[:100].strip()
        if _ONLY_NUMBER.fullmatch(number) and values.get(name, "finite") == "finite":
            values[name] = _kind_of(number)
    elif isinstance(value, dict) and depth < _DEEPEST:
        for key, inner in value.items():
            _add_field(values, f"{name}.{key}", inner, depth + 1)
    elif isinstance(value, list) and depth < _DEEPEST:
        for inner in value:
            _add_field(values, name, inner, depth + 1)


def _kind_of(number: str) -> _Kind:
    return _KINDS.get(number.lstrip("+-").lower(), "finite")


def _announced(record: Record) -> Iterator[tuple[str, _Kind]]:
    """What a warning or a print says is not finite. It need not have been logged before."""
    message = record["message"][:_LONGEST_MESSAGE]
    may_warn = level_of(record) >= logging.WARNING or record.get("logger") == "stdout"
    for pattern in _ANNOUNCEMENTS if may_warn else ():
        match = pattern.search(message)
        if match and not _DENIAL.search(message[: match.start()]):
            yield match["name"].rstrip("."), _kind_of(match["value"])
