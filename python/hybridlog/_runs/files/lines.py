"""Splits a file's bytes into lines, in bounded memory."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hybridlog._runs.files.file_bytes import FileBytes
from hybridlog._runs.text.notes import Notes

# Room for a message of 1 MiB in which every byte needs a six-character escape.
MAX_LINE_BYTES = 8 << 20


class Position(NamedTuple):
    """The start of a line in the inflated text, `number` lines after the offset `counted_from`."""

    offset: int = 0
    number: int = 0
    counted_from: int = 0


START = Position()


class LineReader:
    """Yields whole lines, a few at a time."""

    def __init__(
        self, path: Path, notes: Notes, inode: int | None = None, start: Position = START
    ) -> None:
        self.offset = start.offset  # of the first byte that no returned line holds
        self.number = start.number  # how many lines were returned
        self.rest = b""  # what follows the last line end
        self._counted_from = start.counted_from
        self.path = path
        self._inode = inode
        self._notes = notes
        self.file = FileBytes(path, inode)

    @property
    def position(self) -> Position:
        return Position(self.offset, self.number, self._counted_from)

    def note_skipped(self, number: int, reason: str) -> None:
        self._notes.skip_line(self.path, self._lines_before + number, reason)

    @cached_property
    def _lines_before(self) -> int:
        """Only a note needs a line's number, so the lines that were passed over wait for one."""
        text, end = FileBytes(self.path, self._inode), self._counted_from
        starts = range(0, end, 1 << 20)
        return sum(text.read(start, min(end - start, 1 << 20)).count(b"\n") for start in starts)

    def read(self, size: int) -> list[bytes]:
        """The lines in about `size` bytes; none at the end of the file."""
        while True:
            self._read_to_line_end(size)
            first_end = self.rest.find(b"\n") + 1
            if (first_end or len(self.rest)) <= MAX_LINE_BYTES:
                break
            self._skip_long_line()
        if not first_end:
            if cause := self.file.error:
                number = self._lines_before + self.number
                self._notes.add(f"{self.path}: cannot read past line {number}: {cause}")
            return []
        end = self.rest.rfind(b"\n") + 1
        lines = self.rest[: end - 1].split(b"\n")
        self.rest = self.rest[end:]
        self.offset += end
        self.number += len(lines)
        return lines

    def _read_to_line_end(self, size: int) -> None:
        """In small pieces, since each of a thousand readers keeps what it has read too far."""
        pieces, length = [self.rest], len(self.rest)
        while length <= MAX_LINE_BYTES and (data := self.file.read(self.offset + length, size)):
            pieces.append(data)
            length += len(data)
            if b"\n" in data:
                break
            size = max(size, 16 << 10)
        self.rest = b"".join(pieces)

    def _skip_long_line(self) -> None:
        self.number += 1
        self.note_skipped(self.number, f"over {MAX_LINE_BYTES >> 20} MiB")
        while self.rest and b"\n" not in self.rest:
            self.offset += len(self.rest)
            self.rest = self.file.read(self.offset, 1 << 16)
        skipped, newline, self.rest = self.rest.partition(b"\n")
        self.offset += len(skipped) + len(newline)
