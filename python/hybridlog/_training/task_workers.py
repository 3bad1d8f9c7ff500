"""Gives a `multiprocessing` worker the task loggers that a fork would have given it.

All go along when a worker is spawned. One also goes wherever `multiprocessing` sends the logger
itself, since a pool may be older than the TaskLoggers.
"""

from __future__ import annotations

import functools
import logging
import os
import pickle
from collections.abc import Iterable
from typing import Any, NamedTuple

from hybridlog._bridge.patch import when_imported
from hybridlog._neighbours import workers
from hybridlog._training.task_wiring import (
    Group,
    Settings,
    Wiring,
    lowest_level,
    open_groups,
    passes_scheduler_level,
)

_followed_classes: set[type] = set()


class _State(NamedTuple):
    """A logger and its file's handler, with what the program has done to them."""

    level: int
    propagate: bool
    disabled: bool
    filters: list[Any]
    formatter: logging.Formatter | None
    file_level: int
    file_filters: list[Any]
    file_formatter: logging.Formatter | None


def _pack(group: Group, wiring: Wiring) -> bytes | str:
    """A pickle of its own, or why there is none: neither may make the program's pickle fail."""
    logger, file = wiring.logger, wiring.file
    state = _State(
        lowest_level(logger),
        logger.propagate,
        logger.disabled,
        [one for one in logger.filters if one is not passes_scheduler_level],
        group.formatter,
        int(file.level),
        list(file.filters),
        file.formatter,
    )
    try:
        return pickle.dumps(state)
    except Exception as error:
        return str(error)


def _unpack(packed: bytes | str) -> _State:
    if isinstance(packed, str):
        raise pickle.PicklingError(packed)
    state: _State = pickle.loads(packed)
    return state


def _apply(group: Group, name: str, state: _State) -> None:
    wiring = group.wire(name, state.file_formatter or logging.Formatter(), delay=True)
    logger, file = wiring.logger, wiring.file
    if state.file_level:  # each change of a handler takes long, and there may be thousands
        file.setLevel(state.file_level)
    for one in state.file_filters:
        file.addFilter(one)
    for one in state.filters:
        if one not in logger.filters:
            logger.addFilter(one)
            group.undo.callback(logger.removeFilter, one)
    # It came from the parent's configuration, which this process lacks.
    if lowest_level(logger) != state.level:
        logger.removeFilter(passes_scheduler_level)
        wiring.level = state.level
        logger.setLevel(state.level)
    logger.propagate = wiring.propagate = state.propagate
    logger.disabled = state.disabled
    _follow_pickling(logger)


def _adopt(settings: Settings, loggers: Iterable[tuple[str, bytes | str]]) -> None:
    group = open_groups.get(settings.name)
    if group is not None and group.settings != settings:
        # An earlier one of the parent's, or one that the main module made as it was imported again.
        group.close()
        group = None
    for name, packed in loggers:
        if group is None or name not in group.wirings:
            try:
                state = _unpack(packed)
            except Exception as error:  # what is missing may be what masks a secret
                _warn_once(settings, str(error))
                continue
            if group is None:
                group = Group(settings, state.formatter)
                send_to_workers(group)
            _apply(group, name, state)


@functools.lru_cache(maxsize=64)
def _warn_once(settings: Settings, cause: str) -> None:
    logging.getLogger("hybridlog").warning(
        "this worker cannot write to a file of TaskLoggers %r, since its formatter or a filter "
        "does not pickle: %s. Define that at the top level of a module.",
        settings.name,
        cause,
    )


class _StartupStep:
    def __init__(self, group: Group) -> None:
        self._group = group

    def __call__(self) -> None:
        """A forked worker has the loggers already."""

    def __reduce__(self) -> tuple[Any, ...]:
        group = self._group
        loggers = [(name, _pack(group, one)) for name, one in tuple(group.wirings.items())]
        return functools.partial, (_adopt, group.settings, loggers)


def _receive_logger(settings: Settings, name: str, packed: bytes | str) -> logging.Logger:
    # One that comes back in a result must not open again what has been closed.
    if workers.is_worker() and os.getpid() != settings.identity[0]:
        _adopt(settings, [(name, packed)])
    return logging.getLogger(name)


def _reduce_logger(logger: logging.Logger) -> Any:
    for group in tuple(open_groups.values()):
        wiring = group.wirings.get(logger.name)
        if wiring is not None and wiring.logger is logger:
            return _receive_logger, (group.settings, logger.name, _pack(group, wiring))
    return logger.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def _follow_pickling(logger: logging.Logger) -> None:
    """For `multiprocessing`'s pickler only, so that a checkpoint with a logger opens no file."""
    if (kind := type(logger)) not in _followed_classes:
        _followed_classes.add(kind)
        when_imported("multiprocessing.reduction", lambda it: it.register(kind, _reduce_logger))


def send_to_workers(group: Group) -> None:
    """Until it is closed."""
    key = f"tasks of {group.settings.name}"
    workers.last_startup_steps[key] = _StartupStep(group)
    group.undo.callback(workers.last_startup_steps.pop, key, None)
    for wiring in group.wirings.values():
        _follow_pickling(wiring.logger)
