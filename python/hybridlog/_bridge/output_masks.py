"""Tells a mask in a handler's `emit` or stream from code that only hands the text on, as a tee's.

It follows the text from function to function, and runs none of them: a tee must not get a line
that it would not have got.
"""

import builtins
import functools
import io
import linecache
import logging
import re
import sys
from contextlib import suppress
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from hybridlog import _native
from hybridlog._bridge import stream_patches, text_flow
from hybridlog._bridge.streams import attributes_of, console_layers, items_of

# Their streams and handlers hide nothing. The first ones print to sys.stdout or sys.stderr.
_PRINTING = frozenset(("absl", "click", "colorama", "loguru", "rich", "termcolor", "tqdm"))
_KNOWN = _PRINTING | {
    *("hybridlog", "logging", "_pytest", "pytest_hybridlog", "ipykernel", "IPython", "torch"),
    "alive_progress",
    *("wandb", "clearml", "comet_ml", "neptune", "mlflow", "ray", "sentry_sdk", "opentelemetry"),
}
_ENTRIES = ("write", "writelines", "emit", "handle")
_SEEN_ELSEWHERE = ("filter", "format", "handleError")  # in as_shown.py, or not shown
_SYS_STREAMS = ("stdout", "stderr")
# A regular expression for a terminal's codes, or for nothing but the ends of lines.
_LAYOUT_PATTERN = re.compile(r"\x1b|\\(x1b|033|u001b)|^(\\[rn]|[\r\n|()[\]+*?^$])*$", re.IGNORECASE)
_UNKNOWN = object()


def _attribute(owner: object, name: str) -> Any:
    """Like getattr(), but it runs no code of the program's."""
    if owner is sys and name in _SYS_STREAMS:
        stream_patches.watch_sys_stream(name)
    is_class = issubclass(type(owner), type)
    if not is_class and name in (attributes := attributes_of(owner)):
        return attributes[name]
    kind: Any = owner if is_class else type(owner)
    value = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), _UNKNOWN)
    if type(value) is MemberDescriptorType and not is_class:
        with suppress(AttributeError):
            return value.__get__(owner)
    return _UNKNOWN if isinstance(value, property) else value


