"""`hybridlog watch`: waits for a job's end or a long stall, and prints the report."""

import argparse
import gc
from contextlib import suppress

from hybridlog._runs.cli.report import print_report
from hybridlog._runs.cli.terminal import print_notes
from hybridlog._runs.text.notes import Notes
from hybridlog._runs.watch.waiting import wait

_STATUSES = {"finished": 0, "failed": 1, "stalled": 3}


def run(options: argparse.Namespace, notes: Notes) -> int:
    def after_poll() -> None:
        with suppress(OSError):  # a closed terminal must not end the wait, and with it the job
            print_notes(notes)
        gc.collect(0)  # caught errors make cycles, and this may run for weeks

    outcome, report = wait(options.paths, options.stall_seconds, notes, after_poll)
    with suppress(OSError):
        if report:
            print_report(report, in_json=options.json)
        print_notes(notes)
    return _STATUSES[outcome]
