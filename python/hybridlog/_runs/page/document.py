"""`hybridlog report --html`: one page with no script, which loads nothing."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import groupby
from pathlib import Path

from hybridlog._runs.files.discovery import RunFile
from hybridlog._runs.files.output import output_file
from hybridlog._runs.model.attempts import Attempt
from hybridlog._runs.page.axis import Axis
from hybridlog._runs.page.heat_map import draw_heat_map
from hybridlog._runs.page.lanes import Lanes, level_class
from hybridlog._runs.page.timeline import Timeline
from hybridlog._runs.page.waits import draw_waits
from hybridlog._runs.report.contents import Report
from hybridlog._runs.report.describe import location
from hybridlog._runs.report.table import HEADINGS, Row, rows
from hybridlog._runs.stacks.frames import Frame, is_users, outline, user_frame
from hybridlog._runs.stacks.places import Group
from hybridlog._runs.stream.collapse import Line, uncollapsed
from hybridlog._runs.text.escaping import as_html
from hybridlog._runs.text.humanize import clock, counted, duration, named, rank_ranges, shortened

_LONGEST_TEXT = 4000
_LONGEST_LIKELY_RUN = timedelta(days=365)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MOST_GROUPS, _MOST_ROWS = 48, 256


def write_page(
    name: str,
    report: Report,
    attempts: Sequence[Attempt],
    files: Sequence[RunFile],
    notes: Sequence[str],
    advance: Callable[[int], None],
) -> None:
    with output_file(name, "--html", files) as page:
        timeline = Timeline(report, attempts, files, advance)
        page.writelines(map(str.encode, _page(report, timeline, notes)))


def _page(report: Report, timeline: Timeline, notes: Sequence[str]) -> Iterator[str]:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    state = "failed" if report.has_failed else "stalled" if report.finding else "sound"
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{as_html(report.clauses[0])}</title>\n"
        f"<style>\n{style}</style></head><body>\n"
        f'<h1 class="{state}">{as_html(report.headline)}</h1>\n'
    )
    for line in report.slow:
        yield f'<p class="slow">{as_html(shortened(line, _LONGEST_TEXT))}</p>\n'
    yield f'<p class="aside">{as_html(report.summary)}</p>\n'
    axis = Axis(report, timeline)
    yield from Lanes(report, timeline, axis).draw()
    if timeline.span > _LONGEST_LIKELY_RUN:
        notes = [f"The records span {duration(timeline.span)}, so a clock may be wrong.", *notes]
    for remark in (*report.remarks, *notes):
        yield f'<p class="remark">{as_html(shortened(remark, _LONGEST_TEXT))}</p>\n'
    if report.waits:
        yield from draw_waits(report)
    if report.stacks:
        yield '<h2>The last stacks <span class="aside">innermost frame first</span></h2>\n'
        yield from _stack_cards(report.stacks, report.suspects)
    yield from draw_heat_map(report, axis)
    yield f"<h2>{'Around the first failure' if report.has_failed else 'The last lines'}</h2>\n"
    yield from _table("lines", timeline.lines, timeline.failure_line)
    if history := report.history:
        yield f"<h2>The last lines in the history of rank {history[0][2]}</h2>\n"
        yield from _table("history", uncollapsed(history), None)
    yield "<h2>Ranks</h2>\n"
    yield from _ranks_table(rows(report))
    yield "</body></html>\n"


def _ranks_table(table: list[Row]) -> Iterator[str]:
    if len(table) > _MOST_ROWS:
        table = sorted(table, key=lambda row: not row.suspected)
    yield f'<table id="ranks"><tr>{"".join(f"<th>{one}</th>" for one in HEADINGS[:4])}</tr>\n'
    for row in table[:_MOST_ROWS]:
        cells = "".join(f"<td>{as_html(shortened(cell, 300))}</td>" for cell in row[:4])
        yield f'<tr class="{"first-failure" if row.suspected else ""}">{cells}</tr>\n'
    yield "</table>\n"
    if left_out := len(table[_MOST_ROWS:]):
        yield f'<p class="aside">The terminal shows {counted(left_out, "more row")}.</p>\n'


def _table(name: str, lines: Sequence[Line], failure_line: Line | None) -> Iterator[str]:
    yield f'<table id="{name}"><tr><th>time (UTC)</th><th>ranks</th><th>line</th></tr>\n'
    for line in lines:
        (_, time, _, text, level, _), ranks = line
        if len(text) > _LONGEST_TEXT:
            text = f"{text[: _LONGEST_TEXT // 2]}\n...\n{text[-_LONGEST_TEXT // 2 :]}"
        first, _, rest = text.rstrip().partition("\n")
        body = as_html(first)
        is_failure = line is failure_line
        if rest:
            opening = "<details open>" if is_failure else "<details>"
            body = f"{opening}<summary>{body}</summary>{as_html(rest)}</details>"
        yield (
            f'<tr class="{level_class(level)}{" first-failure" if is_failure else ""}">'
            f'<td title="{clock(time)}">{clock(time)[11:-1]}</td>'
            f"<td>{shortened(rank_ranges(ranks), 300)}</td><td>{body}</td></tr>\n"
        )
    yield "</table>\n"


def _stack_cards(groups: Sequence[Group], suspects: frozenset[int]) -> Iterator[str]:
    """The suspects' come first. The largest group is always among those shown."""
    ordered = sorted(groups, key=lambda group: suspects.isdisjoint(group.ranks))
    shown = ordered[:_MOST_GROUPS]
    if (largest := max(groups, key=lambda group: len(group.ranks))) not in shown:
        shown[-1] = largest
    yield '<div id="stacks">\n'
    for group in shown:
        size = len(group.ranks)
        count = f"({size:,}) " if size > 4 else ""
        thread = as_html(shortened(group.thread, 60) or "another thread")
        kind = "stack" if suspects.isdisjoint(group.ranks) else "stack first-failure"
        yield f'<section class="{kind}"><h3>{shortened(named(group.ranks), 300)} '
        yield f'<span class="aside">{count}in {thread}</span></h3>\n'
        yield from _frames(group.frames)
        yield "</section>\n"
    yield "</div>\n"
    if left_out := len(groups) - len(shown):
        yield f'<p class="aside">--json has {counted(left_out, "more stack")}.</p>\n'


def _frames(frames: Sequence[Frame]) -> Iterator[str]:
    """Each run of other people's frames is folded, under the one of them that the user called."""
    where, outlined = user_frame(frames), set(outline(frames))
    for is_own, grouped in groupby(frames, lambda frame: frame is where or is_users(frame)):
        run = list(grouped)
        lines = [_frame(frame, is_own) for frame in run]
        if is_own or len(run) == 1:
            yield from lines
            continue
        called = [_name(frame) for frame in run if frame in outlined]
        summary = f"{called[-1]} and {len(run) - 1} more" if called else f"{len(run)} other frames"
        yield f"<details><summary>{summary}</summary>{''.join(lines)}</details>"


def _frame(frame: Frame, is_own: bool) -> str:
    path = as_html(shortened(frame.file or frame.library or "", 300))
    return f'<div class="frame{" own" if is_own else ""}" title="{path}">{_name(frame)}</div>\n'


def _name(frame: Frame) -> str:
    function = shortened(frame.function or "", 200)
    return f"{as_html(location(frame))} <span>{as_html(function)}</span>"
