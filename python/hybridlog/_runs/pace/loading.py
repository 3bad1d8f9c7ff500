"""Reads some ranks' samples into a grid, without its start-up and on one clock."""

import re
from collections import deque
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
from hybridlog._runs.pace.steps import Reference, roughly_ahead_by
from hybridlog._runs.text.notes import Notes

# These bound the time and the memory of the analysis.
_MOST_SAMPLES, _MOST_INSTANTS = 12_000_000, 300_000
_READS_AT_ONCE = 4
_MEETINGS_IN_START_UP = 3
_GAP = re.compile(Activities.UNKNOWN * round(1 / PERIOD) + "+")


class Loaded(NamedTuple):
    grid: Grid
    steps: list[Step]  # of the first rank
    scale: float  # the run's length over the grid's
    is_steady: bool  # whether it is known to be past the start-up
    drifting: set[int]  # the ranks whose steps drift away from the first one's
    is_in_step: bool  # false if many ranks are known to begin their steps at other moments


def load(processes: Sequence[Process], notes: Notes) -> Loaded | None:
    activities = Activities(notes)
    rows: dict[int, str] = {}
    clocks: dict[str, float] = {}  # by how much each host's clock is ahead
    steps: list[Step] = []
    drifting, out_of_step = set(), 0
    whole, span, windows, has_steps, is_rough = range(0), range(0), [range(0)], False, False
    for process, samples in _with_samples(processes, notes):
        if not rows:
            steps, whole, clocks[process.host] = samples.steps(), samples.span, 0
            has_steps = bool(span := _after_first_step(steps, samples.span))
            span = span or samples.span
            most = min(_MOST_SAMPLES // len(processes), _MOST_INSTANTS)
            windows = windows_in(span, most, [round(step.time / PERIOD) for step in steps])
            reference = Reference(steps)
        comparison = reference.compare(samples.last_steps())
        if process.host not in clocks and comparison.gaps:
            clocks[process.host] = median(comparison.gaps)
        elif process.host not in clocks:  # ranks begin at about the same moment, or else end at it
            gaps = samples.span.start - whole.start, samples.span.stop - whole.stop
            clocks[process.host], is_rough = roughly_ahead_by(min(gaps, key=abs) * PERIOD), True
        if rows and comparison.drifts_away:
            drifting.add(process.rank)
        out_of_step += comparison.is_out_of_step(clocks[process.host])
        shift = round(clocks[process.host] / PERIOD)
        shifted = (range(window.start + shift, window.stop + shift) for window in windows)
        rows[process.rank] = samples.row(shifted, activities)
    rows = {rank: row for rank, row in sorted(rows.items()) if row.strip(Activities.UNKNOWN)}
    if not rows:
        return None
    # Instants lie unevenly, so a shift by whole ones leaves an error at both ends of a wait.
    is_shifted = any(round(ahead / PERIOD) for ahead in clocks.values())
    grid = Grid(rows, windows, activities, None if is_rough else 2 * is_shifted)
    scale = len(span) / grid.length
    steady = _without_gaps(grid)
    if steady and not has_steps:
        steady = _between_meetings(steady)
    is_in_step = 3 * out_of_step < len(rows)
    return Loaded(
        steady or grid, steps, scale, steady is not None, drifting & rows.keys(), is_in_step
    )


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
