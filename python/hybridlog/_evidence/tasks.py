"""The `tasks` event: where asyncio's tasks wait. A suspended coroutine is on no thread's stack."""

import gc
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

from hybridlog._evidence import frames

_MOST_STACKS = 16
_MOST_FRAMES = 100
_LONGEST_NAME = 100

# For a coroutine, a generator and an asynchronous one: its frame, and what that waits for.
_LINKS = (("cr_frame", "cr_await"), ("gi_frame", "gi_yieldfrom"), ("ag_frame", "ag_await"))
# What `async for` and `__await__` put between two of those. They have no attribute for the next.
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")


def _running_loops() -> set[Any]:
    """A loop that is written in C, as uvloop is, has no frame but that of its runner."""
    loops = set()
    for _, innermost in frames.innermost().values():
        for frame in frames.outwards(innermost):
            place = frames.module_of(frame), frame.f_code.co_name
            if place == ("asyncio.base_events", "run_forever"):
                loops.add(frame.f_locals["self"])
                break
            if place == ("asyncio.runners", "run"):
                variables = frame.f_locals
                loops.add(variables["self"]._loop if "self" in variables else variables.get("loop"))
                break
    return loops - {None}


def _awaiting(awaitable: Any) -> Iterator[FrameType]:
    """Outermost first."""
    while True:
        if type(awaitable).__name__ in _WRAPPERS:
            awaitable = gc.get_referents(awaitable)[0]
        link = next((link for link in _LINKS if hasattr(type(awaitable), link[0])), None)
        if link is None or (frame := getattr(awaitable, link[0])) is None:
            return
        yield frame
        awaitable = getattr(awaitable, link[1])


def _waits_for_task(future: Any, innermost: FrameType, tasks: set[Any]) -> bool:
    futures = [future]
    module, function = frames.module_of(innermost), innermost.f_code.co_name
    if module == "asyncio.taskgroups":
        return True
    if module == "asyncio.tasks" and function == "wait_for":
        futures.append(innermost.f_locals["fut"])
    elif module == "asyncio.tasks" and function == "_wait":
        futures += innermost.f_locals["fs"]
    for each in futures:
        if each in tasks:
            return True
        futures += getattr(each, "_children", ())  # of a gather
    return False


def describe() -> list[dict[str, object]]:
    """The rarest stacks come first: the task that hangs is seldom one of a pool of idle ones."""
    counts: Counter[tuple[tuple[str, int, str], ...]] = Counter()
    names = {}
    with suppress(Exception):
        all_tasks = sys.modules["asyncio"].all_tasks
        tasks = {task for loop in _running_loops() for task in all_tasks(loop)}
        for task in tasks:
            # A task that waits for no future is running, or about to.
            future = task._fut_waiter
            chain = [] if future is None else list(_awaiting(task.get_coro()))[::-1]
            if chain and not _waits_for_task(future, chain[0], tasks):
                stack = tuple(
                    (frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
                    for frame in chain[:_MOST_FRAMES]
                )
                counts[stack] += 1
                names[stack] = task.get_name()[:_LONGEST_NAME]
    rarest = sorted(counts, key=lambda stack: (counts[stack], names[stack]))[:_MOST_STACKS]
    return [{"name": names[stack], "python": stack} for stack in rarest]
