"""Sums up, in one pass over the files, what each process wrote."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from .discovery import RunFile
from .entries import level_of
from .liveness import is_alive
from .notes import Notes
from .records import MAX_RANK, Record, integer, rank_of

# Launchers and schedulers follow SIGTERM with SIGKILL in about 30 s. A process that writes on for
# longer than this has outlived the signal.
GRACE = timedelta(seconds=60)
_VERSION = 1
_MOST_CHARACTERS_KEPT = 16_000


class Moment(NamedTuple):
    time: datetime
    record: Record

    @property
    def event(self) -> Record:
        event = self.record.get("hybridlog")
        return event if isinstance(event, dict) else {}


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
    world_size: int = 1
    step: object = None
    last_line: Moment | None = None
    last_error: Moment | None = None
    # The first of each that still counts: exception, crash, sigterm, end, leave.
    events: dict[str, Moment] = field(default_factory=dict)

    @property
    def is_worker(self) -> bool:
        return self.start.get("role") == "worker"

    @property
    def in_job(self) -> bool:
        return bool(self.start.get("in_job")) or self.world_size > 1 or self.rank > 0

    @property
    def failed(self) -> bool:
        return "exception" in self.events or "crash" in self.events

    @property
    def parent(self) -> int:
        return integer(self.start, "parent")

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for one process under two ranks; pids alone recur, above all in containers."""
        facts = (self.start.get(key) for key in ("boot", "pid_namespace", "start_ticks"))
        return (self.host, self.pid, *map(str, facts))


def scan(files: Sequence[RunFile], notes: Notes, advance: Callable[[int], None]) -> list[Process]:
    """The processes, in order of their start, less the workers that ended well.

    `files` are oldest first, so that a rotated file's parts come in order.
    """
    scanner = _Scanner(notes)
    for file in files:
        reader = file.reader(notes)
        bytes_read = 0
        while batch := reader.read():
            scanner.take(file, batch.records, batch.times)
            advance(reader.lines.bytes_read - bytes_read)
            bytes_read = reader.lines.bytes_read
    return sorted(scanner.processes, key=lambda process: process.began)


class _Scanner:
    def __init__(self, notes: Notes) -> None:
        self.processes: dict[Process, None] = {}
        self._current: dict[tuple[int, str, int], Process] = {}
        self._leaders: dict[tuple[int, str], Process] = {}
        self._notes = notes

    def take(self, file: RunFile, records: list[Record], times: list[datetime]) -> None:
        process: Process | None = None
        writer = None
        touched: set[Process] = set()
        for record, time in zip(records, times, strict=True):
            rank = rank_of(record) if file.rank is None else file.rank
            is_event = "hybridlog" in record and record.get("logger") == "hybridlog"
            previous, writer = writer, (rank, record.get("host"), record.get("pid"))
            if process is None or is_event or writer != previous:
                process = self._process_of(file, rank, Moment(time, record))
                touched.add(process)
            if time >= process.last_seen:
                process.last_seen = time
            if is_event:
                self._take_event(process, Moment(time, record))
            elif process.last_line is None or time >= process.last_line.time:
                process.last_line = Moment(time, record)
            else:
                continue  # another thread's line, written late
            if "step" in record and isinstance(record["step"], int | float | str):
                process.step = record["step"]
            if not is_event and level_of(record) >= logging.ERROR:
                process.last_error = Moment(time, record)
            if not process.start and record.get("rank") == rank:
                process.world_size = _world_size(record)
        for process in touched:
            _trim(process)

    def _process_of(self, file: RunFile, rank: int, moment: Moment) -> Process:
        host, pid = str(moment.record.get("host", "?")), integer(moment.record, "pid")
        known = self._current.get((rank, host, pid))
        starts = moment.event.get("event") == "start"
        if known is not None and not starts:
            return known
        process = Process(rank, host, pid, file.path.parent, moment.time, moment.time)
        if starts:
            process.start = moment.event
            if integer(process.start, "version", _VERSION) > _VERSION:
                self._notes.add(
                    "a later release of hybridlog wrote these files; upgrade to be sure"
                )
            if known is not None and _goes_on(known, process):
                known.start = process.start
                known.events.pop("leave", None)
                process = known
            process.world_size = _world_size(moment.record)
            # Asked before the rest is read. Afterwards, one that had just ended would seem killed.
            process.alive = is_alive(pid, process.start)
        if not process.is_worker:
            self._leaders[rank, host] = process
        elif (leader := self._leaders.get((rank, host))) is None:
            process.orphaned = True
        else:
            process.orphaned = bool(leader.events) and leader.pid != process.parent
        self._current[rank, host, pid] = process
        self.processes[process] = None
        return process

    def _take_event(self, process: Process, moment: Moment) -> None:
        kind = str(moment.event.get("event"))
        if kind == "signal":
            kind = "sigterm" if moment.event.get("signal") == "SIGTERM" else "crash"
            earlier = process.events.get(kind)
            if earlier is not None and moment.time - earlier.time > GRACE:
                del process.events[kind]
        if kind in ("exception", "crash", "sigterm", "end", "leave"):
            process.events.setdefault(kind, moment)
        dull = ("leave",) if process.orphaned else ("leave", "end", "sigterm")
        if process.is_worker and kind in dull and not process.failed:
            # A long job starts millions of DataLoader workers.
            self.processes.pop(process, None)
            if kind != "sigterm":
                self._current.pop((process.rank, process.host, process.pid), None)
        elif process.failed:
            self.processes[process] = None


def _world_size(record: Record) -> int:
    return min(max(integer(record, "world_size"), 1), MAX_RANK)


def _goes_on(known: Process, started: Process) -> bool:
    """Whether a start event is a second `setup()` of a known process, and no new one's."""
    if known.identity != started.identity or known.events.keys() & {"end", "exception"}:
        return False
    return started.start.get("start_ticks") is not None or "leave" in known.events


def _trim(process: Process) -> None:
    """Keeps both ends of a long text: a traceback names its error last."""
    half = _MOST_CHARACTERS_KEPT // 2
    for moment in (process.last_line, process.last_error, *process.events.values()):
        for holder in (moment.record, moment.event) if moment else ():
            for key, value in holder.items():
                if isinstance(value, str) and len(value) > _MOST_CHARACTERS_KEPT + 5:
                    holder[key] = f"{value[:half]}\n...\n{value[-half:]}"
