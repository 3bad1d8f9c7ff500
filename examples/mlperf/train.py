"""Trains a classifier of three spirals, and logs the run in MLPerf's format from Python and C++.

This shows the log format. It is no MLPerf benchmark, and its log is no MLPerf result.
"""

import argparse
import ctypes
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path

import torch
from hybridlog import LogAgg, mllog
from hybridlog.mllog import constants

HERE = Path(__file__).resolve().parent
CLASSES = 3
TRAIN_SAMPLES, EVAL_SAMPLES, BATCH_SIZE = 3000, 600, 64
LEARNING_RATE, TARGET_ACCURACY, MAX_EPOCHS, SEED = 0.3, 0.97, 100, 0

mllogger = mllog.get_mllogger()


def build_evaluator(folder: Path) -> ctypes.CDLL:
    def flags(option: str) -> list[str]:
        command = [sys.executable, "-m", "hybridlog", option]
        return shlex.split(subprocess.check_output(command, text=True))

    path = folder / "libevaluate.so"
    compiler = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-O2", *flags("--cflags")]
    subprocess.check_call([*compiler, HERE / "evaluate.cpp", *flags("--libs"), "-o", path])
    library = ctypes.CDLL(str(path))
    pointer, size = ctypes.c_void_p, ctypes.c_int64
    library.evaluate.argtypes = [pointer, pointer, size, size, ctypes.c_int]
    library.evaluate.restype = ctypes.c_double
    return library


def spirals(samples: int) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(CLASSES, (samples,))
    radius = 0.3 + 2 * torch.rand(samples)
    angle = 2 * math.pi * labels / CLASSES + 2 * radius + 0.2 * torch.randn(samples)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), labels


def train_epoch(model: torch.nn.Module, points: torch.Tensor, labels: torch.Tensor) -> float:
    metrics = LogAgg()
    for batch in torch.randperm(len(labels)).split(BATCH_SIZE):
        loss = torch.nn.functional.cross_entropy(model(points[batch]), labels[batch])
        loss.backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= LEARNING_RATE * weight.grad
        model.zero_grad()
        metrics.update({"loss": loss}, count=len(batch))  # the last batch is smaller
    return metrics.aggregate()["loss"][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/mlperf"))
    out = parser.parse_args().out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    mllog.config(filename=out / "spirals.log", root_dir=HERE)

    mllogger.event(constants.SUBMISSION_ORG, "hybridlog example, not an MLPerf submission")
    mllogger.event(constants.SUBMISSION_PLATFORM, "one CPU process")
    mllogger.event(constants.SUBMISSION_DIVISION, constants.OPEN)
    mllogger.event(constants.SUBMISSION_STATUS, constants.RESEARCH)
    mllogger.event(constants.CACHE_CLEAR, False)  # the data is made in memory

    with mllogger.interval(constants.INIT_START, end_key=constants.INIT_STOP):
        evaluator = build_evaluator(out)
        torch.set_num_threads(1)
        torch.manual_seed(SEED)
        model = torch.nn.Sequential(
            torch.nn.Linear(2, 64), torch.nn.ReLU(), torch.nn.Linear(64, CLASSES)
        )
        mllogger.event(constants.SEED, SEED)
        mllogger.event(constants.GLOBAL_BATCH_SIZE, BATCH_SIZE)
        mllogger.event(constants.OPT_NAME, constants.SGD)
        mllogger.event(constants.OPT_BASE_LR, LEARNING_RATE)

    mllogger.start(constants.RUN_START)
    points, labels = spirals(TRAIN_SAMPLES)
    eval_points, eval_labels = spirals(EVAL_SAMPLES)
    mllogger.event(constants.TRAIN_SAMPLES, TRAIN_SAMPLES)
    mllogger.event(constants.EVAL_SAMPLES, EVAL_SAMPLES)
    status = constants.ABORTED
    for epoch in range(1, MAX_EPOCHS + 1):
        when = {constants.EPOCH_NUM: epoch}
        with mllogger.interval(constants.EPOCH_START, metadata=when, end_key=constants.EPOCH_STOP):
            mllogger.event("train_loss", train_epoch(model, points, labels), when)
        with torch.no_grad():
            scores = model(eval_points).contiguous()
        accuracy = evaluator.evaluate(
            scores.data_ptr(), eval_labels.data_ptr(), EVAL_SAMPLES, CLASSES, epoch
        )
        if accuracy >= TARGET_ACCURACY:
            status = constants.SUCCESS
            break
    mllogger.end(constants.RUN_STOP, metadata={constants.STATUS: status})


if __name__ == "__main__":
    main()
