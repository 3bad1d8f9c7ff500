"""Finds where in a run's files a time lies, from a few samples of each, most near its end."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import accumulate, pairwise
from typing import NamedTuple

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.file_bytes import FileBytes
from hybridlog._runs.files.lines import Position
from hybridlog._runs.files.records import LEADING_TIME, RecordReader
from hybridlog._runs.stream.entries import without_evidence
from hybridlog._runs.stream.merge import DISORDER, Source
from hybridlog._runs.text.notes import Notes
from hybridlog._runs.view.times import EARLIEST, shifted

# A run that is smaller is read whole, which takes no time and asks for no order in its files.
_SMALL_RUN_BYTES = 4 << 20
_SAMPLE_BYTES = 4096
# To sample a short file costs as much as to read it, and a job may have thousands.
_SHORT_FILE_BYTES, _LONG_FILE_BYTES = 32 << 10, 1 << 20
_GZIP_STRIDE = 64 << 10
# In a flood, a line is late by no more than the merge can put right.
_MOST_DISORDER_BYTES = 20 << 20
_TIME = re.compile(b"\n" + LEADING_TIME)


class _Point(NamedTuple):
    """The start of a line, and the latest time in the lines just before it."""

    time: datetime
    offset: int


class _FileIndex(NamedTuple):
    points: list[_Point]  # in the order of the file and of time
    size: int  # inflated
    is_ordered: bool = True


class SeekPoints:
    def __init__(self, files: Sequence[RunFile], *, growing: bool, seeks: bool = True) -> None:
        """Without `seeks` it takes no sample, and its readers begin at the start."""
        self._growing = growing
        self._histories = sum(file.is_history for file in files)
        # Gzip packs these lines about twentyfold.
        size = sum(file.size * (20 if file.path.suffix == ".gz" else 1) for file in files)
        seeks = seeks and size > max(_SMALL_RUN_BYTES, _SHORT_FILE_BYTES * len(files))
        self.indexes = {one: _index_of(one) if seeks else _FileIndex([], one.size) for one in files}
        # False if time was seen to go back in a file, as in several that were joined.
        self.is_ordered = all(found.is_ordered for found in self.indexes.values())

    def sources(self, since: datetime, notes: Notes) -> list[Source]:
        """Readers that begin shortly before `since`."""
        sources = []
        for file, (points, size, _) in self.indexes.items():
            point = _point_before(since, points, _MOST_DISORDER_BYTES // len(self.indexes))
            if point is None:
                sources.append((file, self._reader(file, 0, notes)))
            elif point.offset < size or self._growing:
                left = file.size * (size - point.offset) // size
                rest = replace(file, first_time=point.time, size=left)
                sources.append((rest, self._reader(file, point.offset, notes)))
        return sources

    def last_time(self) -> datetime:
        """Of the records that `view` shows."""
        return max(map(self._last_time_in, self.indexes))

    def _last_time_in(self, file: RunFile) -> datetime:
        points, size, _ = self.indexes[file]
        offsets = [point.offset for point in points if point.offset <= size - _SAMPLE_BYTES]
        for offset in (*offsets[::-2], 0):
            reader = self._reader(file, offset, Notes()) if offset else file.reader(Notes())
            times = (without_evidence(batch).times for batch in iter(reader.read, None))
            if last := max(map(max, filter(None, times)), default=None):
                return last
        return file.first_time

    def _reader(self, file: RunFile, offset: int, notes: Notes) -> RecordReader:
        start = Position(offset, counted_from=offset)
        return file.reader(notes, start, growing=self._growing, histories=self._histories)


class SizeByTime:
    """About how many bytes of the run come after each time."""

    def __init__(self, seek_points: SeekPoints) -> None:
        files = seek_points.indexes.values()
        stretches = sorted(
            (point.time, following.offset - point.offset)
            for found in files
            for point, following in pairwise(found.points)
        )
        self.total = sum(found.size for found in files)
        self._unindexed = self.total - sum(size for _, size in stretches)
        self._times = [time for time, _ in stretches]
        self._before = [0, *accumulate(size for _, size in stretches)]

    def bytes_after(self, time: datetime) -> int:
        return self._before[-1] - self._before[bisect_left(self._times, time)]

    def bytes_to_read(self, since: datetime) -> int:
        return self.bytes_after(since) + self._unindexed

    def time_before(self, size: int) -> datetime:
        """The latest time that has `size` bytes after it."""
        index = bisect_right(self._before, self._before[-1] - max(size, 1))
        return self._times[index - 1] if index else EARLIEST


def _point_before(since: datetime, points: list[_Point], spare_bytes: int) -> _Point | None:
    """The last point that is safely before `since`, by time or else by bytes."""
    passed = [point for point in points if point.time < since]
    settled = shifted(since, -DISORDER)
    safe = (
        p for p in passed[::-1] if p.time < settled or passed[-1].offset - p.offset > spare_bytes
    )
    point = next(safe, None)
    return point if point and point.offset else None


def _index_of(file: RunFile) -> _FileIndex:
    if file.is_history:
        return _FileIndex([], file.size)
    text = FileBytes(file.path, file.inode)
    try:
        points, size = _sample_gzip(text) if text.gzip_file else _sample_plain(text, file.size)
    except OSError:
        return _FileIndex([], file.size)  # its reader says why
    if text.error or not points:
        return _FileIndex([], size)
    points.insert(0, _Point(file.first_time, 0))
    latest = list(accumulate((point.time for point in points), max))
    if any(time - point.time > DISORDER for time, point in zip(latest, points, strict=True)):
        return _FileIndex([], size, is_ordered=False)
    return _FileIndex(list(map(_Point, latest, (point.offset for point in points))), size)


def _sample_plain(text: FileBytes, size: int) -> tuple[list[_Point], int]:
    """In a long file the distances from the end grow slowly, so that little is read in vain."""
    points, distance = [], 0
    while (start := size - _SAMPLE_BYTES - distance) > 0:
        points.append(_point_in(text.read(start, _SAMPLE_BYTES), start))
        distance += max(distance // 4 if size > _LONG_FILE_BYTES else distance, _SAMPLE_BYTES)
    return list(filter(None, reversed(points))), size


def _sample_gzip(text: FileBytes) -> tuple[list[_Point], int]:
    """A gzipped file has to be inflated from its start, but need not be parsed."""
    points: list[_Point] = []
    size = 0
    while data := text.read(size, _GZIP_STRIDE):
        size += len(data)
        sample = data[-_SAMPLE_BYTES:]
        if point := _point_in(sample, size - len(sample)):
            points.append(point)
        if len(points) > 64:
            del points[1:32:2]
    return points, size


def _point_in(data: bytes, start: int) -> _Point | None:
    """None where the lines are very long, or not spelled as the writer spells them."""
    stamp = max(_TIME.findall(data), default=b"")
    try:
        return _Point(datetime.fromisoformat(stamp.decode()), start + data.rfind(b"\n") + 1)
    except ValueError:
        return None
