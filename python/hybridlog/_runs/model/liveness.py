"""Asks this machine whether the process behind a start event still runs."""

import functools
import os
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from hybridlog import _identity
from hybridlog._runs.model.events import Start

# To copy a file changes its folder too, which writing over it does not.
_COPIED_WITHIN_SECONDS = 2


def liveness(pid: int, start: Start) -> tuple[bool | None, bool]:
    """Whether it is alive, and whether it is stopped.

    The first is None if it ran on another host, before a reboot, or in another container.
    """
    if start.machine != _here():
        return None, False
    try:
        ticks, state = _identity.process(pid)
    except OSError:
        return None if _exists(pid) else False, False  # /proc can hide other users' processes
    is_same = start.ticks in (None, ticks)
    return is_same and state not in "ZX", is_same and state == "T"


def renewal_of(status_file: Path, last_line: datetime) -> datetime:
    """If the file was written in place, the file system's clock vouches for a host's slow one."""
    with suppress(OSError):
        modified = status_file.stat().st_mtime
        if modified > status_file.parent.stat().st_mtime + _COPIED_WITHIN_SECONDS:
            return max(last_line, datetime.fromtimestamp(modified, timezone.utc))
    return last_line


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
