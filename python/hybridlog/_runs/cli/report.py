"""`hybridlog report`: runs the stages in order, and prints what comes of them."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone

from hybridlog._runs.cli.terminal import painter, print_notes, progress
from hybridlog._runs.diagnosis import diagnose
from hybridlog._runs.files.discovery import RunFile, find_files
from hybridlog._runs.model.attempts import Attempt, find_attempts
from hybridlog._runs.model.last_history import last_history
from hybridlog._runs.model.scan import scan
from hybridlog._runs.report.as_json import as_json
from hybridlog._runs.report.as_text import as_text
from hybridlog._runs.report.contents import Report
from hybridlog._runs.stacks.symbols import symbolize
from hybridlog._runs.text.humanize import no_records
from hybridlog._runs.text.notes import InputError, Notes


def run(options: argparse.Namespace) -> int:
    """Prints the report, and returns the exit status."""
    notes = Notes()
    files = find_files(options.paths, notes)
    with progress("Reading", sum(file.size for file in files)) as advance:
        attempts = find_attempts(scan(files, notes, advance))
    contents = _contents(attempts, files, options.attempt, notes)
    if options.html is not None:
        from hybridlog._runs.page.document import write_page

        with progress("Drawing", sum(file.size for file in files)) as advance:
            write_page(options.html, contents, attempts, files, notes.texts(), advance)
    with suppress(BrokenPipeError):  # `| head -1` must not change the status
        if options.json:
            print(json.dumps(as_json(contents), indent=2))
        else:
            print(*as_text(contents, painter() or (lambda text, _: text)), sep="\n")
        sys.stdout.flush()
    print_notes(notes)
    return 1 if contents.has_failed else 0


def _contents(
    attempts: Sequence[Attempt], files: Sequence[RunFile], chosen: int | None, notes: Notes
) -> Report:
    if not attempts:
        raise InputError("these files hold the records of workers only, and of no rank")
    now = datetime.now(timezone.utc)
    unchanged_for = timedelta(seconds=now.timestamp() - max(file.modified for file in files))
    diagnosis = diagnose(attempts, chosen, now, unchanged_for)
    if diagnosis.missing:
        notes.add(no_records(diagnosis.missing))

    # These are only shown, so the verdict is the same without the libraries or the history.
    symbols = symbolize(diagnosis.addresses(), notes)
    blamed = diagnosis.failure.rank if diagnosis.failure else None
    ranks = diagnosis.attempt.ranks
    history = [] if blamed is None else last_history(ranks[blamed], attempts, notes)
    return Report(diagnosis, symbols, history)
