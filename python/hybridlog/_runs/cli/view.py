"""`hybridlog view`: every rank's records as one stream."""

import argparse
import gc
import select
import sys

from hybridlog._runs.cli.printer import Printer
from hybridlog._runs.cli.terminal import print_notes, progress
from hybridlog._runs.text.notes import InputError, Notes
from hybridlog._runs.view.follow import Follower
from hybridlog._runs.view.lines import lines_of
from hybridlog._runs.view.progress import Progress, no_progress
from hybridlog._runs.view.query import Query, files_for
from hybridlog._runs.view.reader import RunReader
from hybridlog._runs.view.selection import Selection

_POLL_MILLISECONDS = 200


def view(options: argparse.Namespace) -> None:
    selection = Selection(
        options.rank, options.level, options.logger, options.grep, options.step, options.where
    )
    query = Query(
        options.paths,
        selection,
        attempt=options.attempt,
        since=options.since,
        until=options.until,
        tail=options.tail,
        history=options.history,
        collapse=not options.no_collapse,
        with_json=options.json,
    )
    (_follow if options.follow else _show)(query, Printer(as_json=options.json), Notes())


def _show(query: Query, printer: Printer, notes: Notes) -> None:
    try:
        files = files_for(query, notes)
    except InputError:
        if query.history:
            print_notes(notes)  # they say why no history could be read either
        raise
    printer.write_all(lines_of(RunReader(query, files, notes, progress), _bar_beside_lines()))
    print_notes(notes)


def _follow(query: Query, printer: Printer, notes: Notes) -> None:
    """Goes on until Ctrl-C, or until the reader of stdout has gone."""
    follower = Follower(query, notes, progress)
    printer.write_all(follower.catch_up(_bar_beside_lines()))
    hang_up = select.poll()
    hang_up.register(sys.stdout, select.POLLHUP)
    try:
        while True:
            printer.write_all(follower.poll())
            print_notes(notes)
            gc.collect(0)  # caught errors do make cycles, and this may run for weeks
            if hang_up.poll(_POLL_MILLISECONDS):
                return
    except KeyboardInterrupt:
        printer.write(follower.flush())
        raise


def _bar_beside_lines() -> Progress:
    """On a terminal, the lines themselves show the progress."""
    return no_progress if sys.stdout.isatty() else progress
