"""hybridlog.StreamHandler."""

import functools
import logging
import sys
import weakref
from typing import Any, TextIO

from hybridlog import _native
from hybridlog._bridge import delivery
from hybridlog._bridge.mirror_lock import mirror_lock
from hybridlog._bridge.streams import descriptor_of, has_builtin_write
from hybridlog._handlers import echo, tqdm
from hybridlog._handlers.sink_handler import SinkHandler, live_handlers

_SYS_STREAMS = {1: "stdout", 2: "stderr"}

# The last real file that each of them was. It is kept while something else stands in, as under
# redirect_stderr(), so that the core goes on by itself once the file is back.
_followed: dict[int, Any] = {}


def _is_terminal(stream: Any) -> bool:
    try:
        return stream.isatty() is True
    except (AttributeError, OSError, ValueError):
        return False


def _stream_handlers() -> list["StreamHandler"]:
    return [handler for handler in live_handlers() if isinstance(handler, StreamHandler)]


def _follow(number: int) -> None:
    """Points the handlers that follow sys.stdout or sys.stderr at the file that it now is."""
    with mirror_lock:
        stream = getattr(sys, _SYS_STREAMS[number], None)
        if descriptor_of(stream) < 0:
            stream = _followed.get(number, getattr(sys, f"__{_SYS_STREAMS[number]}__"))
        _followed[number] = stream
        for handler in _stream_handlers():
            if handler._follows == number and handler._connected_to is not stream:
                handler._connect(stream)
        _native.track_stream(number, stream)


class StreamHandler(SinkHandler, logging.StreamHandler):  # type: ignore[type-arg]
    """Writes what `logging.StreamHandler` would, and native records without the GIL.

    With no stream it writes to whatever `sys.stderr` is at the time. On a terminal, control
    characters in a message are shown as `\\xNN`. With `buffered`, a line is written within 20 ms,
    and not as the call returns.
    """

    _default_stream = 2
    _stream: Any = None
    _connected_to: Any = None
    _echoing: Any = None  # a stand-in for the stream that it follows, which logs what it is given
    _descriptor = -1
    _is_connected = False
    _writes_plainly = False

    def __init__(self, stream: TextIO | None = None, *, buffered: bool = False) -> None:
        logging.Handler.__init__(self)
        self._add_sink(buffered)
        self.stream = stream

    @property
    def stream(self) -> Any:
        if not self._follows:
            return self._stream
        stream = getattr(sys, _SYS_STREAMS[self._follows], None)
        return self._connected_to if stream is self._echoing and stream is not None else stream

    @stream.setter
    def stream(self, stream: Any) -> None:
        delivery.before_change(self)
        _native.wait_for_reader(self._sink)
        self._stream = stream
        self._follows = self._default_stream if stream is None else 0
        self._connect(stream)
        if self._follows:
            _follow(self._follows)

    def _connect(self, stream: Any) -> None:
        with mirror_lock:
            self._is_connected = False
            self._configure()
            self._connected_to = stream
            self._descriptor = descriptor_of(stream)
            _native.use_stream(self._sink, self._descriptor)
            self._is_connected = self._descriptor >= 0
            self._is_terminal = _is_terminal(stream)
            self._shares_stream = self._descriptor not in (-1, 2)
            self._configure()
            _share_streams()

    def _configure(self) -> None:
        with mirror_lock:
            self._shares_screen = self._is_terminal and tqdm.has_bars()
            self._line_prefix = tqdm.line_prefix() if self._is_terminal else ""
            super()._configure()

    def _reconnect(self, stream: Any) -> None:
        if stream is self._connected_to:
            return
        if not self._follows:
            self._connect(stream)
        elif descriptor_of(stream) >= 0:
            _follow(self._follows)

    def _write(self, record: logging.LogRecord) -> None:
        stream = self.stream
        self._reconnect(stream)
        if stream is not self._connected_to or not self._is_connected:
            return self._write_without_sink(record)
        if _native.is_plain_stream(stream):
            stream.flush()  # what print() has buffered comes first
            write = super()._write
        else:  # it has been patched since, perhaps to mask
            write = self._write_without_sink
        if not self._shares_screen:
            return write(record)
        with tqdm.bars_hidden():
            write(record)

    def _write_without_sink(self, record: logging.LogRecord) -> None:
        stream = self.stream
        if stream is None:  # as under pythonw, or late in the interpreter's exit
            return
        line = self.format(self._as_shown(record, _is_terminal(stream))) + self.terminator
        write = functools.partial(self._write_to, stream, line)
        if not self._follows or has_builtin_write(stream):
            write()
        elif echo.comes_back(line, write):
            if stream is not self._connected_to:
                self._echoing = stream
                self._write(record)
            elif self._is_connected:
                super()._write(record)

    def _write_to(self, stream: Any, line: str) -> None:
        self.acquire()
        try:
            stream.write(line)
            if hasattr(stream, "flush"):
                stream.flush()
        finally:
            self.release()

    def _let_go(self) -> None:
        # The core's duplicate would keep a pipe's reader waiting. The next record connects again.
        if self._descriptor > 2:
            _native.wait_for_reader(self._sink)
            self._connect(None)

    def close(self) -> None:
        """Writes what is pending. The stream stays open, and later records still reach it."""
        if "_sink" in vars(self):
            delivery.before_change(self)
            self._let_go()
        super().close()


def _follow_bars() -> None:
    for handler in _stream_handlers():
        if handler._is_terminal:
            handler._configure()


tqdm.follow(_follow_bars)


def _share_streams() -> None:
    handlers = [handler for handler in _stream_handlers() if handler._shares_stream]
    streams = {id(handler._connected_to): handler._connected_to for handler in handlers}
    _native.set_shared_streams(tuple(map(weakref.proxy, streams.values())))
