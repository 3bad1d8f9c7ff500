"""Who waits for whom, as the report shows it, on written files of version 3."""

import os

import pytest
from run_files import (
    PEER_GONE,
    TIMEOUT,
    blamed,
    ends,
    hybridlog,
    in_collective,
    place,
    report_json,
    stacks,
    started_with_members,
)

STUCK = ["data.py:31 read_shard", "train.py:6 main"]
SAVING = ["train.py:40 save", "train.py:14 main"]
IN_SYSTEM_CALL = ["/usr/lib/libc.so.6", "/env/lib/libpython3.11.so.1.0"]
JOINING = ["/env/lib/python3.11/threading.py:1119 join", "train.py:24 main"]


def renewed(ranks, seconds=96):
    for rank in ranks:
        rank.status(41).progress(seconds, idle=seconds - 1)


def test_the_report_says_who_waits_for_whom_and_on_which_host(tmp_path):
    ranks = started_with_members(tmp_path, hosts=2, now=96)
    ranks[0].waits("all_reduce", 7, [0, 1], also={(0, 2): 3})
    ranks[1].waits("all_reduce", 4, [1, 3], also={(0, 1): 6})
    ranks[2].waits("recv", 3, [0, 2], peer=0)
    ranks[3].is_stuck(STUCK, {(1, 3): 3})
    renewed(ranks)
    report = report_json(tmp_path)
    assert (report["stall"]["rank"], report["stall"]["host"]) == (3, "node1")
    assert report["waits"] == [
        {"ranks": [1], "in": "all_reduce", "group": [1, 3], "for": [3]},
        {"ranks": [0], "in": "all_reduce", "group": [0, 1], "for": [1]},
        {"ranks": [2], "in": "recv", "group": [0, 2], "for": [0]},
    ]
    first, *lines = hybridlog("report", tmp_path).out.partition("\n\n")[0].splitlines()
    assert first.endswith("; the host of rank 3 is node1")
    assert lines == [
        "    rank 1 waits in all_reduce at train.py:9 main, in the group 1,3, for rank 3",
        "    rank 0 waits in all_reduce at train.py:9 main, in the group 0-1, for rank 1",
        "    rank 2 waits in recv at train.py:9 main, in the group 0,2, for rank 0",
    ]


def test_a_stuck_rank_that_nobody_waits_for_is_no_suspect(tmp_path):
    waiting, stuck, evaluator = started_with_members(tmp_path, 3)
    waiting.waits("all_reduce", 7, [0, 1])
    stuck.is_stuck(STUCK, {(0, 1): 6})
    evaluator.is_stuck(["evaluate.py:5 wait_for_checkpoint"], {})
    assert report_json(tmp_path)["stall"]["suspects"] == [1]


def test_a_send_and_a_receive_that_match_are_no_deadlock(tmp_path):
    sender, receiver = started_with_members(tmp_path, 2)
    sender.waits("send", 3, [0, 1], peer=1)
    receiver.waits("recv", 3, [0, 1], peer=0)
    report = report_json(tmp_path)
    assert (report["stall"]["suspects"], report["stall"]["cause"]) == ([], None)
    assert [wait["for"] for wait in report["waits"]] == [[], []]


@pytest.mark.parametrize("size", [3, 200])
def test_a_ring_in_which_all_send_first_is_a_deadlock_of_all(tmp_path, size):
    for number, rank in enumerate(started_with_members(tmp_path, size)):
        rank.waits("send", 3, range(size), peer=(number + 1) % size)
    stall = report_json(tmp_path)["stall"]
    assert (stall["rank"], stall["cause"], stall["suspects"]) == (None, "deadlock", [*range(size)])
    assert len(hybridlog("report", tmp_path).out.partition("\n\n")[0].splitlines()) <= 8


def test_two_deadlocks_have_the_ranks_of_both_and_none_that_only_waits(tmp_path):
    *pairs, last = started_with_members(tmp_path, 5)
    for number, rank in enumerate(pairs):
        rank.waits("recv", 3, range(5), peer=number ^ 1)
    last.waits("barrier", 4, range(5))
    assert report_json(tmp_path)["stall"]["suspects"] == [0, 1, 2, 3]


@pytest.mark.parametrize("uncounted", [False, True])
def test_without_native_frames_a_rank_that_sends_may_be_waiting(tmp_path, uncounted):
    waiting, other = started_with_members(tmp_path, 2)
    waiting.waits("barrier", 4, [0, 1])
    other.is_stuck(["train.py:30 main"], {(0, 1): 3}, native=(), uncounted=uncounted)
    assert report_json(tmp_path)["stall"]["rank"] == (None if uncounted else 1)


def with_threads(main, **others):
    keys = stacks(main, native=IN_SYSTEM_CALL)
    for name, places in others.items():
        (thread,) = stacks(places)["threads"]
        keys["threads"].append(thread | {"name": name, "main": False, "signalled": False})
    return keys


