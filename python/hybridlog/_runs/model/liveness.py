"""Asks this machine whether the process behind a start event still runs."""

import functools
import os

from hybridlog import _identity
from hybridlog._runs.model.events import Start


def is_alive(pid: int, start: Start) -> bool | None:
    """None if it ran on another host, before a reboot, or in another container."""
    if start.machine != _here():
        return None
    try:
        ticks, is_running = _identity.process(pid)
    except OSError:
        return None if _exists(pid) else False  # /proc can hide other users' processes
    return start.ticks in (None, ticks) and is_running


@functools.cache
def _here() -> tuple[str, int] | None:
    try:
        return _identity.machine()
    except OSError:
        return None


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True
