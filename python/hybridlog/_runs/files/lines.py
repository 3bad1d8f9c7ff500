"""Reads a file's lines, plain or gzipped, without keeping the file open.

A run can have more files than a process may have descriptors, so each read opens the file anew.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hybridlog._runs.text.notes import Notes

# Room for a message of 1 MiB in which every byte needs a six-character escape.
MAX_LINE_BYTES = 8 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = zlib.MAX_WBITS | 16


class _PlainBytes:
    """The bytes of one file, which may be renamed between two reads."""

    def __init__(self, path: Path, inode: int) -> None:
        self._path = path
        self._inode = inode
        self.position = 0

    def read(self, size: int) -> bytes:
        data = self._read_at_path(size)
        if data is None:
            with os.scandir(self._path.parent) as entries:
                moved = [entry.path for entry in entries if entry.inode() == self._inode]
            self._path = Path(moved[0]) if moved else self._path
            data = self._read_at_path(size)
        if data is None:
            raise OSError("it was removed or replaced")
        self.position += len(data)
        return data

    def _read_at_path(self, size: int) -> bytes | None:
        try:
            descriptor = os.open(self._path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            if os.fstat(descriptor).st_ino != self._inode:
                return None
            return os.pread(descriptor, size, self.position)
        finally:
            os.close(descriptor)


class _GzipBytes:
    """Inflates on demand. A thousand `gzip.GzipFile`s would hold too much in their buffers."""

    def __init__(self, packed: _PlainBytes) -> None:
        self._packed = packed
        self._inflater = zlib.decompressobj(_GZIP_WINDOW)

    def read(self, size: int) -> bytes:
        while True:
            if self._inflater.eof:
                data = self._inflater.unused_data or self._packed.read(size // 4 + 1)
                if not data:
                    return b""
                self._inflater = zlib.decompressobj(_GZIP_WINDOW)
            else:
                data = self._inflater.unconsumed_tail or self._packed.read(size // 4 + 1)
            if inflated := self._inflater.decompress(data, size):
                return inflated
            if not data and not self._inflater.eof:
                raise OSError("the gzip data is cut short")


class BytesAt:
    """A file's bytes at any offset. To go back in a gzipped one, it inflates it anew."""

    def __init__(self, path: Path, inode: int) -> None:
        self.count = 0  # of the bytes read from the disk
        self.gzip_error = ""
        self._file = _PlainBytes(path, inode)
        self._is_gzip: bool | None = None
        self._inflated: _GzipBytes | None = None
        self._position = 0  # in what is inflated

    @property
    def is_gzip(self) -> bool:
        if self._is_gzip is None:
            self._is_gzip = self._file.read(2) == _GZIP_MAGIC
        return self._is_gzip

    def read(self, offset: int, size: int) -> bytes:
        """Fewer than `size` only at the end."""
        if self.is_gzip:
            return self._inflate(offset, size)
        self._file.position = offset
        data = self._file.read(size)
        self.count += len(data)
        return data

    def _inflate(self, offset: int, size: int) -> bytes:
        if self._inflated is None or offset < self._position:
            self._file.position = self._position = 0
            self._inflated = _GzipBytes(self._file)
        parts = []
        try:
            while (left := offset + size - self._position) > 0:
                if not (data := self._inflated.read(min(left, 1 << 16))):
                    break
                if self._position + len(data) > offset:
                    parts.append(data[max(offset - self._position, 0) :])
                self._position += len(data)
        except (OSError, zlib.error) as error:
            self.gzip_error = str(error)
        self.count = max(self.count, self._file.position)
        return b"".join(parts)


class Place(NamedTuple):
    """The start of a line in the inflated text, `number` lines after the offset `counted_from`."""

    offset: int = 0
    number: int = 0
    counted_from: int = 0


START = Place()


class LineReader:
    """Yields whole lines, a few at a time."""

    def __init__(self, path: Path, inode: int, notes: Notes, place: Place = START) -> None:
        self.offset = place.offset  # of the first byte that no returned line holds
        self.number = place.number  # how many lines were returned
        self._counted_from = place.counted_from
        self._lines_before: int | None = None
        self._inode = inode
        self.rest = b""  # what follows the last line end
        self._path = path
        self._notes = notes
        self._file = _PlainBytes(path, inode)
        self._source: _PlainBytes | _GzipBytes | None = None

    @property
    def bytes_read(self) -> int:
        return self._file.position

    @property
    def place(self) -> Place:
        return Place(self.offset, self.number, self._counted_from)

    def note_skipped(self, number: int, reason: str) -> None:
        self._notes.skip_line(self._path, self._in_file(number), reason)

    def _in_file(self, number: int) -> int:
        """Only a note needs a line's number, so the lines that were passed over wait for one."""
        if self._lines_before is None:
            self._lines_before, end = 0, self._counted_from
            text = BytesAt(self._path, self._inode)
            with suppress(OSError):
                for offset in range(0, end, 1 << 20):
                    self._lines_before += text.read(offset, min(end - offset, 1 << 20)).count(b"\n")
        return self._lines_before + number

    def read(self, size: int) -> list[bytes]:
        """The lines in about `size` bytes; none at the end of the file."""
        try:
            return self._read(size)
        except (OSError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            number = self._in_file(self.number)
            self._notes.add(f"{self._path}: cannot read past line {number}: {cause}")
            return []

    def _open(self) -> _PlainBytes | _GzipBytes:
        if self._file.read(2) != _GZIP_MAGIC:
            self._file.position = self.offset
            return self._file
        self._file.position = 0
        source = _GzipBytes(self._file)
        left = self.offset
        while left > 0 and (data := source.read(1 << 16)):
            left -= len(data)
            self.rest = data[left:] if left < 0 else b""
        return source

    def _read(self, size: int) -> list[bytes]:
        source = self._source = self._source or self._open()
        while True:
            has_grown = self._read_to_line_end(source, size)
            first_end = self.rest.find(b"\n") + 1
            if (first_end or len(self.rest)) > MAX_LINE_BYTES:
                if not self._skip_long_line(source):
                    return []
            elif end := self.rest.rfind(b"\n") + 1:
                lines = self.rest[: end - 1].split(b"\n")
                self.rest = self.rest[end:]
                self.offset += end
                self.number += len(lines)
                return lines
            elif not has_grown:
                return []

    def _read_to_line_end(self, source: _PlainBytes | _GzipBytes, size: int) -> bool:
        """In small pieces, since each of a thousand readers keeps what it has read too far."""
        pieces, known = [self.rest], len(self.rest)
        length = known
        try:
            while length <= MAX_LINE_BYTES and (data := source.read(size)):
                pieces.append(data)
                length += len(data)
                if b"\n" in data:
                    break
                size = max(size, 16 << 10)
        finally:
            self.rest = b"".join(pieces)
        return length > known

    def _skip_long_line(self, source: _PlainBytes | _GzipBytes) -> bool:
        """Whether the line had an end."""
        self.number += 1
        self.note_skipped(self.number, f"over {MAX_LINE_BYTES >> 20} MiB")
        while self.rest and b"\n" not in self.rest:
            self.offset += len(self.rest)
            self.rest = source.read(1 << 16)
        skipped, newline, self.rest = self.rest.partition(b"\n")
        self.offset += len(skipped) + len(newline)
        return bool(newline)
