"""`hybridlog view --follow`."""

import gzip
import queue
import signal
import subprocess
import sys
import threading

import harness
import pytest
from run_files import Writer


class Following:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "hybridlog", "view", "--follow", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(command, env=harness.environment(), text=True, **pipes)
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line.rstrip("\n"))
        self._lines.put(None)

    def next_line(self):
        return self._lines.get(timeout=30)

    def expect(self, ranks, message):
        assert self.next_line().partition(" ")[2] == f"[{ranks}] INFO train train.py:7 {message}"


@pytest.fixture
def follow():
    started = []
    yield lambda *arguments: started.append(Following(*arguments)) or started[-1]
    for following in started:
        following.process.kill()
        following.process.wait()


def test_it_waits_for_the_job_and_picks_up_new_ranks(tmp_path, follow):
    logs = tmp_path / "logs"
    view = follow(logs)
    assert "waiting: cannot read" in view.next_line()
    staged = tmp_path / "staged"
    Writer(staged, 0).log(1, "hello")
    Writer(staged, 1).log(1, "hello")
    staged.rename(logs)
    view.expect("0-1", "hello")
    Writer(logs / "node1", 2).log(2, "late")
    view.expect(2, "late")
    view.process.send_signal(signal.SIGINT)
    assert view.next_line() is None
    assert view.process.wait(30) == 130


@pytest.mark.parametrize("flags", [[], ["-n", "1"]], ids=" ".join)
def test_it_names_a_missing_folder_beside_one_that_is_there(tmp_path, follow, flags):
    Writer(tmp_path / "node0", 0).log(1, "hello")
    view = follow(tmp_path / "node0", tmp_path / "typo", *flags)
    lines = sorted([view.next_line(), view.next_line()])
    assert lines[0].endswith("hello")
    assert lines[1].startswith(f"hybridlog: waiting: cannot read {tmp_path / 'typo'}")


def test_a_line_is_shown_once_it_is_whole(tmp_path, follow):
    writer = Writer(tmp_path, 0).log(1, "one")
    line = writer.line(2, "two")
    with writer.path.open("a", buffering=1) as file:
        print(line[:50], end="", file=file, flush=True)
        view = follow(tmp_path)
        view.expect(0, "one")
        file.write(line[50:])
    view.expect(0, "two")


@pytest.mark.parametrize("named", ["folder", "file"])
def test_a_renamed_file_loses_and_repeats_nothing(tmp_path, follow, named):
    writer = Writer(tmp_path, 0).log(1, "one")
    view = follow(tmp_path if named == "folder" else writer.path)
    view.expect(0, "one")
    writer.log(2, "two").path.rename(tmp_path / "rank0.jsonl.1")
    writer.log(3, "three")
    view.expect(0, "two")
    view.expect(0, "three")


def test_a_file_that_is_gzipped_and_truncated_loses_and_repeats_nothing(tmp_path, follow):
    writer = Writer(tmp_path, 0).log(1, "one")
    view = follow(tmp_path)
    view.expect(0, "one")
    (tmp_path / "part").write_bytes(gzip.compress(writer.log(2, "two").path.read_bytes()))
    (tmp_path / "part").rename(tmp_path / "rank0.jsonl.1.gz")
    writer.path.write_text(writer.line(3, "three, and longer than the file was before " * 20))
    view.expect(0, "two")
    view.expect(0, "three, and longer than the file was before " * 20)


def test_with_tail_it_starts_at_the_last_lines_and_loses_no_torn_one(tmp_path, follow):
    writer = Writer(tmp_path, 0)
    torn = writer.line(20_000, "torn")
    lines = [writer.line(n, f"line {n}") for n in range(20_000)]
    writer.path.write_text("".join(lines) + torn[:50])
    Writer(tmp_path, 1).log(1, "long ago")
    view = follow(tmp_path, "-n", "2")
    view.expect(0, "line 19998")
    view.expect(0, "line 19999")
    with writer.path.open("a") as file:
        file.write(torn[50:])
    view.expect(0, "torn")
    with writer.path.open("a") as file:
        file.write("srun: error\n")
    assert view.next_line().endswith("at line 20002: not JSON")


def test_with_tail_it_shows_all_of_a_job_that_starts_later(tmp_path, follow):
    view = follow(tmp_path / "logs", "-n", "1", "--since", "9999d")
    assert "waiting: cannot read" in view.next_line()
    Writer(tmp_path / "staged", 0).log(1, "one").log(2, "two")
    (tmp_path / "staged").rename(tmp_path / "logs")
    view.expect(0, "one")
    view.expect(0, "two")


def test_the_filters_hold_for_new_lines_and_a_new_attempt_is_left_out(tmp_path, follow):
    first = Writer(tmp_path, 0, 2).start().log(1, "old", loss=20).log(100, "recent", loss=20)
    other = Writer(tmp_path, 1, 2).start()
    view = follow(tmp_path, "--attempt", "1", "--since", "1m", "--where", "loss>=15")
    view.expect(0, "recent  loss=20")
    first.log(101, "low", loss=1).end(102)
    Writer(tmp_path, 0, 2, pid=200).start(200, restart=1).log(201, "next attempt", loss=20)
    other.log(202, "left over", loss=30)
    view.expect(1, "left over  loss=30")


def test_it_ends_when_head_has_gone(tmp_path):
    Writer(tmp_path, 0).log(1, "one")
    command = [sys.executable, "-m", "hybridlog", "view", "-f", tmp_path]
    result = harness.run(["bash", "-o", "pipefail", "-c", '"$@" | head -1', "-", *command])
    assert result.stdout.endswith("one\n")
    assert result.stderr == ""


def test_it_leaves_the_evidence_out(tmp_path, follow):
    rank = Writer(tmp_path, 0, 1).log(1, "before")
    view = follow(tmp_path)
    view.expect(0, "before")
    rank.status(3).progress(2)
    rank.progress(2).stall(3, ["train.py:7 main"]).log(4, "after")
    view.expect(0, "after")
