"""The rules on written evidence: the races and the innocent look-alikes that jobs seldom give."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from run_files import (
    BEGAN,
    PEER_GONE,
    TIMEOUT,
    TORCH,
    Writer,
    blamed,
    ends,
    hybridlog,
    in_collective,
    place,
    report_json,
    stacks,
    started,
    traceback,
)
from run_files import started_with_evidence as with_evidence

STUCK = ["data.py:31 read_shard", "train.py:6 main"]
SAVING = ["train.py:40 save", "train.py:14 main"]
BAD_BATCH = ("ValueError", "bad batch", ["data.py:50 decode", "train.py:6 main"])


def fails_in_collective(rank, seconds, text=TIMEOUT, places=None, **keys):
    places = places or in_collective()
    return rank.error(seconds, "exception", "RuntimeError", text, places, **keys).end(
        seconds + 1, 1
    )


def is_terminated(rank, seconds, places, **keys):
    return rank.signal(seconds, **stacks(places, **keys))


def hanging(folder, guilty=1, count=3, now=None):
    ranks = with_evidence(folder, count, now=now)
    for number, rank in enumerate(ranks):
        rank.stall(61, STUCK if number == guilty else in_collective())
        rank.status(41).progress(96, idle=95)
    return ranks


def test_a_job_that_hangs_has_a_stall_and_no_failure(tmp_path):
    hanging(tmp_path, now=96)
    report = report_json(tmp_path)
    assert report["summary"].startswith(
        'rank 1 stalled in step 41 at data.py:31 read_shard; last line train.py:7 "forward"; '
        "ranks 0,2 have waited 95 s in all_reduce"
    )
    where = {"file": "/job/data.py", "line": 31, "function": "read_shard"}
    assert report["first_failure"] is None
    assert report["stall"] == {
        "rank": 1,
        "suspects": [1],
        "seconds": 95,
        "where": where,
        "host": "node0",
        "cause": None,
    }
    assert [group["ranks"] for group in report["stacks"]] == [[1], [0, 2]]
    assert report["stacks"][0]["frames"][0] == where
    assert "cannot see whether ranks 0-2 still run" in "".join(report["caveats"])


@pytest.mark.parametrize("sign", ["step", "record", "collective"])
def test_a_stall_that_is_over_is_forgotten(tmp_path, sign):
    for rank in with_evidence(tmp_path, 2):
        rank.stall(61, SAVING if rank.keys["rank"] else in_collective())
        if sign == "record":
            rank.log(70, "saved", step=41)
        else:
            rank.status(42 if sign == "step" else 41).progress(71, idle=1)
    report = report_json(tmp_path)
    assert (report["stall"], report["stacks"]) == (None, [])


def test_ranks_that_all_evaluate_are_told_of_and_none_is_named(tmp_path):
    for rank in with_evidence(tmp_path, 2):
        rank.stall(61, ["train.py:70 evaluate"])
    report = report_json(tmp_path)
    assert (report["stall"]["rank"], place(report["stall"])) == (None, "train.py:70 evaluate")
    assert "no failure so far" in report["summary"]


def test_the_first_rank_to_notice_a_stall_is_not_taken_for_its_cause(tmp_path):
    first, *others = with_evidence(tmp_path, 3, now=61)
    first.stall(61, ["train.py:12 main"])
    for rank in others:
        rank.status(41).progress(60, idle=59)
    assert report_json(tmp_path)["stall"]["rank"] is None


def test_a_line_from_an_earlier_step_is_not_given_beside_the_place(tmp_path):
    (rank,) = with_evidence(tmp_path, 1)
    rank.status(44).stall(61, STUCK).signal(70, "SIGSEGV", 0, **stacks(STUCK))
    assert report_json(tmp_path)["summary"] == (
        "rank 0 crashed with SIGSEGV in step 44 at data.py:31 read_shard"
    )


def test_native_frames_that_a_later_look_missed_are_kept(tmp_path):
    (rank,) = with_evidence(tmp_path, 1)
    rank.stall(61, STUCK, native=["/job/libops.so"]).stall(121, STUCK, idle=120)
    assert report_json(tmp_path)["stall"]["where"]["file"] == "/job/libops.so"


def test_a_job_that_is_cancelled_as_it_hangs_has_stalled(tmp_path):
    for number, rank in enumerate(hanging(tmp_path, guilty=0)):
        is_terminated(rank, 101, in_collective() if number else STUCK)
    report = report_json(tmp_path)
    assert (blamed(report), report["stall"]) == ((0, "stalled"), None)
    assert report["summary"].endswith("1-2 had waited 100 s in all_reduce when the job got SIGTERM")


def test_a_job_that_is_cancelled_in_an_ordinary_step_has_not(tmp_path):
    for number, rank in enumerate(with_evidence(tmp_path, 3)):
        is_terminated(rank, 2, in_collective() if number else STUCK)
    assert blamed(report_json(tmp_path)) == (None, "terminated")


@pytest.mark.parametrize("killed", [[0, 1, 2], [2]])
def test_a_kill_of_all_ends_a_stall_and_a_kill_of_one_is_the_failure(tmp_path, killed):
    for number, rank in enumerate(hanging(tmp_path)):
        if number not in killed:
            is_terminated(rank, 97, STUCK if number == 1 else in_collective())
    started(tmp_path, 3, seconds=500, first_pid=200)
    report = report_json(tmp_path, "--attempt", 1)
    assert blamed(report) == ((1, "stalled") if len(killed) == 3 else (2, "killed"))
    remark = (
        "Before that, rank 2 had been waiting, and rank 1 had stalled at data.py:31 read_shard."
    )
    assert (remark in report["caveats"]) == (len(killed) == 1)


@pytest.mark.parametrize("is_at_work", [True, False])
def test_a_peer_that_saves_is_told_from_the_stalled_rank_if_it_makes_progress(tmp_path, is_at_work):
    ranks = with_evidence(tmp_path, 3)
    fails_in_collective(ranks[2].stall(61, in_collective()), 601)
    is_terminated(ranks[1].stall(61, STUCK), 603, STUCK)
    ranks[0].log(590, "wrote a shard", step=41) if is_at_work else ranks[0].stall(61, SAVING)
    is_terminated(ranks[0], 603, SAVING)
    report = report_json(tmp_path)
    assert report["first_failure"]["suspects"] == ([1] if is_at_work else [0, 1])
    assert is_at_work or "rank 0 was at train.py:40 save; rank 1 was at data" in report["summary"]


def test_a_rank_that_wakes_too_late_is_shown_where_it_was_stuck(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    fails_in_collective(ranks[1].stall(61, in_collective()), 601)
    fails_in_collective(ranks[0].stall(61, STUCK).progress(601.5), 602, PEER_GONE)
    report = report_json(tmp_path)
    assert (blamed(report), place(report["first_failure"])) == ((0, "stalled"), STUCK[0])


def test_an_error_that_ends_a_long_wait_is_a_timeout_whatever_it_says(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    fails_in_collective(ranks[0].stall(61, in_collective()), 601, "the fabric gave up")
    is_terminated(ranks[1].stall(61, STUCK), 603, STUCK)
    assert blamed(report_json(tmp_path)) == (1, "stalled")


def test_an_error_right_after_a_long_wait_is_the_ranks_own(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    ranks[1].stall(61, in_collective()).error(90, "exception", *BAD_BATCH)
    is_terminated(ranks[0].stall(61, SAVING), 91, in_collective())
    assert blamed(report_json(tmp_path)) == (1, "exception")


def test_an_error_behind_a_finally_shows_while_the_job_hangs(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    ranks[0].stall(61, in_collective())
    ranks[1].stall(61, in_collective("barrier", "train.py:20 main"), handling=[BAD_BATCH])
    report = report_json(tmp_path)
    assert (report["stall"]["rank"], place(report["stall"])) == (1, "data.py:50 decode")
    assert "bad batch; it then called barrier at train.py:20 main" in report["summary"]


@pytest.mark.parametrize("gets_sigterm", [False, True])
def test_its_text_comes_from_the_status_file(tmp_path, gets_sigterm):
    ranks = with_evidence(tmp_path, 2, now=90)
    ranks[0].stall(61, in_collective())
    closing, bare = in_collective("barrier", "train.py:20 main"), ("ValueError", "", BAD_BATCH[2])
    ranks[1].stall(61, closing, handling=[bare]).status(41).stall(61, closing, handling=[BAD_BATCH])
    if gets_sigterm:  # which a handler in Python has, so the process may yet go on
        ranks[0].signal(90, **stacks(in_collective()))
        ranks[1].signal(90, **stacks(closing, handling=[bare]))
    assert "bad batch; it then called barrier" in report_json(tmp_path)["summary"]


def test_an_error_with_no_text_out_of_a_collective_does_not_take_the_blame(tmp_path):
    ranks = with_evidence(tmp_path, 3)
    is_terminated(ranks[0].stall(61, in_collective()), 90, in_collective())
    closing, bare = (
        in_collective("barrier", "train.py:20 main"),
        ("RuntimeError", "", in_collective()),
    )
    is_terminated(ranks[1].stall(61, closing, handling=[bare]), 90, closing, handling=[bare])
    is_terminated(ranks[2].stall(61, in_collective()), 90, in_collective())
    assert blamed(report_json(tmp_path))[0] is None


def test_an_error_counts_from_when_it_was_raised_and_not_from_when_its_hook_was_done(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    ranks[0].error(6, "exception", "OSError", "cannot save", SAVING).end(6, 1)
    ranks[1].error(7, "exception", *BAD_BATCH, delay=2).end(7, 1)
    assert blamed(report_json(tmp_path)) == (1, "exception")


def test_a_bystanders_harmless_except_does_not_take_the_blame(tmp_path):
    ranks = with_evidence(tmp_path, 3)
    missed = traceback("KeyError", "'vocabulary'", ["cache.py:5 get"])
    fetching = in_collective("broadcast", "cache.py:7 get")
    fails_in_collective(ranks[0], 601, places=fetching, during=missed)
    fails_in_collective(ranks[1], 601)
    is_terminated(ranks[2], 603, STUCK)
    assert blamed(report_json(tmp_path)) == (2, "stalled")


def test_a_harmless_error_of_the_only_rank_that_is_left_does_not_take_the_blame(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    ranks[1].end(5)
    fails_in_collective(ranks[0].error(4, "caught", *BAD_BATCH, how="printed"), 6, PEER_GONE)
    failure = report_json(tmp_path)["first_failure"]
    assert (failure["rank"], failure["cause"]) == (1, "uneven_work")


@pytest.mark.parametrize("is_cleaning_up", [True, False])
def test_an_error_that_ends_a_stall_is_its_cause_only_if_it_came_first(tmp_path, is_cleaning_up):
    ranks = with_evidence(tmp_path, 2)
    fails_in_collective(ranks[0], 601)
    ranks[1].stall(61, STUCK, handling=[BAD_BATCH] * is_cleaning_up)
    ranks[1].error(601.5, "exception", *BAD_BATCH)
    assert blamed(report_json(tmp_path)) == (1, "exception" if is_cleaning_up else "stalled")


def test_a_timeout_that_a_rank_got_over_does_not_excuse_its_next_error(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    ranks[0].log(5, f"trying again after {TIMEOUT}", "ERROR").log(20, "going on")
    ranks[0].error(21, "exception", *BAD_BATCH)
    is_terminated(ranks[1], 22, STUCK)
    assert blamed(report_json(tmp_path)) == (0, "exception")


def test_a_rank_that_its_peers_lost_is_a_suspect_if_nothing_says_why(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    fails_in_collective(ranks[0], 5, PEER_GONE)
    is_terminated(ranks[1], 7, SAVING)
    failure = report_json(tmp_path)["first_failure"]
    assert (failure["rank"], failure["suspects"]) == (None, [1])
    assert failure["message"].endswith("what failed first; rank 1 was at train.py:40 save")


def test_a_chain_is_followed_to_its_first_error(tmp_path):
    (rank,) = with_evidence(tmp_path, 1)
    first = traceback("ValueError", "bad batch", ["data.py:50 decode", *["deep.py:1 f"] * 900])
    rank.error(5, "exception", "OSError", "cannot save", SAVING * 400, during=first)
    assert report_json(tmp_path)["summary"].startswith(
        "rank 0 raised ValueError in step 41 at data.py:50 decode: bad batch; "
        "that led to OSError: cannot save"
    )


@pytest.mark.parametrize("how", ["printed", "exit"])
@pytest.mark.parametrize("afterwards", ["a step", "records", "a good end"])
def test_a_caught_error_that_was_outlived_is_a_remark(tmp_path, how, afterwards):
    (rank,) = with_evidence(tmp_path, 1)
    rank.error(5, "caught", *BAD_BATCH, how=how)
    if afterwards == "a good end":
        rank.end(5.1)
    else:
        rank.log(
            *((5.1, "on") if afterwards == "a step" else (100, "on")),
            step=41 + ("step" in afterwards),
        )
    report = report_json(tmp_path)
    assert blamed(report) is None
    assert report["caveats"] == [
        "Rank 0 caught ValueError in step 41 at data.py:50 decode: bad batch"
    ]


def test_ranks_that_print_their_errors_and_exit_later_are_told_apart(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    ranks[1].error(5, "caught", *BAD_BATCH, how="printed").end(9, 1)
    ranks[0].error(5.1, "caught", "RuntimeError", PEER_GONE, in_collective(), how="printed")
    ranks[0].log(7.5, "closing the tracker", step=41).end(8, 1)
    failure = report_json(tmp_path)["first_failure"]
    assert (failure["rank"], place(failure)) == (1, "data.py:50 decode")
    assert failure["traceback"].endswith("ValueError: bad batch")
    assert "\nThe traceback of rank 1:\n    Traceback" in hybridlog("report", tmp_path).out


# None of these libraries is on this machine, so their frames have no names.
ASLEEP = ["/elsewhere/libc.so.6", "/elsewhere/libstdc++.so.6", f"{TORCH}/lib/libtorch_cpu.so"]
IN_BACKWARD = [f"{TORCH}/_tensor.py:623 backward", "train.py:8 main"]


def test_a_wait_in_ddps_backward_shows_without_torchs_symbols(tmp_path):
    for number, rank in enumerate(with_evidence(tmp_path, 3)):
        places = in_collective("barrier") if number == 1 else IN_BACKWARD
        rank.stall(61, places, native=ASLEEP).entered(62, 9)
    report = report_json(tmp_path)
    assert report["stall"]["rank"] == 1
    assert "ranks 0,2 called backward in step 41 at train.py:8 main" in report["summary"]


@pytest.mark.parametrize(
    "places",
    [
        IN_BACKWARD,
        [f"{TORCH}/serialization.py:9 save", *SAVING],
        [f"{TORCH}/jit/_serialization.py:9 load", *SAVING],
    ],
)
def test_a_rank_may_sleep_in_torch_for_its_device_or_its_disk(tmp_path, places):
    waiting, stuck = with_evidence(tmp_path, 2)
    last = [("all_reduce", [4])]  # only gloo records it, so this is no wait for NCCL
    waiting.stall(61, in_collective(), native=ASLEEP).entered(62, 9, last)
    stuck.stall(61, places, native=ASLEEP).entered(62, 8, last)
    assert report_json(tmp_path)["summary"].startswith("rank 1 stalled in step 41 at train.py")


def test_a_rank_that_waits_for_a_store_is_not_the_one_that_loads_a_model(tmp_path):
    at_store, loading, waiting = with_evidence(tmp_path, 3)
    at_store.stall(61, ["train.py:5 main"], native=[ASLEEP[0], ASLEEP[2]]).entered(62, 8)
    places = [f"{TORCH}/jit/_serialization.py:9 load", "train.py:6 main"]
    loading.stall(61, places, native=ASLEEP).entered(62, 8)
    waiting.stall(61, in_collective(), native=ASLEEP).entered(62, 9)
    assert report_json(tmp_path)["stall"]["rank"] == 1


def test_gloos_abort_is_told_by_the_name_of_its_thread(tmp_path):
    for number, rank in enumerate(with_evidence(tmp_path, 3)):
        if number == 0:
            rank.signal(2, "SIGABRT", 0, **stacks(in_collective(), signalled="gloo_tcp_loop"))
        else:
            is_terminated(rank, 3, in_collective(caller=f"train.py:{8 + number} main"))
    failure = report_json(tmp_path)["first_failure"]
    assert (failure["rank"], failure["cause"]) == (2, "collective_mismatch")


def test_the_recorded_collectives_show_a_mismatch_on_one_line(tmp_path):
    for number, rank in enumerate(with_evidence(tmp_path)):
        rank.stall(61, in_collective()).entered(62, 9, [("all_reduce", [8 if number else 7])])
        fails_in_collective(rank, 601)
    report = report_json(tmp_path)
    assert (blamed(report), report["first_failure"]["cause"]) == (
        (0, "stalled"),
        "collective_mismatch",
    )
    assert report["summary"].startswith("rank 0 called all_reduce of [7]")


@pytest.mark.parametrize(("odd", "usual"), [("gather", "gather"), ("recv", "all_reduce")])
def test_ranks_may_wait_on_different_lines_without_a_mismatch(tmp_path, odd, usual):
    for number, rank in enumerate(with_evidence(tmp_path)):
        places = in_collective(usual) if number else in_collective(odd, "train.py:30 main")
        fails_in_collective(rank, 601, places=places)
    report = report_json(tmp_path)
    assert (blamed(report), report["first_failure"]["cause"]) == ((None, "stalled"), None)


@pytest.mark.parametrize(("free", "cause"), [(10**8, "out_of_memory"), (6 * 10**10, None)])
def test_the_status_file_has_the_step_and_the_memory_of_a_killed_rank(tmp_path, free, cause):
    ranks = with_evidence(tmp_path, 2)
    ranks[1].progress(2, memory=2 * 10**9).status(44).progress(302, memory=31 * 10**9, free=free)
    fails_in_collective(ranks[0], 303, PEER_GONE)
    report = report_json(tmp_path)
    assert (blamed(report), report["first_failure"]["cause"]) == ((1, "killed"), cause)
    assert report["summary"].startswith("rank 1 was killed in step 44; last line")
    assert "had grown from 2.0 GB to 31.0 GB in 5 min" in report["summary"]


def test_a_crash_that_only_the_status_file_has_is_the_cause(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    ranks[1].status(41).signal(5, "SIGSEGV", 0, **stacks(STUCK))
    fails_in_collective(ranks[0], 6, PEER_GONE)
    report = report_json(tmp_path)
    assert (blamed(report), place(report["first_failure"])) == ((1, "signal"), STUCK[0])


def test_a_status_file_that_is_torn_or_anothers_is_passed_over(tmp_path):
    logs = tmp_path / "logs"
    Writer(logs, 0, 3).start(version=2, status="../rank0.1.status").log(1, "forward", step=41)
    Writer(tmp_path, 0, 3).status(50).progress(5)
    torn = Writer(logs, 1, 3).start(version=2, status_file="rank1.1.status").status(42).progress(5)
    torn.path.write_text(torn.path.read_text() + '"idle":3}}\n{"time":"2026')
    Writer(logs, 2, 3).start(version=2, status_file="rank2.1.status")
    os.mkfifo(logs / "rank2.1.status")
    assert [rank["last_step"] for rank in report_json(logs)["ranks"]] == [41, 42, None]
    assert hybridlog("report", logs).err == ""


def test_a_signal_that_only_asked_for_a_checkpoint_hides_no_later_fault(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    for rank in ranks:
        rank.signal(5, "SIGUSR1", 777)
    ranks[1].error(20, "exception", *BAD_BATCH)
    ranks[0].signal(21)
    report = report_json(tmp_path)
    assert blamed(report) == (1, "exception")
    assert report["caveats"] == ["Ranks 0-1 got SIGUSR1 in step 41, and handled it."]


def test_a_worker_that_sigterm_ended_does_not_single_its_rank_out(tmp_path):
    ranks = started(tmp_path, 2)
    ranks[0].raises(5, "DataLoader worker (pid 500) is killed by signal: Terminated. ")
    ranks[1].raises(5.1, PEER_GONE)
    assert blamed(report_json(tmp_path)) == (None, "terminated")


def test_a_ranks_subprocess_begins_no_attempt_in_version_1(tmp_path):
    ranks = started(tmp_path, 2)
    Writer(tmp_path, 0, 2, pid=500).start(2, parent=100).end(3)
    ranks[1].raises(5, "bad batch")
    ranks[0].signal(5.1)
    report = report_json(tmp_path)
    assert (blamed(report), report["attempts"]) == ((1, "exception"), 1)


@pytest.mark.parametrize("first_child", [0, 1])
def test_a_parent_is_a_rank_unless_a_child_takes_its_place(tmp_path, first_child):
    """`mp.spawn` in a scheduler's one task starts all ranks; Lightning starts all but the first."""
    parent = Writer(tmp_path, 0, 1, pid=50).start(version=2)
    for rank in range(first_child, 3):
        Writer(tmp_path, rank, 3).start(2, version=2, parent=50, ancestors=[[50, 50]]).end(9)
    parent.end(10)
    report = report_json(tmp_path)
    assert (report["attempts"], ends(report)) == (1, ["finished"] * 3)
    assert report["ranks"][0]["pid"] == (50 if first_child else 100)


