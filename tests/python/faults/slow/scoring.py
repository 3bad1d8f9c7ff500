"""Runs the slow jobs and the healthy ones, and judges the `pace` that the report gives for each."""

import json
import math
from pathlib import Path

from ..staging import build_kernels, report
from .staging import HERE, stage, why_no_slow_link
from .table import HEALTHY, SLOW

TOLERANCE = 0.15  # of `slowdown`


def chosen(words):
    """The jobs with one of the words in their names, and their twins."""
    jobs = [job for job in SLOW + HEALTHY if any(word in job.name for word in words or [""])]
    return list(dict.fromkeys(one for job in jobs for one in (job, job.twin)))


def run(jobs, out, seconds, side_by_side):
    out.mkdir(parents=True, exist_ok=True)
    kernels = build_kernels(out, HERE / "kernels.cpp")
    if reason := why_no_slow_link():
        print(f"The slow link is skipped, since {reason}")
        jobs = [job for job in jobs if job.delay != "link"]
    light = [job for job in jobs if not job.needs_the_cores]
    # Neighbours in the table are kept apart: four jobs with FSDP would fill a core.
    count = math.ceil(len(light) / side_by_side)
    batches = [light[first::count] for first in range(count)]
    for batch in batches + [[job] for job in jobs if job.needs_the_cores]:
        print("Running", ", ".join(job.name for job in batch), flush=True)
        stage(batch, out, kernels, seconds)


def score(jobs, out):
    """Prints a row for each job that has left files, and returns whether all are right."""
    right = {}
    print(f"\n{'job':40}{'s a step':>9}{'slowdown':>10}{'report':>8}{'waiting':>9}  causes")
    for job in jobs:
        folder = out / job.name
        if not folder.exists():
            print(f"{job.name:40}was not run")
            continue
        seconds, healthy = _measured(folder), _measured(out / job.twin.name)
        if not (seconds and healthy):
            print(f"{job.name:40}MISTAKE: it or its twin did not finish; see output.txt")
            right[job] = False
            continue
        found = report(folder)
        (folder / "report.json").write_text(json.dumps(found, indent=1))
        row = f"{job.name:40}{seconds:9.4f}{seconds / healthy:10.2f}"
        if pace := found.get("pace"):
            causes = "; ".join(map(_described, pace["causes"])) or "none"
            row += f"{pace['slowdown']:8.2f}{pace['waiting']:9.0%}  {causes}"
        wrong = _mistakes(job, pace, seconds / healthy, folder) if pace else ["it has no pace"]
        print(row + "".join(f"\n      MISTAKE: {text}" for text in wrong), flush=True)
        right[job] = not wrong
    slow = [is_right for job, is_right in right.items() if job.kind]
    healthy = [is_right for job, is_right in right.items() if not job.kind]
    print(f"\nRanks, kind, line and slowdown are right in {sum(slow)} of {len(slow)} slow jobs.")
    print(f"There is no cause in {sum(healthy)} of {len(healthy)} healthy jobs.")
    return bool(right) and all(right.values())


def _mistakes(job, pace, slowdown, folder):
    causes = pace["causes"]
    if not job.kind:
        return ["a healthy job has a cause"] if causes else []
    if not causes:
        return ["it has no cause"]
    facts = {
        "ranks": (sorted(causes[0]["ranks"]), job.late_ranks),
        "kind": (causes[0]["kind"], job.kind),
        "place": (_place(causes[0]), _marked(job.place, folder)),
        "number of causes": (len(causes), 1),
    }
    wrong = [f"{key}: {got}, not {right}" for key, (got, right) in facts.items() if got != right]
    if abs(pace["slowdown"] / slowdown - 1) > TOLERANCE:
        wrong.append(f"slowdown: not within {TOLERANCE:.0%} of {slowdown:.2f}")
    return wrong


def _measured(folder):
    path = folder / "seconds_per_step"
    return float(path.read_text()) if path.exists() else None


def _place(cause):
    where = cause["where"]
    return where and f"{Path(where['file']).name}:{where['line']}"


def _described(cause):
    return f"{cause['ranks']} {cause['kind']} at {_place(cause)}, {cause['seconds']:.1f} s"


def _marked(place, folder):
    """In the job's own copies, so that an edit of the sources does not spoil its files."""
    for source in ("job.py", "kernels.cpp"):
        for number, line in enumerate((folder / source).read_text().splitlines(), 1):
            if line.endswith(f" place: {place}"):
                return f"{source}:{number}"
    raise AssertionError(f"no line is marked {place}")
