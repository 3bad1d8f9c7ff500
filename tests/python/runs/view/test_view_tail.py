"""`hybridlog view --tail` and `--since` on runs so large that it reads them from their ends."""

import gzip
import json
import random
import shutil

import pytest
from run_files import Writer, hybridlog

RANKS, STEPS = 3, 7000


def in_step(rank, step, chance):
    return step + rank / 10, f"loss {rank}" if step % 3 else "forward", {"step": step}


def jostling(rank, step, chance):
    """A few texts that come again and again, each rank's lines slightly out of order."""
    text = chance.choice(["wait", "wait", "copy", f"own {rank}"])
    return step / 10 + chance.random() / 4, text, {}


def lagging(rank, step, chance):
    """Rank 1 is two lines behind. One line of its own, long before the end, parts it for good."""
    return step + 2.5 * (rank == 1), "oops" if (rank, step) == (1, 99) else f"line {step}", {}


def ticking(rank, step, chance):
    """Rank 0's first ticks decide which of its last ones the others join."""
    return step + rank / 10 + 3 * bool(rank), "tick", {}


def write(folder, shape):
    chance = random.Random(1)
    for rank in range(RANKS):
        writer = Writer(folder, rank, RANKS)
        lines = (shape(rank, step, chance) for step in range(STEPS - 500 * (rank == 2)))
        writer.path.write_text("".join(writer.line(at, text, **more) for at, text, more in lines))
    return folder


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write(tmp_path_factory.mktemp("large"), in_step)


@pytest.fixture
def copied(large, tmp_path):
    return shutil.copytree(large, tmp_path / "logs")


def assert_tails(*arguments, counts=(1, 40)):
    whole = hybridlog("view", *arguments)
    assert whole.out
    for count in counts:
        tail = hybridlog("view", *arguments, "--tail", count)
        assert tail.out.splitlines() == whole.out.splitlines()[-count:]
        assert (tail.status, tail.err) == (0, whole.err)


def bytes_read(*arguments):
    def so_far():
        with open("/proc/thread-self/io") as counters:
            return int(counters.readline().split()[1])

    before = so_far()
    assert hybridlog("view", *arguments).out
    return so_far() - before


def by_rank(*arguments):
    messages = {rank: [] for rank in range(RANKS)}
    for line in map(json.loads, hybridlog("view", "--json", *arguments).out.splitlines()):
        for rank in line["ranks"]:
            messages[rank].append(line["message"])
    return messages


@pytest.mark.extended
@pytest.mark.parametrize("shape", [jostling, lagging, ticking])
def test_however_it_groups_the_ranks_the_tail_has_their_last_records(tmp_path, shape):
    write(tmp_path, shape)
    whole, tail = by_rank(tmp_path, "--no-collapse"), by_rank(tmp_path, "--tail", 40)
    assert len(hybridlog("view", tmp_path, "--tail", 40).lines) == 40
    assert [bool(messages) for messages in tail.values()] == [True, True, False]  # 2 ends early
    for rank in (0, 1):
        assert tail[rank] == whole[rank][-len(tail[rank]) :]


@pytest.mark.extended
def test_the_first_line_of_a_tail_has_all_its_ranks(tmp_path):
    """For some count, a try has just enough lines, but begins amid the first one's ranks."""
    write(tmp_path, lambda rank, step, chance: (step + 4.5 * rank, f"line {step}", {}))
    assert_tails(tmp_path, "--grep", "[05]$", counts=range(90, 140))


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--json"],
        ["--no-collapse"],
        ["--rank", "2"],
        ["--step", "10-20,6998"],
        ["--since", "10s"],
        ["--until", "3m", "--grep", "forward"],
        ["--attempt", "1", "--where", "step<6990"],
    ],
    ids=" ".join,
)
def test_the_tail_is_the_end_of_what_the_other_flags_show(large, flags):
    assert_tails(large, *flags, counts=[40])


def test_a_tail_may_be_empty_or_longer_than_the_run(large):
    assert hybridlog("view", large, "-n", 0) == (0, "", "")
    assert_tails(large, counts=[10**17])


def test_a_tail_too_large_to_hold_is_read_again(tmp_path):
    writer = Writer(tmp_path, 0, 1)
    for number in range(12):
        writer.log(number, f"{number} 🙂" + "x" * (1 << 20))
    assert_tails(tmp_path, counts=[10])


def test_a_record_of_several_lines_counts_as_one(tmp_path):
    Writer(tmp_path, 0, 1).log(0, "a").log(1, "b", exception="Traceback\nKeyError").log(2, "c")
    out = hybridlog("view", tmp_path, "-n", 2).out
    assert [line.split()[-1] for line in out.splitlines()] == ["b", "Traceback", "KeyError", "c"]


@pytest.mark.parametrize("flags", [["--tail", "20"], ["--since", "1m"]], ids=" ".join)
def test_most_of_the_run_is_not_read(large, flags):
    assert bytes_read(large, *flags) < bytes_read(large) / 5


def test_many_short_files_are_read_only_once(tmp_path):
    for rank in range(200):
        writer = Writer(tmp_path, rank, 200)
        writer.path.write_text("".join(writer.line(at, f"line {at}") for at in range(90)))
    hybridlog("view", writer.path, "--tail", 1)  # loads the modules
    assert bytes_read(tmp_path, "--tail", 20) < bytes_read(tmp_path) * 1.01


def test_since_misses_no_line(large):
    whole = hybridlog("view", large, "--no-collapse").out.splitlines()
    for line in (whole[-3], whole[-3000], whole[5]):
        since = hybridlog("view", large, "--no-collapse", "--since", line.split()[0])
        assert since.out.splitlines() == whole[whole.index(line) :]


def test_gzipped_and_rotated_files(copied):
    for rank, cut in enumerate((-5, 3000)):
        path = copied / f"rank{rank}.jsonl"
        lines = path.read_bytes().splitlines(True)
        path.with_suffix(".jsonl.1.gz").write_bytes(gzip.compress(b"".join(lines[:cut]), 1))
        path.write_bytes(b"".join(lines[cut:]))
    assert_tails(copied)


def test_a_damaged_line_near_the_end_is_noted_once_by_its_number(copied):
    with (copied / "rank1.jsonl").open("a") as file:
        file.write('{"time":"2026-03-01T')
    assert_tails(copied, "--grep", "step=6[0-7]00")
    assert f"at line {STEPS + 1}: cut short" in hybridlog("view", copied, "-n", 5).err


def test_files_that_were_joined_end_to_end(copied):
    joined = copied / "all.txt"
    joined.write_bytes(b"".join(path.read_bytes() for path in sorted(copied.iterdir())))
    assert_tails(joined, counts=[40])
    assert len(hybridlog("view", joined, "--since", "0.15s", "--no-collapse").lines) == RANKS - 1


def test_a_wild_time_at_the_end(copied):
    with (copied / "rank0.jsonl").open("a") as file:
        file.write('{"time":"9999-12-31T23:59:59.999999+00:00","message":"wild"}\n')
    assert_tails(copied, counts=[3])
    assert hybridlog("view", copied, "--since", "23:59").lines == ["[0] wild"]
