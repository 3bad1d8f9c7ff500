"""Says where a job's time went, from its samples. docs/slow-jobs.md has the method."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from statistics import median_low
from typing import NamedTuple

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.pace.charts import HeatMap, heat_map, step_times
from hybridlog._runs.pace.loading import Loaded, load, past_start_up
from hybridlog._runs.pace.losses import Loss, losses_of, waiting_in
from hybridlog._runs.pace.pauses import Pause, pauses_of
from hybridlog._runs.pace.steps import in_groups, seconds_per_step
from hybridlog._runs.pace.teams import most_uneven, teams_in
from hybridlog._runs.stacks.frames import Address
from hybridlog._runs.stacks.places import outside_platform
from hybridlog._runs.text.humanize import named
from hybridlog._runs.text.notes import Notes

_SHORTEST = round(4 / PERIOD)
_STEPS_AHEAD = 50  # of its GPU, that a host may run. Its single steps then say nothing


class Pace(NamedTuple):
    """Times are seconds since 1970."""

    seconds_per_step: float | None
    waiting: float
    slowdown: float
    losses: list[Loss]  # the costliest first
    pauses: list[Pause]
    step_times: list[tuple[float, float]]  # when, and the seconds that a step took then
    waited_for: HeatMap

    def addresses(self) -> Iterator[Address]:
        threads = [one.cause.thread for one in self.losses] + [one.thread for one in self.pauses]
        for thread in threads:
            yield from outside_platform(thread.native)


def pace_of(attempt: Attempt, notes: Notes) -> Pace | None:
    left = _finished_early(attempt)
    processes = [process for rank, process in sorted(attempt.ranks.items()) if rank not in left]
    if (job := load(processes, notes)) is None:
        return None
    teams = teams_in(job)
    chosen = most_uneven(job.grid, teams)
    judged: Iterable[Loaded | None] = []
    if job.grid.length < _SHORTEST:
        pass
    elif lacking := set(range(attempt.world_size)).difference(job.grid.ranks, left):
        notes.add(f"{named(lacking, 'has', 'have')} no samples, so no rank can be called slow")
    elif len(teams) > 1:
        notes.add(
            f"the ranks form {len(teams):,} groups that seldom or never meet, or run other "
            "code, and a rank can be called slow only against its own"
        )
        # Each has its own steps, which give its start-up and its hosts' clocks.
        loaded = (load([attempt.ranks[at] for at in team], notes, len(chosen)) for team in chosen)
        judged = map(past_start_up, loaded)
    elif chosen and (steady := past_start_up(job)):
        job, judged = steady, [steady]
    found, stretches = [], job.stretches
    for team in judged:
        if team and team.grid.length >= _SHORTEST:
            found.append(losses_of(team, team is job))
            stretches = stretches or team.stretches
    losses = sorted((one for _, own in found for one in own), key=lambda one: -one.seconds)
    late = {rank for one in losses for rank in one.cause.ranks}
    grids = list(map(job.grid.of_ranks, chosen))
    waiting = sum(waiting_in(grid, late) * len(grid.rows) for grid in grids)
    timed = in_groups(stretches, _STEPS_AHEAD if job.grid.has_gpus else 1)
    return Pace(
        seconds_per_step=seconds_per_step(timed) if stretches else None,
        waiting=waiting / max(sum(map(len, chosen)), 1),
        slowdown=max((slowdown for slowdown, _ in found), default=1.0),
        losses=losses,
        pauses=pauses_of(attempt),
        step_times=step_times(stretches),
        waited_for=heat_map(job, grids, late),
    )


def _finished_early(attempt: Attempt) -> set[int]:
    """A few that left in the first half, as a coordinator may, and would cut the run short."""
    ages = {rank: one.last_seen - one.began for rank, one in attempt.ranks.items()}
    usual = median_low(ages.values() or [timedelta()])
    return {rank for rank, one in attempt.ranks.items() if one.exit and 2 * ages[rank] < usual}