def test_the_line_is_that_of_the_awaited_thread_and_not_of_one_that_all_ranks_have(tmp_path):
    ranks = started_with_members(tmp_path, 3)
    monitor = ["metrics.py:9 report"]
    for rank in ranks[:2]:
        rank.event(61, "stall", idle=60, **with_threads(in_collective(), monitor=monitor))
    uploading = with_threads(JOINING, monitor=monitor, uploader=["io.py:27 upload"])
    ranks[2].event(61, "stall", idle=60, **uploading)
    report = report_json(tmp_path)
    assert report["summary"].startswith(
        "rank 2 stalled in step 41 at io.py:27 upload, in its thread uploader, "
        "awaited at train.py:24"
    )
    assert [(group["ranks"], group["thread"]) for group in report["stacks"]] == [
        ([2], "uploader"),
        ([0, 1], "MainThread"),
        ([2], "MainThread"),
        ([2], "monitor"),
    ]
    assert "The last stack of rank 2, in uploader," in hybridlog("report", tmp_path).out


def test_a_thread_that_logs_on_neither_ends_a_stall_nor_has_the_last_line(tmp_path):
    waiting, stuck = started_with_members(tmp_path, 2)
    waiting.waits("all_reduce", 7, [0, 1])
    stuck.is_stuck(STUCK, {(0, 1): 6})
    for rank in (waiting, stuck):
        for tenth in range(620, 900):
            rank.log(tenth / 10, "gpu_util=100", thread=2, thread_name="monitor", step=41)
    assert report_json(tmp_path)["summary"].startswith(
        'rank 1 stalled in step 41 at data.py:31 read_shard; last line train.py:7 "forward"'
    )


@pytest.mark.parametrize("went_on", [False, True])
def test_a_killed_rank_is_placed_in_its_pause_unless_its_peers_got_past_that(tmp_path, went_on):
    peer, victim = started_with_members(tmp_path, 2)
    peer.waits("all_reduce", 7, [0, 1])
    victim.is_stuck(SAVING, {(0, 1): 6})
    peer.error(70, "exception", "RuntimeError", PEER_GONE, in_collective())
    peer.counts(70.01, {(0, 1): 9 if went_on else 7}).end(71, 1)
    report = report_json(tmp_path)
    assert blamed(report) == (1, "killed")
    assert place(report["first_failure"]) == (None if went_on else SAVING[0])
    assert ("train.py:40" in hybridlog("report", tmp_path).out) != went_on


@pytest.mark.parametrize("hosts", [1, 2])
def test_a_rank_that_falls_silent_in_a_wait_is_frozen(tmp_path, hosts):
    ranks = started_with_members(tmp_path, 2, hosts=hosts)
    for rank in ranks:
        rank.waits("all_reduce", 7, [0, 1])
    renewed(ranks[1:])
    ranks[0].error(601, "exception", "RuntimeError", TIMEOUT, in_collective()).end(602, 1)
    report = report_json(tmp_path)
    assert (blamed(report), report["first_failure"]["cause"]) == ((1, "stalled"), "frozen")
    assert report["summary"].startswith("rank 1 was frozen in step 41")


def test_a_rank_on_a_host_with_a_slow_clock_is_not_frozen(tmp_path):
    ranks = started_with_members(tmp_path, 2, hosts=2, now=96)
    ranks[1].clock_error -= 55
    for rank in ranks:
        rank.waits("all_reduce", 7, [0, 1])
    renewed(ranks)
    assert report_json(tmp_path)["stall"]["suspects"] == []


@pytest.mark.parametrize(("age", "is_gone"), [(100, False), (140, True)])
def test_ranks_on_another_host_are_gone_once_they_stop_renewing(tmp_path, age, is_gone):
    for rank in started_with_members(tmp_path, 2, now=5 + age):
        rank.status(41).progress(5)
    report = report_json(tmp_path)
    assert ends(report) == ["killed" if is_gone else "unknown"] * 2
    assert blamed(report) == ((None, "killed") if is_gone else None)
    assert ("copy them again" in "".join(report["caveats"])) == is_gone


def test_ranks_that_are_killed_before_their_first_status_are_gone_too(tmp_path):
    for rank in started_with_members(tmp_path, 2, now=300):
        rank.status(41).path.write_text(" " * 100)
    assert blamed(report_json(tmp_path)) == (None, "killed")


def test_a_status_file_that_is_being_rewritten_counts_whatever_its_hosts_clock_says(tmp_path):
    for rank in started_with_members(tmp_path, 2, now=3600):
        rank.status(41).progress(5)
    made = tmp_path.stat().st_mtime - 60
    os.utime(tmp_path, (made, made))
    assert ends(report_json(tmp_path)) == ["unknown"] * 2


@pytest.mark.parametrize("which", ["stacks", "python"])
def test_stacks_that_cannot_be_had_are_remarked_on(tmp_path, which):
    (rank,) = started_with_members(tmp_path, 1)
    rank.signal(5, "SIGSEGV", 0, threads=[], libraries=[], unreadable=which)
    (remark,) = report_json(tmp_path)["caveats"]
    assert ("sandbox" if which == "stacks" else "CPython is too new") in remark


