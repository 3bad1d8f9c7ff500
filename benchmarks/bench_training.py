"""LogAgg as a run grows, and MLPerf events beside mlperf_logging's."""

import argparse
import functools
import importlib
import importlib.util
import logging
import tempfile
import time
from pathlib import Path

from _repeats import Figures, check_arrivals, interleaved
from _table import SKIPPED, at_most, print_table

SHORT_RUN, LONG_RUN = 1_000, 1_000_000
LOG_INTERVAL = 50
AGGREGATES = 2_000

OURS, REFERENCE = "hybridlog.mllog", "mlperf_logging.mllog"
EVENTS = 20_000


def measure_log_agg(updates: int) -> Figures:
    from hybridlog import LogAgg

    metrics = LogAgg()
    start = time.perf_counter()
    for step in range(updates):
        metrics.update({"loss": 1 / (step + 1)}, count=32)
    updated = time.perf_counter()
    for _ in range(AGGREGATES):
        metrics.aggregate(LOG_INTERVAL)
    return {
        "update": (updated - start) / updates * 1e6,
        "aggregate": (time.perf_counter() - updated) / AGGREGATES * 1e6,
    }


def measure_events(module: str) -> Figures:
    mllog = importlib.import_module(module)
    logger = logging.getLogger("events")  # unlike the default one, it does not print too
    logger.setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.log"
        mllog.config(logger=logger, filename=str(path), root_dir=str(Path(__file__).parent))
        mllogger = mllog.get_mllogger()
        start = time.perf_counter()
        for step in range(EVENTS):
            mllogger.event("train_loss", 1 / (step + 1), {"samples_count": step})
        took = time.perf_counter() - start
        check_arrivals(module, path.read_text().count(":::MLLOG "), EVENTS)
    return {"event": took / EVENTS * 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats

    runs = {f"{n:,}": functools.partial(measure_log_agg, n) for n in (SHORT_RUN, LONG_RUN)}
    short, long = interleaved(runs, repeats).values()
    modules = [OURS, REFERENCE] if importlib.util.find_spec("mlperf_logging") else [OURS]
    events = interleaved({m: functools.partial(measure_events, m) for m in modules}, repeats)
    ours = events[OURS]["event"]
    theirs = events[REFERENCE]["event"] if REFERENCE in events else None

    aggregate = f"`aggregate({LOG_INTERVAL})` after"
    rows = [
        ["`LogAgg.update` of one float", f"{long['update']:.2f} µs", ""],
        [f"{aggregate} {SHORT_RUN:,} updates", f"{short['aggregate']:.1f} µs", ""],
        [f"{aggregate} {LONG_RUN:,} updates", f"{long['aggregate']:.1f} µs", ""],
        ["the long run over the short", *at_most(long["aggregate"] / short["aggregate"], 1.5)],
        [f"an event to a file, `{OURS}`", f"{ours:.1f} µs", ""],
        [f"an event to a file, `{REFERENCE}`", f"{theirs:.1f} µs" if theirs else SKIPPED, ""],
        ["ours over theirs", *at_most(ours / theirs if theirs else None, 0.3)],
    ]
    print_table("Training tools", ["figure", "measured", "target"], rows)


if __name__ == "__main__":
    main()
