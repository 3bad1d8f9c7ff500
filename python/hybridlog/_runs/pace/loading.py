"""Reads some ranks' samples into a grid, on one clock."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.model.processes import Process
from hybridlog._runs.pace.activities import Activities
from hybridlog._runs.pace.grid import Grid, windows_in
from hybridlog._runs.pace.process_samples import ProcessSamples, Step
from hybridlog._runs.pace.steps import (
    Comparison,
    Reference,
    Stretch,
    roughly_ahead_by,
    stretches_of,
)
from hybridlog._runs.text.notes import Notes

# These bound the time and the memory of the analysis.
_MOST_SAMPLES, _MOST_INSTANTS = 12_000_000, 300_000
_READS_AT_ONCE = 4
PHASES = 4  # equal parts of the run
_MEETINGS_IN_START_UP = 3
_GAP = re.compile(Activities.UNKNOWN * round(1 / PERIOD) + "+")


class Loaded(NamedTuple):
    grid: Grid
    stretches: list[Stretch]  # of the first rank
    scale: float  # the run's length over the grid's
    overlaps: bool  # whether there is a time of which all ranks have samples
    step_indexes: list[int]
    group_uses: dict[int, list[Counter[int]]]  # by rank, phase and process group
    comparisons: dict[int, Comparison]  # of each rank's steps with the first's
    is_in_step: bool  # false if many ranks are known to begin their steps at other moments


def load(processes: Sequence[Process], notes: Notes, parts: int = 1) -> Loaded | None:
    """It gets one of `parts` equal shares of the time and the memory."""
    activities = Activities(notes)
    rows: dict[int, str] = {}
    clocks: dict[str, float] = {}  # by how much each host's clock is ahead
    steps: list[Step] = []
    groups: dict[int, list[tuple[float, int, int]]] = {}
    comparisons: dict[int, Comparison] = {}
    out_of_step = 0
    whole, span, windows, has_steps, is_rough = range(0), range(0), [range(0)], False, False
    for process, samples in _with_samples(processes, notes):
        if not rows:
            steps, whole, clocks[process.host] = samples.steps(), samples.span, 0
            has_steps = bool(span := _after_first_step(steps, samples.span))
            span = span or samples.span
            most = min(_MOST_SAMPLES // len(processes), _MOST_INSTANTS) // parts
            windows = windows_in(span, most, [round(step.time / PERIOD) for step in steps])
            reference = Reference(steps)
        comparison = comparisons[process.rank] = reference.compare(samples.last_steps())
        if process.host not in clocks and comparison.is_steady:
            clocks[process.host] = median(comparison.gaps)
        elif process.host not in clocks:  # ranks begin at about the same moment, or else end at it
            gaps = samples.span.start - whole.start, samples.span.stop - whole.stop
            clocks[process.host], is_rough = roughly_ahead_by(min(gaps, key=abs) * PERIOD), True
        out_of_step += comparison.is_out_of_step(clocks[process.host])
        shift = round(clocks[process.host] / PERIOD)
        shifted = (range(window.start + shift, window.stop + shift) for window in windows)
        rows[process.rank], uses = samples.row(shifted, activities)
        groups[process.rank] = [((at - shift) * PERIOD, group, n) for at, group, n in uses]
    rows = {rank: row for rank, row in sorted(rows.items()) if row.strip(Activities.UNKNOWN)}
    if not rows:
        return None
    # Instants lie unevenly, so a shift by whole ones leaves an error at both ends of a wait.
    is_shifted = any(round(ahead / PERIOD) for ahead in clocks.values())
    grid = Grid(rows, windows, activities, None if is_rough else 2 * is_shifted)
    scale = len(span) / grid.length
    common = _without_gaps(grid)
    grid = common or grid
    indexes = (grid.index_of(one.time) for one in steps if has_steps)
    return Loaded(
        grid,
        stretches_of(steps),
        scale,
        overlaps=common is not None,
        step_indexes=[at for at in indexes if at is not None],
        group_uses={rank: _uses_within(grid, groups[rank]) for rank in rows},
        comparisons={rank: comparisons[rank] for rank in rows},
        is_in_step=3 * out_of_step < len(rows),
    )


def past_start_up(team: Loaded | None) -> Loaded | None:
    """For ranks that meet. None if no part of the run is known to be."""
    if not (team and team.overlaps):
        return None
    grid = team.grid if team.step_indexes else _between_meetings(team.grid)
    return team._replace(grid=grid) if grid else None


def _uses_within(grid: Grid, groups: list[tuple[float, int, int]]) -> list[Counter[int]]:
    uses = [Counter[int]() for _ in range(PHASES)]
    for time, group, count in groups:
        if (index := grid.index_of(time)) is not None and count > 0:
            uses[PHASES * index // (grid.length + 1)][group] += count
    return uses


def _with_samples(
    processes: Sequence[Process], notes: Notes
) -> Iterator[tuple[Process, ProcessSamples]]:
    """Several ranks' files are read at once, since the disk takes as long as all the rest."""
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        reads = (pool.submit(ProcessSamples.of, process, notes) for process in processes)
        begun = deque(islice(reads, _READS_AT_ONCE))
        for process in processes:
            begun.extend(islice(reads, 1))
            if (samples := begun.popleft().result()) and samples.span:
                yield process, samples


def _after_first_step(steps: list[Step], span: range) -> range:
    """It ends with the last step too, since what follows is the job's end, or a hang."""
    if len(steps) < 3:
        return range(0)
    start, end = steps[0 if steps[0].counts_optimizer else 1].time, steps[-1].time
    return range(max(round(start / PERIOD), span.start), min(round(end / PERIOD), span.stop))


def _without_gaps(grid: Grid) -> Grid | None:
    """While a rank has no samples, the others would get the blame for what it does."""
    gaps = sorted(match.span() for row in grid.rows for match in _GAP.finditer(row))
    if not gaps:
        return grid
    spans, reached = [], 0
    for start, end in (*gaps, (grid.length, grid.length)):
        if start > reached:
            spans.append((reached, start))
        reached = max(reached, end)
    return grid.cut(spans) if spans else None


def _between_meetings(grid: Grid) -> Grid | None:
    """With no steps, start-up lasts until the ranks have met a few times after their imports.

    The last meeting is the job's end, or that of a hang.
    """
    early = [one for one in grid.totals if grid.activities[one].is_start_up]
    half, count = grid.length // 2, len(grid.rows)
    start = max((row.rfind(one, 0, half) for row in grid.rows for one in early), default=0)
    meetings = [
        index
        for index, (now, then) in enumerate(pairwise(grid.tallies), 1)
        if index > start and 2 * now.waits >= count > 2 * (then.long + then.unknown)
    ][_MEETINGS_IN_START_UP - 1 : -1]
    return grid.cut([(meetings[0], meetings[-1])]) if len(meetings) > 1 else None
