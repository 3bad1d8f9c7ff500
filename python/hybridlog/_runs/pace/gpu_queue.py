"""How much of a host's work leaves its GPU idle.

A host gains on its GPU as it launches kernels, and gives that up when it next waits for it: at a
*sync*. So work just after a sync costs all its time, and work just before one costs nothing.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.activities import Activity, Doing, Position
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.steps import Stretch, mean_seconds_per_step, seconds_per_step
from hybridlog._runs.stacks.collectives import GPU

_LIKELY_STEP = 5  # seconds
_SECOND_LOOK = 0.005 / PERIOD  # after which the sampler sees whether a wait has ended
_ALWAYS_SEEN, _SEEN_APART = 2, 4  # instants
_NO_WAIT = 0.025  # of the time


class _Waits(NamedTuple):
    """A rank's, at one sync."""

    time: int
    usual_time: float  # of all ranks
    number: float
    seen_share: float  # of them, by at least one sample

    @property
    def each(self) -> float:
        return self.time / self.number


class Loop:
    """The order of a step, whose end is followed by its beginning. Times are in instants."""

    def __init__(self, grid: Grid, stretches: Sequence[Stretch]) -> None:
        self._grid = grid
        self.usual_step = (seconds_per_step(stretches) if stretches else _LIKELY_STEP) / PERIOD
        # The median is too low where a host runs ahead for several steps.
        mean = mean_seconds_per_step(stretches) / PERIOD if stretches else 0
        self._step = max(self.usual_step, mean)
        seen = [(grid.activities[one], n) for one, n in grid.totals.items()]
        self._launches = _by_position(pair for pair in seen if pair[0].launches)
        # Inside the model, a host more likely waits for room in the queue.
        waits = (one for one, _ in seen if one.doing == Doing.GPU_WAIT and not one.is_in_model)
        positions = {one.position for one in waits}
        self._syncs = [self._syncs_in(counts, positions) for counts in grid.counts]
        ranks_at = Counter(at for own in self._syncs for at in own)
        self._shared_syncs = {at for at, n in ranks_at.items() if 2 * n >= len(grid.rows)}
        self._at = cache(self._find_at)

    def _syncs_in(self, counts: Counter[str], positions: set[Position]) -> set[Position]:
        if not positions:  # as in any job without GPUs
            return set()
        seen = [(self._grid.activities[one], n) for one, n in counts.items()]
        waited = sum(n for one, n in seen if one.doing == Doing.GPU_WAIT)
        syncs = _by_position(pair for pair in seen if pair[0].position in positions)
        # A rare one may be no more than a slow call of the driver.
        return {at for at, n in syncs.items() if n >= max(waited / 5, _NO_WAIT * self._grid.length)}

    def syncs_alone(self, row: int) -> bool:
        return not self._syncs[row] <= self._shared_syncs

    def exposure(self, row: int, activities: Collection[str]) -> float:
        """The share of that work of a rank's for which its GPU had nothing to do."""
        grid, counts = self._grid, self._grid.counts[row]
        if not (grid.has_gpus and (work := sum(counts[one] for one in activities))):
            return 1
        commonest = grid.activities[max(activities, key=counts.__getitem__)]
        at, every = commonest.position, self._syncs[row] | self._shared_syncs
        if commonest.keeps_gpu_busy:
            return 1
        if at in every:
            return 0  # these are the ends of waits
        syncs = sorted(every, key=lambda sync: (sync < at, sync)) if at else []
        waits = self._waits(row, syncs[0] if syncs else None)
        # A host that hardly waits is what the GPUs wait for. Its last kernels still take a while.
        may_be_last = commonest.launches or waits.time < _NO_WAIT * grid.length
        if may_be_last and 8 * waits.time < waits.usual_time:
            return 1
        outlasting = self._in_long_runs(row, activities, work, waits.each) / work
        if not syncs:
            return outlasting
        if not any(_is_between(syncs[-1], launch, syncs[0]) for launch in self._launches):
            return max(self._after_no_launch(row, activities, waits), outlasting)
        if waits.each >= _ALWAYS_SEEN:
            before = self._launched_as_seen(row, activities, 1)
        else:
            apart = grid.length / waits.number
            steps = max(apart / self._step, 1)
            before = (self._launched_by_code(syncs[-1], at, syncs[0]) + (steps - 1) / 2) / steps
            if apart >= _SEEN_APART and waits.seen_share:
                before = max(before, self._launched_as_seen(row, activities, waits.seen_share))
        if 2 * before >= 1:
            return outlasting
        # Of several times between two syncs only the first costs anything. The queue covers part.
        return max(min(1 - 2 * before, 1 - before * waits.time / (1 - before) / work), outlasting)

    def _waits(self, row: int, sync: Position | None) -> _Waits:
        grid, counts = self._grid, self._grid.counts[row]
        lasting, ended = self._at(sync)
        runs = len(_runs(grid.rows[row], lasting + ended, 1))
        # Runs of samples miss short waits, and a long one seldom ends before the second look.
        number = max(runs, sum(counts[one] for one in ended) / _SECOND_LOOK, 1)
        return _Waits(
            time=sum(counts[one] for one in lasting + ended),
            usual_time=sum(grid.totals[one] for one in lasting + ended) / len(grid.rows),
            number=number,
            seen_share=runs / number,
        )

    def _find_at(self, sync: Position | None) -> tuple[list[str], list[str]]:
        """Its waits, and those that were over at the second look. With None, all waits."""
        seen = {one: self._grid.activities[one] for one in self._grid.totals}
        here = [one for one in seen if sync in (None, seen[one].position)]
        waits = [one for one in here if seen[one].doing == Doing.GPU_WAIT]
        return waits, [one for one in here if sync and one not in waits]

    def _in_long_runs(self, row: int, activities: Collection[str], work: int, wait: float) -> int:
        """The work that lasts longer than a queue can."""
        length = self._grid.length
        chance = 3 * length / max(length - work, 1)  # that quick steps give such a run
        longest = round(min(max(self._step, wait) + chance, length))
        return sum(map(len, _runs(self._grid.rows[row], activities, longest)))

    def _between_syncs(self, row: int, activities: Collection[str]) -> list[str]:
        """Each text has a `w` for a sample of the work, and an `l` for one of a launch."""
        seen = {ord(one): self._grid.activities[one] for one in self._grid.counts[row]}
        table = {
            code: "l" if one.launches else "|" * (one.call == GPU or one.doing == Doing.GPU_WAIT)
            for code, one in seen.items()
        }
        table |= dict.fromkeys(map(ord, activities), "w")
        return self._grid.rows[row].translate(table).split("|")

    def _after_no_launch(self, row: int, activities: Collection[str], waits: _Waits) -> float:
        """For work between `item()` and a copy, say. Some steps may skip the first of them."""
        parts = self._between_syncs(row, activities)
        launches, work = (sum(part.count(one) for part in parts) for one in "lw")
        later = sum(part.partition("l")[2].count("w") for part in parts)
        return max(1 - later / work / min(launches / waits.number, 1), 0) if launches else 0

    def _launched_as_seen(self, row: int, activities: Collection[str], seen_share: float) -> float:
        """The share of the launches between two syncs that come before the work.

        It may come several times between them, as it does when gradients are accumulated.
        """
        before = pairs = 0
        for part in self._between_syncs(row, activities):
            pairs += part.count("w") * part.count("l")
            before += sum(launched * len(run) for launched, run in enumerate(part.split("l")))
        # Syncs that no sample saw draw the share towards a half.
        lead = (1 - 2 * before / pairs) * (2 - seen_share) / seen_share if pairs else 0
        return max(1 - lead, 0) / 2

    def _launched_by_code(self, start: Position, at: Position, end: Position) -> float:
        """The same, for syncs that are too short to be seen each time."""
        launches, tied = self._launches.items(), self._launches.get(at, 0)
        before = sum(n for launch, n in launches if _is_between(start, launch, at))
        after = sum(n for launch, n in launches if _is_between(at, launch, end))
        return (before + tied / 2) / (before + tied + after) if tied or after else 1


def _runs(row: str, activities: Collection[str], shortest: int) -> list[str]:
    return (
        re.findall(f"[{re.escape(''.join(activities))}]{{{shortest},}}", row) if activities else []
    )


def _by_position(seen: Iterable[tuple[Activity, float]]) -> dict[Position, float]:
    sums: dict[Position, float] = {}
    for activity, count in seen:
        if activity.position:
            sums[activity.position] = sums.get(activity.position, 0) + count
    return sums


def _is_between(start: Position, at: Position, end: Position) -> bool:
    return start < at < end if start < end else at > start or at < end
