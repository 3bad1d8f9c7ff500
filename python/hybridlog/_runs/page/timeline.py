"""Gathers what the page draws, in a second pass over the files and in bounded memory."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import repeat

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.records import Batch, Record, rank_of, writer_of
from hybridlog._runs.report.contents import Report
from hybridlog._runs.stream.collapse import Collapser, Line
from hybridlog._runs.stream.entries import Entry, entries_of, without_evidence
from hybridlog._runs.stream.merge import merged
from hybridlog._runs.text.humanize import shortened
from hybridlog._runs.text.notes import Notes

_LINES_BEFORE, _LINES_AFTER, _OWN_LINES = 12, 16, 8
_MOST_MARKS = 20_000


@dataclass
class Mark:
    """The worst line that a rank logged in one column of the picture."""

    time: datetime
    level: int
    text: str
    count: int = 1


class Timeline:
    def __init__(
        self, report: Report, files: Sequence[RunFile], advance: Callable[[int], None]
    ) -> None:
        attempt, finding = report.attempt, report.finding
        self.began = attempt.began
        self.span = max(attempt.last_seen - attempt.began, timedelta(milliseconds=1))
        self.columns = max(20, min(400, 4 * _MOST_MARKS // len(attempt.ranks)))
        self.active: dict[int, bytearray] = defaultdict(lambda: bytearray(self.columns))
        self.marks: dict[int, dict[int, Mark]] = defaultdict(dict)
        self._columns_a_mark = -(-self.columns * len(attempt.ranks) // _MOST_MARKS)
        self._attempt = attempt
        self._blamed = finding.rank if finding else None
        self._focus = finding.time if finding and report.has_failed else attempt.last_seen
        self._before: deque[Line] = deque(maxlen=_LINES_BEFORE)
        self._own: deque[Line] = deque(maxlen=_OWN_LINES)
        self._after: list[Line] = []

        notes = Notes()  # the first pass has taken them
        sources = [(file, file.reader(notes)) for file in files]
        collapser = Collapser()
        for entries in merged(sources, self._convert, notes, advance):
            self._place(entries)
            if len(self._after) < _LINES_AFTER:
                self._keep(collapser.feed(entries))
        self._keep(collapser.flush())
        own = [line for line in self._own if not any(line is other for other in self._before)]
        # Those around the first failure, with the failed rank's last; else the last lines.
        self.lines = [*own, *self._before, *self._after]
        self.failure_line = self._own[-1] if self._own else None

    def _convert(self, batch: Batch, rank: int | None) -> list[Entry]:
        batch = without_evidence(batch)
        return entries_of(batch.only(map(self._is_in_lane, *batch, repeat(rank))), rank)

    def _is_in_lane(self, record: Record, time: datetime, rank: int | None) -> bool:
        """Whether the rank's process in this attempt, or one of its workers, wrote the record."""
        process = self._attempt.ranks.get(rank_of(record) if rank is None else rank)
        if process is None or not process.began <= time <= process.last_seen:
            return False
        host, pid = writer_of(record)
        # Others' beginnings and ends would read like the rank's own.
        return pid == process.pid or ("hybridlog" not in record and host == process.host)

    def _place(self, entries: list[Entry]) -> None:
        began, width, last = self.began, self.span / self.columns, self.columns - 1
        for _, time, rank, text, level, _ in entries:
            column = min((time - began) // width, last)
            self.active[rank][column] = 1
            if level >= logging.WARNING:
                marks, slot = self.marks[rank], column // self._columns_a_mark
                mark = marks.get(slot)
                if mark is None or level > mark.level:
                    count = mark.count + 1 if mark else 1
                    marks[slot] = Mark(time, level, shortened(text, 160), count)
                else:
                    mark.count += 1

    def _keep(self, lines: list[Line]) -> None:
        for line in lines:
            if line[0][1] <= self._focus:
                self._before.append(line)
                if self._blamed in line[1]:
                    self._own.append(line)
            elif len(self._after) < _LINES_AFTER:
                self._after.append(line)
