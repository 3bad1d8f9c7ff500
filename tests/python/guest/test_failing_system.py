"""A disk that hangs, a write that fails in a crash, and a process that is out of pthread keys."""

import re
import signal

import pytest
from harness import extended_except, run_script
from process_life import program

# slow.log, for the logger `probe`, is on the disk that hangs. app.log is on one that works.
START = """
import threading

logger, app = logging.getLogger("probe"), logging.getLogger("app")
slow = hybridlog.FileHandler("slow.log")
slow.setFormatter(logging.Formatter("%(step)s %(message)s"))
logger.addHandler(slow)
app.addHandler(logging.FileHandler("app.log"))
logging.root.setLevel("INFO")
hybridlog.set_context(step=0)
system.hang_writes_to(b"slow.log")

def wait_until_stuck():
    while not system.stuck_writes():
        time.sleep(0.005)
"""

CALLS = {
    "set_context": "hybridlog.set_context(epoch=1)",
    "setLevel": "logger.setLevel('DEBUG')",
    "addHandler": "app.addHandler(logging.NullHandler())",
    "addHandler_beside_the_file": "logger.addHandler(logging.NullHandler())",
    "getLogger": "logging.getLogger('new.logger')",
    "stats": "assert hybridlog.stats().dropped == 0",
    "flush_with_a_timeout": "assert hybridlog.flush(0.1) is False",
    "python_record": "app.info('mine'); assert open('app.log').read() == 'mine\\n'",
}


@pytest.fixture
def preloaded(troubled, hanging_calls_path):
    """`troubled`, with sources/hanging_calls.cpp preloaded, as `system`."""

    def start(*parts, **options):
        code = program(f"system = ctypes.PyDLL({str(hanging_calls_path)!r})\n", *parts)
        return troubled(code, env={"LD_PRELOAD": hanging_calls_path}, timeout=30, **options)

    return start


@pytest.mark.no_asan
@pytest.mark.parametrize("call", extended_except(CALLS, "set_context", "setLevel"))
def test_call_returns_while_the_disk_hangs(preloaded, tmp_path, call):
    code = f"""
        probe.info_on_thread(b"stuck")
        wait_until_stuck()
        probe.info_on_thread(b"behind it")
        {CALLS[call]}
        system.release_writes()
    """
    preloaded(START, code)
    assert (tmp_path / "slow.log").read_text() == "0 stuck\n0 behind it\n"


@pytest.mark.no_asan
def test_records_logged_while_the_disk_hangs_keep_their_context_and_level(preloaded, tmp_path):
    code = """
        probe.info_on_thread(b"record")
        wait_until_stuck()
        for step in range(1, 200):
            hybridlog.set_context(step=step)
            logger.setLevel("WARNING" if step % 10 == 5 else "INFO")
            probe.info_on_thread(b"record")
        system.release_writes()
        assert hybridlog.flush()
    """
    preloaded(START, code)
    expected = [f"{step} record" for step in range(200) if step % 10 != 5]
    assert (tmp_path / "slow.log").read_text().splitlines() == expected


@pytest.mark.no_asan
@pytest.mark.parametrize("log", ["probe.info(b'stuck')", "logger.info('stuck')"])
def test_other_threads_run_and_log_while_the_main_thread_is_stuck(preloaded, tmp_path, log):
    code = f"""
        def go_on():
            wait_until_stuck()
            hybridlog.set_context(step=1)
            app.setLevel("DEBUG")
            app.debug("mine")
            system.release_writes()

        thread = threading.Thread(target=go_on)
        thread.start()
        {log}
        thread.join()
        probe.info(b"later")
    """
    preloaded(START, code)
    assert (tmp_path / "app.log").read_text() == "mine\n"
    assert (tmp_path / "slow.log").read_text() == "0 stuck\n1 later\n"


@pytest.mark.no_asan
def test_write_that_fails_in_a_crash_names_its_cause_without_taking_a_lock(preloaded):
    code = """
        logging.basicConfig(level="INFO", handlers=[hybridlog.FileHandler("/dev/full")])
        logging.getLogger("probe").addFilter(lambda record: True)  # it waits, until the crash
        system.hang_error_texts()
        trouble.log_then_crash(b"segfault", 0)
    """
    result = preloaded(code, status=-signal.SIGSEGV)
    assert "cannot write to /dev/full: No space left on device" in result.stderr


NO_KEYS_LEFT = """
import ctypes, logging, os, sys

libc = ctypes.PyDLL(None)
libc.pthread_getspecific.restype = ctypes.c_void_p
key, taken = ctypes.c_uint(), []
while libc.pthread_key_create(ctypes.byref(key), None) == 0:
    taken.append(key.value)
    libc.pthread_setspecific(key, ctypes.c_void_p(1000 + key.value))

def values():
    return [libc.pthread_getspecific(key) for key in range(taken[-1] + 1)]

before = values()
probe = ctypes.PyDLL(sys.argv[1])
"""


@pytest.mark.no_asan
@pytest.mark.parametrize(
    "then",
    [
        "probe.error(b'again')",
        "probe.count_up_on_threads(50, 10); probe.native_flush()",
        "assert os.waitpid(os.fork() or os._exit(values() != before), 0)[1] == 0",
    ],
    ids=["main_thread", "other_threads", "fork"],
)
def test_want_of_a_pthread_key_is_reported_and_harms_no_other_key(tmp_path, probe_path, then):
    code = f"""
        probe.error(b"first")
        {then}
        assert values() == before, "a key was overwritten"
    """
    options = {"env": {"HYBRIDLOG_LEVEL": "INFO"}, "timeout": 30}
    result = run_script(tmp_path, program(NO_KEYS_LEFT, code), probe_path, **options)
    assert len(re.findall(r"dropped .* no pthread key left", result.stderr, re.MULTILINE)) == 1


@pytest.mark.no_asan
def test_slow_disk_is_not_taken_for_one_that_hangs(preloaded, tmp_path):
    code = """
        system.slow_writes_down()
        standard = logging.FileHandler("standard.log")
        logger.addHandler(standard)
        hybridlog.set_context(step="." * 100)  # so that a write takes few lines
        probe.count_up_on_threads(1, 3500)
        logger.removeHandler(standard)
        logger.info("python")
    """
    preloaded(START, code)
    records = [f"thread 0 record {i}" for i in range(3500)]
    assert (tmp_path / "standard.log").read_text().splitlines() == records
    lines = (tmp_path / "slow.log").read_text().splitlines()
    assert [line.split(" ", 1)[1] for line in lines] == [*records, "python"]


@pytest.mark.no_asan
def test_thread_keeps_its_order_through_a_hang(preloaded, tmp_path):
    code = """
        def work():
            probe.info(b"first")
            wait_until_stuck()
            hybridlog.stats()  # finds out that the disk hangs
            probe.info(b"second")
            threading.Timer(0.2, system.release_writes).start()
            logger.info("third")

        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
    """
    preloaded(START, code)
    assert (tmp_path / "slow.log").read_text() == "0 first\n0 second\n0 third\n"
