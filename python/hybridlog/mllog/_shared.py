"""The process's shared MLLogger, whose settings the C++ macros follow too."""

import logging
import os
import threading
import warnings
from types import UnionType

from hybridlog import _native
from hybridlog.mllog._run_file import attach_run_file
from hybridlog.mllog.mllog import MLLogger, _root_prefix

_config_lock = threading.RLock()


class _SharedMLLogger(MLLogger):
    """Tells the core of each change, since scripts assign its attributes as well as call config."""

    _is_built = False

    def __init__(self) -> None:
        super().__init__()
        self._is_built = True

    def __setattr__(self, name: str, value: object) -> None:
        with _config_lock:
            super().__setattr__(name, value)
            if self._is_built:
                _native.set_mllog(
                    self.logger.name,
                    str(self.default_namespace),
                    "" if self.root_dir is None else _root_prefix(self.root_dir),
                    bool(self.default_clear_line),
                )


mllogger: MLLogger = _SharedMLLogger()


def get_mllogger() -> MLLogger:
    """Returns the MLLogger that all modules share, and that `config` changes."""
    return mllogger


def config(
    *,
    logger: logging.Logger | None = None,
    filename: str | os.PathLike[str] | None = None,
    default_namespace: str | None = None,
    default_stack_offset: int | None = None,
    default_clear_line: bool | None = None,
    root_dir: str | os.PathLike[str] | None = None,
    **unknown: object,
) -> None:
    """Changes the shared MLLogger. What is left out stays as it is.

    `filename` adds a file to its logger. Rank 0 first moves an earlier run's lines aside, to
    `<filename>.1`, `.2` and so on. The other arguments are those of `MLLogger`.
    """
    _check("logger", logger, logging.Logger, "a logging.Logger")
    _check("filename", filename, str | os.PathLike, "a path")
    _check("default_namespace", default_namespace, str, "a string")
    _check("default_stack_offset", default_stack_offset, int, "an integer")
    _check("default_clear_line", default_clear_line, bool, "True or False")
    _check("root_dir", root_dir, str | os.PathLike, "a path")
    if unknown:
        # No error, since scripts written for mlperf_logging get away with this.
        warnings.warn(f"config() ignores unknown settings: {', '.join(unknown)}", stacklevel=2)
    with _config_lock:
        if logger is not None and logger.name == mllogger.logger.name:
            raise ValueError(f"logger must be another than the one in use, {logger.name!r}")
        if filename is not None:
            attach_run_file(logger or mllogger.logger, filename)
        settings = {
            "logger": logger,
            "default_namespace": default_namespace,
            "default_stack_offset": default_stack_offset,
            "default_clear_line": default_clear_line,
            "root_dir": root_dir,
        }
        for name, value in settings.items():
            if value is not None:
                setattr(mllogger, name, value)


def _check(name: str, value: object, kind: type | UnionType, described: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise ValueError(f"{name} must be {described}, got {value!r}")
