"""`hybridlog view`: order, collapsing, filters and output."""

import json
import os
import pty
import random
import re
import shutil
import subprocess
import sys
import time

import harness
import pytest
from run_files import Writer, hybridlog

COMMAND = [sys.executable, "-m", "hybridlog"]


def test_ranks_are_merged_in_time_order(tmp_path):
    Writer(tmp_path, 0, 2).log(1, "first").log(3, "third", "WARNING", "myops", "kernels.cpp:88")
    Writer(tmp_path, 1, 2).log(2.5, "second", step=4, path="a b", shape=[2, 3], mode="eval")
    assert hybridlog("view", tmp_path) == (
        0,
        "2026-03-01T09:30:01.000Z [0] INFO train train.py:7 first\n"
        "2026-03-01T09:30:02.500Z [1] INFO train train.py:7 second"
        '  step=4 path="a b" shape=[2,3] mode=eval\n'
        "2026-03-01T09:30:03.000Z [0] WARNING myops kernels.cpp:88 third\n",
        "",
    )


def shown(*arguments):
    """Each line's ranks and what follows its call site."""
    result = hybridlog("view", *arguments)
    assert result.status == 0, result.err
    return [re.sub(r" \S+ \S+ \S+:\d+", "", line) for line in result.lines]


def test_a_message_of_several_ranks_is_shown_once_with_its_ranks(tmp_path):
    for rank in (0, 1, 2, 5):
        Writer(tmp_path, rank, 6).log(rank / 10, f"seed {rank}").log(1 + rank / 10, "slow path")
    assert shown(tmp_path)[4:] == ["[0-2,5] slow path"]
    assert shown(tmp_path, "--no-collapse")[4:] == [f"[{rank}] slow path" for rank in (0, 1, 2, 5)]


def test_repeats_within_a_rank_are_all_shown(tmp_path):
    Writer(tmp_path, 0).log(0.1, "retry").log(0.2, "retry").log(0.3, "retry")
    Writer(tmp_path, 1).log(0.4, "retry").log(0.5, "retry")
    assert shown(tmp_path) == ["[0-1] retry", "[0-1] retry", "[0] retry"]


def test_lines_far_apart_or_with_other_fields_are_not_joined(tmp_path):
    Writer(tmp_path, 0).log(0, "saved").log(1, "forward", step=1)
    Writer(tmp_path, 1).log(2, "forward", step=2).log(60, "saved")
    expected = ["[0] saved", "[0] forward  step=1", "[1] forward  step=2", "[1] saved"]
    assert shown(tmp_path) == expected


def test_a_rank_that_ends_later_ends_after_its_last_lines(tmp_path):
    Writer(tmp_path, 0).log(1, "ended")
    Writer(tmp_path, 1).log(1.5, "got SIGTERM").log(2, "ended")
    Writer(tmp_path, 2).log(1.1, "ended")
    assert shown(tmp_path) == ["[0,2] ended", "[1] got SIGTERM", "[1] ended"]


@pytest.mark.parametrize("seed", range(5))
def test_collapsing_keeps_each_ranks_own_order(tmp_path, seed):
    chance = random.Random(seed)
    logged = [chance.choices("abcd", k=100) for _ in range(4)]
    for rank, texts in enumerate(logged):
        writer = Writer(tmp_path, rank)
        for number, text in enumerate(texts):
            writer.log(rank + (number + chance.random()) / 2, text)
    lines = list(map(json.loads, hybridlog("view", tmp_path, "--json").out.splitlines()))
    assert len(lines) < 400
    assert [line["time"] for line in lines] == sorted(line["time"] for line in lines)
    for rank, texts in enumerate(logged):
        assert [line["message"] for line in lines if rank in line["ranks"]] == texts


def test_the_file_names_the_rank_when_extra_replaced_it(tmp_path):
    Writer(tmp_path, 1).log(0, "adapter", rank=16)
    assert shown(tmp_path, "--rank", "1") == ["[1] adapter  rank=16"]


def test_a_long_run_loses_no_line_and_puts_late_lines_in_their_place(tmp_path):
    count = 8000  # several rounds of the merge
    for rank in range(3):
        writer = Writer(tmp_path, rank, 3)
        order = [n ^ 1 for n in range(count)]  # as two threads would write them
        lines = (
            writer.line(n / 50 + rank / 500, f"{n} {rank}" if n % 2 else "tick") for n in order
        )
        writer.path.write_text("".join(lines))
    expected = []
    for n in range(count):
        expected += [f"[{rank}] {n} {rank}" for rank in range(3)] if n % 2 else ["[0-2] tick"]
    assert shown(tmp_path) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--rank", "1"], "bd"),
        (["--rank", "0,2-3"], "ace"),
        (["--rank", "0", "--rank", "2"], "ace"),
        (["--level", "warning"], "cd"),
        (["--level", "20"], "bcde"),
        (["--logger", "myops"], "bc"),
        (["--logger", "myops.attention", "--logger", "myops2"], "cd"),
        (["--grep", "^[ab]$"], "ab"),
        (["--grep", "KeyError"], "e"),
        (["--level", "WARNING", "--rank", "1"], "d"),
    ],
)
def test_filters(tmp_path, flags, expected):
    Writer(tmp_path, 0).log(1, "a", "DEBUG").log(3, "c", "WARNING", "myops.attention")
    Writer(tmp_path, 1).log(2, "b", "INFO", "myops").log(4, "d", "ERROR", "myops2")
    Writer(tmp_path, 2).log(5, "e", exception="KeyError: 3")
    lines = hybridlog("view", tmp_path, "--json", *flags).out.splitlines()
    assert "".join(json.loads(line)["message"] for line in lines) == expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rank", "3-1"], "no list of ranks"),
        (["--rank", "7"], "There are files for rank 0"),
        (["--level", "loud"], "'loud' is no level"),
        (["--grep", "("], "no regular expression"),
    ],
)
def test_a_bad_flag_is_refused_with_its_cause(tmp_path, flags, cause):
    Writer(tmp_path, 0).log(0, "a")
    result = hybridlog("view", tmp_path, *flags)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


