"""Finds the worker in which a rank's trouble lies, and the stack of that worker's own work."""

from itertools import takewhile

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.diagnosis.findings import Finding
from hybridlog._runs.diagnosis.situation import Situation
from hybridlog._runs.model.events import Event, Signal, Stall
from hybridlog._runs.model.processes import GRACE
from hybridlog._runs.stacks.places import place_of
from hybridlog._runs.stacks.snapshots import Thread
from hybridlog._runs.stacks.threads import waits_for_workers


def move_to_stuck_worker(situation: Situation, found: Finding) -> None:
    """If the rank was waiting for one."""
    ending = found.subjects[0]
    if found.stacks[0] and waits_for_workers(found.stacks[0]):
        since = ending.active or ending.process.began
        for one in sorted(_workers_of(situation, ending), key=lambda one: one.stall is None):
            if one.process.last_seen >= since and (work := _at_work(one.stall or one.event)):
                found.worker, found.stacks = one, [work]
                return


def move_to_crashed_worker(situation: Situation, found: Finding) -> None:
    """If the rank raised its error for the crash of one."""
    ending = found.subjects[0]
    # A pipe's reader gets only an EOFError, while a `DataLoader` names the worker.
    was_waiting = ending.thread is not None and waits_for_workers(ending.thread)
    for worker in _workers_of(situation, ending):
        named = any(f" {worker.process.pid})" in error.text for error in ending.errors)
        is_just_before = worker.time <= ending.time < worker.time + GRACE
        if worker.end == "signal" and (named or (was_waiting and is_just_before)):
            found.worker, found.stacks = worker, [_at_work(worker.event) or ending.thread]
            return


def _workers_of(situation: Situation, ending: Ending) -> list[Ending]:
    place = ending.rank, ending.process.host
    return [one for one in situation.workers if (one.rank, one.process.host) == place]


def _at_work(seen: Event | Stall | None) -> Thread | None:
    """A forked worker's stack begins with its parent's frames, which are not its own."""
    if not isinstance(seen, Signal | Stall) or seen.snapshot is None:
        return None
    own = takewhile(lambda frame: frame.function != "_bootstrap", seen.snapshot.focus.python)
    thread = seen.snapshot.focus._replace(python=tuple(own))
    return thread if place_of(thread, symbols={}) else None
