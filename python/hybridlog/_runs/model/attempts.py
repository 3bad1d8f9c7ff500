"""Sorts the processes that wrote to a folder into attempts: one for each start of a job."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from hybridlog._runs.model.process_tree import mark_subprocesses
from hybridlog._runs.model.processes import Process
from hybridlog._runs.text.humanize import counted
from hybridlog._runs.text.notes import InputError

# Hosts whose launches lie further apart than this belong together only if a job's name says so.
_FURTHEST_APART = timedelta(minutes=30)


@dataclass
class Attempt:
    ranks: dict[int, Process]
    # Processes with no rank of their own: the parent of `mp.spawn`, and workers in trouble.
    launchers: list[Process] = field(default_factory=list)
    workers: list[Process] = field(default_factory=list)
    superseded: bool = False  # a later attempt wrote to its folder, so it is over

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
    attempts.sort(key=lambda attempt: attempt.began)
    for worker in processes:
        if worker in workers and (worker.failed or worker.stall or worker.sigterm):
            earlier = [attempt for attempt in attempts if attempt.began <= worker.last_seen]
            (earlier or attempts[:1])[-1].workers.append(worker)
    written_later: set[tuple[Path, int]] = set()
    for attempt in reversed(attempts):
        files = {(process.folder, rank) for rank, process in attempt.ranks.items()}
        attempt.superseded = not files.isdisjoint(written_later)
        written_later |= files
    return attempts


def numbered(attempts: Sequence[Attempt], number: int) -> Attempt:
    if not 1 <= number <= len(attempts):
        held = counted(len(attempts), "attempt")
        raise InputError(f"there is no attempt {number}: the files hold {held}, counted from 1")
    return attempts[number - 1]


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
    latest: dict[tuple[str, Path], Attempt] = {}
    for process in members:
        launch = latest.get((process.host, process.folder))
        if launch is None or not _same_job(launch.first, process, and_restart=True):
            launch = Attempt({})
        elif process.rank in launch.ranks:
            launch = Attempt(_take_early_starters(launch, process))
        if launch is not latest.get((process.host, process.folder)):
            launches.append(launch)
            latest[process.host, process.folder] = launch
        launch.ranks[process.rank] = process
    return launches


def _take_early_starters(launch: Attempt, repeated: Process) -> dict[int, Process]:
    """Takes back the ranks that seemed to fill a gap in `launch`, but began the next one."""
    members = list(launch.ranks.values())
    last_seen = members[0].last_seen
    for index, member in enumerate(members[1:], 1):
        later = members[index:]
        if (
            member.began - last_seen > repeated.began - member.began
            and launch.ranks[repeated.rank] not in later
        ):
            return {process.rank: launch.ranks.pop(process.rank) for process in later}
        last_seen = max(last_seen, member.last_seen)
    return {}


def _join_hosts(launches: list[Attempt]) -> list[Attempt]:
    """Joins launches into attempts, trusting the hosts' clocks as little as it can."""
    attempts: list[Attempt] = []
    spans: list[tuple[datetime, datetime]] = []
    places: list[set[tuple[str, Path]]] = []
    for launch in launches:
        first, began, last_seen = launch.first, launch.began, launch.last_seen
        place = (first.host, first.folder)
        choices = []
        for index, attempt in enumerate(attempts):
            if place in places[index] or not _same_job(attempt.first, first):
                continue
            gap = max(began - spans[index][1], spans[index][0] - last_seen)
            # Each host's launcher counts restarts by itself, so the counts may differ.
            same_restart = attempt.first.start.restart == first.start.restart
            near = gap <= _FURTHEST_APART or (same_restart and first.start.job is not None)
            if near and attempt.ranks.keys().isdisjoint(launch.ranks):
                choices.append((not same_restart, gap > timedelta(0), index))
        if choices:
            index = min(choices)[2]
            attempts[index].ranks.update(launch.ranks)
            spans[index] = (spans[index][0], max(spans[index][1], last_seen))
            places[index].add(place)
        else:
            attempts.append(launch)
            spans.append((began, last_seen))
            places.append({place})
    return attempts
