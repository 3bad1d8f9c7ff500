"""Whether the main thread can still run the handlers for an operator that has logged.

After `y = -x` the interpreter goes on, without a pending call, to the end of its next call. That
is far enough to take a lock that a handler needs, or to set a thread-local variable that it reads.
"""

from __future__ import annotations

import _thread
import functools
import sys
from types import FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType


# Of global variables. None stands for anything else.
_Names = frozenset["str | None"]
_PLUMBING = ("EXTENDED_ARG", "COPY", "NOP", "PRECALL", "PUSH_NULL")


@functools.lru_cache(maxsize=256)
def _risks(code: CodeType, start: int, end: int) -> tuple[_Names, _Names]:
    """What the instructions between two offsets may lock, and what they set an attribute of."""
    import dis
    from itertools import pairwise

    locks: set[str | None] = set()
    owners: set[str | None] = set()
    steps = (one for one in dis.get_instructions(code) if one.opname not in _PLUMBING)
    for before, step in pairwise(steps):
        if not start < step.offset <= end:
            continue
        name = before.argval if before.opname in ("LOAD_GLOBAL", "LOAD_NAME") else None
        is_variable = name is not None or before.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
        enters = step.opname in ("BEFORE_WITH", "SETUP_WITH") or (
            step.opname == "LOAD_SPECIAL" and step.argrepr == "__exit__"
        )
        may_acquire = step.argval == "acquire" or (
            step.opname in ("CALL", "CALL_FUNCTION") and step.arg == 0 and is_variable
        )
        # The pending call would have been made as an earlier call returned.
        if (enters and not before.opname.startswith("CALL")) or may_acquire:
            locks.add(name)
        elif step.argval == "setattr":
            owners.add(None)
        elif step.opname == "STORE_ATTR":
            loaded = before.argval[-1] if isinstance(before.argval, tuple) else before.argval
            if not (is_variable and loaded == "self"):
                owners.add(name)
    return frozenset(locks), frozenset(owners)


def _is_risky(frame: FrameType, start: int) -> bool:
    end = frame.f_lasti
    locks, owners = _risks(frame.f_code, *((start, end) if start <= end else (-1, sys.maxsize)))
    variables = frame.f_globals
    return any(
        name is None or type(variables.get(name)) not in (_thread.RLock, FunctionType)
        for name in locks
    ) or any(name is None or isinstance(variables.get(name), _thread._local) for name in owners)


def may_have_moved_on(code_id: int, offset: int) -> bool:
    """Takes the place where the operator logged. The pending call has come in its frame, at the
    start of a function that it has called, or in one that it has returned to."""
    frame: FrameType | None = sys._getframe().f_back
    for _ in range(2):
        if frame is None:
            break
        if id(frame.f_code) == code_id:
            return _is_risky(frame, offset)
        if _is_risky(frame, -1):
            return True
        frame = frame.f_back
    return False
