"""Gets an unedited program's records to the rank's files, and leaves its `logging` as it finds it.

Our handlers are in no logger's list. There the program would take them for its own: it would skip
its set-up, remove them, or give rank<N>.jsonl another formatter.
"""

import functools
import logging
import os
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from hybridlog import _native
from hybridlog._bridge import levels, mirror
from hybridlog._bridge.patch import as_part_of_logging, caller_of_wrapper, when_imported, wrap
from hybridlog._capture.torch import capture_torch
from hybridlog._handlers import as_shown
from hybridlog._job import setup
from hybridlog._neighbours import workers
from hybridlog._runner.frameworks import LOGGERS_WITH_A_CONSOLE

_FRAMEWORKS = frozenset(name for names in LOGGERS_WITH_A_CONSOLE.values() for name in names)


def _is_default_console(logger: logging.Logger, handler: logging.Handler) -> bool:
    """One that a framework, or `logging` itself, has added unasked."""
    if logger is logging.root:
        return setup.is_unasked_for(handler)
    is_plain = type(handler) is logging.StreamHandler and setup.is_console_stream(handler.stream)
    return is_plain and logger.name in _FRAMEWORKS


def _may_show(handler: logging.Handler) -> bool:
    is_private = isinstance(handler, logging.FileHandler | logging.NullHandler)
    return not is_private and getattr(handler, "stream", ...) is not None


@as_part_of_logging
def _give(record: logging.LogRecord, handlers: list[logging.Handler]) -> None:
    for handler in handlers:
        if record.levelno >= handler.level:
            handler.handle(record)


@as_part_of_logging
def _call_handlers(
    call: Callable[[logging.Logger, logging.LogRecord], None],
    logger: logging.Logger,
    record: logging.LogRecord,
) -> None:
    console, files = setup.present_handlers()
    handlers: list[logging.Handler] = []
    has_passed_over = False
    last = logger
    while True:
        own = list(last.handlers)
        if console is not None and own and _is_default_console(last, own[0]):
            has_passed_over = True
            del own[0]
        handlers += own
        if not last.propagate or last.parent is None:
            break
        last = last.parent
    is_ours_to_show = last is logging.root or has_passed_over
    is_shown = any(map(_may_show, handlers))
    # One that a worker has sent through a queue is in the files already.
    is_filed = record.process not in (None, os.getpid()) and (
        record.processName not in (None, "MainProcess") or "world_size" in vars(record)
    )
    ours = list(files) if (is_ours_to_show or is_shown or not handlers) and not is_filed else []
    if console is not None and is_ours_to_show and not is_shown:
        ours.append(console)
    _give(record, [one for one in ours if one not in handlers])
    # Where `logging` finds no handler, it would print the record too.
    if has_passed_over or (is_ours_to_show and not handlers):
        _give(record, handlers)
    else:
        call(logger, record)


def _basic_config(configure: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    configure(*args, **kwargs)
    # logging.info() calls it while the root has no handler, which is no wish for a console.
    if caller_of_wrapper().f_globals is vars(logging):
        for handler in logging.root.handlers[:1]:
            setup.mark_unasked_for(handler)
        mirror.push_logger(logging.root)


def _show_warning(
    show: Callable[..., None],
    message: object,
    category: type,
    filename: str,
    lineno: int,
    file: object = None,
    line: str | None = None,
) -> None:
    """Not through the program's loggers, whose levels and handlers were never meant for it."""
    console, files = setup.present_handlers() if file is None else (None, [])
    text = f"{category.__name__}: {message}"
    record = logging.root.makeRecord(
        "py.warnings", logging.WARNING, filename, lineno, text, (), None, "warn"
    )
    _give(record, files if console is None else [console, *files])
    if console is None:
        show(message, category, filename, lineno, file, line)


def _keep_capturing(configure: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    """`disable_existing_loggers` is not meant for a logger that only we have made."""
    try:
        configure(*args, **kwargs)
    finally:
        logging.getLogger("torch.cpp").disabled = False


def _follow_config(config: ModuleType) -> None:
    wrap(config.DictConfigurator, "configure", _keep_capturing)
    wrap(config, "fileConfig", _keep_capturing)


def _follow_logging(module: ModuleType) -> None:
    wrap(module.Logger, "callHandlers", _call_handlers)
    as_shown.suspects_own_code = True
    as_shown.follow()
    wrap(module, "basicConfig", _basic_config)


@functools.cache
def follow_program() -> None:
    _native.always_call_handlers()
    when_imported("logging", _follow_logging)
    when_imported("logging.config", _follow_config)
    logging.getLogger("torch.cpp").setLevel(logging.WARNING)
    levels.apply_environment()
    capture_torch()
    wrap(warnings, "showwarning", _show_warning)
    workers.first_errands["run"] = follow_program
    workers.run_errands_before_main()


def begin(log_dir: str, level: int | None, history: str | None, console_ranks: object) -> None:
    options = setup.parse_options(level, log_dir, console_ranks, history=history, show_fields=True)
    setup.apply(options._replace(is_unseen=True))
    follow_program()
