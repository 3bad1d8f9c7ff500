"""Finds the ranks that can be compared, since one job may run groups that never meet.

Each rank of another group would look late, only because it waits less.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from math import log2

from hybridlog._runs.files.samples import PERIOD
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.pace.activities import Doing
from hybridlog._runs.pace.grid import LONG_WAITS, Grid, mask_of
from hybridlog._runs.pace.loading import Loaded, load
from hybridlog._runs.pace.steps import FEWEST_COMPARED
from hybridlog._runs.text.humanize import named
from hybridlog._runs.text.notes import Notes

_MOST_COMPARED = 20_000  # instants
# In bits. A rank that stays at one line tells nothing. In a minute, chance gives ranks up to 0.01
# in common, and more if they have many places. A pipeline's stages have 0.04, and other ranks 0.1.
_LEAST_VARIETY = 0.15
_CHANCE, _CHANCE_FOR_EACH_BIT = 0.008, 0.015


def team_in(whole: Loaded, attempt: Attempt, notes: Notes) -> Loaded:
    """The rank that waits most, and those that it may be waiting for."""
    grid = whole.grid
    row = max(range(len(grid.rows)), key=lambda row: _waits(grid, row))
    waiter, team = grid.ranks[row], whole
    apart = whole.drifting if len(whole.steps) >= FEWEST_COMPARED else _unrelated(grid, row)
    while apart:
        ranks = apart if waiter in apart else set(team.grid.ranks) - apart
        processes = [attempt.ranks[rank] for rank in (waiter, *sorted(ranks - {waiter}))]
        if (smaller := load(processes, notes)) is None:
            break
        team, apart = smaller, smaller.drifting
    if others := set(grid.ranks).difference(team.grid.ranks):
        notes.add(
            f"{named(others, 'does', 'do')} not keep step with rank {waiter}, which waits most, "
            "and cannot be called slow"
        )
    return team


def _unrelated(grid: Grid, waiter: int) -> set[int]:
    """With no steps to go by: where one rank is tells much of where a rank is that it meets."""
    if grid.clock_error != 0:
        return set()
    numbers: dict[Hashable, int] = {}
    places = {
        ord(one): numbers.setdefault(grid.activities[one].place, len(numbers))
        for one in grid.totals
    }
    rows = [row[:_MOST_COMPARED].translate(places) for row in grid.rows]
    waiters = _entropy(rows[waiter])

    def is_unrelated(row: str) -> bool:
        own = _entropy(row)
        shared = own + waiters - _entropy(zip(row, rows[waiter], strict=True))
        variety = min(own, waiters)
        return variety > _LEAST_VARIETY and shared < _CHANCE + _CHANCE_FOR_EACH_BIT * variety

    apart = [at for at, row in enumerate(rows) if is_unrelated(row)]
    # One rank that never waits is no group, and may be late for meetings that are far apart.
    is_lone = len(apart) == 1 and 10 * _waits(grid, apart[0]) < _waits(grid, waiter)
    if is_lone and _waits_for_seconds(grid, waiter):
        return set()
    return {grid.ranks[at] for at in apart}


def _waits(grid: Grid, row: int) -> int:
    return sum(map(grid.doing(row).count, LONG_WAITS))


def _waits_for_seconds(grid: Grid, row: int) -> bool:
    """At a time, as a rule."""
    spells = grid.doing(row).translate(mask_of(Doing.UNKNOWN, *LONG_WAITS)).split(b"\0")
    return 2 * sum(len(one) for one in spells if len(one) * PERIOD >= 1) > _waits(grid, row)


def _entropy(seen: Iterable[Hashable]) -> float:
    counts = Counter(seen)
    total = counts.total()
    return sum(n * log2(total / n) for n in counts.values()) / total
