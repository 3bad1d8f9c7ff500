"""Records into a file: native ones beside Quill and spdlog, Python's beside other loggers."""

import argparse
import functools
import importlib.util
import logging
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from _peers import (
    GLOG,
    HISTORY,
    HYBRIDLOG,
    LINE_FORMAT,
    QUILL,
    SPDLOG_ASYNC,
    SPDLOG_SYNC,
    build_peers,
    count_records,
    log_only_to,
    started,
)
from _repeats import Figures, check_arrivals, interleaved
from _table import SKIPPED, at_least, at_most, print_table, verdict

NATIVE_PEERS = (HYBRIDLOG, QUILL, SPDLOG_ASYNC, SPDLOG_SYNC, GLOG)
NATIVE_RECORDS = 900_000
SCALED_RECORDS = (300_000, 3_000_000)
BUFFER_CAP_MB = 256  # The default of HYBRIDLOG_BUFFER_MB.

SUSTAINED_SECONDS = 5
RECORDS_A_BURST = 300_000

OURS, STANDARD, LOGURU = "hybridlog.FileHandler", "logging.FileHandler", "loguru"
OURS_BUFFERED = "hybridlog.FileHandler, buffered"
PICOLOGGING = "picologging"
PYTHON_RECORDS = 30_000


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_native(name: str, library: Path, records: int) -> Figures:
    """From the first call until the last line is in the file."""
    with started(name, library) as peer:
        peer.native.log_flat_out(1)  # Whatever starts at first use starts here.
        peer.flush()
        memory, start = peak_megabytes(), time.perf_counter()
        peer.native.log_flat_out(records // 3)
        peer.flush()
        seconds, memory = time.perf_counter() - start, peak_megabytes() - memory
        peer.check_arrivals(3 + records)
    return {"seconds": seconds, "rate": records / seconds, "memory": memory}


def measure_sustained(name: str, library: Path) -> Figures:
    """Each burst is waited for, so that no buffer can hide a backlog."""
    with started(name, library) as peer:
        records, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < SUSTAINED_SECONDS:
            peer.native.log_flat_out(RECORDS_A_BURST // 3)
            peer.flush()
            records += RECORDS_A_BURST
        peer.check_arrivals(records)
    return {"rate": records / seconds}


def python_logger(name: str, path: Path) -> tuple[Callable[..., None], str]:
    """The `info` that writes to `path`, and the message in its notation."""
    if name == LOGURU:
        from loguru import logger

        logger.remove()
        line = "{time:YYYY-MM-DD HH:mm:ss,SSS} {level} bench {file}:{line} {message}"
        logger.add(path, format=line)
        return logger.info, "step {} layer {} loss {:.4f}"
    if name == PICOLOGGING:
        picologging = importlib.import_module(name)
        own_handler, own_logger = picologging.FileHandler(path), picologging.getLogger("bench")
        own_handler.setFormatter(picologging.Formatter(LINE_FORMAT))
        own_logger.addHandler(own_handler)
        own_logger.setLevel(logging.INFO)
        return own_logger.info, "step %d layer %d loss %.4f"
    if name == STANDARD:
        handler = logging.FileHandler(path)
    else:
        import hybridlog

        handler = hybridlog.FileHandler(path, buffered=name == OURS_BUFFERED)
    return log_only_to(handler).info, "step %d layer %d loss %.4f"


def measure_python(name: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bench.log"
        info, message = python_logger(name, path)
        start = time.perf_counter()
        for step in range(PYTHON_RECORDS):
            info(message, step, step & 31, step * 0.001)
        if name == OURS_BUFFERED:  # The others hand a line to the system before the call returns.
            importlib.import_module("hybridlog").flush()
        seconds = time.perf_counter() - start
        check_arrivals(name, count_records(path), PYTHON_RECORDS)
    return {"rate": PYTHON_RECORDS / seconds}


def report_rates(
    title: str, names: tuple[str, ...], results: dict[str, Figures], targets: dict[str, float]
) -> None:
    def row(name: str) -> list[str]:
        if name not in results:
            return [name, SKIPPED, "", ""]
        rate = results[name]["rate"]
        ratio = results[names[0]]["rate"] / rate
        judged = at_least(ratio, targets[name]) if name in targets else [f"{ratio:.2f}x", ""]
        return [name, f"{rate:,.0f}", *judged]

    print_table(title, ["logger", "records a second", "ours / theirs", "target"], map(row, names))


def report_scaling(results: dict[str, Figures]) -> None:
    (few, small), (many, large) = results.items()
    print_table(
        "Ten times the native records",
        ["figure", f"{few} records", f"{many} records", "ratio", "target"],
        [
            [
                "seconds",
                *(f"{run['seconds']:.3f}" for run in (small, large)),
                *at_most(large["seconds"] / small["seconds"], 11),
            ],
            [
                "growth of peak memory, MiB",
                *(f"{run['memory']:.0f}" for run in (small, large)),
                "",
                verdict(f"under {BUFFER_CAP_MB} MiB", large["memory"] < BUFFER_CAP_MB),
            ],
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    libraries = build_peers(*NATIVE_PEERS)

    native = {
        name: functools.partial(measure_native, name, library, NATIVE_RECORDS)
        for name, library in libraries.items()
    }
    targets = {QUILL: 4, SPDLOG_ASYNC: 1.5, SPDLOG_SYNC: 1.5}
    report_rates("Native records to a file", NATIVE_PEERS, interleaved(native, repeats), targets)

    sustained = {
        name: functools.partial(measure_sustained, name, library)
        for name, library in build_peers(HISTORY, QUILL).items()
    }
    title = f"Native records for {SUSTAINED_SECONDS} s: into the history, and Quill to a file"
    report_rates(title, (HISTORY, QUILL), interleaved(sustained, min(repeats, 3)), {QUILL: 8})

    names = (OURS_BUFFERED, OURS, STANDARD, PICOLOGGING, LOGURU)
    python = {
        name: functools.partial(measure_python, name)
        for name in names
        if name not in (PICOLOGGING, LOGURU) or importlib.util.find_spec(name)
    }
    targets = {STANDARD: 2.2, PICOLOGGING: 1}
    report_rates("`logger.info` to a file", names, interleaved(python, repeats), targets)

    scaled = {
        f"{records:,}": functools.partial(measure_native, HYBRIDLOG, libraries[HYBRIDLOG], records)
        for records in SCALED_RECORDS
    }
    report_scaling(interleaved(scaled, repeats))


if __name__ == "__main__":
    main()
