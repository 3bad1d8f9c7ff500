"""Shrinks each record to what is needed to sort, compare and print it."""

import functools
import json
import logging
import re
from datetime import datetime
from itertools import compress, filterfalse, repeat
from operator import contains, itemgetter

from hybridlog._levels import LEVELS
from hybridlog._runs.files.fast_json import encode
from hybridlog._runs.files.records import (
    HIDDEN,
    Batch,
    Record,
    call_site,
    event_of,
    integer,
    rank_of,
)

# Sort key (the time, then the rank), time, rank, text, level, and the record as JSON if asked for.
# A plain tuple, because making a named one costs a tenth of the whole command.
Entry = tuple[str, datetime, int, str, int, str]

_ALWAYS_THERE = frozenset(
    {"time", "level", "levelno", "logger", "message", "file", "line", "function", "host", "pid"}
    | {"thread", "thread_name", "rank", "local_rank", "world_size"}
)
_NO_FIELDS = _ALWAYS_THERE | {"exception", "stack", "hybridlog", HIDDEN}
_EVIDENCE = ("progress", "stall", "caught", "thread_exception", "collectives")
_UNESCAPED_BY_JSON = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_text_of, _json_of = itemgetter(3), itemgetter(5)


def level_of(record: Record) -> int:
    level = integer(record, "levelno", -1)
    return level if level >= 0 else LEVELS.get(str(record.get("level")), logging.INFO)


def without_evidence(batch: Batch) -> Batch:
    """Leaves out the events and the stacks that are only there for `report`."""
    if not any(map(contains, batch.records, repeat("hybridlog"))):
        return batch
    events = [event_of(record) or {} for record in batch.records]
    for event in filter(None, events):
        event.pop("threads", None)
        event.pop("libraries", None)
    taken = [event.get("event") not in _EVIDENCE for event in events]
    return Batch(list(compress(batch.records, taken)), list(compress(batch.times, taken)))


def size_of(entries: list[Entry]) -> int:
    """The bytes that their texts may take. One emoji makes each character of a string take four."""
    texts = list(map(_text_of, entries))
    if entries and entries[0][5]:
        texts += map(_json_of, entries)
    return sum(map(len, texts)) + 3 * sum(map(len, filterfalse(str.isascii, texts)))


def entries_of(batch: Batch, file_rank: int | None, *, with_json: bool = False) -> list[Entry]:
    entries: list[Entry] = []
    ranks = map(rank_of, batch.records) if file_rank is None else repeat(file_rank)
    known_rank, suffix, usual_size = -1, "", len(_ALWAYS_THERE)
    for record, time, rank in zip(batch.records, batch.times, ranks, strict=False):
        if rank != known_rank:
            known_rank, suffix = rank, f"{rank:07}"
        try:
            level, line = record["levelno"] | 0, record["line"] | 0  # raises unless integers
            text = (
                f"{record['level']} {record['logger']} "
                f"{record['file'].rpartition('/')[2]}:{line} {record['message']}"
            )
            if not line:  # an event, or a record that names no call
                text = _text_of_odd_record(record)
            elif len(record) == usual_size + 1 and type(step := record.get("step")) is int:
                text = f"{text}  step={step}"
            elif len(record) != usual_size:
                has_block = "exception" in record or "stack" in record
                text += _extras(record) if has_block else fields_of(record)
        except (KeyError, TypeError, AttributeError, RecursionError):
            level, text = level_of(record), _text_of_odd_record(record)
        as_json = _json_text(record) if with_json else ""
        entries.append((record["time"] + suffix, time, rank, text, level, as_json))
    return entries


def _text_of_odd_record(record: Record) -> str:
    level, logger, file = (record.get(key) for key in ("level", "logger", "file"))
    words = [word for word in (level, logger) if isinstance(word, str)]
    if isinstance(file, str) and integer(record, "line"):
        words.append(call_site(record))
    return " ".join([*words, record["message"]]) + _extras(record)


@functools.lru_cache(maxsize=256)
def _field_names(keys: tuple[str, ...], *hiding: str) -> list[str]:
    return [key for key in keys if key not in _NO_FIELDS or key in hiding]


def fields_of(record: Record) -> str:
    """As they follow the message: two spaces, then `step=4 mode=eval`."""
    text, gap = "", "  "
    hidden = record.get(HIDDEN)
    for key in _field_names(tuple(record), *(hidden if isinstance(hidden, dict) else ())):
        value = record[key]
        kind = type(value)
        if kind is not int and (kind is not str or not value.isidentifier()):
            value = _dumps(value)
        text, gap = f"{text}{gap}{key}={value}", " "
    return text


def _extras(record: Record) -> str:
    """The record's fields, then its traceback and stack."""
    text = fields_of(record)
    if "exception" in record:
        text += f"\n{_block(record['exception'])}"
    if "stack" in record:
        text += f"\n{_block(record['stack'])}"
    return text


def _block(value: object) -> str:
    return value if isinstance(value, str) else _dumps(value)


def _dumps(value: object) -> str:
    try:
        return encode(value).decode()
    except (UnicodeEncodeError, RecursionError):  # a lone surrogate, or deep nesting
        try:
            return json.dumps(value, separators=(",", ":"))
        except RecursionError:
            if isinstance(value, dict) and "message" in value and "time" in value:
                return "{" + ",".join(f"{_dumps(k)}:{_dumps(v)}" for k, v in value.items()) + "}"
            return '"(nested too deep to show)"'


def _json_text(record: Record) -> str:
    record.pop(HIDDEN, None)
    if "ranks" in record:
        record["ranks_"] = record.pop("ranks")
    text = _dumps(record)
    if text.isprintable():
        return text
    return _UNESCAPED_BY_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
