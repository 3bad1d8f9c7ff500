"""Joins the lines that several ranks logged alike."""

from bisect import bisect_left
from collections import Counter, deque
from datetime import datetime, timedelta
from operator import itemgetter

from hybridlog._runs.stream.entries import Entry, size_of

# The earliest entry, and every rank that logged its text.
Line = tuple[Entry, list[int]]
# An open line: the position of its entry among all entries, its time, and its ranks.
_Open = tuple[int, datetime, list[int]]

# An entry may join a line that is this far back, in time and in entries. Ranks drift apart by
# seconds while they start up or load data.
WINDOW = timedelta(seconds=10)
REACH = 100_000
_MOST_OPEN_BYTES = 64 << 20

_entry_of = itemgetter(0)


def uncollapsed(entries: list[Entry]) -> list[Line]:
    return [(entry, [entry[2]]) for entry in entries]


class Collapser:
    """An entry joins the earliest line with its text that comes after its rank's previous line.

    So each rank's lines keep their order, and none of its repeats is hidden.
    """

    def __init__(self) -> None:
        self.released = 0
        self._open: list[Line] = []
        self._positions: list[int] = []  # of the open lines
        self._by_text: dict[str, list[_Open]] = {}
        self._last_line: dict[int, int] = {}  # its position, for each rank
        self._entries = 0
        # For each feed that still has open lines: `opened` after it, and the size of its lines.
        self._sizes: deque[tuple[int, int]] = deque()
        self._bytes = 0  # their sum

    @property
    def opened(self) -> int:
        return self.released + len(self._open)

    def feed(self, entries: list[Entry]) -> list[Line]:
        """Takes the next entries, and returns the lines that no later entry can join."""
        by_text, last_line = self._by_text, self._last_line
        open_lines, positions, known = self._open, self._positions, len(self._open)
        for position, entry in enumerate(entries, self._entries):
            _, time, rank, text, _, _ = entry
            alike = by_text.get(text)
            if alike is not None and (line := alike[-1])[0] > (after := last_line.get(rank, -1)):
                if len(alike) > 1 and alike[-2][0] > after:
                    line = _first_to_join(alike, max(after, position - REACH), time)
                if position - line[0] < REACH and time - line[1] <= WINDOW:
                    line[2].append(rank)
                    last_line[rank] = line[0]
                    continue
            ranks = [rank]
            open_lines.append((entry, ranks))
            positions.append(position)
            last_line[rank] = position
            if alike is None:
                by_text[text] = [(position, time, ranks)]
            else:
                alike.append((position, time, ranks))
        self._entries += len(entries)
        if len(open_lines) > known:
            self._sizes.append((self.opened, size_of(list(map(_entry_of, open_lines[known:])))))
            self._bytes += self._sizes[-1][1]
        now = entries[-1][1]
        too_old = bisect_left(open_lines, -WINDOW, key=lambda line: line[0][1] - now)
        too_far = bisect_left(positions, self._entries - REACH)
        lines = self.release(self.released + max(too_old, too_far))
        if self._bytes > _MOST_OPEN_BYTES:
            count, excess = 0, size_of(list(map(_entry_of, open_lines))) - _MOST_OPEN_BYTES
            while excess > 0:
                excess -= size_of([open_lines[count][0]])
                count += 1
            lines += self.release(self.released + count)
        return lines

    def flush(self) -> list[Line]:
        """Closes every line."""
        return self.release(self.opened)

    def release(self, up_to: int) -> list[Line]:
        """Closes lines until `up_to` have been released in all."""
        count = max(up_to - self.released, 0)
        lines = self._open[:count]
        del self._open[:count], self._positions[:count]
        self.released += len(lines)
        while self._sizes and self._sizes[0][0] <= self.released:
            self._bytes -= self._sizes.popleft()[1]
        by_text, repeated = self._by_text, []
        for entry, _ in lines:
            if len(alike := by_text.pop(text := entry[3])) > 1:
                by_text[text] = alike
                repeated.append(text)
        # In one cut for each text: taking a long list's first item again and again is quadratic.
        for text, closed in Counter(repeated).items():
            del by_text[text][:closed]
            if not by_text[text]:
                del by_text[text]
        return lines


def _first_to_join(alike: list[_Open], after: int, time: datetime) -> _Open:
    """The earliest line in the window that is past the position `after`, or else the last line."""

    def can_join(line: _Open) -> bool:
        return line[0] > after and time - line[1] <= WINDOW

    return alike[bisect_left(alike, True, hi=len(alike) - 1, key=can_join)]
