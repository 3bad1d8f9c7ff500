"""hybridlog.setup(): a console and a rank's files, which follow the rank."""

import logging
import os
import sys
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from hybridlog import _native, formats
from hybridlog._bridge import context, delivery, hooks, levels
from hybridlog._evidence import exceptions, watching
from hybridlog._evidence.rank_files import RankFiles, parse_max_mb
from hybridlog._handlers import as_shown
from hybridlog._handlers.log_dir import parse_log_dir
from hybridlog._handlers.sink_handler import Share, wants_buffering
from hybridlog._handlers.stream_handler import StreamHandler
from hybridlog._job import history as histories
from hybridlog._job import rank_loggers
from hybridlog._job.ranks import choose_console_ranks, is_among, tagged_formatter
from hybridlog._levels import parse_level
from hybridlog._neighbours import workers

HISTORY_MB = 16
STALL_SECONDS = 60

_log = logging.getLogger("hybridlog")
_Files = tuple[RankFiles | None, histories.RankHistory | None]


class Options(NamedTuple):
    level: int | None  # None leaves the root's as it is
    log_dir: str | None
    console_ranks: tuple[int, ...] | None  # None for all
    format: str
    buffered: bool
    history: histories.Wanted | None
    stall_seconds: float | None
    show_fields: bool
    max_bytes: int  # of a rank's files together, or 0
    # Has the records reach the handlers. It gets those that they replace, and whether they are new.
    attach: Callable[["Setup", list[logging.Handler], bool], None]

    def apply_in_worker(self) -> None:
        """A forked worker has the set-up already, and a spawned one may have made its own."""
        try:
            if active is None:
                apply(self)
            else:
                active.follow_rank()
        except OSError as error:
            _log.error("%s", error.strerror)


class _Console(StreamHandler):
    _is_console = True
    _is_programs_wish = False

    def _configure(self) -> None:
        wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._is_coloured = self._is_terminal and wanted
        super()._configure()


class Setup:
    """Its methods run under logging's lock."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.console = _Console()
        self.given: tuple[int, logging.Formatter] | None = None
        self.files: RankFiles | None = None
        self.history: histories.RankHistory | None = None

    def open_files(self, options: Options) -> _Files:
        rank, folder = context.rank_info().rank, options.log_dir
        if folder is None:
            return None, None
        files, history = self.files, self.history
        if files is None or (files.folder, files.rank) != (folder, rank):
            files = RankFiles(folder, rank)
        if options.history is None:
            return files, None
        wanted = (os.path.join(folder, f"rank{rank}.history"), options.history.capacity)
        if history is None or not history.serves(*wanted):
            if history is not None:  # what it wrote while its file is copied would be lost
                history.handler.flush()
            history = histories.RankHistory(*wanted)
        return files, history

    def file_handlers(self) -> list[logging.Handler]:
        history = [self.history.handler] if self.history else []
        return [*(self.files.handlers if self.files else ()), *history]

    def use(
        self, files: RankFiles | None, history: histories.RankHistory | None, *, is_new: bool
    ) -> None:
        own = context.rank_info()
        ranks = self.options.console_ranks
        is_shown = ranks is None or is_among(own.rank, own.world_size, ranks)
        level = logging.NOTSET if is_shown or not context.in_job() else logging.ERROR
        formatter = tagged_formatter(self.options.format, self.options.show_fields)
        # What the program has set on the console itself stays.
        if self.given is None or self.console.level == self.given[0]:
            self.console.setLevel(level)
        if self.given is None or self.console.formatter is self.given[1]:
            self.console.setFormatter(formatter)
        self.given = (level, formatter)
        if files is not None:
            files.text.setFormatter(formatter)
            files.set_size_cap(self.options.max_bytes)
        for handler in (self.console, *(files.handlers if files else ())):
            handler._is_buffered = wants_buffering(self.options.buffered)
            handler._share = Share.ALL if history is None else Share.ALL_BUT_HISTORY
            handler._configure()
        old_handlers = self.file_handlers()
        old, self.files, self.history = self.files, files, history
        if old is not None and old is not files:
            old.leave()
        if files is not None:
            files.start(self.options.stall_seconds)
        self.options.attach(self, old_handlers, is_new)

    def follow_rank(self) -> None:
        try:
            files = self.open_files(self.options)
        except OSError as error:  # inside init_process_group(), which is not to fail for this
            files = self.files, self.history
            _log.error("%s", error.strerror)
        self.use(*files, is_new=False)


active: Setup | None = None
default_log_dir: str | None = None  # for a setup() that names none
default_max_mb: int | None = None  # likewise


def _keep_files(before: list[logging.Handler]) -> None:
    """A new configuration takes all handlers off the root. It may have the console, but no more."""
    for handler in active.file_handlers() if active else ():
        if handler in before:
            logging.root.addHandler(handler)


def _attach_to_root(setup: Setup, old: list[logging.Handler], is_new: bool) -> None:
    if is_new:
        context.tag_records()
        setup.console._follows_program = False
        setup.console._configure()
        consoles = filter(_is_plain_console, logging.root.handlers)
        swap_handlers([*old, *consoles], [setup.console, *setup.file_handlers()])
    elif old != setup.file_handlers():
        swap_handlers(old, setup.file_handlers())


def swap_handlers(old: list[logging.Handler], new: list[logging.Handler]) -> None:
    """In one step, so that no other thread's record is lost or doubled."""
    kept = [handler for handler in logging.root.handlers if handler not in old + new]
    logging.root.handlers = kept + new  # another thread may be half-way through the old list
    for handler in old:
        if handler not in new:
            handler.close()


