"""A native record is a LogRecord: its attributes, its order and when it arrives."""

import logging
import os
import pickle
import threading
import time
from unittest import mock

import hybridlog
import pytest
from harness import SOURCES


def line_of(text):
    lines = (SOURCES / "probe.cpp").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_native_record_has_the_facts_of_the_call(probe, logger, seen):
    hybridlog.set_context()  # which gives Python's records the rank
    before = time.time()
    probe.warning(b"a\nb")
    after = time.time()
    logger.warning("from Python")
    native, python = seen.records
    assert type(native) is logging.LogRecord
    assert vars(native).keys() == vars(python).keys()
    assert (native.name, native.levelno, native.levelname) == ("probe", 30, "WARNING")
    assert native.getMessage() == "a\nb"
    assert native.pathname == str(SOURCES / "probe.cpp")
    assert (native.filename, native.module, native.funcName) == ("probe.cpp", "probe", "warning")
    assert native.lineno == line_of("void warning(")
    assert before - 1e-4 <= native.created <= after + 1e-4
    assert native.msecs == int(native.created % 1 * 1000)
    assert native.relativeCreated - python.relativeCreated == pytest.approx(
        (native.created - python.created) * 1000, abs=0.01
    )
    for name in ("thread", "threadName", "process", "processName"):
        assert getattr(native, name) == getattr(python, name)
    for record in (native, python):
        assert (record.rank, record.local_rank, record.world_size) == (0, 0, 1)
    assert vars(pickle.loads(pickle.dumps(native))) == vars(native)


def test_a_record_names_the_thread_that_logged_it(probe, seen):
    def work():
        probe.info(b"first")
        threading.current_thread().name = "renamed"
        probe.info(b"second")

    thread = threading.Thread(target=work, name="loader")
    thread.start()
    thread.join()
    probe.info_on_thread(b"third")
    hybridlog.flush()
    assert [record.threadName for record in seen.records] == ["loader", "renamed", "probe-worker"]
    assert seen.records[0].thread == thread.ident
    assert seen.records[2].thread != threading.get_ident()


def test_trace_is_level_five(probe, logger, seen):
    logger.setLevel(5)
    probe.trace(b"fine")
    assert [(r.levelno, r.levelname) for r in seen.records] == [(5, "TRACE")]


def test_threads_joined_under_the_gil_deliver_everything_in_order(script):
    script("""
        class Collect(logging.Handler):
            def emit(self, record):
                _, thread, _, number = record.getMessage().split()
                numbers.setdefault(thread, []).append(int(number))

        numbers = {}
        logging.basicConfig(level="INFO", handlers=[Collect()])
        probe.count_up_on_threads(8, 10_000)
        assert hybridlog.flush()
        assert list(numbers.values()) == [list(range(10_000))] * 8
        stats = hybridlog.stats()
        assert (stats.logged, stats.delivered, stats.dropped) == (80_000, 80_000, 0)
    """)


def test_a_plain_file_handler_gets_the_file_and_line(script, tmp_path):
    script("""
        format = "%(filename)s:%(lineno)d %(message)s"
        logging.basicConfig(filename="out.log", level="INFO", format=format)
        probe.info(b"hello")
    """)
    assert (tmp_path / "out.log").read_text() == f"probe.cpp:{line_of('void info(')} hello\n"


@pytest.mark.parametrize("on_main_thread", [True, False])
def test_both_languages_in_turn_keep_their_order(probe, logger, seen, on_main_thread):
    def alternate():
        for i in range(1000):
            probe.info(b"native %d" % i)
            logger.info("python %d", i)

    if on_main_thread:
        alternate()
    else:
        thread = threading.Thread(target=alternate)
        thread.start()
        thread.join()
    assert seen.messages == [f"{side} {i}" for i in range(1000) for side in ("native", "python")]


def test_lines_arrive_while_a_call_that_released_the_gil_still_runs(script):
    out = script("""
        class Delay(logging.Handler):
            def emit(self, record):
                print(time.time() - record.created)

        logging.basicConfig(level="INFO", handlers=[Delay()])
        free.tick(3, 1200)  # long enough for the drain to park in between
    """).stdout
    delays = [float(line) for line in out.split()]
    assert len(delays) == 3
    assert sorted(delays)[1] < 0.1  # a loaded machine may hold one back
    assert max(delays) < 1


