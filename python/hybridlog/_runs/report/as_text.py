"""The report as lines for a terminal."""

from collections.abc import Callable, Iterator

from hybridlog._runs.report.contents import Report
from hybridlog._runs.report.describe import frame_words
from hybridlog._runs.report.table import HEADINGS, rows
from hybridlog._runs.stacks.frames import outline
from hybridlog._runs.text.escaping import indented, one_line
from hybridlog._runs.text.humanize import clock, counted, named, shortened

_MOST_TRACEBACK_LINES = 40
_MOST_STACKS, _MOST_FRAMES = 4, 8
_LONGEST_HISTORY_LINE = 300


def as_text(report: Report, paint: Callable[[str, str], str]) -> Iterator[str]:
    """`paint` gives a text a style, such as `bold red`."""
    yield paint(one_line(report.headline), "bold red" if report.has_failed else "bold")
    yield from (f"    {one_line(line)}" for line in report.reasoning)
    yield from map(one_line, report.slow)
    yield from ("", one_line(report.summary), "")
    table = [HEADINGS, *rows(report)]
    cells = [[one_line(cell) for cell in row[:4]] for row in table]
    widths = [min(max(len(row[column]) for row in cells), 48) for column in range(3)]
    for row, texts in zip(table, cells, strict=True):
        line = "  ".join([*map(str.ljust, texts, widths), texts[3]])
        yield paint(line, "bold" if row is HEADINGS else "red" if row.suspected else "none")
    groups = report.stacks if report.finding else []
    if (
        report.finding and report.finding.problem in ("fault", "same_error") and report.traceback
    ):  # it is the stack
        groups = [group for group in groups if group.ranks != report.finding.suspects]
    for ranks, frames, thread in groups[:_MOST_STACKS]:
        whose = named(ranks) + (
            "" if thread == "MainThread" else f", in {shortened(thread, 60) or 'another thread'}"
        )
        yield from ("", paint(one_line(f"The last stack of {whose}, innermost first:"), "bold"))
        lines = [frame_words(frame) for frame in outline(frames) or frames]
        if len(lines) > _MOST_FRAMES:
            lines[_MOST_FRAMES:] = ["..."]
        yield from (f"    {one_line(line)}" for line in lines)
    if more := groups[_MOST_STACKS:]:
        yield from ("", f"--json and --html have {counted(len(more), 'more stack')}.")
    if report.traceback:
        lines = report.traceback.text.splitlines()
        if len(lines) > _MOST_TRACEBACK_LINES:
            lines[1 : 2 - _MOST_TRACEBACK_LINES] = ["  ..."]
        heading = paint(f"The traceback of rank {report.traceback.rank}:", "bold")
        yield from ("", heading, "    " + indented("\n".join(lines)))
    if history := report.history:
        yield from ("", paint(f"The last lines in the history of rank {history[0][2]}:", "bold"))
        for _, moment, _, text, _, _ in history:
            cut = "..." if len(text) > _LONGEST_HISTORY_LINE else ""
            yield f"    {clock(moment)} {one_line(text[:_LONGEST_HISTORY_LINE])}{cut}"
    if report.remarks:
        yield from ("", *map(one_line, report.remarks))
