"""`faulthandler.dump_traceback_later(exit=True)` ends a process with no exit handler or signal."""

import json
import signal
import sys

import pytest
from harness import extended, run
from recorded import events

START = """
import faulthandler
from faulthandler import cancel_dump_traceback_later as cancel_unseen
hybridlog.setup(log_dir=".")
hybridlog.set_context(step=4)
"""


def kind_in_report(folder):
    command = [sys.executable, "-m", "hybridlog", "report", "--json", folder]
    return json.loads(run(command, status=None).stdout)["first_failure"]["kind"]


@pytest.mark.parametrize("arguments", ["1, exit=True", extended("1, False, sys.stderr, True")])
def test_the_timeout_is_an_exit_even_while_the_gil_is_held(watched, tmp_path, arguments):
    code = f"faulthandler.dump_traceback_later({arguments})\nstuck.sleep_long()"
    assert watched(START + code, status=1).stderr.startswith("Timeout (0:00:01)!\n")
    (end,) = events(tmp_path, "end", "rank0.*[ls]")
    assert (end["status"], end["by"], end["step"]) == (1, "faulthandler", 4)
    assert kind_in_report(tmp_path) == "exception"


@pytest.mark.extended
@pytest.mark.parametrize(
    "change",
    [
        "faulthandler.cancel_dump_traceback_later()",
        "faulthandler.dump_traceback_later(600, exit=True)",
        "faulthandler.dump_traceback_later(0.01); time.sleep(0.2)",
        "cancel_unseen(); wait_for(lambda: not recorded('end', '*.status'))",
    ],
    ids=["cancelled", "renewed", "without exit", "cancelled unseen"],
)
def test_a_timer_that_is_stopped_at_the_last_moment_leaves_no_end(watched, tmp_path, change):
    code = f"""
faulthandler.dump_traceback_later(1.5, exit=True)
wait_for(lambda: recorded("end", "*.status"))
{change}
os.kill(os.getpid(), signal.SIGKILL)
"""
    watched(START + code, status=-signal.SIGKILL)
    assert events(tmp_path, "end", "rank0.*[ls]") == []


def test_a_kill_before_the_timeout_is_a_kill(watched, tmp_path):
    code = """
faulthandler.dump_traceback_later(600, exit=True)
wait_for(lambda: recorded("progress", "*.status"))
os.kill(os.getpid(), signal.SIGKILL)
"""
    watched(START + code, status=-signal.SIGKILL)
    assert kind_in_report(tmp_path) == "killed"


def test_a_cancelled_timer_leaves_no_thread_and_the_exit_is_the_programs(watched, tmp_path):
    code = """
for _ in range(100):
    faulthandler.dump_traceback_later(600, exit=True)
    faulthandler.cancel_dump_traceback_later()
os.system(f"cat /proc/{os.getpid()}/task/*/comm")
faulthandler.dump_traceback_later(600, exit=True)
"""
    names = watched(START + code).stdout.split()
    assert "hybridlog-watch" in names
    assert "hybridlog-timer" not in names
    assert [(end["status"], end.get("by")) for end in events(tmp_path, "end", "rank0.*[ls]")] == [
        (0, None)
    ]
