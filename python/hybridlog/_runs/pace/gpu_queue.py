"""How much of a host's work leaves its GPU idle.

A host gains on its GPU as it launches kernels, and gives that up at the next sync. So work just
after a sync costs all its time, and work just before one costs nothing. Times are in instants, and
a *pass* is one run of the model.
"""

from collections.abc import Collection
from itertools import pairwise
from math import sqrt
from statistics import mean

from hybridlog._runs.pace.activities import Doing, Position
from hybridlog._runs.pace.gpu_loop import NO_WAIT, SECOND_LOOK, Loop, Waits, by_position
from hybridlog._runs.stacks.collectives import BACKWARD, GPU

_ALWAYS_SEEN, _SEEN_APART = 2, 4
_SIGMAS = 3  # a count that is so far off is not so by chance
_FEWEST_AT_SYNC, _ENOUGH_ENDS = 3, 15  # samples


def exposure(loop: Loop, row: int, activities: Collection[str]) -> float:
    """The share of that work of a rank's for which its GPU had nothing to do."""
    work = _Work(loop, row, activities)
    if not (loop.grid.has_gpus and work.time):
        return 1
    commonest = loop.grid.activities[max(activities, key=work.counts.__getitem__)]
    at, every = commonest.position, loop.syncs(row)
    if commonest.keeps_gpu_busy:
        return 1
    if at in every:
        return 0  # these are the ends of waits
    syncs = sorted(every, key=lambda sync: (sync < at, sync)) if at else []
    waits = loop.waits(row, syncs[0] if syncs else None)
    in_each_pass = work.beyond_backlog(at)
    if in_each_pass is None and work.leaves_no_wait(waits, commonest.launches, bool(syncs)):
        return 1
    after_sync = work.after_sync(syncs[-1], at, syncs[0], waits) if syncs else 0
    return max(in_each_pass or 0, after_sync, work.outlasting(waits.each))


class _Work:
    """One rank's, at one place. Each public method is a way in which it can leave the GPU idle."""

    def __init__(self, loop: Loop, row: int, activities: Collection[str]) -> None:
        self._loop, self._grid, self._row, self._activities = loop, loop.grid, row, activities
        self.counts = loop.grid.counts[row]
        self.time = sum(self.counts[one] for one in activities)

    def leaves_no_wait(self, waits: Waits, launches: bool, has_syncs: bool) -> bool:
        """A host that hardly waits holds the GPUs up. Its last kernels still take a while."""
        time = waits.time
        if not has_syncs and 3 * time < waits.usual_time:
            # It sleeps in `backward` while another thread launches, about twice as much as it did.
            seen = self._loop.seen(self._row)
            backward = sum(n for one, n in seen if one.call == BACKWARD)
            time -= min(backward, 2 * sum(n for one, n in seen if one.launches and not one.call))
        return (launches or time < NO_WAIT * self._grid.length) and 8 * time < waits.usual_time

    def outlasting(self, wait: float) -> float:
        """The share that lasts longer than a queue can."""
        length = self._grid.length
        chance = 3 * length / max(length - self.time, 1)  # that quick steps give such a run
        longest = round(min(max(self._loop.step, wait) + chance, length))
        runs = self._grid.runs(self._row, self._activities, longest)
        return sum(len(run[0]) for run in runs) / self.time

    def beyond_backlog(self, at: Position) -> float | None:
        """For work at the head of each pass, with a sync only now and then. None for other work.

        A host's wait at the sync is no less than what its GPU has left of a pass. In each pass,
        the GPU is idle for as long as the work takes beyond that.
        """
        grid, loop, times = self._grid, self._loop, self._loop.times_at_syncs(self._row)
        sync = max(times, key=times.__getitem__, default=at)
        if times.get(sync, 0) < _FEWEST_AT_SYNC or loop.is_brief(sync):
            return None
        if loop.launched_before(sync, at, sync) > 0.1 or not (ends := loop.ends_of(sync)):
            return None
        # An evaluation, say, has many syncs that do not follow the work.
        own, work = grid.rows[self._row], set(self._activities)
        share = mean(not work.isdisjoint(own[a:b]) for a, b in pairwise([0, *ends]))
        syncs = share * _number(len(ends), loop.waits(self._row, sync).ends_seen)
        runs = grid.runs(self._row, work)
        passes = _number(max(grid.length / loop.step, len(runs)), self._most_ends())
        if not 0 < 1.5 * syncs <= passes:
            return None
        idle = max(self.time - passes * sum(times.values()) / syncs, 0)
        # What it does beyond the others is the first to be exposed.
        others = (sum(grid.totals[one] for one in work) - self.time) / max(len(grid.rows) - 1, 1)
        return min(idle / max(self.time - others, 1), 1)

    def after_sync(self, last: Position, at: Position, coming: Position, waits: Waits) -> float:
        """The share that comes after a sync, and before the model has run for long."""
        if not self._loop.launches_between(last, coming):
            return self._after_no_launch(waits)
        before = self._launched_before(waits, self._loop.launched_before(last, at, coming))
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

    def _launched_before(self, waits: Waits, in_code: float) -> float:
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
            ends = max(ends, self._most_ends())
        is_chance = ends - sync_ends <= _SIGMAS * sqrt(ends + sync_ends)
        return 1 if is_chance else unseen * ends / max(sync_ends, 1)

    def _most_ends(self) -> float:
        """That were seen at any one position of the rank's."""
        ended = self._loop.ended_work(self._row)
        ends = by_position((self._grid.activities[one], self.counts[one]) for one in ended)
        return max(ends.values(), default=0)


def _number(seen: float, ends: float) -> float:
    """Second looks count what is too brief to be seen each time, but with much noise."""
    due = seen * SECOND_LOOK
    return ends / SECOND_LOOK if ends > due + _SIGMAS * sqrt(due) else seen
