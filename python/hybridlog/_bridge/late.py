"""Whether the main thread can still run the handlers for an operator that has logged.

After `y = -x` the interpreter goes on, without a pending call, to the end of its next call. That
is far enough to take a lock that a handler needs, or to set a thread-local variable that it reads.
"""

from __future__ import annotations

import _thread
import functools
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType


@functools.lru_cache(maxsize=256)
def _risks(code: CodeType, start: int, end: int) -> tuple[frozenset[str | None], frozenset[str]]:
    """What the instructions between two offsets may lock, and what they set an attribute of. Each
    is a global variable's name, and None is a lock that is anything else."""
    import dis
    from itertools import pairwise

    locks: set[str | None] = set()
    owners: set[str] = set()
    skipped = ("EXTENDED_ARG", "COPY", "NOP")
    steps = (one for one in dis.get_instructions(code) if one.opname not in skipped)
    for before, step in pairwise(steps):
        if not start < step.offset <= end:
            continue
        name = before.argval if before.opname in ("LOAD_GLOBAL", "LOAD_NAME") else None
        enters = step.opname in ("BEFORE_WITH", "SETUP_WITH") or (
            step.opname == "LOAD_SPECIAL" and step.argrepr == "__exit__"
        )
        # The pending call would have been made as an earlier call returned.
        if (enters and not before.opname.startswith("CALL")) or step.argval == "acquire":
            locks.add(name)
        elif step.opname == "STORE_ATTR" and name is not None:
            owners.add(name)
    return frozenset(locks), frozenset(owners)


def _is_risky(frame: FrameType, start: int) -> bool:
    end = frame.f_lasti
    locks, owners = _risks(frame.f_code, *((start, end) if start <= end else (-1, sys.maxsize)))
    variables = frame.f_globals
    return any(
        name is None or type(variables.get(name)) is not _thread.RLock for name in locks
    ) or any(isinstance(variables.get(name), _thread._local) for name in owners)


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
