"""A fatal signal writes what is pending, and then does what it would have done without us."""

import re
import signal

import pytest
from harness import SECONDS_WITHHELD
from process_life import (
    HOLD_HANDLERS,
    NEEDS_PYTHON,
    SET_UP,
    messages,
    program,
    with_any_handler,
    with_our_handlers,
)

SIGNALS = {
    "segfault": signal.SIGSEGV,
    "bus": signal.SIGBUS,
    "divide": signal.SIGFPE,
    "illegal": signal.SIGILL,
    "abort": signal.SIGABRT,
    "overflow": signal.SIGSEGV,
    "throw": signal.SIGABRT,
    "allocator": signal.SIGSEGV,
}
ONE_ARENA = {"MALLOC_ARENA_MAX": 1}  # so that the crash blocks every thread's malloc


@pytest.mark.parametrize("how", SIGNALS)
def test_crash_with_the_gil_held_writes_pending_records_to_stderr(troubled, how):
    code = NEEDS_PYTHON + HOLD_HANDLERS + f"trouble.log_then_crash({how.encode()}, 1000)"
    result = troubled(code, status=-SIGNALS[how], env=ONE_ARENA)
    written = re.findall(r"record \d+|last words", result.stderr)
    assert written == [*(f"record {i}" for i in range(1000)), "last words"]


@pytest.mark.parametrize("how", SIGNALS)
@with_our_handlers
def test_crash_on_a_thread_writes_pending_records_to_our_handlers(
    troubled, tmp_path, how, handlers
):
    code = SET_UP[handlers] + f"trouble.log_then_crash_on_thread({how.encode()})"
    result = troubled(code, status=-SIGNALS[how], env=ONE_ARENA)
    assert messages(tmp_path) == ["last words"]
    assert result.stderr.count("last words") == 1
    assert f"received {SIGNALS[how].name}" in (tmp_path / "rank0.log").read_text()


@pytest.mark.parametrize("how", ["segfault", "abort", "overflow"])
@pytest.mark.parametrize("first", ["faulthandler.enable()", "probe.info(b'')"])
def test_faulthandlers_report_is_unchanged(troubled, how, first):
    code = f"""
        import faulthandler
        {first}
        faulthandler.enable()
        {HOLD_HANDLERS}
        trouble.log_then_crash({how.encode()}, 0)
    """

    def report(**env):
        lines = troubled(program(NEEDS_PYTHON, code), status=-SIGNALS[how], env=env).stderr
        # Whether our delivery thread is at work, and so listed, is a matter of timing.
        parts = r"Fatal Python error.*|Current thread(?= 0x)|Stack \(most| +File .*main.py.*"
        return lines, re.findall(parts, lines)

    text, with_us = report()
    assert text.count("last words") == 1
    assert len(with_us) == 3
    assert with_us == report(HYBRIDLOG_SIGNALS=0)[1]


def test_crash_needs_little_of_a_signal_stack_that_is_not_ours(troubled):
    code = NEEDS_PYTHON + HOLD_HANDLERS + "trouble.log_then_crash_on_small_stack()"
    assert "last words 0.000" in troubled(code, status=-signal.SIGSEGV).stderr


@with_any_handler
def test_crash_ends_within_2_s_though_nobody_reads_its_output(troubled, tmp_path, handlers):
    code = f"""
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            os.dup2(os.pipe()[1], 2)
            {SET_UP[handlers].strip()}
            withheld = seconds_withheld("self", [os.getpid()])
            os.write(writing, b"%f %f" % (time.monotonic(), withheld))
            trouble.log_then_crash(b"segfault", 10_000)

        os.close(writing)
        start, withheld_before = map(float, os.read(reading, 100).split())
        alive_at = now = start
        while state_of(child, child) != "Z":
            alive_at = now
            time.sleep(0.01)
            now = time.monotonic()
        print(alive_at - start - (seconds_withheld(child, [child]) - withheld_before))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGSEGV
    """
    assert float(troubled(program(SECONDS_WITHHELD, code)).stdout) <= 2
    assert messages(tmp_path)[-1] == "last words"


def test_crash_with_too_much_to_write_keeps_the_newest_and_counts_the_rest(troubled):
    code = """
        import subprocess
        reader = '''if True:
            import os, time
            while chunk := os.read(0, 16384):
                os.write(1, chunk)
                time.sleep(0.005)
        '''
        pipe = subprocess.Popen([sys.executable, "-S", "-c", reader], stdin=subprocess.PIPE).stdin
        os.dup2(pipe.fileno(), 2)
        trouble.log_then_crash(b"segfault", 300_000)
    """
    text = troubled(program(NEEDS_PYTHON, HOLD_HANDLERS, code), status=-signal.SIGSEGV).stdout
    assert "last words" in text[-1000:]
    (dropped,) = re.findall(r"dropped (\d+) native records: the process is ending", text)
    assert len(re.findall(r"record \d+", text)) + int(dropped) == 300_000


def test_signals_are_left_alone_when_the_variable_says_so(troubled):
    code = """
        def caught():
            status = dict(line.split(":", 1) for line in open("/proc/self/status"))
            return int(status["SigCgt"], 16) & 0x7FFFFFFF  # libc has two of its own above these

        def has_signal_stack():
            stack = (ctypes.c_size_t * 3)()
            ctypes.CDLL(None).sigaltstack(None, stack)
            return stack[0] != 0

        before = caught()
        hybridlog.setup()
        probe.info(b"first")
        print(caught() != before, has_signal_stack())
    """
    assert troubled(code).stdout == "True True\n"
    assert troubled(code, env={"HYBRIDLOG_SIGNALS": 0}).stdout == "False False\n"


@with_any_handler
def test_forked_child_writes_only_its_own_records_when_it_crashes(troubled, tmp_path, handlers):
    code = f"""
        probe.info_on_thread(b"parent")
        if os.fork() == 0:
            {HOLD_HANDLERS}
            trouble.log_then_crash(b"segfault", 0)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGSEGV
    """
    result = troubled(program(SET_UP[handlers], code))
    assert result.stderr.count("last words") == (handlers != "standard")
    assert messages(tmp_path) == ["parent", "last words"]
