"""The times that `--since` and `--until` take, and the instants that they stand for in a run."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple

from hybridlog._runs.text import humanize
from hybridlog._runs.text.notes import InputError, Notes

EARLIEST = datetime.min.replace(tzinfo=timezone.utc)
LATEST = datetime.max.replace(tzinfo=timezone.utc)

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d+(?:\.\d+)?|\.\d+) ?(ms|sec|s|min|m|h|d) ?"
# Before CPython 3.11, `fromisoformat` takes neither a Z nor a comma.
_CLOCK = r"""(?ix)
    (?: (?P<date>\d{4}-\d\d-\d\d) (?:[T\ ](?=\d)|$) )?
    (?: (?P<hour>\d\d?) : (?P<minute>\d\d)
        (?: : (?P<second>\d\d) (?: (?P<point>[.,]) (?P<fraction>\d{1,9}) )? )?
        \ ? (?P<zone> Z | UTC | (?P<sign>[-+]) (?P<hours>\d\d) (?: :? (?P<minutes>[0-5]\d) )? )?
    )?
"""
_DAY, _TICK = timedelta(days=1), timedelta(microseconds=1)


class Clock(NamedTuple):
    day: date | None
    time: time
    zone: tzinfo | None  # None: this machine's
    lasts: timedelta  # `--until` takes in all of a day, and all of a millisecond that is shown

    def on(self, day: date) -> datetime:
        moment = datetime.combine(day, self.time, self.zone)
        try:
            return moment.astimezone(timezone.utc)
        except (OverflowError, ValueError):
            return EARLIEST if day.year == 1 else LATEST


# A span is counted back from the end of the run.
When = Clock | timedelta


class Period(NamedTuple):
    """Both ends belong to it."""

    since: datetime = EARLIEST
    until: datetime = LATEST


def shifted(moment: datetime, span: timedelta) -> datetime:
    """Stops at the ends of the calendar, where a wild time in a file may lie."""
    try:
        return moment + span
    except OverflowError:
        return LATEST if span > timedelta(0) else EARLIEST


def parse_time(text: str) -> When:
    bare = text.strip().removeprefix("[").removesuffix("]")  # as rank<N>.log has it
    if span := re.fullmatch(f"((?:{_AMOUNT})+)(?:ago)?", bare):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_AMOUNT, span[1]))
        return timedelta(seconds=min(seconds, (LATEST - EARLIEST).total_seconds()))
    match = re.fullmatch(_CLOCK, bare)
    if not bare or not match:
        raise ArgumentTypeError(
            f"{text!r} is no time; write it as in 2026-03-01T09:30:00 or 09:30, "
            "or count back from the end, as in 90s, 10m, 2h or 1d"
        )
    try:
        return _clock(match)
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is no time: {error}") from None


def _clock(match: re.Match[str]) -> Clock:
    day = date.fromisoformat(match["date"]) if match["date"] else None
    if not match["hour"]:
        return Clock(day, time(), timezone.utc, _DAY)
    fraction = match["fraction"] or ""
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    zone: tzinfo | None = timezone.utc
    if match["sign"]:
        if int(match["hours"]) > 23:
            raise ValueError("a zone's hours must be in 0..23")
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        zone = timezone(offset if match["sign"] == "+" else -offset)
    elif match["point"] == "," and not match["zone"]:
        zone = None  # only `logging` writes a comma there, and it writes local time
    clock = time(hour, minute, second, int(fraction.ljust(6, "0")[:6]))
    return Clock(day, clock, zone, _TICK if len(fraction) > 3 else timedelta(milliseconds=1))


def period_of(
    since: When | None, until: When | None, run: Callable[[], Period], notes: Notes
) -> Period:
    """`run` gives the times of the run's first and last records. It is called only if needed."""
    first = EARLIEST if since is None else _instant(since, run)
    last = LATEST if until is None else _instant(until, run)
    if isinstance(until, Clock):
        if until.day is None and isinstance(since, Clock):
            # The next such time, unless that is so far past the run that the two were mixed up.
            following = min((one for one in _around(until, first) if one >= first), default=last)
            is_near = following.date() == first.date() or following - first <= _DAY / 2
            if is_near or following <= run().until:
                last = following
        last = shifted(last, until.lasts - _TICK)
    if first > last:
        raise InputError(f"--since {humanize.clock(first)} is after --until {humanize.clock(last)}")
    for flag, when, moment in (("--since", since, first), ("--until", until, last)):
        if isinstance(when, Clock) and not when.zone and f"{moment:%R}" != f"{when.time:%R}":
            notes.add(f"{flag} is taken as local time, as in rank<N>.log: {humanize.clock(moment)}")
    return Period(first, last)


def _instant(when: When, run: Callable[[], Period]) -> datetime:
    if isinstance(when, timedelta):
        return shifted(run().until, -when)
    if when.day is not None:
        return when.on(when.day)
    began, ended = run()
    # The last time that the clock read so during the run, or else the nearest.
    return min(
        reversed(_around(when, ended)), key=lambda one: max(began - one, one - ended, timedelta(0))
    )


def _around(clock: Clock, moment: datetime) -> list[datetime]:
    return [clock.on(shifted(moment, days * _DAY).date()) for days in range(-2, 3)]
