"""Which records `setup(history=...)` keeps, what it keeps of them, and what the rest see."""

import json
import re
import shutil
from datetime import datetime

import hybridlog as package
import pytest
from harness import run_script
from process_life import program
from run_files import hybridlog
from stored_history import HISTORY, shown, stored, stored_messages

BOTH = """
logger = logging.getLogger("probe")

def debug(text):
    probe.debug(text.encode())
    logger.debug(text)
"""


def twice(*texts):
    return [text for text in texts for _ in range(2)]


def test_records_are_stored_as_the_json_file_would_have_them(script, tmp_path):
    code = """
        import threading
        hybridlog.set_rank(0, 4, 0)
        hybridlog.setup("CRITICAL", "logs", history="probe=TRACE")
        logger = logging.getLogger("probe")
        reference = hybridlog.FileHandler("reference.jsonl")
        reference.setFormatter(hybridlog.JsonFormatter())
        logger.addHandler(reference)

        def log():
            probe.info_with_fields("ü\\n".encode(), ctypes.c_long(-3), ctypes.c_double(0.25), b"a")
            logger.debug("%s of %d", "one", 2, extra={"shape": [2, 3], "host": "x", "step": -1})

        for step in (41, 42, None):
            hybridlog.set_context(step=step, split={"name": "train"})
            log()
        thread = threading.Thread(target=log, name="loader")
        thread.start(), thread.join()
        probe.info_on_thread(b"on a native thread")
        probe.trace(b"not UTF-8: \\xff")
        probe.log_at_run_time(b"probe.deep", 15, b"braces {} stay", b"/src/f.c", 7, b"f")
        try:
            1 / 0
        except ZeroDivisionError:
            logger.exception("failed", stack_info=True)
    """
    script(code)
    expected = list(map(json.loads, (tmp_path / "reference.jsonl").read_text().splitlines()))
    found = stored(tmp_path)
    assert len(found) == len(expected) == 12
    for one, other in zip(found, expected, strict=True):
        apart = datetime.fromisoformat(one.pop("time")) - datetime.fromisoformat(other.pop("time"))
        assert abs(apart.total_seconds()) < 2e-6
        assert one == other | {"ranks": [0]}
    assert [record.get("step") for record in found[:6]] == [41, -1, 42, -1, None, -1]
    assert [record["thread_name"] for record in found[6:9]] == ["loader", "loader", "probe-worker"]
    assert found[-1]["exception"].endswith("ZeroDivisionError: division by zero")


def test_history_is_read_with_the_extension_deleted(tmp_path, probe_path):
    shutil.copy(probe_path, tmp_path / "gone.so")
    code = """
        import ctypes, hybridlog
        hybridlog.setup("WARNING", "logs", history="DEBUG")
        ctypes.PyDLL("./gone.so").count_up(2)
        ctypes.PyDLL("./gone.so").warning(b"shown")
        ctypes.PyDLL("./gone.so").debug(b"kept")
    """
    run_script(tmp_path, code)
    (tmp_path / "gone.so").unlink()
    lines = hybridlog("view", "--history", "--json", tmp_path / "logs").out.splitlines()
    found = [record["message"] for record in map(json.loads, lines) if record["logger"] == "probe"]
    assert found == ["record 0", "record 1", "shown", "kept"]


@pytest.mark.extended
@pytest.mark.parametrize(
    "detour",
    [
        "",
        "logger.addFilter(lambda record: True)",
        "logging.root.addHandler(logging.FileHandler('standard.log'))",
        "logging.setLogRecordFactory(lambda *args: logging.LogRecord(*args))",
    ],
    ids=["plain", "filter", "standard handler", "record factory"],
)
def test_console_and_files_are_what_they_are_without_a_history(script, tmp_path, detour):
    code = f"""
        hybridlog.setup(log_dir="logs", format="%(message)s", history=sys.argv[1] or None)
        logging.getLogger("probe.loud").setLevel("DEBUG")
        {detour}
        debug("kept")
        probe.trace(b"nowhere")
        probe.info(b"shown"), logger.info("shown")
        probe.log_at_run_time(b"probe.loud", 10, b"loud", b"f.c", 1, b"f")
        logging.getLogger("probe.loud").debug("loud")
        logging.getLogger("other").debug("nowhere")
        logger.handle(logging.makeLogRecord({{"name": "other", "levelno": 10, "msg": "handed in"}}))
    """

    def outputs(history):
        stderr = script(program(BOTH, code), history).stderr
        lines = (tmp_path / "logs/rank0.jsonl").read_text().splitlines()
        keys = [(record["logger"], record["level"], *record) for record in map(json.loads, lines)]
        return stderr.splitlines(), shown(tmp_path), keys

    without = outputs("")
    assert without[0] == without[1] == [*twice("shown", "loud"), "handed in"]
    assert not (tmp_path / "logs/rank0.history").exists()
    shutil.rmtree(tmp_path / "logs")
    assert outputs("probe=DEBUG") == without
    assert stored_messages(tmp_path) == twice("kept")


