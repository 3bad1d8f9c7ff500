"""Tells which handlers run code of the program's own, and which of those may hide something.

A *mask* is a filter or a formatter that could hide what a record says. Whether it does is known
only once it has run.
"""

from __future__ import annotations

import io
import logging
import weakref

from hybridlog import _native
from hybridlog._bridge import methods, stream_patches
from hybridlog._bridge.streams import has_builtin_write
from hybridlog._bridge.weak_set import SharedWeakSet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Modules whose handlers show a record as it is, and need nothing of the thread that they run on.
_STANDARD = frozenset(
    (
        *("logging", "logging.handlers", "torch._logging._internal", "tqdm.contrib.logging"),
        *("_pytest.logging", "pytest_hybridlog._crash"),
    )
)
_OF_TEXT = ("format", "formatMessage", "formatException", "formatStack")

# The attributes of a handler that the mirror depends on.
OF_HANDLERS = frozenset(
    (
        "level",
        "formatter",
        "filters",
        "stream",
        "target",
        "terminator",
        "__class__",
        *methods.OF_HANDLERS,
    )
)

queue_listeners = SharedWeakSet()
# Whether a listener in the process that spawned this one has a mask.
has_mask_elsewhere = False
# By class: the names of the methods that it has from elsewhere. To be cleared after a patch.
own_methods: weakref.WeakKeyDictionary[type, frozenset[str]] = weakref.WeakKeyDictionary()


def _own_methods_of(owner: type) -> frozenset[str]:
    names = own_methods.get(owner)
    if names is None:
        for base in owner.__mro__[:-1]:
            if base.__module__ in _STANDARD:
                methods.track(base)
        names = own_methods[owner] = frozenset(
            name
            for base in owner.__mro__[:-1]
            for name in vars(base).keys() & methods.ON_THE_WAY
            if not methods.is_original(vars(base)[name], _STANDARD)
        )
    return names


def _overrides(instance: object, names: tuple[str, ...]) -> bool:
    return not (
        _own_methods_of(type(instance)).isdisjoint(names)
        and getattr(instance, "__dict__", {}).keys().isdisjoint(names)
    )


def formatter_of(handler: object) -> Any:
    return getattr(handler, "formatter", None) or vars(logging)["_defaultFormatter"]


def is_mask(formatter: object) -> bool:
    style = getattr(formatter, "_style", None)
    return style is None or _overrides(formatter, _OF_TEXT) or _overrides(style, methods.OF_STYLES)


def overrides_format(handler: object) -> bool:
    return _overrides(handler, ("format",))


def masks_by_format(handler: object) -> bool:
    return overrides_format(handler) or is_mask(formatter_of(handler))


def own_filters(owner: object) -> list[object]:
    filters = getattr(owner, "filters", None)
    return [
        one
        for one in (filters if isinstance(filters, list | tuple) else ())  # it may be a mock
        for method in [getattr(one, "filter", one)]
        if not methods.is_original(getattr(method, "__func__", method), _STANDARD)
    ]


def overrides_filter(handler: object) -> bool:
    return _overrides(handler, ("filter",))


def masks_by_filter(handler: object) -> bool:
    return bool(own_filters(handler)) or overrides_filter(handler)


def is_handler(value: object) -> bool:
    return issubclass(type(value), logging.Handler)  # isinstance() would wake a lazy proxy


def with_those_behind(handler: object) -> list[Any]:
    """A handler, and those that it hands its records to, later or on another thread."""
    found = [handler]
    for one in found:
        attributes = getattr(one, "__dict__", {})
        behind = list(attributes.values())
        if isinstance(attributes.get("handlers"), list | tuple):
            behind += attributes["handlers"]
        for listener in queue_listeners.members() if "queue" in attributes else ():
            if listener.queue is attributes["queue"]:
                behind += listener.handlers
        found += [new for new in behind if is_handler(new) and new not in found]
    return found


def overrides_emit(handler: object) -> bool:
    return _overrides(handler, ("emit", "handle"))


def writes_own_way(handler: object) -> bool:
    return isinstance(handler, logging.StreamHandler) and overrides_emit(handler)


def is_masking_stream(stream: object) -> bool:
    try:
        if stream is None or _native.is_plain_stream(stream):
            stream_patches.watch(stream)
            return False
        from hybridlog._bridge import output_masks  # it is slow to import, and seldom needed

        return output_masks.Search().in_stream(stream)
    except Exception:  # what cannot be read may hide anything
        return True


def masks_output(handler: logging.Handler) -> bool:
    """Whether its `emit` or its stream may hide something."""
    try:
        if not overrides_emit(handler):
            is_writer = isinstance(handler, logging.StreamHandler)
            return is_writer and is_masking_stream(getattr(handler, "stream", None))
        from hybridlog._bridge import output_masks

        return output_masks.Search().in_handler(handler)
    except Exception:
        return True


def has_mask_behind_queue() -> bool:
    listeners = queue_listeners.members()
    return has_mask_elsewhere or any(has_mask(one) for each in listeners for one in each.handlers)


def has_mask(handler: object) -> bool:
    return not isinstance(handler, logging.NullHandler) and (
        masks_by_filter(handler)
        or masks_by_format(handler)
        or writes_own_way(handler)
        or (has_mask_elsewhere and "queue" in getattr(handler, "__dict__", ()))
    )


def has_own_code(handler: object) -> bool:
    """Besides a mask."""
    stream = getattr(handler, "__dict__", {}).get("stream")
    is_file = isinstance(stream, io.TextIOBase) and has_builtin_write(stream)
    return (
        not isinstance(handler, logging.Handler)
        or not (stream is None or is_file)
        or _overrides(handler, methods.OF_HANDLERS)
        or _overrides(formatter_of(handler), methods.OF_FORMATTERS)
    )
