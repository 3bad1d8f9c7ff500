"""Decides which end of an attempt was the cause, and which only followed from it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from .attempts import Attempt
from .endings import Ending, Kind, ending_of
from .records import call_site
from .stalls import stall_suspects
from .wording import duration, named, shortened

# Across hosts, only a longer gap than this may overrule what the kinds of the ends suggest.
_CLOCKS_MAY_DIFFER_BY = timedelta(seconds=60)
_SPAWN_ERRORS = ("ProcessRaisedException", "ProcessExitedException")
_MOST_GROUPS_IN_HEADLINE = 3


@dataclass(frozen=True)
class Failure:
    kind: Kind
    rank: int | None  # None where the files cannot tell, or the launching process failed
    suspects: list[int]
    time: datetime
    message: str
    traceback: str | None = None


def _earliest(endings: Iterable[Ending]) -> Ending:
    return min(endings, key=lambda ending: (ending.time, ending.rank))


def _ranks(endings: Iterable[Ending]) -> list[int]:
    return sorted(ending.rank for ending in endings)


def _clearly_before(one: Ending, other: Ending) -> bool:
    same_clock = one.process.host == other.process.host
    return other.time - one.time > (timedelta(0) if same_clock else _CLOCKS_MAY_DIFFER_BY)


def _in_step(endings: Sequence[Ending], word: str = "in") -> str:
    steps = {ending.process.step for ending in endings}
    if len(steps) != 1 or None in steps:
        return ""
    return f" {word} step {shortened(str(*steps), 40)}"


def _last_line(ending: Ending) -> str:
    if (line := ending.process.last_line) is None:
        return "it logged no line"
    return f'last line {call_site(line.record)} "{shortened(line.record["message"], 120)}"'


def _what_and_when(ending: Ending) -> str:
    """`raised ValueError in step 3: bad batch`."""
    action, colon, detail = ending.what.partition(": ")
    return f"{action}{_in_step([ending])}{colon}{detail}"


class Verdict:
    """`failure` is None if nothing failed. `caveats` say what the conclusion rests on."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.caveats: list[str] = []
        self.missing = sorted(set(range(attempt.world_size)) - attempt.ranks.keys())
        ending = partial(ending_of, superseded=attempt.superseded)
        self.endings = [ending(attempt.ranks[rank]) for rank in sorted(attempt.ranks)]
        self._launchers = [ending(process) for process in attempt.launchers]
        self.failure = self._first_failure()
        self.headline = self.failure.message if self.failure else self._without_failure()
        self._add_general_caveats()

    def _with_end(self, *ends: str) -> list[Ending]:
        return [ending for ending in self.endings if ending.end in ends and not ending.symptom]

    def _first_failure(self) -> Failure | None:
        faults, terminated = self._with_end("exception", "signal"), self._with_end("terminated")
        timeouts = [ending for ending in self.endings if ending.symptom == "timed out"]
        bereft = [ending for ending in self.endings if ending.symptom == "lost a peer"]
        symptoms = timeouts + bereft + terminated
        # Another host's rank with no end may just be running, unless its peers say otherwise.
        silent = self._with_end("killed") or (self._with_end("unknown") if symptoms else [])
        if failure := self._launcher_failure(faults + symptoms + silent):
            return failure
        if symptoms:  # one that wrote after the first symptom did not cause it by dying
            first = _earliest(symptoms)
            silent = [ending for ending in silent if not _clearly_before(first, ending)]
        if timeouts:
            timeout = _earliest(timeouts)
            faults = [fault for fault in faults if not _clearly_before(timeout, fault)]
            earlier = terminated + (bereft if silent else [])
            if not faults and not any(_clearly_before(ending, timeout) for ending in earlier):
                return self._stall(timeouts, bereft)
        if faults:
            fault = _earliest(faults)
            if silent and self._died_before(fault, silent, faults, bereft + terminated):
                return self._killed(silent)
            if not (terminated and self._terminated_before(fault, terminated, bereft)):
                return self._fault(fault, faults, silent)
        if silent:
            return self._killed(silent)
        if terminated and not self._follows_lost_peer(terminated, bereft):
            return self._terminated(terminated)
        return self._lost_peer(bereft) if bereft else None

    @staticmethod
    def _died_before(
        fault: Ending, silent: list[Ending], faults: list[Ending], symptoms: list[Ending]
    ) -> bool:
        """A kill leaves no time, so only what it did to the others can place it."""
        if all(ending.end != "killed" or _clearly_before(fault, ending) for ending in silent):
            return False
        bare_exits = len(faults) > 1 and all(ending.what.startswith("exited") for ending in faults)
        return bare_exits or any(_clearly_before(symptom, fault) for symptom in symptoms)

    @staticmethod
    def _terminated_before(fault: Ending, terminated: list[Ending], bereft: list[Ending]) -> bool:
        # A rank that closes its group in a `finally` fails its peers before its own error is out.
        first = _earliest(terminated + bereft)
        return first.symptom is None and _clearly_before(first, fault)

    def _follows_lost_peer(self, terminated: list[Ending], bereft: list[Ending]) -> bool:
        first = _earliest(terminated)
        return any(_clearly_before(ending, first) for ending in bereft)

    def _launcher_failure(self, failed: list[Ending]) -> Failure | None:
        """The parent of `mp.spawn` repeats a rank's error, so it counts only before or alone."""
        for launcher in self._launchers:
            if launcher.end in ("exception", "signal", "terminated") and (
                not failed or all(launcher.time < e.time and e.end != "killed" for e in failed)
            ):
                message = f"the launching process {launcher.what}"
                message = "; ".join([message, *self._aftermath([], launcher)])
                return Failure(launcher.end, None, [], launcher.time, message, launcher.traceback)
        return None

    def _fault(self, fault: Ending, faults: list[Ending], silent: list[Ending]) -> Failure:
        kind: Kind = "signal" if fault.end == "signal" else "exception"
        if (
            not fault.process.in_job
            and fault.event
            and fault.event.event.get("type") in _SPAWN_ERRORS
        ):
            message = (
                "a spawned process failed before it knew its rank; "
                f"the launching process {fault.what}"
            )
            return Failure(kind, None, [], fault.time, message, fault.traceback)
        if fault.process.is_worker and not fault.process.in_job:
            message = f"a child process with no rank {_what_and_when(fault)}; {_last_line(fault)}"
            return Failure(kind, None, [], fault.time, message, fault.traceback)
        if rivals := [other for other in faults if other.process.host != fault.process.host]:
            rival = _earliest(rivals)
            self.caveats.append(
                f"Rank {rival.rank} failed {duration(rival.time - fault.time)} later by the clock "
                "of another host. If the clocks differ by more, it was first."
            )
        if earlier := [e for e in silent if e.end == "killed" and not _clearly_before(fault, e)]:
            self.caveats.append(
                f"The files cannot tell whether {named(_ranks(earlier), 'was', 'were')} killed "
                f"before or after rank {fault.rank} failed."
            )
        if sum(other.what.endswith("SIGABRT") for other in faults) > 1:
            self.caveats.append(
                "NCCL's watchdog also aborts the ranks that wait too long for another. With "
                "hybridlog.capture_torch() its message is in the files, and tells the two apart."
            )
        parts = [f"rank {fault.rank} {_what_and_when(fault)}", _last_line(fault)]
        message = "; ".join(parts + self._aftermath([fault], fault))
        return Failure(kind, fault.rank, [fault.rank], fault.time, message, fault.traceback)

    def _killed(self, silent: list[Ending]) -> Failure:
        first, ranks = _earliest(silent), _ranks(silent)
        sure = first.end == "killed"
        if len(silent) == 1:
            parts = [f"rank {first.rank} was killed{_in_step(silent)}", _last_line(first)]
            self._revise(silent, "killed", "was killed")
        else:
            what = "were killed" if sure else "left no end"
            parts = [
                f"{named(ranks)} {what}{_in_step(silent)}",
                "the files cannot tell which first",
            ]
        self.caveats.append(
            "A process leaves no end after SIGKILL (look for the out-of-memory killer in dmesg), "
            "_exit() in native code, or the loss of its host."
        )
        if not sure:
            self.caveats.append(
                f"This machine cannot see whether {named(ranks, 'is', 'are')} gone: the verdict "
                "rests on the others' ends, and on the files being copied whole."
            )
        message = "; ".join(parts + self._aftermath(silent, first))
        return Failure(
            "killed", first.rank if len(ranks) == 1 else None, ranks, first.time, message
        )

    def _stall(self, timeouts: list[Ending], bereft: list[Ending]) -> Failure:
        suspects, set_apart = stall_suspects(self.endings)
        waiting = [ending for ending in timeouts + bereft if ending not in suspects]
        timeout = _earliest(ending for ending in timeouts if ending not in suspects)
        ranks = sorted(_ranks(suspects) + ([] if set_apart else self.missing))
        timed_out = named(_ranks(waiting), "timed out")
        if not ranks:
            cause = self._early_leavers() or "the files cannot tell who held them up"
            message = f"{timed_out}{_in_step(waiting)}; {cause}"
            if self._early_leavers():
                return Failure("exception", timeout.rank, [timeout.rank], timeout.time, message)
            return Failure("stalled", None, [], timeout.time, message, timeout.traceback)
        if len(ranks) > 1 or not suspects:
            cause = f"at least one of {named(ranks)} stalled, and the files cannot tell which"
            if len(ranks) == 1:
                cause = f"rank {ranks[0]} has no records, so the files cannot tell what it did"
            message = f"{timed_out}{_in_step(waiting)}; {cause}"
            return Failure("stalled", None, ranks, timeout.time, message, timeout.traceback)
        (stalled,) = suspects
        if stalled.end in ("killed", "unknown"):
            self.caveats.append(f"Rank {stalled.rank} left no end, so it may have died there.")
        line = stalled.process.last_line
        since = line.time if line and line.time < timeout.time else None
        parts = [
            f"rank {stalled.rank} stalled{_in_step(suspects)}",
            _last_line(stalled),
            timed_out + (self._later(since, timeout) if since else ""),
        ]
        then = "and" if stalled.end in ("running", "unknown") else "then"
        self._revise(suspects, "stalled", f"stalled, {then} {stalled.what}")
        return Failure("stalled", stalled.rank, ranks, since or timeout.time, "; ".join(parts))

    def _terminated(self, terminated: list[Ending]) -> Failure:
        first = _earliest(terminated)
        sender = first.event.event.get("sender") if first.event else None
        by_launcher = sender == first.process.parent
        # A launcher passes the signal to all at once. From anyone else, it may have hit one rank.
        hit = [
            ending
            for ending in terminated
            if by_launcher or (ending.event and ending.event.event.get("sender") == sender)
        ]
        ranks = _ranks(hit)
        if by_launcher and self.missing:
            message = (
                f"{named(ranks, 'got')} SIGTERM from the launcher{_in_step(hit)}; "
                f"{named(self.missing, 'has', 'have')} no records, so the files cannot tell why"
            )
            return Failure("terminated", None, self.missing, first.time, message)
        if by_launcher:
            self.caveats.append("The SIGTERM came by way of the launcher; its log may say why.")
        elif sender:
            self.caveats.append(f"Process {sender} on {first.process.host} sent the SIGTERM.")
        parts = [f"{named(ranks, 'was', 'were')} terminated from outside{_in_step(hit)}"]
        parts += [_last_line(first)] if len(hit) == 1 else ["no rank failed before the SIGTERM"]
        message = "; ".join(parts + self._aftermath(hit, first))
        return Failure("terminated", first.rank, ranks, first.time, message)

    def _lost_peer(self, bereft: list[Ending]) -> Failure:
        first = _earliest(bereft)
        kind: Kind = "signal" if first.end == "signal" else "exception"
        message = named(_ranks(bereft), "lost a peer") + _in_step(bereft)
        if not self.missing and (cause := self._early_leavers()):
            message += f"; {cause}"
            return Failure(kind, first.rank, [first.rank], first.time, message, first.traceback)
        if self.missing:
            message += f"; {named(self.missing, 'has', 'have')} no records"
        message += "; the files cannot tell what failed first"
        return Failure(kind, None, self.missing, first.time, message, first.traceback)

    def _early_leavers(self) -> str:
        if not (gone := self._with_end("finished")):
            return ""
        after = " after SIGTERM" if all("SIGTERM" in ending.what for ending in gone) else ""
        return f"{named(_ranks(gone))} had exited with status 0{_in_step(gone)}{after}"

    def _revise(self, endings: list[Ending], end: Kind, what: str) -> None:
        self.endings = [replace(e, end=end, what=what) if e in endings else e for e in self.endings]

    @staticmethod
    def _later(since: datetime, effect: Ending) -> str:
        gap = effect.time - since
        placed = effect.end not in ("killed", "running", "unknown", "left")
        return f" {duration(gap)} later" if placed and gap >= timedelta(0) else ""

    def _aftermath(self, causes: list[Ending], first: Ending) -> list[str]:
        """What became of the other ranks."""
        groups = defaultdict(list)
        named_already = set(_ranks(causes))
        for ending in sorted(self.endings, key=lambda ending: ending.time):
            if ending.rank not in named_already:
                groups[ending.symptom or ending.what.partition(": ")[0]].append(ending)
        parts = [
            named(_ranks(group), what, _plural(what)) + self._later(first.time, group[0])
            for what, group in groups.items()
        ]
        return parts[:_MOST_GROUPS_IN_HEADLINE]

    def _without_failure(self) -> str:
        groups = defaultdict(list)
        for ending in self.endings:
            groups[ending.what].append(ending)
        parts = [
            named(_ranks(group), what, _plural(what))
            + _in_step(group, "after" if what == "finished" else "in")
            for what, group in groups.items()
        ]
        if self.missing:
            parts.append(named(self.missing, "has no records", "have no records"))
        if unknown := self._with_end("unknown"):
            they = "it is" if len(unknown) == 1 else "they are"
            parts.append(f"the files cannot tell whether {they} running or gone")
        else:
            parts.append("no failure so far" if self._with_end("running") else "no failure")
            parts[-1] += " among the rest" if self.missing else ""
        return "; ".join(parts)

    def _add_general_caveats(self) -> None:
        if len(self.attempt.hosts) > 1:
            self.caveats.append("Times are those of each host's own clock.")
        for launcher in self._launchers:
            if launcher.end == "killed":
                self.caveats.append(f"The launching process, {launcher.process.pid}, was killed.")
        for worker in map(ending_of, self.attempt.workers[:3]):
            self.caveats.append(
                f"Worker {worker.process.pid}, in the file of rank {worker.rank}, {worker.what}; "
                f"{_last_line(worker)}"
            )


def _plural(what: str) -> str:
    verb, space, rest = what.partition(" ")
    return {"was": "were", "is": "are", "has": "have"}.get(verb, verb) + space + rest
