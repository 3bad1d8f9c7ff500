"""The rules that decide what went wrong. The first that finds something is the verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from hybridlog._runs.diagnosis.absence import narrowed, stall_during
from hybridlog._runs.diagnosis.endings import Ending, Kind, cause_of
from hybridlog._runs.diagnosis.findings import Finding, Problem
from hybridlog._runs.diagnosis.mismatches import call_place, has_left_loop, parties
from hybridlog._runs.diagnosis.situation import Situation, clearly_before, earliest, ranks_of
from hybridlog._runs.diagnosis.workers import in_crashed_worker, in_stuck_worker
from hybridlog._runs.model.events import Raised
from hybridlog._runs.stacks.errors import CTRL_C, Error
from hybridlog._runs.stacks.snapshots import Thread

_SPAWN_ERRORS = ("ProcessRaisedException", "ProcessExitedException")
# A rank with one of these has recorded no end, or only what came of its problem.
_TELL_THE_END = ("killed", "watchdog_stuck", "hidden_error", "absent")


def find(situation: Situation) -> Finding | None:
    found = next(filter(None, (rule(situation) for rule in _RULES)), None)
    if found is None:
        return None
    if situation.is_held_up:
        waiting, timeout = situation.waiting, situation.first_timeout
        found = replace(found, is_held_up=True, waiting=waiting, timeout=timeout)
    if found.problem in _TELL_THE_END and found.rank is not None and not situation.is_ongoing:
        found = replace(found, corrected=found.subjects[0])
    stop = earliest(situation.terminated).stop if situation.terminated else None
    return replace(found, stop=stop)


def launcher_failed(situation: Situation) -> Finding | None:
    """The parent of `mp.spawn` repeats a rank's error, so it counts only before or alone."""
    failed = situation.with_end("exception", "signal", "killed") + situation.effects
    for launcher in situation.failed_launchers:
        if all(launcher.time < one.time and one.end != "killed" for one in failed):
            found = _of_own_end(situation, "launcher_failed", launcher)
            cause = "interrupted" if launcher.stop == CTRL_C else found.cause
            return replace(found, rank=None, suspects=(), cause=cause)
    return None


def killed(situation: Situation) -> Finding | None:
    """A rank is gone without a word, and no other's fault is known to have come first."""
    vanished = situation.vanished
    if not vanished or situation.is_held_up or (situation.faults and not _died_first(situation)):
        return None
    found = _about(situation, "killed", "killed", earliest(vanished).time, vanished)
    is_full = any(one.process.series.ran_out(one.process.free_memory) for one in vanished)
    return replace(found, cause="out_of_memory") if is_full else found


def own_fault(situation: Situation) -> Finding | None:
    """The earliest exception, crash or exit status that no other rank brought about."""
    if not situation.faults:
        return None
    # An unknown error out of a collective may be the effect of another that was slower to show.
    fault = earliest([one for one in situation.faults if not one.waits_in] or situation.faults)
    if len(situation.faults) > 1 and all(one.may_hide_timeout for one in situation.faults):
        everyone = ranks_of(situation.endings)
        return Finding("bare_exits", "exception", fault.time, None, everyone, situation.faults)
    found = in_crashed_worker(situation, _of_own_end(situation, "fault", fault))
    process = fault.process
    is_parent = any(error.type in _SPAWN_ERRORS for error in fault.errors)
    is_child = process is situation.attempt.ranks[fault.rank] and process.is_worker
    if not process.in_job and (is_parent or is_child):
        return replace(found, problem="no_rank_failed", rank=None, suspects=())
    return found


def watchdog_stuck(situation: Situation) -> Finding | None:
    """NCCL's watchdog cannot get into CUDA, which no other rank can be the cause of."""
    if not (stuck := situation.with_symptom("watchdog stuck")):
        return None
    return _about(situation, "watchdog_stuck", "stalled", earliest(stuck).time, stuck)


