"""Applies the rules to an attempt, and gathers all that a report shows of it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.diagnosis.findings import Finding
from hybridlog._runs.diagnosis.places import stack_of
from hybridlog._runs.diagnosis.rules import RULES
from hybridlog._runs.diagnosis.situation import Situation
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.report.headline import headline, waited
from hybridlog._runs.report.remarks import remarks
from hybridlog._runs.stacks.snapshots import Group, Stacks
from hybridlog._runs.text.humanize import duration

# Older files than this may not be those of the job that the user has in mind.
_OLD = timedelta(minutes=1)
_MOST_EARLIER_FAILURES = 3


class Verdict:
    """At most one of `failure` and `stall` is set. `stall` is for a job that has not failed yet."""

    def __init__(self, attempt: Attempt, stacks: Stacks) -> None:
        self._situation = situation = Situation(attempt, stacks)
        self.attempt = attempt
        self.missing = situation.missing
        self.finding = next(filter(None, (rule(situation) for rule in RULES)), None)
        self.failure = None if situation.is_ongoing else self.finding
        self.stall = None if self.failure else self.finding
        self.headline = headline(situation, self.finding)

    @cached_property
    def caveats(self) -> list[str]:
        return remarks(self._situation, self.finding)

    @cached_property
    def endings(self) -> list[Ending]:
        """The ranks' ends in the light of the finding."""
        finding, situation = self.finding, self._situation
        if finding is None:
            return situation.endings
        if self.stall:
            return [_while_stalled(ending) for ending in situation.endings]
        blamed = finding.subjects[0] if finding.rank is not None else None
        return [_as_blamed(one, finding) if one is blamed else one for one in situation.endings]

    @cached_property
    def groups(self) -> list[Group]:
        """The ranks' last stacks. A rank that finished, or that makes progress, has none."""
        situation = self._situation
        threads = {
            one.rank: stack for one in situation.endings if (stack := stack_of(situation, one))
        }
        return situation.stacks.group(threads)

    @property
    def stalled_for(self) -> timedelta:
        """How long ranks have waited; where none waits, how long they have made no progress."""
        situation = self._situation
        idle = self.stall.subjects if self.stall and not situation.is_held_up else situation.waiting
        return waited(situation, idle)

    def tell_age(self, written: timedelta) -> None:
        """A job that dies before `setup()` leaves an earlier job's files as the latest.

        `written` is how long ago a file was last changed. Whoever has just copied the files of a
        failure knows which they are.
        """
        age = self._situation.now - self.attempt.last_seen
        is_running = any(ending.end == "running" for ending in self._situation.endings)
        if age > _OLD and not is_running and (written > _OLD or not self.failure):
            self.headline += f"; these files are {duration(age)} old"

    def tell_earlier_failures(self, earlier: Sequence[Attempt]) -> None:
        """Those that led straight up to this attempt."""
        for number in range(len(earlier), 0, -1)[:_MOST_EARLIER_FAILURES]:
            verdict = Verdict(earlier[number - 1], self._situation.stacks)
            if not verdict.failure:
                break
            self.caveats.append(f"Attempt {number} failed: {verdict.headline}")


def _while_stalled(ending: Ending) -> Ending:
    if not ending.stall or ending.is_over:
        return ending
    what = f"waits in {ending.waits_in}" if ending.waits_in else "makes no progress"
    return replace(ending, what=what)


def _as_blamed(ending: Ending, finding: Finding) -> Ending:
    then = "then" if ending.is_over else "and"
    if finding.story == "killed":
        return replace(ending, end="killed", what="was killed")
    if finding.story in ("absent", "watchdog stuck"):
        return replace(ending, end="stalled", what=f"stalled, {then} {ending.what}")
    if finding.story == "hidden error" and finding.error:
        return replace(ending, end="exception", what=f"raised {finding.error.words}", sign=None)
    return ending
