"""The rank, local rank and world size under each launcher, and under one inside another."""

import json
import re
import sys

import pytest
from harness import ROOT, require_program, run


def slurm(rank, local_rank, tasks):
    return {"SLURM_PROCID": rank, "SLURM_LOCALID": local_rank, "SLURM_STEP_NUM_TASKS": tasks}


def lightning(node, local_rank, world_size):
    return {"NODE_RANK": node, "LOCAL_RANK": local_rank, "WORLD_SIZE": world_size}


PALS = {"PALS_RANKID": 5, "PALS_LOCAL_RANKID": 1}
HOROVOD = {"HOROVOD_RANK": 5, "HOROVOD_LOCAL_RANK": 1, "HOROVOD_SIZE": 8}
JSRUN = {"JSM_NAMESPACE_RANK": 5, "JSM_NAMESPACE_LOCAL_RANK": 1, "JSM_NAMESPACE_SIZE": 8}
MVAPICH = {"MV2_COMM_WORLD_RANK": 5, "MV2_COMM_WORLD_LOCAL_RANK": 1, "MV2_COMM_WORLD_SIZE": 8}

CASES = {
    "Horovod in a step": ({**slurm(0, 0, 2), **HOROVOD}, (5, 1, 8)),
    "MVAPICH in a step": ({**slurm(0, 0, 1), "PMI_RANK": 0, "PMI_SIZE": 1, **MVAPICH}, (5, 1, 8)),
    "jsrun": ({**JSRUN, "PMIX_RANK": 5}, (5, 1, 8)),
    "PALS": (PALS, (5, 1, 6)),
    "PALS with PMI": ({**PALS, "PMI_RANK": 5, "PMI_SIZE": 8}, (5, 1, 8)),
    "PMIx": ({"PMIX_RANK": 5}, (5, 0, 6)),
    "PMIx whose daemons srun started": ({**slurm(1, 0, 2), "PMIX_RANK": 5}, (5, 0, 6)),
    "srun with PMIx": ({**slurm(5, 1, 8), "PMIX_RANK": 5}, (5, 1, 8)),
    "srun with PMI": ({**slurm(5, 1, 8), "PMI_RANK": 5, "PMI_SIZE": 8}, (5, 1, 8)),
    "JAX": ({"JAX_PROCESS_ID": 2, "JAX_NUM_PROCESSES": 4}, (2, 0, 4)),
    "Lightning in the first pod": ({"RANK": 0, **lightning(0, 3, 4)}, (3, 3, 4)),
    "Lightning in the second pod": ({"RANK": 1, **lightning(1, 1, 8)}, (5, 1, 8)),
    "Lightning in the first task": ({**slurm(0, 0, 3), **lightning(0, 2, 12)}, (2, 2, 12)),
    "Lightning in a middle task": ({**slurm(1, 0, 3), **lightning(1, 2, 12)}, (6, 2, 12)),
    "Lightning's parent in a task": ({**slurm(1, 0, 3), **lightning(1, 0, 12)}, (4, 0, 12)),
    "Lightning under PALS": (
        {"PALS_RANKID": 1, "PALS_LOCAL_RANKID": 0, **lightning(1, 2, 8)},
        (6, 2, 8),
    ),
    # These have Lightning's variables, and are not its children.
    "torchrun whose nodes came in another order": (
        {"RANK": 1, "TORCHELASTIC_RUN_ID": "none", **lightning(1, 1, 8)},
        (1, 1, 8),
    ),
    "a script's exports under srun": ({**slurm(3, 1, 8), **lightning(1, 1, 8)}, (3, 1, 8)),
    "NODE_RANK=$SLURM_PROCID": ({**slurm(5, 1, 8), **lightning(5, 1, 8)}, (5, 1, 8)),
    "a script's exports under PALS": ({**PALS, **lightning(1, 1, 12)}, (5, 1, 6)),
    "LOCAL_RANK to choose a GPU": ({"RANK": 0, **lightning(0, 3, 1)}, (0, 3, 1)),
}

