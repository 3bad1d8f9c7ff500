"""Takes a record's attributes apart, and looks for them in a text."""

import json
import logging
import traceback
from collections.abc import Iterator
from contextlib import suppress
from itertools import filterfalse
from types import SimpleNamespace
from typing import Any

from hybridlog import _native
from hybridlog._bridge import context, masks

NUMBER = int | float
WITHHELD = "[withheld]"
_is_of_every_record = _native.RECORD_ATTRIBUTES.__contains__


def record_of(kind: type, attributes: dict[str, Any]) -> Any:
    record: Any = object.__new__(kind)
    object.__setattr__(record, "__dict__", attributes)
    return record


def split(attributes: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of every record, and the fields."""
    own = attributes.copy()
    return own, {key: own.pop(key) for key in filterfalse(_is_of_every_record, attributes)}


def numbers(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if isinstance(value, NUMBER)}


def only(before: dict[str, Any], text: str) -> dict[str, Any]:
    own, fields = split(before)
    nothing = dict.fromkeys(("exc_info", "exc_text", "stack_info"))
    return {**own, **numbers(fields), **nothing, "msg": text}


def leaves(value: object) -> Iterator[str]:
    """The texts in a field, whether it is shown by `str` or as JSON."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple | set):
        for item in value:
            yield from leaves(item)
    elif not isinstance(value, int | float | None):
        yield str(value)


def shows(text: str, part: str) -> bool:
    return part in text or any(
        json.dumps(part, ensure_ascii=is_ascii)[1:-1] in text for is_ascii in (True, False)
    )


def without_frame(handler: object, record: logging.LogRecord, text: str) -> str:
    """Less the time, the level and so on, if a format string has put those around the message."""
    with suppress(Exception):
        formatter = masks.formatter_of(handler)
        values = {**context.format_defaults(record), **vars(record), "message": "\0"}
        if "asctime" not in values:  # on a terminal, our console formats a copy
            values["asctime"] = logging.Formatter.formatTime(formatter, record, formatter.datefmt)
        before, _, after = formatter._style._format(SimpleNamespace(**values)).partition("\0")
        return text.removeprefix(before).removesuffix(after)
    return text


def traceback_of(attributes: dict[str, Any]) -> str:
    if not (error := attributes.get("exc_info")):
        return ""
    return attributes.get("exc_text") or "".join(traceback.format_exception(*error)).rstrip("\n")
