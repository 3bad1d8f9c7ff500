"""Which processes are one attempt, when clocks are wrong or two jobs share a folder."""

import itertools
import json

import pytest
from run_files import PEER_GONE, Writer, blamed, ends, hybridlog, report_json, started

HOUR = 3600


def pids(folder):
    """Of each attempt's ranks."""
    count = report_json(folder)["attempts"]
    reports = (report_json(folder, "--attempt", number + 1) for number in range(count))
    return [[rank["pid"] for rank in report["ranks"]] for report in reports]


def messages(folder, attempt):
    out = hybridlog("view", folder, "--attempt", attempt, "--json", "--logger", "train").out
    return {json.loads(line)["message"] for line in out.splitlines()}


def launch(folder, number, clock_errors, absent=(), hosts="node", **keys):
    """Takes 15 s, and the next begins 5 s later. Each rank has a host of its own."""
    for rank, error in enumerate(clock_errors):
        if rank not in absent:
            place = {"host": f"{hosts}{rank}", "clock_error": error}
            writer = Writer(folder, rank, len(clock_errors), pid=100 * number + rank, **place)
            writer.start(20 * number, **keys).log(20 * number + 1, f"of {number}", step=1)
            writer.end(20 * number + 15)


@pytest.mark.parametrize("error", [-2 * HOUR, -30, -20, 20, 30, 2 * HOUR])
@pytest.mark.parametrize("wrong", [0, 1])
def test_the_order_of_launches_outranks_a_hosts_clock(tmp_path, wrong, error):
    for number in (1, 2, 3):
        launch(tmp_path, number, [error * (rank == wrong) for rank in range(3)])
    assert pids(tmp_path) == [[100, 101, 102], [200, 201, 202], [300, 301, 302]]
    assert messages(tmp_path, 2) == {"of 2"}


@pytest.mark.parametrize("told_by", ["job", "restart", "clock"])
@pytest.mark.parametrize("missed", [1, 2, 3])
def test_a_host_that_missed_a_launch_joins_the_right_ones(tmp_path, told_by, missed):
    errors = [0, -0.1 if told_by == "clock" else -20]
    for number in (1, 2, 3):
        keys = {"job": {"job": f"job{number}"}, "restart": {"restart": number}, "clock": {}}
        launch(tmp_path, number, errors, absent=[1] * (number == missed), **keys[told_by])
    assert pids(tmp_path) == [[100 * n, None if n == missed else 100 * n + 1] for n in (1, 2, 3)]


def test_a_rerun_on_hosts_whose_clocks_are_behind_is_the_latest(tmp_path):
    launch(tmp_path / "one", 1, [0, 0], hosts="old")
    launch(tmp_path / "one", 2, [-25, -25], hosts="new")
    assert pids(tmp_path / "one") == [[100, 101], [200, 201]]
    launch(tmp_path / "two" / "a", 1, [0, 0], hosts="old", job="j")
    launch(tmp_path / "two" / "b", 2, [-25, -25], hosts="new", job="j", restart=1)
    assert pids(tmp_path / "two") == [[100, 101], [200, 201]]


def test_a_clock_that_is_set_back_between_two_launches(tmp_path):
    for rank in started(tmp_path, 2):
        rank.log(2, "first").end(20)
    ranks = started(tmp_path, 2, seconds=-HOUR, first_pid=200)
    ranks[1].log(5 - HOUR, "second").raises(6 - HOUR, "bad batch")
    ranks[0].signal(7 - HOUR)
    assert pids(tmp_path) == [[100, 101], [200, 201]]
    assert blamed(report_json(tmp_path)) == (1, "exception")
    assert messages(tmp_path, 2) == {"forward", "second"}


@pytest.mark.parametrize("back", [0.5, 20, HOUR, 400 * 24 * HOUR])
@pytest.mark.parametrize("witness", ["lines", "status", "both"])
def test_the_last_step_before_a_kill_is_told_though_the_clock_was_set_back(tmp_path, witness, back):
    for rank in started(tmp_path, 2, seconds=-100, first_pid=50):
        rank.end(-90)
    peer, killed = ranks = [Writer(tmp_path, rank, 2) for rank in range(2)]
    for number, rank in enumerate(ranks):
        rank.start(version=2, status_file=f"rank{number}.1.status")
        for step in range(400):
            rank.log(step / 10, "before", step=step)
        rank.clock_error = -back
    if witness != "status":
        killed.log(40, "after", step=400).log(40.1, "last", step=401)
    if witness != "lines":
        killed.status(402).progress(40.2)
    peer.raises(40.3, PEER_GONE)
    report = report_json(tmp_path)
    assert (blamed(report), report["attempts"]) == ((1, "killed"), 2)
    told = report["ranks"][1]
    assert told["last_step"] == (401 if witness == "lines" else 402)
    assert told["last_line"]["message"] == ("before" if witness == "status" else "last")
    assert messages(tmp_path, 1) == {"forward"}


