import ctypes
import json
import logging
import math
import os
import re
import struct
import sys
import time
from pathlib import Path

import hybridlog
import pytest
from harness import ROOT, SOURCES, build_flags, build_library, missing, run, run_script
from hybridlog import mllog
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

SOURCE = SOURCES / "mllog_events.cpp"


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    output = tmp_path_factory.mktemp("mllog") / "lib.so"
    return build_library(SOURCE, output, "-Wall", "-Wextra", "-Wpedantic", "-Werror")


@pytest.fixture(scope="module")
def library(library_path):
    return ctypes.CDLL(str(library_path))


@pytest.fixture
def take_lines(tmp_path, monkeypatch, request):
    """Points the shared MLLogger at a file; gives a function that returns the file's new lines."""
    logger = logging.getLogger(f"mllog_tests.{request.node.originalname}")
    logger.setLevel(logging.INFO)
    logger.propagate = False
    handler = hybridlog.FileHandler(tmp_path / "events.log")
    logger.addHandler(handler)
    monkeypatch.setattr(mllog.mllogger, "logger", logger)
    with open(tmp_path / "events.log", encoding="ascii") as file:
        yield lambda: hybridlog.flush() and file.read().splitlines()
    logger.removeHandler(handler)
    handler.close()


def parse(line):
    return json.loads(line.removeprefix(":::MLLOG "))


def without_time_and_place(lines):
    pattern = r'(?<="time_ms": )\d+|"file": "[^"]*mllog_\w+\.\w+", "lineno": \d+'
    return [re.sub(pattern, "", line) for line in lines]


def test_cpp_events_are_written_as_pythons_are(library, take_lines):
    library.every_form()
    native = take_lines()
    python = mllog.mllogger
    python.start("run_start")
    python.start("epoch_start", metadata={"epoch_num": 3})
    python.event("flag", True, {"name": "reserved in a LogRecord", "n": -1})
    python.event("nothing", None)
    python.event("big", 2**64 - 1)
    python.event("single", struct.unpack("f", struct.pack("f", 0.1))[0])
    python.event("letter", "x")
    python.event("lists", [[1, 2], []], {"names": ['a"', "b"]})
    python.event("twice", 1, {"a": 3, "b": 2})
    python.event("moved", 1, {"x": 0, "lineno": 7, "file": "other.py"})
    python.end("run_stop", 0.5, {"status": "success"})
    events = [line for line in take_lines() if line.startswith(":::MLLOG")]
    assert without_time_and_place(native) == without_time_and_place(events)


PROPERTY = settings(
    deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)


@PROPERTY
@given(st.floats())
@example(math.nan)
@example(-math.inf)
@example(-0.0)
@example(1e16)
@example(9999999999999998.0)
@example(1e-4)
@example(1e-5)
@example(1e15)
def test_a_double_is_spelt_as_python_spells_it(library, take_lines, value):
    library.log_double(ctypes.c_double(value))
    [line] = take_lines()
    assert f'"value": {json.dumps(value)}, "metadata"' in line


@pytest.mark.extended
@PROPERTY
@given(st.text().map(str.encode) | st.binary())
@example('\0\b\f\n\r\t\x1f\x7f"\\/é€😀'.encode())
@example(b"\xff\xed\xa0\x80\xc0\x80\xf0\x9f")
def test_text_is_escaped_as_python_escapes_it(library, take_lines, data):
    library.log_text(data, ctypes.c_size_t(len(data)))
    [line] = take_lines()
    assert f'"value": {json.dumps(data.decode(errors="backslashreplace"))}, "metadata"' in line


def test_an_event_is_whole_up_to_the_limit_and_an_error_past_it(library, take_lines):
    def line_of(size):
        library.log_text(b"x" * size, ctypes.c_size_t(size))
        [line] = take_lines()
        return line

    room = 2**20 - len(line_of(0))
    assert parse(line_of(room))["value"] == "x" * room
    library.oversized_events()
    lines = [*take_lines(), line_of(room + 1), line_of(3 * room)]
    failure = r'Failed to encode the MLPerf event "(\w+)" at mllog_events.cpp:\d+: it is (.*)'
    assert [re.fullmatch(failure, line[:200]).groups() for line in lines] == [
        *((key, "longer than 1 MiB") for key in ("numbers", "metadata", "wrapped")),
        ("tree", "nested more than 16 levels deep"),
        *[("value", "longer than 1 MiB")] * 2,
    ]


