"""Waiting for native records, and counting them."""

from __future__ import annotations

import logging
import threading
from collections import namedtuple

from hybridlog import _native
from hybridlog._bridge.weak_set import SharedWeakSet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NamedTuple

    class Stats(NamedTuple):
        logged: int
        delivered: int
        dropped: int

else:
    Stats = namedtuple("Stats", ["logged", "delivered", "dropped"])

# Handlers of ours whose lines are safe only after their upload(), or at the end their finish().
uploaders = SharedWeakSet()

_FLUSH_PATIENCE = 10.0
_EXIT_PATIENCE = 5.0

_is_exit_stuck = False


def lock() -> Any:
    """`logging`'s own, which it holds across a fork. Green thread libraries replace it, so it is
    looked up each time."""
    return vars(logging)["_lock"]


def seconds_until(deadline: float) -> float:
    return max(deadline - _native.monotonic(), 0.0)


def flush(timeout: float | None = None) -> bool:
    """Hands every earlier native record to its handlers, and flushes hybridlog's own.

    Returns False if `timeout` seconds ran out. With no timeout it waits as long as the handlers
    make progress, and returns False after ten seconds of none.
    """
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout must be None or a number of seconds, 0 or more, not {timeout!r}")
    deadline = None if timeout is None else _native.monotonic() + timeout
    patience = _FLUSH_PATIENCE if timeout is None else timeout
    # With a timeout the delivery thread does all the work, since a handler cannot be interrupted.
    results = [_native.flush(deadline, patience, timeout is None)]
    for handler in uploaders.members():
        results.append(
            handler.upload(deadline and min(seconds_until(deadline), threading.TIMEOUT_MAX))
        )
    return _native.wait_for_sinks(deadline, patience) and all(results)


def flush_for_exit() -> None:
    """A handler that is stuck cannot hold this thread. The core sees to its sinks afterwards."""
    global _is_exit_stuck
    patience, _is_exit_stuck = 0.1 if _is_exit_stuck else _EXIT_PATIENCE, True  # if Ctrl-C comes
    _is_exit_stuck = not _native.flush_for_exit(patience)


def finish_writing() -> None:
    """For a worker, whose os._exit() would have no patience with a slow disk, reader or store."""
    for handler in uploaders.members():
        handler.upload()
    _native.wait_for_reader(None)


def stats() -> Stats:
    """Counts this process's native records. The logged are delivered, dropped or on their way."""
    return Stats(*_native.counts())


def _is_locked_here(handler: object) -> bool:
    is_owned = getattr(getattr(handler, "lock", None), "_is_owned", None)
    return is_owned is not None and is_owned() is True


def before_change(owner: object = None) -> None:
    """Lets the records logged so far see the handlers and filters as they still are."""
    # Not under a lock that they may need. The functions of `logging` that take its own have
    # delivered before they did.
    if not lock()._is_owned() and not _is_locked_here(owner):
        _native.deliver()


def handlers_of(logger: logging.Logger | None) -> list[logging.Handler]:
    """All that its records come to."""
    handlers: list[logging.Handler] = []
    while logger is not None:
        handlers += logger.handlers
        logger = logger.parent if logger.propagate else None
    return handlers or list(filter(None, [logging.lastResort]))


def _shared(logger: logging.Logger | None, stuck: logging.Logger) -> list[logging.Handler]:
    theirs = handlers_of(stuck)
    return theirs if logger is None else [one for one in handlers_of(logger) if one in theirs]


def keep_waiting(
    logger: logging.Logger | None, stuck: logging.Logger | None, has_own_records: bool
) -> bool:
    """Called while this thread waits for earlier records, before it logs to `logger`.

    `stuck` is the logger of a record whose handlers take long, if this thread is free to go ahead.
    """
    try:
        if stuck is not None:
            is_in_the_way = lock()._is_owned() or any(map(_is_locked_here, handlers_of(stuck)))
            if is_in_the_way or not (has_own_records or _shared(logger, stuck)):
                return False
        threading.Event().wait(0.0005)  # so that green threads, which may be what it needs, can run
    except Exception:  # such as that their scheduler itself cannot wait
        return False
    return True


def _standard_handlers(logger: logging.Logger | None) -> list[logging.Handler]:
    """These get their lines with no record, so no logger is known to be stuck in them."""
    everyone = [reference() for reference in vars(logging)["_handlerList"][:]]
    handlers = everyone if logger is None else handlers_of(logger)
    return [one for one in handlers if type(one) in (logging.StreamHandler, logging.FileHandler)]


def waits_for_reader(logger: logging.Logger | None, stuck: logging.Logger | None) -> bool:
    """Whether that record's handler only has a full pipe, which this thread would wait for too."""
    import select

    for handler in _standard_handlers(logger) if stuck is None else _shared(logger, stuck):
        try:
            descriptor = vars(handler)["stream"].fileno()
        except Exception:  # it has none
            continue
        pipe = select.poll()
        pipe.register(descriptor, select.POLLOUT)
        if not pipe.poll(0):
            return not _is_locked_here(handler) and not _native.is_read_here(descriptor)
    return False
