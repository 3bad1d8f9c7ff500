"""Finds the rank that the others were waiting for when they timed out.

A stalled rank writes nothing about it, and the launcher ends it like any bystander.
"""

from collections.abc import Sequence
from datetime import timedelta

from .endings import Ending
from .records import call_site

# A rank that is in the collective notices a closed connection at once.
_NOTICES_WITHIN = timedelta(seconds=1)


def stall_suspects(endings: Sequence[Ending]) -> tuple[list[Ending], bool]:
    """The ranks that may have stalled, and whether their own lines set them apart."""
    timeouts = [ending for ending in endings if ending.symptom == "timed out"]
    began = min(ending.time for ending in timeouts)
    suspects = [
        ending
        for ending in endings
        if ending.symptom is None
        # It may answer the launcher's SIGTERM with a clean exit.
        and (ending.end not in ("finished", "left") or ending.time > began)
    ]
    if not suspects:
        # It may have woken up too late, and then have found its peers gone.
        suspects = _behind(endings, timeouts) or _late(endings, timeouts)
        return suspects, bool(suspects)
    apart = _behind(suspects, timeouts) or _elsewhere(suspects, timeouts)
    return apart or suspects, bool(apart)


def _step(ending: Ending) -> float | None:
    step = ending.process.step
    return step if isinstance(step, int | float) else None


def _behind(suspects: Sequence[Ending], timeouts: Sequence[Ending]) -> list[Ending]:
    """Those in the lowest step, if a rank timed out in a later one."""
    steps = [step for ending in suspects if (step := _step(ending)) is not None]
    if steps and any((step := _step(e)) is not None and step > min(steps) for e in timeouts):
        return [ending for ending in suspects if _step(ending) == min(steps)]
    return []


def _site(ending: Ending) -> str | None:
    line = ending.process.last_line
    return call_site(line.record) if line else None


def _elsewhere(suspects: Sequence[Ending], timeouts: Sequence[Ending]) -> list[Ending]:
    """Those whose last line comes from a call where no waiting rank's does."""
    waiting_at = {_site(ending) for ending in timeouts}
    apart = [ending for ending in suspects if _site(ending) not in waiting_at]
    if [ending.rank for ending in apart] == [0]:
        return []  # most programs have lines that only rank 0 logs
    return apart


def _late(endings: Sequence[Ending], timeouts: Sequence[Ending]) -> list[Ending]:
    hosts = {ending.process.host for ending in timeouts}
    gone = max(ending.process.last_seen for ending in timeouts)
    return [
        ending
        for ending in endings
        if hosts == {ending.process.host} and ending.time - gone > _NOTICES_WITHIN
    ]
