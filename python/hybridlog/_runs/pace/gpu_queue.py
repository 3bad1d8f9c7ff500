"""How much of a host's work leaves its GPU idle.

A host gains on its GPU as it launches kernels, and gives that up at the next sync. So work just
after a sync costs all its time, and work just before one costs nothing. Times are in instants, and
a *pass* is one run of the model.
"""

import re
from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from math import sqrt
from statistics import mean

from hybridlog._runs.pace.activities import Activities, Doing, Position
from hybridlog._runs.pace.gpu_loop import (
    NO_WAIT,
    SECOND_LOOK,
    Loop,
    Waits,
    by_position,
    launched_before,
    launches_between,
)
from hybridlog._runs.stacks.collectives import BACKWARD, GPU

_ALWAYS_SEEN, _SEEN_APART = 2, 4
_SIGMAS = 3  # a count that is so far off is not so by chance
_FEWEST_AT_SYNC, _ENOUGH_ENDS = 3, 15  # samples


def exposure(loop: Loop, row: int, activities: Collection[str]) -> float:
    """The share of that work of a rank's for which its GPU had nothing to do."""
    if not (loop.grid.has_gpus and any(loop.grid.counts[row][one] for one in activities)):
        return 1
    work = _Work(loop, row, activities)
    at, every = work.commonest.position, loop.syncs(row)
    if work.commonest.keeps_gpu_busy:
        return 1
    if at in every:
        return 0  # these are the ends of waits
    syncs = sorted(every, key=lambda sync: (sync < at, sync)) if at else []
    waits = loop.waits(row, syncs[0] if syncs else None)
    in_each_pass = work.beyond_backlog()
    if in_each_pass is None:
        in_each_pass = work.with_no_wait(waits, bool(syncs))
    after_sync = work.after_sync(syncs[-1], syncs[0], waits) if syncs else 0
    return max(in_each_pass, after_sync, work.outlasting(waits.each))


