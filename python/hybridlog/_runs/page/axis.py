"""The time axis that the page's charts and lanes share."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime

from hybridlog._runs.page.timeline import Timeline
from hybridlog._runs.report.contents import Report
from hybridlog._runs.text.humanize import clock

LEFT, RIGHT, WIDTH = 90, 796, 1120
LABELS = RIGHT + 14
HEIGHT = 22
_UNITS = ((3600, "h"), (60, "min"), (1, "s"), (0.001, "ms"))


class Axis:
    def __init__(self, report: Report, timeline: Timeline) -> None:
        self._report = report
        self._began, self._span = timeline.began, timeline.span
        seconds = self._span.total_seconds()
        self._ticks = [(_x(at / seconds), label) for at, label in _ticks(seconds)]
        self.labels = [f'<text class="tick" x="{x}" y="13">{at}</text>' for x, at in self._ticks]

    def x(self, time: datetime) -> float:
        return _x((time - self._began) / self._span)

    def x_of_seconds(self, since_1970: float) -> float:
        return _x((since_1970 - self._began.timestamp()) / self._span.total_seconds())

    def frame(self, label: str, top: int, bottom: int, drawing: Iterable[str]) -> Iterator[str]:
        """The drawing over the grid, and under a line for the moment that the trouble began."""
        grid = "".join(f"M{x} {top}V{bottom}" for x, _ in self._ticks)
        yield f'<svg viewBox="0 0 {WIDTH} {bottom}" role="img" aria-label="{label}">\n'
        yield f'<path class="grid" d="{grid}"/>\n'
        yield from drawing
        if finding := self._report.finding:
            what = "first failure" if self._report.has_failed else "last progress"
            yield (
                f'<path class="moment" d="M{self.x(finding.time)} {top}V{bottom}">'
                f"<title>{what}, {clock(finding.time)}</title></path>"
            )
        yield "</svg>\n"


def _x(share: float) -> float:
    return round(LEFT + (RIGHT - LEFT) * min(max(share, 0), 1), 1)


def _ticks(seconds: float) -> Iterator[tuple[float, str]]:
    size, unit = next((one for one in _UNITS if seconds >= 2 * one[0]), _UNITS[-1])
    power = 10 ** math.floor(math.log10(seconds / size / 8))
    step = next(power * n for n in (1, 2, 5, 10) if power * n * size * 8 >= seconds * 0.999)
    for index in range(int(seconds / size / step) + 1):
        yield index * step * size, f"{index * step:g} {unit}"
