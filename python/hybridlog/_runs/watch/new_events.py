"""Reads the events that a run's files have gained, and parses no other line."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

from hybridlog._runs.files.discovery import inspect
from hybridlog._runs.files.fast_json import DecodeError, decode
from hybridlog._runs.files.file_bytes import FileBytes
from hybridlog._runs.files.lines import MAX_LINE_BYTES
from hybridlog._runs.files.names import candidates, why_no_files
from hybridlog._runs.files.records import Record, event_of
from hybridlog._runs.text.notes import InputError, Notes

_EVENT, _RECORD_START = b'"hybridlog":', b'{"time"'
_CHUNK_BYTES = 256 << 10
_MARK_BYTES = 512
_LATEST = datetime.max.replace(tzinfo=timezone.utc)


def events_in(text: bytes) -> Iterator[Record]:
    """Of its whole lines."""
    end = 0
    while (found := text.find(_EVENT, end)) >= 0 and (end := text.find(b"\n", found) + 1):
        line = text[text.rfind(b"\n", 0, found) + 1 : end]
        # A killed process may have left half a line before it.
        for start in {0, max(line.rfind(_RECORD_START), 0)}:
            with suppress(DecodeError, ValueError, RecursionError):
                if isinstance(record := decode(line[start:]), dict) and event_of(record):
                    yield record


@dataclass(slots=True)
class _Bookmark:
    """How far a file has been read."""

    first_time: datetime = _LATEST  # of its records, if it has any yet
    version: tuple[int, int] = (0, 0)  # its size and its time
    offset: int = 0
    before: bytes = b""  # the bytes up to there, which tell a file that was replaced


class Change(NamedTuple):
    path: Path
    modified: float
    events: Iterator[Record]


class NewEvents:
    """An event may come again after its file is copied or packed."""

    def __init__(self, paths: Sequence[Path], notes: Notes) -> None:
        self.is_blind = False  # the last poll failed, and not because a file was missing
        self._paths = paths
        self._notes = notes
        self._by_inode: dict[tuple[int, int], _Bookmark] = {}
        self._by_path: dict[Path, _Bookmark] = {}

    def poll(self) -> list[Change]:
        """The files that have changed, oldest first, so that rotated parts come in order."""
        self.is_blind = False
        files = {(status.st_dev, status.st_ino): (path, status) for path, status in self._files()}
        by_inode, by_path, changes = {}, {}, []
        for inode, (path, status) in files.items():
            # Rotation keeps the inode, and rsync the path.
            mark = self._by_inode.get(inode)
            if mark is None:
                earlier = self._by_path.get(path, _Bookmark())
                mark = _Bookmark(offset=earlier.offset, before=earlier.before)
            by_inode[inode] = by_path[path] = mark
            if mark.version != (status.st_size, status.st_mtime_ns):
                if not mark.version[0] or status.st_size < mark.version[0]:
                    mark.first_time = self._first_time(path, status)
                changes.append(Change(path, status.st_mtime, self._read(path, status, mark)))
        if self.is_blind:
            by_inode, by_path = self._by_inode | by_inode, self._by_path | by_path
        self._by_inode, self._by_path = by_inode, by_path
        return sorted(changes, key=lambda one: (by_path[one.path].first_time, one.modified))

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self._paths:
            found = []
            try:
                found = candidates(path, self._notes)
                if not found and not self._by_path and path.is_dir():
                    self._notes.add(f"waiting: {why_no_files(path)}")
            except InputError as error:
                self._note(str(error), error.errno)
            for file in found:
                try:
                    # NFS answers a bare stat from a cache, which may be a minute old.
                    with open(file, "rb", buffering=0) as opened:
                        yield file, os.fstat(opened.fileno())
                except OSError as error:
                    self._note(f"cannot read {file}: {error.strerror}", error.errno)

    def _first_time(self, path: Path, status: os.stat_result) -> datetime:
        try:
            return inspect(path).first_time
        except InputError as error:
            if status.st_size and path in self._paths:  # most likely the wrong file
                self._notes.add(f"waiting: {error}")
            return _LATEST

    def _note(self, cause: str, code: int | None) -> None:
        self.is_blind |= code != errno.ENOENT
        if code != errno.ENOENT or not self._by_path:
            self._notes.add(f"waiting: {cause}")

    def _read(self, path: Path, status: os.stat_result, mark: _Bookmark) -> Iterator[Record]:
        file, rest = FileBytes(path, status.st_ino), b""
        if file.read(mark.offset - len(mark.before), len(mark.before)) != mark.before:
            if file.error:
                return
            mark.offset, mark.before = 0, b""
        while data := file.read(mark.offset + len(rest), _CHUNK_BYTES):
            text = rest + data
            end = text.rfind(b"\n") + 1 or (len(text) if len(text) > MAX_LINE_BYTES else 0)
            yield from events_in(text)
            rest = text[end:]
            if end:
                mark.offset, mark.before = mark.offset + end, text[max(end - _MARK_BYTES, 0) : end]
            if len(data) < _CHUNK_BYTES:
                break
        if not file.error or path.suffix == ".gz":  # a damaged one would be inflated for ever
            mark.version = status.st_size, status.st_mtime_ns
