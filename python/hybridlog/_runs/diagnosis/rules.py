"""The rules that decide what went wrong. The first that finds something is the verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from hybridlog._runs.diagnosis.absence import idle_time, narrowed, stall_during
from hybridlog._runs.diagnosis.endings import CTRL_C, Ending, Kind, cause_of
from hybridlog._runs.diagnosis.evidence import Evidence, clearly_before, earliest, ranks_of
from hybridlog._runs.diagnosis.findings import Finding, Story
from hybridlog._runs.diagnosis.mismatches import call_place, has_left_loop, parties
from hybridlog._runs.diagnosis.places import common_place, crashed_worker, stuck_worker
from hybridlog._runs.files.records import integer
from hybridlog._runs.model.memory import ran_out_of_memory
from hybridlog._runs.model.processes import Event
from hybridlog._runs.stacks.errors import Error, as_traceback, raised_in, traceback_of
from hybridlog._runs.stacks.frames import user_frame

_SPAWN_ERRORS = ("ProcessRaisedException", "ProcessExitedException")


def launcher_failed(evidence: Evidence) -> Finding | None:
    """The parent of `mp.spawn` repeats a rank's error, so it counts only before or alone."""
    failed = evidence.with_end("exception", "signal", "killed") + evidence.effects
    for launcher in evidence.failed_launchers:
        if all(launcher.time < one.time and one.end != "killed" for one in failed):
            found = _of_own_end(evidence, "launcher failed", launcher)
            cause = "interrupted" if launcher.stop == CTRL_C else found.cause
            return replace(found, rank=None, suspects=(), cause=cause)
    return None


def killed(evidence: Evidence) -> Finding | None:
    """A rank is gone without a word, and no other's fault is known to have come first."""
    silent = evidence.silent
    if not silent or evidence.is_held_up or (evidence.faults and not _died_first(evidence)):
        return None
    found = _about(evidence, "killed", "killed", earliest(silent).time, silent)
    is_full = any(ran_out_of_memory(one.process) for one in silent)
    return replace(found, cause="out_of_memory") if is_full else found


def own_fault(evidence: Evidence) -> Finding | None:
    """The earliest exception, crash or exit status that no other rank brought about."""
    if not evidence.faults:
        return None
    # An unknown error out of a collective may be the effect of another that was slower to show.
    fault = earliest([one for one in evidence.faults if not one.waits_in] or evidence.faults)
    if len(evidence.faults) > 1 and all(may_hide_effect(one) for one in evidence.faults):
        return Finding("bare exits", "exception", fault.time, None, ranks_of(evidence.endings))
    found = _of_own_end(evidence, "fault", fault)
    if worker := crashed_worker(evidence, fault):
        found = replace(found, worker=worker[0], where=worker[1])
    process = fault.process
    is_parent = any(error.type in _SPAWN_ERRORS for error in fault.errors)
    is_child = process is evidence.attempt.ranks[fault.rank] and process.is_worker
    if not process.in_job and (is_parent or is_child):
        return replace(found, story="no rank failed", rank=None, suspects=())
    return found


def watchdog_stuck(evidence: Evidence) -> Finding | None:
    """NCCL's watchdog cannot get into CUDA, which no other rank can be the cause of."""
    if not (stuck := evidence.with_sign("watchdog stuck")):
        return None
    return _about(evidence, "watchdog stuck", "stalled", earliest(stuck).time, stuck)


def hidden_error(evidence: Evidence) -> Finding | None:
    """A rank raised, and never got out of its `except` or `finally`."""
    # A rank that is where its peers are has dealt with its error, and gone on.
    usual = {call_place(one) for one in evidence.waiting if not one.errors}
    if evidence.is_held_up and evidence.absent:
        suspects = evidence.absent if len(evidence.absent) == 1 else []
    elif usual and (evidence.is_held_up or (evidence.effects and not evidence.is_stopped_first)):
        suspects = evidence.endings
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
        _about(evidence, "hidden error", "exception", _error_time(raiser), [raiser]),
        where=user_frame(error.frames),
        cause=cause_of(raiser.errors),
        traceback=traceback_of(printed.record) if printed else as_traceback(error),
        error=error,
    )


