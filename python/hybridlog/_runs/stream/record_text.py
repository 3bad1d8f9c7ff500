"""Writes a record, or its fields, as text or as JSON."""

import functools
import json
import re

from hybridlog._runs.files.fast_json import encode
from hybridlog._runs.files.records import SHADOWED, Record, call_site, integer

STANDARD_KEYS = frozenset(
    {"time", "level", "levelno", "logger", "message", "file", "line", "function", "host", "pid"}
    | {"thread", "thread_name", "rank", "local_rank", "world_size"}
)
_NO_FIELDS = STANDARD_KEYS | {"exception", "stack", "hybridlog", SHADOWED}
_UNESCAPED_BY_JSON = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def text_of(record: Record) -> str:
    """Of any record. `entries_of` has a quicker way for those that are as the writer left them."""
    level, logger, file = (record.get(key) for key in ("level", "logger", "file"))
    words = [word for word in (level, logger) if isinstance(word, str)]
    if isinstance(file, str) and integer(record, "line"):
        words.append(call_site(record))
    return " ".join([*words, record["message"]]) + extras_of(record)


@functools.lru_cache(maxsize=256)
def _field_names(keys: tuple[str, ...], *shadowing: str) -> list[str]:
    return [key for key in keys if key not in _NO_FIELDS or key in shadowing]


def field_names(record: Record) -> list[str]:
    shadowed = record.get(SHADOWED)
    return _field_names(tuple(record), *(shadowed if isinstance(shadowed, dict) else ()))


def fields_of(record: Record) -> str:
    """As they follow the message: two spaces, then `step=4 mode=eval`."""
    text, gap = "", "  "
    for key in field_names(record):
        value = record[key]
        kind = type(value)
        if kind is not int and (kind is not str or not value.isidentifier()):
            value = value_text(value)
        text, gap = f"{text}{gap}{key}={value}", " "
    return text


def extras_of(record: Record) -> str:
    """The record's fields, then its traceback and stack."""
    text = fields_of(record)
    if "exception" in record:
        text += f"\n{_block(record['exception'])}"
    if "stack" in record:
        text += f"\n{_block(record['stack'])}"
    return text


def _block(value: object) -> str:
    return value if isinstance(value, str) else value_text(value)


def value_text(value: object) -> str:
    try:
        return encode(value).decode()
    except UnicodeEncodeError:  # a lone surrogate, as in a file's name that is not UTF-8
        return json.dumps(value, separators=(",", ":"))
    except RecursionError:  # the parser had a little more of the stack left
        return '{"message":"(nested too deep to show)"}'


def json_of(record: Record) -> str:
    record.pop(SHADOWED, None)
    if "ranks" in record:
        record["ranks_"] = record.pop("ranks")
    text = value_text(record)
    if text.isprintable():
        return text
    return _UNESCAPED_BY_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
