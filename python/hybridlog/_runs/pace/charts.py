"""The figures for the page's two charts."""

from collections.abc import Sequence
from typing import NamedTuple

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.pace.activities import Doing
from hybridlog._runs.pace.grid import Grid, bits_of, mask_of
from hybridlog._runs.pace.loading import Loaded
from hybridlog._runs.pace.losses import awaited_rows
from hybridlog._runs.pace.steps import Stretch, in_groups

_MOST_COLUMNS, _MOST_POINTS = 120, 600


class HeatMap(NamedTuple):
    columns: list[tuple[float, float]]  # spans of time
    rows: dict[int, bytes]  # the percent of each in which the rank worked while most peers waited
    scale: float  # the run's length over that of the columns


def step_times(stretches: Sequence[Stretch]) -> list[tuple[float, float]]:
    groups = in_groups(stretches, len(stretches) // _MOST_POINTS + 1)
    return [(one.ended, one.seconds_per_step) for one in groups]


def heat_map(job: Loaded, teams: list[Grid], late: set[int]) -> HeatMap:
    grid = job.grid
    parts = list(grid.parts(min(_MOST_COLUMNS, grid.length // 20)))
    works, rows = mask_of(Doing.WORK), {}
    for team in teams:
        most_wait = bits_of(2 * one.waits >= len(team.rows) for one in team.tallies)
        rows.update(dict.fromkeys(team.ranks, bytes(len(parts))))
        for row in awaited_rows(team, late):
            is_awaited = bits_of(team.doing(row).translate(works)) & most_wait
            flags = is_awaited.to_bytes(grid.length, "little")
            rows[team.ranks[row]] = bytes(100 * flags.count(1, a, b) // (b - a) for a, b in parts)
    columns = [(grid.time_of(a), grid.time_of(b - 1) + PERIOD) for a, b in parts]
    return HeatMap(columns, dict(sorted(rows.items())), job.scale)
