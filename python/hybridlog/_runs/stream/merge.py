"""Merges many files into one stream in time order, in bounded memory."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from operator import itemgetter

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.records import Batch, RecordReader
from hybridlog._runs.stream.entries import Entry, size_of
from hybridlog._runs.text.notes import Notes

Source = tuple[RunFile, RecordReader]

# Threads and workers share a file, so a line may stand after a slightly later one.
DISORDER = timedelta(seconds=1)
_ROUND_BYTES = 4 << 20
_MOST_HELD_FOR_DISORDER = 50_000
_MOST_HELD_BYTES = 48 << 20
_MOST_GROWTH = 8  # of a line in memory: as text and as JSON, at four bytes a character

_key_of, _time_of = itemgetter(0), itemgetter(1)


def merged(
    sources: Sequence[Source],
    convert: Callable[[Batch, int | None], list[Entry]],
    notes: Notes,
    advance: Callable[[int], None],
) -> Iterator[list[Entry]]:
    """Yields sorted lists of entries. `advance` is told how many bytes were read.

    Each round reads on in the files that are furthest behind and sorts what it then holds, which
    is several times faster than passing each record through a heap.
    """
    chunk = max(16 << 10, min(64 << 10, _ROUND_BYTES // max(len(sources), 1)))
    round_bytes = max(_ROUND_BYTES, chunk * len(sources) // 2)
    behind = [(file.first_time, index) for index, (file, _) in enumerate(sources)]
    heapq.heapify(behind)
    held: list[Entry] = []
    long_lines, unmeasured, oversized = 0, 0, False
    last_time: datetime | None = None
    while behind:
        parsed = 0
        while behind and parsed < min(round_bytes, 8 << 20):
            index = behind[0][1]
            file, reader = sources[index]
            offset, bytes_read = reader.lines.offset, reader.lines.file.bytes_read
            batch = reader.read(chunk)
            length = reader.lines.offset - offset
            is_long = length > 2 * chunk
            parsed += length * _MOST_GROWTH if is_long else length
            advance(reader.lines.file.bytes_read - bytes_read)
            if batch is None:
                heapq.heappop(behind)
                continue
            file.mark_fields(batch)
            held += convert(batch, file.rank)
            # The least of several, so that one wild time does not put the file off to the end.
            reached = min(batch.times[-3:])
            long_lines += is_long
            if long_lines > 1:  # to read one of each file before its turn would fill the memory
                reached = max(reached, reader.time_of_long_next_line() or reached)
            heapq.heapreplace(behind, (reached, index))
        held.sort(key=_key_of)
        count = _count_ready(held, behind[0][0]) if behind else len(held)
        unmeasured += parsed
        # Measuring is slow, so it waits until the lines read since could matter.
        if unmeasured >= _MOST_HELD_BYTES // 4 or oversized:
            unmeasured, oversized = 0, False
            while size_of(held[count:]) > _MOST_HELD_BYTES:
                count, oversized = count + (len(held) - count) // 8 + 1, True
        if count:
            ready = held[:count]
            del held[:count]
            if last_time and last_time - ready[0][1] > DISORDER:
                notes.add("some lines are out of time order: sorting them takes too much memory")
            last_time = ready[-1][1]
            yield ready


def _count_ready(held: list[Entry], read_up_to: datetime) -> int:
    settled = bisect_left(held, -DISORDER, key=lambda entry: entry[1] - read_up_to)
    passed = bisect_right(held, read_up_to, key=_time_of)
    return max(settled, passed - _MOST_HELD_FOR_DISORDER)
