"""Each rank's program, as a list of operations."""

from typing import NamedTuple

from . import stacks
from .jobs import Group
from .stacks import in_call, in_loop


class Op(NamedTuple):
    """`kind` is the method of a rank that carries it out."""

    kind: str
    frames: tuple = ()
    value: object = None  # seconds, a step, a text or a graph's operations, as the kind needs
    name: str | None = None  # of torch.distributed's function
    group: Group | None = None
    elements: int = 0
    peers: tuple = ()  # ("send" or "recv", a rank) for each transfer; empty for a collective


def collective(name, group, elements, caller, kind="call"):
    return Op(kind, in_call(name, caller), None, name, group, elements)


def barrier(group, caller):
    return collective("barrier", group, 0, caller)


def program(job, rank):
    groups = job.groups[rank]
    ops = [barrier(groups["world"], stacks.in_script(85))]
    work = _work_of_a_step(job, rank)
    if job.replays_graph:
        ops.append(Op("capture", in_loop(19), work))
        work = [Op("replay", stacks.REPLAY, work)]
    for step in range(1, job.steps + 1):
        ops += [Op("step", in_loop(21), step), *work]
        if job.items == "all" or (job.items == "first" and rank == 0):
            ops.append(Op("item", in_loop(60)))
        if job.logs == "all" or (job.logs == "first" and rank == 0):
            ops.append(Op("log", in_loop(61), f"step {step} is done"))
        if step == 1 and job.pause != "none":
            ops += [*_checkpoint(job, rank), barrier(groups["world"], stacks.AFTER_SAVING)]
    return [*ops, barrier(groups["world"], stacks.in_script(92))]


def _checkpoint(job, rank):
    if rank != 0 and job.pause != "all":
        return []
    part = [Op("sleep", stacks.SAVING, min(150, job.timeout / 3) / 4)]
    if job.pause == "first_logs":
        part.append(Op("log", stacks.SAVING[1:], "saved a shard"))
    return [Op("item", stacks.SAVING), *part * 4]


def _work_of_a_step(job, rank):
    groups = job.groups[rank]
    seconds = job.step_seconds / (2 * job.pipeline + 1)
    forward = [Op("compute", stacks.FORWARD, seconds)]
    if tensor := groups.get("tensor"):
        forward.append(collective("all_reduce", tensor, 2048, stacks.in_model(15)))
        forward.append(collective("all_gather", tensor, 512, stacks.in_model(18)))
    backward = [Op("compute", stacks.BACKWARD, seconds)]
    ops = _stage(job, rank, forward, backward) if job.pipeline > 1 else forward + backward
    if data := groups.get("data"):
        ops += _gradients(job.gradients, data)
    return [*ops, Op("compute", stacks.OPTIMIZER, seconds)]


def _gradients(how, group):
    if how == "blocking":
        return [collective("all_reduce", group, 4096, in_loop(50))]
    if how == "async":
        start = collective("all_reduce", group, 4096, in_loop(50), "start")
        return [start, start, Op("wait", in_loop(52))]
    # DDP's reducer is C++, so no Python frame shows the call.
    bucket = Op("start", stacks.BACKWARD, None, "all_reduce", group, 4096)
    return [bucket, Op("wait", stacks.BACKWARD)]


def _stage(job, rank, forward, backward):
    group = job.groups[rank]["pipeline"]
    stage = group.members.index(rank)

    def exchange(line, peer, *names):
        if not 0 <= peer < job.pipeline:
            return []
        peers = tuple((name, group.members[peer]) for name in names)
        if job.batches_sends:
            frames = in_call("batch_isend_irecv", in_loop(line))
            batch = Op("start", frames, None, "batch_isend_irecv", group, 1024, peers)
            return [batch, Op("wait", in_loop(line + 1))]
        return [
            Op("call", in_call(one[0], in_loop(at)), None, one[0], group, 1024, (one,))
            for at, one in enumerate(peers, line)
        ]

    before, after = exchange(26, stage - 1, "recv"), exchange(44, stage - 1, "send")
    return before + forward + exchange(34, stage + 1, "send", "recv") + backward + after
