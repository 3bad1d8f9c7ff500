"""A cheap torchrun, which imports torch once and forks: `forked.py RANKS -m MODULE ARGS...`.

As torchrun does, it sends SIGTERM to the ranks when one has failed or when it gets that itself.
"""

import os
import runpy
import signal
import sys
import time
from pathlib import Path

import torch.distributed  # noqa: F401


def supervise(running):
    cancelled = []
    signal.signal(signal.SIGTERM, lambda *_: cancelled.append(True))
    has_failed = False
    while running and not has_failed and not cancelled:
        time.sleep(0.1)
        pid, status = os.waitpid(-1, os.WNOHANG)
        running.discard(pid)
        has_failed = status != 0
    for pid in running:
        os.kill(pid, signal.SIGTERM)
    for pid in running:
        if os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1]):
            os.kill(pid, signal.SIGKILL)  # torchrun does, after 30 s
            os.waitpid(pid, 0)
    os._exit(int(has_failed or bool(cancelled)))


def fork_ranks(size):
    """Returns in each rank."""
    os.environ.update(WORLD_SIZE=str(size), INIT_METHOD=f"file://{Path.cwd()}/store")
    children = set()
    for rank in range(size):
        if (pid := os.fork()) == 0:
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
            return
        children.add(pid)
    supervise(children)


if __name__ == "__main__":
    _, size, _, module, *sys.argv[1:] = sys.argv
    fork_ranks(int(size))
    runpy.run_module(module, run_name="__main__", alter_sys=True)
