"""Reads a file's bytes, plain or gzipped, without keeping the file open.

A run can have more files than a process may have descriptors, so each read opens the file anew.
"""

import gzip
import os
import zlib
from functools import cached_property
from pathlib import Path

_GZIP_MAGIC = b"\x1f\x8b"
# Since CPython 3.12, gzip asks for 128 KiB at a time, and each of a thousand readers would keep it.
_MOST_FOR_GZIP = 4 << 10


class FileBytes:
    """A file's bytes at any offset. To go back in a gzipped one, it inflates it anew."""

    def __init__(self, path: Path, inode: int | None = None) -> None:
        """Without `inode`, it keeps to the file that is at `path` when it first reads."""
        self.error = ""  # why a read ended early
        self._file = _ReopenedFile(path, inode)
        self._position = 0  # in what is inflated

    @property
    def bytes_read(self) -> int:
        """From the disk."""
        return self._file.bytes_read

    def read(self, offset: int, size: int) -> bytes:
        """Fewer than `size` only at the end, or at an `error`."""
        parts: list[bytes] = []
        try:
            if self.gzip_file is None:
                return self._file.read_at(offset, size)
            if offset < self._position:
                self._position = self.gzip_file.seek(0)
            # seek() would go forward in small steps, and read() drop what it has at an error.
            while (left := offset + size - self._position) > 0:
                if not (data := self.gzip_file.read1(min(left, 1 << 16))):
                    break
                if self._position + len(data) > offset:
                    parts.append(data[max(offset - self._position, 0) :])
                self._position += len(data)
        except (OSError, EOFError, zlib.error) as error:
            self.error = self.error or getattr(error, "strerror", None) or str(error)
        return b"".join(parts)

    @cached_property
    def gzip_file(self) -> gzip.GzipFile | None:
        """May raise OSError."""
        is_gzip = self._file.read_at(0, len(_GZIP_MAGIC)) == _GZIP_MAGIC
        return gzip.GzipFile(mode="rb", fileobj=self._file) if is_gzip else None


class _ReopenedFile:
    """One file, which may be renamed between two reads. `read` and `seek` are for gzip."""

    def __init__(self, path: Path, inode: int | None) -> None:
        self.bytes_read = 0
        self._path = path
        self._inode = inode
        self._position = 0

    def read(self, size: int) -> bytes:
        data = self.read_at(self._position, min(size, _MOST_FOR_GZIP))
        self._position += len(data)
        return data

    def seek(self, position: int) -> None:
        self._position = position

    def read_at(self, offset: int, size: int) -> bytes:
        data = self._read_at_path(offset, size)
        if data is None:
            with os.scandir(self._path.parent) as entries:
                moved = [entry.path for entry in entries if entry.inode() == self._inode]
            self._path = Path(moved[0]) if moved else self._path
            data = self._read_at_path(offset, size)
        if data is None:
            raise OSError("it was removed or replaced")
        self.bytes_read += len(data)
        return data

    def _read_at_path(self, offset: int, size: int) -> bytes | None:
        try:
            descriptor = os.open(self._path, os.O_RDONLY)
        except FileNotFoundError:
            return None
        try:
            inode = os.fstat(descriptor).st_ino
            self._inode = self._inode or inode
            return os.pread(descriptor, size, offset) if inode == self._inode else None
        finally:
            os.close(descriptor)
