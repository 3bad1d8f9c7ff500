"""The handlers and levels that a TaskLoggers gives its loggers, and how to take them back."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

from hybridlog import formats
from hybridlog._bridge import delivery
from hybridlog._bridge.patch import when_imported, wrap
from hybridlog._handlers.file_handler import FileHandler
from hybridlog._handlers.stream_handler import StreamHandler

_SCREEN_FORMAT = "[%(asctime)s][%(levelname)s][%(name)s] %(message)s"
# The lowest level that does not mean "inherit". It leaves the decision to a filter.
_EVERY_LEVEL = 1

open_groups: dict[str, Group] = {}


class Settings(NamedTuple):
    identity: tuple[int, bytes]  # the process that made the TaskLoggers, and a random part
    name: str
    folder: str  # absolute, since a worker may have another working directory
    task_stream: bool
    propagate: bool
    task_level: int | None


def scheduler_name(name: str) -> str:
    return f"{name}.task_scheduler"


@dataclass
class Wiring:
    """What is done to one logger, and how to undo it."""

    logger: logging.Logger
    file: logging.Handler
    level: int | None
    propagate: bool
    screens: list[logging.Handler] = field(default_factory=list)
    _found: tuple[int, bool] = field(init=False)

    def connect(self) -> None:
        self._found = self.logger.level, self.logger.propagate
        # A dictConfig may have disabled the logger of an earlier run; this one is new to the user.
        self.logger.disabled = False
        self.logger.propagate = self.propagate
        if self.level is not None:
            self.logger.setLevel(self.level)
        self.add_handlers()

    def add_handlers(self) -> None:
        for handler in (self.file, *self.screens):
            self.logger.addHandler(handler)

    def reconnect(self) -> None:
        logger = self.logger
        if not (logger.handlers or logger.level) and logger.propagate and not logger.disabled:
            self.connect()  # it was reset as a child, not configured by its own name
        self.add_handlers()

    def disconnect(self) -> None:
        for handler in (self.file, *self.screens):
            self.logger.removeHandler(handler)
        self.logger.removeFilter(passes_scheduler_level)
        level, propagate = self._found
        if self.logger.level == self.level:
            self.logger.setLevel(level)
        if self.logger.propagate == self.propagate:
            self.logger.propagate = propagate


class Group:
    """The loggers of one TaskLoggers, in one process."""

    def __init__(self, settings: Settings, formatter: logging.Formatter | None) -> None:
        self.settings = settings
        self.formatter = formatter
        self.wirings: dict[str, Wiring] = {}
        self.undo = ExitStack()
        self._handlers: set[logging.Handler] = set()
        self._file_format = formatter or logging.Formatter(formats.BRACKETED)
        screen_format = formatter or logging.Formatter(_SCREEN_FORMAT)
        self._fallback = self._own(StreamHandler(), screen_format)
        self._fallback.addFilter(lambda one: self._reaches_nobody(logging.getLogger(one.name)))
        self._screen = self._own(StreamHandler(), screen_format) if settings.task_stream else None
        when_imported("logging.config", _follow_config)
        open_groups[settings.name] = self

    def wire(
        self, name: str, formatter: logging.Formatter | None = None, *, delay: bool = False
    ) -> Wiring:
        """With `delay`, the file is opened by its first line."""
        settings, logger = self.settings, logging.getLogger(name)
        path = os.path.join(settings.folder, f"{name}.log")
        file = self._own(FileHandler(path, delay=delay), formatter or self._file_format)
        if name != scheduler_name(settings.name):
            wiring = Wiring(logger, file, settings.task_level, settings.propagate)
            wiring.screens += filter(None, [self._screen])
        elif _is_unconfigured(logger):
            wiring = Wiring(logger, file, _EVERY_LEVEL, logger.propagate)
            logger.addFilter(passes_scheduler_level)
        else:
            wiring = Wiring(logger, file, None, logger.propagate)
        self.undo.callback(wiring.disconnect)
        wiring.connect()
        if not wiring.screens and self._reaches_nobody(logger):
            wiring.screens.append(self._fallback)
            wiring.add_handlers()
        self.wirings[name] = wiring
        return wiring

    def close(self) -> None:
        delivery.flush()
        with delivery.lock():
            if open_groups.get(self.settings.name) is not self:
                return
            del open_groups[self.settings.name]
        self.undo.close()

    def _own(self, handler: logging.Handler, formatter: logging.Formatter) -> logging.Handler:
        self.undo.callback(handler.close)
        self._handlers.add(handler)
        handler.setFormatter(formatter)
        return handler

    def _reaches_nobody(self, logger: logging.Logger) -> bool:
        """Whether records of `logger` climb all the way to the root, and meet no user's handler."""
        if not self._handlers.issuperset(logger.handlers):
            return False
        return logger.parent is None or (logger.propagate and self._reaches_nobody(logger.parent))


def _reconnect(reset: Callable[..., None], /, *args: object, **kwargs: object) -> None:
    reset(*args, **kwargs)
    for group in tuple(open_groups.values()):
        for wiring in tuple(group.wirings.values()):
            wiring.reconnect()


def _follow_config(config: ModuleType) -> None:
    # With this, dictConfig and fileConfig strip the children of each logger that they name. A
    # wrapper of those two would miss a program that has imported them by name already.
    wrap(config, "_handle_existing_loggers", _reconnect)


def _is_unconfigured(logger: logging.Logger) -> bool:
    if logger.parent is None:
        return not logger.handlers and logger.level == logging.WARNING
    return not (logger.handlers or logger.level) and _is_unconfigured(logger.parent)


def _scheduler_level(logger: logging.Logger) -> int:
    """INFO while nobody has configured logging, and the inherited level once somebody has."""
    if logger.level != _EVERY_LEVEL or logger.parent is None:
        return logging.NOTSET
    return logging.INFO if _is_unconfigured(logger.parent) else logger.parent.getEffectiveLevel()


def passes_scheduler_level(record: logging.LogRecord) -> bool:
    return record.levelno >= _scheduler_level(logging.getLogger(record.name))


def lowest_level(logger: logging.Logger) -> int:
    """The lowest at which a record gets through, whichever setting decides that."""
    by_filter = _scheduler_level(logger) if passes_scheduler_level in logger.filters else 0
    return int(max(logger.getEffectiveLevel(), by_filter, logger.manager.disable + 1))
