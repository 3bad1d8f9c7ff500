"""Keeps the records of one attempt, with the attempts numbered as `report` numbers them."""

from collections.abc import Callable, Sequence
from datetime import datetime
from operator import attrgetter

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.records import Batch, Record, event_of, writer_of
from hybridlog._runs.model.attempts import Attempt, find_attempts, numbered
from hybridlog._runs.model.record_attempts import RecordAttempts
from hybridlog._runs.model.scan import scan
from hybridlog._runs.text.notes import Notes, Progress
from hybridlog._runs.view.times import EARLIEST, Period


class AttemptFilter:
    """`find_again` is for files that still grow: a new attempt may begin in them."""

    def __init__(
        self,
        number: int,
        files: Sequence[RunFile],
        progress: Progress,
        find_again: Callable[[], Sequence[RunFile]] | None,
    ) -> None:
        self._number = number
        self._progress = progress
        self._find_again = find_again
        attempt = numbered(self._scan(files), number)
        own = [*attempt.ranks.values(), *attempt.launchers]
        self.period = Period(min(one.began for one in own), max(one.last_seen for one in own))

    def apply(self, batch: Batch) -> Batch:
        if self._find_again and any(map(self._is_new_start, *batch)):
            self._scan(self._find_again())
        return self._attempts.only(self._number, batch)

    def _scan(self, files: Sequence[RunFile]) -> list[Attempt]:
        files = [file for file in files if not file.is_history]
        notes = Notes()  # the reading that follows takes them
        with self._progress("Finding the attempts", sum(file.size for file in files)) as advance:
            processes = scan(files, notes, advance)
        by_end = sorted(processes, key=attrgetter("last_seen"))
        self._scanned_to = {one.host: one.last_seen for one in by_end}
        attempts = find_attempts(processes)
        self._attempts = RecordAttempts(attempts)
        return attempts

    def _is_new_start(self, record: Record, time: datetime) -> bool:
        event = event_of(record) or {}
        is_start = event.get("event") == "start" and event.get("role") != "worker"
        return is_start and time > self._scanned_to.get(writer_of(record)[0], EARLIEST)
