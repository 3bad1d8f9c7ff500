"""How long the steps took, and what they tell of the hosts' clocks."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import inf
from operator import attrgetter
from random import Random
from statistics import median
from typing import NamedTuple

from hybridlog._runs.pace.process_samples import Step

_SLACK = 10  # seconds
_SAME_MOMENT, _LEAST_SLACK = 0.03, 0.01
_MOST_KEPT, _MOST_COMPARED, _MOST_EPOCHS = 2000, 60, 20
_FEWEST_COMPARED = 6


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


def mean_seconds_per_step(stretches: Sequence[Stretch]) -> float:
    seconds = sum(one.seconds_per_step * one.steps for one in stretches)
    return seconds / sum(one.steps for one in stretches)


def in_groups(stretches: Sequence[Stretch], size: int) -> list[Stretch]:
    """Each of about `size` stretches."""
    count = max(len(stretches) // size, 1) if stretches else 0
    edges = [len(stretches) * at // count for at in range(count)] + [len(stretches)]
    groups = (stretches[start:end] for start, end in pairwise(edges))
    return [
        Stretch(mean_seconds_per_step(group), sum(one.steps for one in group), group[-1].ended)
        for group in groups
    ]


def roughly_ahead_by(gap: float) -> float:
    """From two hosts' times for about the same moment."""
    return gap if abs(gap) > _SLACK else 0


class Comparison(NamedTuple):
    """Of a rank's last steps with the reference's."""

    gaps: list[float]  # by how much later it came to the same steps, in their order
    seconds_per_step: float = inf  # infinite if the steps are too few to compare

    @property
    def is_steady(self) -> bool:
        """Not if it numbers its steps in its own way, or runs at its own pace."""
        middle = sorted(self.gaps)[len(self.gaps) // 4 :][: len(self.gaps) // 2 + 1]
        return bool(middle) and middle[-1] - middle[0] < max(self.seconds_per_step, _SAME_MOMENT)

    @property
    def keeps_pace(self) -> bool:
        if self.seconds_per_step == inf:
            return False
        third = len(self.gaps) // 3
        drift = median(self.gaps[-third:]) - median(self.gaps[:third])
        return abs(drift) < max(self.seconds_per_step / 4, _SAME_MOMENT)

    @property
    def is_in_lockstep(self) -> bool:
        """Whether nearly all gaps are the same, as they are if the two meet in each step."""
        if self.seconds_per_step == inf:
            return False
        usual, slack = median(self.gaps), max(self.seconds_per_step / 20, _LEAST_SLACK)
        return 4 * sum(abs(gap - usual) > slack for gap in self.gaps) < len(self.gaps)

    def is_out_of_step(self, clock_ahead_by: float) -> bool:
        """Whether it is mostly ahead, or mostly behind."""
        slack = max(self.seconds_per_step / 10, _SAME_MOMENT)
        ahead = sum(gap < clock_ahead_by - slack for gap in self.gaps)
        behind = sum(gap > clock_ahead_by + slack for gap in self.gaps)
        return abs(ahead - behind) > 0.6 * len(self.gaps)


class Reference:
    """One rank's steps. Ranks leave a step's last collective together, and so begin the next."""

    def __init__(self, steps: Sequence[Step]) -> None:
        steps = steps[-_MOST_KEPT:]
        goes_back = (i for i, (a, b) in enumerate(pairwise(steps), 1) if b.number <= a.number)
        edges = [0, *goes_back, len(steps)][-_MOST_EPOCHS:]
        self._epochs = [steps[start:end] for start, end in pairwise(edges)]
        self._steps = steps[edges[0] :]

    def compare(self, own: Sequence[Step]) -> Comparison:
        steps = self._steps
        if not (own and steps):
            return Comparison([])
        gaps = self._gaps(own)
        is_alike = own[-1].counts_optimizer == steps[-1].counts_optimizer
        if not is_alike or min(len(gaps), len(steps)) < _FEWEST_COMPARED:
            return Comparison(gaps)
        return Comparison(gaps, (own[-1].time - own[0].time) / (len(own) - 1))

    def _gaps(self, own: Sequence[Step]) -> list[float]:
        # A number may recur in each epoch, and one host's file may end an epoch ahead.
        rough = roughly_ahead_by(own[-1].time - self._steps[-1].time)
        # An earlier epoch would be taken for the first of these.
        own = own[-len(self._steps) :] if len(self._epochs) > 1 else own
        gaps = []
        # At a fixed stride, they might all be the steps after which subgroups meet.
        for at in sorted(Random(0).sample(range(len(own)), min(len(own), _MOST_COMPARED))):
            step = own[at]
            times = (_time_of(step.number, epoch) for epoch in self._epochs)
            if choices := [step.time - time for time in times if time is not None]:
                gaps.append(min(choices, key=lambda gap: abs(gap - rough)))
        return gaps


def _time_of(number: int, epoch: Sequence[Step]) -> float | None:
    at = bisect_left(epoch, number, key=attrgetter("number"))
    if not 0 < at < len(epoch):
        return None
    before, after = epoch[at - 1 : at + 1]
    part = (number - before.number) / (after.number - before.number)
    return before.time + part * (after.time - before.time)