def hidden_error(situation: Situation) -> Finding | None:
    """A rank raised, and never got out of its `except` or `finally`."""
    # A rank that is where its peers are has dealt with its error, and gone on.
    usual = {call_place(one) for one in situation.waiting if not one.errors}
    if situation.is_held_up and situation.absent:
        suspects = situation.absent if len(situation.absent) == 1 else []
    elif usual and (situation.is_held_up or (situation.effects and not situation.is_stopped_first)):
        suspects = situation.endings
    else:
        return None
    raisers = [
        one for one in suspects if _was_handling(one) and call_place(one) not in usual - {None}
    ]
    if not raisers:
        return None
    raiser = min(raisers, key=_error_time)
    error, printed = raiser.errors[0], _event_with(raiser, raiser.errors[0])
    return replace(
        _about(situation, "hidden_error", "exception", _error_time(raiser), [raiser]),
        stacks=[Thread(error.frames)],
        cause=cause_of(raiser.errors),
        traceback=printed.traceback if printed else None,
        error=error,
    )


def absent(situation: Situation) -> Finding | None:
    """Ranks waited in a collective for one that was somewhere else."""
    if not situation.is_held_up or not situation.absent:
        return None
    suspects, is_apart = narrowed(situation.absent, situation.timeouts)
    found = _about(situation, "absent", "stalled", _stalled_since(situation, suspects), suspects)
    if situation.missing and not (is_apart or situation.late.issuperset(situation.absent)):
        ranks = sorted([*found.suspects, *situation.missing])
        found = replace(found, rank=None, stacks=(), suspects=ranks)
    if found.rank is None:
        return replace(found, traceback=_timeouts_traceback(situation))
    if died := suspects[0].process.thread_error:
        found = replace(found, error=died.chain[0], thread_error=died, traceback=died.traceback)
    return in_stuck_worker(situation, found)


def left_early(situation: Situation) -> Finding | None:
    """A rank exited with status 0 while the others still had use for it."""
    gone = [one for one in situation.with_end("finished") if not one.waits_in]
    missed = situation.is_held_up or (situation.lost_a_peer and not situation.is_stopped_first)
    if not gone or not missed or situation.missing or situation.mismatched:
        return None
    first = earliest(situation.effects or gone)
    kind: Kind = "signal" if first.end == "signal" else "exception"
    found = _about(situation, "left_early", kind, min(first.time, earliest(gone).time), gone)
    found = replace(found, witnesses=situation.lost_a_peer)
    if all(one.finished_after_sigterm for one in gone):
        return replace(found, kind="terminated")
    return replace(found, cause="uneven_work", traceback=first.traceback)


def mismatch(situation: Situation) -> Finding | None:
    """All ranks waited, but not in the same collective. The one that stands alone is named."""
    if not (situation.is_held_up or situation.mismatched) or situation.missing:
        return None
    found = parties([one for one in situation.endings if one.waits_in])
    if not found and not situation.mismatched:
        return None
    most = found[-1].endings if found else []
    odd = [one for party in found[:-1] for one in party.endings]
    out_of_work = [one for one in odd if has_left_loop(one, most[0])]
    out_of_work = out_of_work or [one for one in most if has_left_loop(one, odd[0])]
    if 2 * len(most) <= len(situation.endings):
        odd = situation.endings
    subjects = out_of_work or odd
    first = earliest(situation.mismatched or subjects)
    kind = _kind_of(first) if situation.mismatched else "stalled"
    time = min(situation.trouble_time, _stalled_since(situation, subjects))
    return replace(
        _about(situation, "mismatch", kind, first.time if situation.mismatched else time, subjects),
        cause="uneven_work" if out_of_work else "collective_mismatch",
        traceback=subjects[0].traceback if len(subjects) == 1 else first.traceback,
        parties=found,
        witnesses=[one for one in situation.mismatched if one.end == "signal"],
    )


def all_waited(situation: Situation) -> Finding | None:
    """Nothing sets a rank apart: it may be the network, or a rank that has no file."""
    if not situation.is_held_up:
        return None
    found = Finding("all_waited", "stalled", situation.trouble_time, suspects=situation.missing)
    return replace(found, traceback=_timeouts_traceback(situation))


