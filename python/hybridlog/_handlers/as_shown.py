"""Keeps out of a rank's files what the program's own handlers hide.

If a handler on a record's way has a mask, the files wait until it has run. We see what its
`filter()` and `format()` return, or what it prints, and the files get no more than that.
"""

import copy
import functools
import logging
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from hybridlog import _native
from hybridlog._bridge import context, delivery, masks, mirror, observed_list, patch
from hybridlog._bridge.streams import identity_of, may_mask
from hybridlog._handlers import as_printed, filter_code
from hybridlog._handlers import record_parts as parts
from hybridlog._handlers.own_output import own_output

_WITHHELD_RECORD = "[withheld: no handler of the program's has let this record through]"
_PROBE = "a_field_of_no_interest"
# A formatter may change these in place, as for colours.
_PLACE = ("name", "levelname", "levelno", "pathname", "filename", "module", "lineno", "funcName")


class _Taker(NamedTuple):
    """One of the program's handlers, which gets its records by way of `first`."""

    handler: logging.Handler
    first: logging.Handler
    may_mask: bool
    by_filter: bool
    by_format: bool
    by_output: bool  # in its `emit` or its stream


class _Route(NamedTuple):
    """What is known of a logger's handlers until the program changes any."""

    takers: list[_Taker]
    has_default_mask: bool  # in the formatter of handlers that have none
    has_mask: bool
    suspects: list[logging.Handler]  # that may mask what they print
    wrapped: list[tuple[Any, tuple[int, ...]]]  # handlers that write to a wrapper, and its identity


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
# Whether we listen to all code in handlers and streams, even to what has been read and is no mask.
suspects_own_code = False
_routes: dict[tuple[int, ...], tuple[_Route, object]] = {}  # by the handlers' ids
_observers: weakref.WeakSet[Any] = weakref.WeakSet()


def hold_back(handler: Any, record: logging.LogRecord) -> bool:
    """Whether the handler, which follows the program, is to leave the record alone for now."""
    flight = in_flight.get(threading.get_ident())
    if flight is not None and _native.is_for(handler._sink, handler._share, record):
        flight.waiting.append(handler)
    return flight is not None


def hold_back_console(console: logging.Handler) -> None:
    """Even if it is to print nothing, its stream has a say in what the files get."""
    if (flight := in_flight.get(threading.get_ident())) is not None:
        flight.waiting.append(console)


def _copy(record: Any) -> Any:
    # copy.copy() takes many times as long.
    return parts.record_of(type(record), vars(record).copy())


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
        vars(given).update(dict.fromkeys(names & vars(given).keys(), parts.WITHHELD))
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


def _takes(handler: logging.Handler, record: logging.LogRecord) -> bool:
    return record.levelno >= handler.level or getattr(handler, "_is_console", False)


def _views(flight: _InFlight) -> tuple[list[_View] | None, bool]:
    """Those of the handlers that may mask, or None if no handler is known to show the record. And
    whether a handler shows it as it is."""
    record, takers = flight.record, flight.route.takers
    taking = [one for one in takers if _takes(one.first, record)]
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


def _shows_parts(text: str, attributes: dict[str, Any], is_shown: bool) -> bool:
    """The message, the traceback and the stack."""
    if not parts.shows(text, attributes["msg"]):
        return False
    # To leave out a traceback that another handler shows is to hide nothing.
    if is_shown and "Traceback" not in text:
        return True
    if not parts.shows(text, parts.traceback_of(attributes)):
        return False
    return parts.shows(text, attributes.get("stack_info") or "")


def _keeps_field(view: _View, key: str, value: object) -> bool:
    """A formatter that shows no fields is asked what it would do to this one in a message."""
    if view.text is None or context.context().get(key) is value:
        return True
    if all(parts.shows(view.text, leaf) for leaf in parts.leaves(value)):
        return True
    if key in view.text.replace(view.record.getMessage(), ""):
        return False
    probe = _copy(view.record)
    probe.msg, probe.args = f"{key}={value}", ()
    vars(probe)["probe"] = _PROBE
    text = _format_copy(view.handler, probe)
    return parts.shows(text, str(value)) and _PROBE not in text


def _as_shown(before: dict[str, Any], views: list[_View], is_shown: bool) -> dict[str, Any]:
    shown = before
    for view in views:
        own, fields = parts.split(vars(view.record))
        if view.text is None:
            for key in _PLACE:
                own[key] = before[key]
            own["msg"], own["args"] = view.record.getMessage(), ()
            if before["msg"] not in own["msg"]:
                return {**own, **parts.numbers(fields)}
        elif _shows_parts(view.text, before, is_shown):
            own = parts.split(before)[0]
        else:
            return parts.only(before, parts.without_frame(view.handler, view.record, view.text))
        for key, value in fields.items():
            is_kept = isinstance(value, parts.NUMBER) or _keeps_field(view, key, value)
            own[key] = value if is_kept and shown.get(key) is not parts.WITHHELD else parts.WITHHELD
        shown = own
    return shown


