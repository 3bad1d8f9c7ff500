"""The simulator's programs, run by the model and by real torch, leave the same in their files."""

import itertools
import json
import re
import sys
from pathlib import Path
from random import Random

import harness
import pytest
import simulator
from simulator.cluster import Cluster
from simulator.faults import inject
from simulator.jobs import Job
from simulator.programs import program

pytestmark = [pytest.mark.torch, pytest.mark.extended]

# The fault, its rank, the job, and the seed that chooses among the fault's forms.
CASES = {
    "hang_in_ddp": ("hang", 1, {"data": 3, "gradients": "ddp"}, 0),
    "hang_beside_async_calls": ("hang", 0, {"data": 2, "gradients": "async"}, 0),
    "hang_in_batched_pipeline": ("hang", 1, {"data": 1, "pipeline": 3, "batches_sends": True}, 0),
    "exception_in_a_grid": ("exception", 2, {"data": 2, "pipeline": 2}, 0),
    "wrong_group": ("wrong_group", 3, {"data": 2, "tensor": 2}, 0),
    "both_send": ("swapped_send", 2, {"data": 1, "pipeline": 3}, 0),
    "larger_tensor": ("different_collective", 1, {"data": 3}, 6),
    "out_of_data": ("out_of_data", 0, {"data": 2}, 0),
}
TIMEOUT, STALL_SECONDS = 6, 1.1
GLOOS_ERROR = re.compile(r"Timed out waiting \d+ms|closed by peer|reset by peer|pair closure")


def make(kind, rank, shape, seed):
    """With a host for each rank, no launcher ends the others when one fails."""
    job = Job(**shape, ranks_per_host=1, steps=7, step_seconds=0.01, ending="cancelled")
    job.skews, job.timeout, job.stall_seconds = (0,) * job.size, TIMEOUT, STALL_SECONDS
    programs = [program(job, index) for index in range(job.size)]
    assert inject(kind, job, programs, rank, 5, Random(seed))
    return job, programs


def as_json(job, programs):
    groups = {group for own in job.groups for group in own.values() if group.name != "0"}
    ops = [[op._asdict() | {"group": op.group and op.group.name} for op in own] for own in programs]
    settings = {"timeout": job.timeout, "stall_seconds": job.stall_seconds}
    settings |= {"is_ddp": job.gradients == "ddp", "groups": sorted(groups)}
    return json.dumps(settings | {"programs": ops})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("gloo")
    for name, case in CASES.items():
        job, programs = make(*case)
        Cluster(job, programs).write(root / name / "model")
        (root / name / "job.json").write_text(as_json(job, programs))
    script = Path(simulator.__file__).with_name("real_job.py")
    harness.run([sys.executable, script, *(root / name for name in CASES)])
    return root


def torchs_frames(frames):
    """Down to the program's own."""
    inside = itertools.takewhile(lambda frame: "/torch/" in frame[0], frames)
    return [(file.rpartition("/torch/")[2], function) for file, _, function in inside]


def counts(event, warm_up):
    """The model has no warm-up of DDP."""

    def since(number):
        return number and number - warm_up

    for group in event["groups"]:
        group |= {"entered": since(group["entered"]), "completed": since(group["completed"])}
        group["last"] = [call | {"number": since(call["number"])} for call in group["last"]]
    return event


def last_wait(events, warm_up):
    """The last stall before anything failed, and the counts that came with it."""
    quiet = list(itertools.takewhile(lambda e: e["event"] not in ("exception", "signal"), events))
    stall = [e for e in quiet if e["event"] == "stall" and e["idle"] < TIMEOUT][-1]
    after = quiet[quiet.index(stall) :]
    thread = stall["threads"][0]
    names = (Path(stall["libraries"][index]["path"]).name for index, _ in thread["native"])
    libraries = [name for name, _ in itertools.groupby(name.split(".")[0] for name in names)]
    return {
        "step": stall["step"],
        "python": torchs_frames(thread["python"]),
        "native": libraries[:4] if "libtorch_cpu" in libraries else None,
        "counts": counts(next(e for e in after if e["event"] == "collectives"), warm_up),
    }


def last_words(events, warm_up):
    """Whether a rank times out or is cut off by a peer that does so first is a race."""
    at, event = next((i, e) for i, e in enumerate(events) if e["event"] in ("exception", "signal"))
    if event["event"] == "signal":
        thread = next(thread for thread in event["threads"] if thread["signalled"])
        name = None if thread["main"] else thread["name"]
        return {"step": event["step"], "signal": event["signal"], "thread": name}
    frames = re.findall(r'File "(.*)", line (\d+), in (.*)', event["traceback"])[::-1]
    return {
        "step": event["step"],
        "error": (event["type"], bool(GLOOS_ERROR.search(event["text"]))),
        "python": torchs_frames(frames),
        "counts": counts([e for e in events[:at] if e["event"] == "collectives"][-1], warm_up),
        "status": events[-1].get("status"),
    }


def events_of(path):
    records = [json.loads(line) for line in path.read_text().splitlines()]
    return [
        record["hybridlog"] | {"step": record.get("step"), "traceback": record.get("exception")}
        for record in records
        if "hybridlog" in record
    ]


def seen(runs, name, side, look):
    folder, found = runs / name, []
    for rank in range(len(list(folder.glob("warm_up*")))):
        warm_up = int((folder / f"warm_up{rank}").read_text()) if side == "real" else 0
        found.append(look(events_of(folder / side / f"rank{rank}.jsonl"), warm_up))
    assert len(found) > 1
    return found


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"exception_in_a_grid", "larger_tensor"}))
def test_the_ranks_wait_where_the_model_says_and_with_its_counts(runs, name):
    assert seen(runs, name, "real", last_wait) == seen(runs, name, "model", last_wait)


@pytest.mark.parametrize("name", CASES)
def test_the_ranks_end_as_the_model_says(runs, name):
    assert seen(runs, name, "real", last_words) == seen(runs, name, "model", last_words)
