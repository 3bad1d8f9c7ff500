"""A part of the table of faults, on real jobs. `./dev verdicts` runs the whole of it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from faults.staging import build_kernels, mistakes, stage
from faults.table import CASES

pytestmark = [pytest.mark.torch, pytest.mark.extended]


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """Starts the jobs of the tests that were chosen. They mostly wait, so two run at a time."""
    folder = tmp_path_factory.mktemp("faults")
    kernels = build_kernels(folder)
    items = [item for item in request.session.items if item.module is request.module]
    with ThreadPoolExecutor(2) as pool:
        yield {
            case: pool.submit(stage, case, folder / str(CASES.index(case)), kernels, cheaply=True)
            for case in (item.callspec.params["case"] for item in items)
        }
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("case", [case for case in CASES if case.quick], ids=lambda case: case.name)
def test_the_report_gives_the_rank_the_place_and_the_cause(outcomes, case):
    outcome = outcomes[case].result()
    assert mistakes(case, outcome) == [], outcome.text
