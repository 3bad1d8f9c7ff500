"""hybridlog.setup(): a console and a rank's files, which follow the rank."""

import logging
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any, Literal, NamedTuple

from hybridlog import _native, formats
from hybridlog._bridge import context, delivery, levels, mirror
from hybridlog._bridge.patch import when_imported, wrap
from hybridlog._evidence import exceptions, watching
from hybridlog._evidence.rank_files import RankFiles
from hybridlog._handlers import as_shown
from hybridlog._handlers.sink_handler import Share, wants_buffering
from hybridlog._handlers.stream_handler import StreamHandler
from hybridlog._job import history as histories
from hybridlog._job import rank_loggers
from hybridlog._job.ranks import as_ranks, is_among, tagged_formatter
from hybridlog._levels import parse_level
from hybridlog._neighbours import workers

_HISTORY_MB = 16
_STALL_SECONDS = 60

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
    is_unseen: bool = False  # its handlers are in no logger's list: see _runner/recording.py

    def apply_in_worker(self) -> None:
        """A forked worker has the set-up already, and a spawned one may have made its own."""
        try:
            if _active is None:
                # A fork server may have imported the program, which has then chosen a level.
                root = logging.root
                has_chosen = self.is_unseen and (root.handlers or root.level != logging.WARNING)
                apply(self._replace(level=None) if has_chosen else self)
            else:
                _active.follow_rank()
        except OSError as error:
            _log.error("%s", error.strerror)


class _Console(StreamHandler):
    _is_console = True
    _is_programs_wish = False

    def _configure(self) -> None:
        wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._is_coloured = self._is_terminal and wanted
        super()._configure()


class _Setup:
    """Its methods run under logging's lock."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.console = _Console()
        self.given: tuple[int, logging.Formatter] | None = None
        self.files: RankFiles | None = None
        self.history: histories.RankHistory | None = None

    def open_files(self, options: Options) -> _Files:
        rank, folder = context.place().rank, options.log_dir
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
        self,
        files: RankFiles | None,
        history: histories.RankHistory | None,
        *,
        takes_console: bool = False,
    ) -> None:
        place = context.place()
        ranks = self.options.console_ranks
        is_shown = ranks is None or is_among(place.rank, place.world_size, ranks)
        level = logging.NOTSET if is_shown or not context.in_job() else logging.ERROR
        formatter = tagged_formatter(self.options.format, self.options.show_fields)
        # What the program has set on the console itself stays.
        if self.given is None or self.console.level == self.given[0]:
            self.console.setLevel(level)
        if self.given is None or self.console.formatter is self.given[1]:
            self.console.setFormatter(formatter)
        self.given = (level, formatter)
        self.console._follows_program = self.options.is_unseen
        if files is not None:
            files.text.setFormatter(formatter)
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
        if takes_console:
            old_handlers += filter(_is_plain_console, logging.root.handlers)
            _swap_handlers(old_handlers, [self.console, *self.file_handlers()])
        elif old_handlers != self.file_handlers():
            _swap_handlers(old_handlers, [] if self.options.is_unseen else self.file_handlers())

    def follow_rank(self) -> None:
        try:
            files = self.open_files(self.options)
        except OSError as error:  # inside init_process_group(), which is not to fail for this
            files = self.files, self.history
            _log.error("%s", error.strerror)
        self.use(*files)


_active: _Setup | None = None
_log_dir_of_run: str | None = None  # `hybridlog run`'s, for a setup() that names none


def mark_unasked_for(handler: logging.Handler) -> None:
    vars(handler)["_hybridlog_as_made"] = (handler.formatter, handler.level)


def is_unasked_for(handler: logging.Handler) -> bool:
    """Whether `logging.info()` or its like put it on the root, and the program has left it so."""
    return vars(handler).get("_hybridlog_as_made") == (handler.formatter, handler.level)


def present_handlers() -> tuple[logging.Handler | None, list[logging.Handler]]:
    """The console, unless the program has one of its own in its place, and the files."""
    if _active is None:
        return None, []
    roots = logging.root.handlers
    is_unseen = _active.options.is_unseen
    has_console = all(map(is_unasked_for, roots)) if is_unseen else _active.console in roots
    return _active.console if has_console else None, _active.file_handlers()


def _unseen_handlers() -> list[logging.Handler]:
    if _active is None or not _active.options.is_unseen:
        return []
    console, files = present_handlers()
    return files if console is None else [console, *files]


def _keep_files(configure: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    """A new configuration takes all handlers off the root. It may have the console, but no more."""
    before = list(logging.root.handlers)
    try:
        configure(*args, **kwargs)
    finally:
        for handler in present_handlers()[1]:
            if handler in before:
                logging.root.addHandler(handler)


def _follow_config(config: ModuleType) -> None:
    wrap(config.DictConfigurator, "configure", _keep_files)
    wrap(config, "fileConfig", _keep_files)


def _swap_handlers(old: Iterable[logging.Handler], new: Iterable[logging.Handler]) -> None:
    """In one step, so that no other thread's record is lost or doubled."""
    old, new = list(old), list(new)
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
    active = _active
    if active is None or (files := active.files) is None:
        return ""
    if not files.is_started():
        with delivery.lock():
            files.start(None)
    return files.json.baseFilename


