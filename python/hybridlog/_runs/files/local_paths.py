"""Gives each path that the user names a local one, which for an archive or a URL is a copy."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hybridlog._runs.files import names
from hybridlog._runs.text.notes import InputError, Notes

_URL = re.compile(r"[a-z][\w+.-]+(://|::.*://)", re.IGNORECASE)


def needs_copy(path: str) -> bool:
    return bool(_URL.match(path)) or bool(names.archive_suffix(path) and os.path.isfile(path))


@contextmanager
def local_paths(paths: Sequence[str], notes: Notes) -> Iterator[list[Path]]:
    """The copies last as long as the block. Its notes and errors speak of the user's paths."""
    if not (copied := next(filter(needs_copy, paths), None)):
        yield list(map(Path, paths))
        return
    try:
        from hybridlog._runs.files.fetch import fetch
    except ImportError as error:
        advice = "Install hybridlog's [fsspec] extra."
        raise InputError(f"cannot read {copied}: {error}. {advice}") from None
    with tempfile.TemporaryDirectory(prefix="hybridlog-") as scratch:
        try:
            yield [
                fetch(path, Path(scratch, f"{number}.copy"), notes)
                if needs_copy(path)
                else Path(path)
                for number, path in enumerate(paths)
            ]
        except InputError as error:
            raise InputError(notes.with_users_paths(str(error)), error.errno) from None
