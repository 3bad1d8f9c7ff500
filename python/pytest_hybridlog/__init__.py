"""Makes pytest's `caplog` and its reports see native records from every thread.

It stands outside the hybridlog package, so a test run that does not import that is left alone.
"""

import sys
from collections.abc import Generator
from typing import Any

import pytest

_TIMEOUT_SECONDS = 10.0


def _flush() -> None:
    flush = getattr(sys.modules.get("hybridlog"), "flush", None)
    if flush is not None:
        flush(_TIMEOUT_SECONDS)


def pytest_configure(config: pytest.Config) -> None:
    # Everything that caplog offers goes through its handler, except get_records().
    handler = vars(pytest.LogCaptureFixture)["handler"]
    get_records = pytest.LogCaptureFixture.get_records

    def flushed_handler(caplog: pytest.LogCaptureFixture) -> Any:
        _flush()
        return handler.fget(caplog)

    def flushed_records(caplog: pytest.LogCaptureFixture, when: Any) -> Any:
        _flush()
        return get_records(caplog, when)

    patches = pytest.MonkeyPatch()
    patches.setattr(pytest.LogCaptureFixture, "handler", property(flushed_handler))
    patches.setattr(pytest.LogCaptureFixture, "get_records", flushed_records)
    config.add_cleanup(patches.undo)


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    yield
    _flush()
