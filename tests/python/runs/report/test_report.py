"""`hybridlog report` on histories that are hard to stage: races, clocks and lost files."""

import re
import sys

import harness
import pytest
from run_files import (
    PEER_GONE,
    TIMEOUT,
    Writer,
    blamed,
    ends,
    hybridlog,
    in_collective,
    report_json,
    stacks,
    started,
    started_with_members,
)


def stalled_job(folder):
    ranks = started(folder)
    ranks[2].log(2, "entering tile loop", site="kernels.cpp:88", step=41).signal(32.2)
    for rank in (0, 1, 3):
        ranks[rank].raises(32 + rank / 1000, TIMEOUT)


def test_the_manual_shows_what_the_report_prints(tmp_path):
    ranks = started_with_members(tmp_path / "logs")
    reading = ["data.py:31 read_shard", "train.py:6 main"]
    ranks[2].log(2, "opening shard 7", site="data.py:30", step=41)
    ranks[2].stall(62, reading).counts(62.1, {(0, 1, 2, 3): 40}).signal(1801.2, **stacks(reading))
    for rank in (0, 1, 3):
        ranks[rank].waits("all_reduce", 41, range(4))
        ranks[rank].error(1801, "exception", "RuntimeError", TIMEOUT, in_collective())
    manual = (harness.ROOT / "docs" / "reading-a-run.md").read_text()
    (shown,) = re.findall(r"```console\n\$ hybridlog report logs\n(.*?)```", manual, re.DOTALL)
    assert hybridlog("report", tmp_path / "logs").out == shown


def test_the_first_line_names_a_stalled_rank(tmp_path):
    stalled_job(tmp_path)
    assert hybridlog("report", tmp_path).headline == (
        'rank 2 stalled in step 41; last line kernels.cpp:88 "entering tile loop"; '
        "ranks 0-1,3 timed out 30 s later"
    )
    report = report_json(tmp_path)
    assert ends(report) == ["exception", "exception", "stalled", "exception"]
    assert report["ranks"][2]["last_step"] == 41
    assert report["ranks"][2]["last_line"]["message"] == "entering tile loop"


def test_the_status_survives_a_closed_pipe(tmp_path):
    stalled_job(tmp_path)
    script = 'exec 3> >(true); wait $!; "$0" -m hybridlog report "$1" >&3'
    assert harness.run(["bash", "-c", script, sys.executable, tmp_path], status=1).stderr == ""


@pytest.mark.parametrize("evidence", ["step", "line", None])
def test_a_waiting_rank_that_is_ended_before_its_timeout_is_not_blamed(tmp_path, evidence):
    ranks = started(tmp_path)
    for rank in (0, 1, 3):
        if evidence == "step":
            ranks[rank].log(2, "forward", step=42)
        elif evidence == "line":
            ranks[rank].log(2, "reducing", site="train.py:9", step=41)
    ranks[0].raises(32, TIMEOUT)
    ranks[1].raises(32.001, PEER_GONE)
    ranks[2].signal(32.1)
    ranks[3].signal(32.1)
    report = report_json(tmp_path)
    assert blamed(report) == (2 if evidence else None, "stalled")
    if not evidence:
        assert report["first_failure"]["suspects"] == [2, 3]
        assert "the files cannot tell which" in report["summary"]


def test_a_stalled_rank_that_wakes_and_raises_is_still_the_cause(tmp_path):
    ranks = started(tmp_path, 3)
    ranks[0].raises(31, TIMEOUT)
    ranks[1].raises(60, PEER_GONE)
    ranks[2].raises(31.002, PEER_GONE)
    assert blamed(report_json(tmp_path)) == (1, "stalled")


def test_a_stalled_rank_that_answers_sigterm_with_status_0_is_still_the_cause(tmp_path):
    ranks = started(tmp_path, 2)
    ranks[0].raises(31, TIMEOUT)
    ranks[1].signal(31.1).end(31.2)
    assert blamed(report_json(tmp_path)) == (1, "stalled")


def test_when_all_time_out_no_rank_is_blamed(tmp_path):
    for rank in started(tmp_path):
        rank.raises(31, TIMEOUT)
    report = report_json(tmp_path)
    assert blamed(report) == (None, "stalled")
    assert "cannot tell" in report["summary"]


