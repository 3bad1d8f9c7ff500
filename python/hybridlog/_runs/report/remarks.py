"""What a finding rests on, and what else happened that the user should know of."""

from collections import defaultdict
from collections.abc import Iterator

from hybridlog._error_patterns import sign_in
from hybridlog._runs.diagnosis.endings import Ending, is_pending
from hybridlog._runs.diagnosis.findings import Finding
from hybridlog._runs.diagnosis.places import place_of
from hybridlog._runs.diagnosis.rules import may_hide_effect, sender_of
from hybridlog._runs.diagnosis.situation import Situation, clearly_before, earliest, ranks_of
from hybridlog._runs.model.memory import free_memory
from hybridlog._runs.report.describe import at, last_line, memory_of, placed, raised, step_words
from hybridlog._runs.stacks.errors import raised_in
from hybridlog._runs.text.humanize import duration, named, shortened, size

_MOST_OF_A_KIND = 3


def remarks(situation: Situation, finding: Finding | None) -> list[str]:
    texts = [*_on_finding(situation, finding)] if finding else []
    for kind in (_first_nan, _handled_signals, _other_errors, _failed_helpers):
        texts += list(kind(situation, finding))[:_MOST_OF_A_KIND]
    if len(situation.attempt.hosts) > 1:
        texts.append("Times are those of each host's own clock.")
    return texts


def _on_finding(situation: Situation, finding: Finding) -> Iterator[str]:
    if situation.is_ongoing:
        yield "Nothing has failed yet: a long checkpoint or evaluation looks the same."
        if unknown := situation.with_end("unknown"):
            age = duration(situation.now - max(ending.time for ending in unknown))
            run = named(ranks_of(unknown), "still runs", "still run")
            yield f"This machine cannot see whether {run}. The last sign of life is {age} old."
    elif finding.story == "fault":
        yield from _on_fault(situation, finding.subjects[0])
    elif finding.story == "killed":
        yield from _on_killed(finding)
    elif finding.story == "stopped":
        yield from _on_sender(situation, finding)
    elif finding.story == "absent" and finding.rank is not None:
        if finding.subjects[0].end in ("killed", "unknown") and not finding.subjects[0].stall:
            yield f"Rank {finding.rank} left no end, so it may have died there."
    elif finding.cause == "uneven_work":
        yield "Ranks must make the same number of steps. One may have had less data than the rest."


def _on_fault(situation: Situation, fault: Ending) -> Iterator[str]:
    faults = situation.faults
    if rivals := [other for other in faults if other.process.host != fault.process.host]:
        rival = earliest(rivals)
        yield (
            f"Rank {rival.rank} failed {duration(rival.time - fault.time)} later by the clock "
            "of another host. If the clocks differ by more, it was first."
        )
    if earlier := [
        e for e in situation.vanished if e.end == "killed" and not clearly_before(fault, e)
    ]:
        yield (
            f"The files cannot tell whether {named(ranks_of(earlier), 'was', 'were')} killed "
            f"before or after rank {fault.rank} failed."
        )
    if may_hide_effect(fault) and len(situation.endings) > 1:
        yield (
            f"Files of version 1 lack an error that was caught. If rank {fault.rank} exited for a "
            "timeout in a collective, another rank is the cause."
        )
    if sum(other.what.endswith("SIGABRT") for other in faults) > 1:
        yield (
            "NCCL's watchdog also aborts the ranks that wait too long for another. With "
            "hybridlog.capture_torch() its message is in the files, and tells the two apart."
        )


def _on_killed(finding: Finding) -> Iterator[str]:
    yield (
        "A process leaves no end after SIGKILL (look for the out-of-memory killer in dmesg), "
        "_exit() in native code, or the loss of its host."
    )
    if earliest(finding.subjects).end != "killed":
        yield (
            f"This machine cannot see whether {named(finding.suspects, 'is', 'are')} gone: the "
            "verdict rests on the others' ends, and on the files being copied whole."
        )
    for ending in finding.subjects[:_MOST_OF_A_KIND]:
        if memory := memory_of(ending.process):
            free = free_memory(ending.process)
            left = "" if free is None else f", of which {size(free)} were free"
            yield f"The memory of rank {ending.rank} {memory}{left}."


