"""Draws a process's records on the tracks of its threads, and its timed scopes as spans."""

import re
from functools import lru_cache, partial

from hybridlog._runs.files.records import Record, event_of
from hybridlog._runs.stream.record_text import field_names
from hybridlog._runs.text.humanize import shortened
from hybridlog._runs.trace.chrome import TraceProcess, Track
from hybridlog._runs.trace.nesting import Nesting

_TOOK = re.compile(r" took [\d.]+ (ns|µs|ms|s)\Z")
_DETAILS = ("level", "logger", "file", "line", "function", "exception", "stack")
_LONGEST_NAME = 200
_LONGEST_SCOPE = 1e9  # seconds
_MOST_THREADS, _MOST_TRACKS_A_THREAD = 256, 16


class Threads:
    def __init__(self, process: TraceProcess) -> None:
        # A program may start a thread for each request.
        self._thread = lru_cache(_MOST_THREADS)(partial(_Thread, process))

    def draw(self, record: Record, time: int) -> None:
        thread = self._thread(str(record.get("thread")), str(record.get("thread_name") or "thread"))
        details = {key: record[key] for key in _DETAILS if key in record}
        details |= {key: record[key] for key in field_names(record)}
        message, seconds = record["message"], record.get("seconds")
        if isinstance(seconds, int | float) and 0 <= seconds < _LONGEST_SCOPE:
            took = _TOOK.search(message)
            if took and (place := thread.fit(time - round(seconds * 1e6), time)):
                track, began = place
                details["message"] = message
                name = shortened(message[: took.start()], _LONGEST_NAME)
                track.span("scope", name, began, time, details)
                return
        if (name := shortened(message, _LONGEST_NAME)) != message:
            details["message"] = message
        thread.track.instant("event" if event_of(record) else "record", name, time, details)


class _Thread:
    def __init__(self, process: TraceProcess, _identity: str, name: str) -> None:
        self._process, self._name = process, shortened(name, _LONGEST_NAME)
        self.track = Track(process, self._name)
        self._tracks = [(self.track, Nesting())]

    def fit(self, began: int, ended: int) -> tuple[Track, int] | None:
        """Scopes overlap if the clock was set back, or if they are in coroutines."""
        for number in range(_MOST_TRACKS_A_THREAD):
            if number == len(self._tracks):
                self._tracks.append((Track(self._process, f"{self._name}, more"), Nesting()))
            track, nesting = self._tracks[number]
            if (start := nesting.fit(began, ended)) is not None:
                return track, start
        return None
