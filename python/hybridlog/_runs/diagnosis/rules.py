"""The rules that decide what went wrong. The first that finds something is the verdict."""

from collections.abc import Sequence

from hybridlog._runs.diagnosis.endings import Ending, cause_of
from hybridlog._runs.diagnosis.findings import Finding, Problem
from hybridlog._runs.diagnosis.hangs import hang, idle
from hybridlog._runs.diagnosis.shared_errors import Origin, first_alike, origin_of
from hybridlog._runs.diagnosis.situation import Situation, clearly_before, earliest
from hybridlog._runs.diagnosis.workers import move_to_crashed_worker
from hybridlog._runs.stacks.errors import CTRL_C
from hybridlog._runs.stacks.snapshots import Thread

_SPAWN_ERRORS = ("ProcessRaisedException", "ProcessExitedException")


def find(situation: Situation) -> Finding | None:
    rules = launcher_failed, killed, own_fault, hang, stopped, lost_a_peer, idle
    found = next(filter(None, (rule(situation) for rule in rules)), None)
    if found and len(situation.endings) > 1 and _may_hide_hang(situation, found):
        found.name_no_rank(situation.attempt.ranks)
        found.may_hide_hang = True
        found.cause = None if found.cause == "same_error" else found.cause
    return found


def launcher_failed(situation: Situation) -> Finding | None:
    """The parent of `mp.spawn` repeats a rank's error, so it counts only before or alone."""
    failed = situation.with_end("exception", "signal", "killed") + situation.effects
    for launcher in situation.failed_launchers:
        if all(launcher.time < one.time and one.end != "killed" for one in failed):
            found = _of_own_end("launcher_failed", [launcher])
            found.name_no_rank()
            found.cause = "interrupted" if launcher.stop == CTRL_C else found.cause
            return found
    return None


def killed(situation: Situation) -> Finding | None:
    """A rank is gone without a word, and no other's fault is known to have come first."""
    vanished = situation.vanished
    if not vanished or (situation.faults and not _died_first(situation)):
        return None
    if situation.is_held_up and hang(situation):
        return None
    found = Finding("killed", "killed", earliest(vanished).time, vanished)
    found.stacks = [situation.graph.states[one.rank].thread for one in vanished]
    if any(one.process.series.ran_out(one.process.free_memory) for one in vanished):
        found.cause = "out_of_memory"
    return found


def own_fault(situation: Situation) -> Finding | None:
    """The earliest exception, crash or exit status that no other rank brought about."""
    if not (faults := situation.faults):
        return None
    if len(faults) > 1 and all(one.may_hide_timeout for one in faults):
        found = Finding("bare_exits", "exception", earliest(faults).time, faults)
        found.name_no_rank(situation.attempt.ranks)
        return found
    # An unknown error out of a collective may be the effect of another that was slower to show.
    faults = [one for one in faults if not one.waits_in] or faults
    alike = first_alike(faults)
    origin = origin_of(alike, faults) if len(alike) > 1 else Origin(alike[0])
    if origin is None:
        found = _of_own_end("same_error", alike)
        # The launcher may stop some ranks before they get to the line.
        on_their_way = [one for one in situation.terminated if not one.waits_in]
        if len(alike) + len(on_their_way) == len(situation.endings):
            found.cause = found.cause or "same_error"
        return found
    fault, error, process = origin.ending, origin.error, origin.ending.process
    found = _of_own_end("fault", [fault])
    found.had_nan = origin.had_nan
    if error:
        found.error, found.stacks, found.cause = error, [Thread(error.frames)], cause_of([error])
    move_to_crashed_worker(situation, found)
    is_parent = any(error.type in _SPAWN_ERRORS for error in fault.errors)
    is_child = process is situation.attempt.ranks[fault.rank] and process.is_worker
    if not process.in_job and (is_parent or is_child):
        found.problem = "no_rank_failed"
        found.name_no_rank()
    return found


def stopped(situation: Situation) -> Finding | None:
    """A signal or Ctrl-C came first. A rank is named only if it was meant for that rank alone."""
    if not situation.is_stopped_first:
        return None
    first = earliest(situation.terminated)
    hit = [one for one in situation.endings if _got_the_same(one, first)]
    found = Finding("stopped", "terminated", first.time, hit)
    found.stacks = [situation.graph.states[one.rank].thread for one in hit]
    if first.stop == CTRL_C:
        found.cause = "interrupted"
    if situation.is_held_up:
        found.absent = [one.ending for one in situation.graph.ends("working")]
    if first.sender == first.process.start.parent and situation.missing:
        found.name_no_rank(situation.missing)
        found.stacks = ()
    elif first.sender in (None, first.process.start.parent) and situation.attempt.world_size > 1:
        found.rank = None
    return found


def lost_a_peer(situation: Situation) -> Finding | None:
    """Ranks lost a peer, and none is known to have failed."""
    if not situation.effects:
        return None
    subjects = situation.lost_a_peer or [earliest(situation.effects)]
    first = earliest(subjects)
    found = Finding("lost_a_peer", first.kind, first.time, subjects, first.cause, first.traceback)
    found.absent = [one.ending for one in situation.graph.ends("stuck", "working")]
    found.stacks = ()
    # A GPU's error may as well be of its own link.
    found.name_no_rank(() if first.cause else situation.missing or [a.rank for a in found.absent])
    return found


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
    return Finding(problem, first.kind, first.time, endings, first.cause, first.traceback, error)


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
