"""A model of a job that may be slow, which writes the samples that its ranks would take."""

import json
import random
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count

from run_files import BEGAN, TORCH, Writer, frames, in_collective, report_json
from run_files import place as place_of

PERIOD = 0.05
WORLD = 1  # the number of the process group of all ranks
LIBC, LIBTORCH, LIBCUDA = "/lib/libc.so.6", f"{TORCH}/lib/libtorch_cpu.so", "/lib/libcuda.so.1"

# For each, the Python frames and the libraries of the native ones.
PLACES = {
    "import": (["<frozen importlib._bootstrap>:1176 _find_and_load", "train.py:1 <module>"], []),
    "prepare": (["data.py:8 download"], []),
    "load": (["data.py:31 load_shard", f"{TORCH}/utils/data/_utils/fetch.py:52 fetch"], []),
    "augment": (["data.py:60 augment"], []),
    "forward": ([f"{TORCH}/nn/modules/linear.py:134 forward", "model.py:20 forward"], []),
    "backward": ([f"{TORCH}/_tensor.py:625 backward", "train.py:40 main"], []),
    "save": (["train.py:70 save"], []),
    "pickle": (in_collective("_object_to_tensor", "train.py:50 main"), []),
    "barrier": (in_collective("barrier", "train.py:80 main"), [LIBC, LIBTORCH]),
    "all_reduce": (in_collective(caller="train.py:50 main"), [LIBC, LIBTORCH]),
    "recv": (in_collective("recv", "train.py:30 main"), [LIBC, LIBTORCH]),
    "wait": (["train.py:50 main"], [LIBC, LIBTORCH]),
    "item": (["train.py:55 main"], [LIBCUDA]),
    "evaluate": (["model.py:20 forward"], []),
    "score": (["train.py:91 test"], [LIBCUDA]),
    "decode": (["data.py:70 decode"], []),
    "fetch": (["data.py:35 fetch"], []),
}
# In a step on GPUs.
ORDER = [
    "load",
    "augment",
    "forward",
    "backward",
    "save",
    "fetch",
    "item",
    "decode",
    "evaluate",
    "score",
]
# The kind and the place that the report should give. No place is due where any is right.
FAULTS = {
    "line": ("code", "data.py:60 augment"),
    "loader": ("data", "data.py:31 load_shard"),
    "garbage": ("gc", None),
    "core": ("cpu", None),
    "batches": ("code", "model.py:20 forward"),
    "checkpoint": ("code", "train.py:70 save"),
    "stage": ("code", "model.py:20 forward"),
    "link": ("communication", "train.py:50 main"),
    "gpu": ("device", "train.py:55 main"),
}
# What the sampler calls a wait that is over at its second look.
ENDING = {"sleeping": "waking", "delegating": "waking", "spinning": "running"}
LAYOUTS = {
    "data": ("line", "loader", "garbage", "core", "batches", "checkpoint", "link"),
    "pipeline": ("stage",),
    "gpus": ("line", "loader", "gpu"),
}


