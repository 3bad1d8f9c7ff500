"""`view` and `report` on real processes, for what the table of faults does not stage."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import harness
import pytest
from run_files import blamed, ends, hybridlog, report_json

JOB = """
import logging, os, sys, hybridlog
hybridlog.setup(log_dir="logs")
hybridlog.set_context(step=41)
logging.info("loss %.2f", 0.31 + int(os.environ["RANK"]) % 2 / 100)
if sys.argv[1:] == [os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"]]:
    raise ValueError("bad batch")
"""


@pytest.mark.extended
@pytest.mark.torch
def test_a_job_and_then_a_smaller_one_that_is_restarted_are_three_attempts(tmp_path):
    logs = tmp_path / "logs"
    harness.run_script(tmp_path, JOB, launcher=harness.torchrun(3), timeout=240)
    first = report_json(logs, "--attempt", 1)
    assert ends(first) == ["finished"] * 3
    assert sorted(hybridlog("view", logs, "--grep", "loss").lines) == [
        "[0,2] INFO root main.py:5 loss 0.31  step=41",
        "[1] INFO root main.py:5 loss 0.32  step=41",
    ]

    launcher = harness.torchrun(2, "--max-restarts=1")
    harness.run_script(tmp_path, JOB, 1, 0, launcher=launcher, timeout=240)
    healthy = report_json(logs)
    assert healthy["attempts"] == 3
    assert healthy["summary"] == "ranks 0-1 finished after step 41; no failure"
    raised = report_json(logs, "--attempt", 2)
    assert (blamed(raised), len(raised["ranks"])) == ((1, "exception"), 2)
    assert 'raise ValueError("bad batch")' in raised["first_failure"]["traceback"]
    assert report_json(logs, "--attempt", 1) == first | {"attempts": 3}


@contextlib.contextmanager
def running(folder, code, *arguments):
    (folder / "main.py").write_text(code)
    command = [sys.executable, "main.py", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, env=harness.environment(), **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_line(process, folder, text):
    deadline = time.monotonic() + 200
    while text not in hybridlog("view", folder).out:
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.2)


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
        wait_for_line(process, tmp_path / "logs", "waiting")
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
