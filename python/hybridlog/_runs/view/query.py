"""What is asked of a run, and the files that may hold the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hybridlog._runs.files.discovery import RunFile, find_files, find_histories
from hybridlog._runs.files.history import is_history
from hybridlog._runs.files.records import MAX_RANK
from hybridlog._runs.text.humanize import named
from hybridlog._runs.text.notes import InputError, Notes
from hybridlog._runs.view.selection import Selection
from hybridlog._runs.view.times import When


@dataclass(frozen=True)
class Query:
    paths: Sequence[Path]
    selection: Selection = field(default_factory=Selection)
    attempt: int | None = None
    since: When | None = None
    until: When | None = None
    tail: int | None = None
    history: bool = False
    collapse: bool = True
    with_json: bool = False  # each entry also has its whole record


def files_for(query: Query, notes: Notes) -> list[RunFile]:
    """Those of all ranks, since the attempts and the end of the run depend on them all."""
    files = _find(query, notes)
    ranks = {file.rank for file in files if file.rank is not None}
    if not any(query.selection.takes_rank(file.rank) for file in files):
        raise InputError(f"--rank matches no file. There are files for {named(ranks)}.")
    if any(path.is_dir() for path in query.paths) and all(file.rank is not None for file in files):
        size = max(max(ranks) + 1, *(file.world_size for file in files))
        if missing := set(range(min(size, MAX_RANK))) - ranks:
            notes.add(named(missing, "has no records", "have no records"))
    return files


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
