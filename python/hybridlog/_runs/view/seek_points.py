"""Finds where in a run's files a time lies, from a few looks at each, most of them near its end."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import accumulate, pairwise
from typing import NamedTuple

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.lines import BytesAt, Place
from hybridlog._runs.files.records import LEADING_TIME, RecordReader
from hybridlog._runs.stream.entries import without_evidence
from hybridlog._runs.stream.merge import DISORDER
from hybridlog._runs.text.notes import Notes
from hybridlog._runs.view.times import EARLIEST, shifted

Source = tuple[RunFile, RecordReader]

# A run that is smaller is read whole, which takes no time and asks for no order in its files.
_SMALL_RUN_BYTES = 4 << 20
_LOOK_BYTES = 4096
_GZIP_STRIDE = 64 << 10
# In a flood, a line is late by no more than the merge can put right.
_MOST_DISORDER_BYTES = 20 << 20
_TIME = re.compile(b"\n" + LEADING_TIME)


class _Mark(NamedTuple):
    """The start of a line, and the latest time in the lines just before it."""

    time: datetime
    offset: int


class _Marks(NamedTuple):
    marks: list[_Mark]  # in the order of the file and of time
    size: int  # inflated
    is_ordered: bool = True


class SeekPoints:
    def __init__(self, files: Sequence[RunFile], *, growing: bool, seeks: bool = True) -> None:
        """Without `seeks` it takes no look, and its readers begin at the start."""
        self._growing = growing
        # Gzip packs these lines about twentyfold.
        size = sum(file.size * (20 if file.path.suffix == ".gz" else 1) for file in files)
        look = _marks_of if seeks and size > _SMALL_RUN_BYTES else _no_marks
        self._files = {file: look(file) for file in files}

    @property
    def is_ordered(self) -> bool:
        """False if time was seen to go back in a file, as in several that were joined."""
        return all(found.is_ordered for found in self._files.values())

    def profile(self) -> "Profile":
        return Profile(list(self._files.values()))

    def sources(self, since: datetime, notes: Notes) -> list[Source]:
        """Readers that begin shortly before `since`."""
        histories = sum(file.is_history for file in self._files)
        sources = []
        for file, (marks, size, _) in self._files.items():
            mark = _mark_before(since, marks, _MOST_DISORDER_BYTES // len(self._files))
            if file.is_history:
                sources.append((file, file.reader(notes, histories)))
            elif mark is None:
                sources.append((file, self._reader(file, 0, notes)))
            elif mark.offset < size or self._growing:
                rest = replace(
                    file, first_time=mark.time, size=file.size * (size - mark.offset) // size
                )
                sources.append((rest, self._reader(file, mark.offset, notes)))
        return sources

    def last_time(self) -> datetime:
        """Of the records that `view` shows."""
        return max(map(self._last_time_in, self._files))

    def _last_time_in(self, file: RunFile) -> datetime:
        marks, size, _ = self._files[file]
        offsets = [mark.offset for mark in marks if mark.offset <= size - _LOOK_BYTES]
        for offset in (*offsets[::-2], 0):
            reader = self._reader(file, offset, Notes()) if offset else file.reader(Notes())
            times = (without_evidence(batch).times for batch in iter(reader.read, None))
            if last := max(map(max, filter(None, times)), default=None):
                return last
        return file.first_time

    def _reader(self, file: RunFile, offset: int, notes: Notes) -> RecordReader:
        place = Place(offset, counted_from=offset)
        return RecordReader(file.path, file.inode, notes, resume_at=place, growing=self._growing)


class Profile:
    """About how many bytes of the run come after each time."""

    def __init__(self, files: Sequence[_Marks]) -> None:
        stretches = sorted(
            (mark.time, following.offset - mark.offset)
            for found in files
            for mark, following in pairwise(found.marks)
        )
        self.total = sum(found.size for found in files)
        self._unmarked = self.total - sum(size for _, size in stretches)
        self._times = [time for time, _ in stretches]
        self._before = [0, *accumulate(size for _, size in stretches)]

    def bytes_after(self, time: datetime) -> int:
        return self._before[-1] - self._before[bisect_left(self._times, time)]

    def bytes_to_read(self, since: datetime) -> int:
        return self.bytes_after(since) + self._unmarked

    def time_before(self, size: int) -> datetime:
        """The latest time that has `size` bytes after it."""
        index = bisect_right(self._before, self._before[-1] - max(size, 1))
        return self._times[index - 1] if index else EARLIEST


def _mark_before(since: datetime, marks: list[_Mark], spare_bytes: int) -> _Mark | None:
    """The last mark that is safely before `since`, by time or else by bytes."""
    passed = [mark for mark in marks if mark.time < since]
    settled = shifted(since, -DISORDER)
    safe = (
        m for m in passed[::-1] if m.time < settled or passed[-1].offset - m.offset > spare_bytes
    )
    mark = next(safe, None)
    return mark if mark and mark.offset else None


def _no_marks(file: RunFile) -> _Marks:
    return _Marks([], file.size)


def _marks_of(file: RunFile) -> _Marks:
    if file.is_history:
        return _no_marks(file)
    text = BytesAt(file.path, file.inode)
    try:
        marks, size = _look_through(text) if text.is_gzip else _look_back(text, file.size)
    except OSError:
        return _no_marks(file)  # its reader says why
    if text.gzip_error or not marks:
        return _Marks([], size)
    marks.insert(0, _Mark(file.first_time, 0))
    latest = list(accumulate((mark.time for mark in marks), max))
    if any(time - mark.time > DISORDER for time, mark in zip(latest, marks, strict=True)):
        return _Marks([], size, is_ordered=False)
    return _Marks(
        [_Mark(time, mark.offset) for time, mark in zip(latest, marks, strict=True)], size
    )


def _distances(size: int) -> Iterator[int]:
    """From the end. They grow by a quarter, so that little more is read than is needed."""
    distance = 0
    while distance < size:
        yield distance
        distance += max(distance // 4, _LOOK_BYTES)


def _look_back(text: BytesAt, size: int) -> tuple[list[_Mark], int]:
    starts = (size - _LOOK_BYTES - away for away in _distances(size - _LOOK_BYTES))
    marks = (_mark_in(text.read(start, _LOOK_BYTES), start) for start in starts)
    return list(filter(None, marks))[::-1], size


def _look_through(text: BytesAt) -> tuple[list[_Mark], int]:
    """A gzipped file has to be inflated from its start, but need not be parsed."""
    marks: list[_Mark] = []
    size = 0
    while data := text.read(size, _GZIP_STRIDE):
        size += len(data)
        look = data[-_LOOK_BYTES:]
        if mark := _mark_in(look, size - len(look)):
            marks.append(mark)
        if len(marks) > 64:
            del marks[1:32:2]
    return marks, size


def _mark_in(data: bytes, start: int) -> _Mark | None:
    """None where the lines are very long, or not spelled as the writer spells them."""
    stamp = max(_TIME.findall(data), default=b"")
    try:
        return _Mark(datetime.fromisoformat(stamp.decode()), start + data.rfind(b"\n") + 1)
    except ValueError:
        return None
