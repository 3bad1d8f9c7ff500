"""Tells a field that is named `rank`, `local_rank` or `world_size` from the process's own value.

In a line, such a field takes the place of that value. An event has no such field, so it has the
process's own, and so does the name of a rank's file.
"""

from collections import defaultdict
from contextlib import suppress
from itertools import filterfalse
from operator import eq, itemgetter
from pathlib import Path

from hybridlog._runs.files.fast_json import DecodeError, decode
from hybridlog._runs.files.lines import START, LineReader, Position
from hybridlog._runs.files.records import SHADOWED, Batch, Record, event_of, integer, writer_of
from hybridlog._runs.text.notes import Notes

_KEYS = ("rank", "local_rank", "world_size")
_EVENT = b'"hybridlog":'
_MOST_KEPT, _MOST_OF_A_WRITER = 20_000, 64  # a long job starts millions of workers

_Values = tuple[int, ...]


def _values_in(record: Record) -> _Values:
    return tuple(integer(record, key, -1) for key in _KEYS)


def _mark(record: Record, own: dict[str, int]) -> bool:
    shadowed = {
        key: value
        for key, value in own.items()
        if record.get(key) is not None and integer(record, key, -1) != value
    }
    if shadowed:
        record[SHADOWED] = shadowed
    return bool(shadowed)


class RankFields:
    """For one file. `rank` is from its name."""

    def __init__(self, rank: int | None) -> None:
        self._rank = rank
        # Without a name, processes of several ranks may share the file.
        self._key_of = itemgetter(*_KEYS, *(("host", "pid") if rank is None else ()))
        self._trusted: set[object] = set()  # the values that are known to be no fields
        self._stated: dict[object, set[_Values]] = defaultdict(set)
        self._searched_to: Position | None = START  # None at the end

    def mark(self, batch: Batch, events: Path | None) -> None:
        """Adds the key SHADOWED to each record with such a field. `events` has the events."""
        with suppress(KeyError, TypeError):
            if self._trusted.issuperset(map(self._key_of, batch.records)):
                return
        for record in filter(event_of, batch.records):
            self._learn(record)
        for record in filterfalse(self._is_trusted, batch.records):
            if events is not None and self._searched_to is not None:
                self._search(events, self._searched_to, record)
            if not _mark(record, self._own_values(record)):
                self.trust(record)

    def trust(self, record: Record) -> None:
        if len(self._trusted) < _MOST_KEPT:
            with suppress(KeyError, TypeError):
                self._trusted.add(self._key_of(record))

    def _writer_of(self, record: Record) -> object:
        return writer_of(record) if self._rank is None else None

    def _is_trusted(self, record: Record) -> bool:
        try:
            return self._key_of(record) in self._trusted
        except KeyError:  # another program's line
            return True
        except TypeError:
            return False

    def _learn(self, event: Record) -> None:
        self.trust(event)
        if len(self._stated) < _MOST_KEPT:
            stated = self._stated[self._writer_of(event)]
            if len(stated) < _MOST_OF_A_WRITER:
                stated.add(_values_in(event))

    def _search(self, path: Path, start: Position, wanted: Record) -> None:
        """Until an event bears `wanted` out. It may lie far from the part that is being read."""
        self._searched_to = None
        reader = LineReader(path, Notes(), start=start)
        # So many lines in so few bytes are no records, and their reader will refuse the file.
        while 0 < len(lines := reader.read(1 << 16)) < 1 << 14:
            for line in (line for line in lines if _EVENT in line):
                with suppress(DecodeError, ValueError, RecursionError):
                    if isinstance(record := decode(line), dict) and event_of(record):
                        self._learn(record)
            if self._is_trusted(wanted):
                self._searched_to = reader.position
                return

    def _own_values(self, record: Record) -> dict[str, int]:
        """Of the values that its writer has had, those that are most like the record's."""
        own = {} if self._rank is None else {"rank": self._rank}
        if stated := self._stated.get(self._writer_of(record)):
            written = _values_in(record)
            nearest = max(sorted(stated), key=lambda one: sum(map(eq, one, written)))
            own |= {key: value for key, value in zip(_KEYS, nearest, strict=True) if value >= 0}
        return own
