"""What a program patches into `logging` is obeyed, for the records of both languages."""

import json
import sys

import pytest
from harness import extended, extended_except, run_script
from process_life import program

START = """
import ctypes, functools, logging, os, re, sys
probe, free = ctypes.PyDLL(sys.argv[1]), ctypes.CDLL(sys.argv[1])

# tick() goes on running after it has logged, so our thread meets its records before Python does.
SOURCES = {
    "worker": lambda: probe.info_on_thread(b"hunter2"),
    "running call": lambda: probe.tick(1, 60),
    "running call without the GIL": lambda: free.tick(1, 60),
    "main thread": lambda: probe.info(b"hunter2"),
    "python": lambda: logging.getLogger("probe").info("hunter2"),
}

def masked(value):
    if isinstance(value, logging.LogRecord):
        for name in {"msg", "message"} & set(vars(value)):
            setattr(value, name, masked(getattr(value, name)))
    return re.sub("hunter2|tick 0", "***", value) if isinstance(value, str) else value

def call_masked(original, args, kwargs):
    # The record is put back, so that one handler's masking does not hide another's failure to.
    messages = [(record, record.msg) for record in args if hasattr(record, "msg")]
    result = masked(original(*map(masked, args), **kwargs))
    if original.__name__ != "filter":
        for record, message in messages:
            record.msg = message
    return result

def function(original):
    return functools.wraps(original)(lambda *args, **kwargs: call_masked(original, args, kwargs))

def proxy(original):
    import wrapt  # its wrappers pass for the original, down to __code__ and __globals__
    return wrapt.FunctionWrapper(original, lambda bound, _, *call: call_masked(bound, *call))

def patch(path, wrapper):
    owner, name = path.rsplit(".", 1)
    owner = eval(owner)
    own = vars(owner).get(name)
    setattr(owner, name, wrapper(getattr(owner, name)))
    return lambda: delattr(owner, name) if own is None else setattr(owner, name, own)

def set_up():
    hybridlog.setup(log_dir=".", format="%(asctime)s|%(name)s|%(message)s")

def assert_no_gil_is_needed():
    logging.info("unpatched")
    hybridlog.flush()
    size = os.path.getsize("rank0.log")
    assert probe.size_after_native_flush(b"rank0.log") > size
    hybridlog.flush()
"""
SOURCE_COUNT = 5

CONSOLE, TEXT, JSON = "console", "rank0.log", "rank0.jsonl"
EVERYWHERE = (CONSOLE, TEXT, JSON)

# Each method, and the outputs whose records pass through it.
STANDARD_METHODS = {
    "logging.Logger.makeRecord": EVERYWHERE,
    "logging.Logger.handle": EVERYWHERE,
    "logging.Logger.filter": EVERYWHERE,
    "logging.Logger.callHandlers": EVERYWHERE,
    "logging.LogRecord.__init__": EVERYWHERE,
    "logging.LogRecord.getMessage": EVERYWHERE,
    "logging.Filterer.filter": EVERYWHERE,
    "logging.Handler.handle": EVERYWHERE,
    "logging.Handler.format": EVERYWHERE,
    "logging.StreamHandler.emit": EVERYWHERE,
    "logging.FileHandler.emit": (TEXT, JSON),
    "logging.Formatter.format": (CONSOLE, TEXT),
    "logging.Formatter.formatMessage": (CONSOLE, TEXT),
    "logging.Formatter.formatTime": (CONSOLE, TEXT),
    "logging.PercentStyle.format": (CONSOLE, TEXT),
}
METHODS = STANDARD_METHODS | {
    "hybridlog.StreamHandler.emit": (CONSOLE,),
    "hybridlog.StreamHandler.format": (CONSOLE,),
    "hybridlog.FileHandler.handle": (TEXT, JSON),
    "hybridlog.FileHandler.emit": (TEXT, JSON),
    "hybridlog.JsonFormatter.format": (JSON,),
}


@pytest.fixture
def run(tmp_path, probe_path):
    return lambda code: run_script(tmp_path, program(START, code), probe_path, timeout=60)


def shown(output, result, folder):
    """The messages of the logger `probe` in one output, less those that test for the GIL."""
    lines = (result.stderr if output == CONSOLE else (folder / output).read_text()).splitlines()
    if output == JSON:
        records = [(record["logger"], record["message"]) for record in map(json.loads, lines)]
    else:
        records = [line.split("|")[1:] for line in lines if "|" in line]
    return [text for logger, text in records if logger == "probe" and text != "measured"]


def assert_all_masked(outputs, result, folder):
    found = {output: shown(output, result, folder) for output in outputs}
    assert found == {output: ["***"] * SOURCE_COUNT for output in outputs}


@pytest.mark.parametrize("wrapper", ["function", extended("proxy")])
@pytest.mark.parametrize(
    "method",
    extended_except(
        METHODS, "logging.Logger.handle", "logging.Formatter.format", "hybridlog.FileHandler.emit"
    ),
)
def test_patch_after_setup_is_obeyed_until_it_is_undone(run, tmp_path, method, wrapper):
    code = f"""
        import hybridlog
        set_up()
        assert_no_gil_is_needed()
        for log in SOURCES.values():  # each is the first to meet the patch
            undo = patch({method!r}, {wrapper})
            log()
            hybridlog.flush()
            undo()
            assert_no_gil_is_needed()
    """
    assert_all_masked(METHODS[method], run(code), tmp_path)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("method", "earlier"),
    [
        *(pytest.param(name, "import hybridlog", id=f"{name}-after_import") for name in METHODS),
        *(pytest.param(name, "", id=f"{name}-before_import") for name in STANDARD_METHODS),
    ],
)
def test_patch_before_setup_is_obeyed(run, tmp_path, method, earlier):
    code = f"""
        {earlier}
        patch({method!r}, function)
        import hybridlog
        set_up()
        for log in SOURCES.values():
            log()
            hybridlog.flush()
    """
    assert_all_masked(METHODS[method], run(code), tmp_path)


