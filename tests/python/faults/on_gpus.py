"""A job on NCCL, with the faults that only a GPU has. A comment marks the place of each.

`hybridlog run` runs it with the name of a fault, the guilty rank, and its options. Without the
option `cuda` it runs on gloo, so that a machine with no GPU can check all the rest.
"""

import datetime
import logging
import os
import sys
import time
from pathlib import Path

import hybridlog
import torch
import torch.distributed as dist

FAULT, GUILTY, OPTIONS = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
STEPS, BAD_STEP = 16, 13
TIMEOUT = datetime.timedelta(seconds=6)
FOREVER = 120  # seconds. A kernel must not keep the GPU if nobody ends its process
CYCLES_A_SECOND = 2_000_000_000

ON_GPU = "cuda" in OPTIONS
DEVICE = torch.device("cuda", RANK) if ON_GPU else torch.device("cpu")


def strikes(step):
    return step == BAD_STEP and RANK == GUILTY


def read_shard(step):
    time.sleep(FOREVER if strikes(step) else 0)  # place: host


def spin(step):
    seconds = FOREVER if strikes(step) else 0
    if ON_GPU:
        torch.cuda._sleep(1 + seconds * CYCLES_A_SECOND)
    else:
        time.sleep(seconds)


def look_up(step):
    index = torch.tensor([1000 if strikes(step) else 0], device=DEVICE)
    if strikes(step):
        time.sleep(1)  # so that NCCL's watchdog has nothing to ask the GPU, and does not abort
    torch.ones(8, device=DEVICE)[index].item()  # place: index


def run_backward(step):
    def hook(_):
        time.sleep(FOREVER if strikes(step) else 0)  # place: hook

    weight = torch.ones(8, device=DEVICE, requires_grad=True)
    output = weight * 2
    output.register_hook(hook)
    output.sum().backward()


def replay_graph(step):
    """It is healthy, but a replay makes no record and counts as no collective."""
    if step != BAD_STEP:
        return
    gradient = torch.zeros(1000, device=DEVICE)
    replay = gradient.zero_
    if ON_GPU:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            dist.all_reduce(gradient.add_(1), dist.ReduceOp.AVG)
        replay = graph.replay
    end = time.monotonic() + FOREVER
    while time.monotonic() < end:
        replay()
        gradient[0].item()


def train(in_a_step):
    for step in range(STEPS):
        if step == BAD_STEP - 1 and "timeout" in OPTIONS:
            dist.distributed_c10d._set_pg_timeout(TIMEOUT)
        hybridlog.set_context(step=step)
        if step == BAD_STEP:
            Path(f"pid{RANK}").write_text(str(os.getpid()))
        gradient = torch.ones(1000, device=DEVICE)
        in_a_step(step)
        dist.all_reduce(gradient)
        logging.info("trained", extra={"loss": gradient[0].item()})


if ON_GPU:
    torch.cuda.set_device(DEVICE)
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    # After a timeout the watchdog waits a minute for dumps before it aborts.
    os.environ["TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC"] = "500"
backend = "nccl" if ON_GPU else "gloo"
dist.init_process_group(backend, os.environ.get("INIT_METHOD"), rank=RANK, world_size=SIZE)
train(globals()[FAULT])
dist.destroy_process_group()