def is_console_stream(stream: object) -> bool:
    return any(stream is one for one in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))


def _is_plain_console(handler: logging.Handler) -> bool:
    """Such as basicConfig()'s, beside which every line would show twice."""
    return (
        isinstance(handler, logging.StreamHandler)
        and type(handler) in (logging.StreamHandler, StreamHandler)
        and is_console_stream(handler.stream)
    )


def _begin_writing() -> str:
    """The child of a plain fork has its parent's files, but has yet to say that it is there."""
    if active is None or (files := active.files) is None:
        return ""
    if not files.is_started():
        with delivery.lock():
            files.start(None)
    return files.json.baseFilename


def apply(options: Options) -> None:
    global active
    context.read_environment()
    delivery.before_change()
    with delivery.lock():
        setup = active or Setup(options)
        files = setup.open_files(options)
        if active is None:
            active = setup
            workers.hasty_exit_listeners.append(lambda status: as_shown.write_waiting())
            context.listeners.append(setup.follow_rank)
            hooks.config_listeners.append(_keep_files)
        exceptions.follow_uncaught(_begin_writing)
        if options.log_dir is not None:
            exceptions.follow_caught()
            as_shown.follow_when_needed()
        setup.given = None
        setup.options = options
        workers.startup_steps["setup"] = options.apply_in_worker
        histories.take_levels_back()
        setup.use(*files, is_new=True)
        if options.level is not None:
            logging.root.setLevel(options.level)
        levels.apply_environment()
        rank_loggers.hand_over_to_root()
        if options.history is not None:
            histories.give_levels(options.history)
    _native.catch_termination(True)
    _native.catch_signals_again(False)


def setup(
    level: int | str = "INFO",
    log_dir: str | os.PathLike[str] | None = None,
    console_ranks: int | Iterable[int] | Literal["all"] = 0,
    format: str | None = None,
    *,
    buffered: bool = False,
    history: str | int | None = None,
    history_mb: int = HISTORY_MB,
    stall_seconds: float | None = STALL_SECONDS,
    show_fields: bool = False,
    max_mb: int | None = None,
) -> None:
    """Sets the root logger up for a training run. A second call replaces the first.

    Ranks outside `console_ranks` show only ERROR and above. With `log_dir`, each rank appends all
    its records to `rank<N>.log` and `rank<N>.jsonl` there. `format` is in logging's % style.

    With `buffered`, a line is written within 20 ms, and not as the call returns. `history` gives
    loggers lower levels, as in "myops=DEBUG". What those let through goes only to
    `rank<N>.history`, which keeps the newest `history_mb` megabytes.

    With `log_dir`, a rank also records where it is when `stall_seconds` pass with no new step,
    record or collective, for `hybridlog report`. None is for never.

    With `show_fields`, the console and `rank<N>.log` end each line with its fields.

    With `max_mb`, a rank's `.log` and `.jsonl` files take that many megabytes at most. The oldest
    lines give way, but for those that `hybridlog report` needs.
    """
    log_dir = default_log_dir if log_dir is None else parse_log_dir(log_dir)
    format = formats.BRACKETED if format is None else format
    logging.Formatter(format)  # a bad argument raises before anything has changed
    options = Options(
        parse_level(level),
        log_dir,
        choose_console_ranks(console_ranks),
        format,
        bool(buffered),
        histories.parse(history, history_mb, log_dir),
        watching.parse_stall_seconds(stall_seconds),
        bool(show_fields),
        parse_max_mb(default_max_mb if max_mb is None else max_mb, log_dir),
        _attach_to_root,
    )
    apply(options)
