"""The page's charts of the step and of the memory, with a line for each rank."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime

from hybridlog._runs.page.axis import LABELS, LEFT, RIGHT, Axis
from hybridlog._runs.report.contents import Report
from hybridlog._runs.text.humanize import named, shortened, size

_HEIGHT, _PLOT_HEIGHT = 70, 54
# A limit further above the ranks than this would press their lines flat.
_FURTHEST_LIMIT = 4

# For each rank, its values over time.
Lines = dict[int, list[tuple[datetime, float]]]


class Charts:
    """A chart that has no data is left out."""

    def __init__(self, report: Report, axis: Axis) -> None:
        self._axis = axis
        self._suspects = report.suspects
        self._steps: Lines = {}
        self._memory: Lines = {}
        self._limits: set[float] = set()
        for ending, *_ in report.ranks:
            samples = list(ending.process.series)
            if steps := [(one.time, one.step) for one in samples if one.step is not None]:
                self._steps[ending.rank] = [*steps, (ending.process.last_seen, steps[-1][1])]
            if memory := [(one.time, one.memory) for one in samples if one.memory]:
                self._memory[ending.rank] = memory
                self._limits.update([one.limit for one in samples if one.limit][-1:])

    @property
    def height(self) -> int:
        return _HEIGHT * (bool(self._steps) + bool(self._memory))

    def draw(self, top: int) -> Iterator[str]:
        if self._steps:
            yield from self._step_chart(top)
        if self._memory:
            yield from self._memory_chart(top + _HEIGHT * bool(self._steps))

    def _step_chart(self, top: int) -> Iterator[str]:
        low, high = _extent(self._steps)
        yield _opening("step", top, _step(low), _step(high))
        yield from self._lines(self._steps, low, high, "H{}V{}")
        yield _caption(f"last step {_last(self._steps, _step)}")

    def _memory_chart(self, top: int) -> Iterator[str]:
        _, high = _extent(self._memory)
        limit = min(self._limits, default=0)
        shows_limit = 0 < limit <= _FURTHEST_LIMIT * high
        high = max(high, limit) if shows_limit else high
        yield _opening("memory", top, "0", size(high))
        if shows_limit:
            yield (
                f'<path class="limit" d="M{LEFT} {_y(limit, 0, high)}H{RIGHT}">'
                f"<title>the limit, {size(limit)}</title></path>"
            )
        yield from self._lines(self._memory, 0, high, "L{} {}")
        beside = f", limit {_range(self._limits, size)}" if self._limits else ""
        yield _caption(f"last {_last(self._memory, size)}{beside}")

    def _lines(self, lines: Lines, low: float, high: float, stroke: str) -> Iterator[str]:
        """Ranks whose lines coincide share one. The suspects' lie on top."""
        alike = defaultdict(list)
        for rank, values in lines.items():
            points = [(round(self._axis.x(time)), _y(value, low, high)) for time, value in values]
            path = "M{} {}".format(*points[0]) + "".join(stroke.format(*at) for at in points)
            alike[rank in self._suspects, path].append(rank)
        for (is_suspected, path), ranks in sorted(alike.items()):
            yield (
                f'<path class="line{" first-failure" if is_suspected else ""}" d="{path}">'
                f"<title>{shortened(named(ranks), 200)}</title></path>\n"
            )


def _opening(name: str, top: int, low: str, high: str) -> str:
    return (
        f'<g id="{name}" class="chart" transform="translate(0 {top + 6})">'
        f'<path class="grid" d="M{LEFT} {_PLOT_HEIGHT}H{RIGHT}"/>'
        f'<text x="6" y="{_PLOT_HEIGHT // 2 + 4}">{name}</text>'
        f'<text class="scale" x="{LEFT - 5}" y="7">{high}</text>'
        f'<text class="scale" x="{LEFT - 5}" y="{_PLOT_HEIGHT}">{low}</text>\n'
    )


def _caption(text: str) -> str:
    return f'<text class="caption" x="{LABELS}" y="{_PLOT_HEIGHT // 2 + 4}">{text}</text></g>\n'


def _y(value: float, low: float, high: float) -> int:
    return round(_PLOT_HEIGHT * (high - value) / (high - low)) if high > low else 0


def _extent(lines: Lines) -> tuple[float, float]:
    values = [value for line in lines.values() for _, value in line]
    return min(values), max(values)


def _step(step: float) -> str:
    return f"{step:.10g}"


def _last(lines: Lines, spell: Callable[[float], str]) -> str:
    return _range([line[-1][1] for line in lines.values()], spell)


def _range(values: Collection[float], spell: Callable[[float], str]) -> str:
    low, high = spell(min(values)), spell(max(values))
    return low if low == high else f"{low} to {high}"
