"""Finds the ranks that wait in another collective than their peers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.stacks.collectives import POINT_TO_POINT, UNNAMED, Call
from hybridlog._runs.stacks.frames import Frame, is_users, user_frame

_LAST_CALLS = ("barrier", "monitored_barrier", "destroy_process_group")


class Party(NamedTuple):
    """Ranks that made the same call."""

    call: Call
    endings: list[Ending]


def parties(waiting: Sequence[Ending]) -> list[Party]:
    """The calls that do not match, that of the fewest ranks first. None if all may match."""
    if any(POINT_TO_POINT.fullmatch(_name(one)) for one in waiting):
        return []  # the stages of a pipeline all wait in different places
    found = _by_watchdog(waiting) or _by_place(waiting) or _by_recorder(waiting)
    return [] if found and _is_whole_group(found[0].endings, len(waiting)) else found


def call_place(ending: Ending) -> Frame | None:
    return user_frame(ending.thread.python) if ending.thread else None


def has_left_loop(odd: Ending, other: Ending) -> bool:
    """Whether it was at the program's closing call while the other was still training."""
    if _name(odd) not in _LAST_CALLS or not odd.thread or not other.thread:
        return False
    own, others = _functions(odd.thread.python), _functions(other.thread.python)
    has_returned = bool(own) and own[0] in others[1:]
    steps = odd.process.step, other.process.step
    is_behind = isinstance(steps[0], int) and isinstance(steps[1], int) and steps[0] < steps[1]
    return _name(odd) == "destroy_process_group" or (has_returned and is_behind)


def _name(ending: Ending) -> str:
    return (ending.waits_in or UNNAMED).name or ""


def _functions(frames: Sequence[Frame]) -> list[tuple[str | None, str | None]]:
    return [(frame.file, frame.function) for frame in frames if is_users(frame)]


def _split(
    waiting: Sequence[Ending], call_of: Callable[[Ending], tuple[Call, Hashable]]
) -> list[Party]:
    alike = defaultdict(list)
    for ending in waiting:
        alike[call_of(ending)].append(ending)
    found = [Party(call, endings) for (call, _), endings in alike.items()]
    return sorted(found, key=lambda party: len(party.endings)) if len(found) > 1 else []


def _by_watchdog(waiting: Sequence[Ending]) -> list[Party]:
    """NCCL's calls return at once, so a stack does not show the one that is stuck."""
    logged = {ending: ending.process.logged_error for ending in waiting}
    works = {ending: error.work for ending, error in logged.items() if error and error.work}
    if len({number for number, _ in works.values()}) != 1:
        return []
    return _split(list(works), lambda ending: (works[ending][1], None))


def _by_place(waiting: Sequence[Ending]) -> list[Party]:
    """Two lines may well call the same collective, so they must differ in more than the place."""
    placed = [ending for ending in waiting if _name(ending) and call_place(ending)]
    found = _split(placed, lambda ending: (ending.waits_in or UNNAMED, call_place(ending)))
    is_proven = any(ending.symptom == "mismatch" for ending in waiting)
    return found if is_proven or len({party.call for party in found}) > 1 else []


def _by_recorder(waiting: Sequence[Ending]) -> list[Party]:
    """The first collective of a group that its ranks recorded differently."""
    calls: dict[tuple[int, str], dict[Ending, Call]] = defaultdict(dict)
    for ending in waiting:
        for name, group in ending.process.groups.items():
            for number, call in group.calls.items():
                calls[number, name][ending] = call
    for key in sorted(calls):
        made = {ending: (call, None) for ending, call in calls[key].items()}
        if found := _split(list(made), made.__getitem__):
            return found
    return []


def _is_whole_group(endings: Sequence[Ending], all_ranks: int) -> bool:
    """A small group that is stuck by itself, as on a broken link, keeps the others waiting."""
    members = Counter(
        (name, group.number)
        for ending in endings
        for name, group in ending.process.groups.items()
        if group.size == len(endings)
    )
    return 1 < len(endings) < all_ranks and len(endings) in members.values()
