"""Tells from a stack that a rank is in a collective, and from its events which it has entered."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from hybridlog._runs.files.records import Record, integer
from hybridlog._runs.stacks.frames import Frame, is_users
from hybridlog._runs.stacks.snapshots import Stacks, Thread
from hybridlog._runs.text.humanize import shortened

UNNAMED = "a collective"
POINT_TO_POINT = re.compile(r"i?(send|recv)|batch_isend_irecv")

_TORCHS_CALLS = re.compile(
    r"torch/distributed/(distributed_c10d|c10d_logger|rendezvous|_functional_collectives)\.py$"
)
_NATIVE_CALLS = re.compile(r"\b(c10d|gloo)::")
# The others may take inputs whose shapes differ from rank to rank.
_EQUAL_SHAPES = ("all_reduce", "broadcast", "reduce")
_MOST_GROUPS, _MOST_CALLS = 32, 16


class Entered(NamedTuple):
    """What a rank has entered in one process group."""

    size: int
    number: int
    calls: dict[int, str]  # the last few by number, in words that are equal if the calls match


def read_groups(event: Record) -> dict[str, Entered]:
    return {
        shortened(str(group.get("group")), 80): Entered(
            integer(group, "size"),
            integer(group, "entered"),
            {integer(c, "number"): _words(c) for c in _objects(group, "last")[-_MOST_CALLS:]},
        )
        for group in _objects(event, "groups")[:_MOST_GROUPS]
        if integer(group, "entered", -1) >= 0
    }


def _objects(holder: Record, key: str) -> list[Record]:
    listed = holder.get(key)
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def _words(call: Record) -> str:
    name, shapes = shortened(str(call.get("name")), 40), call.get("shapes")
    if name not in _EQUAL_SHAPES or not isinstance(shapes, list) or not shapes:
        return name
    return f"{name} of {shortened(', '.join(map(str, shapes)), 80)}"


def is_torchs_call(frames: Sequence[Frame]) -> bool:
    """Whether the innermost Python frame is one of `torch.distributed`'s own calls."""
    return bool(frames) and bool(_TORCHS_CALLS.search(frames[0].file or ""))


def name_of_call(frames: Sequence[Frame]) -> str:
    """What the program called, given the Python frames of a rank that is known to wait."""
    calls = takewhile(lambda frame: _TORCHS_CALLS.search(frame.file or ""), frames)
    if names := [frame.function for frame in calls if frame.function not in (None, "wrapper")]:
        return shortened(str(names[-1]), 40)
    inner = takewhile(lambda frame: not is_users(frame), frames)
    return "backward" if any(frame.function == "backward" for frame in inner) else UNNAMED


def waits_in(thread: Thread, stacks: Stacks) -> str | None:
    """The collective that a thread is in. DDP's, and `work.wait()`, show only in native frames."""
    if is_torchs_call(thread.python) or has_native(thread, stacks, _NATIVE_CALLS):
        return name_of_call(thread.python)
    return None


def has_native(thread: Thread, stacks: Stacks, function: re.Pattern[str]) -> bool:
    frames = stacks.frames(thread._replace(python=())) if thread.native else ()
    return any(function.search(frame.function or "") for frame in frames)


def waits_for_gpu(thread: Thread) -> bool:
    """NCCL's calls return at once, so its ranks wait in the driver, at their next `item()`."""
    paths = (library.path for library, _ in thread.native if library)
    return any("/libcuda.so" in path or "/libamdhip64.so" in path for path in paths)
