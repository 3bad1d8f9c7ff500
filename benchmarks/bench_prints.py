"""What a `print` costs under `hybridlog run`, against under `python`."""

import argparse
import contextlib
import os
import pty
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from _repeats import check_arrivals
from _table import print_table, verdict

PRINTS = 20_000
PROGRAM = f"""
import sys, time

def train():
    start = time.perf_counter()
    for step in range({PRINTS}):
        print(f"iter {{step}}: loss 0.2500")
    sys.stdout.flush()
    return time.perf_counter() - start

print(train() / {PRINTS} * 1e9, file=open("nanoseconds", "w"), flush=True)
"""
KINDS = {"a file": (), "a pipe": (), "a file, with `-u`": ("-u",), "a terminal": ()}


def nanoseconds(kind: str, *runner: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "prints.py").write_text(PROGRAM)
        if kind.startswith("a file"):
            ours, theirs = (
                os.open(os.devnull, os.O_RDONLY),
                os.open(folder / "out", os.O_WRONLY | os.O_CREAT),
            )
        else:
            ours, theirs = os.pipe() if kind == "a pipe" else pty.openpty()
        command = [sys.executable, *KINDS[kind], *runner, "prints.py"]
        environment = {**os.environ, "PYTHONUNBUFFERED": ""}
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=theirs):
            os.close(theirs)
            with contextlib.suppress(OSError):  # which is how a terminal ends
                while os.read(ours, 65536):
                    pass
        os.close(ours)
        if runner:
            check_arrivals(kind, (folder / "logs/rank0.log").read_text().count("loss"), PRINTS)
        return float((folder / "nanoseconds").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    repeats = parser.parse_args().repeats
    rows = []
    for kind in KINDS:
        rounds = [
            (nanoseconds(kind), nanoseconds(kind, "-m", "hybridlog", "run")) for _ in range(repeats)
        ]
        plain, ours = map(statistics.median, zip(*rounds, strict=True))
        cells = [f"{plain:,.0f}", f"{ours:,.0f}", f"{ours / plain:.2f}x"]
        rows.append([kind, *cells, verdict("at most 2x", ours <= 2 * plain)])
    print_table(
        "Nanoseconds for one print",
        ["stdout", "`python`", "`hybridlog run`", "ratio", "target"],
        rows,
    )


if __name__ == "__main__":
    main()
