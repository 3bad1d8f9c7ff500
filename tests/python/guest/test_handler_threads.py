"""Which thread runs a handler, and so which of the program's locks are held around it."""

import textwrap

import pytest
from harness import extended_except
from process_life import program

START = """
import logging.config, threading

app, logger = logging.getLogger("app"), logging.getLogger("probe")
app.addHandler(logging.NullHandler())
logger.setLevel("INFO")
program_threads = {threading.get_ident()}

def on_python_thread(work):
    def run():
        program_threads.add(threading.get_ident())
        work()
        program_threads.remove(threading.get_ident())

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()

def fork():
    os.waitpid(os.fork() or os._exit(0), 0)
"""

# What makes a thread wait for earlier native records.
WAITS = {
    "record_on_another_logger": "app.warning('mine')",
    "record_on_the_same_logger": "logger.warning('mine')",
    "record_of_a_python_thread": "on_python_thread(lambda: logger.warning('mine'))",
    "native_record": "probe.info(b'mine')",
    "flush_with_a_timeout": "hybridlog.flush(0.5)",
    "addHandler": "logger.addHandler(logging.NullHandler())",
    "removeHandler": "logger.removeHandler(handler)",
    "addFilter": "logger.addFilter(lambda record: True)",
    "dictConfig": "logging.config.dictConfig({'version': 1, 'disable_existing_loggers': False})",
    "setup": "hybridlog.setup()",
    "fork": "fork()",
}
LONG_WAITS = {
    "flush": "hybridlog.flush()",
    "shutdown": "logging.shutdown()",
    "exit": "sys.exit()",
    "hasty_exit": "os._exit(0)",
}

TELLS_ITS_THREAD = """
class Telling(logging.Handler):
    def emit(self, record):
        whose = "program" if threading.get_ident() in program_threads else "hybridlog"
        os.write(1, f"{record.msg} on {whose}\\n".encode())

handler = Telling()
logger.addHandler(handler)
sys.setswitchinterval(600)  # so that the record is still pending when the program goes on
"""

# It has no lock of its own, for which `logging` itself would wait.
NEEDS_THE_LOCK = """
lock, seen = threading.Lock(), []

class Locking(logging.Handler):
    def handle(self, record):
        if record.msg != "mine":
            with lock:
                seen.append(record.msg)

handler = Locking()
logger.addHandler(handler)
"""


@pytest.mark.parametrize("wait", WAITS | LONG_WAITS)
def test_workers_record_is_handled_on_our_thread(script, wait):
    code = f"probe.info_on_thread(b'theirs')\n{(WAITS | LONG_WAITS)[wait]}\n"
    lines = script(program(START, TELLS_ITS_THREAD, code), timeout=20).stdout.splitlines()
    assert lines[0] == "theirs on hybridlog"
    assert lines[1:] in ([], ["mine on program"])


def test_main_thread_handles_only_its_own_among_interleaved_records(script):
    code = """
        for _ in range(50):
            probe.info_on_thread(b"theirs")
            probe.info(b"mine")
    """
    lines = script(program(START, TELLS_ITS_THREAD, code), timeout=60).stdout.splitlines()
    assert lines == ["theirs on hybridlog", "mine on program"] * 50


@pytest.mark.parametrize("wait", extended_except(WAITS, "native_record"))
def test_wait_ends_though_a_workers_record_needs_a_lock_that_is_held(script, wait):
    code = f"""
        sys.setswitchinterval(600)
        with lock:
            probe.info_on_thread(b"theirs")
            {WAITS[wait]}
            assert seen == []
        print(hybridlog.flush(), seen)
    """
    assert script(program(START, NEEDS_THE_LOCK, code), timeout=20).stdout == "True ['theirs']\n"


def test_logger_that_shares_no_handler_hardly_waits_for_a_stuck_record(script):
    code = """
        app.addHandler(logging.FileHandler("app.log"))
        waited = 0
        for _ in range(6):
            with lock:
                probe.info_on_thread(b"theirs")
                start = time.monotonic()
                app.warning("mine")
                waited += time.monotonic() - start
            assert hybridlog.flush()
        assert seen == ["theirs"] * 6
        assert open("app.log").read() == "mine\\n" * 6
        print(waited / 6)
    """
    assert float(script(program(START, NEEDS_THE_LOCK, code), timeout=20).stdout) < 0.5


