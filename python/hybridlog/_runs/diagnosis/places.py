"""Finds the line of the user's code that a rank was at."""

from collections.abc import Sequence
from itertools import takewhile

from hybridlog._runs.diagnosis.absence import stall_during
from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.diagnosis.evidence import Evidence
from hybridlog._runs.stacks.frames import Frame, is_users
from hybridlog._runs.stacks.stacks import Snapshot, Thread

_WAITS_FOR_WORKERS = ("torch/utils/data/dataloader.py", "multiprocessing/pool.py")


def stack_of(evidence: Evidence, ending: Ending) -> Thread | None:
    """Its last stack; but if it woke up too late, the one that kept the others waiting."""
    if ending in evidence.late and (stall := stall_during(ending, evidence.first_timeout)):
        return stall.snapshot.focus if stall.snapshot else ending.thread
    return ending.thread


def place_of(evidence: Evidence, ending: Ending) -> Frame | None:
    thread = stack_of(evidence, ending)
    return evidence.stacks.where(thread) if thread else None


def common_place(evidence: Evidence, endings: Sequence[Ending]) -> Frame | None:
    places = {place_of(evidence, ending) for ending in endings}
    return places.pop() if len(places) == 1 else None


def stuck_worker(evidence: Evidence, ending: Ending) -> tuple[Ending, Frame] | None:
    """The worker that the rank was waiting for, and its place."""
    if not _is_among_workers(stack_of(evidence, ending)):
        return None
    since = ending.active or ending.process.began
    for worker in sorted(_workers_of(evidence, ending), key=lambda one: one.stall is None):
        snapshot = worker.stall.snapshot if worker.stall else worker.event and worker.event.snapshot
        if worker.process.last_seen >= since and (where := _at_work(evidence, snapshot)):
            return worker, where
    return None


def crashed_worker(evidence: Evidence, ending: Ending) -> tuple[Ending, Frame] | None:
    """The worker whose crash a `DataLoader` raised its error for, and its place."""
    for worker in _workers_of(evidence, ending):
        named = any(f" {worker.process.pid})" in error.text for error in ending.errors)
        if named and worker.end == "signal" and worker.event:
            where = _at_work(evidence, worker.event.snapshot)
            return (worker, where) if where else None
    return None


def _workers_of(evidence: Evidence, ending: Ending) -> list[Ending]:
    place = ending.rank, ending.process.host
    return [one for one in evidence.workers if (one.rank, one.process.host) == place]


def _is_among_workers(thread: Thread | None) -> bool:
    inner = takewhile(lambda frame: not is_users(frame), thread.python if thread else ())
    return any((frame.file or "").endswith(_WAITS_FOR_WORKERS) for frame in inner)


def _at_work(evidence: Evidence, snapshot: Snapshot | None) -> Frame | None:
    """A forked worker's stack begins with its parent's frames, which are not its own."""
    if snapshot is None:
        return None
    own = takewhile(lambda frame: frame.function != "_bootstrap", snapshot.focus.python)
    return evidence.stacks.where(snapshot.focus._replace(python=tuple(own)))