def test_other_handlers_get_what_the_loggers_level_lets_through(script, tmp_path):
    code = """
        picky = logging.FileHandler("picky.log")
        picky.setLevel("INFO")
        logging.root.handlers += [logging.FileHandler("standard.log"), picky]
        logging.root.addHandler(hybridlog.FileHandler("ours.log"))
        assert logger.level == 10 and logger.isEnabledFor(10) and logging.root.level == 20
        debug("kept")
        logging.disable(logging.DEBUG)
        debug("disabled")
    """
    assert script(program(HISTORY, BOTH, code)).stderr == ""
    assert (tmp_path / "standard.log").read_text() == "kept\nkept\n"
    assert (tmp_path / "ours.log").read_text() == "kept\nkept\n"
    assert (tmp_path / "picky.log").read_text() == ""
    assert stored_messages(tmp_path) == twice("kept")


MASKS = {
    "logger filter": "logger.addFilter(mask)",
    "handler filter": "for handler in logging.root.handlers: handler.addFilter(mask)",
    "formatter": "for handler in logging.root.handlers: handler.setFormatter(Masking())",
    "Handler.format": "patch(logging.Handler, 'format')",
    "JsonFormatter.format": "patch(hybridlog.JsonFormatter, 'format')",
    "getMessage": "patch(logging.LogRecord, 'getMessage')",
}


@pytest.mark.parametrize("how", MASKS)
def test_secret_that_is_masked_in_the_json_file_is_not_in_the_history(script, tmp_path, how):
    code = f"""
        def mask(record):
            record.msg = record.msg.replace("hunter2", "***")
            return True

        class Masking(logging.Formatter):
            def format(self, record):
                return super().format(record).replace("hunter2", "***")

        def patch(owner, name):
            method = getattr(owner, name)
            setattr(owner, name, lambda *args: method(*args).replace("hunter2", "***"))

        debug("before")
        hybridlog.flush()
        {MASKS[how]}
        debug("key hunter2")
    """
    script(program(HISTORY, BOTH, code))
    assert stored_messages(tmp_path) == twice("before", "key ***")
    assert b"hunter2" not in (tmp_path / "logs/rank0.history").read_bytes()


def test_record_that_a_filter_rejects_is_not_stored(script, tmp_path):
    code = """
        logger.addFilter(lambda record: record.msg != "rejected")
        debug("rejected"), debug("kept")
    """
    script(program(HISTORY, BOTH, code))
    assert stored_messages(tmp_path) == twice("kept")


def test_level_that_is_set_afterwards_is_an_ordinary_one_until_the_old_is_put_back(
    script, tmp_path
):
    code = """
        saved = logger.level
        debug("kept 1")
        logger.setLevel("DEBUG")
        debug("shown 1")
        logger.setLevel("ERROR")
        debug("nowhere")
        logger.setLevel(saved)
        debug("kept 2")
        logging.root.setLevel("DEBUG")
        debug("shown 2")
        logging.root.setLevel("INFO")
        debug("kept 3")
    """
    script(program(HISTORY, BOTH, code))
    assert shown(tmp_path) == twice("shown 1", "shown 2")
    assert stored_messages(tmp_path) == twice("kept 1", "kept 2", "kept 3")


def test_history_takes_over_when_the_roots_level_is_raised_past_its_own(script, tmp_path):
    code = """
        hybridlog.setup("DEBUG", "logs", format="%(message)s", history="probe=DEBUG")
        debug("shown")
        logging.root.setLevel("INFO")
        debug("kept")
    """
    script(program(BOTH, code))
    assert shown(tmp_path) == twice("shown")
    assert stored_messages(tmp_path) == twice("kept")


