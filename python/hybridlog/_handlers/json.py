"""Records as JSON lines. The core writes the object; this adds what only Python can."""

import datetime
import json
import logging
import math
import numbers
import os
from collections.abc import Callable, Mapping
from typing import Any

from hybridlog import _native
from hybridlog._bridge import context
from hybridlog._handlers import arrays

_DEPTH_LIMIT = 16


def _repr(value: object, show: Callable[[object], str] = repr) -> str:
    try:
        with arrays.devices_unread():
            return show(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def _text(value: str) -> str:
    return value.encode(errors="backslashreplace").decode()  # parsers refuse lone surrogates


def _key(key: object) -> str:
    return _text(str(key) if isinstance(key, str | int) else _repr(key, str))


def _plain(value: object, above: tuple[int, ...]) -> object:
    if arrays.is_array(value):
        value = arrays.contents(value)
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, numbers.Integral):
        # Many parsers refuse what a double cannot hold.
        return int(value) if int(value).bit_length() < 1024 else _repr(value)
    if isinstance(value, numbers.Real):
        number = float(value)
        return number if math.isfinite(number) else json.dumps(number)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if id(value) not in above and len(above) < _DEPTH_LIMIT:
        above = (*above, id(value))
        if isinstance(value, Mapping):
            return {_key(key): _plain(item, above) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [_plain(item, above) for item in value]
    return _text(_repr(value))


def encode_value(value: object) -> str:
    """JSON for any object whatever."""
    try:
        return json.dumps(_plain(value, ()), separators=(",", ":"))
    except Exception:
        return json.dumps(_text(_repr(value)))


def add_traceback(record: logging.LogRecord, formatter: logging.Formatter) -> None:
    if record.exc_info and not record.exc_text:
        record.exc_text = formatter.formatException(record.exc_info)


class JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object on one line, whatever its message and fields hold."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        context.tag_records()

    def format(self, record: logging.LogRecord) -> str:
        add_traceback(record, self)
        return _native.to_json(record)


class RankFileFormatter(JsonFormatter):
    """The same for `hybridlog run`, under which the program's records stay as they are."""

    def __init__(self) -> None:
        logging.Formatter.__init__(self)
