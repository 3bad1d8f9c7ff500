"""One secret, against every way of masking it and every way of ending."""

import json
import random

import pytest
from harness import SOURCES, build_library, extended, extended_except, run_script
from process_life import program

SECRET = "hunter2-0f9c"
MARK = "last key {} [values withheld: the program's filters could not run]"

START = """
import copy, ctypes, logging, logging.handlers, os, queue, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
secret, app = os.environ["SECRET"], logging.getLogger("app")
hide = lambda text: text.replace(secret, "***")

def scrub(record):
    record.msg, record.args = hide(record.getMessage()), ()
    if record.exc_info:
        record.exc_text = hide(logging.Formatter().formatException(record.exc_info))
        record.exc_info = None
    if hasattr(record, "token"):
        record.token = "***"
    return record

class Hiding(logging.Formatter):
    def format(self, record):
        return hide(super().format(record))

def replace_console(handler):
    logging.root.removeHandler(console)
    logging.root.addHandler(handler)
    return handler
"""

BASIC = "logging.basicConfig(level='INFO'); console = logging.root.handlers[0]\n"
SET_UPS = {
    "import": ((), "import hybridlog\n" + BASIC),
    "setup": (
        (),
        "import hybridlog\nhybridlog.setup(log_dir='logs', history='app=DEBUG', history_mb=1)\n"
        "console = logging.root.handlers[0]\n",
    ),
    "run": (("-m", "hybridlog", "run", "--history", "app=DEBUG"), BASIC),
}

MASKS = {
    "logger's filter": "app.addFilter(scrub)",
    "handler's filter": "console.addFilter(scrub)",
    "filter that drops": "console.filters.append(lambda record: secret not in str(vars(record)))",
    "formatter": "console.setFormatter(Hiding('%(levelname)s %(message)s'))",
    "formatter, assigned": "console.formatter = Hiding()",
    "patch of Formatter.format": """
        format = logging.Formatter.format
        logging.Formatter.format = lambda self, record: hide(format(self, record))
    """,
    "patch of Logger.handle": """
        handle = logging.Logger.handle
        logging.Logger.handle = lambda self, record: handle(self, scrub(record))
    """,
    "handler's format": """
        class Handler(logging.StreamHandler):
            def format(self, record):
                return hide(super().format(record))
        replace_console(Handler())
    """,
    "handler's emit": """
        class Handler(logging.StreamHandler):
            def emit(self, record):
                super().emit(scrub(copy.copy(record)))
        replace_console(Handler())
    """,
    "text in a handler's emit": """
        class Handler(logging.StreamHandler):
            def emit(self, record):
                print(hide(self.format(record)), file=self.stream, flush=True)
        replace_console(Handler())
    """,
    "text in any handler's emit": """
        class Handler(logging.Handler):
            def emit(self, record):
                print(hide(self.format(record)))
        replace_console(Handler())
    """,
    "wrapper of the console": """
        class Stream:
            write = staticmethod(lambda text: sys.__stderr__.write(hide(text)))
        sys.stderr = console.stream = Stream()
    """,
    "patch of the console": """
        write = sys.stderr.write
        sys.stderr.write = lambda text: write(hide(text))
    """,
    "formatter of a wrapped handler": """
        class Wrapper(logging.Handler):
            def __init__(self, inner):
                super().__init__()
                self.inner = inner
            def emit(self, record):
                self.inner.handle(record)
        inner = logging.StreamHandler()
        inner.setFormatter(Hiding())
        replace_console(Wrapper(inner))
    """,
    "patch of one formatter": """
        formatter = logging.Formatter()
        replace_console(logging.StreamHandler()).setFormatter(formatter)
        formatter.format = lambda record: hide(logging.Formatter.format(formatter, record))
    """,
    "handler above the record's level": """
        replace_console(logging.StreamHandler()).setFormatter(Hiding())
        logging.root.handlers[-1].setLevel("WARNING")
    """,
    "formatter behind a queue": """
        import atexit
        behind = logging.StreamHandler()
        behind.setFormatter(Hiding())
        front = replace_console(logging.handlers.QueueHandler(queue.Queue()))
        listener = logging.handlers.QueueListener(front.queue, behind)
        listener.start()
        atexit.register(listener.stop)
    """,
}

IN_PYTHON = """
app.debug("quiet key %s", secret)
app.warning(f"first key {secret}", extra={"token": secret, "number": 7})
try:
    raise ValueError(secret)
except ValueError:
    app.exception("refused")
"""

