"""`hybridlog view` and `report` on the generated files of a large job, with few descriptors."""

import argparse
import functools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from _evidence import TIMED_OUT, TIMEOUT, TRACEBACK, Event, Evidence
from _table import print_table, verdict

DESCRIPTORS = 256
MOST_MEGABYTES, MOST_PAGE_MEGABYTES = 300, 3
RECORDS = 5_000_000
# What grows with the ranks is their evidence. With RECORDS too, a run would take ten minutes.
HUGE_JOB, HUGE_JOBS_RECORDS = 16_384, 40 * 16_384
LAUNCHER = 99
HYBRIDLOG = (sys.executable, "-m", "hybridlog")
BARE_LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    with open(path, encoding="utf-8") as file:
        for line in file:
            json.loads(line)
"""

# The lines of one step: logger, file, line, and the rest of the record. Half are a rank's own.
STEP = (
    ("train", "train.py", 52, '"message":"fetched a batch of 32 samples"'),
    ("myops", "kernels.cpp", 88, '"message":"entering tile loop"'),
    ("myops", "kernels.cpp", 131, '"message":"tiles done in {noise} us"'),
    ("train", "train.py", 61, '"message":"loss 0.{noise}","tokens":{noise}'),
)


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    lines: int


class RankFile:
    """One rank's lines. Each takes a quarter of a second, so that a step takes one."""

    def __init__(self, rank: int, ranks: int) -> None:
        source = {"function": "train_step", "host": f"node{rank // 8:03}", "pid": 4000 + rank}
        source |= {"thread": 140_000_000_000_000, "thread_name": "MainThread", "rank": rank}
        source |= {"local_rank": rank % 8, "world_size": ranks}
        self.rank = rank
        self.lines: list[str] = []
        self._fixed = f'"level":"INFO","levelno":20,{members(source)}'

    def log(
        self, quarter: int, step: int | None, logger: str, name: str, line: int, rest: str
    ) -> None:
        micros = quarter % 4 * 250_000 + (self.rank * 7919 + quarter * 104_729) % 200_000
        context = "" if step is None else f',"step":{step}'
        self.lines.append(
            f'{{"time":"{clock(quarter // 4)}.{micros:06}+00:00",{self._fixed},"logger":"{logger}",'
            f'"file":"/srv/job/{name}","line":{line},{rest}{context}}}\n'
        )

    def event(self, quarter: int, step: int | None, event: Event, **fields: str) -> None:
        rest = members({"message": event["event"], "hybridlog": event, **fields})
        self.log(quarter, step, "hybridlog", "setup.py", 1, rest)

    def train(self, steps: int, evidence: Evidence | None = None) -> None:
        start = {"event": "start", "role": "rank", "in_job": True}
        self.event(0, None, start | {"version": 3, "parent": LAUNCHER})
        noise = str(1000 + self.rank)
        own = [(*line[:3], line[3].replace("{noise}", noise)) for line in STEP]
        for step in range(steps):
            if evidence and (progress := evidence.progress(self.rank, step)):
                self.event(4 * step + 1, step, progress)
            for quarter, line in enumerate(own, 4 * step + 1):
                self.log(quarter, step, *line)

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / f"rank{self.rank}.jsonl").write_text("".join(self.lines))


def members(keys: Mapping[str, object]) -> str:
    return json.dumps(keys, separators=(",", ":"))[1:-1]


@functools.cache
def clock(seconds: int) -> str:
    return f"{datetime(2026, 3, 1, 9, 30) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}"


def write_run(folder: Path, ranks: int, steps: int) -> int:
    """Writes a healthy job's files, and returns how many lines `view` must print."""
    for rank in range(ranks):
        file = RankFile(rank, ranks)
        file.train(steps)
        file.event(4 * steps + 1, None, {"event": "end", "status": 0})
        file.save(folder)
    return 2 + steps * (2 + 2 * ranks)


def write_hung_run(folder: Path, ranks: int, steps: int) -> None:
    """The middle rank stalls, the others time out, and the launcher ends it."""
    evidence = Evidence(ranks)
    for rank in range(ranks):
        file, is_stalled = RankFile(rank, ranks), rank == ranks // 2
        file.train(steps, evidence)
        step, last = steps - 1, 4 * (steps + TIMEOUT)
        for seconds, event in evidence.hang(rank, is_stalled, steps):
            file.event(4 * (steps + seconds), step, event)
        if is_stalled:
            signal: Event = {"event": "signal", "signal": "SIGTERM", "sender": LAUNCHER}
            file.event(last + 8, step, signal | evidence.stacks(rank, True))
        else:
            error: Event = {"event": "exception", "type": "RuntimeError", "text": TIMED_OUT}
            file.event(last, step, error, exception=f"{TRACEBACK}RuntimeError: {TIMED_OUT}")
            file.event(last + 1, step, {"event": "end", "status": 1})
        file.save(folder)


