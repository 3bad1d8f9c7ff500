"""Tells a stream that is no more than a descriptor from one that only Python can write."""

from __future__ import annotations

import codecs
import io
from contextlib import suppress
from types import BuiltinMethodType

from hybridlog import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def has_builtin_write(stream: Any) -> bool:
    return type(stream.write) in (BuiltinMethodType, _native.RecordingWrite)


def has_code_below(stream: Any) -> bool:
    """Whether it is a text stream whose bytes pass other code, and are not just kept in memory."""
    buffer = stream.buffer if issubclass(type(stream), io.TextIOWrapper) else None
    return not (
        buffer is None or isinstance(buffer, io.BytesIO) or _native.plain_file_under(buffer)
    )


def may_mask(stream: object) -> bool:
    """Whether any code runs as it is written to, be it only a tee's."""
    if stream is None or _native.is_plain_stream(stream):
        return False
    is_file = issubclass(type(stream), io.TextIOBase) and has_builtin_write(stream)
    return not is_file or has_code_below(stream)


def attributes_of(owner: object) -> dict[str, Any]:
    """Like vars(), but it runs no `__getattr__` of the program's."""
    try:
        attributes: dict[str, Any] = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return {}
    return attributes


def items_of(value: Any) -> Any:
    """The first few of a list or a tuple, since a wrapper may also keep a list of all its lines."""
    return value[:16] if type(value) in (list, tuple) else (value,)


def identity_of(stream: object) -> tuple[int, ...]:
    """It changes with every patch of a wrapper. The core notices only the first."""
    own = attributes_of(stream).get("write")
    return id(stream), id(own), id(getattr(type(stream), "write", None))


def plain_file_of(stream: Any) -> io.FileIO | None:
    """None unless what is written to the stream reaches a file as it is."""
    return _native.plain_file_under(stream.buffer) if _native.is_plain_stream(stream) else None


def console_layers(stream: Any) -> tuple[Any, ...]:
    """The text stream, its buffer and its file, if that is descriptor 1 or 2."""
    with suppress(OSError, ValueError):  # it is closed
        file = _native.plain_file_under(stream.buffer) if type(stream) is io.TextIOWrapper else None
        if file is not None and io.FileIO.fileno(file) in (1, 2):
            return stream, stream.buffer, file
    return ()


def descriptor_of(stream: Any) -> int:
    """-1 unless writing UTF-8 to a descriptor is all that the stream's own write() does."""
    try:
        if (file := plain_file_of(stream)) is None:
            return -1
        is_utf8 = codecs.lookup(stream.encoding).name == "utf-8"
        # By the class, since capture_output() overrides fileno() while the core needs no help.
        return io.FileIO.fileno(file) if is_utf8 and stream.writable() else -1
    except (OSError, ValueError):
        return -1
