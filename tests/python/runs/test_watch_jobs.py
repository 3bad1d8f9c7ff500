"""`hybridlog watch` beside real jobs, and the Slurm script of docs/running-a-job.md."""

import json
import re
import socket

import pytest
from harness import ROOT, run

pytestmark = pytest.mark.extended

PAGE = (ROOT / "docs/running-a-job.md").read_text()
SCRIPT = re.search(r'```bash title="job.sbatch"\n(.*?)```', PAGE, re.DOTALL)[1]
STAND_INS = {
    "srun": """
        shift
        for rank in 0 1; do
            SLURM_PROCID=$rank SLURM_LOCALID=$rank SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 \\
                SLURM_STEP_ID=0 "$@" &
        done
        wait -n && wait -n
    """,
    "sbatch": 'echo sbatch "$@" >> calls',
    # The harness gives the script a process group of its own.
    "scancel": 'echo scancel "$@" >> calls; kill 0',
}
HANG = """
import sys, time, hybridlog

def read_shard():
    time.sleep(100)

hybridlog.set_context(step=3)
if hybridlog.get_rank() == 1:
    read_shard()
"""


def submit(folder, train, *arguments):
    for name, text in STAND_INS.items():
        (folder / name).write_text(f"#!/bin/bash\n{text}\n")
        (folder / name).chmod(0o755)
    (folder / "job.sbatch").write_text(SCRIPT)
    (folder / "train.py").write_text(train)
    (folder / "calls").touch()
    env = {"SLURM_JOB_ID": 17, "RUNS": folder, "STALL_SECONDS": 1, "HYBRIDLOG_STALL_SECONDS": 0.3}
    command = ["bash", "-c", 'PATH=$PWD:$PATH exec bash job.sbatch "$@"', "-", *arguments]
    result = run(command, cwd=folder, env=env, status=None, timeout=60)
    return result, (folder / "calls").read_text().splitlines()


def test_the_slurm_script_ends_a_hang_and_excludes_its_host(tmp_path):
    result, calls = submit(tmp_path, HANG, "node7")
    excluded = f"node7,{socket.gethostname().partition('.')[0]}"
    assert calls == [f"sbatch --exclude={excluded} job.sbatch {excluded}", "scancel 17"]
    assert re.match(r"rank 1 .*train.py:5 read_shard", result.stdout)


@pytest.mark.parametrize(("train", "status"), [("", 0), ("raise SystemExit(3)", 3)])
def test_the_slurm_script_leaves_a_job_that_ends_by_itself(tmp_path, train, status):
    result, calls = submit(tmp_path, train)
    assert (result.returncode, calls) == (status, [])
    assert "Attempt 1 of 1" in result.stdout


RESTART = """
import os, sys, time
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    raise ValueError("bad batch")
"""
# It takes longer over the restart than `watch` would wait for another host.
LAUNCHER = """
export RANK=0 WORLD_SIZE=1 LOCAL_RANK=0
TORCHELASTIC_RESTART_COUNT=0 hybridlog run train.py 2>/dev/null
sleep 1.5
TORCHELASTIC_RESTART_COUNT=1 hybridlog run train.py
"""


def test_it_waits_for_a_launcher_that_still_runs(tmp_path):
    (tmp_path / "train.py").write_text(RESTART)
    (tmp_path / "launcher.sh").write_text(LAUNCHER)
    script = "bash launcher.sh & hybridlog watch logs --json --stall-seconds 0.1"
    report = json.loads(run(["bash", "-c", script], cwd=tmp_path, timeout=60).stdout)
    assert (report["attempt"], report["first_failure"]) == (2, None)


def test_a_killed_process_of_this_machine_is_gone_without_a_long_wait(tmp_path):
    (tmp_path / "train.py").write_text("import os\nos.kill(os.getpid(), 9)")
    script = "hybridlog run train.py & hybridlog watch logs --json --stall-seconds 0.5"
    result = run(["bash", "-c", script], cwd=tmp_path, timeout=60, status=1)
    assert json.loads(result.stdout)["first_failure"]["kind"] == "killed"


def test_output_that_cannot_be_written_does_not_change_the_status(tmp_path):
    (tmp_path / "train.py").write_text("import time\ntime.sleep(0.6)")
    script = "hybridlog run train.py & hybridlog watch logs typo --stall-seconds 1 &>/dev/full"
    run(["bash", "-c", script], cwd=tmp_path, timeout=60, status=0)
