"""`read_report` and `read_records`: what `hybridlog report` and `view` print, as values."""

import json
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any, cast

from hybridlog._levels import parse_level
from hybridlog._runs.files.discovery import find_files
from hybridlog._runs.files.local_paths import local_paths
from hybridlog._runs.report.as_json import as_json
from hybridlog._runs.report.schema import ReportJson
from hybridlog._runs.stages import attempts_in, report_on
from hybridlog._runs.text.notes import InputError, Notes, no_progress
from hybridlog._runs.view.conditions import parse_condition
from hybridlog._runs.view.flags import parse_pattern, parse_ranks, parse_steps
from hybridlog._runs.view.query import Query, Selection, files_for
from hybridlog._runs.view.reader import RunReader
from hybridlog._runs.view.times import When, parse_time

_Path = str | os.PathLike[str]
_Numbers = int | str | Iterable[int | str]
_Time = str | datetime | timedelta


def read_report(*paths: _Path, attempt: int | None = None) -> ReportJson:
    """What `hybridlog report --json` prints. Raises `OSError` or `ValueError`."""
    notes = Notes()
    with _opened(paths, notes) as local:
        files = find_files(local, notes)
        report = report_on(attempts_in(files, notes, no_progress), files, attempt, notes)
    # By way of text, so that it has only JSON's types, and no list is shared between two keys.
    return cast("ReportJson", json.loads(json.dumps(as_json(report))))


def read_records(
    *paths: _Path,
    rank: _Numbers | None = None,
    level: int | str | None = None,
    logger: str | Iterable[str] | None = None,
    grep: str | re.Pattern[str] | None = None,
    step: _Numbers | None = None,
    where: str | Iterable[str] | None = None,
    since: _Time | None = None,
    until: _Time | None = None,
    attempt: int | None = None,
    history: bool = False,
) -> Iterator[dict[str, Any]]:
    """The records of all ranks in time order. The arguments are the flags of `hybridlog view`.

    Raises `OSError` or `ValueError`.
    """

    def records() -> Iterator[dict[str, Any]]:
        notes = Notes()
        with _opened(paths, notes) as local:
            selection = Selection(
                _spans("rank", rank, parse_ranks),
                parse_level(level or 0),
                _listed("logger", logger),
                parse_pattern(grep) if isinstance(grep, str) else grep,
                _spans("step", step, parse_steps),
                [
                    parse_condition(one)
                    for one in ([where] if isinstance(where, str) else where or ())
                ],
            )
            period = _when(since), _when(until)
            query = Query(
                local, selection, attempt, *period, None, history, collapse=False, json=True
            )
            reader = RunReader(query, files_for(query, notes), notes, no_progress)
            yield {}
            for entry in chain.from_iterable(
                reader.entries(reader.period.since, notes, no_progress)
            ):
                yield json.loads(entry[5])

    found = records()
    next(found)  # so that a bad argument or path raises at the call
    return found


@contextmanager
def _opened(paths: tuple[_Path, ...], notes: Notes) -> Iterator[list[Path]]:
    """Gives the local paths, and turns the block's errors into built-in ones."""
    if not paths:
        raise ValueError("name at least one path, such as the run's log_dir")
    try:
        with local_paths([os.fspath(path) for path in paths], notes) as local:
            yield local
    except (InputError, ArgumentTypeError) as error:
        errno = error.errno if isinstance(error, InputError) else None
        raise (OSError(errno, str(error)) if errno else ValueError(str(error))) from None


def _listed(name: str, values: Any) -> list[Any]:
    if values is None:
        return []
    listed = [values] if isinstance(values, str) or not isinstance(values, Iterable) else [*values]
    if not listed:  # a selection would take that for all
        raise ValueError(f"{name} is empty. Pass None for every {name}.")
    return listed


def _spans(name: str, numbers: _Numbers | None, parse: Callable[[str], list[range]]) -> list[range]:
    if isinstance(numbers, range) and numbers and numbers.step == 1:
        return [numbers]  # it may be of millions of steps
    return [span for one in _listed(name, numbers) for span in parse(str(one))]


def _when(time: _Time | None) -> When | None:
    return time if time is None or isinstance(time, timedelta) else parse_time(str(time))
