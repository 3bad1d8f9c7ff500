"""Small files that would take the readers gigabytes or hours."""

import gzip
import tracemalloc

import pytest
from run_files import Writer, blamed, hybridlog, report_json, started

MOST_RANKS = 262_144


@pytest.mark.parametrize("command", ["view", "report"])
@pytest.mark.parametrize(
    ("rank", "size"), [(0, 2 * 10**9), (0, MOST_RANKS + 1), (MOST_RANKS, 1), (2 * 10**9, 1)]
)
def test_a_job_with_too_many_ranks_is_refused(tmp_path, command, rank, size):
    Writer(tmp_path, rank, size).start().end(1)
    result = hybridlog(command, tmp_path)
    assert (result.status, result.out) == (2, "")
    assert "a job may have 262,144 ranks at most" in result.err


def test_so_is_a_later_attempt_but_not_a_field(tmp_path):
    Writer(tmp_path, 0, 1).log(1, "rotated", world_size=2 * 10**9).end(2)
    assert len(report_json(tmp_path)["ranks"]) == 1
    Writer(tmp_path, 0, 2 * 10**9, pid=200).start(3)
    result = hybridlog("report", tmp_path)
    assert result.status == 2
    assert "its world_size is 2000000000" in result.err


@pytest.mark.parametrize("command", ["view", "report"])
@pytest.mark.parametrize("begins_well", [False, True])
def test_a_flood_of_lines_that_are_no_records_is_refused(tmp_path, command, begins_well):
    first = Writer(tmp_path, 0, 1).line(0, "first") * begins_well
    packed = gzip.compress(first.encode()) + gzip.compress(b"\n" * 10**6) * 300
    (tmp_path / "rank0.jsonl.gz").write_bytes(packed)
    result = hybridlog(command, tmp_path)
    assert result.status == 2
    assert "over 100,000 of its lines" in result.err
    assert "blank" in result.err


def test_blank_lines_between_the_records_are_no_flood(tmp_path):
    rank = Writer(tmp_path, 0, 1)
    rank.path.write_text((rank.line(0, "on") + "\n" * 10) * 11_000)
    assert len(hybridlog("view", tmp_path).lines) == 11_000


def test_workers_that_sigterm_ended_take_no_memory(tmp_path):
    def peak(count):
        (rank,) = started(tmp_path / str(count), 1)
        with rank.path.open("a") as file:
            for pid in range(1000, 1000 + count):
                worker = Writer(rank.path.parent, 0, 1, pid=pid)
                start = {"event": "start", "version": 2, "role": "worker", "parent": 100}
                for event in (start, {"event": "signal", "signal": "SIGTERM", "sender": 100}):
                    file.write(worker.line(2, "event", logger="hybridlog", hybridlog=event))
        rank.raises(3, "bad batch")
        tracemalloc.start()
        try:
            assert blamed(report_json(rank.path)) == (0, "exception")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # loads the modules
    assert peak(1500) - peak(500) < 100_000
