"""Reads in a function's source what it does with the text or the record that it is given.

To hide something, code has to search a text, cut it or replace a part. To add to it, to divide it
into lines, to limit its size, to drop its repeats or to keep it for later hides nothing.
It looks at one function. output_masks.py follows the text into those that it calls.
"""

import ast
import dis
import functools
import linecache
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from types import CodeType
from typing import Any, NamedTuple

Path = tuple[str, ...]  # `self.file.write`; it begins with "" if that is no variable
Names = frozenset[str]
_Function = ast.FunctionDef | ast.Lambda

OWNERS = ("self", "cls")
# A record's attributes that tell nothing of what it says.
_NO_TEXT = frozenset(
    (
        *("name", "levelno", "levelname", "created", "msecs", "asctime", "pathname", "filename"),
        *("module", "lineno", "funcName", "process", "processName", "thread", "threadName", "rank"),
    )
)
_GIVING_NO_TEXT = frozenset(
    (
        *("len", "isinstance", "type", "bool", "hasattr", "write", "writelines"),
        *("startswith", "endswith", "isspace", "empty"),
    )
)
_ENTRIES = ("write", "emit")
_MESSAGE = ("msg", "message", "getMessage")
_KEEPING = frozenset(("add", "append", "appendleft", "extend", "put", "put_nowait"))
# These give all of the text back, unless they are the program's own.
_WHOLE = frozenset(
    (
        *("str", "repr", "bytes", "bytearray", "memoryview", "list", "tuple", "dict", "enumerate"),
        *("encode", "decode", "format", "join", "dumps", "copy", "splitlines"),
        *("pop", "popleft", "get", "get_nowait", "clear", "getvalue", "getattr"),
        *("getMessage", "formatException", "formatTime", "formatStack"),
        *("deepcopy", "style", "colored", "escape", "indent", "expandtabs", "ljust", "rjust"),
    )
)
# These hide nothing as long as they only look for the ends of lines.
_DIVIDING = frozenset(("split", "rsplit", "partition", "rpartition", "find", "rfind", "index"))
# Nor do these, which may also look for spaces and a terminal's codes.
_SEARCHING = _DIVIDING | {
    *("replace", "count", "startswith", "endswith", "removeprefix", "removesuffix"),
    *("strip", "lstrip", "rstrip"),
}
_LINE_ENDS = re.compile(r"[\r\n]*")
_LAYOUT = re.compile(r"(\x1b\[[0-9;?]*[a-zA-Z]?|[\x00- ])*")
_MOST_ROUNDS = 16  # of following the text through variables, which bounds the time
_LEAST_SIZE_LIMIT = 50  # a slice that keeps fewer characters is taken to hide the rest
# An `emit` that calls no others with the record shows nothing.
_LOOKING = _WHOLE | _SEARCHING | _GIVING_NO_TEXT | {"search", "match", "lower", "float", "int"}
_FILE_NAME = "hybridlog_reads_source"
_IGNORE = ("ignore", None, Warning, re.compile(_FILE_NAME), 0)


class Flow(NamedTuple):
    """What a function does with the text, if it hides nothing by itself."""

    calls: list[tuple[Path, bool]]  # that get the text, and whether their result is used
    patterns: list[Path | str]  # regular expressions that it replaces, or where they are
    kept: Names  # the attributes and outer variables in which it leaves the text


def _path(node: ast.AST) -> Path:
    if isinstance(node, ast.Attribute):
        return (*_path(node.value), node.attr)
    if isinstance(node, ast.Call) and _path(node.func) == ("super",):
        return ("self",)
    return (node.id if isinstance(node, ast.Name) else "",)


