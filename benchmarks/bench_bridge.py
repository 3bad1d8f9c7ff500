"""Native records into Python's handlers, beside a pybind11 bridge that takes the GIL."""

import argparse
import functools
import importlib.util
import logging
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from _native_build import build, build_with_hybridlog
from _peers import HYBRIDLOG, log_only_to
from _repeats import Figures, check_arrivals, in_fresh_process, interleaved
from _table import at_least, at_most, print_table

BRIDGE = "pybind11 bridge"
RECORDS = 50_000
TILE_SECONDS = 100e-6


class CountingHandler(logging.Handler):
    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1


def load_ops(name: str, library: Path) -> tuple[ModuleType, Callable[[], object]]:
    """The module of native/python_ops.cpp, and what waits for its records to arrive."""
    flush = importlib.import_module("hybridlog").flush if name == HYBRIDLOG else lambda: None
    spec = importlib.util.spec_from_file_location("python_ops", library)
    assert spec is not None and spec.loader is not None
    ops = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(ops)
    return ops, flush


def measure_rates(name: str, library: Path) -> Figures:
    ops, flush = load_ops(name, library)

    def records_a_second(log: Callable[[int], None]) -> float:
        start = time.perf_counter()
        log(RECORDS)
        flush()
        return RECORDS / (time.perf_counter() - start)

    def python_loop(count: int) -> None:
        log_once = ops.log_once
        for step in range(count):
            log_once(step)

    figures = {}
    counting = CountingHandler()
    for label, handler in (("counting", counting), ("null", logging.NullHandler())):
        log_only_to(handler)
        figures[f"kernel, {label}"] = records_a_second(ops.log_many)
        figures[f"loop, {label}"] = records_a_second(python_loop)
    check_arrivals(name, counting.count, 2 * RECORDS)
    if name == HYBRIDLOG:  # The bridge's calls have arrived when they return.
        check_arrivals(name, sys.modules["hybridlog"].stats().delivered, 4 * RECORDS)
    return figures


def work_for_one_tile(library: Path) -> int:
    ops, _ = load_ops(HYBRIDLOG, library)
    trial = 100_000
    return round(trial * TILE_SECONDS / min(float(ops.run_kernel(20, trial)) for _ in range(10)))


def measure_kernel(name: str, library: Path, work: int) -> Figures:
    """Seconds a tile of a kernel that has released the GIL, while a Python thread wants it all."""
    ops, flush = load_ops(name, library)
    handler = CountingHandler()
    logger = log_only_to(handler)
    done = False

    def stay_busy() -> None:
        while not done:
            pass

    busy = threading.Thread(target=stay_busy)
    busy.start()
    # The bridge waits 5 ms for the GIL at each line, whether the level is on or off.
    tiles, rounds = (2500, 2) if name == HYBRIDLOG else (50, 1)
    figures = {"on": 0.0, "off": 0.0}
    for _ in range(rounds):
        for label, level in (("off", logging.WARNING), ("on", logging.INFO)):
            logger.setLevel(level)
            figures[label] += ops.run_kernel(tiles, work) / rounds
            flush()
    done = True
    busy.join()
    check_arrivals(name, handler.count, tiles * rounds)
    return figures


def report_rates(rates: dict[str, Figures]) -> None:
    def row(title: str, figure: str, target: float | None = None) -> list[str]:
        ours, theirs = rates[HYBRIDLOG][figure], rates[BRIDGE][figure]
        judged = at_least(ours / theirs, target) if target else [f"{ours / theirs:.2f}x", ""]
        return [title, f"{ours:,.0f}", f"{theirs:,.0f}", *judged]

    print_table(
        "Into Python: records a second",
        ["figure", HYBRIDLOG, BRIDGE, "ratio", "target"],
        [
            row("one native call, to a `NullHandler`", "kernel, null", 7),
            row("one native call, to a handler that counts", "kernel, counting"),
            row("a Python loop over an op, to a `NullHandler`", "loop, null", 3),
            row("a Python loop over an op, to a handler that counts", "loop, counting"),
        ],
    )


def report_kernel(tiles: dict[str, Figures]) -> None:
    off, ours, theirs = tiles[HYBRIDLOG]["off"], tiles[HYBRIDLOG]["on"], tiles[BRIDGE]["on"]
    print_table(
        "A kernel that logs every 100 µs, beside a busy Python thread",
        ["logging", "µs a tile", "ratio", "target"],
        [
            ["off", f"{off * 1e6:,.1f}", "", ""],
            [HYBRIDLOG, f"{ours * 1e6:,.1f}", *at_most(ours / off, 1.05)],
            [BRIDGE, f"{theirs * 1e6:,.1f}", f"{theirs / off:.2f}x", ""],
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    repeats = parser.parse_args().repeats
    includes = subprocess.check_output([sys.executable, "-m", "pybind11", "--includes"], text=True)
    flags = shlex.split(includes)
    libraries = {
        HYBRIDLOG: build_with_hybridlog("python_ops.cpp", flags),
        BRIDGE: build("python_ops.cpp", [*flags, "-DGIL_BRIDGE"]),
    }
    rates = {name: functools.partial(measure_rates, name, path) for name, path in libraries.items()}
    report_rates(interleaved(rates, repeats))
    work = in_fresh_process(functools.partial(work_for_one_tile, libraries[HYBRIDLOG]))
    kernels = {
        name: functools.partial(measure_kernel, name, path, work)
        for name, path in libraries.items()
    }
    report_kernel(interleaved(kernels, repeats))


if __name__ == "__main__":
    main()
