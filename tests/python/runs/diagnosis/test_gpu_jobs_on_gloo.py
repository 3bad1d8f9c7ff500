"""The jobs of `./dev gpu`, on gloo, so that they still work when a GPU is at hand."""

import pytest
from faults import gpu_table
from faults.staging import mistakes, stage

pytestmark = [pytest.mark.torch, pytest.mark.extended]


@pytest.mark.parametrize(("name", "ranks"), [("backward_hang", 2), ("device_assert", 1)])
def test_a_job_for_gpus_has_its_verdict_on_the_cpu(tmp_path, name, ranks):
    case, folder = gpu_table.cases(ranks, on_gpu=False)[name], tmp_path / name
    outcome = stage(case, folder, cheaply=True)
    wrong = mistakes(case, outcome) + gpu_table.mistakes_in_files(case, folder / "logs")
    assert wrong == [], outcome.text
