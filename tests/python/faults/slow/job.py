"""A training job that can be slow in many ways. A comment marks the place of each delay.

It is run with the name of a delay, the slow rank, the seconds to train for, and its options. Most
of its work is sleep, so that two cores have room for many ranks.
"""

import collections
import ctypes
import gc
import itertools
import os
import random
import sys
import time
from pathlib import Path

DELAY, GUILTY, SECONDS, OPTIONS = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:]
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
STEP_SECONDS = 0.25
DELAY_SECONDS = STEP_SECONDS / 5
OVERHEAD_SECONDS = 0.02  # about what torch adds to a step
STEPS_A_ROUND = 200 if "tight" in OPTIONS else 20  # after which it saves, and looks at the time
WIDTH, BATCH, LAYERS, MICROBATCHES, WORKERS = 256, 32, 2, 4, 2
ALLOCATIONS_A_COLLECTION = 93_000  # of the oldest generation, with CPython's default thresholds

if "imports" in OPTIONS:
    time.sleep(4 * RANK)  # as from a cold network disk
if "pinned" in OPTIONS:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[RANK]])

import hybridlog  # noqa: E402
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402


def strikes(delay):
    return delay == DELAY and RANK == GUILTY


# The work of a step


def work(seconds):
    if "tight" not in OPTIONS:
        time.sleep(seconds * random.uniform(0.97, 1.03))  # place: work


def compute(seconds):
    """Takes that much of a processor's time."""
    end, x = time.thread_time() + seconds, torch.ones(WIDTH, WIDTH)
    while time.thread_time() < end:
        torch.mm(x, x)  # place: compute


class Layer(torch.nn.Linear):
    seconds = 0.0  # forward and backward together

    def forward(self, x):
        work(Layer.seconds / 3)
        y = super().forward(x).tanh()
        if y.requires_grad:
            y.register_hook(lambda _: work(Layer.seconds * 2 / 3))
        return y


class Shards:
    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        if strikes("loader"):
            # Workers hide whatever they can read during a step.
            slow = WORKERS * (STEP_SECONDS + OVERHEAD_SECONDS + DELAY_SECONDS)
            time.sleep(slow if "workers" in OPTIONS else DELAY_SECONDS)  # place: shard
        return torch.randn(BATCH, WIDTH)


class Litter:
    """Leaves cycles that live long enough to need a full collection, which Python starts itself."""

    def __init__(self):
        self.recent = collections.deque(maxlen=20_000)
        gc.collect()
        began = time.thread_time()
        gc.collect()
        all_pauses = torch.tensor(time.thread_time() - began)
        dist.all_reduce(all_pauses)
        self.a_step = int(ALLOCATIONS_A_COLLECTION * DELAY_SECONDS / all_pauses)
        self.leave(ALLOCATIONS_A_COLLECTION * RANK // RANKS)  # so that the ranks take turns

    def leave(self, count):
        for _ in range(count):
            cycle = []  # place: garbage
            cycle.append(cycle)
            self.recent.append(cycle)


def lose_time(step, litter):
    microseconds = int(DELAY_SECONDS * 1e6)
    if strikes("line"):
        time.sleep(DELAY_SECONDS)  # place: line
    if strikes("computing-op"):
        kernels.compute(microseconds)  # place: computing op
    if strikes("sleeping-op"):
        kernels.wait_for_device(microseconds)
    if strikes("checkpoint") and step % STEPS_A_ROUND == STEPS_A_ROUND // 2:
        time.sleep(STEPS_A_ROUND * DELAY_SECONDS)  # place: checkpoint
    if litter:
        litter.leave(litter.a_step)


def seconds_a_layer(step):
    if "pipeline" in OPTIONS:
        balanced = STEP_SECONDS / (MICROBATCHES + RANKS - 1)
        return (balanced + strikes("stage") * DELAY_SECONDS / MICROBATCHES) / LAYERS
    has_long_batch = DELAY == "batches" and random.Random(step).randrange(RANKS) == RANK
    return (STEP_SECONDS + (has_long_batch - ("pinned" in OPTIONS)) * DELAY_SECONDS) / LAYERS


# How the ranks share it. Each function returns one that gives the model its gradients for a batch.


def plain(model):
    def learn(batch):
        model(batch).square().mean().backward()
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad, group=group)  # place: gradients

    return learn


def asynchronous(model):
    def learn(batch):
        model(batch).square().mean().backward()
        for work in [dist.all_reduce(one.grad, async_op=True) for one in model.parameters()]:
            work.wait()

    return learn


def ddp(model):
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    return lambda batch: wrapped(batch).square().mean().backward()


def fsdp(model):
    from torch.distributed.fsdp import fully_shard

    mesh = dist.device_mesh.init_device_mesh("cpu", (RANKS,))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return lambda batch: model(batch).square().mean().backward()


def pipeline(model):
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

    stage = PipelineStage(model, RANK, RANKS, torch.device("cpu"))
    schedule = ScheduleGPipe(stage, MICROBATCHES, loss_fn=torch.nn.functional.mse_loss)
    return lambda batch: schedule.step(batch) if RANK == 0 else schedule.step(target=batch)


def wait_for_other_jobs():
    """Those that run beside this one, whose start-up would take the cores from its steps."""
    dist.barrier()
    Path("ready").touch()
    while not Path("go").exists():
        time.sleep(0.1)
    dist.barrier()


def train():
    """Returns the mean seconds of a step, without the first."""
    model = torch.nn.Sequential(*(Layer(WIDTH, WIDTH) for _ in range(LAYERS)))
    ways = (plain, asynchronous, ddp, fsdp, pipeline)
    learn = next(way for way in ways if way.__name__ in OPTIONS)(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01) if "optimizer" in OPTIONS else None
    workers = WORKERS * ("workers" in OPTIONS)
    batches = iter(torch.utils.data.DataLoader(Shards(), batch_size=None, num_workers=workers))
    litter = Litter() if DELAY == "garbage" else None
    wait_for_other_jobs()
    for step in itertools.count():
        if "steps" in OPTIONS:
            hybridlog.set_context(step=step)
        batch = next(batches)  # place: next batch
        lose_time(step, litter)
        if "pinned" in OPTIONS:
            compute(DELAY_SECONDS)  # twice as long on half a core
        Layer.seconds = seconds_a_layer(step)
        model.zero_grad()
        learn(batch)
        if optimizer:
            optimizer.step()
        if step == 0:
            began = time.monotonic()
        elif step % STEPS_A_ROUND == 0:
            seconds = torch.tensor(time.monotonic() - began)
            dist.broadcast(seconds, group_src=0, group=group)
            if seconds >= SECONDS:
                return seconds.item() / step


if __name__ == "__main__":
    kernels = ctypes.CDLL("./kernels.so")
    dist.init_process_group("gloo")
    # Pairs that never meet while they train, as the members of an ensemble.
    group = dist.new_subgroups(2)[0] if "pairs" in OPTIONS else None
    if "prepares" in OPTIONS and RANK == 0:
        time.sleep(10)  # as to tokenize the data set
    dist.barrier()
    seconds_per_step = train()
    if RANK == 0:
        Path("seconds_per_step").write_text(str(seconds_per_step))
    dist.destroy_process_group()
