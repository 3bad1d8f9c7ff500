"""Runs one of the readers, and turns each way that it can stop into an exit status."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Callable

from hybridlog._runs.files.local_paths import local_paths, needs_copy
from hybridlog._runs.text.escaping import one_line
from hybridlog._runs.text.notes import InputError, Notes

_BAD_INPUT, _INTERRUPTED = 2, 130


def run(options: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Reading makes no cycles, and looking for them among the held records doubles the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        if options.command == "view":  # none waits for another's modules to load
            from hybridlog._runs.cli.view import run
        elif options.command == "watch":
            from hybridlog._runs.cli.watch import run
        elif options.command == "trace":
            from hybridlog._runs.cli.trace import run
        else:
            from hybridlog._runs.cli.report import run
        return _with_local_paths(run, options)
    except BrokenPipeError:
        return 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (InputError, OSError) as error:
        print(f"hybridlog: {one_line(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    finally:
        _settle_output()
        if collecting:
            gc.enable()


def _with_local_paths(
    command: Callable[[argparse.Namespace, Notes], int], options: argparse.Namespace
) -> int:
    follows = options.command == "watch" or getattr(options, "follow", False)
    if follows and (path := next(filter(needs_copy, options.paths), None)):
        raise InputError(f"cannot follow {path}, as it is an archive or a URL. Pass a folder.")
    notes = Notes()
    with local_paths(options.paths, notes) as options.paths:
        return command(options, notes)


def _settle_output() -> None:
    """Drops what a closed pipe did not take, of which the interpreter would complain at exit."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
