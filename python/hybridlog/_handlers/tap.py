"""Listens to what is written to a stream, for a short while."""

import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

_Write = Callable[[Any], object]
_Through = Callable[[_Write, Any], object]

COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_LAYOUT = re.compile(r"[\s|\u2500-\u257f]+")

# Held only to put a tap in or take it out. A signal handler may log meanwhile.
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def _locked() -> AbstractContextManager[object]:
    """At the very end no other thread runs, and one may have been stopped with the lock."""
    return nullcontext() if sys.is_finalizing() else _lock


def bare(text: str) -> str:
    """Pretty printers colour a text, wrap it and draw boxes around it."""
    return _LAYOUT.sub("", COLOURS.sub("", text.encode(errors="backslashreplace").decode()))


class _Tap:
    """In the place of the stream's `write`."""

    _hybridlog_passes_on = True  # see stream_layers.cpp
    write: _Write  # what it replaces
    is_over_patch: bool  # another tap, or somebody else's

    def __init__(self, through: _Through) -> None:
        self.through: _Through | None = through

    def __call__(self, data: Any) -> object:
        through = self.through
        return self.write(data) if through is None else through(self.write, data)


def intercept(stream: Any, through: _Through) -> Callable[[], None]:
    """Has `through(write, data)` do the stream's writing, and returns the function that ends that.
    Raises AttributeError if the stream takes no tap."""
    attributes, tap = stream.__dict__, _Tap(through)
    with _locked():
        tap.write, tap.is_over_patch = stream.write, "write" in attributes
        attributes["write"] = tap

    def stop() -> None:
        # Threads stop in any order, so a tap that is not the outermost leaves with that one.
        with _locked():
            tap.through = None
            while type(top := attributes.get("write")) is _Tap and top.through is None:
                if top.is_over_patch:
                    attributes["write"] = top.write
                else:
                    attributes.pop("write", None)

    return stop


def listen(stream: Any, listener: Callable[[Any], None]) -> Callable[[], None]:
    """Like `intercept`, but it only hands on what has been written."""

    def through(write: _Write, data: Any) -> object:
        written = write(data)
        with suppress(Exception):
            listener(data)
        return written

    return intercept(stream, through)