def test_an_event_has_the_time_file_and_line_of_its_call(library, take_lines):
    before = time.time() * 1000
    library.one_event(b"key")
    after = time.time() * 1000
    [event] = map(parse, take_lines())
    assert before - 50 <= event["time_ms"] <= after + 50
    assert event["metadata"]["file"] == str(SOURCE)
    assert "void one_event" in SOURCE.read_text().splitlines()[event["metadata"]["lineno"] - 1]


def test_the_value_is_not_evaluated_while_the_logger_is_off(library, take_lines):
    mllog.mllogger.logger.setLevel(logging.WARNING)
    assert library.counted_event() == 0
    mllog.mllogger.logger.setLevel(logging.INFO)
    assert library.counted_event() == 1
    assert len(take_lines()) == 1


def test_each_event_follows_the_settings_of_its_moment(tmp_path, library_path):
    code = """
        import ctypes, logging, sys
        from hybridlog import mllog

        event = ctypes.CDLL(sys.argv[1]).one_event
        event(b"default")
        mllog.config(default_namespace="gpü", root_dir=sys.argv[2], default_clear_line=True)
        event(b"configured")
        mllog.mllogger.default_clear_line = False
        own = logging.getLogger("own")
        own.setLevel("INFO")
        own.addHandler(logging.FileHandler("own.log"))
        mllog.config(logger=own)
        event(b"elsewhere")
    """
    stdout = run_script(tmp_path, code, library_path, SOURCES).stdout
    default, blank, configured = stdout.splitlines()
    [elsewhere] = (tmp_path / "own.log").read_text().splitlines()
    events = map(parse, [default, configured, elsewhere])
    assert [(e["key"], e["namespace"], e["metadata"]["file"]) for e in events] == [
        ("default", "", str(SOURCE)),
        ("configured", "gpü", SOURCE.name),
        ("elsewhere", "gpü", SOURCE.name),
    ]
    assert blank == ""


def test_events_reach_the_file_while_the_gil_is_held(tmp_path, library_path):
    code = """
        import ctypes, sys
        from hybridlog import mllog

        mllog.config(filename="run.log")
        library, leave = ctypes.PyDLL(sys.argv[1]), ctypes.PyDLL(None)._exit
        library.events_on_a_thread(500)
        leave(0)
    """
    run_script(tmp_path, code, library_path)
    lines = (tmp_path / "run.log").read_text().splitlines()
    assert [parse(line)["value"] for line in lines] == list(range(500))


def test_a_wrong_call_is_a_compile_error_that_says_why(tmp_path):
    source = tmp_path / "wrong.cpp"
    source.write_text(
        "#include <hybridlog/mllog.h>\n"
        'void f() { HYBRIDLOG_MLLOG_EVENT("key", 1, 2); HYBRIDLOG_MLLOG_START(3); }\n'
    )
    compiler = [os.environ.get("CXX", "c++"), "-fsyntax-only", *build_flags("--cflags")]
    errors = run([*compiler, source], status=1).stderr
    assert "an MLPerf event has one value" in errors
    assert "the key of an MLPerf event is a string" in errors


@pytest.mark.extended
@pytest.mark.torch
def test_the_examples_log_passes_the_compliance_checkers_common_rules(tmp_path):
    try:
        from mlperf_logging.compliance_checker import mlp_parser
    except ImportError:
        missing("mlperf-logging")
    run([sys.executable, ROOT / "examples/mlperf/train.py", "--out", tmp_path], timeout=300)
    log = tmp_path / "spirals.log"
    events, errors = mlp_parser.parse_file(log, ruleset="4.0.0")
    assert (len(events), errors) == (len(log.read_text().splitlines()), [])
    assert {event.value["metadata"]["file"] for event in events} == {"train.py", "evaluate.cpp"}
    assert events[-1].value["metadata"]["status"] == "success"

    # The common rules go on to those of an official benchmark, which this run is not.
    rules = (Path(mlp_parser.__file__).parents[1] / "training_4.0.0/common.yaml").read_text()
    (tmp_path / "common.yaml").write_text(re.sub(r"enqueue_config\(.*\); ", "", rules))
    checker = [sys.executable, "-m", "mlperf_logging.compliance_checker", "--ruleset", "4.0.0"]
    verdict = run([*checker, "--werror", "--config", tmp_path / "common.yaml", log], cwd=tmp_path)
    assert "SUCCESS" in verdict.stderr