def absent(evidence: Evidence) -> Finding | None:
    """Ranks waited in a collective for one that was somewhere else."""
    if not evidence.is_held_up or not evidence.absent:
        return None
    suspects, is_apart = narrowed(evidence.absent, evidence.timeouts)
    found = _about(evidence, "absent", "stalled", _stalled_since(evidence, suspects), suspects)
    if evidence.missing and not (is_apart or evidence.absent == evidence.late):
        found = replace(found, rank=None, where=None, suspects=[*found.suspects, *evidence.missing])
    if found.rank is None:
        timeout = evidence.first_timeout
        return replace(
            found, suspects=sorted(found.suspects), traceback=timeout.traceback if timeout else None
        )
    if worker := stuck_worker(evidence, suspects[0]):
        found = replace(found, worker=worker[0], where=worker[1])
    if thread := suspects[0].process.thread_error:
        error = raised_in(thread.record)[0]
        found = replace(found, error=error, traceback=traceback_of(thread.record))
    return found


def left_early(evidence: Evidence) -> Finding | None:
    """A rank exited with status 0 while the others still had use for it."""
    gone = [one for one in evidence.with_end("finished") if not one.waits_in]
    missed = evidence.is_held_up or (evidence.bereft and not evidence.is_stopped_first)
    if not gone or not missed or evidence.missing or evidence.mismatched:
        return None
    first = earliest(evidence.effects or gone)
    kind: Kind = "signal" if first.end == "signal" else "exception"
    found = _about(evidence, "left early", kind, min(first.time, earliest(gone).time), gone)
    if all("SIGTERM" in one.what for one in gone):
        return replace(found, kind="terminated")
    return replace(found, cause="uneven_work", traceback=first.traceback)


def mismatch(evidence: Evidence) -> Finding | None:
    """All ranks waited, but not in the same collective. The one that stands alone is named."""
    if not (evidence.is_held_up or evidence.mismatched) or evidence.missing:
        return None
    found = parties([one for one in evidence.endings if one.waits_in])
    if not found and not evidence.mismatched:
        return None
    most = found[-1].endings if found else []
    odd = [one for party in found[:-1] for one in party.endings]
    loose = [one for one in odd if has_left_loop(one, most[0])]
    loose = loose or [one for one in most if has_left_loop(one, odd[0])]
    if 2 * len(most) <= len(evidence.endings):
        odd = evidence.endings
    subjects = loose or odd
    first = earliest(evidence.mismatched or subjects)
    kind = _kind_of(first) if evidence.mismatched else "stalled"
    time = min(evidence.trouble_time, _stalled_since(evidence, subjects))
    return replace(
        _about(evidence, "mismatch", kind, first.time if evidence.mismatched else time, subjects),
        cause="uneven_work" if loose else "collective_mismatch",
        traceback=subjects[0].traceback if len(subjects) == 1 else first.traceback,
        parties=found,
    )


def all_waited(evidence: Evidence) -> Finding | None:
    """Nothing sets a rank apart: it may be the network, or a rank that has no file."""
    if not evidence.is_held_up:
        return None
    timeout = evidence.first_timeout
    return Finding(
        "all waited",
        "stalled",
        evidence.trouble_time,
        suspects=evidence.missing,
        traceback=timeout.traceback if timeout else None,
    )


def stopped(evidence: Evidence) -> Finding | None:
    """A signal or Ctrl-C came first. A rank is named only if it was meant for that rank alone."""
    if not evidence.is_stopped_first:
        return None
    first = earliest(evidence.terminated)
    hit = [one for one in evidence.endings if _got_the_same(one, first)]
    found = _about(evidence, "stopped", "terminated", first.time, hit)
    if first.stop == CTRL_C:
        found = replace(found, cause="interrupted")
    if sender_of(first) == first.process.parent and evidence.missing:
        return replace(found, rank=None, where=None, suspects=evidence.missing)
    if sender_of(first) in (None, first.process.parent) and evidence.attempt.world_size > 1:
        return replace(found, rank=None)
    return found


def lost_a_peer(evidence: Evidence) -> Finding | None:
    """Ranks lost a peer, and none is known to have failed."""
    if not evidence.effects:
        return None
    first = earliest(evidence.bereft or evidence.effects)
    kind: Kind = "signal" if first.end == "signal" else "exception"
    suspects = evidence.missing or ranks_of(evidence.absent)
    subjects = evidence.bereft or [first]
    return Finding(
        "lost a peer", kind, first.time, None, suspects, subjects, traceback=first.traceback
    )


