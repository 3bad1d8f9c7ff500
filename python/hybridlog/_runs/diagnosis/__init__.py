"""Decides what went wrong, from the facts alone. It reads nothing, and words nothing."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.diagnosis.remarks import remarks_on
from hybridlog._runs.diagnosis.rules import find
from hybridlog._runs.diagnosis.situation import Situation
from hybridlog._runs.model.attempts import Attempt, numbered
from hybridlog._runs.stacks.frames import Address
from hybridlog._runs.stacks.places import outside_platform

# Older files than this may not be those of the job that the user has in mind.
_OLD = timedelta(minutes=1)
_MOST_EARLIER_FAILURES = 3


class Diagnosis:
    def __init__(self, attempts: Sequence[Attempt], number: int, now: datetime) -> None:
        self.attempt = numbered(attempts, number)
        self.number, self.count = number, len(attempts)
        self.now = now
        situation = Situation(self.attempt)
        self.endings = situation.endings  # in the order of the ranks
        self.missing = situation.missing  # the ranks that have no records
        # A rank that finished, or that makes progress, has none.
        self.stacks = {one: stack for one in self.endings if (stack := situation.stack_of(one))}
        self.finding = find(situation)
        self.is_ongoing = situation.is_ongoing  # nothing has failed, so a finding is only a stall
        self.failure = None if self.is_ongoing else self.finding
        self.remarks = remarks_on(situation, self.finding)
        self.earlier_failures: list[Diagnosis] = []  # those that led up to it, latest first
        self.age: timedelta | None = None  # of the files, if they may be an earlier job's

    def idle_time(self, endings: Sequence[Ending]) -> timedelta:
        """The longest that one of them went without progress. For a running rank, up to now."""
        return max(
            one.idle_time + max(self.now - one.time, timedelta(0)) * (one.end == "running")
            for one in endings
        )

    def addresses(self) -> Iterator[Address]:
        """Those that a report may show: all of the ranks' stacks, and the places of the rest."""
        for native in {thread.native: None for thread in self.stacks.values()}:
            yield from native
        threads = [one.thread for remark in self.remarks for one in remark.subjects[:1]]
        for one in (self, *self.earlier_failures):
            threads += [*one.stacks.values(), *(one.finding.stacks if one.finding else ())]
        for native in {thread.native: None for thread in threads if thread}:
            yield from outside_platform(native)


def diagnose(
    attempts: Sequence[Attempt], number: int, now: datetime, unchanged_for: timedelta | None
) -> Diagnosis:
    """`unchanged_for` is the time since a file last changed; None if the user chose `number`."""
    diagnosis = Diagnosis(attempts, number, now)
    for earlier in range(number - 1, 0, -1)[:_MOST_EARLIER_FAILURES]:
        if not (before := Diagnosis(attempts, earlier, now)).failure:
            break
        diagnosis.earlier_failures.append(before)
    # A job that dies before `setup()` leaves an earlier job's files as the latest. But whoever has
    # just copied the files of a failure knows which they are.
    age = now - diagnosis.attempt.last_seen
    is_known = unchanged_for is None or (unchanged_for <= _OLD and diagnosis.failure)
    is_fresh = age <= _OLD or any(one.end == "running" for one in diagnosis.endings)
    diagnosis.age = None if is_known or is_fresh else age
    return diagnosis
