"""`hybridlog report`: says how each rank ended, and which failed first."""

import argparse
import json
import sys
from contextlib import suppress

from hybridlog._runs.cli.terminal import painter, print_notes, progress
from hybridlog._runs.files.discovery import find_files
from hybridlog._runs.files.output import is_stdout
from hybridlog._runs.report.as_json import as_json
from hybridlog._runs.report.as_text import as_text
from hybridlog._runs.report.contents import Report
from hybridlog._runs.stages import attempts_in, report_on
from hybridlog._runs.text.notes import InputError, Notes


def run(options: argparse.Namespace, notes: Notes) -> int:
    """Prints the report, and returns the exit status."""
    prints_page = options.html is not None and is_stdout(options.html)
    if prints_page and options.json:
        raise InputError("--json and --html would both write to stdout. Give --html a file.")
    files = find_files(options.paths, notes)
    attempts = attempts_in(files, notes, progress)
    report = report_on(attempts, files, options.attempt, notes)
    if options.html is not None:
        from hybridlog._runs.page.document import write_page

        size = sum(file.size for file in files)
        with suppress(BrokenPipeError), progress("Drawing", size) as advance:
            write_page(options.html, report, attempts, files, notes.texts(), advance)
    if not prints_page:
        print_report(report, in_json=options.json)
    print_notes(notes)
    return 1 if report.has_failed else 0


def print_report(report: Report, *, in_json: bool) -> None:
    with suppress(BrokenPipeError):  # `| head -1` must not change the status
        if in_json:
            print(json.dumps(as_json(report), indent=2))
        else:
            print(*as_text(report, painter() or (lambda text, _: text)), sep="\n")
        sys.stdout.flush()
