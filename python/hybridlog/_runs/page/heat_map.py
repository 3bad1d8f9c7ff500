"""The page's heat map of who was waited for: ranks down, and time across."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import mul
from statistics import median
from typing import NamedTuple

from hybridlog._runs.page.axis import HEIGHT, LABELS, Axis
from hybridlog._runs.report.contents import Report
from hybridlog._runs.text.humanize import counted

_MOST_ROWS = 32
# In a larger job so many ranks get rows of their own, and the others share so many.
_MOST_SINGLED_OUT, _BANDS = 8, 16
# A rank that the report does not name gets one if it stands out: by so many times the median.
_ODD, _LEAST_ODD_PERCENT = 3, 5
_PITCH = 16
_SHADE, _DARKEST = 5, 50  # percent
_UNNOTICED_STRETCH = 1.05

_Span = tuple[float, float]


class _Row(NamedTuple):
    ranks: Sequence[int]
    percents: bytes  # the highest of theirs in each column


def draw_heat_map(report: Report, axis: Axis) -> Iterator[str]:
    if not report.pace or len(report.pace.waited_for.rows) < 2:
        return
    columns, percents, stretch = report.pace.waited_for
    lengths = [ended - began for began, ended in columns]
    if not (read := sum(lengths)):
        return
    shares = {rank: sum(map(mul, row, lengths)) / read for rank, row in percents.items()}
    late = {
        rank for loss in report.pace.losses if not loss.cause.moves for rank in loss.cause.ranks
    }
    rows = _rows(percents, shares, late)
    # A long run is read in evenly spaced windows, which would each be too narrow to see.
    edges = _edges(columns, stretch, axis)
    drawing = [*axis.labels]
    for number, row in enumerate(rows):
        most = max(map(shares.__getitem__, row.ranks))
        is_late = len(row.ranks) == 1 and row.ranks[0] in late
        drawing.append(
            f'<g class="heat{" late" * is_late}" '
            f'transform="translate(0 {HEIGHT + number * _PITCH + _PITCH // 2})">'
            f'<text x="6" y="4">{_label(row.ranks)}</text>{"".join(_cells(row.percents, edges))}'
            f'<text class="share" x="{LABELS}" y="4">{"up to " * (len(row.ranks) > 1)}'
            f"{most:.0f}% of the time</text></g>\n"
        )
    yield "<h2>Who was waited for</h2>\n"
    yield from axis.frame("Who was waited for", HEIGHT - 4, HEIGHT + len(rows) * _PITCH, drawing)
    scale = "".join(f'<b style="opacity:{one / 5}">&#9608;</b>' for one in range(1, 6))
    legend = f'<span class="scale">{scale}</span> A rank worked while most others waited: '
    legend += f"for {_DARKEST // 5}% of the time, to {_DARKEST}% or more."
    if len(percents) > _MOST_ROWS:
        legend += " A shared row shows the highest of its ranks, less those that have their own."
    if stretch > _UNNOTICED_STRETCH:
        legend += f" Windows that hold {1 / stretch:.1%} of the time are stretched to fill it."
    yield f'<p class="aside legend">{legend}</p>\n'


def _edges(columns: Sequence[_Span], stretch: float, axis: Axis) -> list[_Span]:
    """A window is stretched back from its end. A gap in the samples stays blank."""
    edges, reached = [], columns[-1][1]
    for began, ended in reversed(columns):
        end = min(ended, reached)
        reached = end - stretch * (ended - began)
        edges.append((axis.x_of_seconds(reached), axis.x_of_seconds(end)))
    return edges[::-1]


def _rows(percents: dict[int, bytes], shares: dict[int, float], late: set[int]) -> list[_Row]:
    ranks = sorted(percents)
    if len(ranks) <= _MOST_ROWS:
        return [_Row([rank], percents[rank]) for rank in ranks]
    much = max(_ODD * median(shares.values()), _LEAST_ODD_PERCENT)
    apart = [rank for rank in ranks if rank in late or shares[rank] > much]
    apart = sorted(apart, key=lambda rank: (rank not in late, -shares[rank]))[:_MOST_SINGLED_OUT]
    rows = [_Row([rank], percents[rank]) for rank in apart]
    size = -(-len(ranks) // _BANDS)
    for start in range(0, len(ranks), size):
        if band := [rank for rank in ranks[start : start + size] if rank not in apart]:
            highest = map(max, zip(*map(percents.__getitem__, band), strict=True))
            rows.append(_Row(band, bytes(highest)))
    return rows


def _label(ranks: Sequence[int]) -> str:
    if len(ranks) == 1:
        return f"rank {ranks[0]}"
    return f"{ranks[0]}-{ranks[-1]}<title>{counted(len(ranks), 'rank')}</title>"


def _cells(percents: bytes, edges: Sequence[_Span]) -> Iterator[str]:
    """One path for each shade."""
    spans: dict[int, list[_Span]] = defaultdict(list)
    for percent, (left, right) in zip(percents, edges, strict=True):
        alike = spans[min(percent // _SHADE * _SHADE, _DARKEST)]
        joins = alike and alike[-1][1] == left
        alike.append((alike.pop()[0] if joins else left, right))
    for shade, alike in sorted(spans.items()):
        path = "".join(f"M{left} 0H{right}" for left, right in alike)
        opacity = f'opacity="{shade / _DARKEST}"' if shade else 'class="none"'
        upper = 100 if shade == _DARKEST else shade + _SHADE
        yield f'<path {opacity} d="{path}"><title>{shade} to {upper}%</title></path>'
