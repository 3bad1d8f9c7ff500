"""Reads the files once, and hands each record to the process that wrote it."""

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import chain, count
from operator import itemgetter, le

from hybridlog._runs.files import records
from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.lines import MAX_LINE_BYTES, LineReader
from hybridlog._runs.files.names import status_files
from hybridlog._runs.files.records import Batch, Record, RecordReader, event_of, integer, writer_of
from hybridlog._runs.model.clock import Clock, Setback
from hybridlog._runs.model.events import read_start
from hybridlog._runs.model.liveness import liveness, renewal_of
from hybridlog._runs.model.non_finite import NonFiniteFinder, may_have_non_finite
from hybridlog._runs.model.processes import Moment, Process
from hybridlog._runs.model.sampling import sampled
from hybridlog._runs.stacks.snapshots import SnapshotReader
from hybridlog._runs.text.notes import Notes

_LARGEST_FILE = 1 << 48
_MOST_BUSY_WORKERS = 8
_MOST_STOPPING_WORKERS = 256
_RENEWED_WITHIN = timedelta(seconds=10)  # the status file, with time to spare
_KINDS_OF_STATUS = (
    "progress",
    "stall",
    "collectives",
    "tasks",
    "exception",
    "caught",
    "thread_exception",
)
_LATER_RELEASE = "a later release of hybridlog wrote these files; upgrade to be sure"


def scan(files: Sequence[RunFile], notes: Notes, advance: Callable[[int], None]) -> list[Process]:
    """The processes, in order of their start, less the workers that ended well.

    `files` are oldest first, so that a rotated file's parts come in order.
    """
    processes = _Scanner(notes, {}).read(files, advance)
    if setbacks := {p.clock.lines[0]: p.clock.setbacks for p in processes if p.clock.setbacks}:
        del processes
        processes = _Scanner(Notes(), setbacks).read(files, lambda _: None)
    return sorted(processes, key=lambda process: process.clock.first)


