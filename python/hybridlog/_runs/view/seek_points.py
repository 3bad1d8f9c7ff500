"""Finds where in a run's files a time lies, from a few samples of each, most near its end."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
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
        # Gzip packs these lines about twentyfold.
        size = sum(file.size * (20 if file.path.suffix == ".gz" else 1) for file in files)
        index = _index_of if seeks and size > _SMALL_RUN_BYTES else _empty_index
        self._files = {file: index(file) for file in files}

    @property
    def is_ordered(self) -> bool:
        """False if time was seen to go back in a file, as in several that were joined."""
        return all(found.is_ordered for found in self._files.values())

    def sizes(self) -> "SizeByTime":
        return SizeByTime(list(self._files.values()))

    def sources(self, since: datetime, notes: Notes) -> list[Source]:
        """Readers that begin shortly before `since`."""
        histories = sum(file.is_history for file in self._files)
        sources = []
        for file, (points, size, _) in self._files.items():
            point = _point_before(since, points, _MOST_DISORDER_BYTES // len(self._files))
            if file.is_history:
                sources.append((file, file.reader(notes, histories)))
            elif point is None:
                sources.append((file, self._reader(file, 0, notes)))
            elif point.offset < size or self._growing:
                rest = replace(
                    file, first_time=point.time, size=file.size * (size - point.offset) // size
                )
                sources.append((rest, self._reader(file, point.offset, notes)))
        return sources

    def last_time(self) -> datetime:
        """Of the records that `view` shows."""
        return max(map(self._last_time_in, self._files))

    def _last_time_in(self, file: RunFile) -> datetime:
        points, size, _ = self._files[file]
        offsets = [point.offset for point in points if point.offset <= size - _SAMPLE_BYTES]
        for offset in (*offsets[::-2], 0):
            reader = self._reader(file, offset, Notes()) if offset else file.reader(Notes())
            times = (without_evidence(batch).times for batch in iter(reader.read, None))
            if last := max(map(max, filter(None, times)), default=None):
                return last
        return file.first_time

    def _reader(self, file: RunFile, offset: int, notes: Notes) -> RecordReader:
        start = Position(offset, counted_from=offset)
        return RecordReader(file.path, file.inode, notes, resume_at=start, growing=self._growing)


class SizeByTime:
    """About how many bytes of the run come after each time."""

    def __init__(self, files: Sequence[_FileIndex]) -> None:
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


def _empty_index(file: RunFile) -> _FileIndex:
    return _FileIndex([], file.size)


def _index_of(file: RunFile) -> _FileIndex:
    if file.is_history:
        return _empty_index(file)
    text = FileBytes(file.path, file.inode)
    try:
        points, size = _sample_gzip(text) if text.is_gzip else _sample_plain(text, file.size)
    except OSError:
        return _empty_index(file)  # its reader says why
    if text.error or not points:
        return _FileIndex([], size)
    points.insert(0, _Point(file.first_time, 0))
    latest = list(accumulate((point.time for point in points), max))
    if any(time - point.time > DISORDER for time, point in zip(latest, points, strict=True)):
        return _FileIndex([], size, is_ordered=False)
    return _FileIndex(
        [_Point(time, point.offset) for time, point in zip(latest, points, strict=True)], size
    )


def _distances(size: int) -> Iterator[int]:
    """From the end. They grow by a quarter, so that little more is read than is needed."""
    distance = 0
    while distance < size:
        yield distance
        distance += max(distance // 4, _SAMPLE_BYTES)


def _sample_plain(text: FileBytes, size: int) -> tuple[list[_Point], int]:
    starts = (size - _SAMPLE_BYTES - away for away in _distances(size - _SAMPLE_BYTES))
    points = (_point_in(text.read(start, _SAMPLE_BYTES), start) for start in starts)
    return list(filter(None, points))[::-1], size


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
