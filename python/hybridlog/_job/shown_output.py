"""Finds out what a program shows of an exception, when its own hook or stream may mask it."""

import io
import json
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_MOST_CHARACTERS = 4_000_000
_RECENT_BYTES = 1 << 16
# Pretty printers colour a text, wrap it and draw boxes around it.
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|[\s|\u2500-\u257f]+")


def _bare(text: str) -> str:
    return _DECORATION.sub("", text.encode(errors="backslashreplace").decode())


def bare_lines(text: str) -> list[str]:
    """Less those that only point at a part of another, which printers draw in different ways."""
    return [line for line in map(_bare, text.splitlines()) if line.strip("^~+-")]


def is_plain(stream: object) -> bool:
    """Whether what is written to it comes out as it is."""
    return stream is None or (type(stream) is io.TextIOWrapper and "write" not in vars(stream))


class _Tap:
    """In the place of `write` on the bytes under a stream, below any wrapper that masks."""

    def __init__(self, buffer: Any, encoding: str) -> None:
        self.outputs: list[ShownOutput] = []
        self._buffer = buffer
        self._encoding = encoding
        self._write = buffer.write

    def __call__(self, data: bytes) -> object:
        written = self._write(data)
        with suppress(Exception):
            for output in tuple(self.outputs):
                output.add(str(data, self._encoding, "replace"))
        return written

    def remove(self, output: "ShownOutput") -> None:
        self.outputs.remove(output)
        if not self.outputs and vars(self._buffer).get("write") is self:
            del self._buffer.write
            if self._buffer.write != self._write:  # somebody else's patch
                self._buffer.write = self._write


class ShownOutput:
    """What reaches stdout and stderr from now until `close()`, and the last JSON lines at `path`.

    `grown` is called after each write of this thread.
    """

    def __init__(self, path: str, grown: Callable[[], None]) -> None:
        self._text = ""
        self._grown = grown
        self._thread = threading.get_ident()
        self._path, self._offset = path, 0
        with suppress(OSError):
            self._offset = max(os.path.getsize(path) - _RECENT_BYTES, 0)
        self._taps: list[_Tap] = []
        streams: tuple[Any, ...] = (sys.stderr, sys.stdout, sys.__stderr__, sys.__stdout__)
        for stream in streams:
            with suppress(AttributeError, TypeError):
                self._listen_to(stream.buffer, stream.encoding)

    def _listen_to(self, buffer: Any, encoding: str) -> None:
        tap = vars(buffer).get("write")
        if not isinstance(tap, _Tap):
            tap = buffer.write = _Tap(buffer, encoding)
        if tap not in self._taps:
            tap.outputs.append(self)
            self._taps.append(tap)

    def add(self, text: str) -> None:
        if len(self._text) < _MOST_CHARACTERS:
            self._text += _bare(text)
            if threading.get_ident() == self._thread:
                self._grown()

    def has(self, bare_line: str) -> bool:
        return bare_line in self._text

    def catch_up(self) -> None:
        """Takes in what waits in stdout's buffer, and what the program has logged."""
        with suppress(Exception):
            sys.stdout.flush()
        with suppress(OSError), open(self._path, "rb") as file:
            file.seek(self._offset)
            for line in file.read(_MOST_CHARACTERS).splitlines():
                with suppress(ValueError, KeyError, TypeError):
                    record = json.loads(line)
                    self._text += _bare(record["message"] + record.get("exception", ""))

    def close(self) -> None:
        while self._taps:
            self._taps.pop().remove(self)
