"""Finds out that a stream, such as a stand-in for sys.stderr, logs what is written to it."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hybridlog._bridge.delivery import handlers_of
from hybridlog._bridge.patch import as_part_of_logging, wrap

# By thread: the line that it is writing, and the records that have come back with it.
_writing: dict[int, tuple[str, list[logging.LogRecord]]] = {}


def _makes_loop(logger: logging.Logger) -> bool:
    """One that only keeps a copy in a file does not."""
    return logger.propagate or not all(
        isinstance(one, logging.FileHandler | logging.NullHandler) for one in handlers_of(logger)
    )


@as_part_of_logging
def _drop_echo(handle: Callable[..., None], logger: logging.Logger, record: Any) -> None:
    if _writing and (found := _writing.get(threading.get_ident())) and _makes_loop(logger):
        line, echoes = found
        with suppress(Exception):
            message = record.getMessage().strip()
            if message in line or line.strip() in message:
                return echoes.append(record)
    handle(logger, record)


def comes_back(line: str, write: Callable[[], None]) -> bool:
    """Calls `write`. If that logs the line, no handler gets the record, and this returns True."""
    wrap(logging.Logger, "handle", _drop_echo)
    thread = threading.get_ident()
    outer = {thread: _writing[thread]} if thread in _writing else {}
    _, echoes = _writing[thread] = (line, [])
    try:
        write()
    finally:
        del _writing[thread]
        _writing.update(outer)
    return bool(echoes)
