"""Reads the records that a query asks for, from all ranks' files, in time order."""

import functools
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timezone

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.records import Batch
from hybridlog._runs.stream.collapse import Collapser, Line, uncollapsed
from hybridlog._runs.stream.entries import Entry, entries_of, without_evidence
from hybridlog._runs.stream.merge import Source, merged
from hybridlog._runs.text.notes import Notes, Progress
from hybridlog._runs.view.query import Query
from hybridlog._runs.view.seek_points import SeekPoints
from hybridlog._runs.view.times import Period, period_of


class RunReader:
    """`find_again` is for files that still grow. `progress` shows the search for the attempts."""

    def __init__(
        self,
        query: Query,
        files: Sequence[RunFile],
        notes: Notes,
        progress: Progress,
        find_again: Callable[[], Sequence[RunFile]] | None = None,
    ) -> None:
        self.query = query
        self.files = files
        self.notes = notes
        self.attempt = None
        if query.attempt is not None:
            from hybridlog._runs.view import attempt_filter  # it loads much of `report`

            self.attempt = attempt_filter.AttemptFilter(query.attempt, files, progress, find_again)
        chosen = [file for file in files if query.selection.takes_rank(file.rank)]
        growing, seeks = find_again is not None, query.since is not None or query.tail is not None
        self.seek_points = SeekPoints(chosen, growing=growing, seeks=seeks)

        @functools.cache
        def whole_run() -> Period:
            if self.attempt:
                return self.attempt.period
            if not files:
                return Period(now := datetime.now(timezone.utc), now)
            has_all = seeks and chosen == files
            points = self.seek_points if has_all else SeekPoints(files, growing=growing)
            return Period(files[0].first_time, points.last_time())

        self.period = period_of(query.since, query.until, whole_run, notes)
        self.sources: list[Source] = []  # the readers of the last reading, where it left them

    def entries(self, since: datetime, notes: Notes, progress: Progress) -> Iterator[list[Entry]]:
        """From `since` to the end of the period."""
        self.sources = self.seek_points.sources(since, notes)
        with progress("Reading", sum(file.size for file, _ in self.sources)) as advance:
            yield from self.entries_in(self.sources, since, notes, advance)

    def entries_in(
        self,
        sources: Sequence[Source],
        since: datetime,
        notes: Notes,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Iterator[list[Entry]]:
        def convert(batch: Batch, rank: int | None) -> list[Entry]:
            return entries_of(self.chosen(batch, rank, since), rank, with_json=self.query.json)

        return merged(sources, convert, notes, advance)

    def chosen(self, batch: Batch, rank: int | None, since: datetime) -> Batch:
        """The records that pass the filters."""
        batch, until = without_evidence(batch), self.period.until
        if self.attempt:
            batch = self.attempt.apply(batch)
        batch = self.query.selection.apply(batch, rank)
        if (since, until) != Period():
            batch = batch.only(since <= moment <= until for moment in batch.times)
        return batch

    def lines(self, entries: Iterator[list[Entry]]) -> Iterator[list[Line]]:
        collapser = Collapser()
        yield from map(collapser.feed if self.query.collapse else uncollapsed, entries)
        yield collapser.flush()
