"""Runs the model's programs with real torch and gloo: `python real_job.py FOLDER...`.

Each folder has a job.json, and gets the run's files. All ranks are forked from this process, which
saves each of them the import of torch.
"""

import builtins
import gc
import json
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist


def run(folder, rank, job):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(len(job["programs"])))
    import hybridlog

    hybridlog.setup(log_dir=folder / "real", stall_seconds=job["stall_seconds"])
    size, timeout = len(job["programs"]), timedelta(seconds=job["timeout"])
    store = dist.FileStore(str(folder / "store"), size)
    store.set(f"started{rank}", "")
    store.wait([f"started{peer}" for peer in range(size)])  # so a slow start is no timeout
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=timeout)
    groups = {"0": dist.group.WORLD}
    groups |= {name: dist.new_group(members, timeout) for name, members in job["groups"]}
    model = warm_model() if job["is_ddp"] else None
    (folder / f"warm_up{rank}").write_text(str(groups["0"]._get_sequence_number_for_group()))

    works = []
    for op in job["programs"][rank]:
        group = groups.get(op["group"])
        if op["kind"] == "step":
            hybridlog.set_context(step=op["value"])
        elif op["kind"] == "start" and model:
            model(torch.ones(1)).sum().backward()
        elif op["kind"] == "start":
            works += start(op, group)
        elif op["kind"] == "call":
            call(op, group)
        elif op["kind"] == "wait":
            while works:
                works.pop(0).wait()
        elif op["kind"] == "hang":
            (folder / f"hangs{os.getpid()}").touch()
            time.sleep(600)
        elif op["kind"] == "exception":
            time.sleep(0.5)  # gloo marks the last collective finished only after it returns
            raise getattr(builtins, op["value"][0])(op["value"][1])


def warm_model():
    """DDP broadcasts as it is made, and again in its second step."""
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 4096, bias=False))
    for _ in range(2):
        model(torch.ones(1)).sum().backward()
    return model


def call(op, group, **options):
    tensor = torch.ones(op["elements"])
    if op["peers"]:
        return getattr(dist, op["name"])(tensor, op["peers"][0][1], group)
    if op["name"] == "all_gather":
        gathered = [tensor.clone() for _ in range(group.size())]
        return dist.all_gather(gathered, tensor, group, **options)
    if op["name"] == "all_reduce":
        return dist.all_reduce(tensor, group=group, **options)
    return dist.barrier(group)


def start(op, group):
    if not op["peers"]:
        return [call(op, group, async_op=True)]
    return dist.batch_isend_irecv(
        [
            dist.P2POp(getattr(dist, "i" + name), torch.ones(op["elements"]), peer, group)
            for name, peer in op["peers"]
        ]
    )


def main():
    torch.set_num_threads(1)
    gc.freeze()  # or each rank would copy all of torch's objects as it exits
    running = {}
    for folder in map(Path, sys.argv[1:]):
        job = json.loads((folder / "job.json").read_text())
        for rank in range(len(job["programs"])):
            if (pid := os.fork()) == 0:
                return run(folder, rank, job)
            running[pid] = folder
    while running:
        folder = running.pop(os.wait()[0])
        left = [pid for pid in running if running[pid] == folder]
        if len(left) == 1 and (folder / f"hangs{left[0]}").exists():
            os.kill(left[0], signal.SIGTERM)


if __name__ == "__main__":
    main()
