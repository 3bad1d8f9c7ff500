"""Runs a job: its hosts, their launchers, and whoever watches it."""

from datetime import datetime, timedelta, timezone
from random import Random

from .clock import Clock
from .faults import KINDS, inject
from .gloo import GlooRank
from .jobs import draw_job
from .nccl import NcclRank
from .network import Network
from .programs import program

GRACE_SECONDS = 30  # between torchrun's SIGTERM and its SIGKILL


def draw(seed):
    """A job, its ranks' programs, and the fault that is in them. The seeds take turns at kinds."""
    random, fault = Random(seed), None
    while fault is None:
        job = draw_job(random)
        programs = [program(job, rank) for rank in range(job.size)]
        rank, step = random.randrange(job.size), random.randrange(2, job.steps - 1)
        fault = inject(KINDS[seed % len(KINDS)], job, programs, rank, step, random)
    return job, programs, fault


class Cluster:
    """Runs the job up to the moment at which somebody asks for the report.

    `numbers` has the number that each rank goes by in the files, and changes nothing else.
    """

    def __init__(self, job, programs, seed=0, version=3, numbers=None):
        self.job, self.version, self.numbers = job, version, numbers or range(job.size)
        self.random, self.clock = Random(seed), Clock()
        self.network = Network(self.clock)
        self.moved_at = 0
        self.has_closed_connections = False
        self._stopping = set()  # hosts
        backend = NcclRank if job.backend == "nccl" else GlooRank
        self.ranks = [backend(self, index, ops) for index, ops in enumerate(programs)]
        self.clock.after(job.patience, self._lose_patience)
        self.clock.run()

    def write(self, folder):
        """The present is that of the real clock, since a live rank's status file must be fresh."""
        has_ended = all(rank.status is not None for rank in self.ranks)
        seconds = self.clock.now + (300 if has_ended else 0)
        began = datetime.now(timezone.utc) - timedelta(seconds=seconds)
        folder.mkdir(parents=True, exist_ok=True)
        for rank in self.ranks:
            rank.recorder.write(folder, began)

    def befall(self, rank, kind, delay, guilty):
        self.clock.after(delay, self._strike, rank, kind, guilty)

    def _strike(self, rank, kind, guilty):
        if kind == "sigkill":
            rank.end("SIGKILL")
        elif kind == "frozen":
            rank.freeze()
        elif kind == "lost_host":
            self._stopping.add(rank.host)  # its launcher is gone too
            for index in guilty:
                self.ranks[index].end("lost", is_noticed=False)
        elif kind == "broken_link":
            self.network.broken_link = guilty
        elif kind == "preemption":
            self._stop_all_hosts()
        elif kind == "none_yet":
            self.clock.is_stopped = True

    def _lose_patience(self):
        left = self.moved_at + self.job.patience - self.clock.now
        if left > 0.001:
            self.clock.after(left, self._lose_patience)
        elif self.job.ending == "cancelled":
            self._stop_all_hosts()
        elif self.job.ending == "all_killed":
            for rank in self.ranks:
                rank.end("SIGKILL", is_noticed=False)
        else:
            self.clock.is_stopped = True

    def on_end(self, rank):
        """torchrun looks at its own host's ranks ten times a second, and at no others."""
        self.moved_at = self.clock.now
        if rank.status != 0:
            self.clock.after(self.random.uniform(0.001, 0.1), self._stop_host, rank.host)
        here = [other.status for other in self.ranks if other.host == rank.host]
        if self.job.kills_on_bad_exit and None not in here and any(here) and "lost" not in here:
            self.clock.after(self.random.uniform(0.5, 3), self._stop_all_hosts)
        if all(other.status is not None for other in self.ranks):
            self.clock.is_stopped = True

    def _stop_all_hosts(self):
        for host in range(len(self.job.skews)):
            self.clock.after(self.random.uniform(0, 0.3), self._stop_host, host)

    def _stop_host(self, host):
        if host not in self._stopping:
            self._stopping.add(host)
            for rank in self.ranks:
                if rank.host == host:
                    rank.die_of("SIGTERM", rank.recorder.launcher)
                    self.clock.after(GRACE_SECONDS, rank.end, "SIGKILL")
