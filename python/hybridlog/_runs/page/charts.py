"""The page's charts of the step, its time and the memory, with lines for each lane's ranks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from hybridlog._runs.pace import Pace
from hybridlog._runs.page.axis import HEIGHT, LABELS, LEFT, RIGHT, Axis
from hybridlog._runs.report.contents import Report
from hybridlog._runs.text.humanize import named, shortened, size

CHART_HEIGHT, _PLOT_HEIGHT = 70, 54
# A limit further above the ranks than this would press their lines flat.
_FURTHEST_LIMIT = 4
_DRAWN_OF_A_LANE = 8
_step = "{:.10g}".format

# For each rank, its values over time.
_Lines = dict[int, list[tuple[datetime, float]]]


def charts(report: Report, axis: Axis, lanes: Sequence[list[int]]) -> list[str]:
    """One below the other. A chart that has no data is left out."""
    steps: _Lines = {}
    memory: _Lines = {}
    limits: set[float] = set()
    processes = {rank.ending.rank: rank.ending.process for rank in report.ranks}
    last_steps, last_memory = {}, {}
    for rank, process in processes.items():
        if (step := process.series.last_step()) is not None:
            last_steps[rank] = step
        if (last := process.series.last_memory()) and last.memory:
            last_memory[rank] = last.memory
            limits.update(filter(None, [last.limit]))
    # The captions name the extremes, so their lines are always among those drawn.
    chosen = {
        pick(of, key=of.__getitem__)
        for of in (last_steps, last_memory)
        if of
        for pick in (min, max)
    }
    for ranks in lanes:
        chosen.update(ranks[:: -(-len(ranks) // _DRAWN_OF_A_LANE)])
    for rank in chosen & processes.keys():
        samples = list(processes[rank].series)
        if line := [(one.time, one.step) for one in samples if one.step is not None]:
            steps[rank] = [*line, (processes[rank].last_seen, line[-1][1])]
        if line := [(one.time, one.memory) for one in samples if one.memory]:
            memory[rank] = line
    drawn: list[str] = []
    if steps:
        low, high = _extent(steps)
        paths = _paths(steps, axis, report.suspects, low, high, "H{}V{}")
        caption = f"last step {_range(last_steps.values(), _step)}"
        drawn.append(_chart("step", 0, _step(low), _step(high), paths, caption))
    if report.pace and report.pace.step_times:
        drawn.append(_step_time(report.pace, axis, len(drawn)))
    if memory:
        (_, high), limit, paths = _extent(memory), min(limits, default=0), ""
        if 0 < limit <= _FURTHEST_LIMIT * high:
            high = max(high, limit)
            paths = f'<path class="limit" d="M{LEFT} {_y(limit, 0, high)}H{RIGHT}">'
            paths += f"<title>the limit, {size(limit)}</title></path>"
        paths += _paths(memory, axis, report.suspects, 0, high, "L{} {}")
        caption = f"last {_range(last_memory.values(), size)}"
        caption += f", limit {_range(limits, size)}" if limits else ""
        drawn.append(_chart("memory", len(drawn), "0", size(high), paths, caption))
    return drawn


def _step_time(pace: Pace, axis: Axis, row: int) -> str:
    """A pause is cut off at the top, or it would press the other steps flat."""
    points, usual = pace.step_times, pace.seconds_per_step or 0
    highest = max(seconds for _, seconds in points)
    high = min(highest, _FURTHEST_LIMIT * usual) or highest
    # A value holds up to its time. A slope would make one pause look like a creeping slowdown.
    corners = [(axis.x_of_seconds(at), _y(min(one, high), 0, high)) for at, one in points]
    path = "M{} {}".format(*corners[0]) + "".join(f"V{y}H{x}" for x, y in corners)
    line = f'<path class="line" d="{path}"/>'
    caption = f"median {_seconds(usual)}, highest {_seconds(highest)}"
    return _chart("step time", row, "0", _seconds(high), line, caption)


def _seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:,.{value < 100:d}f} s"


def _chart(name: str, row: int, low: str, high: str, paths: str, caption: str) -> str:
    top, middle = HEIGHT + row * CHART_HEIGHT + 6, _PLOT_HEIGHT // 2 + 4
    return (
        f'<g id="{name.replace(" ", "-")}" class="chart" transform="translate(0 {top})">'
        f'<path class="grid" d="M{LEFT} {_PLOT_HEIGHT}H{RIGHT}"/>'
        f'<text x="6" y="{middle}">{name}</text>'
        f'<text class="scale" x="{LEFT - 5}" y="7">{high}</text>'
        f'<text class="scale" x="{LEFT - 5}" y="{_PLOT_HEIGHT}">{low}</text>\n'
        f'{paths}<text class="caption" x="{LABELS}" y="{middle}">{caption}</text></g>\n'
    )


def _paths(
    lines: _Lines, axis: Axis, suspects: frozenset[int], low: float, high: float, stroke: str
) -> str:
    """Ranks whose lines coincide share one. The suspects' lie on top."""
    alike = defaultdict(list)
    for rank, values in lines.items():
        points = [(round(axis.x(time)), _y(value, low, high)) for time, value in values]
        path = "M{} {}".format(*points[0]) + "".join(stroke.format(*at) for at in points)
        alike[rank in suspects, path].append(rank)
    return "".join(
        f'<path class="line{" first-failure" if is_suspected else ""}" d="{path}">'
        f"<title>{shortened(named(ranks), 200)}</title></path>\n"
        for (is_suspected, path), ranks in sorted(alike.items())
    )


def _y(value: float, low: float, high: float) -> int:
    return round(_PLOT_HEIGHT * (high - value) / (high - low)) if high > low else 0


def _extent(lines: _Lines) -> tuple[float, float]:
    values = [value for line in lines.values() for _, value in line]
    return min(values), max(values)


def _range(values: Iterable[float], spell: Callable[[float], str]) -> str:
    ordered = sorted(values)
    low, high = spell(ordered[0]), spell(ordered[-1])
    return low if low == high else f"{low} to {high}"
