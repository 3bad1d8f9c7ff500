"""Turns MLPerf events into `:::MLLOG` lines."""

from __future__ import annotations

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any, TypeAlias

from hybridlog import StreamHandler
from hybridlog._handlers import arrays
from hybridlog.mllog import constants

__all__ = ["LOG_TEMPLATE", "MLLogger", "get_caller"]

_PREFIX = ":::MLLOG "
LOG_TEMPLATE = _PREFIX + "{log_json}"

_Folder: TypeAlias = str | os.PathLike[str]
_Site: TypeAlias = tuple[str, int, str]  # path, line, function

_screen_lock = threading.Lock()
_screen: logging.Handler | None = None


class MLLogger:
    """Logs MLPerf events at INFO to `logger`; by default, to one that prints on stdout.

    The three defaults apply to calls that leave out `namespace`, `stack_offset` or `clear_line`.
    `root_dir` is cut from the front of each caller's file name.
    """

    def __init__(
        self,
        logger: logging.Logger | None = None,
        default_namespace: str = constants.DEFAULT_NAMESPACE,
        default_stack_offset: int = 1,
        default_clear_line: bool = False,
        root_dir: _Folder | None = None,
    ) -> None:
        if not isinstance(logger, logging.Logger | None):
            raise ValueError(f"logger must be a logging.Logger, got {logger!r}")
        self.logger = _default_logger() if logger is None else logger
        self.default_namespace = default_namespace
        self.default_stack_offset = default_stack_offset
        self.default_clear_line = default_clear_line
        self.root_dir = root_dir

    def start(
        self,
        key: str,
        value: object = None,
        metadata: dict[str, Any] | None = None,
        namespace: str | None = None,
        time_ms: int | None = None,
        stack_offset: int | None = None,
        clear_line: bool | None = None,
    ) -> None:
        """Logs the beginning of an interval. The arguments are those of `event`."""
        site = self._call_site(stack_offset)
        kind = constants.INTERVAL_START
        self._log_event(site, kind, key, value, metadata, namespace, time_ms, clear_line)

    def end(
        self,
        key: str,
        value: object = None,
        metadata: dict[str, Any] | None = None,
        namespace: str | None = None,
        time_ms: int | None = None,
        stack_offset: int | None = None,
        clear_line: bool | None = None,
    ) -> None:
        """Logs the end of an interval. The arguments are those of `event`."""
        site = self._call_site(stack_offset)
        kind = constants.INTERVAL_END
        self._log_event(site, kind, key, value, metadata, namespace, time_ms, clear_line)

    def event(
        self,
        key: str,
        value: object = None,
        metadata: dict[str, Any] | None = None,
        namespace: str | None = None,
        time_ms: int | None = None,
        stack_offset: int | None = None,
        clear_line: bool | None = None,
    ) -> None:
        """Logs a point in time.

        `value` and `metadata` hold what JSON can, numpy values and tensors. `time_ms` counts from
        the Unix epoch, and defaults to now. `stack_offset` 1 names the caller's file and line, and
        2 its caller's. `clear_line` puts a newline first, to get past a progress bar.
        """
        site = self._call_site(stack_offset)
        kind = constants.POINT_IN_TIME
        self._log_event(site, kind, key, value, metadata, namespace, time_ms, clear_line)

    def interval(
        self,
        key: str,
        value: object = None,
        metadata: dict[str, Any] | None = None,
        namespace: str | None = None,
        *,
        end_key: str | None = None,
        stack_offset: int | None = None,
        clear_line: bool | None = None,
    ) -> AbstractContextManager[None]:
        """Logs `start` as a `with` block begins, and `end` however it is left.

        MLPerf's own intervals end under another key (`epoch_start`, `epoch_stop`): pass `end_key`.
        """
        site = self._call_site(stack_offset)

        def log(kind: str, its_key: str) -> None:
            self._log_event(site, kind, its_key, value, metadata, namespace, None, clear_line)

        @contextmanager
        def pair() -> Iterator[None]:
            log(constants.INTERVAL_START, key)
            try:
                yield
            finally:
                log(constants.INTERVAL_END, key if end_key is None else end_key)

        return pair()

    def _call_site(self, stack_offset: int | None) -> _Site:
        return _site_at(1 + (self.default_stack_offset if stack_offset is None else stack_offset))

    def _log_event(
        self,
        site: _Site,
        kind: str,
        key: str,
        value: object,
        metadata: object,
        namespace: str | None,
        time_ms: int | None,
        clear_line: bool | None,
    ) -> None:
        details: dict[str, object] = {"file": _shorten(site[0], self.root_dir), "lineno": site[1]}
        # The three complaints below are output that people search logs for, so they are worded
        # as mlperf_logging words them.
        if isinstance(metadata, dict):
            if "file" in metadata or "lineno" in metadata:
                overridden = ", ".join(name for name in details if name in metadata)
                self._write(site, logging.WARNING, f"\nMetadata fields overridden: {overridden}")
            details.update(metadata)
        elif metadata is not None and (hasattr(metadata, "shape") or metadata):
            self._write(site, logging.WARNING, "\nMetadata is not dictionary, ignored.")
        event = {
            "namespace": self.default_namespace if namespace is None else namespace,
            "time_ms": int(time.time() * 1000) if time_ms is None else time_ms,
            "event_type": kind,
            "key": key,
            "value": value,
            "metadata": details,
        }
        try:
            line = _PREFIX + _encode(event)
        except Exception:  # whatever a user's value raises, it must not end a long run
            self._write(site, logging.ERROR, f"\nFailed to encode: {list(event.values())}")
            return
        on_new_line = self.default_clear_line if clear_line is None else clear_line
        self._write(site, logging.INFO, "\n" + line if on_new_line else line)

    def _write(self, site: _Site, level: int, text: str) -> None:
        logger = self.logger
        if logger.isEnabledFor(level):
            path, line, function = site
            # Not logger.log(), which would walk the stack again, and name this module.
            logger.handle(
                logger.makeRecord(logger.name, level, path, line, text, (), None, function)
            )


