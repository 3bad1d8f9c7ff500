"""A process's step and memory over time, in a fixed amount of memory."""

import math
from array import array
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from itertools import filterfalse
from typing import NamedTuple

_MOST_SAMPLES = 128
_WIDTH = 4
_NEARLY_ALL = 0.95
_GROWTH_WORTH_TELLING = 1.25
# The last figures may be that many seconds older than the kill.
_UNSEEN_SECONDS = 5
_LATEST = datetime.max.replace(tzinfo=timezone.utc)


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
        return map(self._sample_at, range(0, len(self._values), _WIDTH))

    def last_step(self) -> float | None:
        return next(filterfalse(math.isnan, reversed(self._values[1::_WIDTH])), None)

    def last_memory(self) -> Sample | None:
        samples = map(self._sample_at, reversed(range(0, len(self._values), _WIDTH)))
        return next((sample for sample in samples if sample.memory), None)

    def grown_from(self) -> Sample | None:
        """An earlier sample with clearly less, from after the start, when every program grows."""
        samples = [sample for sample in self if sample.memory]
        stepped = [sample for sample in samples if sample.step is not None]
        early = stepped[:1] or samples[(len(samples) - 1) // 2 :][:1]
        if early and (samples[-1].memory or 0) > _GROWTH_WORTH_TELLING * (early[0].memory or 0):
            return early[0]
        return None

    def ran_out(self, free: float | None) -> bool:
        """Whether little memory was left, or as little as it had lately taken in a few seconds."""
        samples = [sample for sample in self if sample.memory]
        if not samples or not (limit := samples[-1].limit):
            return False
        last, before = samples[-1], samples[-2:][0]
        seconds = max((last.time - before.time).total_seconds(), 1)
        growth = ((last.memory or 0) - (before.memory or 0)) / seconds * _UNSEEN_SECONDS
        left = limit - (last.memory or 0) if free is None else free
        return left <= min(max(limit * (1 - _NEARLY_ALL), growth), limit / 4)

    def _sample_at(self, start: int) -> Sample:
        seconds, *rest = self._values[start : start + _WIDTH]
        known = (None if math.isnan(value) else value for value in rest)
        # Rounding could take it past the end of the calendar.
        return Sample(self._began + min(timedelta(seconds=seconds), _LATEST - self._began), *known)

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
