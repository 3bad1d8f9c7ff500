"""Notes, colour and the progress bar. rich is slow to load, so only a terminal imports it."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hybridlog._runs.text.escaping import one_line
from hybridlog._runs.text.notes import Notes

Paint = Callable[[str, str], str]

_BAR_AFTER_SECONDS = 0.5
_BAR_EVERY_SECONDS = 0.1


def print_notes(notes: Notes) -> None:
    for text in notes.take():
        print(f"hybridlog: {one_line(text)}", file=sys.stderr)


def painter() -> Paint | None:
    """A function that gives a text a rich style, if stdout takes colour. It reads no markup."""
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return None
    from rich.color import ColorSystem
    from rich.console import Console
    from rich.style import Style

    if Console().color_system is None:
        return None
    return lambda text, style: Style.parse(style).render(text, color_system=ColorSystem.STANDARD)


def level_style(level: int) -> str:
    if level >= logging.ERROR:
        return "red"
    if level >= logging.WARNING:
        return "yellow"
    return "none" if level >= logging.INFO else "dim"


@contextmanager
def progress(label: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each count of bytes read. A short read shows no bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # Drawn only between reads, so it keeps still while a pager holds the pipe.
    bar = Progress(
        console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    )
    task = bar.add_task(label, total=total_bytes)
    done, due = 0, time.monotonic() + _BAR_AFTER_SECONDS

    def advance(count: int) -> None:
        nonlocal done, due
        done += count
        if time.monotonic() >= due:
            bar.start()  # the first call counts
            bar.update(task, completed=done, refresh=True)
            due = time.monotonic() + _BAR_EVERY_SECONDS

    try:
        yield advance
    finally:
        bar.live.stop()
