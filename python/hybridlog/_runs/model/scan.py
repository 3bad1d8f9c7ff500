"""Reads the files once, and hands each record to the process that wrote it."""

import functools
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import chain
from operator import itemgetter

from hybridlog._runs.files import records
from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.lines import MAX_LINE_BYTES, LineReader
from hybridlog._runs.files.names import status_files
from hybridlog._runs.files.records import Batch, Record, RecordReader, event_of, integer, writer_of
from hybridlog._runs.model.events import read_start
from hybridlog._runs.model.liveness import is_alive
from hybridlog._runs.model.processes import Moment, Nan, Process
from hybridlog._runs.model.sampling import sampled
from hybridlog._runs.stacks.snapshots import SnapshotReader
from hybridlog._runs.text.notes import Notes

_MOST_BUSY_WORKERS = 8
_KINDS_OF_STATUS = ("progress", "stall", "collectives", "exception", "caught", "thread_exception")
_LATER_RELEASE = "a later release of hybridlog wrote these files; upgrade to be sure"
_NAN_LOSS = re.compile(r"\b(\w{0,30}loss)\w{0,30}['\"]?[ =:]{1,3}-?nan\b", re.IGNORECASE)


def scan(files: Sequence[RunFile], notes: Notes, advance: Callable[[int], None]) -> list[Process]:
    """The processes, in order of their start, less the workers that ended well.

    `files` are oldest first, so that a rotated file's parts come in order.
    """
    scanner = _Scanner(notes)
    for file in files:
        reader, bytes_read = file.reader(notes), 0
        while read := reader.read_with_lines():
            batch, lines = read
            has_nan = _may_have_nan(b"".join(lines))
            scanner.take(file, batch if has_nan else sampled(batch), has_nan)
            advance(reader.lines.file.bytes_read - bytes_read)
            bytes_read = reader.lines.file.bytes_read
    return sorted(scanner.finish(), key=lambda process: process.began)


class _Scanner:
    def __init__(self, notes: Notes) -> None:
        self._processes: dict[Process, None] = {}
        self._current: dict[tuple[int, str, int], Process] = {}
        self._leaders: dict[tuple[int, str], Process] = {}
        # Workers that a signal ended, but not their parent's: their rank may have waited for them.
        self._busy: dict[Process | None, deque[Process]] = defaultdict(
            lambda: deque(maxlen=_MOST_BUSY_WORKERS)
        )
        self._status_files = functools.cache(status_files)
        self._status: dict[Process, list[Moment]] = {}  # the lines yet to be taken, newest first
        self._snapshots = SnapshotReader(notes)
        self._notes = notes

    def take(self, file: RunFile, batch: Batch, has_nan: bool) -> None:
        process: Process | None = None
        writer = None
        touched: set[Process] = set()
        file.mark_fields(batch)
        for record, time in zip(batch.records, batch.times, strict=True):
            rank = records.rank_of(record) if file.rank is None else file.rank
            event = event_of(record) if "hybridlog" in record else None
            previous, writer = writer, (rank, record.get("host"), record.get("pid"))
            if process is None or event or writer != previous:
                process = self._process_of(file, rank, Moment(time, record), event)
                touched.add(process)
            if not process.start.is_recorded and records.own_value(record, "rank", -1) == rank:
                process.world_size = records.world_size_of(record)
            if event:
                self._take_status(process, time)
                self._take_event(process, time, record)
                continue
            process.take_line(time, record)
            if has_nan and not process.first_nan and (name := _nan_in(record)):
                process.first_nan = Nan(name, time, process.step)
        for process in touched:
            process.shrink_lines()

    def finish(self) -> Iterable[Process]:
        for process in list(self._status):
            self._take_status(process, None)
        return self._processes | dict.fromkeys(chain.from_iterable(self._busy.values()))

    def _process_of(
        self, file: RunFile, rank: int, moment: Moment, event: Record | None
    ) -> Process:
        host, pid = writer_of(moment.record)
        known = self._current.get((rank, host, pid))
        start = read_start(event) if event and event.get("event") == "start" else None
        if known is not None and not start:
            return known
        process = Process(rank, host, pid, file.path.parent, moment.time, moment.time)
        if start:
            process.start = start
            if start.is_from_later_release:
                self._notes.add(_LATER_RELEASE)
            if known is not None and _goes_on(known, process):
                known.began = known.began if known.start.is_recorded else moment.time
                known.start = start
                known.left = None
                process = known
            process.world_size = records.world_size_of(moment.record)
            # Asked before the rest is read. Afterwards, one that had just ended would seem killed.
            process.alive = is_alive(pid, start)
        if not process.is_worker:
            self._leaders[rank, host] = process
        elif (leader := self._leaders.get((rank, host))) is None:
            process.orphaned = True
        else:
            process.orphaned = bool(leader.ends) and leader.pid != process.start.parent
        self._current[rank, host, pid] = process
        self._processes[process] = None
        self._read_status(process)
        return process

    def _read_status(self, process: Process) -> None:
        lines: list[Moment] = []
        for path in self._status_files(process.folder).get(process.rank, ()):
            if path.name == process.start.status_file or not process.start.is_recorded:
                # It is written over as it is read, so a torn line is worth no note.
                reader = RecordReader(LineReader(path, Notes()), growing=True)
                if batch := reader.read(MAX_LINE_BYTES):
                    moments = map(Moment, batch.times, batch.records)
                    lines += (one for one in moments if _is_status_of(process, *one))
        if lines:
            self._status[process] = sorted(lines, key=itemgetter(0))[::-1]

    def _take_status(self, process: Process, until: datetime | None) -> None:
        lines = self._status.get(process)
        while lines and (until is None or lines[-1].time <= until):
            process.take_event(*lines.pop(), self._snapshots)

    def _take_event(self, process: Process, time: datetime, record: Record) -> None:
        process.take_event(time, record, self._snapshots)
        if not process.is_worker:
            return
        keys = record["hybridlog"]
        kind = "sigterm" if keys.get("signal") == "SIGTERM" else keys.get("event")
        uninformative = ("leave",) if process.orphaned else ("leave", "end", "sigterm")
        if process.failed:
            self._processes[process] = None
        elif kind in uninformative:
            # A long job starts millions of DataLoader workers.
            self._processes.pop(process, None)
            if kind != "sigterm":
                self._current.pop((process.rank, process.host, process.pid), None)
            elif process.open_stall or integer(keys, "sender") != process.start.parent:
                self._busy[self._leaders.get((process.rank, process.host))].append(process)


def _is_status_of(process: Process, time: datetime, record: Record) -> bool:
    kind = (event_of(record) or {}).get("event")
    # A fault that another library's handler has may yet be mended.
    counts = kind in _KINDS_OF_STATUS or (kind == "signal" and not process.alive)
    return counts and writer_of(record) == (process.host, process.pid) and time >= process.began


def _may_have_nan(lines: bytes) -> bool:
    return b"NaN" in lines or (b"nan" in lines and bool(re.search(rb"nan\b", lines)))


def _nan_in(record: Record) -> str | None:
    """The name of the field that is NaN, or of the loss that the message says is."""
    name = next((key for key, value in record.items() if value == "NaN"), None)
    match = None if name else _NAN_LOSS.search(record["message"])
    return match[1] if match else name


def _goes_on(known: Process, started: Process) -> bool:
    """Whether a start event is a known process's: a second `setup()`, or a forked child's first."""
    if known.exit or known.exception:
        return False
    if not known.start.is_recorded:
        return started.is_worker
    if known.identity != started.identity:
        return False
    return started.start.ticks is not None or bool(known.left)
