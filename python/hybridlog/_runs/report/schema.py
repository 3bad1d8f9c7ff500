"""The types of the report as JSON. docs/reading-a-run.md says what each key means."""

from typing import Any, TypedDict


class _Place(TypedDict):
    file: str | None
    line: int | None
    function: str | None


class FrameJson(_Place, total=False):
    offset: str


class _Finding(TypedDict):
    rank: int | None
    host: str | None
    suspects: list[int]
    where: FrameJson | None
    cause: str | None


class FailureJson(_Finding):
    kind: str
    message: str
    time: str
    traceback: str | None


class StallJson(_Finding):
    seconds: float


WaitJson = TypedDict(
    "WaitJson",
    {"ranks": list[int], "in": str | None, "group": list[int] | None, "for": list[int] | None},
)


class StackJson(TypedDict):
    ranks: list[int]
    thread: str
    frames: list[FrameJson]


class RankJson(TypedDict):
    rank: int
    end: str
    detail: str
    symptom: str | None
    time: str | None
    host: str | None
    pid: int | None
    last_step: Any
    optimizer_steps: int | None
    last_line: dict[str, Any] | None


class CauseJson(TypedDict):
    ranks: list[int]
    kind: str
    where: FrameJson | None
    seconds: float


class PauseJson(TypedDict):
    ranks: list[int]
    where: FrameJson | None
    count: int
    seconds: float


class PaceJson(TypedDict):
    seconds_per_step: float | None
    waiting: float
    slowdown: float
    causes: list[CauseJson]
    pauses: list[PauseJson]


class ReportJson(TypedDict):
    first_failure: FailureJson | None
    stall: StallJson | None
    waits: list[WaitJson]
    stacks: list[StackJson]
    ranks: list[RankJson]
    pace: PaceJson | None
    history: list[dict[str, Any]]
    summary: str
    caveats: list[str]
    attempt: int
    attempts: int
