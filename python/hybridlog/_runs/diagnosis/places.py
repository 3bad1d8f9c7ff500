"""Finds the line of the user's code that a rank was at."""

from collections.abc import Sequence
from itertools import takewhile

from hybridlog._runs.diagnosis.absence import stall_during
from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.diagnosis.situation import Situation
from hybridlog._runs.stacks.frames import Frame, is_users
from hybridlog._runs.stacks.snapshots import Snapshot, Thread

_WAITS_FOR_WORKERS = ("torch/utils/data/dataloader.py", "multiprocessing/pool.py")


def stack_of(situation: Situation, ending: Ending) -> Thread | None:
    """Its last stack; but if it woke up too late, the one that kept the others waiting."""
    if ending in situation.late and (stall := stall_during(ending, situation.first_timeout)):
        return stall.snapshot.focus if stall.snapshot else ending.thread
    return ending.thread


def place_of(situation: Situation, ending: Ending) -> Frame | None:
    thread = stack_of(situation, ending)
    return situation.stacks.where(thread) if thread else None


def common_place(situation: Situation, endings: Sequence[Ending]) -> Frame | None:
    places = {place_of(situation, ending) for ending in endings}
    return places.pop() if len(places) == 1 else None


def stuck_worker(situation: Situation, ending: Ending) -> tuple[Ending, Frame] | None:
    """The worker that the rank was waiting for, and its place."""
    if not _is_among_workers(stack_of(situation, ending)):
        return None
    since = ending.active or ending.process.began
    for worker in sorted(_workers_of(situation, ending), key=lambda one: one.stall is None):
        snapshot = worker.stall.snapshot if worker.stall else worker.event and worker.event.snapshot
        if worker.process.last_seen >= since and (where := _at_work(situation, snapshot)):
            return worker, where
    return None


def crashed_worker(situation: Situation, ending: Ending) -> tuple[Ending, Frame] | None:
    """The worker whose crash a `DataLoader` raised its error for, and its place."""
    for worker in _workers_of(situation, ending):
        named = any(f" {worker.process.pid})" in error.text for error in ending.errors)
        if named and worker.end == "signal" and worker.event:
            where = _at_work(situation, worker.event.snapshot)
            return (worker, where) if where else None
    return None


def _workers_of(situation: Situation, ending: Ending) -> list[Ending]:
    place = ending.rank, ending.process.host
    return [one for one in situation.workers if (one.rank, one.process.host) == place]


def _is_among_workers(thread: Thread | None) -> bool:
    inner = takewhile(lambda frame: not is_users(frame), thread.python if thread else ())
    return any((frame.file or "").endswith(_WAITS_FOR_WORKERS) for frame in inner)


def _at_work(situation: Situation, snapshot: Snapshot | None) -> Frame | None:
    """A forked worker's stack begins with its parent's frames, which are not its own."""
    if snapshot is None:
        return None
    own = takewhile(lambda frame: frame.function != "_bootstrap", snapshot.focus.python)
    return situation.stacks.where(snapshot.focus._replace(python=tuple(own)))
