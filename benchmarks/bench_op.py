"""What one record adds to an op that Python's main thread calls, beside Quill and bare writes."""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from _peers import (
    BUFFERED,
    HISTORY,
    HYBRIDLOG,
    QUILL,
    SETUP,
    STANDARD,
    WRITE,
    Peer,
    build_peers,
    started,
)
from _repeats import Figures, in_fresh_process, interleaved
from _table import SKIPPED, at_most, print_table

BACK_TO_BACK, APART = "back to back", "1 ms apart"
CALLS_A_BLOCK = 2000
BLOCKS = 25
CALLS_APART = 500
FLOORS = {HYBRIDLOG: f"{WRITE}, of its line", SETUP: f"{WRITE}, of its three lines"}
Op = Callable[[int], None]


def time_block(op: Op) -> float:
    start = time.perf_counter_ns()
    for step in range(CALLS_A_BLOCK):
        op(step)
    return (time.perf_counter_ns() - start) / CALLS_A_BLOCK


def time_one(op: Op, step: int) -> int:
    """After a busy half millisecond. Whatever the call leaves for its return is inside."""
    now = time.perf_counter_ns
    until = now() + 500_000
    while now() < until:
        pass
    start = now()
    op(step)
    return now() - start


def middle_mean(samples: Sequence[float]) -> float:
    """Finer than a median, which moves in the clock's own steps."""
    return statistics.fmean(sorted(samples)[len(samples) // 4 : -(len(samples) // 4)])


def added_time(peer: Peer) -> Figures:
    silent, logging = peer.make_op(logs=False), peer.make_op(logs=True)
    blocks = []
    for _ in range(BLOCKS):
        blocks.append(time_block(logging) - time_block(silent))
        peer.flush()
    without, with_record = zip(
        *((time_one(silent, step), time_one(logging, step)) for step in range(CALLS_APART)),
        strict=True,
    )
    peer.flush()
    peer.check_arrivals(BLOCKS * CALLS_A_BLOCK + CALLS_APART)
    return {
        BACK_TO_BACK: statistics.median(blocks),
        APART: middle_mean(with_record) - middle_mean(without),
    }


def measure(name: str, library: Path) -> Figures:
    with started(name, library) as peer:
        return added_time(peer)


def lines_of_a_record(name: str, library: Path) -> list[bytes]:
    with started(name, library) as peer:
        peer.make_op(logs=True)(1000)
        return [path.read_bytes().splitlines(True)[-1] for path in peer.folder.iterdir()]


def measure_writes(library: Path, lines: list[bytes]) -> Figures:
    with started(WRITE, library) as peer:
        paths = [peer.folder / f"{index}.log" for index in range(len(lines))]
        for path, line in zip(paths, lines, strict=True):
            peer.native.add_output(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), line)
        return added_time(peer)


def report(results: dict[str, Figures]) -> None:
    def row(name: str, peer: str, figure: str, target: float) -> list[str]:
        ours, theirs = results[name][figure], results.get(peer, {}).get(figure)
        shown = SKIPPED if theirs is None else f"{theirs:,.0f}"
        ratio = None if theirs is None else ours / theirs
        return [name, figure, f"{ours:,.0f}", peer, shown, *at_most(ratio, target)]

    pairs = [(BUFFERED, QUILL, 1.0), (HISTORY, QUILL, 1.0)]
    pairs += [(HYBRIDLOG, FLOORS[HYBRIDLOG], 1.5), (SETUP, FLOORS[SETUP], 1.3)]
    pairs.append((STANDARD, HYBRIDLOG, 1.1))
    print_table(
        "Nanoseconds that one record adds to an op",
        ["logger", "calls", "ns", "peer", "its ns", "ratio", "target"],
        (
            row(name, peer, figure, target)
            for name, peer, target in pairs
            for figure in (BACK_TO_BACK, APART)
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    repeats = parser.parse_args().repeats
    libraries = build_peers(BUFFERED, HISTORY, QUILL, HYBRIDLOG, SETUP, STANDARD, WRITE)
    bare = libraries.pop(WRITE)
    contenders = {name: functools.partial(measure, name, path) for name, path in libraries.items()}
    for name, floor in FLOORS.items():
        lines = in_fresh_process(functools.partial(lines_of_a_record, name, libraries[name]))
        contenders[floor] = functools.partial(measure_writes, bare, lines)
    report(interleaved(contenders, repeats))


if __name__ == "__main__":
    main()
