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
from hybridlog._runs.report.table import HEADINGS, clock, rows
from hybridlog._runs.report.verdict import Verdict
from hybridlog._runs.stream.collapse import Line, uncollapsed
from hybridlog._runs.stream.entries import Entry
from hybridlog._runs.text.humanize import duration, rank_ranges
from hybridlog._runs.text.notes import InputError

_LONGEST_TEXT = 4000
_LONGEST_LIKELY_RUN = timedelta(days=365)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def write_page(
    path: Path,
    verdict: Verdict,
    summary: str,
    files: Sequence[RunFile],
    history: list[Entry],
    notes: Sequence[str],
    advance: Callable[[int], None],
) -> None:
    if is_history(path) or (path.exists() and any(path.samefile(file.path) for file in files)):
        raise InputError(f"--html would overwrite {path}, which is one of the run's files")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as page:
            page.writelines(
                _page(verdict, summary, Timeline(verdict, files, advance), history, notes)
            )
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _page(
    verdict: Verdict, summary: str, timeline: Timeline, history: list[Entry], notes: Sequence[str]
) -> Iterator[str]:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    state = "failed" if verdict.failure else "stalled" if verdict.stall else "sound"
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escaped(verdict.headline.partition(';')[0])}</title>\n"
        f"<style>\n{style}</style></head><body>\n"
        f'<h1 class="{state}">{escaped(verdict.headline)}</h1>\n'
        f'<p class="aside">{escaped(summary)}</p>\n'
    )
    yield from Lanes(verdict, timeline).draw()
    yield LEGEND
    if timeline.span > _LONGEST_LIKELY_RUN:
        notes = [f"The records span {duration(timeline.span)}, so a clock may be wrong.", *notes]
    for remark in (*verdict.caveats, *notes):
        yield f'<p class="remark">{escaped(remark)}</p>\n'
    if verdict.groups:
        yield '<h2>The last stacks <span class="aside">innermost frame first</span></h2>\n'
        yield from stack_cards(verdict.groups, verdict.finding.suspects if verdict.finding else ())
    yield f"<h2>{'Around the first failure' if verdict.failure else 'The last lines'}</h2>\n"
    yield from _table("lines", timeline.lines, timeline.failure_line)
    if history:
        yield f"<h2>The last lines in the history of rank {history[0][2]}</h2>\n"
        yield from _table("history", uncollapsed(history), None)
    yield '<h2>Ranks</h2>\n<table id="ranks"><tr>'
    yield "".join(f"<th>{heading}</th>" for heading in HEADINGS[:4]) + "</tr>\n"
    for row in rows(verdict):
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
