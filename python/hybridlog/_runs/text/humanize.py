"""Ranks, counts, times, durations and sizes, as a reader would say them."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta


def shortened(text: str, limit: int) -> str:
    """The start of `text`, on one line."""
    words = " ".join(text[: 4 * limit].split())
    return words if len(words) <= limit and len(text) <= 4 * limit else words[:limit] + "..."


def rank_ranges(ranks: Iterable[int]) -> str:
    """`0-2,5` for ranks 0, 1, 2 and 5."""
    spans: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if spans and spans[-1][1] == rank - 1:
            spans[-1][1] = rank
        else:
            spans.append([rank, rank])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)


def named(ranks: Collection[int], singular: str = "", plural: str = "") -> str:
    """`rank 2` or `ranks 0-1`, then the verb that agrees with it."""
    noun, verb = ("rank", singular) if len(ranks) == 1 else ("ranks", plural or singular)
    return f"{noun} {rank_ranges(ranks)} {verb}".rstrip()


def no_records(ranks: Collection[int]) -> str:
    return named(ranks, "has no records", "have no records") if ranks else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clock(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def duration(span: timedelta) -> str:
    seconds = abs(span.total_seconds())
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 9.95:
        return f"{round(seconds, 1):g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{round(seconds / 3600, 1):g} h"
    return f"{seconds / (24 * 3600):.0f} days"


def size(count: float) -> str:
    """Of so many bytes."""
    return f"{count / 1e6:.0f} MB" if count < 999.5e6 else f"{count / 1e9:.1f} GB"
