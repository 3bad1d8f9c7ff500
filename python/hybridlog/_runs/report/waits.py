"""Who waits for whom, as data and as the lines under the verdict."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hybridlog._runs.diagnosis import Diagnosis
from hybridlog._runs.report.describe import at, wait_words
from hybridlog._runs.stacks.collectives import Call
from hybridlog._runs.stacks.places import Symbols, common_place
from hybridlog._runs.text.humanize import counted, named, rank_ranges, shortened

_MOST_LINES = 6
_LONGEST_RANKS = 60
_LARGEST_GROUP_OF_A_SEND = 64


class Wait(NamedTuple):
    ranks: list[int]
    call: str | None  # `gpu` for a rank that waits for its GPU
    group: Sequence[int] | None
    targets: Sequence[int] | None  # empty if all the others are in the call too


def waits_of(diagnosis: Diagnosis) -> list[Wait]:
    """The suspects' first, then those for the suspects, and the larger before the smaller."""
    by_wait = defaultdict(list)
    for state, waits in diagnosis.waits.items():
        for wait in waits:
            by_wait[wait].append(state.rank)
    alike: dict[tuple[str | None, Sequence[int] | None, Sequence[int] | None], set[int]] = (
        defaultdict(set)
    )
    for wait, ranks in by_wait.items():
        # In a large group, each send would repeat the whole of it.
        is_long = wait.call.is_point_to_point and len(wait.group or ()) > _LARGEST_GROUP_OF_A_SEND
        alike[wait.call.name, None if is_long else wait.group, wait.targets].update(ranks)
    suspects = set(diagnosis.finding.suspects if diagnosis.finding else ())
    return sorted(
        (Wait(sorted(ranks), *key) for key, ranks in alike.items()),
        key=lambda one: (
            suspects.isdisjoint(one.ranks),
            suspects.isdisjoint(one.targets or ()),
            -len(one.ranks),
            one.ranks,
        ),
    )


def reasoning(diagnosis: Diagnosis, waits: Sequence[Wait], symbols: Symbols) -> list[str]:
    lines = []
    verbs = ("waits", "wait") if diagnosis.is_ongoing else ("waited", "waited")
    for ranks, call, group, targets in waits[:_MOST_LINES]:
        where = common_place((diagnosis.states[rank].thread for rank in ranks), symbols)
        is_plural = len(ranks) > 1
        how = wait_words(Call(call), plural=is_plural)
        line = f"{_cut(named(ranks))} {verbs[is_plural]} {how}{at(where)}"
        if group:
            line += f", in the group {_cut(rank_ranges(group))}"
        if targets is not None:
            line += f", for {_cut(named(targets))}" if targets else ", with no rank missing"
        lines.append(line)
    if more := waits[_MOST_LINES:]:
        lines.append(f"--json has {counted(len(more), 'more wait')}")
    return lines


def _cut(ranks: str) -> str:
    return shortened(ranks, _LONGEST_RANKS)
