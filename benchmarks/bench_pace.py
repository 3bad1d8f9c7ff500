"""`hybridlog report` on a day of generated samples of a large job, in which one rank is slow."""

import argparse
import json
import random
import subprocess
import tempfile
from datetime import datetime, timezone
from pathlib import Path

from _table import print_table, verdict
from bench_readers import HYBRIDLOG, RankFile, measure, memory_row

TORCH = "/opt/env/lib/python3.11/site-packages/torch"
FIRST = int(datetime(2026, 3, 1, 9, 30, tzinfo=timezone.utc).timestamp()) * 20
LINES_OF_MODEL = 400
WAIT, LOADER, MODEL = 1, 2, 3  # keys
STEP, DELAY = 24, 4  # in samples
PATTERNS = 8
WORLD = 3_000_000_000  # the number of the process group
MOST_SECONDS = 30


def line_of(keys: dict[str, object]) -> str:
    return f'{{"id":"0badcafe",{json.dumps(keys, separators=(",", ":"), ensure_ascii=False)[1:]}\n'


def definitions() -> list[str]:
    main = ["/srv/job/train.py", 52, "main"]
    stacks = [[[f"{TORCH}/distributed/distributed_c10d.py", 3252, "all_reduce"], main]]
    stacks.append([["/srv/job/data/shards.py", 31, "load_shard"], main])
    for line in range(LINES_OF_MODEL):
        layer = [f"{TORCH}/nn/modules/linear.py", 134, "forward"]
        stacks.append([layer, ["/srv/job/models/gpt.py", line + 1, "forward"], main])
    return [line_of({"version": 1})] + [
        line_of({"key": key, "state": "sleeping" if key == WAIT else "running", "python": python})
        for key, python in enumerate(stacks, 1)
    ]


def halves_of_a_day(seed: int, is_slow: bool) -> list[bytes]:
    """The two files of a rank."""
    choose = random.Random(seed)
    lines = []
    for at in range(0, 86400 * 20, 100):
        keys = []
        for phase in (instant % STEP for instant in range(at, at + 100)):
            is_extra = phase < DELAY if is_slow else phase >= STEP - DELAY
            usual = MODEL + choose.randrange(LINES_OF_MODEL)
            keys.append((LOADER if is_slow else WAIT) if is_extra else usual)
        first, *rest = range(-(-at // STEP), -(-(at + 100) // STEP))
        steps = [first, (FIRST + first * STEP) * 50, *[1, STEP * 50] * len(rest)]
        samples = "".join(chr(256 + key) for key in keys)
        line = {"at": FIRST + at, "samples": samples, "steps": steps, "groups": [WORLD, 4]}
        lines.append(line_of(line))
    middle = len(lines) // 2
    return ["".join(definitions() + half).encode() for half in (lines[:middle], lines[middle:])]


def write_run(folder: Path, ranks: int) -> int:
    """Returns the bytes of the samples."""
    patterns = [halves_of_a_day(seed, is_slow=seed == PATTERNS) for seed in range(PATTERNS + 1)]
    size = 0
    for rank in range(ranks):
        file = RankFile(rank, ranks)
        start = {"event": "start", "version": 3, "role": "rank", "in_job": True}
        file.event(0, None, start | {"status_file": f"rank{rank}.0badcafe.status"})
        file.event(4 * 86400, None, {"event": "end", "status": 0})
        file.save(folder)
        older, newer = patterns[PATTERNS if rank == ranks // 2 else rank % PATTERNS]
        size += (folder / f"rank{rank}.samples.1").write_bytes(older)
        size += (folder / f"rank{rank}.samples").write_bytes(newer)
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=1024, help="each takes 5 MB of disk")
    ranks = parser.parse_args().ranks
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "logs")
        size = write_run(folder, ranks)
        report = (*HYBRIDLOG, "report", folder)
        causes = json.loads(subprocess.check_output([*report, "--json"]))["pace"]["causes"]
        if [(one["ranks"], one["where"]["line"]) for one in causes] != [([ranks // 2], 31)]:
            raise RuntimeError(f"report did not single out the slow rank: {causes}")
        usage = measure(*report)
    target = verdict(f"at most {MOST_SECONDS} s", usage.seconds <= MOST_SECONDS)
    print_table(
        f"A day of samples of {ranks:,} ranks, in {size / 1e9:.1f} GB",
        ["figure", "measured", "target"],
        [["time of `report`", f"{usage.seconds:.1f} s", target], memory_row("report", usage)],
    )


if __name__ == "__main__":
    main()
