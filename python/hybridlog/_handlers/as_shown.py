"""Keeps out of a rank's files what the program's own handlers hide.

If a handler on a record's way has a mask, the files wait until it has run. We see what its
`filter()` and `format()` return, or what it prints, and the files get no more than that.
"""

import copy
import functools
import json
import logging
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import filterfalse, islice
from types import SimpleNamespace
from typing import Any, NamedTuple

from hybridlog import _native
from hybridlog._bridge import context, delivery, masks, mirror, observed_list, patch
from hybridlog._handlers import filter_code, tap

_WITHHELD = "[withheld]"
_WITHHELD_RECORD = "[withheld: no handler of the program's has let this record through]"
_PROBE = "a_field_of_no_interest"
_MOST_CAUSES = 20  # they can form a cycle
# A formatter may change these in place, as for colours.
_PLACE = ("name", "levelname", "levelno", "pathname", "filename", "module", "lineno", "funcName")
_NUMBER = int | float
_is_of_every_record = _native.RECORD_ATTRIBUTES.__contains__


class _Taker(NamedTuple):
    """One of the program's handlers, which gets its records by way of `first`."""

    handler: logging.Handler
    first: logging.Handler
    may_mask: bool
    by_filter: bool
    by_format: bool


class _Route(NamedTuple):
    """What is known of a logger's handlers until the program changes any."""

    takers: list[_Taker]
    has_default_mask: bool  # in the formatter of handlers that have none
    has_mask: bool
    suspects: list[logging.Handler]  # that may mask what they print


class _InFlight(NamedTuple):
    """Of one record through its handlers."""

    record: logging.LogRecord
    before: dict[str, Any]  # its attributes before any handler had it, with its message as `msg`
    route: _Route
    results: dict[tuple[int, str], tuple[Any, Any]]  # by handler and method: argument and result
    printed: list[str]  # by handlers that write in a way of their own
    waiting: list[logging.Handler]  # ours


class _View(NamedTuple):
    """A record as one handler has it. `text` is None if a standard formatter is to show it."""

    handler: logging.Handler
    record: logging.LogRecord
    text: str | None


# By thread. None while a record that meets no mask is logged in the middle of one that does.
in_flight: dict[int, _InFlight | None] = {}
# Whether any code of the program's in a handler or its stream may mask, as under `hybridlog run`.
# After setup() the files are handlers like any other, and come before those that are added later.
suspects_own_code = False
_routes: dict[tuple[int, ...], tuple[_Route, object]] = {}  # by the handlers' ids
_observers: weakref.WeakSet[Any] = weakref.WeakSet()


def hold_back(handler: Any, record: logging.LogRecord) -> bool:
    """Whether the handler, which follows the program, is to leave the record alone for now."""
    flight = in_flight.get(threading.get_ident())
    if flight is not None and _native.is_for(handler._sink, handler._share, record):
        flight.waiting.append(handler)
    return flight is not None


def _record_of(kind: type, attributes: dict[str, Any]) -> Any:
    record: Any = object.__new__(kind)
    object.__setattr__(record, "__dict__", attributes)
    return record


def _copy(record: Any) -> Any:
    return _record_of(type(record), vars(record).copy())  # copy.copy() takes many times as long


def _note(handler: object, name: str, record: object, result: object) -> object:
    if (flight := in_flight.get(threading.get_ident())) is not None:
        # A handler may put the record back as it was, for the next one.
        flight.results[id(handler), name] = (_copy(record), result)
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


def _format_copy(handler: logging.Handler, record: logging.LogRecord) -> str:
    # Even a formatter may have a state, such as the time of its last line.
    formats = handler if masks.overrides_format(handler) else copy.copy(masks.formatter_of(handler))
    return str(formats.format(_copy(record)))


def _as_if_filtered(handler: object, record: logging.LogRecord) -> logging.LogRecord | None:
    """For filters that have not let it through. None unless they never look at what it says."""
    given = _copy(record)
    for names in map(filter_code.attributes_set_by, masks.own_filters(handler)):
        if names is None or not names.isdisjoint(_native.RECORD_ATTRIBUTES):
            return None
        vars(given).update(dict.fromkeys(names & vars(given).keys(), _WITHHELD))
    return None if masks.overrides_filter(handler) else given


