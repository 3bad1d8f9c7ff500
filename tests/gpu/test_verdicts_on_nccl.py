"""`hybridlog run` and `report` on a real NCCL group, with a rank for each GPU.

Each job's files stay in $OUT/jobs, or else in build/gpu/jobs, whatever the verdict.
"""

import os
import shutil
from pathlib import Path

import pytest
import torch
from faults import gpu_table
from faults.staging import mistakes, stage
from harness import ROOT

JOBS = Path(os.environ.get("OUT") or ROOT / "build/gpu").resolve() / "jobs"
CASES = gpu_table.cases(torch.cuda.device_count(), on_gpu=True)


@pytest.mark.parametrize("name", CASES)
def test_the_report_gives_the_rank_the_place_and_the_cause(name):
    case, folder = CASES[name], JOBS / name
    shutil.rmtree(folder, ignore_errors=True)
    outcome = stage(case, folder, patience=60)
    wrong = mistakes(case, outcome) + gpu_table.mistakes_in_files(case, folder / "logs")
    assert wrong == [], outcome.text
