"""`setup(history=...)`: the levels that it gives, and the rank's file."""

import logging
import operator
import os
from typing import NamedTuple

from hybridlog import _native
from hybridlog._bridge import context
from hybridlog._bridge.mirror import HistoryLevel
from hybridlog._evidence.rank_files import cannot_open
from hybridlog._handlers.history_handler import HistoryHandler

_log = logging.getLogger("hybridlog")
_MOST_MEGABYTES = 1 << 20
_FOR_THE_FILE_SYSTEM = 16 << 10  # which takes blocks of its own to keep track of a file's

_levels: dict[logging.Logger, int] = {}


class Wanted(NamedTuple):
    levels: tuple[tuple[str, int], ...]
    capacity: int


def parse(history: str | int | None, megabytes: int, log_dir: object) -> Wanted | None:
    """HYBRIDLOG_HISTORY takes the place of `history`."""
    if isinstance(history, bool) or not isinstance(history, str | int | None):
        raise TypeError(
            f"history must be levels, such as 'DEBUG' or 'myops=DEBUG', not {history!r}"
        )
    try:
        is_in_range = 1 <= operator.index(megabytes) <= _MOST_MEGABYTES
    except TypeError:
        raise TypeError(f"history_mb must be a whole number, not {megabytes!r}") from None
    if not is_in_range:
        raise ValueError(f"history_mb must be from 1 to {_MOST_MEGABYTES}, not {megabytes}")
    levels, rejected = _native.parse_levels("" if history is None else format(history))
    if rejected:
        raise ValueError(f"history has {rejected[0]!r}: expected {_native.LEVEL_SYNTAX}")
    if levels and log_dir is None:
        raise ValueError("history needs a log_dir, to keep rank<N>.history in")
    levels = _native.environment()[3] or levels
    if levels and log_dir is None:
        _log.warning("ignoring HYBRIDLOG_HISTORY: setup() was given no log_dir to keep it in")
        return None
    return Wanted(tuple(levels), (int(megabytes) << 20) - _FOR_THE_FILE_SYSTEM) if levels else None


class RankHistory:
    def __init__(self, path: str, capacity: int) -> None:
        self._file = (path, capacity)
        self._claimed_by = os.getpid() if context.holds_rank() else None
        try:
            self.handler = HistoryHandler(path, capacity, is_new_attempt=context.holds_rank())
        except OSError as error:
            raise cannot_open(error, path) from None
        if self.handler.has_set_aside:
            _log.warning(
                "%s was no history that this release can add to; it is now %s.old", path, path
            )

    def serves(self, path: str, capacity: int) -> bool:
        """Not once a worker has become the rank itself, which begins an attempt."""
        has_taken_over = context.holds_rank() and self._claimed_by != os.getpid()
        return self._file == (path, capacity) and not has_taken_over


def _without_history(logger: logging.Logger | None) -> int:
    """The effective level that it would have."""
    while logger is not None:
        level = logger.level.otherwise if type(logger.level) is HistoryLevel else logger.level
        if level:
            return level
        logger = logger.parent
    return logging.NOTSET


def give_level(logger: logging.Logger) -> None:
    """If the history names this logger. Never a level that would hide what the console shows."""
    if logger in _levels and type(logger.level) is not HistoryLevel:
        level = HistoryLevel(min(_levels[logger], _without_history(logger)))
        level.otherwise = logger.level
        if level == _levels[logger] or level != logger.getEffectiveLevel():
            logger.setLevel(level)


def give_levels(wanted: Wanted) -> None:
    _levels.update((logging.getLogger(name), level) for name, level in wanted.levels)
    for logger in sorted(_levels, key=lambda one: (one is not logging.root, one.name)):
        give_level(logger)
        last = logger
        while last.propagate and last.parent is not None:
            last = last.parent
        if last is not logging.root:
            message = "the history gets no records of %r, since the logger %r does not propagate"
            _log.warning(message, logger.name, last.name)


def take_levels_back() -> None:
    while _levels:
        logger, _ = _levels.popitem()
        if type(logger.level) is HistoryLevel:
            logger.setLevel(logger.level.otherwise)
