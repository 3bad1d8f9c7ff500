"""`--tail`: the last lines of a run, from as little of its files as will give them.

Which ranks share a line can depend on lines long before it. A tail does not read those, so it may
group the ranks otherwise than a full reading would. It still has each rank's last records.
"""

from collections import deque
from collections.abc import Iterator
from datetime import datetime

from hybridlog._runs.stream.collapse import REACH, WINDOW, Line
from hybridlog._runs.stream.entries import Entry, size_of
from hybridlog._runs.text.notes import Notes, Progress
from hybridlog._runs.view.reader import RunReader
from hybridlog._runs.view.seek_points import SizeByTime
from hybridlog._runs.view.times import shifted

_USUAL_RECORD_BYTES = 400
_LEAST_BYTES, _LEAST_BYTES_A_FILE = 256 << 10, 8 << 10
_MOST_KEPT_BYTES = 32 << 20
_BYTES_A_LINE, _BYTES_A_RANK = 500, 8  # besides its text


def last_lines(reader: RunReader, count: int, progress: Progress) -> Iterator[list[Line]]:
    """Reads from ever further back, until it has `count` lines or has read all."""
    for start, whole_from in _tries(reader, count):
        tail = _Tail(count, whole_from)
        notes = Notes()  # of this try only, or a bad line would count once for each
        for lines in reader.lines(tail.checking_order(reader.entries(start, notes, progress))):
            tail.keep(lines)
        if not count or (tail.is_sorted and tail.whole >= count):
            break
    reader.notes.extend(notes)
    if len(tail.kept) == min(count, tail.seen):
        yield [line for line, _ in tail.kept]
        return
    # They did not fit in memory, so they are read once more.
    to_skip = max(tail.seen - count, 0)
    del tail
    for lines in reader.lines(reader.entries(start, Notes(), progress)):
        yield lines[to_skip:]
        to_skip = max(to_skip - len(lines), 0)


def _tries(reader: RunReader, count: int) -> Iterator[tuple[datetime, datetime]]:
    """Ever earlier times to read from, each with the time from which lines have all their ranks.

    Once the tries would cost half as much as reading all, the last one reads all.
    """
    since, until = reader.period
    if reader.attempt:
        until = min(until, reader.attempt.period.until)
    sizes = SizeByTime(reader.seek_points)
    budget = sizes.bytes_to_read(since) // 2
    wanted = max(_LEAST_BYTES, _LEAST_BYTES_A_FILE * len(reader.seek_points.indexes))
    wanted += count * _USUAL_RECORD_BYTES
    while reader.seek_points.is_ordered:
        start = whole_from = sizes.time_before(sizes.bytes_after(until) + wanted)
        wanted = max(wanted, sizes.bytes_after(start) - sizes.bytes_after(until))
        if reader.query.collapse:  # other ranks may have logged the first lines a little earlier
            out_of_reach = sizes.bytes_after(start) + REACH * _USUAL_RECORD_BYTES
            start = max(shifted(start, -WINDOW), sizes.time_before(out_of_reach))
        budget -= sizes.bytes_to_read(start)
        if budget < 0 or start <= since:
            break
        yield start, whole_from
        # The next try reads at least twice as much.
        wanted = max(4 * wanted, sizes.bytes_after(start) - sizes.bytes_after(until))
    yield since, since


class _Tail:
    """The last `count` lines of one reading, as far as they fit in memory."""

    def __init__(self, count: int, whole_from: datetime) -> None:
        self.seen = 0
        self.whole = 0  # how many lines have all their ranks
        self.kept: deque[tuple[Line, int]] = deque()  # each with its size
        self.is_sorted = True
        self._count = count
        self._whole_from = whole_from
        self._bytes = 0

    def checking_order(self, rounds: Iterator[list[Entry]]) -> Iterator[list[Entry]]:
        """Where the merge could not sort, what comes last depends on where it began."""
        last_key = ""
        for entries in rounds:
            self.is_sorted &= entries[0][0] >= last_key
            last_key = entries[-1][0]
            yield entries

    def keep(self, lines: list[Line]) -> None:
        self.seen += len(lines)
        for line in lines[max(len(lines) - self._count, 0) :]:
            size = size_of([line[0]]) + _BYTES_A_LINE + _BYTES_A_RANK * len(line[1])
            self.kept.append((line, size))
            self._bytes += size
            self.whole += line[0][1] >= self._whole_from
            while len(self.kept) > self._count or self._bytes > _MOST_KEPT_BYTES:
                self._bytes -= self.kept.popleft()[1]
