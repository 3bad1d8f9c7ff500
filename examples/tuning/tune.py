"""Tunes three kernels' block sizes on threads, with a log file for each kernel.

C++ logs each trial and Python each verdict. Only the scheduler reaches the screen.
"""

import argparse
import ctypes
import logging
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hybridlog import TaskLoggers

MATRIX_SIZES = {"transpose": 1024, "symmetrize": 1024, "matmul": 192}
BLOCKS = (4, 8, 16, 32, 64, 128)


def build_kernels(folder: Path) -> ctypes.CDLL:
    def flags(option: str) -> list[str]:
        command = [sys.executable, "-m", "hybridlog", option]
        return shlex.split(subprocess.check_output(command, text=True))

    source, path = Path(__file__).with_name("kernels.cpp"), folder / "libkernels.so"
    compiler = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-O2", *flags("--cflags")]
    subprocess.check_call([*compiler, source, *flags("--libs"), "-o", path])
    library = ctypes.CDLL(str(path))
    text, size = ctypes.c_char_p, ctypes.c_size_t
    library.time_kernel.argtypes = [text, text, size, size]
    library.time_kernel.restype = ctypes.c_double
    return library


def tune(kernels: ctypes.CDLL, kernel: str, logger: logging.Logger) -> tuple[float, int]:
    """Returns the best time in milliseconds, and its block size."""
    results = []
    for block in BLOCKS:
        # ctypes releases the GIL, so the tasks run side by side.
        took = kernels.time_kernel(
            logger.name.encode(), kernel.encode(), MATRIX_SIZES[kernel], block
        )
        results.append((took, block))
        logger.info("%s block %d: %.3f ms; best so far is %d", kernel, block, took, min(results)[1])
    return min(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/tuning"))
    out = parser.parse_args().out.resolve()
    with (
        TaskLoggers("tune", out / "logs", MATRIX_SIZES, task_level="DEBUG") as loggers,
        ThreadPoolExecutor(len(loggers)) as pool,
    ):
        kernels = build_kernels(out)
        loggers.scheduler.info("tuning %d kernels; logs are in %s", len(loggers), out / "logs")
        futures = {
            kernel: pool.submit(tune, kernels, kernel, logger)
            for kernel, logger in zip(MATRIX_SIZES, loggers, strict=True)
        }
        for kernel, future in futures.items():
            took, block = future.result()
            loggers.scheduler.info("%s is fastest with block %d: %.3f ms", kernel, block, took)


if __name__ == "__main__":
    main()
