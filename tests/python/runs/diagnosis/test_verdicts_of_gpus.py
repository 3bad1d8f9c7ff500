"""The verdicts on NCCL's and CUDA's failures, on written files.

The texts are those of PyTorch's ProcessGroupNCCL.cpp and NCCLUtils.cpp, and of NCCL's socket.cc.
"""

import pytest
from run_files import blamed, in_collective, place, report_json, stacks, started
from run_files import started_with_evidence as with_evidence

STUCK = ["data.py:31 read_shard", "train.py:6 main"]
AT_ITEM = ["train.py:12 main"]
DRIVER = ["/usr/lib/libcuda.so.1"]
WATCHDOG_ENDS = "Process group watchdog thread terminated with exception: "
MONITOR_ENDS = "Terminating the process after attempting to dump debug info, due to "
ILLEGAL_ACCESS = "CUDA error: an illegal memory access was encountered"


def torch_says(rank, seconds, text):
    number = rank.keys["rank"]
    message = f"[PG ID 0 PG GUID 0(default_pg) Rank {number}] {text}"
    return rank.log(seconds, message, "ERROR", "torch.cpp", "ProcessGroupNCCL.cpp:757", step=41)


def dumps(rank, seconds, sender, enqueued):
    if sender != "this local rank":
        torch_says(
            rank, seconds, "Observed flight recorder dump signal from another rank via TCPStore."
        )
    torch_says(
        rank,
        seconds + 0.01,
        f"Received a dump signal due to a collective timeout from {sender} and we will try our "
        f"best to dump the debug info. Last enqueued NCCL work: {enqueued}, last completed NCCL "
        "work: 61.This is most likely caused by incorrect usages of collectives",
    )
    torch_says(rank, seconds + 0.02, "ProcessGroupNCCL preparing to dump debug info.")


def times_out(rank, seconds=601, operation="ALLREDUCE"):
    torch_says(
        rank,
        seconds,
        f"Watchdog caught collective operation timeout: WorkNCCL(SeqNum=62, OpType={operation}, "
        "NumelIn=1024, NumelOut=1024, Timeout(ms)=600000) ran for 600009 milliseconds before "
        "timing out.",
    )
    torch_says(
        rank,
        seconds + 0.01,
        " failure detected by watchdog at work sequence id: 62 PG status: last enqueued work: 62, "
        "last completed work: 61",
    )
    torch_says(rank, seconds + 0.02, "First PG on this rank to signal dumping.")
    dumps(rank, seconds + 0.5, "this local rank", 62)


def aborts(rank, seconds):
    torch_says(rank, seconds, "To avoid data inconsistency, we are taking the entire process down.")
    rank.signal(seconds + 0.01, "SIGABRT", 0)


def is_ended_by_monitor(rank, seconds):
    torch_says(rank, seconds, MONITOR_ENDS + "collective timeout or exception.")
    rank.signal(seconds + 0.01, "SIGABRT", 0)


@pytest.mark.parametrize("guilty", [0, 2])
@pytest.mark.parametrize("end", ["abort", "SIGTERM", "monitor"])
def test_the_rank_that_only_dumps_is_the_one_that_stalled(tmp_path, guilty, end):
    for number, rank in enumerate(started(tmp_path)):
        if number == guilty:
            rank.log(2, "reading shard 7", site="data.py:30", step=41)
            dumps(rank, 601.7, " rank 1", 61)
        else:
            times_out(rank)
        if end == "monitor":
            is_ended_by_monitor(rank, 1081 + (number != guilty))
        elif end == "abort" and number != guilty:
            aborts(rank, 661)
        else:
            rank.signal(662)
    report = report_json(tmp_path)
    assert blamed(report) == (guilty, "stalled")
    assert 'last line data.py:30 "reading shard 7"' in report["summary"]
    assert "timed out in all_reduce" in report["summary"]
    assert report["ranks"][guilty]["last_line"]["message"] == "reading shard 7"


def test_a_rank_that_is_ended_before_its_own_timeout_says_that_it_was_waiting(tmp_path):
    ranks = started(tmp_path, 3)
    times_out(ranks[1])
    aborts(ranks[1], 661)
    for number, enqueued in ((0, 61), (2, 62)):
        dumps(ranks[number], 602, " rank 1", enqueued)
        ranks[number].signal(662)
    assert blamed(report_json(tmp_path)) == (0, "stalled")


def test_torchs_lines_do_not_end_a_stall(tmp_path):
    ranks = with_evidence(tmp_path, 2)
    times_out(ranks[0])
    aborts(ranks[0], 661)
    ranks[1].stall(61, STUCK)
    dumps(ranks[1], 602, " rank 0", 61)
    ranks[1].progress(603, idle=0.5)  # and SIGKILL follows
    report = report_json(tmp_path)
    assert (blamed(report), place(report["first_failure"])) == ((1, "stalled"), STUCK[0])
    assert report["summary"].endswith("rank 0 timed out in all_reduce 10 min later")


