"""Watches a run's folders for new lines, new ranks and rotated files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hybridlog._runs.files.discovery import RunFile, inspect, without_copies
from hybridlog._runs.files.lines import START
from hybridlog._runs.files.paths import candidates, why_no_files
from hybridlog._runs.files.records import RecordReader
from hybridlog._runs.stream.merge import Source
from hybridlog._runs.text.notes import InputError, Notes


class FilePoller:
    """Knows a file by its first record, so it keeps its place through any kind of rotation."""

    def __init__(self, paths: Sequence[Path], notes: Notes) -> None:
        self._paths = paths
        self._notes = notes
        self._seen: dict[Path, tuple[int, int, int]] = {}
        self._known: dict[tuple[object, ...], Source] = {}  # by the file's identity

    def resume(self, sources: Sequence[Source]) -> None:
        """Goes on from where these readers stand."""
        self._known = {file.identity: (file, reader) for file, reader in sources}

    def poll(self) -> list[Source]:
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
        return list(map(self._source_for, without_copies(changed, Notes())))

    def _candidates(self) -> Iterator[Path]:
        for path in self._paths:
            try:
                found = candidates(path, self._notes)
                if not found and not self._seen and path.is_dir():
                    self._notes.add(f"waiting: {why_no_files(path)}")
            except InputError as error:
                found = []
                if not self._seen:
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

    def _source_for(self, file: RunFile) -> Source:
        start = START
        if known := self._known.get(file.identity):
            # With its `rank_fields`, the file is not searched for its events at each change.
            file, start = replace(file, rank_fields=known[0].rank_fields), known[1].lines.position
        reader = RecordReader(file.path, file.inode, self._notes, resume_at=start, growing=True)
        self._known[file.identity] = file, reader
        return file, reader
