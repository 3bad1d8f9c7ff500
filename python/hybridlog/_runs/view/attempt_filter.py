"""Tells which attempt a record belongs to, with the attempts numbered as `report` numbers them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.records import Batch, Record, event_of, writer_of
from hybridlog._runs.model.attempts import Attempt, find_attempts, numbered
from hybridlog._runs.model.scan import scan
from hybridlog._runs.text.notes import Notes, Progress
from hybridlog._runs.view.times import EARLIEST, Period

_began = attrgetter("began")


class _Span(NamedTuple):
    """A time in which an attempt wrote. Spans are compared only within a host, by one clock."""

    began: datetime
    last_seen: datetime
    attempt: int


class AttemptFilter:
    """`find_again` is for files that still grow: a new attempt may begin in them."""

    def __init__(
        self,
        number: int,
        files: Sequence[RunFile],
        progress: Progress,
        find_again: Callable[[], Sequence[RunFile]] | None,
    ) -> None:
        self._number = number
        self._progress = progress
        self._find_again = find_again
        attempt = numbered(self._scan(files), number)
        own = [*attempt.ranks.values(), *attempt.launchers]
        self.period = Period(min(map(_began, own)), max(one.last_seen for one in own))

    def apply(self, batch: Batch) -> Batch:
        if self._find_again and any(map(self._is_new_start, *batch)):
            self._scan(self._find_again())
        return batch.only(number == self._number for number in map(self._attempt_of, *batch))

    def _scan(self, files: Sequence[RunFile]) -> list[Attempt]:
        files = [file for file in files if not file.is_history]
        notes = Notes()  # the reading that follows takes them
        with self._progress("Finding the attempts", sum(file.size for file in files)) as advance:
            processes = scan(files, notes, advance)
        by_end = sorted(processes, key=attrgetter("last_seen"))
        self._scanned_to = {one.host: one.last_seen for one in by_end}
        self._processes: dict[tuple[str, int], list[_Span]] = {}
        self._hosts: dict[str, list[_Span]] = {}
        attempts = find_attempts(processes)
        for number, attempt in enumerate(attempts, 1):
            by_host = defaultdict(list)
            for one in (*attempt.ranks.values(), *attempt.launchers):
                span = _Span(one.began, one.last_seen, number)
                self._processes.setdefault((one.host, one.pid), []).append(span)
                by_host[one.host].append(span)
            for host, spans in by_host.items():
                whole = _Span(min(spans).began, max(span.last_seen for span in spans), number)
                self._hosts.setdefault(host, []).append(whole)
        for spans in (*self._processes.values(), *self._hosts.values()):
            spans.sort()
        self._all = sorted(span for spans in self._hosts.values() for span in spans)
        return attempts

    def _is_new_start(self, record: Record, time: datetime) -> bool:
        event = event_of(record) or {}
        is_start = event.get("event") == "start" and event.get("role") != "worker"
        return is_start and time > self._scanned_to.get(writer_of(record)[0], EARLIEST)

    def _attempt_of(self, record: Record, time: datetime) -> int:
        host, pid = writer_of(record)
        own = self._processes.get((host, pid), [])
        begun = bisect_right(own, time, key=_began)
        last = own[begun - 1] if begun else None
        if last and time <= last.last_seen:
            return last.attempt
        # A worker's record, or one in a history, goes with the attempt that last began on its host.
        spans = self._hosts.get(host, self._all)
        current = spans[max(bisect_right(spans, time, key=_began) - 1, 0)]
        is_own = last and last.attempt == current.attempt
        if begun < len(own) and time > current.last_seen and not is_own:
            return own[begun].attempt  # it had yet to learn its rank
        return current.attempt
