"""Lets hybridlog's core show what pytest has captured of a test, if that test crashes."""

import contextlib
import logging
import os
import sys
import tempfile
from typing import Any

import pytest


class _HeldOutput:
    """The real stderr, and a copy of the test's log where a signal handler can read it."""

    def __init__(self, config: pytest.Config) -> None:
        self._pid = os.getpid()
        self._native: Any = None
        # Between tests, pytest does not capture.
        self._real_stderr = open(os.dup(2), "wb")  # noqa: SIM115
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        # A filter on pytest's own handler, since a test could see one more on the root logger.
        plugin = config.pluginmanager.get_plugin("logging-plugin")
        self._handler: Any = getattr(plugin, "report_handler", None)

    def attach(self) -> None:
        if self._native is None and (native := sys.modules.get("hybridlog._native")):
            self._native = native
            native.show_held_output_at_crash(self._real_stderr.fileno(), self._log.fileno())
            if self._handler is not None:
                self._handler.addFilter(self._copy)

    def _copy(self, record: logging.LogRecord) -> bool:
        # pytest reports a record that cannot be formatted, when it tries next.
        with contextlib.suppress(Exception):
            if os.getpid() == self._pid:
                line = self._handler.format(record) + "\n"
                self._log.write(line.encode(errors="backslashreplace"))
        return True

    def clear(self) -> None:
        if self._native is not None:
            with contextlib.suppress(OSError):
                self._log.truncate(0)

    def close(self) -> None:
        if self._native is not None:
            self._native.show_held_output_at_crash(-1, -1)
            if self._handler is not None:
                self._handler.removeFilter(self._copy)
        with contextlib.suppress(OSError), self._real_stderr, self._log:
            pass


_held: _HeldOutput | None = None


def begin(config: pytest.Config) -> None:
    global _held
    if _held is not None:  # a run inside a test, whose stderr is not the real one
        return
    with contextlib.suppress(OSError):  # no stderr, or no temporary folder
        _held = _HeldOutput(config)
        config.add_cleanup(_end)
    attach()


def _end() -> None:
    global _held
    held, _held = _held, None
    if held is not None:
        held.close()


def attach() -> None:
    """Does nothing until hybridlog is imported, which calls this too."""
    if _held is not None:
        _held.attach()


def forget_last_test() -> None:
    if _held is not None:
        _held.clear()


def follow_streams() -> None:
    """pytest replaces sys.stderr for each phase, and a crash takes an unseen stream for a mask."""
    if native := sys.modules.get("hybridlog._native"):
        native.follow_patches()
