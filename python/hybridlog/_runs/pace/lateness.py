"""Finds the ranks that others waited for, and what they did more of than the others.

Time is cut into *rounds*. In each, the job loses the busiest rank's work less the mean. A late rank
is often past its slow line by the time that the others wait. So the loss goes to the places at
which it spent longer than they did, and not to where it was then.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import compress, pairwise
from math import log, sqrt
from operator import and_, itemgetter

from hybridlog._runs.pace.activities import Doing
from hybridlog._runs.pace.grid import LONG_WAITS, Grid, bits_of, mask_of
from hybridlog._runs.stacks.collectives import UNNAMED, Call

_SHORTEST_ROUND_OF_STEPS = 20
_MOST_STEPS_LOOKED_AT = 2000
_MUCH_MORE = 1.25
_FEW = 0.1  # of the waits


class Meetings(Enum):
    """When all ranks of a team are known to meet."""

    AT_WAITS = auto()  # whenever most of them wait
    AT_STEPS = auto()
    UNKNOWN = auto()


@dataclass
class Lateness:
    """All in instants."""

    lost: float = 0  # against work that is spread evenly
    cost: float = 0  # against the work of the ranks that were not late
    # By activity: the late ranks' time in it less the others', and each rank's part in that.
    excess: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    by_rank: defaultdict[str, defaultdict[int, float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )

    def add_round(self, grid: Grid, start: int, end: int, least: float, most: float) -> None:
        """A loss of no more than `least` is noise, and one over `most` is cut."""
        work, count = grid.count(Doing.WORK, start, end), len(grid.rows)
        busiest, mean = max(work), sum(work) / count
        if min(busiest - mean, most) <= least:
            return
        # A rank may have worked where it has no samples.
        unknown = grid.count(Doing.UNKNOWN, start, end)
        doubt = max(sum(unknown) / count - unknown[work.index(busiest)], 0)
        if (lost := min(busiest - mean - doubt, most)) <= least:
            return
        late = {row for row, own in enumerate(work) if 2 * own > busiest + mean}
        self.lost += lost
        self.cost += lost * count / (count - len(late))
        others: Counter[str] = Counter()
        last: Counter[str] = Counter()
        pivot = next(at for at in reversed(range(start, end)) if grid.tallies[at].work)
        for row, text in enumerate(grid.rows):
            if row not in late:
                others.update(text[start:end])
                last[text[pivot]] += 1
        # The last sample of work is what showed a rank to be late, so it overstates its place.
        usual = {one: (n - last[one] / 2) / (count - len(late)) for one, n in others.items()}
        for one, share in usual.items():
            self.excess[one] -= share
        for row in late:
            for one, seen in Counter(grid.rows[row][start:end]).items():
                own = seen - (one == grid.rows[row][pivot]) / 2
                self.excess[one] += own / len(late)
                self.by_rank[one][row] += own - usual.get(one, 0)


def lateness_in(grid: Grid, step_indexes: Sequence[int], meetings: Meetings) -> Lateness:
    """The whole run as one round shows a small steady delay, and short rounds one that moves."""
    whole, short = Lateness(), Lateness()
    whole.add_round(grid, 0, grid.length, _noise(grid, 0, grid.length), grid.length)
    if grid.clock_error is None or meetings == Meetings.UNKNOWN:
        return whole
    # Such ranks wait by design, but have the same work in a whole step.
    if meetings == Meetings.AT_STEPS or _is_pipeline(grid, step_indexes):
        for start, end in _spaced(step_indexes):
            short.add_round(grid, start, end, _noise(grid, start, end) + grid.clock_error, end)
    else:
        for start, end in _until_releases(grid):
            waited = sum(one.long for one in grid.tallies[start:end] if one.work)
            short.add_round(grid, start, end, grid.clock_error, waited / len(grid.rows))
    # Rounds of a sample or two overstate whatever a late rank does last.
    return short if short.lost > _MUCH_MORE * whole.lost else whole


def _noise(grid: Grid, start: int, end: int) -> float:
    """By how much the busiest of even ranks can seem to exceed the mean, as samples fall."""
    count = len(grid.rows)
    waits = sum(one.waits for one in grid.tallies[start:end]) / count
    return (1 + sqrt(2 * log(count))) * sqrt(waits * (1 - waits / (end - start)))


def _share_of_waits(grid: Grid, is_wanted: Callable[[Call], bool]) -> float:
    calls = [(call, n) for one, n in grid.totals.items() if (call := grid.activities[one].call)]
    return sum(n for call, n in calls if is_wanted(call)) / max(sum(n for _, n in calls), 1)


def may_wait_in_sends(grid: Grid) -> bool:
    """`work.wait()` has no name, and may be for a send or for a collective."""
    return _share_of_waits(grid, lambda call: call.is_point_to_point or call == UNNAMED) > _FEW


def _is_pipeline(grid: Grid, step_indexes: Sequence[int]) -> bool:
    if _share_of_waits(grid, lambda call: call.is_point_to_point) > _FEW:
        return True
    return may_wait_in_sends(grid) and not _wait_one_way(grid, step_indexes)


def _wait_one_way(grid: Grid, step_indexes: Sequence[int]) -> bool:
    """Whether steps are known to have no two ranks that each wait for the other, as stages do."""
    waits, works = mask_of(*LONG_WAITS), mask_of(Doing.WORK)

    def sides(index: int) -> tuple[int, int]:
        column = grid.column(index)
        return bits_of(column.translate(waits)), bits_of(column.translate(works))

    error = grid.clock_error or 0
    are_mutual = []
    for start, end in pairwise(step_indexes[:_MOST_STEPS_LOOKED_AT]):
        # The wait that ends a step may show in the instant in which the next one begins.
        span = range(start + 1 + error, min(end + 1 - error, grid.length))
        seen = [sides(at) for at in span if grid.tallies[at].work and grid.tallies[at].long]
        if len(seen) > 1:
            are_mutual.append(any(a[0] & b[1] and a[1] & b[0] for a, b in pairwise(seen)))
    return len(are_mutual) >= 10 and sum(are_mutual) < len(are_mutual) / 10


def _spaced(indexes: Iterable[int]) -> Iterator[tuple[int, int]]:
    kept: list[int] = []
    for index in indexes:
        if not kept or index - kept[-1] >= _SHORTEST_ROUND_OF_STEPS:
            kept.append(index)
    return pairwise(kept)


def _until_releases(grid: Grid) -> Iterator[tuple[int, int]]:
    """A round ends when most ranks wait, and one of them then goes on."""
    waits, works = mask_of(*LONG_WAITS), mask_of(Doing.WORK)
    places = {one: grid.activities[one].place for one in grid.totals}
    count = len(grid.rows)

    def is_released(index: int) -> bool:
        """Not if a subgroup goes on, while as many others wait for it elsewhere."""
        waited, work = grid.column(index - 1).translate(waits), grid.column(index).translate(works)
        if not bits_of(waited) & bits_of(work):
            return False
        own = places[next(compress(grid.rows, map(and_, waited, work)))[index - 1]]
        seen = Counter(map(itemgetter(index - 1), compress(grid.rows, waited)))
        return 2 * sum(n for one, n in seen.items() if places[one] == own) > seen.total()

    ends = {
        index
        for index, (before, after) in enumerate(pairwise(grid.tallies), 1)
        if 2 * before.long >= count and (2 * after.waits < count or is_released(index))
    }
    return pairwise(sorted(ends.union(grid.edges)))
