"""`--follow`: the lines that are there, and then those of new records, ranks and rotated files."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hybridlog._runs.files.discovery import RunFile, find_files, inspect, without_copies
from hybridlog._runs.files.history import is_history
from hybridlog._runs.files.lines import START
from hybridlog._runs.files.names import KEPT_LINES, candidates, why_no_files
from hybridlog._runs.stream.collapse import Collapser, Line, uncollapsed
from hybridlog._runs.stream.merge import Source
from hybridlog._runs.text.notes import InputError, Notes, Progress
from hybridlog._runs.view.query import Query, note_size_cap, note_unread_history
from hybridlog._runs.view.reader import RunReader

_WAIT_FOR_OTHER_RANKS_SECONDS = 1.0


def growing_run(query: Query, notes: Notes, progress: Progress) -> RunReader:
    """A reader of the files that are there, which may be none."""
    if query.history or any(map(is_history, query.paths)):
        raise InputError("--follow cannot read a history. Leave it out, to see what is there.")
    with suppress(InputError):  # the poller says why it cannot read a folder
        note_unread_history(query.paths, notes)

    def present_files() -> list[RunFile]:
        try:
            return find_files([one for one in query.paths if one.exists()] or query.paths, Notes())
        except InputError:  # the poller says what it waits for
            return []

    files = present_files()
    note_size_cap(query, files, notes)
    return RunReader(query, files, notes, progress, present_files)


class Follower:
    """Goes on from the reader's tail, if one was wanted, and else from the start of its period."""

    def __init__(self, reader: RunReader) -> None:
        if reader.query.tail is None:
            reader.sources = reader.seek_points.sources(reader.period.since, reader.notes)
        self.collapser = Collapser()  # it has the lines that `poll` holds back
        self._reader = reader
        self._poller = _FilePoller(reader.query.paths, reader.notes, reader.sources)
        self._deadlines: deque[tuple[float, int]] = deque()  # each with the lines opened till then

    def poll(self) -> Iterator[list[Line]]:
        """The new lines, but for those that another rank may yet join."""
        reader, collapser, query = self._reader, self.collapser, self._reader.query
        changed = [one for one in self._poller.poll() if query.selection.takes_rank(one[0].rank)]
        entries = reader.entries_in(changed, reader.period.since, reader.notes)
        yield from map(collapser.feed if query.collapse else uncollapsed, entries)
        now = time.monotonic()
        self._deadlines.append((now + _WAIT_FOR_OTHER_RANKS_SECONDS, collapser.opened))
        while self._deadlines[0][0] <= now:
            yield collapser.release(self._deadlines.popleft()[1])


class _FilePoller:
    """Knows a file by its first record, so it keeps its place through any kind of rotation."""

    def __init__(self, paths: Sequence[Path], notes: Notes, sources: Sequence[Source]) -> None:
        """Goes on from where the readers of `sources` stand."""
        self._paths = paths
        self._notes = notes
        self._seen: dict[Path, tuple[int, int, int]] = {}
        self._known = {file.identity: (file, reader) for file, reader in sources}

    def poll(self) -> list[Source]:
        """The files that have changed, each with a reader that starts where the last stopped."""
        seen, changed = {}, []
        for path in self._candidates():
            try:
                status = path.stat()
                seen[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
                is_old = bool(self._seen and KEPT_LINES.fullmatch(path.name))  # they were shown
                if seen[path] != self._seen.get(path) and not is_old:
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
        reader = file.reader(self._notes, start, growing=True)
        self._known[file.identity] = file, reader
        return file, reader
