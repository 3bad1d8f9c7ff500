"""Sets the core's watcher to work, and does for it what needs Python."""

import functools
import gc
import logging
import math
import numbers
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from hybridlog import _native
from hybridlog._bridge import context
from hybridlog._bridge.patch import when_imported, wrap
from hybridlog._evidence import collectives, events, group_counts, optimizer_steps, tasks
from hybridlog._evidence.events import Quota
from hybridlog._neighbours import workers

_log = logging.getLogger("hybridlog")
_NO_LIMIT = 2**64 - 1

_ranks_status = ""  # the path of this rank's status file, which its workers read


def parse_stall_seconds(seconds: object) -> float | None:
    """HYBRIDLOG_STALL_SECONDS takes the place of `seconds`."""
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real | None):
        raise TypeError(f"stall_seconds must be a number of seconds or None, not {seconds!r}")
    wanted = math.inf if seconds is None else float(seconds)
    if not wanted > 0:
        raise ValueError(f"stall_seconds must be more than 0, or None for never, not {seconds!r}")
    if text := os.environ.get("HYBRIDLOG_STALL_SECONDS", "").strip():
        given = math.inf if text.lower() in ("none", "never") else math.nan
        with suppress(ValueError):
            given = float(text) or math.inf
        if given > 0:
            wanted = given
        else:
            _log.warning("ignoring HYBRIDLOG_STALL_SECONDS=%r: expected seconds, or 'never'", text)
    return None if wanted == math.inf else wanted


def _memory_group() -> tuple[int, bytes]:
    """The lowest limit of the control groups that this process is in, and that one's statistics."""
    found = [(_NO_LIMIT, b"")]
    lines: list[str] = []
    with suppress(OSError), open("/proc/self/cgroup", "rb") as groups:
        lines = os.fsdecode(groups.read()).splitlines()
    for line in lines:
        controllers, _, name = line.partition(":")[2].partition(":")
        if controllers and "memory" not in controllers.split(","):
            continue
        limit = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        # A container may see only its own group, at the top.
        parts = name.rstrip("/").split("/")
        for depth in range(1, len(parts) + 1):
            folder = f"/sys/fs/cgroup/{controllers}/{'/'.join(parts[:depth])}"
            with suppress(OSError, ValueError), open(f"{folder}/{limit}", "rb") as file:
                found.append((int(file.read()), os.fsencode(f"{folder}/memory.stat")))
    return min(found)


def _take_ranks_status(path: str) -> None:
    global _ranks_status
    _ranks_status = path
    workers.first_startup_steps["status"] = functools.partial(_take_ranks_status, path)


def begin(status_path: str | None, stall_seconds: float | None) -> None:
    """A worker has no status file of its own."""
    wrap(signal, "signal", _set_handler)
    _follow_program()
    if status_path is not None:
        _take_ranks_status(status_path)
    group = (_NO_LIMIT, b"") if status_path is None else _memory_group()
    status = os.fsencode(_ranks_status)
    _native.watch_process(
        status, status_path is None, stall_seconds, *group, *_prepare_sampling(status_path)
    )


def _prepare_sampling(status_path: str | None) -> tuple[bytes, str]:
    """The path of the rank's samples, and this process's id in them."""
    if status_path is None or not _native.environment()[5]:
        return b"", ""
    if _native.on_collection not in gc.callbacks:
        gc.callbacks.append(_native.on_collection)
    stem, process_id, _ = status_path.rsplit(".", 2)
    return os.fsencode(f"{stem}.samples"), process_id


def write_collectives(quota: Quota, error: BaseException | None, *, in_detail: bool) -> None:
    # A forked worker has copies of its parent's groups, and perhaps of their locks.
    if context.holds_rank() and (keys := collectives.describe(error, in_detail=in_detail)):
        events.write_evidence(quota, logging.INFO, "collectives", event="collectives", **keys)


def _look(is_stalled: bool) -> int:
    if is_stalled:
        write_collectives(Quota.STALL, None, in_detail=True)
        if waiting := tasks.describe():
            events.write_evidence(Quota.STALL, logging.INFO, "tasks", event="tasks", tasks=waiting)
    return group_counts.count()


def _look_if_needed(asyncio: ModuleType | None = None) -> None:
    """A program with neither a process group nor asyncio is never asked for the GIL."""
    is_needed = context.in_group() or asyncio is not None or "asyncio" in sys.modules
    _native.set_collectives_callback(_look if is_needed else None, context.in_group())


def _set_handler(set_handler: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    earlier = set_handler(*args, **kwargs)
    _native.keep_signal_handlers_in_front()
    return earlier


@functools.cache
def _follow_program() -> None:
    context.listeners.append(_look_if_needed)
    optimizer_steps.follow()
    when_imported("asyncio", _look_if_needed)
    _look_if_needed()
