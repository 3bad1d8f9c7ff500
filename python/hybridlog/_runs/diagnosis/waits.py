"""The graph of who waits for whom. The ranks where the waits end are to blame."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile

from hybridlog._runs.diagnosis.cycles import on_every_cycle
from hybridlog._runs.diagnosis.states import State
from hybridlog._runs.model.groups import DEFAULT_GROUP, Group
from hybridlog._runs.stacks.collectives import (
    BACKWARD,
    BARRIER,
    GPU,
    UNNAMED,
    Call,
    shows_native_calls,
    waits_for_gpu,
)
from hybridlog._runs.stacks.frames import users_functions
from hybridlog._runs.stacks.snapshots import Thread


@dataclass(frozen=True, eq=False)
class Wait:
    """Ranks that wait for the same share one, so that the graph stays small in a large job."""

    call: Call
    group: tuple[int, ...] | None = None
    targets: tuple[int, ...] | None = None  # None if unknown; empty if nobody is missing
    is_certain: bool = False  # the files rule out that the targets have done their part


class Graph:
    def __init__(self, states: Sequence[State], world_size: int) -> None:
        self.states = {state.rank: state for state in states}
        self._world = tuple(range(world_size))
        self._entered: dict[object, dict[int, int]] = defaultdict(dict)
        self._calls: dict[object, set[Call]] = defaultdict(set)  # by group and number
        for state in states:
            for group in state.groups:
                self._entered[group.key][state.rank] = group.entered
                for number, call, _ in group.last:
                    self._calls[group.key, number].add(call)
        self._least = {key: min(of.values()) for key, of in self._entered.items()}
        self._most = {key: max(of.values()) for key, of in self._entered.items()}
        # Nothing suggests that ranks can be in different calls by design.
        self.is_flat = not any(_has_smaller_group(state, world_size) for state in states)
        self._members: dict[object, tuple[int, ...]] = {}
        self._made: dict[object, Wait] = {}
        self._settle_unclear()
        self.waits = {state: waits for state in states if (waits := self._waits_of(state))}
        self.distinct_waits = set(chain.from_iterable(self.waits.values()))
        self.waiting = [state for state in states if state.doing == "waiting"]

    def members(self, group: Group) -> tuple[int, ...] | None:
        """Version 2 does not list them, so they are known only if all have told of the group."""
        if group.key not in self._members:
            size, found = len(self._world), self._entered[group.key]
            if group.members:
                runs = (takewhile(size.__gt__, run) for run in group.members)
                self._members[group.key] = tuple(sorted(set(chain.from_iterable(runs))))
            elif group.size >= size:
                self._members[group.key] = self._world
            elif len(found) == group.size:
                self._members[group.key] = tuple(found)
        return self._members.get(group.key)

    def unfinished(self, state: State) -> list[Group]:
        """The groups in which it has entered a collective that may still be held up."""
        groups = state.groups if (state.call or UNNAMED).is_counted else ()
        if state.blocked and state.blocked.group is not None:
            return [group for group in groups if group.name == state.blocked.group]
        if len(groups) == 1 and state.call not in (None, GPU, UNNAMED):
            return [*groups]
        return [*filter(self._is_unfinished, groups)]

    def awaited_by(self, states: Iterable[State]) -> set[int]:
        """The ranks that one of those may be waiting for."""
        waits = {wait for state in states for wait in self.waits.get(state, ())}
        if not waits or any(wait.targets is None for wait in waits):
            return set(self._world)
        return set(chain.from_iterable(wait.targets or () for wait in waits))

    def ends(self, *doing: str) -> list[State]:
        """The ranks in those states that somebody may be waiting for, and that wait for nobody."""
        awaited = self.awaited_by(self.waits)
        found = [one for one in self.states.values() if one.doing in doing and one.rank in awaited]
        # The counts alone say that the rest wait, as they do if they poll.
        return [state for state in found if state not in self.waits] or found

    def deadlocked(self) -> list[State]:
        """Correct ranks form no cycle among themselves, so the wrong one lies on all of them."""
        edges: dict[object, Collection[object]] = {}
        for state in self.waiting:
            edges[state.rank] = certain = [wait for wait in self.waits[state] if wait.is_certain]
            edges.update((wait, wait.targets or ()) for wait in certain)
        found = on_every_cycle(edges)
        return [state for state in self.waiting if state.rank in found]

    def _is_unfinished(self, group: Group) -> bool:
        """Where the rank does not say, it is if a peer has made no such call."""
        if group.completed is not None:
            return group.completed < group.entered
        is_ahead = group.entered > self._least[group.key]
        return is_ahead or len(self._calls[group.key, group.entered]) > 1

    def _settle_unclear(self) -> None:
        """Some stacks can be told from a wait only by what the other ranks do."""
        states = self.states.values()
        waiting = {one.thread: one.call for one in states if one.thread and one.doing == "waiting"}
        usual = {thread.python[:1]: call for thread, call in waiting.items()}
        in_loop = {one for thread in waiting for one in users_functions(thread.python)}
        # Ranks in a barrier may have left the training loop.
        waits_show = any(shows_native_calls(one) for one in waiting if waiting[one] != BARRIER)
        has_gpus = any(one.call == GPU or one.ending.work for one in states)
        # NCCL numbers its sends too, so one that hangs can pass for a finished collective.
        groups = (group for state in states for group in state.groups)
        with_sends = {one.key for one in groups if one.is_nccl and one.completed is None}

        def may_hide_wait(state: State, thread: Thread) -> bool:
            if any(map(self._is_unfinished, state.groups)) or (has_gpus and not state.stall):
                return True
            if any(one.may_hide_wait and one.members for one in state.groups):
                return True
            # Where the counts leave it open, as in version 2, a rank does not wait if the peers'
            # waits show, and it is outside torch in a function that none of them is in.
            own = users_functions(thread.python[:1])
            if waits_show and own and in_loop.isdisjoint(own):
                return False
            return any(one.may_hide_wait or one.key in with_sends for one in state.groups)

        for state in states:
            thread = state.thread
            if _may_wait_to_launch(state):
                state.call = GPU
            is_unclear = state.doing == "stuck" and not shows_native_calls(thread)
            if is_unclear and state.ending.process.may_hide_stall:
                state.doing, state.call = "waiting", UNNAMED  # so it has no counts either
            elif thread is None or state.ending.symptom == "timed out":
                continue
            elif is_unclear and thread.python:
                if thread.python[:1] in usual or may_hide_wait(state, thread):
                    state.doing, state.call = "waiting", usual.get(thread.python[:1], UNNAMED)
            elif state.call == BACKWARD and not (state.ending.symptom or has_gpus):
                # It sleeps there for its peers, or else for a thread that the files may lack.
                is_behind = any(one.entered < self._most[one.key] for one in state.groups)
                if is_behind and not may_hide_wait(state, thread):
                    state.doing, state.call = "stuck", None

    def _waits_of(self, state: State) -> list[Wait]:
        if state.doing not in ("waiting", "stuck"):
            return []
        call = state.call or UNNAMED
        if call.is_point_to_point:
            return [self._for_peer(state, call)]
        waits = [(self._in_group(call, group), group) for group in self.unfinished(state)]
        if state.doing == "stuck":
            return [wait for wait, _ in waits if wait.targets]
        # With nothing missing in any group, a GPU or a `wait()` may still be waiting for a send.
        # And under TORCH_DISTRIBUTED_DEBUG, a call waits before it is counted.
        is_named = call not in (GPU, UNNAMED)
        is_counted = {wait for wait, group in waits if group.completed is not None or group.last}
        known = [wait for wait, _ in waits if wait.targets or (is_named and wait in is_counted)]
        return known or [self._made.setdefault(call, Wait(call))]

    def _for_peer(self, state: State, call: Call) -> Wait:
        blocked = state.blocked
        if blocked is None or blocked.peer is None or blocked.peer >= len(self._world):
            return self._made.setdefault(call, Wait(call))
        group = next(map(self.members, self.unfinished(state)), None)
        peer = self.states.get(blocked.peer)
        theirs = peer.blocked if peer and peer.call and peer.call.is_send != call.is_send else None
        if theirs and (theirs.peer, theirs.group) == (state.rank, blocked.group):
            return Wait(call, group, ())  # the two match, so it is the link
        return Wait(call, group, (blocked.peer,), is_certain=True)

    def _in_group(self, call: Call, group: Group) -> Wait:
        key = call, group.key, group.entered
        if key not in self._made:
            members = self.members(group)
            targets = tuple(rank for rank in members or self._world if self._may_lag(rank, group))
            self._made[key] = Wait(call, members, targets, group.is_exact)
        return self._made[key]

    def _may_lag(self, rank: int, group: Group) -> bool:
        if (entered := self._entered[group.key].get(rank)) is not None:
            return entered < group.entered
        if (state := self.states.get(rank)) is None:
            return True
        return state.doing != "waiting" and not (state.counts and not self.members(group))


def _may_wait_to_launch(state: State) -> bool:
    """Any call of NCCL may block on a full queue of kernels, unless native frames rule that out."""
    thread, blocked = state.thread, state.blocked
    if not (thread and blocked) or state.call == BARRIER:
        return False
    is_nccl = any(one.is_nccl and one.name == blocked.group for one in state.groups)
    return is_nccl and (waits_for_gpu(thread) or not shows_native_calls(thread))


def _has_smaller_group(state: State, world_size: int) -> bool:
    """The two ends of a send count as one."""
    work, logged = state.ending.work, state.ending.process.logged_error
    calls = filter(None, (state.call, work and Call(work.name)))
    sizes = (group.size for group in state.groups)
    is_named = logged is not None and logged.group not in (None, DEFAULT_GROUP)
    return (
        is_named
        or any(one.is_point_to_point for one in calls)
        or any(1 < n < world_size for n in sizes)
    )
