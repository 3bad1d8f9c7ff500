"""What a rule finds: the one result that the first line, the table, the JSON and the page show."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from hybridlog._error_patterns import Cause
from hybridlog._runs.diagnosis.endings import Ending, Kind
from hybridlog._runs.diagnosis.mismatches import Party
from hybridlog._runs.stacks.errors import Error
from hybridlog._runs.stacks.frames import Frame

Story = Literal[
    "launcher failed",
    "no rank failed",
    "fault",
    "bare exits",
    "killed",
    "watchdog stuck",
    "hidden error",
    "absent",
    "left early",
    "mismatch",
    "all waited",
    "stopped",
    "lost a peer",
    "idle",
]


@dataclass(frozen=True)
class Finding:
    story: Story
    kind: Kind
    time: datetime
    rank: int | None = None  # None where the files cannot tell, or no one rank is to blame
    suspects: Sequence[int] = ()
    subjects: Sequence[Ending] = ()  # those that the story is about
    where: Frame | None = None
    cause: Cause | None = None
    traceback: str | None = None
    error: Error | None = None  # the one that began it
    worker: Ending | None = None  # the rank's worker, if that is where it happened
    parties: Sequence[Party] = ()
