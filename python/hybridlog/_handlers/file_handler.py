"""hybridlog.FileHandler."""

import logging
import operator
import os
import stat
from contextlib import suppress
from typing import Any

from hybridlog import _native
from hybridlog._bridge import delivery, mirror
from hybridlog._bridge.streams import descriptor_of
from hybridlog._handlers.sink_handler import SinkHandler

_BACKUP_LIMIT = 100_000
_OPEN_FLAGS = {"a": 0, "w": os.O_TRUNC, "x": os.O_EXCL}


def _is_device(path: str) -> bool:
    try:
        return stat.S_ISCHR(os.stat(path).st_mode)
    except OSError:
        return False


def _encoded(line: str, errors: str | None) -> str | bytes:
    return line if errors is None else line.encode("utf-8", errors)


class _SinkStream:
    """What `logging`'s own emit() writes to, where a patch makes that run."""

    def __init__(self, sink: int, errors: str | None) -> None:
        self._sink = sink
        self._errors = errors

    def write(self, text: str) -> None:
        _native.write_line(self._sink, _encoded(text, self._errors), logging.INFO, None)


def _has_the_name(stream: Any) -> bool:
    try:
        return os.path.samestat(os.fstat(stream.fileno()), os.stat(stream.name))
    except FileNotFoundError:
        return False


class _RotatingStream:
    """For a file that Python writes. The core rotates the others."""

    def __init__(self, owner: "FileHandler") -> None:
        from logging.handlers import RotatingFileHandler

        settings = (owner.max_bytes, owner.backup_count, owner.encoding)
        self._file = RotatingFileHandler(owner.baseFilename, "a", *settings, errors=owner.errors)
        self.flush, self.close = self._file.flush, self._file.close

    def write(self, line: str) -> None:
        file: Any = self._file
        if file.stream is not None and not _has_the_name(file.stream):
            file.close()  # it was deleted, or another process has rotated it
        with suppress(OSError):  # a file that is too long is better than lost lines
            if file.shouldRollover(logging.LogRecord("", 0, "", 0, line[:-1], (), None)):
                file.doRollover()
        file.stream = file.stream or file._open()
        file.stream.seek(0, os.SEEK_END)  # no second byte order mark after another writer's line
        file.stream.write(line)


class FileHandler(SinkHandler, logging.FileHandler):
    """Writes what `logging.FileHandler` would, by default in UTF-8, and native records without the
    GIL. Any other `encoding` is written by Python, and is never buffered.

    With `max_bytes` and `backup_count` it rotates as `RotatingFileHandler` does. Forked processes
    can share it. With `buffered`, a line is written within 20 ms, and not as the call returns.
    """

    def __init__(
        self,
        filename: str | os.PathLike[str],
        mode: str = "a",
        max_bytes: int = 0,
        backup_count: int = 0,
        *,
        encoding: str | None = None,
        errors: str | None = None,
        delay: bool = False,
        buffered: bool = False,
    ) -> None:
        if mode.rstrip("t+") not in _OPEN_FLAGS:
            raise ValueError(f"mode must be 'a', 'w' or 'x', not {mode!r}")
        if not 0 <= operator.index(max_bytes) < 2**63:
            raise ValueError(f"max_bytes must be 0 or more, not {max_bytes}")
        if not 0 <= operator.index(backup_count) <= _BACKUP_LIMIT:
            raise ValueError(f"backup_count must be from 0 to {_BACKUP_LIMIT}, not {backup_count}")
        if max_bytes:
            mode = "a"  # as in the standard library: starting anew would defeat the backups
        encoding = "utf-8" if encoding is None else encoding
        super().__init__(filename, mode, encoding=encoding, delay=True, errors=errors)
        self.delay = delay
        self.max_bytes = max_bytes
        self.backup_count = backup_count
        # To open a device creates nothing, and tells whether it is a terminal.
        waits = delay and not _is_device(self.baseFilename)
        # A stand-in shows what kind of stream the file would give.
        stream = open(os.devnull, "a", encoding=encoding) if waits else super()._open()  # noqa: SIM115
        descriptor = descriptor_of(stream)
        self._is_connected = descriptor >= 0
        self._is_terminal = self._is_connected and stream.isatty()
        # In UTF-8 only a lone surrogate is an error, and no native record has one.
        self._writes_plainly = self._is_connected and errors in (None, "backslashreplace")
        self._add_sink(buffered)
        # Another encoding, or a file that only Python can see, as under pyfakefs.
        if not self._is_connected and not waits:
            self.stream = self._rotating(stream)
            return
        with stream:
            if self._is_connected:
                self._connect(-1 if waits else descriptor)

    def _connect(self, descriptor: int) -> None:
        # A link may lead elsewhere later: to another run's folder, or another descriptor.
        real = os.path.realpath(self.baseFilename)
        is_file = os.path.isfile(real) or not os.path.exists(self.baseFilename)
        path = os.fsencode(real if is_file and not self.max_bytes else self.baseFilename)
        flags = _OPEN_FLAGS[self.mode[0]] if descriptor < 0 else 0
        _native.use_file(self._sink, descriptor, path, self.max_bytes, self.backup_count, flags)

    def _configure(self) -> None:
        super()._configure()
        self._emits_itself = self._emits_itself and self._is_connected
        self._needs_no_lock = self._needs_no_lock and self._is_connected

    def _write(self, record: logging.LogRecord) -> None:
        if self._writes_plainly:
            return super()._write(record)
        line = self.format(self._as_shown(record, self._is_terminal)) + self.terminator
        level = mirror.to_level(record.levelno)
        _native.write_line(self._sink, _encoded(line, self.errors), level, record)

    def _open(self) -> Any:
        if self._is_connected:
            return _SinkStream(self._sink, self.errors)
        return self._rotating(super()._open())

    def _rotating(self, stream: Any) -> Any:
        if not (self.max_bytes and self.backup_count and os.path.isfile(self.baseFilename)):
            return stream
        stream.close()
        return _RotatingStream(self)

    def close(self) -> None:
        """Writes what is pending and closes the file. A later record opens it again."""
        if "_sink" in vars(self) and not self._is_connected:
            delivery.before_change(self)
            if self.stream is not None:
                self.mode = "a"  # or the standard handler would drop that record
        super().close()
        if "_sink" in vars(self):
            _native.wait_for_reader(self._sink)
            _native.close_sink(self._sink)
