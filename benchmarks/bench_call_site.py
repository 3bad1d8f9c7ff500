"""What a log call costs the thread that makes it, beside Quill, spdlog and glog."""

import argparse
import ctypes
import functools
import statistics
from pathlib import Path

from _peers import (
    CLOCK,
    GLOG,
    HYBRIDLOG,
    HYBRIDLOG_TO_PYTHON,
    OPTIONAL,
    QUILL,
    SPDLOG_ASYNC,
    Peer,
    build_peers,
    started,
)
from _repeats import Figures, interleaved
from _table import SKIPPED, at_least, at_most, print_table

PEERS = (HYBRIDLOG, OPTIONAL, HYBRIDLOG_TO_PYTHON, QUILL, SPDLOG_ASYNC, GLOG, CLOCK)
MESSAGES = ("int", "int, int, double", "40-byte string")  # In the order of workload.h.
THREADS = {"1 thread": 1, "2 threads": 2}
CALLS_A_BURST = 32
WARM_UP_BURSTS = 200
TIMED_BURSTS = 1000
BURSTS = WARM_UP_BURSTS + TIMED_BURSTS
ON = [f"{percentile}, {threads}" for threads in THREADS for percentile in ("median", "p99")]
OFF = "level off"
SCOPE, IN_SCOPE = "entering and leaving", "a call with an int inside"


def time_bursts(peer: Peer, message: int, threads: int) -> list[float]:
    samples = (ctypes.c_double * BURSTS * threads)()
    peer.native.time_enabled(message, threads, BURSTS, CALLS_A_BURST, samples)
    peer.flush()
    return [sample for of_thread in samples for sample in of_thread[WARM_UP_BURSTS:]]


def time_scopes(peer: Peer) -> Figures:
    samples = (ctypes.c_double * BURSTS)()
    peer.native.time_in_scope(BURSTS, CALLS_A_BURST, samples)
    peer.flush()
    peer.native.time_scope.restype = ctypes.c_double
    return {
        SCOPE: statistics.median(peer.native.time_scope(100_000) for _ in range(15)),
        IN_SCOPE: statistics.median(samples[WARM_UP_BURSTS:]),
    }


def measure(name: str, library: Path) -> Figures:
    figures = {}
    with started(name, library) as peer:
        for label, threads in THREADS.items():
            for index, message in enumerate(MESSAGES):
                percentiles = statistics.quantiles(time_bursts(peer, index, threads), n=100)
                figures[f"median, {label}: {message}"] = percentiles[49]
                figures[f"p99, {label}: {message}"] = percentiles[98]
        figures[OFF] = statistics.median(peer.native.time_disabled(250_000) for _ in range(15))
        runs = len(MESSAGES) * sum(THREADS.values())
        if name in (HYBRIDLOG, OPTIONAL):
            figures |= time_scopes(peer)
            runs += 1
        peer.check_arrivals(runs * BURSTS * CALLS_A_BURST)
    for figure in ON:
        figures[figure] = statistics.mean(figures[f"{figure}: {message}"] for message in MESSAGES)
    return figures


def report(results: dict[str, Figures], peers: list[str]) -> None:
    def cell(peer: str, figure: str) -> str:
        if peer == CLOCK and figure == OFF:
            return ""
        digits = 2 if figure == OFF else 1
        return f"{results[peer][figure]:,.{digits}f}" if peer in results else SKIPPED

    def ratio(above: str, below: str, figure: str) -> float | None:
        both = above in results and below in results
        return results[above][figure] / results[below][figure] if both else None

    print_table(
        "Call site: nanoseconds a call, mean of the three messages",
        ["logger", *ON, OFF],
        ([peer, *(cell(peer, figure) for figure in [*ON, OFF])] for peer in peers),
    )
    print_table(
        "Call site: nanoseconds a call on 1 thread, by message (median / p99)",
        ["logger", *MESSAGES],
        (
            [peer, *(" / ".join(cell(peer, f"{f}: {m}") for f in ON[:2]) for m in MESSAGES)]
            for peer in peers
        ),
    )
    print_table(
        "Call site: nanoseconds for a scope with one field",
        ["logger", SCOPE, IN_SCOPE],
        ([peer, cell(peer, SCOPE), cell(peer, IN_SCOPE)] for peer in (HYBRIDLOG, OPTIONAL)),
    )
    print_table(
        "Call site: targets",
        ["figure", "ratio", "target"],
        [
            *([f"{f}: ours / Quill", *at_most(ratio(HYBRIDLOG, QUILL, f), 1.0)] for f in ON),
            *(
                [f"{f}: spdlog, async / ours", *at_least(ratio(SPDLOG_ASYNC, HYBRIDLOG, f), 20)]
                for f in ON
            ),
            *(
                [f"{f}: ours / the clock", *at_most(ratio(HYBRIDLOG, CLOCK, f), target)]
                for f, target in zip(ON, (1.25, 1.75, 1.25, 1.75), strict=True)
            ),
            [f"{OFF}: ours / Quill", *at_most(ratio(HYBRIDLOG, QUILL, OFF), 1.1)],
            *(
                [f"{f}: optional / linked", *at_most(ratio(OPTIONAL, HYBRIDLOG, f), 1.05)]
                for f in (ON[0], ON[2], OFF)
            ),
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--quick", action="store_true", help="only hybridlog, Quill and the clock")
    options = parser.parse_args()
    peers = [HYBRIDLOG, OPTIONAL, QUILL, CLOCK] if options.quick else list(PEERS)
    contenders = {
        name: functools.partial(measure, name, library)
        for name, library in build_peers(*peers).items()
    }
    report(interleaved(contenders, options.repeats), peers)


if __name__ == "__main__":
    main()
