"""Finds out what a program shows of an exception, when its own hook or stream may mask it."""

import functools
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hybridlog import _native
from hybridlog._bridge.streams import plain_file_of
from hybridlog._handlers import tap
from hybridlog._handlers.tap import bare

_MOST_CHARACTERS = 4_000_000
_RECENT_BYTES = 1 << 16


def bare_lines(text: str) -> list[str]:
    """Less those that only point at a part of another, which printers draw in different ways."""
    return [line for line in map(bare, text.splitlines()) if line.strip("^~+-")]


def is_plain(stream: object) -> bool:
    """Whether what is written to it comes out as it is."""
    return stream is None or plain_file_of(stream) is not None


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
        streams: tuple[Any, ...] = (sys.stderr, sys.stdout, sys.__stderr__, sys.__stdout__)
        self._stops: dict[int, Callable[[], None]] = {}
        for stream in streams:
            # Only where the bytes have passed all that may mask them.
            with suppress(AttributeError):
                if id(stream.buffer) not in self._stops and _native.plain_file_under(stream.buffer):
                    add = functools.partial(self._add, stream.encoding)
                    self._stops[id(stream.buffer)] = tap.listen(stream.buffer, add)

    def _add(self, encoding: str, data: bytes) -> None:
        if len(self._text) < _MOST_CHARACTERS:
            self._text += bare(str(data, encoding, "replace"))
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
                    self._text += bare(record["message"] + record.get("exception", ""))

    def close(self) -> None:
        while self._stops:
            self._stops.popitem()[1]()
