"""Counts the collectives of each process group, as progress and for the samples.

This runs on our thread for the whole of a job. A list or an iterator that it made could start a
collection of garbage, and the program's `__del__` methods would run here. So it makes none until
the groups change.
"""

import sys
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hybridlog import _native
from hybridlog._bridge import context
from hybridlog._evidence import collectives
from hybridlog._evidence.distributed_calls import C10D


class _Counter:
    """Of one backend. It lets go of that as soon as the program lets go of the group."""

    def __init__(self, group: Any, read: Callable[[], int], seen: int) -> None:
        self.group = weakref.ref(group, self._release)
        self.number, self.read, self.seen = _number_of(group), read, seen

    def _release(self, _: object) -> None:
        self.read = int


_groups: list[weakref.ref[Any]] = []
_counters: list[_Counter] = []  # those with one number are side by side


def count() -> int:
    """Also tells the sampler which groups have been used since the last call."""
    total, at, noted = 0, 0, -1
    try:
        if _have_groups_changed():
            _find_groups()
        counters = _counters
        while at < len(counters):
            counter, at = counters[at], at + 1
            before, counter.seen = counter.seen, counter.read()
            total += counter.seen
            if counter.seen > before and counter.number != noted:
                _native.note_group_in_use(noted := counter.number)
    except Exception:  # all that torch has for this is private
        pass
    return total


def _have_groups_changed() -> bool:
    known, present, at = _groups, sys.modules[C10D]._world.pg_map, 0
    while at < len(known) and known[at]() in present:
        at += 1
    return not at == len(known) == len(present)


def _find_groups() -> None:
    global _groups, _counters
    with suppress(Exception):
        groups = list(map(weakref.ref, sys.modules[C10D]._world.pg_map))
        seen = {one.read: one.seen for one in _counters}
        counters = [
            _Counter(one.group, one.read_sequence, seen.get(one.read_sequence, 0))
            for one in collectives.backends()
        ]
        _groups, _counters = groups, sorted(counters, key=lambda one: one.number)


def _number_of(group: Any) -> int:
    """Equal for groups with the same members."""
    c10d = sys.modules[C10D]
    identity: list[object] = sorted(c10d.get_process_group_ranks(group))
    if context.rank_info().world_size != c10d.get_world_size():  # one world of several
        store = c10d._get_default_store()
        while hasattr(store, "underlying_store"):
            store = store.underlying_store
        identity += (getattr(store, name, None) for name in ("host", "port", "path"))
    return zlib.crc32(repr(identity).encode())
