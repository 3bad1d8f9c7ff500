"""The processor time and memory of `hybridlog watch`, while a large job writes its files."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path

from _table import print_table, verdict

MOST_SHARE, MOST_GROWTH = 0.05, 1.05
LINES_A_SECOND = 4
STATUS_BYTES = 16 << 10


class Rank:
    """Writes as a rank on another host does."""

    def __init__(self, folder: Path, rank: int, ranks: int) -> None:
        self._path, self._status = folder / f"rank{rank}.jsonl", folder / f"rank{rank}.1.status"
        self._keys = {"level": "INFO", "levelno": 20, "file": "/srv/job/train.py", "line": 52}
        self._keys |= {"function": "train_step", "host": f"node{rank // 8:03}", "pid": 4000 + rank}
        self._keys |= {"thread": 140_000_000_000_000, "thread_name": "MainThread", "rank": rank}
        self._keys |= {"local_rank": rank % 8, "world_size": ranks}
        start = {"version": 3, "role": "rank", "in_job": True, "status_file": self._status.name}
        self._append(self._event(0, "start", **start))
        self._status.touch()

    def train(self, step: int) -> None:
        progress = self._event(step, "progress", idle=0, memory=10**9)
        lines = self._line(step, logger="train", message="loss 0.25") * LINES_A_SECOND
        self._append(lines + progress * (step % 30 == 0))
        with self._status.open("r+") as file:
            file.write(progress.ljust(STATUS_BYTES))

    def finish(self, step: int) -> None:
        self._append(self._event(step, "end", status=0))
        self._status.unlink()

    def _event(self, step: int, event: str, **keys: object) -> str:
        return self._line(
            step, logger="hybridlog", message=event, hybridlog={"event": event} | keys
        )

    def _line(self, step: int, **keys: object) -> str:
        now = datetime.now(timezone.utc).isoformat(timespec="microseconds")
        record = {"time": now, **self._keys, "step": step, **keys}
        return json.dumps(record, separators=(",", ":")) + "\n"

    def _append(self, text: str) -> None:
        with self._path.open("a") as file:
            file.write(text)


def usage(pid: int) -> tuple[float, float, float]:
    """The present, the processor's seconds, and the resident megabytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return time.monotonic(), seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--seconds", type=int, default=150, help="the first fifth is not measured")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ranks = [Rank(Path(scratch), rank, options.ranks) for rank in range(options.ranks)]
        command = [sys.executable, "-m", "hybridlog", "watch", scratch]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as watch:
            try:
                began, samples = time.monotonic(), []
                for step in range(options.seconds):
                    for rank in ranks:
                        rank.train(step)
                    time.sleep(max(began + step + 1 - time.monotonic(), 0))
                    samples.append(usage(watch.pid))
                for rank in ranks:
                    rank.finish(options.seconds)
                if status := watch.wait(120):
                    raise RuntimeError(f"watch ended with status {status}")
            finally:
                watch.kill()
    first, last = samples[len(samples) // 5], samples[-1]
    share, growth = (last[1] - first[1]) / (last[0] - first[0]), last[2] / first[2]
    print_table(
        f"Watching {options.ranks:,} ranks that log {LINES_A_SECOND} lines a second each",
        ["figure", "measured", "target"],
        [
            [
                "share of a processor",
                f"{share:.1%}",
                verdict(f"under {MOST_SHARE:.0%}", share < MOST_SHARE),
            ],
            [
                "memory at the end, against a fifth of the way",
                f"{growth:.2f}x ({last[2]:.0f} MB, {first[2]:.0f} MB)",
                verdict(f"at most {MOST_GROWTH:g}x", growth <= MOST_GROWTH),
            ],
        ],
    )


if __name__ == "__main__":
    main()