SHOW_PLACE = """
facts = "%(rank)d %(local_rank)d %(world_size)d"
logging.basicConfig(level="INFO", stream=sys.stdout, format=facts)
"""


@pytest.mark.parametrize("case", CASES)
def test_the_first_line_of_either_language_has_the_place(script, case):
    env, place = CASES[case]
    result = script(f"{SHOW_PLACE}probe.info_on_rank({place[0]})\nlogging.info('')", env=env)
    assert result.stdout == "{} {} {}\n".format(*place) * 2


def test_the_page_has_the_cores_table_in_its_order():
    source = (ROOT / "csrc/include/hybridlog/detail/launchers.h").read_text()
    page = (ROOT / "docs/ranks.md").read_text().partition("## Launchers")[2]
    in_core = [re.findall(r'"(\w+)"', row) for row in re.findall(r'^ +\{".*', source, re.M)]
    rows = [row.split("|")[2:5] for row in re.findall(r"^\|.*", page.split("\n#")[0], re.M)]
    on_page = [re.findall(r"`(\w+)`", "".join(cells)) for cells in rows[2:-1]]  # less Lightning
    assert len(in_core) >= 10
    assert on_page == in_core


@pytest.mark.extended
def test_a_real_mpirun_gives_each_rank_its_files(probe_path, tmp_path):
    (tmp_path / "main.py").write_text(
        f"import ctypes, hybridlog\nhybridlog.setup(log_dir='.')\n"
        f"ctypes.CDLL({str(probe_path)!r}).info(b'first')"
    )
    on_this_machine = (
        *("--host", "localhost:3", "--oversubscribe", "--bind-to", "none"),
        *("--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"),
        *("--mca", "btl", "self,vader", "--allow-run-as-root"),
    )
    mpirun = require_program("mpirun.openmpi")
    result = run([mpirun, *on_this_machine, "-n", 3, sys.executable, "main.py"], cwd=tmp_path)
    assert re.findall(r"\[Rank \d\] .*", result.stderr) == ["[Rank 0] first"]
    for rank in range(3):
        lines = map(json.loads, (tmp_path / f"rank{rank}.jsonl").read_text().splitlines())
        (line,) = (line for line in lines if line["message"] == "first")
        assert (line["rank"], line["local_rank"], line["world_size"]) == (rank, rank, 3)


@pytest.mark.extended
@pytest.mark.torch
def test_a_spawned_worker_in_a_process_group_has_its_own_local_rank(script):
    # What the parent's launcher set, what the worker sets, its rank and the group's size.
    cases = [
        (slurm(0, 0, 1), {}, 1, 2),
        (slurm(0, 0, 1), {"RANK": 1, "WORLD_SIZE": 2}, 1, 2),
        (slurm(1, 0, 2), {}, 6, 8),
        ({"RANK": 1, "WORLD_SIZE": 2}, {}, 7, 8),
        ({}, {"RANK": 4, "LOCAL_RANK": 0, "WORLD_SIZE": 8}, 4, 8),
        ({"RANK": 5, "LOCAL_RANK": 1, "WORLD_SIZE": 8}, {}, 5, 8),
    ]
    code = """
import torch.distributed as dist, torch.multiprocessing as mp
from torch.testing._internal.distributed.fake_pg import FakeStore  # needs no other node

def export(variables):
    os.environ.update({name: str(value) for name, value in variables.items()})

def train(index, variables, rank, size):
    export(variables)
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=size)
    probe.info(b"")

for launcher, *arguments in eval(sys.argv[1]):
    export(launcher)
    hybridlog.get_rank()
    mp.start_processes(train, arguments, start_method="fork")
    for name in launcher:
        del os.environ[name]
"""
    places = script(SHOW_PLACE + code, repr(cases)).stdout.splitlines()
    assert places == ["1 1 2", "1 1 2", "6 2 8", "7 3 8", "4 0 8", "5 1 8"]
