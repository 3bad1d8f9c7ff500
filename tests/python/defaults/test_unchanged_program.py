"""Programs that work with plain `logging`, and that the import, setup() or `run` once changed."""

import json

import pytest
from harness import extended_except, run_script
from process_life import program

RANK_1 = {"RANK": 1, "LOCAL_RANK": 1, "WORLD_SIZE": 2}
RUN = ("-m", "hybridlog", "run")

WITH_THEIR_OWN_RANK = {
    "static_fields": """
        from pythonjsonlogger.json import JsonFormatter
        handler.setFormatter(JsonFormatter(static_fields={"rank": 7}))
    """,
    "defaults": """
        from pythonjsonlogger.json import JsonFormatter
        handler.setFormatter(JsonFormatter(defaults={"rank": 7}))
    """,
    "logging's defaults": """
        handler.setFormatter(logging.Formatter("%(rank)s %(message)s", defaults={"rank": 7}))
    """,
    "structlog": """
        import structlog
        structlog.contextvars.bind_contextvars(rank=7)
        chain = [structlog.contextvars.merge_contextvars, structlog.stdlib.ExtraAdder()]
        renderer = structlog.processors.JSONRenderer()
        handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=chain))
    """,
    "filter": """
        handler.addFilter(lambda record: vars(record).setdefault("rank", 7))
        handler.setFormatter(logging.Formatter("%(rank)s %(message)s"))
    """,
}


@pytest.mark.parametrize("how", extended_except(WITH_THEIR_OWN_RANK, "static_fields"))
def test_programs_own_rank_stays(tmp_path, how):
    start = "import logging, sys\nhandler = logging.StreamHandler(sys.stdout)\n"
    end = "logging.root.addHandler(handler)\nlogging.warning('text')\n"
    code = program(start, WITH_THEIR_OWN_RANK[how], end)
    plain = run_script(tmp_path, code, env=RANK_1).stdout
    assert "7" in plain
    assert run_script(tmp_path, "import hybridlog\n" + code, env=RANK_1).stdout == plain
    assert run_script(tmp_path, code, env=RANK_1, launcher=RUN).stdout == plain


def test_any_format_has_the_rank_as_its_last_default(script):
    code = """
        record = logging.makeLogRecord({"msg": "text", "local_rank": "own"})
        for format, style in [
            ("%(rank)d %(local_rank)s %(world_size)d", "%"),
            ("{rank} {local_rank} {world_size:d}", "{"),
            ("$rank $local_rank $world_size", "$"),
            ("%(rank)d %(step)d", "%"),
        ]:
            try:
                print(logging.Formatter(format, style=style).format(record))
            except ValueError as error:
                print(error)
        print(hasattr(record, "rank"))
    """
    missing = "Formatting field not found in record: 'step'"
    assert script(code, env=RANK_1).stdout.splitlines() == [*["1 own 2"] * 3, missing, "False"]


@pytest.mark.extended
@pytest.mark.parametrize(
    "call",
    [
        *("setup()", "set_context()", "set_rank(1)", "get_logger()", "init_logger(logging.root)"),
        *("StreamHandler()", "FileHandler('file.log')", "JsonFormatter()"),
    ],
)
def test_records_have_the_rank_once_the_program_asks_for_anything_of_ours(script, call):
    code = f"""
        logger = logging.getLogger("probe")
        logger.addFilter(lambda record: print(getattr(record, "world_size", None)))
        logger.error("Python")
        probe.error(b"native")
        hybridlog.{call}
        logger.error("Python")
    """
    assert script(code, env=RANK_1).stdout.split() == ["None", "2", "2"]


def test_list_that_is_assigned_stays_the_loggers_own(script, tmp_path):
    code = """
        logger, handlers, filters = logging.getLogger("probe"), [], []
        logger.handlers, logger.filters = handlers, filters
        assert logger.handlers is handlers and logger.filters is filters
        handlers.append(hybridlog.FileHandler("out.log"))
        probe.error(b"kept")
        filters.append(lambda record: False)
        probe.error(b"dropped")
        filters.clear()
        handlers.append(logging.StreamHandler(sys.stdout))
        probe.error(b"both")
    """
    assert script(code).stdout == "both\n"
    assert (tmp_path / "out.log").read_text() == "kept\nboth\n"


@pytest.mark.parametrize(
    "log", ["probe.info_with_rank(b'lora', 64)", "logging.info('lora', extra={'rank': 64})"]
)
@pytest.mark.parametrize("filtered", [False, True])
def test_field_named_rank_is_kept_and_is_not_the_rank(script, tmp_path, log, filtered):
    code = f"""
        hybridlog.setup(log_dir=".", console_ranks="all", format="%(message)s", show_fields=True)
        if {filtered}:
            logging.root.handlers[0].addFilter(lambda record: True)
        {log}
    """
    assert script(code, env=RANK_1).stderr == "[Rank 1] lora  rank=64\n"
    records = map(json.loads, (tmp_path / "rank1.jsonl").read_text().splitlines())
    assert [one["rank"] for one in records if one["message"] == "lora"] == [64]


@pytest.mark.parametrize("configure", ["", "logging.basicConfig()"])
def test_run_changes_no_level(tmp_path, configure):
    code = f"""
        import logging
        {configure}
        logging.getLogger("httpx").info("GET /data?signature=s3cr3t")
        print(logging.root.level, logging.getLogger("httpx").isEnabledFor(logging.INFO))
    """
    result = run_script(tmp_path, code, env=RANK_1, launcher=RUN)
    assert (result.stdout, result.stderr) == ("30 False\n", "")
    assert "s3cr3t" not in (tmp_path / "logs/rank1.jsonl").read_text()


