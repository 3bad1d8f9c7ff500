"""Finds the files of a run under the paths that the user named."""

import codecs
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from hybridlog._runs.files.history import HISTORY_NAME, HistoryLines, is_history
from hybridlog._runs.files.rank_fields import RankFields
from hybridlog._runs.files.records import Batch, RecordReader, event_of, integer, own_value
from hybridlog._runs.files.status_files import STATUS_NAME
from hybridlog._runs.text.humanize import counted
from hybridlog._runs.text.notes import InputError, Notes

_MAX_FOLDER_DEPTH = 4
# rank3.jsonl, and what rotation and gzip make of it: .jsonl.1, .jsonl-20260301.gz, .1.jsonl
_JSONL = re.compile(r"[^.].*\.jsonl([-._]\d[-\d._T]*)?(\.gz)?", re.IGNORECASE)
_RANK = re.compile(r"rank(\d{1,7})(?!\d)", re.IGNORECASE)
_TEXT_LOG = re.compile(r"rank\d+\.log.*")
_PACKED = (".zip", ".tar", ".tgz", ".tar.gz", ".bz2", ".xz", ".zst", ".7z")
_ADVICE = "Pass the log_dir that hybridlog.setup() was given."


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
    events: Path | None  # the file that has its events
    rank_fields: RankFields = field(compare=False)

    def mark_fields(self, batch: Batch) -> None:
        """Marks the records that have a field named `rank`, `local_rank` or `world_size`."""
        self.rank_fields.mark(batch, self.events)

    def reader(self, notes: Notes, open_histories: int = 1) -> RecordReader:
        lines = None
        if self.is_history:
            lines = HistoryLines(self.path, self.inode, notes, open_histories)
        return RecordReader(self.path, self.inode, notes, lines=lines)


def find_files(
    paths: Sequence[Path], notes: Notes, histories: Sequence[RunFile] = ()
) -> list[RunFile]:
    """The files that hold records, each once, oldest first. `histories` join them."""
    files = list(histories)
    causes: list[str] = []
    for path in paths:
        found = candidates(path, notes)
        if not found and path.is_dir():
            causes.append(why_no_files(path))
        for candidate in found:
            try:
                files.append(inspect(candidate))
            except InputError as error:
                causes.append(str(error))
    if not files:
        causes = causes or [f"{paths[0]} is only a status file. {_ADVICE}"]
        others = f" (nor is there a record in {counted(len(causes) - 1, 'other path')})"
        raise InputError(causes[0] + (others if len(causes) > 1 else ""))
    for cause in causes:
        notes.add(cause)
    return sorted(without_copies(files, notes), key=lambda file: file.first_time)


def candidates(path: Path, notes: Notes) -> list[Path]:
    """The files under `path` whose names promise records, or `path` itself if it is a file."""
    try:
        mode = path.stat().st_mode
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. {_ADVICE}") from None
    if stat.S_ISREG(mode):
        return [] if STATUS_NAME.fullmatch(path.name) else [path]  # as `logs/*` names it
    if not stat.S_ISDIR(mode):
        raise InputError(f"{path} is neither a file nor a folder. Save its lines to a file first.")
    found = [Path(entry.path) for entry in _walk(path, notes) if _JSONL.fullmatch(entry.name)]
    # Beside the ranks' files, any other is likely to be metrics or data.
    return [file for file in found if _RANK.match(file.name)] or found


def find_histories(paths: Sequence[Path], notes: Notes) -> Iterator[RunFile]:
    """The histories that hold records: those named, those in a folder, and a rank's file's own."""
    for path in paths:
        for candidate in _history_candidates(path):
            try:
                status = candidate.stat()
            except OSError as error:
                notes.add(f"cannot read {candidate}: {error.strerror}")
                continue
            lines = HistoryLines(candidate, status.st_ino, notes)
            if batch := RecordReader(candidate, status.st_ino, notes, lines=lines).read(1):
                yield _run_file(candidate, status, batch, is_history=True)


