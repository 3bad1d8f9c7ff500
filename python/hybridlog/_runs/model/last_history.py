"""Finds what a rank last wrote to its history."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from hybridlog._runs.files.history import HistoryLines
from hybridlog._runs.files.names import file_of_rank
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
    path = file_of_rank(process.folder, process.rank, "history")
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
    lines = HistoryLines(path, notes, None)
    lines.keep_to_last(_MOST_LINES, process.host, process.pid, span)
    if (batch := RecordReader(lines).read()) is None:
        return []
    RankFields(process.rank).mark(batch, file_of_rank(process.folder, process.rank, "jsonl"))
    return sorted(entries_of(batch, process.rank, with_json=True), key=lambda entry: entry[1])


def _nanoseconds(time: datetime) -> int:
    return min(max((time - _EPOCH) // timedelta(microseconds=1) * 1000, 0), _LARGEST)
