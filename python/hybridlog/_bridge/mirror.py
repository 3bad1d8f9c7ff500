"""Tells the core what it must know of the logger tree to route a record without the GIL."""

from __future__ import annotations

import logging
import sys
import weakref

from hybridlog import _native
from hybridlog._bridge import masks, methods, observed_list, standard_handlers, stream_patches
from hybridlog._bridge.mirror_lock import mirror_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# The names of the loggers that may differ from a new one.
changed_loggers: set[str] = set()
# The classes of which a new logger is what the core takes any to be.
plain_classes: set[type] = set()
# Whether a level has been given to the root, if only the one that it had.
has_root_level = False
# Whether the program has had a mask anywhere, or a patch that may be one. See when_masked().
has_met_mask = False
_mask_listeners: list[Callable[[], None]] = []
# By a handler's id and its logger's name: whether the core was told that it masks its output.
_output_masks: dict[tuple[int, str], tuple[weakref.ref[logging.Handler], bool]] = {}
# Called after the core has been told of any change.
listeners: list[Callable[[], None]] = []


class HistoryLevel(int):
    """A level that `setup(history=...)` gave. It goes wherever the number does, so a program that
    saves a logger's level and puts it back does not flood its console."""

    otherwise = logging.NOTSET  # the logger's level without the history

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


def root_handlers() -> list[logging.Handler]:
    """A layer that wraps `callHandlers`, to hand records to others too, replaces this."""
    return list(logging.root.handlers or ())


def may_pass_over(name: str, handler: logging.Handler) -> bool:
    """Such a layer replaces this too, if it does more with that logger than to call the handler."""
    return False


def to_level(level: object) -> int:
    """The level as the core's integer. A plain assignment can leave anything in `level`."""
    return (
        int(max(-_native.LEVEL_LIMIT, min(level, _native.LEVEL_LIMIT)))
        if isinstance(level, int | float)
        else 0
    )


def has_sink(handler: object) -> bool:
    return getattr(type(handler), "_has_sink", False) is True


def follows_program(handler: object) -> bool:
    return has_sink(handler) and getattr(handler, "_follows_program", False)


def _needs_python(handler: object) -> bool:
    # A library's NullHandler is no reason to wake Python for what our handlers can write.
    return not has_sink(handler) and type(handler) is not logging.NullHandler


def is_in_tree(logger: logging.Logger) -> bool:
    name = getattr(logger, "name", None)
    return logger is logging.root or (
        isinstance(name, str) and logging.root.manager.loggerDict.get(name) is logger
    )


def push_owners(names: tuple[str | None, ...]) -> None:
    for name in names:
        logger = logging.root if name == "" else logging.root.manager.loggerDict.get(name or "")
        if isinstance(logger, logging.Logger):
            push_logger(logger)


observed_list.listeners.append(lambda items: push_owners(observed_list.owners_of(items)))


def _notify() -> None:
    for listener in listeners:
        listener()


def when_masked(listener: Callable[[], None]) -> None:
    """Calls it now if the program has had a mask, and whenever one is met."""
    if listener not in _mask_listeners:
        _mask_listeners.append(listener)
    if has_met_mask:
        listener()


def _meet_mask() -> None:
    global has_met_mask
    has_met_mask = True
    for listener in _mask_listeners:
        listener()


def _traits(handlers: list[logging.Handler], name: str) -> tuple[bool, int, bool, int | None]:
    """As HandlerTraits in the core's settings.h."""
    has_own_code, sinks_before_mask = False, None
    for index, first in enumerate(handlers):
        for handler in masks.with_those_behind(first):
            # That is also how a change of the handler itself finds its loggers.
            observed_list.observe(getattr(handler, "filters", None), name)
            has_own_code = has_own_code or masks.has_own_code(handler)
            masks_output = masks.is_handler(handler) and masks.masks_output(handler)
            if masks.is_handler(handler):
                _output_masks[id(handler), name] = weakref.ref(handler), masks_output
            if sinks_before_mask is None and (masks_output or masks.has_mask(handler)):
                sinks_before_mask = sum(map(has_sink, handlers[:index]))
    if sinks_before_mask is not None:
        _meet_mask()
    levels = [to_level(getattr(one, "level", 0)) for one in handlers if _needs_python(one)]
    return bool(handlers), min(levels, default=2**31 - 1), has_own_code, sinks_before_mask


