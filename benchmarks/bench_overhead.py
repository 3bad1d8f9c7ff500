"""What hybridlog costs a program that logs little or nothing from native code."""

import argparse
import functools
import importlib
import logging
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path

from _native_build import COMPILE, SOURCES, has_header, hybridlog_flags
from _peers import HYBRIDLOG, HYBRIDLOG_TO_PYTHON, QUILL, build_peers, log_only_to, started
from _repeats import Figures, in_fresh_process, interleaved
from _table import SKIPPED, at_most, print_table, verdict

THREADS = 200
IDLE_SECONDS = 2


def alternating(measures: Mapping[str, Callable[[], float]], repeats: int) -> Figures:
    """Medians, for measures that start their own process."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(repeats)]
    return {name: statistics.median(each[name] for each in rounds) for name in measures}


def measure_python_calls(*imports: str) -> Figures:
    for module in imports:
        importlib.import_module(module)
    # A handler that does nothing, so that nothing hides what the hooks add.
    names = {"logger": log_only_to(logging.NullHandler())}

    def nanoseconds(statement: str, calls: int) -> float:
        return min(timeit.repeat(statement, number=calls, repeat=10, globals=names)) / calls * 1e9

    return {
        "on": nanoseconds("logger.info('step %d', 1)", 2_000),
        "off": nanoseconds("logger.debug('step %d', 1)", 50_000),
    }


def python_rows(repeats: int) -> list[list[str]]:
    before, after = interleaved(
        {
            "before": measure_python_calls,
            "after": functools.partial(measure_python_calls, "hybridlog"),
        },
        repeats,
    ).values()
    return [
        [
            f"Python's `logger.info`, level {state}",
            f"{after[state]:,.0f} ns",
            f"{before[state]:,.0f} ns before the import",
            *at_most(after[state] / before[state], 1.05 if state == "on" else 1.1),
        ]
        for state in ("on", "off")
    ]


def copy_package(folder: Path) -> None:
    """Lays the package out as a wheel does: an editable install's import hook skews the figure."""
    package = importlib.import_module("hybridlog")
    for part in (Path(package.get_include()).parent, Path(str(package.__file__)).parent):
        shutil.copytree(part, folder / "hybridlog", dirs_exist_ok=True)


def import_milliseconds(module: str, folder: Path) -> float:
    # -S leaves out this environment's .pth files; `import site` brings what any start-up has.
    code = (
        f"import site, time; start = time.perf_counter(); import {module}; "
        "print((time.perf_counter() - start) * 1e3)"
    )
    return float(subprocess.check_output([sys.executable, "-E", "-S", "-c", code], cwd=folder))


def import_row(repeats: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_fresh_process(functools.partial(copy_package, folder))
        import_milliseconds("hybridlog", folder)  # Writes the bytecode.
        ours, theirs = alternating(
            {m: functools.partial(import_milliseconds, m, folder) for m in (HYBRIDLOG, "logging")},
            5 * repeats,
        ).values()
    return [
        "`import hybridlog`, with `logging`",
        f"{ours:.1f} ms",
        f"{theirs:.1f} ms for `import logging`",
        *at_most(ours / theirs, 2),
    ]


def compile_seconds(*flags: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.NamedTemporaryFile(suffix=".o") as output:
        source = SOURCES / "twenty_calls.cpp"
        subprocess.run([*COMPILE, *flags, "-c", source, "-o", output.name], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compile_row(repeats: int) -> list[str]:
    measures = {HYBRIDLOG: functools.partial(compile_seconds, *hybridlog_flags("--cflags"))}
    if has_header("quill/Logger.h"):
        measures[QUILL] = functools.partial(compile_seconds, "-DQUILL")
    seconds = alternating(measures, min(repeats, 5))
    ours, theirs = seconds[HYBRIDLOG], seconds.get(QUILL)
    return [
        "compiling 20 log calls",
        f"{ours:.2f} s",
        f"{theirs:.2f} s with Quill" if theirs else f"Quill {SKIPPED}",
        *at_most(ours / theirs if theirs else None, 0.33),
    ]


def status_figure(path: Path, name: str) -> int:
    lines = (line.split() for line in path.read_text().splitlines())
    return sum(int(words[1]) for words in lines if words and words[0].endswith(f"{name}:"))


def count_idle_wake_ups(name: str, library: Path) -> int:
    def context_switches() -> int:
        others = (
            task for task in Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()
        )
        return sum(status_figure(task / "status", "ctxt_switches") for task in others)

    with started(name, library) as peer:
        worker = threading.Thread(target=peer.native.log_flat_out, args=(10,))
        worker.start()
        worker.join()
        time.sleep(2)  # The drain thread parks after one idle second.
        before = context_switches()
        time.sleep(IDLE_SECONDS)
        wake_ups = context_switches() - before
        peer.check_arrivals(30)
    return wake_ups


def kibibytes_a_thread(library: Path, records_of_each_kind: int) -> float:
    """Growth of resident memory for each of many threads that log and then stay alive."""
    with started(HYBRIDLOG, library) as peer:
        peer.native.log_flat_out(1)
        peer.flush()
        everyone = threading.Barrier(THREADS + 1)

        def log_and_stay() -> None:
            peer.native.log_flat_out(records_of_each_kind)
            everyone.wait()
            everyone.wait()

        before = status_figure(Path("/proc/self/status"), "VmRSS")
        for _ in range(THREADS):
            threading.Thread(target=log_and_stay).start()
        everyone.wait()
        peer.flush()
        growth = status_figure(Path("/proc/self/status"), "VmRSS") - before
        everyone.wait()
        peer.check_arrivals(3 + THREADS * 3 * records_of_each_kind)
    return growth / THREADS


def resting_rows() -> list[list[str]]:
    library = build_peers(HYBRIDLOG)[HYBRIDLOG]
    wake_ups = sum(
        in_fresh_process(functools.partial(count_idle_wake_ups, name, library))
        for name in (HYBRIDLOG, HYBRIDLOG_TO_PYTHON)
    )
    logging_thread, silent_thread = (
        in_fresh_process(functools.partial(kibibytes_a_thread, library, each)) for each in (10, 0)
    )
    memory = logging_thread - silent_thread
    return [
        [
            f"wake-ups in {IDLE_SECONDS} idle seconds",
            str(wake_ups),
            "",
            "",
            verdict("none", not wake_ups),
        ],
        [
            "memory of a thread that logs 30 records",
            f"{memory:.0f} KiB",
            "",
            "",
            verdict("at most 256 KiB", memory <= 256),
        ],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    print_table(
        "Overhead",
        ["figure", HYBRIDLOG, "against", "ratio", "target"],
        [*python_rows(repeats), import_row(repeats), compile_row(repeats), *resting_rows()],
    )


if __name__ == "__main__":
    main()
