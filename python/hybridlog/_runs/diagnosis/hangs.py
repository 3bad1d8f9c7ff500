"""The verdict on ranks that waited too long, from the graph of who waits for whom."""

from collections.abc import Sequence
from datetime import datetime

from hybridlog._runs.diagnosis.endings import Ending, Kind, cause_of
from hybridlog._runs.diagnosis.findings import Finding, Problem
from hybridlog._runs.diagnosis.mismatches import call_place, find_mismatch, out_of_work
from hybridlog._runs.diagnosis.situation import Situation, clearly_before, earliest
from hybridlog._runs.diagnosis.states import State
from hybridlog._runs.diagnosis.without_stacks import came_too_late, set_apart
from hybridlog._runs.diagnosis.workers import move_to_stuck_worker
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
        _of_first_raiser(situation.swallowed)
        or _hidden_error(situation)
        or _absent(situation)
        or _left_early(situation)
        or _mismatch(situation)
    )
    if situation.is_held_up:
        found = found or _deadlock(situation) or _no_rank_stuck(situation)
        if found:
            found.is_held_up = True
    return found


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
    usual.discard(None)
    raisers = [
        one for one in suspects if _was_handling(one) and call_place(one.thread) not in usual
    ]
    return _of_first_raiser(raisers)


def _of_first_raiser(raisers: list[Ending]) -> Finding | None:
    if not raisers:
        return None
    raiser = min(raisers, key=_error_time)
    error, printed = raiser.errors[0], _event_with(raiser, raiser.errors[0])
    found = Finding("hidden_error", "exception", _error_time(raiser), [raiser], error=error)
    found.stacks, found.cause = [Thread(error.frames)], cause_of(raiser.errors)
    found.traceback = raiser.traceback_of(printed)
    return found


def _absent(situation: Situation) -> Finding | None:
    """The waits end at a rank that is stuck somewhere else, or frozen."""
    suspects, is_apart = _stuck(situation) if situation.is_held_up else ([], False)
    if not suspects:
        return None
    if all(one.doing == "frozen" for one in suspects):
        frozen = [one.ending for one in suspects]
        found = Finding("frozen", "stalled", earliest(frozen).time, frozen, "frozen")
        found.stacks = ()
        return found
    graph, timeout = situation.graph, situation.first_timeout
    if not timeout:
        # The others would be waiting in any case, and it may only be polling for such a one's work.
        known = {rank for wait in graph.distinct_waits for rank in wait.targets or ()}
        suspects += [one for one in graph.ends("working") if one.rank in known and not one.stall]
    found = _stalled(situation, "absent", suspects)
    if situation.missing and not is_apart:
        found.name_no_rank(found.suspects + situation.missing)
        found.stacks = ()
    if found.rank is None:
        found.traceback = timeout.traceback if timeout else None
        return found
    main, died = found.subjects[0].thread, found.subjects[0].process.thread_error
    if died and found.time - died.time < _STARVES_WITHIN and (not main or waits_for_thread(main)):
        found.thread_error, found.error = died, died.chain[0]
        found.traceback = found.subjects[0].traceback_of(died)
        found.stacks = [main]
    move_to_stuck_worker(situation, found)
    return found


def _stuck(situation: Situation) -> tuple[list[State], bool]:
    """The likeliest of those ranks, and whether evidence of their own sets them apart."""
    graph, timeout = situation.graph, situation.first_timeout
    stuck = graph.ends("stuck", "frozen")
    if any(one.stall or one.doing == "frozen" for one in stuck):
        stuck = _longest_idle(stuck, graph.waiting)
        return stuck, all(one.stall for one in stuck)
    if any(one.thread for one in stuck):
        return stuck, False
    if timeout is None:
        return [], False  # they are about to record their stalls, which may well be waits
    if not stuck and graph.is_flat and not any(one.process.stall for one in situation.endings):
        apart = came_too_late(situation.endings, timeout)
    else:
        apart = set_apart([one.ending for one in stuck], situation.with_symptom("timed out"))
    return [graph.states[one.rank] for one in apart] or stuck, bool(apart)


