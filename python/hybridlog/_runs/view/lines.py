"""The lines that answer a query about a run as it stands."""

from collections.abc import Iterator

from hybridlog._runs.stream.collapse import Line
from hybridlog._runs.view.progress import Progress, no_progress
from hybridlog._runs.view.reader import RunReader
from hybridlog._runs.view.tail import last_lines


def lines_of(reader: RunReader, progress: Progress = no_progress) -> Iterator[list[Line]]:
    """Yields them in time order, many at a time. Afterwards the reader's notes are complete."""
    query = reader.query
    if query.tail is None:
        yield from reader.lines(reader.entries(reader.period.since, reader.notes, progress))
    else:
        yield from last_lines(reader, query.tail, progress)
    if query.tail != 0:
        for name in sorted(query.selection.unseen_fields):
            reader.notes.add(f"no record that was read has a field named {name!r}")
