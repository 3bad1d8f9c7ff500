"""The frames of the program's threads, for the evidence that has to be read with the GIL."""

import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from hybridlog import _native


def innermost() -> dict[int, tuple[str, FrameType]]:
    """The kernel's name and the innermost frame of each other thread, by its ident. Empty in a
    CPython that runs without the GIL, where reading a running frame can crash."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    threads = _native.current_frames() if has_gil else {}
    # Its own frame would make a cycle with `threads`, and so keep the others' variables alive.
    threads.pop(threading.get_ident(), None)
    return {ident: (os.fsdecode(name), frame) for ident, (name, frame) in threads.items()}


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def thread_name(ident: int, kernels_name: str) -> str | None:
    """As the stacks of a stall give it, or None for the main thread."""
    if ident == threading.main_thread().ident:
        return None
    thread = vars(threading)["_active"].get(ident)
    if thread is None or isinstance(thread, vars(threading)["_DummyThread"]):
        return kernels_name
    return str(thread.name)
