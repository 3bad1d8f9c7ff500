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


def is_long_silent(process: Process, now: datetime) -> bool:
    renewed = process.renewed
    return renewed is not None and now - max(renewed, process.last_seen) > _GONE_AFTER


def frozen_ranks(endings: Sequence[Ending]) -> list[Ending]:
    """Those that fell silent with no end, while the rest went on as if they were alive."""
    by_time = sorted(endings, key=lambda one: one.time)
    first_end = {
        one.process.host: one.time for one in by_time[::-1] if one.symptom or one.has_failed
    }
    last_sign = {one.process.host: one.time for one in by_time}
    anywhere = min(first_end.values(), default=None) or by_time[-1].time
    is_held_up = any(one.stall or one.symptom == "timed out" for one in endings)
    runs = any(one.end == "running" for one in endings)

    def is_frozen(ending: Ending) -> bool:
        process = ending.process
        if ending.end not in ("killed", "running", "unknown") or process.is_stopped:
            return process.is_stopped and ending.end == "running"
        if process.renewed is None or not is_held_up or (process.alive is False and runs):
            return False
        # Only this machine's files are sure to be up to date while the job runs.
        own_host = last_sign if process.alive is not None and not first_end else first_end
        then = own_host.get(process.host, anywhere - CLOCKS_MAY_DIFFER_BY)
        return then - process.last_seen > _OVERDUE

    return [*filter(is_frozen, endings)]
