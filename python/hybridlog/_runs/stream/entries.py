"""Shrinks each record to what is needed to sort, compare and print it."""

import logging
from datetime import datetime
from itertools import filterfalse, repeat
from operator import contains, itemgetter

from hybridlog._levels import LEVELS
from hybridlog._runs.files.records import Batch, Record, event_of, integer, rank_of
from hybridlog._runs.stream.record_text import STANDARD_KEYS, extras_of, fields_of, json_of, text_of

# Sort key (the time, then the rank), time, rank, text, level, and the record as JSON if asked for.
# A plain tuple, because making a named one costs a tenth of the whole command.
Entry = tuple[str, datetime, int, str, int, str]

_EVIDENCE = ("progress", "stall", "caught", "thread_exception", "collectives")
_text_in, _json_in = itemgetter(3), itemgetter(5)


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
    return batch.only(event.get("event") not in _EVIDENCE for event in events)


def size_of(entries: list[Entry]) -> int:
    """The bytes that their texts may take. One emoji makes each character of a string take four."""
    texts = list(map(_text_in, entries))
    if entries and entries[0][5]:
        texts += map(_json_in, entries)
    return sum(map(len, texts)) + 3 * sum(map(len, filterfalse(str.isascii, texts)))


def entries_of(batch: Batch, file_rank: int | None, *, with_json: bool = False) -> list[Entry]:
    entries: list[Entry] = []
    ranks = map(rank_of, batch.records) if file_rank is None else repeat(file_rank)
    known_rank, suffix, usual_size = -1, "", len(STANDARD_KEYS)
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
                text = text_of(record)
            elif len(record) == usual_size + 1 and type(step := record.get("step")) is int:
                text = f"{text}  step={step}"
            elif len(record) != usual_size:
                has_block = "exception" in record or "stack" in record
                text += extras_of(record) if has_block else fields_of(record)
        except (KeyError, TypeError, AttributeError):
            level, text = level_of(record), text_of(record)
        as_json = json_of(record) if with_json else ""
        entries.append((record["time"] + suffix, time, rank, text, level, as_json))
    return entries
