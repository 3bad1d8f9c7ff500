"""Sorts the processes that wrote to a folder into attempts: one for each start of a job."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from operator import itemgetter, le
from pathlib import Path
from typing import NamedTuple

from hybridlog._runs.model.process_tree import mark_subprocesses
from hybridlog._runs.model.processes import Process
from hybridlog._runs.text.humanize import counted
from hybridlog._runs.text.notes import InputError

# Hosts whose launches lie further apart than this need more than the clock to belong together.
_FURTHEST_APART = timedelta(minutes=30)


@dataclass(eq=False)
class Attempt:
    ranks: dict[int, Process]
    # Processes with no rank of their own: the parent of `mp.spawn`, and workers in trouble.
    launchers: list[Process] = field(default_factory=list)
    workers: list[Process] = field(default_factory=list)
    superseded: bool = False  # a later attempt wrote to its folder, so it is over
    # Those that wrote to its files while it ran, as other jobs and not as restarts. Oldest first.
    concurrent: list["Attempt"] = field(default_factory=list, repr=False)

    @property
    def first(self) -> Process:
        return next(iter(self.ranks.values()))

    @property
    def began(self) -> datetime:
        return min(process.began for process in self.ranks.values())

    @property
    def last_seen(self) -> datetime:
        return max(process.last_seen for process in self.ranks.values())

    @property
    def world_size(self) -> int:
        return max(max(process.world_size, rank + 1) for rank, process in self.ranks.items())

    @property
    def hosts(self) -> set[str]:
        return {process.host for process in self.ranks.values()}


class _Turn(NamedTuple):
    """How often a launch's rank was launched before it and after it, under the same job's name."""

    before: int
    after: int


@dataclass
class _Joined:
    """The launches that are so far known to be one attempt."""

    attempt: Attempt
    turn: _Turn
    began: datetime
    last_seen: datetime
    places: set[tuple[str, Path]]


def find_attempts(processes: Sequence[Process]) -> list[Attempt]:
    """The attempts, oldest first. `processes` are in order of their start."""
    processes = _without_earlier_ranks(processes)
    launchers = mark_subprocesses(processes)
    workers = {process for process in processes if process.is_worker} | _unmarked_workers(processes)
    workers -= _leading_orphans(processes)
    leaders = [process for process in processes if process not in workers]
    if not leaders:
        return []
    members = [process for process in leaders if process.in_job and process not in launchers]
    attempts = _join_hosts(_launches(members))
    for process in leaders:
        if not process.in_job or process in launchers:
            if launched := [attempt for attempt in attempts if _launched(process, attempt)]:
                launched[-1].launchers.append(process)
            else:
                attempts.append(Attempt({process.rank: process}))
    attempts = _in_order(attempts)
    _relate(attempts)
    for worker in processes:
        if worker in workers and (worker.failed or worker.stall or worker.sigterm):
            _attempt_of(worker, attempts).workers.append(worker)
    return attempts


def numbered(attempts: Sequence[Attempt], number: int) -> Attempt:
    if not 1 <= number <= len(attempts):
        held = counted(len(attempts), "attempt")
        raise InputError(f"there is no attempt {number}: the files hold {held}, counted from 1")
    return attempts[number - 1]


def _attempt_of(worker: Process, attempts: Sequence[Attempt]) -> Attempt:
    """That of the last process before it in its file: its parent, or else any of its host."""
    earlier = [
        (rank.pid == worker.start.parent, rank.clock.lines[0], attempt)
        for attempt in attempts
        if (rank := attempt.ranks.get(worker.rank))
        and (rank.host, rank.folder) == (worker.host, worker.folder)
        and rank.clock.lines[0] < worker.clock.lines[0]
    ]
    if earlier:
        is_parent, _, attempt = max(earlier, key=itemgetter(0, 1))
        if is_parent or not worker.orphaned:
            return attempt
    return ([one for one in attempts if one.began <= worker.last_seen] or attempts[:1])[-1]


def _without_earlier_ranks(processes: Sequence[Process]) -> list[Process]:
    """A process that left one rank for another counts as the last only."""
    latest = {process.identity: process for process in processes}
    return [p for p in processes if not p.left or latest[p.identity] is p]


def _leading_orphans(processes: Sequence[Process]) -> set[Process]:
    """Of the children of each parent that wrote nothing, the one that stands for their run."""
    ranks = [process for process in processes if not process.is_worker]
    known = {(rank.host, pid) for rank in ranks for pid in (rank.pid, rank.start.parent)}
    # The child of a rank that has exited is handed to one of the rank's ancestors.
    known |= {(rank.host, pid) for rank in ranks for pid, _ in rank.start.ancestors}
    children = defaultdict(list)
    for process in processes:
        if process.orphaned and (process.host, process.start.parent) not in known:
            children[process.host, process.start.parent].append(process)
    return {
        min(siblings, key=lambda child: (not child.failed, child.last_seen))
        for siblings in children.values()
    }


def _unmarked_workers(processes: Sequence[Process]) -> set[Process]:
    """With the start events rotated away, a worker is known by living within its rank's time."""
    unmarked = {process.rank for process in processes if not process.start.is_recorded}
    by_file = defaultdict(list)
    for process in processes:
        if process.rank in unmarked and not process.is_worker:
            by_file[process.rank, process.host, process.folder].append(process)
    workers = set()
    for sharers in by_file.values():
        leaders = [process for process in sharers if process.start.is_recorded]
        for process in sorted(sharers, key=lambda process: process.began - process.last_seen):
            if process.start.is_recorded:
                continue
            if any(_within(process, leader) for leader in leaders):
                workers.add(process)
            else:
                leaders.append(process)
    return workers


