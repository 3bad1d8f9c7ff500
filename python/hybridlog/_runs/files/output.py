"""Opens the file that a command writes, which must be none of a run's."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hybridlog._runs.files import names
from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.history import is_history
from hybridlog._runs.text.notes import InputError


@contextmanager
def output_file(path: Path, flag: str, files: Sequence[RunFile]) -> Iterator[BinaryIO]:
    """It takes the place of an earlier file only once it is whole."""
    try:
        _refuse_runs_file(path, flag, files)
        with suppress(FileExistsError):  # opening then says what is in the way
            path.parent.mkdir(parents=True, exist_ok=True)
        is_special = path.is_symlink() or (path.exists() and not path.is_file())
        with path.open("wb") if is_special else _replacing(path) as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    unfinished = path.with_name(f".hybridlog-{os.urandom(6).hex()}")
    try:
        with unfinished.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, unfinished)
            yield file
        unfinished.replace(path)
    finally:
        with suppress(OSError):
            unfinished.unlink()


def _refuse_runs_file(path: Path, flag: str, files: Sequence[RunFile]) -> None:
    name = os.path.basename(os.path.realpath(path))
    if not path.is_file():
        if names.OF_A_RANK.fullmatch(name):
            raise InputError(f"{flag} would make {path}, which has the name of a rank's file")
        return
    if names.archive_suffix(name):
        raise InputError(f"{flag} would overwrite {path}, an archive that may hold a run")
    is_read = any(os.path.exists(one.path) and path.samefile(one.path) for one in files)
    if is_read or names.OF_A_RANK.fullmatch(name) or is_history(path):
        raise InputError(f"{flag} would overwrite {path}, which is one of the run's files")
