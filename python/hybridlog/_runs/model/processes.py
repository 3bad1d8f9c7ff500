"""What is kept of all that one process wrote."""

import logging
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hybridlog import _error_patterns as patterns
from hybridlog._error_patterns import Cause, Symptom, Work, cause_in, symptom_in
from hybridlog._runs.files.records import Record, integer
from hybridlog._runs.model.clock import Clock
from hybridlog._runs.model.events import Event, Exit, Raised, Signal, Stall, Start
from hybridlog._runs.model.groups import Counts, read_counts
from hybridlog._runs.model.series import Series
from hybridlog._runs.stacks.errors import cut, cut_traceback, error_of, without_frames
from hybridlog._runs.stacks.snapshots import Snapshot, SnapshotReader, Thread
from hybridlog._runs.stream.entries import level_of
from hybridlog._runs.text.humanize import shortened

# Launchers and schedulers follow SIGTERM with SIGKILL in about 30 s. A process that writes on for
# longer than this has outlived the signal.
GRACE = timedelta(seconds=60)
# How much later than it happened a process may notice its own progress.
NOTICED_WITHIN = timedelta(seconds=2)
# NCCL's watchdog logs a timeout, and aborts the process a minute or so later.
_RECOVERED_AFTER = timedelta(minutes=3)
_FROM_OUTSIDE = ("SIGHUP", "SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGXCPU")
TORCH_LOGGER = "torch.cpp"
_TICK = timedelta(microseconds=1)
_MOST_CAUGHT = 4
_NO_START = Start()


class Moment(NamedTuple):
    time: datetime
    record: Record


class Nan(NamedTuple):
    """A value that stopped being finite."""

    name: str  # of the field, or of the value in a message
    time: datetime
    step: object
    is_infinity: bool


class LoggedError(NamedTuple):
    """A line with an error of a collective or of CUDA, which may explain an end that follows."""

    time: datetime
    step: object
    text: str
    symptom: Symptom | None
    cause: Cause | None
    work: Work | None
    group: str | None  # of the work