def test_context_is_that_of_the_moment_of_the_call(probe, logger, seen):
    hybridlog.set_context(step=41)
    try:
        probe.count_up_on_threads(4, 500)
        hybridlog.set_context(step=42)
        probe.info(b"native")
        logger.info("python")
        logger.info("own", extra={"step": "mine", "rank": 7})
    finally:
        hybridlog.set_context(step=None)
    probe.info(b"none")
    assert [getattr(r, "step", None) for r in seen.records] == [41] * 2000 + [42, 42, "mine", None]
    assert seen.records[-2].rank == 7


@pytest.mark.parametrize("key", ["name", "message", "asctime", "rank", "world_size", "getMessage"])
def test_a_reserved_context_key_is_refused_and_nothing_is_set(logger, seen, key):
    with pytest.raises(ValueError, match=key):
        hybridlog.set_context(epoch=1, **{key: 1})
    logger.info("after")
    assert not hasattr(seen.records[0], "epoch")


def test_a_custom_factory_makes_native_records_too(probe, seen):
    class Tagged(logging.LogRecord):
        tag = "mine"

    logging.setLogRecordFactory(Tagged)
    try:
        probe.info_on_thread(b"hello")
        hybridlog.flush()
    finally:
        logging.setLogRecordFactory(logging.LogRecord)
    (record,) = seen.records
    assert (type(record), record.getMessage(), record.rank) == (Tagged, "hello", 0)
    assert (record.threadName, record.process) == ("probe-worker", os.getpid())


def test_a_broken_factory_is_reported_and_costs_no_record(script):
    result = script("""
        logging.basicConfig(level="INFO", format="%(message)s", stream=sys.stdout)
        logging.setLogRecordFactory(lambda *args: 1 / 0)
        probe.info(b"kept")
    """)
    assert result.stdout == "kept\n"
    assert "ZeroDivisionError" in result.stderr


def test_a_patched_logger_method_sees_native_records(probe, logger, tmp_path):
    logger.addHandler(hybridlog.FileHandler(tmp_path / "out.log"))
    with mock.patch.object(logger, "handle") as handle:
        probe.info(b"diverted")
    probe.info(b"written")
    assert [call.args[0].getMessage() for call in handle.call_args_list] == ["diverted"]
    assert (tmp_path / "out.log").read_text() == "written\n"


def test_a_repr_that_logs_inside_a_handler_does_not_deadlock(script):
    out = script("""
        class Noisy:
            def __repr__(self):
                probe.info_on_thread(b"worker")
                time.sleep(0.1)  # the delivery thread now waits for the handler's lock
                logging.info("inner")
                return "noisy"

        logging.basicConfig(level="INFO", format="%(message)s", stream=sys.stdout)
        logging.info("%r", Noisy())
    """).stdout
    assert sorted(out.split()) == ["inner", "noisy", "worker"]


@pytest.mark.parametrize("timeout", [-1, float("nan")])
def test_flush_refuses_a_bad_timeout(timeout):
    with pytest.raises(ValueError, match="timeout"):
        hybridlog.flush(timeout)


def test_threads_of_one_short_name_keep_their_own_ids(probe, seen):
    both_alive = threading.Barrier(2)

    def work():
        both_alive.wait()
        probe.info(str(threading.get_ident()).encode())
        both_alive.wait()

    threads = [threading.Thread(target=work, name="w") for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    hybridlog.flush()
    assert [str(record.thread) for record in seen.records] == seen.messages
    assert len(set(seen.messages)) == 2


def test_the_filter_of_a_renamed_logger_is_obeyed(script):
    code = """
        logging.basicConfig(level="INFO", format="%(message)s")
        logger = logging.getLogger("probe")
        logger.name = "kernels"
        logger.addFilter(lambda record: record.getMessage() != "secret")
        probe.info(b"secret"), probe.info(b"public")
    """
    assert script(code).stderr == "public\n"


def test_a_forked_child_keeps_the_name_of_the_thread_that_forked(script):
    code = """
        import threading, warnings
        warnings.simplefilter("ignore")
        logging.basicConfig(level="INFO", format="%(threadName)s %(message)s")

        def fork():
            if (pid := os.fork()) == 0:
                probe.info(b"native"), logging.info("python")
                os._exit(0)
            os.waitpid(pid, 0)

        thread = threading.Thread(target=fork, name="loader")
        thread.start()
        thread.join()
    """
    assert script(code).stderr == "loader native\nloader python\n"
