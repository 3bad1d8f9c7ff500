"""Watches a run's folders for new lines, new ranks and rotated files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hybridlog._runs.files.discovery import (
    RunFile,
    candidates,
    inspect,
    why_no_files,
    without_copies,
)
from hybridlog._runs.files.lines import START
from hybridlog._runs.files.records import RecordReader
from hybridlog._runs.text.notes import InputError, Notes


class Follower:
    """Knows a file by its first record, so it keeps its place through any kind of rotation."""

    def __init__(
        self, paths: Sequence[Path], notes: Notes, read: Sequence[tuple[RunFile, RecordReader]]
    ) -> None:
        """It goes on from where the readers in `read` stand."""
        self._paths = paths
        self._notes = notes
        self._seen: dict[Path, tuple[int, int, int]] = {}
        self._readers = {file.identity: reader for file, reader in read}
        self._rank_fields = {file.identity: file.rank_fields for file, _ in read}

    def poll(self) -> list[tuple[RunFile, RecordReader]]:
        """The files that have changed, each with a reader that starts where the last stopped."""
        seen, changed = {}, []
        for path in self._candidates():
            try:
                status = path.stat()
                seen[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
                if seen[path] != self._seen.get(path):
                    changed.append(inspect(path))
            except (OSError, InputError) as error:
                if not self._seen:  # later, it is a file in the act of being made or moved
                    self._notes.add(f"waiting: {error}")
        self._seen = seen
        return [
            (self._known(file), self._resume(file)) for file in without_copies(changed, Notes())
        ]

    def _known(self, file: RunFile) -> RunFile:
        """So that a file is not searched for its events at each change."""
        return replace(
            file, rank_fields=self._rank_fields.setdefault(file.identity, file.rank_fields)
        )

    def _candidates(self) -> Iterator[Path]:
        for path in self._paths:
            try:
                found = candidates(path, self._notes)
                if not found and not self._readers and path.is_dir():
                    self._notes.add(f"waiting: {why_no_files(path)}")
            except InputError as error:
                found = []
                if not self._readers:
                    self._notes.add(f"waiting: {error}")
            yield from found
            if found == [path]:
                yield from self._rotated_from(path)

    def _rotated_from(self, path: Path) -> Iterator[Path]:
        """Where a file that was named by itself has gone, with its last lines unread."""
        if (before := self._seen.get(path)) is not None:
            with suppress(OSError):
                if path.stat().st_ino != before[0]:
                    beside = path.parent.iterdir()
                    yield from (other for other in beside if other.lstat().st_ino == before[0])

    def _resume(self, file: RunFile) -> RecordReader:
        last = self._readers.get(file.identity)
        place = last.lines.place if last else START
        reader = RecordReader(file.path, file.inode, self._notes, resume_at=place, growing=True)
        self._readers[file.identity] = reader
        return reader
