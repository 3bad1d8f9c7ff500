"""A DTensor as a metric, a field and an MLPerf value."""

import json

import pytest
from harness import run_script, torchrun

JOB = """
import json, logging, warnings
import torch, torch.distributed as dist
from torch.distributed.tensor import DeviceMesh, DTensor, Partial, Replicate, Shard
import hybridlog
from hybridlog import mllog

dist.init_process_group("gloo")
rank = dist.get_rank()
both, second = DeviceMesh("cpu", [0, 1]), DeviceMesh("cpu", [1])
partial = DTensor.from_local(torch.tensor(rank + 1.0), both, [Partial()])
values = {
    "whole": partial.redistribute(both, [Replicate()]),
    "row": DTensor.from_local(torch.tensor([5.0], requires_grad=True), both, [Replicate()]),
    "partial": partial,
    "shard": DTensor.from_local(torch.tensor([7.0]), both, [Shard(0)]),
    "elsewhere": DTensor.from_local(torch.ones(2), second, [Replicate()]).sum(),
}
if rank == 0:  # alone, so a collective would fail or hang
    started = dist.group.WORLD._get_sequence_number_for_group()
    metrics = hybridlog.LogAgg()
    with warnings.catch_warnings(record=True) as caught:
        metrics.update(values, count=values["whole"])
    fields = hybridlog.JsonFormatter().format(logging.makeLogRecord({"values": values}))
    for key, value in values.items():
        mllog.mllogger.event(key, value)
    with open("seen.json", "w") as file:
        json.dump({
            "means": metrics.aggregate(),
            "warnings": [str(one.message) for one in caught],
            "fields": json.loads(fields)["values"],
            "collectives": dist.group.WORLD._get_sequence_number_for_group() - started,
        }, file)
dist.barrier()
dist.destroy_process_group()
"""


@pytest.mark.extended
@pytest.mark.torch
def test_a_replicated_dtensor_is_its_number_and_no_other_is_read(tmp_path):
    lines = run_script(tmp_path, JOB, launcher=torchrun(2), timeout=240).stdout.splitlines()
    unread = ("partial", "shard", "elsewhere")
    assert json.loads((tmp_path / "seen.json").read_text()) == {
        "means": {"whole": [3, 3], "row": [5, 5]},
        "warnings": [
            f"LogAgg skips {key!r}, which is a DTensor that is not replicated on this rank. "
            "Pass its full_tensor(), which every rank must call"
            for key in unread
        ],
        "fields": {
            "whole": 3,
            "row": [5],
            "partial": "Tensor(float32, [], cpu)",
            "shard": "Tensor(float32, [2], cpu)",
            "elsewhere": "Tensor(float32, [], cpu)",
        },
        "collectives": 0,
    }
    events = [json.loads(line[len(":::MLLOG ") :]) for line in lines if line.startswith(":::")]
    assert {event["key"]: event["value"] for event in events} == {"whole": 3, "row": [5]}
    errors = [line.split(", ")[3] for line in lines if line.startswith("Failed to encode")]
    assert errors == [repr(key) for key in unread]
