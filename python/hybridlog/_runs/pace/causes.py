"""Decides which losses of time are large and certain enough to be called causes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, pairwise
from statistics import median_low
from typing import NamedTuple

from hybridlog._runs.pace.activities import Doing, Kind
from hybridlog._runs.pace.gpu_loop import Loop
from hybridlog._runs.pace.gpu_queue import exposure
from hybridlog._runs.pace.gpus import slower_on_gpus
from hybridlog._runs.pace.grid import Grid, mask_of
from hybridlog._runs.pace.lateness import Lateness
from hybridlog._runs.pace.steps import Stretch
from hybridlog._runs.stacks.frames import user_frame
from hybridlog._runs.stacks.snapshots import Thread

# Shares of the job's time: of all late ranks together, and of each cause after the costliest.
LEAST_SHARE, _LEAST_FURTHER_SHARE = 0.08, 0.05
_LEAST_INSTANTS = 20
_MOST_NAMED_IN_TURN = 8
_NEARBY_LINES = 5


class Cause(NamedTuple):
    ranks: list[int]
    kind: Kind
    thread: Thread  # a stack that shows where
    cost: float  # in instants, like the next
    lost: float  # against work that is spread evenly
    moves: bool = False  # from rank to rank


def late_causes(grid: Grid, lateness: Lateness, loop: Loop) -> list[Cause]:
    found = _by_place(grid, lateness)
    usual = grid.starved_share

    def real_part(cause: Cause, activities: list[str]) -> float:
        rows = [grid.ranks.index(rank) for rank in cause.ranks[:_MOST_NAMED_IN_TURN]]
        if not cause.moves and any(works_apart(grid, at) and not _sends(grid, at) for at in rows):
            return 0
        if cause.kind == "cpu":  # on a busy machine all ranks queue, and some by chance for longer
            others = set(range(len(grid.rows))).difference(rows)
            return not cause.moves and _queueing(grid, rows) > 3 * _queueing(grid, others)
        return median_low(exposure(loop, row, activities) for row in rows)

    parts = ((cause, real_part(cause, activities)) for cause, activities in found)
    # To spread the work takes away its real part first.
    causes = [
        one._replace(cost=one.cost * x, lost=min(one.lost, one.cost * x)) for one, x in parts if x
    ]
    causes.sort(key=lambda one: -one.cost)
    # A rank that has queued for a processor is late wherever it is next seen.
    doubt = usual if any(one.moves and one.kind == "code" for one in causes[:1]) else 0
    least = max((LEAST_SHARE + doubt) * grid.length, _LEAST_INSTANTS)
    if sum(one.cost for one in causes) < least or 3 * causes[0].cost < least:
        return []
    further = (_LEAST_FURTHER_SHARE + usual) * grid.length
    return causes[:1] + [one for one in causes[1:] if one.cost >= further]


def _by_place(grid: Grid, lateness: Lateness) -> list[tuple[Cause, list[str]]]:
    """The costliest first, each with its activities."""
    groups: defaultdict[object, list[str]] = defaultdict(list)
    for one in sorted(lateness.excess, key=lambda one: -lateness.excess[one]):
        activity = grid.activities[one]
        if activity.doing == Doing.WORK:
            is_anywhere = activity.kind in ("gc", "cpu")
            groups[activity.kind, None if is_anywhere else activity.place].append(one)
    excess = [(sum(lateness.excess[one] for one in group), group) for group in groups.values()]
    excess = sorted((pair for pair in excess if pair[0] > 0), reverse=True)
    total = sum(amount for amount, _ in excess)
    found: list[tuple[Cause, list[str]]] = []
    for amount, group in excess[:100]:
        ranks, moves = _late_ranks(grid, lateness, group, amount)
        kind, thread = grid.activities[group[0]].kind, grid.activities[group[0]].thread
        share = amount / total
        cause = Cause(ranks, kind, thread, share * lateness.cost, share * lateness.lost, moves)
        is_small = cause.cost < _LEAST_FURTHER_SHARE * grid.length
        for at, (earlier, activities) in enumerate(found):
            if _are_neighbours(earlier, cause) and (is_small or earlier.ranks == ranks):
                cost, lost = earlier.cost + cause.cost, earlier.lost + cause.lost
                found[at] = earlier._replace(cost=cost, lost=lost), activities + group
                break
        else:
            found.append((cause, group))
    return sorted((pair for pair in found if pair[0].ranks), key=lambda pair: -pair[0].cost)


def _late_ranks(
    grid: Grid, lateness: Lateness, activities: list[str], excess: float
) -> tuple[list[int], bool]:
    """Also whether they were late in turn, rather than together."""
    parts: defaultdict[int, float] = defaultdict(float)
    for one in activities:
        for row, part in lateness.by_rank[one].items():
            parts[row] += part
    largest = max(parts.values(), default=0)
    rows = sorted(row for row, part in parts.items() if 3 * part > largest)
    moves = 1.5 * sum(parts[row] for row in rows) < len(rows) * excess and len(rows) > 1
    are_few = len(rows) <= min(len(grid.rows) / 2, _MOST_NAMED_IN_TURN)
    if moves and not (are_few and sum(parts[row] for row in rows) > 0.9 * sum(parts.values())):
        return grid.ranks, True
    return [grid.ranks[row] for row in rows], moves


def _are_neighbours(one: Cause, other: Cause) -> bool:
    """As the lines of one slow loop are."""
    here, there = user_frame(one.thread.python), user_frame(other.thread.python)
    if not (here and there) or one.kind != other.kind:
        return False
    is_one_function = (here.file, here.function) == (there.file, there.function)
    return is_one_function and abs((here.line or 0) - (there.line or 0)) <= _NEARBY_LINES


def _queueing(grid: Grid, rows: Iterable[int]) -> float:
    """The share of the time in which they wanted a processor, and had none."""
    seen = [(grid.activities[one], n) for row in rows for one, n in grid.counts[row].items()]
    starved = sum(n for activity, n in seen if activity.kind == "cpu")
    return starved / (starved + sum(n for activity, n in seen if activity.is_running) + 5)


def _sends(grid: Grid, row: int) -> bool:
    calls = (grid.activities[one].call for one in grid.counts[row])
    return any(call and call.is_point_to_point for call in calls)


def works_apart(grid: Grid, row: int) -> bool:
    """Whether it runs other code than the rest, as an evaluator or a server does."""
    own = {grid.activities[one].place for one in grid.counts[row]}
    others = [(grid.activities[one], n) for one, n in (grid.totals - grid.counts[row]).items()]
    others = [(one, n) for one, n in others if not one.is_start_up]
    total = sum(n for _, n in others) + grid.length
    is_busy = 5 * sum(n for one, n in others if one.doing == Doing.WORK) > total
    return is_busy and 20 * sum(n for one, n in others if one.place in own) < total


def shared_cause(grid: Grid, stretches: Sequence[Stretch]) -> list[Cause]:
    """The time in which all ranks waited, if that is a cause."""
    count = len(grid.rows)
    kind: Kind = "communication"
    if grid.has_gpus:
        waits = [not one.work and 4 * one.gpu >= 3 * count for one in grid.tallies]
        cost, least, kind = slower_on_gpus(grid, waits, stretches), LEAST_SHARE, "device"
    else:
        # A short transfer that keeps gloo's threads busy is ordinary work.
        inside = [not one.work and 2 * one.long >= count for one in grid.tallies]
        waits = [
            now and (before or not one.busy)
            for one, (before, now) in zip(grid.tallies, pairwise([False, *inside]), strict=True)
        ]
        # A rank that is frozen now and then, as by a quota, has no samples while the others wait.
        unseen = (
            sum(compress(grid.doing(row).translate(mask_of(Doing.UNKNOWN)), waits))
            for row in range(count)
        )
        cost, least = sum(waits) - max(unseen), LEAST_SHARE + grid.starved_share
    if cost < max(least * grid.length, _LEAST_INSTANTS):
        return []
    seen = Counter(one for row in grid.rows[:8] for one, w in zip(row, waits, strict=True) if w)
    thread = grid.activities[seen.most_common(1)[0][0]].thread
    return [Cause([], kind, thread, cost, cost)]
