"""Says where a job's time went, from its samples. docs/slow-jobs.md has the method."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.pace.activities import Doing
from hybridlog._runs.pace.causes import Cause, late_causes, shared_cause
from hybridlog._runs.pace.grid import WAITS, Grid, mask_of
from hybridlog._runs.pace.lateness import lateness_in
from hybridlog._runs.pace.loading import Loaded, load
from hybridlog._runs.pace.pauses import Pause, pauses_of
from hybridlog._runs.pace.steps import Stretch, seconds_per_step, stretches_of
from hybridlog._runs.pace.teams import team_in
from hybridlog._runs.stacks.frames import Address
from hybridlog._runs.stacks.places import outside_platform
from hybridlog._runs.text.humanize import named
from hybridlog._runs.text.notes import Notes

_SHORTEST = round(4 / PERIOD)
_LIKELY_STEP = 5  # seconds, at most
_MOST_COLUMNS, _MOST_POINTS = 120, 600


class HeatMap(NamedTuple):
    columns: list[tuple[float, float]]  # spans of time
    rows: dict[int, bytes]  # the percent of each in which the rank worked while most others waited


class Pace(NamedTuple):
    """Times are seconds since 1970."""

    seconds_per_step: float | None
    waiting: float
    slowdown: float
    causes: list[Cause]
    pauses: list[Pause]
    others_waiting: float  # `waiting` of the ranks that the first cause does not name
    instants: int  # that the causes' amounts are out of
    seconds: float  # that those stand for
    step_times: list[tuple[float, float]]  # when, and the seconds that a step took then
    waited_for: HeatMap

    def addresses(self) -> Iterator[Address]:
        for thread in [one.thread for one in self.causes] + [one.thread for one in self.pauses]:
            yield from outside_platform(thread.native)


def pace_of(attempt: Attempt, notes: Notes) -> Pace | None:
    if (whole := load([process for _, process in sorted(attempt.ranks.items())], notes)) is None:
        return None
    team, lost, causes = whole, 0.0, list[Cause]()
    if lacking := set(range(attempt.world_size)).difference(whole.grid.ranks):
        if whole.grid.length >= _SHORTEST:
            notes.add(f"{named(lacking, 'has', 'have')} no samples, so no rank can be called slow")
    elif _can_be_judged(whole) and _can_be_judged(team := team_in(whole, attempt, notes)):
        lost, causes = _losses(team, team is whole)
    grid, stretches = team.grid, stretches_of(whole.steps)
    late = set(causes[0].ranks if causes and len(causes[0].ranks) < len(grid.rows) else ())
    waiting = _waiting(whole.grid, set())
    return Pace(
        seconds_per_step=seconds_per_step(stretches) if stretches else None,
        waiting=waiting,
        slowdown=grid.length / max(grid.length - lost, 1),
        causes=causes,
        pauses=pauses_of(attempt),
        others_waiting=_waiting(grid, late) if late or team is not whole else waiting,
        instants=grid.length,
        seconds=grid.length * team.scale * PERIOD,
        step_times=_step_times(stretches),
        waited_for=_heat_map(whole.grid),
    )


def _can_be_judged(loaded: Loaded) -> bool:
    return loaded.is_steady and loaded.grid.length >= _SHORTEST


def _losses(team: Loaded, is_whole_job: bool) -> tuple[float, list[Cause]]:
    """The instants that were lost, and the causes, the costliest first."""
    grid, stretches = team.grid, stretches_of(team.steps)
    indexes = [at for one in team.steps if (at := grid.index_of(one.time)) is not None]
    lateness = lateness_in(grid, indexes, team.is_in_step)
    step = seconds_per_step(stretches) if stretches else None
    causes = late_causes(grid, lateness, (step or _LIKELY_STEP) / PERIOD)
    # Beside a GPU, a host's extra work need not cost anything.
    lost = sum(one.lost for one in causes) if grid.has_gpus else lateness.lost
    # If all of a team wait, that may be for a rank outside it.
    is_comparable = is_whole_job and len(grid.rows) > 1 and grid.clock_error is not None
    shared = shared_cause(grid, stretches) if is_comparable else []
    lost += sum(one.lost for one in shared)
    return lost, sorted(causes + shared, key=lambda cause: -cause.cost)


def _waiting(grid: Grid, left_out: set[int]) -> float:
    """When all wait for their GPUs, they are not known to wait for one another."""
    counts = _bits(bool(one.work or not one.gpu) for one in grid.tallies)
    rows = [grid.doing(row) for row, rank in enumerate(grid.ranks) if rank not in left_out]
    mask = mask_of(*WAITS)
    waits = sum((_bits(row.translate(mask)) & counts).bit_count() for row in rows)
    return waits / max(sum(len(row) - row.count(Doing.UNKNOWN) for row in rows), 1)


def _bits(flags: bytes | Iterator[bool]) -> int:
    return int.from_bytes(bytes(flags), "little")


def _step_times(stretches: Sequence[Stretch]) -> list[tuple[float, float]]:
    size = len(stretches) // _MOST_POINTS + 1
    groups = (stretches[at : at + size] for at in range(0, len(stretches), size))
    return [
        (
            group[-1].ended,
            sum(one.seconds_per_step * one.steps for one in group)
            / sum(one.steps for one in group),
        )
        for group in groups
    ]


def _heat_map(grid: Grid) -> HeatMap:
    parts = list(grid.parts(min(_MOST_COLUMNS, grid.length // 20)))
    most_wait = _bits(2 * one.waits >= len(grid.rows) for one in grid.tallies)
    works, rows = mask_of(Doing.WORK), {}
    for row, rank in enumerate(grid.ranks):
        flags = (_bits(grid.doing(row).translate(works)) & most_wait).to_bytes(
            grid.length, "little"
        )
        rows[rank] = bytes(
            100 * flags.count(1, start, end) // (end - start) for start, end in parts
        )
    return HeatMap([(grid.time_of(a), grid.time_of(b - 1) + PERIOD) for a, b in parts], rows)
