"""A logger and a file for each task of a tuner or scheduler."""

from __future__ import annotations

import logging
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import overload

from hybridlog._handlers.log_dir import parse_log_dir
from hybridlog._levels import parse_level
from hybridlog._training.task_wiring import Group, Settings, open_groups, scheduler_name
from hybridlog._training.task_workers import send_to_workers

_MAX_NAME_BYTES = 255 - len(".log")
_UNFIT_FOR_FILE_NAMES = re.compile("[/\x00-\x1f\x7f\ud800-\udfff]")


class TaskLoggers(Sequence[logging.Logger]):
    """Gives each of `tasks` a logger under `name`, and a file in `log_dir`.

    `loggers[i]` is task i's logger, and `loggers.scheduler` the one that also reaches the screen.
    `task_stream` shows the tasks on the screen too, and `propagate` passes their records to the
    handlers above them. Without `task_level` they inherit their level. `multiprocessing` workers
    write to the same files.
    """

    def __init__(
        self,
        name: str,
        log_dir: str | os.PathLike[str],
        tasks: Iterable[object],
        *,
        task_stream: bool = False,
        propagate: bool = False,
        task_level: int | str | None = None,
        formatter: logging.Formatter | str | None = None,
    ) -> None:
        task_names = _task_names(name, tasks)
        folder = parse_log_dir(log_dir)
        level = None if task_level is None else _to_level(task_level)
        if isinstance(formatter, str):
            formatter = logging.Formatter(formatter)
        elif not isinstance(formatter, logging.Formatter | None):
            raise TypeError(f"formatter must be a logging.Formatter or a format, got {formatter!r}")
        if earlier := open_groups.get(name):
            message = f"closing the earlier TaskLoggers {name!r}, whose loggers this one takes over"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            earlier.close()
        os.makedirs(folder, exist_ok=True)
        identity = os.getpid(), os.urandom(8)
        settings = Settings(identity, name, folder, bool(task_stream), bool(propagate), level)
        group = Group(settings, formatter)
        try:
            self._scheduler = group.wire(scheduler_name(name)).logger
            self._tasks = [group.wire(task_name).logger for task_name in task_names]
        except BaseException:
            group.close()
            raise
        send_to_workers(group)
        self._group: Group | None = group

    def __getstate__(self) -> dict[str, object]:
        """A copy has the loggers. To close them is left to the original."""
        return {**vars(self), "_group": None}

    @property
    def scheduler(self) -> logging.Logger:
        """The logger `<name>.task_scheduler`."""
        return self._scheduler

    @overload
    def __getitem__(self, index: int) -> logging.Logger: ...

    @overload
    def __getitem__(self, index: slice) -> list[logging.Logger]: ...

    def __getitem__(self, index: int | slice) -> logging.Logger | list[logging.Logger]:
        return self._tasks[index]

    def __len__(self) -> int:
        return len(self._tasks)

    def __enter__(self) -> TaskLoggers:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Writes what is pending, closes the files, and leaves the loggers as they were found."""
        if self._group is not None:
            self._group.close()


def _to_level(level: int | str) -> int:
    try:
        return parse_level(level)
    except ValueError as error:
        raise ValueError(f"task_level must be a level: {error}") from None


def _task_names(name: str, tasks: Iterable[object]) -> list[str]:
    """The names of the tasks' loggers, each of which is also safe as a file name."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r}")
    if isinstance(tasks, str | bytes) or not isinstance(tasks, Iterable):
        raise TypeError(f"tasks must be a list of task names, got {tasks!r}")
    scheduler = scheduler_name(name)
    if not name or _UNFIT_FOR_FILE_NAMES.search(name) or len(scheduler.encode()) > _MAX_NAME_BYTES:
        raise ValueError(
            f"name begins each file's name, so it must be short, not empty, and hold no '/' or "
            f"control character; got {name!r}"
        )
    labels = [_UNFIT_FOR_FILE_NAMES.sub("_", str(task)) for task in tasks]
    digits = max(2, len(str(len(labels) - 1)))
    # The index keeps names apart that are equal, or become equal here.
    names = (f"{name}.task_{index:0{digits}}_{label}" for index, label in enumerate(labels))
    return [each.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") for each in names]
