"""Holds what `hybridlog report` says of a simulated job against what happened in it."""

import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

from run_files import report_json

from .cluster import Cluster, draw
from .faults import ELSEWHERE, HEALTHY, IN_THE_CALLS, KINDS, ON_A_HOST, Fault
from .jobs import Job
from .stacks import AFTER_SAVING, SAVING

RENUMBERED = 4  # one seed in this many is also run with other numbers
_OF_CALLS = ("deadlock", "collective_mismatch")
_AT_CHECKPOINT = {SAVING[0], AFTER_SAVING[0]}


class Verdict(NamedTuple):
    kind: str | None  # of the first failure, or "stall" while the job runs
    rank: int | None
    suspects: frozenset
    cause: str | None

    def __str__(self):
        words = [
            self.kind or "no failure",
            self.cause,
            self.rank is not None and f"rank {self.rank}",
        ]
        words.append(self.suspects and f"suspects {sorted(self.suspects)}")
        return ", ".join(filter(None, words))


class Outcome(NamedTuple):
    seed: int
    job: Job
    fault: Fault
    verdict: Verdict
    mistake: str | None

    @property
    def is_untold(self):
        """No rank is named. Of a lost host's several ranks, all that can be told is the list."""
        guilty, verdict = self.fault.guilty, self.verdict
        is_listed = self.fault.kind == "lost_host" and verdict.suspects == guilty
        return bool(guilty) and verdict.rank is None and not is_listed

    @property
    def is_one_of_two(self):
        """The report has the fault and its two ranks. Only the program says which is right."""
        return self.verdict.cause in _OF_CALLS and len(self.verdict.suspects) == 2

    @property
    def what_is_missing(self):
        """For a wrong call that gets no rank. A job may lack more than the first that applies."""
        if self.is_one_of_two:
            return "a majority: two ranks differ, or wait for each other"
        if self.verdict.suspects:
            return "a majority among more than two suspects"
        if self.job.pipeline > 1 and (self.job.backend == "nccl" or self.job.batches_sends):
            return "the peers of NCCL's sends, or of `isend` and `irecv`"
        return "the names of NCCL's calls" if self.job.backend == "nccl" else "something else"

    def __str__(self):
        mistake = self.mistake or ("cannot tell" if self.is_untold else "right")
        return f"{self.seed}: {mistake}: {self.fault} -> {self.verdict} [{self.job}]"


def verdict_of(cluster, folder=None):
    """In the ranks' own numbers, whichever they go by in the files."""
    if folder is None:
        with tempfile.TemporaryDirectory() as temporary:
            return verdict_of(cluster, Path(temporary))
    cluster.write(folder)
    report = report_json(folder)
    found = report["first_failure"] or report["stall"]
    if not found:
        return Verdict(None, None, frozenset(), None)
    own = {number: index for index, number in enumerate(cluster.numbers)} | {None: None}
    suspects = frozenset(own[number] for number in found["suspects"] or ())
    return Verdict(found.get("kind", "stall"), own[found["rank"]], suspects, found.get("cause"))


def judge(seed, version=3, folder=None):
    job, programs, fault = draw(seed)
    cluster = Cluster(job, programs, seed, version)
    verdict = verdict_of(cluster, folder)
    mistake = _mistake(cluster, fault, verdict)
    if not mistake and seed // len(KINDS) % RENUMBERED == 0:
        numbers = Random(seed).sample(range(job.size), job.size)
        numbers = numbers[::-1] if numbers == sorted(numbers) else numbers
        other = verdict_of(Cluster(job, programs, seed, version, numbers))
        if other != verdict:
            mistake = f"renumbered as {numbers}, it is ({other})"
    return Outcome(seed, job, fault, verdict, mistake)


def _mistake(cluster, fault, verdict):
    guilty = _savers(cluster) if fault.kind == "none_yet" else fault.guilty
    if verdict.rank is not None and verdict.rank not in guilty:
        return "an innocent rank is named"
    # Of a job that was stopped from outside, `suspects` has the ranks that the signal hit.
    is_preempted = fault.kind == "preemption" and verdict.kind == "terminated"
    if verdict.suspects and not verdict.suspects & guilty and not is_preempted:
        return "all suspects are innocent"
    if fault.kind in HEALTHY:
        # While it runs, ranks that neither log nor count anything do look stalled.
        right = {"none": [None], "none_yet": [None, "stall"], "preemption": ["terminated"]}
        return None if verdict.kind in right[fault.kind] else "a healthy job has failed"
    if all(rank.status is not None for rank in cluster.ranks):
        return "a job that has ended has no failure" if verdict.kind in (None, "stall") else None
    # In version 2, a thread that logs hides every stall.
    is_hidden = cluster.version == 2 and cluster.job.has_metrics_thread
    return None if verdict.kind or is_hidden else "a job that hangs has no failure and no stall"


def _savers(cluster):
    """The ranks whose checkpoint the others wait for, as far as the files show: a stall lasts until
    its rank's next step, record or collective."""
    stalls = (line["hybridlog"] for r in cluster.ranks for _, line in r.recorder.stall_lines[:1])
    if not any(set(stall["threads"][0]["python"]) & _AT_CHECKPOINT for stall in stalls):
        return set()
    return set(range(cluster.job.size if cluster.job.pause == "all" else 1))


def untold_share(outcomes, kinds=ON_A_HOST):
    chosen = [outcome for outcome in outcomes if outcome.fault.kind in kinds]
    return sum(outcome.is_untold for outcome in chosen) / len(chosen)


def table(outcomes):
    """In Markdown: a row for each kind of fault and each class of them, and then the reasons."""
    rows = ["| fault | jobs | right | one of two | cannot tell | wrong |", "|---" * 6 + "|"]
    classes = {"on a host": ON_A_HOST, "in the calls": IN_THE_CALLS}
    classes |= {"on a GPU or a link": ELSEWHERE, "healthy": HEALTHY}
    for title, kinds in classes.items():
        for name, counted in [*((kind, [kind]) for kind in kinds), (f"**{title}**", kinds)]:
            jobs = [outcome for outcome in outcomes if outcome.fault.kind in counted]
            wrong = sum(bool(outcome.mistake) for outcome in jobs)
            untold = [outcome for outcome in jobs if outcome.is_untold and not outcome.mistake]
            pairs = sum(outcome.is_one_of_two for outcome in untold)
            shares = (f"{n} ({n / max(len(jobs), 1):.1%})" for n in (pairs, len(untold) - pairs))
            cells = name, len(jobs), len(jobs) - wrong - len(untold), *shares, wrong
            rows.append(f"| {' | '.join(map(str, cells))} |")
    calls = [outcome for outcome in outcomes if outcome.fault.kind in IN_THE_CALLS]
    missing = Counter(outcome.what_is_missing for outcome in calls if outcome.is_untold)
    rows += ["", "| for a wrong call to get a rank, the files lack | jobs |", "|---|---|"]
    rows += [f"| {what} | {n} ({n / len(calls):.1%}) |" for what, n in missing.most_common()]
    return "\n".join(rows)
