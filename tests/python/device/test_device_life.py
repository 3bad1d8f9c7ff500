"""A kernel's records through a fork, an exit and a crash. Host threads stand in for the GPU."""

import re
import signal

import pytest
from process_life import HOLD_HANDLERS, SET_UP, messages, read_log, with_any_handler

COUNTED = [f"kernel {number}" for number in range(1000)]
UNFINISHED = "dropped 1 native records: a kernel stopped in the middle of a log call"

# No call of ours comes between the replay and its line, so only polling can bring it.
WAIT_FOR_LINE = """
def wait_for_line(text):
    deadline = time.monotonic() + 60
    while text not in open("rank0.log").read():
        assert time.monotonic() < deadline
        time.sleep(0.01)
"""


@with_any_handler
def test_a_replay_after_an_idle_spell_or_a_fork_arrives_unasked(on_gpu, handlers):
    code = """
        gpu.capture()
        time.sleep(1.3)  # by when our threads would sleep without a timer
        gpu.replay_count(0, 1)
        wait_for_line("kernel 0")
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        gpu.replay_count(1, 2)
        wait_for_line("kernel 1")
    """
    on_gpu(SET_UP[handlers], WAIT_FOR_LINE, code)


@with_any_handler
def test_records_pending_at_a_fork_are_written_once_by_the_parent(on_gpu, tmp_path, handlers):
    code = """
        gpu.capture()
        gpu.replay_count(0, 1000)
        if (child := os.fork()) == 0:
            signal.alarm(30)
            gpu.launch_grid(1, 1)
            sys.exit(0)
        assert os.wait()[1] == 0
        print(os.getpid(), child)
    """
    parent, child = map(int, on_gpu(SET_UP[handlers], code).stdout.split())
    log = read_log(tmp_path)
    assert [message for pid, message in log if pid == parent] == COUNTED
    assert [line for line in log if line[0] != parent] == [(child, "kernel 0")]


@with_any_handler
@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("1 / 0", 1), ("os._exit(4)", 4)])
def test_pending_records_are_delivered_at_exit(on_gpu, tmp_path, handlers, ending, status):
    on_gpu(SET_UP[handlers], f"gpu.capture(); gpu.replay_count(0, 1000); {ending}", status=status)
    assert [line for line in messages(tmp_path) if line.startswith("kernel")] == COUNTED


@with_any_handler
@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("os._exit(4)", 4),
        ("trouble.crash(b'segfault')", -signal.SIGSEGV),
        ("trouble.crash(b'abort')", -signal.SIGABRT),
    ],
)
def test_an_end_after_a_kernels_fault_writes_its_lines_and_counts_the_torn_one(
    on_gpu, tmp_path, handlers, ending, status
):
    code = f"""
        gpu.capture()
        gpu.replay_count(0, 500)
        gpu.replay_and_stop_after(8)
        gpu.replay_count(500, 1000)
        {ending}
    """
    hold = HOLD_HANDLERS if status < 0 else ""
    stderr = on_gpu(SET_UP[handlers], hold, code, status=status).stderr
    written = (tmp_path / "rank0.log").read_text() + (stderr if handlers == "standard" else "")
    # The record that a handler was in the middle of may be in both.
    assert list(dict.fromkeys(re.findall(r"kernel -?\d+", written))) == COUNTED
    assert len(re.findall(r"kernel \d+", written)) <= len(COUNTED) + (handlers == "standard")
    assert written.count(UNFINISHED) == 1


def test_a_stall_after_a_fork_is_seen_though_only_kernels_log(on_gpu):
    code = """
        hybridlog.setup(log_dir=".", stall_seconds=0.2)
        gpu.capture()
        if os.fork() == 0:
            os._exit(0)
        before = os.path.getsize("rank0.jsonl")
        gpu.replay_count(0, 1)
        while b'"event":"stall"' not in open("rank0.jsonl", "rb").read()[before:]:
            time.sleep(0.02)
    """
    on_gpu(code, timeout=60)


def test_sigterm_writes_pending_records(on_gpu, tmp_path):
    code = "gpu.capture(); gpu.replay_count(0, 1000); signal.raise_signal(signal.SIGTERM)"
    on_gpu(SET_UP["buffered"], code, status=-signal.SIGTERM)
    assert messages(tmp_path) == COUNTED


@pytest.mark.extended
def test_only_a_process_that_has_asked_for_a_handle_polls(on_gpu):
    code = """
        def wake_ups():
            ours = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            rows = (row for thread in ours for row in open(f"/proc/self/task/{thread}/status"))
            return [row for row in rows if "ctxt" in row]

        def comes_to_rest(tries):
            for _ in range(tries):
                before = wake_ups()
                time.sleep(0.5)
                if wake_ups() == before:
                    return True
            return False

        probe.info(b"from the host")
        assert wake_ups() and comes_to_rest(60)
        gpu.capture()
        assert not comes_to_rest(4)
        if os.fork() == 0:
            probe.info(b"from the child")
            os._exit(0 if wake_ups() and comes_to_rest(60) else 1)
        assert os.wait()[1] == 0
    """
    on_gpu(SET_UP["standard"], code)
