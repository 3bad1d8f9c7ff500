"""Why a job is slow, from the samples of real processes."""

from pathlib import Path

import pytest
from harness import SOURCES, build_library, run_script, torchrun
from run_files import hybridlog, report_json

THREE_CAUSES = """
import time
import hybridlog, torch, torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()

def load(step):
    time.sleep(0.6 if step < 12 and rank == 1 else 0.01)

def pause(step):
    if 12 <= step < 20 and rank == step % 3:
        time.sleep(0.6)

def save(step):
    if step in (21, 23) and rank == 0:
        time.sleep(5)

for step in range(25):
    hybridlog.set_context(step=step)
    load(step), pause(step), save(step)
    dist.all_reduce(torch.ones(4))
dist.destroy_process_group()
"""


def check_three_causes(folder):
    pace = report_json(folder)["pace"]
    found = [(one["ranks"], one["kind"], *[*one["where"].values()][1:]) for one in pace["causes"]]
    assert sorted(found) == [
        ([0], "code", 17, "save"),
        ([0, 1, 2], "code", 13, "pause"),
        ([1], "code", 9, "load"),
    ]
    return pace


@pytest.mark.torch
@pytest.mark.extended
def test_a_slow_loader_a_pause_that_rotates_and_a_checkpoint_are_three_causes(tmp_path):
    run_script(tmp_path, THREE_CAUSES, launcher=(*torchrun(3), "-m", "hybridlog", "run"))
    check_three_causes(tmp_path / "logs")


def test_the_stored_samples_of_version_1_give_the_same():
    folder = Path(__file__).parents[2] / "samples/samples_v1"
    pace = check_three_causes(folder)
    assert [one["seconds"] for one in pace["causes"]] == pytest.approx([10, 6.5, 4.8], rel=0.1)
    assert pace["seconds_per_step"] == pytest.approx(0.6, rel=0.02)
    assert hybridlog("report", folder).err == ""


PAIRS = """
import time
import torch, torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
pair, _ = dist.new_subgroups(2)
dist.barrier()
for _ in range(60):
    time.sleep(0.1 if rank < 2 else 0.2)
    time.sleep(0.1 if rank == 1 else 0)
    dist.all_reduce(torch.ones(4), group=pair)
    print("a line is progress too")
dist.barrier()
dist.destroy_process_group()
"""


def check_pairs(folder):
    (cause,) = report_json(folder)["pace"]["causes"]
    assert (cause["ranks"], cause["where"]["line"]) == ([1], 11)
    assert "the ranks form 2 groups" in hybridlog("report", folder).err


PIPELINES = """
import time
import torch, torch.distributed as dist

dist.init_process_group("gloo")
rank, x = dist.get_rank(), torch.ones(4)
for _ in range(70):
    if rank % 2:
        dist.recv(x, src=rank - 1)
    time.sleep(0.03 if rank < 2 else 0.1)
    time.sleep(0.07 if rank == 1 else 0)
    if rank % 2 == 0:
        dist.send(x, rank + 1)
dist.destroy_process_group()
"""


@pytest.mark.torch
@pytest.mark.extended
@pytest.mark.parametrize("job", [PAIRS, PIPELINES], ids=["subgroups", "pipelines in one group"])
def test_a_pair_is_not_blamed_for_another_that_has_its_pace_and_no_steps(tmp_path, job):
    run_script(tmp_path, job, launcher=(*torchrun(4), "-m", "hybridlog", "run"))
    check_pairs(tmp_path / "logs")


# The clock stands in for GPUs that meet every 120 ms.
HOSTS = """
import ctypes, time
driver = ctypes.CDLL("./libcuda.so.1")
import torch, torch.distributed as dist

class Model(torch.nn.Module):
    def forward(self):
        time.sleep(0.01)

def finish():
    driver.sleep_until_multiple_of(120)

dist.init_process_group("gloo")
rank, model = dist.get_rank(), Model()
def closure():
    time.sleep(0.045 * (rank == 1))
    model()
    dist.all_reduce(torch.ones(4), async_op=True)
    time.sleep(0.065 * (rank == 2)), finish()
optimizer = torch.optim.SGD([torch.ones(1)])
for _ in range(80):
    optimizer.step(closure)
dist.barrier()
dist.destroy_process_group()
"""


def check_hosts(folder):
    (cause,) = report_json(folder)["pace"]["causes"]
    assert (cause["ranks"], cause["where"]["line"]) == ([1], 16)


@pytest.mark.torch
@pytest.mark.extended
def test_a_host_is_late_if_it_works_before_its_model_and_not_if_after(tmp_path):
    build_library(SOURCES / "driver.cpp", tmp_path / "libcuda.so.1", "-O1")
    run_script(tmp_path, HOSTS, launcher=(*torchrun(3), "-m", "hybridlog", "run"))
    check_hosts(tmp_path / "logs")


def check_passes(folder):
    """Rank 1 took 7 ms more before each of eight passes. A sync came every 150 ms, and no step."""
    assert report_json(folder)["pace"]["causes"] == []
    assert '"next_position":[' in (folder / "rank1.samples").read_text()


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("pairs", check_pairs),
        ("pipelines", check_pairs),
        ("hosts", check_hosts),
        ("passes", check_passes),
    ],
)
def test_the_stored_samples_of_those_jobs_give_the_same(name, check):
    check(Path(__file__).parents[2] / f"samples/samples_v1_{name}")