def stopped(situation: Situation) -> Finding | None:
    """A signal or Ctrl-C came first. A rank is named only if it was meant for that rank alone."""
    if not situation.is_stopped_first:
        return None
    first = earliest(situation.terminated)
    hit = [one for one in situation.endings if _got_the_same(one, first)]
    found = _about(situation, "stopped", "terminated", first.time, hit)
    if first.stop == CTRL_C:
        found = replace(found, cause="interrupted")
    if first.sender == first.process.start.parent and situation.missing:
        return replace(found, rank=None, stacks=(), suspects=situation.missing)
    if first.sender in (None, first.process.start.parent) and situation.attempt.world_size > 1:
        return replace(found, rank=None)
    return found


def lost_a_peer(situation: Situation) -> Finding | None:
    """Ranks lost a peer, and none is known to have failed."""
    if not situation.effects:
        return None
    first = earliest(situation.lost_a_peer or situation.effects)
    kind: Kind = "signal" if first.end == "signal" else "exception"
    suspects = situation.missing or ranks_of(situation.absent)
    subjects = situation.lost_a_peer or [first]
    found = Finding("lost_a_peer", kind, first.time, None, suspects, subjects)
    return replace(found, traceback=first.traceback, absent=situation.absent)


def idle(situation: Situation) -> Finding | None:
    """Ranks make no progress, and none is known to wait for another."""
    going = situation.with_end("running", "unknown")
    if not any(one.stall for one in going):
        return None
    suspects, _ = narrowed(going, [])
    return _about(situation, "idle", "stalled", _stalled_since(situation, suspects), suspects)


_RULES: Sequence[Callable[[Situation], Finding | None]] = (
    launcher_failed,
    killed,
    own_fault,
    watchdog_stuck,
    hidden_error,
    absent,
    left_early,
    mismatch,
    all_waited,
    stopped,
    lost_a_peer,
    idle,
)


def _got_the_same(ending: Ending, first: Ending) -> bool:
    """Some ranks lose a peer to the signal, or end well, before their own takes effect."""
    if first.sender is None:
        return ending.stop == first.stop
    process = ending.process
    signal = process.sigterm if first.stop == "SIGTERM" else process.other_signal
    if signal is None or signal.name != first.stop:
        return False
    # Each host has its own launcher, or its own agent of the scheduler.
    by_launcher = first.sender == first.process.start.parent
    return by_launcher or signal.sender != process.start.parent


def _about(
    situation: Situation, problem: Problem, kind: Kind, time: datetime, subjects: Sequence[Ending]
) -> Finding:
    ranks = ranks_of(subjects)
    rank = ranks[0] if len(ranks) == 1 else None
    return Finding(problem, kind, time, rank, ranks, subjects, [*map(situation.stack_of, subjects)])


def _of_own_end(situation: Situation, problem: Problem, ending: Ending) -> Finding:
    error = ending.errors[0] if ending.errors and ending.end == "exception" else None
    found = _about(situation, problem, _kind_of(ending), ending.time, [ending])
    return replace(found, cause=ending.cause, traceback=ending.traceback, error=error)


def _timeouts_traceback(situation: Situation) -> str | None:
    return situation.first_timeout.traceback if situation.first_timeout else None


def _kind_of(ending: Ending) -> Kind:
    return ending.end if ending.end in ("signal", "terminated") else "exception"


def _died_first(situation: Situation) -> bool:
    """A kill leaves no time, so only what it did to the others can place it."""
    faults, fault = situation.faults, earliest(situation.faults)
    if all(one.end != "killed" or clearly_before(fault, one) for one in situation.vanished):
        return False
    bare_exits = len(faults) > 1 and all(one.is_bare_exit for one in faults)
    if bare_exits or all(one.waits_in for one in faults):
        return True
    return any(clearly_before(one, fault) for one in situation.lost_a_peer + situation.terminated)


def _stalled_since(situation: Situation, suspects: Sequence[Ending]) -> datetime:
    stalls = [stall for one in suspects if (stall := stall_during(one, situation.first_timeout))]
    if stalls:
        return min(stall.since for stall in stalls)
    if len(suspects) == 1 and (suspects[0].active or situation.is_ongoing):
        return min(suspects[0].time - suspects[0].idle_time, situation.trouble_time)
    return situation.trouble_time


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
