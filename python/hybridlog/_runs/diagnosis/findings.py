"""What a rule finds. It holds all that the report's first line says, and no words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from hybridlog._error_patterns import Cause
from hybridlog._runs.diagnosis.endings import Ending, Kind, Traceback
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
    "at_work",
    "left_early",
    "mismatch",
    "deadlock",
    "all_waited",
    "stopped",
    "lost_a_peer",
    "idle",
]


@dataclass
class Finding:
    """The subjects are the suspects, and it names the rank if there is just one."""

    problem: Problem
    kind: Kind
    time: datetime
    subjects: Sequence[Ending]  # those that have the problem
    cause: Cause | None = None
    traceback: Traceback | None = None
    error: Error | None = None  # the one that began it
    thread_error: Raised | None = None  # of the rank's thread, if that is where `error` was
    worker: Ending | None = None  # the rank's worker, if that is where it happened
    had_nan: bool = False  # that is what sets the rank apart from others with the same error
    may_hide_hang: bool = False  # so any rank may have held up the subjects
    is_held_up: bool = False  # ranks waited too long: to a timeout, a signal, a kill or to now
    parties: Sequence[Party] = ()
    witnesses: Sequence[Ending] = ()  # those that lost a peer, or that gloo aborted
    absent: Sequence[Ending] = ()  # those that were in no collective

    def __post_init__(self) -> None:
        self.suspects = sorted(one.rank for one in self.subjects)
        self.rank = self.suspects[0] if len(self.suspects) == 1 else None
        # It happened at the place that these have in common.
        self.stacks: Sequence[Thread | None] = [one.thread for one in self.subjects]

    def name_no_rank(self, suspects: Iterable[int] = ()) -> None:
        self.rank, self.suspects = None, sorted(suspects)
