"""Whose error it is, when several ranks raise one or its words point elsewhere."""

import pytest
from run_files import (
    PEER_GONE,
    Writer,
    blamed,
    hybridlog,
    in_collective,
    place,
    report_json,
    stacks,
    started_with_members,
    traceback,
)

SAVING = ["train.py:40 save", "train.py:14 main"]
AGREED = ("RuntimeError", "the save failed on another rank", ["train.py:50 agree"])
FULL = ("OSError", "[Errno 28] No space left on device", SAVING)


def raise_together(ranks, error=AGREED):
    for rank in ranks:
        rank.error(5 + rank.keys["rank"] / 100, "exception", *error).end(6, 1)


def failure_of(folder):
    failure = report_json(folder)["first_failure"]
    return failure["rank"], failure["suspects"], failure["cause"]


def test_ranks_that_the_launcher_stops_on_the_way_to_the_same_error_are_no_exception(tmp_path):
    ranks = started_with_members(tmp_path, 3)
    raise_together(ranks[:2])
    ranks[2].signal(6.1, **stacks(["train.py:3 main"]))
    assert failure_of(tmp_path) == (None, [0, 1], "same_error")


def test_an_error_that_only_some_ranks_have_names_them_all(tmp_path):
    ranks = started_with_members(tmp_path, 3)
    raise_together(ranks[1:])
    ranks[0].error(6.1, "exception", "RuntimeError", PEER_GONE, in_collective())
    assert failure_of(tmp_path) == (None, [1, 2], None)


def test_a_known_cause_says_more_than_that_all_have_it(tmp_path):
    raise_together(started_with_members(tmp_path, 2), FULL)
    assert failure_of(tmp_path) == (None, [0, 1], "disk_full")


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("raises_its_own", [False, True])
def test_an_error_that_is_passed_round_began_where_it_was_logged(tmp_path, size, raises_its_own):
    *others, origin = started_with_members(tmp_path, size)
    origin.log(4, "cannot save", "ERROR", exception=traceback(*FULL), step=41)
    raise_together(others)
    raise_together([origin], FULL if raises_its_own else AGREED)
    assert failure_of(tmp_path) == (size - 1, [size - 1], "disk_full")
    assert place(report_json(tmp_path)["first_failure"]) == SAVING[0]


def test_the_one_rank_with_another_error_than_the_rest_began_it(tmp_path):
    *others, origin = started_with_members(tmp_path, 3)
    raise_together(others)
    raise_together([origin], FULL)
    assert failure_of(tmp_path) == (2, [2], "disk_full")


def test_the_rank_that_logs_for_all_is_not_set_apart_by_that(tmp_path):
    ranks = started_with_members(tmp_path, 3)
    ranks[0].log(2, "loss 1.0", site="train.py:20", step=41).log(
        3, "loss nan", site="train.py:20", step=41
    )
    ranks[0].log(4, "giving up", "ERROR", site="train.py:21", exception=traceback(*AGREED), step=41)
    raise_together(ranks)
    assert failure_of(tmp_path) == (None, [0, 1, 2], "same_error")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("KeyError", "'NCCL_TIMEOUT'"),
        ("OSError", "could not dump debug info"),
        ("RuntimeError", "could not dump debug info"),
        ("RuntimeError", "set the NCCL timeout first"),
        ("RuntimeError", "cannot parse gloo_timeout"),
        ("TimeoutError", "wait timeout after 5 s"),
        ("ConnectionError", "Connection closed by peer"),
    ],
)
@pytest.mark.parametrize("is_logged", [False, True])
def test_an_error_in_torchs_words_is_the_ranks_own(tmp_path, kind, text, is_logged):
    waiting, rank = started_with_members(tmp_path, 2)
    if is_logged:
        rank.log(4.9, "failed", "ERROR", exception=traceback(kind, text, SAVING), step=41)
    rank.error(5, "exception", kind, text, SAVING).end(5.1, 1)
    waiting.signal(5.2, **stacks(["train.py:12 main"]))
    assert blamed(report_json(tmp_path)) == (1, "exception")


