"""The faults. Each changes the program of one rank in one step, if the job has room for it."""

from typing import NamedTuple

from . import stacks
from .programs import Op, barrier, collective

# A fault is "on a host" if it stops or ends a process there, whatever its GPU and the network do.
ON_A_HOST = (
    *("hang", "hang_with_gil", "hang_on_thread", "exception", "crash", "sigkill"),
    *("frozen", "lost_host", "early_exit"),
)
# Here all ranks go on until they wait. Of two that disagree, the files cannot say which is right.
IN_THE_CALLS = (
    *("out_of_data", "skipped_collective", "extra_collective", "different_collective"),
    *("wrong_group", "skipped_send", "swapped_send"),
)
ELSEWHERE = ("hung_kernel", "cuda_error", "broken_link")
HEALTHY = ("none", "none_yet", "preemption")  # "none_yet" is asked about while it runs
KINDS = ON_A_HOST + IN_THE_CALLS + ELSEWHERE + HEALTHY

ERRORS = [
    ("ValueError", "bad batch"),
    ("KeyError", "'NCCL_TIMEOUT'"),
    ("TimeoutError", "The read operation timed out"),
    ("ConnectionResetError", "[Errno 104] Connection reset by peer"),
]


class Fault(NamedTuple):
    kind: str
    rank: int
    step: int
    guilty: frozenset  # the ranks of a lost host, both ends of a link, or nobody; else the rank

    def __str__(self):
        ranks = ",".join(map(str, sorted(self.guilty)))
        return f"{self.kind}{ranks and ' of rank '}{ranks} in step {self.step}"


def inject(kind, job, programs, rank, step, random):
    """Changes `programs`, and returns the fault. Returns None if this job cannot have it."""
    ops = programs[rank]
    starts = [at for at, op in enumerate(ops) if op.kind == "step"]
    inside = range(starts[step - 1] + 1, starts[step])
    guilty = set() if kind in HEALTHY else {rank}
    if kind in IN_THE_CALLS:
        if not _change_calls(kind, job.groups[rank]["world"], ops, inside, random):
            return None
    elif kind in ("hung_kernel", "cuda_error"):
        if job.backend != "nccl":
            return None
        _insert_kernel(
            Op("hung_kernel" if kind == "hung_kernel" else "bad_kernel", stacks.FORWARD),
            ops,
            inside,
            random,
        )
    elif kind == "broken_link":
        # Of a group that is used in each step.
        groups = [group for use, group in job.groups[rank].items() if use in ("data", "tensor")]
        far = [peer for g in groups for peer in g.members if job.host(peer) != job.host(rank)]
        if not far:
            return None
        guilty.add(random.choice(far))
        ops.insert(inside[0], Op("befall", ops[inside[0]].frames, (kind, 0, guilty)))
    elif kind in ("sigkill", "frozen", "lost_host", "none_yet", "preemption"):
        if kind == "lost_host":
            guilty = {peer for peer in range(job.size) if job.host(peer) == job.host(rank)}
            if len(guilty) == job.size:
                return None
        at, delay = inside[0], random.uniform(0, job.step_seconds / 2)
        if kind == "none_yet" and job.pause != "none":
            # The files show the pause until the watcher has looked again.
            if job.step_seconds < 2:
                return None
            delay += 1
        # A pause in which nothing is logged cannot be told from a hang, until it is over.
        if kind in HEALTHY and job.pause == "first_logs" and random.random() < 0.5:
            ops, step = programs[0], 1
            at = max(at for at, op in enumerate(ops) if op.kind == "sleep")
        ops.insert(at, Op("befall", ops[at].frames, (kind, delay, guilty)))
    elif kind != "none":
        _insert_stop(kind, job, ops, inside, random)
    return Fault(kind, rank, step, frozenset(guilty))


def _insert_stop(kind, job, ops, inside, random):
    """Before the step's first operation, or in the model."""
    places = [(inside[0], stacks.LOADING)] * 2
    places += [(at, stacks.in_model(13)) for at in inside if ops[at].frames == stacks.FORWARD]
    at, frames = random.choice(places)
    backward = [at for at in inside if ops[at].frames == stacks.BACKWARD]
    if kind == "hang":
        natives = (stacks.IN_SYSTEM_CALL, stacks.INTERPRETING, stacks.IN_EXTENSION)
        op = Op(kind, frames, random.choice(natives))
    elif kind == "hang_on_thread" and job.backend == "nccl" and backward and random.random() < 0.5:
        at, op = backward[0], Op("hang_in_backward", stacks.BACKWARD)
    elif kind == "hang_on_thread":
        op = Op(kind, stacks.JOINING)
    elif kind == "exception":
        op = Op(kind, frames, random.choice(ERRORS))
    elif kind == "early_exit":
        op = Op(kind, frames, random.choice((0, 0, 3)))
    else:
        op = Op(kind, frames)
    ops.insert(at, op)


def _insert_kernel(kernel, ops, inside, random):
    at = random.choice([at for at in inside if ops[at].kind in ("compute", "replay")])
    if ops[at].kind == "replay":
        ops[at] = ops[at]._replace(value=[kernel, *ops[at].value])
    else:
        ops.insert(at, kernel._replace(frames=ops[at].frames))


def _change_calls(kind, world, ops, inside, random):
    if kind == "out_of_data":
        del ops[inside[0] - 1 : -1]  # all but the closing barrier
        return True
    if kind == "extra_collective":
        ops.insert(inside[0], barrier(world, stacks.in_loop(25)))
        return True

    own = [at for at in inside if ops[at].group and ops[at].frames != stacks.BACKWARD]
    if kind == "skipped_send":
        places = [at for at in own if "send" in dict(ops[at].peers)]
    elif kind == "swapped_send":
        calls = [at for at in own if ops[at].name in ("send", "recv")]
        places = [(a, b) for a in calls for b in calls if a < b and _are_a_pair(ops, a, b, calls)]
    else:
        places = [at for at in own if not ops[at].peers]
        places = [at for at in places if kind != "wrong_group" or ops[at].group != world]
    if not places:
        return False

    at = random.choice(places)
    if kind == "swapped_send":
        ops[at[0]], ops[at[1]] = ops[at[1]], ops[at[0]]
        return True
    op = ops[at]
    if kind == "wrong_group":
        ops[at] = op._replace(group=world)
    elif kind == "different_collective":
        name = "all_gather" if op.name == "all_reduce" else "all_reduce"
        other = collective(name, op.group, op.elements, stacks.in_loop(48), op.kind)
        resized = op._replace(elements=int(op.elements * random.choice((0.5, 2))))
        ops[at] = random.choice((other, resized))
    elif len(op.peers) > 1:
        ops[at] = op._replace(peers=op.peers[1:])  # the batch's recv is left
    else:
        del ops[at]
    return True


def _are_a_pair(ops, first, second, calls):
    """A send and a recv with one peer, and none with another between them."""
    is_next = calls.index(second) == calls.index(first) + 1
    return is_next and ops[first].peers[0][1] == ops[second].peers[0][1]