def test_a_logged_nccl_timeout_explains_the_abort(tmp_path):
    ranks = started(tmp_path, 3)
    for rank in ranks[:2]:
        text = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)"
        rank.log(601, text, "ERROR", "torch.cpp", step=41).signal(661, "SIGABRT", 0)
    ranks[2].signal(662)
    assert blamed(report_json(tmp_path)) == (2, "stalled")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("RuntimeError", "DataLoader timed out after 5 seconds"),
        ("ConnectionResetError", "[Errno 104] Connection reset by peer"),
    ],
)
def test_a_ranks_own_timeout_or_connection_is_its_own_fault(tmp_path, kind, text):
    ranks = started(tmp_path, 2)
    ranks[1].raises(5, text, kind)
    ranks[0].signal(5.1)
    assert blamed(report_json(tmp_path)) == (1, "exception")


def test_peers_that_raise_before_the_cause_is_written_are_not_blamed(tmp_path):
    ranks = started(tmp_path, 3)
    ranks[0].raises(5, PEER_GONE)
    ranks[1].raises(5.001, "step failed", "TrainerError", cause=f"RuntimeError: {PEER_GONE}\n")
    ranks[2].raises(5.02, "bad batch", "ValueError")
    result = hybridlog("report", tmp_path)
    assert result.headline.startswith("rank 2 raised ValueError in step 41: bad batch; last line")
    assert "    ValueError: bad batch" in result.out


def test_a_host_with_a_wrong_clock_does_not_shift_the_blame(tmp_path):
    for rank, error in enumerate((0, -20)):
        writer = Writer(tmp_path / f"node{rank}", rank, 2, host=f"node{rank}", clock_error=error)
        writer.start(0).raises(5, "bad batch") if rank == 0 else writer.start(0).signal(5.1)
    report = report_json(tmp_path)
    assert (blamed(report), report["attempts"]) == ((0, "exception"), 1)
    assert "each host's own clock" in report["caveats"][-1]


def test_faults_on_two_hosts_come_with_a_warning_about_the_clocks(tmp_path):
    for rank in range(2):
        Writer(tmp_path, rank, 2, host=f"node{rank}").start().raises(5 - rank / 10, f"error {rank}")
    report = report_json(tmp_path)
    assert blamed(report) == (1, "exception")
    assert "Rank 0 failed 100 ms later by the clock of another host" in report["caveats"][0]


def test_a_rank_with_no_end_on_another_host_is_killed_only_if_its_peers_say_so(tmp_path):
    ranks = started(tmp_path, 3)
    report = report_json(tmp_path)
    assert (blamed(report), ends(report)) == (None, ["unknown"] * 3)
    assert "cannot tell whether they are running or gone" in report["summary"]
    ranks[0].raises(5, PEER_GONE)
    report = report_json(tmp_path)
    assert (blamed(report), report["first_failure"]["suspects"]) == ((None, "killed"), [1, 2])
    ranks[2].signal(5.1)
    assert blamed(report_json(tmp_path)) == (1, "killed")


@pytest.mark.parametrize("symptom", ["raises", "signal"])
def test_no_rank_is_blamed_when_the_cause_may_have_no_file(tmp_path, symptom):
    ranks = started(tmp_path, 3)
    ranks.pop().path.unlink()
    for rank in ranks:
        rank.raises(5, PEER_GONE) if symptom == "raises" else rank.signal(5)
    failure = report_json(tmp_path)["first_failure"]
    assert (failure["rank"], failure["suspects"]) == (None, [2])
    assert re.search("rank 2 has no records.*cannot tell", failure["message"])


def test_a_rank_that_returned_early_is_named(tmp_path):
    ranks = started(tmp_path, 2)
    ranks[1].end(4)
    ranks[0].raises(5, PEER_GONE)
    assert hybridlog("report", tmp_path).headline == (
        "rank 0 lost a peer in step 41; rank 1 had exited with status 0 in step 41"
    )


