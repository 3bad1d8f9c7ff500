"""A process whose main code has ended says so, though its exit is cut short or hangs."""

import signal

import pytest
from harness import extended, run_script
from recorded import events, main_thread, python_lines

TERMINATED_AT_EXIT = """
import atexit, signal, sys, hybridlog
if "run" not in sys.orig_argv:
    hybridlog.setup(log_dir=".")
atexit.register(signal.raise_signal, signal.SIGTERM)
"""
RUN = ("-m", "hybridlog", "run", "--log-dir", ".")


@pytest.mark.parametrize(
    ("launcher", "ending", "status"),
    [
        ((), "pass", 0),
        ((), "sys.exit(259)", 3),
        extended((), "sys.exit()", 0),
        extended((), "sys.exit('no data')", 1),
        extended((), "try: sys.exit(2)\nexcept SystemExit: pass", 0),
        ((), "raise SystemExit(2)", None),
        extended((), "try: 1 / 0\nfinally: pass", None),
        extended(("-m", "main"), "pass", 0),
        extended(("-m", "main"), "sys.exit(2)", 2),
        (RUN, "raise SystemExit(2)", 2),
        extended(RUN, "pass", 0),
    ],
)
def test_a_signal_during_the_exit_has_the_status(tmp_path, launcher, ending, status):
    run_script(tmp_path, TERMINATED_AT_EXIT + ending, launcher=launcher, status=-signal.SIGTERM)
    assert events(tmp_path, "signal")[0]["exit_status"] == status


def test_a_signal_before_the_end_has_none(tmp_path):
    code = TERMINATED_AT_EXIT + "signal.raise_signal(signal.SIGTERM)"
    run_script(tmp_path, code, status=-signal.SIGTERM)
    assert "exit_status" not in events(tmp_path, "signal")[0]


@pytest.mark.parametrize(
    "start", ["atexit.register(hang)", extended("threading.Thread(target=hang).start()")]
)
def test_an_exit_that_hangs_is_a_stall_with_stacks(watched, tmp_path, start):
    code = f"""
import atexit

def hang():
    wait_for(lambda: any("exit_status" in each["hybridlog"] for each in recorded("stall")))

hybridlog.setup(log_dir=".", stall_seconds=0.1)
{start}
"""
    watched(code, timeout=30)
    stall = next(each for each in events(tmp_path, "stall") if "exit_status" in each)
    hanging = main_thread(stall) if "atexit" in start else stall["threads"][1]
    assert stall["exit_status"] == 0
    assert python_lines(tmp_path, hanging["python"])[-1].startswith("wait_for(lambda: any(")


def test_ctrl_c_ends_by_its_signal_whatever_is_imported_to_record_it(script):
    code = """
        hybridlog.setup(log_dir=".")
        class Late:
            def __str__(self):  # as a namedtuple does in a module that is first needed now
                return eval("'late'")
        sys.excepthook = lambda *_: None
        raise KeyboardInterrupt(Late())
    """
    script(code, status=-signal.SIGINT)
