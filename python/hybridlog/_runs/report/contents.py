"""The report as plain data, with its sentences worded. Every output reads this and no more."""

from typing import NamedTuple

from hybridlog._runs.diagnosis import Diagnosis
from hybridlog._runs.diagnosis.endings import End, Ending, Traceback
from hybridlog._runs.diagnosis.findings import Finding
from hybridlog._runs.diagnosis.states import State
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.pace import Pace
from hybridlog._runs.report.describe import ended, error_text, error_type, wait_words
from hybridlog._runs.report.headline import headline
from hybridlog._runs.report.pace import pace_lines
from hybridlog._runs.report.remarks import remark_words
from hybridlog._runs.report.waits import reasoning, waits_of
from hybridlog._runs.stacks.places import Symbols, common_place, grouped
from hybridlog._runs.stream.entries import Entry
from hybridlog._runs.text.humanize import clock, counted, duration, shortened

# A rank with one of these has recorded no end, or only what came of its problem.
_TELL_THE_END = ("killed", "hidden_error", "absent", "at_work", "frozen")


class Rank(NamedTuple):
    """A rank's end in the light of the finding."""

    ending: Ending
    end: End
    symptom: str | None
    words: str  # `raised ValueError`
    detail: str  # `raised ValueError: bad batch`

    @property
    def is_over(self) -> bool:
        return self.end not in ("running", "unknown")


class Report:
    """Its texts are on one line, but for the traceback. None is escaped yet."""

    def __init__(
        self, diagnosis: Diagnosis, symbols: Symbols, history: list[Entry], pace: Pace | None
    ) -> None:
        self.attempt, self.number, self.count = diagnosis.attempt, diagnosis.number, diagnosis.count
        self.clauses = headline(diagnosis, symbols)
        self.headline = "; ".join(self.clauses)
        self.summary = f"Attempt {self.number} of {self.count}: {_summary(self.attempt)}"
        self.finding = finding = diagnosis.finding
        self.has_failed = diagnosis.failure is not None  # if not, a finding is a stall
        self.where = common_place(finding.stacks if finding else (), symbols)
        self.traceback = _traceback(finding) if finding else None
        self.suspects = frozenset(finding.suspects if finding else ())
        stall = None if self.has_failed else finding
        # How long ranks have waited, or else made no progress.
        self.stalled_for = (
            diagnosis.idle_time(diagnosis.waiting or stall.subjects) if stall else None
        )
        blamed = finding.rank if finding else None
        self.host = None if blamed is None else self.attempt.ranks[blamed].host
        self.waits = waits_of(diagnosis)
        self.reasoning = reasoning(diagnosis, self.waits, symbols)
        self.ranks = ranks_of(diagnosis)
        self.missing = diagnosis.missing  # the ranks that have no records
        self.stacks = grouped(
            ((one.rank, stack) for one, stack in diagnosis.stacks.items()), symbols
        )
        self.stacks += grouped(diagnosis.other_stacks, symbols)
        self.pace, self.symbols = pace, symbols
        self.slow = list(pace_lines(pace, self.attempt.world_size, symbols)) if pace else []
        self.history = history  # the last lines of the rank that failed
        self.remarks = [remark_words(one, diagnosis.now, symbols) for one in diagnosis.remarks]
        for other in diagnosis.concurrent:
            verdict = "; ".join(headline(other, symbols))
            self.remarks.append(f"Attempt {other.number}, another job, ran meanwhile: {verdict}")
        for earlier in diagnosis.earlier_failures:
            verdict = "; ".join(headline(earlier, symbols))
            self.remarks.append(f"Attempt {earlier.number} failed: {verdict}")


def ranks_of(diagnosis: Diagnosis) -> list[Rank]:
    is_stall = diagnosis.finding is not None and diagnosis.failure is None
    return [_rank(state, diagnosis.finding, is_stall) for state in diagnosis.states.values()]


def _rank(state: State, finding: Finding | None, is_stall: bool) -> Rank:
    ending = state.ending
    end, words, error = ending.end, ended(ending), ending.raised
    symptom = ending.symptom if ending.missed_a_peer else None
    if state.doing == "frozen":
        end, words = ("running", "is frozen") if is_stall else ("stalled", "was frozen")
    elif is_stall and ending.stall and not ending.is_over:
        words = f"waits {wait_words(state.call)}" if state.call else "makes no progress"
    elif (
        finding and not is_stall and finding.problem in _TELL_THE_END and finding.rank == state.rank
    ):
        end = finding.kind
        if end == "stalled":
            words = f"stalled, {'then' if ending.is_over else 'and'} {words}"
        elif finding.error:
            words, error, symptom = f"raised {error_type(finding.error)}", finding.error, None
        else:
            words = "was killed"
    return Rank(ending, end, symptom, words, words + error_text(error))


def _traceback(finding: Finding) -> Traceback | None:
    """An error that a rank was still handling has only its frames."""
    error = finding.error
    if finding.traceback or finding.problem != "hidden_error" or error is None:
        return finding.traceback
    lines = ["Traceback (most recent call last):"]
    lines += [f'  File "{f.file}", line {f.line}, in {f.function}' for f in reversed(error.frames)]
    lines.append(f"{error.type}: {error.text}".removesuffix(": "))
    return Traceback(finding.subjects[0].rank, "\n".join(lines))


def _summary(attempt: Attempt) -> str:
    hosts, start = attempt.hosts, attempt.first.start
    where = min(hosts) if len(hosts) == 1 else counted(len(hosts), "host")
    parts = [f"{counted(attempt.world_size, 'rank')} on {where}"]
    if start.job:
        parts.append(f"job {shortened(start.job, 60)}")
    if start.restart:
        parts.append(f"restart {start.restart}")
    span = duration(attempt.last_seen - attempt.began)
    parts.append(f"{clock(attempt.began)} to {clock(attempt.last_seen)} ({span})")
    return ", ".join(parts)
