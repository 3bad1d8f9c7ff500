"""Gathers what the page draws, in a second pass over the files and in bounded memory."""

import logging
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache, reduce
from itertools import repeat
from operator import contains, itemgetter, or_

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.records import Batch, Record, rank_of, writer_of
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.model.record_attempts import RecordAttempts
from hybridlog._runs.report.contents import Report
from hybridlog._runs.stream.collapse import Collapser, Line
from hybridlog._runs.stream.entries import Entry, entries_of, without_evidence
from hybridlog._runs.stream.merge import merged
from hybridlog._runs.text.humanize import shortened
from hybridlog._runs.text.notes import Notes

_LINES_BEFORE, _LINES_AFTER, _OWN_LINES = 12, 16, 8
_COLUMNS, _COLUMNS_A_SHARED_MARK, _MOST_MARKS = 400, 10, 8000
# A merge holds a part of each of its files, so a large job is merged in several.
_RANKS_A_MERGE = 256


@dataclass(slots=True)
class Mark:
    """The worst line that a rank logged in one stretch of the picture."""

    time: datetime
    level: int
    text: str
    count: int = 1


class Timeline:
    columns = _COLUMNS

    def __init__(
        self,
        report: Report,
        attempts: Sequence[Attempt],
        files: Sequence[RunFile],
        advance: Callable[[int], None],
    ) -> None:
        attempt, finding = report.attempt, report.finding
        self.began = attempt.began
        self.span = max(attempt.last_seen - attempt.began, timedelta(milliseconds=1))
        self.marks: dict[int, dict[int, Mark]] = defaultdict(dict)
        self._active: dict[int, int] = defaultdict(int)  # a bit for each column in which it logged
        self._columns_a_mark = -(-_COLUMNS * len(attempt.ranks) // _MOST_MARKS)
        self._report, self._attempts = report, RecordAttempts(attempts)
        self._blamed = finding.rank if finding else None
        self._focus = finding.time if finding and report.has_failed else attempt.last_seen

        parts = defaultdict(list)
        for file in files:
            parts[(file.rank or 0) // _RANKS_A_MERGE].append(file)
        excerpt = _Excerpt(self._focus, self._blamed)
        excerpt.keep(_joined([self._read(part, advance) for part in parts.values()]))
        # Those around the first failure, with the failed rank's last; else the last lines.
        self.lines = excerpt.lines
        self.failure_line = excerpt.own[-1] if excerpt.own else None

    def activity(self, ranks: Sequence[int]) -> str:
        """A 1 for each column in which one of them logged, and else a 0."""
        return f"{reduce(or_, (self._active.get(rank, 0) for rank in ranks)):b}"[::-1]

    def marks_of(self, ranks: Sequence[int]) -> Iterable[Mark]:
        if len(ranks) == 1:
            return self.marks[ranks[0]].values()
        shared: dict[int, Mark] = {}
        for rank in ranks:
            for mark in self.marks.get(rank, {}).values():
                _add(shared, self._column(mark.time) // _COLUMNS_A_SHARED_MARK, replace(mark))
        return shared.values()

    def _read(self, files: Sequence[RunFile], advance: Callable[[int], None]) -> list[Line]:
        notes = Notes()  # the first pass has taken them
        sources = [(file, file.reader(notes)) for file in files]
        collapser, excerpt = Collapser(), _Excerpt(self._focus, self._blamed)
        for entries in merged(sources, self._convert, notes, advance):
            self._place(entries)
            if len(excerpt.after) < _LINES_AFTER:
                excerpt.keep(collapser.feed(entries))
        excerpt.keep(collapser.flush())
        return excerpt.lines

    def _convert(self, batch: Batch, rank: int | None) -> list[Entry]:
        batch = self._attempts.only(self._report.number, without_evidence(batch))
        if rank not in self._report.attempt.ranks or any(
            map(contains, batch.records, repeat("hybridlog"))
        ):
            batch = batch.only(map(self._is_in_lane, batch.records, repeat(rank)))
        return entries_of(batch, rank)

    def _is_in_lane(self, record: Record, rank: int | None) -> bool:
        """The beginnings and ends of a rank's workers would read like its own."""
        process = self._report.attempt.ranks.get(rank_of(record) if rank is None else rank)
        return process is not None and (
            "hybridlog" not in record or writer_of(record)[1] == process.pid
        )

    def _column(self, time: datetime) -> int:
        return min(max(int((time - self.began) / self.span * _COLUMNS), 0), _COLUMNS - 1)

    def _place(self, entries: list[Entry]) -> None:
        """They are sorted, so that a search finds where each column ends."""
        active, start = self._active, 0
        while start < len(entries):
            column = self._column(entries[start][1])
            stop = bisect_right(entries, column, start, key=lambda entry: self._column(entry[1]))
            for rank in {entry[2] for entry in entries[start:stop]}:
                active[rank] |= 1 << column
            start = stop
        for _, time, rank, text, level, _ in [one for one in entries if one[4] >= logging.WARNING]:
            mark = Mark(time, level, _shared(shortened(text, 160)))
            _add(self.marks[rank], self._column(time) // self._columns_a_mark, mark)


@lru_cache(maxsize=256)
def _shared(text: str) -> str:
    """One copy of what many ranks have logged."""
    return text


def _add(marks: dict[int, Mark], slot: int, mark: Mark) -> None:
    if (known := marks.setdefault(slot, mark)) is not mark:
        marks[slot] = mark if mark.level > known.level else known
        marks[slot].count = known.count + mark.count


class _Excerpt:
    """The lines on both sides of a time, and the last of one rank before it."""

    def __init__(self, focus: datetime, rank: int | None) -> None:
        self._focus, self._rank = focus, rank
        self._before: deque[Line] = deque(maxlen=_LINES_BEFORE)
        self.own: deque[Line] = deque(maxlen=_OWN_LINES)
        self.after: list[Line] = []

    @property
    def lines(self) -> list[Line]:
        own = [line for line in self.own if not any(line is other for other in self._before)]
        return [*own, *self._before, *self.after]

    def keep(self, lines: list[Line]) -> None:
        for line in lines:
            if line[0][1] <= self._focus:
                self._before.append(line)
                if self._rank in line[1]:
                    self.own.append(line)
            elif len(self.after) < _LINES_AFTER:
                self.after.append(line)


def _joined(parts: list[list[Line]]) -> list[Line]:
    """Collapses the lines of several merges, as one merge would have."""
    if len(parts) == 1:
        return parts[0]
    # A Collapser takes each merge for one rank.
    stand_ins = [(*entry[:2], n, *entry[3:]) for n, part in enumerate(parts) for entry, _ in part]
    if not stand_ins:
        return []
    collapser = Collapser()
    lines = collapser.feed(sorted(stand_ins, key=itemgetter(0))) + collapser.flush()
    unused = [iter(sorted(part, key=lambda line: line[0][0])) for part in parts]
    sharers = ([next(unused[number]) for number in numbers] for _, numbers in lines)
    return [(alike[0][0], [rank for _, ranks in alike for rank in ranks]) for alike in sharers]
