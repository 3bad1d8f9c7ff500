"""Where in its loop a host launches kernels, and where it waits for its GPU: at a *sync*.

Times are in instants.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.activities import Activities, Activity, Doing, Position
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.steps import Stretch, mean_seconds_per_step, seconds_per_step

SECOND_LOOK = 0.005 / PERIOD  # after which the sampler sees whether a wait or work has ended
NO_WAIT = 0.025  # of the time
_LIKELY_STEP = 5  # seconds
_LONG_KERNEL = 0.02 / PERIOD

Times = dict[Position, float]


class Waits(NamedTuple):
    """A rank's, at one sync."""

    time: int
    usual_time: float  # of all ranks
    number: float
    runs: int  # of samples
    ends_seen: float  # by a second look, here or on the other ranks

    @property
    def each(self) -> float:
        return self.time / self.number


class Loop:
    """The order of a step, whose end is followed by its beginning."""

    def __init__(self, grid: Grid, stretches: Sequence[Stretch]) -> None:
        self.grid = grid
        self.usual_step = (seconds_per_step(stretches) if stretches else _LIKELY_STEP) / PERIOD
        # The median is too low where a host runs ahead for several steps.
        mean = mean_seconds_per_step(stretches) / PERIOD if stretches else 0
        self.step = max(self.usual_step, mean)
        seen = [(grid.activities[one], n) for one, n in grid.totals.items()]
        self.launches = by_position(pair for pair in seen if pair[0].launches)
        # Inside the model, a host more likely waits for room in the queue.
        waits = (one for one, _ in seen if one.doing == Doing.GPU_WAIT and not one.is_in_model)
        self._waited_at = {one.position for one in waits}
        self._syncs = list(map(self._find_syncs, range(len(grid.rows))))
        ranks_at = Counter(at for own in self._syncs for at in own)
        self._shared_syncs = {at for at, n in ranks_at.items() if 2 * n >= len(grid.rows)}
        self._at_sync, self.ends_of = cache(self._find_at_sync), cache(self._find_ends_of)
        self.ended_work = cache(self._find_ended_work)

    def seen(self, row: int) -> list[tuple[Activity, int]]:
        return [(self.grid.activities[one], n) for one, n in self.grid.counts[row].items()]

    def others_mean(self, row: int, activities: Collection[str]) -> float:
        """The other ranks' time in them."""
        others = sum(self.grid.totals[one] - self.grid.counts[row][one] for one in activities)
        return others / max(len(self.grid.rows) - 1, 1)

    def times_at_syncs(self, row: int) -> Times:
        """Also at the rare ones, which may be no more than slow calls of the driver."""
        return by_position(pair for pair in self.seen(row) if pair[0].position in self._waited_at)

    def _find_syncs(self, row: int) -> set[Position]:
        if not self._waited_at:  # as in any job without GPUs
            return set()
        waited = sum(n for one, n in self.seen(row) if one.doing == Doing.GPU_WAIT)
        least = max(waited / 5, NO_WAIT * self.grid.length)
        return {at for at, n in self.times_at_syncs(row).items() if n >= least}

    def syncs(self, row: int) -> set[Position]:
        """Those that take much of the time, of this rank or of most."""
        return self._syncs[row] | self._shared_syncs

    def syncs_alone(self, row: int) -> bool:
        return not self._syncs[row] <= self._shared_syncs

    def waits(self, row: int, sync: Position | None) -> Waits:
        """With None, all of its waits for the GPU."""
        grid, counts = self.grid, self.grid.counts[row]
        lasting, ended = self._at_sync(sync)
        runs = len(grid.runs(row, lasting + ended))
        ends = sum(counts[one] for one in ended)
        # A late host's own wait may be too short to be seen as often as it comes.
        others_ends = self.others_mean(row, ended)
        # Runs of samples miss short waits, and a long one seldom ends before the second look.
        number = max(runs, ends / SECOND_LOOK, len(self.ends_of(sync)) if sync else 0, 1)
        return Waits(
            time=sum(counts[one] for one in lasting + ended),
            usual_time=sum(grid.totals[one] for one in lasting + ended) / len(grid.rows),
            number=number,
            runs=runs,
            ends_seen=max(ends, others_ends),
        )

    def _find_at_sync(self, sync: Position | None) -> tuple[list[str], list[str]]:
        """Its waits, and those that were over at the second look."""
        seen = {one: self.grid.activities[one] for one in self.grid.totals}
        here = [one for one in seen if sync in (None, seen[one].position)]
        waits = [one for one in here if seen[one].doing == Doing.GPU_WAIT]
        return waits, [one for one in here if sync and one not in waits]

    def _find_ends_of(self, sync: Position) -> list[int]:
        """As indexes. The rank that waits longest there shows them best."""
        lasting, ended = self._at_sync(sync)
        times = [sum(counts[one] for one in lasting) for counts in self.grid.counts]
        runs = self.grid.runs(times.index(max(times)), [*lasting, *ended, Activities.UNKNOWN])
        return [run.end() for run in runs if run[0].strip(Activities.UNKNOWN)]

    def is_brief(self, sync: Position) -> bool:
        """Whether its waits are so short that they may be for room in the queue."""
        lasting, ended = (sum(self.grid.totals[one] for one in it) for it in self._at_sync(sync))
        return (lasting + ended) * SECOND_LOOK < ended * _LONG_KERNEL

    def _find_ended_work(self, row: int) -> set[str]:
        """What was over at the second look, and had not just moved within an inner loop."""
        counts = self.grid.counts[row]
        seen = {one: self.grid.activities[one] for one in counts}
        moves = {one: (a.position, a.next_position) for one, a in seen.items() if a.next_position}
        times: Counter[tuple[Position, Position]] = Counter()
        for one, move in moves.items():
            times[move] += counts[one]
        loops = [
            (first, last, n)
            for (last, first), n in times.items()
            if first < last and not any(first <= launch <= last for launch in self.launches)
        ]
        # A rare move back is more likely a second look that came a whole pass late.
        inside = {
            move
            for move, n in times.items()
            if n <= 10 * sum(back for a, b, back in loops if a <= min(move) and max(move) <= b)
        }
        return {one for one, move in moves.items() if move not in inside}


def launches_between(launches: Times, start: Position, end: Position) -> float:
    """Their time, by the order of the code."""
    return sum(n for launch, n in launches.items() if _is_between(start, launch, end))


def launched_before(launches: Times, start: Position, at: Position, end: Position) -> float:
    """Of the launches from `start` to `end`, the share that comes before `at`."""
    before, after = launches_between(launches, start, at), launches_between(launches, at, end)
    tied = launches.get(at, 0)
    return (before + tied / 2) / (before + tied + after) if tied or after else 1


def by_position(seen: Iterable[tuple[Activity, float]]) -> Times:
    sums: Times = {}
    for activity, count in seen:
        if activity.position:
            sums[activity.position] = sums.get(activity.position, 0) + count
    return sums


def _is_between(start: Position, at: Position, end: Position) -> bool:
    return start < at < end if start < end else at > start or at < end