def test_a_clock_that_was_set_back_leaves_the_order_of_the_ends(tmp_path):
    """The rank that logs more often has seen more of the step."""
    often, seldom = started(tmp_path, 2)
    often.log(100, "on", step=42)
    for rank in (often, seldom):
        rank.clock_error = -HOUR
    often.raises(101, "bad batch")
    seldom.signal(101.1)
    assert blamed(report_json(tmp_path)) == (0, "exception")


def test_a_signal_that_was_outlived_before_the_clock_was_set_back_stays_so(tmp_path):
    (rank,) = started(tmp_path, 1)
    rank.signal(5).log(500, "on", step=42).raises(501 - HOUR, "bad batch")
    assert blamed(report_json(tmp_path)) == (0, "exception")


def test_a_late_line_a_mocked_time_and_a_stale_status_are_no_change_of_the_clock(tmp_path):
    rank = Writer(tmp_path, 0, 1).start(version=2, status_file="rank0.1.status")
    rank.log(1, "in 2001", step=1).log(-25 * 365 * 24 * HOUR, "mocked", step=1)
    rank.log(50, "on", step=3).log(10**9, "mocked", step=3, thread=2)
    rank.status(2).progress(20)
    report = report_json(tmp_path)
    assert report["ranks"][0]["last_step"] == 3
    assert "2026-03-01T09:30:00.000Z to" in hybridlog("report", tmp_path).out
    other = Writer(tmp_path / "late", 0, 1).start().log(50, "last", step=3)
    other.log(45, "late", step=2, thread=2)
    assert report_json(tmp_path / "late")["ranks"][0]["last_line"]["message"] == "last"


def two_jobs(folder, order, names=(None, None)):
    """`order` says whose rank starts next. Each job has a launcher of its own."""
    jobs = {"a": [], "b": []}
    for moment, job in enumerate(order):
        base, rank = {"a": 100, "b": 200}[job], len(jobs[job])
        writer = Writer(folder, rank, 2, pid=base + rank)
        jobs[job].append(writer.start(moment / 10, parent=base - 1, job=names[job == "b"]))
    for job, ranks in jobs.items():
        for rank in ranks:
            rank.log(1, f"of {job}", step=1)
    return jobs["a"], jobs["b"]


@pytest.mark.parametrize(
    ("order", "names"), [*itertools.product(["aabb", "abab", "abba"], [(None, None), "ab", "aa"])]
)
def test_two_jobs_in_one_folder_are_two_attempts_and_neither_ends_the_other(tmp_path, order, names):
    _, second = two_jobs(tmp_path, order, names)
    for rank in second:
        rank.end(5)
    assert pids(tmp_path) == [[100, 101], [200, 201]]
    assert ends(report_json(tmp_path, "--attempt", 1)) == ["unknown", "unknown"]
    assert [messages(tmp_path, number) for number in (1, 2)] == [{"of a"}, {"of b"}]


def test_if_the_first_of_two_jobs_fails_both_are_told(tmp_path):
    first, second = two_jobs(tmp_path, "abab")
    first[1].raises(3, "bad batch")
    first[0].signal(4)
    for rank in second:
        rank.end(9)
    report = report_json(tmp_path)
    assert (blamed(report), report["attempt"]) == ((1, "exception"), 1)
    assert "Attempt 2, another job, ran meanwhile: ranks 0-1 finished" in report["caveats"][-1]


def test_a_workers_crash_goes_with_its_own_job(tmp_path):
    two_jobs(tmp_path, "aabb")
    Writer(tmp_path, 0, 2, pid=500).start(2, role="worker", parent=100).signal(3, "SIGBUS", 0)
    first, second = (hybridlog("report", tmp_path, "--attempt", n).out for n in (1, 2))
    assert ("Worker 500" in first, "Worker 500" in second) == (True, False)


def test_a_rank_that_lingers_into_its_jobs_restart_is_no_other_job(tmp_path):
    old = started(tmp_path, 2)
    old[0].raises(5, "bad batch")
    new = started(tmp_path, 2, seconds=10, first_pid=200, restart=1)
    old[1].log(12, "left over")
    for rank in new:
        rank.end(20)
    assert blamed(report_json(tmp_path)) is None
    assert ends(report_json(tmp_path, "--attempt", 1)) == ["exception", "killed"]
