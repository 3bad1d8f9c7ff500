"""Chooses the records to show, by what each says."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from hybridlog._runs.files.records import Batch, Record, rank_of
from hybridlog._runs.stream.entries import level_of
from hybridlog._runs.stream.record_text import fields_of
from hybridlog._runs.view.conditions import Condition, number_in


@dataclass
class Selection:
    ranks: Sequence[range] = ()
    level: int = 0
    loggers: Sequence[str] = ()
    pattern: re.Pattern[str] | None = None
    steps: Sequence[range] = ()
    conditions: Sequence[Condition] = ()
    # The fields that it asks about and has met in no record, which may be misspelt.
    unseen_fields: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.unseen_fields = {condition.field for condition in self.conditions}
        if self.steps:
            self.unseen_fields.add("step")

    def takes_rank(self, rank: int | None) -> bool:
        return rank is None or not self.ranks or any(rank in span for span in self.ranks)

    def apply(self, batch: Batch, rank: int | None) -> Batch:
        if self.unseen_fields:
            self.unseen_fields.difference_update(*batch.records)
        if self.ranks and rank is None:
            batch = batch.only(map(self.takes_rank, map(rank_of, batch.records)))
        if self.level:
            batch = batch.only(level_of(record) >= self.level for record in batch.records)
        if self.loggers:
            batch = batch.only(map(self._takes_logger, batch.records))
        if self.steps:
            batch = batch.only(map(self._takes_step, batch.records))
        for condition in self.conditions:
            batch = batch.only(map(condition.holds_for, batch.records))
        if self.pattern:
            batch = batch.only(_matches(self.pattern, record) for record in batch.records)
        return batch

    def _takes_logger(self, record: Record) -> bool:
        logger = f"{record.get('logger')}."
        return any(logger.startswith(f"{name}.") for name in self.loggers)

    def _takes_step(self, record: Record) -> bool:
        step = number_in(record.get("step"))
        return step is not None and any(span.start <= step < span.stop for span in self.steps)


def _matches(pattern: re.Pattern[str], record: Record) -> bool:
    """The parts are also searched one by one, so that ^ and $ hold for each."""
    message = record["message"]
    if pattern.search(message):
        return True
    if (fields := fields_of(record)) and (
        pattern.search(fields[2:]) or pattern.search(message + fields)
    ):
        return True
    return "exception" in record and bool(pattern.search(str(record["exception"])))
