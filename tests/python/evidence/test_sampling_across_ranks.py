"""A process that learns its rank while it is being sampled."""

import json

import pytest
from run_files import hybridlog

JOIN_GROUP = """
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore
dist.init_process_group("fake", store=FakeStore(), rank=1, world_size=2)
"""
SET_UP_AGAIN = """
os.environ.update(RANK="1", WORLD_SIZE="2")
hybridlog.setup(log_dir=".")
"""


def sampled_functions(path):
    """Each file has to define its own keys, after its version."""
    first, *lines = [json.loads(line) for line in path.read_bytes().splitlines() if line]
    assert first["version"] == 1
    keys, found = {}, set()
    for line in lines:
        assert line["id"] == first["id"]
        if "key" in line:
            keys[line["key"]] = line["python"]
        for code in {ord(one) - 256 for one in line.get("samples", "")} - {0}:
            found.update(function for _, _, function in keys[code][:1])
    return found & {"before", "throughout", "after"}


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(SET_UP_AGAIN, id="setup"),
        pytest.param(JOIN_GROUP, id="group", marks=[pytest.mark.torch, pytest.mark.extended]),
    ],
)
def test_samples_go_to_the_rank_that_the_process_has_at_the_time(script, tmp_path, change):
    script(f"""
def before(): time.sleep(0.6)
def throughout(): time.sleep(0.6)
def after(): time.sleep(0.6)
def two_phases(first): first(), throughout()
hybridlog.setup(log_dir=".")
two_phases(before)
{change}
two_phases(after)
""")
    assert sampled_functions(tmp_path / "rank0.samples") == {"before", "throughout"}
    assert sampled_functions(tmp_path / "rank1.samples") == {"after", "throughout"}
    assert hybridlog("report", tmp_path).err == "hybridlog: rank 0 has no records\n"
