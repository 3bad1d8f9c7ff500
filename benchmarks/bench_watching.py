"""What watching and sampling cost the demo's training step, and how many bytes they write."""

import argparse
import gc
import json
import statistics
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import hybridlog
import torch.distributed as dist
from _native_build import ROOT
from _table import at_most, print_table

sys.path.insert(0, str(ROOT / "examples" / "demo"))
import demo_model

SECONDS_A_BLOCK = 1.05  # two of the watcher's looks
SECONDS_TO_START = 0.25  # a real process pays for its first samples once, and not in each block
DAY = 86400


def clock_of(name: str) -> int:
    """Of a thread's processor time. Linux makes the clock's number from the thread's."""
    threads = Path("/proc/self/task").iterdir()
    (thread,) = (each for each in threads if (each / "comm").read_text().startswith(name))
    return (~int(thread.name) << 3) | 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=61)
    repeats = parser.parse_args().repeats
    demo_model.build_kernels(ROOT / "build" / "demo" / "kernels")
    # So that collectives are counted, as in any job.
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    model = demo_model.Model()
    optimizer = demo_model.make_optimizer(model)

    def train(seconds: float) -> float:
        """Returns the seconds a step."""
        start, steps = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            hybridlog.set_context(step=steps)
            demo_model.train_step(model, optimizer)
            steps += 1
        return elapsed / steps

    def seconds_a_step(log_dir: str | None) -> float:
        gc.callbacks.clear()  # the sampler's, which setup() adds again with a log_dir
        hybridlog.setup("WARNING", log_dir)
        train(SECONDS_TO_START)
        return train(SECONDS_A_BLOCK)

    def interruptions(seconds: float) -> tuple[float, float]:
        """Shares of the time: the watcher's own, and what the steps lose in which it runs."""
        clock = clock_of("hybridlog-watch")
        times: tuple[list[float], list[float]] = [], []
        first = used = time.clock_gettime(clock)
        start = ended = time.perf_counter()
        while ended - start < seconds:
            hybridlog.set_context(step=sum(map(len, times)))
            demo_model.train_step(model, optimizer)
            before, used = used, time.clock_gettime(clock)
            began, ended = ended, time.perf_counter()
            times[used != before].append(ended - began)
        alone, interrupted = map(statistics.median, times)
        return (used - first) / seconds, (interrupted - alone) * len(times[1]) / seconds

    with tempfile.TemporaryDirectory() as folder:
        seconds_a_step(None)
        # In one process, since two differ from each other by more than the target allows.
        orders = [(None, folder), (folder, None)]  # so that a drift favours neither
        pairs = [{one: seconds_a_step(one) for one in orders[n % 2]} for n in range(repeats)]
        seconds_a_step(folder)
        # The allowance that the process had saved up is spent, so this is the lasting rate.
        path, samples = Path(folder) / "rank0.jsonl", Path(folder) / "rank0.samples"
        interruptions(10)
        samples_before = samples.stat().st_size
        lines_before, seconds = path.read_bytes().count(b"\n"), 90
        counting = -time.clock_gettime(clock_of("hybridlog-py"))
        share, lost = interruptions(seconds)
        counting += time.clock_gettime(clock_of("hybridlog-py"))
        lines = path.read_bytes().splitlines(True)[lines_before:]
        sampled = (samples.stat().st_size - samples_before) / seconds * DAY / 1e6
        hybridlog.setup()
    dist.destroy_process_group()
    if len(lines) < 2 or {json.loads(line)["message"] for line in lines} != {"progress"}:
        sys.exit(f"expected only progress, and got {lines}")
    first, last = (datetime.fromisoformat(json.loads(lines[i])["time"]) for i in (0, -1))
    megabytes = sum(map(len, lines[1:])) / (last - first).total_seconds() * DAY / 1e6
    ratios = [pair[folder] / pair[None] for pair in pairs]
    low, median, high = statistics.quantiles(ratios, n=4)
    print_table(
        "Watching the demo's training, which calls `set_context` in each step",
        ["figure", "measured", "target"],
        [
            ["a step with a `log_dir` / without", f"{median:.4f}x", at_most(median, 1.003)[1]],
            ["the middle half of those ratios", f"{low:.4f}x to {high:.4f}x", ""],
            ["the watcher's share of one processor", f"{share:.3%}", ""],
            ["the share that counting collectives takes", f"{counting / seconds:.3%}", ""],
            ["what the steps lose in which it runs, of all the time", f"{lost:.3%}", ""],
            ["megabytes of evidence a day", f"{megabytes:.2f}", "at most 5"],
            ["megabytes of samples a day", f"{sampled:.2f}", "at most 10"],
        ],
    )


if __name__ == "__main__":
    main()