FORWARDS_STDERR = """
class ToLogger:
    def write(self, text):
        for line in text.splitlines():
            logging.getLogger("stderr").error(line)
    def flush(self):
        pass

logging.getLogger("stderr").addHandler(logging.FileHandler("own.log"))
sys.stderr = ToLogger()
sys.stderr.write("written\\n")
logging.getLogger("train").error("logged")
"""


@pytest.mark.parametrize("launcher", [(), RUN], ids=["setup", "run"])
def test_stderr_may_forward_to_a_logger(tmp_path, launcher):
    start = "import logging, sys\n" + ("" if launcher else "import hybridlog; hybridlog.setup()\n")
    result = run_script(tmp_path, start + FORWARDS_STDERR, launcher=launcher)
    assert [line.split("] ")[1] for line in result.stderr.splitlines()] == ["written", "logged"]
    assert (tmp_path / "own.log").read_text() == "written\n"


@pytest.mark.parametrize(
    "change",
    [
        "self._style._fmt = '%(message)s'",
        "other.propagate = False",
        "handler.level = logging.DEBUG",
        "other.filters.clear()",
    ],
)
def test_formatter_may_change_a_setting_while_another_thread_configures(script, change):
    code = f"""
        import logging.config, threading
        hybridlog.setup()
        other, is_formatting = logging.getLogger("other"), threading.Event()

        class Changing(logging.Formatter):
            def format(self, record):
                is_formatting.set()
                time.sleep(0.2)  # by when dictConfig holds logging's lock, and wants the handler's
                {change}
                return "formatted"

        handler = logging.root.handlers[0]
        handler.setFormatter(Changing())
        threading.Thread(target=logging.getLogger("app").error, args=["text"]).start()
        is_formatting.wait()
        logging.config.dictConfig({{"version": 1}})
    """
    assert script(code, timeout=30).stderr == "formatted\n"


def test_no_line_of_another_thread_misses_the_console_during_setup(script):
    code = """
        import itertools, threading
        sys.setswitchinterval(1e-5)
        done, has_begun = threading.Event(), threading.Event()
        def log():
            for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                logging.getLogger("app").warning("%d", number)
                has_begun.set()
            print(number)
        threading.Thread(target=log).start()
        has_begun.wait()
        for folder in "abc":
            hybridlog.setup(log_dir=folder, format="%(message)s")
        done.set()
    """
    result = script(code)
    assert result.stderr.split() == [str(i) for i in range(int(result.stdout) + 1)]


@pytest.mark.parametrize(
    ("configure", "shown"),
    [
        ("", "printed\n"),
        ("logging.basicConfig()", "printed\n"),
        ("logging.root.setLevel('INFO')", "printed\n"),
        ("logging.basicConfig(level='INFO', stream=sys.stdout)", "INFO:stdio:printed\n"),
        ("logging.basicConfig(level='WARNING')", ""),
        ("logging.getLogger('stdio').setLevel('ERROR')", ""),
        ("logging.disable()", ""),
    ],
)
def test_captured_line_that_nothing_takes_or_drops_goes_where_it_would_have(
    script, configure, shown
):
    code = f"""
        with hybridlog.capture_output():
            {configure}
            ctypes.CDLL(None).puts(b"printed")
    """
    result = script(code)
    assert (result.stdout, result.stderr) == (shown, "")


def test_handler_may_be_a_proxy_or_a_mock(script):
    code = """
        from unittest import mock
        class Proxy(logging.Handler):
            def __init__(self, inner):
                super().__init__()
                self._inner = inner
            def __getattr__(self, name):
                return getattr(self._inner, name)
            def emit(self, record):
                self._inner.emit(record)

        stand_in = mock.Mock(level=0)
        logging.root.handlers += [Proxy(logging.StreamHandler()), stand_in]
        logging.warning("ok")
        print(stand_in.handle.call_count)
    """
    result = script(code)
    assert (result.stdout, result.stderr) == ("1\n", "ok\n")


@pytest.mark.parametrize("launcher", [(), RUN], ids=["setup", "run"])
def test_handler_that_looks_for_the_caller_finds_it(tmp_path, launcher):
    code = """
        class Intercept(logging.Handler):
            def emit(self, record):
                frame = sys._getframe(1)
                while frame.f_code.co_filename == logging.__file__:
                    frame = frame.f_back
                print(frame.f_code.co_name)
        logging.root.addHandler(Intercept())
        logging.getLogger("other").addFilter(lambda record: True)
        def train():
            logging.getLogger("app").warning("text")
        train()
    """
    set_up = "" if launcher else "import hybridlog; hybridlog.setup(log_dir='.')\n"
    start = "import logging, sys\n" + set_up
    assert run_script(tmp_path, program(start, code), launcher=launcher).stdout == "train\n"


def test_stderr_may_keep_a_copy_in_a_logger_of_its_own(script, tmp_path):
    code = """
        hybridlog.setup(format="%(message)s")
        copies = logging.getLogger("copies")
        copies.propagate, copies.handlers = False, [logging.FileHandler("copy.log")]
        class Tee:
            def write(self, text):
                sys.__stderr__.write(text)
                copies.error(text.strip())
            def flush(self):
                pass
        sys.stderr = Tee()
        logging.info("one"), logging.info("two")
    """
    assert script(code).stderr == (tmp_path / "copy.log").read_text() == "one\ntwo\n"