class _Work:
    """One rank's, at one place. Each public method gives the share that is exposed in one way."""

    def __init__(self, loop: Loop, row: int, activities: Collection[str]) -> None:
        self._loop, self._grid, self._row, self._activities = loop, loop.grid, row, set(activities)
        self.counts = loop.grid.counts[row]
        self.time = sum(self.counts[one] for one in activities)
        self.commonest = loop.grid.activities[max(activities, key=self.counts.__getitem__)]

    def with_no_wait(self, waits: Waits, has_syncs: bool) -> float:
        """A host that hardly waits holds the GPUs up. Its last kernels still take a while."""
        seen, launches = self._loop.seen(self._row), self.commonest.launches
        forward = sum(n for one, n in seen if one.launches and not one.call)
        # It sleeps there while another thread launches, about twice as much as it did.
        backward = sum(n for one, n in seen if one.call == BACKWARD)
        time = waits.time
        if not has_syncs and 3 * time < waits.usual_time:
            time -= min(backward, 2 * forward)
        if not (launches or time < NO_WAIT * self._grid.length) or 8 * time >= waits.usual_time:
            return 0
        if launches or backward <= 2.5 * forward:
            return 1
        # The queues are full by then, so the others wait there for as long as it is late.
        in_backward = [
            one for one in self._grid.totals if self._grid.activities[one].call == BACKWARD
        ]
        return min(max(-self._beyond_others(in_backward), 0) / self.time, 1)

    def _beyond_others(self, activities: Collection[str]) -> float:
        """The rank's time in them, less the mean of the others'."""
        own = sum(self.counts[one] for one in activities)
        return own - self._loop.others_mean(self._row, activities)

    def outlasting(self, wait: float) -> float:
        """The share that lasts longer than a queue can."""
        length = self._grid.length
        chance = 3 * length / max(length - self.time, 1)  # that quick steps give such a run
        longest = round(min(max(self._loop.step, wait) + chance, length))
        runs = self._grid.runs(self._row, self._activities, longest)
        return sum(len(run[0]) for run in runs) / self.time

    def beyond_backlog(self) -> float | None:
        """For work at the head of each pass, with a sync only now and then. None for other work.

        A host's wait at the sync is no less than what its GPU has left of a pass. In each pass,
        the GPU is idle for as long as the work takes beyond that.
        """
        loop, at = self._loop, self.commonest.position
        times = loop.times_at_syncs(self._row)
        certain = [sync for sync in times if not loop.is_brief(sync)]
        numbers = {one: self._syncs_after(one) for one in certain if times[one] >= _FEWEST_AT_SYNC}
        if not any(numbers.values()):
            return None
        sync = max(numbers, key=numbers.__getitem__)
        runs = self._grid.runs(self._row, self._activities)
        fewest_passes = max(self._grid.length / loop.step, len(runs))
        near, activities = self._in_its_loop(fewest_passes).items(), self._grid.activities
        ended = loop.ended_work(self._row)
        ends = by_position((activities[one], n) for one, n in near if one in ended)
        launches = by_position((activities[one], n) for one, n in near if activities[one].launches)
        passes = _number(fewest_passes, max(ends.values(), default=0))
        if passes < 1.5 * numbers[sync] or launched_before(launches, sync, at, sync) > 0.1:
            return None
        idle = max(self.time - passes * self._first_waits(times, certain) / numbers[sync], 0)
        # What it does beyond the others is the first to be exposed.
        return min(idle / max(self._beyond_others(self._activities), 1), 1)

    def _in_its_loop(self, passes: float) -> Counter[str]:
        """The samples between one time of the work and the next, and not an evaluation's, say."""
        grid, at = self._grid, self.commonest.position
        here = [one for one in self._activities if grid.activities[one].position == at]
        starts = pairwise(run.start() for run in grid.runs(self._row, here))
        longest = 2 + 3 * grid.length / passes
        return Counter("".join(grid.rows[self._row][a:b] for a, b in starts if b - a < longest))

    def _syncs_after(self, sync: Position) -> float:
        """How often it follows the work. In an evaluation, say, it mostly does not."""
        if not (ends := self._loop.ends_of(sync)):
            return 0
        own, work = self._grid.rows[self._row], self._activities
        share = mean(not work.isdisjoint(own[a:b]) for a, b in pairwise([0, *ends]))
        return share * _number(len(ends), self._loop.waits(self._row, sync).ends_seen)

    def _first_waits(self, syncs: Collection[Position], certain: Collection[Position]) -> int:
        """The time in waits after the work, up to the first that is certain to empty the queue."""
        seen = {ord(one): self._grid.activities[one].position for one in self.counts}
        table = {
            code: "|" if at in certain else "?" if at in syncs else " " for code, at in seen.items()
        }
        table |= dict.fromkeys(map(ord, self._activities), "w") | {ord(Activities.UNKNOWN): ""}
        parts = self._grid.rows[self._row].translate(table).split("w")
        firsts = (re.match(r"[ ?]*\|+", part) for part in parts[1:])
        return sum(len(first[0].replace(" ", "")) for first in firsts if first)

    def after_sync(self, last: Position, coming: Position, waits: Waits) -> float:
        """The share that comes after a sync, and before the model has run for long."""
        if not launches_between(self._loop.launches, last, coming):
            return self._after_no_launch(waits)
        in_code = launched_before(self._loop.launches, last, self.commonest.position, coming)
        before = self._share_launched(waits, in_code)
        if 2 * before >= 1:
            return 0
        # Of several times between two syncs only the first costs anything. The queue covers part.
        return max(min(1 - 2 * before, 1 - before * waits.time / (1 - before) / self.time), 0)

    def _after_no_launch(self, waits: Waits) -> float:
        """For work between `item()` and a copy, say. Some steps may skip the first of them."""
        parts = self._between_syncs()
        launches, work = (sum(part.count(one) for part in parts) for one in "lw")
        later = sum(part.partition("l")[2].count("w") for part in parts)
        return max(1 - later / work / min(launches / waits.number, 1), 0) if launches else 0

    def _share_launched(self, waits: Waits, in_code: float) -> float:
        """The share of the launches between two syncs that come before the work."""
        # Brief waits that come in bursts, as in an evaluation, are seen like one long one.
        beyond_chance = waits.time / max(waits.runs, 1) * (1 - waits.time / self._grid.length)
        if max(waits.each, beyond_chance) >= _ALWAYS_SEEN:
            return self._launched_as_seen(1)
        apart = self._grid.length / waits.number
        counted = self._passes_between_syncs(waits.ends_seen)
        passes = max(apart / self._loop.step, counted)
        before = (in_code + (passes - 1) / 2) / passes
        is_uncounted = counted == 1 and waits.ends_seen < _ENOUGH_ENDS
        if is_uncounted and apart >= _SEEN_APART and waits.runs:
            return max(before, self._launched_as_seen(waits.runs / waits.number))
        return before

    def _launched_as_seen(self, seen_share: float) -> float:
        """By the order of the samples. With accumulated gradients, the work comes many times."""
        before = pairs = 0
        for part in self._between_syncs():
            pairs += part.count("w") * part.count("l")
            before += sum(launched * len(run) for launched, run in enumerate(part.split("l")))
        # Syncs that no sample saw draw the share towards a half.
        lead = (1 - 2 * before / pairs) * (2 - seen_share) / seen_share if pairs else 0
        return max(1 - lead, 0) / 2

    def _between_syncs(self) -> list[str]:
        """Each text has a `w` for a sample of the work, and an `l` for one of a launch."""
        seen = {ord(one): self._grid.activities[one] for one in self.counts}
        table = {
            code: "l" if one.launches else "|" * (one.call == GPU or one.doing == Doing.GPU_WAIT)
            for code, one in seen.items()
        }
        table |= dict.fromkeys(map(ord, self._activities), "w")
        return self._grid.rows[self._row].translate(table).split("|")

    def _passes_between_syncs(self, sync_ends: float) -> float:
        """By how often the work was seen to end, against the syncs."""
        ended, activities = self._loop.ended_work(self._row), self._grid.activities
        ends: float = sum(self.counts[one] for one in self._activities if one in ended)
        launches = sum(self.counts[one] for one in self._activities if activities[one].launches)
        # Work that is nearly always over by then may be any shorter. It is taken to be half.
        unseen = 2 if ends > 0.75 * self.time else 1
        # Brief work often ends unseen, and a launch gets no second look. They go with the loop.
        if 2 * (ends + launches) > self.time:
            each = by_position((activities[one], self.counts[one]) for one in ended)
            ends = max([ends, *each.values()])
        is_chance = ends - sync_ends <= _SIGMAS * sqrt(ends + sync_ends)
        return 1 if is_chance else unseen * ends / max(sync_ends, 1)


def _number(seen: float, ends: float) -> float:
    """Second looks count what is too brief to be seen each time, but with much noise."""
    due = seen * SECOND_LOOK
    return ends / SECOND_LOOK if ends > due + _SIGMAS * sqrt(due) else seen
