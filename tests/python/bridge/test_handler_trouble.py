"""A Python handler that misbehaves hangs nothing, and costs no other record."""

import pytest
from process_life import SET_UP, messages, program

# The main thread delivers what it logged itself; what others logged is left to our thread.
WAYS = {
    "main thread": ("probe.count_up(5)\n", "record {}"),
    "our thread": ("free.count_up_on_threads(1, 5); hybridlog.flush(60)\n", "thread 0 record {}"),
}
on_either_thread = pytest.mark.parametrize(("log", "text"), WAYS.values(), ids=WAYS)


def troubled_handler(action, when='record.getMessage().endswith("record 2")'):
    """Comes after the file's handler, which so has every record."""
    code = f"""
        class Troubled(logging.Handler):
            def emit(self, record):
                if {when}:
                    {action}

        logging.root.addHandler(Troubled())
    """
    return program(SET_UP["standard"], code)


@on_either_thread
def test_handler_that_raises_is_reported_and_later_records_arrive(script, tmp_path, log, text):
    result = script(troubled_handler("raise ValueError('bad handler')") + log)
    assert result.stderr.count("ValueError: bad handler") == 1
    assert messages(tmp_path) == [text.format(i) for i in range(5)]


@on_either_thread
def test_handler_that_sleeps_only_delays_later_records(script, tmp_path, log, text):
    script(troubled_handler("time.sleep(0.3)") + log + "logging.info('after')")
    assert messages(tmp_path) == [*(text.format(i) for i in range(5)), "after"]


@on_either_thread
@pytest.mark.parametrize("flush", ["pass", "hybridlog.flush()", "probe.native_flush()"])
def test_handler_may_call_a_logging_op(script, tmp_path, log, text, flush):
    script(troubled_handler(f"probe.info(b'from the handler'); {flush}") + log)
    lines = messages(tmp_path)
    lines.remove("from the handler")
    assert lines == [text.format(i) for i in range(5)]


def test_handler_that_feeds_itself_does_not_trap_the_program(script, tmp_path):
    code = """
        probe.info(b"seed")
        for step in range(20_000):
            abs(step)
        print(hybridlog.stats().logged)
    """
    result = script(program(troubled_handler("probe.info(b'echo')", when="True"), code), timeout=60)
    assert int(result.stdout) < 20_000
    assert messages(tmp_path)[:2] == ["seed", "echo"]


def test_ctrl_c_in_a_handler_reaches_the_program_and_loses_no_record(troubled, tmp_path):
    code = """
        try:
            probe.count_up(5)
            time.sleep(30)
        except KeyboardInterrupt:
            while "record 4" not in open("rank0.log").read():
                time.sleep(0.01)
            print("interrupted")
    """
    handler = troubled_handler("signal.raise_signal(signal.SIGINT)")
    assert troubled(program(handler, code), timeout=60).stdout == "interrupted\n"
    assert messages(tmp_path) == [f"record {i}" for i in range(5)]


def test_ctrl_c_ends_a_wait_for_a_handler_that_is_stuck(troubled, tmp_path):
    handler = troubled_handler("os.kill(os.getpid(), signal.SIGINT); stuck.wait()")
    code = """
        import threading
        stuck = threading.Event()
        try:
            free.count_up_on_threads(1, 5)
            hybridlog.flush(timeout=600)
        except KeyboardInterrupt:
            print("interrupted")
        stuck.set()
    """
    assert troubled(program(handler, code), timeout=60).stdout == "interrupted\n"
    assert messages(tmp_path) == [f"thread 0 record {i}" for i in range(5)]


def test_exit_goes_on_past_a_handler_that_never_returns(script):
    result = script(troubled_handler("time.sleep(600)") + "free.count_up_on_threads(1, 5)")
    assert [f"record {i}" in result.stderr for i in range(5)] == [False, False, True, True, True]


@pytest.mark.extended
def test_ctrl_c_during_exit_sends_the_rest_to_stderr(troubled, tmp_path):
    handler = troubled_handler("leaving.wait(); time.sleep(0.2); interrupt(); time.sleep(600)")
    code = """
        import atexit, threading
        leaving = threading.Event()
        interrupt = lambda: os.kill(os.getpid(), signal.SIGINT)
        atexit.register(leaving.set)
        free.count_up_on_threads(1, 5)
    """
    assert "record 4" in troubled(program(handler, code), timeout=60).stderr


def test_repr_may_log_while_our_thread_waits_for_the_handlers_lock(script, tmp_path):
    code = """
        class Chatty:
            def __repr__(self):
                probe.info_on_thread(b"from a thread")
                time.sleep(0.1)
                probe.info(b"from repr")
                return "chatty"

        logging.info("%r", Chatty())
    """
    script(program(SET_UP["standard"], code), timeout=60)
    assert sorted(messages(tmp_path)) == ["chatty", "from a thread", "from repr"]


def test_standard_handler_that_is_closed_just_before_its_write_opens_again(script, tmp_path):
    code = """
        logging.basicConfig(filename="out.log", level="INFO", format="%(message)s")
        handler = logging.root.handlers[0]
        with handler.lock:
            probe.info_on_thread(b"kept")
            time.sleep(0.3)  # by when hybridlog's thread waits for the lock
            handler.close()
        hybridlog.flush()
    """
    assert script(code, timeout=30).stderr == ""
    assert (tmp_path / "out.log").read_text() == "kept\n"
