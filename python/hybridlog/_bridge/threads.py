"""Tells the core the names of Python's threads, which it cannot ask for without the GIL."""

from __future__ import annotations

import functools
import threading

from hybridlog import _native
from hybridlog._bridge.patch import after_setting, when_imported, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

_this_thread = threading.local()


def push_name(thread: threading.Thread, native_id: int | None = None) -> None:
    # A green thread has no id in the kernel, or shares one, and then matches no ring.
    native_id = native_id or getattr(thread, "native_id", None)
    if native_id and thread.ident and vars(threading)["_active"].get(thread.ident) is thread:
        _native.set_thread_name((native_id, thread.ident), thread.name)


class _NameInCore:
    """Dies with its thread, whose ids may then be given to a native one. That is before anybody
    can join it."""

    def __init__(self, thread: Any) -> None:
        ids = (thread.native_id, thread.ident)
        self._forget = functools.partial(_native.forget_thread_name, ids)
        self._ident, self._get_ident = thread.ident, threading.get_ident
        self._await_records = _native.await_own_records
        _native.set_thread_name(ids, thread.name)

    def __del__(self) -> None:
        if self._get_ident() == self._ident:  # and not a thread that forks or finalizes
            self._await_records()
        self._forget()


def _thread_started(set_id: Callable[[threading.Thread], None], thread: threading.Thread) -> None:
    set_id(thread)
    if not isinstance(thread, vars(threading)["_DummyThread"]):
        _this_thread.name = _NameInCore(thread)


def _hook(module: ModuleType) -> None:
    if hasattr(module.Thread, "native_id"):
        wrap(module.Thread, "_set_native_id", _thread_started)
        after_setting(module.Thread, "name", push_name)


def follow() -> None:
    for thread in threading.enumerate():
        push_name(thread)
    when_imported("threading", _hook)