@pytest.mark.parametrize("method", ["logging.Handler.acquire", "logging.StreamHandler.flush"])
@pytest.mark.parametrize("handler", ["StreamHandler()", "FileHandler('out.log')"])
def test_patched_method_that_takes_no_record_is_called_for_each(run, method, handler):
    if method.endswith("acquire") and sys.version_info >= (3, 13):
        pytest.skip("this Python's handlers take their lock without calling acquire()")
    code = f"""
        import hybridlog

        def counting(original):
            return lambda self: (calls.append(self), original(self))[1]

        handler = hybridlog.{handler}
        logging.basicConfig(level="INFO", handlers=[handler])
        for log in (
            lambda: probe.count_up_on_threads(1, 20),
            lambda: probe.tick(20, 3),
            lambda: probe.count_up(20),
            lambda: [logging.info("python") for _ in range(20)],
        ):
            calls = []
            undo = patch({method!r}, counting)
            log()
            hybridlog.flush()
            undo()
            logging.info("unpatched")
            print(calls.count(handler))
    """
    assert [min(int(count), 20) for count in run(code).stdout.split()] == [20] * 4


def test_record_factory_set_through_a_name_imported_early_is_obeyed(run, tmp_path):
    code = """
        from logging import setLogRecordFactory
        import hybridlog
        set_up()
        for log in SOURCES.values():
            setLogRecordFactory(function(logging.LogRecord))
            log()
            hybridlog.flush()
            setLogRecordFactory(logging.LogRecord)
            assert_no_gil_is_needed()
    """
    assert_all_masked(EVERYWHERE, run(code), tmp_path)


@pytest.mark.parametrize(
    "rename",
    ["logging.addLevelName", "addLevelName", "logging._levelToName.__setitem__"],
    ids=["by_the_module", "by_a_name_imported_early", "in_the_table"],
)
def test_renamed_level_is_followed(run, rename):
    code = f"""
        from logging import addLevelName
        import hybridlog
        hybridlog.setup(format="%(levelname)s")
        for number, log in enumerate([*SOURCES.values()] * 2):
            {rename}(logging.INFO, f"NAME{{number}}")
            log()
            hybridlog.flush()
    """
    assert run(code).stderr.split() == [f"NAME{number}" for number in range(2 * SOURCE_COUNT)]


@pytest.mark.parametrize(
    ("base", "attribute"),
    [
        ("Formatter", "datefmt"),
        ("Formatter", "colour"),
        ("PercentStyle", "_fmt"),
        ("StreamHandler", "colour"),
        ("Logger", "propagate"),
        ("Logger", "colour"),
    ],
)
def test_mixin_behind_a_logging_class_sees_its_attributes_change(run, base, attribute):
    code = f"""
        import hybridlog
        hybridlog.setup()
        calls = []

        class Mixin:
            def __setattr__(self, name, value):
                calls.append(f"set {{name}}")
                super().__setattr__(name, value)

            def __delattr__(self, name):
                calls.append(f"delete {{name}}")
                super().__delattr__(name)

        class Mixed(logging.{base}, Mixin):
            pass

        if issubclass(Mixed, logging.Logger):
            logging.setLoggerClass(Mixed)
            instance = logging.getLogger("mixed")
        else:
            instance = Mixed("%(message)s")
        calls.clear()
        instance.{attribute} = "x"
        del instance.{attribute}
        instance.{attribute} = "y"
        print(*(call for call in calls if call.endswith(" {attribute}")), sep=",")
    """
    assert run(code).stdout == f"set {attribute},delete {attribute},set {attribute}\n"


def test_logger_class_that_a_library_sets_for_one_logger_is_obeyed(run, tmp_path):
    code = """
        import hybridlog
        set_up()

        class Masking(logging.Logger):
            def handle(self, record):
                super().handle(masked(record))

        logging.setLoggerClass(Masking)
        logging.getLogger("probe")
        logging.setLoggerClass(logging.Logger)
        for log in SOURCES.values():
            log()
            hybridlog.flush()
    """
    assert_all_masked(EVERYWHERE, run(code), tmp_path)


@pytest.mark.parametrize("start", ["log()", "threading.Thread(target=log).start()"])
def test_change_that_touches_no_records_way_does_not_make_lines_wait_for_the_gil(run, start):
    code = f"""
        import hybridlog, threading
        set_up()
        size = os.path.getsize("rank0.log")
        import logging.handlers
        logging.Logger.success = logging.Logger.info

        def log():
            print(probe.size_after_native_flush(b"rank0.log") > size)

        {start}
    """
    assert run(code).stdout == "True\n"


@pytest.mark.parametrize("then", ["pass", "hybridlog.capture_output()"])
def test_our_own_hooks_do_not_make_a_workers_line_wait_for_the_gil(troubled, tmp_path, then):
    code = f"""
        hybridlog.setup(log_dir=".", format="%(message)s")
        {then}
        trouble.log_on_thread_then_die()
    """
    assert troubled(code, status=-9).stderr == "last words\n"
    assert (tmp_path / "rank0.log").read_text().endswith("\nlast words\n")