def _standard_sinks(handlers: list[logging.Handler], name: str) -> list[int]:
    if any(may_pass_over(name, handler) for handler in handlers):
        return []
    return standard_handlers.sinks_of([*filter(_needs_python, handlers)])


def push_logger(logger: logging.Logger, screens: bool = False) -> None:
    with mirror_lock:
        if not is_in_tree(logger):
            return
        name = "" if logger is logging.root else logger.name
        observed_list.observe(logger.handlers, name)
        observed_list.observe(logger.filters, name)
        # The list also keeps their sinks alive during the call.
        handlers = root_handlers() if logger is logging.root else list(logger.handlers or ())
        ours = [handler for handler in handlers if has_sink(handler)]
        parent = logger.parent or logging.root
        changed_loggers.add(name)
        is_plain = methods.has_original(logger, methods.OF_LOGGERS)
        if is_plain:
            plain_classes.add(type(logger))
        if not is_plain or masks.own_filters(logger):
            _meet_mask()
        _native.set_logger(
            name,
            "" if parent is logging.root else str(parent.name),
            to_level(logger.level),
            bool(logger.disabled),
            bool(logger.propagate) and logger.parent is not None,
            screens or bool(logger.filters) or not is_plain,
            screens or any(_needs_python(handler) for handler in handlers),
            [vars(handler)["_sink"] for handler in ours],
            to_level(logger.level.otherwise) if type(logger.level) is HistoryLevel else None,
            _traits(handlers, name),
            [] if screens else _standard_sinks(handlers, name),
        )
        _notify()


def push_changed_masks() -> None:
    """Those in handlers' streams, of which no hook tells."""
    with mirror_lock:
        for key, (reference, had_mask) in _output_masks.copy().items():
            if (handler := reference()) is None or masks.masks_output(handler) is not had_mask:
                _output_masks.pop(key, None)
                push_owners((key[1],))


def _push_stderr() -> None:
    stream_patches.watch_sys_stream("stderr")
    _native.set_stderr_mask(masks.is_masking_stream(getattr(sys, "stderr", None)))


def follow_streams() -> None:
    """After a stream has been replaced or patched."""
    with mirror_lock:
        _push_stderr()
        push_changed_masks()
        _notify()


def before_level_change(logger: logging.Logger) -> None:
    global has_root_level
    has_root_level |= logger is logging.root
    with mirror_lock:
        _native.forget_native_level("" if logger is logging.root else logger.name, None)


def push_tree() -> None:
    with mirror_lock:
        manager = logging.root.manager
        names = {
            level: str(name).encode(errors="backslashreplace").decode()
            for level, name in vars(logging)["_levelToName"].items()
            if isinstance(level, int) and abs(level) <= _native.LEVEL_LIMIT
        }
        make_record = vars(logging.Logger).get("makeRecord")
        has_plain_records = logging.getLogRecordFactory() is logging.LogRecord and (
            methods.are_original(logging.LogRecord, methods.OF_RECORDS)
        )
        is_plain = has_plain_records and methods.is_original(make_record)
        _native.set_plain_make_record(make_record if is_plain else None)
        logger_class = manager.loggerClass or logging.getLoggerClass()
        if not has_plain_records:
            _meet_mask()
        _native.set_tree(
            to_level(manager.disable),
            not (has_plain_records and methods.are_original(logger_class, methods.OF_LOGGERS)),
            hasattr(logging.Logger.callHandlers, "__wrapped__"),
            {5: "TRACE", **names},
        )
        _notify()


def push_everything() -> None:
    with mirror_lock:
        plain_classes.clear()
        masks.own_methods.clear()
        _output_masks.clear()
        _push_stderr()
        push_tree()
        for logger in (logging.root, *logging.root.manager.loggerDict.values()):
            if isinstance(logger, logging.Logger):
                push_logger(logger)


def forget_loggers() -> None:
    with mirror_lock:
        while changed_loggers:
            name = changed_loggers.pop()
            parent = name.rpartition(".")[0]
            level = logging.NOTSET if name else logging.WARNING
            _native.set_logger(
                name, parent, level, False, True, False, False, [], None, _traits([], name), []
            )