def idle(evidence: Evidence) -> Finding | None:
    """Ranks make no progress, and none is known to wait for another."""
    going = evidence.with_end("running", "unknown")
    if not any(one.stall for one in going):
        return None
    suspects, _ = narrowed(going, [])
    return _about(evidence, "idle", "stalled", _stalled_since(evidence, suspects), suspects)


RULES: Sequence[Callable[[Evidence], Finding | None]] = (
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


def may_hide_effect(ending: Ending) -> bool:
    """Version 1 lacks the error that a program caught before it exited. It may be a timeout."""
    process = ending.process
    return ending.is_bare_exit and process.world_size > 1 and integer(process.start, "version") < 2


def sender_of(ending: Ending) -> object:
    """None if the files do not have the signal that stopped it."""
    signal = _signal_of(ending)
    return signal.keys.get("sender") if signal else None


def _signal_of(ending: Ending) -> Event | None:
    process = ending.process
    if ending.stop in (None, "SIGTERM"):
        return process.events.get("sigterm")
    return None if ending.stop == CTRL_C else process.other_signal


def _got_the_same(ending: Ending, first: Ending) -> bool:
    """Some ranks lose a peer to the signal, or end well, before their own takes effect."""
    if sender_of(first) is None:
        return ending.stop == first.stop
    process = ending.process
    signal = process.events.get("sigterm") if first.stop == "SIGTERM" else process.other_signal
    if signal is None or signal.keys.get("signal") != first.stop:
        return False
    # Each host has its own launcher, or its own agent of the scheduler.
    by_launcher = sender_of(first) == first.process.parent
    return by_launcher or signal.keys.get("sender") != process.parent


def _about(
    evidence: Evidence, story: Story, kind: Kind, time: datetime, subjects: Sequence[Ending]
) -> Finding:
    ranks = ranks_of(subjects)
    rank = ranks[0] if len(ranks) == 1 else None
    return Finding(story, kind, time, rank, ranks, subjects, common_place(evidence, subjects))


def _of_own_end(evidence: Evidence, story: Story, ending: Ending) -> Finding:
    error = ending.errors[0] if ending.errors and ending.end == "exception" else None
    found = _about(evidence, story, _kind_of(ending), ending.time, [ending])
    return replace(found, cause=ending.cause, traceback=ending.traceback, error=error)


def _kind_of(ending: Ending) -> Kind:
    return ending.end if ending.end in ("signal", "terminated") else "exception"


def _died_first(evidence: Evidence) -> bool:
    """A kill leaves no time, so only what it did to the others can place it."""
    faults, fault = evidence.faults, earliest(evidence.faults)
    if all(one.end != "killed" or clearly_before(fault, one) for one in evidence.silent):
        return False
    bare_exits = len(faults) > 1 and all(one.is_bare_exit for one in faults)
    if bare_exits or all(one.waits_in for one in faults):
        return True
    return any(clearly_before(one, fault) for one in evidence.bereft + evidence.terminated)


def _stalled_since(evidence: Evidence, suspects: Sequence[Ending]) -> datetime:
    stalls = [stall for one in suspects if (stall := stall_during(one, evidence.first_timeout))]
    if stalls:
        return min(stall.since for stall in stalls)
    if len(suspects) == 1 and (suspects[0].active or evidence.is_ongoing):
        return min(suspects[0].time - idle_time(suspects[0]), evidence.trouble_time)
    return evidence.trouble_time


def _was_handling(ending: Ending) -> bool:
    """An error that only came at the end of a stall did not bring the stall about."""
    if not ending.errors or ending.end != "exception" or ending.sign:
        return bool(ending.errors)
    snapshot = ending.stall.snapshot if ending.stall else None
    return bool(snapshot and snapshot.focus.handling)


def _event_with(ending: Ending, error: Error) -> Event | None:
    """The first event whose traceback has the error."""
    events = filter(None, (*ending.process.caught, ending.process.events.get("exception")))
    has_it = (e for e in events if error.signature in (x.signature for x in raised_in(e.record)))
    return next(has_it, None)


def _error_time(ending: Ending) -> datetime:
    event = _event_with(ending, ending.errors[0])
    return min(event.time if event else ending.time, ending.time - idle_time(ending))