def test_the_first_line_says_how_old_the_files_are(tmp_path):
    started(tmp_path / "well", 1)[0].end(5)
    failed = started(tmp_path / "failed", 1)[0].raises(5, "bad batch")
    os.utime(failed.path, (BEGAN.timestamp(),) * 2)
    for folder in ("well", "failed"):
        assert hybridlog("report", tmp_path / folder).headline.endswith(" days old")
    assert "old" not in hybridlog("report", tmp_path / "well", "--attempt", 1).headline


def test_a_nan_in_a_message_is_found_and_a_banana_is_not(tmp_path):
    ranks = started(tmp_path, 2)
    ranks[0].log(2, "loss banana", step=42).log(4, "loss nan", step=44).end(5)
    ranks[1].log(3, "step 43: train_loss=nan", step=43).end(5)
    assert "by rank 1 in step 43, as train_loss" in report_json(tmp_path)["caveats"][0]


def test_a_large_jobs_table_has_a_row_for_each_way_to_end(tmp_path):
    for number, rank in enumerate(with_evidence(tmp_path, 20)):
        rank.path.write_text(
            rank.path.read_text()
            + "".join(rank.line(2 + n / 1000, f"loss {number}", step=n) for n in range(500))
        )
        rank.raises(5, "bad batch") if number == 7 else rank.signal(6)
    assert hybridlog("report", tmp_path).out.splitlines()[5:7] == [
        "0-6,8-19  got SIGTERM          499        train.py:7",
        "7         raised RuntimeError  499        train.py:7 loss 7",
    ]