def test_sigterm_to_one_rank_is_told_from_the_launchers(tmp_path):
    ranks = started(tmp_path, 3)
    ranks[1].signal(5, sender=777)
    ranks[0].raises(5.002, PEER_GONE)
    ranks[2].signal(5.1)
    report = report_json(tmp_path)
    assert blamed(report) == (1, "terminated")
    assert report["summary"].startswith("rank 1 was terminated from outside")
    assert report["caveats"] == ["Process 777 on node0 sent the SIGTERM."]


def test_what_follows_sigterm_is_no_fault_but_a_signal_long_outlived_is_forgotten(tmp_path):
    started(tmp_path / "soon", 1)[0].signal(5).raises(6, "cannot save")
    started(tmp_path / "late", 1)[0].signal(5).log(500, "on").raises(600, "bad batch")
    assert blamed(report_json(tmp_path / "soon")) == (0, "terminated")
    assert blamed(report_json(tmp_path / "late")) == (0, "exception")


def test_a_crash_during_exit_is_a_failure(tmp_path):
    started(tmp_path, 1)[0].end(5).signal(5.1, "SIGSEGV", 0)
    assert blamed(report_json(tmp_path)) == (0, "signal")


def test_workers_are_no_ranks_but_their_crashes_are_shown(tmp_path):
    (rank,) = started(tmp_path, 1)
    Writer(tmp_path, 0, 1, pid=500).start(2, role="worker").signal(3)
    Writer(tmp_path, 0, 1, pid=501).start(2, role="worker").log(3, "jpeg").signal(4, "SIGBUS", 0)
    rank.raises(5, "DataLoader worker (pid 501) is killed by signal: Bus error.")
    report = report_json(tmp_path)
    assert (blamed(report), report["attempts"]) == ((0, "exception"), 1)
    assert report["ranks"][0]["last_line"]["message"] == "forward"
    (caveat,) = report["caveats"]
    assert re.match('Worker 501.*SIGBUS.*"jpeg"', caveat)


def test_a_rerun_with_the_same_pids_is_a_new_attempt(tmp_path):
    started(tmp_path, 2, start_ticks=5)[1].raises(5, "bad batch")
    for rank in started(tmp_path, 2, seconds=100, start_ticks=9000):
        rank.end(105)
    assert blamed(report_json(tmp_path)) is None
    earlier = report_json(tmp_path, "--attempt", 1)
    assert (blamed(earlier), ends(earlier)) == ((1, "exception"), ["killed", "exception"])
    for number in (0, 3):
        refused = hybridlog("report", tmp_path, "--attempt", number)
        assert refused.status == 2
        assert "the files hold 2 attempts, counted from 1" in refused.err


def test_a_rank_that_the_first_attempt_lacked_belongs_to_the_second(tmp_path):
    Writer(tmp_path, 0, 2).start(0).signal(1)
    Writer(tmp_path, 1, 2, pid=201).start(10).end(20)
    Writer(tmp_path, 0, 2, pid=200).start(10.1).end(20)
    assert ends(report_json(tmp_path)) == ["finished", "finished"]
    assert ends(report_json(tmp_path, "--attempt", 1)) == ["terminated", "missing"]


@pytest.mark.parametrize(("clock_error", "restarts"), [(45, (1, 1)), (45, (0, 0)), (0, (1, 0))])
def test_restarts_are_matched_across_hosts(tmp_path, clock_error, restarts):
    for rank, error in enumerate((0, clock_error)):
        place = {"host": f"node{rank}", "clock_error": error}
        Writer(tmp_path, rank, 2, **place).start(0, job="j").raises(5, "bad batch")
        Writer(tmp_path, rank, 2, pid=200, **place).start(10, job="j", restart=restarts[rank]).end(
            20
        )
    report = report_json(tmp_path)
    assert (report["attempts"], ends(report)) == (2, ["finished", "finished"])


def test_a_run_whose_first_part_was_rotated_away(tmp_path):
    ranks = [Writer(tmp_path, rank, 2).log(1, "forward", step=41) for rank in range(2)]
    Writer(tmp_path, 1, 2, pid=500).log(2, "a worker's line")
    ranks[1].signal(5, "SIGSEGV", 0)
    ranks[0].raises(5.01, PEER_GONE)
    report = report_json(tmp_path)
    assert (blamed(report), report["attempts"]) == ((1, "signal"), 1)
