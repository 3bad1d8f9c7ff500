"""Finds the thread or the coroutine that a main thread is waiting for."""

import re
from collections.abc import Sequence
from itertools import takewhile

from hybridlog._runs.stacks.collectives import BACKWARD, call_in, is_torchs_call, waits_for_gpu
from hybridlog._runs.stacks.frames import is_users
from hybridlog._runs.stacks.places import place_of
from hybridlog._runs.stacks.snapshots import Thread

_THREADING = re.compile(r"/python3[^/]*/(threading|queue|concurrent/futures/\w+)\.py$")
_WORKERS = re.compile(
    r"/torch/(utils/data/dataloader|multiprocessing/\w+)\.py$|/multiprocessing/\w+\.py$"
    r"|/concurrent/futures/process\.py$"
)


def is_in_users_code(thread: Thread) -> bool:
    place = place_of(thread, symbols={})
    return place is not None and is_users(place)


def waits_for_workers(thread: Thread) -> bool:
    return any(map(_WORKERS.search, _called_files(thread)))


def waits_for_thread(thread: Thread) -> bool:
    files = _called_files(thread)
    return bool(files and _THREADING.search(files[0])) and not waits_for_workers(thread)


def joins_thread(thread: Thread) -> bool:
    called = takewhile(lambda frame: not is_users(frame), thread.python)
    return waits_for_thread(thread) and any(
        one.function in ("join", "_shutdown", "result") for one in called
    )


def awaited(main: Thread, others: Sequence[Thread]) -> list[Thread]:
    """Those of `others` that `main` may be waiting for."""
    files = _called_files(main)
    if files and files[0].endswith("/selectors.py") and "/asyncio/" in "".join(files[1:2]):
        return [one for one in others if one.is_task and is_in_users_code(one)]
    if call_in(main.python) == BACKWARD and not waits_for_gpu(main):
        # On an accelerator, backward runs on a thread of its own for each device.
        busy = [one for one in others if one.name.startswith("pt_autograd")]
        return [one for one in busy if one.python or is_in_users_code(one) or waits_for_gpu(one)]
    if not waits_for_thread(main):
        return []
    threads = [one for one in others if not one.is_task]
    # A thread that waits for peers comes first, so that its rank is not taken for stuck.
    return [one for one in threads if is_torchs_call(one.python)] or [
        one for one in threads if is_in_users_code(one) and not waits_for_thread(one)
    ]


def _called_files(thread: Thread) -> list[str]:
    """Of the frames below the user's innermost one."""
    return [frame.file or "" for frame in takewhile(lambda one: not is_users(one), thread.python)]