def _view_of(taker: _Taker, flight: _InFlight) -> _View | None:
    """None if a mask has not let the record through, or has not seen it."""
    handler: Any = taker.handler
    if masks.has_mask_elsewhere and "queue" in vars(handler):
        return None
    given, verdict = flight.results.get((id(handler), "filter"), (flight.record, None))
    if verdict is None and getattr(handler, "_is_console", False):
        given = _copy(given)  # ours may only be quiet, on this rank or for the history
        verdict = handler.filter(given)
    if not verdict and taker.by_filter:
        verdict = _as_if_filtered(handler, given)
        if verdict is None:
            return None
    given = verdict if isinstance(verdict, logging.LogRecord) else given
    given, text = flight.results.get((id(handler), "format"), (given, None))
    if not taker.by_format:
        return _View(handler, given, None)
    return _View(handler, given, _format_copy(handler, given) if text is None else str(text))


def _views(flight: _InFlight) -> tuple[list[_View] | None, bool]:
    """Those of the handlers that may mask, or None if no handler is known to show the record. And
    whether a handler shows it as it is."""
    record, takers = flight.record, flight.route.takers
    taking = [
        one
        for one in takers
        if record.levelno >= one.first.level or getattr(one.first, "_is_console", False)
    ]
    known, is_shown, has_unknown = [], not takers, False
    # If none takes it, what they would do to it is all that we know.
    for one in taking or takers:
        if not one.may_mask:
            is_shown = is_shown or bool(taking)
        elif (view := _view_of(one, flight)) is None:
            has_unknown = True
        else:
            known.append(view)
    if has_unknown and not known and not is_shown:
        return None, False
    default = logging.lastResort
    if default and flight.route.has_default_mask and not any(one.text for one in known):
        known.append(_View(default, record, _format_copy(default, record)))
        is_shown = False
    return known, is_shown


def _shows(text: str, part: str) -> bool:
    return part in text or any(
        json.dumps(part, ensure_ascii=only)[1:-1] in text for only in (True, False)
    )


def _shows_parts(text: str, attributes: dict[str, Any], is_shown: bool) -> bool:
    """The message, the traceback and the stack."""
    if not _shows(text, attributes["msg"]):
        return False
    # To leave out a traceback that another handler shows is to hide nothing.
    if is_shown and "Traceback" not in text:
        return True
    if error := attributes.get("exc_info"):
        lines = attributes.get("exc_text") or "".join(traceback.format_exception(*error)).rstrip(
            "\n"
        )
        if not _shows(text, lines):
            return False
    return _shows(text, attributes.get("stack_info") or "")


