"""What the hosts' samples tell of the work of their GPUs."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from heapq import nlargest

from hybridlog._runs.pace.activities import Activities, Doing
from hybridlog._runs.pace.gpu_loop import Loop
from hybridlog._runs.pace.gpu_queue import exposure
from hybridlog._runs.pace.grid import Grid
from hybridlog._runs.pace.steps import Stretch, seconds_per_step

_LITTLE = 0.03  # of the time
_MOST_COMPARED = 8


def as_felt(grid: Grid, stretches: Sequence[Stretch]) -> tuple[Grid, Loop]:
    """A grid whose work is what other ranks may have to wait for, and the loop to judge it by."""
    loop = Loop(grid, stretches)
    if not grid.has_gpus:
        return grid, loop
    if (with_runs := _with_own_runs(grid, loop.usual_step)) is not grid:
        grid, loop = with_runs, Loop(with_runs, stretches)
    return _without_hidden_work(grid, loop), loop


def _with_own_runs(grid: Grid, step: float) -> Grid:
    """A rank that runs the model by itself for a while, as to evaluate, is at work as it waits."""
    seen = {one: grid.activities[one] for one in grid.totals}
    ranks_at = Counter(at for own in grid.counts for at in {seen[one].position for one in own})
    rare = {one for one in seen if 2 * ranks_at[seen[one].position] <= len(grid.rows)}
    rare.add(Activities.UNKNOWN)
    launches = {one for one in seen if seen[one].launches}
    rows = dict(zip(grid.ranks, grid.rows, strict=True))
    for row, (rank, counts) in enumerate(zip(grid.ranks, grid.counts, strict=True)):
        alone = sum(counts[one] for one in launches & rare)
        shared = sum(counts[one] for one in launches) - alone
        if not (alone and shared):  # with none shared, it may be a stage of a pipeline
            continue
        chance = 4 * grid.length / max(grid.length - sum(counts[one] for one in rare), 1)
        shortest = round(min(max(step + 1, chance), grid.length))
        spans = []
        for run in grid.runs(row, rare, shortest):
            if not launches.isdisjoint(run[0]):
                # Unless the host has just waited, the step's own kernels come first.
                is_synced = seen[rows[rank][run.start() - 1]].doing == Doing.GPU_WAIT
                spans.append((run.start() + (0 if is_synced else round(step / 2)), run.end()))
        # A long wait after a few launches is for the steps before them.
        if 0 < sum(end - start for start, end in spans) <= 3 * alone * grid.length / shared:
            rows[rank] = _as_work(grid, rows[rank], spans)
    return grid.with_rows(rows)


def _as_work(grid: Grid, row: str, spans: list[tuple[int, int]]) -> str:
    ((commonest, _),) = Counter("".join(row[start:end] for start, end in spans)).most_common(1)
    work, samples = grid.activities.as_work(grid.activities[commonest]), list(row)
    for start, end in spans:
        samples[start:end] = work * (end - start)
    return "".join(samples)


def _without_hidden_work(grid: Grid, loop: Loop) -> Grid:
    """Work beside a busy GPU is as good as a wait for it."""
    places: defaultdict[Hashable, list[str]] = defaultdict(list)
    for one in grid.totals:
        activity = grid.activities[one]
        if activity.doing == Doing.WORK and not activity.launches and activity.kind != "cpu":
            places[activity.place].append(one)
    waits = (one for one in grid.totals if grid.activities[one].doing == Doing.GPU_WAIT)
    wait = max(waits, key=grid.totals.__getitem__, default=Activities.UNKNOWN)
    tables: list[dict[int, str]] = [{} for _ in grid.rows]
    alone = list(filter(loop.syncs_alone, range(len(grid.rows))))[:_MOST_COMPARED]
    little = _LITTLE * grid.length
    for group in (one for one in places.values() if sum(grid.totals[at] for at in one) > little):
        work = [sum(counts[one] for one in group) for counts in grid.counts]
        busiest = nlargest(_MOST_COMPARED, range(len(work)), key=work.__getitem__)
        exposures = {
            row: exposure(loop, row, group) for row in {*busiest, *alone} if work[row] > little
        }
        # A rank's own sync may expose what all do. Any other that kept it would only seem late.
        kept = {row for row in alone if exposures.get(row, 0) > 0.7}
        rest = [(exposures[row], work[row]) for row in exposures.keys() - kept]
        if rest and all(part < 0.3 and (kept or part * own < little) for part, own in rest):
            for row in set(range(len(tables))) - kept:
                tables[row].update(dict.fromkeys(map(ord, group), wait))
    texts = map(str.translate, grid.rows, tables)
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
