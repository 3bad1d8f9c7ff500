"""The stalls that ended, by place."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.stacks.collectives import waits_in
from hybridlog._runs.stacks.frames import Frame
from hybridlog._runs.stacks.places import place_of
from hybridlog._runs.stacks.snapshots import Thread

_Span = tuple[datetime, datetime]


class Pause(NamedTuple):
    ranks: list[int]
    thread: Thread  # a stack that shows where
    times: int
    seconds: float


def pauses_of(attempt: Attempt) -> list[Pause]:
    """The longest first. A rank that waited for another one's stall is left out."""
    ended = [(rank, *one) for rank, process in attempt.ranks.items() for one in process.pauses]
    own = [(since, over) for _, since, over, thread in ended if not (thread and waits_in(thread))]
    for process in attempt.ranks.values():
        if (stall := process.open_stall) and not (
            stall.snapshot and waits_in(stall.snapshot.focus)
        ):
            own.append((stall.since, attempt.last_seen))
    own = _joined(own)
    threads: dict[Frame | None, Thread] = {}
    ranks: defaultdict[Frame | None, set[int]] = defaultdict(set)
    spans: defaultdict[Frame | None, list[_Span]] = defaultdict(list)
    for rank, since, over, thread in ended:
        thread = thread or Thread(())
        if waits_in(thread) and any(start < over and since < end for start, end in own):
            continue
        place = place_of(thread, symbols={})
        threads.setdefault(place, thread)
        ranks[place].add(rank)
        spans[place].append((since, over))
    pauses = []
    for place, thread in threads.items():
        joined = _joined(spans[place])
        seconds = sum((end - start).total_seconds() for start, end in joined)
        pauses.append(Pause(sorted(ranks[place]), thread, len(joined), seconds))
    return sorted(pauses, key=lambda pause: -pause.seconds)


def _joined(spans: list[_Span]) -> list[_Span]:
    """Those whose middles lie in an earlier one become part of it."""
    joined: list[_Span] = []
    for start, end in sorted(spans):
        if joined and start + (end - start) / 2 < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