def _left_early(situation: Situation) -> Finding | None:
    """The waits end at a rank that has exited with status 0."""
    stop = earliest(situation.terminated) if situation.terminated else None
    missed = [one for one in situation.lost_a_peer if not (stop and clearly_before(stop, one))]
    if not (missed or situation.is_held_up) or situation.missing or situation.mismatched:
        return None
    gone = [one.ending for one in situation.graph.ends("gone") if one.ending.end != "left"]
    if not gone:
        return None
    first = earliest(situation.effects or gone)
    time, witnesses = earliest([first, *gone]).time, situation.lost_a_peer
    if all(one.finished_after_sigterm for one in gone):
        return Finding("left_early", "terminated", time, gone, witnesses=witnesses)
    kind: Kind = "signal" if first.kind == "signal" else "exception"
    return Finding(
        "left_early", kind, time, gone, "uneven_work", first.traceback, witnesses=witnesses
    )


def _mismatch(situation: Situation) -> Finding | None:
    """The ranks of a group wait, but not in the same collective. One that stands alone is named."""
    proof = situation.mismatched
    if not (situation.is_held_up or proof) or situation.missing:
        return None
    mismatch = find_mismatch(situation.graph, bool(proof))
    uneven = out_of_work(situation.graph, mismatch)
    if not (mismatch or uneven or proof):
        return None
    states = situation.graph.states
    members = [states[rank] for rank in (mismatch.members if mismatch else states)]
    odd = uneven[0].states if uneven else (mismatch and mismatch.odd) or members
    found = _stalled(situation, "mismatch", odd)
    first = earliest(proof or found.subjects)
    if proof:
        found.kind, found.time = first.kind, first.time
    else:
        found.time = min(found.time, situation.trouble_time)
    found.parties = uneven or (mismatch.parties if mismatch else [])
    stacks = {one: party.stack_of(one) for party in found.parties for one in party.states}
    found.stacks = [stacks.get(one) for one in odd]
    found.cause = "uneven_work" if uneven else "collective_mismatch"
    found.traceback = (odd[0].ending if len(odd) == 1 else first).traceback
    found.witnesses = [one for one in proof if one.end == "signal"]
    return found


def _deadlock(situation: Situation) -> Finding | None:
    """Ranks wait for each other. If all the cycles share one rank, it is in the wrong call."""
    if not (states := situation.graph.deadlocked()):
        return None
    found = _stalled(situation, "deadlock", states)
    found.cause = "deadlock" if found.rank is None else "collective_mismatch"
    found.traceback = earliest(found.subjects).traceback
    return found


def _no_rank_stuck(situation: Situation) -> Finding | None:
    """The waits end at a rank that is at work, or nowhere: it may be the network or a GPU."""
    graph, timeout = situation.graph, situation.first_timeout
    if working := graph.ends("working"):
        # Its peers may be replaying a graph, which nothing counts.
        is_sure = any(wait.call != GPU or wait.targets for wait in graph.distinct_waits)
        is_late = timeout or (situation.is_ongoing and is_sure)
        return _stalled(situation, "at_work", working) if is_late else None
    found = Finding("all_waited", "stalled", situation.trouble_time, ())
    found.name_no_rank(situation.missing)
    found.traceback = timeout.traceback if timeout else None
    return found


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
    endings, time = [one.ending for one in states], situation.trouble_time
    if stalls := [one.stall for one in states if one.stall]:
        time = min(stall.since for stall in stalls)
    elif len(states) == 1 and (endings[0].active or situation.is_ongoing):
        time = min(time, endings[0].time - endings[0].idle_time)
    found = Finding(problem, "stalled", time, endings)
    found.stacks = [one.thread for one in states]
    return found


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
