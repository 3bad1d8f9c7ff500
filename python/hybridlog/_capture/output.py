"""hybridlog.capture_output(). The core reads the pipes; this ties it to the interpreter's life."""

import atexit
import errno
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from hybridlog import _native
from hybridlog._bridge import delivery, mirror
from hybridlog._bridge.mirror_lock import mirror_lock
from hybridlog._bridge.patch import wrap
from hybridlog._capture.streams import Terminal
from hybridlog._neighbours import workers

_NEVER = logging.CRITICAL + 1


@dataclass(eq=False)
class _Request:
    logger: str


# Under logging's lock. The last request names the logger.
_requests: list[_Request] = []
_logger: logging.Logger | None = None
_terminals: dict[int, Terminal] = {}
_reader_pid = 0  # a forked child has the pipes, but its parent reads them


def _level_shown_by_python(logger: logging.Logger) -> int:
    """The lowest level at which a standard handler puts that logger's records on the terminal."""
    levels = [
        mirror.to_level(handler.level)
        for handler in delivery.handlers_of(logger)
        if isinstance(handler, logging.StreamHandler)
        and getattr(handler, "stream", None) in (sys.__stdout__, sys.__stderr__)
    ]
    return min(levels, default=_NEVER)


def _is_left_unconfigured(logger: logging.Logger) -> bool:
    """Whether nothing has been set that takes a line from stdout, or that drops it."""
    if logger.disabled or logging.root.manager.disable >= logging.INFO:
        return False
    source = logger
    while not source.level and source.parent is not None:
        source = source.parent
    if source.level > logging.INFO:
        return source is logging.root and not mirror.has_root_level
    last_resort = logging.lastResort
    is_taken = logger.hasHandlers() or (last_resort and last_resort.level <= logging.INFO)
    return not is_taken and not logger.filters


def _tell_fate() -> None:
    if _logger is not None:
        _native.set_captured_fate(_level_shown_by_python(_logger), _is_left_unconfigured(_logger))


def _direct(name: str) -> None:
    global _logger
    logger = logging.getLogger(name)
    _native.direct_captured_output(name)
    with mirror_lock:
        _logger = logger
        _tell_fate()


def _start() -> None:
    global _reader_pid
    terminals = {}
    for number, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
        try:
            # If it was closed when Python started, its number may be some other file's by now.
            if stream is not None:
                terminals[number] = Terminal(number)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
    descriptors = [terminals[n].descriptor if n in terminals else -1 for n in (1, 2)]
    _terminals.update(terminals)
    for terminal in terminals.values():
        terminal.divert_known_streams()  # first, since other threads go on printing
    if terminals and (failure := _native.start_output_capture(descriptors)):
        _end()
        raise OSError(failure, os.strerror(failure))
    _reader_pid = os.getpid()


def _end(failing: bool = False) -> None:
    global _reader_pid
    _native.end_output_capture(failing)
    _reader_pid = 0
    for terminal in _terminals.values():
        terminal.restore()
    _terminals.clear()


def _withdraw(request: _Request) -> None:
    with delivery.lock():
        if request not in _requests:
            return
        _requests.remove(request)
        if _requests:
            _direct(_requests[-1].logger)
        else:
            _end()


def _end_all(failing: bool = False) -> None:
    with delivery.lock():
        _requests.clear()
        _end(failing)


def _on_new_handler(initialise: Callable[..., None], handler: Any, *args: Any, **kw: Any) -> None:
    initialise(handler, *args, **kw)
    for terminal in list(_terminals.values()):
        terminal.divert(vars(handler).get("stream"))


def _fork(fork: Callable[[], Any]) -> Any:
    """CPython warns if it counts our thread, which it does after the hooks have run."""
    this, placeholder = threading.current_thread(), vars(threading)["_DummyThread"]
    # Beside other threads it warns anyway, and one of them might fill the pipe with the GIL held.
    if any(one is not this and type(one) is not placeholder for one in threading.enumerate()):
        return fork()
    _native.pause_output_capture()
    try:
        return fork()
    finally:
        _native.resume_output_capture()


def _exec(execute: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """The new program would inherit pipes that nobody reads."""
    if _reader_pid != os.getpid():
        return execute(*args, **kwargs)
    with delivery.lock():
        _end()
    try:
        return execute(*args, **kwargs)
    finally:
        with delivery.lock():
            _start()


class _ForWorker:
    """Rides on a Process. A spawned worker that inherits setup() has a console of its own, whose
    lines must not become records here; so it takes the terminal, and captures for itself."""

    def __call__(self) -> None:
        """All is done as it is unpickled, before the worker's setup()."""

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing import context, reduction

        with delivery.lock():
            if not (
                _requests and "setup" in workers.startup_steps and context.get_spawning_popen()
            ):
                return _ForWorker, ()
            terminals = {n: reduction.DupFd(one.descriptor) for n, one in _terminals.items()}
            return _capture_in_worker, (_requests[-1].logger, terminals)


def _capture_in_worker(logger: str, terminals: dict[int, Any]) -> _ForWorker:
    _end_all()  # the main module has been imported, and may have started one
    for number, passed in terminals.items():
        descriptor = passed.detach()
        os.dup2(descriptor, number)
        os.close(descriptor)
    capture_output(logger)
    return _ForWorker()


@functools.cache
def _install_hooks() -> None:
    atexit.register(_end_all)  # so it runs before the last delivery, which was registered earlier
    wrap(logging.StreamHandler, "__init__", _on_new_handler)
    for name in ("fork", "forkpty"):
        wrap(os, name, _fork)
    for name in ("execv", "execve"):  # which the rest of the family calls
        wrap(os, name, _exec)
    mirror.listeners.append(_tell_fate)
    workers.startup_steps["capture"] = _ForWorker()


def capture_output(logger: str | logging.Logger = "stdio") -> ExitStack:
    """Turns each line that native code writes to descriptor 1 or 2 into a record of `logger`.

    Lines on stdout are INFO, and on stderr WARNING. Python's `print()` and handlers still reach the
    terminal. It starts at once. It ends with the `with` block that it heads, or at the result's
    `close()`; otherwise it stays on.
    """
    name = logger.name if isinstance(logger, logging.Logger) else logger
    if not isinstance(name, str):
        raise TypeError(f"capture_output() takes a logger or its name, not {logger!r}")
    request = _Request("" if logging.getLogger(name) is logging.root else name)
    with delivery.lock():
        _install_hooks()
        _direct(request.logger)
        if _reader_pid != os.getpid():
            _end()  # in a forked child, its parent's
            try:
                _start()
            except OSError as error:
                message = f"hybridlog: cannot capture stdout and stderr: {error.strerror}"
                raise OSError(error.errno, message) from None
        _requests.append(request)
    ending = ExitStack()
    ending.callback(delivery.flush)
    ending.callback(_withdraw, request)
    return ending