def _within(process: Process, leader: Process) -> bool:
    if process.began <= leader.last_seen and leader.began <= process.last_seen:
        return True
    # A new rank would have written a start event here, where the one before it did.
    return leader.start.is_recorded and leader.began <= process.began and not leader.ends


def _launched(process: Process, attempt: Attempt) -> bool:
    return any(
        rank.in_job
        and rank.host == process.host
        and process.began <= rank.began
        and (
            rank.began <= process.last_seen
            or (rank.start.parent == process.pid and not process.ends)
        )
        for rank in attempt.ranks.values()
    )


def _same_job(one: Process, other: Process, *, and_restart: bool = False) -> bool:
    sizes = {one.world_size, other.world_size} - {1}  # 1: it had yet to learn the size
    known = one.start.is_recorded and other.start.is_recorded
    differ = one.start.job != other.start.job
    differ |= and_restart and one.start.restart != other.start.restart
    return len(sizes) < 2 and not (known and differ)


def _launches(members: Sequence[Process]) -> list[Attempt]:
    """The ranks that started together on each host, where one clock orders them."""
    launches: list[Attempt] = []
    latest: dict[tuple[str, Path, object], Attempt] = {}
    jobs = _overlapping_jobs(members)
    for process in members:
        key = process.host, process.folder, jobs.get(process)
        launch = latest.get(key)
        if launch is None or not _same_job(launch.first, process, and_restart=True):
            launch = Attempt({})
        elif process.rank in launch.ranks:
            launch = Attempt(_take_early_starters(launch, process))
        if launch is not latest.get(key):
            launches.append(launch)
            latest[key] = launch
        launch.ranks[process.rank] = process
    return launches


def _take_early_starters(launch: Attempt, repeated: Process) -> dict[int, Process]:
    """Takes back the ranks that seemed to fill a gap in `launch`, but began the next one."""
    members = list(launch.ranks.values())
    last_seen = members[0].last_seen
    for index, member in enumerate(members[1:], 1):
        later = members[index:]
        if (
            member.began - last_seen > repeated.clock.first - member.clock.first
            and launch.ranks[repeated.rank] not in later
        ):
            return {process.rank: launch.ranks.pop(process.rank) for process in later}
        last_seen = max(last_seen, member.last_seen)
    return {}


def _join_hosts(launches: list[Attempt]) -> list[Attempt]:
    """Joins launches into attempts: by the job's name, its restarts, their order, and the clock."""
    series: dict[tuple[int, str | None], list[Attempt]] = defaultdict(list)
    for launch in _in_order(launches):
        for rank, process in launch.ranks.items():
            series[rank, process.start.job].append(launch)
    turns: dict[Attempt, _Turn] = {}
    # The rank that was launched most often lays the attempts out for the others.
    for one_ranks in sorted(series.values(), key=len, reverse=True):
        for before, launch in enumerate(one_ranks):
            turns.setdefault(launch, _Turn(before, len(one_ranks) - 1 - before))
    attempts: list[_Joined] = []
    last_joined: dict[int, int] = {}  # for each rank, the turn of the attempt that it last joined
    for launch, turn in turns.items():
        rank = min(launch.ranks)
        joined = _Joined(launch, turn, launch.began, launch.last_seen, {_place(launch)})
        after = last_joined.get(rank, -1) if turn.before else -1
        choices = [(fit, one) for one in attempts if (fit := _misfit(joined, one, after))]
        if choices:
            best = min(choices, key=itemgetter(0))[1]
            best.attempt.ranks.update(launch.ranks)
            best.last_seen = max(best.last_seen, joined.last_seen)
            best.places |= joined.places
            turn = best.turn
        else:
            attempts.append(joined)
        last_joined[rank] = turn.before
    return [one.attempt for one in attempts]


def _place(launch: Attempt) -> tuple[str, Path]:
    return launch.first.host, launch.first.folder


