"""Reads a rank<N>.history as if it were a file of JSON lines. The core decodes it."""

import re
from collections.abc import Callable
from pathlib import Path

from hybridlog import _native
from hybridlog._runs.files.file_bytes import FileBytes
from hybridlog._runs.files.lines import LineReader
from hybridlog._runs.text.notes import Notes

HISTORY_NAME = re.compile(r"[^.].*\.history(\.gz)?", re.IGNORECASE)
_MAGIC = b"HYBRIDLOGHISTORY"
# For the sites and contexts that records refer to, shared among the histories that are open.
_MEMORY = 64 << 20

_Decode = Callable[[int], tuple[bytes, set[str]]]


def is_history(path: Path) -> bool:
    """By its name, or else by how it begins."""
    try:
        return path.is_file() and (
            bool(HISTORY_NAME.fullmatch(path.name))
            or FileBytes(path, path.stat().st_ino).read(0, len(_MAGIC)) == _MAGIC
        )
    except OSError:
        return False


class HistoryLines(LineReader):
    """All the records, oldest first. `open_at_once` counts the histories that are being read."""

    def __init__(self, path: Path, inode: int, notes: Notes, open_at_once: int = 1) -> None:
        super().__init__(path, inode, notes)
        self._memory = _MEMORY // open_at_once
        self._decode: _Decode | None = None

    def _next_lines(self, size: int) -> tuple[bytes, set[str]]:
        self._decode = self._decode or _native.open_history(self._bytes.read, self._memory)
        return self._decode(size // 2)  # to make up for the segment that the decoder holds

    def read(self, size: int) -> list[bytes]:
        text, remarks = self._next_lines(size)
        for remark in (*sorted(remarks), *filter(None, [self._bytes.error])):
            self._notes.add(f"{self._path}: {remark}")
        lines = text.split(b"\n")[:-1]
        self.offset += len(text)
        self.number += len(lines)
        return lines


class LastHistoryLines(HistoryLines):
    """The last `count` records of one process within `span`, which is in nanoseconds."""

    def __init__(
        self, path: Path, inode: int, notes: Notes, count: int, host: str, pid: int, span: range
    ) -> None:
        super().__init__(path, inode, notes)
        self._wanted = (count, host.encode(errors="replace"), pid, span.start, span.stop)

    def _next_lines(self, size: int) -> tuple[bytes, set[str]]:
        if self.number:
            return b"", set()
        return _native.last_of_history(self._bytes.read, self._memory, *self._wanted)
