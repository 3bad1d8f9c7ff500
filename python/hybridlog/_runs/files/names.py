"""Which paths may hold a run, going by their names."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hybridlog._runs.files.history import HISTORY_NAME
from hybridlog._runs.text.notes import InputError, Notes

MAX_FOLDER_DEPTH = 4
# rank3.jsonl, and what rotation and gzip make of it: .jsonl.1, .jsonl-20260301.gz, .1.jsonl
_JSONL = re.compile(r"[^.].*\.jsonl([-._]\d[-\d._T]*)?(\.gz)?", re.IGNORECASE)
_RANK = re.compile(r"rank(\d{1,7})(?!\d)", re.IGNORECASE)
# A status file has what a process would have written had it not been killed.
_STATUS = re.compile(r"rank(\d{1,7})\..+\.status")
_SAMPLES = re.compile(r"rank\d+\.samples(\.1)?(\.gz)?")
# What a size cap has spared of the oldest lines.
KEPT_LINES = re.compile(r"rank\d+\.kept\.jsonl(\.gz)?")
TEXT_LOG = re.compile(r"rank\d+\.log.*")
# Whatever a rank writes.
OF_A_RANK = re.compile(r"rank\d+(\..+)?\.(log|jsonl|status|history|samples)([-._]\d.*)?(\.gz)?")
# With fsspec's name for the compression of a tar.
ARCHIVES = {".zip": None, ".tar": None, ".tar.gz": "gzip", ".tgz": "gzip", ".tar.bz2": "bz2"}
ARCHIVES |= {".tar.xz": "xz", ".tar.zst": "zstd"}
OTHERWISE_PACKED = (".bz2", ".xz", ".zst", ".7z")
ADVICE = "Pass the log_dir that hybridlog.setup() was given."


def candidates(path: Path, notes: Notes) -> list[Path]:
    """The files under `path` whose names promise records, or `path` itself if it is a file."""
    try:
        mode = path.stat().st_mode
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. {ADVICE}", error.errno) from None
    if stat.S_ISREG(mode):
        # `logs/*` names these too.
        return [] if _STATUS.fullmatch(path.name) or _SAMPLES.fullmatch(path.name) else [path]
    if not stat.S_ISDIR(mode):
        raise InputError(f"{path} is neither a file nor a folder. Save its lines to a file first.")
    return files_named(_JSONL, path, notes)


def files_named(pattern: re.Pattern[str], folder: Path, notes: Notes) -> list[Path]:
    found = [Path(entry.path) for entry in _walk(folder, notes) if pattern.fullmatch(entry.name)]
    # Beside the ranks' files, any other is likely to be metrics or data.
    return [file for file in found if _RANK.match(file.name)] or found


def of_a_run(paths: Sequence[str]) -> list[str]:
    """Those that the readers would open, in the same order."""
    names = {path: path.rpartition("/")[2] for path in paths}
    kinds = _JSONL, _STATUS, _SAMPLES, HISTORY_NAME
    found = [path for path in paths if any(kind.fullmatch(names[path]) for kind in kinds)]
    return [path for path in found if _RANK.match(names[path])] or found


def archive_suffix(path: str) -> str | None:
    return next(filter(path.lower().endswith, ARCHIVES), None)


def rank_in_name(path: Path) -> int | None:
    match = _RANK.match(path.name)
    return int(match[1]) if match else None


def file_of_rank(folder: Path, rank: int | None, kind: str) -> Path | None:
    """`kind` is `jsonl` or `history`."""
    paths = (folder / f"rank{rank}.{kind}{packed}" for packed in ("", ".gz"))
    return None if rank is None else next(filter(os.path.isfile, paths), None)


def is_status_name(name: str) -> bool:
    """Of a file in the folder itself."""
    return bool(_STATUS.fullmatch(name)) and "/" not in name and "\0" not in name


def status_files(folder: Path) -> dict[int, list[Path]]:
    """By rank. Only what a folder lists is opened, so a name in an event cannot lead elsewhere."""
    paths = defaultdict(list)
    with suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            if (match := _STATUS.fullmatch(entry.name)) and entry.is_file():
                paths[int(match[1])].append(folder / entry.name)
    return paths


def _walk(folder: Path, notes: Notes, depth: int = 0) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_file():
                yield entry
            elif depth < MAX_FOLDER_DEPTH and entry.is_dir() and not entry.name.startswith("."):
                yield from _walk(Path(entry.path), notes, depth + 1)
    except OSError as error:
        if depth == 0:
            raise InputError(f"cannot read {folder}: {error.strerror}", error.errno) from None
        notes.add(f"cannot read {folder}: {error.strerror}")


def why_no_files(folder: Path) -> str:
    names = [entry.name for entry in _walk(folder, Notes())]
    if not names:
        return f"{folder} is empty. {ADVICE}"
    if any(HISTORY_NAME.fullmatch(name) for name in names):
        return f"{folder} has no rank<N>.jsonl file, only what `hybridlog view --history` reads"
    if any(TEXT_LOG.fullmatch(name) for name in names):
        return f"{folder} has rank<N>.log files but no rank<N>.jsonl. Copy those too."
    if packed := next(filter(archive_suffix, names), None):
        return f"{folder} has no rank<N>.jsonl file. If {packed} holds the run, pass that file."
    return f"{folder} has no rank<N>.jsonl file. {ADVICE}"
