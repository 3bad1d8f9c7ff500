"""Every hook that hybridlog puts into `logging`. docs/architecture.md lists them."""

from __future__ import annotations

import logging

from hybridlog import _delivery, _mirror, _native, _tag
from hybridlog._patch import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# A level only decides later calls, so a change of it need not wait for earlier records.
_ROUTING_ATTRIBUTES = frozenset(
    (
        "disabled",
        "propagate",
        "parent",
        "handlers",
        "filters",
        "__class__",
        *_mirror.ROUTING_METHODS,
    )
)
_MIRRORED_ATTRIBUTES = _ROUTING_ATTRIBUTES | {"level"}

# Called with a formatter that has been changed.
formatter_listeners: list[Callable[[logging.Formatter], None]] = []


def _hook_loggers() -> None:
    assign, delete = logging.Logger.__setattr__, logging.Logger.__delattr__

    def change(apply: Callable[..., None], logger: logging.Logger, name: str, *value: Any) -> None:
        if name not in _MIRRORED_ATTRIBUTES or not _mirror.is_in_tree(logger):
            return apply(logger, name, *value)
        if name in _ROUTING_ATTRIBUTES:
            _delivery.before_change()
        apply(logger, name, *value)
        # unittest.mock deletes an attribute before it puts the old value back.
        if hasattr(logger, name):
            _mirror.push_logger(logger)

    _set(logging.Logger, "__setattr__", lambda self, name, value: change(assign, self, name, value))
    _set(logging.Logger, "__delattr__", lambda self, name: change(delete, self, name))


def _hook_manager() -> None:
    assign = logging.Manager.__setattr__

    def set_attribute(manager: logging.Manager, name: str, value: Any) -> None:
        assign(manager, name, value)
        if name in ("_disable", "loggerClass") and manager is logging.root.manager:
            _mirror.push_tree()

    _set(logging.Manager, "__setattr__", set_attribute)


def _hook_formatters() -> None:
    assign = logging.Formatter.__setattr__

    def set_attribute(formatter: logging.Formatter, name: str, value: Any) -> None:
        is_change = bool(formatter_listeners) and hasattr(formatter, name)
        assign(formatter, name, value)
        if is_change:
            for listener in formatter_listeners:
                listener(formatter)

    _set(logging.Formatter, "__setattr__", set_attribute)


def _set(owner: type, name: str, function: Callable[..., Any]) -> None:
    setattr(owner, name, function)


def _deliver_first(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _native.deliver()
    return original(*args, **kwargs)


def _push_tree_after(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _delivery.before_change()
    result = original(*args, **kwargs)
    _mirror.push_tree()
    _tag.push_process()
    return result


def _check_hooks() -> None:
    """The hooks lean on how CPython's `logging` is written. If that changes, say so at once."""
    pushed = []
    push_logger, push_tree = _mirror.push_logger, _mirror.push_tree
    _mirror.push_logger = lambda logger: pushed.append("setLevel")
    _mirror.push_tree = lambda: pushed.append("disable")
    try:
        logging.root.setLevel(logging.root.level)
        logging.disable(logging.root.manager.disable)
    finally:
        _mirror.push_logger, _mirror.push_tree = push_logger, push_tree
    if pushed != ["setLevel", "disable"]:
        raise ImportError(
            "hybridlog cannot follow levels in this Python's `logging`: its hooks on setLevel() "
            "and disable() did not fire. It supports CPython 3.10 to 3.13."
        )


def install() -> None:
    _hook_loggers()
    _hook_manager()
    _hook_formatters()
    _check_hooks()
    make_record = logging.Logger.makeRecord
    is_own = _mirror.is_loggings_own(make_record)
    _set(logging.Logger, "makeRecord", _native.wrap_make_record(make_record, is_own))
    for owner, names in (
        (logging.Logger, ("addHandler", "removeHandler")),
        (logging.Filterer, ("addFilter", "removeFilter")),
        (logging.Handler, ("setLevel", "setFormatter")),
        (logging.StreamHandler, ("setStream",)),
        (logging.FileHandler, ("close",)),
        (logging, ("shutdown",)),  # which dictConfig and fileConfig call first
    ):
        for name in names:
            wrap(owner, name, _deliver_first)
    for name in ("addLevelName", "setLogRecordFactory", "setLoggerClass"):
        wrap(logging, name, _push_tree_after)
    _mirror.push_everything(make_record)
