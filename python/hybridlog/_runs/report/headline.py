"""Puts a finding into the report's first line."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from hybridlog._runs.diagnosis.absence import idle_time
from hybridlog._runs.diagnosis.endings import CTRL_C, Ending
from hybridlog._runs.diagnosis.findings import Finding, Story
from hybridlog._runs.diagnosis.mismatches import Party, call_place
from hybridlog._runs.diagnosis.places import common_place, place_of, stack_of
from hybridlog._runs.diagnosis.situation import Situation, earliest, ranks_of
from hybridlog._runs.model.memory import grown_from
from hybridlog._runs.report.describe import (
    at,
    in_step,
    last_line,
    memory_of,
    placed,
    plural,
    raised,
)
from hybridlog._runs.stacks.collectives import UNNAMED
from hybridlog._runs.stacks.frames import describe, user_frame
from hybridlog._runs.text.humanize import duration, named, shortened

_MOST_GROUPS = 3


def headline(situation: Situation, finding: Finding | None) -> str:
    parts = _STORIES[finding.story](situation, finding) if finding else _no_failure(situation)
    return "; ".join(filter(None, parts))


def _launcher_failed(situation: Situation, finding: Finding) -> list[str]:
    (launcher,) = finding.subjects
    what = placed(launcher.what, at(finding.where))
    return [f"the launching process {what}", *_aftermath(situation, [], finding.time)]


def _no_rank_failed(situation: Situation, finding: Finding) -> list[str]:
    (fault,) = finding.subjects
    if fault.process.is_worker:
        what = placed(fault.what, _circumstances(situation, finding))
        return [f"a child process with no rank {what}", _line(finding)]
    return [
        "a spawned process failed before it knew its rank",
        f"the launching process {fault.what}",
    ]


def _fault(situation: Situation, finding: Finding) -> list[str]:
    (fault,) = finding.subjects
    parts = [f"rank {fault.rank} {placed(fault.what, _circumstances(situation, finding))}"]
    if len(fault.errors) > 1 and fault.end == "exception":
        parts.append(f"that led to {fault.errors[-1].words}")
    if (complaint := fault.process.complaint) and finding.cause and not fault.errors:
        parts.append(f'it had logged "{shortened(complaint.text, 200)}"')
    return [*parts, _line(finding), *_aftermath(situation, finding.subjects, finding.time)]


def _bare_exits(situation: Situation, finding: Finding) -> list[str]:
    exits = _who(situation.faults, "exited with an error") + in_step(situation.faults)
    rest = _aftermath(situation, situation.faults, finding.time)
    return [exits, *rest, "the files have no traceback, and cannot tell which rank began it"]


def _killed(situation: Situation, finding: Finding) -> list[str]:
    vanished = finding.subjects
    first = earliest(vanished)
    if len(vanished) == 1:
        parts = [
            f"rank {first.rank} was killed{_circumstances(situation, finding)}",
            _line(finding),
        ]
    else:
        what = "were killed" if first.end == "killed" else "left no end"
        parts = [f"{_who(vanished, what)}{in_step(vanished)}", "the files cannot tell which first"]
    parts += _aftermath(situation, vanished, finding.time)
    if finding.cause:
        parts.append("memory had run out")
    if len(vanished) == 1 and (finding.cause or grown_from(first.process)):
        parts.append(f"the memory of rank {first.rank} {memory_of(first.process)}")
    return parts


def _watchdog_stuck(situation: Situation, finding: Finding) -> list[str]:
    return [
        _who(finding.subjects, "stalled") + _circumstances(situation, finding),
        "NCCL's watchdog got stuck there, as it does when a CUDA call hangs",
        _line(finding),
        *_aftermath(situation, finding.subjects, finding.time),
    ]


def _hidden_error(situation: Situation, finding: Finding) -> list[str]:
    (raiser,) = finding.subjects
    where = at(place_of(situation, raiser))
    if raiser.end == "finished":
        then = "it then exited with status 0"
    elif raiser.waits_in:
        then = f"it then called {raiser.waits_in}{where}"
    else:
        then = f"it {'is' if situation.is_ongoing else 'was'} still handling that{where}"
    first = f"rank {raiser.rank} raised {raised(raiser.errors[0], raiser.process.step)}"
    if situation.is_held_up:
        return [first, then, _waiters(situation, finding)]
    return [first, then, *_aftermath(situation, [raiser], finding.time)]


def _absent(situation: Situation, finding: Finding) -> list[str]:
    suspects, waiters = finding.subjects, _waiters(situation, finding)
    if finding.rank is None:
        cause = f"at least one of {named(finding.suspects)} stalled"
        return [waiters, f"{cause}, and the files cannot tell which", *_places(situation, suspects)]
    (stalled,) = suspects
    if situation.is_ongoing and not stalled.stall:
        idle = f"last made progress {duration(idle_time(stalled))} ago"
        return [f"{waiters} for rank {stalled.rank}, which {idle}", last_line(stalled)]
    parts = [f"rank {stalled.rank} stalled{_circumstances(situation, finding)}"]
    if finding.error and (event := stalled.process.thread_error):
        thread = shortened(str(event.record.get("thread_name")), 60)
        parts.append(f"its thread {thread} had raised {raised(finding.error)}")
    return [*parts, _line(finding), waiters]


def _left_early(situation: Situation, finding: Finding) -> list[str]:
    gone = finding.subjects
    if situation.is_held_up:
        waiters = _waiters(situation, finding, timed=False)
    else:
        waiters = _who(situation.lost_a_peer, "lost a peer") + in_step(situation.lost_a_peer)
    after = " after SIGTERM" if finding.kind == "terminated" else ""
    return [waiters, _who(gone, f"had exited with status 0{in_step(gone)}{after}")]


def _mismatch(situation: Situation, finding: Finding) -> list[str]:
    def call(party: Party) -> str:
        places = {call_place(ending) for ending in party.endings}
        where = at(places.pop()) if len(places) == 1 else ""
        return _who(party.endings, f"called {party.call}{in_step(party.endings)}{where}")

    found = sorted(finding.parties, key=lambda party: party.endings[0].rank != finding.rank)
    parts = [call(party) for party in found[: _MOST_GROUPS - 1] + found[_MOST_GROUPS - 1 :][-1:]]
    if finding.cause == "uneven_work":
        parts.append(_who(finding.subjects, "had run out of work"))
    else:
        parts.append(f"{'these' if found else 'the'} collectives do not match")
    if finding.rank is None and len(finding.suspects) == len(situation.endings):
        parts.append("the files cannot tell which rank is wrong")
    if aborted := [ending for ending in situation.mismatched if ending.end == "signal"]:
        parts.append(f"gloo aborted {named(ranks_of(aborted))}")
    elif situation.is_ongoing:
        parts.append(f"they have waited {duration(waited(situation, situation.waiting))}")
    return parts


def _all_waited(situation: Situation, finding: Finding) -> list[str]:
    missing = situation.missing
    if len(missing) == 1:
        cause = f"rank {missing[0]} has no records, so the files cannot tell what it did"
    elif missing:
        cause = f"at least one of {named(missing)} stalled, and the files cannot tell which"
    else:
        cause = f"the files cannot tell who {'holds' if situation.is_ongoing else 'held'} them up"
    return [_waiters(situation, finding, timed=False), cause]


def _stopped(situation: Situation, finding: Finding) -> list[str]:
    hit, stop = finding.subjects, earliest(situation.terminated).stop
    if situation.missing and finding.suspects == situation.missing:
        return [
            _who(hit, f"got {stop} from the launcher{in_step(hit)}"),
            named(situation.missing, "has", "have") + " no records, so the files cannot tell why",
        ]
    what = "was interrupted" if stop == CTRL_C else "was terminated from outside"
    parts = [_who(hit, what) + _circumstances(situation, finding)]
    if len(hit) > 1:
        parts.append(f"no rank failed before the {stop}")
    else:
        parts[0] += "" if stop in ("SIGTERM", CTRL_C) else f", by {stop}"
        parts.append(_line(finding))
    if all(ending.stall for ending in hit):
        parts.append(f"there had been no progress for {duration(waited(situation, hit))}")
    return [*parts, *_aftermath(situation, hit, finding.time)]


def _lost_a_peer(situation: Situation, finding: Finding) -> list[str]:
    return [
        _who(finding.subjects, "lost a peer") + in_step(finding.subjects),
        named(situation.missing, "has", "have") + " no records" if situation.missing else "",
        "the files cannot tell what failed first",
        *_places(situation, situation.absent),
    ]


def _idle(situation: Situation, finding: Finding) -> list[str]:
    idle = f"has made no progress for {duration(waited(situation, finding.subjects))}"
    return [
        _who(finding.subjects, idle) + _circumstances(situation, finding),
        *([] if finding.where else _places(situation, finding.subjects)),
        "no failure so far",
    ]


_STORIES: dict[Story, Callable[[Situation, Finding], list[str]]] = {
    "launcher failed": _launcher_failed,
    "no rank failed": _no_rank_failed,
    "fault": _fault,
    "bare exits": _bare_exits,
    "killed": _killed,
    "watchdog stuck": _watchdog_stuck,
    "hidden error": _hidden_error,
    "absent": _absent,
    "left early": _left_early,
    "mismatch": _mismatch,
    "all waited": _all_waited,
    "stopped": _stopped,
    "lost a peer": _lost_a_peer,
    "idle": _idle,
}


def _no_failure(situation: Situation) -> list[str]:
    groups = defaultdict(list)
    for ending in situation.endings:
        groups[ending.what].append(ending)
    parts = [
        _who(group, what) + in_step(group, "after" if what == "finished" else "in")
        for what, group in groups.items()
    ]
    if situation.missing:
        parts.append(named(situation.missing, "has no records", "have no records"))
    if unknown := situation.with_end("unknown"):
        they = "it is" if len(unknown) == 1 else "they are"
        return [*parts, f"the files cannot tell whether {they} running or gone"]
    verdict = "no failure so far" if situation.with_end("running") else "no failure"
    return [*parts, verdict + (" among the rest" if situation.missing else "")]


def waited(situation: Situation, endings: Sequence[Ending]) -> timedelta:
    """The longest time that one of them went without progress. For a running rank, up to now."""
    return max(
        idle_time(ending)
        + (
            max(situation.now - ending.time, timedelta(0))
            if ending.end == "running"
            else timedelta()
        )
        for ending in endings
    )


def _who(endings: Sequence[Ending], what: str) -> str:
    return named(ranks_of(endings), what, plural(what))


def _circumstances(situation: Situation, finding: Finding) -> str:
    """` in step 3 at ops.cpp:8 copy, called from train.py:20 main`."""
    words = in_step(finding.subjects) + at(finding.where)
    if finding.worker:
        return f"{words}, in its worker {finding.worker.process.pid}"
    thread = stack_of(situation, finding.subjects[0])
    if finding.where and finding.where.is_native and thread and (call := user_frame(thread.python)):
        return f"{words}, called from {describe(call)}"
    return words


def _line(finding: Finding) -> str:
    """Beside the place, a line from an earlier step would only mislead."""
    if len(finding.subjects) > 1:
        return ""
    (ending,) = finding.subjects
    line, step = ending.process.last_line, ending.process.step
    is_fresh = line is not None and step is not None and line.record.get("step") == step
    return last_line(ending) if is_fresh or not finding.where else ""


def _places(situation: Situation, endings: Sequence[Ending]) -> list[str]:
    groups = defaultdict(list)
    for ending in endings:
        if where := place_of(situation, ending):
            groups[where].append(ending)
    verb = "is" if situation.is_ongoing else "was"
    return [_who(group, verb + at(where)) for where, group in groups.items()][:_MOST_GROUPS]


def _waiters(situation: Situation, finding: Finding, *, timed: bool = True) -> str:
    """`ranks 0,2 have waited 95 s in all_reduce`."""
    subjects = set(finding.subjects)
    waiting = [ending for ending in situation.waiting if ending not in subjects]
    if not waiting:
        return ""
    calls = {ending.waits_in for ending in waiting} - {None, UNNAMED}
    call = f" in {calls.pop()}" if len(calls) == 1 else ""
    if finding.rank is None or not timed:
        call += in_step(waiting) + at(common_place(situation, waiting))
    if situation.is_ongoing:
        return _who(waiting, f"has waited {duration(waited(situation, waiting))}{call}")
    if (timeout := situation.first_timeout) is None:
        stop = earliest(situation.terminated).stop if situation.terminated else None
        end = "was killed" if stop is None else f"got {stop}"
        return _who(waiting, f"had waited {duration(waited(situation, waiting))}{call}") + (
            f" when the job {end}"
        )
    is_timed = timed and finding.rank is not None and finding.time < timeout.time
    return _who(waiting, f"timed out{call}") + (_later(finding.time, timeout) if is_timed else "")


def _later(since: datetime, effect: Ending) -> str:
    gap = effect.time - since
    is_placed = effect.sign or effect.end not in ("killed", "running", "unknown", "left")
    return f" {duration(gap)} later" if is_placed and gap >= timedelta(0) else ""


def _aftermath(situation: Situation, causes: Sequence[Ending], since: datetime) -> list[str]:
    """What became of the other ranks."""
    groups = defaultdict(list)
    named_already = set(ranks_of(causes))
    for ending in sorted(situation.endings, key=lambda ending: ending.time):
        if ending.rank not in named_already:
            groups[ending.symptom or ending.what.partition(": ")[0]].append(ending)
    parts = [_who(group, what) + _later(since, group[0]) for what, group in groups.items()]
    return parts[:_MOST_GROUPS]
