"""Choosing ranks, and showing the rank in a line."""

import logging
import operator
import os
import re
from collections.abc import Iterable
from typing import Any

from hybridlog._bridge import context
from hybridlog._handlers.line_formatter import LineFormatter

_MESSAGE = re.compile(r"%\(message\)")


def as_ranks(ranks: int | Iterable[int]) -> tuple[int, ...]:
    """Raises TypeError for anything but integers."""
    return tuple(map(operator.index, ranks if isinstance(ranks, Iterable) else [ranks]))


def parse_console_ranks(ranks: Any) -> tuple[int, ...] | None:
    """Takes integers, or text such as "0,3,-1". None is for "all"."""
    try:
        if not isinstance(ranks, str):
            return as_ranks(ranks)
        return None if ranks.strip().lower() == "all" else tuple(map(int, ranks.split(",")))
    except (TypeError, ValueError):
        raise ValueError(
            f"console_ranks must be 'all', or ranks as in 0,3,-1, not {ranks!r}"
        ) from None


def choose_console_ranks(ranks: object) -> tuple[int, ...] | None:
    """HYBRIDLOG_CONSOLE_RANKS takes the place of `ranks`."""
    chosen = parse_console_ranks(ranks)
    if text := os.environ.get("HYBRIDLOG_CONSOLE_RANKS", "").strip():
        try:
            return parse_console_ranks(text)
        except ValueError:
            message = "ignoring HYBRIDLOG_CONSOLE_RANKS=%r: expected 'all', or ranks such as 0,3,-1"
            logging.getLogger("hybridlog").warning(message, text)
    return chosen


def is_among(rank: int, size: int, ranks: Iterable[int]) -> bool:
    """Negative ranks count from the last."""
    return any(rank == (other + size if other < 0 else other) for other in ranks)


def tagged_formatter(format: str, show_fields: bool = False) -> logging.Formatter:
    """In a job, one that puts `[Rank N]` before the message, unless the format has the rank."""
    if context.in_job() and "%(rank)" not in format:
        format = _MESSAGE.sub(r"[Rank %(_rank)s] \g<0>", format, count=1)
    return LineFormatter(format, show_fields)
