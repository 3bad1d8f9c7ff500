"""C++ and CUDA extensions log into Python's `logging`, in nanoseconds and without the GIL.

Importing this package is all it takes. It adds no handler, sets no level and starts no thread.
"""

from __future__ import annotations

import sys
from logging import CRITICAL, DEBUG, ERROR, FATAL, INFO, NOTSET, WARN, WARNING

from hybridlog import _native

if "restore" in _native.kept:  # this is a second import, which gives the modules of the first
    _native.kept["restore"]()

from hybridlog import _life
from hybridlog._bridge.context import get_rank, set_context, set_rank
from hybridlog._bridge.delivery import flush, stats

TYPE_CHECKING = False  # importing `typing` would take as long as all the rest
if TYPE_CHECKING:
    from hybridlog import cpp_extension as cpp_extension
    from hybridlog import formats, mllog
    from hybridlog._capture.output import capture_output
    from hybridlog._capture.torch import capture_torch
    from hybridlog._handlers.file_handler import FileHandler
    from hybridlog._handlers.json import JsonFormatter
    from hybridlog._handlers.stream_handler import StreamHandler
    from hybridlog._job.rank_loggers import get_logger, init_logger
    from hybridlog._job.setup import setup
    from hybridlog._paths import get_cmake_dir, get_include
    from hybridlog._reading import read_records, read_report
    from hybridlog._training.destinations import get_destination_logger, register_destination
    from hybridlog._training.durations import as_time, time_since
    from hybridlog._training.log_agg import LogAgg
    from hybridlog._training.task_loggers import TaskLoggers

__version__ = _native.__version__

__all__ = [
    "CRITICAL",
    "DEBUG",
    "ERROR",
    "FATAL",
    "INFO",
    "NOTSET",
    "WARN",
    "WARNING",
    "FileHandler",
    "JsonFormatter",
    "LogAgg",
    "StreamHandler",
    "TaskLoggers",
    "as_time",
    "capture_output",
    "capture_torch",
    "flush",
    "formats",
    "get_cmake_dir",
    "get_destination_logger",
    "get_include",
    "get_logger",
    "get_rank",
    "init_logger",
    "mllog",
    "read_records",
    "read_report",
    "register_destination",
    "set_context",
    "set_rank",
    "setup",
    "stats",
    "time_since",
]

_SUBMODULES = ("cpp_extension", "formats", "mllog")
_HOMES = {
    "FileHandler": "_handlers.file_handler",
    "JsonFormatter": "_handlers.json",
    "LogAgg": "_training.log_agg",
    "StreamHandler": "_handlers.stream_handler",
    "TaskLoggers": "_training.task_loggers",
    "as_time": "_training.durations",
    "capture_output": "_capture.output",
    "capture_torch": "_capture.torch",
    "get_cmake_dir": "_paths",
    "get_destination_logger": "_training.destinations",
    "get_include": "_paths",
    "get_logger": "_job.rank_loggers",
    "init_logger": "_job.rank_loggers",
    "read_records": "_reading",
    "read_report": "_reading",
    "register_destination": "_training.destinations",
    "setup": "_job.setup",
    "time_since": "_training.durations",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _SUBMODULES and name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = f"{__name__}.{_HOMES.get(name, name)}"
        if home not in sys.modules:
            _life.restore()
        module = import_module(home)
        return module if name in _SUBMODULES else getattr(module, name)


def __dir__() -> list[str]:
    # Tools such as freezegun get every name that is listed, which would import torch.
    return sorted({*__all__, *_SUBMODULES} - ({"cpp_extension", "mllog"} - globals().keys()))


_life.begin()
