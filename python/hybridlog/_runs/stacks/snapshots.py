"""Reads the stacks in `signal` and `stall` events, and groups the ranks that are in one place."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from hybridlog._runs.files.records import Record, integer
from hybridlog._runs.stacks.frames import Frame, is_users, user_frame
from hybridlog._runs.stacks.libraries import Library
from hybridlog._runs.stacks.owners import Owner, owner_of_library
from hybridlog._runs.stacks.symbols import Address, Symbols
from hybridlog._runs.text.notes import Notes

_FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
_MOST_THREADS, _MOST_FRAMES, _MOST_HANDLED, _LONGEST_TEXT = 64, 256, 8, 4096
_MOST_REMEMBERED = 50_000

_Value = TypeVar("_Value", bound=Hashable)
_Place = tuple[tuple[Frame, ...], Hashable]  # Python's frames, and what counts of the native ones


class Handled(NamedTuple):
    """An exception that a thread is handling."""

    type: str
    text: str
    frames: tuple[Frame, ...]


class Thread(NamedTuple):
    """Its frames are innermost first, and the exceptions that it handles newest first."""

    name: str
    is_main: bool
    is_signalled: bool
    python: tuple[Frame, ...]
    handling: tuple[Handled, ...] = ()
    native: tuple[Address, ...] = ()
    has_crashed: bool = False


class Snapshot(NamedTuple):
    threads: tuple[Thread, ...]
    focus: Thread  # the one that crashed; or else the main thread

    def with_texts_of(self, other: "Snapshot | None") -> "Snapshot":
        """Only the status file's copy of a stall has the texts of the exceptions being handled."""
        handled = (one for thread in (other.threads if other else ()) for one in thread.handling)
        texts = {one._replace(text=""): one for one in handled if one.text}

        def filled(thread: Thread) -> Thread:
            return thread._replace(handling=tuple(texts.get(one, one) for one in thread.handling))

        return Snapshot(tuple(map(filled, self.threads)), filled(self.focus)) if texts else self


class Group(NamedTuple):
    ranks: list[int]
    frames: tuple[Frame, ...]


class Stacks:
    """Keeps one copy of what many ranks have in common. An event may hold any JSON."""

    def __init__(self, notes: Notes | None = None) -> None:
        self._notes = notes or Notes()
        self._symbols = Symbols(self._notes)
        self._shared: dict[tuple[type, Hashable], Any] = {}
        self._python_stacks: dict[Hashable, tuple[Frame, ...]] = {}
        self._native_stacks: dict[Hashable, tuple[Address, ...]] = {}

    def read(self, event: Record) -> Snapshot | None:
        """None if the event has no stacks."""
        if len(self._shared) > _MOST_REMEMBERED:
            for table in (self._shared, self._python_stacks, self._native_stacks):
                table.clear()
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

    def frames(self, thread: Thread) -> tuple[Frame, ...]:
        """Native frames, then Python's, innermost first."""
        return (*self._resolved(thread.native), *thread.python)

    def where(self, thread: Thread) -> Frame | None:
        """As `user_frame(frames(thread))`, but it reads none of torch's large libraries."""
        return user_frame((*self._resolved(_outside_platform(thread.native)), *thread.python))

    def group(self, threads: Mapping[int, Thread]) -> list[Group]:
        """The ranks that are in one place, the smallest group first."""
        alike = defaultdict(list)
        for rank, thread in threads.items():
            if thread.python or thread.native:
                alike[thread.python, thread.native, thread.has_crashed].append(rank)
        ranks_at: dict[_Place, list[int]] = defaultdict(list)
        natives_at: dict[_Place, list[list[Frame]]] = defaultdict(list)
        for (python, native, has_crashed), ranks in alike.items():
            place = (python, self._native_place(native, has_crashed))
            ranks_at[place] += ranks
            natives_at[place] += [self._resolved(native)] if native else []
        groups = [
            Group(sorted(ranks), (*_in_common(natives_at[place]), *place[0]))
            for place, ranks in ranks_at.items()
        ]
        return sorted(groups, key=lambda group: (len(group.ranks), group.ranks))

    def _resolved(self, native: Sequence[Address]) -> list[Frame]:
        return [frame for frames in self._symbols.frames(native) for frame in frames]

    def _native_place(self, native: Sequence[Address], has_crashed: bool) -> Hashable:
        """What must be equal in two native stacks for their threads to be in one place."""
        if has_crashed:
            return tuple(self._resolved(native))
        own = _outside_platform(native)
        calls = self._symbols.frames(own)
        if own and own[0] == native[0]:
            # It is running there, and not waiting in a call, so its line is a matter of chance.
            calls[0] = (calls[0][-1]._replace(line=None),)
        return tuple(frame[:4] for frames in calls for frame in frames if is_users(frame))

    def _thread(
        self, thread: Record, libraries: tuple[Library | None, ...], is_fault: bool
    ) -> Thread:
        handling = tuple(
            Handled(self._text(one.get("type")), self._text(one.get("text")), self._python(one))
            for one in self._objects(thread.get("handling"))[:_MOST_HANDLED]
        )
        is_signalled = thread.get("signalled") is True
        return Thread(
            self._text(thread.get("name")),
            thread.get("main") is True,
            is_signalled,
            self._python(thread),
            handling,
            self._native(thread, libraries),
            is_fault and is_signalled,
        )

    def _python(self, holder: Record) -> tuple[Frame, ...]:
        listed = self._list(holder.get("python"))[:_MOST_FRAMES]
        with suppress(TypeError, KeyError):
            return self._python_stacks[tuple(map(tuple, listed))]
        frames = self._one(
            tuple(
                self._one(Frame(self._text(file) or None, _count(line), self._text(name) or None))
                for file, line, name in self._rows(listed, 3)
            )
        )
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
        self._symbols.expect(native)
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

    def _list(self, value: object) -> list[Any]:
        if isinstance(value, list):
            return value
        if value is not None:
            self._note_damage()
        return []

    def _objects(self, value: object) -> list[Record]:
        listed = self._list(value)
        objects = [one for one in listed if isinstance(one, dict)]
        if len(objects) < len(listed):
            self._note_damage()
        return objects

    def _rows(self, listed: list[Any], width: int) -> list[list[Any]]:
        rows = [row[:width] for row in listed if isinstance(row, list) and len(row) >= width]
        if len(rows) < len(listed):
            self._note_damage()
        return rows

    def _note_damage(self) -> None:
        self._notes.add("skipped the parts of a stack that are not as hybridlog writes them")


def _count(value: object) -> int | None:
    number = integer({"value": value}, "value", -1)
    return number if 0 <= number < 2**64 else None


def _outside_platform(native: Iterable[Address]) -> list[Address]:
    return [at for at in native if at[0] and owner_of_library(at[0].path) != Owner.PLATFORM]


def _in_common(stacks: Sequence[Sequence[Frame]]) -> list[Frame]:
    """The outer frames that all have, with no line or offset that is not true of all."""
    common = []
    for frames in zip(*map(reversed, stacks), strict=False):
        shared = Frame._make(
            values[0] if len(set(values)) == 1 else None for values in zip(*frames, strict=True)
        )
        is_one_function = len({(frame.library, frame.function) for frame in frames}) == 1
        if not is_one_function or not shared.is_native:
            break
        common.append(shared)
    return common[::-1]