def test_without_torchs_lines_the_thread_that_aborts_tells(tmp_path):
    ranks = with_evidence(tmp_path, 3)
    for rank in ranks[1:]:
        rank.stall(61, AT_ITEM)
        rank.signal(661, "SIGABRT", 0, **stacks(AT_ITEM, signalled="pt_nccl_watchdg"))
    ranks[0].stall(61, STUCK).signal(662, **stacks(STUCK))
    report = report_json(tmp_path)
    assert (blamed(report), place(report["first_failure"])) == ((0, "stalled"), STUCK[0])


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({"driver"}, (2, [2])),
        ({"driver", "counts"}, (2, [2])),
        ({"counts"}, (None, [])),  # where no wait for a GPU shows, rank 2 may be in one too
        (set(), (None, [0, 1, 2, 3])),
    ],
)
def test_ranks_that_wait_for_their_gpus_are_told_from_the_stalled_one(tmp_path, evidence, expected):
    for number, rank in enumerate(with_evidence(tmp_path)):
        native = DRIVER if "driver" in evidence and number != 2 else ()
        rank.stall(61, STUCK if number == 2 else AT_ITEM, native=native)
        if "counts" in evidence:
            rank.entered(61.1, 61 if number == 2 else 62)
    stall = report_json(tmp_path)["stall"]
    assert (stall["rank"], stall["suspects"]) == expected


def test_the_watchdogs_lines_show_a_mismatch(tmp_path):
    for number, rank in enumerate(started(tmp_path)):
        times_out(rank, operation="BROADCAST" if number == 3 else "ALLREDUCE")
        aborts(rank, 661)
    report = report_json(tmp_path)
    assert (blamed(report), report["first_failure"]["cause"]) == (
        (3, "stalled"),
        "collective_mismatch",
    )


@pytest.mark.parametrize(
    "reason",
    [
        "socketProgress: Connection closed by remote peer node1<4711>",
        "socketStartConnect: Connect to 10.0.0.2<4711> failed : Connection refused",
        "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 7000",
    ],
)
def test_an_internal_error_is_an_effect_if_its_reason_is_a_peer(tmp_path, reason):
    ranks = started(tmp_path, 2)
    text = (
        "NCCL error in: NCCLUtils.cpp:93, internal error - please report this issue to the NCCL "
        f"developers, NCCL version 2.27.7\nncclInternalError: Internal check failed.\n"
        f"Last error:\n{reason}"
    )
    ranks[0].raises(5, text, "DistBackendError")
    ranks[1].raises(5.1, "bad batch", "ValueError")
    assert blamed(report_json(tmp_path)) == (0 if "Duplicate" in reason else 1, "exception")


@pytest.mark.parametrize("stuck_at", [481, 900])
@pytest.mark.parametrize("has_stack", [True, False])
def test_a_rank_whose_watchdog_is_stuck_is_named_if_its_stack_shows_no_wait(
    tmp_path, stuck_at, has_stack
):
    ranks = started(tmp_path, 3)
    for rank in (ranks[0], ranks[2]):
        times_out(rank)
        aborts(rank, 961)
    torch_says(
        ranks[1],
        stuck_at,
        "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress in "
        "monitoring enqueued collectives. If you suspect the watchdog is not actually stuck and a "
        "longer timeout would help, you can either increase the timeout",
    )
    torch_says(ranks[1], 960, MONITOR_ENDS + "ProcessGroupNCCL watchdog hang.")
    stack = stacks(STUCK, native=["/job/ops.so"], signalled="pt_nccl_heartbt") if has_stack else {}
    ranks[1].signal(960.1, "SIGABRT", 0, **stack)
    report = report_json(tmp_path)
    assert blamed(report) == (1 if has_stack else None, "stalled")
    assert ("watchdog got stuck" in report["summary"]) == has_stack


@pytest.mark.parametrize("way", ["raised", "by the watchdog"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ILLEGAL_ACCESS, "cuda_error"),
        ("CUDA error: uncorrectable ECC error encountered", "cuda_error"),
        ("NCCL failed. CUDA error: the launch timed out and was terminated", "cuda_error"),
        ("CUDA out of memory. Tried to allocate 2.00 GiB.", "cuda_out_of_memory"),
        ("CUDA error: out of memory", "cuda_out_of_memory"),
    ],
)
def test_an_error_of_cuda_has_its_cause(tmp_path, text, cause, way):
    ranks = started(tmp_path, 2)
    if way == "raised":
        ranks[1].error(5, "exception", "RuntimeError", text, in_collective())
    else:
        torch_says(ranks[1], 5, WATCHDOG_ENDS + text).signal(5.01, "SIGABRT", 0)
    ranks[0].signal(5.5)
    report = report_json(tmp_path)
    assert (report["first_failure"]["rank"], report["first_failure"]["cause"]) == (1, cause)
    assert text in report["summary"]
