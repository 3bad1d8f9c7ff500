"""Finds the ranks that wait in another collective than the rest of their group."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hybridlog._runs.diagnosis.states import State
from hybridlog._runs.diagnosis.waits import Graph
from hybridlog._runs.model.groups import Group
from hybridlog._runs.stacks.collectives import BACKWARD, BARRIER, GPU, UNNAMED, Call
from hybridlog._runs.stacks.frames import Frame, user_frame, users_functions
from hybridlog._runs.stacks.snapshots import Thread

_DESTROY = Call("destroy_process_group")
_LAST_CALLS = (BARRIER, Call("monitored_barrier"), _DESTROY)


class Party(NamedTuple):
    """Ranks that made the same call."""

    call: Call
    states: list[State]
    thread: str | None = None  # the name of the one that made it, if not the main thread

    def stack_of(self, state: State) -> Thread | None:
        if self.thread is None:
            return state.thread if state.thread and state.thread.is_main else state.ending.thread
        return next((one for one in state.ending.other_threads if one.name == self.thread), None)


class Mismatch(NamedTuple):
    parties: list[Party]  # that of the fewest ranks first
    members: Sequence[int]

    @property
    def odd(self) -> list[State]:
        """Those that differ from a majority of the group, if there is one."""
        *others, most = self.parties
        has_majority = 2 * len(most.states) > len(self.members)
        return [state for party in others for state in party.states] if has_majority else []


def find_mismatch(graph: Graph, is_proven: bool) -> Mismatch | None:
    """`is_proven` if gloo has found one, which the files then only have to place."""
    for members, inside in _groups(graph):
        found = _by_recorder(inside) or _by_error(inside) or _by_stack(inside, is_proven)
        if found := found or _by_barrier(inside):
            return Mismatch(found, members)
    return None


def out_of_work(graph: Graph, mismatch: Mismatch | None) -> list[Party]:
    """Those that are at the program's closing call while others still train, and those others."""
    parties = sorted(mismatch.parties if mismatch else (), key=lambda one: one.call != _DESTROY)
    if parties and parties[0].call == _DESTROY:
        return parties
    last = max((step for one in graph.waiting if (step := _step(one)) is not None), default=0)
    furthest = [one for one in graph.waiting if _step(one) == last]
    stacks = {one.thread.python for one in furthest if one.thread}
    # A rank with other work, such as an evaluator, may be there by design.
    needed = graph.awaited_by(furthest).union(one.rank for party in parties for one in party.states)

    def has_left_loop(state: State) -> bool:
        step, thread, groups = _step(state), state.thread, graph.unfinished(state)
        if state.call not in _LAST_CALLS or step is None or step >= last or not (thread and stacks):
            return False
        if not (all(one.size >= len(graph.states) for one in groups) if groups else graph.is_flat):
            return False  # the closing call is of all ranks
        return state.rank in needed and all(_has_returned(thread.python, one) for one in stacks)

    if not (done := [*filter(has_left_loop, graph.waiting)]):
        return []
    calls = {one.call or UNNAMED for one in furthest}
    call = calls.pop() if len(calls) == 1 else UNNAMED
    return [Party(done[0].call or UNNAMED, done), Party(call, furthest)]


def call_place(thread: Thread | None) -> Frame | None:
    return user_frame(thread.python) if thread else None


_Inside = Mapping[State, Group | None]


def _groups(graph: Graph) -> Iterator[tuple[Sequence[int], _Inside]]:
    """Each group's members, and those of them that may be in one of its collectives."""
    waiting = [one for one in graph.waiting if not (one.call or UNNAMED).is_point_to_point]
    found: dict[object, tuple[Sequence[int], dict[State, Group | None]]] = {}
    for state in waiting:
        for group in graph.unfinished(state):
            if (members := graph.members(group)) is not None:
                found.setdefault(group.key, (members, {}))[1][state] = group
    yield from found.values()
    # With no smaller group, a rank that has not told of its own can only be in that of all.
    if graph.is_flat and len(found) < 2:
        yield [*graph.states], dict.fromkeys(waiting) | next(iter(found.values()), ((), {}))[1]


def _split(made: Mapping[State, tuple[Call, Hashable]]) -> list[Party]:
    alike = defaultdict(list)
    for state, key in made.items():
        alike[key].append(state)
    found = [Party(call, states) for (call, _), states in alike.items()]
    return sorted(found, key=lambda party: len(party.states)) if len(found) > 1 else []


def _by_recorder(inside: _Inside) -> list[Party]:
    """The first collective that the ranks recorded differently."""
    by_number: dict[int, dict[State, tuple[Call, Hashable]]] = defaultdict(dict)
    threads = {}
    for state, group in inside.items():
        for number, call, thread in group.last if group else ():
            by_number[number][state], threads[number, state] = (call, None), thread
    for number in sorted(by_number):
        if found := _split(by_number[number]):
            return [party._replace(thread=threads[number, party.states[0]]) for party in found]
    return []


def _by_error(inside: _Inside) -> list[Party]:
    """NCCL's calls return at once, so a stack does not show the one that is stuck."""
    made: dict[State, tuple[Call, Hashable]] = {}
    numbers = set()
    for state, group in inside.items():
        work, logged = state.ending.work, state.ending.process.logged_error
        if work is None or (group and logged and logged.group not in (None, group.name)):
            continue
        if not (call := Call(work.name, work.shape, work.elements)).is_point_to_point:
            made[state] = call, None
            numbers.add(work.number)
    return _split(made) if len(numbers) == 1 else []


def _by_barrier(inside: _Inside) -> list[Party]:
    """NCCL's barrier blocks, so a rank that has gone past it unfinished called something else."""
    groups = {one: group for one, group in inside.items() if group and not group.last}
    number = min((g.entered for one, g in groups.items() if one.call == BARRIER), default=0)
    return _split(
        {
            one: (BARRIER if one.call == BARRIER and group.entered == number else UNNAMED, None)
            for one, group in groups.items()
            if one.call in (BARRIER, BACKWARD, GPU, UNNAMED)
            and (group.completed or 0) < number <= group.entered
        }
    )


def _by_stack(inside: _Inside, is_proven: bool) -> list[Party]:
    """Two lines may well call the same collective, so they must differ in more than the place."""
    made = {
        one: (one.call, place if is_proven else None)
        for one in inside
        if one.call and one.call not in (GPU, UNNAMED) and (place := call_place(one.thread))
    }
    spans = [_unfinished_numbers(one, group) for one in made if (group := inside[one])]
    # Over a broken link, some ranks get out of a collective and into the next.
    if spans and max(first for first, _ in spans) > min(last for _, last in spans):
        return []
    return _split(made)


def _unfinished_numbers(state: State, group: Group) -> tuple[int, int]:
    return (group.completed or 0) + 1 if state.call == BACKWARD else group.entered, group.entered


def _has_returned(own: Sequence[Frame], other: Sequence[Frame]) -> bool:
    """Whether the first stack is in a caller of the other, or the other has caught up with it."""
    callers = users_functions(other)[1:]
    return own == other or any(one in callers for one in users_functions(own)[:1])


def _step(state: State) -> int | None:
    step = state.ending.process.step
    return step if isinstance(step, int) else None
