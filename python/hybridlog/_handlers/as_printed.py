"""Keeps out of a rank's files what is hidden of a record on its way through a stream."""

import copy
import functools
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from hybridlog import _native
from hybridlog._bridge import masks, mirror
from hybridlog._bridge.patch import as_part_of_logging
from hybridlog._bridge.streams import identity_of, may_mask
from hybridlog._handlers import record_parts as parts
from hybridlog._handlers import tap
from hybridlog._handlers.own_output import own_output

NOT_PRINTED = "[withheld: the program may mask what it prints, and has not printed this record]"
_MOST_CAUSES = 20  # they can form a cycle
# A wrapper may drop escape sequences, and our console shows control characters as text.
_BETWEEN_WORDS = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\s\x00-\x1f\x7f-\x9f]")

# A handler, the record as it has it, and its line unless a standard formatter makes that.
_Writer = tuple[logging.Handler, logging.LogRecord, str | None]

_verdicts: dict[object, bool] = {}  # by a stream's identity, until anything changes


def _is_mask(stream: object) -> bool:
    verdicts, identity = _verdicts, identity_of(stream)
    if identity not in verdicts:
        verdicts[identity] = masks.is_masking_stream(stream)
        mirror.push_changed_masks()
    return verdicts[identity]


def _forget_verdicts() -> None:
    global _verdicts
    _verdicts = {}  # a thread that is still reading puts its own into the old dict


mirror.listeners.append(_forget_verdicts)


def _error_texts(attributes: dict[str, Any]) -> Iterator[str]:
    error = (attributes.get("exc_info") or (None, None))[1]
    while error is not None:
        yield str(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _missing_words(bare_text: str, texts: Iterable[str]) -> list[str]:
    """Word by word, since a handler may wrap lines and draw its own tracebacks."""
    words = (word for text in texts for word in _BETWEEN_WORDS.split(text))
    return [word for word in words if word and not parts.shows(bare_text, tap.bare(word))]


def _hides_details(bare_text: str, attributes: dict[str, Any], writers: list[_Writer]) -> bool:
    """Of the fields, the traceback and the stack, it counts only what the stream was given."""
    for handler, _, _ in writers:
        if not isinstance(handler, logging.StreamHandler) or masks.writes_own_way(handler):
            return False
    fields = parts.leaves(list(parts.split(attributes)[1].values()))
    details = (*fields, parts.traceback_of(attributes), attributes.get("stack_info") or "")
    if not (missing := _missing_words(bare_text, details)) or not writers:
        return False
    lines = [line or handler.format(copy.copy(record)) for handler, record, line in writers]
    return any(all(parts.shows(line, word) for line in lines) for word in missing)


def changed_text(
    printed: list[str], attributes: dict[str, Any], writers: list[_Writer]
) -> str | None:
    """What has been printed, if it hides anything. `attributes` has the message as `msg`."""
    if not (text := tap.COLOURS.sub("", "".join(printed)).strip()):
        return None
    bare_text = tap.bare(text)
    said = (attributes["msg"], *islice(_error_texts(attributes), _MOST_CAUSES))
    if not _missing_words(bare_text, said) and not _hides_details(bare_text, attributes, writers):
        return None
    for handler, record, _ in writers:
        text = parts.without_frame(handler, record, text)
    return text


def without_unprinted(printed: list[str], attributes: dict[str, Any]) -> dict[str, Any]:
    """For a mask that has left the message alone. It has not seen what is not printed."""
    if not (bare_text := tap.bare("".join(printed))):
        return parts.only(attributes, NOT_PRINTED)
    own, fields = parts.split(attributes)
    if _missing_words(bare_text, [parts.traceback_of(attributes)]):
        own["exc_info"] = own["exc_text"] = None
    if _missing_words(bare_text, [attributes.get("stack_info") or ""]):
        own["stack_info"] = None
    for key, value in fields.items():
        own[key] = parts.WITHHELD if _missing_words(bare_text, parts.leaves(value)) else value
    return own


def _as_printed(
    record: logging.LogRecord, printed: list[str], writer: Any, is_masked: bool
) -> logging.LogRecord:
    attributes = {**vars(record), "args": ()}
    try:
        attributes["msg"] = record.getMessage()
        text = changed_text(printed, attributes, [(writer, record, None)] if writer else [])
        if text is None and is_masked:
            record = parts.record_of(logging.LogRecord, without_unprinted(printed, attributes))
    except Exception:  # of the program's code, which the writer has reported
        text = "".join(printed).strip() or NOT_PRINTED
    if text is not None:
        record = parts.record_of(logging.LogRecord, parts.only(attributes, text))
    return record


@as_part_of_logging
def show_and_file(
    show: Callable[[], object],
    stream: object,
    writer: logging.Handler | None,
    record: logging.LogRecord,
    files: Sequence[Any],
) -> None:
    """`show` prints the record to the stream, by way of `writer` if it is a handler that does."""
    # The core has written a native record by now, unless it had to leave it to Python.
    files = [
        one
        for one in files
        if record.levelno >= one.level and _native.is_for(one._sink, one._share, record)
    ]
    if not files or not may_mask(stream):
        for handler in files:  # first, since the stream may block
            handler.handle(record)
        show()
        return
    printed: list[str] = []
    is_masked = _is_mask(stream)
    try:
        with own_output([stream], printed):
            show()
    finally:
        shown = _as_printed(record, printed, writer, is_masked) if printed or is_masked else record
        for handler in files:
            handler.handle(shown)


@as_part_of_logging
def give(record: logging.LogRecord, console: Any, files: Sequence[logging.Handler]) -> None:
    """To our handlers. The files come first, unless the console's stream may mask."""
    is_shown = console is not None and record.levelno >= console.level
    if console is not None and not _native.is_plain_stream(sys.stderr):
        if is_shown:
            show = functools.partial(console.handle, record)
            return show_and_file(show, sys.stderr, console, record, files)
        if _is_mask(sys.stderr):
            return show_and_file(lambda: None, sys.stderr, console, record, files)
    for handler in files:
        if record.levelno >= handler.level:
            handler.handle(record)
    if is_shown:
        console.handle(record)
