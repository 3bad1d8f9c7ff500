"""setup(): the console, the files and their events, outside a real job."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest
from harness import environment

JOB = {"WORLD_SIZE": 4, "LOCAL_RANK": 0}


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def messages(path):
    return [line["message"] for line in records(path) if "hybridlog" not in line]


def events(path):
    return [line["hybridlog"] for line in records(path) if "hybridlog" in line]


def test_basic_config_works_after_the_import_and_setup_twice_shows_each_line_once(script):
    result = script("""
        logging.basicConfig(level="INFO", format="basic %(message)s")
        probe.info(b"one")
        hybridlog.setup(format="first %(message)s")
        hybridlog.setup(format="second %(message)s")
        probe.info(b"two")
        logging.info("three")
        probe.debug(b"off")
    """)
    assert result.stderr == "basic one\nsecond two\nsecond three\n"


def test_the_files_hold_every_record_and_how_the_process_began_and_ended(script, tmp_path):
    for status in (0, 3):
        result = script(
            f"""
            hybridlog.setup(log_dir="logs/deep")
            hybridlog.setup(log_dir="logs/deep")
            probe.info(b"native")
            logging.info("python")
            sys.exit({status})
            """,
            status=status,
        )
    path = tmp_path / "logs/deep/rank0.jsonl"
    assert messages(path) == ["native", "python"] * 2
    assert [(event["event"], event.get("status")) for event in events(path)] == [
        *(("start", None), ("end", 0), ("start", None), ("end", 3))
    ]
    start = events(path)[0]
    assert (start["version"], start["role"], start["in_job"]) == (3, "rank", False)
    assert re.fullmatch(
        r"\[[-\d :,]+\]\[INFO\]\[probe.cpp:\d+:info\] native\n.*python\n", result.stderr
    )
    assert result.stderr in path.with_suffix(".log").read_text()


def test_an_uncaught_exception_is_filed_and_shown_once(script, tmp_path):
    result = script("hybridlog.setup(log_dir='.')\nraise KeyError('gone')", status=1)
    _, exception, end = records(tmp_path / "rank0.jsonl")
    assert exception["hybridlog"] == {"event": "exception", "type": "KeyError", "text": "'gone'"}
    assert exception["exception"] == result.stderr.rstrip("\n")
    assert end["hybridlog"] == {"event": "end", "status": 1}


def test_a_second_call_moves_to_the_new_folder(script, tmp_path):
    script("""
        hybridlog.setup(log_dir="a")
        probe.info_on_thread(b"first")
        hybridlog.setup("WARNING", log_dir="b")
        probe.info(b"off")
        probe.warning(b"second")
        hybridlog.setup()
        probe.warning(b"third")
    """)
    for folder, message in (("a", "first"), ("b", "second")):
        path = tmp_path / folder / "rank0.jsonl"
        assert messages(path) == [message]
        assert [event["event"] for event in events(path)] == ["start", "leave"]


def test_half_a_line_left_by_a_killed_process_spoils_no_other(script, tmp_path):
    (tmp_path / "rank0.jsonl").write_text('{"time":"20')
    script("hybridlog.setup(log_dir='.')")
    cut, start, _ = (tmp_path / "rank0.jsonl").read_text().splitlines()
    assert (cut, json.loads(start)["hybridlog"]["event"]) == ('{"time":"20', "start")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("log_dir='a file/logs'", "a file/logs: Not a directory. Pass a log_dir"),
        ("log_dir='a file'", "a file: Not a directory"),
        ("log_dir='taken'", "taken/rank0.jsonl: Is a directory"),
        ("level='LOUD'", "unknown level 'LOUD'"),
        ("console_ranks='some'", "console_ranks must be"),
        ("console_ranks=[0.5]", "console_ranks must be"),
        ("format='no fields'", "Invalid format"),
    ],
)
def test_a_bad_argument_is_named_and_the_earlier_setup_stays(script, tmp_path, arguments, error):
    (tmp_path / "a file").touch()
    (tmp_path / "taken/rank0.jsonl").mkdir(parents=True)
    result = script(f"""
        hybridlog.setup(log_dir="good", format="%(message)s")
        try:
            hybridlog.setup({arguments})
        except (OSError, ValueError) as error:
            print(error)
        probe.info(b"still here")
    """)
    assert error in result.stdout
    assert result.stderr == "still here\n"
    assert messages(tmp_path / "good/rank0.jsonl") == ["still here"]


@pytest.mark.parametrize(
    ("console_ranks", "env", "is_shown"),
    [
        (0, {}, False),
        (3, {}, True),
        (-1, {}, True),
        ([1, 2], {}, False),
        ("all", {}, True),
        (0, {"HYBRIDLOG_CONSOLE_RANKS": "0, -1"}, True),
        ("all", {"HYBRIDLOG_CONSOLE_RANKS": "2"}, False),
    ],
)
def test_a_quiet_rank_shows_only_errors_and_files_all(
    script, tmp_path, console_ranks, env, is_shown
):
    result = script(
        f"""
        hybridlog.setup(log_dir=".", console_ranks={console_ranks!r}, format="%(message)s")
        probe.warning(b"warning")
        logging.info("info")
        probe.error(b"error")
        """,
        env={**JOB, "RANK": 3, **env},
    )
    shown = ["warning", "info", "error"] if is_shown else ["error"]
    assert result.stderr.splitlines() == [f"[Rank 3] {message}" for message in shown]
    assert messages(tmp_path / "rank3.jsonl") == ["warning", "info", "error"]


def test_the_environment_overrides_the_level_and_a_bad_value_is_named(script):
    result = script(
        "hybridlog.setup('ERROR', format='%(message)s')\nprobe.debug(b'on')\nlogging.debug('off')",
        env={"HYBRIDLOG_LEVEL": "INFO,probe=DEBUG", "HYBRIDLOG_CONSOLE_RANKS": "first"},
    )
    complaint, line = result.stderr.splitlines()
    assert "HYBRIDLOG_CONSOLE_RANKS='first'" in complaint
    assert line == "on"


def test_console_and_files_follow_a_rank_that_is_set_later(script, tmp_path):
    result = script("""
        hybridlog.setup(log_dir=".", format="%(message)s")
        probe.info_on_thread(b"alone")
        hybridlog.set_rank(2, 4)
        probe.info(b"quiet")
        probe.error(b"loud")
    """)
    assert result.stderr == "alone\n[Rank 2] loud\n"
    assert messages(tmp_path / "rank0.jsonl") == ["alone"]
    assert messages(tmp_path / "rank2.jsonl") == ["quiet", "loud"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_inherit_the_setup_the_rank_and_the_context(script, tmp_path, method):
    result = script(f"""
        import multiprocessing

        def work():
            probe.info(b"native")
            logging.error("python")

        if __name__ == "__main__":
            hybridlog.set_rank(1, 2)
            hybridlog.set_context(epoch=5)
            hybridlog.setup(log_dir=".", format="%(processName)s %(message)s")
            worker = multiprocessing.get_context({method!r}).Process(target=work, name="helper")
            worker.start()
            worker.join()
            print(worker.pid)
    """)
    assert result.stderr == "helper [Rank 1] python\n"
    lines = [
        line for line in records(tmp_path / "rank1.jsonl") if line["pid"] == int(result.stdout)
    ]
    start, native, python, end = lines
    assert (start["hybridlog"]["role"], end["hybridlog"]["status"]) == ("worker", 0)
    assert [(line["message"], line["rank"], line["epoch"]) for line in (native, python)] == [
        *(("native", 1, 5), ("python", 1, 5))
    ]
    assert not (tmp_path / "rank0.jsonl").exists()


@pytest.mark.parametrize("no_color", ["", "1"])
def test_the_console_is_coloured_on_a_terminal_unless_no_color_is_set(probe_path, no_color):
    code = (
        "import ctypes, hybridlog, logging; hybridlog.setup(format='%(levelname)s %(message)s');"
        f"ctypes.CDLL({str(probe_path)!r}).warning(b'native'); logging.warning('python')"
    )
    controller, terminal = pty.openpty()
    env = environment(NO_COLOR=no_color, TERM="xterm")
    subprocess.run([sys.executable, "-c", code], stderr=terminal, env=env, check=True, timeout=60)
    shown = b""
    while b"python\r\n" not in shown:
        shown += os.read(controller, 1000)
    os.close(terminal)
    os.close(controller)
    level = "WARNING" if no_color else "\x1b[33mWARNING\x1b[0m"
    assert shown.decode() == f"{level} native\r\n{level} python\r\n"


def test_a_change_of_rank_does_not_deadlock_with_a_handler_that_looks_up_a_logger(script):
    out = script(
        """
        import threading
        inside = threading.Event()

        class Slow(logging.Handler):
            def emit(self, record):
                inside.set()
                time.sleep(0.3)
                logging.getLogger("looked up")
                print(record.getMessage())

        hybridlog.setup(log_dir=".")
        logging.root.addHandler(Slow())
        threading.Thread(target=logging.info, args=["python"]).start()
        inside.wait()
        probe.info_on_thread(b"native")
        hybridlog.set_rank(1, 2)
    """,
        timeout=60,
    ).stdout
    assert out == "python\nnative\n"


def test_what_the_program_set_on_the_console_outlasts_a_change_of_rank(script):
    result = script("""
        hybridlog.setup()
        logging.root.handlers[0].setFormatter(logging.Formatter("mine %(message)s"))
        hybridlog.set_rank(0, 2)
        probe.info(b"native")
    """)
    assert result.stderr == "mine native\n"


def test_a_second_call_files_the_exception_past_a_replaced_hook_and_only_once(script, tmp_path):
    code = """
        hybridlog.setup(log_dir=".")
        sys.excepthook = sys.__excepthook__
        hybridlog.setup(log_dir=".")
        sys.excepthook = lambda *error, earlier=sys.excepthook: earlier(*error)
        hybridlog.setup(log_dir=".")
        raise KeyError
    """
    script(code, status=1)
    assert [event["event"] for event in events(tmp_path / "rank0.jsonl")] == [
        "start",
        "exception",
        "end",
    ]
