"""Decides what went wrong, from the facts alone. It reads nothing, and words nothing."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.diagnosis.remarks import remarks_on
from hybridlog._runs.diagnosis.rules import find
from hybridlog._runs.diagnosis.situation import Situation, earliest
from hybridlog._runs.model.attempts import Attempt, numbered
from hybridlog._runs.stacks.frames import Address
from hybridlog._runs.stacks.places import outside_platform

# Older files than this may not be those of the job that the user has in mind.
_OLD = timedelta(minutes=1)
_MOST_OTHERS = 3


class Diagnosis:
    def __init__(self, attempts: Sequence[Attempt], number: int, now: datetime) -> None:
        self.attempt = numbered(attempts, number)
        self.number, self.count = number, len(attempts)
        self.now = now
        situation = Situation(self.attempt, now)
        self.endings = situation.endings  # in the order of the ranks
        self.missing = situation.missing  # the ranks that have no records
        self.finding = finding = find(situation)
        self.states = situation.graph.states  # by rank
        has_halted = finding and (situation.is_held_up or finding.parties)
        self.waits = situation.graph.waits if has_halted else {}
        self.waiting = [one.ending for one in self.waits] if finding and finding.is_held_up else []
        self.timeout = situation.first_timeout
        # The first thing that came from outside: a signal's name, or CTRL_C.
        self.stop = earliest(situation.terminated).stop if situation.terminated else None
        # A rank that finished, or that makes progress, has none.
        self.stacks = {one.ending: one.thread for one in self.states.values() if one.thread}
        suspects = filter(None, map(self.states.get, finding.suspects if finding else ()))
        self.other_stacks = [(one.rank, thread) for one in suspects for thread in one.other_threads]
        self.is_ongoing = situation.is_ongoing  # nothing has failed, so a finding is only a stall
        self.failure = None if self.is_ongoing else self.finding
        self.remarks = remarks_on(situation, self.finding)
        self.earlier_failures: list[Diagnosis] = []  # those that led up to it, latest first
        self.concurrent: list[Diagnosis] = []  # other jobs that wrote to the files meanwhile
        self.age: timedelta | None = None  # of the files, if they may be an earlier job's

    def idle_time(self, endings: Sequence[Ending]) -> timedelta:
        """The longest that one of them went without progress. For a running rank, up to now."""
        return max(
            one.idle_time + max(self.now - one.time, timedelta(0)) * (one.end == "running")
            for one in endings
        )

    def addresses(self) -> Iterator[Address]:
        """Those that a report may show: all of the ranks' stacks, and the places of the rest."""
        shown = [*self.stacks.values(), *(thread for _, thread in self.other_stacks)]
        for native in {thread.native: None for thread in shown}:
            yield from native
        threads = [one.thread for remark in self.remarks for one in remark.subjects[:1]]
        for one in (self, *self.earlier_failures, *self.concurrent):
            threads += [*one.stacks.values(), *(one.finding.stacks if one.finding else ())]
        for native in {thread.native: None for thread in threads if thread}:
            yield from outside_platform(native)


def diagnose(
    attempts: Sequence[Attempt], chosen: int | None, now: datetime, unchanged_for: timedelta
) -> Diagnosis:
    """Of the latest attempt, unless one is chosen. `unchanged_for` is the newest file's age."""
    diagnosis = Diagnosis(attempts, len(attempts) if chosen is None else chosen, now)
    numbers = [attempts.index(one) + 1 for one in diagnosis.attempt.concurrent[-_MOST_OTHERS:]]
    together = [diagnosis, *(Diagnosis(attempts, number, now) for number in numbers)]
    if chosen is None:  # a job that goes well must not hide one that fails beside it
        diagnosis = max(together, key=lambda one: (bool(one.failure), bool(one.finding)))
    diagnosis.concurrent = [one for one in together if one is not diagnosis]
    for earlier in range(min(one.number for one in together) - 1, 0, -1)[:_MOST_OTHERS]:
        if not (before := Diagnosis(attempts, earlier, now)).failure:
            break
        diagnosis.earlier_failures.append(before)
    # A job that dies before `setup()` leaves an earlier job's files as the latest. But whoever has
    # just copied the files of a failure knows which they are.
    age = now - diagnosis.attempt.last_seen
    is_known = chosen is not None or (unchanged_for <= _OLD and diagnosis.failure)
    is_fresh = age <= _OLD or any(one.end == "running" for one in diagnosis.endings)
    diagnosis.age = None if is_known or is_fresh else age
    return diagnosis
