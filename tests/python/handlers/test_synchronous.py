"""HYBRIDLOG_SYNC=1: a native call returns only once its line is written."""

import re
import signal

import pytest
from process_life import NEEDS_PYTHON, SET_UP, messages, program, with_our_handlers

SYNC = {"HYBRIDLOG_SYNC": 1}
COUNTED = [f"record {i}" for i in range(50)]


def killed(troubled, *parts):
    return troubled(program(*parts), env=SYNC, status=-signal.SIGKILL, timeout=60)


@with_our_handlers
@pytest.mark.parametrize("library", ["trouble", "free_trouble"])
@pytest.mark.parametrize("on_thread", [0, 1])
def test_lines_outlive_a_sigkill_straight_after_the_call(
    troubled, tmp_path, handlers, library, on_thread
):
    result = killed(troubled, SET_UP[handlers], f"{library}.count_up_then_die(50, {on_thread})")
    assert messages(tmp_path) == COUNTED
    assert re.findall(r"record \d+", result.stderr) == COUNTED


def test_buffered_is_overridden_for_pythons_lines_too(troubled, tmp_path):
    code = "logging.info('last'); ctypes.PyDLL(None)._exit(0)"
    troubled(SET_UP["buffered"] + code, env=SYNC)
    assert messages(tmp_path) == ["last"]


def test_forked_child_is_synchronous_too(troubled, tmp_path):
    code = """
        probe.info(b"parent")
        if os.fork() == 0:
            trouble.count_up_then_die(50, 0)
        os.wait()
    """
    troubled(program(SET_UP["setup"], code), env=SYNC)
    assert messages(tmp_path) == ["parent", *COUNTED]


@pytest.mark.parametrize(
    "set_up",
    ["logging.root.setLevel('INFO')\n", NEEDS_PYTHON],
    ids=["no handler", "the program's own"],
)
def test_line_that_no_handler_of_ours_can_write_goes_to_stderr(troubled, set_up):
    result = killed(troubled, set_up, "trouble.count_up_then_die(50, 1)")
    assert re.findall(r"record \d+", result.stderr) == COUNTED


def test_line_does_not_wait_behind_a_record_that_needs_python(troubled, tmp_path):
    code = """
        import threading
        logging.getLogger("filtered").addFilter(lambda record: threading.Event().wait())
        probe.info_to_on_thread(b"filtered", b"stuck")
        trouble.count_up_then_die(50, 0)
    """
    killed(troubled, SET_UP["setup"], code)
    assert messages(tmp_path) == COUNTED


@pytest.mark.parametrize(("ours", "on_stderr"), [(False, COUNTED), (True, [])])
def test_a_handler_that_needs_python_still_gets_each_record_once(script, tmp_path, ours, on_stderr):
    code = f"""
        if {ours}:
            logging.root.addHandler(hybridlog.FileHandler("ours.log"))
        probe.count_up(50)
    """
    result = script(program(NEEDS_PYTHON, code), env=SYNC)
    assert messages(tmp_path) == COUNTED
    assert re.findall(r"record \d+", result.stderr) == on_stderr


def test_quiet_rank_stays_quiet(troubled):
    code = "hybridlog.set_rank(1, 2); hybridlog.setup(); trouble.count_up_then_die(50, 0)"
    assert killed(troubled, code).stderr == ""