def with_every_event(folder):
    ranks = hanging(folder, count=2)
    rank = ranks[1].progress(2).entered(62, 9, [("all_reduce", [8])])
    rank.error(63, "caught", *BAD_BATCH, how="printed").error(64, "thread_exception", *BAD_BATCH)
    is_terminated(rank, 602, STUCK, handling=[BAD_BATCH])
    fails_in_collective(ranks[0].entered(62, 10, [("barrier", [])] * 2), 601)
    return ranks


def test_view_leaves_the_evidence_out(tmp_path):
    with_every_event(tmp_path)
    result = hybridlog("view", "--json", "--rank=1", *sorted(tmp_path.iterdir()))
    events = [json.loads(line).get("hybridlog") for line in result.out.splitlines()]
    assert [event and event["event"] for event in events] == ["start", None, "signal"]
    assert (events[-1], result.err) == ({"event": "signal", "signal": "SIGTERM", "sender": 99}, "")
    assert len(hybridlog("view", tmp_path, "--rank=1").lines) == 3
    assert "only a status file" in hybridlog("view", tmp_path / "rank0.1.status").err


ODD = [None, True, -1, 10**30, 1e300, "", "x\x1b", "SIGABRT", "exit", [], [[1, {}]], [{}], {"a": 1}]


def holders(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from holders(item)


@pytest.mark.extended
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_evidence_of_the_wrong_type_never_crashes_a_reader(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("odd")
    with_every_event(folder)
    for path in sorted(folder.iterdir()):
        records = [json.loads(line) for line in path.read_text().splitlines()]
        records = [record for record in records if data.draw(st.integers(0, 5))] or records
        keys = [
            (holder, key)
            for record in records
            for holder in holders(record)
            for key in holder
            if holder is not record or key in ("step", "exception", "hybridlog", "thread_name")
        ]
        for holder, key in data.draw(st.lists(st.sampled_from(keys), max_size=12)):
            holder[key] = data.draw(st.sampled_from(ODD))
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    for command in (["view"], ["report", "--json"], ["report", "--html", folder / "page.html"]):
        result = hybridlog(*command, folder)
        assert result.status in (0, 1)
        assert "\x1b" not in result.out + result.err


def test_two_readings_show_growth_in_a_job_with_no_steps(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    ranks[1].progress(6, memory=2 * 10**9).progress(9, memory=5 * 10**9)
    fails_in_collective(ranks[0], 10, PEER_GONE)
    assert "had grown from 2.0 GB to 5.0 GB in 3 s" in report_json(tmp_path)["summary"]
