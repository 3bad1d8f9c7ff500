"""Every slow job, with the cause that the report must give, and the healthy jobs."""

from typing import NamedTuple


class Job(NamedTuple):
    options: str  # of job.py; with "busy", processes spin beside it
    ranks: int
    delay: str = "healthy"
    guilty: int | None = None  # None if the delay moves from rank to rank, or is no rank's
    kind: str | None = None
    place: str | None = None  # a mark in job.py or kernels.cpp

    @property
    def name(self):
        return "-".join([self.delay, *self.options.split()])

    @property
    def twin(self):
        """The same job without the delay."""
        return Job(self.options, self.ranks)

    @property
    def late_ranks(self):
        if self.guilty is not None:
            return [self.guilty]
        return [] if self.delay == "link" else list(range(self.ranks))

    @property
    def needs_the_cores(self):
        return bool({"busy", "pinned", "tight"} & set(self.options.split()))


PLAIN = "plain steps", 3
UNCOUNTED = "plain", 3  # with no steps and no optimizer
DDP = "ddp optimizer", 4
WORKERS = "ddp workers steps optimizer", 3
FSDP = "fsdp optimizer", 3
PIPELINE = "pipeline steps optimizer", 3
ASYNCHRONOUS = "asynchronous steps", 3
PAIRS = "plain pairs steps", 4
UNCOUNTED_PAIRS = "plain pairs", 4
PINNED = "ddp pinned optimizer", 2

SLOW = [
    Job(*DDP, "garbage", None, "gc", "garbage"),
    Job(*DDP, "line", 3, "code", "line"),
    Job(*DDP, "batches", None, "code", "work"),
    Job(*DDP, "checkpoint", 0, "code", "checkpoint"),
    Job(*WORKERS, "loader", 1, "data", "next batch"),
    Job(*PLAIN, "computing-op", 2, "code", "computing op"),
    Job(*PLAIN, "loader", 0, "data", "shard"),
    Job(*PLAIN, "link", None, "communication", "gradients"),
    Job(*UNCOUNTED, "line", 1, "code", "line"),
    Job(*ASYNCHRONOUS, "batches", None, "code", "work"),
    Job(*PAIRS, "line", 1, "code", "line"),
    Job(*UNCOUNTED_PAIRS, "line", 0, "code", "line"),
    Job(*PIPELINE, "stage", 1, "code", "work"),
    Job(*FSDP, "line", 0, "code", "line"),
    Job(*FSDP, "garbage", None, "gc", "garbage"),
    Job(*FSDP, "sleeping-op", 2, "code", "sleeping op"),
    Job(*PINNED, "core", 1, "cpu", "compute"),
]

HEALTHY = [
    Job("ddp prepares optimizer", 3),
    Job("plain imports steps", 3),
    Job("ddp busy optimizer", 4),
    Job("fsdp busy steps optimizer", 3),
    Job("ddp tight optimizer", 2),
]