def _needs_printing(flight: _InFlight, views: list[_View]) -> bool:
    """Whether only what has been printed is known to be free of secrets."""
    if any(hasattr(one, "_is_console") for one in flight.waiting):
        return False  # ours has yet to print it
    masking = [one.handler for one in flight.route.takers if one.by_output]
    others = [view.handler for view in views if view.handler not in masking]
    return bool(masking) and not any(_takes(one, flight.record) for one in others)


def _attributes_to_write(flight: _InFlight) -> dict[str, Any]:
    try:
        views, is_shown = _views(flight)
        if views is not None:
            shown = _as_shown(flight.before, views, is_shown)
            if is_shown:
                return shown
            writers = [(view.handler, view.record, view.text) for view in views]
            if (text := as_printed.changed_text(flight.printed, shown, writers)) is not None:
                return parts.only(flight.before, text)
            if _needs_printing(flight, views):
                return as_printed.without_unprinted(flight.printed, shown)
            return shown
    except Exception:  # of the program's code, which has then shown nothing
        pass
    return parts.only(flight.before, _WITHHELD_RECORD)


def write_waiting() -> None:
    """After the program's handlers, or as one of them ends the process."""
    thread = threading.get_ident()
    if (flight := in_flight.get(thread)) is not None and flight.waiting:
        in_flight[thread] = None
        record = parts.record_of(logging.LogRecord, _attributes_to_write(flight))
        console = next((one for one in flight.waiting if hasattr(one, "_is_console")), None)
        as_printed.give(record, console, [one for one in flight.waiting if one is not console])


def _has_wrapper(handler: logging.Handler) -> bool:
    return isinstance(handler, logging.StreamHandler) and may_mask(getattr(handler, "stream", None))


def _find_route(handlers: list[logging.Handler]) -> _Route:
    takers, suspects, wrapped = [], [], []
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
            # Whether lastResort gets the record at all is for the runner to say.
            is_asked = masks.is_handler(one) and (has_mask or one is not logging.lastResort)
            by_output = is_asked and masks.masks_output(one)
            if is_wrapped := is_asked and _has_wrapper(one):
                wrapped.append((one, identity_of(one.stream)))
            has_own_code = suspects_own_code and (is_wrapped or masks.has_own_code(one))
            if by_output or has_own_code or masks.writes_own_way(one):
                suspects.append(one)
            may_hide = has_mask or one in suspects
            if may_hide or one is not first or len(behind) == 1:  # else it only passes records on
                kinds = masks.masks_by_filter(one), masks.masks_by_format(one)
                takers.append(_Taker(one, first, may_hide, *kinds, by_output))
    by_default = masks.is_mask(masks.formatter_of(None))
    has_any = by_default or any(one.may_mask for one in takers)
    return _Route(takers, by_default, has_any, suspects, wrapped)


def _route_of(logger: logging.Logger) -> _Route:
    _native.follow_patches()
    routes, handlers = _routes, delivery.handlers_of(logger)
    if known := routes.get(key := tuple(map(id, handlers))):
        for handler, identity in known[0].wrapped:
            if identity_of(handler.stream) != identity:
                break
        else:
            return known[0]
    route = _find_route(handlers)
    if route.wrapped:
        mirror.push_changed_masks()
    routes[key] = route, handlers  # which keeps their ids taken
    return route


def _forget_routes() -> None:
    global _routes
    _routes = {}  # a thread that is still finding one puts it into the old dict


@patch.as_part_of_logging
def _call_handlers(
    call: Callable[[logging.Logger, logging.LogRecord], None],
    logger: logging.Logger,
    record: logging.LogRecord,
) -> None:
    route = _route_of(logger)
    if not route.has_mask and not in_flight:
        return call(logger, record)
    thread, flight = threading.get_ident(), None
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
        streams += [
            getattr(one, "stream", None) for one, _ in route.wrapped if one in route.suspects
        ]
        with own_output(streams, flight.printed):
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


def _follow_if_wrapped() -> None:
    if may_mask(sys.stderr):  # a tee can be patched into a mask
        follow()


@functools.cache
def follow_when_needed() -> None:
    """A program with no mask and no wrapper around stderr pays nothing."""
    mirror.when_masked(follow)
    mirror.listeners.append(_follow_if_wrapped)
