"""The demo's training step, with its op logging to a file and with logging off."""

import argparse
import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

import hybridlog
import torch
from _native_build import ROOT
from _repeats import check_arrivals
from _table import at_most, print_table

sys.path.insert(0, str(ROOT / "examples" / "demo"))
import demo_model

STEPS_A_BLOCK = 100
RECORDS_A_STEP = 2  # The op logs once forward and once backward.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=61)
    repeats = parser.parse_args().repeats
    demo_model.build_kernels(ROOT / "build" / "demo" / "kernels")
    model = demo_model.Model()
    optimizer = demo_model.make_optimizer(model)
    logger = logging.getLogger(demo_model.KERNEL_LOGGER)

    def seconds_a_step(level: int) -> float:
        logger.setLevel(level)
        start = time.perf_counter()
        for _ in range(STEPS_A_BLOCK):
            demo_model.train_step(model, optimizer)
        hybridlog.flush()
        return (time.perf_counter() - start) / STEPS_A_BLOCK

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bench.log"
        handler = hybridlog.FileHandler(path)
        handler.setFormatter(logging.Formatter(hybridlog.formats.BRACKETED))
        logger.addHandler(handler)
        seconds_a_step(logging.WARNING)
        # In one process, since two differ from each other by more than the target allows.
        off, on = [], []
        for _ in range(repeats):
            off.append(seconds_a_step(logging.WARNING))
            on.append(seconds_a_step(logging.INFO))
        lines = path.read_bytes().count(b"\n")
        check_arrivals("hybridlog", lines, repeats * STEPS_A_BLOCK * RECORDS_A_STEP)

    ratio = statistics.median(a / b for a, b in zip(on, off, strict=True))
    print_table(
        f"The demo's training step, on {torch.get_num_threads()} threads",
        ["logging", "µs a step", "ratio", "target"],
        [
            ["off", f"{statistics.median(off) * 1e6:,.0f}", "", ""],
            ["once an op, to a file", f"{statistics.median(on) * 1e6:,.0f}", *at_most(ratio, 1.02)],
        ],
    )


if __name__ == "__main__":
    main()
