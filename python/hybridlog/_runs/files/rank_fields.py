"""Tells a field that is named `rank`, `local_rank` or `world_size` from the process's own value.

In a line, such a field takes the place of that value. An event has no such field, so it has the
truth, and so does the name of a rank's file.
"""

from collections import defaultdict
from contextlib import suppress
from itertools import filterfalse
from operator import eq, itemgetter
from pathlib import Path

from hybridlog._runs.files.fast_json import DecodeError, decode
from hybridlog._runs.files.lines import START, LineReader, Place
from hybridlog._runs.files.records import HIDDEN, Batch, Record, event_of, integer
from hybridlog._runs.text.notes import Notes

_KEYS = ("rank", "local_rank", "world_size")
_EVENT = b'"hybridlog":'
_MOST_KEPT, _MOST_OF_A_WRITER = 20_000, 64  # a long job starts millions of workers

_Placement = tuple[int, ...]


def _placement_of(record: Record) -> _Placement:
    return tuple(integer(record, key, -1) for key in _KEYS)


def _mark(record: Record, truth: dict[str, int]) -> bool:
    hidden = {
        key: value
        for key, value in truth.items()
        if record.get(key) is not None and integer(record, key, -1) != value
    }
    if hidden:
        record[HIDDEN] = hidden
    return bool(hidden)


class RankFields:
    """For one file. `rank` is from its name."""

    def __init__(self, rank: int | None) -> None:
        self._rank = rank
        # Without a name, processes of several ranks may share the file.
        self._values_of = itemgetter(*_KEYS, *(("host", "pid") if rank is None else ()))
        self._plain: set[object] = set()  # the values that are known to hide nothing
        self._stated: dict[object, set[_Placement]] = defaultdict(set)
        self._searched_to: Place | None = START  # None at the end

    def mark(self, batch: Batch, events: Path | None) -> None:
        """Gives the key HIDDEN to each record that has such a field. `events` is a file of them."""
        with suppress(KeyError, TypeError):
            if self._plain.issuperset(map(self._values_of, batch.records)):
                return
        for record in filter(event_of, batch.records):
            self._learn(record)
        for record in filterfalse(self._is_plain, batch.records):
            if events is not None and self._searched_to is not None:
                with suppress(OSError):
                    self._search(events, self._searched_to, record)
            if not _mark(record, self._truth_for(record)):
                self.trust(record)

    def trust(self, record: Record) -> None:
        if len(self._plain) < _MOST_KEPT:
            with suppress(KeyError, TypeError):
                self._plain.add(self._values_of(record))

    def _writer_of(self, record: Record) -> object:
        return (str(record.get("host")), integer(record, "pid")) if self._rank is None else None

    def _is_plain(self, record: Record) -> bool:
        try:
            return self._values_of(record) in self._plain
        except KeyError:  # another program's line
            return True
        except TypeError:
            return False

    def _learn(self, event: Record) -> None:
        self.trust(event)
        if len(self._stated) < _MOST_KEPT:
            stated = self._stated[self._writer_of(event)]
            if len(stated) < _MOST_OF_A_WRITER:
                stated.add(_placement_of(event))

    def _search(self, path: Path, start: Place, wanted: Record) -> None:
        """Until an event bears `wanted` out. It may lie far from the part that is being read."""
        self._searched_to = None
        reader = LineReader(path, path.stat().st_ino, Notes(), start)
        while lines := reader.read(1 << 16):
            for line in (line for line in lines if _EVENT in line):
                with suppress(DecodeError, ValueError, RecursionError):
                    if isinstance(record := decode(line), dict) and event_of(record):
                        self._learn(record)
            if self._is_plain(wanted):
                self._searched_to = reader.place
                return

    def _truth_for(self, record: Record) -> dict[str, int]:
        """Of the placements that its writer has had, the one that is most like the record's."""
        truth = {} if self._rank is None else {"rank": self._rank}
        if stated := self._stated.get(self._writer_of(record)):
            own = _placement_of(record)
            nearest = max(sorted(stated), key=lambda one: sum(map(eq, one, own)))
            truth |= {key: value for key, value in zip(_KEYS, nearest, strict=True) if value >= 0}
        return truth
