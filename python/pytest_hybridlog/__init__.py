"""Makes pytest's `caplog`, `capsys`, `capfd` and reports see native records from every thread.

It stands outside the hybridlog package, so a test run that does not import that is left alone.
"""

import sys
from collections.abc import Generator
from typing import Any

import pytest

from pytest_hybridlog import _crash

_TIMEOUT_SECONDS = 10.0


def _flush() -> None:
    flush = getattr(sys.modules.get("hybridlog"), "flush", None)
    if flush is not None:
        flush(_TIMEOUT_SECONDS)


def pytest_configure(config: pytest.Config) -> None:
    # Everything that caplog offers goes through its handler, except get_records().
    handler = vars(pytest.LogCaptureFixture)["handler"]
    get_records = pytest.LogCaptureFixture.get_records
    readouterr = pytest.CaptureFixture.readouterr

    def flushed_handler(caplog: pytest.LogCaptureFixture) -> Any:
        _flush()
        return handler.fget(caplog)

    def flushed_records(caplog: pytest.LogCaptureFixture, when: Any) -> Any:
        _flush()
        return get_records(caplog, when)

    def flushed_output(capture: pytest.CaptureFixture[Any]) -> Any:
        _flush()
        return readouterr(capture)

    patches = pytest.MonkeyPatch()
    patches.setattr(pytest.LogCaptureFixture, "handler", property(flushed_handler))
    patches.setattr(pytest.LogCaptureFixture, "get_records", flushed_records)
    patches.setattr(pytest.CaptureFixture, "readouterr", flushed_output)
    config.add_cleanup(patches.undo)


def pytest_sessionstart(session: pytest.Session) -> None:
    _crash.begin(session.config)


def pytest_runtest_logstart() -> None:
    _crash.forget_last_test()


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    _crash.follow_streams()
    yield
    _flush()


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_setup() -> Generator[None, None, None]:
    _crash.follow_streams()
    yield


pytest_runtest_teardown = pytest_runtest_setup
