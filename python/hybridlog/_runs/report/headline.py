"""Puts a finding into the clauses of the report's first line."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from hybridlog._runs.diagnosis import Diagnosis
from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.diagnosis.findings import Finding
from hybridlog._runs.diagnosis.mismatches import Party
from hybridlog._runs.report import describe
from hybridlog._runs.report.describe import at, ended, ended_in, in_step, who
from hybridlog._runs.stacks.collectives import GPU, UNNAMED, Call
from hybridlog._runs.stacks.errors import CTRL_C
from hybridlog._runs.stacks.frames import user_frame
from hybridlog._runs.stacks.places import Symbols, common_place
from hybridlog._runs.text.humanize import duration, named, no_records, shortened

_MOST_GROUPS = 3
_HIDDEN_HANG = (
    "a thread that logs hides any stall in these older files, so they cannot tell whether "
    "another rank held up the job"
)


def headline(diagnosis: Diagnosis, symbols: Symbols) -> list[str]:
    finding = diagnosis.finding
    if finding:
        clauses = getattr(_Clauses(diagnosis, finding, symbols), finding.problem)()
    else:
        clauses = _no_failure(diagnosis)
    if finding and finding.may_hide_hang:
        clauses.append(_HIDDEN_HANG)
    if finding and finding.rank is not None and len(diagnosis.attempt.hosts) > 1:
        host = diagnosis.attempt.ranks[finding.rank].host
        clauses.append(f"the host of rank {finding.rank} is {shortened(host, 80)}")
    if diagnosis.concurrent:
        clauses.append("another job wrote to the same files meanwhile")
    age = f"these files are {duration(diagnosis.age)} old" if diagnosis.age else ""
    return [clause for clause in (*clauses, age) if clause]


def _no_failure(diagnosis: Diagnosis) -> list[str]:
    groups = defaultdict(list)
    for ending in diagnosis.endings:
        groups[ending.end, ended(ending)].append(ending)
    parts = []
    for (end, _), group in groups.items():
        simply_finished = end == "finished" and not group[0].finished_after_sigterm
        parts.append(_all_ended(group) + in_step(group, "after" if simply_finished else "in"))
    parts.append(no_records(diagnosis.missing))
    ends = [ending.end for ending in diagnosis.endings]
    if "unknown" in ends:
        they = "it is" if ends.count("unknown") == 1 else "they are"
        return [*parts, f"the files cannot tell whether {they} running or gone"]
    verdict = "no failure so far" if "running" in ends else "no failure"
    return [*parts, verdict + (" among the rest" if diagnosis.missing else "")]


def _all_ended(alike: Sequence[Ending]) -> str:
    return who(alike, ended(alike[0], plural=len(alike) > 1))


class _Clauses:
    """A method for each `Problem`, under its name. An empty clause is left out."""

    def __init__(self, diagnosis: Diagnosis, finding: Finding, symbols: Symbols) -> None:
        self.diagnosis = diagnosis
        self.finding = finding
        self.symbols = symbols
        self.subjects = finding.subjects
        self.where = common_place(finding.stacks, symbols)

    def launcher_failed(self) -> list[str]:
        what = ended_in(self.subjects[0], at(self.where))
        return [f"the launching process {what}", *self._aftermath()]

    def no_rank_failed(self) -> list[str]:
        (fault,) = self.subjects
        if fault.process.is_worker:
            what = ended_in(fault, self._circumstances())
            return [f"a child process with no rank {what}", self._line()]
        return [
            "a spawned process failed before it knew its rank",
            f"the launching process {ended_in(fault)}",
        ]

    def fault(self) -> list[str]:
        (fault,) = self.subjects
        error, worker = self.finding.error, self.finding.worker
        parts = [f"rank {fault.rank} {ended_in(fault, self._circumstances())}"]
        if error and error is not fault.errors[0]:
            parts = [f"rank {fault.rank} raised {describe.error_words(error, in_step([fault]))}"]
        if worker:
            parts.append(f"the worker had {ended_in(worker)}")
        if self.finding.had_nan:
            parts.append("it was the first to log a value that is not finite")
        if error and error is not fault.errors[-1]:
            last = fault.errors[-1]
            parts.append(f"that led to {describe.error_type(last)}{describe.error_text(last)}")
        if (logged := fault.process.logged_error) and self.finding.cause and not fault.errors:
            told = describe.gist(logged.text)
            parts += [] if told in parts[0] else [f'it had logged "{told}"']
        return [*parts, self._line(), *self._aftermath()]

    def same_error(self) -> list[str]:
        first = min(self.subjects, key=lambda ending: ending.time)
        what = who(self.subjects, ended_in(first, self._circumstances()))
        return [what, "nothing sets one of them apart", *self._aftermath()]

    def bare_exits(self) -> list[str]:
        return [
            who(self.subjects, "exited with an error") + in_step(self.subjects),
            *self._aftermath(),
            "the files have no traceback, and cannot tell which rank began it",
        ]

    def killed(self) -> list[str]:
        first, *more = self.subjects
        if more:
            what = who(self.subjects, "were killed" if first.end == "killed" else "left no end")
            parts = [what + in_step(self.subjects), "the files cannot tell which first"]
        else:
            parts = [f"rank {first.rank} was killed{self._circumstances()}", self._line()]
        parts += [*self._aftermath(), "memory had run out" if self.finding.cause else ""]
        if not more and (self.finding.cause or first.process.series.grown_from()):
            parts.append(f"the memory of rank {first.rank} {describe.memory_of(first.process)}")
        return parts

    def frozen(self) -> list[str]:
        frozen, hosts = self.subjects, {one.process.host for one in self.subjects}
        verbs = ("is", "are") if self.diagnosis.is_ongoing else ("was", "were")
        what = f"{who(frozen, *verbs)} frozen{in_step(frozen)}"
        if len(frozen) > 1 and len(hosts) == 1 < len(self.diagnosis.attempt.hosts):
            what += f", all on {shortened(hosts.pop(), 80)}"
        return [what, self._line(), self._waiters()]

    def hidden_error(self) -> list[str]:
        (raiser,) = self.subjects
        where = self._at([raiser])
        if raiser.end == "finished":
            then = "it then exited with status 0"
        elif raiser.waits_in:
            then = f"it then called {describe.call_words(raiser.waits_in)}{where}"
        else:
            then = f"it {'is' if self.diagnosis.is_ongoing else 'was'} still handling that{where}"
        error = describe.error_words(raiser.errors[0], in_step([raiser]))
        first = f"rank {raiser.rank} raised {error}"
        return [first, then, *([self._waiters()] if self.finding.is_held_up else self._aftermath())]

    def absent(self) -> list[str]:
        finding, waiters = self.finding, self._waiters()
        if finding.rank is None:
            return [waiters, _one_stalled(finding.suspects), *self._places(self.subjects)]
        (stalled,) = self.subjects
        parts = [f"rank {stalled.rank} stalled{self._circumstances()}"]
        if died := finding.thread_error:
            parts.append(
                f"its thread {died.thread_name} had raised {describe.error_words(died.chain[0])}"
            )
        if stalled.symptom == "watchdog stuck":
            parts.append("NCCL's watchdog got stuck there, as it does when a CUDA call hangs")
        return [*parts, self._line(), waiters]

    def at_work(self) -> list[str]:
        return [self._waiters(), self._at_work(self.subjects), self._line()]

    def left_early(self) -> list[str]:
        gone, witnesses = self.subjects, self.finding.witnesses
        if self.finding.is_held_up:
            waiters = self._waiters(timed=False)
        else:
            waiters = who(witnesses, "lost a peer") + in_step(witnesses)
        after = " after SIGTERM" if self.finding.kind == "terminated" else ""
        return [waiters, who(gone, f"had exited with status 0{in_step(gone)}{after}")]

    def mismatch(self) -> list[str]:
        finding = self.finding
        found = sorted(finding.parties, key=lambda party: party.states[0].rank != finding.rank)
        parts = [*map(self._called, found[: _MOST_GROUPS - 1] + found[_MOST_GROUPS - 1 :][-1:])]
        if finding.cause == "uneven_work":
            parts.append(who(self.subjects, "had run out of work"))
        else:
            parts.append(f"{'these' if found else 'the'} collectives do not match")
        if finding.rank is None and len(finding.suspects) >= sum(len(one.states) for one in found):
            parts.append("the files cannot tell which rank is wrong")
        if finding.witnesses:
            parts.append(f"gloo aborted {who(finding.witnesses)}")
        elif finding.is_held_up and self.diagnosis.is_ongoing:
            parts.append(f"they have waited {self._idle_time(self.diagnosis.waiting)}")
        return parts

    def deadlock(self) -> list[str]:
        if self.finding.rank is None:
            verbs = "wait" if self.diagnosis.is_ongoing else "waited"
            first = who(self.subjects, f"{verbs} for each other") + in_step(self.subjects)
            return [first, *self._calls(self.subjects), self._waiters(timed=False)]
        return [
            *self._calls(self.subjects),
            "the ranks that it needs there wait for it in other calls",
            self._waiters(),
        ]

    def all_waited(self) -> list[str]:
        suspects = self.finding.suspects
        if len(suspects) == 1:
            cause = f"{no_records(suspects)}, so the files cannot tell what it did"
        elif suspects:
            cause = _one_stalled(suspects)
        else:
            holds = "holds" if self.diagnosis.is_ongoing else "held"
            on_gpus = all(one.call == GPU for one in self.diagnosis.waits)
            cause = (
                f"the files cannot tell {'which GPU or link' if on_gpus else 'who'} {holds} them up"
            )
        return [self._waiters(timed=False), cause]

    def stopped(self) -> list[str]:
        hit, stop, missing = self.subjects, self.diagnosis.stop, self.diagnosis.missing
        if missing and self.finding.suspects == missing:
            return [
                who(hit, f"got {stop} from the launcher{in_step(hit)}"),
                f"{no_records(missing)}, so the files cannot tell why",
            ]
        what = "interrupted" if stop == CTRL_C else "terminated from outside"
        parts = [f"{who(hit, 'was', 'were')} {what}{self._circumstances()}"]
        if len(hit) > 1:
            parts.append(f"no rank failed before the {stop}")
        else:
            parts[0] += "" if stop in ("SIGTERM", CTRL_C) else f", by {stop}"
            parts.append(self._line())
        if self.finding.absent:
            parts.append(self._at_work(self.finding.absent))
        elif all(ending.stall for ending in hit):
            parts.append(f"there had been no progress for {self._idle_time(hit)}")
        return [*parts, *self._aftermath()]

    def lost_a_peer(self) -> list[str]:
        return [
            who(self.subjects, "lost a peer") + in_step(self.subjects),
            describe.error_text(self.subjects[0].raised)[2:] if self.finding.cause else "",
            no_records(self.diagnosis.missing),
            "the files cannot tell what failed first",
            *self._places(self.finding.absent),
        ]

    def idle(self) -> list[str]:
        idle = f"made no progress for {self._idle_time(self.subjects)}"
        return [
            f"{who(self.subjects, 'has', 'have')} {idle}{self._circumstances()}",
            *([] if self.where else self._places(self.subjects)),
            "no failure so far",
        ]

    def _at_work(self, endings: Sequence[Ending]) -> str:
        verbs = ("is", "are") if self.diagnosis.is_ongoing else ("was", "were")
        return f"{who(endings, *verbs)} at work{self._at(endings)}"

    def _calls(self, endings: Sequence[Ending]) -> list[str]:
        alike = defaultdict(list)
        for ending in endings:
            state = self.diagnosis.states[ending.rank]
            alike[state.call or UNNAMED, self._at([ending])].append(state)
        return [self._called(Party(call, states)) for (call, _), states in alike.items()][
            :_MOST_GROUPS
        ]

    def _called(self, party: Party) -> str:
        endings = [state.ending for state in party.states]
        where = at(common_place(map(party.stack_of, party.states), self.symbols))
        where += f", in the thread {party.thread}" if party.thread else ""
        did = (
            "waited further on"
            if party.call in (GPU, UNNAMED)
            else f"called {describe.call_words(party.call)}"
        )
        return who(endings, f"{did}{in_step(endings)}{where}")

    def _idle_time(self, endings: Sequence[Ending]) -> str:
        return duration(self.diagnosis.idle_time(endings))

    def _at(self, endings: Sequence[Ending]) -> str:
        return at(common_place(map(self.diagnosis.stacks.get, endings), self.symbols))

    def _circumstances(self) -> str:
        """` in step 3 at ops.cpp:8 copy, called from train.py:20 main`."""
        words = in_step(self.subjects) + at(self.where)
        if self.finding.worker:
            return f"{words}, in its worker {self.finding.worker.process.pid}"
        thread = self.finding.stacks[0] if self.where else None
        if thread and self.where and self.where.is_native and (call := user_frame(thread.python)):
            words += f", called from {describe.frame_words(call)}"
        if thread and not thread.is_main and not thread.has_crashed and len(self.subjects) == 1:
            kind, main = "task" if thread.is_task else "thread", self.subjects[0].thread
            words += f", in its {kind} {shortened(thread.name, 60)}"
            if main and (place := user_frame(main.python)):
                words += f", awaited{at(place)}"
        return words

    def _line(self) -> str:
        """Beside the place, a line from an earlier step would only mislead."""
        ending, *more = self.subjects
        if describe.fatal_message(ending):
            return ""
        line, step = ending.process.last_line, ending.process.step
        is_fresh = line is not None and step is not None and line.record.get("step") == step
        return describe.last_line(ending) if not more and (is_fresh or not self.where) else ""

    def _places(self, endings: Sequence[Ending]) -> list[str]:
        groups = defaultdict(list)
        for ending in endings:
            groups[self._at([ending])].append(ending)
        verbs = ("is", "are") if self.diagnosis.is_ongoing else ("was", "were")
        return [who(one, *verbs) + where for where, one in groups.items() if where][:_MOST_GROUPS]

    def _waiters(self, *, timed: bool = True) -> str:
        """`ranks 0,2 have waited 95 s in all_reduce`."""
        finding, timeout, subjects = self.finding, self.diagnosis.timeout, set(self.subjects)
        if not (waiting := [one for one in self.diagnosis.waiting if one not in subjects]):
            return ""
        calls = {
            Call(one.work.name) if one.work else self.diagnosis.states[one.rank].call
            for one in waiting
        }
        known = [one for one in calls if one and one.name and (one != GPU or len(calls) == 1)]
        call = (
            f" {describe.wait_words(known[0], plural=len(waiting) > 1)}" if len(known) == 1 else ""
        )
        if (timeout and known == [GPU]) or (finding.rank is None and UNNAMED in calls):
            call = ""
        if finding.rank is None or not timed:
            call += in_step(waiting) + self._at(waiting)
        if self.diagnosis.is_ongoing:
            return f"{who(waiting, 'has', 'have')} waited {self._idle_time(waiting)}{call}"
        if timeout is None:
            end = f"got {self.diagnosis.stop}" if self.diagnosis.stop else "was killed"
            return f"{who(waiting)} had waited {self._idle_time(waiting)}{call} when the job {end}"
        is_timed = timed and finding.rank is not None and finding.time < timeout.time
        return who(waiting, f"timed out{call}") + (self._later(timeout) if is_timed else "")

    def _later(self, effect: Ending) -> str:
        gap = effect.time - self.finding.time
        is_placed = effect.symptom or effect.end not in ("killed", "running", "unknown", "left")
        return f" {duration(gap)} later" if is_placed and gap >= timedelta(0) else ""

    def _aftermath(self) -> list[str]:
        """What became of the other ranks."""
        groups, subjects = defaultdict(list), set(self.subjects)
        for ending in sorted(self.diagnosis.endings, key=lambda ending: ending.time):
            if ending not in subjects:
                groups[ending.symptom if ending.missed_a_peer else ended(ending)].append(ending)
        return [
            (f"{who(group)} {what}" if group[0].missed_a_peer else _all_ended(group))
            + self._later(group[0])
            for what, group in list(groups.items())[:_MOST_GROUPS]
        ]


def _one_stalled(suspects: Sequence[int]) -> str:
    return f"at least one of {named(suspects)} stalled, and the files cannot tell which"