def test_a_waiting_rank_whose_faulthandler_fires_first_is_not_named(tmp_path):
    waiting, stuck = started_with_members(tmp_path, 2)
    waiting.waits("all_reduce", 7, [0, 1]).event(300, "end", status=1, by="faulthandler")
    stuck.is_stuck(STUCK, {(0, 1): 6}).event(300.2, "end", status=1, by="faulthandler")
    report = report_json(tmp_path)
    assert (blamed(report), place(report["first_failure"])) == ((1, "stalled"), STUCK[0])
    assert report["ranks"][1]["detail"].endswith("status 1 on faulthandler's timeout")


@pytest.mark.parametrize(("status", "cause"), [(0, "uneven_work"), (3, None)])
def test_a_rank_whose_exit_the_launcher_cuts_short_had_left_all_the_same(tmp_path, status, cause):
    peer, leaving = started_with_members(tmp_path, 2)
    peer.error(5, "exception", "RuntimeError", PEER_GONE, in_collective()).end(5.1, 1)
    leaving.signal(5.2, exit_status=status, **stacks([], native=IN_SYSTEM_CALL))
    report = report_json(tmp_path)
    assert (blamed(report), report["first_failure"]["cause"]) == ((1, "exception"), cause)
    assert f"exited with status {status}" in report["summary"]


def test_a_trainer_that_logs_on_a_thread_which_the_main_one_joins_has_not_stalled(tmp_path):
    (rank,) = started_with_members(tmp_path, 1)
    rank.event(61, "stall", idle=60, **with_threads(JOINING, trainer=["train.py:8 loop"]))
    assert report_json(tmp_path)["stall"]["rank"] == 0
    rank.log(62, "loss 0.3", thread=2, thread_name="trainer", step=41)
    assert report_json(tmp_path)["stall"] is None


GIVING_UP = {
    "a watchdog's exit": lambda rank: rank.end(300, 1),
    "a watchdog's abort": lambda rank: rank.signal(300, "SIGABRT", 0, **stacks([], signalled="w")),
    "a line and an exit": lambda rank: rank.log(300, "sync failed", step=41).end(300.1, 1),
    "another error": lambda rank: rank.error(300, "exception", "Error", "", ["train.py:11 main"]),
}


@pytest.mark.parametrize("way", GIVING_UP)
def test_a_rank_that_gives_up_its_wait_is_not_named_beside_the_stuck_one(tmp_path, way):
    waiting, stuck = started_with_members(tmp_path, 2)
    GIVING_UP[way](waiting.waits("all_reduce", 7, [0, 1]))
    stuck.is_stuck(STUCK, {(0, 1): 6}).signal(301, **stacks(STUCK))
    assert blamed(report_json(tmp_path)) == (1, "stalled")


@pytest.mark.parametrize("call", ["monitored_barrier", "new_group"])
def test_a_call_that_torch_does_not_count_waits_all_the_same(tmp_path, call):
    waiting, stuck = started_with_members(tmp_path, 2)
    waiting.stall(61, in_collective(call)).counts(61.1, {(0, 1): 6})
    stuck.is_stuck(STUCK, {(0, 1): 6})
    assert report_json(tmp_path)["stall"]["rank"] == 1


def test_a_rank_that_is_done_by_design_is_not_named_for_a_deadlock_of_others(tmp_path):
    *pair, done = started_with_members(tmp_path, 3)
    for number, rank in enumerate(pair):
        call = {"thread": None, "name": "recv", "group": "(0, 1, 2)", "peer": 1 - number}
        rank.log(2, "on", step=50).stall(62, [*in_collective("recv"), "train.py:30 <module>"])
        rank.counts(62.1, {(0, 1, 2): 3}, calls=[call])
    done.stall(61, in_collective("barrier", "train.py:31 <module>"))
    done.counts(61.1, {(0, 1, 2): 4}, unfinished=(0, 1, 2))
    stall = report_json(tmp_path)["stall"]
    assert (stall["cause"], stall["suspects"]) == ("deadlock", [0, 1])


def test_a_rank_that_may_poll_for_the_work_of_another_is_not_named_alone(tmp_path):
    writer, polling, waiting = started_with_members(tmp_path, 3)
    writer.log(60, "wrote a shard", step=41)
    polling.is_stuck(["data.py:12 wait_for_file"], {(0, 1, 2): 6})
    waiting.waits("barrier", 7, range(3))
    stall = report_json(tmp_path)["stall"]
    assert (stall["rank"], stall["suspects"]) == (None, [0, 1])


@pytest.mark.parametrize("peer_has_it", [False, True])
def test_a_queue_is_filled_by_a_thread_that_other_ranks_have_too(tmp_path, peer_has_it):
    waiting, stuck = started_with_members(tmp_path, 2)
    getting = ["/env/lib/python3.11/threading.py:327 wait", "train.py:24 main"]
    others = {"filler": ["data.py:8 fill"]} if peer_has_it else {}
    waiting.event(61, "stall", idle=60, **with_threads(in_collective(), **others))
    stuck.event(61, "stall", idle=60, **with_threads(getting, filler=[STUCK[0], "data.py:7 fill"]))
    assert place(report_json(tmp_path)["stall"]) == (STUCK[0] if peer_has_it else getting[1])
