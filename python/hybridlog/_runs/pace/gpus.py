"""What a host's samples tell of its GPU, which works through a queue while the host goes on."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from hybridlog._runs.pace.activities import Activity, Doing, Position
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.steps import Stretch, seconds_per_step

_LIKELY_STEP = 100  # in instants


class Loop:
    """The order of a step, from the samples of some ranks. Its end is followed by its beginning."""

    def __init__(self, grid: Grid, rows: Collection[int]) -> None:
        self._grid = grid
        counts: Counter[str] = Counter()
        for row in rows:
            counts.update(grid.counts[row])
        seen = [(grid.activities[one], n / len(rows)) for one, n in counts.items()]
        self._launches = _by_position(pair for pair in seen if _launches(pair[0]))
        self._waits = sum(n for one, n in seen if one.doing == Doing.GPU_WAIT)
        syncs = _by_position(pair for pair in seen if _empties_queue(pair[0]))
        # A rare one may be no more than a slow call of the driver.
        self._syncs = {at: n for at, n in syncs.items() if 5 * n >= self._waits}

    def hides(self, row: int, activities: Collection[str], step_length: float | None) -> bool:
        """Whether the GPU had enough in its queue to outlast most of that work of a rank's."""
        grid, counts = self._grid, self._grid.counts[row]
        if not (self._waits and (work := sum(counts[one] for one in activities))):
            return False
        # Work that comes in few steps is longer there than its share of the time says.
        runs = len(re.findall(f"[{re.escape(''.join(activities))}]+", grid.rows[row]))
        run = work / runs - 2 * grid.length / max(grid.length - work, 1)  # less what chance gives
        delay = max(work, grid.length * run / (step_length or _LIKELY_STEP))
        if delay >= grid.length:
            return False
        waits = [(grid.activities[one], n) for one, n in counts.items()]
        waits = [(one, n) for one, n in waits if one.doing == Doing.GPU_WAIT]
        hidden = (
            counts[one]
            for one in activities
            if self._outlasts(grid.activities[one].position, delay, waits)
        )
        return 2 * sum(hidden) >= work

    def _outlasts(self, at: Position, delay: float, waits: list[tuple[Activity, int]]) -> bool:
        """The host gains on its GPU as it launches kernels, and gives that up as it next waits."""
        syncs = sorted(self._syncs, key=lambda sync: (sync < at, sync)) if at else []
        own = sum(n for one, n in waits if not syncs or one.position == syncs[0])
        if 10 * own < (self._syncs[syncs[0]] if syncs else self._waits):
            return False  # a host that hardly waits is what the GPUs wait for
        if not syncs:
            return True
        launches = self._launches.items()
        tied = self._launches.get(at, 0) / 2
        before = tied + sum(n for launch, n in launches if _is_between(syncs[-1], launch, at))
        after = tied + sum(n for launch, n in launches if _is_between(at, launch, syncs[0]))
        return 2 * before * own >= after * delay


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
