"""The events of a process as typed facts. Those of every version of the files come out alike."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from hybridlog._runs.files.records import Record, integer
from hybridlog._runs.model.groups import Counts
from hybridlog._runs.stacks.errors import Error, chain_in
from hybridlog._runs.stacks.snapshots import Snapshot, Thread

_VERSION = 3


class Start(NamedTuple):
    """The defaults are for a process whose `start` event has been rotated away."""

    is_recorded: bool = False
    is_worker: bool = False
    in_job: bool = False
    job: str | None = None
    restart: int = 0
    parent: int = 0
    ancestors: tuple[tuple[int, object], ...] = ()  # each one's pid, and its `ticks` or None
    machine: tuple[str, int] | None = None  # the boot, and the namespace of pids
    ticks: int | None = None  # when the process began, by the kernel's count
    status_file: object = None
    main_thread: int | None = None  # the `thread` of its records
    records_caught: bool = False  # whether an error that it caught before an exit is recorded
    is_from_later_release: bool = False


def read_start(keys: Record) -> Start:
    version, parent = integer(keys, "version"), integer(keys, "parent")
    job, listed, ticks = keys.get("job"), keys.get("ancestors"), integer(keys, "start_ticks", -1)
    pairs = (pair for pair in listed if isinstance(pair, list)) if isinstance(listed, list) else ()
    ancestors = tuple((p[0], p[1]) for p in pairs if len(p) == 2 and type(p[0]) is int)
    return Start(
        is_recorded=True,
        is_worker=keys.get("role") == "worker",
        in_job=bool(keys.get("in_job")),
        job=None if job in (None, "", "none") else str(job),  # "none" is torchrun's default
        restart=integer(keys, "restart"),
        parent=parent,
        ancestors=ancestors or ((parent, None),),
        machine=(str(keys.get("boot")), integer(keys, "pid_namespace")),
        ticks=ticks if ticks >= 0 else None,
        status_file=keys.get("status_file"),
        main_thread=integer(keys, "main_thread") or None,
        records_caught=version >= 2,
        is_from_later_release=version > _VERSION,
    )


@dataclass
class Stall:
    """A time without progress, which one or more `stall` events tell of."""

    since: datetime
    noticed: datetime
    snapshot: Snapshot | None
    over: datetime | None = None
    counts: Counts | None = None
    tasks: tuple[Thread, ...] = ()


@dataclass(eq=False, slots=True)
class Event:
    """How things stood when an event was written."""

    time: datetime
    step: object
    active: datetime | None  # when it had last made progress
    stall: Stall | None


@dataclass(eq=False, slots=True)
class Signal(Event):
    name: str
    sender: int | None
    snapshot: Snapshot | None
    uncaught: Error | None  # the C++ exception that led to it
    fatal_message: str = ""  # of the HYBRIDLOG_CHECK or HYBRIDLOG_FATAL that raised it


@dataclass(eq=False, slots=True)
class Exit(Event):
    status: int
    is_timeout: bool  # faulthandler's


@dataclass(eq=False, slots=True)
class Raised(Event):
    """An `exception`, a `caught` or a `thread_exception`."""

    type: str
    text: str
    traceback: str | None
    thread_name: str
    exits: bool  # the program caught it, and exited while it handled it

    @property
    def chain(self) -> tuple[Error, ...]:
        """Oldest first. Few of a long run's errors are ever asked for, so it is parsed late."""
        return chain_in(self.traceback or "", self.type, self.text)
