"""Has the core lay out the lines of `logging`'s own StreamHandler and FileHandler.

Such a handler stays the program's own, and nothing is added to it. Its native records need no
LogRecord then, and reach its file even if Python never runs again.
"""

from __future__ import annotations

import functools
import logging
import weakref

from hybridlog import _native
from hybridlog._bridge import layout, masks, methods
from hybridlog._bridge.streams import descriptor_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The seconds for which a line waits for the GIL, before the core writes it. It then passes what
# print() has left in the stream's buffer, so it waits longer where that is likely.
_PATIENCE, _PATIENCE_BESIDE_PRINT = 0.1, 2.0
# The most bytes in one write. Other writers cannot tear a pipe's.
_FILE_BATCH, _PIPE_BATCH = 256 * 1024, 4096

# By a handler's id: its sink, and what the core was last told of it. Under the mirror's lock.
_known: dict[int, tuple[int, object]] = {}


def sinks_of(handlers: list[logging.Handler]) -> list[int]:
    """Empty unless the core can lay out the lines of them all."""
    found = [settings for handler in handlers if (settings := _settings_of(handler))]
    return [*map(_sink_of, handlers, found)] if len(found) == len(handlers) else []


def formatted_by(changed: object) -> list[logging.Handler]:
    """`changed` is a formatter or a style."""
    handlers = (reference() for reference in _native.standard_handlers.copy().values())
    return [
        handler
        for handler in filter(None, handlers)
        for formatter in [masks.formatter_of(handler)]
        if changed is formatter or changed is getattr(formatter, "_style", None)
    ]


def report_error(handler: logging.Handler, record: logging.LogRecord, error: Exception) -> None:
    try:
        raise error
    except Exception:
        handler.handleError(record)


def _settings_of(handler: Any) -> tuple[Any, ...] | None:
    if type(handler) not in (logging.StreamHandler, logging.FileHandler):
        return None
    stream: Any = getattr(handler, "stream", None)
    formatter = masks.formatter_of(handler)
    is_plain = (
        (descriptor := descriptor_of(stream)) >= 0
        and not handler.filters
        and handler.terminator == "\n"
        and type(handler.level) is int
        and abs(handler.level) < _native.LEVEL_LIMIT
        and methods.has_original(handler, methods.OF_HANDLERS)
        and type(formatter) is logging.Formatter
    )
    if not is_plain or (translated := layout.translate(formatter)) is None:
        return None
    try:
        batch = _FILE_BATCH if stream.seekable() else _PIPE_BATCH
        layers = stream, stream.buffer, getattr(stream.buffer, "raw", stream.buffer)
    except (OSError, ValueError):
        return None
    sizes = [(vars(layer), len(vars(layer))) for layer in layers]
    if not _native.is_plain_stream(stream):  # it has been patched meanwhile
        return None
    if descriptor <= 2:  # trackers of experiments patch the console's
        _native.track(vars(stream), ("write",))
    is_own = type(handler) is logging.FileHandler or stream.line_buffering or stream.write_through
    patience = _PATIENCE if is_own else _PATIENCE_BESIDE_PRINT
    identity = [id(attributes) for attributes, _ in sizes]
    return (handler.level, *translated, descriptor, patience, batch, sizes), identity


def _sink_of(handler: logging.Handler, settings: tuple[Any, ...]) -> int:
    sink, told = _known.get(id(handler)) or (_native.add_sink(), None)
    if told is None:
        forget = functools.partial(_forget, id(handler), sink)
        _native.standard_handlers[sink] = weakref.ref(handler, forget)
    if told != settings:
        _native.configure_standard_sink(sink, *settings[0])
        _known[id(handler)] = sink, settings
    return sink


def _forget(
    key: int,
    sink: int,
    _: object,
    tables: tuple[dict[int, Any], dict[int, Any]] = (_known, _native.standard_handlers),
    destroy_sink: Callable[[int], None] = _native.destroy_sink,
) -> None:
    """Its defaults outlast the modules' variables at exit."""
    kept = tables[0].pop(key, None), tables[1].pop(sink)  # the core reads their dicts until then
    destroy_sink(sink)
    del kept
