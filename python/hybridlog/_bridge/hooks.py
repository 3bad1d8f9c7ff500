"""The hooks that `import hybridlog` puts into `logging`. docs/architecture.md gives reasons."""

from __future__ import annotations

import functools
import logging
import threading
from types import SimpleNamespace

from hybridlog import _native
from hybridlog._bridge import (
    context,
    delivery,
    masks,
    methods,
    mirror,
    modules,
    observed_list,
    patch,
    standard_handlers,
)
from hybridlog._bridge.mirror_lock import mirror_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

# True for those that every logger has, and False for methods that one may be given.
_MIRRORED_ATTRIBUTES = {
    **dict.fromkeys(
        ("name", "level", "disabled", "propagate", "parent", "handlers", "filters"), True
    ),
    **dict.fromkeys(("__class__", *methods.OF_LOGGERS), False),
}

# Called after a class on a record's way has been patched.
patch_listeners: list[Callable[[], None]] = []

# Called after basicConfig(), dictConfig() or fileConfig(), with the root's handlers from before.
config_listeners: list[Callable[[list[logging.Handler]], None]] = []
# Called with a formatter or a style of which a setting has changed.
formatter_listeners: list[Callable[[object], None]] = []

_hooked_class: type | None = None


def _change(apply: Callable[..., None], logger: logging.Logger, name: str, *value: Any) -> None:
    if name not in _MIRRORED_ATTRIBUTES:
        return apply(logger, name, *value)
    if not mirror.is_in_tree(logger):
        if name in methods.OF_LOGGERS:  # by a subclass's __init__
            mirror.changed_loggers.add(str(getattr(logger, "name", "")))
        return apply(logger, name, *value)
    if name != "level":  # which only decides later calls
        delivery.before_change()
    else:
        mirror.before_level_change(logger)
    if name == "name":  # no hook will tell of its changes after that
        mirror.push_logger(logger, screens=True)
    apply(logger, name, *value)
    # unittest.mock deletes an attribute before it puts the old value back.
    if hasattr(logger, name):
        mirror.push_logger(logger)


def _hook_loggers() -> None:
    owner: Any = logging.Logger
    assign = functools.partial(_change, patch.inherited(owner, "__setattr__"))
    delete = functools.partial(_change, patch.inherited(owner, "__delattr__"))
    if "__setattr__" in vars(owner):  # another library's, which must see every assignment
        owner.__setattr__ = lambda self, name, value: assign(self, name, value)
    else:
        owner.__setattr__ = _native.logger_hook(
            assign,
            _MIRRORED_ATTRIBUTES,
            mirror.changed_loggers,
            mirror.plain_classes,
            observed_list.ObservedList,
            observed_list.owners,
        )
    owner.__delattr__ = lambda self, name: delete(self, name)


def _hook_manager() -> None:
    owner: Any = logging.Manager
    assign = patch.inherited(owner, "__setattr__")

    def set_attribute(manager: logging.Manager, name: str, value: Any) -> None:
        assign(manager, name, value)
        if name in ("_disable", "loggerClass") and manager is logging.root.manager:
            mirror.push_tree()

    owner.__setattr__ = set_attribute


def _hook_handlers() -> None:
    owner: Any = logging.Handler

    def hook(name: str) -> Callable[..., None]:
        apply: Callable[..., None] = patch.inherited(owner, name)

        def change(handler: logging.Handler, attribute: str, *value: object) -> None:
            if attribute not in masks.OF_HANDLERS and not any(map(masks.is_handler, value)):
                return apply(handler, attribute, *value)
            loggers = observed_list.owners_of(vars(handler).get("filters"))
            if loggers:
                delivery.before_change(handler)
            apply(handler, attribute, *value)
            mirror.push_owners(loggers)

        return change

    if "__setattr__" in vars(owner):  # another library's, which must see every assignment
        owner.__setattr__ = hook("__setattr__")
    else:
        owner.__setattr__ = _native.handler_hook(owner, masks.OF_HANDLERS, hook("__setattr__"))
    owner.__delattr__ = hook("__delattr__")


def _hook_formatters(owner: type, name: str) -> None:
    """Follows a formatter, or its style, that is changed in place."""
    apply = patch.inherited(owner, name)

    def change(instance: object, attribute: str, *value: object) -> None:
        is_change = attribute in vars(instance) or hasattr(type(instance), attribute)
        apply(instance, attribute, *value)
        if attribute in methods.ON_THE_WAY:
            follow_patches()
        elif is_change:
            for listener in formatter_listeners:
                listener(instance)

    setattr(owner, name, change)


def _push_users_of(changed: object) -> None:
    for handler in standard_handlers.formatted_by(changed):
        mirror.push_owners(observed_list.owners_of(handler.filters))


formatter_listeners.append(_push_users_of)


def _hook_styles() -> None:
    owner: Any = logging.PercentStyle  # the base of all three
    original = owner.format

    @functools.wraps(original)
    def format(self: Any, record: logging.LogRecord) -> Any:
        try:
            return original(self, record)
        except ValueError as error:
            defaults = context.format_defaults(record)
            missing = error.__context__.args[0] if type(error.__context__) is KeyError else None
            if missing not in defaults:
                raise
        defaults.update(getattr(self, "_defaults", None) or {})
        return original(self, SimpleNamespace(**{**defaults, **vars(record)}))

    owner.format = format


