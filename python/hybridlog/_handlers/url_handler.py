"""A handler for a log file at an fsspec URL. It keeps each line until the store has it."""

import atexit
import functools
import logging
import os
import queue
import sys
import threading
from contextlib import suppress
from contextvars import ContextVar

from hybridlog import _native
from hybridlog._bridge import delivery
from hybridlog._handlers.url_file import UrlFile

_BATCH_BYTES = 8 << 20  # this much is uploaded without being asked for
_INTERVAL_SECONDS = 45.0  # with the upload's own time, a line waits for about a minute at most
_PATIENCE_SECONDS = 10.0
_SLOWEST_BYTES_A_SECOND = 1e6

# Unlike a thread's identity, this follows an upload into an asyncio client's own thread.
_is_in_upload = ContextVar("hybridlog_is_in_upload", default=False)


def _tell(text: str) -> None:
    with suppress(Exception):  # stderr may be closed, or None
        sys.stderr.write(f"hybridlog: {text}")
        sys.stderr.flush()


class _Uploader:
    """The thread that does a process's uploads, so that a caller can stop waiting for one.

    It starts with the first handler, since Python starts no thread during exit.
    """

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.lock = threading.RLock()  # for `unsent` and `_due`; never held during an upload
        self.unsent: dict[UrlHandler, bytearray] = {}
        self.overdue: threading.Event | None = None  # of an upload that outlasted our patience
        self._due: float | None = None  # when all that is unsent goes without being asked for
        self._requests: queue.SimpleQueue[tuple[UrlHandler, threading.Event] | None]
        self._requests = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name="hybridlog-upload", daemon=True)
        self.thread.start()
        atexit.register(_AfterExitFunctions())

    def ask(self, handler: "UrlHandler") -> threading.Event:
        tried = threading.Event()
        self._requests.put((handler, tried))
        return tried

    def schedule(self) -> None:
        """Sees to it that the unsent lines go within the interval, whatever is logged later."""
        with self.lock:
            if self._due is None:
                self._due = _native.monotonic() + _INTERVAL_SECONDS
                self._requests.put(None)  # the thread was waiting without a timer

    def _run(self) -> None:
        _is_in_upload.set(True)
        while True:
            seconds = None if self._due is None else delivery.seconds_until(self._due)
            if seconds == 0:
                self._send_all()
                continue
            with suppress(queue.Empty):
                if request := self._requests.get(timeout=seconds):
                    handler, tried = request
                    handler._send()
                    tried.set()

    def _send_all(self) -> None:
        with self.lock:
            self._due, handlers = None, list(self.unsent)
        for handler in handlers:
            handler._send()
        with self.lock:
            if self._due is not None:  # so that slow uploads do not follow each other at once
                self._due = _native.monotonic() + _INTERVAL_SECONDS


class _AfterExitFunctions:
    """Dies when `atexit` lets go of its functions: the last has run, and threads still do."""

    def __call__(self) -> None:
        pass

    def __del__(self) -> None:
        for handler in delivery.uploaders.members():
            if isinstance(handler, UrlHandler):
                handler.finish()


@functools.cache
def _uploader_of(pid: int) -> _Uploader:
    return _Uploader()


class UrlHandler(logging.Handler):
    """`shown` is the URL as messages may print it."""

    def __init__(self, url: str, shown: str) -> None:
        try:
            self._file = UrlFile(url)
            self._file.append(b"")  # a bad URL must fail now, and not at exit
        except (ImportError, ValueError):
            raise
        except Exception as error:  # a store's client has errors of its own
            raise OSError(f"hybridlog: cannot write the log file {shown}: {error}") from error
        self._shown = shown
        self._uploader = _uploader_of(os.getpid())
        self._is_failing = self._is_finished = False
        super().__init__()
        delivery.uploaders.add(self)

    def _is_uploading(self) -> bool:
        # A forked worker shares the connection, and would overwrite its parent's lines.
        return os.getpid() == self._uploader.pid and not self._is_finished

    def handle(self, record: logging.LogRecord) -> bool:
        # Without the handler's lock: logging.shutdown() holds it while it waits for flush(), and
        # the store's client may log during that upload.
        passed = self.filter(record)
        if passed:
            self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return bool(passed)

    def emit(self, record: logging.LogRecord) -> None:
        if not self._is_uploading():
            if logging.lastResort is not None:
                logging.lastResort.emit(record)
            return
        try:
            line = f"{self.format(record)}\n".encode(errors="backslashreplace")
            with self._uploader.lock:
                lines = self._uploader.unsent.setdefault(self, bytearray())
                lines += line
                has_filled_a_batch = len(lines) % _BATCH_BYTES < len(line)
            # What a store's client logs goes along with other lines, or uploads would never end.
            if not _is_in_upload.get():
                self._uploader.schedule()
            if self._file.is_local:
                self.upload()
            elif has_filled_a_batch:
                self._uploader.ask(self)
        except Exception:
            self.handleError(record)

    def _send(self) -> None:
        """On the uploader's thread."""
        unsent = self._uploader.unsent
        with self._uploader.lock:
            data = bytes(unsent.get(self, b""))
        try:
            if data:
                self._file.append(data)
        except Exception as error:
            if not self._is_failing:
                _tell(f"cannot upload to {self._shown}: {error}. Its lines are kept for now.\n")
            self._is_failing = True
            self._uploader.schedule()
            return
        self._is_failing = False
        with self._uploader.lock:
            if rest := unsent.pop(self, bytearray())[len(data) :]:
                unsent[self] = rest

    def upload(self, timeout: float | None = None) -> bool:
        """Tries to upload the lines so far. False if that failed, or has not ended in time."""
        uploader = self._uploader
        size = len(uploader.unsent.get(self, b""))
        if not size or not self._is_uploading():
            return True
        is_stuck = uploader.overdue is not None and not uploader.overdue.is_set()
        if is_stuck or threading.current_thread() is uploader.thread:
            return False
        tried = uploader.ask(self)
        if timeout is not None:
            return tried.wait(timeout) and not self._is_failing
        if tried.wait(_PATIENCE_SECONDS + (size + self._file.rewritten) / _SLOWEST_BYTES_A_SECOND):
            return not self._is_failing
        uploader.overdue = tried
        return False

    def finish(self, timeout: float | None = None) -> None:
        """The process's last upload. What it leaves, and any later line, goes to stderr."""
        if not self._is_uploading():
            return
        try:
            self.upload(timeout)
        finally:  # Ctrl-C may end the wait
            self._is_finished = True
            with self._uploader.lock:
                lines = self._uploader.unsent.pop(self, None)
            if lines:
                _tell(f"these lines were not uploaded to {self._shown}:\n{lines.decode()}")

    def flush(self) -> None:
        self.upload()

    def close(self) -> None:
        # Later lines are still taken: dictConfig() closes handlers that it leaves on their loggers.
        self.upload()
        super().close()
