"""The verdict on ranks that waited too long, from the graph of who waits for whom."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from hybridlog._error_patterns import Cause
from hybridlog._runs.diagnosis.endings import Ending, Kind, cause_of
from hybridlog._runs.diagnosis.findings import Finding, Problem, about
from hybridlog._runs.diagnosis.mismatches import call_place, find_mismatch, out_of_work
from hybridlog._runs.diagnosis.situation import Situation, clearly_before, earliest
from hybridlog._runs.diagnosis.states import State
from hybridlog._runs.diagnosis.without_stacks import came_too_late, set_apart
from hybridlog._runs.diagnosis.workers import in_stuck_worker
from hybridlog._runs.model.events import Raised
from hybridlog._runs.model.processes import GRACE
from hybridlog._runs.stacks.collectives import GPU
from hybridlog._runs.stacks.errors import Error
from hybridlog._runs.stacks.snapshots import Thread
from hybridlog._runs.stacks.threads import waits_for_thread

# A queue that a dead thread has filled is empty by then.
_STARVES_WITHIN = 5 * GRACE


def hang(situation: Situation) -> Finding | None:
    found = (
        _hidden_error(situation)
        or _absent(situation)
        or _left_early(situation)
        or _mismatch(situation)
    )
    if not situation.is_held_up:
        return found
    found = found or _deadlock(situation) or _no_rank_stuck(situation)
    waiting = [state.ending for state in situation.graph.waits]
    return found and replace(
        found, is_held_up=True, waiting=waiting, timeout=situation.first_timeout
    )


def idle(situation: Situation) -> Finding | None:
    """Ranks make no progress, and none is known to wait for another."""
    going = [one for one in situation.graph.states.values() if not one.ending.is_over]
    if situation.is_held_up or not any(one.stall and one.doing != "working" for one in going):
        return None
    return _stalled(situation, "idle", _longest_idle(going))


def _hidden_error(situation: Situation) -> Finding | None:
    """A rank raised, and never got out of its `except` or `finally`."""
    # A rank that is where its peers are has dealt with its error, and gone on.
    usual = {call_place(one.thread) for one in situation.graph.waiting if not one.ending.errors}
    if situation.is_held_up and (stuck := situation.graph.ends("stuck", "frozen")):
        suspects = [stuck[0].ending] if len(stuck) == 1 else []
    elif usual and (situation.is_held_up or (situation.effects and not situation.is_stopped_first)):
        suspects = situation.endings
    else:
        return None
    raisers = [
        one
        for one in suspects
        if _was_handling(one) and call_place(one.thread) not in usual - {None}
    ]
    if not raisers:
        return None
    raiser = min(raisers, key=_error_time)
    error, printed = raiser.errors[0], _event_with(raiser, raiser.errors[0])
    return replace(
        about("hidden_error", "exception", _error_time(raiser), [raiser]),
        stacks=[Thread(error.frames)],
        cause=cause_of(raiser.errors),
        traceback=printed.traceback if printed else None,
        error=error,
    )


def _absent(situation: Situation) -> Finding | None:
    """The waits end at a rank that is stuck somewhere else, or frozen."""
    suspects, is_apart = _stuck(situation) if situation.is_held_up else ([], False)
    if not suspects:
        return None
    if all(one.doing == "frozen" for one in suspects):
        found = about(
            "frozen",
            "stalled",
            min(one.ending.time for one in suspects),
            [one.ending for one in suspects],
        )
        return replace(found, cause="frozen", stacks=())
    # The others would be waiting in any case, and it may only be polling for what that one makes.
    working = [] if situation.first_timeout else _awaited_workers(situation)
    found = _stalled(situation, "absent", [*suspects, *working])
    if situation.missing and not is_apart:
        ranks = sorted([*found.suspects, *situation.missing])
        found = replace(found, rank=None, stacks=(), suspects=ranks)
    if found.rank is None:
        return replace(found, traceback=_timeouts_traceback(situation))
    (state,) = suspects
    died = state.ending.process.thread_error
    if (
        died
        and found.time - died.time < _STARVES_WITHIN
        and (not state.ending.thread or waits_for_thread(state.ending.thread))
    ):
        found = replace(
            found,
            error=died.chain[0],
            thread_error=died,
            traceback=died.traceback,
            stacks=[state.ending.thread],
        )
    return in_stuck_worker(situation, found)


def _awaited_workers(situation: Situation) -> list[State]:
    """The ranks at work that are known to be waited for."""
    graph = situation.graph
    waits = {wait for waits in graph.waits.values() for wait in waits}
    targets = {rank for wait in waits for rank in wait.targets or ()}
    return [one for one in graph.ends("working") if one.rank in targets and not one.stall]


def _stuck(situation: Situation) -> tuple[list[State], bool]:
    """The likeliest of those ranks, and whether evidence of their own sets them apart."""
    graph, timeout = situation.graph, situation.first_timeout
    stuck = graph.ends("stuck", "frozen")
    if any(one.stall or one.doing == "frozen" for one in stuck):
        stuck = _longest_idle(stuck, graph.waiting)
        return stuck, all(one.stall for one in stuck)
    if timeout is None and not any(one.thread for one in stuck):
        return [], False  # they are about to record their stalls, which may well be waits
    apart = []
    if (
        not stuck
        and timeout
        and graph.is_flat
        and not any(one.process.stall for one in situation.endings)
    ):
        apart = came_too_late(situation.endings, timeout)
    elif not any(one.thread for one in stuck):
        apart = set_apart([one.ending for one in stuck], situation.with_symptom("timed out"))
    return [graph.states[one.rank] for one in apart] or stuck, bool(apart)


def _left_early(situation: Situation) -> Finding | None:
    """The waits end at a rank that has exited with status 0."""
    stop = earliest(situation.terminated) if situation.terminated else None
    missed = [one for one in situation.lost_a_peer if not (stop and clearly_before(stop, one))]
    if not (missed or situation.is_held_up) or situation.missing or situation.mismatched:
        return None
    if not (
        gone := [one.ending for one in situation.graph.ends("gone") if one.ending.end != "left"]
    ):
        return None
    first = earliest(situation.effects or gone)
    kind: Kind = "signal" if first.kind == "signal" else "exception"
    found = about("left_early", kind, min(first.time, earliest(gone).time), gone)
    found = replace(found, witnesses=situation.lost_a_peer)
    if all(one.finished_after_sigterm for one in gone):
        return replace(found, kind="terminated")
    return replace(found, cause="uneven_work", traceback=first.traceback)


def _mismatch(situation: Situation) -> Finding | None:
    """The ranks of a group wait, but not in the same collective. One that stands alone is named."""
    proof = situation.mismatched
    if not (situation.is_held_up or proof) or situation.missing:
        return None
    found = find_mismatch(situation.graph, bool(proof))
    uneven = out_of_work(situation.graph, found)
    if not (found or uneven or proof):
        return None
    states = situation.graph.states
    members = [states[rank] for rank in found.members] if found else [*states.values()]
    odd = uneven[0].states if uneven else (found and found.odd) or members
    subjects = [one.ending for one in odd]
    first = earliest(proof or subjects)
    time = first.time if proof else min(situation.trouble_time, _stalled_since(situation, odd))
    parties = uneven or (found.parties if found else [])
    stacks = {
        state: stack
        for party in parties
        for state, stack in zip(party.states, party.stacks, strict=True)
    }
    return replace(
        about("mismatch", first.kind if proof else "stalled", time, subjects),
        stacks=[stacks.get(one) for one in odd],
        cause="uneven_work" if uneven else "collective_mismatch",
        traceback=subjects[0].traceback if len(subjects) == 1 else first.traceback,
        parties=parties,
        witnesses=[one for one in proof if one.end == "signal"],
    )


def _deadlock(situation: Situation) -> Finding | None:
    """Ranks wait for each other. If all the cycles share one rank, it is in the wrong call."""
    if not (states := situation.graph.deadlocked()):
        return None
    found = _stalled(situation, "deadlock", states)
    cause: Cause = "deadlock" if found.rank is None else "collective_mismatch"
    return replace(found, cause=cause, traceback=earliest(found.subjects).traceback)


def _no_rank_stuck(situation: Situation) -> Finding | None:
    """The waits end at a rank that is at work, or nowhere: it may be the network or a GPU."""
    if working := situation.graph.ends("working"):
        # Its peers may be replaying a graph, which nothing counts.
        is_sure = any(
            wait.call != GPU or wait.targets
            for waits in situation.graph.waits.values()
            for wait in waits
        )
        if situation.first_timeout or (situation.is_ongoing and is_sure):
            return replace(_stalled(situation, "absent", working), is_at_work=True)
        return None
    found = Finding("all_waited", "stalled", situation.trouble_time, suspects=situation.missing)
    return replace(found, traceback=_timeouts_traceback(situation))


def _longest_idle(states: Sequence[State], waiting: Sequence[State] = ()) -> list[State]:
    """One that has made progress for half of the others' wait is at work, as on a checkpoint."""
    waited = [one.ending.idle_time for one in waiting if one.stall]
    longest = min([*waited, max(one.ending.idle_time for one in states)])
    return [
        one
        for one in states
        if one.doing == "frozen" or one.is_late or 2 * one.ending.idle_time >= longest
    ]


