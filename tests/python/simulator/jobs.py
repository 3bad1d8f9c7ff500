"""What a job is like, apart from its fault."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

# Data, tensor and pipeline parallelism. Small jobs are the more common: they are quick, and have
# the fewest ranks to outvote a wrong one.
LAYOUTS = [(2, 1, 1), (3, 1, 1), (4, 1, 1), (1, 1, 2), (1, 1, 3), (2, 2, 1), (2, 1, 2)] * 4
LAYOUTS += [(1, 2, 2), (1, 1, 4), (1, 4, 1)] * 2
LAYOUTS += [(8, 1, 1), (3, 2, 1), (2, 3, 1), (3, 1, 2), (2, 2, 2), (1, 2, 3), (4, 2, 2)]
ENDINGS = ("asked", "timeout", "timeout", "cancelled", "all_killed")


class Group(NamedTuple):
    name: str
    members: tuple


@dataclass
class Job:
    backend: str = "gloo"
    data: int = 2
    tensor: int = 1
    pipeline: int = 1
    ranks_per_host: int = 16
    skews: tuple = (0,)  # of each host's clock
    kills_on_bad_exit: bool = False  # as srun does: one host's failure ends the others

    steps: int = 4
    step_seconds: float = 1
    gradients: str = "blocking"  # or "async", or "ddp"
    batches_sends: bool = False
    replays_graph: bool = False
    items: str = "none"  # which ranks read the loss in each step: "all", "first" or "none"
    pause: str = "none"  # a long checkpoint after step 1: "all", "first" or "first_logs"
    timeout: float = 120
    launch_queue: int = 16  # in operations, each of which stands for many kernels
    stuck_watchdogs: float = 0  # the share of ranks whose watchdog blocks on a lock of CUDA

    sets_context: bool = True
    logs: str = "all"  # or "first", or "none"
    has_metrics_thread: bool = False
    captures_torch: bool = True
    stall_seconds: float = 60
    missing_frames: float = 0  # the share of stacks whose native frames are missing or cut short

    ending: str = "timeout"  # of a job that hangs
    patience: float = 200  # for how long nothing moves before somebody asks, cancels or kills

    @property
    def size(self):
        return self.data * self.tensor * self.pipeline

    def host(self, rank):
        return rank // self.ranks_per_host

    @cached_property
    def groups(self):
        """For each rank, its groups by their use. torch numbers groups as they are made."""
        world = Group("0", tuple(range(self.size)))
        made = {world.members: world}
        groups = [{"world": world} for _ in world.members]
        stride = 1
        for use in ("tensor", "data", "pipeline"):
            size = getattr(self, use)
            for rank in world.members if size > 1 else ():
                first = rank - rank // stride % size * stride
                members = tuple(range(first, first + size * stride, stride))
                groups[rank][use] = made.setdefault(members, Group(str(len(made)), members))
            stride *= size
        return groups

    def __str__(self):
        is_nccl = self.backend == "nccl"
        words = [
            f"{self.backend} data={self.data} tensor={self.tensor} pipeline={self.pipeline}",
            f"hosts={len(self.skews)} {self.gradients} logs={self.logs} pause={self.pause}",
            f"timeout={self.timeout} stall={self.stall_seconds} step={self.step_seconds:g}",
            is_nccl and f"items={self.items}",
            self.pipeline > 1 and self.batches_sends and "batched",
            self.replays_graph and "graph",
            self.sets_context and "context",
            self.has_metrics_thread and "metrics",
            is_nccl and self.captures_torch and "capture_torch",
            is_nccl and self.stuck_watchdogs and "stuck_watchdogs",
            self.missing_frames and f"missing_frames={self.missing_frames}",
            self.kills_on_bad_exit and len(self.skews) > 1 and "kill_on_bad_exit",
            f"ending={self.ending}",
        ]
        return " ".join(filter(None, words))


def draw_job(random):
    pick = random.choice
    job = Job(pick(("gloo", "nccl", "nccl")), *pick(LAYOUTS))
    is_nccl = job.backend == "nccl"

    hosts = pick([count for count in (1, 1, 2, 3, 4) if job.size % count == 0])
    job.ranks_per_host = job.size // hosts
    skew = pick((0.01, 0.01, 3, 45))
    job.skews = tuple(random.uniform(-skew / 2, skew / 2) for _ in range(hosts))
    job.kills_on_bad_exit = pick((True, False))

    job.timeout = pick((600, 600, 600, 120) if is_nccl else (30, 120, 600, 1800))
    job.steps = pick((4, 5))
    job.step_seconds = min(pick((0.3, 2, 30)), job.timeout / 20)
    job.gradients = pick(("blocking", "async", "ddp"))
    job.batches_sends = pick((True, False))
    job.replays_graph = is_nccl and random.random() < 0.15
    job.items = pick(("all", "first", "none"))
    job.pause = pick(("none", "none", "none", "all", "first", "first_logs"))
    job.launch_queue = pick((1, 2) if job.replays_graph else (3, 6, 12, 40))
    job.stuck_watchdogs = pick((0, 0, 0, 0, 0.5, 1))

    job.sets_context = pick((True, False))
    job.logs = pick(("all", "all", "first", "first", "none"))
    job.has_metrics_thread = job.timeout < 1800 and random.random() < 0.12
    job.captures_torch = pick((True, True, False))
    job.stall_seconds = pick((60, 60, 60, 60, 300, 900))
    job.missing_frames = pick((0, 0, 0, 0, 0.3, 1))

    # Long enough for a stall to be recorded, and for a silent rank to count as gone.
    job.ending = pick(ENDINGS)
    job.patience = max(180, job.stall_seconds + 5) + random.uniform(0, 200)
    if job.ending == "timeout":
        job.patience += job.timeout + (1440 if is_nccl else 0)  # NCCL's monitor takes 3 x 480 s
    return job