def _hook_make_record() -> None:
    owner: Any = logging.Logger
    original, variables = owner.makeRecord, vars(logging)
    is_foreign = not methods.is_original(original)
    before_record, add_context = _native.before_record, _native.add_context

    @functools.wraps(original)
    def make_record(
        self: logging.Logger,
        name: str,
        level: int,
        fn: str,
        lno: int,
        msg: object,
        args: object,
        exc_info: object,
        func: str | None = None,
        extra: Any = None,
        sinfo: str | None = None,
    ) -> logging.LogRecord:
        before_record(self)
        if is_foreign:
            return add_context(
                original(self, name, level, fn, lno, msg, args, exc_info, func, extra, sinfo)
            )
        # The factory is called from here, since one that looks for the caller counts frames.
        factory = variables["_logRecordFactory"]
        record = factory(name, level, fn, lno, msg, args, exc_info, func, sinfo)
        if extra is not None:
            _add_extra(record.__dict__, extra)
        return add_context(record)  # last, or `extra` could not have a key of the context

    owner.makeRecord = make_record


def _add_extra(attributes: dict[str, object], extra: Any) -> None:
    for key in extra:
        if key in attributes or key in ("message", "asctime"):
            raise KeyError(f"Attempt to overwrite {key!r} in LogRecord")
        attributes[key] = extra[key]


def _deliver_first(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    delivery.before_change(args[0] if args else None)
    return original(*args, **kwargs)


def _remove_handler(remove: Callable[..., None], /, logger: logging.Logger, hdlr: Any) -> None:
    delivery.before_change(hdlr)
    remove(logger, hdlr)
    if mirror.has_sink(hdlr):
        hdlr._let_go()


def _configure(configure: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    delivery.before_change()
    before = list(logging.root.handlers)
    try:
        return configure(*args, **kwargs)
    finally:
        for listener in config_listeners:
            listener(before)


def _hook_config(config: ModuleType) -> None:
    patch.wrap(config.DictConfigurator, "configure", _configure)
    patch.wrap(config, "fileConfig", _configure)


def _start_listener(start: Callable[[Any], None], listener: Any) -> None:
    masks.queue_listeners.add(listener)
    mirror.push_everything()
    start(listener)


def _hook_queues(handlers: ModuleType) -> None:
    patch.wrap(handlers.QueueListener, "start", _start_listener)
    patch.wrap(handlers.QueueListener, "stop", _deliver_first)
    for thread in threading.enumerate():  # those that began before hybridlog was imported
        listener = getattr(getattr(thread, "_target", None), "__self__", None)
        if isinstance(listener, handlers.QueueListener):
            _start_listener(lambda _: None, listener)


def _check_hooks() -> None:
    """The hooks lean on how CPython's `logging` is written. If that changes, say so at once."""
    pushed = []
    real = mirror.before_level_change, mirror.push_logger, mirror.push_tree
    mirror.before_level_change = lambda logger: None
    mirror.push_logger = lambda logger, screens=False: pushed.append("setLevel")
    mirror.push_tree = lambda: pushed.append("disable")
    try:
        logging.root.setLevel(logging.root.level)
        logging.disable(logging.root.manager.disable)
    finally:
        mirror.before_level_change, mirror.push_logger, mirror.push_tree = real
    if pushed != ["setLevel", "disable"]:
        raise ImportError(
            "hybridlog cannot follow levels in this Python's `logging`: its hooks on setLevel() "
            "and disable() did not fire. It supports CPython 3.10 to 3.15."
        )


def follow_patches() -> None:
    mirror.push_everything()
    for listener in patch_listeners:
        listener()


mirror_lock.tell_again = follow_patches


def _install(module: ModuleType) -> None:
    """Notebooks reload `logging` to make basicConfig() work again, which makes a whole new tree."""
    global _hooked_class
    if module is not logging:
        modules.use_logging(module)
    _native.look_up_logging()
    if _hooked_class is logging.Logger:
        return
    _hooked_class = logging.Logger
    mirror.forget_loggers()
    context.push_process()
    _hook_loggers()
    _hook_manager()
    _check_hooks()
    mirror.has_root_level = logging.root.level != logging.WARNING
    _hook_handlers()
    for base in (logging.Formatter, logging.PercentStyle):  # of all three styles
        _hook_formatters(base, "__setattr__")
        _hook_formatters(base, "__delattr__")
    _hook_styles()
    _hook_make_record()
    for owner, names in (
        (logging.Logger, ("addHandler",)),
        (logging.Filterer, ("addFilter", "removeFilter")),
        (logging.Handler, ("setLevel", "setFormatter")),
        (logging.StreamHandler, ("setStream",)),
        (logging.FileHandler, ("close",)),
        (logging, ("shutdown", "addLevelName", "setLogRecordFactory")),
    ):
        for name in names:
            patch.wrap(owner, name, _deliver_first)
    patch.wrap(logging, "basicConfig", _configure)
    patch.wrap(logging.Logger, "removeHandler", _remove_handler)
    methods.track(logging.RootLogger)
    methods.track(logging.LogRecord)
    methods.track(logging.Filter)
    _native.track(vars(logging), ("_logRecordFactory", "_loggerClass", "_defaultFormatter"))
    _native.track(vars(logging)["_levelToName"], ())
    follow_patches()


def install() -> None:
    patch.when_imported("logging", _install)
    patch.when_imported("logging.config", _hook_config)
    patch.when_imported("logging.handlers", _hook_queues)
