"""Draws a process's steps, and tells which times `--step` asks for."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from operator import itemgetter

from hybridlog._runs.text.humanize import shortened
from hybridlog._runs.trace.chrome import Row, Span
from hybridlog._runs.view.query import Selection

# A step, and when it began.
Mark = tuple[int, int]


class Steps:
    """Samples know best when a step began, but may lack the oldest, the last and quick ones."""

    def __init__(self, row: Row, noun: str, selection: Selection, sampled: Sequence[Mark]) -> None:
        self._row, self._noun, self._selection = row, noun, selection
        self._ahead = deque(sampled)
        self._sampled_at: int | None = None  # of the last that has been begun
        self._current: tuple[object, int] | None = None
        self._chosen: list[Span] = []

    def see(self, step: object, time: int) -> None:
        """Takes the step of a record."""
        while self._ahead and self._ahead[0][1] <= time:
            self._begin_sampled()
        if self._sampled_at is None or (time > self._sampled_at and self._is_unsampled(step)):
            self._begin(step, time)

    def finish(self, time: int) -> None:
        while self._ahead:
            self._begin_sampled()
        self._begin(None, max(time, self._sampled_at or time))

    def chosen_parts(self, began: int, ended: int) -> Iterator[Span]:
        if not self._selection.steps:
            yield began, ended
            return
        first, last = (bisect_right(self._chosen, one, key=itemgetter(0)) for one in (began, ended))
        for start, end in self._chosen[max(first - 1, 0) : last]:
            if max(began, start) < min(ended, end) or began == ended <= end:
                yield max(began, start), min(ended, end)

    def _is_unsampled(self, step: object) -> bool:
        if not (self._ahead and self._current):
            return True
        now, then = self._current[0], self._ahead[0][0]
        return isinstance(step, int) and isinstance(now, int) and now < step < then

    def _begin_sampled(self) -> None:
        step, self._sampled_at = self._ahead.popleft()
        self._begin(step, self._sampled_at)

    def _begin(self, step: object, time: int) -> None:
        if self._current:
            if self._current[0] == step:
                return
            self._draw(*self._current, step, time)
        self._current = step, time

    def _draw(self, step: object, began: int, following: object, ended: int) -> None:
        name, skipped = f"{self._noun} {shortened(str(step), 60)}", 0
        if isinstance(step, int) and isinstance(following, int) and following > step + 1:
            name, skipped = f"{name} until {following}", following - step - 1
        if self._selection.steps:
            if not self._selection.takes_step(step, skipped):
                return
            joins = self._chosen and self._chosen[-1][1] >= began
            start, end = self._chosen.pop() if joins else (began, ended)
            self._chosen.append((start, max(end, ended)))
        self._row.draw(name, began, ended, {self._row.kind: step})
