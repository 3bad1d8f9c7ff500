"""Opens the file that a command writes, which must be none of a run's."""

import os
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
    """A file that could not be finished is removed."""
    try:
        _refuse_runs_file(path, flag, files)
        with suppress(FileExistsError):  # opening then says what is in the way
            path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("wb")
        try:
            with file:
                yield file
        except BaseException:
            if path.is_file() and not path.is_symlink():
                with suppress(OSError):
                    path.unlink()
            raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _refuse_runs_file(path: Path, flag: str, files: Sequence[RunFile]) -> None:
    if not path.is_file():
        return
    name = os.path.basename(os.path.realpath(path))
    if names.archive_suffix(name):
        raise InputError(f"{flag} would overwrite {path}, an archive that may hold a run")
    is_read = any(os.path.exists(one.path) and path.samefile(one.path) for one in files)
    if is_read or names.OF_A_RANK.fullmatch(name) or is_history(path):
        raise InputError(f"{flag} would overwrite {path}, which is one of the run's files")
