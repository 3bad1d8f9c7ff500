"""HYBRIDLOG_IF, HYBRIDLOG_AT, HYBRIDLOG_CHECK, HYBRIDLOG_FATAL and testing::Capture."""

import json
import re
import signal
import sys
import textwrap

import pytest
from harness import SOURCES, build_flags, run, run_script

SOURCE = SOURCES / "checks.cpp"
FAILED = "Check failed: int{size} > 0 && ++evaluated: hunter2 has size -2"
WITHHELD = (
    "Check failed: int{{size}} > 0 && ++evaluated: {} has size {}"
    " [values withheld: the program's filters could not run]"
)
CHECK_LINE = 1 + SOURCE.read_text().split("  HYBRIDLOG_CHECK(")[0].count("\n")
AT_LINE = 1 + SOURCE.read_text().split("  HYBRIDLOG_AT(")[0].count("\n")
TO_STDOUT = "logging.basicConfig(stream=sys.stdout, level=1, format='%(levelno)s %(message)s')\n"


@pytest.fixture(scope="module")
def linked(build_once):
    return build_once(SOURCE, "-g")


@pytest.fixture(scope="module")
def optional(tmp_path_factory):
    library = tmp_path_factory.mktemp("checks") / "checks.so"
    flags = ("-shared", "-fPIC", "-pthread", "-DHYBRIDLOG_OPTIONAL", *build_flags("--cflags"))
    run(["c++", *flags, SOURCE, "-o", library], env={"LD_PRELOAD": ""})
    return library


@pytest.fixture
def program(tmp_path, linked):
    """Its `checks` keeps the GIL, and `free` does not. The code imports hybridlog, or not."""

    def program(*code, library=linked, **options):
        start = f"""
            import ctypes, logging, resource, sys
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            checks, free = ctypes.PyDLL({str(library)!r}), ctypes.CDLL({str(library)!r})
        """
        return run_script(tmp_path, "\n".join(map(textwrap.dedent, (start, *code))), **options)

    return program


@pytest.fixture
def failing(program):
    def failing(*code, call="checks.check(-2, b'hunter2')", **options):
        return program(*code, call, status=-signal.SIGABRT, **options)

    return failing


def messages(text):
    return [re.sub(r"^\[.*?\] ", "", line) for line in text.splitlines()]


def report(folder):
    return run([sys.executable, "-m", "hybridlog", "report", folder], status=1).stdout


@pytest.mark.parametrize("mode", ["linked", "optional"])
def test_each_call_evaluates_only_what_it_needs(program, request, mode):
    code = """
        logging.root.setLevel(20)
        counts = [checks.log_if(5), checks.log_if(-5), checks.log_at(19), checks.log_at(21)]
        logging.root.setLevel(30)
        counts += [checks.log_if(5), checks.log_at(21), checks.check(1, b"")]
        checks.log_exception()
        print(*counts, file=sys.stderr)
    """
    result = program("import hybridlog", TO_STDOUT, code, library=request.getfixturevalue(mode))
    assert result.stdout.splitlines() == ["20 number 5 2", "21 at 21", "40 caught index {9}"]
    assert result.stderr == "2 1 0 1 0 0 1\n"


def test_one_call_gives_each_record_its_own_level_everywhere(program, tmp_path):
    levels = [20, 40, 20, 10, 25, 1000, 7, 40, 10]
    code = f"""
        import hybridlog
        hybridlog.setup(log_dir="logs", level="INFO", history=5)
        handler = logging.Handler()
        handler.emit = lambda record: print(record.levelno, record.calls)
        logging.getLogger("checks").addHandler(handler)
        for level in {[*levels, 4, -3]}:
            checks.log_at(level)
    """
    result = program(code)
    seen = [line for line in result.stdout.splitlines() if line[0].isdigit()]
    assert seen == [f"{level} 1" for level in levels]

    def levels_in(*flags):
        view = [sys.executable, "-m", "hybridlog", "view", "logs", "--json", "--no-collapse"]
        lines = run([*view, "--logger=checks", *flags], cwd=tmp_path).stdout.splitlines()
        return [(record["levelno"], record["message"]) for record in map(json.loads, lines)]

    assert levels_in() == [(level, f"at {level}") for level in levels if level >= 20]
    assert levels_in("--history") == [(level, f"at {level}") for level in levels]


