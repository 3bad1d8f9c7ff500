"""Writes the trace of a run. Perfetto sorts the events, so one rank is read at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from functools import lru_cache

from hybridlog._runs.diagnosis import Diagnosis
from hybridlog._runs.files.records import rank_of, writer_of
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.model.processes import Process
from hybridlog._runs.model.record_attempts import RecordAttempts
from hybridlog._runs.report.contents import Rank, ranks_of
from hybridlog._runs.stream.merge import Source
from hybridlog._runs.text.humanize import shortened
from hybridlog._runs.trace.chrome import TraceFile, TraceProcess, microseconds
from hybridlog._runs.trace.progress import Progress
from hybridlog._runs.trace.records import Threads
from hybridlog._runs.view.reader import RunReader
from hybridlog._runs.view.times import EARLIEST

_MOST_WORKERS = 256  # at one time; a long job starts millions

_Key = tuple[int, int, str, int]  # the attempt, the rank, the host and the pid


class RunTrace:
    def __init__(self, file: TraceFile, reader: RunReader, attempts: Sequence[Attempt]) -> None:
        self._file, self._reader, self._query = file, reader, reader.query
        self._attempts = RecordAttempts(attempts) if attempts else None
        self._has_restarts = len(attempts) > 1
        self._ends: dict[Process, Rank] = {}
        self._known: dict[_Key, tuple[Process, TraceProcess]] = {}
        self._open: dict[_Key, tuple[Threads, Progress]] = {}
        self._worker = lru_cache(_MOST_WORKERS)(lambda key: Threads(self._shown(key, "worker")))
        now = datetime.now(timezone.utc)
        for number, attempt in enumerate(attempts, 1):
            if self._query.attempt in (None, number):
                ranks = ranks_of(Diagnosis(attempts, number, now))
                self._ends |= {rank.ending.process: rank for rank in ranks}
                self._list(number, [rank.ending.process for rank in ranks], None)
                self._list(number, attempt.launchers, "launcher")
                self._list(number, attempt.workers, "worker")

    def write(self, advance: Callable[[int], None]) -> None:
        by_rank = defaultdict(list)
        # A step or a stall may have begun long before --since.
        for source in self._reader.seek_points.sources(EARLIEST, self._file.notes):
            by_rank[source[0].rank].append(source)
        for sources in by_rank.values():
            while sources:
                self._read(sources.pop(0), advance)
            for key, (_, progress) in self._open.items():
                progress.finish(self._ends.get(self._known.pop(key)[0]))
            self._open.clear()
            self._worker.cache_clear()
        self._file.end()

    def _list(self, number: int, processes: Sequence[Process], role: str | None) -> None:
        for process in processes:
            key = number, process.rank, process.host, process.pid
            if key not in self._known and self._query.selection.takes_rank(process.rank):
                self._known[key] = process, self._shown(key, role)

    def _shown(self, key: _Key, role: str | None) -> TraceProcess:
        number, rank, host, pid = key
        name = {None: f"rank {rank}", "worker": f"worker of rank {rank}"}.get(role, role)
        attempt = f"attempt {number}, " if self._has_restarts else ""
        return TraceProcess(self._file, f"{attempt}{name} ({shortened(host, 60)}, pid {pid})")

    def _read(self, source: Source, advance: Callable[[int], None]) -> None:
        (file, records), bytes_read = source, 0
        while batch := records.read():
            file.mark_fields(batch)
            keys = {}
            for record, time in zip(*batch, strict=True):
                number = self._attempts.attempt_of(record, time) if self._attempts else 1
                rank = rank_of(record) if file.rank is None else file.rank
                keys[id(record)] = key = number, rank, *writer_of(record)
                if key in self._known and not file.is_history:
                    self._opened(key)[1].take(record, time)
            chosen = self._reader.chosen(batch, file.rank, self._reader.period.since)
            for record, time in zip(*chosen, strict=True):
                key = keys[id(record)]
                threads = self._opened(key)[0] if key in self._known else self._worker(key)
                threads.draw(record, microseconds(time))
            advance(records.lines.file.bytes_read - bytes_read)
            bytes_read = records.lines.file.bytes_read

    def _opened(self, key: _Key) -> tuple[Threads, Progress]:
        if key not in self._open:
            process, shown = self._known[key]
            progress = Progress(shown, process, self._query.selection, self._reader.period)
            self._open[key] = Threads(shown), progress
        return self._open[key]
