"""Runs the ranks that the program starts itself, as Lightning does, under `hybridlog run` too.

Such a child is this Python, running this program again, with another rank in its environment.
"""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from hybridlog._bridge.patch import when_imported, wrap

_RANK_VARIABLES = ("RANK", "LOCAL_RANK")
_FLAGS_WITH_A_VALUE = ("-W", "-X")


def _is_another_rank(environment: Mapping[Any, Any] | None) -> bool:
    if environment is None or environment.get("WORLD_SIZE") == "1":
        return False
    return any(environment.get(name) not in (None, os.getenv(name)) for name in _RANK_VARIABLES)


def _is_same_python(name: str) -> bool:
    from shutil import which

    # Not through links, since a virtual environment's leads to a Python that may lack hybridlog.
    path = which(name) or name
    folders = map(os.path.dirname, (os.path.abspath(path), sys.executable))
    return os.path.samefile(path, sys.executable) and os.path.samefile(*folders)


def _program_at(words: list[str]) -> int:
    """Where the flags of Python's own end."""
    at = 1
    while words[at].startswith("-") and not words[at].startswith(("-m", "-c")):
        at += 2 if words[at] in _FLAGS_WITH_A_VALUE else 1
    return at


def _is_this_program(words: list[str], folder: str) -> bool:
    main = sys.modules["__main__"]
    if words[0].startswith("-m"):
        name = main.__spec__.name if main.__spec__ else None
        module = words[0][2:] or words[1]
        return name in (module, f"{module}.__main__")
    return os.path.samefile(os.path.join(folder, words[0]), main.__file__ or "")


def _under_runner(command: Any, options: Sequence[str], keywords: dict[str, Any]) -> Any:
    """The command as it is, unless it starts a rank."""
    is_plain = isinstance(command, list | tuple) and not keywords.get("shell")
    # What is wrong with it is for Popen to say.
    with suppress(AttributeError, LookupError, OSError, TypeError, ValueError):
        if is_plain and not keywords.get("executable") and _is_another_rank(keywords.get("env")):
            words = [*map(os.fsdecode, command)]
            at, folder = _program_at(words), os.fsdecode(keywords.get("cwd") or "")
            if _is_same_python(words[0]) and _is_this_program(words[at:], folder):
                return [*words[:at], "-m", "hybridlog", "run", *options, *words[at:]]
    return command


def follow(options: Sequence[str]) -> None:
    """`options` are those of `hybridlog run` that the ranks get."""

    def start(initialise: Callable[..., None], child: Any, /, *args: Any, **keywords: Any) -> None:
        command = args[0] if args else keywords.get("args")
        if (ours := _under_runner(command, options, keywords)) is command:
            return initialise(child, *args, **keywords)
        keywords.pop("args", None)
        initialise(child, ours, *args[1:], **keywords)
        child.args = command

    when_imported("subprocess", lambda module: wrap(module.Popen, "__init__", start))
