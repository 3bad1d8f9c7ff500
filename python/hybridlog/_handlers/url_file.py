"""Appending to a file at an fsspec URL, on stores that can append and on those that cannot."""

import posixpath
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

try:
    import fsspec
except ImportError as error:
    raise ImportError(
        "a log_file that is a URL needs fsspec: install hybridlog's [fsspec] extra"
    ) from error


class _LastingExecutor(ThreadPoolExecutor):
    """Python stops every executor when the main thread ends, before it waits for other threads and
    runs `atexit`. An asyncio client needs one for each request, so this one then works in place."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        with suppress(RuntimeError):
            return super().submit(function, *args, **kwargs)
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _abandon(file: object) -> None:
    """fsspec's files replace the stored one when they are collected, with however little they
    hold. Not discard(), which on some stores deletes it."""
    if isinstance(file, fsspec.spec.AbstractBufferedFile):
        file.closed = True


class UrlFile:
    """For one thread at a time."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connect()
        local = (fsspec.get_filesystem_class("file"), fsspec.get_filesystem_class("memory"))
        self.is_local = isinstance(self._store, local)
        self._can_append: bool | None = None  # unknown until the file holds something
        # All that the file should hold, unless the store can append. A rewrite that fails may
        # leave less there.
        self._copy = b""
        self._can_rename: bool | None = None  # unknown until that has been tried
        self._failed_at: int | None = None  # where the data of an append that raised was to begin
        if loop := getattr(self._store, "loop", None):
            loop.set_default_executor(_LastingExecutor(thread_name_prefix="asyncio"))
        # Other paths are `bucket/key`. They need no folders, and makedirs() would make the bucket.
        self._has_folders = self._path.startswith("/")
        if self._has_folders:
            with suppress(Exception):  # if it matters, the write fails
                self._store.makedirs(posixpath.dirname(self._path), exist_ok=True)

    @property
    def rewritten(self) -> int:
        """How many old bytes each append() sends again."""
        return len(self._copy)

    def _connect(self) -> None:
        # Not the cached instance, whose connection the program may be using during an upload.
        self._store, self._path = fsspec.core.url_to_fs(self._url, skip_instance_cache=True)

    def append(self, data: bytes) -> None:
        """If this raises, the data of the next call must begin with the same bytes."""
        try:
            size = self._size_once_connected()
            if not self._can_append and size > len(self._copy):
                self._copy = self._store.cat_file(self._path)
            end = size if self._can_append else len(self._copy)
            arrived = self._count_arrived(data, end)
            self._failed_at = end - arrived
            if file := self._open_at(size):
                file.write(data[arrived:])
                file.close()
            else:
                self._rewrite(self._copy + data[arrived:])
            self._failed_at = None
        except BaseException as error:
            # A file whose constructor failed, reading the old lines, can be reached no other way.
            for frame, _ in traceback.walk_tb(error.__traceback__):
                _abandon(frame.f_locals.get("self"))
            raise

    def _count_arrived(self, data: bytes, end: int) -> int:
        """How much of `data` the store took in an append that raised, as when an answer is lost."""
        if self._failed_at is None or end <= self._failed_at:
            return 0
        since = (self._copy or self._store.cat_file(self._path))[self._failed_at :]
        return len(since) if data.startswith(since) else 0

    def _rewrite(self, contents: bytes) -> None:
        # An object store replaces a file in one step. Any other empties it first, so a process
        # that was killed just then would lose its whole log.
        has_rename = type(self._store).mv is not fsspec.AbstractFileSystem.mv  # which copies
        may_rename = self._has_folders and has_rename and self._can_rename is not False
        if not (may_rename and self._copy):
            self._store.pipe_file(self._path, contents)
        else:
            staged = f"{self._path}.uploading"
            try:
                self._store.pipe_file(staged, contents)
                self._store.mv(staged, self._path)
                self._can_rename = True
            except Exception:
                if self._can_rename:
                    raise
                with suppress(Exception):
                    self._store.rm(staged)
                self._store.pipe_file(self._path, contents)
                self._can_rename = False
        self._copy = contents

    def _size_once_connected(self) -> int:
        try:
            return self._size()
        except Exception:
            if self._store.async_impl:  # its client connects again by itself
                raise
        self._connect()  # servers hang up on a connection that has been idle for minutes
        return self._size()

    def _size(self) -> int:
        self._store.invalidate_cache()
        # Not exists(), which answers False to any error. Some stores report other errors as a
        # missing file too, so it counts as missing only if a read agrees.
        with suppress(FileNotFoundError):
            return int(self._store.size(self._path))
        with suppress(FileNotFoundError):
            return len(self._store.cat_file(self._path))
        return 0

    def _open_at(self, size: int) -> Any:
        """The file, open at its end, or None if it has to be written anew."""
        if self._can_append is False or not (size or self._can_append):
            return None
        with suppress(NotImplementedError, ValueError):
            file = self._store.open(self._path, "ab")
            if file.tell() == size:  # some stores accept "ab", and start from nothing
                self._can_append, self._copy = True, b""
                return file
            _abandon(file)
        if self._can_append:
            raise OSError("the store did not open the file at its end")
        self._can_append = False
        return None
