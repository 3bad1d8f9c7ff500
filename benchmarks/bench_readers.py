"""`hybridlog view` and `report` on the generated files of a large job, with few descriptors."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from _table import print_table, verdict

DESCRIPTORS = 256
MOST_MEGABYTES = 300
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


def write_run(folder: Path, ranks: int, steps: int) -> int:
    """Writes a healthy job's files, and returns how many lines `view` must print."""
    folder.mkdir()
    began = datetime(2026, 3, 1, 9, 30, tzinfo=timezone.utc)
    count = steps * len(STEP)
    seconds = [f"{began + timedelta(seconds=n // 4):%Y-%m-%dT%H:%M:%S}" for n in range(count + 2)]
    for rank in range(ranks):
        source = {"function": "train_step", "host": f"node{rank // 8:03}", "pid": 4000 + rank}
        source |= {"thread": 140_000_000_000_000, "thread_name": "MainThread", "rank": rank}
        source |= {"local_rank": rank % 8, "world_size": ranks}
        fixed = '"level":"INFO","levelno":20,' + json.dumps(source, separators=(",", ":"))[1:-1]
        events = (
            '"message":"start","hybridlog":{"event":"start","role":"rank","in_job":true}',
            '"message":"end","hybridlog":{"event":"end","status":0}',
        )
        start, end = (("hybridlog", "setup.py", 1, event) for event in events)
        with (folder / f"rank{rank}.jsonl").open("w") as file:
            for n, (logger, name, line, rest) in enumerate((start, *STEP * steps, end)):
                micros = n % 4 * 250_000 + (rank * 7919 + n * 104_729) % 200_000
                step = f',"step":{(n - 1) // len(STEP)}' if 0 < n <= count else ""
                file.write(
                    f'{{"time":"{seconds[n]}.{micros:06}+00:00",{fixed},"logger":"{logger}",'
                    f'"file":"/srv/job/{name}","line":{line},'
                    f"{rest.replace('{noise}', str(1000 + rank))}{step}}}\n"
                )
    return 2 + steps * (2 + 2 * ranks)


def measure(*command: str | Path) -> Usage:
    """Runs a command into a pipe."""

    def limit_descriptors() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))

    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=limit_descriptors) as process:
        assert process.stdout
        lines = 0
        while data := os.read(process.stdout.fileno(), 1 << 20):
            lines += data.count(b"\n")
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} ended with wait status {status}")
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--records", type=int, default=5_000_000, help="each takes 330 B of disk")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    tenth = -(-options.records // (10 * options.ranks * len(STEP)))
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        write_run(small, options.ranks, tenth)
        expected = write_run(large, options.ranks, 10 * tenth)
        commands = (
            (sys.executable, "-c", BARE_LOOP, large),
            (*HYBRIDLOG, "view", large),
            (*HYBRIDLOG, "view", small),
        )
        rounds = [[measure(*command) for command in commands] for _ in range(options.repeats)]
        bare, view, small_view = (median(list(runs)) for runs in zip(*rounds, strict=True))
        if view.lines != expected:
            raise RuntimeError(f"view printed {view.lines:,} lines of {expected:,}")
        report = measure(*HYBRIDLOG, "report", large)
        page = measure(*HYBRIDLOG, "report", large, "--html", Path(scratch, "report.html"))
    records = options.ranks * (10 * tenth * len(STEP) + 2)
    print_table(
        f"Reading {records:,} records of {options.ranks:,} ranks under `ulimit -n {DESCRIPTORS}`",
        ["figure", "measured", "target"],
        [
            ratio_row("`view` into a pipe, against a bare `json.loads` loop", view, bare, 1.5),
            ratio_row("`view`, against a tenth of the records", view, small_view, 11),
            memory_row("view", view),
            memory_row("report", report),
            memory_row("report --html", page),
        ],
    )


if __name__ == "__main__":
    main()
