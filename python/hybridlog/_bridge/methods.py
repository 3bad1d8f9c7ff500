"""Tells whether a method on a record's way is still as `logging` or hybridlog defined it.

Only then may the core do the method's work in its place.
"""

from __future__ import annotations

import weakref
from types import FunctionType, MethodType

from hybridlog import _native

OF_LOGGERS = ("makeRecord", "handle", "filter", "callHandlers")
OF_RECORDS = ("__init__", "getMessage")
OF_HANDLERS = ("handle", "filter", "acquire", "release", "emit", "format", "flush")
OF_FORMATTERS = (
    "format",
    "formatTime",
    "formatMessage",
    "formatException",
    "formatStack",
    "usesTime",
)
OF_STYLES = ("format", "_format", "usesTime")
_SETTINGS = ("converter", "default_time_format", "default_msec_format", "terminator")
ON_THE_WAY = frozenset((*OF_LOGGERS, *OF_HANDLERS, *OF_FORMATTERS, *OF_STYLES))
_TRACKED = (*ON_THE_WAY, *_SETTINGS)

_tracked_classes: weakref.WeakSet[type] = weakref.WeakSet()


def is_original(function: object, homes: frozenset[str] = frozenset(("logging",))) -> bool:
    # By its exact type, since a proxy answers for the function that it wraps.
    if type(function) is not FunctionType:
        return False
    home = str(function.__globals__.get("__name__"))
    wrapped = vars(function).get("__wrapped__")
    is_known = home in homes or home.startswith("hybridlog.")
    return is_known and (wrapped is None or is_original(wrapped, homes))


def track(owner: type) -> None:
    """From now on, a patch of this class or of its bases is followed."""
    if owner not in _tracked_classes:
        for base in owner.__mro__[:-1]:
            _native.track(base, OF_RECORDS if hasattr(base, "getMessage") else _TRACKED)
        _tracked_classes.add(owner)


def are_original(owner: type, names: tuple[str, ...]) -> bool:
    """In every base too, since a method of ours stands in for those behind it."""
    bases = [vars(base) for base in owner.__mro__[:-1]]
    if not all(is_original(base[name]) for name in names for base in bases if name in base):
        return False
    track(owner)
    return True


def has_original(instance: object, names: tuple[str, ...]) -> bool:
    # Never vars(instance): once a logger has a real __dict__, CPython runs a disabled call slower.
    methods = [getattr(instance, name, None) for name in names]
    return all(
        type(method) is MethodType and method.__self__ is instance and is_original(method.__func__)
        for method in methods
    ) and are_original(type(instance), names)