def test_ranks_that_nccls_monitor_ends_without_a_word_have_failed(tmp_path):
    for rank in started_with_members(tmp_path, 2):
        rank.signal(1000, "SIGABRT", 0, **stacks(in_collective(), signalled="pt_nccl_heartbt"))
    assert blamed(report_json(tmp_path)) == (None, "stalled")


@pytest.mark.parametrize(
    "text",
    [
        "cannot write " + "a/long/path/" * 40 + ": No space left on device",
        "Caught OSError in DataLoader worker process 0.\nOriginal "
        + traceback("OSError", "No space left on device", SAVING * 10),
    ],
)
def test_a_cause_deep_in_an_errors_text_is_not_cut_off(tmp_path, text):
    (rank,) = started_with_members(tmp_path, 1)
    rank.error(5, "exception", "OSError", text, SAVING)
    headline = hybridlog("report", tmp_path).headline
    assert "No space left on device" in headline
    assert len(headline) < 400


def test_the_last_line_of_a_quoted_traceback_is_not_cut_off(tmp_path):
    (rank,) = started_with_members(tmp_path, 1)
    quoted = traceback("ValueError", "bad batch", SAVING * 10)
    rank.error(5, "exception", "ValueError", f"Caught in a worker.\n{quoted}", SAVING)
    assert "Caught in a worker. ... ValueError: bad batch" in hybridlog("report", tmp_path).headline


def test_an_uncaught_cpp_exception_is_quoted(tmp_path):
    (rank,) = started_with_members(tmp_path, 1)
    rank.signal(5, "SIGABRT", 0, type="std::out_of_range", text="tile 9", **stacks(SAVING))
    assert hybridlog("report", tmp_path).headline.startswith(
        "rank 0 crashed with SIGABRT in step 41 at train.py:40 save, on an uncaught "
        "std::out_of_range: tile 9"
    )


@pytest.mark.parametrize("was_waiting", [False, True])
def test_a_workers_crash_is_the_cause_of_an_error_out_of_waiting_for_it(tmp_path, was_waiting):
    (rank,) = started_with_members(tmp_path, 1)
    worker = Writer(tmp_path, 0, 1, pid=500).start(2, role="worker", parent=100)
    worker.signal(4, "SIGBUS", 0, **stacks(["data.py:31 read_shard"]))
    receiving = ["/env/lib/python3.11/multiprocessing/connection.py:399 _recv"] * was_waiting
    rank.error(4.1, "exception", "EOFError", "", [*receiving, *SAVING])
    report = report_json(tmp_path)
    assert place(report["first_failure"]) == ("data.py:31 read_shard" if was_waiting else SAVING[0])
    assert ("the worker had crashed with SIGBUS" in report["summary"]) == was_waiting


def test_a_job_that_fails_is_told_though_another_in_its_folder_ends_well(tmp_path):
    first = [Writer(tmp_path, rank, 2).start(0, job="a") for rank in range(2)]
    second = [Writer(tmp_path, rank, 2, pid=200 + rank).start(10, job="b") for rank in range(2)]
    first[1].error(50, "exception", *FULL).end(51, 1)
    first[0].signal(52)
    for rank in second:
        rank.end(90)
    report = report_json(tmp_path)
    assert (blamed(report), report["attempt"], report["attempts"]) == ((1, "exception"), 1, 2)
    assert "another job wrote to the same files" in report["summary"]
    assert report["caveats"] == [
        "Attempt 2, another job, ran meanwhile: ranks 0-1 finished; no failure"
    ]
    assert blamed(report_json(tmp_path, "--attempt", 2)) is None


@pytest.mark.parametrize(("kind", "seconds"), [("OSError", 1.5), ("ModuleNotFoundError", 4.9)])
def test_an_error_that_a_rank_logged_and_got_over_does_not_set_it_apart(tmp_path, kind, seconds):
    ranks = started_with_members(tmp_path, 2)
    ranks[0].log(seconds, "going on", "ERROR", exception=traceback(kind, "no", SAVING), step=41)
    raise_together([rank.log(4.95, "forward", step=41) for rank in ranks])
    assert failure_of(tmp_path) == (None, [0, 1], "same_error")
