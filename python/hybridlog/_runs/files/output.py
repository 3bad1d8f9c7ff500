"""Opens the file that a command writes, which must be none of a run's."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hybridlog._runs.files import names
from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.history import is_history
from hybridlog._runs.text.notes import InputError


def is_stdout(name: str) -> bool:
    """`-`, or a name such as /dev/stdout, to open which would empty a file that is appended to."""
    with suppress(OSError):
        if name != "-" and not os.path.samefile(name, os.devnull):
            return os.path.samestat(os.stat(name), os.fstat(1))
    return name == "-"


@contextmanager
def output_file(name: str, flag: str, files: Sequence[RunFile]) -> Iterator[BinaryIO]:
    """It takes the place of an earlier file only once it is whole, if the folder allows that."""
    try:
        if name != "-":
            _refuse_runs_file(Path(name), flag, files)
        with _stdout() if is_stdout(name) else _open(Path(name)) as file:
            yield file
    except OSError as error:
        if isinstance(error, BrokenPipeError) and is_stdout(name):  # as after `| head`
            raise
        shown = "to stdout" if name == "-" else name
        raise InputError(f"cannot write {shown}: {error.strerror}") from None


def _stdout() -> BinaryIO:
    if sys.stdout is None:  # descriptor 1 may by now be another file's
        raise InputError("cannot write to stdout: it is closed")
    return open(1, "wb", closefd=False)


def _open(path: Path) -> AbstractContextManager[BinaryIO]:
    with suppress(FileExistsError):  # opening then says what is in the way
        path.parent.mkdir(parents=True, exist_ok=True)
    is_special = path.is_symlink() or (path.exists() and not path.is_file())
    can_replace = not is_special and os.access(path.parent, os.W_OK)
    return _replacing(path) if can_replace else path.open("wb")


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
