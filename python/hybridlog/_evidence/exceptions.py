"""Records the exception that a program ends of, however it catches, prints or exits for it."""

import atexit
import functools
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Any

from hybridlog import _native
from hybridlog._bridge import delivery, mirror
from hybridlog._bridge.patch import caller_of_wrapper, has_hook, when_imported, wrap
from hybridlog._evidence import exception_events, exit_status, exit_timer
from hybridlog._evidence.exception_events import (
    EXIT,
    PRINTED,
    THREAD_END,
    UNCAUGHT,
    Occasion,
    WaitingEvent,
    finish_waiting,
)
from hybridlog._evidence.shown_output import is_plain
from hybridlog._neighbours import workers

# Makes sure that this process has written `start`. Returns the path of its rank<N>.jsonl, or "".
_begin_writing: Callable[[], str] = str
_excepthook: object = None
_last_uncaught: BaseException | None = None
_uncaught_event: WaitingEvent | None = None
_was_interrupted = False
_this_thread = threading.local()


@contextmanager
def _reporting(event: WaitingEvent | None) -> Iterator[None]:
    """Around what shows an exception. One that is printed in here is not recorded again."""
    was_reporting, _this_thread.is_reporting = _is_reporting(), True
    try:
        yield
    finally:
        _this_thread.is_reporting = was_reporting
        if event is not None:
            event.finish()


def _is_reporting() -> bool:
    return getattr(_this_thread, "is_reporting", False)


def _path_of_file() -> str:
    return "" if hasattr(sys, "ps1") else _begin_writing()  # a prompt survives its exceptions


def _record(occasion: Occasion, error: BaseException, *, is_whole: bool) -> WaitingEvent | None:
    """Unless `is_whole`, the event waits for what the program will show of the exception."""
    # The caller is in the middle of its own trouble, which may be a want of memory or of stack.
    with suppress(Exception):
        if path := _path_of_file():
            delivery.before_change()
            # Nothing prints the error behind an exit, and the program may have logged it masked.
            is_masked = occasion is EXIT and mirror.has_met_mask
            if is_whole and (not is_masked or exception_events.is_written(error)):
                exception_events.write(occasion, error)
                return None
            event = WaitingEvent(occasion, error)
            event.wait_for_output(error, path)
            if not is_whole:
                return event
            event.finish()
    return None


def _prints_all(hook: object, default: object, wrapper: object) -> bool:
    """Whether the hook is Python's own, with at most our wrapper around it."""
    inner = getattr(hook, "__wrapped__", None) if has_hook(hook, wrapper) else hook
    return inner is default and is_plain(sys.stderr)


def _record_uncaught(error: BaseException, *, is_whole: bool) -> None:
    global _last_uncaught, _uncaught_event
    if error is not _last_uncaught and _path_of_file():  # it may pass more than one hook of ours
        _last_uncaught = error
        _uncaught_event = _record(UNCAUGHT, error, is_whole=is_whole)


def write_uncaught(error: BaseException) -> None:
    """Before it goes to `sys.excepthook`."""
    _record_uncaught(error, is_whole=_prints_all(sys.excepthook, sys.__excepthook__, _on_uncaught))


def _before_excepthook(error: BaseException) -> None:
    global _was_interrupted
    if threading.current_thread() is threading.main_thread():
        _was_interrupted = type(error) is KeyboardInterrupt
        write_uncaught(error)


def _keep_status_of_interrupt() -> None:
    """Older CPythons forget to end by SIGINT at the next eval() of a string, as in a namedtuple of
    a module that we import. This has them remember."""
    if _was_interrupted and not (sys.flags.inspect or hasattr(sys, "ps1")):
        with suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


def _on_worker_exception(error: BaseException) -> None:
    finish_waiting(is_exiting=True)
    _record_uncaught(error, is_whole=is_plain(sys.stderr))


def _on_uncaught(
    report: Callable[..., object],
    kind: type[BaseException],
    error: BaseException,
    trace: TracebackType | None,
) -> None:
    # A later hook that calls this one may have yet to print, as torch's does.
    is_outermost = error is not _last_uncaught or sys.excepthook is _excepthook
    write_uncaught(error)
    with _reporting(_uncaught_event if is_outermost else None):
        report(kind, error, trace)


def _new_error(error: object) -> BaseException | None:
    while isinstance(error, SystemExit):  # one way out, caught and turned into another
        error = error.__context__
    is_new = isinstance(error, BaseException) and error is not _last_uncaught
    return error if is_new and not _is_reporting() else None  # type: ignore[return-value]


def _on_thread_exception(report: Callable[[Any], object], details: Any, /) -> None:
    event = None
    error = None if isinstance(details.exc_value, SystemExit) else _new_error(details.exc_value)
    if error is not None:
        default = vars(threading)["__excepthook__"]
        is_whole = _prints_all(threading.excepthook, default, _on_thread_exception)
        event = _record(THREAD_END, error, is_whole=is_whole)
    with _reporting(event):
        report(details)


