"""A frame of a stack, C++ or Python, and which frame is the user's own."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from hybridlog._runs.stacks import owners
from hybridlog._runs.stacks.owners import Owner, owner_of_library, owner_of_source

# torch puts `[rank1]:` before each line, and an exception group a bar.
_TRACEBACK_FRAME = re.compile(
    r'^(?:\[rank\d+\]:)?[ |]+File "(.{1,4096}?)", line (\d{1,9})(?:, in (.{1,1000}?))?\r?$',
    re.MULTILINE,
)


class Library(NamedTuple):
    """As a process had loaded it."""

    path: str
    build_id: str | None
    size: int | None
    modified: int | None


Address = tuple[Library | None, int]


class Frame(NamedTuple):
    """A native frame has a `library` or an `offset`, and a `file` only with debug information."""

    file: str | None
    line: int | None
    function: str | None
    library: str | None = None
    offset: int | None = None

    @property
    def is_native(self) -> bool:
        return self.library is not None or self.offset is not None


def traceback_frames(text: str) -> list[Frame]:
    """The frames in the text of one traceback, innermost first."""
    found = _TRACEBACK_FRAME.findall(text)
    return [Frame(file, int(line), function or None) for file, line, function in reversed(found)]


def owner_of(frame: Frame) -> Owner:
    if frame.library is not None and (owner := owner_of_library(frame.library)) != Owner.USER:
        return owner
    if frame.file is not None:
        return owner_of_source(frame.file)
    return (
        Owner.PLATFORM if frame.library is None else owners.owner_of_function(frame.function or "")
    )


def is_users(frame: Frame) -> bool:
    return owner_of(frame) == Owner.USER


def users_functions(frames: Iterable[Frame]) -> list[tuple[str | None, str | None]]:
    return [(frame.file, frame.function) for frame in frames if is_users(frame)]


def user_frame(frames: Iterable[Frame]) -> Frame | None:
    """The innermost frame of the user's own code; with none, that of a well-known package."""
    frame = min(frames, key=owner_of, default=None)
    return None if frame is None or owner_of(frame) == Owner.PLATFORM else frame


def outline(frames: Iterable[Frame]) -> list[Frame]:
    """The user's own frames and those that they call, less decorators and the interpreter."""
    plain = [frame for frame in frames if frame.function != "wrapper" or is_users(frame)]
    return [
        frame
        for frame, caller in zip_longest(plain, plain[1:])
        if is_users(frame) or (caller and is_users(caller) and caller.is_native == frame.is_native)
    ]
