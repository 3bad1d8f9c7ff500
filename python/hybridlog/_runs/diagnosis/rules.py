"""The rules that decide what went wrong. The first that finds something is the verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hybridlog._runs.diagnosis.endings import Ending, cause_of
from hybridlog._runs.diagnosis.findings import Finding, Problem, about
from hybridlog._runs.diagnosis.hangs import hang, idle
from hybridlog._runs.diagnosis.shared_errors import Origin, first_alike, origin_of
from hybridlog._runs.diagnosis.situation import Situation, clearly_before, earliest, ranks_of
from hybridlog._runs.diagnosis.workers import in_crashed_worker
from hybridlog._runs.stacks.errors import CTRL_C
from hybridlog._runs.stacks.snapshots import Thread

_SPAWN_ERRORS = ("ProcessRaisedException", "ProcessExitedException")
# A rank with one of these has recorded no end, or only what came of its problem.
_TELL_THE_END = ("killed", "hidden_error", "absent", "frozen")


def find(situation: Situation) -> Finding | None:
    found = next(filter(None, (rule(situation) for rule in _RULES)), None)
    if found is None:
        return None
    if len(situation.endings) > 1 and _may_hide_hang(situation, found):
        cause = None if found.cause == "same_error" else found.cause
        everyone = ranks_of(situation.endings)
        found = replace(found, rank=None, suspects=everyone, cause=cause, may_hide_hang=True)
    if found.problem in _TELL_THE_END and found.rank is not None and not situation.is_ongoing:
        found = replace(found, corrected=found.subjects[0])
    stop = earliest(situation.terminated).stop if situation.terminated else None
    return replace(found, stop=stop)


def launcher_failed(situation: Situation) -> Finding | None:
    """The parent of `mp.spawn` repeats a rank's error, so it counts only before or alone."""
    failed = situation.with_end("exception", "signal", "killed") + situation.effects
    for launcher in situation.failed_launchers:
        if all(launcher.time < one.time and one.end != "killed" for one in failed):
            found = _of_own_end("launcher_failed", [launcher])
            cause = "interrupted" if launcher.stop == CTRL_C else found.cause
            return replace(found, rank=None, suspects=(), cause=cause)
    return None


def killed(situation: Situation) -> Finding | None:
    """A rank is gone without a word, and no other's fault is known to have come first."""
    vanished = situation.vanished
    if not vanished or (situation.faults and not _died_first(situation)):
        return None
    if situation.is_held_up and hang(situation):
        return None
    found = about("killed", "killed", earliest(vanished).time, vanished)
    found = replace(found, stacks=[situation.graph.states[one.rank].thread for one in vanished])
    is_full = any(one.process.series.ran_out(one.process.free_memory) for one in vanished)
    return replace(found, cause="out_of_memory") if is_full else found


def own_fault(situation: Situation) -> Finding | None:
    """The earliest exception, crash or exit status that no other rank brought about."""
    if not (faults := situation.faults):
        return None
    if len(faults) > 1 and all(one.may_hide_timeout for one in faults):
        everyone = ranks_of(situation.endings)
        return Finding("bare_exits", "exception", earliest(faults).time, None, everyone, faults)
    # An unknown error out of a collective may be the effect of another that was slower to show.
    faults = [one for one in faults if not one.waits_in] or faults
    alike = first_alike(faults)
    origin = origin_of(alike, faults) if len(alike) > 1 else Origin(alike[0])
    if origin is None:
        found = _of_own_end("same_error", alike)
        # The launcher may stop some ranks before they get to the line.
        is_general = len(alike) + sum(not one.waits_in for one in situation.terminated) == len(
            situation.endings
        )
        return replace(found, cause=found.cause or ("same_error" if is_general else None))
    fault = origin.ending
    found = replace(_of_own_end("fault", [fault]), had_nan=origin.had_nan)
    if error := origin.error:
        found = replace(found, error=error, stacks=[Thread(error.frames)], cause=cause_of([error]))
    found = in_crashed_worker(situation, found)
    process = fault.process
    is_parent = any(error.type in _SPAWN_ERRORS for error in fault.errors)
    is_child = process is situation.attempt.ranks[fault.rank] and process.is_worker
    if not process.in_job and (is_parent or is_child):
        return replace(found, problem="no_rank_failed", rank=None, suspects=())
    return found


def stopped(situation: Situation) -> Finding | None:
    """A signal or Ctrl-C came first. A rank is named only if it was meant for that rank alone."""
    if not situation.is_stopped_first:
        return None
    first = earliest(situation.terminated)
    hit = [one for one in situation.endings if _got_the_same(one, first)]
    found = about("stopped", "terminated", first.time, hit)
    found = replace(found, stacks=[situation.graph.states[one.rank].thread for one in hit])
    if first.stop == CTRL_C:
        found = replace(found, cause="interrupted")
    if situation.is_held_up:
        found = replace(found, absent=[one.ending for one in situation.graph.ends("working")])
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
    absent = [one.ending for one in situation.graph.ends("stuck", "working")]
    subjects = situation.lost_a_peer or [first]
    found = Finding(
        "lost_a_peer", first.kind, first.time, None, situation.missing or ranks_of(absent), subjects
    )
    if first.cause:  # a GPU's error, which may as well be of its own link
        found = replace(found, cause=first.cause, suspects=())
    return replace(found, traceback=first.traceback, absent=absent)


_RULES: Sequence[Callable[[Situation], Finding | None]] = (
    launcher_failed,
    killed,
    own_fault,
    hang,
    stopped,
    lost_a_peer,
    idle,
)


def _may_hide_hang(situation: Situation, found: Finding) -> bool:
    """Whether its ranks may just have waited too long, with no stall to show it."""
    subjects = found.subjects
    if found.problem in ("killed", "stopped"):
        rest = {*situation.endings} - {*subjects}
        took_all = not situation.missing and all(one.end == "finished" for one in rest)
        return took_all and all(one.process.may_hide_stall for one in subjects)
    is_fault = found.problem in ("fault", "same_error")
    return is_fault and all(one.may_be_timeout and not one.cause for one in subjects)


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


def _of_own_end(problem: Problem, endings: Sequence[Ending]) -> Finding:
    first = earliest(endings)
    error = first.errors[0] if first.errors and first.end == "exception" else None
    found = about(problem, first.kind, first.time, endings)
    return replace(found, cause=first.cause, traceback=first.traceback, error=error)


def _died_first(situation: Situation) -> bool:
    """A kill leaves no time, so only what it did to the others can place it."""
    faults, fault = situation.faults, earliest(situation.faults)
    if all(one.waits_in for one in faults):
        return True
    if all(one.end != "killed" or clearly_before(fault, one) for one in situation.vanished):
        return False
    if len(faults) > 1 and all(one.is_bare_exit for one in faults):
        return True
    return any(clearly_before(one, fault) for one in situation.lost_a_peer + situation.terminated)