def _stalled(situation: Situation, problem: Problem, states: Sequence[State]) -> Finding:
    found = about(
        problem, "stalled", _stalled_since(situation, states), [one.ending for one in states]
    )
    return replace(found, stacks=[one.thread for one in states])


def _stalled_since(situation: Situation, states: Sequence[State]) -> datetime:
    if stalls := [one.stall for one in states if one.stall]:
        return min(stall.since for stall in stalls)
    ending = states[0].ending
    if len(states) == 1 and (ending.active or situation.is_ongoing):
        return min(ending.time - ending.idle_time, situation.trouble_time)
    return situation.trouble_time


def _timeouts_traceback(situation: Situation) -> str | None:
    return situation.first_timeout.traceback if situation.first_timeout else None


def _was_handling(ending: Ending) -> bool:
    """An error that only came at the end of a stall did not bring the stall about."""
    if not ending.errors or ending.end != "exception" or ending.symptom:
        return bool(ending.errors)
    snapshot = ending.stall.snapshot if ending.stall else None
    return bool(snapshot and snapshot.focus.handling)


def _event_with(ending: Ending, error: Error) -> Raised | None:
    """The first event whose traceback has the error."""
    events = filter(None, (*ending.process.caught, ending.process.exception))
    has_it = (e for e in events if error.signature in (x.signature for x in e.chain))
    return next(has_it, None)


def _error_time(ending: Ending) -> datetime:
    event = _event_with(ending, ending.errors[0])
    return min(event.time if event else ending.time, ending.time - ending.idle_time)
