"""Compiles a custom op that logs, trains with it on two ranks, and reports on the run."""

import argparse
import os
import resource
import subprocess
import sys
from datetime import datetime
from pathlib import Path

from demo_model import build_kernels

TORCHRUN = [
    *(sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
]


def announce(text: str) -> None:
    print(f"\n== {text}", flush=True)


def train(*arguments: str) -> int:
    # torchrun would give each rank one thread, and at::parallel_for nothing to share out.
    environment = os.environ | {"OMP_NUM_THREADS": "2", "GLOO_SOCKET_IFNAME": "lo"}
    script = Path(__file__).with_name("demo_rank.py")
    return subprocess.run([*TORCHRUN, script, *arguments], env=environment).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/demo"), help="for build and logs")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--fail", action="store_true", help="crash one rank inside a kernel")
    mode.add_argument("--basic", action="store_true", help="use logging.basicConfig, not setup()")
    options = parser.parse_args()

    # Once, here, so that the ranks do not queue on the build's lock file.
    announce("Compiling kernels.cpp")
    kernels = build_kernels(options.out.resolve() / "kernels")

    announce("Training on two ranks")
    if options.basic:
        return train(kernels)
    log_dir = options.out / "logs" / datetime.now().strftime("%Y%m%d-%H%M%S")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A crash on purpose needs no core file.
    job_failed = train(kernels, f"--log-dir={log_dir}", *(["--fail"] if options.fail else [])) != 0

    announce(f"hybridlog report {log_dir}")
    report = subprocess.run([sys.executable, "-m", "hybridlog", "report", log_dir])
    print(f"\nAll lines of both ranks, in time order: hybridlog view {log_dir}")
    as_planned = job_failed == options.fail and report.returncode == int(options.fail)
    return 0 if as_planned else 1


if __name__ == "__main__":
    sys.exit(main())
