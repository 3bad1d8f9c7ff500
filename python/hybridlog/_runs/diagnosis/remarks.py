"""Finds what a finding rests on, and what else happened that the user should know of."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from hybridlog._runs.diagnosis.endings import Ending, is_pending
from hybridlog._runs.diagnosis.findings import Finding
from hybridlog._runs.diagnosis.situation import Situation, clearly_before, earliest
from hybridlog._runs.model.events import Raised

_MOST_OF_A_KIND = 3

Topic = Literal[
    "not failed yet",
    "may be gone",
    "may be running",
    "may have died",
    "rival fault",
    "killed meanwhile",
    "hidden timeout",
    "several aborts",
    "no end",
    "stuck meanwhile",
    "memory",
    "launcher's signal",
    "another's signal",
    "uneven work",
    "first nan",
    "first infinity",
    "handled signal",
    "thread error",
    "caught error",
    "killed launcher",
    "failed worker",
    "several clocks",
    "no stacks",
    "no python stacks",
    "silent",
    "frozen",
]


class Remark(NamedTuple):
    topic: Topic
    subjects: Sequence[Ending] = ()
    others: Sequence[Ending] = ()  # those that it compares them with
    name: str = ""  # of the signal, or of what was NaN
    step: object = None
    raised: Raised | None = None


def remarks_on(situation: Situation, finding: Finding | None) -> list[Remark]:
    remarks = [*_on_finding(situation, finding)] if finding else []
    unseen = [one for one in situation.with_end("killed") if one.process.alive is None]
    if unseen and not (situation.attempt.superseded or situation.effects or situation.faults):
        remarks.append(Remark("silent", unseen))
    for kind in (
        _first_nan(situation.endings),
        _handled_signals(situation),
        _other_errors(situation.endings, finding),
        _failed_helpers(situation),
        _unreadable_stacks(situation.endings),
    ):
        remarks += islice(kind, _MOST_OF_A_KIND)
    return [*remarks, Remark("several clocks")] if len(situation.attempt.hosts) > 1 else remarks


def _on_finding(situation: Situation, finding: Finding) -> Iterator[Remark]:
    subjects = finding.subjects
    if finding.problem == "frozen":
        yield Remark("frozen")
    elif situation.is_ongoing:
        if finding.cause is None:
            yield Remark("not failed yet")
        if unknown := situation.with_end("unknown"):
            yield Remark("may be gone", unknown)
    elif finding.problem == "fault":
        yield from _on_fault(situation, subjects[0])
    elif finding.problem == "same_error" and subjects[0].is_abort:
        yield Remark("several aborts")
    elif finding.problem == "killed":
        yield Remark("no end")
        stalled = [one.ending for one in situation.graph.ends("stuck") if one.stall]
        stuck = [one for one in stalled if one not in subjects]
        if stuck and all(one.waits_in for one in subjects):
            yield Remark("stuck meanwhile", stuck, subjects)
        if earliest(subjects).end != "killed":
            yield Remark("may be running", subjects)
        first = subjects[:_MOST_OF_A_KIND]
        yield from (Remark("memory", [one]) for one in first if one.process.series.last_memory())
    elif finding.problem == "stopped":
        hit = earliest(situation.terminated)
        if hit.sender == hit.process.start.parent:
            yield from [] if situation.missing else [Remark("launcher's signal", [hit])]
        elif hit.sender:
            yield Remark("another's signal", [hit])
    elif finding.problem in ("absent", "at_work") and finding.rank is not None:
        if subjects[0].end in ("killed", "unknown") and not subjects[0].stall:
            yield Remark("may have died", subjects)
    elif finding.cause == "uneven_work":
        yield Remark("uneven work")


def _on_fault(situation: Situation, fault: Ending) -> Iterator[Remark]:
    if rivals := [other for other in situation.faults if other.process.host != fault.process.host]:
        yield Remark("rival fault", [earliest(rivals)], [fault])
    killed = (one for one in situation.vanished if one.end == "killed")
    if earlier := [one for one in killed if not clearly_before(fault, one)]:
        yield Remark("killed meanwhile", earlier, [fault])
    if fault.may_hide_timeout and len(situation.endings) > 1:
        yield Remark("hidden timeout", [fault])


def _unreadable_stacks(endings: Sequence[Ending]) -> Iterator[Remark]:
    if found := [one for one in endings if one.process.unreadable == "stacks"]:
        yield Remark("no stacks", found)
    if found := [one for one in endings if one.process.unreadable == "python"]:
        yield Remark("no python stacks", found)


def _first_nan(endings: Sequence[Ending]) -> Iterator[Remark]:
    nans = {one: nan for one in endings if (nan := one.process.first_nan)}
    steps = {one: nan.step for one, nan in nans.items() if isinstance(nan.step, int | float)}
    if not nans:
        return
    if len(steps) == len(nans):
        lowest = min(steps.values())
        first = [one for one in nans if not steps[one] > lowest]
    else:
        first = [min(nans, key=lambda one: nans[one].time)]
    name, _, step, is_infinity = nans[first[0]]
    topic: Topic = "first infinity" if is_infinity else "first nan"
    yield Remark(topic, first, [*nans.keys() - first], name, step)


def _handled_signals(situation: Situation) -> Iterator[Remark]:
    """A pre-emption that a job answers with a checkpoint is no failure, but it is why it ended."""
    handled: dict[str, dict[Ending, object]] = defaultdict(dict)
    for ending in situation.endings:
        for signal in filter(None, (ending.process.sigterm, ending.process.other_signal)):
            outlived = signal.name != "SIGTERM" or not (situation.effects or situation.faults)
            if outlived and signal.name != ending.stop and signal.time < ending.time:
                handled[signal.name][ending] = signal.step
    for name, got in handled.items():
        step, *other_steps = set(got.values())
        yield Remark("handled signal", [*got], name=name, step=None if other_steps else step)


def _other_errors(endings: Sequence[Ending], finding: Finding | None) -> Iterator[Remark]:
    """Errors that ended a thread, or that a rank printed and outlived."""
    told = finding.error.signature if finding and finding.error else None
    alike: dict[tuple[Topic, object], dict[Ending, Raised]] = defaultdict(dict)
    for ending in endings:
        process = ending.process
        outlived = [one for one in process.caught if not is_pending(process, one)]
        if ending.end in ("finished", "terminated", "killed", "running", "unknown"):
            outlived = list(process.caught)
        for raised in filter(None, (process.thread_error, *outlived[-1:])):
            error = raised.chain[0]
            topic: Topic = "thread error" if raised is process.thread_error else "caught error"
            if error.signature != told and not error.symptom:
                alike[topic, error.signature][ending] = raised
    for (topic, _), found in alike.items():
        yield Remark(topic, [*found], raised=next(iter(found.values())))


def _failed_helpers(situation: Situation) -> Iterator[Remark]:
    for launcher in situation.launchers:
        if launcher.end == "killed":
            yield Remark("killed launcher", [launcher])
    ranks = set(situation.endings)  # a daemon may stand for its rank
    for worker in situation.workers:
        if worker.end in ("exception", "signal") and worker not in ranks:
            yield Remark("failed worker", [worker])
