"""The page's picture: the charts, and under them a lane for each rank."""

import logging
import re
from collections.abc import Iterator, Sequence

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.page.axis import HEIGHT, LABELS, LEFT, RIGHT, WIDTH, Axis
from hybridlog._runs.page.charts import CHART_HEIGHT, charts
from hybridlog._runs.page.timeline import Timeline
from hybridlog._runs.report.contents import Rank, Report
from hybridlog._runs.report.describe import call_words
from hybridlog._runs.text.escaping import as_html
from hybridlog._runs.text.humanize import clock, duration, shortened, size

_MOST_WIDE_LANES, _MOST_UNSCROLLED, _MOST_PINNED = 16, 32, 4
_GAUGE, _GAUGE_WIDTH = LABELS + 128, 40

LEGEND = (
    '<p class="aside legend"><b class="active">&#9644;</b> logged '
    '<b class="warning">&#9650;</b> warning <b class="error">&#9670;</b> error '
    '<b class="idle">&#9644;</b> no progress <b>&#9475;</b> end. '
    "Point at a mark for its text.</p>\n"
)


class Lanes:
    def __init__(self, report: Report, timeline: Timeline) -> None:
        self._size = report.attempt.world_size
        self._timeline = timeline
        self._axis = Axis(report, timeline)
        self._ranks = {rank.ending.rank: rank for rank in report.ranks}
        self._suspects = report.suspects
        self._charts = charts(report, self._axis)
        self._pitch = 28 if self._size <= _MOST_WIDE_LANES else 14

    def draw(self) -> Iterator[str]:
        """A large job's lanes scroll, while the charts and the suspects' lanes stay in view."""
        scrolls = self._size > _MOST_UNSCROLLED
        pinned = sorted(self._suspects)[:_MOST_PINNED] if scrolls else []
        top = HEIGHT + len(self._charts) * CHART_HEIGHT
        head = [*self._axis.labels, *self._charts, *self._lanes(pinned, top, "pinned")]
        bottom = top + len(pinned) * self._pitch
        yield f'<div class="lanes{" scrolls" if scrolls else ""}">'
        yield from self._axis.frame("The step and the memory", HEIGHT - 4, bottom, head)
        lanes, height = self._lanes(range(self._size), 0, "lane"), self._size * self._pitch
        yield from self._axis.frame("What each rank did over time", 0, height, lanes)
        yield "</div>\n"

    def _lanes(self, ranks: Sequence[int], top: int, kind: str) -> Iterator[str]:
        half = self._pitch // 2
        for row, rank in enumerate(ranks):
            yield (
                f'<g class="{kind}{" first-failure" if rank in self._suspects else ""}" '
                f'data-rank="{rank}" transform="translate(0 {top + row * self._pitch + half})">'
                f'<rect y="{-half}" width="{WIDTH}" height="{self._pitch}"/>'
                f'<text x="6" y="4">rank {rank}</text>'
            )
            if known := self._ranks.get(rank):
                yield from self._life(known)
                yield from self._marks(rank)
                yield _gauge(known.ending)
            yield f'<text class="state" x="{LABELS}" y="4">{as_html(_state(known))}</text></g>\n'

    def _life(self, rank: Rank) -> Iterator[str]:
        ending, process, x = rank.ending, rank.ending.process, self._axis.x
        if stall := ending.stall:
            until = ending.time if rank.is_over else process.last_seen
            yield (
                f'<path class="idle" d="M{x(stall.since)} 0H{x(until)}">'
                f"<title>no progress for {duration(until - stall.since)}</title></path>"
            )
        yield f'<path class="life" d="M{x(process.began)} 0H{x(process.last_seen)}"/>'
        width = (RIGHT - LEFT) / self._timeline.columns
        runs = "".join(
            f"M{LEFT + run.start() * width:.1f} 0h{len(run[0]) * width:.1f}"
            for run in re.finditer(b"\x01+", self._timeline.active[ending.rank])
        )
        yield f'<path class="active" d="{runs}"/>'
        if rank.is_over:
            reach = self._pitch // 2 - 2
            lasted = duration(process.last_seen - process.began)
            yield (
                f'<path class="end" d="M{x(process.last_seen)} {-reach}v{2 * reach}">'
                f"<title>after {lasted}: {as_html(rank.detail)}</title></path>"
            )

    def _marks(self, rank: int) -> Iterator[str]:
        for mark in self._timeline.marks[rank].values():
            kind = level_class(mark.level)
            shape = "-6l6 6-6 6-6-6z" if kind == "error" else "-6l6 11h-12z"
            more = f" (and {mark.count - 1} more)" if mark.count > 1 else ""
            yield (
                f'<path class="mark {kind}" d="M{self._axis.x(mark.time)} {shape}">'
                f"<title>{clock(mark.time)} {as_html(mark.text)}{more}</title></path>"
            )


def level_class(level: int) -> str:
    if level >= logging.ERROR:
        return "error"
    return "warning" if level >= logging.WARNING else "info"


def _state(rank: Rank | None) -> str:
    if rank is None:
        return "no records"
    if rank.ending.stall and not rank.is_over:
        call = rank.ending.waits_in
        return shortened(f"waits in {call_words(call)}", 20) if call else "no progress"
    return rank.end if rank.end == "stalled" else rank.symptom or rank.end


def _gauge(ending: Ending) -> str:
    """The rank's last memory. Its bar is the limit, and the paler part is other processes'."""
    last = ending.process.series.last_memory()
    if last is None or last.memory is None:
        return ""
    text, bar = size(last.memory), ""
    if limit := last.limit:
        text += f" of {size(limit)}"
        free = ending.process.free_memory
        taken = 0 if free is None else limit - free
        for kind, count in (("allowed", limit), ("taken", taken), ("own", last.memory)):
            width = _GAUGE_WIDTH * min(max(count / limit, 0), 1)
            bar += f'<path class="{kind}" d="M{_GAUGE} 0h{width:.1f}"/>'
        bar += "" if free is None else f"<title>{size(free)} free</title>"
    return f'<g class="gauge">{bar}<text x="{_GAUGE + _GAUGE_WIDTH + 6}" y="4">{text}</text></g>'
