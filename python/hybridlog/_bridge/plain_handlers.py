"""Writes a native record to `logging`'s own StreamHandler and FileHandler, as they would.

A signal handler can run in the middle of that, and log. The record must then come first, and only
once. So that call completes it, and the one that it interrupted finds nothing left to do.
"""

from __future__ import annotations

import logging

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def write(record: logging.LogRecord, unwritten: list[Any]) -> None:
    """Each handler has a stream, a lock and no filter."""
    for handler in unwritten[:]:
        try:
            line = handler.format(record) + handler.terminator
            with handler.lock:
                # The interpreter runs no signal handler between this look and the write.
                if unwritten and unwritten[0] is handler:
                    del unwritten[0]
                    if handler.stream is None:  # another thread has closed it meanwhile
                        handler.emit(record)
                    else:
                        handler.stream.write(line)
                        handler.stream.flush()
        except RecursionError:
            raise
        except Exception:
            if unwritten and unwritten[0] is handler:
                del unwritten[0]
            handler.handleError(record)
