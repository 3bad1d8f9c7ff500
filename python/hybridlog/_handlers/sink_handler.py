"""What hybridlog's handlers share: each is an ordinary Handler in front of a sink in the core."""

import copy
import enum
import itertools
import logging
import re
from types import ModuleType
from typing import Any, NamedTuple

from hybridlog import _native
from hybridlog._bridge import context, delivery, hooks, methods, mirror, observed_list, patch
from hybridlog._bridge.mirror_lock import mirror_lock
from hybridlog._bridge.weak_set import SharedWeakSet
from hybridlog._handlers import as_shown
from hybridlog._handlers.json import JsonFormatter, add_traceback
from hybridlog._handlers.layout import JSON, NONE, translate

_SETTINGS = frozenset(("level", "formatter", "filters", "terminator", *methods.OF_HANDLERS))
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_handlers = SharedWeakSet()
_layout_versions = itertools.count(1)


def _show_controls(text: str) -> str:
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def wants_buffering(asked_for: bool) -> bool:
    return bool(asked_for) or _native.environment()[4]


class Share(enum.IntEnum):
    """Which records a handler takes, as in the core's settings.h."""

    ALL = 0
    ALL_BUT_HISTORY = 1
    HISTORY = 2


class _Translation(NamedTuple):
    """A formatter that the sink has as a layout. One value, since any thread may replace it."""

    formatter: logging.Formatter
    field_names: tuple[str | None, ...] | None
    layout_version: int


class _SinkOwner:
    """Ends a sink with the last handler that has it, which may be a copy."""

    def __init__(self) -> None:
        self.sink = _native.add_sink()
        self._destroy = _native.destroy_sink  # modules may be gone by the time of __del__

    def __del__(self) -> None:
        self._destroy(self.sink)

    def __reduce__(self) -> str:
        raise TypeError("a handler cannot be pickled or deep-copied")