def _on_print(print_exception: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    # Into any other file, such as logging's own StringIO, it is only being turned into text.
    file = args[4] if len(args) > 4 else kwargs.get("file")
    is_shown = file is None or file is sys.stderr or file is sys.stdout
    event = None
    # What `logging` itself prints is a handler's error, and harmless.
    if is_shown and args and caller_of_wrapper().f_globals is not vars(logging):
        error = _new_error(args[1] if len(args) > 1 else kwargs.get("value", args[0]))
        if error is not None:
            has_chain = args[5] if len(args) > 5 else kwargs.get("chain", True)
            is_whole = has_chain and is_plain(sys.stderr if file is None else file)
            event = _record(PRINTED, error, is_whole=is_whole)
    with _reporting(event):
        print_exception(*args, **kwargs)


@contextmanager
def being_printed(error: BaseException) -> Iterator[None]:
    """Around a library's own way of showing it. Its text is kept as far as that prints it."""
    new = _new_error(error)
    with _reporting(None if new is None else _record(PRINTED, new, is_whole=False)):
        yield


def _error_behind(status: object) -> BaseException | None:
    is_failure = status is not None and not (isinstance(status, int) and status == 0)
    return _new_error(sys.exc_info()[1]) if is_failure else None


def _is_in_thread_hook(error: BaseException) -> bool:
    trace = error.__traceback__
    return trace is not None and trace.tb_frame.f_globals is vars(threading)


def _before_hasty_exit(status: int) -> None:
    error = _error_behind(status)
    is_exiting = error is not None and isinstance(sys.exc_info()[1], SystemExit)
    finish_waiting(is_exiting=is_exiting)
    if error is not None:
        with suppress(Exception):
            # A hook that replaced ours has printed what it saw fit, and nothing saw what that was.
            is_whole = not _is_in_thread_hook(error) or exception_events.is_written(error)
            _record(EXIT, error, is_whole=is_whole)
    exception_events.finish_all()


def write_raised_exit(leaving: SystemExit) -> None:
    """While `leaving` is being handled, by the last code that could catch it."""
    exit_status.note(leaving.code)
    frames = traceback.walk_tb(leaving.__traceback__)
    if any(frame.f_code is _on_exit.__code__ for frame, _ in frames):
        finish_waiting(is_exiting=True)
    elif (error := _error_behind(leaving.code)) is not None:
        _record(EXIT, error, is_whole=True)


class _ExitUnderWay:
    """Lives in a frame of the SystemExit's traceback, and so dies with that exception.

    If no code is running then, the interpreter has taken it and the process ends. Otherwise the
    program has caught it, and the text of the error behind it is not kept.
    """

    def __init__(self, error: BaseException) -> None:
        self._event = WaitingEvent(EXIT, error)
        self._event.wait_for_exit(error)

    def __del__(self) -> None:
        with suppress(Exception):
            self._event.finish(is_whole=sys._getframe().f_back is None)


def _begin_exit(status: object) -> _ExitUnderWay | None:
    with suppress(Exception):
        if (error := _error_behind(status)) is not None and _path_of_file():
            if not mirror.has_met_mask and not exception_events.is_written(error):
                return _ExitUnderWay(error)
            _record(EXIT, error, is_whole=True)
    return None


def _on_exit(leave: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
    if threading.current_thread() is threading.main_thread():  # any other ends only itself
        code = args[-1] if args else None
        _under_way = _begin_exit(code), exit_status.PendingExit(code)
    leave(*args, **kwargs)


def _on_quit(leave: Callable[..., object], quitter: object, code: object = None) -> None:
    _on_exit(functools.partial(leave, quitter), code)


def follow_uncaught(begin_writing: Callable[[], str]) -> None:
    global _begin_writing, _excepthook
    _begin_writing = begin_writing
    if sys.excepthook is not _excepthook:
        wrap(sys, "excepthook", _on_uncaught)
        _excepthook = sys.excepthook
    if _on_worker_exception not in workers.exception_listeners:
        workers.exception_listeners.append(_on_worker_exception)


@functools.cache
def _follow_exit() -> None:
    _native.call_before_excepthook(_before_excepthook)
    when_imported("_sitebuiltins", lambda module: wrap(module.Quitter, "__call__", _on_quit))
    mirror.when_masked(exception_events.withhold_texts_if_masked)
    workers.hasty_exit_listeners.append(_before_hasty_exit)
    os.register_at_fork(after_in_child=exception_events.abandon_waiting)
    atexit.register(_keep_status_of_interrupt)
    atexit.register(exception_events.finish_all)
    # Also before the other threads are waited for, which may be for ever.
    with suppress(KeyError, RuntimeError):
        vars(threading)["_register_atexit"](finish_waiting)


def follow_caught() -> None:
    wrap(sys, "exit", _on_exit)
    wrap(traceback, "print_exception", _on_print)
    wrap(threading, "excepthook", _on_thread_exception)
    _follow_exit()
    exit_timer.follow()
    exit_status.follow()