def measure(*command: str | Path, status: int = 0) -> Usage:
    """Runs a command into a pipe. The memory is its own peak or a child's, whichever is more."""

    def limit_descriptors() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))

    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=limit_descriptors) as process:
        assert process.stdout
        lines = 0
        while data := os.read(process.stdout.fileno(), 1 << 20):
            lines += data.count(b"\n")
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        raise RuntimeError(f"{command} ended with wait status {ended}")
    return Usage(time.perf_counter() - began, usage.ru_maxrss / 1024, lines)


def median(runs: list[Usage]) -> Usage:
    seconds = statistics.median(run.seconds for run in runs)
    return Usage(seconds, max(run.megabytes for run in runs), runs[0].lines)


def ratio_row(figure: str, ours: Usage, other: Usage, target: float) -> list[str]:
    ratio = ours.seconds / other.seconds
    measured = f"{ratio:.2f}x ({ours.seconds:.1f} s, {other.seconds:.1f} s)"
    return [figure, measured, verdict(f"at most {target:g}x", ratio <= target)]


def memory_row(command: str, usage: Usage) -> list[str]:
    target = verdict(f"at most {MOST_MEGABYTES} MB", usage.megabytes <= MOST_MEGABYTES)
    measured = f"{usage.megabytes:.0f} MB (in {usage.seconds:.1f} s)"
    return [f"peak memory of `{command}`", measured, target]


def healthy_job(ranks: int, tenth: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        write_run(small, ranks, tenth)
        expected = write_run(large, ranks, 10 * tenth)
        commands = (
            (sys.executable, "-c", BARE_LOOP, large),
            (*HYBRIDLOG, "view", large),
            (*HYBRIDLOG, "view", small),
        )
        rounds = [[measure(*command) for command in commands] for _ in range(repeats)]
        bare, view, small_view = (median(list(runs)) for runs in zip(*rounds, strict=True))
        if view.lines != expected:
            raise RuntimeError(f"view printed {view.lines:,} lines of {expected:,}")
        report = measure(*HYBRIDLOG, "report", large)
        page = measure(*HYBRIDLOG, "report", large, "--html", Path(scratch, "report.html"))
    records = ranks * (10 * tenth * len(STEP) + 2)
    print_table(
        f"Reading {records:,} records of {ranks:,} ranks under `ulimit -n {DESCRIPTORS}`",
        ["figure", "measured", "target"],
        [
            ratio_row("`view` into a pipe, against a bare `json.loads` loop", view, bare, 1.5),
            ratio_row("`view`, against a tenth of the records", view, small_view, 11),
            memory_row("view", view),
            memory_row("report", report),
            memory_row("report --html", page),
        ],
    )


def hung_job(ranks: int, steps: int, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "logs")
        write_hung_run(folder, ranks, steps)
        report = (*HYBRIDLOG, "report", folder)
        found = json.loads(subprocess.run([*report, "--json"], stdout=subprocess.PIPE).stdout)
        if found["first_failure"]["rank"] != ranks // 2:
            raise RuntimeError(f"report did not single out the stalled rank: {found['summary']}")
        loop = (sys.executable, "-c", BARE_LOOP, folder)
        rounds = [(measure(*report, status=1), measure(*loop)) for _ in range(repeats)]
        ours, bare = (median(list(runs)) for runs in zip(*rounds, strict=True))
        page = measure(*report, "--html", Path(scratch, "report.html"), status=1)
        page_size = Path(scratch, "report.html").stat().st_size / 1e6
    page_target = verdict(f"at most {MOST_PAGE_MEGABYTES} MB", page_size <= MOST_PAGE_MEGABYTES)
    print_table(
        f"{ranks:,} ranks that hang after {steps * len(STEP):,} records each, with their evidence",
        ["figure", "measured", "target"],
        [
            ratio_row("`report`, against a bare `json.loads` loop", ours, bare, 1.5),
            memory_row("report", ours),
            memory_row("report --html", page),
            ["size of the page", f"{page_size:.2f} MB", page_target],
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--records", type=int, help=f"each takes 330 B of disk ({RECORDS:,})")
    parser.add_argument("--repeats", type=int, default=3)
    huge = f"huge: {HUGE_JOB:,} hung ranks with {HUGE_JOBS_RECORDS:,} records, in 0.8 GB"
    parser.add_argument("--only", choices=("healthy", "hung", "huge"), help=huge)
    options = parser.parse_args()
    is_huge = options.only == "huge"
    ranks, records = (HUGE_JOB, HUGE_JOBS_RECORDS) if is_huge else (options.ranks, RECORDS)
    tenth = -(-(options.records or records) // (10 * ranks * len(STEP)))
    if options.only in (None, "healthy"):
        healthy_job(ranks, tenth, options.repeats)
    if options.only != "healthy":
        hung_job(ranks, 10 * tenth, options.repeats)


if __name__ == "__main__":
    main()
