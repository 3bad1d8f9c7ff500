"""What the hosts' samples tell of the work of their GPUs."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from heapq import nlargest

from hybridlog._runs.pace.activities import Doing
from hybridlog._runs.pace.gpu_queue import Loop
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.steps import Stretch, seconds_per_step

_LITTLE = 0.03  # of the time
_MOST_COMPARED = 8
_SHORTEST_OWN_RUN = 10  # instants


def as_felt(grid: Grid, stretches: Sequence[Stretch]) -> tuple[Grid, Loop]:
    """A grid whose work is what other ranks may have to wait for, and the loop to judge it by."""
    loop = Loop(grid, stretches)
    if not grid.has_gpus:
        return grid, loop
    if (with_runs := _with_own_runs(grid, loop.step)) is not grid:
        grid, loop = with_runs, Loop(with_runs, stretches)
    return _without_hidden_work(grid, loop), loop


def _with_own_runs(grid: Grid, step: float) -> Grid:
    """A rank that runs the model by itself for a while, as to evaluate, is at work as it waits."""
    seen = {one: grid.activities[one] for one in grid.totals}
    ranks_at = Counter(at for own in grid.counts for at in {seen[one].position for one in own})
    rare = {one for one in seen if 2 * ranks_at[seen[one].position] <= len(grid.rows)}
    launches = {one for one in seen if seen[one].launches}
    longest = round(min(max(2 * step, _SHORTEST_OWN_RUN), grid.length))
    pattern = re.compile(f"[{re.escape(''.join(rare))}\0]{{{longest},}}")

    def as_work(run: re.Match[str]) -> str:
        if launches.isdisjoint(run[0]):
            return run[0]
        commonest = seen[Counter(run[0].replace("\0", "")).most_common(1)[0][0]]
        return grid.activities.as_work(commonest) * len(run[0])

    rows = dict(zip(grid.ranks, grid.rows, strict=True))
    for rank, counts in zip(grid.ranks, grid.counts, strict=True):
        own = launches.intersection(counts)
        if own & rare and own - rare:  # or else it may be a stage of a pipeline
            rows[rank] = pattern.sub(as_work, rows[rank])
    return grid.with_rows(rows)


def _without_hidden_work(grid: Grid, loop: Loop) -> Grid:
    """Work beside a busy GPU is as good as a wait for it."""
    places: defaultdict[Hashable, list[str]] = defaultdict(list)
    for one in grid.totals:
        activity = grid.activities[one]
        if activity.doing == Doing.WORK and not activity.launches and activity.kind != "cpu":
            places[activity.place].append(one)
    waits = (one for one in grid.totals if grid.activities[one].doing == Doing.GPU_WAIT)
    wait, table = max(waits, key=grid.totals.__getitem__, default="\0"), {}
    little = _LITTLE * grid.length
    for group in (one for one in places.values() if sum(grid.totals[at] for at in one) > little):
        work = [sum(counts[one] for one in group) for counts in grid.counts]
        rows = nlargest(_MOST_COMPARED, range(len(work)), key=work.__getitem__)
        # For all ranks or for none, or those that keep it would seem late.
        if work[rows[0]] > little and all(
            loop.exposure(row, group) * work[row] < min(little, work[row] / 2)
            for row in rows
            if work[row] > little
        ):
            table.update(dict.fromkeys(map(ord, group), wait))
    texts = (row.translate(table) for row in grid.rows)
    return grid.with_rows(dict(zip(grid.ranks, texts, strict=True)))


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