def _misfit(launch: _Joined, other: _Joined, after: int) -> tuple[object, ...] | None:
    """The less, the likelier that the two are of one attempt. None if they cannot be."""
    own, first = launch.attempt.first, other.attempt.first
    if not launch.places.isdisjoint(other.places) or not _same_job(own, first):
        return None
    if not other.attempt.ranks.keys().isdisjoint(launch.attempt.ranks):
        return None
    gap = max(launch.began - other.last_seen, other.began - launch.last_seen, timedelta(0))
    # Each host's launcher counts restarts by itself, so the counts may differ.
    same_restart = own.start.restart == first.start.restart
    # Neither could have made a step without the other ranks.
    need_each_other = launch.turn == other.turn and None not in (own.step, first.step)
    if gap > _FURTHEST_APART and not (same_restart and (own.start.job or need_each_other)):
        return None
    has_room = all(map(le, launch.turn, other.turn)) and other.turn.before > after
    return not same_restart, not has_room, gap, abs(launch.began - other.began)


def _by_file(processes: Iterable[Process]) -> Iterator[list[Process]]:
    """Those that share a rank's file, in the order in which they began to write to it."""
    by_file = defaultdict(list)
    for process in processes:
        by_file[process.folder, process.rank].append(process)
    for sharers in by_file.values():
        if len(sharers) > 1:
            yield sorted(sharers, key=lambda one: one.clock.lines[0])


def _owners(attempts: Iterable[Attempt]) -> dict[Process, Attempt]:
    return {process: attempt for attempt in attempts for process in attempt.ranks.values()}


def _in_order(attempts: Sequence[Attempt]) -> list[Attempt]:
    """By their starts in each file and by the restarts of a job. The clocks decide the rest."""
    by_time = sorted(attempts, key=lambda one: min(p.clock.first for p in one.ranks.values()))
    index = {attempt: number for number, attempt in enumerate(by_time)}
    owners = _owners(attempts)
    chains = [[owners[one] for one in sharers] for sharers in _by_file(owners)]
    by_job = defaultdict(list)
    for attempt in attempts:
        by_job[attempt.first.start.job].append(attempt)
    for job, named in by_job.items():
        # A count that recurs shows that the name was used again.
        if job and len({one.first.start.restart for one in named}) == len(named):
            chains.append(sorted(named, key=lambda one: one.first.start.restart))
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(index.values(), ()))
    for earlier, later in {pair for chain in chains for pair in pairwise(chain)}:
        sorter.add(index[later], index[earlier])
    try:
        sorter.prepare()
    except CycleError:  # two jobs that started at once
        return by_time
    ordered: list[Attempt] = []
    ready: list[int] = []
    while ready := sorted([*ready, *sorter.get_ready()]):
        ordered.append(by_time[ready[0]])
        sorter.done(ready.pop(0))
    return ordered


def _relate(attempts: Sequence[Attempt]) -> None:
    """Says of the attempts that share a file which ran at once, and which came after another."""
    owners = _owners(attempts)
    index = {attempt: number for number, attempt in enumerate(attempts)}
    at_once = {(owners[one], owners[other]) for one, other in _overlaps(owners)}
    at_once |= {(other, one) for one, other in at_once}
    for attempt, other in sorted(at_once, key=lambda pair: index[pair[1]]):
        attempt.concurrent.append(other)
    for sharers in _by_file(owners):
        later: list[Attempt] = []
        for attempt in sorted(map(owners.__getitem__, sharers), key=lambda one: -index[one]):
            attempt.superseded |= any((attempt, other) not in at_once for other in later)
            later.append(attempt)


def _overlaps(processes: Iterable[Process]) -> Iterator[tuple[Process, Process]]:
    """The pairs from different jobs that had one file at one time."""
    for sharers in _by_file(processes):
        running: list[Process] = []
        for process in sharers:
            running = [one for one in running if _outlasts_start(one, process)]
            yield from ((one, process) for one in running if _is_other_job(one, process))
            running.append(process)


def _outlasts_start(process: Process, later: Process) -> bool:
    """By the order of the lines in their file, which no clock can upset."""
    return bool(process.alive and not process.left) or process.clock.lines[1] > later.clock.lines[0]


def _is_other_job(process: Process, later: Process) -> bool:
    """Not if `later` is its restart, which may begin while it lingers, or its own child."""
    own, other = process.start, later.start
    same_host = process.host == later.host
    if not (own.is_recorded and other.is_recorded):
        return False
    if same_host and process.pid in (pid for pid, _ in other.ancestors):
        return False
    same_launcher = own.job is not None or not same_host or own.parent == other.parent
    return not (own.job == other.job and same_launcher and other.restart > own.restart)


def _overlapping_jobs(members: Sequence[Process]) -> dict[Process, object]:
    """Where two jobs overlap, their starts may be mixed. Its name and launcher tell each one's."""
    crowded = {(one.host, one.folder) for pair in _overlaps(members) for one in pair}
    parents = {(one.host, one.pid): one.start.parent for one in members}
    children = defaultdict(list)
    for process in members:
        if (process.host, process.folder) in crowded:
            # Under Lightning, the first rank starts the others.
            parent = parents.get((process.host, process.start.parent), process.start.parent)
            children[process.host, process.start.job, parent].append(process)
    jobs: dict[Process, object] = {}
    for (_, job, parent), siblings in children.items():
        is_launcher = len({one.rank for one in siblings}) > 1
        jobs |= dict.fromkeys(siblings, (job, parent if is_launcher else None))
    return jobs
