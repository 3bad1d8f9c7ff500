"""Tells the stalled rank from its steps, lines and times, where it has recorded no stall."""

from collections.abc import Sequence
from datetime import timedelta

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.files.records import call_site

# A rank that is in the collective notices a closed connection at once.
_NOTICES_WITHIN = timedelta(seconds=1)


def set_apart(suspects: Sequence[Ending], waiting: Sequence[Ending]) -> list[Ending]:
    """Those in the lowest step; or those whose last line is from where no waiting rank's is."""
    waiting_at = set(map(last_site, waiting))
    apart = [ending for ending in suspects if last_site(ending) not in waiting_at]
    is_usual = [ending.rank for ending in apart] == [0]  # most programs log more on rank 0
    return _in_lowest_step(suspects, waiting) or ([] if is_usual or not waiting else apart)


def came_too_late(endings: Sequence[Ending], timeout: Ending) -> list[Ending]:
    """Those that woke up after the timeout, and then found their peers gone."""
    timeouts = [one for one in endings if one.symptom == "timed out"]
    # A GPU that has waited all along faults on a peer's memory at any time after that is gone.
    late = [one for one in endings if one.symptom == "lost a peer" and not one.cause]
    late = [one for one in late if one.time - timeout.time > _NOTICES_WITHIN]
    hosts = {one.process.host for one in timeouts}
    gone = max((one.process.last_seen for one in timeouts), default=timeout.time)
    return _in_lowest_step(late, timeouts) or [
        one for one in late if hosts == {one.process.host} and one.time - gone > _NOTICES_WITHIN
    ]


def last_site(ending: Ending) -> str | None:
    line = ending.process.last_line
    return call_site(line.record) if line else None


def _step(ending: Ending) -> float | None:
    step = ending.process.step
    return step if isinstance(step, int | float) else None


def _in_lowest_step(suspects: Sequence[Ending], waiting: Sequence[Ending]) -> list[Ending]:
    """If a rank waited in a later one."""
    steps = [step for ending in suspects if (step := _step(ending)) is not None]
    if steps and any((step := _step(one)) is not None and step > min(steps) for one in waiting):
        return [ending for ending in suspects if _step(ending) == min(steps)]
    return []
