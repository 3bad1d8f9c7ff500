"""How long the steps took, and what they tell of the hosts' clocks."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from hybridlog._runs.pace.process_samples import Step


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
    ordered = sorted(stretches)
    totals = list(accumulate(one.steps for one in ordered))
    return ordered[bisect_left(totals, totals[-1] * quantile)].seconds_per_step


def clock_ahead_by(own: Sequence[Step], reference: Sequence[Step]) -> float | None:
    """Ranks leave a step's last collective together, so they begin the next together."""
    goes_back = (i for i, (a, b) in enumerate(pairwise(reference), 1) if b.number <= a.number)
    known = reference[max(goes_back, default=0) :]
    gaps = []
    for step in reversed(own):
        at = bisect_left(known, step.number, key=attrgetter("number"))
        if 0 < at < len(known):
            before, after = known[at - 1 : at + 1]
            part = (step.number - before.number) / (after.number - before.number)
            gaps.append(step.time - before.time - part * (after.time - before.time))
        elif gaps:
            break
    return median(gaps) if gaps else None
