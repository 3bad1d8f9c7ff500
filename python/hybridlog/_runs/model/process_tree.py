"""Finds the processes that call themselves ranks, but only ran one or were run by one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hybridlog._runs.model.processes import Process


def mark_subprocesses(processes: Sequence[Process]) -> set[Process]:
    """Marks the ranks' subprocesses as such. Returns the launchers that took themselves for ranks.

    Both inherit their rank from the environment: a subprocess from its rank, and the parent of
    `mp.spawn` from a scheduler that started one task on each host.
    """
    leaders = [process for process in processes if not process.is_worker]
    by_pid = defaultdict(list)
    for process in leaders:
        by_pid[process.host, process.pid].append(process)
    places = {(process.rank, process.world_size) for process in leaders}
    launchers = set()
    for process in leaders:
        for ancestor in _ancestors(process, by_pid):
            if process.world_size > ancestor.world_size:
                # Lightning's first process starts the others too, and nobody takes its place.
                if ancestor.in_job and (ancestor.rank, process.world_size) in places:
                    launchers.add(ancestor)
            elif process.in_job:
                process.is_subprocess |= ancestor.in_job and ancestor.rank == process.rank
            else:
                # A script that only runs one training after another is no run itself.
                process.is_subprocess |= (
                    ancestor.in_job or ancestor.step is not None or ancestor.failed
                )
    return launchers


def _ancestors(process: Process, by_pid: dict[tuple[str, int], list[Process]]) -> Iterator[Process]:
    """Its ancestors that were writing to these files when it began."""
    for pid, ticks in process.start.ancestors:
        for ancestor in by_pid.get((process.host, pid), ()):
            began, moved = process.clock.first, ancestor.clock.set_back_by
            ends = [event.time for event in (ancestor.exit, ancestor.left) if event]
            if ticks is None:  # pids recur, so the two must be seen to overlap
                is_same = began - ancestor.last_seen <= moved
            else:
                is_same = ticks == ancestor.start.ticks
            if is_same and ancestor.began < began and began - min(ends, default=began) <= moved:
                yield ancestor
