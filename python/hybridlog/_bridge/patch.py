"""Wraps other modules' functions, now or when they are imported. A second time does nothing."""

from __future__ import annotations

import functools
import logging
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType
    from typing import Any, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])


def has_hook(function: object, hook: object) -> bool:
    # functools.wraps() hands the mark on, so it shows through other libraries' wrappers too.
    return hook in getattr(function, "__dict__", {}).get("_hybridlog_hooks", ())


def mark(function: Any, hook: object) -> Any:
    function._hybridlog_hooks = (*getattr(function, "_hybridlog_hooks", ()), hook)
    return function


class _LikeBuiltin:
    """A function that, like `sys.exit`, becomes no method when a class has it as an attribute."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function.__dict__["__wrapped__"])
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


def as_part_of_logging(function: _Function) -> _Function:
    """For a function that stands between a log call and a handler. Handlers that look for the
    caller, as loguru's does, skip the frames of `logging`'s file. The lines are past its end."""
    code = function.__code__
    function.__code__ = code.replace(
        co_filename=logging.__file__, co_firstlineno=code.co_firstlineno + 100_000
    )
    return function


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces `owner.name` with a function that calls `wrapper(original, ...)`."""
    original = getattr(owner, name)
    if has_hook(original, wrapper):
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    replacement: Callable[..., Any] = wrapped
    if owner is logging.Logger:
        as_part_of_logging(wrapped)
    if isinstance(owner, type(sys)):
        if isinstance(original, type(len) | _LikeBuiltin):
            replacement = _LikeBuiltin(wrapped)
        replacement.__module__ = owner.__name__  # where pickle will look for it
    setattr(owner, name, mark(replacement, wrapper))


def caller_of_wrapper() -> FrameType:
    """For a wrapper: the nearest frame that is not hybridlog's."""
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("hybridlog."):
        frame = frame.f_back
    return frame


def after_setting(owner: type, name: str, changed: Callable[[Any], None]) -> None:
    """Calls `changed(instance)` whenever the property `owner.name` has been assigned."""
    original = getattr(owner, name)
    if has_hook(original.fset, changed):
        return

    def assign(instance: Any, value: Any) -> None:
        original.fset(instance, value)
        changed(instance)

    setattr(owner, name, original.setter(mark(assign, changed)))


def inherited(owner: type, name: str) -> Callable[..., Any]:
    """What a method that is put in the place of `owner.name` must call, so that a mixin's runs."""
    own: Callable[..., Any] | None = vars(owner).get(name)
    return own or (lambda self, *args: getattr(super(owner, self), name)(*args))


class _ImportHook:
    """Finds nothing itself: it only adds a step to the loaders of the modules it waits for."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[ModuleType], None]]] = {}
        self.hooked: dict[str, ModuleType] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        # Only those behind this one, since another hook in front may be asking us.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    wrap(spec.loader, "exec_module", self._execute)
                return spec
        return None

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        self.hook(module.__name__, module)

    def hook(self, name: str, module: ModuleType) -> None:
        self.hooked[name] = module
        for callback in tuple(self.waiting.get(name, ())):
            callback(module)


_import_hook = _ImportHook()


def when_imported(name: str, callback: Callable[[ModuleType], None]) -> None:
    """Calls `callback(module)` now if the program has imported it, and each time that it does."""
    callbacks = _import_hook.waiting.setdefault(name, [])
    if callback not in callbacks:
        if (module := sys.modules.get(name)) is not None:
            _import_hook.hooked[name] = module
            callback(module)
        callbacks.append(callback)
    if _import_hook not in sys.meta_path:
        sys.meta_path.insert(0, _import_hook)


def catch_up() -> None:
    """For after a test tool has put `sys.modules` and `sys.meta_path` back as they once were."""
    if _import_hook not in sys.meta_path:
        sys.meta_path.insert(0, _import_hook)
    for name in tuple(_import_hook.waiting):
        if sys.modules.get(name) not in (None, _import_hook.hooked.get(name)):
            _import_hook.hook(name, sys.modules[name])
