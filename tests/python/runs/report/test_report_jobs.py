"""`view` and `report` on the files of real jobs: torchrun and mp.spawn, with gloo on loopback."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time

import harness
import pytest
from run_files import blamed, ends, hybridlog, report_json

KERNEL = """
#include <hybridlog/hybridlog.h>

extern "C" void run_tiles(volatile int* tile) {
  LOG_INFO("entering tile loop");
  *tile = 1;
}
"""

JOB = """
import ctypes, datetime, logging, os, signal, sys, time
import torch, torch.distributed as dist, torch.multiprocessing as mp
import hybridlog

restart = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
fault, culprit, library = sys.argv[1].split(",")[restart], int(sys.argv[2]), sys.argv[3]
log = logging.getLogger("train")

def train():
    rank = dist.get_rank()
    dist.barrier()  # the ranks may have started further apart than the short timeout
    group = dist.new_group(timeout=datetime.timedelta(seconds=3 if fault == "stall" else 100))
    log.warning("no fused kernel")
    dist.barrier()
    for step in (40, 41, 42):
        hybridlog.set_context(step=step)
        log.info("loss %.2f", 0.31 + rank % 2 / 100)
        if step == 41 and rank == culprit and fault != "none":
            tile = None if fault == "segfault" else ctypes.byref(ctypes.c_int())
            ctypes.CDLL(library).run_tiles(tile)
            hybridlog.flush()
            if fault == "raise":
                raise ValueError("bad batch")
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(100)
        dist.all_reduce(torch.ones(1), group=group)
    dist.barrier()
    dist.destroy_process_group()

def spawned(rank):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    train()

if __name__ == "__main__":
    hybridlog.setup(log_dir="logs")
    if "RANK" in os.environ:
        store, rank, size = next(dist.rendezvous("env://"))
        store = dist.PrefixStore(str(restart), store)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
        train()
    else:
        mp.spawn(spawned, nprocs=2)
