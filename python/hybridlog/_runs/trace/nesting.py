"""Makes one thread's timed scopes nest, in bounded memory.

A scope's start is its record's time less its length, and those are from two readings of two clocks.
So a scope may seem to begin just after the first one inside it, which Perfetto takes for an error.
"""

from collections import deque

_MOST_MOVED = 1000  # microseconds
_MOST_REMEMBERED = 1024


class Nesting:
    """Takes the scopes of one track in the order of their ends."""

    def __init__(self) -> None:
        self._outermost: deque[tuple[int, int]] = deque()

    def fit(self, began: int, ended: int) -> int | None:
        """A start at which the scope nests, or None if it needs another track."""
        spans = self._outermost
        if spans and ended < spans[-1][1]:
            return None
        for start, end in reversed(spans):
            if start < began < end:
                nearest = start if began - start <= end - began else end
                if abs(nearest - began) > _MOST_MOVED:
                    return None
                began = nearest
            if start <= began:
                break
        while spans and spans[-1][0] >= began:
            spans.pop()
        spans.append((began, ended))
        if len(spans) > _MOST_REMEMBERED:  # the two oldest then count as one
            spans[0] = spans.popleft()[0], spans[0][1]
        return began
