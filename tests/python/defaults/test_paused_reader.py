"""A reader of a pipe that pauses, as a pager does, loses nothing."""

import ctypes
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import environment
from process_life import program


@pytest.fixture
def piped(tmp_path, probe_path):
    """Starts programs whose stderr nobody reads yet."""
    started = []

    def start(*code):
        folder = tmp_path / str(len(started))
        folder.mkdir()
        load = "import ctypes, logging, os, time, hybridlog\n"
        load += f"probe = ctypes.PyDLL({str(probe_path)!r})\n"
        command = [sys.executable, "-c", program(load, *code)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=folder, env=environment(), **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


SETUP = "hybridlog.setup(format='%(message)s', log_dir='.', buffered={})\n"
BASIC = "logging.basicConfig(format='%(message)s', level='INFO')\n"
READY = "print('ready', flush=True)\n"
PYTHON = "for i in range(50_000): logging.info('record %d', i)\n"
NATIVE = "probe.count_up(50_000)\n"
ON_THREAD = "probe.count_up_on_threads(1, 50_000)\n"
WORKER = f"""
import multiprocessing
def work():
    {NATIVE}
multiprocessing.get_context("fork").Process(target=work).start()
"""


@pytest.mark.extended
def test_every_line_arrives_after_a_pause_longer_than_any_patience(piped):
    programs = {
        "Python": (SETUP.format(False), PYTHON),
        "Python, buffered": (SETUP.format(True), PYTHON),
        "native, at exit": (SETUP.format(False), NATIVE),
        "native, in a worker": (SETUP.format(False), WORKER),
        "native, before exec": (SETUP.format(False), NATIVE + "os.execlp('true', 'true')"),
        "standard handler": (BASIC, ON_THREAD),
        "standard handler, native exit": (
            BASIC,
            ON_THREAD + "time.sleep(1); ctypes.PyDLL(None).exit(0)",
        ),
    }
    processes = {name: piped(start, READY, log) for name, (start, log) in programs.items()}
    for process in processes.values():
        assert process.stdout.readline() == "ready\n"
    time.sleep(12)  # which outlasts each of the steps in which an exit gives up
    for name, process in processes.items():
        lines = process.communicate(timeout=120)[1].replace("thread 0 ", "").splitlines()
        assert lines == [f"record {i}" for i in range(50_000)], name
        assert process.returncode == 0


def test_native_calls_and_the_files_go_on_and_ctrl_c_ends_a_python_calls_wait(piped, tmp_path):
    code = """
        print(open("rank0.log").read().count("record"), flush=True)
        try:
            logging.info("waits")
        except KeyboardInterrupt:
            os._exit(7)
    """
    process = piped(SETUP.format(False), NATIVE, code)
    assert process.stdout.readline() == "50000\n"
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 7


@pytest.mark.extended
def test_a_handler_has_time_to_go_on_after_its_reader_has(piped):
    code = """
        class Slow(logging.StreamHandler):
            def flush(self):
                time.sleep(0.2)
        logging.basicConfig(format="%(message)s", level="INFO", handlers=[Slow()])
        for message in (b"x" * 100_000, b"second", b"third"):
            probe.info_on_thread(message)
        print("ready", flush=True)
        logging.info("python")
    """
    process = piped(code)
    assert process.stdout.readline() == "ready\n"
    time.sleep(1.5)
    assert process.communicate(timeout=60)[1].split()[1:] == ["second", "third", "python"]


@pytest.mark.extended
def test_no_line_passes_those_of_a_thread_that_is_held_up_in_its_write(piped):
    process = piped(BASIC, READY, "probe.count_up_on_threads(1, 10_000); time.sleep(2)")
    assert process.stdout.readline() == "ready\n"
    time.sleep(1)
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    (writer,) = (int(one.name) for one in threads if "hybridlog-py" in (one / "comm").read_text())
    # As on a busy machine, that one thread gets no processor for a while.
    ptrace, seize, interrupt, detach = ctypes.CDLL(None).ptrace, 0x4206, 0x4207, 17
    if ptrace(seize, writer, None, None) != 0:
        pytest.skip("this system forbids ptrace")
    ptrace(interrupt, writer, None, None)
    time.sleep(0.1)
    with pytest.raises(subprocess.TimeoutExpired):
        process.communicate(timeout=0.5)
    assert ptrace(detach, writer, None, None) == 0
    lines = process.communicate(timeout=120)[1].splitlines()
    assert lines == [f"thread 0 record {i}" for i in range(10_000)]
