"""`hybridlog view`: choosing records by field, step, time and attempt."""

import json
import re
import shlex
import sys

import harness
import pytest
from history_files import saying
from run_files import Writer, hybridlog, report_json, started

DAY = 86_400


def messages(*arguments):
    result = hybridlog("view", "--json", *arguments)
    assert result.status == 0, result.err
    return " ".join(json.loads(line)["message"] for line in result.out.splitlines())


def test_the_manuals_transcripts(tmp_path, monkeypatch):
    for rank in range(4):
        writer = Writer(tmp_path / "logs", rank).start()
        writer.log(0.5, "step done", step=40, loss=17.5 if rank == 1 else 2.5, mode="train")
        writer.log(1, "forward", step=41)
    Writer(tmp_path / "logs", 2).log(2, "opening shard 7", site="data.py:30", step=41).end(3)
    monkeypatch.chdir(tmp_path)
    manual = (harness.ROOT / "docs" / "view.md").read_text()
    transcripts = re.findall(r"```console\n\$ hybridlog (.*?)\n(.*?)```", manual, re.DOTALL)
    assert len(transcripts) == 2
    for command, shown in transcripts:
        assert hybridlog(*shlex.split(command)) == (0, shown, "")


@pytest.fixture
def fields(tmp_path):
    writer = Writer(tmp_path, 0, 1).log(0, "bare")
    writer.log(1, "nine", loss=9, step=39, mode="eval", shape=[2, 3], best=True, seed=2**63 + 1)
    writer.log(2, "fifteen", loss=15.0, step=40, mode="train", path="a b", best=1, seed=2**63)
    writer.log(3, "text", loss="100", step="45", mode="7", path=None)
    writer.log(4, "nan", loss="NaN", step=46.0).log(5, "inf", loss="Infinity", step=True)
    writer.log(6, "word", loss="high", step="warmup")
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--where", "loss>=15"], "fifteen text inf"),
        (["--where", "loss > 15"], "text inf"),
        (["--where", "loss<15"], "nine"),
        (["--where", "loss<=1.5e1"], "nine fifteen"),
        (["--where", "loss=15"], "fifteen"),
        (["--where", "loss==9.0"], "nine"),
        (["--where", "loss!=15"], "nine text nan inf word"),
        (["--where", "loss=nan"], "nan"),
        (["--where", "loss!=NaN"], "nine fifteen text inf word"),
        (["--where", "loss=inf"], "inf"),
        (["--where", "loss>9", "--where", "loss<inf"], "fifteen text"),
        (["--where", f"seed={2**63 + 1}"], "nine"),
        (["--where", "mode=eval"], "nine"),
        (["--where", "mode!='eval'"], "fifteen text"),
        (["--where", "mode=7"], "text"),
        (["--where", 'loss="9"'], ""),
        (["--where", "path=a b"], "fifteen"),
        (["--where", 'path="a b"'], "fifteen"),
        (["--where", "path=None"], "text"),
        (["--where", "shape=[2, 3]"], "nine"),
        (["--where", "best=true"], "nine"),
        (["--where", "best=1"], "fifteen"),
        (["--where", "host=node0", "--where", "message=bare"], "bare"),
        (["--step", "40"], "fifteen"),
        (["--step", "40-45"], "fifteen text"),
        (["--step", "1,39", "--step", "46"], "nine nan"),
        (["--grep", "mode=eval"], "nine"),
        (["--grep", '^loss=15.0 .*path="a b"'], "fifteen"),
        (["--grep", "nine  loss=9"], "nine"),
        (["--grep", "^nan$"], "nan"),
        (["--grep", "node0"], ""),
        (["--step", "39-45", "--where", "loss>9", "--grep", "mode", "-n", "1"], "text"),
    ],
)
def test_fields_and_steps(fields, flags, expected):
    assert messages(fields, *flags) == expected


def test_a_field_that_no_record_has_gets_a_note(fields):
    result = hybridlog("view", fields, "--where", "los>1", "--where", "mode=eval")
    assert result == (0, "", "hybridlog: no record that was read has a field named 'los'\n")