def _on_sender(situation: Situation, finding: Finding) -> Iterator[str]:
    first = earliest(situation.terminated)
    sender = sender_of(first)
    if sender == first.process.parent:
        if not situation.missing:
            yield f"The {first.stop} came by way of the launcher; its log may say why."
    elif sender:
        yield f"Process {shortened(str(sender), 20)} on {first.process.host} sent the {first.stop}."


def _first_nan(situation: Situation, _: Finding | None) -> Iterator[str]:
    firsts = {one.rank: nan for one in situation.endings if (nan := one.process.first_nan)}
    if not firsts:
        return
    steps = {rank: line.record["step"] for rank, (_, line) in firsts.items()}
    if all(isinstance(step, int | float) for step in steps.values()):
        lowest = min(steps.values())
        ranks = [rank for rank in firsts if not steps[rank] > lowest]
    else:
        ranks = [min(firsts, key=lambda rank: firsts[rank][1].time)]
    name = shortened(firsts[ranks[0]][0], 60)
    later = firsts.keys() - set(ranks)
    yield (
        f"The first NaN was logged by {named(ranks)}{step_words(steps[ranks[0]])}, as {name}."
        + (f" {named(later, 'logged').capitalize()} one later." if later else "")
    )


def _handled_signals(situation: Situation, _: Finding | None) -> Iterator[str]:
    """A pre-emption that a job answers with a checkpoint is no failure, but it is why it ended."""
    handled = defaultdict(list)
    for ending in situation.endings:
        events = ending.process.events
        for signal in filter(None, (events.get("sigterm"), ending.process.other_signal)):
            name = shortened(str(signal.keys.get("signal")), 20)
            outlived = name != "SIGTERM" or (not situation.effects and not situation.faults)
            if outlived and name != ending.stop and signal.time < ending.time:
                handled[name].append((ending.rank, signal.step))
    for name, got in handled.items():
        ranks, steps = [rank for rank, _ in got], {step for _, step in got}
        when = step_words(steps.pop()) if len(steps) == 1 else ""
        yield f"{named(ranks).capitalize()} got {name}{when}, and handled it."


def _other_errors(situation: Situation, finding: Finding | None) -> Iterator[str]:
    """Errors that ended a thread, or that a rank printed and outlived."""
    told = finding.error.signature if finding and finding.error else None
    alike = defaultdict(list)
    for ending in situation.endings:
        process = ending.process
        outlived = [one for one in process.caught if not is_pending(process, one)]
        if ending.end in ("finished", "terminated", "killed", "running", "unknown"):
            outlived = list(process.caught)
        for event in filter(None, (process.thread_error, *outlived[-1:])):
            error = raised_in(event.record)[0]
            if error.signature != told and not sign_in(error.lines):
                alike[event is process.thread_error, error.signature].append((ending, event, error))
    for (in_thread, _), found in alike.items():
        _, event, error = found[0]
        ranks, what = named([one.rank for one, _, _ in found]), raised(error, event.step)
        if in_thread:
            thread = shortened(str(event.record.get("thread_name")), 60)
            yield f"The thread {thread} of {ranks} raised {what}"
        else:
            yield f"{ranks.capitalize()} caught {what}"


def _failed_helpers(situation: Situation, _: Finding | None) -> Iterator[str]:
    for launcher in situation.launchers:
        if launcher.end == "killed":
            yield f"The launching process, {launcher.process.pid}, was killed."
    heirs = set(situation.endings)
    for worker in situation.workers:
        if worker.end in ("exception", "signal") and worker not in heirs:
            what = placed(worker.what, at(place_of(situation, worker)))
            yield (
                f"Worker {worker.process.pid}, in the file of rank {worker.rank}, {what}; "
                f"{last_line(worker)}"
            )
