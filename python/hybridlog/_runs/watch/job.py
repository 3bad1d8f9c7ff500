"""Follows which of a job's processes are alive, and how long they have gone without progress."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from hybridlog import _identity
from hybridlog._runs.files.lines import MAX_LINE_BYTES
from hybridlog._runs.files.names import is_status_name, rank_in_name
from hybridlog._runs.files.records import Record, integer, rank_of, world_size_of, writer_of
from hybridlog._runs.model.events import Start, read_start
from hybridlog._runs.model.liveness import liveness
from hybridlog._runs.text.notes import Notes
from hybridlog._runs.watch.new_events import Change, NewEvents, events_in

# A job that was over before the first poll still counts if it began within so many seconds.
_JUST_BEGAN = 60
# A rank renews its status every 5 s, but a network's file system can lag. `report` waits as long.
_GONE_AFTER = 120
_MOST_STARTS_OF_A_RANK = 256


@dataclass(eq=False, slots=True)
class Followed:
    """A process that holds a rank. Its times are by `Job.clock`, unless they say otherwise."""

    rank: int
    writer: tuple[str, int]
    folder: Path
    start: Start
    world_size: int
    order: int  # of the starts
    is_child: bool  # of a process with the same rank, which it does not replace
    began: str  # by its own clock
    last_event: str  # the same
    heard: float
    is_new: bool  # known to be of the job that is watched, and not of an earlier one
    idle: float = 0  # in seconds, when it was last heard
    has_stall: bool = False  # it has recorded stacks since its last progress
    status: int | None = None  # a hash of its status file, if that was ever there
    is_local: bool = False  # this machine has seen it run
    is_stopped: bool = False  # as by SIGSTOP, which only this machine can see
    is_gone: bool = False
    exit_status: int | None = None
    has_left: bool = False
    has_raised: bool = False
    signal: object = None  # the last, unless there was a SIGTERM

    @property
    def is_over(self) -> bool:
        return self.is_gone or self.has_left or self.exit_status is not None

    @property
    def has_finished(self) -> bool:
        """A launcher that restarts its ranks sends SIGTERM, which they may answer with status 0."""
        return self.exit_status == 0 and self.signal != "SIGTERM"


class Job:
    def __init__(self, paths: Sequence[Path], stall_seconds: float, notes: Notes) -> None:
        # The seconds for which the files were watched. While this process is suspended, or cannot
        # read, the job's silence proves nothing.
        self.clock = 0.0
        # When a process last began or ended, or the job was suspended, after the first poll.
        self.changed: float | None = None
        self._stall_seconds = stall_seconds
        self._events = NewEvents(paths, notes)
        self._slots: dict[tuple[Path, int], list[Followed]] = defaultdict(list)
        # Their hashes. A rotated file repeats its start, and a packed one is read once more.
        self._seen_starts: dict[int, deque[int]] = defaultdict(
            lambda: deque(maxlen=_MOST_STARTS_OF_A_RANK)
        )
        self._starts = 0
        self._began = time.time()
        self._is_first_poll = True

    def __iter__(self) -> Iterator[Followed]:
        return (process for slot in self._slots.values() for process in slot)

    def poll(self, seconds_passed: float) -> None:
        changes = self._events.poll()
        self.clock += 0 if self._events.is_blind else seconds_passed
        for change in changes:
            self._take_change(change)
        for slot in self._slots.values():
            for process in slot:
                if process.exit_status is None and not process.has_left:
                    self._look_at(process)
            slot[:] = [one for one in slot if not (one.is_child and one.is_over)]
        if self.is_suspended():
            self._note_change()  # so that the time without progress counts from when it goes on
        self._is_first_poll &= self._events.is_blind

    def is_suspended(self) -> bool:
        """A rank that is stopped while another runs or has ended is a fault."""
        ranks = [one for one in self.ranks() if one]
        return bool(ranks) and all(one.is_stopped and not one.is_over for one in ranks)

    def ranks(self) -> list[Followed | None]:
        """The latest process of each rank of the watched job. Empty if there is no such job."""
        leaders = [one for one in self if not one.is_child]
        if not (new := [one for one in leaders if one.is_new]):
            return []
        # A job that was running at the first poll may have had ranks that were over by then.
        began = min(one.began for one in new)
        own = [one for one in leaders if one.is_new or one.last_event >= began]
        own.sort(key=lambda one: (not one.has_left, one.order))
        latest = {one.rank: one for one in own}
        if not own[-1].start.in_job:
            return [own[-1]]
        return [latest.get(rank) for rank in range(max(own[-1].world_size, own[-1].rank + 1))]

    def _take_change(self, change: Change) -> None:
        folder, file_rank = change.path.parent, rank_in_name(change.path)
        for record in change.events:
            rank = rank_of(record) if file_rank is None else file_rank
            slot, writer, keys = self._slots[folder, rank], writer_of(record), record["hybridlog"]
            known = next((one for one in slot if one.writer == writer), None)
            if keys.get("event") == "start":
                start = read_start(keys)
                seen, key = self._seen_starts[rank], hash((writer, repr(start)))
                if not start.is_worker and key not in seen:
                    seen.append(key)
                    self._add(slot, change, rank, record, start)
            elif known:
                self._take_event(known, record)
            elif not slot and keys.get("event") == "progress":  # its start was rotated away
                self._add(slot, change, rank, record, Start(in_job=True))
        if file_rank is not None and (slot := self._slots[folder, file_rank]):
            slot[-1].heard = self.clock

    def _add(
        self, slot: list[Followed], change: Change, rank: int, record: Record, start: Start
    ) -> None:
        writer, size, began = writer_of(record), world_size_of(record), str(record.get("time"))
        ancestors = {(writer[0], pid) for pid, _ in start.ancestors}
        is_child = any(
            one.writer in ancestors and one.world_size >= size and not one.is_over for one in slot
        )
        if not is_child:
            slot.clear()
        self._starts += 1
        is_new = not self._is_first_poll or self._has_just_begun(began, change.modified)
        where = rank, writer, change.path.parent
        slot.append(
            Followed(*where, start, size, self._starts, is_child, began, began, self.clock, is_new)
        )
        self._note_change()

    def _has_just_begun(self, began: str, modified: float) -> bool:
        """By two clocks, since a host's may be ahead and a file may be a fresh copy."""
        with suppress(ValueError, OverflowError):
            earliest = min(datetime.fromisoformat(began).timestamp(), modified)
            return self._began - earliest <= _JUST_BEGAN
        return False

    def _take_event(self, process: Followed, record: Record) -> None:
        keys = record["hybridlog"]
        kind, written = keys.get("event"), str(record.get("time"))
        if written < process.began:  # in a container, each attempt may have the same pid
            return
        if written > process.last_event:  # and so is not being read once more
            process.last_event = written
            self._take_idle(process, keys)
            self._hear(process)
            if kind in ("end", "leave", "exception"):
                self._note_change()
        if kind == "end":
            process.exit_status = integer(keys, "status")
        elif kind == "leave":
            process.has_left = True
        elif kind == "exception":
            process.has_raised = True
        elif kind == "signal" and process.signal != "SIGTERM":
            process.signal = keys.get("signal")

    def _take_idle(self, process: Followed, keys: Record) -> None:
        if isinstance(idle := keys.get("idle"), int | float):
            is_same_wait = process.has_stall and idle >= process.idle
            process.idle, process.has_stall = idle, is_same_wait or keys.get("event") == "stall"

    def _look_at(self, process: Followed) -> None:
        has_status = self._read_status(process)
        alive, process.is_stopped = liveness(process.writer[1], process.start)
        process.is_local |= bool(alive)
        process.is_new |= process.is_local
        if alive is None:
            # Only the status file is sure to be renewed.
            limit = max(_GONE_AFTER, self._stall_seconds if process.status is None else 0)
            has_died = process.signal is not None and not has_status
            alive = not has_died and self.clock - process.heard <= limit
        if not (alive or process.is_gone) and process.is_new:
            self._note_change()
        process.is_gone = not alive

    def _read_status(self, process: Followed) -> bool:
        """Whether it may be there."""
        name = process.start.status_file
        if not isinstance(name, str) or not is_status_name(name):
            return False
        try:
            with open(process.folder / name, "rb") as file:
                text = file.read(MAX_LINE_BYTES)
        except FileNotFoundError:
            return False
        except OSError:
            process.heard = self.clock  # its silence cannot be known
            return True
        if hash(text) != process.status:
            if process.status is not None:
                self._hear(process)
            process.status = hash(text)
            events = [one for one in events_in(text) if "idle" in one["hybridlog"]]
            for record in sorted(events, key=lambda one: str(one.get("time"))):
                self._take_idle(process, record["hybridlog"])
        return True

    def _hear(self, process: Followed) -> None:
        process.heard = self.clock
        process.is_new |= not self._is_first_poll

    def _note_change(self) -> None:
        if not self._is_first_poll:
            self.changed = self.clock


def has_launcher(process: Followed) -> bool | None:
    """Whether one of its ancestors still runs, which may restart it. None on another machine."""
    start = process.start
    if liveness(process.writer[1], start)[0] is None:
        return None
    # What started this process too is a shell, unless it has since become a launcher by `exec`.
    own = {pid for pid, _ in _identity.ancestors()} | {os.getpid()}
    if start.job or start.restart:
        own.discard(start.parent)
    return any(
        liveness(pid, start._replace(ticks=ticks if isinstance(ticks, int) else None))[0]
        for pid, ticks in start.ancestors
        if pid not in own
    )