def _is_only(pattern: re.Pattern[str], node: ast.AST) -> bool:
    """Whether it is such a text, or nothing at all."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return all(_is_only(pattern, one) for one in node.elts)
    if not isinstance(node, ast.Constant):
        return _path(node)[-1] in ("linesep", "terminator")
    text = node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
    return not text or (isinstance(text, str) and bool(pattern.fullmatch(text)))


def _is_short(part: ast.Slice) -> bool:
    """A bound that is computed is a limit of size, or comes from a search that is judged itself."""
    bounds = [ast.unparse(one).lstrip("-") for one in (part.lower, part.upper) if one]
    is_small = any(one.isdigit() and 1 < int(one) < _LEAST_SIZE_LIMIT for one in bounds)
    return is_small or part.step is not None or ast.unparse(part) in (":0", ":1", "0:1")


class _Reader:
    def __init__(self, code: CodeType, function: _Function, kept: Names, line: int | None) -> None:
        self._code, self._function, self._shown_at = code, function, line
        self._nodes = list(ast.walk(function))
        # Where the text is: in local variables, and in attributes or outer variables.
        self._variables: set[str] = set()
        self._kept = set(kept)
        self._calls: list[tuple[Path, bool]] = []
        self._patterns: list[Path | str] = []

    def read(self, is_given: bool, is_used: bool) -> Flow | None:
        given = (one.arg for one in ast.walk(self._function.args) if isinstance(one, ast.arg))
        self._variables.update(set(given).difference(OWNERS) if is_given else ())
        for _ in range(_MOST_ROUNDS):
            count = len(self._kept) + len(self._variables)
            for node in self._nodes:
                self._spread(node)
            if count == len(self._kept) + len(self._variables):
                break
        else:
            return None
        is_emit = self._code.co_name == "emit"
        if is_emit and not self._kept and not any(map(self._shows, self._nodes)):
            return Flow([], [], frozenset())  # it only looks, as for a NaN
        dropped = {node.value for node in self._nodes if isinstance(node, ast.Expr)}
        returned = {node.value for node in self._nodes if isinstance(node, ast.Return)}
        if isinstance(self._function, ast.Lambda):
            returned.add(self._function.body)
        for node in self._nodes:
            if isinstance(node, ast.Call):
                is_read = node not in dropped and (is_used or node not in returned)
                if self._call_hides(node, is_read, node in dropped):
                    return None
            elif not self._is_after_showing(node) and self._hides(node):
                return None
        return Flow(self._calls, self._patterns, frozenset(self._kept))

    def _is_after_showing(self, node: ast.AST) -> bool:
        """A tee may choose which lines its own copy gets. It masks only if it replaces a part."""
        return self._shown_at is not None and getattr(node, "lineno", 0) > self._shown_at

    def _has_text(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(name):
                return name in self._variables or name in self._kept
            case ast.Attribute(owner, name):
                return name in self._kept or (name not in _NO_TEXT and self._has_text(owner))
            case ast.Call(function) if _path(function)[-1] in _GIVING_NO_TEXT:
                return False
            case ast.Call(function) if _path(function)[-1] in ("getvalue", "read"):
                return True  # of a buffer that it has written to
            case ast.Compare():
                return False
        return any(map(self._has_text, ast.iter_child_nodes(node)))

    def _spread(self, node: ast.AST) -> None:
        """Notes where an assignment, a loop or a call such as append() puts the text."""
        match node:
            case ast.Assign(targets, value):
                pass
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                targets, value = [node.target], node.value
            case ast.For(target, value) | ast.comprehension(target, value):
                targets = [target]
            case ast.Call(ast.Attribute(target, name), [value, *_]) if name in _KEEPING:
                targets = [target]
            case _:
                return
        waiting = list(targets) if self._has_text(value) else []
        for one in waiting:
            if isinstance(one, ast.Tuple | ast.List):
                waiting += one.elts
            elif isinstance(one, ast.Starred | ast.Subscript):
                waiting.append(one.value)
            else:
                is_local = isinstance(one, ast.Name) and one.id in self._code.co_varnames
                (self._variables if is_local else self._kept).add(_path(one)[-1])

    def _shows(self, node: ast.AST) -> bool:
        """Whether it may print, send the text on, or change the record for other handlers."""
        match node:
            case ast.Call(function, arguments, keywords):
                name = _path(function)[-1]
                is_given = any(map(self._has_text, (function, *arguments, *keywords)))
                return name in ("write", "print") or (is_given and name not in _LOOKING)
            case ast.Attribute(owner, _, ast.Store()) | ast.Subscript(owner, _, ast.Store()):
                return self._has_text(owner)
        return False

    def _hides(self, node: ast.AST) -> bool:
        match node:
            case ast.Compare(left, _, [ast.Attribute(_, name)]) if (
                name in self._kept and self._code.co_name in _ENTRIES and self._has_text(left)
            ):
                return False  # with earlier lines. In another function it may be a kept secret
            case ast.Compare(left, _, others):
                sides = [one for one in (left, *others) if not _is_only(_LAYOUT, one)]
                return len(sides) > 1 and any(map(self._has_text, sides))
            case ast.Subscript(value, ast.Slice() as part, ast.Load()):
                return self._has_text(value) and _is_short(part)
            case ast.Attribute(owner, name, ast.Store() | ast.Del()):
                return name not in _NO_TEXT and self._has_text(owner) and not self._restates(node)
            case ast.Subscript(ast.Attribute(owner, "__dict__"), _, ast.Store() | ast.Del()):
                return self._has_text(owner)
            case ast.Match(subject):
                return self._has_text(subject)
        return False

    def _assigned_to(self, target: ast.AST) -> list[ast.expr]:
        assignments = (one for one in self._nodes if isinstance(one, ast.Assign))
        return [one.value for one in assignments if _path(target) in map(_path, one.targets)]

    def _restates(self, target: ast.Attribute) -> bool:
        """As in `record.msg = RED + record.msg`, or `record.args = ()` after getMessage()."""
        values = self._assigned_to(target)
        if target.attr == "args":
            is_formatted = any(_path(one)[-1] == "getMessage" for one in self._nodes)
            return is_formatted and bool(values) and all(_is_only(_LAYOUT, one) for one in values)
        if target.attr not in _MESSAGE or not values:
            return False
        return all(
            not isinstance(value, ast.IfExp)
            and any(_path(one)[-1] in _MESSAGE for one in ast.walk(value))
            for value in values
        )

    def _patterns_in(self, node: ast.expr) -> list[Path | str]:
        match node:
            case ast.Constant(text):
                return [str(text)]
            case ast.Call(function, [ast.Constant(text), *_]) if _path(function)[-1] == "compile":
                return [str(text)]
            case ast.Name() if values := self._assigned_to(node):
                if not any(isinstance(one, ast.Name) for one in values):
                    return [pattern for one in values for pattern in self._patterns_in(one)]
        return [_path(node)]

    def _call_hides(self, call: ast.Call, is_used: bool, is_dropped: bool) -> bool:
        """False also if only the callee, or a pattern, can tell. That is noted for the Flow."""
        path = _path(call.func)
        name, first = path[-1], call.args[0] if call.args else None
        is_of_text = isinstance(call.func, ast.Attribute) and self._has_text(call.func.value)
        if not (is_of_text or any(map(self._has_text, (*call.args, *call.keywords)))):
            return False
        is_callback = len(path) == 1 and is_dropped
        is_choice = name in _SEARCHING or name in ("lower", "upper", "search", "match")
        if self._is_after_showing(call) and name != "replace" and (is_choice or is_callback):
            return False
        if name in _SEARCHING and is_of_text:
            harmless = _LINE_ENDS if name in _DIVIDING else _LAYOUT
            return not (_is_only(harmless, first) if first else name.endswith("strip"))
        if name in ("setattr", "delattr") or path[-2:] == ("__dict__", "update"):
            return True
        if path in (("re", "sub"), ("re", "split")) and first:
            self._patterns += self._patterns_in(first)
        elif name == "sub" and isinstance(call.func, ast.Attribute):
            self._patterns += self._patterns_in(call.func.value)
        elif path == ("print",):
            files = [_path(one.value) for one in call.keywords if one.arg == "file"]
            self._calls.append(((*files[0], "write") if files else path, False))
        else:
            self._calls.append((path, is_used and name not in _WHOLE | _GIVING_NO_TEXT))
        return False


@functools.lru_cache(maxsize=1)
def _parse(source: str) -> ast.Module:
    """Python has warned of this source once already. The filter matches nobody else's warning, and
    filterwarnings() would make Python forget which ones it has shown."""
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()  # since 3.14
    filters.insert(0, _IGNORE)
    try:
        return ast.parse(source, _FILE_NAME)
    finally:
        with suppress(ValueError):  # another thread has reset them
            filters.remove(_IGNORE)


@functools.lru_cache(maxsize=256)
def _definitions(code: CodeType, filename: str) -> list[_Function]:
    """Lambdas may share a line. Empty if the source is missing, or has been edited since."""
    if os.path.exists(filename) and not os.path.isfile(filename):
        return []  # to read a pipe could take for ever
    try:
        nodes = ast.walk(_parse("".join(linecache.getlines(filename))))
    except (SyntaxError, ValueError):
        return []
    found = [
        node
        for node in nodes
        if isinstance(node, _Function)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    text = "".join(map(ast.unparse, found))
    return found if all(name.rpartition("__")[2] in text for name in code.co_names) else []


def _sure_calls(body: list[ast.stmt]) -> Iterator[ast.Call]:
    """Those that are in no branch and no loop."""
    for statement in body:
        match statement:
            case ast.With(body=inner) | ast.Try(body=inner):
                yield from _sure_calls(inner)
            case ast.Expr(value) | ast.Assign(_, value) | ast.Return(value):
                if isinstance(value, ast.Call):
                    yield value


@functools.lru_cache(maxsize=256)
def passes_to(code: CodeType, filename: str) -> list[tuple[Path, int]]:
    """What the function always calls with its last argument alone, and on which line."""
    given = code.co_varnames[: code.co_argcount][-1:]
    return [
        (_path(call.func), call.end_lineno or call.lineno)
        for function in _definitions(code, filename)
        if isinstance(function, ast.FunctionDef)
        for call in _sure_calls(function.body)
        if [*map(_path, call.args)] == [given]
    ]


def _only_writes(code: CodeType) -> bool:
    """For a function with no source: it calls nothing else, and compares and cuts nothing."""
    calls = 0
    for step in dis.get_instructions(code):
        if re.search("COMPARE|CONTAINS|BINARY|SLICE|MATCH|MAKE_FUNCTION|STORE_ATTR", step.opname):
            return False
        calls += step.opname.startswith("CALL")
        is_name = step.opname.startswith("LOAD") and step.opname != "LOAD_CONST"
        calls -= is_name and step.argval in ("write", "flush", "len")
    return calls == 0


@functools.lru_cache(maxsize=256)
def read(
    code: CodeType, file: str, is_given: bool, is_used: bool, kept: Names, shown_at: int | None
) -> Flow | None:
    """None if the function may hide something by itself. It has the text in `kept`, and in its
    arguments if `is_given`. With `is_used`, its caller goes on with its result. By the line
    `shown_at` the console has had the text. Code objects of different files can be equal."""
    if not (functions := _definitions(code, file)):
        return Flow([(("", "write"), False)], [], kept) if _only_writes(code) else None
    flows = [_Reader(code, one, kept, shown_at).read(is_given, is_used) for one in functions]
    if None in flows:
        return None
    calls, patterns, left = zip(*filter(None, flows), strict=True)
    return Flow([*chain(*calls)], [*chain(*patterns)], kept.union(*left))