class _Scanner:
    def __init__(self, notes: Notes, setbacks: Mapping[int, Sequence[Setback]]) -> None:
        """`setbacks` are by the position of each process's first line."""
        self._setbacks = setbacks
        self._processes: dict[Process, None] = {}
        self._current: dict[tuple[int, str, int], Process] = {}
        self._leaders: dict[tuple[int, str], Process] = {}
        # Workers that a signal ended, but not their parent's: their rank may have waited for them.
        self._busy: dict[Process | None, deque[Process]] = defaultdict(
            lambda: deque(maxlen=_MOST_BUSY_WORKERS)
        )
        # Those that got SIGTERM, which is likely to be their last line.
        self._stopping: deque[Process] = deque()
        self._folder = functools.cache(lambda folder: folder)  # one copy for all its processes
        self._status_files = functools.cache(status_files)
        self._status: dict[Process, list[Moment]] = {}  # the lines yet to be taken, newest first
        self._renewed: dict[Process, tuple[datetime, object]] = {}  # its status's time and step
        self._snapshots = SnapshotReader(notes)
        self._notes = notes

    def read(self, files: Sequence[RunFile], advance: Callable[[int], None]) -> list[Process]:
        finders: dict[object, NonFiniteFinder] = {}  # of each rank's latest file
        for number, file in enumerate(files):
            reader, bytes_read, offset = file.reader(self._notes), 0, 0
            base = number * _LARGEST_FILE
            place = file.path.parent, file.rank
            finder = finders[place] = NonFiniteFinder(file, base, finders.get(place))
            while read := reader.read_with_lines():
                batch, lines = read
                if may_have_non_finite(b"".join(lines)):
                    finder.begin_batch(batch.records, lines, range(offset, reader.lines.offset))
                    self._take(file, batch, base + offset, finder)
                else:
                    self._take(file, sampled(batch), base + offset, None)
                advance(reader.lines.file.bytes_read - bytes_read)
                bytes_read, offset = reader.lines.file.bytes_read, reader.lines.offset
            finder.end_file(offset)
        for process, (time, step) in self._renewed.items():
            # Only its step can tell a status of a clock that was set back from a stale copy.
            if time >= process.last_seen or _is_further(step, process):
                process.clock.take_last(time)
        for process in list(self._status):
            self._take_status(process, None)
        return [*self._processes | dict.fromkeys(chain.from_iterable(self._busy.values()))]

    def _take(
        self, file: RunFile, batch: Batch, first_position: int, finder: NonFiniteFinder | None
    ) -> None:
        process: Process | None = None
        writer = None
        touched: set[Process] = set()
        file.mark_fields(batch)
        for position, record, time in zip(count(first_position), *batch):
            rank = records.rank_of(record) if file.rank is None else file.rank
            event = event_of(record) if "hybridlog" in record else None
            previous, writer = writer, (rank, record.get("host"), record.get("pid"))
            if process is None or event or writer != previous:
                process = self._process_of(file, rank, Moment(time, record), position, event)
                touched.add(process)
            time = process.clock.take(time, record, position)
            if not process.start.is_recorded and records.own_value(record, "rank", -1) == rank:
                process.world_size = records.world_size_of(record)
            if event:
                self._take_status(process, time)
                self._take_event(process, time, record)
                continue
            process.take_line(time, record)
            if finder:
                finder.take(process, position - first_position, time)
        for process in touched:
            process.shrink_lines()

    def _process_of(
        self, file: RunFile, rank: int, moment: Moment, position: int, event: Record | None
    ) -> Process:
        host, pid = writer_of(moment.record)
        known = self._current.get((rank, host, pid))
        start = read_start(event) if event and event.get("event") == "start" else None
        if known is not None and not start:
            return known
        clock = Clock(moment.time, position, self._setbacks.get(position, ()))
        began = clock.corrected(moment.time, position)
        process = Process(rank, host, pid, self._folder(file.path.parent), began, began, clock)
        if start:
            records.check_size_of_job(moment.record, file.path)
            process.start = start
            if start.is_from_later_release:
                self._notes.add(_LATER_RELEASE)
            if known is not None and _goes_on(known, process):
                if not known.start.is_recorded:
                    known.began = known.clock.corrected(moment.time, position)
                known.start = start
                known.left = None
                process = known
            process.world_size = records.world_size_of(moment.record)
            # Asked before the rest is read. Afterwards, one that had just ended would seem killed.
            process.alive, process.is_stopped = liveness(pid, start)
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
                    lines += (one for one in moments if _is_status_of(process, one.record))
                if lines:
                    process.renewed = renewal_of(path, max(one.time for one in lines))
                elif reader.lines.file.read(0, MAX_LINE_BYTES).isspace():  # as it is at first
                    process.renewed = process.began
        for time, record in lines:
            if record["hybridlog"]["event"] == "progress":
                self._renewed[process] = time, record.get("step")
                # A line that is later than the renewal is from before the clock was set back.
                lines = [
                    Moment(time, r) if t - time > _RENEWED_WITHIN else Moment(t, r)
                    for t, r in lines
                ]
        if lines := [one for one in lines if one.time >= process.began]:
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
                self._forget(process)
                return
            if process.open_stall or integer(keys, "sender") != process.start.parent:
                self._busy[self._leaders.get((process.rank, process.host))].append(process)
            self._stopping.append(process)
            if len(self._stopping) > _MOST_STOPPING_WORKERS:
                self._forget(self._stopping.popleft())

    def _forget(self, process: Process) -> None:
        key = process.rank, process.host, process.pid
        if self._current.get(key) is process:
            del self._current[key]


def _is_status_of(process: Process, record: Record) -> bool:
    kind = (event_of(record) or {}).get("event")
    # A fault that another library's handler has may yet be mended, and faulthandler's timer may
    # yet be cancelled.
    counts = kind in _KINDS_OF_STATUS or (kind in ("signal", "end") and not process.alive)
    return counts and writer_of(record) == (process.host, process.pid)


def _is_further(step: object, process: Process) -> bool:
    """Whether the process's steps have only risen, and `step` is beyond them."""
    if not (isinstance(step, int | float) and isinstance(process.step, int | float)):
        return False
    steps = [one.step for one in process.series if one.step is not None and one.step != step]
    return step > process.step and all(map(le, steps, [*steps[1:], step]))


def _goes_on(known: Process, started: Process) -> bool:
    """Whether a start event is a known process's: a second `setup()`, or a forked child's first."""
    if known.exit or known.exception:
        return False
    if not known.start.is_recorded:
        return started.is_worker
    if known.identity != started.identity:
        return False
    return started.start.ticks is not None or bool(known.left)
