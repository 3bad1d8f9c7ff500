"""What each rank of the demo runs. run.py starts it under torchrun."""

import argparse
import logging
import time

import hybridlog
import torch
import torch.distributed as dist
from demo_model import KERNEL_LOGGER, Model, make_optimizer, train_step

STEPS = 5
FIRST_VERBOSE_STEP = 4
FAILING_RANK, FAILING_STEP = 1, 3
SLOW_STEPS = 40
STALL_SECONDS = 3  # The default of a minute suits real steps better.

log = logging.getLogger("train")


def load_shard() -> None:
    time.sleep(0.1)
    if dist.get_rank() == FAILING_RANK:
        time.sleep(0.2)  # The bug behind `--slow`: this rank's shard is not in the cache.


def train_slowly(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    logging.getLogger(KERNEL_LOGGER).setLevel(logging.WARNING)
    for step in range(1, SLOW_STEPS + 1):
        hybridlog.set_context(step=step)
        load_shard()
        loss = train_step(model, optimizer)
        if step % 5 == 0:
            log.info("step %d loss %.4f", step, loss)


def train(model: torch.nn.Module, optimizer: torch.optim.Optimizer, fail: bool, hang: bool) -> None:
    for step in range(1, STEPS + 1):
        hybridlog.set_context(step=step)
        if step == FIRST_VERBOSE_STEP:
            log.info("turning the kernel's DEBUG lines on")
            logging.getLogger(KERNEL_LOGGER).setLevel(logging.DEBUG)
        if (dist.get_rank(), step) == (FAILING_RANK, FAILING_STEP):
            if fail:
                torch.ops.demo.fill_workspace(torch.ones(1024))
            if hang:
                torch.ops.demo.wait_for_tiles(torch.ones(8, 128))
        log.info("step %d loss %.4f", step, train_step(model, optimizer))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", help="the compiled kernels.cpp")
    parser.add_argument("--log-dir")
    parser.add_argument("--fail", action="store_true")
    parser.add_argument("--hang", action="store_true")
    parser.add_argument("--slow", action="store_true")
    options = parser.parse_args()

    if options.log_dir:
        hybridlog.setup(log_dir=options.log_dir, console_ranks="all", stall_seconds=STALL_SECONDS)
    else:
        # Importing hybridlog is enough: native records reach any handler, with their rank.
        line = "rank %(rank)d %(levelname)-5s %(filename)s:%(lineno)d %(message)s"
        logging.basicConfig(level=logging.INFO, format=line)

    torch.ops.load_library(options.kernels)
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(Model())
    optimizer = make_optimizer(model)

    if options.slow:
        train_slowly(model, optimizer)
    else:
        train(model, optimizer, options.fail, options.hang)

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
