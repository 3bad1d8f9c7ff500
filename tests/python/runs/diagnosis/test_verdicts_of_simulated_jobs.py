"""The properties of a verdict (simulator/judge.py), over jobs with random shapes and faults.

To look at a seed that fails, run `python -m simulator SEED --out FOLDER` in tests/python.
"""

import harness
import pytest
from simulator.judge import judge, table, untold_share


def assert_no_mistake(outcomes):
    wrong = [str(outcome) for outcome in outcomes if outcome.mistake]
    assert not wrong, "\n".join([f"{len(wrong)} are wrong:", *wrong[:20]])


@pytest.mark.parametrize(
    "seeds",
    [range(220), harness.extended(range(220, 1100)), harness.extended(range(1100, 2000))],
    ids=lambda seeds: f"{seeds[0]}-{seeds[-1]}",
)
def test_no_innocent_rank_is_blamed_and_nine_in_ten_faults_on_a_host_are_found(seeds):
    outcomes = [judge(seed) for seed in seeds]
    assert_no_mistake(outcomes)
    assert untold_share(outcomes) < 0.1, table(outcomes)


@pytest.mark.parametrize(
    ("seed", "fault", "suspects"),
    [
        pytest.param(5214, "hang", {0, 1}, id="leaves a barrier and hangs, within one stall"),
        pytest.param(6217, "wrong_group", {2, 3}, id="a full queue blocks recv"),
        pytest.param(102908, "skipped_send", set(), id="a send has a finished call's number"),
        pytest.param(17371, "wrong_group", {1, 3}, id="a full queue blocks all_gather"),
    ],
)
def test_rare_jobs_with_nccl_and_no_native_frames(seed, fault, suspects):
    outcome = judge(seed)
    assert (outcome.fault.kind, outcome.job.missing_frames) == (fault, 1), "the seed's job changed"
    assert (outcome.mistake, outcome.verdict.suspects) == (None, suspects)


def test_a_gpu_that_faults_on_a_peers_memory_after_the_timeout_did_not_come_late():
    outcome = judge(104978)
    assert outcome.fault.kind == "hung_kernel", "the seed's job changed"
    assert (outcome.verdict.kind, outcome.verdict.rank, outcome.mistake) == ("stalled", None, None)


@pytest.mark.extended
def test_files_of_version_2_blame_no_innocent_rank():
    assert_no_mistake([judge(seed, version=2) for seed in range(220)])


@pytest.mark.parametrize(
    ("seed", "kind", "suspects"),
    [
        pytest.param(232, "stalled", set(), id="no native frames in item()"),
        pytest.param(165, "stalled", set(), id="no native frames in the wait for a send"),
        pytest.param(32246, "stall", set(), id="no native frames, and the rest have left the loop"),
        pytest.param(31866, "stalled", set(), id="a thread logs, so there is no stack"),
        pytest.param(662, "signal", {0, 1}, id="a thread logs until the watchdog aborts"),
        pytest.param(2164, "terminated", {*range(6)}, id="a thread logs until it is cancelled"),
    ],
)
def test_version_2_names_no_rank_that_may_be_waiting(seed, kind, suspects):
    verdict = judge(seed, version=2).verdict
    assert (verdict.kind, verdict.rank, verdict.suspects) == (kind, None, suspects)
