"""Tells the ranks that were waiting in a collective from those that they were waiting for."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.files.records import call_site
from hybridlog._runs.model.events import Stall
from hybridlog._runs.model.processes import NOTICED_WITHIN
from hybridlog._runs.stacks.collectives import BACKWARD, waits_for_gpu

# A rank that is in the collective notices a closed connection at once.
_NOTICES_WITHIN = timedelta(seconds=1)


def without_false_waits(endings: list[Ending]) -> list[Ending]:
    """A rank that sleeps in backward waits for its peers, or else for its own device's thread."""
    asleep = {one for one in endings if one.waits_in == BACKWARD and not one.symptom}
    asleep = {one for one in asleep if one.thread and one.thread.native}
    behind = _behind(endings) if asleep else ()
    false = {one for one in asleep if one in behind or one.process.world_size == 1}
    return [replace(one, waits_in=None) if one in false else one for one in endings]


def absent_ranks(endings: Sequence[Ending], timeout: Ending | None) -> list[Ending]:
    """Those that nothing shows to have been waiting."""
    waiting = {one for one in endings if one.waits_in and one.symptom != "watchdog stuck"}
    absent = [one for one in endings if one not in waiting]
    if not absent:
        return _came_too_late(endings, timeout) if timeout else []
    # Without native frames, a rank that waits in DDP's backward looks like any other.
    waits = {one.thread.python[:1] for one in waiting if one.thread} - {()}
    absent = _less(absent, lambda one: _only_python(one) in waits)
    absent = _by_counts(absent, endings, anyone_waits=bool(waiting))
    if all(one.thread for one in absent):
        absent = _less(absent, lambda one: one.thread is not None and waits_for_gpu(one.thread))
    return absent


def narrowed(absent: list[Ending], waiting: Sequence[Ending]) -> tuple[list[Ending], bool]:
    """The likeliest of the absent ranks, and whether evidence of their own sets them apart."""
    if any(one.stall for one in absent):
        # One that has made progress of late is at work, as on a checkpoint.
        longest = max(one.idle_time for one in absent)
        absent = [one for one in absent if 2 * one.idle_time >= longest]
        return absent, all(one.stall for one in absent)
    if any(one.thread for one in absent) or not waiting:
        return absent, False
    apart = _in_lowest_step(absent, waiting) or _logged_elsewhere(absent, waiting)
    return apart or absent, bool(apart)


def stall_during(ending: Ending, timeout: Ending | None) -> Stall | None:
    """The rank's stall at the time of the timeout, even if it woke up afterwards."""
    stall = ending.process.stall
    if timeout and stall and stall.since < timeout.time <= (stall.over or timeout.time):
        return stall
    return ending.stall


def _less(endings: list[Ending], is_waiting: Callable[[Ending], bool]) -> list[Ending]:
    return [one for one in endings if not is_waiting(one)] or endings


def _only_python(ending: Ending) -> object:
    thread = ending.thread
    return thread.python[:1] if thread and not thread.native else None


def _counts(ending: Ending) -> dict[str, int]:
    """The collectives that it has entered in each group, if it has made no progress since."""
    read, groups = ending.process.groups_read, ending.process.groups
    if read is None or (ending.active and ending.active - read > NOTICED_WITHIN):
        return {}
    return {name: group.number for name, group in groups.items()}


def _behind(endings: Sequence[Ending]) -> set[Ending]:
    """Those that have yet to enter a collective that another has."""
    most: dict[str, int] = defaultdict(int)
    for ending in endings:
        for group, number in _counts(ending).items():
            most[group] = max(most[group], number)
    return {one for one in endings if any(n < most[group] for group, n in _counts(one).items())}


def _by_counts(absent: list[Ending], endings: Sequence[Ending], anyone_waits: bool) -> list[Ending]:
    """A rank that has entered as many collectives as any other keeps nobody waiting."""
    counts = {one: _counts(one) for one in absent}
    behind = _behind(endings).intersection(absent)
    if behind or anyone_waits:
        absent = _less(absent, lambda one: bool(counts[one]) and one not in behind)
    least: dict[str, int] = {}
    for one in absent:
        for group, number in counts[one].items():
            least[group] = min(least.get(group, number), number)
    return _less(absent, lambda one: any(n > least[group] for group, n in counts[one].items()))


def _came_too_late(endings: Sequence[Ending], timeout: Ending) -> list[Ending]:
    """Those that woke up after the timeout, and then found their peers gone."""
    late = [one for one in endings if one.time - timeout.time > _NOTICES_WITHIN]
    if any(one.process.stall for one in endings):
        return [one for one in endings if one.time > timeout.time and has_moved(one, timeout)]
    timeouts = [one for one in endings if one.symptom == "timed out"]
    late = [one for one in late if one.symptom != "timed out"]
    hosts = {one.process.host for one in timeouts}
    gone = max(one.process.last_seen for one in timeouts)
    return _in_lowest_step(late, timeouts) or [
        one for one in late if hosts == {one.process.host} and one.time - gone > _NOTICES_WITHIN
    ]


def has_moved(ending: Ending, timeout: Ending) -> bool:
    """Whether it was stalled in one place at the timeout, and ended in another."""
    stall = stall_during(ending, timeout)
    if stall is None or stall.snapshot is None:
        return False
    if ending.thread is None:
        return True
    if ending.symptom == "timed out":
        return False  # it may have been slow to arrive, but it was there for a whole timeout
    return stall.snapshot.focus.python[:1] != ending.thread.python[:1]


def _step(ending: Ending) -> float | None:
    step = ending.process.step
    return step if isinstance(step, int | float) else None


def _in_lowest_step(suspects: Sequence[Ending], waiting: Sequence[Ending]) -> list[Ending]:
    """Those in the lowest step, if a rank waited in a later one."""
    steps = [step for ending in suspects if (step := _step(ending)) is not None]
    if steps and any((step := _step(one)) is not None and step > min(steps) for one in waiting):
        return [ending for ending in suspects if _step(ending) == min(steps)]
    return []


def _site(ending: Ending) -> str | None:
    line = ending.process.last_line
    return call_site(line.record) if line else None


def _logged_elsewhere(suspects: Sequence[Ending], waiting: Sequence[Ending]) -> list[Ending]:
    """Those whose last line comes from a call where no waiting rank's does."""
    waiting_at = {_site(ending) for ending in waiting}
    apart = [ending for ending in suspects if _site(ending) not in waiting_at]
    if [ending.rank for ending in apart] == [0]:
        return []  # most programs have lines that only rank 0 logs
    return apart
