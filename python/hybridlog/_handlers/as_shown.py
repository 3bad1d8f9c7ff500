"""Keeps out of a rank's files what the program's own handlers hide.

If a handler on a record's way has a mask, the files wait until it has run. We see what its
`filter()` and `format()` return, and the files get no more than that.
"""

import copy
import functools
import json
import logging
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from hybridlog import _native
from hybridlog._bridge import context, delivery, masks, mirror, patch

_WITHHELD = "[withheld]"
_WITHHELD_RECORD = "[withheld: no handler of the program's has let this record through]"
# A formatter may change these in place, as for colours.
_PLACE = ("name", "levelname", "levelno", "pathname", "filename", "module", "lineno", "funcName")


class _Passage(NamedTuple):
    """Of one record through its handlers."""

    results: dict[tuple[int, str], tuple[Any, Any]]  # by handler and method: argument and result
    waiting: list[logging.Handler]


class _View(NamedTuple):
    """A record as one handler has it. `text` is None if a standard formatter is to show it."""

    handler: logging.Handler
    record: logging.LogRecord
    text: str | None


# By thread. None while a record that meets no mask is logged in the middle of one that does.
underway: dict[int, _Passage | None] = {}
_observers: weakref.WeakSet[Any] = weakref.WeakSet()


def hold_back(handler: Any, record: logging.LogRecord) -> bool:
    """Whether the handler, which follows the program, is to leave the record alone for now."""
    passage = underway.get(threading.get_ident())
    if passage is not None and _native.is_for(handler._sink, handler._share, record):
        passage.waiting.append(handler)
    return passage is not None


def _note(handler: object, name: str, record: object, result: object) -> object:
    if (passage := underway.get(threading.get_ident())) is not None:
        passage.results[id(handler), name] = (record, result)
    return result


def _observe(handler: logging.Handler, name: str) -> None:
    """To run a filter or a formatter a second time could change what the program prints."""
    holder: Any = handler if name in vars(handler) else type(handler)
    own = vars(holder).get(name)
    if own in _observers:
        return

    def of_instance(record: logging.LogRecord) -> object:
        return _note(handler, name, record, own(record))

    def of_class(self: Any, record: logging.LogRecord) -> object:
        if own is None:
            method = getattr(super(holder, self), name)
        else:
            method = own.__get__(self, type(self)) if hasattr(own, "__get__") else own
        return _note(self, name, record, method(record))

    observer: Any = of_instance if holder is handler else of_class
    _observers.add(observer if own is None else functools.update_wrapper(observer, own))
    setattr(holder, name, observer)


def _format_aside(handler: logging.Handler, record: logging.LogRecord) -> str:
    # Even a formatter may have a state, such as the time of its last line.
    formats = handler if masks.overrides_format(handler) else copy.copy(masks.formatter_of(handler))
    return str(formats.format(copy.copy(record)))


def _view_of(handler: Any, record: logging.LogRecord, passage: _Passage) -> _View | None:
    """None if its filters have not let the record through, or have not seen it."""
    given, verdict = passage.results.get((id(handler), "filter"), (record, None))
    if verdict is None and masks.masks_by_filter(handler):
        given = copy.copy(record)
        # Our console may only be quiet, on this rank or for the history.
        verdict = getattr(handler, "_is_console", False) and handler.filter(given)
    if verdict is not None and not verdict:
        return None
    given = verdict if isinstance(verdict, logging.LogRecord) else given
    given, text = passage.results.get((id(handler), "format"), (given, None))
    if not masks.masks_by_format(handler):
        return _View(handler, given, None)
    return _View(handler, given, _format_aside(handler, given) if text is None else str(text))


def _views(
    handlers: list[logging.Handler], record: logging.LogRecord, passage: _Passage
) -> list[_View] | None:
    """Those of the handlers with masks. None if no handler is known to show the record."""
    views = []
    is_shown = not handlers
    for first in handlers:
        behind = masks.with_those_behind(first)
        for handler in behind:
            if masks.has_mask(handler):
                views.append(_view_of(handler, record, passage))
            elif handler is not first or len(behind) == 1:
                is_console = getattr(handler, "_is_console", False)
                is_shown = is_shown or is_console or record.levelno >= handler.level
    known = [view for view in views if view is not None]
    if views and not known and not is_shown:
        return None
    default = logging.lastResort
    if default and masks.is_mask(masks.formatter_of(None)) and not any(one.text for one in known):
        known.append(_View(default, record, _format_aside(default, record)))
    return known


def _shows(text: str, part: str) -> bool:
    escaped = (json.dumps(part, ensure_ascii=only)[1:-1] for only in (True, False))
    return part in text or any(one in text for one in escaped)


