"""The page's grouped stacks."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from hybridlog._runs.page.markup import escaped
from hybridlog._runs.report.describe import location
from hybridlog._runs.stacks.frames import Frame, is_users, outline, user_frame
from hybridlog._runs.stacks.places import Group
from hybridlog._runs.text.humanize import counted, named, shortened

_MOST_GROUPS = 48


def stack_cards(groups: Sequence[Group], suspects: frozenset[int]) -> Iterator[str]:
    """The suspects' come first. The largest group is always among those shown."""
    ordered = sorted(groups, key=lambda group: suspects.isdisjoint(group.ranks))
    shown = ordered[:-1][: _MOST_GROUPS - 1] + ordered[-1:]
    yield '<div id="stacks">\n'
    for group in shown:
        count = (
            f' <span class="aside">({len(group.ranks):,})</span>' if len(group.ranks) > 4 else ""
        )
        kind = "stack" if suspects.isdisjoint(group.ranks) else "stack first-failure"
        yield f'<section class="{kind}"><h3>{shortened(named(group.ranks), 300)}{count}</h3>\n'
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
    path = escaped(shortened(frame.file or frame.library or "", 300))
    return f'<div class="frame{" own" if is_own else ""}" title="{path}">{_name(frame)}</div>\n'


def _name(frame: Frame) -> str:
    return (
        f"{escaped(location(frame))} <span>{escaped(shortened(frame.function or '', 200))}</span>"
    )
