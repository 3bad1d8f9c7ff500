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
from hybridlog._runs.stacks.threads import is_in_users_code

# Older files than this may not be those of the job that the user has in mind.
_OLD = timedelta(minutes=1)
_MOST_EARLIER_FAILURES = 3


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
        self.waits = (
            situation.graph.waits if finding and (finding.is_held_up or finding.parties) else {}
        )
        # A rank that finished, or that makes progress, has none.
        self.stacks = {one.ending: one.thread for one in self.states.values() if one.thread}
        if finding and finding.problem == "killed" and not finding.stacks:
            self.stacks = {
                one: at for one, at in self.stacks.items() if one not in finding.subjects
            }
        # The rest of the suspects' threads, if they are in the user's code.
        self.other_stacks = [
            (one.rank, thread)
            for one in (finding.subjects if finding else ())
            for thread in (one.thread, *one.other_threads)
            if thread
            and one in self.stacks
            and thread is not self.stacks[one]
            and is_in_users_code(thread)
            and not (thread.is_main and self.stacks[one].is_main)
            and not (thread.is_signalled and self.stacks[one].has_crashed)
        ]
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
        shown = [*self.stacks.values(), *(thread for _, thread in self.other_stacks)]
        for native in {thread.native: None for thread in shown}:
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
