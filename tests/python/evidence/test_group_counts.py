"""The count of each process group's collectives, which runs beside a healthy job."""

import json

import pytest
from harness import run_script

pytestmark = pytest.mark.torch

JOIN = """
import gc, os, threading, time
import hybridlog, torch, torch.distributed as dist

def join(name):
    dist.init_process_group("gloo", f"file://{os.path.abspath(name)}", rank=0, world_size=1)

def train(seconds, group=None):
    for step in range(round(seconds * 10)):
        hybridlog.set_context(step=step)
        dist.all_reduce(values, group=group)
        time.sleep(0.1)

values = torch.ones(1)
hybridlog.setup(log_dir=".")
"""


def groups_in(path):
    lines = (json.loads(line) for line in path.read_bytes().splitlines() if line)
    return {number for line in lines for number in line.get("groups", [])[::2]}


def test_it_collects_no_garbage_keeps_no_group_and_runs_no_backend_of_the_programs(tmp_path):
    source = """
class Own(dist.ProcessGroup):
    def getBackendName(self):
        threads.add(threading.get_ident())
        return "own"

def backends_threads():
    tasks = (f"/proc/self/task/{one}/comm" for one in os.listdir("/proc/self/task"))
    return sum("gloo" in open(one).read() for one in tasks)

threads = {threading.get_ident()}
join("store")
dist.Backend.register_backend("own", lambda store, rank, size, _: Own(rank, size), devices=["cpu"])
dist.new_group(backend="own")
before = backends_threads()
group = dist.new_group()
train(3, group)

# Any object that a collection would track now starts one.
gc.callbacks.append(lambda *_: threads.add(threading.get_ident()))
gc.set_threshold(1)
train(2.5, group)
time.sleep(1.5)
gc.set_threshold(700)

dist.destroy_process_group(group)
del group
for _ in range(100):
    time.sleep(0.1 * (backends_threads() > before))
print(len(threads), backends_threads() - before)
"""
    assert run_script(tmp_path, JOIN + source).stdout == "1 0\n"
    assert len(groups_in(tmp_path / "rank0.samples")) == 1


@pytest.mark.extended
def test_two_worlds_of_one_job_have_different_groups(tmp_path):
    source = """
hybridlog.set_rank(0, world_size=2)
for name in ("one", "other"):
    join(name)
    train(3)
    dist.destroy_process_group()
"""
    run_script(tmp_path, JOIN + source)
    assert len(groups_in(tmp_path / "rank0.samples")) == 2
