"""Leaves out the records that cannot change what is kept of a process."""

import logging
from itertools import compress, count, repeat
from operator import contains, itemgetter

from hybridlog._runs.files.records import Batch
from hybridlog._runs.model.processes import TORCH_LOGGER

# Of a long run of ordinary lines, enough are kept to draw the step over time.
_KEPT_OF_A_BATCH = 16
_kind_of = itemgetter("rank", "host", "pid", "levelno", "logger")


def sampled(batch: Batch) -> Batch:
    """Only those that can count: events, the lines beside them, the last, and a few in between."""
    lines, times = batch
    stride = len(lines) // _KEPT_OF_A_BATCH
    if stride < 4 or times != sorted(times):
        return batch
    try:
        kinds = set(map(_kind_of, lines))
        threads = dict(zip(map(dict.get, lines, repeat("thread")), count(), strict=False))
        if len({kind[:3] for kind in kinds}) > 1 or any(
            logger == TORCH_LOGGER or (level >= logging.ERROR and logger != "hybridlog")
            for *_, level, logger in kinds
        ):
            return batch
    except (KeyError, TypeError):
        return batch
    kept = bytearray(len(lines) + 1)
    kept[::stride] = b"\1" * len(kept[::stride])
    for last_of_thread in threads.values():
        kept[last_of_thread] = 1
    has_step = bytes(map(contains, lines, repeat("step")))
    for event in (*compress(count(), map(contains, lines, repeat("hybridlog"))), len(lines)):
        for index in (event - 1, event, min(event + 1, len(lines)), has_step.rfind(1, 0, event)):
            kept[index] = 1  # -1 is the spare byte
    return Batch(list(compress(lines, kept)), list(compress(times, kept)))
