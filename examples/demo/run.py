"""Compiles a custom op that logs, trains with it on two ranks, and reports on the run."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

from demo_model import KERNEL_LOGGER, build_kernels

TORCHRUN = [
    *(sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
    str(Path(__file__).with_name("demo_rank.py")),
]
# torchrun would give each rank one thread, and at::parallel_for nothing to share out.
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "2", "GLOO_SOCKET_IFNAME": "lo"}
REPORT = [sys.executable, "-m", "hybridlog", "report"]
MOST_SECONDS_WATCHED = 180


def announce(text: str) -> None:
    print(f"\n== {text}", flush=True)


def train(*arguments: str) -> int:
    return subprocess.run([*TORCHRUN, *arguments], env=ENVIRONMENT).returncode


def report(log_dir: Path) -> int:
    announce(f"hybridlog report {log_dir}")
    return subprocess.run([*REPORT, log_dir]).returncode


def wait_for_stall(job: subprocess.Popen[bytes], log_dir: Path) -> bool:
    """Asks `report` until it finds a rank stalled in the kernel, and prints each new answer."""
    deadline, said = time.monotonic() + MOST_SECONDS_WATCHED, None
    while job.poll() is None and time.monotonic() < deadline:
        time.sleep(1)
        answer = subprocess.run([*REPORT, "--json", log_dir], capture_output=True).stdout
        if not answer:
            continue  # No rank has written its file yet.
        found = json.loads(answer)
        if found["summary"] != said:
            print(said := found["summary"], flush=True)
        # On a busy machine, starting up can take long enough to count as a stall too.
        where = found["stall"] and found["stall"]["where"]
        if where and Path(where["file"]).name.startswith(("kernels.cpp", KERNEL_LOGGER)):
            return True
    return False


def find_hang(kernels: str, log_dir: Path) -> bool:
    """Starts a job that hangs, reports on it while it does, and cancels it."""
    log_dir.mkdir(parents=True, exist_ok=True)
    output = log_dir / "torchrun.out"
    print(f"The job runs in the background, and prints to {output}. `report` says:", flush=True)
    command = [*TORCHRUN, kernels, f"--log-dir={log_dir}", "--hang"]
    with (
        output.open("wb") as file,
        subprocess.Popen(command, env=ENVIRONMENT, stdout=file, stderr=file) as job,
    ):
        try:
            found = wait_for_stall(job, log_dir) and report(log_dir) == 0
        finally:
            announce("Cancelling the job")
            job.terminate()
    if not found:
        print(output.read_text(errors="replace"), file=sys.stderr)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/demo"), help="for build and logs")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--fail", action="store_true", help="crash one rank inside a kernel")
    mode.add_argument("--hang", action="store_true", help="hang one rank inside a kernel")
    mode.add_argument("--slow", action="store_true", help="slow one rank down")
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
    if options.hang:
        as_planned = find_hang(kernels, log_dir)
    else:
        flags = ["--fail"] * options.fail + ["--slow"] * options.slow
        status = train(kernels, f"--log-dir={log_dir}", *flags)
        as_planned = report(log_dir) == int(options.fail) and bool(status) == options.fail
    print(f"\nAll lines of both ranks, in time order: hybridlog view {log_dir}")
    return 0 if as_planned else 1


if __name__ == "__main__":
    sys.exit(main())