def apply(options: Options) -> None:
    global _active, _log_dir_of_run
    if options.is_unseen:
        _log_dir_of_run = options.log_dir
    else:
        context.tag_records()
    context.read_environment()
    delivery.before_change()
    with delivery.lock():
        active = _active or _Setup(options)
        files = active.open_files(options)
        if _active is None:
            _active = active
            workers.hasty_exit_listeners.append(lambda status: as_shown.write_waiting())
            mirror.unseen_handlers = _unseen_handlers
            context.listeners.append(active.follow_rank)
        exceptions.follow_uncaught(_begin_writing)
        if options.log_dir is not None:
            exceptions.follow_caught()
            mirror.when_masked(as_shown.follow)  # a program with no mask pays nothing
            wrap(logging, "basicConfig", _keep_files)
            when_imported("logging.config", _follow_config)
        active.given = None
        active.options = options
        workers.errands["setup"] = options.apply_in_worker
        histories.take_levels_back()
        active.use(*files, takes_console=not options.is_unseen)
        if options.level is not None:
            logging.root.setLevel(options.level)
        levels.apply_environment()
        rank_loggers.hand_over_to_root()
        if options.history is not None:
            histories.give_levels(options.history)
    _native.catch_termination(True)
    _native.catch_signals_again(False)


def _parse_console_ranks(ranks: object) -> tuple[int, ...] | None:
    if isinstance(ranks, str):
        if ranks.strip().lower() == "all":
            return None
    else:
        with suppress(TypeError):
            return as_ranks(ranks)  # type: ignore[arg-type]
    raise ValueError(f"console_ranks must be an int, a list of ints or 'all', not {ranks!r}")


def _console_ranks_from_environment(default: tuple[int, ...] | None) -> tuple[int, ...] | None:
    text = os.environ.get("HYBRIDLOG_CONSOLE_RANKS", "").strip()
    if not text:
        return default
    try:
        return None if text.lower() == "all" else tuple(int(rank) for rank in text.split(","))
    except ValueError:
        message = "ignoring HYBRIDLOG_CONSOLE_RANKS=%r: expected 'all', or ranks such as 0,3,-1"
        _log.warning(message, text)
        return default


def parse_options(
    level: int | str | None,
    log_dir: str | os.PathLike[str] | None,
    console_ranks: object,
    format: str | None = None,
    buffered: bool = False,
    history: str | int | None = None,
    history_mb: int = _HISTORY_MB,
    stall_seconds: float | None = _STALL_SECONDS,
    show_fields: bool = False,
) -> Options:
    """Raises for a bad one, before anything has changed."""
    format = formats.BRACKETED if format is None else format
    logging.Formatter(format)
    return Options(
        None if level is None else parse_level(level),
        None if log_dir is None else os.path.abspath(log_dir),
        _console_ranks_from_environment(_parse_console_ranks(console_ranks)),
        format,
        bool(buffered),
        histories.parse(history, history_mb, log_dir),
        watching.parse_stall_seconds(stall_seconds),
        bool(show_fields),
    )


def setup(
    level: int | str = "INFO",
    log_dir: str | os.PathLike[str] | None = None,
    console_ranks: int | Iterable[int] | Literal["all"] = 0,
    format: str | None = None,
    *,
    buffered: bool = False,
    history: str | int | None = None,
    history_mb: int = _HISTORY_MB,
    stall_seconds: float | None = _STALL_SECONDS,
    show_fields: bool = False,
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
    """
    apply(
        parse_options(
            parse_level(level),
            _log_dir_of_run if log_dir is None else log_dir,
            console_ranks,
            format,
            buffered,
            history,
            history_mb,
            stall_seconds,
            show_fields,
        )
    )
