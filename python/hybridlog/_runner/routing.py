"""Gets an unedited program's records to the rank's files, and leaves its `logging` as it finds it.

Our handlers are in no logger's list. There the program would take them for its own: it would skip
its set-up, remove them, or give rank<N>.jsonl another formatter.
"""

import functools
import logging
import os
import sys
import warnings
from collections.abc import Callable
from types import ModuleType

from hybridlog import formats
from hybridlog._bridge import hooks, levels, mirror
from hybridlog._bridge.patch import as_part_of_logging, caller_of_wrapper, when_imported, wrap
from hybridlog._capture.torch import capture_torch
from hybridlog._evidence.rank_files import parse_max_mb
from hybridlog._evidence.watching import parse_stall_seconds
from hybridlog._handlers import as_printed, as_shown
from hybridlog._handlers.log_dir import parse_log_dir
from hybridlog._job import history as histories
from hybridlog._job import setup
from hybridlog._job.ranks import choose_console_ranks
from hybridlog._neighbours import workers
from hybridlog._runner import loguru, prints
from hybridlog._runner.frameworks import LOGGERS_WITH_A_CONSOLE

_FRAMEWORKS = frozenset(name for names in LOGGERS_WITH_A_CONSOLE.values() for name in names)


def _is_unasked_for(handler: logging.Handler) -> bool:
    """Whether `logging.info()` or its like put it on the root, and the program has left it so."""
    return vars(handler).get("_hybridlog_as_made") == (handler.formatter, handler.level)


def _our_handlers() -> tuple[logging.Handler | None, list[logging.Handler]]:
    """The console, unless the program has one of its own in its place, and the files."""
    if (active := setup.active) is None:
        return None, []
    roots = logging.root.handlers
    if active.options.attach is _attach_to_no_logger:
        has_console = not roots or all(map(_is_unasked_for, roots))
    else:  # the program has called setup()
        has_console = active.console in roots
    return active.console if has_console else None, active.file_handlers()


def _root_handlers() -> list[logging.Handler]:
    roots = list(logging.root.handlers or ())
    if setup.active is None or setup.active.options.attach is not _attach_to_no_logger:
        return roots
    console, files = _our_handlers()
    return [*roots, *filter(None, [console]), *files]


def _attach_to_no_logger(active: setup.Setup, old: list[logging.Handler], is_new: bool) -> None:
    active.console._follows_program = True
    active.console._configure()
    if is_new or old != active.file_handlers():
        setup.swap_handlers([one for one in old if one not in active.file_handlers()], [])


def _is_default_console(logger: logging.Logger, handler: logging.Handler) -> bool:
    """One that a framework, or `logging` itself, has added unasked."""
    if logger is logging.root:
        return _is_unasked_for(handler)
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
    if setup.active is None:
        return call(logger, record)
    console, files = _our_handlers()
    handlers: list[logging.Handler] = []
    has_passed_over = False
    last = logger
    while True:
        if last.handlers:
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
    if is_filed or not (is_ours_to_show or is_shown or not handlers):
        files = []
    for handler in handlers:
        if handler in files:  # the program has called setup()
            files.remove(handler)
    if is_shown or not is_ours_to_show or console in handlers:
        console = None
    prints.showing.append(None)
    try:
        if not handlers and not is_ours_to_show:  # for lastResort
            show = functools.partial(call, logger, record)
            return as_printed.show_and_file(show, sys.stderr, logging.lastResort, record, files)
        if console is not None:
            as_shown.hold_back_console(console)
        as_printed.give(record, console, files)
        # Where `logging` finds no handler, it would print the record too.
        if has_passed_over:
            _give(record, handlers)
        elif handlers:
            call(logger, record)
    finally:
        prints.showing.pop()


def _after_configuration(before: list[logging.Handler]) -> None:
    # `disable_existing_loggers` is not meant for a logger that only we have made.
    logging.getLogger("torch.cpp").disabled = False
    # logging.info() calls basicConfig() if the root has no handler, which is no wish for a console.
    if caller_of_wrapper().f_globals is vars(logging):
        for handler in logging.root.handlers[:1]:
            vars(handler)["_hybridlog_as_made"] = (handler.formatter, handler.level)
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
    console, files = _our_handlers() if file is None else (None, [])
    text = f"{category.__name__}: {message}"
    record = logging.root.makeRecord(
        "py.warnings", logging.WARNING, filename, lineno, text, (), None, "warn"
    )
    prints.showing.append(None)
    try:
        if console is None:
            show = functools.partial(show, message, category, filename, lineno, file, line)
            as_printed.show_and_file(show, sys.stderr, None, record, files)
        else:
            as_printed.give(record, console, files)
    finally:
        prints.showing.pop()


def _follow_logging(module: ModuleType) -> None:
    wrap(module.Logger, "callHandlers", _call_handlers)
    as_shown.follow()


@functools.cache
def _follow_program(log_dir: str, level: int | None, records_prints: bool) -> None:
    """In each worker too."""
    setup.default_log_dir = log_dir
    mirror.root_handlers = _root_handlers
    mirror.may_pass_over = lambda name, handler: bool(name) or _is_unasked_for(handler)
    as_shown.suspects_own_code = True
    when_imported("logging", _follow_logging)
    hooks.config_listeners.append(_after_configuration)
    # A fork server may have imported the program, which has then chosen a level.
    if level is not None and not logging.root.handlers and logging.root.level == logging.WARNING:
        logging.root.setLevel(level)
    logging.getLogger("torch.cpp").setLevel(logging.WARNING)
    levels.apply_environment()
    capture_torch()
    wrap(warnings, "showwarning", _show_warning)
    loguru.follow()
    if records_prints:
        prints.follow()
    in_worker = functools.partial(_follow_program, log_dir, level, records_prints)
    workers.first_startup_steps["run"] = in_worker
    workers.start_up_before_main()


def cap_files(max_mb: int | None) -> None:
    """It also holds for a setup() that the program or a worker calls."""
    setup.default_max_mb = max_mb
    workers.first_startup_steps["max_mb"] = functools.partial(cap_files, max_mb)


def begin(
    log_dir: str,
    level: int | None,
    history: str | None,
    console_ranks: str,
    *,
    records_prints: bool,
) -> None:
    log_dir = parse_log_dir(log_dir)
    options = setup.Options(
        level=None,
        log_dir=log_dir,
        console_ranks=choose_console_ranks(console_ranks),
        format=formats.BRACKETED,
        buffered=False,
        history=histories.parse(history, setup.HISTORY_MB, log_dir),
        stall_seconds=parse_stall_seconds(setup.STALL_SECONDS),
        show_fields=True,
        max_bytes=parse_max_mb(setup.default_max_mb, log_dir),
        attach=_attach_to_no_logger,
    )
    _follow_program(log_dir, level, records_prints)
    setup.apply(options)
