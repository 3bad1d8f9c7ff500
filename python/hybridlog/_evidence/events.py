"""Writes the events of docs/run-files.md that come from Python."""

import enum
import json

from hybridlog import _native
from hybridlog._bridge import delivery


class Quota(enum.IntEnum):
    """Which share of a day's bytes a piece of evidence comes out of. The core has the same list."""

    STALL = 1
    INCIDENT = 2
    ENDING = 3


def as_json(event: dict[str, object]) -> str:
    if steps := _native.optimizer_steps():
        event = {**event, "optimizer_steps": steps}
    return json.dumps(event, separators=(",", ":"))


def write(level: int, message: str, exception: str = "", /, **event: object) -> None:
    """To both of the rank's files."""
    delivery.before_change()
    _native.write_event(level, message, as_json(event), exception)


def write_evidence(
    quota: Quota,
    level: int,
    message: str,
    exception: str = "",
    thread: str = "hybridlog",
    /,
    **event: object,
) -> None:
    """To rank<N>.jsonl alone, if the quota has room."""
    _native.write_evidence(quota, level, message, as_json(event), exception, thread)
