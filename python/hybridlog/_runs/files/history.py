"""Reads a rank<N>.history as if it were a file of JSON lines. The core decodes it."""

import os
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


def is_history(path: Path) -> bool:
    """By its name, or else by how it begins."""
    return os.path.isfile(path) and (
        bool(HISTORY_NAME.fullmatch(path.name)) or FileBytes(path).read(0, len(_MAGIC)) == _MAGIC
    )


class HistoryLines(LineReader):
    """All the records, oldest first. `open_at_once` counts the histories that are being read."""

    def __init__(self, path: Path, notes: Notes, inode: int | None, open_at_once: int = 1) -> None:
        super().__init__(path, notes, inode)
        self._memory = _MEMORY // open_at_once
        self._decode: Callable[[int], tuple[bytes, set[str]]] | None = None

    def keep_to_last(self, count: int, host: str, pid: int, span: range) -> None:
        """Of the records of one process within `span`, which is in nanoseconds."""
        wanted = count, host.encode(errors="replace"), pid, span.start, span.stop
        once = iter([_native.last_of_history(self.file.read, self._memory, *wanted)])
        self._decode = lambda size: next(once, (b"", set()))

    def read(self, size: int) -> list[bytes]:
        self._decode = self._decode or _native.open_history(self.file.read, self._memory)
        text, remarks = self._decode(size // 2)  # to make up for the segment that it holds
        for remark in (*sorted(remarks), *filter(None, [self.file.error])):
            self._notes.add(f"{self.path}: {remark}")
        lines = text.split(b"\n")[:-1]
        self.offset += len(text)
        self.number += len(lines)
        return lines
