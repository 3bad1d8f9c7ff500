"""Says how one process ended, from its own records alone."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from .processes import GRACE, Moment, Process
from .records import integer
from .wording import shortened

Kind = Literal["exception", "signal", "killed", "stalled", "terminated"]
End = Kind | Literal["finished", "left", "running", "unknown"]
Symptom = Literal["timed out", "lost a peer"]

# What gloo, NCCL and the store say when the fault is another rank's. A timeout or a reset
# connection alone is not enough: a download or a DataLoader can have its own.
_TIMED_OUT = re.compile(
    r"Timed out waiting \d+ ?ms for|Application timeout caused pair closure"
    r"|collective operation timeout|failed to pass monitoredBarrier|waiting for clients"
    r"|wait timeout after|Timed out initializing process group"
    r"|(?:gloo|nccl|Dist(?:Store|Backend|Network)Error).{0,300}(?:timed out|timeout)\b",
    re.IGNORECASE,
)
_LOST_A_PEER = re.compile(
    r"Connection closed by peer|ncclRemoteError|remote process exited"
    r"|(?:gloo|nccl|TCPStore|DistNetworkError).{0,300}"
    r"(?:reset by peer|broken pipe|read error|socket closed|connection refused|failed to recv)",
    re.IGNORECASE,
)
# NCCL's watchdog logs a timeout, and aborts the process a minute or so later.
_ERROR_EXPLAINS_END_FOR = timedelta(minutes=3)


@dataclass(frozen=True, eq=False)
class Ending:
    process: Process
    end: End
    time: datetime  # of the end; with no event for it, of the last record
    what: str  # completes "rank 2 ..."
    symptom: Symptom | None = None
    event: Moment | None = None

    @property
    def rank(self) -> int:
        return self.process.rank

    @property
    def traceback(self) -> str | None:
        text = self.event.record.get("exception") if self.event else None
        return text if isinstance(text, str) else None


def ending_of(process: Process, *, superseded: bool = False) -> Ending:
    events = process.events
    end = events.get("end")
    status = integer(end.event, "status") if end else 0
    faults = [moment for kind in ("exception", "crash", "sigterm") if (moment := events.get(kind))]
    faults = [moment for moment in faults if not _survived(process, moment)]
    if faults:
        return _ending_by(process, min(faults, key=lambda moment: moment.time))
    if end and status:
        ending = Ending(process, "exception", end.time, f"exited with status {status}", event=end)
        return _explained_by_last_error(ending)
    if end:
        what = "finished after SIGTERM" if _caught_sigterm(process, end) else "finished"
        return Ending(process, "finished", end.time, what, event=end)
    if "leave" in events:
        return Ending(process, "left", process.last_seen, "went on outside these files")
    if process.alive:
        return Ending(process, "running", process.last_seen, "is still running")
    if process.start and (process.alive is False or superseded):
        return Ending(process, "killed", process.last_seen, "was killed")
    return Ending(process, "unknown", process.last_seen, "has no recorded end")


def _caught_sigterm(process: Process, end: Moment) -> bool:
    return "sigterm" in process.events and process.events["sigterm"].time <= end.time


def _survived(process: Process, moment: Moment) -> bool:
    if moment.event.get("event") != "signal":
        return False
    is_sigterm = moment.event.get("signal") == "SIGTERM"
    end = process.events.get("end")
    if end and not integer(end.event, "status") and (is_sigterm or end.time >= moment.time):
        return True
    if end and is_sigterm and end.time < moment.time:
        return True  # it was on its way out already
    return process.last_seen - moment.time > GRACE or (is_sigterm and bool(process.alive))


def _ending_by(process: Process, moment: Moment) -> Ending:
    event = moment.event
    if event.get("event") == "exception":
        kind, text = str(event.get("type", "an exception")), str(event.get("text") or "")
        what = f"raised {kind}: {shortened(text, 200)}" if text.strip() else f"raised {kind}"
        # The traceback also holds the errors that this one was raised from.
        symptom = _symptom(f"{kind}: {text}\n{_error_lines(moment)}")
        return Ending(process, "exception", moment.time, what, symptom, moment)
    if event.get("signal") == "SIGTERM":
        ending = Ending(process, "terminated", moment.time, "got SIGTERM", event=moment)
        return _explained_by_last_error(ending)
    what = f"crashed with {event.get('signal')}"
    ending = Ending(process, "signal", moment.time, what, event=moment)
    return _explained_by_last_error(ending) if event.get("signal") == "SIGABRT" else ending


def _explained_by_last_error(ending: Ending) -> Ending:
    """A program may log the error of a collective, and then exit or abort."""
    error, line = ending.process.last_error, ending.process.last_line
    if error is None or line is None or ending.time - error.time > _ERROR_EXPLAINS_END_FOR:
        return ending
    if error.record.get("step") != line.record.get("step"):
        return ending  # it recovered, and went on
    symptom = _symptom(f"{error.record['message']}\n{_error_lines(error)}")
    return (
        replace(ending, symptom=symptom, time=min(ending.time, error.time)) if symptom else ending
    )


def _error_lines(moment: Moment) -> str:
    """A traceback less its frames, whose source lines may well say `gloo` and `timeout`."""
    lines = str(moment.record.get("exception", "")).splitlines()
    return "\n".join(line for line in lines if not line.startswith(" "))


def _symptom(text: str) -> Symptom | None:
    if _LOST_A_PEER.search(text):
        return "lost a peer"
    return "timed out" if _TIMED_OUT.search(text) else None
