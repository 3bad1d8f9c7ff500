"""Runs in which the rank that stands out is innocent, as written files of versions 2 and 3.

NCCL's calls return at once, so a rank's counts and its stack show how far its CPU ran ahead. The
texts are those of PyTorch's ProcessGroupNCCL.cpp.
"""

from datetime import datetime, timezone

import pytest
from run_files import (
    BEGAN,
    PEER_GONE,
    TIMEOUT,
    Writer,
    blamed,
    in_collective,
    place,
    report_json,
    stacks,
)

LOADING = ["data.py:31 read_shard", "train.py:6 main"]
AT_ITEM = ["train.py:12 main"]
IN_FORWARD = ["model.py:14 forward", "train.py:8 main"]  # its launch queue is full
DRIVER = ["/usr/lib/libcuda.so.1"]
PEERS_MEMORY = "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"
PRESENT = 100  # of the jobs that still run


class Rank(Writer):
    last_step = 41

    def begin(self, version, seconds=0, **keys):
        self.version = version
        keys |= {"status_file": f"rank{self.keys['rank']}.1.status"}
        return self.start(seconds, version=version, **keys, **self._new(main_thread=1))

    def _new(self, **keys):
        return keys if self.version > 2 else {}

    def group(self, entered, completed, name="0", members=None):
        members = members or range(self.keys["world_size"])
        runs = [[members[0], members[-1], members.step]]
        group = {"group": name, "size": len(members), "entered": entered, "last": []}
        return group | self._new(members=runs, backend="nccl", completed=completed)

    def stalls(self, places, *groups, call=None, seconds=61):
        """Anywhere but in the loader, it waits in CUDA's driver."""
        calls = [{"thread": None, "name": call, "group": "0", "peer": None}] if call else []
        self.stack = stacks(places, native=[] if places == LOADING else DRIVER)
        self.event(seconds, "stall", idle=seconds - 1, **self.stack)
        return self.event(seconds + 0.1, "collectives", groups=groups, **self._new(calls=calls))

    def still_runs(self):
        self.status(self.last_step).progress(PRESENT, idle=PRESENT - 1)

    def torch_says(self, seconds, thread, text):
        message = f"[PG ID 0 PG GUID 0(default_pg) Rank {self.keys['rank']}] {text}"
        site = "ProcessGroupNCCL.cpp:757"
        self.log(seconds, message, "ERROR", "torch.cpp", site, thread=2, thread_name=thread)

    def is_aborted(self, seconds, thread):
        main = self.stack["threads"][0] | {"signalled": False}
        threads = [main, {"id": 2, "name": thread, "main": False, "signalled": True}]
        self.signal(seconds, "SIGABRT", self.keys["pid"], **self.stack | {"threads": threads})

    def times_out(self, number, operation, elements):
        seconds = 601 + self.keys["rank"] / 20
        self.torch_says(
            seconds,
            "pt_nccl_watchdg",
            f"Watchdog caught collective operation timeout: WorkNCCL(SeqNum={number}, "
            f"OpType={operation}, NumelIn={elements}, NumelOut={elements}, Timeout(ms)=600000) ran "
            "for 600009 milliseconds before timing out.",
        )
        self.is_aborted(seconds + 60, "pt_nccl_watchdg")


@pytest.fixture(params=[2, 3], ids=["version_2", "version_3"])
def version(request):
    return request.param


@pytest.fixture
def job(tmp_path, version):
    def begin(size=4, *, still_runs=False):
        shift = (datetime.now(timezone.utc) - BEGAN).total_seconds() - PRESENT if still_runs else 0
        ranks = [Rank(tmp_path, rank, size, clock_error=shift) for rank in range(size)]
        return [rank.begin(version).log(1, "forward", step=41) for rank in ranks]

    return begin


def stall_of(folder, ranks):
    for rank in ranks:
        rank.still_runs()
    report = report_json(folder)
    assert report["first_failure"] is None
    return report["stall"]


def wait_for_a_kernel(ranks):
    """Only rank 0 reads the loss, so its CPU has got the least far."""
    ranks[0].stalls(AT_ITEM, ranks[0].group(62, 61))
    for rank in ranks[1:]:
        rank.stalls(IN_FORWARD, rank.group(70, 61))


def test_a_rank_that_hangs_on_its_cpu_is_named(job, tmp_path):
    ranks = job(still_runs=True)
    wait_for_a_kernel([ranks[0], ranks[1], ranks[3]])
    ranks[2].stalls(LOADING, ranks[2].group(61, 61))
    stall = stall_of(tmp_path, ranks)
    assert (stall["rank"], place(stall)) == (2, "data.py:31 read_shard")


def test_a_rank_that_trains_on_is_not_named_for_one_that_ran_out_of_data(job, tmp_path):
    first, second = job(2, still_runs=True)
    first.last_step = 42
    first.log(1.1, "forward", step=42).stalls(
        [*AT_ITEM, "train.py:30 <module>"], first.group(66, 61)
    )
    closing = in_collective("barrier", "train.py:31 <module>")
    second.stalls(closing, second.group(62, 61), call="barrier")
    stall = stall_of(tmp_path, [first, second])
    assert (stall["rank"], stall["cause"]) == (1, "uneven_work")


def test_no_rank_is_named_while_all_wait_for_their_gpus(job, tmp_path):
    ranks = job(still_runs=True)
    wait_for_a_kernel(ranks)
    stall = stall_of(tmp_path, ranks)
    assert stall["rank"] is None
    assert stall["suspects"] in ([], [0, 1, 2, 3])