# What the program does last, and the variables that it runs with.
ENDINGS = {
    "return": ("native(b'return')", {}),
    "thread": ("native(b'thread')", {}),
    "os._exit": ("native(b'thread'); os._exit(3)", {}),
    "abort": ("native(b'abort')", {}),
    "exit": ("native(b'exit')", {}),
    "SIGTERM": ("native(b'terminate')", {}),
    "static destructor": ("native(b'static destructor')", {}),
    "HYBRIDLOG_SYNC": ("native(b'kill')", {"HYBRIDLOG_SYNC": 1}),
    "captured": ("import hybridlog; hybridlog.capture_output(app); native(b'printf')", {}),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(SOURCES / "secret.cpp", tmp_path_factory.mktemp("secret") / "secret.so")


@pytest.fixture
def written(tmp_path, library):
    """Runs a program, and gives all that it has printed or left in a file."""

    def run(set_up, *parts, env=None):
        launcher, configure = SET_UPS[set_up]
        load = f"native = ctypes.PyDLL({str(library)!r}).log_secret\n"
        code = program(START, load, configure, *(part + "\n" for part in parts))
        env = {"SECRET": SECRET, **(env or {})}
        result = run_script(tmp_path, code, launcher=launcher, env=env, status=None, timeout=60)
        files = {path.name: path.read_bytes() for path in tmp_path.glob("logs/*")}
        texts = {name: data.decode(errors="replace") for name, data in files.items()}
        return {"stdout": result.stdout, "stderr": result.stderr, **texts}

    return run


def records(output):
    return [
        one for one in map(json.loads, output["rank0.jsonl"].splitlines()) if one["logger"] == "app"
    ]


def cases():
    """Every mask with every ending. The set-ups take turns, but all meet the usual two endings.

    The quick cases are every mask with an abort, and the first mask with every ending.
    """
    turns = random.Random(1)
    for mask in MASKS:
        for ending in ENDINGS:
            usual = ending in ("return", "abort")
            for set_up in SET_UPS if usual else [turns.choice(list(SET_UPS))]:
                quick = mask == "logger's filter" or (set_up, ending) == ("setup", "abort")
                yield (set_up, mask, ending) if quick else extended(set_up, mask, ending)


@pytest.mark.parametrize(("set_up", "mask", "ending"), list(cases()))
def test_secret_is_written_nowhere(written, set_up, mask, ending):
    code, env = ENDINGS[ending]
    output = written(set_up, MASKS[mask], IN_PYTHON, code, env=env)
    assert [name for name, text in output.items() if SECRET in text] == []
    assert "Logging error" not in output["stderr"]
    everything = "".join(output.values())
    if mask != "filter that drops" and ending != "SIGTERM":
        assert "last key ***" in everything or "{} [values withheld: " in everything


@pytest.mark.parametrize("end", ["sys.exit(1)", "os._exit(1)", "native(b'abort')", "stall()"])
@pytest.mark.parametrize(
    ("set_up", "mask"), [("setup", "logger's filter"), extended("run", "formatter")]
)
def test_evidence_has_no_error_that_was_logged_masked(written, set_up, mask, end):
    code = f"""
        def stall():
            while '"stall"' not in open("logs/rank0.jsonl").read():
                __import__("time").sleep(0.05)
            os.kill(os.getpid(), 9)
        try:
            raise ConnectionError(secret)
        except ConnectionError:
            app.exception("refused")
            {end}
    """
    output = written(set_up, MASKS[mask], code, env={"HYBRIDLOG_STALL_SECONDS": 0.5})
    assert [name for name, text in output.items() if SECRET in text] == []
    events = [json.loads(line).get("hybridlog") for line in output["rank0.jsonl"].splitlines()]
    assert '"ConnectionError"' in json.dumps(events)


def test_error_that_the_masks_let_through_stays_in_the_evidence(written):
    code = """
        try:
            raise ConnectionError("no route")
        except ConnectionError as error:
            app.error("failed: %s", error)
            sys.exit(1)
    """
    lines = written("run", MASKS["formatter"], code)["rank0.jsonl"].splitlines()
    assert json.loads(lines[-2])["message"] == "exit for ConnectionError: no route"


def test_events_have_no_text_of_the_context_that_a_filter_masks(written):
    code = "hybridlog.set_context(token=secret, step=3); app.warning('in'); native(b'abort')"
    output = written("setup", MASKS["handler's filter"], code)
    assert [name for name, text in output.items() if SECRET in text] == []
    assert json.loads(output["rank0.jsonl"].splitlines()[-1])["step"] == 3


@pytest.mark.parametrize("set_up", SET_UPS)
def test_secret_that_nothing_masks_is_written(written, set_up):
    output = written(set_up, "native(b'abort')")
    assert f"last key {SECRET}" in output.get("rank0.jsonl", output["stderr"])


@pytest.mark.parametrize("ending", ["abort", "static destructor", "HYBRIDLOG_SYNC"])
@pytest.mark.parametrize(("change", "last"), [("hide", MARK), ("str", f"last key {SECRET}")])
def test_with_no_handler_stderrs_mask_counts_for_the_last_line(written, ending, change, last):
    code = f"""
        logging.root.removeHandler(console)
        class Stream:
            write = staticmethod(lambda text: sys.__stderr__.write({change}(text)))
            flush = sys.stderr.flush
        sys.stderr = Stream()
        app.warning("begun")
        sys.excepthook = print
    """
    end, env = ENDINGS[ending]
    assert written("import", code, end, env=env)["stderr"].endswith(last + "\n")


def test_record_that_cannot_be_filtered_keeps_its_place_and_its_format(written):
    output = written("setup", MASKS["logger's filter"], "native(b'static destructor')")
    (record,) = records(output)
    assert (record["message"], record["level"], record["line"]) == (MARK, "WARNING", 17)
    assert output["stderr"].endswith(f"[WARNING][secret.cpp:17:~Farewell] {MARK}\n")


@pytest.mark.extended
@pytest.mark.parametrize("set_up", ["setup", "run"])
@pytest.mark.parametrize("mask", ["handler's filter", "formatter", "patch of Formatter.format"])
def test_files_get_the_masked_text_and_the_numbers(written, set_up, mask):
    output = written(set_up, MASKS[mask], IN_PYTHON, "native(b'return')")
    first, failure, last = records(output)
    assert (first["message"], first["number"], "token" in first) == ("first key ***", 7, False)
    assert (failure["message"] + failure.get("exception", "")).endswith("ValueError: ***")
    assert (last["message"], last["file"].endswith("secret.cpp")) == ("last key ***", True)
    assert output["rank0.history"].count("quiet key ***") == 2


def test_field_that_the_formatter_would_mask_is_withheld_and_others_stay(written):
    log = "app.warning('in', extra={'token': secret, 'user': 'ada'})"
    (record,) = records(written("run", MASKS["formatter"], log))
    assert (record["message"], record["token"], record["user"]) == ("in", "[withheld]", "ada")


def test_formatter_that_hides_nothing_runs_once_and_costs_the_files_nothing(written):
    code = """
        class Numbering(logging.Formatter):
            count = 0
            def format(self, record):
                self.count += 1
                record.levelname = f"<{record.levelname}>"
                return f"{self.count} {super().format(record)}"
        console.setFormatter(Numbering("%(levelname)s %(message)s"))
        console.addFilter(lambda record: print("filtered") or True)
        app.warning('say "%s"', "é", extra={"user": "ada"})
        app.error("again")
    """
    output = written("run", code)
    assert output["stderr"] == '1 <WARNING> say "é"\n2 <ERROR> again\n'
    assert output["stdout"] == "filtered\n" * 2
    shown = [(one["level"], one["message"], one.get("user")) for one in records(output)]
    assert shown == [("WARNING", 'say "é"', "ada"), ("ERROR", "again", None)]


def test_record_that_one_handler_drops_and_another_shows_is_filed_whole(written):
    code = """
        console.addFilter(lambda record: "shown" not in record.msg)
        logging.root.addHandler(logging.StreamHandler(sys.stdout))
        app.warning("shown")
    """
    assert [one["message"] for one in records(written("run", code))] == ["shown"]


@pytest.mark.parametrize(
    "ending", ["abort", "exit", "static destructor", "HYBRIDLOG_SYNC", "captured"]
)
@pytest.mark.parametrize("set_up", extended_except(SET_UPS, "setup"))
def test_silenced_logger_stays_silent(written, set_up, ending):
    code, env = ENDINGS[ending]
    silence = "app.addHandler(logging.NullHandler()); app.propagate = False"
    output = written(set_up, silence, code, env=env)
    assert [name for name, text in output.items() if "last key" in text] == []


MASKS_OF_OUTPUT = {
    "any handler's emit": MASKS["text in any handler's emit"],
    "stream": """
        class Stream:
            write = staticmethod(lambda text: sys.stderr.write(hide(text)))
        replace_console(logging.StreamHandler(Stream()))
    """,
}


@pytest.mark.parametrize("set_up", ["setup", "run"])
@pytest.mark.parametrize("mask", MASKS_OF_OUTPUT)
def test_files_get_no_more_of_a_record_than_is_printed(written, set_up, mask):
    log = "app.warning('key %s', secret); app.error('plain', extra={'token': secret, 'count': 3})"
    key, plain, native = records(written(set_up, MASKS_OF_OUTPUT[mask], log, "native(b'return')"))
    assert (key["message"], native["message"]) == ("key ***", "last key ***")
    assert (plain["message"], plain["token"], plain["count"]) == ("plain", "[withheld]", 3)


def test_handler_that_wraps_lines_and_draws_tracebacks_costs_the_files_nothing(written):
    code = """
        from rich.logging import RichHandler
        replace_console(RichHandler(rich_tracebacks=True))
        try:
            raise OSError("no route")
        except OSError:
            app.exception("word " * 50, extra={"user": "ada"})
    """
    (record,) = records(written("run", code))
    assert (record["message"], record["user"]) == ("word " * 50, "ada")
    assert record["exception"].endswith("OSError: no route")


def test_handler_that_ends_the_process_does_not_cost_the_files_its_record(written):
    code = """
        class Fatal(logging.Handler):
            emit = staticmethod(lambda record: os._exit(1))
        logging.root.addHandler(Fatal())
        app.critical("giving up")
    """
    assert [one["message"] for one in records(written("run", code))] == ["giving up"]


def test_field_that_a_json_formatter_drops_is_withheld_and_those_that_it_shows_stay(written):
    code = """
        from pythonjsonlogger.json import JsonFormatter
        class Censor(JsonFormatter):
            def process_log_record(self, data):
                return {key: value for key, value in data.items() if key != "password"}
        console.setFormatter(Censor())
        app.warning("login", extra={"password": secret, "tags": ("a", {"b": None})})
    """
    (record,) = records(written("run", code))
    assert (record["password"], record["tags"]) == ("[withheld]", ["a", {"b": None}])


def test_spawned_worker_files_nothing_that_its_parents_listener_may_mask(written):
    code = """
        import multiprocessing
        def work(queue):
            logging.root.handlers = [logging.handlers.QueueHandler(queue)]
            app.warning("key %s", secret)
        if __name__ == "__main__":
            spawn = multiprocessing.get_context("spawn")
            console.setFormatter(Hiding())
            listener = logging.handlers.QueueListener(spawn.Queue(), console)
            listener.start()
            worker = spawn.Process(target=work, args=[listener.queue])
            worker.start(), worker.join(), listener.stop()
    """
    output = written("run", code)
    assert output["stderr"] == "key ***\n"
    assert [one["message"][:10] for one in records(output)] == ["[withheld:"]


def test_listener_that_began_before_the_import_is_known(tmp_path, library):
    set_up = BASIC + program(MASKS["formatter behind a queue"])
    end = f"\nimport hybridlog\nctypes.PyDLL({str(library)!r}).log_secret(b'abort')"
    result = run_script(tmp_path, START + set_up + end, env={"SECRET": SECRET}, status=None)
    assert result.stderr.endswith(MARK + "\n")


NO_MASKS = {
    "console of rank 0": "console.addFilter(lambda record: os.environ.get('RANK') == '7')",
    "range of levels": "console.addFilter(lambda record: record.levelno < logging.WARNING)",
    "filter behind a queue that adds a field": """
        class Tagging(logging.Filter):
            def filter(self, record):
                record.request = "first"
                return True
        behind = logging.StreamHandler()
        behind.addFilter(Tagging())
        front = replace_console(logging.handlers.QueueHandler(queue.Queue()))
        logging.handlers.QueueListener(front.queue, behind).start()
    """,
    **{
        f"short format at {level}": f"""
            class Short(logging.Formatter):
                format = staticmethod(lambda record: record.getMessage()[:{length}])
            logging.root.addHandler(logging.StreamHandler(sys.stdout))
            logging.root.handlers[-1].setFormatter(Short())
            logging.root.handlers[-1].setLevel({level!r})
        """
        for level, length in (("CRITICAL", 5), ("INFO", 99))
    },
}


@pytest.mark.parametrize("set_up", ["setup", extended("run")])
@pytest.mark.parametrize("handler", NO_MASKS)
def test_what_only_chooses_who_prints_costs_the_files_nothing(written, set_up, handler):
    log = "app.error('disk is full', exc_info=OSError('no space'), extra={'disk': 'sda'})"
    (record,) = records(written(set_up, NO_MASKS[handler], log))
    shown = (record["message"], record["exception"], record["disk"])
    assert shown == ("disk is full", "OSError: no space", "sda")


def test_native_record_for_a_wrapped_console_is_shown_and_filed_once(written):
    code = """
        logging.root.handlers.clear()
        class Tee:
            write = staticmethod(lambda text: sys.__stderr__.write(text.upper()))
        sys.stderr = Tee()
        native(b'return')
    """
    output = written("run", code)
    assert (output["stderr"].count("LAST KEY"), len(records(output))) == (1, 1)
