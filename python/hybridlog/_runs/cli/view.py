"""`hybridlog view`: every rank's records as one stream."""

import argparse
import functools
import gc
import select
import sys
from collections.abc import Callable, Iterable
from dataclasses import fields

from hybridlog._runs.cli.terminal import Paint, level_style, painter, print_notes, progress
from hybridlog._runs.stream.collapse import Line
from hybridlog._runs.text.escaping import indented
from hybridlog._runs.text.humanize import rank_ranges
from hybridlog._runs.text.notes import InputError, Notes, Progress, no_progress
from hybridlog._runs.view.follow import Follower, growing_run
from hybridlog._runs.view.query import Query, Selection, files_for
from hybridlog._runs.view.reader import RunReader
from hybridlog._runs.view.tail import last_lines

_POLL_MILLISECONDS = 200
_LINES_A_WRITE = 8  # rendering copies them, and each may take megabytes

_Render = Callable[[list[Line]], list[str]]


def run(options: argparse.Namespace, notes: Notes) -> int:
    query = query_of(options)
    render = _as_json if query.json else functools.partial(_as_text, painter())
    bar = no_progress if sys.stdout.isatty() else progress  # there the lines show the progress
    (_follow if options.follow else _show)(query, notes, render, bar)
    return 0


def query_of(options: argparse.Namespace) -> Query:
    options.selection = Selection(
        options.rank, options.level, options.logger, options.grep, options.step, options.where
    )
    return Query(**{field.name: getattr(options, field.name) for field in fields(Query)})


def reader_of(query: Query, notes: Notes) -> RunReader:
    try:
        files = files_for(query, notes)
    except InputError:
        if query.history:
            print_notes(notes)  # they say why no history could be read either
        raise
    return RunReader(query, files, notes, progress)


def note_unseen_fields(query: Query, notes: Notes) -> None:
    for name in sorted(query.selection.unseen_fields):
        notes.add(f"no record that was read has a field named {name!r}")


def _show(query: Query, notes: Notes, render: _Render, bar: Progress) -> None:
    reader = reader_of(query, notes)
    if query.tail is None:
        _write(reader.lines(reader.entries(reader.period.since, notes, bar)), render)
    else:
        _write(last_lines(reader, query.tail, bar), render)
    if query.tail != 0:
        note_unseen_fields(query, notes)
    print_notes(notes)


def _follow(query: Query, notes: Notes, render: _Render, bar: Progress) -> None:
    """Goes on until Ctrl-C, or until the reader of stdout has gone."""
    reader = growing_run(query, notes, progress)
    if query.tail is not None:
        _write(last_lines(reader, query.tail, bar), render)
    follower = Follower(reader)
    hang_up = select.poll()
    hang_up.register(sys.stdout, select.POLLHUP)
    try:
        while True:
            _write(follower.poll(), render)
            print_notes(notes)
            gc.collect(0)  # caught errors do make cycles, and this may run for weeks
            if hang_up.poll(_POLL_MILLISECONDS):
                return
    except KeyboardInterrupt:
        _write([follower.collapser.flush()], render)
        raise


def _write(batches: Iterable[list[Line]], render: _Render) -> None:
    for lines in batches:
        for start in range(0, len(lines), _LINES_A_WRITE):
            sys.stdout.write("".join(render(lines[start : start + _LINES_A_WRITE])))
        sys.stdout.flush()
        del lines  # before the next are read


def _as_json(lines: list[Line]) -> list[str]:
    return [f'{entry[5][:-1]},"ranks":{sorted(ranks)}}}\n' for entry, ranks in lines]


def _as_text(paint: Paint | None, lines: list[Line]) -> list[str]:
    if paint:
        return [
            f"{paint(key[:23] + 'Z', 'dim')} {paint(f'[{rank_ranges(ranks)}]', 'cyan')} "
            f"{paint(indented(text), level_style(level))}\n"
            for (key, _, _, text, level, _), ranks in lines
        ]
    return [
        f"{key[:23]}Z [{rank if len(ranks) == 1 else _ranges(ranks)}] "
        f"{text if text.isprintable() else indented(text)}\n"
        for (key, _, rank, text, _, _), ranks in lines
    ]


def _ranges(ranks: list[int]) -> str:
    """Most lines that are shared have all the ranks, which needs no loop over them."""
    low, high = min(ranks), max(ranks)
    return f"{low}-{high}" if high - low + 1 == len(ranks) else rank_ranges(ranks)