def _parts(attributes: dict[str, Any]) -> Iterator[str]:
    yield attributes["msg"]
    if error := attributes.get("exc_info"):
        yield attributes.get("exc_text") or "".join(traceback.format_exception(*error)).rstrip("\n")
    yield attributes.get("stack_info") or ""


def _without_frame(view: _View, text: str) -> str:
    """Less the time, the level and so on, if a format string has put those around the message."""
    with suppress(Exception):
        values = SimpleNamespace(**{**vars(view.record), "message": "\0"})
        before, _, after = masks.formatter_of(view.handler)._style._format(values).partition("\0")
        return text.removeprefix(before).removesuffix(after)
    return text


def _keeps_field(view: _View, key: str, value: object) -> bool:
    """A formatter that does not show fields is asked what it would do to this one in a message."""
    if view.text is None or context.context().get(key) is value:
        return True
    text = str(value)
    if _shows(view.text, text):
        return True
    if key in view.text:
        return False
    probe = copy.copy(view.record)
    probe.msg, probe.args = f"{key}={text}", ()
    return _shows(_format_aside(view.handler, probe), text)


def _split(attributes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of every record, and the fields."""
    own = {key: value for key, value in attributes.items() if key in _native.RECORD_ATTRIBUTES}
    return own, {key: value for key, value in attributes.items() if key not in own}


def _numbers(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if isinstance(value, int | float)}


def _only(before: dict[str, Any], text: str) -> dict[str, Any]:
    own, fields = _split(before)
    nothing = dict.fromkeys(("exc_info", "exc_text", "stack_info"))
    return {**own, **_numbers(fields), **nothing, "msg": text}


def _as_shown(before: dict[str, Any], views: list[_View]) -> dict[str, Any]:
    """`before` is the record's attributes before any handler had it, with its message as `msg`."""
    shown = before
    for view in views:
        own, fields = _split(vars(view.record))
        if view.text is None:
            own.update({key: before[key] for key in _PLACE}, msg=view.record.getMessage(), args=())
            if before["msg"] not in own["msg"]:
                return {**own, **_numbers(fields)}
        elif all(_shows(view.text, part) for part in _parts(before)):
            own = _split(before)[0]
        else:
            return _only(before, _without_frame(view, view.text))
        numbers = _numbers(fields)
        for key, value in fields.items():
            is_kept = key in numbers or _keeps_field(view, key, value)
            own[key] = value if is_kept and shown.get(key) is not _WITHHELD else _WITHHELD
        shown = own
    return shown


def _record_to_write(
    before: dict[str, Any],
    handlers: list[logging.Handler],
    record: logging.LogRecord,
    passage: _Passage,
) -> logging.LogRecord:
    attributes = _only(before, _WITHHELD_RECORD)
    with suppress(Exception):  # of the program's code, which has then shown nothing
        views = _views(handlers, record, passage)
        if views is not None:
            attributes = _as_shown(before, views)
    shown = logging.LogRecord.__new__(logging.LogRecord)
    vars(shown).update(attributes)
    return shown


def _programs_handlers(logger: logging.Logger) -> list[logging.Handler]:
    return [
        handler
        for handler in delivery.handlers_of(logger)
        if not (isinstance(handler, logging.NullHandler) or mirror.follows_program(handler))
    ]


def _call_handlers(
    call: Callable[[logging.Logger, logging.LogRecord], None],
    logger: logging.Logger,
    record: logging.LogRecord,
) -> None:
    handlers = _programs_handlers(logger)
    masked = [one for first in handlers for one in masks.with_those_behind(first)]
    masked = list(filter(masks.has_mask, masked))
    thread = threading.get_ident()
    passage = _Passage({}, []) if masked or masks.is_mask(masks.formatter_of(None)) else None
    if passage is None and thread not in underway:
        return call(logger, record)
    for handler in masked:
        _observe(handler, "filter")
        _observe(handler, "format")
    before = {**vars(record), "msg": _WITHHELD_RECORD, "args": ()}
    with suppress(Exception):  # which the program's handlers report
        before["msg"] = record.getMessage()
    outer = {thread: underway[thread]} if thread in underway else {}
    try:
        underway[thread] = passage
        call(logger, record)
    finally:
        try:
            underway[thread] = None
            if passage is not None and passage.waiting:
                shown = _record_to_write(before, handlers, record, passage)
                for handler in passage.waiting:
                    handler.handle(shown)
        finally:
            del underway[thread]
            underway.update(outer)


def follow() -> None:
    patch.wrap(logging.Logger, "callHandlers", _call_handlers)
