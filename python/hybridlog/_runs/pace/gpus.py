"""What a host's samples tell of its GPU, which works through a queue while the host goes on."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cache

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.activities import Activity, Doing, Position
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.steps import Stretch, seconds_per_step

_LIKELY_STEP = 5  # seconds
_LEAST_WORK = 0.02  # of the time


class Loop:
    """The order of a step. Its end is followed by its beginning."""

    def __init__(self, grid: Grid, stretches: Sequence[Stretch]) -> None:
        self._grid = grid
        self._step = (seconds_per_step(stretches) if stretches else _LIKELY_STEP) / PERIOD
        usual = [(grid.activities[one], n / len(grid.rows)) for one, n in grid.totals.items()]
        self._launches = _by_position(pair for pair in usual if _launches(pair[0]))
        self._waits = [one for one in grid.totals if grid.activities[one].doing == Doing.GPU_WAIT]
        self._waited = sum(grid.totals[one] for one in self._waits) / len(grid.rows)
        syncs = _by_position(pair for pair in usual if _empties_queue(pair[0]))
        # A rare one may be no more than a slow call of the driver.
        self._syncs = {at: n for at, n in syncs.items() if 5 * n >= self._waited}
        self._around = cache(self._find_around)

    def without_hidden_work(self) -> Grid:
        """It becomes a wait for the GPU, since nobody waits for it."""
        grid = self._grid
        if not self._waits:
            return grid
        places: defaultdict[Hashable, list[str]] = defaultdict(list)
        for one in grid.totals:
            activity = grid.activities[one]
            if activity.doing == Doing.WORK and not _launches(activity) and activity.kind != "cpu":
                places[activity.place].append(one)
        wait, table = max(self._waits, key=grid.totals.__getitem__), {}
        for group in places.values():
            if sum(grid.totals[one] for one in group) <= _LEAST_WORK * grid.length:
                continue
            work = (sum(counts[one] for one in group) for counts in grid.counts)
            rows = [row for row, own in enumerate(work) if own > _LEAST_WORK * grid.length]
            # For all ranks or for none, or those that keep it would seem late.
            if rows and all(self.hides(row, group) for row in rows):
                table.update(dict.fromkeys(map(ord, group), wait))
        texts = (row.translate(table) for row in grid.rows)
        return grid.with_rows(dict(zip(grid.ranks, texts, strict=True)))

    def hides(self, row: int, activities: Collection[str]) -> bool:
        """Whether the GPU had enough in its queue to outlast most of that work of a rank's."""
        grid, counts = self._grid, self._grid.counts[row]
        if not (self._waits and (work := sum(counts[one] for one in activities))):
            return False
        # Samples of quick steps fall on it several times in a row by chance.
        longest = round(min(self._step + 3 * grid.length / max(grid.length - work, 1), grid.length))
        runs = re.findall(f"[{re.escape(''.join(activities))}]{{{longest},}}", grid.rows[row])
        if 3 * sum(map(len, runs)) > work:
            return False
        seen = ((grid.activities[one].position, counts[one]) for one in activities if counts[one])
        return 2 * sum(n for at, n in seen if self._outlasts(row, at, work)) >= work

    def _outlasts(self, row: int, at: Position, work: int) -> bool:
        """A host gains on its GPU as it launches kernels, and gives that up as it next waits."""
        waits, before, after = self._around(at)
        own = sum(self._grid.counts[row][one] for one in waits)
        usual = sum(self._grid.totals[one] for one in waits) / len(self._grid.rows)
        # A host that hardly waits is what the GPUs wait for.
        return 8 * own >= usual and 2 * before * own >= after * work

    def _find_around(self, at: Position) -> tuple[list[str], float, float]:
        """The next wait, and the launches since the last one and until that."""
        if not (at and self._syncs):
            return self._waits, 1, 0
        syncs = sorted(self._syncs, key=lambda sync: (sync < at, sync))
        launches, tied = self._launches.items(), self._launches.get(at, 0) / 2
        return (
            [one for one in self._waits if self._grid.activities[one].position == syncs[0]],
            tied + sum(n for launch, n in launches if _is_between(syncs[-1], launch, at)),
            tied + sum(n for launch, n in launches if _is_between(at, launch, syncs[0])),
        )


def _launches(activity: Activity) -> bool:
    return activity.is_in_model and activity.kind != "data"


def _empties_queue(activity: Activity) -> bool:
    """Inside the model, a host more likely waits for room in the queue."""
    return activity.doing == Doing.GPU_WAIT and not activity.is_in_model


def _by_position(seen: Iterable[tuple[Activity, float]]) -> dict[Position, float]:
    sums: dict[Position, float] = {}
    for activity, count in seen:
        if activity.position:
            sums[activity.position] = sums.get(activity.position, 0) + count
    return sums


def _is_between(start: Position, at: Position, end: Position) -> bool:
    return start < at < end if start < end else at > start or at < end


def slower_on_gpus(grid: Grid, waits: list[bool], stretches: Sequence[Stretch]) -> float:
    """Hosts wait for healthy GPUs too. So only what exceeds the run's best part counts."""
    placed = [(at, one) for one in stretches if (at := grid.index_of(one.ended)) is not None]
    size = max(len(placed) // 10, 15)
    parts = []
    for first in range(0, len(placed) - size, size):
        start, end = placed[first][0], placed[first + size][0]
        steps = [one for _, one in placed[first + 1 : first + size + 1]]
        quartiles = [seconds_per_step(steps, quantile) for quantile in (0.5, 0.25, 0.75)]
        if end > start and quartiles[0] > 0:
            parts.append((*quartiles, sum(waits[start:end]) / (end - start), end - start))
    if not parts:
        return 0
    best, _, best_slow, best_share, _ = min(parts)
    return sum(
        max(min(usual - best, usual * share - best * best_share), 0) / usual * length
        for usual, quick, _, share, length in parts
        if quick > best_slow
    )
