"""How long the steps took, and what they tell of the hosts' clocks."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from hybridlog._runs.pace.process_samples import Step

_SLACK = 10  # seconds
_MOST_COMPARED, _MOST_EPOCHS = 100, 20


class Stretch(NamedTuple):
    """One step, or several that were too quick to be kept apart."""

    seconds_per_step: float
    steps: int
    ended: float


def stretches_of(steps: Sequence[Step]) -> list[Stretch]:
    """A step that goes back, as for a new epoch, gives none."""
    return [
        Stretch((after.time - before.time) / count, count, after.time)
        for before, after in pairwise(steps)
        if (count := after.number - before.number) > 0
    ]


def seconds_per_step(stretches: Sequence[Stretch], quantile: float = 0.5) -> float:
    """Each stretch counts once, since the number may jump, as when a job resumes."""
    return sorted(stretches)[int((len(stretches) - 1) * quantile)].seconds_per_step


def roughly_ahead_by(gap: float) -> float:
    """From two hosts' times for about the same moment."""
    return gap if abs(gap) > _SLACK else 0


def clock_ahead_by(own: Sequence[Step], reference: Sequence[Step]) -> float | None:
    """Ranks leave a step's last collective together, so they begin the next together."""
    if not (own and reference):
        return None
    # A number may recur in each epoch, and one host's file may end an epoch ahead.
    rough = roughly_ahead_by(own[-1].time - reference[-1].time)
    goes_back = (i for i, (a, b) in enumerate(pairwise(reference), 1) if b.number <= a.number)
    edges = [0, *goes_back, len(reference)][-_MOST_EPOCHS:]
    epochs = [reference[start:end] for start, end in pairwise(edges)]
    gaps = []
    for step in own[-_MOST_COMPARED:]:
        times = (_time_of(step.number, epoch) for epoch in epochs)
        if choices := [step.time - time for time in times if time is not None]:
            gaps.append(min(choices, key=lambda gap: abs(gap - rough)))
    return median(gaps) if gaps else None


def _time_of(number: int, epoch: Sequence[Step]) -> float | None:
    at = bisect_left(epoch, number, key=attrgetter("number"))
    if not 0 < at < len(epoch):
        return None
    before, after = epoch[at - 1 : at + 1]
    part = (number - before.number) / (after.number - before.number)
    return before.time + part * (after.time - before.time)
