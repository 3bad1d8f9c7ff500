"""`--tail`: where to begin reading for the last lines, and which of them to keep."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime

from hybridlog._runs.stream.collapse import REACH, WINDOW, Line
from hybridlog._runs.stream.entries import Entry, size_of
from hybridlog._runs.view.doubt import Doubt
from hybridlog._runs.view.seek_points import SeekPoints
from hybridlog._runs.view.times import Period, shifted

_USUAL_RECORD_BYTES = 400
_LEAST_BYTES = 256 << 10
_MOST_KEPT_BYTES = 32 << 20
_BYTES_A_LINE, _BYTES_A_RANK = 500, 8  # besides its text


def cuts(
    seek_points: SeekPoints, period: Period, count: int, *, collapse: bool
) -> Iterator[datetime]:
    """Ever earlier times to try reading from, while the tries cost much less than reading all."""
    if not seek_points.is_ordered:
        return
    profile = seek_points.profile()
    budget = profile.bytes_to_read(period.since) // 2
    wanted = _LEAST_BYTES + count * _USUAL_RECORD_BYTES
    while True:
        cut = profile.time_before(profile.bytes_after(period.until) + wanted)
        wanted = max(wanted, profile.bytes_after(cut) - profile.bytes_after(period.until))
        if collapse:  # the first lines after a cut may belong to lines before it
            out_of_reach = profile.bytes_after(cut) + REACH * _USUAL_RECORD_BYTES
            cut = max(shifted(cut, -WINDOW), profile.time_before(out_of_reach))
        budget -= profile.bytes_to_read(cut)
        if budget < 0 or cut <= period.since:
            return
        yield cut
        # The next try reads at least twice as much.
        wanted = max(4 * wanted, profile.bytes_after(cut) - profile.bytes_after(period.until))


class Tail:
    """The last `count` lines of one reading, as far as they fit in memory."""

    def __init__(self, count: int, doubt: Doubt | None) -> None:
        self.seen = 0
        self._count = count
        self._doubt = doubt
        self._kept: deque[tuple[Line, int]] = deque()
        self._bytes = 0
        self._certain = 0  # how many of the last lines are beyond doubt
        self._last_key = ""
        self._is_sorted = True

    @property
    def is_exact(self) -> bool:
        """Whether a reading from the start would have ended with the same lines."""
        return self._count == 0 or (self._is_sorted and self._certain >= self._count)

    @property
    def lines(self) -> list[Line] | None:
        """None if they did not fit."""
        fits = len(self._kept) == min(self._count, self.seen)
        return [line for line, _ in self._kept] if fits else None

    def watch(self, entries: list[Entry]) -> None:
        """Takes the entries before they are collapsed."""
        self._is_sorted &= entries[0][0] >= self._last_key
        self._last_key = entries[-1][0]
        if self._doubt:
            before = self._doubt.up_to
            self._doubt.feed(entries)
            if self._doubt.up_to != before:
                self._certain = 0

    def keep(self, lines: list[Line]) -> None:
        self.seen += len(lines)
        doubted = self._doubt.up_to if self._doubt else ""
        for line in lines[max(len(lines) - self._count, 0) :]:
            size = size_of([line[0]]) + _BYTES_A_LINE + _BYTES_A_RANK * len(line[1])
            self._kept.append((line, size))
            self._bytes += size
            self._certain += line[0][0] > doubted
            while len(self._kept) > self._count or self._bytes > _MOST_KEPT_BYTES:
                self._bytes -= self._kept.popleft()[1]
