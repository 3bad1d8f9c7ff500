"""Tells the core when the program's main code has ended, and with which status.

The process's exit can take long after that, or hang, or be cut short by the launcher's SIGTERM.
"""

import functools
import opcode
import sys
import threading
from collections.abc import Callable
from types import FrameType

from hybridlog import _native
from hybridlog._bridge.patch import wrap

# Of a script, or of runpy for `python -m`. Nothing else tells a return from `raise SystemExit(1)`.
_outermost: FrameType | None = None


def note(code: object) -> None:
    """`code` is that of a SystemExit which nothing can catch any more."""
    _native.note_exit_status(code & 0xFF if isinstance(code, int) else int(code is not None))


class PendingExit:
    """Lives in a frame of the SystemExit's traceback. If no code is running when it dies, the
    interpreter has taken that exception."""

    def __init__(self, code: object) -> None:
        self._code = code

    def __del__(self, get_frame: Callable[[], FrameType] = sys._getframe) -> None:
        if get_frame().f_back is None and not sys.is_finalizing():
            note(self._code)


def _has_returned(frame: FrameType) -> bool:
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]] in ("RETURN_VALUE", "RETURN_CONST")


def _before_threads_are_joined(join: Callable[[], None]) -> None:
    global _outermost
    _native.note_exit_status(0 if _outermost and _has_returned(_outermost) else None)
    _outermost = None
    join()


@functools.cache
def follow() -> None:
    global _outermost
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    place = (frame.f_globals.get("__name__"), frame.f_code.co_name)
    if place in (("__main__", "<module>"), ("runpy", "_run_module_as_main")):
        _outermost = frame
    wrap(threading, "_shutdown", _before_threads_are_joined)
