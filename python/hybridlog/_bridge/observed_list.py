"""Lists that tell of their changes, for `handlers` and `filters`."""

from __future__ import annotations

from hybridlog import _native
from hybridlog._bridge import delivery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class ObservedList(list["Any"]):
    """The class that a plain list is given, so that it stays the object that the program has."""

    __slots__ = ()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (list(self),)  # a copy belongs to nobody


# By a list's id: the names of the loggers that it has concerned, and None for a handler of ours.
# Most have one, and loggers can be many, so that needs no set.
owners: dict[int, str | set[str | None] | None] = {}
# Called after any such list has changed.
listeners: list[Callable[[ObservedList], None]] = []


def owners_of(items: object) -> tuple[str | None, ...]:
    found = owners.get(id(items), set()) if type(items) is ObservedList else set()
    return tuple(found) if isinstance(found, set) else (found,)


def observe(items: object, owner: str | None) -> None:
    if type(items) is list:
        owners[id(items)] = owner
        _native.adopt_list(items)
    elif type(items) is ObservedList:
        known = owners.get(id(items))
        if isinstance(known, set):
            known.add(owner)
        elif known != owner:
            owners[id(items)] = {known, owner}


def _notifying(method: Callable[..., Any]) -> Callable[..., Any]:
    def change(self: ObservedList, *args: Any, **kwargs: Any) -> Any:
        delivery.before_change()
        try:
            return method(self, *args, **kwargs)
        finally:
            for listener in listeners:
                listener(self)

    return change


for _name in (
    *("append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse"),
    *("__setitem__", "__delitem__", "__iadd__", "__imul__"),
):
    setattr(ObservedList, _name, _notifying(getattr(list, _name)))
