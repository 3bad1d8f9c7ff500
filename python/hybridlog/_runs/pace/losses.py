"""What the causes cost ranks that meet."""

from collections.abc import Collection
from typing import NamedTuple

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.activities import Doing
from hybridlog._runs.pace.causes import Cause, late_causes, shared_cause
from hybridlog._runs.pace.gpus import as_felt
from hybridlog._runs.pace.grid import WAITS, Grid, bits_of, mask_of
from hybridlog._runs.pace.lateness import lateness_in
from hybridlog._runs.pace.loading import Loaded
from hybridlog._runs.pace.teams import may_be_several, meetings_of


class Loss(NamedTuple):
    """What a cause means for the ranks that meet the late ones."""

    cause: Cause
    share: float  # of their time
    seconds: float
    gain: float  # how many times as fast they would run without it
    names_all: bool  # of them
    others_waiting: float  # `Pace.waiting` of those that it does not name, or else of all


def losses_of(team: Loaded, is_whole_job: bool) -> tuple[float, list[Loss]]:
    """With the team's slowdown."""
    grid, loop = as_felt(team.grid, team.stretches)
    lateness = lateness_in(grid, team.step_indexes, meetings_of(team))
    causes = late_causes(grid, lateness, loop)
    # Beside a GPU, a host's extra work need not cost anything.
    lost = sum(one.lost for one in causes) if grid.has_gpus else lateness.lost
    # One late rank is busier than its peers, whoever they are. More may be a pipeline of their own.
    if len({rank for one in causes for rank in one.ranks}) > 1 and may_be_several(team):
        causes, lost = [], 0
    # If all of a team wait, that may be for a rank outside it.
    is_known = is_whole_job and grid.clock_error is not None
    shared = shared_cause(team.grid, team.stretches) if is_known else []
    lost += sum(one.lost for one in shared)
    causes += shared

    late = {rank for one in causes for rank in one.ranks}

    def gain(instants: float) -> float:
        return grid.length / max(grid.length - instants, 1)

    def loss_of(cause: Cause) -> Loss:
        names_all = cause.ranks == grid.ranks
        return Loss(
            cause,
            share=cause.cost / grid.length,
            seconds=cause.cost * team.scale * PERIOD,
            gain=gain(lost if len(causes) == 1 else cause.lost),
            names_all=names_all,
            others_waiting=waiting_in(grid, late, () if names_all else set(cause.ranks)),
        )

    return gain(lost), list(map(loss_of, causes))


def awaited_rows(grid: Grid, late: Collection[int]) -> list[int]:
    """Beside GPUs, one host works while others wait without holding them up. Only causes show."""
    return [row for row, rank in enumerate(grid.ranks) if rank in late or not grid.has_gpus]


def waiting_in(grid: Grid, late: Collection[int], left_out: Collection[int] = ()) -> float:
    """For one another, and not for their GPUs."""
    # Beside GPUs, a brief wait is most likely the end of one for a GPU.
    counts = bits_of(not one.gpu and (one.long > 0 or not grid.has_gpus) for one in grid.tallies)
    works = mask_of(Doing.WORK)
    for row in awaited_rows(grid, late) if grid.has_gpus else []:
        counts |= bits_of(grid.doing(row).translate(works))
    rows = [grid.doing(row) for row, rank in enumerate(grid.ranks) if rank not in left_out]
    mask = mask_of(*WAITS)
    waits = sum((bits_of(row.translate(mask)) & counts).bit_count() for row in rows)
    return waits / max(sum(len(row) - row.count(Doing.UNKNOWN) for row in rows), 1)
