"""Reads the stacks in `signal` and `stall` events."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from hybridlog._runs.files.records import Record, integer
from hybridlog._runs.stacks.errors import Error, error_of
from hybridlog._runs.stacks.frames import Address, Frame, Library
from hybridlog._runs.text.notes import Notes

_FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
_MOST_THREADS, _MOST_FRAMES, _MOST_HANDLED, _LONGEST_TEXT = 64, 256, 8, 4096
_MOST_REMEMBERED = 50_000

_Value = TypeVar("_Value", bound=Hashable)


class Thread(NamedTuple):
    """Its frames are innermost first, and the exceptions that it handles oldest first."""

    python: tuple[Frame, ...]
    native: tuple[Address, ...] = ()
    handling: tuple[Error, ...] = ()
    name: str = ""
    is_main: bool = True
    is_signalled: bool = False
    has_crashed: bool = False
    is_task: bool = False  # a coroutine of asyncio


class Snapshot(NamedTuple):
    threads: tuple[Thread, ...]
    focus: Thread  # the one that crashed; or else the main thread

    @property
    def main(self) -> Thread | None:
        return next((thread for thread in self.threads if thread.is_main), None)

    def with_texts_of(self, other: "Snapshot | None") -> "Snapshot":
        """Only the status file's copy of a stall has the texts of the exceptions being handled."""
        handled = (one for thread in (other.threads if other else ()) for one in thread.handling)
        texts = {(one.type, "", one.frames): one for one in handled if one.text}

        def filled(thread: Thread) -> Thread:
            handling = (texts.get(one[:3], one) for one in thread.handling)
            return thread._replace(handling=tuple(handling))

        return Snapshot(tuple(map(filled, self.threads)), filled(self.focus)) if texts else self


class SnapshotReader:
    """Keeps one copy of what many ranks have in common. An event may hold any JSON."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._shared: dict[tuple[type, Hashable], Any] = {}
        self._python_stacks: dict[Hashable, tuple[Frame, ...]] = {}
        self._native_stacks: dict[Hashable, tuple[Address, ...]] = {}
        self._last: tuple[object, Snapshot | None] = (None, None)

    def read(self, event: Record) -> Snapshot | None:
        """None if the event has no stacks."""
        keys = event.get("threads"), event.get("libraries"), event.get("signal")
        with suppress(RecursionError):
            if keys == self._last[0]:  # a stall that lasts is recorded again and again
                return self._last[1]
        self._last = keys, self._snapshot(event)
        return self._last[1]

    def _bound_memory(self) -> None:
        if len(self._shared) > _MOST_REMEMBERED:
            for table in (self._shared, self._python_stacks, self._native_stacks):
                table.clear()

    def _snapshot(self, event: Record) -> Snapshot | None:
        self._bound_memory()
        listed = self._objects(event.get("threads"))
        if not listed:
            return None
        if len(listed) > _MOST_THREADS:
            listed.sort(key=lambda thread: not (thread.get("main") or thread.get("signalled")))
        libraries = tuple(map(self._library, self._list(event.get("libraries"))))
        is_fault = event.get("signal") in _FAULTS
        threads = tuple(self._thread(one, libraries, is_fault) for one in listed[:_MOST_THREADS])
        focus = max(threads, key=lambda one: (one.has_crashed, one.is_main, one.is_signalled))
        return Snapshot(threads, focus)

    def read_thread(self, keys: Record) -> Thread:
        """From an object that has its `libraries` beside its frames."""
        self._bound_memory()
        libraries = tuple(map(self._library, self._list(keys.get("libraries"))))
        return Thread(self._python(keys), self._native(keys, libraries))

    def read_tasks(self, event: Record) -> tuple[Thread, ...]:
        return tuple(
            Thread(self._python(one), name=self._text(one.get("name")), is_main=False, is_task=True)
            for one in self._objects(event.get("tasks"))[:_MOST_THREADS]
        )

    def _thread(
        self, thread: Record, libraries: tuple[Library | None, ...], is_fault: bool
    ) -> Thread:
        handling = tuple(
            error_of(self._text(one.get("type")), self._text(one.get("text")), self._python(one))
            for one in reversed(self._objects(thread.get("handling"))[:_MOST_HANDLED])
        )
        is_signalled = thread.get("signalled") is True
        return Thread(
            self._python(thread),
            self._native(thread, libraries),
            handling,
            self._text(thread.get("name")),
            thread.get("main") is True,
            is_signalled,
            is_fault and is_signalled,
        )

    def _python(self, holder: Record) -> tuple[Frame, ...]:
        listed = self._list(holder.get("python"))[:_MOST_FRAMES]
        with suppress(TypeError, KeyError):
            return self._python_stacks[tuple(map(tuple, listed))]
        made = (
            Frame(self._text(file) or None, _count(line), self._text(name) or None)
            for file, line, name in self._rows(listed, 3)
        )
        frames = self._one(tuple(map(self._one, made)))
        self._python_stacks[tuple(self._one(frame[:3]) for frame in frames)] = frames
        return frames

    def _native(self, thread: Record, libraries: tuple[Library | None, ...]) -> tuple[Address, ...]:
        listed = self._list(thread.get("native"))[:_MOST_FRAMES]
        if not listed:
            return ()
        with suppress(TypeError, KeyError):
            return self._native_stacks[libraries, tuple(map(tuple, listed))]
        rows = [(_count(index), _count(offset)) for index, offset in self._rows(listed, 2)]
        by_index: dict[int | None, Library | None] = dict(enumerate(libraries))
        native = tuple(self._one((by_index.get(i), at)) for i, at in rows if at is not None)
        self._native_stacks[libraries, tuple(map(self._one, rows))] = native
        return native

    def _library(self, library: object) -> Library | None:
        if not isinstance(library, dict) or not (path := self._text(library.get("path"))):
            return None
        if build_id := self._text(library.get("build_id")):
            return self._one(Library(path, build_id, None, None))  # each host has its own times
        size, modified = _count(library.get("size")), _count(library.get("modified"))
        return self._one(Library(path, None, size, modified))

    def _one(self, value: _Value) -> _Value:
        shared: _Value = self._shared.setdefault((type(value), value), value)
        return shared

    def _text(self, value: object) -> str:
        return self._one(value[:_LONGEST_TEXT]) if isinstance(value, str) else ""

    def _list(self, value: object, is_whole: Callable[[Any], bool] | None = None) -> list[Any]:
        """With `is_whole`, only the items of which that holds."""
        listed = value if isinstance(value, list) else []
        kept = list(filter(is_whole, listed)) if is_whole else listed
        if len(kept) < len(listed) or not isinstance(value, list | None):
            self._notes.add("skipped the parts of a stack that are not as hybridlog writes them")
        return kept

    def _objects(self, value: object) -> list[Record]:
        return self._list(value, lambda one: isinstance(one, dict))

    def _rows(self, listed: list[Any], width: int) -> list[list[Any]]:
        rows = self._list(listed, lambda row: isinstance(row, list) and len(row) >= width)
        return [row[:width] for row in rows]


def _count(value: object) -> int | None:
    number = integer({"value": value}, "value", -1)
    return number if 0 <= number < 2**64 else None
