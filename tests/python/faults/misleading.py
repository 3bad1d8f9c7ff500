"""A job whose faults point away from the guilty rank or line. A comment marks the place of each.

`hybridlog run` runs it with the name of a fault, the guilty rank (-1 if none), and its options.
"""

import asyncio
import atexit
import datetime
import functools
import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path

import hybridlog
import torch
import torch.distributed as dist

FAULT, GUILTY, OPTIONS = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
STEPS, BAD_STEP = 16, 13
TIMEOUT = datetime.timedelta(seconds=6)
FOREVER = 600

log = logging.getLogger("train")
groups = {}


def strikes(step):
    return step == BAD_STEP and RANK == GUILTY


def in_background(function, *arguments, daemon=True):
    thread = threading.Thread(target=function, args=arguments, daemon=daemon)
    thread.start()
    return thread


def read_shard(step):
    time.sleep(FOREVER if strikes(step) else 0)  # place: read


# All ranks raise, or the error reads like another rank's doing


def save_and_agree(step):
    shard, error = Path("/dev/full" if strikes(step) else f"shard{RANK}"), None
    try:
        shard.write_bytes(bytes(100_000))  # place: write
    except OSError as caught:
        error = caught
        log.exception("cannot write my shard")
    has_failed = torch.tensor([float(error is not None)])
    dist.all_reduce(has_failed)
    if error:
        time.sleep(0.05)  # it tidies up, and so raises last
        raise error
    if has_failed:
        raise RuntimeError("the save failed on another rank")


def save_with_dcp(step):
    import torch.distributed.checkpoint as dcp

    folder = Path(f"checkpoint{step}")
    if strikes(step):
        folder.mkdir()
        (folder / f"__{RANK}_0.distcp").symlink_to("/dev/full")
    dist.barrier()
    dcp.save({f"weight{RANK}": torch.ones(100_000)}, checkpoint_id=folder)  # place: dcp


def check_mean_loss(step):
    loss = torch.tensor(float("nan") if strikes(step) else 1.0)
    log.info("step %d loss %.3f", step, loss.item())
    dist.all_reduce(loss)
    if not loss.isfinite():
        raise FloatingPointError("the loss is not finite")  # place: finite


def read_setting(step):
    settings = {} if step == BAD_STEP and GUILTY >= 0 else {"rate": 0.1}
    return settings["rate"]  # place: setting


def read_variable(step):
    return ({} if strikes(step) else {"NCCL_TIMEOUT": 1})["NCCL_TIMEOUT"]  # place: variable


def dump(step):
    if strikes(step):
        raise OSError("could not dump debug info")  # place: dump


# Ranks wait for each other


def exchange(step):
    peer, tensor = RANK ^ 1, torch.ones(1000)
    sends_first = (RANK % 2 == 0) != strikes(step)
    for transfer in (dist.send, dist.recv) if sends_first else (dist.recv, dist.send):
        transfer(tensor, peer)


def pass_on(step):
    tensor = torch.ones(4)
    if RANK > 0:
        dist.recv(tensor, RANK - 1)
    if RANK < SIZE - 1 and not strikes(step):
        dist.send(tensor, RANK + 1)


def reduce_in_groups(step):
    if not groups:
        groups["tensor"] = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][RANK // 2]
        groups["data"] = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][RANK % 2]
    if strikes(step):
        dist.all_reduce(torch.ones(4))  # place: group
    dist.all_reduce(torch.ones(4), group=groups["tensor"])
    dist.all_reduce(torch.ones(4), group=groups["data"])


def gather_rows(step):
    rows = torch.ones(7 if strikes(step) else 8, 4)
    dist.all_gather([torch.empty_like(rows) for _ in range(SIZE)], rows)  # place: rows


# The cause is on another thread, or in a coroutine


def report_usage():
    while True:
        log.info("the GPU is busy")
        time.sleep(0.2)


def read_beside_metrics(step):
    if step == 0:
        in_background(report_usage)
    read_shard(step)


