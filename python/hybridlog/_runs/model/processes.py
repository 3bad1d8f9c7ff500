"""What is kept of all that one process wrote."""

import logging
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from hybridlog._error_patterns import Cause, Sign, cause_in, has_unfinished_work, sign_in
from hybridlog._runs.files.records import Record, integer
from hybridlog._runs.model.series import Series
from hybridlog._runs.stacks.collectives import Entered, read_groups
from hybridlog._runs.stacks.errors import cut, cut_traceback, logged_in
from hybridlog._runs.stacks.snapshots import Snapshot, Stacks
from hybridlog._runs.stream.entries import level_of

# Launchers and schedulers follow SIGTERM with SIGKILL in about 30 s. A process that writes on for
# longer than this has outlived the signal.
GRACE = timedelta(seconds=60)
# How much later than it happened a process may notice its own progress.
NOTICED_WITHIN = timedelta(seconds=2)
# NCCL's watchdog logs a timeout, and aborts the process a minute or so later.
_RECOVERED_AFTER = timedelta(minutes=3)
_FROM_OUTSIDE = ("SIGHUP", "SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGXCPU")
TORCH_LOGGER = "torch.cpp"
_MOST_CAUGHT = 4


class Moment(NamedTuple):
    time: datetime
    record: Record


@dataclass
class Stall:
    """A time without progress, which one or more `stall` events tell of."""

    since: datetime
    noticed: datetime
    snapshot: Snapshot | None
    over: datetime | None = None


class Event(NamedTuple):
    """An event, and how things stood when it was written."""

    time: datetime
    record: Record
    snapshot: Snapshot | None
    step: object
    active: datetime | None
    stall: Stall | None

    @property
    def keys(self) -> Record:
        keys: Record = self.record["hybridlog"]
        return keys


class Complaint(NamedTuple):
    """A logged error of a collective or of CUDA, which may explain an end that follows."""

    time: datetime
    step: object
    text: str
    sign: Sign | None
    cause: Cause | None


