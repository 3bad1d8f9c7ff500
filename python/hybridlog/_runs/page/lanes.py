"""The page's picture: the charts, and under them the lanes of the ranks."""

import logging
import re
from collections.abc import Iterator, Sequence

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.page.axis import HEIGHT, LABELS, LEFT, RIGHT, WIDTH, Axis
from hybridlog._runs.page.charts import CHART_HEIGHT, charts
from hybridlog._runs.page.folds import lanes_of, memory_of, state_of
from hybridlog._runs.page.timeline import Timeline
from hybridlog._runs.report.contents import Rank, Report
from hybridlog._runs.text.escaping import as_html
from hybridlog._runs.text.humanize import clock, duration, named, shortened, size

_MOST_WIDE_LANES, _MOST_UNSCROLLED, _MOST_PINNED = 16, 32, 4
_GAUGE, _GAUGE_WIDTH = LABELS + 142, 40

_LEGEND = (
    '<b class="active">&#9644;</b> logged '
    '<b class="warning">&#9650;</b> warning <b class="error">&#9670;</b> error '
    '<b class="idle">&#9644;</b> no progress <b>&#9475;</b> end. '
    "Point at a mark for its text."
)
_OF_FOLDS = (
    " Ranks that fared alike share a lane, with their median end and their largest memory. "
    "The charts draw a sample of them."
)


class Lanes:
    def __init__(self, report: Report, timeline: Timeline, axis: Axis) -> None:
        self._timeline = timeline
        self._axis = axis
        self._ranks = {rank.ending.rank: rank for rank in report.ranks}
        self._suspects = report.suspects
        self._all = lanes_of(report, timeline)
        self._charts = charts(report, self._axis, self._all)
        self._pitch = 28 if len(self._all) <= _MOST_WIDE_LANES else 14

    def draw(self) -> Iterator[str]:
        """Many lanes scroll, while the charts and the suspects' lanes stay in view."""
        scrolls = len(self._all) > _MOST_UNSCROLLED
        suspected = [ranks for ranks in self._all if ranks[0] in self._suspects]
        pinned = suspected[:_MOST_PINNED] if scrolls else []
        top = HEIGHT + len(self._charts) * CHART_HEIGHT
        head = [*self._axis.labels, *self._charts, *self._lanes(pinned, top, "pinned")]
        bottom = top + len(pinned) * self._pitch
        yield f'<div class="lanes{" scrolls" if scrolls else ""}">'
        yield from self._axis.frame("The step and the memory", HEIGHT - 4, bottom, head)
        lanes, height = self._lanes(self._all, 0, "lane"), len(self._all) * self._pitch
        yield from self._axis.frame("What each rank did over time", 0, height, lanes)
        is_folded = any(len(ranks) > 1 for ranks in self._all)
        yield f'</div>\n<p class="aside legend">{_LEGEND}{_OF_FOLDS * is_folded}</p>\n'

    def _lanes(self, lanes: Sequence[list[int]], top: int, kind: str) -> Iterator[str]:
        half = self._pitch // 2
        for row, ranks in enumerate(lanes):
            label = f"rank {ranks[0]}"
            if len(ranks) > 1:
                label = f"{len(ranks):,} ranks<title>{shortened(named(ranks), 1000)}</title>"
            yield (
                f'<g class="{kind}{" first-failure" if ranks[0] in self._suspects else ""}" '
                f'data-rank="{ranks[0]}" '
                f'transform="translate(0 {top + row * self._pitch + half})">'
                f'<rect y="{-half}" width="{WIDTH}" height="{self._pitch}"/>'
                f'<text x="6" y="4">{label}</text>'
            )
            if known := [self._ranks[rank] for rank in ranks if rank in self._ranks]:
                known.sort(key=lambda rank: rank.ending.process.last_seen)
                yield from self._life(known[len(known) // 2], ranks)
                yield from self._marks(ranks)
                yield _gauge(max(known, key=memory_of).ending)
            state, *others = {state_of(self._ranks.get(rank)) for rank in ranks}
            state = "various" if others else as_html(state)
            yield f'<text class="state" x="{LABELS}" y="4">{state}</text></g>\n'

    def _life(self, rank: Rank, sharers: list[int]) -> Iterator[str]:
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
            for run in re.finditer("1+", self._timeline.activity(sharers))
        )
        yield f'<path class="active" d="{runs}"/>'
        if rank.is_over:
            reach = self._pitch // 2 - 2
            lasted = duration(process.last_seen - process.began)
            yield (
                f'<path class="end" d="M{x(process.last_seen)} {-reach}v{2 * reach}">'
                f"<title>after {lasted}: {as_html(rank.detail)}</title></path>"
            )

    def _marks(self, ranks: list[int]) -> Iterator[str]:
        for mark in self._timeline.marks_of(ranks):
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
