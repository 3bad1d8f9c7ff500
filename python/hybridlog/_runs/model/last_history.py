"""Finds what a rank last wrote to its history."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from hybridlog._runs.files.discovery import history_beside, lines_beside
from hybridlog._runs.files.history import LastHistoryLines
from hybridlog._runs.files.rank_fields import RankFields
from hybridlog._runs.files.records import RecordReader
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.model.processes import Process
from hybridlog._runs.stream.entries import Entry, entries_of
from hybridlog._runs.text.notes import Notes

_MOST_LINES = 10
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_LARGEST = 2**63 - 1


def last_history(process: Process, attempts: Sequence[Attempt], notes: Notes) -> list[Entry]:
    """The entries of the rank's own process, oldest first. No other rank's history is opened."""
    path = history_beside(process.folder, process.rank)
    if path is None or abs(process.pid) > _LARGEST:
        return []
    # In a container, each attempt may have the same host and pid.
    namesakes = (
        other.began
        for attempt in attempts
        if (other := attempt.ranks.get(process.rank))
        and (other.host, other.pid) == (process.host, process.pid)
        and other.began > process.began
    )
    span = range(_nanoseconds(process.began), min(map(_nanoseconds, namesakes), default=_LARGEST))
    inode = path.stat().st_ino
    lines = LastHistoryLines(path, inode, notes, _MOST_LINES, process.host, process.pid, span)
    batch = RecordReader(path, inode, notes, lines=lines).read()
    if batch is None:
        return []
    RankFields(process.rank).mark(batch, lines_beside(process.folder, process.rank))
    entries = entries_of(batch, process.rank, with_json=True)
    return sorted(entries, key=lambda entry: entry[1])


def _nanoseconds(time: datetime) -> int:
    return min(max((time - _EPOCH) // timedelta(microseconds=1) * 1000, 0), _LARGEST)
