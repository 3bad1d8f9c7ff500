"""Runs jobs of the table under torchrun, and leaves their files."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import harness

HERE = Path(__file__).parent
PATIENCE = 600  # seconds, to start and to end

# A network of the job's own, whose loopback carries a step's 2.1 MB of gradients in 0.05 s.
_ON_A_SLOW_LINK = (
    *("unshare", "--map-root-user", "--net", "sh", "-ec"),
    'ip link set lo up; tc qdisc add dev lo root tbf rate 320mbit burst 80k latency 1s; exec "$@"',
    "sh",
)

# Linux shares the cores out among sessions, and each rank has its own.
_SPIN = f"import os\nos.setsid()\nwhile os.getppid() == {os.getpid()}: pass"


def why_no_slow_link():
    if not shutil.which("unshare"):
        return "there is no unshare"
    result = harness.run([*_ON_A_SLOW_LINK, "true"], status=None)
    return f"no slow link can be made: {result.stderr.strip()}" if result.returncode else None


def stage(jobs, out, kernels, seconds):
    """The jobs run side by side, and all start to train at once."""
    with contextlib.ExitStack() as stack:
        running = {
            out / job.name: stack.enter_context(_started(job, out / job.name, kernels, seconds))
            for job in jobs
        }
        deadline = time.monotonic() + PATIENCE
        for folder, process in running.items():
            while not (folder / "ready").exists() and process.poll() is None:
                assert time.monotonic() < deadline, f"the job in {folder} never got to its steps"
                time.sleep(0.25)
        for job in jobs:
            for cores in _cores_of_spinners(job):
                spinner = stack.enter_context(_process([sys.executable, "-c", _SPIN]))
                os.sched_setaffinity(spinner.pid, cores)
        for folder in running:
            (folder / "go").touch()
        for process in running.values():
            process.wait(seconds + PATIENCE)


def _cores_of_spinners(job):
    cores = sorted(os.sched_getaffinity(0))
    if job.delay == "core":
        return [[cores[job.guilty]]]
    return [cores] * (len(cores) + 1) if "busy" in job.options.split() else []


def _started(job, folder, kernels, seconds):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copy(kernels, folder)
    shutil.copy(HERE / "job.py", folder)
    shutil.copy(HERE / "kernels.cpp", folder)
    guilty = -1 if job.guilty is None else job.guilty
    command = [
        *(_ON_A_SLOW_LINK if job.delay == "link" else ()),
        *(sys.executable, *harness.torchrun(job.ranks), "-m", "hybridlog", "run", "job.py"),
        *(job.delay, str(guilty), str(seconds), *job.options.split()),
    ]
    return _process(command, folder / "output.txt", cwd=folder)


@contextlib.contextmanager
def _process(command, output=os.devnull, cwd=None):
    environment = harness.environment(OMP_NUM_THREADS=1)
    with (
        open(output, "wb") as file,
        subprocess.Popen(command, cwd=cwd, env=environment, stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()  # torchrun passes this on; SIGKILL would orphan its ranks