def test_no_rank_is_named_when_all_time_out_in_one_collective(job, tmp_path):
    ranks = job()
    wait_for_a_kernel(ranks)
    for rank in ranks:
        rank.times_out(62, "ALLREDUCE", 1024)
    report = report_json(tmp_path)
    assert blamed(report) == (None, "stalled")
    assert report["first_failure"]["suspects"] in ([], [0, 1, 2, 3])


def test_a_watchdog_that_blocks_beside_a_waiting_main_thread_is_an_effect(job, tmp_path):
    first, second = job(2)
    first.stalls(LOADING, first.group(61, 61))
    second.stalls(AT_ITEM, second.group(62, 61))
    stuck = "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress"
    ending = "Terminating the process after attempting to dump debug info, due to"
    second.torch_says(540, "pt_nccl_heartbt", f"{stuck} in monitoring enqueued collectives.")
    second.torch_says(1020, "pt_nccl_heartbt", f"{ending} ProcessGroupNCCL watchdog hang.")
    second.is_aborted(1020.1, "pt_nccl_heartbt")
    first.signal(1021, **first.stack)
    report = report_json(tmp_path)
    assert blamed(report) == (0, "stalled")
    assert place(report["first_failure"]) == "data.py:31 read_shard"


def test_batched_sends_with_different_numbers_are_no_mismatch(job, tmp_path):
    # The stages at the ends have one neighbour, and so half as many batches.
    for rank, batches in zip(job(), (656, 1311, 1310, 655), strict=True):
        rank.stalls(AT_ITEM, rank.group(42, None)).times_out(batches, "COALESCED", 0)
    report = report_json(tmp_path)
    assert blamed(report) == (None, "stalled")
    assert report["first_failure"]["cause"] is None
    assert report["first_failure"]["suspects"] in ([], [0, 1, 2, 3])


def test_a_stage_that_hangs_before_a_send_is_named_though_later_ones_count_less(job, tmp_path):
    ranks = job(still_runs=True)
    counts = [(900, 900), (900, 900), (850, 848), (874, 848)]
    for number, (rank, count) in enumerate(zip(ranks, counts, strict=True)):
        stage, part = divmod(number, 2)
        tensor = rank.group(*count, f"{1 + stage}", range(2 * stage, 2 * stage + 2))
        pipeline = rank.group(41, None if number == 2 else 41, f"{3 + part}", range(part, 4, 2))
        rank.stalls(AT_ITEM if number else LOADING, rank.group(3, 3), tensor, pipeline)
    stall = stall_of(tmp_path, ranks)
    assert (stall["rank"], place(stall)) == (0, "data.py:31 read_shard")


def test_a_job_that_replays_a_graph_and_is_preempted_has_not_stalled(job, tmp_path):
    first, *silent = job()
    for seconds in range(10, 1000, 10):
        first.log(seconds, "loss")
    for rank in silent:
        for seconds in (61, 121, 241, 481, 961):
            rank.stalls(AT_ITEM, rank.group(9, 9), seconds=seconds)
    for rank in (first, *silent):
        rank.signal(1000, **stacks(AT_ITEM, native=DRIVER))
    assert blamed(report_json(tmp_path)) == (None, "terminated")


def test_a_killed_rank_is_named_when_its_peers_fault_on_its_memory(job, tmp_path):
    for number, rank in enumerate(job()):
        if number != 2:
            rank.error(
                5 + number / 100, "exception", "torch.AcceleratorError", PEERS_MEMORY, AT_ITEM
            )
            rank.end(5.1, 1)
    assert blamed(report_json(tmp_path)) == (2, "killed")


@pytest.mark.parametrize("errors", [(0, 30, 0), (-30, 0, 0)], ids=["ahead", "behind"])
def test_attempts_are_told_apart_though_a_clock_is_off_by_more_than_one_lasts(
    tmp_path, version, errors
):
    def attempt(seconds, launcher):
        for number, error in enumerate(errors):
            pid, host = launcher + 1 + number, f"node{number}"
            rank = Rank(tmp_path, number, 3, pid=pid, host=host, clock_error=error)
            rank.begin(version, seconds, parent=launcher, boot=f"boot{number}")
            yield rank.log(seconds + 6, "forward", step=10)

    first, hung, third = attempt(0, launcher=100)
    last = [("all_reduce", [4])]  # as gloo records it
    for rank in (first, third):
        rank.stall(8, in_collective(), idle=2).entered(8.1, 11, last, size=3)
        rank.error(12, "exception", "RuntimeError", TIMEOUT, in_collective()).end(14, 1)
    hung.stall(8, LOADING, idle=2).entered(8.1, 10, last, size=3)
    hung.signal(14.2, sender=100, **stacks(LOADING))

    first, raising, third = attempt(23, launcher=200)
    raising.error(29.5, "exception", "ValueError", "bad batch", LOADING).end(31, 1)
    for rank in (first, third):
        rank.error(30, "exception", "RuntimeError", PEER_GONE, in_collective())
        rank.signal(31.2, sender=200)

    report = report_json(tmp_path)
    assert (report["attempt"], report["attempts"], blamed(report)) == (2, 2, (1, "exception"))
    assert "ValueError" in report["summary"]
    assert blamed(report_json(tmp_path, "--attempt", 1)) == (1, "stalled")
