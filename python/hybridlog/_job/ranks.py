"""Choosing ranks, and showing the rank in a line."""

import logging
import operator
import re
from collections.abc import Iterable

from hybridlog._bridge import context
from hybridlog._handlers.line_formatter import LineFormatter

_MESSAGE = re.compile(r"%\(message\)")


def as_ranks(ranks: int | Iterable[int]) -> tuple[int, ...]:
    """Raises TypeError for anything but integers."""
    return tuple(map(operator.index, ranks if isinstance(ranks, Iterable) else [ranks]))


def is_among(rank: int, size: int, ranks: Iterable[int]) -> bool:
    """Negative ranks count from the last."""
    return any(rank == (other + size if other < 0 else other) for other in ranks)


def tagged_formatter(format: str, show_fields: bool = False) -> logging.Formatter:
    """In a job, one that puts `[Rank N]` before the message, unless the format has the rank."""
    if context.in_job() and "%(rank)" not in format:
        format = _MESSAGE.sub(r"[Rank %(_rank)s] \g<0>", format, count=1)
    return LineFormatter(format, show_fields)
