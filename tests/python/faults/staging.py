"""Runs a case of the table under torchrun, and judges what `hybridlog report` says of it."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

import harness
from run_files import BEGAN, Writer

from . import editing
from .table import ANYWHERE, UNTOLD

HERE = Path(__file__).parent
STALL_SECONDS = 1


class Outcome(NamedTuple):
    report: dict
    torchruns_rank: int | None  # the "root cause" in its summary

    @property
    def found(self):
        return self.report["first_failure"] or self.report["stall"] or {}

    @property
    def text(self):
        return "\n".join([self.report["summary"], *self.report["caveats"]])


def build_kernels(folder, source=HERE / "kernels.cpp"):
    library = Path(folder) / "kernels.so"
    compiler = os.environ.get("CXX", "c++")
    harness.run([compiler, "-shared", "-fPIC", "-g", "-O1", source, "-o", library])
    return library


def stage(case, folder, kernels=None, *, healthy=False, cheaply=False, patience=300):
    """`cheaply`: the ranks are forked, if the script does not need torchrun. `patience` is the
    seconds that the job may take to get to its fault and to end."""
    fault, *options = case.job.split()
    folder.mkdir(parents=True)
    if kernels:
        shutil.copy(kernels, folder)
    shutil.copy(HERE / case.script, folder)
    environment = {"HYBRIDLOG_STALL_SECONDS": STALL_SECONDS, "OMP_NUM_THREADS": 1}
    launcher = harness.torchrun(case.ranks, f"--max-restarts={int('restart' in options)}")
    if "brief" in options:
        del environment["HYBRIDLOG_STALL_SECONDS"]
    if "spawn" in options:
        launcher = ()
        environment |= {"RANKS": case.ranks, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 1}
    if case.script != "job.py":
        launcher = (HERE / "forked.py", str(case.ranks)) if cheaply else launcher
        launcher = (*launcher, "-m", "hybridlog", "run", "--level=INFO")
    if fault == "early":
        _leave_old_job(folder, case.ranks)
        if not healthy:
            (folder / "job.py").write_text("import a_package_that_is_missing\n")
    guilty = -1 if healthy else case.guilty
    command = [sys.executable, *launcher, case.script, fault, str(guilty), *options]
    asked, deadline = None, time.monotonic() + patience
    with subprocess.Popen(
        command,
        cwd=folder,
        env=harness.environment(**environment),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as job:
        try:
            if case.then and not healthy:
                asked = _interfere(case, folder, job, deadline)
            # A daemon keeps the pipe open, so this waits for it too.
            output = job.communicate(timeout=deadline - time.monotonic())[0]
        except BaseException:
            job.terminate()  # torchrun passes this on; SIGKILL would orphan its ranks
            (folder / "output.txt").write_bytes(job.communicate(timeout=patience)[0])
            raise
    (folder / "output.txt").write_bytes(output)
    if "elsewhere" in options and not healthy:
        editing.as_if_elsewhere(folder / "logs")
    if "hours" in options:
        editing.as_if_hours_after_threads_error(folder / "logs")
    root_cause = re.search(rb"Root Cause.*?rank +: (\d+)", output, re.DOTALL)
    found = asked or report(folder)
    (folder / "report.json").write_text(json.dumps(found, indent=1))
    return Outcome(found, int(root_cause[1]) if root_cause else None)


def report(folder):
    command = [sys.executable, "-m", "hybridlog", "report", "--json", folder / "logs"]
    result = harness.run(command, status=None)
    assert result.returncode in (0, 1), result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    found = json.loads(result.stdout)
    assert result.returncode == (found["first_failure"] is not None)
    return found


def mistakes(case, outcome):
    """What the report got wrong, in words."""
    found, report = outcome.found, outcome.report
    failure = report["first_failure"] or {}
    where = found.get("where")
    restarts = "restart" in case.job.split()
    facts = {
        "rank": (found.get("rank"), None if case.named else case.guilty),
        "kind": (failure.get("kind") or ("stall" if report["stall"] else None), case.kind),
        "place": (where and (Path(where["file"]).name, where["line"]), _marked(case.place)),
        "cause": (failure.get("cause"), case.cause),
        "attempts": (report["attempts"], 1 + restarts),
        "ranks": (sum(rank["end"] != "missing" for rank in report["ranks"]), case.ranks),
    }
    # The ranks of a job that is terminated may happen to be on one line.
    if case.place == ANYWHERE or (case.kind == "terminated" and not case.place):
        del facts["place"]
    if case.suspects:
        facts["suspects"] = (tuple(found.get("suspects", ())), case.suspects)
    if case.kind and not case.named and "steps" in case.job.split() and not case.cause:
        steps = {"daemon": 15}.get(case.place, 13)
        facts["step"] = (report["ranks"][case.guilty]["last_step"], steps)
    wrong = [f"{key} is {got}, not {right}" for key, (got, right) in facts.items() if got != right]
    if case.named == UNTOLD and case.guilty not in found.get("suspects", ()):
        wrong.append("the guilty rank is no suspect")
    if not re.search(case.says.replace("{guilty}", str(case.guilty)), outcome.text):
        wrong.append(f"it does not say {case.says!r}")
    verdict = f"{report['summary']}\n{failure.get('traceback')}"
    if case.never_says and re.search(case.never_says, verdict):
        wrong.append(f"it says {case.never_says!r}")
    return wrong


def as_healthy(case):
    """Equal for the cases whose jobs are the same without their faults."""
    return case.job.replace(" timeout", "").replace(" endless", ""), case.ranks


def mistakes_if_healthy(case, outcome):
    report = outcome.report
    ends = [rank["end"] for rank in report["ranks"]]
    is_right = not outcome.found and report["summary"].endswith("; no failure")
    return [] if is_right and ends == ["finished"] * case.ranks else ["it is no failure"]


def _marked(place):
    if place in (None, ANYWHERE):
        return None
    for source in ("job.py", "misleading.py", "on_gpus.py", "kernels.cpp"):
        for number, line in enumerate((HERE / source).read_text().splitlines(), 1):
            if line.endswith(f" place: {place}"):
                return source, number
    raise AssertionError(f"no line is marked {place}")


def _leave_old_job(folder, ranks):
    shift = (datetime.now(timezone.utc) - BEGAN).total_seconds() - 2 * 3600
    for rank in range(ranks):
        Writer(folder / "logs", rank, ranks, clock_error=shift).start().end(1)


def _interfere(case, folder, job, deadline):
    """Returns the report on the job that still ran, if the case is about that."""
    files = [folder / f"pid{rank}" for rank in range(case.ranks)]
    _wait_until(job, deadline, lambda: all(file.exists() and file.read_text() for file in files))
    began = max(file.stat().st_mtime for file in files)
    if case.then.endswith(" to ranks"):
        _wait_until(job, deadline, lambda: _renewed_statuses(folder, began) == case.ranks)
        for name, file in itertools.product(case.then.split()[:-2], files):
            os.kill(int(file.read_text()), getattr(signal, name))
        return None
    if case.then.startswith("SIG"):
        job.send_signal(getattr(signal, case.then))
        return None
    _wait_until(job, deadline, lambda: _has_stalled(folder, began, case.idle))
    shutil.copytree(folder / "logs", folder / "logs_while_it_hung")
    asked = report(folder) if case.then == "ask" else None
    job.terminate()
    return asked


def _time_of(record):
    return datetime.fromisoformat(record["time"]).timestamp()


def _renewed_statuses(folder, since):
    return sum(
        any(_time_of(record) > since for record in editing.records(path))
        for path in folder.glob("logs/*.status")
    )


def _has_stalled(folder, since, seconds):
    return any(
        record["hybridlog"]["event"] == "stall"
        and record["hybridlog"]["idle"] >= seconds
        and _time_of(record) >= since + seconds - 1
        for path in folder.glob("logs/*.status")
        for record in editing.records(path)
    )


def _wait_until(job, deadline, look):
    while not look():
        assert job.poll() is None, "the job ended too soon"
        assert time.monotonic() < deadline, "the job never got there"
        time.sleep(0.25)