def save_asynchronously(step):
    import torch.distributed.checkpoint as dcp

    class Writer(dcp.FileSystemWriter):
        def write_data(self, plan, planner):
            time.sleep(FOREVER if strikes(step) else 0)  # place: writer
            return super().write_data(plan, planner)

    if not groups:
        groups["saving"] = dist.new_group()
    state, writer = {f"weight{RANK}": torch.ones(4)}, Writer(f"checkpoint{step}")
    dcp.async_save(state, storage_writer=writer, process_group=groups["saving"]).result()


def agree_on_plan():
    dist.all_reduce(torch.ones(4))  # place: plan


def save_beside_barrier(step):
    """The saver shares the main thread's group, and on the guilty rank it comes first."""
    if strikes(step):
        saver = in_background(agree_on_plan)
        time.sleep(1)
    dist.barrier()
    (saver if strikes(step) else in_background(agree_on_plan)).join()


def watch_devices():
    time.sleep(FOREVER)  # place: watch


def leave_thread(step):
    if strikes(step):
        in_background(watch_devices, daemon=False)


def leave_exit_function(step):
    if strikes(step):
        atexit.register(watch_devices)


@functools.cache
def tensor_on_a_device():
    """For any device but the CPU, autograd runs backward on a thread of its own."""
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("other")

    class OnDevice(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        def __new__(cls):
            return cls._make_wrapper_subclass(cls, (), device="other:0", dtype=torch.float32)

        @classmethod
        def __torch_dispatch__(cls, *_, **__):
            return cls()

    return OnDevice


class Tiled(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, step):
        context.step = step
        return type(tensor)()

    @staticmethod
    def backward(context, gradient):
        assert threading.current_thread() is not threading.main_thread()
        time.sleep(FOREVER if strikes(context.step) else 0)  # place: backward
        return gradient, None


def run_backward(step):
    make = tensor_on_a_device()
    Tiled.apply(make().requires_grad_(), step).backward(make())


async def fetch_reward(never_comes):
    await asyncio.sleep(FOREVER if never_comes else 0)  # place: reward


def roll_out(step):
    async def fetch_all():
        await asyncio.gather(*(fetch_reward(strikes(step) and each == 2) for each in range(4)))

    asyncio.run(fetch_all())


# What the files show last is not the cause


def die_after_pause(step):
    if step == BAD_STEP - 2:
        time.sleep(3)
    if strikes(step):
        os.kill(os.getpid(), signal.SIGKILL)


def upload():
    raise ConnectionError("cannot upload")


def read_after_failed_upload(step):
    if step == 3 and max(GUILTY, 0) == RANK:
        in_background(upload).join()
    time.sleep(0.1)
    read_shard(step)


def prepare_data(step):
    if step == BAD_STEP and max(GUILTY, 0) == RANK:
        for shard in range(5 * (FOREVER if GUILTY >= 0 else 3)):
            log.info("tokenised shard %d", shard)
            time.sleep(0.2)


def freeze_while_waiting(step):
    if strikes(step):
        threading.Timer(2, os.kill, (os.getpid(), signal.SIGSTOP)).start()
    if step == BAD_STEP and RANK == (GUILTY + 1) % SIZE:
        time.sleep(4)  # a healthy checkpoint


def train_on(step):
    while step == BAD_STEP and GUILTY >= 0:
        dist.all_reduce(torch.ones(4))
        time.sleep(0.05)


def train(in_a_step):
    for step in range(STEPS):
        if step == BAD_STEP - 1 and GUILTY >= 0 and "timeout" in OPTIONS:
            dist.barrier()  # until here, a busy machine may take its time
            for group in (None, *groups.values()):
                dist.distributed_c10d._set_pg_timeout(TIMEOUT, group)
        if "steps" in OPTIONS:
            hybridlog.set_context(step=step)
        if step == BAD_STEP:
            Path(f"pid{RANK}").write_text(str(os.getpid()))
        in_a_step(step)
        if in_a_step is not reduce_in_groups:
            dist.all_reduce(torch.ones(1000))


if "detail" in OPTIONS:
    dist.set_debug_level(dist.DebugLevel.DETAIL)
dist.init_process_group("gloo", os.environ.get("INIT_METHOD"), rank=RANK, world_size=SIZE)
train(globals()[FAULT])
dist.destroy_process_group()
