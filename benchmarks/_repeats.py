"""Runs measurements so that none disturbs another, and drift in the machine hits all alike."""

import multiprocessing
import statistics
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")
Figures = dict[str, float]


def in_fresh_process(measure: Callable[[], Result]) -> Result:
    """Calls `measure` on the main thread of a new interpreter, where no other logger has run."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure).result()


def interleaved(
    contenders: Mapping[str, Callable[[], Figures]], repeats: int
) -> dict[str, Figures]:
    """Runs the contenders in turn, each time in a fresh process; returns each figure's median."""
    names = list(contenders)
    runs: dict[str, list[Figures]] = {name: [] for name in names}
    for repeat in range(repeats):
        first = repeat % len(names)
        for name in names[first:] + names[:first]:
            runs[name].append(in_fresh_process(contenders[name]))
    return {
        name: {key: statistics.median(run[key] for run in runs[name]) for key in runs[name][0]}
        for name in names
    }


def check_arrivals(name: str, arrived: int, logged: int) -> None:
    """A logger that loses records has not done the work that was timed."""
    if arrived != logged:
        raise RuntimeError(f"{name}: {arrived:,} of {logged:,} records arrived")
