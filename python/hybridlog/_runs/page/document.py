"""`hybridlog report --html`: one page with no script, which loads nothing."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.history import is_history
from hybridlog._runs.page.lanes import LEGEND, Lanes
from hybridlog._runs.page.markup import escaped, level_class
from hybridlog._runs.page.stacks import stack_cards
from hybridlog._runs.page.timeline import Timeline
from hybridlog._runs.report.contents import Report
from hybridlog._runs.report.describe import clock
from hybridlog._runs.report.table import HEADINGS, rows
from hybridlog._runs.stream.collapse import Line, uncollapsed
from hybridlog._runs.text.humanize import duration, rank_ranges
from hybridlog._runs.text.notes import InputError

_LONGEST_TEXT = 4000
_LONGEST_LIKELY_RUN = timedelta(days=365)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def write_page(
    path: Path,
    report: Report,
    files: Sequence[RunFile],
    notes: Sequence[str],
    advance: Callable[[int], None],
) -> None:
    if is_history(path) or (path.exists() and any(path.samefile(file.path) for file in files)):
        raise InputError(f"--html would overwrite {path}, which is one of the run's files")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as page:
            page.writelines(_page(report, Timeline(report, files, advance), notes))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _page(report: Report, timeline: Timeline, notes: Sequence[str]) -> Iterator[str]:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    state = "failed" if report.has_failed else "stalled" if report.finding else "sound"
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escaped(report.clauses[0])}</title>\n"
        f"<style>\n{style}</style></head><body>\n"
        f'<h1 class="{state}">{escaped(report.headline)}</h1>\n'
        f'<p class="aside">{escaped(report.summary)}</p>\n'
    )
    yield from Lanes(report, timeline).draw()
    yield LEGEND
    if timeline.span > _LONGEST_LIKELY_RUN:
        notes = [f"The records span {duration(timeline.span)}, so a clock may be wrong.", *notes]
    for remark in (*report.remarks, *notes):
        yield f'<p class="remark">{escaped(remark)}</p>\n'
    if report.stacks:
        yield '<h2>The last stacks <span class="aside">innermost frame first</span></h2>\n'
        yield from stack_cards(report.stacks, report.suspects)
    yield f"<h2>{'Around the first failure' if report.has_failed else 'The last lines'}</h2>\n"
    yield from _table("lines", timeline.lines, timeline.failure_line)
    if history := report.history:
        yield f"<h2>The last lines in the history of rank {history[0][2]}</h2>\n"
        yield from _table("history", uncollapsed(history), None)
    yield '<h2>Ranks</h2>\n<table id="ranks"><tr>'
    yield "".join(f"<th>{heading}</th>" for heading in HEADINGS[:4]) + "</tr>\n"
    for row in rows(report):
        cells = "".join(f"<td>{escaped(cell)}</td>" for cell in row[:4])
        yield f'<tr class="{"first-failure" if row.suspected else ""}">{cells}</tr>\n'
    yield "</table>\n</body></html>\n"


def _table(name: str, lines: Sequence[Line], failure_line: Line | None) -> Iterator[str]:
    yield f'<table id="{name}"><tr><th>time (UTC)</th><th>ranks</th><th>line</th></tr>\n'
    for line in lines:
        (_, time, _, text, level, _), ranks = line
        if len(text) > _LONGEST_TEXT:
            text = f"{text[: _LONGEST_TEXT // 2]}\n...\n{text[-_LONGEST_TEXT // 2 :]}"
        first, _, rest = text.rstrip().partition("\n")
        body = escaped(first)
        is_failure = line is failure_line
        if rest:
            opening = "<details open>" if is_failure else "<details>"
            body = f"{opening}<summary>{body}</summary>{escaped(rest)}</details>"
        yield (
            f'<tr class="{level_class(level)}{" first-failure" if is_failure else ""}">'
            f'<td title="{clock(time)}">{clock(time)[11:-1]}</td>'
            f"<td>{rank_ranges(ranks)}</td><td>{body}</td></tr>\n"
        )
    yield "</table>\n"
