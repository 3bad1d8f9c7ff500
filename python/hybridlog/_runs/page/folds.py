"""Chooses the page's lanes. In a large job, ranks that fared alike share one."""

from collections import defaultdict
from statistics import median

from hybridlog._runs.page.timeline import Timeline
from hybridlog._runs.report.contents import Rank, Report
from hybridlog._runs.text.humanize import shortened

_MOST_UNFOLDED = 128
_MOST_KINDS = 16
# So many of the suspects get a lane each, and so do all the ranks of a kind that has so few.
_FEW = 4
_ODD_MEMORY = 1.5  # times the median


def lanes_of(report: Report, timeline: Timeline) -> list[list[int]]:
    """The ranks of each lane. Folded, the suspects come first, and then the rarest kinds."""
    if report.attempt.world_size <= _MOST_UNFOLDED:
        return [[rank] for rank in range(report.attempt.world_size)]
    lanes: list[list[int]] = []
    kinds = _kinds(report, timeline)
    for is_suspected in (True, False):
        alike = sorted((one for key, one in kinds.items() if key[0] == is_suspected), key=len)
        if len(alike) > _MOST_KINDS:
            rest = sorted(rank for ranks in alike[_MOST_KINDS - 1 :] for rank in ranks)
            alike[_MOST_KINDS - 1 :] = [rest]
        for ranks in alike:
            singly = _FEW if is_suspected or len(ranks) <= _FEW else 0
            lanes += [[rank] for rank in ranks[:singly]]
            lanes += filter(None, [ranks[singly:]])
    return lanes


def state_of(rank: Rank | None) -> str:
    if rank is None:
        return "no records"
    if not rank.is_over and (rank.ending.stall or rank.ending.process.is_stopped):
        return shortened(rank.words, 20)
    return rank.end if rank.end == "stalled" else rank.symptom or rank.end


def memory_of(rank: Rank) -> float:
    last = rank.ending.process.series.last_memory()
    return (last.memory or 0) if last else 0


def _kinds(report: Report, timeline: Timeline) -> dict[tuple[object, ...], list[int]]:
    stack = {rank: number for number, group in enumerate(report.stacks) for rank in group.ranks}
    memory = list(map(memory_of, report.ranks))
    much = _ODD_MEMORY * median(memory)
    kinds: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for rank, used in zip(report.ranks, memory, strict=True):
        number, process = rank.ending.rank, rank.ending.process
        levels = frozenset(mark.level for mark in timeline.marks.get(number, {}).values())
        nan = process.first_nan and str(process.first_nan.step)
        oddities = (process.step, stack.get(number), levels, nan, used > much)
        kinds[number in report.suspects, state_of(rank), oddities].append(number)
    for number in report.missing:
        kinds[number in report.suspects, state_of(None)].append(number)
    return kinds
