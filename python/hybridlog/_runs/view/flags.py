"""The lists of numbers that `--rank` and `--step` take, and the pattern of `--grep`."""

import re
from argparse import ArgumentTypeError
from functools import partial


def _spans(complaint: str, text: str) -> list[range]:
    spans = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not span:
            raise ArgumentTypeError(f"{text!r} {complaint}")
        spans.append(span)
    return spans


parse_ranks = partial(_spans, "is no list of ranks; write it as in 0-2,5")
parse_steps = partial(_spans, "is no step or range of steps; write it as in 40, 40-45 or 40,50")


def parse_pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None
