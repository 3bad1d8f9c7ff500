"""Tells the core when `faulthandler.dump_traceback_later(exit=True)` will end the process."""

import faulthandler
from collections.abc import Callable
from typing import Any

from hybridlog import _native
from hybridlog._bridge.patch import wrap


def _on_set(set_timer: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    set_timer(*args, **kwargs)  # replaces the earlier timer, unless it raises
    given = dict(zip(("timeout", "repeat", "file", "exit"), args, strict=False), **kwargs)
    _native.set_exit_timer(given["timeout"] if given.get("exit") else None)


def _on_cancel(cancel: Callable[[], None]) -> None:
    cancel()
    _native.set_exit_timer(None)


def follow() -> None:
    wrap(faulthandler, "dump_traceback_later", _on_set)
    wrap(faulthandler, "cancel_dump_traceback_later", _on_cancel)