@dataclass
class SlowJob:
    ranks: int = 4
    layout: str = "data"
    fault: str | None = None
    slow_rank: int = 1
    step: float = 0.25  # seconds, with no fault
    delay: float = 0.2  # of a step
    seconds: float = 60
    counts: str | None = "steps"  # or "optimizer_steps"
    clock_errors: tuple[float, ...] = (0,)  # of each host
    prefetcher: int | None = None  # a rank whose host has more work while its GPU is busy
    passes: int = 1  # of the model, from one wait for the GPU to the next
    syncs_every: int = 1  # so many steps
    queue: float = 1e9  # steps of work that a GPU takes on. Then a host waits in `backward`
    is_asynchronous: bool = False  # ranks wait in work.wait(), whatever the call
    epoch: int = 10**9  # after so many steps their number starts again
    seed: int = 0
    # For each rank: when each span of time ends, its place, and the thread's state.
    spans: list = field(default_factory=list, repr=False)
    step_times: list = field(default_factory=list, repr=False)
    # For each rank: when it entered a collective, and whether that was of a larger job.
    entered: list = field(default_factory=list, repr=False)

    def run(self):
        self.begin()
        for step in count():
            if self._now(0) > self.step_times[0] + self.seconds:
                return self
            self.take_step(step)

    def begin(self):
        self.random = random.Random(self.seed)
        self.spans = [[(0.0, "import", "running")] for _ in range(self.ranks)]
        self.done = 0  # when the GPUs will be
        self.entered = [[] for _ in range(self.ranks)]
        for rank in range(self.ranks):
            self._work(rank, "import", self.random.uniform(1, 4))
        self._work(0, "prepare", 10)
        self._meet("all_reduce", 0.002, is_of_all=True)
        self.step_times = [self._now(0)]

    def take_step(self, step):
        getattr(self, f"_step_of_{self.layout}")(step)
        self.step_times.append(self._now(0))

    @property
    def slowdown(self):
        """Against the same job with no fault."""
        twin = SlowJob(**{**self.settings, "fault": None}).run()
        return self._mean_step() / twin._mean_step()

    @property
    def settings(self):
        return {k: getattr(self, k) for k, f in self.__dataclass_fields__.items() if f.repr}

    def _mean_step(self):
        return (self.step_times[-1] - self.step_times[0]) / (len(self.step_times) - 1)

    def _now(self, rank):
        return self.spans[rank][-1][0]

    def _work(self, rank, place, seconds, state="running"):
        seconds *= self.random.uniform(0.97, 1.03)
        self.spans[rank].append((self._now(rank) + seconds, place, state))

    def _wait(self, rank, place, until, peer=None):
        place = place if peer is None else (place, peer)
        place = "wait" if self.is_asynchronous and place != "item" else place
        if until > self._now(rank):
            self.spans[rank].append(
                (until, place, "spinning" if LIBCUDA in PLACES.get(place, [[]])[-1] else "sleeping")
            )

    def _meet(self, place, seconds, is_of_all=False):
        until = max(map(self._now, range(self.ranks))) + seconds
        for rank in range(self.ranks):
            self.entered[rank].append((self._now(rank), is_of_all))
            self._wait(rank, place, until)

    def _extra(self, fault, rank=None):
        is_hit = self.fault == fault and rank in (None, self.slow_rank)
        return self.delay * self.step * is_hit

    def _step_of_data(self, step):
        in_turn = self.random.randrange(self.ranks)
        for rank in range(self.ranks):
            self._work(rank, "load", 0.1 * self.step + self._extra("loader", rank))
            self._work(rank, "augment", self._extra("line", rank))
            self._work(
                rank, "forward", 0.3 * self.step + self._extra("batches") * (rank == in_turn)
            )
            self._work(rank, "forward", self._extra("garbage") * (rank == in_turn), "collecting")
            self._work(rank, "backward", self._extra("core", rank), "starved")
            self._work(rank, "backward", 0.57 * self.step)
            self._work(rank, "save", 5 * self._extra("checkpoint", rank) * (step % 5 == 4))
        self._meet("all_reduce", 0.03 * self.step + self._extra("link"))

    def _step_of_pipeline(self, step):
        """Each rank is a stage, and four microbatches go forward and then back."""
        unit = self.step / (3 * (3 + self.ranks))
        stages = list(range(self.ranks))
        for place, units, order in (("forward", 1, stages), ("backward", 2, stages[::-1])):
            for _ in range(4):
                ready = 0
                for rank in order:
                    self._wait(rank, "recv", ready, rank - 1 if place == "forward" else rank + 1)
                    extra = self._extra("stage", rank) / 4 * (place == "forward")
                    self._work(rank, place, units * unit + extra)
                    ready = self._now(rank)
        self._meet("all_reduce", 0.001)

    def _step_of_gpus(self, step):
        """A host enqueues the step's kernels, and then waits for all GPUs at `item()`."""
        is_late_in_run = self._now(0) > self.step_times[0] + self.seconds / 4
        for _ in range(self.passes):
            for rank in range(self.ranks):
                self._work(rank, "load", 0.05 * self.step + self._extra("loader", rank))
                self._work(rank, "augment", self._extra("line", rank))
            slower = 1.5 * self._extra("gpu") * is_late_in_run
            self.done = (
                max(self.done, *map(self._now, range(self.ranks))) + 0.95 * self.step + slower
            )
            for rank in range(self.ranks):
                self._work(rank, "forward", 0.1 * self.step)
                # Another thread launches these kernels.
                blocked = max(self.done - self.queue * self.step - self._now(rank), 0)
                self._work(rank, "backward", max(0.15 * self.step, blocked), "delegating")
                self.entered[rank].append((self._now(rank), False))
                self._work(rank, "save", 0.4 * self.step * (rank == self.prefetcher))
                self._work(rank, "fetch", 0.2 * self.step)
        for rank in range(self.ranks * ((step + 1) % self.syncs_every == 0)):
            self._wait(rank, "item", self.done)

    def write(self, folder, first=0, world_size=None):
        """It may be one group of a larger job, from rank `first` on."""
        for rank in range(self.ranks):
            host = rank * len(self.clock_errors) // self.ranks
            error, own = self.clock_errors[host], first + rank
            size = world_size or self.ranks
            writer = Writer(folder, own, size, host=f"node{host}", clock_error=error)
            writer.start(version=3, status_file=f"rank{own}.1.status").end(self._now(rank))
            group = WORLD + (size > self.ranks) + first
            lines = self._lines(rank, BEGAN.timestamp() + error, group, first)
            texts = (json.dumps({"id": "1"} | one, separators=(",", ":")) + "\n" for one in lines)
            writer.path.with_suffix(".samples").write_text("".join(texts))
        return folder

    def _lines(self, rank, began, own_group, first):
        yield {"version": 1}
        spans, keys = self.spans[rank], {}
        ends = [end for end, _, _ in spans]
        times = (round((began + time) * 1000) for time in self.step_times)
        marks = [(n % self.epoch, time) for n, time in enumerate(times)]
        del marks[: self.counts == "optimizer_steps"]
        # A rank looks at its groups once a second.
        looks = {
            (int(began + time) + 1, WORLD if is_of_all else own_group)
            for time, is_of_all in self.entered[rank]
        }
        instants = range(int(began / PERIOD) + 1, int((began + ends[-1]) / PERIOD) - 1)
        for part in (instants[at : at + 100] for at in range(0, len(instants), 100)):
            samples = ""
            for instant in part:
                time = (instant + _jitter(instant)) * PERIOD - began
                end, place, state = spans[bisect_right(ends, time)]
                if end - time < 0.005:
                    state = ENDING.get(state, state)
                then = spans[bisect_right(ends, time + 0.005)][1] if self.layout == "gpus" else None
                if (seen := (place, state, then)) not in keys:
                    keys[seen] = len(keys) + 1
                    yield {"key": len(keys), "state": state} | self._definition(*seen, first)
                samples += chr(256 + keys[seen] * (self.random.random() > 0.005))
            line = {"at": part.start, "samples": samples}
            own = [mark for mark in marks if mark[1] // 50 in part]
            if own and self.counts:
                pairs = zip([(0, 0), *own], own, strict=False)
                line[self.counts] = [x for (a, b), (c, d) in pairs for x in (c - a, d - b)]
            if uses := Counter(group for second, group in looks if second * 20 in part):
                line["groups"] = [number for pair in uses.items() for number in pair]
            yield line

    def _definition(self, place, state, then, first):
        if isinstance(place, tuple):
            return _stacks(*PLACES[place[0]]) | {"peer": first + place[1]}
        python, libraries = PLACES[place]
        if place == "backward" and state in ("delegating", "waking"):
            python = [f"{TORCH}/autograd/graph.py:825 _engine_run_backward", *python]
            libraries = [LIBC, LIBTORCH]
        keys = _stacks(python, [] if libraries == [LIBCUDA] and state == "running" else libraries)
        keys |= {"has_gpu": True} if self.layout == "gpus" and keys["native"] else {}
        if self.layout == "gpus" and place in ORDER:
            keys["position"] = [40, 2 * ORDER.index(place)]
            if place in ("forward", "backward", "evaluate"):
                keys["in_model"] = True
            elif then != place and then in ORDER:
                keys["next_position"] = [40, 2 * ORDER.index(then)]
        return keys


@lru_cache(maxsize=4096)
def _jitter(instant):
    return random.Random(instant).random()


def _stacks(places, libraries):
    python = [[file.replace("/job/<", "<"), *rest] for file, *rest in frames(*places)]
    native = [[index, 0x1000] for index in range(len(libraries))]
    return {"python": python, "native": native, "libraries": [{"path": one} for one in libraries]}


def causes(pace):
    return [(one["ranks"], one["kind"], place_of(one)) for one in pace["causes"]]


def pace_of(folder, **settings):
    return report_json(SlowJob(**settings).run().write(folder))["pace"]


def slow_job(seed):
    """A third are healthy."""
    choose = random.Random(seed)
    layout = choose.choice(["data", "data", "data", "pipeline", "gpus", "gpus"])
    fault = choose.choice(LAYOUTS[layout]) if choose.random() > 1 / 3 else None
    ranks = choose.choice([2, 3, 4] if layout == "pipeline" else [2, 3, 4, 8, 16])
    hosts = choose.choice([1, 1, 2])
    # The limits that docs/slow-jobs.md gives for a delay that moves.
    is_hard = fault in ("garbage", "batches", "link") and hosts > 1
    needs_steps = (hosts > 1 and (is_hard or layout != "data")) or fault == "gpu"
    job = SlowJob(
        ranks=ranks,
        layout=layout,
        fault=fault,
        slow_rank=choose.randrange(ranks),
        step=choose.uniform(1.2, 2) if is_hard else choose.choice([0.15, 0.25, 0.6, 1]),
        counts=choose.choice(["steps", "optimizer_steps", "steps" if needs_steps else None]),
        clock_errors=(0, choose.choice([0.001, -0.03, 0.4, 700]))[:hosts],
        prefetcher=choose.choice([None, choose.randrange(ranks)]) if layout == "gpus" else None,
        seed=seed,
    )
    is_unseen = fault in ("garbage", "batches") and (not job.counts or job.step < 0.25)
    job.is_asynchronous = choose.random() < 0.3 and not is_unseen
    return job.run()


@dataclass
class Ensemble:
    """Groups that each train by themselves. All ranks meet after every `period` steps."""

    groups: list
    period: int | None = None
    seconds: float = 60

    def run(self):
        for group in self.groups:
            group.begin()
        self._meet()
        end = self.groups[0]._now(0) + self.seconds
        while min(group._now(0) for group in self.groups) < end:
            for group in self.groups:
                for _ in range(self.period or int(group._now(0) < end)):
                    group.take_step(len(group.step_times) - 1)
            if self.period:
                self._meet()
        self._meet(1)
        return self

    def _meet(self, seconds=0.002):
        last = max(group._now(rank) for group in self.groups for rank in range(group.ranks))
        for group in self.groups:
            for rank in range(group.ranks):
                group.entered[rank].append((group._now(rank), True))
                group._wait(rank, "barrier", last + seconds)
            if self.period or len(group.step_times) == 1:
                group.step_times[-1] = group._now(0)

    def write(self, folder):
        for number, group in enumerate(self.groups):
            group.write(folder, number * group.ranks, len(self.groups) * group.ranks)
        return folder

    @property
    def late_ranks(self):
        """Those that their own groups wait for."""
        return {
            number * group.ranks + rank
            for number, group in enumerate(self.groups)
            for rank in range(group.ranks)
            if group.fault == "batches"
            or (group.fault in ("line", "loader") and rank == group.slow_rank)
        }


def ensemble(seed, period=None):
    """Its groups often have one pace, or a simple ratio, which timing cannot tell apart."""
    choose = random.Random(seed)
    counts = choose.choice(["steps", "optimizer_steps", None])
    ranks, step = choose.choice([2, 2, 4]), choose.choice([0.1, 0.25, 0.6, 1])
    layout = choose.choice(["data", "data", "gpus"])
    clock_errors = choose.choice([(0,), (0,), (0, 0.4 if counts else 0.001)])
    faults = [None, None, "line", "loader"] + ["link", "batches"] * (layout == "data")
    groups = [
        SlowJob(
            ranks=ranks,
            layout=layout,
            step=step * (1 if period else choose.choice([1, 1, 1.1, 1.5, 0.5])),
            fault=choose.choice(faults),
            delay=choose.choice([0.2, 0.5, 1]),
            slow_rank=choose.randrange(ranks),
            counts=counts,
            clock_errors=clock_errors,
            seed=9 * seed + number,
        )
        for number in range(choose.choice([2, 2, 3]))
    ]
    return Ensemble(groups, period).run()
