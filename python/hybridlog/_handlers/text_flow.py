"""Reads in a function's source what it does with the text or the record that it is given.

To hide something, code has to search a text, cut it or replace a part. To add to it, to divide it
into lines or to keep it for later hides nothing.
"""

import ast
import functools
import linecache
import re
from types import CodeType
from typing import NamedTuple

Path = tuple[str, ...]  # `self.file.write`; it begins with "" if that is no variable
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
_KEEPING = frozenset(("append", "appendleft", "extend", "put", "put_nowait"))
# These give all of the text back, unless they are the program's own.
_WHOLE = frozenset(
    (
        *("str", "repr", "bytes", "bytearray", "memoryview", "list", "tuple", "dict", "enumerate"),
        *("encode", "decode", "format", "join", "dumps", "copy", "splitlines"),
        *("pop", "popleft", "get", "get_nowait", "clear", "getvalue", "getattr"),
        *("getMessage", "formatException", "formatTime", "formatStack"),
    )
)
# These hide nothing as long as they only look for the ends of lines.
_SEARCHING = frozenset(
    (
        *("replace", "split", "rsplit", "partition", "rpartition", "find", "rfind", "index"),
        *("count", "startswith", "endswith", "removesuffix", "strip", "lstrip", "rstrip"),
    )
)
_LOOKING = _WHOLE | _SEARCHING | _GIVING_NO_TEXT | {"search", "match", "lower", "float", "int"}
_ESCAPE = re.compile(r"""(\\[\n\\'"abfnrtvxNuU0-3])|\\""")


class Call(NamedTuple):
    """One that is given the text."""

    path: Path
    is_used: bool  # its result, which may be the text with something hidden
    is_returned: bool


class Flow(NamedTuple):
    calls: tuple[Call, ...]
    patterns: tuple[Path | str, ...]  # regular expressions that it replaces, or where they are
    kept: frozenset[str]  # the attributes and outer variables in which it leaves the text


class _HidesError(Exception):
    pass


def _path(node: ast.AST) -> Path:
    if isinstance(node, ast.Attribute):
        return (*_path(node.value), node.attr)
    if isinstance(node, ast.Call) and _path(node.func) == ("super",):
        return ("self",)
    return (node.id if isinstance(node, ast.Name) else "",)


def _is_line_end(node: ast.AST) -> bool:
    """Or nothing at all."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return all(map(_is_line_end, node.elts))
    if not isinstance(node, ast.Constant):
        return False
    text = node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
    return not text or (isinstance(text, str) and not text.strip("\r\n"))


class _Reader:
    def __init__(self, function: _Function, is_given: bool, kept: frozenset[str]) -> None:
        self._function, self._kept = function, set(kept)
        self._calls: list[Call] = []
        self._patterns: list[Path | str] = []
        self._nodes = list(ast.walk(function))
        given = [one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg)]
        self._variables = set(given).difference(OWNERS) if is_given else set()

    def read(self, code: CodeType) -> Flow:
        count = -1
        while count != (count := len(self._kept) + len(self._variables)):
            for node in self._nodes:
                self._spread(node, code)
        if code.co_name == "emit" and not self._kept and not any(map(self._shows, self._nodes)):
            return Flow((), (), frozenset())  # it only looks, as for a NaN
        unused = {node.value for node in self._nodes if isinstance(node, ast.Expr)}
        returned = {node.value for node in self._nodes if isinstance(node, ast.Return)}
        if isinstance(self._function, ast.Lambda):
            returned.add(self._function.body)
        for node in self._nodes:
            if isinstance(node, ast.Call):
                self._check_call(node, node not in unused | returned, node in returned)
            elif self._hides(node):
                raise _HidesError
        return Flow(tuple(self._calls), tuple(self._patterns), frozenset(self._kept))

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

    def _spread(self, node: ast.AST, code: CodeType) -> None:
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
                is_local = isinstance(one, ast.Name) and one.id in code.co_varnames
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
            case ast.Compare(left, _, others):
                sides = [one for one in (left, *others) if not _is_line_end(one)]
                return len(sides) > 1 and any(map(self._has_text, sides))
            case ast.Subscript(value, ast.Slice() as part, ast.Load()) if self._has_text(value):
                # An index that comes from the text is that of a line's end.
                return ast.unparse(part) not in (":", ":-1", "-1:") and not self._has_text(part)
            case ast.Attribute(owner, name, ast.Store() | ast.Del()):
                return name not in _NO_TEXT and self._has_text(owner)
            case ast.Subscript(ast.Attribute(owner, "__dict__"), _, ast.Store() | ast.Del()):
                return self._has_text(owner)
            case ast.Match(subject):
                return self._has_text(subject)
        return False

    def _check_call(self, call: ast.Call, is_used: bool, is_returned: bool) -> None:
        path = _path(call.func)
        name, first = path[-1], call.args[0] if call.args else None
        is_of_text = isinstance(call.func, ast.Attribute) and self._has_text(call.func.value)
        if not (is_of_text or any(map(self._has_text, (*call.args, *call.keywords)))):
            return
        if name in _SEARCHING and is_of_text:
            if not (_is_line_end(first) if first else name.endswith("strip")):
                raise _HidesError
        elif name == "sub" and path != ("re", "sub"):
            self._patterns.append(path[:-1])
        elif name == "sub" and first:
            is_literal = isinstance(first, ast.Constant)
            self._patterns.append(ast.unparse(first) if is_literal else _path(first))
        elif name in ("setattr", "delattr") or path[-2:] == ("__dict__", "update"):
            raise _HidesError
        elif path == ("print",):
            files = [_path(one.value) for one in call.keywords if one.arg == "file"]
            self._calls.append(Call((*files[0], "write") if files else path, False, False))
        elif name in _WHOLE or name in _GIVING_NO_TEXT:
            self._calls.append(Call(path, False, False))
        else:
            self._calls.append(Call(path, is_used, is_returned))


@functools.lru_cache(maxsize=1)
def _parse(source: str) -> ast.Module:
    # Python would warn of an unknown escape sequence a second time.
    return ast.parse(_ESCAPE.sub(lambda found: found[1] or r"\\", source))


@functools.lru_cache(maxsize=256)
def _definitions(code: CodeType, filename: str) -> list[_Function]:
    """Lambdas may share a line. Empty if the source is missing, or has been edited since."""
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


@functools.lru_cache(maxsize=256)
def read(code: CodeType, filename: str, is_given: bool, kept: frozenset[str]) -> Flow | None:
    """None if the function may hide something by itself. It has the text in `kept`, and in its
    arguments if `is_given`. Code objects of different files can be equal."""
    try:
        flows = [_Reader(one, is_given, kept).read(code) for one in _definitions(code, filename)]
    except _HidesError:
        return None
    if not flows:
        return None
    calls, patterns, left = zip(*flows, strict=True)
    return Flow(sum(calls, ()), sum(patterns, ()), kept.union(*left))
