"""What tells a process from every other that has had its pid. It needs /proc."""

import os
from contextlib import suppress

_MOST_ANCESTORS = 12


def machine() -> tuple[str, int]:
    """The kernel's boot id, and this process's pid namespace."""
    with open("/proc/sys/kernel/random/boot_id") as boot:
        return boot.read().strip(), os.stat("/proc/self/ns/pid").st_ino


def _fields(pid: int | str) -> list[bytes]:
    """Those of /proc/PID/stat from the third on. The second is a name, which may hold anything."""
    with open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()


def process(pid: int | str) -> tuple[int, str]:
    """When it started, in ticks since the boot, and the letter of its state."""
    fields = _fields(pid)
    return int(fields[19]), fields[0].decode()


def ancestors() -> list[tuple[int, int]]:
    """The pid and the start of this process's parent, of that one's parent, and so on."""
    found: list[tuple[int, int]] = []
    pid = os.getppid()
    with suppress(OSError):
        while pid != 0 and len(found) < _MOST_ANCESTORS:
            fields = _fields(pid)
            found.append((pid, int(fields[19])))
            pid = int(fields[1])
    return found