def test_a_run_time_level_obeys_the_minimum(program):
    code = "checks.log_at_from_60(59)\nchecks.log_at_from_60(60)"
    assert program("import hybridlog", TO_STDOUT, code).stdout == "60 from 60\n"


def test_run_time_levels_go_to_stderr_until_a_core_comes(program, optional):
    calls = "for level in (20, 40, 35, 40): checks.log_at(level)"
    result = program(calls, "import hybridlog", TO_STDOUT, calls, library=optional)
    assert re.findall(r"\[(.*?)\]\[checks\].* at (\d+)", result.stderr) == [
        ("ERROR", "40"),
        ("Level 35", "35"),
        ("ERROR", "40"),
    ]
    assert result.stdout.splitlines() == ["20 at 20", "40 at 40", "35 at 35", "40 at 40"]


SETTINGS = {
    "no handler": "",
    "standard": "logging.basicConfig(format='%(message)s')",
    "ours": "hybridlog.setup()",
    "only in Python": "import logging.handlers as h; logging.root.addHandler(h.MemoryHandler(9))",
    "null": "logging.getLogger('checks').addHandler(logging.NullHandler())",
    "handler's level": "logging.basicConfig(); logging.root.handlers[0].setLevel(60)",
    "logger's level": "hybridlog.setup(level=60)",
    "disable": "logging.basicConfig(format='%(message)s'); logging.disable()",
    "disabled": "hybridlog.setup(); logging.getLogger('checks').disabled = True",
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_failed_check_is_shown_once_whatever_the_settings(failing, setting):
    result = failing("import hybridlog", SETTINGS[setting], call="free.check(-2, b'hunter2')")
    assert messages(result.stdout + result.stderr) == [FAILED]


@pytest.mark.parametrize("signals", [0, 1])
def test_it_follows_earlier_records_in_a_standard_file_and_is_on_stderr(failing, tmp_path, signals):
    code = """
        import hybridlog
        logging.basicConfig(filename="log", format="%(levelname)s %(funcName)s %(message)s")
    """
    call = "checks.log_exception(), checks.check(-2, b'hunter2')"
    result = failing(code, call=call, env={"HYBRIDLOG_SIGNALS": signals})
    assert (tmp_path / "log").read_text().splitlines() == [
        "ERROR log_exception caught index {9}",
        f"CRITICAL check {FAILED}",
    ]
    assert messages(result.stderr) == [FAILED]


@pytest.mark.parametrize(
    ("mode", "start"), [("linked", ""), ("optional", ""), ("optional", "import hybridlog")]
)
def test_it_needs_neither_python_nor_a_core(failing, request, mode, start):
    library = request.getfixturevalue(mode)
    result = failing(start, library=library, env={"HYBRIDLOG_LEVEL": "60"})
    assert messages(result.stderr) == [FAILED]
    assert re.search(rf"\[CRITICAL\].*\[checks\]\[checks.cpp:{CHECK_LINE}\]", result.stderr)


def test_fatal_takes_long_text_and_fields_and_ignores_the_minimum_level(failing, optional):
    call = "checks.fail(b'{x}' * 1000)"
    assert messages(failing(call=call, library=optional).stderr) == [
        "{x}" * 1000 + "  head=5 layer=3"
    ]
    code = "import hybridlog\nlogging.basicConfig(format='%(head)d %(layer)d %(message)s')"
    assert failing(code, call=call).stderr == "5 3 " + "{x}" * 1000 + "\n"


@pytest.mark.parametrize("caller", ["checks", "free"])
@pytest.mark.parametrize(
    ("change", "shown"),
    [("logging.Logger.note = 1", FAILED), ("logging.Logger.handle = lambda *_: None", WITHHELD)],
    ids=["harmless", "mask"],
)
def test_a_patch_just_before_withholds_values_only_if_it_may_mask(failing, caller, change, shown):
    code = ("import hybridlog", "logging.basicConfig(format='%(message)s')", change)
    assert messages(failing(*code, call=f"{caller}.check(-2, b'hunter2')").stderr) == [shown]


def test_full_buffers_do_not_cost_the_line(failing):
    code = "import hybridlog\nlogging.root.addHandler(logging.Handler())"
    call = "checks.flood(), checks.check(-2, b'hunter2')"
    result = failing(
        code, "logging.Handler.emit = lambda *_: None", call=call, env={"HYBRIDLOG_BUFFER_MB": 1}
    )
    assert "the buffers were full" in result.stderr
    assert messages(result.stderr).count(FAILED) == 1


@pytest.mark.parametrize("masked", ["logging.getLogger('checks')", "logging.root.handlers[0]"])
def test_what_a_mask_might_hide_is_written_nowhere(failing, tmp_path, masked):
    code = f"""
        import hybridlog
        logging.basicConfig()
        hybridlog.setup(log_dir="logs")
        {masked}.addFilter(lambda record: True)
    """
    result = failing(code)
    assert messages(result.stdout + result.stderr).count(WITHHELD) == 1
    written = b"".join(path.read_bytes() for path in (tmp_path / "logs").iterdir())
    assert WITHHELD.encode() in written
    assert "hunter2" not in result.stdout + result.stderr + written.decode(errors="replace")


@pytest.mark.parametrize("signals", [0, 1])
def test_the_reports_first_line_quotes_it(failing, tmp_path, signals):
    code = "import hybridlog\nhybridlog.setup(log_dir='logs')\nhybridlog.set_context(step=7)"
    failing(code, env={"HYBRIDLOG_SIGNALS": signals})
    place = f"checks.cpp:{CHECK_LINE} check, called from main.py:9 <module>"
    first = f"rank 0 crashed with SIGABRT in step 7 at {place}: {FAILED}"
    assert report(tmp_path / "logs").splitlines()[0] == first
    lines = (tmp_path / "logs/rank0.jsonl").read_text().splitlines()
    assert [json.loads(line)["message"] for line in lines[-2:]] == [FAILED, "received SIGABRT"]


@pytest.mark.parametrize(
    ("mode", "before", "meanwhile"),
    [
        ("linked", "", ""),
        ("optional", "", ""),
        ("optional", "import hybridlog", ""),
        ("optional", "", "import hybridlog"),
    ],
    ids=["linked", "no core", "core", "core comes later"],
)
def test_captures_take_the_same_with_or_without_a_core(program, request, mode, before, meanwhile):
    code = f"""
        {before}
        checks.begin_capture.restype = ctypes.c_void_p
        first = ctypes.c_void_p(checks.begin_capture(b"checks", 10))
        checks.log_at(9), checks.log_at(10), checks.log_text(b"checksum", 10)
        second = ctypes.c_void_p(checks.begin_capture(b"", 20))
        {meanwhile}
        checks.log_text(b"checks.child", 10), checks.log_at(40)
        checks.print_and_end(first)
        print(checks.log_at(10), checks.log_at(20), file=sys.stderr)
        checks.print_and_end(second)
        checks.log_at(20), checks.log_at(30)
    """
    result = program(code, library=request.getfixturevalue(mode))
    at = [f"{level} checks checks.cpp:{AT_LINE} at {level}" for level in (10, 40, 40, 20)]
    texts = ["10 checks.child text.cpp:1 from {C++}", "10 checks.child text.c:2 from {C}"]
    assert result.stdout.splitlines() == [at[0], *texts, *at[1:]]
    assert [line.removesuffix("  calls=1") for line in messages(result.stderr)] == ["0 1", "at 30"]


@pytest.mark.parametrize("mode", ["linked", "optional"])
def test_a_child_may_log_whatever_a_capture_was_doing_at_the_fork(program, request, mode):
    result = program("print(free.fork_while_reading(20))", library=request.getfixturevalue(mode))
    assert result.stdout == "20\n"
