"""Keeps Python's own streams on the terminal while descriptors 1 and 2 are captured."""

import functools
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hybridlog import _native

_DIVERTED_METHODS = ("write", "isatty", "fileno")

# Whoever asked for a fileno(), as faulthandler does, may write to that number for ever. So such a
# duplicate stays open, and the next capture uses it again.
_handed_out: dict[int, "_Duplicate"] = {}


def _streams() -> Iterator[object]:
    yield from (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    for reference in vars(logging)["_handlerList"][:]:
        if isinstance(handler := reference(), logging.StreamHandler):
            yield getattr(handler, "stream", None)


def _file_under(stream: object) -> io.FileIO | None:
    with suppress(Exception):  # it may be anything, and closed or detached
        buffer = getattr(stream, "buffer", stream)
        file = getattr(buffer, "raw", buffer)
        if type(file) is io.FileIO and file.writable():
            return file
    return None


class _Duplicate:
    """The program may close it, and its number then be another file's."""

    def __init__(self, number: int) -> None:
        self.file = io.FileIO(_native.duplicate_high(number), "w", closefd=False)
        self.status = os.fstat(self.file.fileno())

    def is_ours(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.file.fileno()), self.status)
        except OSError:
            return False

    def point_at(self, number: int) -> None:
        os.dup2(number, self.file.fileno(), inheritable=False)
        self.status = os.fstat(number)

    def __del__(self) -> None:
        # Not when the capture ends, since another thread may be in the middle of a write.
        if "status" in vars(self) and not sys.is_finalizing() and self.is_ours():
            os.close(self.file.fileno())


class _DivertedWrite(functools.partial[int | None]):
    """In the place of a file's `write`."""

    _hybridlog_passes_on = True  # see stream_layers.cpp
    write: object  # the file's own


class Terminal:
    """A duplicate of what descriptor 1 or 2 is before the capture. OSError if it is closed."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._diverted: list[io.FileIO] = []
        if number in _handed_out and _handed_out[number].is_ours():
            self._duplicate = _handed_out[number]
            self._duplicate.point_at(number)
        else:
            self._duplicate = _Duplicate(number)

    @property
    def descriptor(self) -> int:
        return self._duplicate.file.fileno()

    def divert_known_streams(self) -> None:
        for stream in _streams():
            self.divert(stream)

    def divert(self, stream: Any) -> None:
        """If the stream writes to the descriptor, or to its pipe, makes it write here instead.

        The stream stays the same object, since handlers and progress bars hold on to it.
        """
        file = _file_under(stream)
        if file is None or "write" in vars(file):
            return
        with suppress(OSError, ValueError, RuntimeError):
            if file.fileno() == self._number or self._is_pipe(file.fileno()):
                write = _DivertedWrite(self._write, file)
                write.write = file.write
                methods = write, self._duplicate.file.isatty, self._hand_out
                vars(file).update(zip(_DIVERTED_METHODS, methods, strict=True))
                self._diverted.append(file)
                stream.flush()  # waits for a write that another thread has begun

    def restore(self) -> None:
        for file in self._diverted:
            for name in _DIVERTED_METHODS:
                vars(file).pop(name, None)
        self._diverted.clear()

    def _is_pipe(self, descriptor: int) -> bool:
        """As it is for /dev/stderr, if that was opened during the capture."""
        same = os.path.sameopenfile
        return same(descriptor, self._number) and not same(descriptor, self.descriptor)

    def _write(self, diverted: io.FileIO, data: Any) -> int | None:
        return io.FileIO.write(
            self._duplicate.file if self._duplicate.is_ours() else diverted, data
        )

    def _hand_out(self) -> int:
        if not self._duplicate.is_ours():
            return self._number
        _handed_out[self._number] = self._duplicate
        return self.descriptor
