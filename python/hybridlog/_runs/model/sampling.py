"""Leaves out the records that cannot change what is kept of a process, with no loop over them."""

import logging
from itertools import compress, count, repeat
from operator import contains, itemgetter

from hybridlog._runs.files.records import Batch
from hybridlog._runs.model.processes import TORCH_LOGGER

# Of a long run of ordinary lines, enough are kept to draw the step over time.
_KEPT_OF_A_BATCH = 16
_kind_of = itemgetter("rank", "host", "pid", "levelno", "logger")


def sampled(batch: Batch) -> Batch:
    """The events and the lines on either side of each, the last line, and a few in between."""
    records, times = batch
    stride = len(records) // _KEPT_OF_A_BATCH
    if stride < 4 or times != sorted(times):
        return batch
    try:
        kinds = set(map(_kind_of, records))
        if len({kind[:3] for kind in kinds}) > 1 or any(
            logger == TORCH_LOGGER or (level >= logging.ERROR and logger != "hybridlog")
            for *_, level, logger in kinds
        ):
            return batch
    except (KeyError, TypeError):
        return batch
    kept = bytearray(len(records) + 1)
    kept[::stride] = b"\1" * len(kept[::stride])
    has_step = bytes(map(contains, records, repeat("step")))
    for event in (*compress(count(), map(contains, records, repeat("hybridlog"))), len(records)):
        for index in (event - 1, event, min(event + 1, len(records)), has_step.rfind(1, 0, event)):
            kept[index] = 1  # -1 is the spare byte
    return Batch(list(compress(records, kept)), list(compress(times, kept)))
