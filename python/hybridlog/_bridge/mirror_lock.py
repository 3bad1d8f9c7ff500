"""The lock that orders the changes which the core is told of."""

from __future__ import annotations

import _thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PATIENCE = 0.5


class MirrorLock:
    """A reentrant lock that cannot deadlock.

    Our code takes no other lock under it. But a finalizer can run anywhere and take any, as that
    of a handler takes `logging`'s, and the thread that has that one may be waiting for this one.
    So it is taken away from a holder that stands still. What that thread then tells the core may
    be stale, so it tells everything again as it leaves.

    `logging`'s own lock would not do: a handler may make a change while dictConfig() holds that
    and waits for the handler.
    """

    tell_again: Callable[[], None]

    def __init__(self) -> None:
        self._entries = 0
        self.take_away()

    def take_away(self) -> None:
        self._lock: Any = _thread.RLock()

    def __enter__(self) -> None:
        entries = self._entries
        while not self._lock.acquire(timeout=_PATIENCE):
            if entries == self._entries:
                self._entries += 1
                self.take_away()
            entries = self._entries
        self._entries += 1

    def __exit__(self, *_: object) -> None:
        if (lock := self._lock)._is_owned():
            lock.release()
        else:
            self.tell_again()


mirror_lock = MirrorLock()
