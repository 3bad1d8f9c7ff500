"""Tells from a stack that a thread is waiting for other ranks, or for its GPU."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from hybridlog._runs.stacks.frames import Frame, is_users
from hybridlog._runs.stacks.snapshots import Thread
from hybridlog._runs.text.humanize import shortened

_POINT_TO_POINT = re.compile(r"i?(send|recv)(_object_list)?|batch_isend_irecv|coalesced")
_UNCOUNTED = re.compile(r"group|monitored_barrier|rendezvous")
_TORCHS_CALLS = re.compile(
    r"torch/distributed/(distributed_c10d|c10d_logger|rendezvous|_functional_collectives)\.py$"
)
# Of the libraries of a stack's frames: asleep in torch's own code, or inside NCCL.
_NATIVE_WAIT = re.compile(
    r"^(lib(c|pthread|stdc\+\+)[-.][^/]*/)+libtorch_(cpu|cuda|hip)\.so|(^|/)lib[nr]ccl[-.]"
)
_C_LIBRARY = re.compile(r"/lib(c|pthread|stdc\+\+)[-.][^/]*$")
# The other parts of torch, such as `jit` and `load`, wait for a disk or a thread and not for peers.
_NO_PEERS = re.compile(r"/torch/(?!distributed/|nn/parallel/|autograd/|_(ops|tensor)\.py)")


class Call(NamedTuple):
    """A collective. Two that match are equal, so it has a size only where all ranks' must agree."""

    name: str | None = None
    shapes: str | None = None  # of its inputs, from torch's flight recorder
    elements: str | None = None  # of its input, from NCCL's watchdog

    @property
    def is_point_to_point(self) -> bool:
        return bool(_POINT_TO_POINT.fullmatch(self.name or ""))

    @property
    def is_counted(self) -> bool:
        """False for a call that waits for other ranks, but is no collective in torch's counts."""
        return not _UNCOUNTED.search(self.name or "")

    @property
    def is_send(self) -> bool:
        return "send" in (self.name or "")


UNNAMED = Call()
BACKWARD = Call("backward")
BARRIER = Call("barrier")
GPU = Call("gpu")


def is_torchs_call(frames: Sequence[Frame]) -> bool:
    """Whether the innermost Python frame is one of `torch.distributed`'s own calls."""
    return bool(frames) and bool(_TORCHS_CALLS.search(frames[0].file or ""))


def call_in(frames: Sequence[Frame]) -> Call:
    """What the program called, given the Python frames of a rank that is known to wait."""
    calls = takewhile(lambda frame: _TORCHS_CALLS.search(frame.file or ""), frames)
    if names := [frame.function for frame in calls if frame.function not in (None, "wrapper")]:
        return Call(shortened(str(names[-1]), 40))
    inner = takewhile(lambda frame: not is_users(frame), frames)
    return BACKWARD if any(frame.function == "backward" for frame in inner) else UNNAMED


def waits_in(thread: Thread) -> Call | None:
    """The collective that a thread is in. DDP, `work.wait()` and a store show only natively.

    Native frames are judged by their libraries' names, since not every machine has their symbols.
    """
    if waits_for_gpu(thread):
        # Any call may block on a full queue of kernels. Only a barrier waits for its own sake.
        return BARRIER if call_in(thread.python) == BARRIER else GPU
    if is_torchs_call(thread.python):
        return call_in(thread.python)
    if any(_NO_PEERS.search(top.file or "") and not is_users(top) for top in thread.python[:1]):
        return None
    names = (library.path.rpartition("/")[2] if library else "" for library, _ in thread.native)
    return call_in(thread.python) if _NATIVE_WAIT.search("/".join(names)) else None


def shows_native_calls(thread: Thread | None) -> bool:
    """Whether a native wait would show. Native frames may be missing, or end in the C library."""
    if thread and thread.is_task:  # a coroutine that is suspended is in no native call
        return True
    paths = (library.path for library, _ in (thread.native if thread else ()) if library)
    return not all(map(_C_LIBRARY.search, paths))


def waits_for_gpu(thread: Thread) -> bool:
    """NCCL's calls return at once, so its ranks wait in the driver, at their next `item()`."""
    paths = (library.path for library, _ in thread.native if library)
    return any("/libcuda.so" in path or "/libamdhip64.so" in path for path in paths)
