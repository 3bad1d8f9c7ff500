"""Writes the lines of `view` to stdout."""

import sys
from collections.abc import Iterator

from hybridlog._runs.cli.terminal import level_style, painter
from hybridlog._runs.stream.collapse import Line
from hybridlog._runs.text.escaping import indented
from hybridlog._runs.text.humanize import rank_ranges

_LINES_A_WRITE = 8  # rendering copies them, and each may take megabytes


class Printer:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._paint = painter()

    def write_all(self, batches: Iterator[list[Line]]) -> None:
        for lines in batches:
            self.write(lines)
            del lines  # before the next are read

    def write(self, lines: list[Line]) -> None:
        for start in range(0, len(lines), _LINES_A_WRITE):
            sys.stdout.write("".join(self._render(lines[start : start + _LINES_A_WRITE])))
        sys.stdout.flush()

    def _render(self, lines: list[Line]) -> list[str]:
        if self._as_json:
            return [f'{entry[5][:-1]},"ranks":{sorted(ranks)}}}\n' for entry, ranks in lines]
        if paint := self._paint:
            return [
                f"{paint(key[:23] + 'Z', 'dim')} {paint(f'[{rank_ranges(ranks)}]', 'cyan')} "
                f"{paint(indented(text), level_style(level))}\n"
                for (key, _, _, text, level, _), ranks in lines
            ]
        return [
            f"{key[:23]}Z [{rank if len(ranks) == 1 else _ranges(ranks)}] "
            f"{text if text.isprintable() else indented(text)}\n"
            for (key, _, rank, text, _, _), ranks in lines
        ]


def _ranges(ranks: list[int]) -> str:
    """Most lines that are shared have all the ranks, which needs no loop over them."""
    low, high = min(ranks), max(ranks)
    return f"{low}-{high}" if high - low + 1 == len(ranks) else rank_ranges(ranks)
