"""Ties the core to the interpreter: at import, around a fork and at exit."""

from __future__ import annotations

import atexit
import functools
import logging
import os
import threading

from hybridlog import _native
from hybridlog._bridge import (
    context,
    delivery,
    hooks,
    late,
    levels,
    mirror,
    modules,
    patch,
    plain_handlers,
    standard_handlers,
    stream_patches,
    threads,
)
from hybridlog._bridge.mirror_lock import mirror_lock
from hybridlog._neighbours import ipython, pytest, torch, workers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

# os._exit() is for leaving at once. The core ends the process 1.9 s after the call, at the latest.
_LAST_UPLOAD_SECONDS = 1.7


def _after_fork_in_child() -> None:
    mirror_lock.take_away()
    _native.after_fork_in_child()
    threads.push_name(threading.current_thread(), os.getpid())  # the child's one thread has that id
    context.push_process()


def _exit_hastily(exit_now: Callable[[int], None], status: int) -> None:
    try:
        if isinstance(status, int):
            deadline = _native.monotonic() + _LAST_UPLOAD_SECONDS
            _native.set_exit_alarm(status & 0xFF)
            for listener in workers.hasty_exit_listeners:
                listener(status)
            _native.exit_hastily(status & 0xFF)
            for handler in delivery.uploaders.members():
                handler.finish(delivery.seconds_until(deadline))
    finally:
        try:
            exit_now(status)
        finally:  # a test's stand-in for it may return
            _native.cancel_exit()


def _exec(execute: Callable[..., None], /, *args: object, **kwargs: object) -> None:
    delivery.flush_for_exit()
    delivery.finish_writing()
    _native.before_exec()  # the next program would not renew the status file
    try:
        execute(*args, **kwargs)
    finally:
        _native.after_failed_exec()


def _hook_os(module: ModuleType) -> None:
    patch.wrap(module, "_exit", _exit_hastily)  # which is also how a forked worker ends
    for name in ("execv", "execve"):  # which the rest of the family calls
        patch.wrap(module, name, _exec)


def _join_threads(join: Callable[[], None]) -> None:
    """This comes before any exit function, which may stop what a handler needs."""
    try:
        join()
    finally:
        delivery.flush_for_exit()


def _abandon_stuck_handlers() -> None:
    """logging.shutdown() would wait for ever for the lock that our stuck thread holds."""
    references = vars(logging)["_handlerList"]
    for reference in references[:]:
        lock = getattr(reference(), "lock", None)
        if lock is not None and lock.acquire(timeout=0.1):
            lock.release()
        elif lock is not None:
            references.remove(reference)


class _Exit:
    """Exit has two steps, since exit functions that run after ours may log too.

    `atexit` lets go of its functions when the last has run, and before the interpreter is taken
    apart. That is when this object dies.
    """

    def __init__(self) -> None:
        self._last_steps: tuple[Callable[[], object], ...] = ()

    def __call__(self) -> None:
        self._last_steps = (_native.stop_delivery, _native.detach, stream_patches.release)
        has_stopped = False
        try:
            try:
                delivery.flush_for_exit()
            finally:
                # From here on, logging.shutdown() may have closed the handlers.
                has_stopped = _native.stop_delivery()
        finally:  # Ctrl-C may have come during either
            if not has_stopped:
                self._last_steps = (stream_patches.release,)
                _native.detach()
                _abandon_stuck_handlers()

    def __del__(self) -> None:
        for step in self._last_steps:
            step()


def _encode_json(value: object) -> str:
    from hybridlog._handlers.json import encode_value

    return encode_value(value)


def restore() -> None:
    """Undoes what a test tool's clean-up of `sys.modules` has done to hybridlog."""
    modules.restore()
    patch.catch_up()


@functools.cache
def begin() -> None:
    _native.set_callbacks(
        _encode_json,
        delivery.keep_waiting,
        delivery.waits_for_reader,
        late.may_have_moved_on,
        plain_handlers.write,
        standard_handlers.report_error,
        hooks.follow_patches,
        mirror.follow_streams,
        levels.follow_native,
    )
    context.begin(is_worker=workers.is_worker())
    hooks.install()
    threads.follow()
    levels.show_without_handlers(levels.apply_environment())

    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
    atexit.register(_Exit())
    patch.when_imported("threading", lambda module: patch.wrap(module, "_shutdown", _join_threads))
    patch.when_imported("os", _hook_os)
    _native.attach()
    levels.follow_native()
    workers.follow()
    torch.follow()
    ipython.follow()
    pytest.follow()
    _native.kept["restore"] = restore
