"""`--follow`: the lines that are there, and then those that are added."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from hybridlog._runs.files.discovery import RunFile, find_files
from hybridlog._runs.files.history import is_history
from hybridlog._runs.stream.collapse import Collapser, Line, uncollapsed
from hybridlog._runs.text.notes import InputError, Notes
from hybridlog._runs.view.file_poller import FilePoller
from hybridlog._runs.view.progress import Progress
from hybridlog._runs.view.query import Query, note_unread_history
from hybridlog._runs.view.reader import RunReader
from hybridlog._runs.view.tail import last_lines

_WAIT_FOR_OTHER_RANKS_SECONDS = 1.0


class Follower:
    """Call `catch_up` once, and then `poll` again and again."""

    def __init__(self, query: Query, notes: Notes, progress: Progress) -> None:
        if query.history or any(map(is_history, query.paths)):
            raise InputError("--follow cannot read a history. Leave it out, to see what is there.")
        with suppress(InputError):  # the poller says why it cannot read a folder
            note_unread_history(query.paths, notes)
        self._query = query
        self._notes = notes
        self._reader = RunReader(query, self._present_files(), notes, progress, self._present_files)
        self._poller = FilePoller(query.paths, notes)
        self._collapser = Collapser()
        self._deadlines: deque[tuple[float, int]] = deque()  # each with the lines opened till then

    def catch_up(self, progress: Progress) -> Iterator[list[Line]]:
        """Passes over what is before the period. Yields the tail, if one is wanted."""
        reader = self._reader
        if self._query.tail is None:
            self._poller.resume(reader.seek_points.sources(reader.period.since, self._notes))
        else:
            yield from last_lines(reader, self._query.tail, progress)
            self._poller.resume(reader.sources)

    def poll(self) -> Iterator[list[Line]]:
        """The new lines, but for those that another rank may yet join."""
        reader, collapser, takes = self._reader, self._collapser, self._query.selection.takes_rank
        changed = [source for source in self._poller.poll() if takes(source[0].rank)]
        entries = reader.entries_in(changed, reader.period.since, self._notes)
        yield from map(collapser.feed if self._query.collapse else uncollapsed, entries)
        now = time.monotonic()
        self._deadlines.append((now + _WAIT_FOR_OTHER_RANKS_SECONDS, collapser.opened))
        while self._deadlines[0][0] <= now:
            yield collapser.release(self._deadlines.popleft()[1])

    def flush(self) -> list[Line]:
        """The lines that `poll` has held back."""
        return self._collapser.flush()

    def _present_files(self) -> list[RunFile]:
        paths = self._query.paths
        try:
            return find_files([path for path in paths if path.exists()] or paths, Notes())
        except InputError:  # the poller says what it waits for
            return []
