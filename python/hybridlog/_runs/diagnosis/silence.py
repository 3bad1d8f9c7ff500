"""A live rank renews its status file every 5 s. This tells what it means when one does not."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.model.processes import Process

# Across hosts, only a longer gap than this may overrule what the kinds of the ends suggest.
CLOCKS_MAY_DIFFER_BY = timedelta(seconds=60)
_OVERDUE = timedelta(seconds=8)
# Beside the clocks, a network's file system can be half a minute behind the writer.
_GONE_AFTER = timedelta(minutes=2)


def has_long_been_silent(process: Process, now: datetime) -> bool:
    return (
        process.renewed is not None and now - max(process.renewed, process.last_seen) > _GONE_AFTER
    )


def frozen_ranks(endings: Sequence[Ending]) -> list[Ending]:
    """Those that fell silent with no end, while the rest went on as if they were alive."""
    ended = [
        one for one in endings if one.symptom or one.end in ("terminated", "exception", "signal")
    ]
    first_end: dict[str, datetime] = {}
    last_sign: dict[str, datetime] = {}
    for one in ended:
        first_end[one.process.host] = min(one.time, first_end.get(one.process.host, one.time))
    for one in endings:
        last_sign[one.process.host] = max(one.time, last_sign.get(one.process.host, one.time))
    anywhere = min(first_end.values(), default=None) or max(last_sign.values())
    is_held_up = any(one.stall or one.symptom == "timed out" for one in endings)
    runs = any(one.end == "running" for one in endings)

    def is_frozen(ending: Ending) -> bool:
        process = ending.process
        if ending.end not in ("killed", "running", "unknown") or process.is_stopped:
            return process.is_stopped and ending.end == "running"
        if process.renewed is None or not is_held_up or (process.alive is False and runs):
            return False
        # Only this machine's files are sure to be up to date while the job runs.
        here = first_end.get(process.host) or (
            last_sign[process.host] if process.alive is not None and not ended else None
        )
        then = here or anywhere - CLOCKS_MAY_DIFFER_BY
        return then - process.last_seen > _OVERDUE

    return [*filter(is_frozen, endings)]
