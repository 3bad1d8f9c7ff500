"""A snapshot every few milliseconds, of threads that are as awkward as can be."""

import os
import shutil

import pytest
from recorded import events

SECONDS = 30 if os.environ.get("STRESS_SEEDS") else 3

# Each new step lets the next stall come at once. The status file has them all, where
# rank<N>.jsonl keeps only as many as its allowance.
SNAPSHOTS = f"""
hybridlog.setup(log_dir=".", stall_seconds=0.001)
times = set()

def keep_stalling():
    end, step = time.monotonic() + {SECONDS}, 0
    while time.monotonic() < end or len(times) < 30:
        hybridlog.set_context(step=(step := step + 1))
        time.sleep(0.004)
        times.update(stall["time"] for stall in recorded("stall", "*.status"))
        yield
    stuck.release()
"""


@pytest.mark.extended
def test_no_call_is_cut_short(watched, tmp_path):
    code = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor() as pool:
    counts = [pool.submit(free_stuck.count_interruptions) for _ in range(2)]
    list(keep_stalling())
print([count.result() for count in counts])
"""
    assert watched(SNAPSHOTS + code, timeout=300).stdout == "[0, 0]\n"
    # It did catch them both at work and asleep.
    innermost = {
        stall["libraries"][thread["native"][0][0]]["path"].rpartition("/")[2]
        for stall in events(tmp_path, "stall")
        for thread in stall["threads"]
        if thread["native"] and not thread["main"]
    }
    assert "libc.so.6" in innermost
    assert innermost & {"[vdso]", "stuck.so"}


@pytest.mark.extended
def test_stacks_that_move_and_locks_that_are_held_do_no_harm(watched, stuck_path, tmp_path):
    shutil.copy(stuck_path, tmp_path / "plugin.so")
    code = """
import gc, warnings
warnings.simplefilter("ignore", DeprecationWarning)
done = threading.Event()

def recurse(depth):
    try:
        yield from recurse(depth - 1) if depth else [1 / 0]
    except Exception as error:
        raise KeyError("x" * depth) from error

def make_and_free_code():
    while not done.is_set():
        try:
            exec(compile("list(recurse(30))", f"made{time.time()}.py", "exec"))
        except KeyError:
            pass

def come_and_go():
    while not done.is_set():
        thread = threading.Thread(target=gc.collect, args=(0,))
        thread.start()
        thread.join()

targets = [make_and_free_code, come_and_go, lambda: free_stuck.churn(b"./plugin.so")]
threads = [threading.Thread(target=target) for target in targets]
[thread.start() for thread in threads]
for turn, _ in enumerate(keep_stalling()):
    if turn % 10 == 0 and "t" not in sys.abiflags:
        os.fork() or os.kill(os.getpid(), signal.SIGKILL)
        os.wait()
done.set()
[thread.join() for thread in threads]
"""
    assert watched(SNAPSHOTS + code, timeout=300).stderr == ""
    names = {
        name
        for stall in events(tmp_path, "stall")
        for thread in stall["threads"]
        for file, _, name in thread["python"]
        if file.endswith("main.py")
    }
    assert {"make_and_free_code", "come_and_go"} <= names
    assert (tmp_path / "rank0.jsonl").stat().st_size < 520_000


def test_a_program_that_uses_the_signal_itself_keeps_it(watched):
    code = """
signal.signal(signal.SIGURG, lambda *_: print("urgent"))
busy = threading.Thread(target=free_stuck.count_interruptions)
busy.start()
list(keep_stalling())
signal.raise_signal(signal.SIGURG)
"""
    assert watched(SNAPSHOTS.replace(f"+ {SECONDS}", "") + code).stdout == "urgent\n"


def test_without_a_log_dir_nothing_is_started_or_wrapped(watched):
    code = """
        import traceback

        def functions():
            return sys.exit, signal.signal, traceback.print_exception, threading.excepthook

        before = functions()
        hybridlog.setup(stall_seconds=0.001)
        hybridlog.set_context(step=1)
        assert functions() == before
        assert len(os.listdir("/proc/self/task")) == 1
    """
    watched(code)
