"""Tells which lines collapse as they would have, had the run been read from its start.

Whether an entry joins a line depends on where its rank's previous entry went, and so on without
limit. But a text that is new has to begin a line, whatever came before, and that settles its rank.
"""

from collections import deque
from dataclasses import dataclass
from datetime import datetime

from hybridlog._runs.stream.collapse import MOST_OPEN_BYTES, REACH, WINDOW
from hybridlog._runs.stream.entries import Entry, size_of

AFTER_ALL_KEYS = "~"


@dataclass(slots=True)
class _Text:
    """The positions of the entries that have one text and can still be joined."""

    positions: list[int]
    rank: int  # of the last
    expired: int = 0  # how many of `positions` are out of reach
    last_of_other_rank: int = -1
    last_in_doubt: int = -1


class Doubt:
    """Follows the entries from the time `cut` on. Those before it are unknown."""

    def __init__(self, cut: datetime) -> None:
        self.up_to = ""  # the lines with a later sort key are beyond doubt
        self._cut = cut
        self._in_reach: deque[Entry] = deque()
        self._bytes = 0
        self._texts: dict[str, _Text] = {}
        self._count = 0
        self._previous: dict[int, int] = {}  # the position of each rank's last entry
        # For the ranks whose last entry is beyond doubt: its line is here, or later.
        self._settled: dict[int, int] = {}

    def feed(self, entries: list[Entry]) -> None:
        expired: list[Entry] = []
        for entry in entries:
            self._take(entry, expired)
        self._bytes += size_of(entries)
        if self._bytes > MOST_OPEN_BYTES:  # the collapser may have had to close lines early
            self.up_to = AFTER_ALL_KEYS
        self._bytes -= size_of(expired)

    def _take(self, entry: Entry, expired: list[Entry]) -> None:
        key, time, rank, words, _, _ = entry
        position, in_reach = self._count, self._in_reach
        self._count += 1
        while in_reach and (len(in_reach) >= REACH or time - in_reach[0][1] > WINDOW):
            expired.append(in_reach.popleft())
            self._expire(expired[-1])
        oldest = position - len(in_reach)
        in_reach.append(entry)
        text = self._texts.get(words)
        if text is None:
            text = self._texts[words] = _Text([position], rank)
        else:
            if text.rank != rank:
                text.rank, text.last_of_other_rank = rank, text.positions[-1]
            text.positions.append(position)
        first, settled = text.positions[text.expired], self._settled.pop(rank, None)
        if position < REACH and time - self._cut <= WINDOW:
            line = None  # it may join a line from before the cut
        elif text.last_of_other_rank < oldest:
            line = position
        elif settled is not None:
            line = max(settled, first) if text.last_in_doubt < max(settled, oldest) else None
        else:
            is_new = first > self._previous.get(rank, -1) and text.last_in_doubt < oldest
            line = first if is_new else None
        self._previous[rank] = position
        if line is None:
            text.last_in_doubt, self.up_to = position, max(key, self.up_to)
        else:
            self._settled[rank] = line

    def _expire(self, entry: Entry) -> None:
        text = self._texts[entry[3]]
        text.expired += 1
        if text.expired == len(text.positions):
            del self._texts[entry[3]]
        elif 2 * text.expired > len(text.positions):
            del text.positions[: text.expired]
            text.expired = 0