def _error_texts(attributes: dict[str, Any]) -> Iterator[str]:
    error = (attributes.get("exc_info") or (None, None))[1]
    while error is not None:
        yield str(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _is_printed(text: str, attributes: dict[str, Any]) -> bool:
    """Word by word, since a handler may wrap lines and draw its own tracebacks."""
    text = tap.bare(text)
    parts = (attributes["msg"], *islice(_error_texts(attributes), _MOST_CAUSES))
    return all(_shows(text, tap.bare(word)) for part in parts for word in part.split())


def _leaves(value: object) -> Iterator[str]:
    """The texts in a field, whether it is shown by `str` or as JSON."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple | set):
        for item in value:
            yield from _leaves(item)
    elif not isinstance(value, int | float | None):
        yield str(value)


def _without_frame(view: _View, text: str) -> str:
    """Less the time, the level and so on, if a format string has put those around the message."""
    with suppress(Exception):
        values = SimpleNamespace(**{**vars(view.record), "message": "\0"})
        before, _, after = masks.formatter_of(view.handler)._style._format(values).partition("\0")
        return text.removeprefix(before).removesuffix(after)
    return text


def _keeps_field(view: _View, key: str, value: object) -> bool:
    """A formatter that shows no fields is asked what it would do to this one in a message."""
    if view.text is None or context.context().get(key) is value:
        return True
    if all(_shows(view.text, leaf) for leaf in _leaves(value)):
        return True
    if key in view.text.replace(view.record.getMessage(), ""):
        return False
    probe = _copy(view.record)
    probe.msg, probe.args = f"{key}={value}", ()
    vars(probe)["probe"] = _PROBE
    text = _format_copy(view.handler, probe)
    return _shows(text, str(value)) and _PROBE not in text


def _split(attributes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of every record, and the fields."""
    own = attributes.copy()
    return own, {key: own.pop(key) for key in filterfalse(_is_of_every_record, attributes)}


def _numbers(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if isinstance(value, _NUMBER)}


def _only(before: dict[str, Any], text: str) -> dict[str, Any]:
    own, fields = _split(before)
    nothing = dict.fromkeys(("exc_info", "exc_text", "stack_info"))
    return {**own, **_numbers(fields), **nothing, "msg": text}


def _as_shown(before: dict[str, Any], views: list[_View], is_shown: bool) -> dict[str, Any]:
    shown = before
    for view in views:
        own, fields = _split(vars(view.record))
        if view.text is None:
            for key in _PLACE:
                own[key] = before[key]
            own["msg"], own["args"] = view.record.getMessage(), ()
            if before["msg"] not in own["msg"]:
                return {**own, **_numbers(fields)}
        elif _shows_parts(view.text, before, is_shown):
            own = _split(before)[0]
        else:
            return _only(before, _without_frame(view, view.text))
        for key, value in fields.items():
            is_kept = isinstance(value, _NUMBER) or _keeps_field(view, key, value)
            own[key] = value if is_kept and shown.get(key) is not _WITHHELD else _WITHHELD
        shown = own
    return shown


def _attributes_to_write(flight: _InFlight) -> dict[str, Any]:
    try:
        views, is_shown = _views(flight)
        if views is not None:
            shown = _as_shown(flight.before, views, is_shown)
            if flight.printed and not is_shown:
                printed = tap.COLOURS.sub("", "".join(flight.printed)).strip()
                if printed and not _is_printed(printed, shown):
                    return _only(flight.before, printed)
            return shown
    except Exception:  # of the program's code, which has then shown nothing
        pass
    return _only(flight.before, _WITHHELD_RECORD)


def write_waiting() -> None:
    """After the program's handlers, or as one of them ends the process."""
    thread = threading.get_ident()
    if (flight := in_flight.get(thread)) is not None and flight.waiting:
        in_flight[thread] = None
        record = _record_of(logging.LogRecord, _attributes_to_write(flight))
        for handler in flight.waiting:
            handler.handle(record)


def _find_route(handlers: list[logging.Handler]) -> _Route:
    takers, suspects = [], []
    for first in handlers:
        if isinstance(first, logging.NullHandler) or mirror.follows_program(first):
            continue
        behind = masks.with_those_behind(first)
        for one in behind:
            observed_list.observe(getattr(one, "filters", None), "")  # so that we hear of changes
            has_mask = masks.has_mask(one)
            if has_mask:
                _observe(one, "filter")
                _observe(one, "format")
            if masks.writes_own_way(one) or (suspects_own_code and masks.has_own_code(one)):
                suspects.append(one)
            may_mask = has_mask or one in suspects
            if may_mask or one is not first or len(behind) == 1:  # else it only passes records on
                kinds = masks.masks_by_filter(one), masks.masks_by_format(one)
                takers.append(_Taker(one, first, may_mask, *kinds))
    by_default = masks.is_mask(masks.formatter_of(None))
    return _Route(takers, by_default, by_default or any(one.may_mask for one in takers), suspects)


def _route_of(logger: logging.Logger) -> _Route:
    _native.follow_patches()
    routes, handlers = _routes, delivery.handlers_of(logger)
    if (key := tuple(map(id, handlers))) not in routes:
        routes[key] = _find_route(handlers), handlers  # which keeps their ids taken
    return routes[key][0]


def _forget_routes() -> None:
    global _routes
    _routes = {}  # a thread that is still finding one puts it into the old dict


@patch.as_part_of_logging
def _call_handlers(
    call: Callable[[logging.Logger, logging.LogRecord], None],
    logger: logging.Logger,
    record: logging.LogRecord,
) -> None:
    route, thread = _route_of(logger), threading.get_ident()
    flight = None
    if route.has_mask:
        before = vars(record).copy()
        try:
            before["msg"] = record.getMessage()
        except Exception:  # which the program's handlers report
            before["msg"] = _WITHHELD_RECORD
        before["args"] = ()
        flight = _InFlight(record, before, route, {}, [], [])
    elif thread not in in_flight:
        return call(logger, record)
    outer = {thread: in_flight[thread]} if thread in in_flight else {}
    try:
        in_flight[thread] = flight
        if flight is None or not route.suspects:
            return call(logger, record)
        streams = [getattr(one, "__dict__", {}).get("stream") for one in route.suspects]
        with tap.own_output([*streams, sys.__stdout__, sys.__stderr__], flight.printed):
            call(logger, record)
    finally:
        try:
            write_waiting()
        finally:
            del in_flight[thread]
            in_flight.update(outer)


mirror.listeners.append(_forget_routes)


def follow() -> None:
    if not patch.has_hook(logging.Logger.callHandlers, _call_handlers):
        patch.wrap(logging.Logger, "callHandlers", _call_handlers)
        _native.follow_patches()  # until then, every native record would need the GIL