@dataclass(eq=False)
class Process:
    """One process, for as long as it had one rank."""

    rank: int
    host: str
    pid: int
    folder: Path
    began: datetime
    last_seen: datetime
    start: Record = field(default_factory=dict)  # its start event's keys; none if that is lost
    alive: bool | None = None  # None where this machine cannot see it
    orphaned: bool = False  # a worker whose parent wrote nothing, having never called setup()
    is_subprocess: bool = False  # it took the rank from the environment of the one that ran it
    world_size: int = 1
    step: object = None
    own_line: Moment | None = None
    torch_line: Moment | None = None
    first_nan: tuple[str, Moment] | None = None  # the field's name, and the record
    # The first of each that still counts: exception, crash, sigterm, end, leave.
    events: dict[str, Event] = field(default_factory=dict)
    other_signal: Event | None = None  # the last of those that programs often handle
    caught: tuple[Event, ...] = ()
    thread_error: Event | None = None
    stall: Stall | None = None  # the last
    memory: Event | None = None  # the last `progress`
    groups: dict[str, Entered] = field(default_factory=dict)
    groups_read: datetime | None = None
    series: Series = field(init=False)
    _complaint: Complaint | None = None
    _progressed: datetime | None = None

    def __post_init__(self) -> None:
        self.series = Series(self.began)

    @property
    def is_worker(self) -> bool:
        return self.is_subprocess or self.start.get("role") == "worker"

    @property
    def in_job(self) -> bool:
        return bool(self.start.get("in_job")) or self.world_size > 1 or self.rank > 0

    @property
    def failed(self) -> bool:
        exits = any(event.keys.get("how") == "exit" for event in self.caught)
        return exits or "exception" in self.events or "crash" in self.events

    @property
    def parent(self) -> int:
        return integer(self.start, "parent")

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for one process under two ranks; pids alone recur, above all in containers."""
        facts = (self.start.get(key) for key in ("boot", "pid_namespace", "start_ticks"))
        return (self.host, self.pid, *map(str, facts))

    @property
    def last_line(self) -> Moment | None:
        """The program's own. torch's threads write on while the program is stuck."""
        return self.own_line or self.torch_line

    @property
    def active(self) -> datetime | None:
        """When it last had a new step, a record or a collective."""
        times = (self._progressed, self.own_line and self.own_line.time)
        return max(filter(None, times), default=None)

    @property
    def open_stall(self) -> Stall | None:
        return self.stall if self.stall and not self.stall.over else None

    @property
    def complaint(self) -> Complaint | None:
        """The first that the process did not recover from."""
        complaint, active = self._complaint, self.active
        if complaint is None or complaint.step != self.step:
            return None
        return None if active and active - complaint.time > _RECOVERED_AFTER else complaint

    def take_line(self, time: datetime, record: Record) -> None:
        if time > self.last_seen:
            self.last_seen = time
        if record.get("logger") == TORCH_LOGGER:
            self.torch_line = Moment(time, record)
        elif self.own_line is None or time >= self.own_line.time:
            self.own_line = Moment(time, record)
            if self.stall:
                self._end_stall(time)
        else:
            return  # another thread's line, written late
        if record.get("step") != self.step and self._take_step(time, record):
            self.series.add(time, self.step)
        if record.get("levelno") != logging.INFO and level_of(record) >= logging.ERROR:
            self._take_error(time, logged_in(record))

    def take_event(self, time: datetime, record: Record, stacks: Stacks) -> None:
        keys = record["hybridlog"]
        kind = keys.get("event")
        if time >= self.last_seen or kind not in ("progress", "stall", "collectives"):
            self._take_step(time, record)
        self.last_seen = max(self.last_seen, time)
        if kind == "progress":
            self._take_idle(time, keys)
            if self.memory is None or time >= self.memory.time:
                self.memory = Event(time, record, None, self.step, None, None)
                self.series.add(time, self.step, keys.get("memory"), keys.get("memory_limit"))
        elif kind == "stall":
            self._take_stall(time, keys, stacks.read(keys))
        elif kind == "collectives":
            if self.groups_read is None or time >= self.groups_read:
                self.groups, self.groups_read = read_groups(keys), time
        elif kind != "start":
            snapshot, stall = stacks.read(keys), self.open_stall
            if snapshot and stall:
                snapshot = snapshot.with_texts_of(stall.snapshot)
            if "delay" in keys:  # it waited to see what the program would show
                time = self._earlier(time, keys["delay"])
                stall = stall if stall and stall.noticed <= time else None
            _shrink(record)
            self._keep(Event(time, record, snapshot, self.step, self.active, stall))

    def shrink_lines(self) -> None:
        for line in filter(None, (self.own_line, self.torch_line)):
            _shrink(line.record)

    def _keep(self, event: Event) -> None:
        kind = event.keys.get("event")
        if kind == "caught":
            self.caught = (*self.caught, event)[-_MOST_CAUGHT:]
        elif kind == "thread_exception":
            self.thread_error = event
        elif kind == "signal" and event.keys.get("signal") in _FROM_OUTSIDE:
            self.other_signal = event
        elif kind == "signal":
            kind = "sigterm" if event.keys.get("signal") == "SIGTERM" else "crash"
            if kind not in self.events or event.time - self.events[kind].time > GRACE:
                self.events[kind] = event
        elif kind in ("exception", "end", "leave"):
            self.events.setdefault(kind, event)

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
            stall.snapshot = _better(stall.snapshot, snapshot)
        else:
            self.stall = Stall(since, time, snapshot)
            self._end_stall(self.active or since)  # a status file can be older than the records

    def _end_stall(self, time: datetime) -> None:
        if (stall := self.open_stall) and time > stall.noticed:
            stall.over = time

    def _take_error(self, time: datetime, text: str) -> None:
        sign, cause = sign_in(text), cause_in(text)
        known = self.complaint
        # A rank may hear of another's timeout a moment before it has its own.
        replaces = known is None or (known.sign == "told to dump" and sign != "told to dump")
        if (sign or cause) and (replaces or (known and _adds_counts(known, text))):
            self._complaint = Complaint(time, self.step, text, sign, cause)


def _better(older: Snapshot | None, newer: Snapshot | None) -> Snapshot | None:
    """Native frames cannot be had at every moment, so the older may tell more of the same place."""
    if not (older and newer):
        return newer or older
    if older.focus.python == newer.focus.python and older.focus.native and not newer.focus.native:
        return older.with_texts_of(newer)
    return newer.with_texts_of(older)


def _adds_counts(known: Complaint, text: str) -> bool:
    return known.sign == "told to dump" and has_unfinished_work(text)


def _shrink(record: Record) -> None:
    keys = record.get("hybridlog")
    if isinstance(keys, dict):
        keys.pop("threads", None)
        keys.pop("libraries", None)
    for holder in (record, keys) if isinstance(keys, dict) else (record,):
        for key, value in holder.items():
            if isinstance(value, str):
                holder[key] = cut_traceback(value) if key == "exception" else cut(value)
