"""Tells which attempt a record belongs to."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from hybridlog._runs.files.records import Batch, Record, writer_of
from hybridlog._runs.model.attempts import Attempt

_began = attrgetter("began")


class _Span(NamedTuple):
    """A time in which an attempt wrote. Spans are compared only within a host, by one clock."""

    began: datetime
    last_seen: datetime
    attempt: int


class RecordAttempts:
    """The attempts are counted from 1."""

    def __init__(self, attempts: Sequence[Attempt]) -> None:
        self._processes: dict[tuple[str, int], list[_Span]] = {}
        self._hosts: dict[str, list[_Span]] = {}
        for number, attempt in enumerate(attempts, 1):
            by_host = defaultdict(list)
            for one in (*attempt.ranks.values(), *attempt.launchers, *attempt.workers):
                span = _Span(*one.clock.written_between(one.last_seen), number)
                self._processes.setdefault((one.host, one.pid), []).append(span)
                by_host[one.host].append(span)
            for host, spans in by_host.items():
                whole = _Span(min(spans).began, max(span.last_seen for span in spans), number)
                self._hosts.setdefault(host, []).append(whole)
        for spans in (*self._processes.values(), *self._hosts.values()):
            spans.sort()
        self._all = sorted(span for spans in self._hosts.values() for span in spans)
        self._is_alone = len(attempts) == 1

    def only(self, number: int, batch: Batch) -> Batch:
        if self._is_alone:
            return batch
        return batch.only(number == found for found in map(self.attempt_of, *batch))

    def attempt_of(self, record: Record, time: datetime) -> int:
        if self._is_alone:
            return 1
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