def _outer_variables(function: FunctionType) -> dict[str, Any]:
    """And the defaults of its arguments."""
    code, defaults = function.__code__, function.__defaults__ or ()
    found = dict(zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is empty
            found[name] = cell.cell_contents
    return found


def _package_of(value: object) -> str:
    if type(value) is FunctionType:  # not by `__module__`, which functools.wraps() copies
        return str(value.__globals__.get("__name__")).partition(".")[0]
    return str((value if isinstance(value, type) else type(value)).__module__).partition(".")[0]


def _is_known(value: object) -> bool:
    return (package := _package_of(value)) in _KNOWN or package in sys.stdlib_module_names


def _own_methods(owner: object) -> list[tuple[str, FunctionType]]:
    holders = [
        attributes_of(owner),
        *(vars(one) for one in type(owner).__mro__ if not _is_known(one)),
    ]
    return [
        (name, value)
        for holder in holders
        for name, value in [*holder.items()]
        if type(value) is FunctionType and not name.startswith("__") and not _is_known(value)
    ]


class _Scope:
    """What the names in a function's source stand for, as far as that is known before it runs."""

    def __init__(self, function: FunctionType, owner: object) -> None:
        self.function, self.owner, self.outer = function, owner, _outer_variables(function)
        code = function.__code__
        self._variables = dict.fromkeys((*code.co_varnames, *code.co_cellvars), _UNKNOWN)
        arguments = code.co_varnames[: code.co_argcount]
        if owner is not None and arguments and (arguments[1:] or arguments[0] in text_flow.OWNERS):
            self._variables[arguments[0]] = owner
        self._variables.update(self.outer)

    def find(self, path: text_flow.Path) -> Any:
        scopes = (self._variables, self.function.__globals__, vars(builtins))
        value = next((one[path[0]] for one in scopes if path[0] in one), _UNKNOWN)
        for name in path[1:]:
            if name.startswith("__"):  # a private name is mangled
                names = self.function.__code__.co_names
                name = next((one for one in names if one.endswith(name)), name)
            value = value if value is _UNKNOWN else _attribute(value, name)
        return value

    def writes_to_console(self, path: text_flow.Path) -> bool:
        write = self.find(path)
        if type(write) in (_native.RecordingWrite, BuiltinMethodType):
            return write.__name__ == "write" and bool(console_layers(write.__self__))
        return len(path) > 1 and path[-1] == "write" and bool(console_layers(self.find(path[:-1])))

    def is_layout_pattern(self, pattern: text_flow.Path | str) -> bool:
        value = pattern if isinstance(pattern, str) else self.find(pattern)
        text = value.pattern if type(value) is re.Pattern else value
        return type(text) in (str, bytes) and bool(_LAYOUT_PATTERN.search(str(text)))


class Search:
    """Each method says whether the text may be hidden from there on.

    With `is_used`, the caller goes on with the call's result, so a callee that cannot be read may
    have hidden something. `caller` is the caller's package, or None for a stream's own `write`.
    """

    def __init__(self) -> None:
        self._seen: dict[object, object] = {}  # the values keep their ids taken
        self._kept: text_flow.Names = frozenset()

    def _is_new(self, value: object, *details: object) -> bool:
        count = len(self._seen)
        self._seen[id(value), details] = value
        return len(self._seen) != count

    def in_handler(self, handler: logging.Handler) -> bool:
        """One that has an `emit` or a `handle` of its own."""
        if isinstance(handler, logging.StreamHandler):
            hides = self.in_stream(getattr(handler, "stream", None))
        else:
            hides = _package_of(_attribute(handler, "emit")) in _PRINTING and self._in_sys_streams()
        return hides or self._in_object(handler, "emit") or self._in_object(handler, "handle")

    def in_stream(self, stream: Any) -> bool:
        if stream is None or stream is _UNKNOWN or not self._is_new(stream):
            return False
        stream_patches.watch(stream)
        if _native.is_plain_stream(stream):
            return False
        if issubclass(type(stream), io.TextIOWrapper) and self.in_stream(stream.buffer):
            return True
        is_buffer = issubclass(type(stream), io.BufferedWriter | io.BufferedRandom)
        return (
            (is_buffer and self.in_stream(stream.raw))
            or self._in_object(stream, "write")
            or self._in_held(attributes_of(stream))
        )

    def _in_object(self, owner: object, entry: str) -> bool:
        if self._in_method(owner, entry, False, None):
            return True
        # A library's method may call any that a subclass has, and any may print what was kept.
        first = _attribute(type(owner), entry)
        is_inherited = _package_of(first) in _PRINTING
        for name, method in _own_methods(owner):
            prints = name == "flush" or not {"write", "print"}.isdisjoint(method.__code__.co_names)
            is_asked = name != entry and (is_inherited or prints)
            if is_asked and self._in_source(method, owner, False, is_given=is_inherited):
                return True
        return False

    def _in_sys_streams(self, names: tuple[str, ...] = _SYS_STREAMS) -> bool:
        return any(self.in_stream(_attribute(sys, name)) for name in names)

    def _in_held(self, variables: dict[str, Any]) -> bool:
        """For what no name leads to, as in `for file in self.files`."""
        for name, value in [*variables.items()]:  # another thread may add one
            for one in items_of(value):
                if hasattr(type(one), "write"):
                    if self.in_stream(one):
                        return True
                elif "write" in name and callable(one) and self._in_call(one, None, False, None):
                    return True
        return False

    def _in_method(self, owner: object, name: str, is_used: bool, caller: str | None) -> bool:
        """In each class that has it, since one may call another's."""
        if name in _SEEN_ELSEWHERE and issubclass(type(owner), logging.Handler | logging.Formatter):
            return False
        # A patch of `Handler` itself masks for the rank's files too.
        bases = (one for one in type(owner).__mro__ if one is not logging.Handler)
        found = [vars(base)[name] for base in bases if name in vars(base)]
        if name in attributes_of(owner) or issubclass(type(owner), type):
            found.append(_attribute(owner, name))
        if found and isinstance(found[0], property | MemberDescriptorType):
            found = [_attribute(owner, name)]
        if not found or found[0] is _UNKNOWN:  # such as by `__getattr__`
            return is_used
        return any(self._in_call(one, owner, is_used, caller) for one in found)

    def _in_call(self, function: Any, owner: object, is_used: bool, caller: str | None) -> bool:
        kind = type(function)
        if hasattr(kind, "_hybridlog_passes_on"):
            return self._in_call(function.write, owner, is_used, caller)
        if kind is _native.RecordingWrite or kind is BuiltinMethodType:
            if function.__name__ == "write" and type(function.__self__) is not ModuleType:
                return self.in_stream(function.__self__)
            return is_used
        if kind is functools.partial:
            held = {**function.keywords, "": function.args}
            return self._in_call(function.func, None, is_used, caller) or self._in_held(held)
        if kind in (MethodType, staticmethod, classmethod):
            owner = function.__self__ if kind is MethodType else owner
            if kind is MethodType and hasattr(type(owner), "write") and self.in_stream(owner):
                return True
            return self._in_call(function.__func__, owner, is_used, caller)
        if kind is not FunctionType:
            if type(call := _attribute(kind, "__call__")) is FunctionType:
                return self._in_call(call, function, is_used, caller)
            if caller is None:  # compiled, so it cannot be read
                return not _is_known(getattr(function, "__objclass__", function))
            return is_used and _package_of(function) not in _KNOWN
        package = _package_of(function)
        if package in _KNOWN or (caller is None and package in sys.stdlib_module_names):
            prints = caller is not None and package in _PRINTING
            return self._is_new(function) and (
                (prints and self._in_sys_streams()) or self._in_held(_outer_variables(function))
            )
        is_library = _is_known(function) or "-packages" in function.__code__.co_filename
        if is_library and caller not in (None, package):
            return is_used  # it is taken to send the text on, as requests.post() does
        return self._in_source(function, owner, is_used, is_given=True)

    def _in_source(
        self, function: FunctionType, owner: object, is_used: bool, *, is_given: bool
    ) -> bool:
        if not self._is_new(function, id(owner), is_used, is_given, self._kept):
            return False
        code, scope = function.__code__, _Scope(function, owner)
        file = code.co_filename
        linecache.lazycache(file, function.__globals__)  # it may be in a zip archive
        passes = text_flow.passes_to(code, file) if is_given and not is_used else ()
        shown_at = next((line for path, line in passes if scope.writes_to_console(path)), None)
        if (flow := text_flow.read(code, file, is_given, is_used, self._kept, shown_at)) is None:
            return True
        self._kept = flow.kept
        return not all(map(scope.is_layout_pattern, flow.patterns)) or any(
            self._in_callee(scope, *call) for call in flow.calls
        )

    def _in_callee(self, scope: _Scope, path: text_flow.Path, is_used: bool) -> bool:
        package, name = _package_of(scope.function), path[-1]
        if path == ("print",):
            return self._in_sys_streams(("stdout",))
        if len(path) == 1:
            callee = scope.find(path)
            return callee is _UNKNOWN or self._in_call(callee, None, is_used, package)
        if (owner := scope.find(path[:-1])) is _UNKNOWN:
            return self._in_reach(scope) if name in _ENTRIES else is_used
        if name in ("write", "writelines") and hasattr(type(owner), "write"):
            return self.in_stream(owner)
        return self._in_method(owner, name, is_used and name not in _ENTRIES, package)

    def _in_reach(self, scope: _Scope) -> bool:
        """Any stream that the function may mean."""
        names = scope.function.__code__.co_names
        named = {name: scope.function.__globals__.get(name) for name in names}
        return self._in_sys_streams(
            tuple(one for one in names if one.strip("_") in _SYS_STREAMS)
        ) or any(map(self._in_held, (named, scope.outer, attributes_of(scope.owner))))
