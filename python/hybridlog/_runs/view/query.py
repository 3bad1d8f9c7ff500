"""What is asked of a run: which records to show, and the files that may hold them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hybridlog._runs.files.discovery import RunFile, find_files, find_histories
from hybridlog._runs.files.history import is_history
from hybridlog._runs.files.names import KEPT_LINES
from hybridlog._runs.files.records import Batch, Record, rank_of
from hybridlog._runs.stream.entries import level_of
from hybridlog._runs.stream.record_text import fields_of
from hybridlog._runs.text.humanize import named, no_records
from hybridlog._runs.text.notes import InputError, Notes
from hybridlog._runs.view.conditions import Condition, number_in
from hybridlog._runs.view.times import When


@dataclass
class Selection:
    ranks: Sequence[range]
    level: int
    loggers: Sequence[str]
    pattern: re.Pattern[str] | None
    steps: Sequence[range]
    conditions: Sequence[Condition]
    # The fields that it asks about and has met in no record, which may be misspelt.
    unseen_fields: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.unseen_fields = {condition.field for condition in self.conditions}
        if self.steps:
            self.unseen_fields.add("step")

    def takes_rank(self, rank: int | None) -> bool:
        return rank is None or not self.ranks or any(rank in span for span in self.ranks)

    def apply(self, batch: Batch, rank: int | None) -> Batch:
        if self.unseen_fields:
            self.unseen_fields.difference_update(*batch.records)
        if self.ranks and rank is None:
            batch = batch.only(map(self.takes_rank, map(rank_of, batch.records)))
        if self.level:
            batch = batch.only(level_of(record) >= self.level for record in batch.records)
        if self.loggers:
            batch = batch.only(map(self._takes_logger, batch.records))
        if self.steps:
            batch = batch.only(self.takes_step(record.get("step")) for record in batch.records)
        for condition in self.conditions:
            batch = batch.only(map(condition.holds_for, batch.records))
        if self.pattern:
            batch = batch.only(_matches(self.pattern, record) for record in batch.records)
        return batch

    def _takes_logger(self, record: Record) -> bool:
        logger = f"{record.get('logger')}."
        return any(logger.startswith(f"{name}.") for name in self.loggers)

    def takes_step(self, value: object, skipped: int = 0) -> bool:
        """Or one of the `skipped` steps that follow it."""
        step = number_in(value)
        return step is not None and any(
            span.start - skipped <= step < span.stop for span in self.steps
        )


def _matches(pattern: re.Pattern[str], record: Record) -> bool:
    """The parts are also searched one by one, so that ^ and $ hold for each."""
    message = record["message"]
    if pattern.search(message):
        return True
    if (fields := fields_of(record)) and (
        pattern.search(fields[2:]) or pattern.search(message + fields)
    ):
        return True
    return "exception" in record and bool(pattern.search(str(record["exception"])))


@dataclass(frozen=True)
class Query:
    """Its fields are named as the options of `view` are."""

    paths: Sequence[Path]
    selection: Selection
    attempt: int | None
    since: When | None
    until: When | None
    tail: int | None
    history: bool
    collapse: bool
    json: bool  # each entry also has its whole record


def files_for(query: Query, notes: Notes) -> list[RunFile]:
    """Those of all ranks, since the attempts and the end of the run depend on them all."""
    files = _find(query, notes)
    ranks = {file.rank for file in files if file.rank is not None}
    if not any(query.selection.takes_rank(file.rank) for file in files):
        raise InputError(f"--rank matches no file. There are files for {named(ranks)}.")
    if any(path.is_dir() for path in query.paths) and all(file.rank is not None for file in files):
        size = max(max(ranks) + 1, *(file.world_size for file in files))
        if missing := set(range(size)) - ranks:
            notes.add(no_records(missing))
    note_size_cap(query, files, notes)
    return files


def note_size_cap(query: Query, files: Sequence[RunFile], notes: Notes) -> None:
    capped = {file.rank or 0 for file in files if KEPT_LINES.fullmatch(file.path.name)}
    if ranks := set(filter(query.selection.takes_rank, capped)):
        notes.add(
            f"older lines of {named(ranks)} have given way to max_mb, but for a few that "
            "`hybridlog report` may need"
        )


def note_unread_history(paths: Sequence[Path], notes: Notes) -> None:
    if any(find_histories(paths, Notes())):
        notes.add("this run also has a history, which `hybridlog view --history` shows")


def _find(query: Query, notes: Notes) -> list[RunFile]:
    """A history that is named is read even without --history."""
    named_histories = [path for path in query.paths if is_history(path)]
    others = [path for path in query.paths if path not in named_histories]
    histories = list(find_histories(query.paths if query.history else named_histories, notes))
    if not histories and not others:
        raise InputError("; ".join(notes.texts()) or f"{query.paths[0]} holds no record")
    if not query.history:
        note_unread_history(others, notes)
    elif not histories:
        notes.add("there is no history with records. setup(history=...) keeps one.")
    return find_files(others, notes, histories)
