"""`import hybridlog` changes nothing that a program can lean on."""

import importlib.util
import json
from concurrent.futures import ThreadPoolExecutor

import hybridlog
import pytest
from harness import missing, run_script


def test_import_adds_no_handler_level_thread_or_heavy_module(tmp_path):
    run_script(
        tmp_path,
        """
        import logging, os, re, sys

        def signals():
            return re.findall(r"Sig(?:Cgt|Blk|Ign).*", open("/proc/self/status").read())

        before = signals()
        modules = set(sys.modules)
        import hybridlog

        assert logging.root.handlers == [] and logging.root.level == logging.WARNING
        assert logging.root.manager.loggerDict == {}
        assert len(os.listdir("/proc/self/task")) == 1
        assert signals() == before
        assert not {"torch", "numpy", "multiprocessing", "typing"} & (set(sys.modules) - modules)
        """,
    )


def test_every_public_name_exists_and_no_other_is_made_up():
    assert [name for name in hybridlog.__all__ if not hasattr(hybridlog, name)] == []
    with pytest.raises(AttributeError, match="nothing"):
        _ = hybridlog.nothing


def test_loggers_set_up_before_the_import_are_followed(tmp_path, probe_path):
    code = f"""
        import ctypes, logging, sys
        logging.basicConfig(stream=sys.stdout, format="%(message)s")
        logging.getLogger("probe").setLevel("INFO")
        probe = ctypes.PyDLL({str(probe_path)!r})
        probe.info(b"too early")
        probe.warning(b"early")
        import hybridlog
        probe.info(b"in time")
    """
    result = run_script(tmp_path, code)
    assert result.stdout == "in time\n"
    assert result.stderr.endswith("] early\n")
    assert "too early" not in result.stderr


def test_import_fails_loudly_if_the_level_hooks_do_not_fire(tmp_path):
    code = """
        import logging
        logging.Logger.setLevel = lambda self, level: vars(self).update(level=level)
        import hybridlog
    """
    assert "did not fire" in run_script(tmp_path, code, status=1).stderr


CPYTHONS_TESTS = """
    import json, sys, unittest
    if sys.argv[1] == "with":
        import hybridlog
    from test import test_logging

    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromModule(test_logging).run(result)
    failed = sorted(str(test) for test, _ in result.failures + result.errors)
    skipped = sorted(str(test) for test, _ in result.skipped)
    with open("result.json", "w") as file:
        json.dump([result.testsRun, failed, skipped], file)
"""


@pytest.mark.extended
@pytest.mark.cpythons_tests
def test_cpythons_own_logging_tests_give_the_same_results(tmp_path):
    if not (importlib.util.find_spec("test") and importlib.util.find_spec("test.test_logging")):
        missing("CPython's test package")

    def results_of(side):
        (tmp_path / side).mkdir()
        run_script(
            tmp_path / side, "if __name__ == '__main__':" + CPYTHONS_TESTS, side, timeout=300
        )
        return json.loads((tmp_path / side / "result.json").read_text())

    with ThreadPoolExecutor() as pool:  # they mostly sleep
        without, with_hybridlog = pool.map(results_of, ("without", "with"))
    assert without[0] > 200
    assert with_hybridlog == without


RECORDS = """
    import asyncio, json, logging, multiprocessing, os, sys, threading, time
    from unittest import mock
    if sys.argv[1] == "with":
        import hybridlog

    class Show(logging.Handler):
        def emit(self, record):
            shown = dict(vars(record))
            # What differs from run to run is checked here, to the precision of a float's time.
            created = shown["created"]
            assert began - 1e-6 <= created <= time.time() + 1e-6
            assert -0.001 < (created * 1000 - shown["msecs"] + 500) % 1000 - 500 < 1.001
            started = logging._startTime / (1e9 if sys.version_info >= (3, 13) else 1)
            assert abs(shown["relativeCreated"] - (created - started) * 1000) < 0.01
            assert shown["process"] == (os.getpid() if logging.logProcesses else None)
            assert shown["thread"] == (threading.get_ident() if logging.logThreads else None)
            for key in ("created", "msecs", "relativeCreated", "process", "thread"):
                shown[key] = type(shown[key])
            print(shown)

    def log():
        global began
        for _ in range(2):  # the second time, anything that was cached is used
            began = time.time()
            logging.info("%s %s", "a", 1)
            logging.info("%(a)s", {"a": 1})
            logging.log(25, "no name")
            logging.error("failed", exc_info=ValueError("x"), stack_info=True)
            logging.info("extra", extra={"step": 1})

    async def in_task():
        log()

    logging.basicConfig(level="INFO", handlers=[Show()])
    log()
    asyncio.run(in_task())
    thread = threading.Thread(target=log, name="other")
    thread.start()
    thread.join()
    multiprocessing.current_process().name = "renamed"
    logging.addLevelName(logging.INFO, "NOTE")
    log()
    with mock.patch("time.time", lambda: 5.0), mock.patch("time.time_ns", lambda: 5 * 10**9):
        log()
    for switch in ("logThreads", "logProcesses", "logMultiprocessing"):
        with mock.patch.object(logging, switch, False):
            log()
    def init(self, *args, original=logging.LogRecord.__init__):
        original(self, *args)
        self.added = True
    with mock.patch.object(logging.LogRecord, "__init__", init):
        log()
    log()
"""


def test_pythons_own_records_are_the_same(tmp_path):
    job = {"RANK": 5, "LOCAL_RANK": 1, "WORLD_SIZE": 8}
    without, with_hybridlog = (
        run_script(tmp_path, RECORDS, side, env=job).stdout for side in ("without", "with")
    )
    assert len(without.splitlines()) == 100
    assert with_hybridlog == without


def test_make_record_can_be_saved_patched_and_put_back(script):
    out = script("""
        import inspect
        from unittest import mock
        logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
        original = logging.Logger.makeRecord
        with mock.patch.object(logging.Logger, "makeRecord", autospec=True, side_effect=original):
            logging.info("patched")
        logging.Logger.makeRecord = original
        logging.info("put back")

        def factory(*args):
            print(sys._getframe(2).f_code.co_name)
            return logging.LogRecord(*args)

        logging.setLogRecordFactory(factory)
        for key in ("message", "lineno"):
            try:
                logging.info("refused", extra={key: 1})
            except KeyError as error:
                print(error.args[0])
    """).stdout
    assert out.splitlines() == [
        *("patched", "put back"),
        *("_log", "Attempt to overwrite 'message' in LogRecord"),
        *("_log", "Attempt to overwrite 'lineno' in LogRecord"),
    ]


def test_native_records_follow_a_reloaded_logging(script):
    result = script("""
        import importlib
        logging.getLogger("probe").setLevel("ERROR")
        for name in ("first", "second"):
            importlib.reload(logging)
            logging.basicConfig(level="INFO", format=name + " %(rank)d %(message)s")
            probe.info(b"native")
            logging.info("python")
        hybridlog.setup(format="%(message)s")
        probe.info(b"set up")
    """)
    lines = [f"{name} 0 {side}" for name in ("first", "second") for side in ("native", "python")]
    assert result.stderr.splitlines() == [*lines, "set up"]


def test_a_worker_can_still_pickle_itself_to_start_another(script):
    out = script("""
        import multiprocessing
        spawn = multiprocessing.get_context("spawn")

        class Worker(spawn.Process):
            def run(self):
                helper = spawn.Process(target=self.help)
                helper.start()
                helper.join()

            def help(self):
                print("helped")

        if __name__ == "__main__":
            Worker().start()
    """).stdout
    assert out == "helped\n"