class SinkHandler(logging.Handler):
    """The core writes native records itself while it can do exactly what Python would. Otherwise,
    and for Python's records, they come through `handle()`."""

    _has_sink = True
    terminator = "\n"

    # For subclasses, which call _configure() after a change.
    _is_connected = True  # the sink has somewhere to write
    _follows = 0  # 1 or 2: only while sys.stdout or sys.stderr is the stream that it writes to
    _is_terminal = False
    _is_coloured = False
    _line_prefix = ""
    _shares_screen = False  # with a progress bar, which only Python can move aside
    _takes_events = False
    _shares_stream = False  # with print(), which has a buffer of its own
    _share = Share.ALL
    _follows_program = False  # see as_shown.py
    _is_programs_wish = True  # `hybridlog run` makes handlers too
    _writes_plainly = True  # there is nothing to do around the sink's own write

    def _add_sink(self, buffered: bool) -> None:
        if self._is_programs_wish:
            context.tag_records()
        self._is_buffered = wants_buffering(buffered)
        if self._is_buffered:  # its lines are pending even with no setup() and no native record
            _native.catch_termination(True)
        methods.track(next(base for base in type(self).__mro__ if SinkHandler in base.__bases__))
        self._sink_owner = _SinkOwner()
        self._sink = self._sink_owner.sink
        with mirror_lock:
            _handlers.add(self)
        self._configure()

    def __setattr__(self, name: str, value: Any) -> None:
        is_change = name in _SETTINGS and "_sink" in vars(self)
        if is_change:
            delivery.before_change(self)
        super().__setattr__(name, value)
        if is_change:
            self._configure()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        if name in methods.OF_HANDLERS:
            self._configure()

    def _configure(self) -> None:
        with mirror_lock:
            observed_list.observe(self.filters, None)
            formatter = self.formatter or vars(logging)["_defaultFormatter"]
            layout = None
            if self.terminator == "\n" and methods.has_original(self, ("format",)):
                layout = translate(formatter)
            if layout is not None and self._is_coloured:
                layout = layout.coloured()
            is_plain = not self.filters and methods.has_original(self, methods.OF_HANDLERS)
            version = next(_layout_versions)
            _native.configure_sink(
                self._sink,
                mirror.to_level(self.level),
                is_plain and layout is not None and self._is_connected and not self._shares_screen,
                self._follows,
                # Events, and records that outlive Python, need a layout whatever has been patched.
                *(layout or (JSON if isinstance(formatter, JsonFormatter) else NONE)),
                self._is_terminal,
                self._line_prefix,
                self._takes_events and self._is_connected,
                self._shares_stream,
                self._is_buffered,
                self._share,
                self._follows_program,
                version,
            )
            # A history keeps all of a record, whatever the layout.
            names = layout.field_names() if layout else None
            reading = (None, 0) if self._share is Share.HISTORY else (names, version)
            self._translation = _Translation(formatter, *reading) if layout else None
            self._needs_no_lock = is_plain and layout is not None
            # A subclass's emit() comes here by itself. One that is patched in behind ours does not.
            behind = type(self).__mro__[type(self).__mro__.index(SinkHandler) + 1 : -1]
            emits = (vars(base)["emit"] for base in behind if "emit" in vars(base))
            self._emits_itself = all(map(methods.is_original, emits)) and methods.has_original(
                self, ("flush",)
            )
            is_direct = self._needs_no_lock and self._emits_itself and self._writes_plainly
            self._route = (self._sink, self._share, is_direct, *reading)

    def handle(self, record: logging.LogRecord) -> Any:
        if as_shown.in_flight and self._follows_program and as_shown.hold_back(self, record):
            return True
        try:
            if _native.handle_record(self, record):
                return True
        except RecursionError:
            raise
        except Exception:
            self.handleError(record)
            return True
        if not self._needs_no_lock:
            return super().handle(record)
        self.emit(record)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._emits_itself:
                self._write(record)
            else:
                super().emit(self._as_shown(record, self._is_terminal))
        except RecursionError:
            raise
        except Exception:
            self.handleError(record)

    def _write(self, record: logging.LogRecord) -> None:
        if translation := self._translation:
            formatter, field_names, layout_version = translation
            if record.exc_info:
                add_traceback(record, formatter)
            if _native.write_record(self._sink, record, field_names, layout_version):
                return
        line = self.format(self._as_shown(record, self._is_terminal)) + self.terminator
        _native.write_line(self._sink, line, mirror.to_level(record.levelno), record)

    def _as_shown(self, record: logging.LogRecord, for_terminal: bool) -> logging.LogRecord:
        if not for_terminal or isinstance(self.formatter, JsonFormatter):
            return record
        # The formatter's own escapes, such as colours, are meant to be obeyed.
        shown = copy.copy(record)
        if _CONTROLS.search(message := record.getMessage()):
            shown.msg, shown.args = message, ()
        if record.exc_info:
            text = (self.formatter or logging.Formatter()).formatException(record.exc_info)
            shown.exc_text = record.exc_text or (text if _CONTROLS.search(text) else None)
        for name, value in vars(shown).items():
            if isinstance(value, str) and not (name == "msg" and shown.args):
                vars(shown)[name] = _show_controls(value)
        return shown

    def _let_go(self) -> None:
        """A logger has removed this handler."""

    def flush(self) -> None:
        if "_sink" in vars(self):
            super().flush()  # the stream's own buffer
            delivery.before_change(self)
            _native.flush_sink(self._sink)
            _native.wait_for_reader(self._sink)


def live_handlers() -> list[SinkHandler]:
    with mirror_lock:
        return _handlers.members()


def _configure_all() -> None:
    for handler in live_handlers():
        handler._configure()


def _filters_changed(filters: observed_list.ObservedList) -> None:
    for handler in live_handlers() if None in observed_list.owners_of(filters) else ():
        if handler.filters is filters:
            handler._configure()


def _formatter_changed(changed: object) -> None:
    for handler in live_handlers():
        formatter = handler.formatter or vars(logging)["_defaultFormatter"]
        if changed is formatter or changed is getattr(formatter, "_style", None):
            handler._configure()


def _follow_formatters(module: ModuleType) -> None:
    for owner in (
        module.Formatter,
        module.StrFormatStyle,
        module.StringTemplateStyle,
        JsonFormatter,
    ):
        methods.track(owner)


patch.when_imported("logging", _follow_formatters)
observed_list.listeners.append(_filters_changed)
hooks.patch_listeners.append(_configure_all)
hooks.formatter_listeners.append(_formatter_changed)
