"""A process's step and memory over time, in a fixed amount of memory."""

import math
from array import array
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

_MOST_SAMPLES = 128
_WIDTH = 4


class Sample(NamedTuple):
    time: datetime
    step: float | None
    memory: float | None  # in bytes; only `progress` events have it and the limit
    limit: float | None


class Series:
    """Samples in time order, ever further apart as the process goes on. The newest is kept."""

    def __init__(self, began: datetime) -> None:
        self._began = began
        self._values = array("d")
        self._gap = 0.0

    def add(
        self, time: datetime, step: object, memory: object = None, limit: object = None
    ) -> None:
        values, seconds = self._values, (time - self._began).total_seconds()
        sample = [seconds, _number(step), _number(memory), _number(limit)]
        if values and seconds < values[-_WIDTH]:
            return
        if len(values) > _WIDTH and values[-_WIDTH] - values[-2 * _WIDTH] < self._gap:
            if math.isnan(sample[2]):  # records are many, and must not push the memory out
                sample[2:] = values[-2:]
            del values[-_WIDTH:]
        values.extend(sample)
        if len(values) > _MOST_SAMPLES * _WIDTH:
            self._thin()

    def __iter__(self) -> Iterator[Sample]:
        longest = datetime.max.replace(tzinfo=timezone.utc) - self._began
        for start in range(0, len(self._values), _WIDTH):
            seconds, *rest = self._values[start : start + _WIDTH]
            known = (None if math.isnan(value) else value for value in rest)
            # Rounding could take it past the end of the calendar.
            yield Sample(self._began + min(timedelta(seconds=seconds), longest), *known)

    def _thin(self) -> None:
        values = self._values
        self._gap = max(2 * (values[-_WIDTH] - values[0]) / _MOST_SAMPLES, 1e-6)
        self._values = values[:_WIDTH]
        for start in range(_WIDTH, len(values), _WIDTH):
            if values[start] - self._values[-_WIDTH] >= self._gap or start + _WIDTH == len(values):
                self._values += values[start : start + _WIDTH]
            elif math.isnan(self._values[-2]):
                self._values[-2:] = values[start + 2 : start + _WIDTH]


def _number(value: object) -> float:
    return value if isinstance(value, int | float) and abs(value) < 2**64 else math.nan
