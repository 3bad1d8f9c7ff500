"""get_logger() and init_logger(): loggers that know their rank."""

import functools
import logging
import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from hybridlog import formats
from hybridlog._bridge import context, delivery
from hybridlog._handlers.file_handler import FileHandler
from hybridlog._handlers.stream_handler import StreamHandler
from hybridlog._job import history
from hybridlog._job.ranks import as_ranks, is_among, tagged_formatter
from hybridlog._levels import parse_level

if TYPE_CHECKING:

    class RankLogger(logging.Logger):
        """For type checkers: a Logger whose methods also take `ranks=` and `group=`."""

        def debug(self, msg: object, *args: object, **options: Any) -> None: ...
        def info(self, msg: object, *args: object, **options: Any) -> None: ...
        def warning(self, msg: object, *args: object, **options: Any) -> None: ...
        def error(self, msg: object, *args: object, **options: Any) -> None: ...
        def exception(self, msg: object, *args: object, **options: Any) -> None: ...
        def critical(self, msg: object, *args: object, **options: Any) -> None: ...
        def log(self, level: int, msg: object, *args: object, **options: Any) -> None: ...


class _Unasked(int):
    """A default that can be told from the same level passed on purpose."""


_INFO = _Unasked(logging.INFO)


class _Stdout(StreamHandler):
    _default_stream = 1


class _Made:  # no dataclass, whose import would add 10 ms to each start
    def __init__(self, level: int, format: str, handler: logging.Handler | None) -> None:
        self.level = level
        self.format = format
        self.handler = handler


_made: dict[logging.Logger, _Made] = {}
_root_has_them = False


def _is_chosen(ranks: int | Iterable[int] | None, group: Any) -> bool:
    if not context.in_job():
        return True
    rank, _, size = context.rank_info()
    try:
        if group is not None:
            # Neither call is a collective.
            distributed = sys.modules["torch.distributed"]
            rank, size = distributed.get_rank(group), distributed.get_world_size(group)
        return rank >= 0 and (ranks is None or is_among(rank, size, as_ranks(ranks)))
    except Exception as error:
        _warn_once(f"ranks={ranks!r} and its group cannot be used ({error}), so every rank logs")
        return True


@functools.lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    logging.getLogger("hybridlog").warning("%s", message)


def _accept_ranks(logger: logging.Logger) -> None:
    def log(
        *args: Any,
        ranks: int | Iterable[int] | None = None,
        group: Any = None,
        stacklevel: int = 1,
        **options: Any,
    ) -> None:
        if (ranks is None and group is None) or _is_chosen(ranks, group):
            options["stacklevel"] = stacklevel + 1  # past this frame
            type(logger)._log(logger, *args, **options)

    vars(logger)["_log"] = log  # which every method calls, with its keywords


def _follow_rank() -> None:
    for made in _made.values():
        if made.handler is not None:
            made.handler.setFormatter(tagged_formatter(made.format))


context.listeners.append(_follow_rank)


def hand_over_to_root() -> None:
    """For setup(), whose console and files then take these loggers' records."""
    global _root_has_them
    _root_has_them = True
    for logger, made in _made.items():
        if made.handler is not None:
            logger.propagate = True
            logger.removeHandler(made.handler)
            made.handler = None


def get_logger(
    name: str = "main", level: int | str = _INFO, format: str = formats.BRACKETED
) -> "RankLogger":
    """Returns `logging.getLogger(name)` with this level, one stdout handler and no propagation.

    Its methods also take `ranks=` and `group=`. A second call adds nothing and keeps the first
    level. With setup(), its records go through setup's console and files instead.
    """
    number = int(parse_level(level))
    context.tag_records()
    asked_for = dict(context.read_environment())
    logger = logging.getLogger(name)
    delivery.before_change()
    with delivery.lock():
        made = _made.get(logger)
        if made is None:
            formatter = tagged_formatter(format)
            made = _made[logger] = _Made(number, format, None if _root_has_them else _Stdout())
            logger.setLevel(asked_for.get(name, number))
            history.give_level(logger)
            _accept_ranks(logger)
            if made.handler is not None:
                made.handler.setFormatter(formatter)
                logger.addHandler(made.handler)
            logger.propagate = made.handler is None
    if level is not _INFO and number != made.level:
        names = (name, logging.getLevelName(made.level), logging.getLevelName(number))
        message = "logger %r already has the level %s; not changing it to %s"
        caller = sys._getframe(1)
        where = (caller.f_code.co_filename, caller.f_lineno)
        function = caller.f_code.co_name
        # Not by warning(), which that level might hide.
        logger.handle(
            logger.makeRecord(name, logging.WARNING, *where, message, names, None, function)
        )
    return cast("RankLogger", logger)


def _without_password(location: str) -> str:
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1:***@", location)


def _open_log_file(location: str) -> logging.Handler:
    if "://" in location and not location.startswith("file://"):
        from hybridlog._handlers.url_handler import UrlHandler

        return UrlHandler(location, shown=_without_password(location))
    path = os.path.abspath(location.removeprefix("file://"))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return FileHandler(path)


def init_logger(
    logger: logging.Logger,
    log_file: str | os.PathLike[str] | None = None,
    dist_launcher: str = "pytorch",
) -> None:
    """Sets rank 0 to INFO, with a handler for `log_file`, a path or an fsspec URL.

    Other ranks are set to ERROR if `dist_launcher` is "pytorch", and else to INFO.
    """
    if not isinstance(logger, logging.Logger):
        raise TypeError(f"init_logger() takes a logging.Logger, not {logger!r}")
    context.tag_records()
    is_first = context.get_rank() == 0
    level = logging.INFO if is_first or dist_launcher != "pytorch" else logging.ERROR
    logger.setLevel(dict(context.read_environment()).get(logger.name, level))
    history.give_level(logger)
    if not is_first or log_file is None:
        return
    location = os.fspath(log_file)
    key = location if "://" in location else os.path.abspath(location)
    earlier = [handler for handler in logger.handlers if "_log_file" in vars(handler)]
    if any(vars(handler)["_log_file"] == key for handler in earlier):
        return
    handler = _open_log_file(location)
    vars(handler)["_log_file"] = key
    handler.setFormatter(logging.Formatter(formats.VERBOSE))
    for old in earlier:
        logger.removeHandler(old)
        old.close()
    logger.addHandler(handler)
    logger.info("Running task with log file: %s", _without_password(location), stacklevel=2)
