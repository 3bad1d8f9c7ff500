"""Finds the files that hold a run's records, and reads the first record of each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from hybridlog._runs.files import names
from hybridlog._runs.files.history import HISTORY_NAME, HistoryLines, is_history
from hybridlog._runs.files.lines import START, LineReader, Position
from hybridlog._runs.files.rank_fields import RankFields
from hybridlog._runs.files.records import (
    MOST_RANKS,
    Batch,
    RecordReader,
    check_size_of_job,
    event_of,
    integer,
    too_many_ranks,
    world_size_of,
)
from hybridlog._runs.text.humanize import counted
from hybridlog._runs.text.notes import InputError, Notes


@dataclass(frozen=True)
class RunFile:
    path: Path
    inode: int
    size: int
    modified: float
    rank: int | None  # from the name, since `extra=` can replace a record's; None: the records say
    first_time: datetime
    world_size: int
    identity: tuple[object, ...]  # its first record, which renaming, copying and gzip all keep
    is_history: bool
    events: Path | None  # the file that has its events, which a history lacks
    rank_fields: RankFields = field(compare=False)

    def mark_fields(self, batch: Batch) -> None:
        """Marks the records that have a field named `rank`, `local_rank` or `world_size`."""
        self.rank_fields.mark(batch, self.events)

    def reader(
        self, notes: Notes, start: Position = START, *, growing: bool = False, histories: int = 1
    ) -> RecordReader:
        """A history is read from its beginning, and shares memory with the other `histories`."""
        if self.is_history:
            return RecordReader(HistoryLines(self.path, notes, self.inode, histories))
        return RecordReader(LineReader(self.path, notes, self.inode, start), growing=growing)


def find_files(
    paths: Sequence[Path], notes: Notes, histories: Sequence[RunFile] = ()
) -> list[RunFile]:
    """The files that hold records, each once, oldest first. `histories` join them."""
    files = list(histories)
    causes: list[InputError] = []
    for path in paths:
        found = names.candidates(path, notes)
        if not found and path.is_dir():
            causes.append(InputError(names.why_no_files(path)))
        for candidate in found:
            try:
                files.append(inspect(candidate))
            except InputError as error:
                causes.append(error.with_traceback(None))
    if not files:
        causes = causes or [
            InputError(f"{paths[0]} is only a status file or samples. {names.ADVICE}")
        ]
        others = f" (nor is there a record in {counted(len(causes) - 1, 'other path')})"
        raise InputError(f"{causes[0]}{others if len(causes) > 1 else ''}", causes[0].errno)
    for cause in causes:
        notes.add(str(cause))
    return sorted(without_copies(files, notes), key=lambda file: file.first_time)


def find_histories(paths: Sequence[Path], notes: Notes) -> Iterator[RunFile]:
    """The histories that hold records: those named, those in a folder, and a rank's file's own."""
    for path in paths:
        for candidate in _history_candidates(path):
            try:
                status = candidate.stat()
            except OSError as error:
                notes.add(f"cannot read {candidate}: {error.strerror}")
                continue
            if batch := RecordReader(HistoryLines(candidate, notes, status.st_ino)).read(1):
                yield _run_file(candidate, status, batch, is_history=True)


def _history_candidates(path: Path) -> list[Path]:
    if path.is_dir():
        return names.files_named(
            HISTORY_NAME, path, Notes()
        )  # the search for .jsonl takes the notes
    if is_history(path):
        return [path]
    beside = names.file_of_rank(path.parent, names.rank_in_name(path), "history")
    return [beside] if beside else []


def inspect(path: Path) -> RunFile:
    """Reads as far as the first record."""
    if path.name.endswith(names.OTHERWISE_PACKED):
        raise InputError(f"{path} is packed, and is no gzip, tar or zip file. Unpack it.")
    if is_history(path):
        raise InputError(f"{path} is a history, with no starts or ends. Pass its folder.")
    skipped = Notes()
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", error.errno) from None
    if not status.st_size:
        raise InputError(f"{path} is empty")
    batch = RecordReader(LineReader(path, skipped, status.st_ino)).read(4096)
    if batch is None:
        if names.TEXT_LOG.fullmatch(path.name):
            raise InputError(f"{path} is the log for people. Pass the .jsonl file, or the folder.")
        details = "; ".join(text.removeprefix(f"{path}: ") for text in skipped.texts())
        raise InputError(f"{path} has no record, as one JSON object on a line ({details})")
    return _run_file(path, status, batch)


def _run_file(
    path: Path, status: os.stat_result, batch: Batch, *, is_history: bool = False
) -> RunFile:
    rank = names.rank_in_name(path)
    first = batch.records[0]
    if rank is not None and rank >= MOST_RANKS:
        raise too_many_ranks(path, f"it is named for rank {rank}")
    if event_of(first):
        check_size_of_job(first, path)
    identity = (rank, *(str(first.get(key))[:200] for key in ("time", "host", "pid", "message")))
    if rank is None:
        identity += (integer(first, "rank"),)
    rank_fields = RankFields(rank)
    events = names.file_of_rank(path.parent, rank, "jsonl") if is_history else path
    if is_history:
        rank_fields.mark(batch, events)
    elif event_of(first) or rank == integer(first, "rank"):
        rank_fields.trust(first)  # which spares most files a search that `--tail` has no time for
    # A rotated part begins with no event, and a record's `world_size` may be a field.
    stating = [first] if event_of(first) else batch.records
    world_size = min(map(world_size_of, stating))
    on_disk = status.st_ino, status.st_size, status.st_mtime
    return RunFile(
        path, *on_disk, rank, batch.times[0], world_size, identity, is_history, events, rank_fields
    )


def without_copies(files: Sequence[RunFile], notes: Notes) -> list[RunFile]:
    """Of files that begin alike, such as one and its `gzip --keep`, takes the longest."""
    kept: dict[tuple[object, ...], RunFile] = {}
    for file in files:
        other = kept.setdefault(file.identity, file)
        if (other.inode, other.size) != (file.inode, file.size):
            longer, shorter = sorted((other, file), key=_count_lines, reverse=True)
            kept[file.identity] = longer
            notes.add(f"{shorter.path}: skipped, as a copy of {longer.path}")
    return list(kept.values())


def _count_lines(file: RunFile) -> int:
    lines = file.reader(Notes()).lines
    while lines.read(1 << 20):
        pass
    return lines.number
