"""Which call of torch.distributed a thread is in, from the arguments in torch's own frames.

Before Python 3.13, `f_locals` leaves a copy of the variables in the frame until it returns. So only
frames that would keep their variables for that long anyway are read.
"""

import itertools
import sys
import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from hybridlog._evidence import frames

C10D = "torch.distributed.distributed_c10d"
_SCHEDULES = "torch.distributed.pipelining.schedules"


class Call(NamedTuple):
    ident: int
    thread: str | None  # None for the main thread
    name: str
    group: Any = None  # a ProcessGroup, if it is known
    peer: int | None = None

    @property
    def is_transfer(self) -> bool:
        return "send" in self.name or "recv" in self.name


def _is_torchs(frame: FrameType) -> bool:
    # The second wraps deprecated functions.
    return frames.module_of(frame).partition(".")[0] in ("torch", "typing_extensions")


def _is_call(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    return frames.module_of(frame) == C10D and not name.startswith(("_", "<", "get_", "is_"))


def _with_arguments(call: Call, arguments: dict[str, Any]) -> Call:
    c10d = sys.modules[C10D]
    with suppress(Exception):
        call = call._replace(group=arguments["group"] or c10d._world.default_pg)
        if call.is_transfer:
            side = "dst" if "send" in call.name else "src"
            peer = arguments[side]
            if peer is None:
                peer = c10d.get_global_rank(call.group, arguments[f"group_{side}"])
            call = call._replace(peer=peer if type(peer) is int else None)
    return call


def _pipelines_group(stack: list[FrameType]) -> Any:
    for frame in stack:
        if frames.module_of(frame) == _SCHEDULES and frame.f_code.co_name == "step":
            with suppress(Exception):
                schedule = vars(frame.f_locals["self"])
                stage = schedule.get("_stage") or schedule["_stages"][0]
                return stage.group or sys.modules[C10D]._world.default_pg
    return None


def _find(ident: int, kernels_name: str, stack: Iterable[FrameType]) -> Call | None:
    """`stack` is innermost first. A thread that torch has called back is in no call."""
    inside = list(itertools.takewhile(_is_torchs, stack))
    thread = frames.thread_name(ident, kernels_name)
    if calls := list(filter(_is_call, inside)):
        call = Call(ident, thread, calls[-1].f_code.co_name)
        return _with_arguments(call, calls[-1].f_locals)
    if inside and inside[0].f_code.co_name == "_wait_batch_p2p":
        return Call(ident, thread, "batch_isend_irecv", _pipelines_group(inside))
    return None


def current(error: BaseException | None) -> list[Call]:
    """For this thread, it is the call that `error` came out of."""
    threads = frames.innermost()
    found = [_find(ident, name, frames.outwards(at)) for ident, (name, at) in threads.items()]
    if error is not None:
        stack = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        found.append(_find(threading.get_ident(), threading.current_thread().name, stack[::-1]))
    return [call for call in found if call is not None]
