"""Runs a script or a module in this process, so that it cannot tell that from `python`."""

import builtins
import functools
import io
import os
import runpy
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import machinery
from types import CodeType, ModuleType, TracebackType
from typing import Any

from hybridlog._evidence import exceptions, exit_status
from hybridlog._runner import prints

# What the interpreter itself calls for -m. The public functions would take `__main__` away again
# before the program's threads and exit functions have run.
_run_module_as_main: Callable[..., object] = vars(runpy)["_run_module_as_main"]


def _new_main() -> dict[str, Any]:
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __loader__=machinery.BuiltinImporter)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    sys.modules["__main__"] = main
    return vars(main)


def _put_first_on_path(folder: str, *, always: bool = False) -> None:
    """In the place of the folder that the interpreter has put there for us."""
    has_ours = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
    if has_ours or always:
        sys.path[: int(has_ours)] = [folder]


def _holds_modules(path: str) -> bool:
    """A folder, or a zip file."""
    for hook in sys.path_hooks:
        with suppress(ImportError):
            return hook(path) is not None
    return False


def _compile_script(path: str, main: dict[str, Any]) -> CodeType:
    try:
        with io.open_code(path) as file:
            source = file.read()
    except OSError as error:
        cause = f"[Errno {error.errno}] {error.strerror}"
        print(f"{sys.orig_argv[0]}: can't open file {path!r}: {cause}", file=sys.stderr)
        sys.exit(2)
    main.update(__file__=path, __cached__=None)
    if path.endswith(".pyc"):
        main["__loader__"] = machinery.SourcelessFileLoader("__main__", path)
        code: CodeType = main["__loader__"].get_code("__main__")
        return code
    main["__loader__"] = machinery.SourceFileLoader("__main__", path)
    return compile(source, path, "exec", dont_inherit=True)


def _start(program: list[str]) -> None:
    main, (first, *arguments) = _new_main(), program
    if first.startswith("-m"):
        name = first[2:] or arguments.pop(0)
        sys.argv = ["-m", *arguments]
        _put_first_on_path(os.getcwd())
        _run_module_as_main(name)
        return
    sys.argv = program
    path = os.path.join(os.getcwd(), "" if first == "." else first).rstrip(os.sep)
    if first == "-":
        _put_first_on_path("")
        main.update(__file__="<stdin>", __cached__=None)
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), main)
    elif _holds_modules(path):
        _put_first_on_path(path, always=True)
        _run_module_as_main("__main__", False)
    else:
        _put_first_on_path(os.path.dirname(os.path.realpath(path)))
        exec(_compile_script(path, main), main)


def _report(
    hook: Callable[..., object],
    trace: TracebackType | None,
    kind: type[BaseException],
    error: BaseException,
    _with_our_frames: object,
) -> None:
    sys.excepthook = hook
    sys.last_traceback = error.__traceback__ = trace
    prints.showing.append(None)
    try:
        hook(kind, error, trace)
    finally:
        prints.showing.pop()


def run(program: list[str]) -> None:
    """`program` is what would follow `python`. The interpreter gets whatever ends it, since only
    that can end a process as Ctrl-C does."""
    try:
        _start(program)
    except SystemExit as leaving:
        exceptions.write_raised_exit(leaving)
        raise
    except BaseException as error:
        trace = error.__traceback__
        while trace is not None and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        exceptions.write_uncaught(error.with_traceback(trace))
        sys.excepthook = functools.partial(_report, sys.excepthook, trace)
        raise
    exit_status.note(0)