def test_stuck_record_is_waited_for_once_and_not_by_every_later_call(script):
    code = """
        with lock:
            probe.info_on_thread(b"theirs")
            for _ in range(200):
                logger.warning("mine")
        print(hybridlog.flush(), seen)
    """
    assert script(program(START, NEEDS_THE_LOCK, code), timeout=20).stdout == "True ['theirs']\n"


# `-operand` logs natively, as a tensor's operator may. The interpreter makes no check after an
# operator, so the record is handled at the next call or turn of a loop. From 3.11 on, a call of
# len(), isinstance() or type() does not count, since the interpreter inlines those.
OPERATOR = """
import functools

class Operand:
    __neg__ = staticmethod(functools.partial(probe.info, b"negated"))

operand = Operand()

def nothing():
    pass
"""


def test_reentrant_lock_may_be_taken_straight_after_an_operator_that_logs(script):
    code = """
        lock = threading.RLock()
        for turn in range(1, 101):
            -operand
            with lock:
                nothing()
                assert seen == ["negated"] * turn
    """
    script(program(START, NEEDS_THE_LOCK, OPERATOR, code), timeout=20)


@pytest.mark.parametrize("call", ["nothing()", "time.monotonic()", "hybridlog.flush()"])
def test_call_between_an_operator_and_a_lock_delivers_the_record_first(script, call):
    code = f"""
        def step(turn):
            -operand
            {call}
            with lock:
                nothing()
                assert seen == ["negated"] * turn

        for turn in range(1, 101):  # enough for the interpreter to specialize the call
            step(turn)
    """
    script(program(START, NEEDS_THE_LOCK, OPERATOR, code), timeout=20)


@pytest.mark.extended
@pytest.mark.parametrize(
    "code",
    [
        "-operand\nwith lock:\n    nothing()",
        "-operand\nlock.acquire()\nlock.release()",
        "take = lock.acquire\n-operand\ntake()\nlock.release()",
        "y = negate()\nwith locks[0]:\n    nothing()",
        "-operand\nwith nothing.lock:\n    app.warning('mine')",
        "on_python_thread(log_then_lock)",
    ],
)
def test_plain_lock_may_be_taken_before_a_record_is_handled(script, code):
    helpers = """
        locks, nothing.lock, negate = [lock], lock, lambda: -operand

        def log_then_lock():
            probe.info(b"negated")
            with lock:
                nothing()
                logging.getLogger("probe").removeFilter(None)
    """
    turns = 3 if "thread" in code or "mine" in code else 30  # those may wait a second each
    loop = f"for _ in range({turns}):\n" + textwrap.indent(code, "    ")
    end = "\nhybridlog.flush()\nprint(set(seen), len(seen) == hybridlog.stats().logged)"
    result = script(program(START, NEEDS_THE_LOCK, OPERATOR, helpers, loop, end), timeout=20)
    assert result.stdout == "{'negated'} True\n"


def test_a_finalizer_inside_one_change_may_need_the_lock_of_another(script):
    # A handler's end takes logging's lock, and the collector can bring it about at any line.
    code = """
        garbage, has_begun = [], threading.Event()

        class Collects(logging.Handler):
            def emit(self, record):
                pass

            @property
            def level(self):
                if garbage and threading.current_thread() is threading.main_thread():
                    has_begun.set()
                    time.sleep(0.1)
                    garbage.clear()
                return 0

            level = level.setter(lambda self, level: None)

        added = hybridlog.StreamHandler(sys.stdout)
        other = threading.Thread(target=lambda: (has_begun.wait(), logger.addHandler(added)))
        logger.addHandler(Collects())
        garbage.append(logging.Handler())
        other.start()
        logger.propagate = False
        other.join()
        probe.info(b"after both")
    """
    assert script(program(START, code)).stdout == "after both\n"
