"""Asks this machine whether the process behind a start event still runs."""

import functools
import os
from pathlib import Path

from .records import Record, integer


def is_alive(pid: int, start: Record) -> bool | None:
    """None if it ran on another host, before a reboot, or in another container."""
    if (start.get("boot"), start.get("pid_namespace")) != _here():
        return None
    try:
        stat = Path(f"/proc/{pid}/stat").read_bytes()
    except OSError:
        return None if _exists(pid) else False  # /proc can hide other users' processes
    fields = stat.rpartition(b")")[2].split()  # from field 3; the name may hold spaces
    ticks = int(fields[19])
    return integer(start, "start_ticks", ticks) == ticks and fields[0] not in (b"Z", b"X")


@functools.cache
def _here() -> tuple[str, int] | None:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return boot, Path("/proc/self/ns/pid").stat().st_ino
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
