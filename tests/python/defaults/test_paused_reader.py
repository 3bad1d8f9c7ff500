"""A reader of a pipe that pauses, as a pager does, loses nothing."""

import signal
import subprocess
import sys
import time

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
        load = f"import ctypes, logging, os, hybridlog\nprobe = ctypes.PyDLL({str(probe_path)!r})\n"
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
        "standard handler": (BASIC, "probe.count_up_on_threads(1, 50_000)"),
    }
    processes = {name: piped(start, READY, log) for name, (start, log) in programs.items()}
    for process in processes.values():
        assert process.stdout.readline() == "ready\n"
    time.sleep(8)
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
