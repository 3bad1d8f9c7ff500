"""What each rank was doing at each instant. Of a long run it has evenly spaced windows."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.activities import Activities, Doing

LONG_WAITS = (Doing.QUIET_WAIT, Doing.BUSY_WAIT, Doing.GPU_WAIT)
WAITS = (Doing.BRIEF_WAIT, *LONG_WAITS)


def mask_of(*wanted: Doing) -> bytes:
    """For `bytes.translate`."""
    return bytes(doing in wanted for doing in range(256))


def bits_of(flags: Iterable[int]) -> int:
    """So that one `&` compares many."""
    return int.from_bytes(bytes(flags), "little")


class Tally(NamedTuple):
    """How many ranks are doing what, at one instant. The order is that of `Doing`."""

    unknown: int
    work: int
    brief: int
    quiet: int
    busy: int
    gpu: int

    @property
    def long(self) -> int:
        return self.quiet + self.busy + self.gpu

    @property
    def waits(self) -> int:
        return self.brief + self.long


class Grid:
    """An *index* is a place in the rows. `clock_error` is in instants, or None if unknown."""

    def __init__(
        self,
        rows: dict[int, str],
        windows: Sequence[range],
        activities: Activities,
        clock_error: int | None,
    ) -> None:
        self.ranks, self.rows = list(rows), list(rows.values())
        self.windows, self.activities, self.clock_error = windows, activities, clock_error
        self.edges = [0, *accumulate(map(len, windows))]
        self.length = self.edges[-1]
        table = [activity.doing for activity in activities.all]
        self._doing = b"".join(row.translate(table).encode() for row in self.rows)

    def doing(self, row: int) -> bytes:
        return self._doing[row * self.length : (row + 1) * self.length]

    def count(self, doing: Doing, start: int, end: int) -> list[int]:
        """For each row."""
        firsts = range(0, len(self._doing), self.length)
        return [self._doing.count(doing, first + start, first + end) for first in firsts]

    def runs(self, row: int, activities: Collection[str], shortest: int = 1) -> list[re.Match[str]]:
        """Of samples that all have one of those activities."""
        pattern = f"[{re.escape(''.join(activities))}]{{{shortest},}}"
        return list(re.finditer(pattern, self.rows[row])) if activities else []

    def column(self, index: int) -> bytes:
        return self._doing[index :: self.length]

    @cached_property
    def tallies(self) -> list[Tally]:
        known: dict[tuple[int, ...], Tally] = {}  # one copy of each
        every = list(map(int, Doing))
        counts = (tuple(map(self.column(index).count, every)) for index in range(self.length))
        return [known.get(one) or known.setdefault(one, Tally(*one)) for one in counts]

    @cached_property
    def work(self) -> dict[int, int]:
        """Each rank's instants of it."""
        return dict(zip(self.ranks, self.count(Doing.WORK, 0, self.length), strict=True))

    @cached_property
    def has_gpus(self) -> bool:
        return Doing.GPU_WAIT in self._doing

    @cached_property
    def counts(self) -> list[Counter[str]]:
        """Each row's samples, by activity."""
        return list(map(Counter, self.rows))

    @cached_property
    def totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for counts in self.counts:
            totals.update(counts)
        return totals

    @cached_property
    def starved_share(self) -> float:
        """Of the usual rank's time."""
        starved = [one for one in self.totals if self.activities[one].kind == "cpu"]
        return median(sum(counts[one] for one in starved) for counts in self.counts) / self.length

    def index_of(self, time: float) -> int | None:
        """None outside the windows."""
        instant = round(time / PERIOD)
        at = bisect_right(self.windows, instant, key=lambda window: window.start) - 1
        is_inside = at >= 0 and instant <= self.windows[at].stop
        return self.edges[at] + instant - self.windows[at].start if is_inside else None

    def time_of(self, index: int) -> float:
        at = bisect_right(self.edges, index) - 1
        return (self.windows[at].start + index - self.edges[at]) * PERIOD

    def parts(self, count: int) -> Iterator[tuple[int, int]]:
        """About that many spans of indexes, each within one window."""
        for start, end in pairwise(self.edges):
            each = max(round(count * (end - start) / self.length), 1)
            yield from pairwise(
                sorted({start + (end - start) * i // each for i in range(each + 1)})
            )

    def of_ranks(self, ranks: Sequence[int]) -> "Grid":
        rows = dict(zip(self.ranks, self.rows, strict=True))
        return self.with_rows({rank: rows[rank] for rank in ranks})

    def with_rows(self, rows: dict[int, str]) -> "Grid":
        if (list(rows), list(rows.values())) == (self.ranks, self.rows):
            return self
        return Grid(rows, self.windows, self.activities, self.clock_error)

    def cut(self, spans: Sequence[tuple[int, int]]) -> "Grid":
        """Keeps those spans of indexes."""
        windows = (
            window[max(start - edge, 0) : max(end - edge, 0)]
            for start, end in spans
            for window, edge in zip(self.windows, self.edges, strict=False)
        )
        rows = {
            rank: "".join(row[start:end] for start, end in spans)
            for rank, row in zip(self.ranks, self.rows, strict=True)
        }
        return Grid(rows, list(filter(None, windows)), self.activities, self.clock_error)


def windows_in(span: range, most: int, step_instants: Sequence[int]) -> list[range]:
    """At most `most` instants. The last window ends the span, and they hold whole steps."""
    if len(span) <= most:
        return [span]
    steps = step_instants[bisect_left(step_instants, span.start) :]
    ten_steps = 10 * len(span) // len(steps) if steps else 0
    count = min(max(most // max(round(30 / PERIOD), ten_steps), 1), 120)
    windows = []
    for number in range(1, count + 1):
        end = span.start + len(span) * number // count
        start = end - most // count
        inside = steps[bisect_left(steps, start) : bisect_right(steps, end)]
        windows.append(range(inside[0], inside[-1]) if len(set(inside)) > 2 else range(start, end))
    return windows
