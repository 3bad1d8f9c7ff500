"""The status file of a live rank is there, and is renewed."""

import signal

import pytest
from harness import extended
from recorded import events, main_thread, python_lines
from run_files import hybridlog

# Another process ends this one, once the status file has had that many different times.
UNTIL_RENEWED = r'''
import subprocess

def kill_after_renewals(count):
    code = f"""
import glob, os, re, time
times = set()
while len(times) <= {count}:
    for path in glob.glob("*.status"):
        times.update(re.findall('"time":"(.{{32}}).*"event":"progress"', open(path).read()))
    time.sleep(0.02)
os.kill({os.getpid()}, 9)
"""
    subprocess.Popen([sys.executable, "-c", code])
'''


@pytest.mark.parametrize(
    ("wipe", "then"),
    [
        ("shutil.rmtree('out/logs'); os.mkdir('out/logs')", "pass"),
        (
            "shutil.rmtree('out'); steps(1.5); os.makedirs('out/logs')",
            "hybridlog.set_context(step=time.time())",
        ),
        extended("os.rename('out', 'old'); os.makedirs('out/logs')", "logging.info('on')"),
        extended("[os.remove(path) for path in glob.glob('out/logs/*')]", "pass"),
    ],
)
def test_a_kill_is_seen_after_the_folder_was_wiped(watched, tmp_path, wipe, then):
    code = f"""
        import shutil
        def steps(seconds):
            for step in range(int(seconds * 20)):
                hybridlog.set_context(step=step), time.sleep(0.05)
        hybridlog.setup(log_dir="out/logs")
        {wipe}
        while not (recorded("progress", "out/logs/*.status") and glob.glob("out/logs/*.jsonl")):
            {then}
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    watched(code, status=-signal.SIGKILL, timeout=60)
    logs = tmp_path / "out/logs"
    (start,) = events(logs, "start")
    assert events(logs)[0] == start
    assert events(logs, "progress", start["status_file"])[0]["pid"] == start["pid"]
    status, report, _ = hybridlog("report", logs)
    assert (status, "killed" in report) == (1, True)


def test_a_folder_that_is_deleted_just_before_the_end_stays_away(watched, tmp_path):
    watched("import shutil\nhybridlog.setup(log_dir='logs')\nshutil.rmtree('logs')")
    assert not (tmp_path / "logs").exists()


@pytest.mark.extended
@pytest.mark.no_asan
def test_it_is_renewed_while_the_disk_of_another_file_hangs(watched, tmp_path, hanging_calls_path):
    code = f"""
system = ctypes.PyDLL({str(hanging_calls_path)!r})
hybridlog.setup(log_dir=".", stall_seconds=None)
hybridlog.set_context(step=5)
logging.root.addHandler(hybridlog.FileHandler("other.log"))
wait_for(lambda: recorded("progress", "*.status"))
system.hang_writes_to(b"other.log")
kill_after_renewals(1)
logging.info("stuck")
"""
    env = {"LD_PRELOAD": hanging_calls_path}
    watched(UNTIL_RENEWED + code, env=env, status=-signal.SIGKILL, timeout=60)
    (last,) = events(tmp_path, pattern="*.status")
    assert (last["event"], last["step"]) == ("progress", 5)
    assert last["idle"] >= 3


def test_a_fork_that_waits_for_a_lock_is_a_stall(watched, tmp_path):
    code = """
def hold():
    with logging._lock:
        is_held.set()
        wait_for(lambda: recorded("stall"))

hybridlog.setup(log_dir=".", stall_seconds=0.3)
is_held = threading.Event()
threading.Thread(target=hold).start()
is_held.wait()
os.fork() or os.kill(os.getpid(), signal.SIGKILL)
"""
    watched(code, timeout=30)
    (line,) = python_lines(tmp_path, main_thread(events(tmp_path, "stall")[0])["python"])
    assert line.startswith("os.fork()")


def test_it_is_renewed_while_a_librarys_destructor_hangs(watched, tmp_path):
    code = """
hybridlog.setup(log_dir=".", stall_seconds=0.1)
ctypes.CDLL(None).on_exit(free_stuck.sleep_long, None)
kill_after_renewals(2)
"""
    watched(UNTIL_RENEWED + code, status=-signal.SIGKILL, timeout=60)
    assert events(tmp_path, "stall")[-1]["exit_status"] == 0


def test_an_exec_takes_the_file_away_and_one_that_fails_does_not(watched):
    code = """
        hybridlog.setup(log_dir=".", stall_seconds=0.1)
        try:
            os.execv("missing", ["missing"])
        except FileNotFoundError:
            wait_for(lambda: recorded("progress", "*.status"))
        os.execvp("ls", ["ls"])
    """
    assert watched(code, timeout=30).stdout.split() == ["main.py", "rank0.jsonl", "rank0.log"]