@pytest.fixture
def times(tmp_path):
    """From 09:30 to 10:00 UTC. The stall is no line of `view`, and so is not the end."""
    Writer(tmp_path, 0, 2).log(0, "a").log(60.0045, "b").log(1200, "d")
    Writer(tmp_path, 1, 2).log(60.005, "c").log(1800, "e").stall(2400, [])
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--since", "10m"], "d e"),
        (["--since", "599.5s"], "e"),
        (["--until", "10min ago"], "a b c d"),
        (["--since", "0.5h", "--until", "10m1s"], "a b c"),
        (["--since", "5m", "--rank", "0"], ""),
        (["--since", "9" * 400 + "d"], "a b c d e"),
        (["--since", "2026-03-01T09:31:00.004Z", "--until", "2026-03-01T09:31:00.004Z"], "b"),
        (["--until", "2026-03-01T09:31:00.004499+00:00"], "a"),
        (["--since", "2026-03-01 09:50"], "d e"),
        (["--since", "2026-03-01T11:50:00+02:00"], "d e"),
        (["--since", "04:20-0530"], "d e"),
        (["--since", "2026-03-01", "--until", "2026-03-01"], "a b c d e"),
        (["--since", "2026-03-02"], ""),
        (["--since", "0001-01-01T00:00+05", "--until", "9999-12-31"], "a b c d e"),
        (["--since", "9:31", "--until", "09:50:00"], "b c d"),
        (["--since", "09:00", "--until", "10:30"], "a b c d e"),
        (["--since", "10:30"], ""),
        (["--until", "09:50", "--tail", "2"], "c d"),
    ],
)
def test_times(times, flags, expected):
    assert messages(times, *flags) == expected


def test_a_time_of_day_is_the_last_in_the_run(tmp_path):
    writer = Writer(tmp_path, 0, 1)
    for day in range(3):
        writer.log(day * DAY, f"morning{day}").log(day * DAY + 14 * 3600, f"night{day}")
    assert messages(tmp_path, "--since", "09:00") == "morning2 night2"
    assert messages(tmp_path, "--since", "23:45", "--until", "10:00") == "morning2"
    assert messages(tmp_path, "--since", "23:00", "--until", "01:00") == "night2"
    assert messages(tmp_path, "--since", "2026-03-01T23:00", "--until", "10:00") == (
        "night0 morning1"
    )


def test_a_time_from_the_text_log_is_local_and_any_other_is_utc(tmp_path):
    code = """
        import hybridlog, logging, time
        hybridlog.setup(log_dir="logs")
        for word in ("one", "two", "three"):
            time.sleep(0.01)
            logging.info(word)
    """
    tokyo = {"TZ": "JST-9"}
    harness.run_script(tmp_path, code, env=tokyo)
    logs = tmp_path / "logs"
    local = re.search(r"^(\[.*?\]).* two$", (logs / "rank0.log").read_text(), re.MULTILINE)[1]
    utc = hybridlog("view", logs, "--grep", "two").out[:23]
    for time in (local, utc):
        command = [sys.executable, "-m", "hybridlog", "view", logs, "--since", time]
        result = harness.run([*command, "--until", time], env=tokyo)
        assert [line.split()[-1] for line in result.stdout.splitlines()] == ["two"]
        assert (f"local time, as in rank<N>.log: {utc}Z" in result.stderr) == (time == local)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--tail", "-3"], "'-3' is no number of lines"),
        (["-n", "ten"], "'ten' is no number of lines"),
        (["--since", "10"], "'10' is no time"),
        (["--since", ""], "'' is no time"),
        (["--until", "yesterday"], "'yesterday' is no time"),
        (["--since", "25:00"], "'25:00' is no time: hour"),
        (["--since", "2026-02-30"], "'2026-02-30' is no time: day"),
        (["--since", "09:30+25"], "'09:30+25' is no time"),
        (["--since", "1m", "--until", "2m"], "09:59:00.000Z is after --until 2026-03-01T09:58"),
        (["--since", "09:50", "--until", "09:40"], "09:50:00.000Z is after --until"),
        (["--step", "45-40"], "'45-40' is no step"),
        (["--step", "last"], "'last' is no step"),
        (["--where", "loss"], "'loss' is no condition"),
        (["--where", "loss>="], "'loss>=' is no condition"),
        (["--where", "loss=>3"], "'loss=>3' is no condition"),
        (["--where", "=3"], "'=3' is no condition"),
        (["--where", "loss>high"], "'loss>high' needs a number"),
        (["--where", "loss>nan"], "write loss=nan"),
        (["--attempt", "last"], "'last'"),
        (["--attempt", "0"], "there is no attempt 0: the files hold 1 attempt"),
        (["--attempt", "2"], "there is no attempt 2: the files hold 1 attempt"),
    ],
)
def test_a_bad_value_is_named(times, flags, cause):
    result = hybridlog("view", times, *flags)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


