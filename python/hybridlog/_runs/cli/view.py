"""`hybridlog view`: every rank's records as one stream."""

import copy
import functools
import gc
import select
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hybridlog._runs.cli.printer import Printer
from hybridlog._runs.cli.terminal import print_notes, progress
from hybridlog._runs.files.discovery import RunFile, find_files, find_histories
from hybridlog._runs.files.history import is_history
from hybridlog._runs.files.records import MAX_RANK, Batch
from hybridlog._runs.stream.collapse import Collapser, Line, uncollapsed
from hybridlog._runs.stream.entries import Entry, entries_of, without_evidence
from hybridlog._runs.stream.merge import merged
from hybridlog._runs.text.humanize import named
from hybridlog._runs.text.notes import InputError, Notes
from hybridlog._runs.view.doubt import Doubt
from hybridlog._runs.view.follow import Follower
from hybridlog._runs.view.seek_points import SeekPoints, Source
from hybridlog._runs.view.selection import Selection, only
from hybridlog._runs.view.tail import Tail, cuts
from hybridlog._runs.view.times import Clock, Period, When, period_of, shown

if TYPE_CHECKING:
    from hybridlog._runs.view.membership import Membership

_POLL_MILLISECONDS = 200
_WAIT_FOR_OTHER_RANKS_SECONDS = 1.0


class Stretch(NamedTuple):
    """The part of the run to show."""

    attempt: int | None = None
    since: When | None = None
    until: When | None = None
    tail: int | None = None


