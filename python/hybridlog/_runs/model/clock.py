"""Keeps one process's times from running backward: the order of its lines outranks the clock.

A line that is behind is held at the latest time so far, which is enough if the clock catches up.
If the process ends before that, the files are read again with its earlier lines moved back. So its
last times always stay as written, and can be compared with those of the other ranks.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from hybridlog._runs.files.records import Record

_NONE, _TICK = timedelta(0), timedelta(microseconds=1)
_JITTER = timedelta(milliseconds=50)
# An event has its time from before its stacks were taken, while other threads wrote on.
_SLOWEST_EVENT = timedelta(seconds=10)
# Only an event shows that so much time has passed. A Python record may have a mock's time.
_WILD = timedelta(days=1)
_MOST_SETBACKS = 16
_EARLIEST = datetime.min.replace(tzinfo=timezone.utc)
_LATEST = datetime.max.replace(tzinfo=timezone.utc) - _WILD


class Setback(NamedTuple):
    position: int  # of the first line after it
    size: timedelta


class Clock:
    """A line's `position` is a number that grows from line to line of a file."""

    __slots__ = (
        "_earliest",
        "_known",
        "_previous",
        "_reached",
        "_thread",
        "_thread_reached",
        "first",
        "lines",
        "setbacks",
    )

    def __init__(self, first: datetime, position: int, known: Sequence[Setback] = ()) -> None:
        """`known` has the `setbacks` of an earlier reading."""
        self.first = self._earliest = first  # as it was written
        self.lines = [position, position]  # the positions of the first and the last
        self.setbacks: tuple[Setback, ...] = ()  # those that the clock has yet to make up for
        self._known = known
        self._reached = self._previous = self._thread_reached = self.corrected(first, position)
        self._thread: object = None  # of the latest line that is no event

    @property
    def set_back_by(self) -> timedelta:
        """How far the first line was moved."""
        return sum((one.size for one in self._known), _NONE)

    def written_between(self, last_seen: datetime) -> tuple[datetime, datetime]:
        """The span of the times as they stand in the file."""
        return self._earliest, last_seen + min(self.set_back_by, max(_LATEST - last_seen, _NONE))

    def corrected(self, time: datetime, position: int) -> datetime:
        for setback in self._known:
            if position < setback.position:
                time -= min(setback.size, time - _EARLIEST)
        return time

    def take(self, time: datetime, record: Record, position: int) -> datetime:
        """The time to use. Another thread's line that was only written late keeps its own."""
        self.lines[1] = position
        if self._known:
            self._earliest = min(self._earliest, time)
            time = self.corrected(time, position)
        thread, is_event = record.get("thread"), "hybridlog" in record
        if time >= self._reached:
            if is_event or time - self._reached < _WILD:
                self._reached = self._previous = time
                self.setbacks = ()
                if not is_event:  # at a crash, lines that were pending follow the event
                    self._thread, self._thread_reached = thread, time
            return time
        if record.get("unfinished") is True:  # a printed line, which waited in vain for its end
            return time
        back = self._previous - time
        is_behind_itself = thread == self._thread and time < self._thread_reached
        if is_behind_itself or (is_event and back > _SLOWEST_EVENT):
            if back > _JITTER:
                self.setbacks = (*self.setbacks, Setback(position, back))[-_MOST_SETBACKS:]
        elif back > _NONE or not self.setbacks:
            if not is_event and time >= self._thread_reached:
                self._thread, self._thread_reached = thread, time
            return time
        self._earliest, self._previous = min(self._earliest, time), time
        self._reached = min(self._reached, _LATEST) + _TICK
        if not is_event:
            self._thread, self._thread_reached = thread, self._reached
        return self._reached

    def take_last(self, time: datetime) -> None:
        """Takes a time that is known to have been read after the last line."""
        if time >= self._reached:
            self.setbacks = ()
        elif time < self._previous:
            self.setbacks += (Setback(self.lines[1] + 1, self._previous - time + _TICK),)