def test_json_is_the_first_record_with_all_the_ranks(tmp_path):
    first = Writer(tmp_path, 1).log(1, "é\x9b\n", ranks="mine")
    Writer(tmp_path, 0).log(2, "é\x9b\n", ranks="mine")
    out = hybridlog("view", tmp_path, "--json").out
    expected = json.loads(first.path.read_text()) | {"ranks": [0, 1], "ranks_": "mine"}
    assert json.loads(out) == expected
    assert "\x9b" not in out


def test_a_message_cannot_forge_a_line_or_steer_the_terminal(tmp_path):
    Writer(tmp_path, 0, 1).log(0, "a\n2026 [3] b\r\x1b[2J\x9b\u202e\ud800 é", exception="T\n  U")
    assert hybridlog("view", tmp_path).out.partition("train.py:7 ")[2] == (
        "a\n    2026 [3] b\\r\\x1b[2J\\x9b\\u202e\\ud800 é\n    T\n      U\n"
    )


def on_terminal(*arguments, **env):
    """What the command writes when its stdout is a terminal."""
    ours, theirs = pty.openpty()
    command = [*COMMAND, *map(str, arguments)]
    subprocess.run(command, stdout=theirs, env=harness.environment(TERM="xterm", **env), timeout=60)
    os.close(theirs)
    return drain(ours)


def drain(terminal):
    data = b""
    with open(terminal, "rb", buffering=0) as file:
        try:
            while chunk := file.read(4096):
                data += chunk
        except OSError:  # how a terminal says that its other end is closed
            pass
    return data.decode()


@pytest.mark.parametrize("command", ["view", "report"])
def test_a_terminal_gets_colour_and_markup_stays_text(tmp_path, command):
    Writer(tmp_path, 0, 1).start().log(1, "[bold]x[/red] :smile: \x1b[2J", "ERROR").raises(2, "no")
    coloured = on_terminal(command, tmp_path)
    assert "\x1b[31m" in coloured
    assert "[bold]x[/red] :smile: \\x1b[2J" in coloured
    plain = hybridlog(command, tmp_path).out.replace("\n", "\r\n")
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
    assert on_terminal(command, tmp_path, NO_COLOR=1) == plain


def write_many_lines(folder, count):
    writer = Writer(folder, 0, 1)
    writer.path.write_text("".join(writer.line(n, f"line {n}") for n in range(count)))


def test_head_ends_it_quietly(tmp_path):
    write_many_lines(tmp_path, 5000)
    script = '"$@" | head -1'
    result = harness.run(["bash", "-o", "pipefail", "-c", script, "-", *COMMAND, "view", tmp_path])
    assert result.stdout.endswith("line 0\n")
    assert result.stderr == ""


def test_a_slow_read_into_a_pipe_shows_a_progress_bar(tmp_path):
    write_many_lines(tmp_path, 20_000)
    ours, theirs = pty.openpty()
    env = harness.environment(TERM="xterm")
    command = [*COMMAND, "view", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        first = os.read(process.stdout.fileno(), 1)
        time.sleep(0.6)
        out = first + process.communicate(timeout=60)[0]
    assert out.count(b"\n") == 20_000
    assert re.search(r"Reading.*\d+%", drain(ours))


def test_more_ranks_than_descriptors(tmp_path):
    for rank in range(100):
        Writer(tmp_path, rank, 100).start().log(1, "hello").end(2)
    script = 'ulimit -n 32; "$@" view . && "$@" report .'
    out = harness.run(["bash", "-c", script, "-", *COMMAND], cwd=tmp_path).stdout
    assert "[0-99] INFO train train.py:7 hello" in out
    assert re.search(r"^0-99 +finished", out, re.MULTILINE)


def test_text_that_the_locale_lacks_is_escaped(tmp_path):
    Writer(tmp_path, 0, 1).log(0, "损失")
    result = harness.run([*COMMAND, "view", tmp_path], env={"PYTHONIOENCODING": "ascii"})
    assert result.stdout.endswith("\\u635f\\u5931\n")


@pytest.mark.extended
def test_400_ranks_that_each_log_a_mebibyte_with_an_emoji_fit_in_300_mb(tmp_path):
    """One emoji makes Python keep each character of these messages in four bytes."""
    for rank in range(400):
        writer = Writer(tmp_path, rank, 400).start()
        with writer.path.open("a") as file:
            line = writer.line(60 - rank / 1000, f"{rank} 🙂 ...")
            file.write(line.replace("...", "x" * (1 << 20)))
    code = """
import pathlib, sys
from hybridlog.__main__ import main
main()
print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr)
"""
    command = [sys.executable, "-c", code, "view", tmp_path]
    script = '"$@" | cut -d " " -f 2'
    result = harness.run(["bash", "-o", "pipefail", "-c", script, "-", *command], timeout=300)
    shutil.rmtree(tmp_path)
    assert result.stdout.split() == ["[0-399]", *(f"[{rank}]" for rank in range(399, -1, -1))]
    assert int(re.search(r"VmHWM:\s*(\d+) kB", result.stderr)[1]) * 1024 < 300e6
