"""The page's diagram of who waits for whom: a row for each set of ranks, and arrows between."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hybridlog._runs.page.axis import WIDTH
from hybridlog._runs.report.contents import Report
from hybridlog._runs.report.describe import wait_words
from hybridlog._runs.report.waits import Wait
from hybridlog._runs.stacks.collectives import Call
from hybridlog._runs.text.escaping import as_html
from hybridlog._runs.text.humanize import counted, named, rank_ranges, shortened

_MOST_WAITS = 24
_PITCH, _BOX_LEFT, _BOX_WIDTH = 30, 90, 190


class _Row(NamedTuple):
    ranks: list[int]
    targets: frozenset[int]
    words: str


def draw_waits(report: Report) -> Iterator[str]:
    waits = list(_with_suspects_apart(report))
    waits, left_out = waits[:_MOST_WAITS], waits[_MOST_WAITS:]
    rows = [*_awaited(report, waits, left_out), *(_row(one, report.has_failed) for one in waits)]
    arrows = [
        {end for end, other in enumerate(rows) if not row.targets.isdisjoint(other.ranks)}
        for row in rows
    ]
    cycles = {
        (start, end)
        for start, ends in enumerate(arrows)
        for end in ends
        if start in _reached_from(end, arrows)
    }
    aside = ' <span class="aside">the red arrows form a cycle</span>' if cycles else ""
    yield (
        f"<h2>Who waits for whom{aside}</h2>\n"
        f'<svg id="waits" viewBox="0 0 {WIDTH} {len(rows) * _PITCH}" role="img" '
        'aria-label="Who waits for whom">\n'
    )
    for start, ends in enumerate(arrows):
        yield from (_arrow(start, end, (start, end) in cycles) for end in sorted(ends))
    for number, row in enumerate(rows):
        kind = "node" if report.suspects.isdisjoint(row.ranks) else "node first-failure"
        ranks = named(row.ranks)
        label = ranks if len(ranks) <= 24 else counted(len(row.ranks), "rank")
        yield (
            f'<g class="{kind}" transform="translate({_BOX_LEFT} {_middle(number)})">'
            f"<title>{shortened(ranks, 1000)}</title>"
            f'<rect y="-12" width="{_BOX_WIDTH}" height="24" rx="4"/>'
            f'<text x="8" y="4">{label}</text>'
            f'<text class="words" x="{_BOX_WIDTH + 12}" y="4">{as_html(row.words)}</text></g>\n'
        )
    yield "</svg>\n"
    if left_out:
        yield f'<p class="aside">--json has {counted(len(left_out), "more wait")}.</p>\n'


def _with_suspects_apart(report: Report) -> Iterator[Wait]:
    """Or a box would mark the innocent ranks that wait for the same as a suspect."""
    for is_suspected in (True, False):
        for wait in report.waits:
            if ranks := [rank for rank in wait.ranks if (rank in report.suspects) == is_suspected]:
                yield wait._replace(ranks=ranks)


def _row(wait: Wait, is_over: bool) -> _Row:
    is_plural = len(wait.ranks) > 1
    verb = "waited" if is_over else "wait" if is_plural else "waits"
    words = f"{verb} {wait_words(Call(wait.call), plural=is_plural)}"
    if wait.group:
        words += f", in the group {shortened(rank_ranges(wait.group), 36)}"
    if wait.targets:
        words += f", for {shortened(named(wait.targets), 36)}"
    elif wait.targets is not None:
        words += ", with no rank missing"
    return _Row(wait.ranks, frozenset(wait.targets or ()), words)


def _awaited(report: Report, waits: Sequence[Wait], left_out: Sequence[Wait]) -> Iterator[_Row]:
    """The suspects, and then the ranks that arrows end at, as far as `waits` do not have them."""
    waiting = {rank for wait in waits for rank in wait.ranks}
    cut_off = {rank for wait in left_out for rank in wait.ranks}
    words = {rank.ending.rank: rank.words for rank in report.ranks}
    ends = {frozenset(wait.targets or ()) - waiting for wait in waits}
    parts = {part for ranks in ends for part in (ranks & report.suspects, ranks - report.suspects)}
    parts.add(report.suspects.difference(waiting, cut_off, *ends))
    for ranks in sorted(
        filter(None, parts), key=lambda one: (not one <= report.suspects, min(one))
    ):
        told, *others = {
            "in a wait that is not drawn" if rank in cut_off else words.get(rank, "has no records")
            for rank in ranks
        }
        each = "each: " if len(ranks) > 1 else ""
        yield _Row(sorted(ranks), frozenset(), "" if others else each + shortened(told, 100))


def _reached_from(start: int, arrows: Sequence[set[int]]) -> set[int]:
    reached, new = set[int](), {start}
    while new:
        reached |= new
        new = {end for row in new for end in arrows[row]} - reached
    return reached


def _middle(row: int) -> int:
    return row * _PITCH + _PITCH // 2


def _arrow(start: int, end: int, is_in_cycle: bool) -> str:
    """It leaves a box below the middle and arrives above it, so that both of a pair show."""
    leaves, arrives = _middle(start) + 6, _middle(end) - 5
    bend = max(_BOX_LEFT - 30 - 16 * abs(end - start) - 16 * (end <= start), -24)
    return (
        f'<g class="arrow{" cycle" if is_in_cycle else ""}" data-rows="{start} {end}">'
        f'<path d="M{_BOX_LEFT} {leaves}C{bend} {leaves} {bend} {arrives} '
        f'{_BOX_LEFT - 7} {arrives}"/>'
        f'<path class="head" d="M{_BOX_LEFT} {arrives}l-8-4v8z"/></g>\n'
    )
