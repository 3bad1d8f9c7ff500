"""The handler behind rank<N>.history."""

import json
import logging
import os
from contextlib import suppress

from hybridlog import _native
from hybridlog._handlers.json import RankFileFormatter, add_traceback
from hybridlog._handlers.sink_handler import Share, SinkHandler

_ATTRIBUTES = {"message": "msg", "exception": "exc_text", "stack": "stack_info"}


class HistoryHandler(SinkHandler):
    """Stores the records that only a history's level lets through, unformatted."""

    _share = Share.HISTORY
    _follows_program = True
    _is_programs_wish = False

    def __init__(self, path: str, capacity: int, *, is_new_attempt: bool) -> None:
        super().__init__()
        self.formatter = RankFileFormatter()
        self._add_sink(buffered=True)
        error, self.has_set_aside = _native.use_history(
            self._sink, os.fsencode(path), capacity, is_new_attempt
        )
        if error:
            raise OSError(error, os.strerror(error), path)

    def _configure(self) -> None:
        super()._configure()
        self._emits_itself = True  # there is no stream for another emit() to write to

    def _write(self, record: logging.LogRecord) -> None:
        if translation := self._translation:
            add_traceback(record, translation.formatter)
        else:
            record = self._as_formatted(record)
        _native.write_record(self._sink, record, None, 0)

    def _as_formatted(self, record: logging.LogRecord) -> logging.LogRecord:
        """A patch of formatting may be what masks a secret, so only its result is stored."""
        line = self.format(record)
        own = {
            key: value for key, value in vars(record).items() if key in _native.RECORD_ATTRIBUTES
        }
        own.update(msg=line, args=(), exc_text=None, stack_info=None)
        with suppress(ValueError, AttributeError):
            for key, value in json.loads(line).items():
                if key in _ATTRIBUTES or (key in vars(record) and key not in own):
                    own[_ATTRIBUTES.get(key, key)] = value
        formatted = logging.LogRecord.__new__(logging.LogRecord)
        vars(formatted).update(own)
        return formatted

    def close(self) -> None:
        super().close()
        _native.close_sink(self._sink)
