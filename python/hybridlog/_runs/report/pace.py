"""Words for why a job is slow."""

from collections.abc import Iterator
from datetime import timedelta

from hybridlog._runs.pace import Pace
from hybridlog._runs.pace.causes import Cause
from hybridlog._runs.report.describe import at
from hybridlog._runs.stacks.places import Symbols, place_of
from hybridlog._runs.text.humanize import counted, duration, named, shortened

_MOST_LINES = 4
_WHY = {
    "data": " in a DataLoader",
    "gc": " collecting garbage",
    "cpu": " for want of a processor",
}


def pace_lines(pace: Pace, ranks: int, symbols: Symbols) -> Iterator[str]:
    """The costliest cause, the further ones, and the pauses."""
    for number, loss in enumerate(pace.losses[:_MOST_LINES]):
        cause = loss.cause
        what = _subject(cause, ranks) + _WHY.get(cause.kind, "")
        what += at(place_of(cause.thread, symbols))
        if number:
            yield f"Also, {what}; that has cost {_time(loss.seconds)}"
            continue
        if cause.ranks:
            share = f"{'they' if loss.names_all else 'the others'} wait"
            share += f" {loss.others_waiting:.0%} of the time"
        else:
            share = f"that takes {loss.share:.0%} of the time"
        factor = f"{loss.gain:.1f}" if loss.gain >= 1.095 else f"{loss.gain:.2f}"
        yield f"Slow: {what}; {share}; without that it would run about {factor} times as fast"
    for pause in pace.pauses[:_MOST_LINES]:
        where = at(place_of(pause.thread, symbols))
        who = shortened(named(pause.ranks), 80)
        yield f"Paused: {who}{where}, {counted(pause.times, 'time')}, for {_time(pause.seconds)}"


def _subject(cause: Cause, ranks: int) -> str:
    if cause.kind == "communication":
        return "all ranks wait inside a collective"
    if cause.kind == "device":
        return "all ranks wait longer for their GPUs than in the run's best part"
    if cause.moves and len(cause.ranks) == ranks:
        return "one rank after another holds the job up"
    verb = "holds" if len(cause.ranks) == 1 else "in turn hold" if cause.moves else "hold"
    return f"{shortened(named(cause.ranks), 80)} {verb} the job up"


def _time(seconds: float) -> str:
    return duration(timedelta(seconds=seconds))
