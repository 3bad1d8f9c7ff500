"""The native loggers under comparison, each in a library of its own, loaded with dlopen."""

import contextlib
import ctypes
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from _native_build import build, build_with_hybridlog, has_header, hybridlog_flags
from _repeats import check_arrivals

HYBRIDLOG = "hybridlog"
HYBRIDLOG_TO_PYTHON = "hybridlog, to a Python handler"
QUILL = "Quill"
SPDLOG_ASYNC = "spdlog, async"
SPDLOG_SYNC = "spdlog, sync"
GLOG = "glog"
CLOCK = "a bare clock read"
WRITE = "bare `write` calls"
OPTIONAL = "hybridlog, optional"
BUFFERED = "hybridlog, buffered"
HISTORY = "hybridlog, into the history"
SETUP = "hybridlog, after `setup()`"
STANDARD = "hybridlog, to `logging.FileHandler`"
_OURS = (HYBRIDLOG, HYBRIDLOG_TO_PYTHON, OPTIONAL, BUFFERED, HISTORY, SETUP, STANDARD)

# native/peer_quill.cpp and peer_spdlog.cpp spell the same line. glog's is fixed, and as long.
LINE_FORMAT = "%(asctime)s %(levelname)s %(name)s %(filename)s:%(lineno)d %(message)s"

_SPDLOG_FLAGS = ["-DSPDLOG_FMT_EXTERNAL", "-DFMT_HEADER_ONLY"]


def build_peers(*names: str) -> dict[str, Path]:
    """The libraries of those peers that are installed."""
    libraries = {name: _build_peer(name) for name in names}
    return {name: library for name, library in libraries.items() if library}


def _build_peer(name: str) -> Path | None:
    if name == OPTIONAL:
        return build("peer_hybridlog.cpp", ["-DHYBRIDLOG_OPTIONAL", *hybridlog_flags("--cflags")])
    if name in _OURS:
        return build_with_hybridlog("peer_hybridlog.cpp")
    header, source, flags, libraries = {
        QUILL: ("quill/Backend.h", "peer_quill.cpp", [], []),
        SPDLOG_ASYNC: ("spdlog/async.h", "peer_spdlog.cpp", [*_SPDLOG_FLAGS, "-DASYNCHRONOUS"], []),
        SPDLOG_SYNC: ("spdlog/async.h", "peer_spdlog.cpp", _SPDLOG_FLAGS, []),
        GLOG: ("glog/logging.h", "peer_glog.cpp", [], ["-lglog"]),
        CLOCK: ("cstdint", "peer_clock.cpp", [], []),
        WRITE: ("unistd.h", "peer_write.cpp", [], []),
    }[name]
    return build(source, flags, libraries) if has_header(header) else None


def count_records(path: Path) -> int:
    """Lines of the file that a benchmark logged; glog also writes a heading."""
    with path.open("rb") as lines:
        return sum(b" step " in line or b" saved " in line for line in lines)


def _start_hybridlog(name: str, path: Path) -> Callable[[], bool]:
    import hybridlog

    if name == HYBRIDLOG_TO_PYTHON:
        log_only_to(logging.NullHandler())
    elif name == STANDARD:
        log_only_to(logging.FileHandler(path))
    elif name == HISTORY:
        hybridlog.setup("WARNING", path.parent, history="bench=INFO")
    elif name == SETUP:
        os.dup2(os.open(path.with_name("console.log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        hybridlog.setup("INFO", path.parent)
    else:
        log_only_to(hybridlog.FileHandler(path, buffered=name == BUFFERED))
    return hybridlog.flush


class Peer:
    """A logger that is loaded and writes to `path`. `native` has the loops of workload.h."""

    def __init__(self, name: str, library: Path, path: Path) -> None:
        self._name = name
        self._library = library
        self.folder = path.parent
        self._path = path.with_name("rank0.log") if name == SETUP else path
        self._flush_python: Callable[[], bool] = lambda: True
        if name in _OURS:
            self._flush_python = _start_hybridlog(name, path)
        self.native = ctypes.CDLL(str(library))
        self.native.time_disabled.restype = ctypes.c_double
        self.native.peer_start(bytes(path))

    def make_op(self, *, logs: bool) -> Callable[[int], None]:
        make = ctypes.PyDLL(str(self._library)).make_op
        make.restype = ctypes.py_object
        op: Callable[[int], None] = make(logs)
        return op

    def flush(self) -> None:
        self.native.peer_flush()
        self._flush_python()

    def check_arrivals(self, logged: int) -> None:
        if self._name in (HYBRIDLOG_TO_PYTHON, HISTORY):
            import hybridlog

            check_arrivals(self._name, hybridlog.stats().delivered, logged)
        elif self._name not in (CLOCK, WRITE):
            check_arrivals(self._name, count_records(self._path), logged)


@contextlib.contextmanager
def started(name: str, library: Path) -> Iterator[Peer]:
    with tempfile.TemporaryDirectory() as folder:
        yield Peer(name, library, Path(folder) / "bench.log")
        if name in (SETUP, HISTORY):  # or its last event would find the folder gone
            sys.modules["hybridlog"].setup()


def log_only_to(handler: logging.Handler) -> logging.Logger:
    """Makes `handler` the one handler of the logger that the benchmarks use, at INFO."""
    logger = logging.getLogger("bench")
    handler.setFormatter(logging.Formatter(LINE_FORMAT))
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    return logger
