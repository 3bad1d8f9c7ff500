"""Finds out what comes out of streams for one thread, below any code that may mask it."""

import functools
import io
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from hybridlog import _native
from hybridlog._bridge.streams import attributes_of, has_code_below, items_of, may_mask
from hybridlog._handlers import tap

_WITHHELD = "[withheld: code of the program's below the stream may mask this line]"


def _is_text_file(stream: object) -> bool:
    return issubclass(type(stream), io.TextIOWrapper)


def _is_console(stream: Any) -> bool:
    """Other files may get a copy from before the mask, or compressed bytes."""
    try:
        layer = getattr(stream, "buffer", stream)
        layer = getattr(layer, "raw", layer)
        # By the class, since capture_output() overrides fileno().
        number = io.FileIO.fileno(layer) if isinstance(layer, io.FileIO) else layer.fileno()
        return number in (1, 2) or any(os.path.sameopenfile(number, one) for one in (1, 2))
    except Exception:
        return stream is sys.stdout or stream is sys.stderr


def _with_those_held(streams: Iterable[Any]) -> list[Any]:
    """The streams, their layers, and whatever else they have that can be written to."""
    found = {id(one): one for one in streams}
    waiting = list(found.values())
    for one in waiting:
        held = list(attributes_of(one).values())
        if _is_text_file(one):
            held.append(one.buffer)
        elif issubclass(type(one), io.BufferedWriter | io.BufferedRandom):
            held.append(one.raw)
        for value in held:
            for item in items_of(value):
                if id(item) not in found and hasattr(type(item), "write"):
                    waiting.append(found.setdefault(id(item), item))
    return waiting


def _listen(stream: Any, thread: int | None, add: Callable[[Any], None]) -> Callable[[], None]:
    """To that thread, or to all."""
    return tap.listen(
        stream, lambda data: add(data) if thread in (None, threading.get_ident()) else None
    )


def _flush(stream: Any) -> None:
    with suppress(Exception):  # the handler's own flush will report it
        stream.flush()


@contextmanager
def _bytes_of(
    stream: Any, layers: Iterable[Any], texts: list[str], thread: int | None
) -> Iterator[None]:
    """Unless `texts` grows meanwhile, adds the bytes of the first plain layer to get any."""
    _flush(stream)  # earlier prints
    count, stops, passed = len(texts), [], []
    try:
        for layer in filter(_is_console, filter(_native.plain_file_under, layers)):
            passed.append(data := bytearray())
            stops.append(_listen(layer, thread, data.extend))
        yield
        _flush(stream)
    finally:
        for stop in stops:
            stop()
        if len(texts) == count and any(passed):
            texts.append(next(filter(None, passed)).decode(stream.encoding, "replace"))


def _write_past_mask(
    stream: Any, texts: list[str], thread: int, write: Callable[[Any], object], text: Any
) -> object:
    if threading.get_ident() != thread:
        return write(text)
    count, layers = len(texts), _with_those_held((stream, sys.__stdout__, sys.__stderr__))
    with _bytes_of(stream, layers, texts, None):  # any thread's flush may carry the text
        written = write(text)
    if len(texts) == count and text and has_code_below(stream) and _is_console(stream):
        texts.append(_WITHHELD)
    return written


@contextmanager
def own_output(streams: list[Any], texts: list[str]) -> Iterator[None]:
    """Collects what this thread's writes to these, stdout and stderr come to."""
    thread, stderr = threading.get_ident(), sys.__stderr__
    wrappers = [one for one in streams if may_mask(one)]
    held = [*filter(_is_text_file, _with_those_held(wrappers))]
    inner = [*filter(_is_console, held)] or held
    files = filter(_is_text_file, (*streams, *inner, sys.__stdout__, stderr))
    with ExitStack() as taps:
        taps.callback(_native.follow_patches)  # until then, the core takes a tap for a patch
        for file in {id(one): one for one in files}.values():
            if may_mask(file):
                through = functools.partial(_write_past_mask, file, texts, thread)
                taps.callback(tap.intercept(file, through))
            else:
                taps.callback(_listen(file, thread, texts.append))
        # A wrapper may write bytes, or have kept the stream's `write`.
        if stderr and _native.is_plain_stream(stderr) and not all(map(_is_text_file, wrappers)):
            taps.enter_context(_bytes_of(stderr, [stderr.buffer], texts, thread))
        yield