def get_caller(stack_index: int = 2, root_dir: _Folder | None = None) -> dict[str, Any]:
    """The `file` and `lineno` of a frame: 1 is the caller of this function, and 2 its caller."""
    path, line, _ = _site_at(stack_index)
    return {"file": _shorten(path, root_dir), "lineno": line}


def _site_at(depth: int) -> _Site:
    """Where the frame `depth` above the caller is; past the stack's end, the outermost frame."""
    frame: FrameType
    try:
        frame = sys._getframe(depth + 1)
    except ValueError:
        frame = sys._getframe()
        while frame.f_back is not None:
            frame = frame.f_back
    code = frame.f_code
    return code.co_filename, frame.f_lineno, code.co_name


def _shorten(path: str, root_dir: _Folder | None) -> str:
    return path if root_dir is None else path.removeprefix(_root_prefix(root_dir))


def _root_prefix(root_dir: _Folder) -> str:
    return os.fspath(root_dir).rstrip("/") + "/"


def _to_plain(value: Any) -> object:
    # A value can only be numpy's or torch's if that package is imported already.
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, numpy.floating):
            return float(value)  # tolist() leaves a longdouble as it is
        if isinstance(value, numpy.integer | numpy.bool_ | numpy.ndarray):
            return value.tolist()
    if arrays.is_distributed(value):
        value = arrays.local_replica(value)
        if value is None:
            raise TypeError("this rank does not hold the whole of the DTensor")
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return value.tolist()
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


# The standard encoder, not msgspec: the format has its spacing, its escapes and its bare NaN.
_encode = json.JSONEncoder(default=_to_plain).encode


def _default_logger() -> logging.Logger:
    global _screen
    logger = logging.getLogger(constants.DEFAULT_LOGGER_NAME)
    with _screen_lock:
        logger.setLevel(logging.INFO)
        logger.propagate = False
        # mlperf_logging, if something imports it too, prints on the same logger.
        if not any(getattr(each, "stream", None) is sys.stdout for each in logger.handlers):
            if _screen is not None:
                logger.removeHandler(_screen)
            _screen = StreamHandler(sys.stdout)
            _screen.setLevel(logging.INFO)
            logger.addHandler(_screen)
    return logger