@dataclass(eq=False, slots=True)
class Process:
    """One process, for as long as it had one rank."""

    rank: int
    host: str
    pid: int
    folder: Path
    began: datetime
    last_seen: datetime
    clock: Clock
    start: Start = _NO_START
    alive: bool | None = None  # None where this machine cannot see it
    is_stopped: bool = False  # by SIGSTOP or a debugger, as this machine sees it
    renewed: datetime | None = None  # when its status file was last written, if it has one
    orphaned: bool = False  # a worker whose parent wrote nothing, having never called setup()
    is_subprocess: bool = False  # it took the rank from the environment of the one that ran it
    world_size: int = 1
    step: object = None
    optimizer_steps: int | None = None  # of its busiest optimizer
    own_line: Moment | None = None
    main_line: Moment | None = None  # the last of those from the main thread
    line_with_traceback: Moment | None = None
    torch_line: Moment | None = None
    first_nan: Nan | None = None
    # The first of each that still counts.
    exception: Raised | None = None
    crash: Signal | None = None
    sigterm: Signal | None = None
    exit: Exit | None = None
    left: Event | None = None  # it went on, but not in this file
    # The last of each.
    other_signal: Signal | None = None  # one of those that programs often handle
    caught: tuple[Raised, ...] = ()
    thread_error: Raised | None = None
    stall: Stall | None = None
    # The stalls that ended: from when to when, and the main thread.
    pauses: tuple[tuple[datetime, datetime, Thread | None], ...] = ()
    free_memory: float | None = None
    counts: Counts | None = None  # the last that belong to no stall
    exit_status: int | None = None  # once its main code has ended; the exit can take long
    unreadable: object = None  # which stacks could not be had
    series: Series = field(init=False)
    _logged_error: LoggedError | None = None
    _memory_read: datetime | None = None
    _progressed: datetime | None = None

    def __post_init__(self) -> None:
        self.series = Series(self.began)

    @property
    def is_worker(self) -> bool:
        return self.is_subprocess or self.start.is_worker

    @property
    def in_job(self) -> bool:
        return self.start.in_job or self.world_size > 1 or self.rank > 0

    @property
    def failed(self) -> bool:
        return bool(self.exception or self.crash) or any(one.exits for one in self.caught)

    @property
    def ends(self) -> list[Event]:
        """The events that may have been its last in this file."""
        return [*filter(None, (self.exception, self.crash, self.sigterm, self.exit, self.left))]

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for one process under two ranks; pids alone recur, above all in containers."""
        return self.host, self.pid, self.start.machine, self.start.ticks

    @property
    def last_line(self) -> Moment | None:
        """The program's own. Other threads, such as torch's, write on while it is stuck."""
        return (self.main_line if self.busy_thread else self.own_line) or self.torch_line

    @property
    def busy_thread(self) -> str | None:
        """The name of a thread that has logged during the stall."""
        line, stall = self.own_line, self.stall
        if (
            line
            and stall
            and line is not self.main_line
            and line.time > stall.noticed
            and not (stall.over and stall.over < line.time)
        ):
            return str(line.record.get("thread_name"))
        return None

    @property
    def active(self) -> datetime | None:
        """When it last had a new step, a record or a collective."""
        times = (self._progressed, self.main_line and self.main_line.time)
        return max(filter(None, times), default=None)

    @property
    def may_hide_stall(self) -> bool:
        """Before version 3, any thread's record was progress. Whether its last may be just that."""
        line, active = self.own_line, self.active
        if self.start.main_thread or self.open_stall or not (line and active):
            return False
        is_main = line.record.get("thread_name") in (None, "MainThread")
        return not is_main and active - line.time <= NOTICED_WITHIN

    @property
    def open_stall(self) -> Stall | None:
        return self.stall if self.stall and not self.stall.over else None

    @property
    def logged_error(self) -> LoggedError | None:
        """The first that the process did not recover from."""
        error, active = self._logged_error, self.active
        if error is None or error.step != self.step:
            return None
        return None if active and active - error.time > _RECOVERED_AFTER else error

    def take_line(self, time: datetime, record: Record) -> None:
        if time > self.last_seen:
            self.last_seen = time
        if record.get("logger") == TORCH_LOGGER:
            self.torch_line = Moment(time, record)
        elif self.own_line is None or time >= self.own_line.time:
            self.own_line = Moment(time, record)
            # Whether another thread's line is progress is for the process to say, with `idle`.
            if self.start.main_thread in (None, record.get("thread")):
                self.main_line = self.own_line
                if self.stall:
                    self._end_stall(time)
        else:
            return  # another thread's line, written late
        if record.get("step") != self.step and self._take_step(time, record):
            self.series.add(time, self.step)
        if record.get("levelno") != logging.INFO and level_of(record) >= logging.ERROR:
            self._take_error_line(time, record)

    def take_event(self, time: datetime, record: Record, snapshots: SnapshotReader) -> None:
        keys = record["hybridlog"]
        kind = keys.get("event")
        if time >= self.last_seen or kind not in ("progress", "stall", "collectives", "tasks"):
            self._take_step(time, record)
        self.last_seen = max(self.last_seen, time)
        if (status := integer(keys, "exit_status", -1)) >= 0:
            self.exit_status = status
        if (steps := integer(keys, "optimizer_steps")) > (self.optimizer_steps or 0):
            self.optimizer_steps = steps
        self.unreadable = keys.get("unreadable") or self.unreadable
        if kind == "progress":
            self._take_idle(time, keys)
            if self._memory_read is None or time >= self._memory_read:
                free, self._memory_read = keys.get("memory_free"), time
                is_size = isinstance(free, int | float) and 0 <= free < 2**64
                self.free_memory = free if is_size else None
                self.series.add(time, self.step, keys.get("memory"), keys.get("memory_limit"))
        elif kind == "stall":
            self._take_stall(time, keys, snapshots.read(keys))
        elif kind == "collectives":
            self._take_counts(read_counts(time, keys))
        elif kind == "tasks" and (stall := self.open_stall):
            stall.tasks = snapshots.read_tasks(keys)
        elif kind == "signal":
            self._take_signal(time, keys, snapshots.read(keys))
        elif kind in ("exception", "caught", "thread_exception"):
            self._take_raised(time, record)
        elif kind == "end" and not self.exit:
            status, by_timer = integer(keys, "status"), keys.get("by") == "faulthandler"
            self.exit = Exit(time, self.step, self.active, self.open_stall, status, by_timer)
        elif kind == "leave" and not self.left:
            self.left = Event(time, self.step, self.active, self.open_stall)

    def shrink_lines(self) -> None:
        for _, record in filter(None, (self.own_line, self.main_line, self.torch_line)):
            record.update({key: cut(text) for key, text in record.items() if type(text) is str})

    def _take_signal(self, time: datetime, keys: Record, snapshot: Snapshot | None) -> None:
        name, sender = shortened(str(keys.get("signal")), 20), integer(keys, "sender", -1)
        stall = self.open_stall
        if snapshot and stall:
            snapshot = snapshot.with_texts_of(stall.snapshot)
        uncaught, text = None, cut(str(keys.get("text") or ""))
        if isinstance(kind := keys.get("type"), str):
            uncaught = error_of(cut(kind), text, ())
            if uncaught.symptom or uncaught.cause:
                self._take_error(time, uncaught.text)
        signal = Signal(
            time,
            self.step,
            self.active,
            stall,
            name,
            sender if sender >= 0 else None,
            snapshot,
            uncaught,
            fatal_message="" if uncaught else text,
        )
        if name in _FROM_OUTSIDE:
            self.other_signal = signal
        elif name == "SIGTERM":
            if self.exit_status and not (self.exit or self.sigterm):  # it only cut the exit short
                self.exit = Exit(
                    time - _TICK, self.step, self.active, stall, self.exit_status, False
                )
            self.sigterm = _still_counting(self.sigterm, signal)
        else:
            self.crash = _still_counting(self.crash, signal)

    def _take_raised(self, time: datetime, record: Record) -> None:
        keys, stall, traceback = record["hybridlog"], self.open_stall, record.get("exception")
        if "delay" in keys:  # it waited to see what the program would show
            time = self._earlier(time, keys["delay"])
            stall = stall if stall and stall.noticed <= time else None
        raised = Raised(
            time,
            self.step,
            self.active,
            stall,
            type=cut(str(keys.get("type", "an exception"))),
            text=cut(str(keys.get("text") or "")),
            traceback=_shared(cut_traceback(traceback)) if isinstance(traceback, str) else None,
            thread_name=shortened(str(record.get("thread_name")), 60),
            exits=keys.get("how") == "exit",
        )
        if keys["event"] == "caught":
            self.caught = (*self.caught, raised)[-_MOST_CAUGHT:]
        elif keys["event"] == "thread_exception":
            self.thread_error = raised
        elif not self.exception:
            self.exception = raised

    def _take_step(self, time: datetime, record: Record) -> bool:
        step = record.get("step")
        if step == self.step or not isinstance(step, int | float | str):
            return False
        self.step = cut(step) if isinstance(step, str) else step
        self._end_stall(time)
        return True

    def _earlier(self, time: datetime, seconds: object) -> datetime:
        if not isinstance(seconds, int | float) or not seconds >= 0:
            return time
        return time - timedelta(seconds=min(seconds, max((time - self.began).total_seconds(), 0)))

    def _take_idle(self, time: datetime, keys: Record) -> datetime:
        """Returns when the last progress was."""
        idle = keys.get("idle")
        if not isinstance(idle, int | float) or not idle >= 0:
            return time
        since = self._earlier(time, idle)
        # torch's lines about the others' timeout look like progress to a process that is stuck.
        if not (self.torch_line and abs(since - self.torch_line.time) <= NOTICED_WITHIN):
            self._progressed = max(since, self._progressed or since)
            self._end_stall(since)
        return since

    def _take_stall(self, time: datetime, keys: Record, snapshot: Snapshot | None) -> None:
        if self.stall and time < self.stall.noticed:
            return
        since = self._take_idle(time, keys)
        if stall := self.open_stall:
            if stall.snapshot and snapshot and stall.snapshot.focus.python != snapshot.focus.python:
                stall.counts = None  # they tell of a call that it has left since
            stall.snapshot = _better(stall.snapshot, snapshot)
        else:
            self.stall = Stall(since, time, snapshot)
            self._end_stall(self.active or since)  # a status file can be older than the records

    def _take_counts(self, counts: Counts) -> None:
        stall = self.open_stall
        known = stall.counts if stall else self.counts
        if (known and counts.time < known.time) or (stall and counts.time < stall.noticed):
            return  # a status file can be older than the records
        if stall and (known is None or known.entered == counts.entered):
            # The first were read while it waited, and later ones may be from after its error.
            stall.counts = known or counts
        else:
            self._end_stall(counts.time)
            self.counts = counts

    def _end_stall(self, time: datetime) -> None:
        if (stall := self.open_stall) and time > stall.noticed:
            stall.over = time
            self.pauses += ((stall.since, time, stall.snapshot.main if stall.snapshot else None),)

    def _take_error_line(self, time: datetime, record: Record) -> None:
        text, traceback = cut(record["message"]), record.get("exception")
        if isinstance(traceback, str):
            self.line_with_traceback = Moment(
                time, {"exception": cut_traceback(traceback), "step": self.step}
            )
            text += "\n" + without_frames(cut(traceback))
        symptom = symptom_in(text)
        is_torchs = patterns.is_torchs(text) and not (traceback and symptom in patterns.ONLY_LOGGED)
        if not symptom or is_torchs or record.get("logger") == TORCH_LOGGER:
            self._take_error(time, text)

    def _take_error(self, time: datetime, text: str) -> None:
        symptom, cause, known = symptom_in(text), cause_in(text), self.logged_error
        group = patterns.nccl_group_in(text)
        if known and known.work and not known.group and "failure detected by watchdog" in text:
            self._logged_error = known._replace(group=group)  # its first line has none
        if not (symptom or cause):
            return
        # A rank may hear of another's timeout a moment before it has its own.
        says_more = symptom != "told to dump" or patterns.has_unfinished_work(text)
        if known is None or (known.symptom == "told to dump" and says_more):
            self._logged_error = LoggedError(
                time, self.step, text, symptom, cause, patterns.work_in(text), group
            )


@lru_cache(maxsize=64)
def _shared(traceback: str) -> str:
    """One copy, since a timeout gives most ranks of a job the same."""
    return traceback


def _still_counting(earlier: Signal | None, signal: Signal) -> Signal:
    return earlier if earlier and signal.time - earlier.time <= GRACE else signal


def _better(older: Snapshot | None, newer: Snapshot | None) -> Snapshot | None:
    """Native frames cannot be had at every moment, so the older may tell more of the same place."""
    if not (older and newer):
        return newer or older
    if older.focus.python == newer.focus.python and older.focus.native and not newer.focus.native:
        return older.with_texts_of(newer)
    return newer.with_texts_of(older)
