"""The verdicts on real jobs of three ranks that wrote version 1, which has no stacks."""

from pathlib import Path

import pytest
from run_files import blamed, ends, place, report_json, started

JOBS = Path(__file__).parents[2] / "samples/v1_jobs"


@pytest.mark.parametrize(
    ("job", "blame", "where", "cause"),
    [
        ("stray_barrier", (1, "stalled"), "job.py:67 main", "collective_mismatch"),
        ("uneven_data", (1, "exception"), None, "uneven_work"),
        ("lightning_hang", (1, "stalled"), "pl_hang.py:10 training_step", None),
        ("ctrl_c", (None, "terminated"), "job.py:53 main", "interrupted"),
    ],
)
def test_a_failure_has_its_rank_place_and_cause(job, blame, where, cause):
    report = report_json(JOBS / job)
    failure = report["first_failure"]
    assert (blamed(report), place(failure), failure["cause"]) == (blame, where, cause)


def test_a_stray_barrier_is_told_with_both_lines():
    assert report_json(JOBS / "stray_barrier")["summary"].startswith(
        "rank 1 called barrier in step 13 at job.py:67 main; "
        "ranks 0,2 called all_reduce in step 13 at job.py:68 main"
    )


def test_ctrl_c_interrupted_all():
    report = report_json(JOBS / "ctrl_c")
    assert report["summary"].startswith("ranks 0-2 were interrupted in step 40")


def test_the_first_nan_is_a_remark():
    report = report_json(JOBS / "nan_on_one_rank")
    assert (blamed(report), ends(report)) == (None, ["finished"] * 3)
    assert report["caveats"] == [
        "The first NaN was logged by rank 1 in step 13, as loss. Ranks 0,2 logged one later."
    ]


def test_the_failure_before_a_restart_is_a_remark():
    report = report_json(JOBS / "restarted")
    assert blamed(report) is None
    (remark,) = report["caveats"]
    assert remark.startswith(
        "Attempt 1 failed: rank 1 raised RuntimeError in step 13 at job_restart.py:55 main: shape"
    )


def test_ranks_that_only_exited_may_all_have_timed_out(tmp_path):
    ranks = started(tmp_path, 3)
    ranks[0].end(31, 1)
    ranks[1].signal(31.2)
    assert "another rank is the cause" in report_json(tmp_path)["caveats"][-1]
    ranks[2].end(31.1, 1)
    assert blamed(report_json(tmp_path)) == (None, "exception")