@pytest.mark.parametrize("command", ["view", "report"])
def test_a_wrong_flag_gets_the_commands_own_usage(times, command):
    result = hybridlog(command, times, "--colour")
    assert result.status == 2
    assert result.err.startswith(f"usage: hybridlog {command} ")
    assert result.err.endswith(f"hybridlog {command}: error: unrecognized arguments: --colour\n")


def test_attempts_are_numbered_as_report_numbers_them(tmp_path):
    """Each has the same pids, as in a container, and one host's clock is far behind."""
    for attempt, size in enumerate((3, 2, 3), 1):
        at = 100 * attempt
        for rank in range(size):
            where = {"host": f"node{rank // 2}", "clock_error": -70 * (rank // 2)}
            writer = Writer(tmp_path, rank, size, **where)
            writer.start(at, restart=attempt, start_ticks=at).log(at + 1, f"rank-{attempt}")
            worker = Writer(tmp_path, rank, size, pid=500 + rank, **where)
            worker.start(at + 2, role="worker", parent=100 + rank).log(at + 3, f"worker-{attempt}")
            worker.end(at + 4)
            writer.log(at + 50, f"last-{attempt}", step=attempt).end(at + 51)
    for attempt in (1, 2, 3):
        report = report_json(tmp_path, "--attempt", attempt)
        assert {rank["last_step"] for rank in report["ranks"]} == {attempt}
        flags = (tmp_path, "--attempt", attempt, "--no-collapse")
        expected = ["start", f"rank-{attempt}", "start", f"worker-{attempt}", "end"]
        expected += [f"last-{attempt}", "end"]
        assert sorted(messages(*flags).split()) == sorted(expected * len(report["ranks"]))
        assert messages(*flags, "--rank", 1, "--since", "2s") == f"last-{attempt} end"
        assert messages(*flags, "--logger", "train", "-n", 1) == f"last-{attempt}"


def test_what_a_process_wrote_before_it_had_its_rank_is_in_its_attempt(tmp_path):
    for rank in started(tmp_path, 2):
        rank.end(2)
    early = Writer(tmp_path, 0, 1, pid=201).start(50, role="worker", in_job=False)
    early.log(51, "early").event(52, "leave")
    started(tmp_path, 2, seconds=52.1, first_pid=200)
    assert messages(tmp_path, "--attempt", 1, "--logger", "train") == "forward"
    assert messages(tmp_path, "--attempt", 2, "--logger", "train") == "early forward"


def test_a_history_has_its_part_in_the_tail_the_end_and_the_attempt(tmp_path):
    Writer(tmp_path, 0, 1).start().log(1, "file1")
    Writer(tmp_path, 0, 1).start(100, restart=1, start_ticks=7).log(101, "file2")
    saying((2, "killed"), (102, "late"), (200, "last"), pid=100).save(tmp_path, 0)
    assert messages(tmp_path, "--history", "--tail", 3) == "file2 late last"
    assert messages(tmp_path, "--history", "--since", "98s") == "late last"
    assert messages(tmp_path, "--history", "--attempt", 1) == "start file1 killed"
    assert messages(tmp_path, "--history", "--attempt", 1, "-n", 1) == "killed"
