"""What every record of either language is tagged with: the rank, the context and the process."""

from __future__ import annotations

import logging
import operator
import os
import sys
from collections import namedtuple

from hybridlog import _native
from hybridlog._bridge.delivery import before_change, lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NamedTuple

    class RankInfo(NamedTuple):
        rank: int
        local_rank: int
        world_size: int

else:
    RankInfo = namedtuple("RankInfo", ["rank", "local_rank", "world_size"])

_ALONE = RankInfo(0, 0, 1)

# Where the rank comes from, the strongest first. "kept" is a worker's inheritance, or the rank in a
# process group that has ended.
_sources: dict[str, RankInfo | None] = dict.fromkeys(("set_rank", "group", "kept", "launcher"))
_holder: int | None = None  # the process that is this rank, and not merely a worker of it
_parent: RankInfo | None = None  # in a worker, that of the process that started it
_context: dict[str, object] = {}
tags_records = False  # Python's own, too
_problems_seen: set[str] = set()

# Called, under the lock, after the rank or its holder has changed.
listeners: list[Callable[[], None]] = []


def rank_info() -> RankInfo:
    return next(filter(None, _sources.values()), _ALONE)


def in_job() -> bool:
    return any(_sources.values())


def in_group() -> bool:
    return _sources["group"] is not None


def holds_rank() -> bool:
    return _holder == os.getpid()


def context() -> dict[str, object]:
    return dict(_context)


def tag_records() -> None:
    """For when the program asks for anything that involves the rank. The import alone does not."""
    global tags_records
    tags_records = True
    _native.tag_python_records()


def format_defaults(record: logging.LogRecord) -> dict[str, object]:
    """What any format may name. `_rank` is the true rank, even if a field has that name."""
    own = rank_info()
    is_foreign = getattr(record, "process", None) not in (None, os.getpid())
    rank = getattr(record, "rank", own.rank) if is_foreign else own.rank
    return {**own._asdict(), "_rank": rank}


def _push_context() -> None:
    _native.set_context(rank_info().rank, {**rank_info()._asdict(), **_context})


def _move(*, claim: bool, **sources: RankInfo | None) -> None:
    global _holder
    before_change()
    with lock():
        _sources.update(sources)
        if claim:
            _holder = os.getpid()
        _push_context()
        for listener in tuple(listeners):
            listener()


def push_process(name: str | None = None) -> None:
    if name is None:
        # Not get(), which on 3.13t takes a lock that a forked child may have inherited.
        is_imported = "multiprocessing.process" in sys.modules
        processes = sys.modules["multiprocessing.process"] if is_imported else None
        name = getattr(getattr(processes, "_current_process", None), "name", "MainProcess")
    started = vars(logging)["_startTime"]  # in nanoseconds from CPython 3.13 on
    _native.set_process(str(name), started / 1e9 if isinstance(started, int) else started)


def read_environment() -> list[tuple[str, int]]:
    """Takes in the launcher's variables, warns of bad values once, and returns HYBRIDLOG_LEVEL."""
    levels, found, problems, *_ = _native.environment()
    launcher = RankInfo(*found[:3]) if found else None
    if launcher != _sources["launcher"]:
        _move(claim=found is None or found[3], launcher=launcher, kept=None)
    for problem in problems:
        if problem not in _problems_seen:
            _problems_seen.add(problem)
            logging.getLogger("hybridlog").warning("%s", problem)
    return levels


def begin(*, is_worker: bool) -> None:
    found = _native.environment()[1]
    is_certain = found is None or found[3]
    _move(claim=is_certain and not is_worker, launcher=RankInfo(*found[:3]) if found else None)


def inherit(parent: RankInfo | None, fields: dict[str, object]) -> None:
    global _parent
    with lock():
        _parent = parent or _ALONE
        _context.update({**fields, **_context})
        # Whatever a spawned worker's main module has set on import is its own.
        if holds_rank():
            _push_context()
        else:
            _move(claim=False, set_rank=None, group=None, kept=parent)


def _local_rank_in_group(rank: int, world_size: int) -> int:
    launcher = _sources["launcher"]
    has_its_own = launcher != _parent and "LOCAL_RANK" in os.environ
    if _parent is None or has_its_own:
        return launcher.local_rank if launcher and launcher.world_size > 1 else rank
    if (rank, world_size) == (_parent.rank, _parent.world_size):  # it stands in for its parent
        return _parent.local_rank
    # mp.spawn gives no local rank. It mostly runs on one machine, or once on each of a job's.
    each, rest = divmod(world_size, _parent.world_size)
    return rank % each if each > 1 and rest == 0 else rank


def join_group(rank: int, world_size: int) -> None:
    read_environment()
    _move(claim=True, group=RankInfo(rank, _local_rank_in_group(rank, world_size), world_size))


def leave_group() -> None:
    if _sources["group"] is not None:
        _move(claim=False, group=None, kept=_sources["group"])


def get_rank() -> int:
    """The rank that records are tagged with: `set_rank`'s, else the default process group's, else
    the launcher's, else 0."""
    if _sources["set_rank"] is None and _sources["group"] is None:
        read_environment()
    return rank_info().rank


def _count(name: str, value: int, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number < 2**31:
        raise ValueError(f"{name} must be from {least} to {2**31 - 1}, not {number}")
    return number


def set_rank(rank: int, world_size: int | None = None, local_rank: int | None = None) -> None:
    """Tags later records with this rank, whatever the process group and the launcher say.

    What is left out stays as it was, except that the world grows to hold `rank`.
    """
    rank = _count("rank", rank, 0)
    now = rank_info()
    if world_size is None:
        world_size = max(now.world_size, rank + 1)
    local_rank = now.local_rank if local_rank is None else _count("local_rank", local_rank, 0)
    _move(
        claim=True, set_rank=RankInfo(rank, local_rank, _count("world_size", world_size, rank + 1))
    )
    tag_records()


def set_context(**fields: object) -> None:
    """Adds fields, such as `step=41`, to every later record of this process. None removes one."""
    for key in fields:
        if key in RankInfo._fields:
            raise ValueError(f"{key!r} is reserved: set it with hybridlog.set_rank()")
        if key in _native.RECORD_ATTRIBUTES or hasattr(logging.LogRecord, key):
            raise ValueError(f"{key!r} is reserved: it is an attribute of every LogRecord")
    tag_records()
    with lock():
        for key, value in fields.items():
            if value is None:
                _context.pop(key, None)
            else:
                _context[key] = value
        _push_context()
