"""The faults of on_gpus.py, with what the report and the files must say."""

import functools

from . import editing
from .table import ANYWHERE, NOBODY, Case

_COLLECTIVES_BEFORE_THE_FAULT = 13


def cases(ranks, *, on_gpu):
    """By the name of the folder that keeps each one's files. The last rank is guilty."""

    def case(fault, *expected, **keys):
        job = f"{fault} steps{' cuda' if on_gpu else ''}"
        return Case(fault, job, ranks, ranks - 1, *expected, script="on_gpus.py", **keys)

    asked = functools.partial(case, then="ask")
    nobody = NOBODY if ranks > 1 else None  # a job's only rank is named
    found = {
        "host_hang": asked("read_shard", "stall", "host"),
        # The others' GPUs spin too, in NCCL's kernel, and nothing tells them apart.
        "kernel_spins": asked("spin", "stall", ANYWHERE, named=nobody if on_gpu else None),
        "device_assert": case("look_up", "exception", "index", "cuda_error" if on_gpu else None),
        "backward_hang": asked("run_backward", "stall", "hook"),
        "graph_replay": case("replay_graph", "terminated", named=nobody, then="cancel"),
    }
    if ranks > 1:
        found["host_hang_timeout"] = case("read_shard timeout", "stalled", "host")
    return found


def mistakes_in_files(case, folder):
    """Where the host hangs, every rank has finished the same collectives, and the others have
    entered one more."""
    if case.name not in ("read_shard", "run_backward"):
        return []
    backend = "nccl" if "cuda" in case.job.split() else "gloo"
    wrong = []
    for rank in range(case.ranks):
        events = [one.get("hybridlog", {}) for one in editing.records(folder / f"rank{rank}.jsonl")]
        groups = [[], *(event["groups"] for event in events if "groups" in event)][-1]
        got = [(group["backend"], group["entered"], group["completed"]) for group in groups]
        finished = _COLLECTIVES_BEFORE_THE_FAULT
        right = [(backend, finished + (rank != case.guilty), finished)]
        if got != right:
            wrong.append(f"the groups of rank {rank} are {got}, not {right}")
    return wrong
