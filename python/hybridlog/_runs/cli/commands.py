"""Runs `view` or `report`, and turns each way that they can stop into an exit status."""

import argparse
import gc
import io
import os
import sys

from hybridlog._runs.text.escaping import one_line
from hybridlog._runs.text.notes import InputError

_BAD_INPUT, _INTERRUPTED = 2, 130


def run(options: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Reading makes no cycles, and looking for them among the held records doubles the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _view(options) if options.command == "view" else _report(options)
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (InputError, OSError) as error:
        print(f"hybridlog: {one_line(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    finally:
        _settle_stdout()
        if collecting:
            gc.enable()


def _view(options: argparse.Namespace) -> int:
    from hybridlog._runs.cli.view import view

    view(options)
    return 0


def _report(options: argparse.Namespace) -> int:
    from hybridlog._runs.cli.report import report

    return report(options.paths, attempt=options.attempt, as_json=options.json, html=options.html)


def _settle_stdout() -> None:
    """Drops what a closed pipe did not take, of which the interpreter would complain at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
