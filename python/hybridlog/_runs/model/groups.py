"""What a `collectives` event says: how far a process is in each of its process groups."""

from collections.abc import Hashable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, TypeVar, cast

from hybridlog._runs.files.records import Record, integer
from hybridlog._runs.stacks.collectives import Call
from hybridlog._runs.text.humanize import shortened

DEFAULT_GROUP = "0"
# The others may take inputs whose shapes differ from rank to rank.
_EQUAL_SHAPES = ("all_reduce", "broadcast", "reduce")
_MOST_GROUPS, _MOST_CALLS, _MOST_RUNS = 256, 16, 4096

_Value = TypeVar("_Value", bound=Hashable)


class Made(NamedTuple):
    """A collective in torch's flight recorder."""

    number: int
    call: Call
    thread: str | None  # None for the main thread


class Group(NamedTuple):
    name: str
    size: int
    members: tuple[range, ...] | None
    entered: int
    completed: int | None
    last: tuple[Made, ...]
    is_exact: bool  # `entered` has no sends in it, so the members' can be compared
    may_hide_wait: bool  # it may be waiting for something in the group, such as a send
    is_nccl: bool

    @property
    def key(self) -> Hashable:
        """Equal on all its members."""
        return self.name, self.members


class Blocked(NamedTuple):
    """A thread that is inside a call of `torch.distributed`."""

    thread: str | None
    group: str | None
    peer: int | None


class Counts(NamedTuple):
    time: datetime
    groups: tuple[Group, ...]
    blocked: tuple[Blocked, ...]

    @property
    def entered(self) -> dict[str, int]:
        return {group.name: group.entered for group in self.groups}


def read_counts(time: datetime, event: Record) -> Counts:
    groups = [
        one
        for one in _objects(event, "groups")[:_MOST_GROUPS]
        if _number(one, "entered") is not None
    ]
    blocked = (
        Blocked(_text(one, "thread"), _text(one, "group"), _number(one, "peer"))
        for one in _objects(event, "calls")[:_MOST_CALLS]
    )
    return Counts(time, _groups(_Listed(groups)), _shared(tuple(blocked)))


class _Listed(tuple[Record, ...]):
    """JSON objects as the key of a cache."""

    def __hash__(self) -> int:
        return len(self)


@lru_cache(maxsize=1)  # a stall that lasts is recorded again and again
def _groups(listed: _Listed) -> tuple[Group, ...]:
    return tuple(map(_group, listed))


def _group(group: Record) -> Group:
    last = tuple(
        Made(integer(one, "number"), _call(one), _text(one, "thread"))
        for one in _objects(group, "last")[-_MOST_CALLS:]
    )
    members = _members(group.get("members"))
    # In version 2, gloo's count includes sends. Its flight recorder's numbers never do.
    entered = last[-1].number if last and members is None else integer(group, "entered")
    name, size, completed = (
        _text(group, "group") or "",
        integer(group, "size"),
        _number(group, "completed"),
    )
    is_exact = members is not None and (
        bool(last) or completed is not None or group.get("backend") != "gloo"
    )
    if members is None:  # version 2 does not say what has finished, and NCCL's sends leave no trace
        may_hide_wait = not last or entered != integer(group, "entered")
    else:
        may_hide_wait = completed != entered or group.get("uncounted") is True
    is_nccl = group.get("backend") == "nccl"
    return _shared(
        Group(
            name, size, members, entered, completed, _shared(last), is_exact, may_hide_wait, is_nccl
        )
    )


def _members(runs: object) -> tuple[range, ...] | None:
    if not isinstance(runs, list) or not 0 < len(runs) <= _MOST_RUNS:
        return None
    for run in runs:
        is_whole = isinstance(run, list) and len(run) == 3 and all(type(n) is int for n in run)
        if not is_whole or min(run) < 0 or run[2] == 0:
            return None
    return _shared(tuple(range(first, last + 1, step) for first, last, step in runs))


def _call(call: Record) -> Call:
    name, shapes = shortened(str(call.get("name")), 40), call.get("shapes")
    if name not in _EQUAL_SHAPES or not isinstance(shapes, list) or not shapes:
        return Call(name)
    return Call(name, shortened(", ".join(map(str, shapes)), 80))


def _objects(holder: Record, key: str) -> list[Record]:
    listed = holder.get(key)
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def _text(holder: Record, key: str) -> str | None:
    return None if holder.get(key) is None else shortened(str(holder[key]), 80)


def _number(holder: Record, key: str) -> int | None:
    number = integer(holder, key, -1)
    return number if number >= 0 else None


def _shared(value: _Value) -> _Value:
    """The members of a group record the same, so one copy serves them all."""
    return cast("_Value", _first_seen(value))


@lru_cache(maxsize=4096, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value