def test_history_level_hides_nothing_that_the_console_would_show(script):
    code = """
        hybridlog.setup(log_dir="logs", format="%(message)s", history="DEBUG,probe=ERROR")
        assert not logger.isEnabledFor(logging.DEBUG)
        probe.info(b"shown")
    """
    assert script(program(BOTH, code)).stderr == "shown\n"


def test_second_setup_replaces_the_history(script, tmp_path):
    code = """
        for turn, (history, size) in enumerate(
            [("probe=DEBUG", 1), ("DEBUG", 1), ("DEBUG", 2), (None, 1), ("other=DEBUG", 1), (10, 1)]
        ):
            hybridlog.setup(log_dir="logs", history=history, history_mb=size)
            debug(f"turn {turn}")
            assert len(logging.root.handlers) == (4 if history else 3)
        hybridlog.setup(log_dir="logs")
        assert (logging.root.level, logger.level, logging.getLogger("other").level) == (20, 0, 0)
    """
    assert script(program(BOTH, code)).stderr == ""
    assert stored_messages(tmp_path) == twice("turn 0", "turn 1", "turn 2", "turn 5")


def test_history_follows_the_rank(script, tmp_path):
    code = """
        debug("as 0")
        hybridlog.set_rank(3, 4)
        debug("as 3")
    """
    script(program(HISTORY, BOTH, code))
    for rank in (0, 3):
        found = [(one["rank"], one["message"]) for one in stored(tmp_path, f"rank{rank}.history")]
        assert found == [(rank, f"as {rank}")] * 2


@pytest.mark.parametrize("is_first", [True, False], ids=["before setup", "after setup"])
@pytest.mark.parametrize("call", ["get_logger('probe')", "init_logger(logging.getLogger('probe'))"])
def test_rank_logger_keeps_the_historys_level(script, tmp_path, call, is_first):
    steps = [f"hybridlog.{call}\n", HISTORY]
    code = "debug('kept'); logger.info('shown')"
    result = script(program(*(steps if is_first else steps[::-1]), BOTH, code))
    assert (result.stdout, result.stderr) == ("", "shown\n")
    assert stored_messages(tmp_path) == twice("kept")


def test_logger_that_does_not_propagate_is_named(script):
    stderr = script("logging.getLogger('probe').propagate = False\n" + HISTORY).stderr
    assert "the history gets no records of 'probe', since the logger 'probe' does not" in stderr


def test_variable_takes_the_place_of_the_argument(script, tmp_path):
    code = """
        hybridlog.setup(log_dir="logs", history="other=DEBUG")
        debug("kept"), logging.getLogger("other").debug("nowhere")
    """
    script(program(BOTH, code), env={"HYBRIDLOG_HISTORY": "probe=debug"})
    assert stored_messages(tmp_path) == twice("kept")


def test_variable_without_a_log_dir_is_ignored_with_a_warning(script):
    code = "hybridlog.setup(); debug('nowhere')"
    result = script(program(BOTH, code), env={"HYBRIDLOG_HISTORY": "DEBUG"})
    assert (
        result.stderr == "ignoring HYBRIDLOG_HISTORY: setup() was given no log_dir to keep it in\n"
    )


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"history": "ops=LOUD"}, ValueError, "history has 'ops=LOUD': expected LEVEL or LOGGER="),
        ({"history": True}, TypeError, "history must be levels"),
        ({"history": ["ops"]}, TypeError, "history must be levels"),
        ({"history": "DEBUG", "log_dir": None}, ValueError, "history needs a log_dir"),
        ({"history": "DEBUG", "history_mb": 0}, ValueError, "history_mb must be from 1 to"),
        ({"history": "DEBUG", "history_mb": 2**64}, ValueError, "history_mb must be from 1 to"),
        ({"history": "DEBUG", "history_mb": 0.5}, TypeError, "history_mb must be a whole number"),
    ],
)
def test_bad_argument_raises_before_anything_is_made(tmp_path, arguments, error, text):
    with pytest.raises(error, match=re.escape(text)):
        package.setup(**{"log_dir": tmp_path / "logs"} | arguments)
    assert not (tmp_path / "logs").exists()


def test_history_that_cannot_be_opened_raises_and_changes_nothing(script, tmp_path):
    (tmp_path / "logs/rank0.history").mkdir(parents=True)
    code = f"""
        try:
            {HISTORY.strip()}
        except OSError as error:
            print(error.strerror)
        assert not logging.root.handlers and not logging.getLogger("probe").level
    """
    assert f"cannot open {tmp_path}/logs/rank0.history: Is a directory" in script(code).stdout