class View:
    def __init__(
        self,
        selection: Selection,
        stretch: Stretch,
        *,
        collapse: bool,
        as_json: bool,
        history: bool,
    ) -> None:
        self._selection = selection
        self._stretch = stretch
        self._collapse = collapse
        self._as_json = as_json
        self._history = history
        self._notes = Notes()
        self._printer = Printer(as_json=as_json)
        self._membership: Membership | None = None
        self._period = Period()

    def show(self, paths: Sequence[Path]) -> None:
        files = self._find(paths)
        if any(path.is_dir() for path in paths):
            self._note_missing_ranks(files)
        if not any(self._selection.takes_rank(file.rank) for file in files):
            present = {file.rank for file in files if file.rank is not None}
            raise InputError(f"--rank matches no file. There are files for {named(present)}.")
        self._choose_attempt(files)
        seek_points = self._survey(files, growing=False)
        if self._stretch.tail is None:
            self._read(seek_points, self._period, self._printer.write)
        else:
            self._show_tail(seek_points, self._stretch.tail)
        if self._stretch.tail != 0:
            for name in sorted(self._selection.unseen_fields):
                self._notes.add(f"no record that was read has a field named {name!r}")
        print_notes(self._notes)

    def follow(self, paths: Sequence[Path]) -> None:
        """Goes on until Ctrl-C, or until the reader of stdout has gone."""
        if self._history or any(map(is_history, paths)):
            raise InputError("--follow cannot read a history. Leave it out, to see what is there.")
        with suppress(InputError):  # the follower says why it cannot read a folder
            self._note_unread_history(paths)
        read = self._catch_up(paths) if self._stretch != Stretch() else []
        follower, collapser = Follower(paths, self._notes, read), Collapser()
        waiting: deque[tuple[float, int]] = deque()
        hang_up = select.poll()
        hang_up.register(sys.stdout, select.POLLHUP)
        try:
            while True:
                changed = [
                    pair for pair in follower.poll() if self._selection.takes_rank(pair[0].rank)
                ]
                for entries in self._merged(changed, self._period, lambda _: None):
                    self._printer.write(self._lines(entries, collapser))
                now = time.monotonic()
                waiting.append((now + _WAIT_FOR_OTHER_RANKS_SECONDS, collapser.opened))
                while waiting[0][0] <= now:
                    self._printer.write(collapser.release(waiting.popleft()[1]))
                print_notes(self._notes)
                gc.collect(0)  # caught errors do make cycles, and this may run for weeks
                if hang_up.poll(_POLL_MILLISECONDS):
                    return
        except KeyboardInterrupt:
            self._printer.write(collapser.release(collapser.opened))
            raise

    def _catch_up(self, paths: Sequence[Path]) -> list[Source]:
        """Shows the tail of what is there, if one is wanted. Returns where to go on from."""

        def present() -> list[RunFile]:
            try:
                return find_files([path for path in paths if path.exists()] or paths, Notes())
            except InputError:  # the follower says what it waits for
                return []

        files = present()
        self._choose_attempt(files, present)
        seek_points = self._survey(files, growing=True)
        if self._stretch.tail is None:
            return seek_points.sources(self._period.since, self._notes)
        return self._show_tail(seek_points, self._stretch.tail)

    def _choose_attempt(
        self, files: Sequence[RunFile], find_again: Callable[[], list[RunFile]] | None = None
    ) -> None:
        if self._stretch.attempt is not None:
            from hybridlog._runs.view.membership import Membership  # it loads much of `report`

            self._membership = Membership(self._stretch.attempt, files, find_again)

    def _survey(self, files: Sequence[RunFile], *, growing: bool) -> SeekPoints:
        """Settles the period, and returns the seek_points of the chosen ranks' files."""
        _, since, until, tail = self._stretch
        chosen = [file for file in files if self._selection.takes_rank(file.rank)]
        seeks = since is not None or tail is not None
        seek_points = SeekPoints(chosen, growing=growing, seeks=seeks)

        @functools.cache
        def run() -> Period:
            if self._membership:
                return self._membership.period
            if not files:
                return Period(now := datetime.now(timezone.utc), now)
            whole = seek_points if seeks and chosen == files else SeekPoints(files, growing=growing)
            return Period(files[0].first_time, whole.last_time())

        self._period = period = period_of(since, until, run)
        if period.since > period.until:
            raise InputError(
                f"--since {shown(period.since)} is after --until {shown(period.until)}"
            )
        for flag, when, moment in zip(("--since", "--until"), (since, until), period, strict=True):
            if isinstance(when, Clock) and when.is_local_and_not_utc(moment):
                self._notes.add(
                    f"{flag} is taken as local time, as in rank<N>.log: {shown(moment)}"
                )
        return seek_points

    def _show_tail(self, seek_points: SeekPoints, count: int) -> list[Source]:
        """Reads from ever further back, until the last lines are those that all would give."""
        notes, (since, until) = self._notes, self._period
        end = min(until, self._membership.period.until) if self._membership else until
        for cut in (*cuts(seek_points, Period(since, end), count, collapse=self._collapse), since):
            self._notes = copy.deepcopy(notes)  # or a bad line would count once for each try
            tail = Tail(count, Doubt(cut) if self._collapse and cut != since else None)
            sources = self._read(seek_points, Period(cut, until), tail.keep, tail.watch)
            if tail.is_exact:
                break
        if (lines := tail.lines) is not None:
            self._printer.write(lines)
            return sources
        self._notes, to_skip = notes, max(tail.seen - count, 0)
        del tail

        def write_last(lines: list[Line]) -> None:
            nonlocal to_skip
            self._printer.write(lines[to_skip:])
            to_skip = max(to_skip - len(lines), 0)

        return self._read(seek_points, Period(cut, until), write_last)

    def _find(self, paths: Sequence[Path]) -> list[RunFile]:
        """A history that is named is read even without --history."""
        named_histories = [path for path in paths if is_history(path)]
        others = [path for path in paths if path not in named_histories]
        histories = list(find_histories(paths if self._history else named_histories, self._notes))
        if not histories and not others:
            raise InputError("; ".join(self._notes.texts()) or f"{paths[0]} holds no record")
        if not self._history:
            self._note_unread_history(others)
        elif not histories:
            self._notes.add("there is no history with records. setup(history=...) keeps one.")
        try:
            return find_files(others, self._notes, histories)
        except InputError:
            if self._history:
                print_notes(self._notes)  # they say why no history could be read either
            raise

    def _note_unread_history(self, paths: Sequence[Path]) -> None:
        if any(find_histories(paths, Notes())):
            self._notes.add("this run also has a history, which `hybridlog view --history` shows")

    def _note_missing_ranks(self, files: Sequence[RunFile]) -> None:
        if all(file.rank is not None for file in files):
            size = max(max(file.world_size, (file.rank or 0) + 1) for file in files)
            if missing := set(range(min(size, MAX_RANK))) - {file.rank for file in files}:
                self._notes.add(named(missing, "has no records", "have no records"))

    def _read(
        self,
        seek_points: SeekPoints,
        period: Period,
        take: Callable[[list[Line]], None],
        watch: Callable[[list[Entry]], None] = lambda _: None,
    ) -> list[Source]:
        """Hands on all the lines of `period`. Returns the readers, each at its end."""
        sources, collapser = seek_points.sources(period.since, self._notes), Collapser()
        size = sum(file.size for file, _ in sources)
        with progress("Reading", size, wanted=not sys.stdout.isatty()) as advance:
            for entries in self._merged(sources, period, advance):
                watch(entries)
                take(self._lines(entries, collapser))
        take(collapser.release(collapser.opened))
        return sources

    def _merged(
        self, sources: Sequence[Source], period: Period, advance: Callable[[int], None]
    ) -> Iterator[list[Entry]]:
        since, until = period

        def convert(batch: Batch, rank: int | None) -> list[Entry]:
            batch = without_evidence(batch)
            if self._membership:
                batch = self._membership.apply(batch)
            batch = self._selection.apply(batch, rank)
            if period != Period():
                batch = only(batch, (since <= moment <= until for moment in batch.times))
            return entries_of(batch, rank, with_json=self._as_json)

        return merged(sources, convert, self._notes, advance)

    def _lines(self, entries: list[Entry], collapser: Collapser) -> list[Line]:
        return collapser.feed(entries) if self._collapse else uncollapsed(entries)
