"""Carries the rank, the context and setup() into `multiprocessing` workers."""

from __future__ import annotations

import functools
import sys

from hybridlog import _native
from hybridlog._bridge import context, delivery, masks, mirror
from hybridlog._bridge.patch import after_setting, when_imported, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

# What the layers above send along. Each is pickled for a spawned worker, and called in any worker.
first_startup_steps: dict[str, Callable[[], None]] = {}
startup_steps: dict[str, Callable[[], None]] = {}
# These may need the main module's classes, so they wait until a spawned worker has imported it.
last_startup_steps: dict[str, Callable[[], None]] = {}
# Called with the exception that ends a worker.
exception_listeners: list[Callable[[BaseException], None]] = []
# Called with the status that any process gives to os._exit().
hasty_exit_listeners: list[Callable[[int], None]] = []


class _Inheritance:
    """Rides on the Process object. Unpickling it imports hybridlog in a spawned worker."""

    def __init__(self, *last: Callable[[], None]) -> None:
        self.rank_info = context.rank_info() if context.in_job() else None
        # Other values might not pickle.
        self.context: dict[str, object] = {
            key: value
            for key, value in context.context().items()
            if type(value) in (bool, int, float, str)
        }
        self.has_listener_mask = masks.has_mask_behind_queue()
        self.startup_steps = [*first_startup_steps.values(), *startup_steps.values(), *last]
        if context.tags_records:
            self.startup_steps.insert(0, context.tag_records)

    def take(self) -> None:
        context.inherit(self.rank_info, self.context)
        # A forked worker has copies of the listeners, and asks those.
        masks.has_mask_elsewhere = self.has_listener_mask and not masks.queue_listeners.members()
        if masks.has_mask_elsewhere:
            mirror.push_everything()
        for step in self.startup_steps:
            step()


class _TakenAsItArrives:
    def __reduce__(self) -> tuple[Callable[[_Inheritance], None], tuple[_Inheritance]]:
        return _Inheritance.take, (_Inheritance(),)


def _add_inheritance(prepare: Callable[[str], dict[str, object]], name: str) -> dict[str, object]:
    return {**prepare(name), "hybridlog": _TakenAsItArrives()}


def start_up_before_main() -> None:
    """Has a spawned worker set up before it imports the main module, as its parent was."""
    when_imported(
        "multiprocessing.spawn", lambda spawn: wrap(spawn, "get_preparation_data", _add_inheritance)
    )


def is_worker() -> bool:
    processes = sys.modules.get("multiprocessing.process")
    return processes is not None and (
        getattr(processes, "_parent_process", None) is not None
        or getattr(getattr(processes, "_current_process", None), "_inheriting", False)
    )


def _start(start: Callable[[Any], None], process: Any) -> None:
    process._hybridlog = _Inheritance(*last_startup_steps.values())
    start(process)


def _flush_before_queues_close(util: ModuleType) -> None:
    """multiprocessing closes them at exit, after which a QueueHandler's records go nowhere."""
    if hasattr(util, "Finalize"):
        util.Finalize(None, delivery.flush_for_exit, exitpriority=sys.maxsize)


def _run_and_report(process: Any, run: Callable[[], None]) -> None:
    del process.run  # so that the object still pickles, for a worker that starts workers
    _flush_before_queues_close(sys.modules["multiprocessing.util"])  # a worker starts with none
    try:
        run()
    except BaseException as error:
        cause: BaseException | None = error
        if isinstance(error, SystemExit):
            # mp.spawn catches the exception itself, and exits from the `except` block.
            cause = error.__context__ if error.code else None
        if cause is not None:
            for listener in exception_listeners:
                listener(cause)
        raise
    _native.note_exit_status(0)


def _bootstrap(bootstrap: Callable[..., int], process: Any, *args: Any, **kwargs: Any) -> int:
    context.push_process(process.name)
    _native.catch_termination(False)  # which is how pools and DataLoaders end their workers
    inheritance = vars(process).pop("_hybridlog", None)
    if inheritance is not None:
        inheritance.take()
    process.run = functools.partial(_run_and_report, process, process.run)
    try:
        return bootstrap(process, *args, **kwargs)
    finally:
        delivery.flush_for_exit()
        delivery.finish_writing()


def _renamed(process: object) -> None:
    if process is sys.modules["multiprocessing.process"].current_process():
        context.push_process()


def _hook(processes: ModuleType) -> None:
    wrap(processes.BaseProcess, "start", _start)
    wrap(processes.BaseProcess, "_bootstrap", _bootstrap)
    after_setting(processes.BaseProcess, "name", _renamed)


def follow() -> None:
    if is_worker():
        _native.catch_termination(False)
    when_imported("multiprocessing.process", _hook)
    when_imported("multiprocessing.util", _flush_before_queues_close)