def _history_candidates(path: Path) -> list[Path]:
    if path.is_dir():
        entries = _walk(path, Notes())  # the search for rank<N>.jsonl takes the notes
        found = [Path(entry.path) for entry in entries if HISTORY_NAME.fullmatch(entry.name)]
        return [file for file in found if _RANK.match(file.name)] or found
    if is_history(path):
        return [path]
    name = _RANK.match(path.name)
    beside = name and history_beside(path.parent, int(name[1]))
    return [beside] if beside else []


def history_beside(folder: Path, rank: int) -> Path | None:
    names = (f"rank{rank}.history", f"rank{rank}.history.gz")
    return next(filter(os.path.isfile, (folder / name for name in names)), None)


def lines_beside(folder: Path, rank: int | None) -> Path | None:
    """They have the events, which a history lacks."""
    names = () if rank is None else (f"rank{rank}.jsonl", f"rank{rank}.jsonl.gz")
    return next(filter(os.path.isfile, (folder / name for name in names)), None)


def _walk(folder: Path, notes: Notes, depth: int = 0) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_file():
                yield entry
            elif depth < _MAX_FOLDER_DEPTH and entry.is_dir() and not entry.name.startswith("."):
                yield from _walk(Path(entry.path), notes, depth + 1)
    except OSError as error:
        if depth == 0:
            raise InputError(f"cannot read {folder}: {error.strerror}") from None
        notes.add(f"cannot read {folder}: {error.strerror}")


def why_no_files(folder: Path) -> str:
    names = [entry.name for entry in _walk(folder, Notes())]
    if not names:
        return f"{folder} is empty. {_ADVICE}"
    if any(HISTORY_NAME.fullmatch(name) for name in names):
        return f"{folder} has no rank<N>.jsonl file, only what `hybridlog view --history` reads"
    if any(_TEXT_LOG.fullmatch(name) for name in names):
        return f"{folder} has rank<N>.log files but no rank<N>.jsonl. Copy those too."
    if packed := [name for name in names if name.endswith(_PACKED)]:
        return f"{folder} has no rank<N>.jsonl file. If {packed[0]} holds the run, unpack it first."
    return f"{folder} has no rank<N>.jsonl file. {_ADVICE}"


def inspect(path: Path) -> RunFile:
    """Reads as far as the first record."""
    if path.name.endswith(_PACKED):
        raise InputError(f"{path} is packed, and only a gzipped file is read as it is. Unpack it.")
    if is_history(path):
        raise InputError(f"{path} is a history, with no starts or ends. Pass its folder.")
    skipped = Notes()
    try:
        status = path.stat()
        with path.open("rb") as file:
            start = file.read(2)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not start:
        raise InputError(f"{path} is empty")
    if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        raise InputError(f"{path} is in UTF-16 or UTF-32. Save it as UTF-8.")
    batch = RecordReader(path, status.st_ino, skipped).read(4096)
    if batch is None:
        if _TEXT_LOG.fullmatch(path.name):
            raise InputError(f"{path} is the log for people. Pass the .jsonl file, or the folder.")
        details = "; ".join(text.removeprefix(f"{path}: ") for text in skipped.texts())
        raise InputError(f"{path} has no record, as one JSON object on a line ({details})")
    return _run_file(path, status, batch)


def _run_file(
    path: Path, status: os.stat_result, batch: Batch, *, is_history: bool = False
) -> RunFile:
    name = _RANK.match(path.name)
    rank = int(name[1]) if name else None
    first = batch.records[0]
    identity = (rank, *(str(first.get(key))[:200] for key in ("time", "host", "pid", "message")))
    if rank is None:
        identity += (integer(first, "rank"),)
    rank_fields = RankFields(rank)
    events = lines_beside(path.parent, rank) if is_history else path
    if is_history:
        rank_fields.mark(batch, events)
    elif event_of(first) or rank == integer(first, "rank"):
        rank_fields.trust(first)  # which spares most files a search that `--tail` has no time for
    # A rotated part begins with no event, and a record's `world_size` may be a field.
    stating = [first] if event_of(first) else batch.records
    world_size = min(own_value(record, "world_size", 1) for record in stating)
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