"""

IN_THE_KERNEL = 'last line kernels.cpp:5 "entering tile loop"'


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    source = tmp_path_factory.mktemp("kernel") / "kernels.cpp"
    source.write_text(KERNEL)
    return harness.build_library(source, source.with_suffix(".so"))


def run_job(folder, kernel, fault, culprit, launcher, status=1):
    harness.run_script(
        folder, JOB, fault, culprit, kernel, launcher=launcher, status=status, timeout=240
    )
    return report_json(folder / "logs")


@pytest.mark.torch
def test_a_stall_and_then_a_smaller_job_that_is_restarted(tmp_path, kernel):
    logs = tmp_path / "logs"
    stall = run_job(tmp_path, kernel, "stall", 2, harness.torchrun(4))
    assert blamed(stall) == (2, "stalled")
    assert re.fullmatch(
        rf"rank 2 stalled in step 41 at main.py:27 train; {IN_THE_KERNEL}; "
        r"ranks [-,013]+ timed out in all_reduce [\d.]+ s later",
        hybridlog("report", logs).headline,
    )
    assert [rank["last_step"] for rank in stall["ranks"]] == [41] * 4

    lines = hybridlog("view", logs, "--logger", "train").lines
    assert sorted(re.sub(r" train main.py:\d+", "", line) for line in lines) == [
        "[0,2] INFO loss 0.31  step=40",
        "[0,2] INFO loss 0.31  step=41",
        "[0-3] WARNING no fused kernel",
        "[1,3] INFO loss 0.32  step=40",
        "[1,3] INFO loss 0.32  step=41",
    ]

    healthy = run_job(tmp_path, kernel, "raise,none", 1, harness.torchrun(2, "--max-restarts=1"), 0)
    assert (healthy["attempts"], ends(healthy)) == (3, ["finished", "finished"])
    assert healthy["summary"] == "ranks 0-1 finished after step 42; no failure"
    raised = report_json(logs, "--attempt", 2)
    assert (blamed(raised), len(raised["ranks"])) == ((1, "exception"), 2)
    assert raised["summary"].startswith(
        f"rank 1 raised ValueError in step 41 at main.py:24 train: bad batch; "
        f"{IN_THE_KERNEL}; rank 0"
    )
    assert 'raise ValueError("bad batch")' in raised["first_failure"]["traceback"]
    assert report_json(logs, "--attempt", 1) == stall | {"attempts": 3}


@pytest.mark.torch
def test_a_killed_rank_is_named_and_not_its_peer(tmp_path, kernel):
    report = run_job(tmp_path, kernel, "kill", 1, harness.torchrun(2))
    assert blamed(report) == (1, "killed")
    assert report["summary"].startswith(f"rank 1 was killed in step 41; {IN_THE_KERNEL}; rank 0")


@pytest.mark.torch
def test_the_parent_of_spawn_is_no_rank(tmp_path, kernel):
    report = run_job(tmp_path, kernel, "raise", 1, launcher=())
    assert (blamed(report), report["attempts"]) == ((1, "exception"), 1)
    assert "bad batch" in report["summary"]
    assert [rank["last_step"] for rank in report["ranks"]] == [41, 41]


@contextlib.contextmanager
def running(folder, code, *arguments, launcher=()):
    (folder / "main.py").write_text(code)
    command = [sys.executable, *launcher, "main.py", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=harness.environment(), **quiet) as process:
        try:
            yield process
        finally:
            process.terminate()  # torchrun passes this on; SIGKILL would orphan its ranks
            try:
                process.wait(60)
            finally:
                process.kill()


def wait_for_lines(process, folder, text, count, *flags):
    deadline = time.monotonic() + 200
    while hybridlog("view", folder, "--no-collapse", *flags).out.count(text) < count:
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.torch
def test_a_job_that_segfaults_runs_again_and_is_then_ended_from_outside(tmp_path, kernel):
    logs = tmp_path / "logs"
    launcher = harness.torchrun(2, "--max-restarts=1")
    with running(tmp_path, JOB, "segfault,sleep", 1, kernel, launcher=launcher) as job:
        wait_for_lines(job, logs, "step=41", 6, "--grep", "loss|tile loop")
        report = report_json(logs)
        assert report["summary"] == "ranks 0-1 are still running in step 41; no failure so far"
        assert ends(report) == ["running", "running"]
    report = report_json(logs)
    assert report["first_failure"]["kind"] == "terminated"
    assert "terminated from outside in step 41" in report["summary"]
    crash = report_json(logs, "--attempt", 1)
    assert blamed(crash) == (1, "signal")
    assert re.match(
        r"rank 1 crashed with SIGSEGV in step 41 at kernels.so\+0x\w+ run_tiles, "
        f"called from main.py:21 train; {IN_THE_KERNEL}; rank 0",
        crash["summary"],
    )


WAITS = """
import logging, signal, sys, time, hybridlog
signal.signal(signal.SIGTERM, lambda *_: sys.exit(int(sys.argv[1])))
hybridlog.setup(log_dir="logs")
logging.info("waiting")
time.sleep(200)
"""


@pytest.mark.parametrize(
    ("number", "status", "end"),
    [
        (signal.SIGTERM, 0, "finished"),
        (signal.SIGTERM, 143, "terminated"),
        (signal.SIGKILL, 0, "killed"),
    ],
)
def test_a_signal_is_a_failure_unless_the_program_ends_well(tmp_path, number, status, end):
    with running(tmp_path, WAITS, status) as process:
        wait_for_lines(process, tmp_path / "logs", "waiting", 1)
        assert ends(report_json(tmp_path / "logs")) == ["running"]
        process.send_signal(number)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # a zombie is not running
        report = report_json(tmp_path / "logs")
    assert ends(report) == [end]
    assert blamed(report) == (None if end == "finished" else (0, end))


def test_a_second_setup_and_a_late_rank_are_one_attempt_and_a_status_is_a_failure(tmp_path):
    code = """
        import logging, sys, hybridlog
        hybridlog.setup(log_dir="logs")
        hybridlog.set_rank(1, 2)
        logging.info("giving up")
        hybridlog.setup("DEBUG", log_dir="logs")
        sys.exit(3)
    """
    harness.run_script(tmp_path, code, status=3)
    report = report_json(tmp_path / "logs")
    assert (report["attempts"], ends(report)) == (1, ["missing", "exception"])
    assert report["summary"] == 'rank 1 exited with status 3; last line main.py:5 "giving up"'


def test_a_child_that_fails_before_it_has_a_rank_is_not_hidden_by_an_earlier_run(tmp_path):
    code = """
        import multiprocessing, sys, hybridlog

        def work(fails):
            hybridlog.setup(log_dir="logs")
            if fails:
                raise ValueError("bad config")

        if sys.argv[1] == "alone":
            work(False)
        else:
            for fails in (False, True, False):
                child = multiprocessing.get_context("fork").Process(target=work, args=[fails])
                child.start()
                child.join()
    """
    harness.run_script(tmp_path, code, "alone")
    harness.run_script(tmp_path, code, "children")
    report = report_json(tmp_path / "logs")
    assert (blamed(report), report["attempts"]) == ((None, "exception"), 2)
    assert report["summary"].startswith("a child process with no rank raised ValueError")
