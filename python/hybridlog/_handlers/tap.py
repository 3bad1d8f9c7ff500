"""Listens to what is written to a stream, for a short while."""

import io
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

Listener = Callable[[Any], None]

COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_LAYOUT = re.compile(r"[\s|\u2500-\u257f]+")


def bare(text: str) -> str:
    """Pretty printers colour a text, wrap it and draw boxes around it."""
    return _LAYOUT.sub("", COLOURS.sub("", text.encode(errors="backslashreplace").decode()))


class _Tap:
    """In the place of the stream's `write`."""

    _hybridlog_passes_on = True  # see stream_layers.cpp

    def __init__(self, write: Callable[[Any], object], listener: Listener) -> None:
        self.write = write
        self.listener: Listener | None = listener

    def __call__(self, data: Any) -> object:
        written = self.write(data)
        with suppress(Exception):
            if self.listener is not None:
                self.listener(data)
        return written


def listen(stream: Any, listener: Listener) -> Callable[[], None]:
    """Returns the function that ends it. Raises AttributeError if the stream takes no tap."""
    attributes = stream.__dict__
    tap = attributes["write"] = _Tap(stream.write, listener)

    def stop() -> None:
        # Threads stop in any order, so a tap that is not the outermost leaves with that one.
        tap.listener = None
        while isinstance(top := attributes.get("write"), _Tap) and top.listener is None:
            attributes.pop("write", None)
            if stream.write != top.write:  # another tap, or somebody else's patch
                attributes["write"] = top.write

    return stop


@contextmanager
def own_output(streams: Iterable[Any], texts: list[str]) -> Iterator[None]:
    """Collects what this thread writes to those that are plain files, below any wrapper."""
    thread, stops = threading.get_ident(), []

    def collect(text: str) -> None:
        if threading.get_ident() == thread:
            texts.append(text)

    try:
        for stream in {id(one): one for one in streams}.values():
            if type(stream) is io.TextIOWrapper:
                stops.append(listen(stream, collect))
        yield
    finally:
        for stop in stops:
            stop()
