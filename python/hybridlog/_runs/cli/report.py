"""`hybridlog report`: runs the stages in order, and prints what comes of them."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

from hybridlog._runs.cli.terminal import painter, print_notes, progress
from hybridlog._runs.diagnosis import diagnose
from hybridlog._runs.files.discovery import RunFile, find_files
from hybridlog._runs.model.attempts import find_attempts
from hybridlog._runs.model.last_history import last_history
from hybridlog._runs.model.scan import scan
from hybridlog._runs.report.as_json import as_json as json_of
from hybridlog._runs.report.as_text import as_text
from hybridlog._runs.report.contents import Report, report_of
from hybridlog._runs.stacks.symbols import symbolize
from hybridlog._runs.text.humanize import counted, named
from hybridlog._runs.text.notes import InputError, Notes


def report(paths: Sequence[Path], *, attempt: int | None, as_json: bool, html: Path | None) -> int:
    """Prints the report, and returns the exit status."""
    notes = Notes()
    files = find_files(paths, notes)
    contents = _contents(files, attempt, notes)
    if html is not None:
        from hybridlog._runs.page.document import write_page

        with progress("Drawing", sum(file.size for file in files)) as advance:
            write_page(html, contents, files, notes.texts(), advance)
    with suppress(BrokenPipeError):  # `| head -1` must not change the status
        if as_json:
            print(json.dumps(json_of(contents), indent=2))
        else:
            print(*as_text(contents, painter() or (lambda text, _: text)), sep="\n")
        sys.stdout.flush()
    print_notes(notes)
    return 1 if contents.has_failed else 0


def _contents(files: Sequence[RunFile], chosen: int | None, notes: Notes) -> Report:
    with progress("Reading", sum(file.size for file in files)) as advance:
        attempts = find_attempts(scan(files, notes, advance))
    if not attempts:
        raise InputError("these files hold the records of workers only, and of no rank")
    number = len(attempts) if chosen is None else chosen
    if not 1 <= number <= len(attempts):
        held = counted(len(attempts), "attempt")
        raise InputError(f"there is no attempt {number}: the files hold {held}, counted from 1")
    now = datetime.now(timezone.utc)
    unchanged_for = timedelta(seconds=now.timestamp() - max(file.modified for file in files))
    diagnosis = diagnose(attempts, number, now, unchanged_for if chosen is None else None)
    if diagnosis.missing:
        notes.add(named(diagnosis.missing, "has no records", "have no records"))

    # These are only shown, so the verdict is the same without the libraries or the history.
    symbols = symbolize(diagnosis.addresses(), notes)
    blamed = diagnosis.failure.rank if diagnosis.failure else None
    process = None if blamed is None else diagnosis.attempt.ranks[blamed]
    history = last_history(process, attempts, notes) if process else []
    return report_of(diagnosis, len(attempts), symbols, history)
