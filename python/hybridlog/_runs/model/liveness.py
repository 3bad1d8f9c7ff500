"""Asks this machine whether the process behind a start event still runs."""

import functools
import os

from hybridlog import _identity
from hybridlog._runs.files.records import Record, integer


def is_alive(pid: int, start: Record) -> bool | None:
    """None if it ran on another host, before a reboot, or in another container."""
    if (start.get("boot"), start.get("pid_namespace")) != _here():
        return None
    try:
        ticks, is_running = _identity.process(pid)
    except OSError:
        return None if _exists(pid) else False  # /proc can hide other users' processes
    return integer(start, "start_ticks", ticks) == ticks and is_running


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
