"""What a rule finds. It holds all that the report's first line says, and no words."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from hybridlog._error_patterns import Cause
from hybridlog._runs.diagnosis.endings import Ending, Kind
from hybridlog._runs.diagnosis.mismatches import Party
from hybridlog._runs.model.events import Raised
from hybridlog._runs.stacks.errors import Error
from hybridlog._runs.stacks.snapshots import Thread

Problem = Literal[
    "launcher_failed",
    "no_rank_failed",
    "fault",
    "same_error",
    "bare_exits",
    "killed",
    "frozen",
    "hidden_error",
    "absent",
    "left_early",
    "mismatch",
    "deadlock",
    "all_waited",
    "stopped",
    "lost_a_peer",
    "idle",
]


@dataclass(frozen=True)
class Finding:
    problem: Problem
    kind: Kind
    time: datetime
    rank: int | None = None  # None where the files cannot tell, or no one rank is to blame
    suspects: Sequence[int] = ()
    subjects: Sequence[Ending] = ()  # those that have the problem
    stacks: Sequence[Thread | None] = ()  # it happened at the place that these have in common
    cause: Cause | None = None
    traceback: str | None = None
    error: Error | None = None  # the one that began it
    thread_error: Raised | None = None  # of the rank's thread, if that is where `error` was
    worker: Ending | None = None  # the rank's worker, if that is where it happened
    corrected: Ending | None = None  # the rank, if `kind` is its real end and not what it recorded
    had_nan: bool = False  # that is what sets the rank apart from others with the same error
    is_at_work: bool = False  # the rank that the others wait for makes progress
    may_hide_hang: bool = False  # so any rank may have held up those that it is about
    parties: Sequence[Party] = ()
    witnesses: Sequence[Ending] = ()  # those that lost a peer, or that gloo aborted
    absent: Sequence[Ending] = ()  # those that were in no collective
    is_held_up: bool = False  # ranks waited too long: to a timeout, a signal, a kill or to now
    waiting: Sequence[Ending] = ()  # those ranks
    timeout: Ending | None = None  # the first
    stop: str | None = None  # the first thing that came from outside: a signal's name, or CTRL_C


def about(problem: Problem, kind: Kind, time: datetime, subjects: Sequence[Ending]) -> Finding:
    """It names the rank if there is just one."""
    ranks = sorted(one.rank for one in subjects)
    rank = ranks[0] if len(ranks) == 1 else None
    return Finding(problem, kind, time, rank, ranks, subjects, [one.thread for one in subjects])
