"""Records an exception that loguru shows on the console, as `@logger.catch` has it do."""

from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from hybridlog._bridge.patch import when_imported, wrap
from hybridlog._evidence import exceptions
from hybridlog._job.setup import is_console_stream


def _emit(emit: Callable[..., None], handler: Any, record: Any, *args: Any, **kwargs: Any) -> None:
    error = None
    with suppress(AttributeError, LookupError, TypeError):
        is_taken = record["exception"] and record["level"].no >= handler._levelno
        if is_taken and is_console_stream(handler._sink._stream):
            error = record["exception"].value
    if error is None:
        return emit(handler, record, *args, **kwargs)
    with exceptions.being_printed(error):
        emit(handler, record, *args, **kwargs)


def _follow_handlers(module: ModuleType) -> None:
    with suppress(AttributeError):
        wrap(module.Handler, "emit", _emit)


def follow() -> None:
    when_imported("loguru._handler", _follow_handlers)
