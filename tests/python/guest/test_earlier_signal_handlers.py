"""A signal is a crash only if the handler that was there before ours does not recover from it."""

import json
import signal

import pytest
from harness import SOURCES, build_library
from process_life import HOLD_HANDLERS, program

pytestmark = pytest.mark.no_asan  # it has a handler for SIGSEGV of its own

SET_UP = "hybridlog.setup(log_dir='.', format='%(message)s')\n"

# What makes a record wait for Python on its way to the files.
NEEDS_PYTHON = {
    "logger_filter": "logging.getLogger('probe').addFilter(lambda record: True)\n",
    "handler_filters": "[each.addFilter(lambda record: True) for each in logging.root.handlers]\n",
}

with_recovery = pytest.mark.parametrize("recovery", ["mprotect", "siglongjmp"])


@pytest.fixture(scope="module")
def runtime_path(tmp_path_factory):
    output = tmp_path_factory.mktemp("runtime") / "runtime.so"
    return build_library(SOURCES / "fault_handling.cpp", output)


@pytest.fixture
def with_runtime(troubled, runtime_path):
    """Runs a program in which sources/fault_handling.cpp, as `runtime`, handles SIGSEGV first."""

    def run(how, *parts, **options):
        start = f"runtime = ctypes.PyDLL({str(runtime_path)!r})\n"
        start += f"runtime.install_handler({how.encode()!r})\n"
        return troubled(program(start, *parts), timeout=60, **options)

    return run


def written(folder):
    """The messages in rank0.jsonl, with a signal's name or an event's kind for each event."""
    records = map(json.loads, (folder / "rank0.jsonl").read_text().splitlines())
    events = ((record.get("hybridlog", {}), record["message"]) for record in records)
    return [event.get("signal") or event.get("event") or message for event, message in events]


@with_recovery
@pytest.mark.parametrize("call", ["log_and_fault", "log_and_fault_on_thread"])
def test_recovered_fault_leaves_no_trace_in_the_files(with_runtime, tmp_path, recovery, call):
    code = f"""
        logging.root.addHandler(logging.FileHandler("standard.log"))
        runtime.{call}(100)
    """
    result = with_runtime(recovery, SET_UP, code)
    records = [f"record {i}" for i in range(100)]
    assert written(tmp_path) == ["start", *records, "end"]
    assert (tmp_path / "standard.log").read_text().splitlines() == records
    assert result.stderr.splitlines() == records


@with_recovery
def test_records_pending_at_a_recovered_fault_reach_their_handler(with_runtime, recovery):
    code = """
        logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")
        runtime.log_and_fault(3)
        hybridlog.flush()
        print(*hybridlog.stats())
    """
    result = with_runtime(recovery, code)
    assert result.stdout.splitlines() == ["record 0", "record 1", "record 2", "3 3 0"]
    assert result.stderr == ""


@with_recovery
def test_filter_still_holds_back_a_record_pending_at_a_recovered_fault(
    with_runtime, tmp_path, recovery
):
    code = """
        logging.getLogger("probe").addFilter(lambda record: record.msg != "record 1")
        runtime.log_and_fault(3)
    """
    with_runtime(recovery, SET_UP, code)
    assert written(tmp_path) == ["start", "record 0", "record 2", "end"]


@with_recovery
def test_capture_goes_on_after_a_recovered_fault(with_runtime, tmp_path, recovery):
    code = """
        with hybridlog.capture_output():
            os.write(1, b"before\\n")
            hybridlog.flush()
            runtime.log_and_fault(1)
            os.write(1, b"after\\n")
    """
    assert with_runtime(recovery, SET_UP, code).stdout == ""
    assert written(tmp_path) == ["start", "before", "record 0", "after", "end"]


@with_recovery
def test_real_crash_after_recovered_faults_is_reported(with_runtime, tmp_path, recovery):
    code = "runtime.log_and_fault(2); runtime.log_then_crash()"
    with_runtime(recovery, SET_UP, NEEDS_PYTHON["logger_filter"], code, status=-signal.SIGSEGV)
    assert written(tmp_path) == ["start", "record 0", "record 1", "last words", "SIGSEGV"]


@pytest.mark.parametrize("needs", ["", NEEDS_PYTHON["logger_filter"]], ids=["plain", "filtered"])
@pytest.mark.parametrize("how", ["restore_and_raise", "restore_and_return", "one_shot"])
def test_handler_that_does_not_recover_still_leaves_a_crash(with_runtime, tmp_path, how, needs):
    with_runtime(how, SET_UP, needs, "runtime.log_then_crash()", status=-signal.SIGSEGV)
    assert written(tmp_path) == ["start", "last words", "SIGSEGV"]


@pytest.mark.parametrize(("how", "status"), [("abort", -signal.SIGABRT), ("exit", 9)])
def test_handler_that_ends_the_process_itself_costs_no_record(with_runtime, tmp_path, how, status):
    with_runtime(how, SET_UP, "runtime.log_then_crash()", status=status)
    assert written(tmp_path)[:2] == ["start", "last words"]


@pytest.mark.parametrize(
    ("how", "crash", "status"),
    [
        ("exit", b"segfault", 9),
        ("raise_at_once", b"segfault", -signal.SIGSEGV),
        ("raise_at_once", b"abort", -signal.SIGABRT),
    ],
)
def test_handler_that_never_returns_leaves_what_waited_for_the_gil_on_stderr(
    with_runtime, how, crash, status
):
    code = f"""
        class OwnHandler(logging.FileHandler): ...
        logging.basicConfig(handlers=[OwnHandler("own.log")], level="INFO")
        {HOLD_HANDLERS}
        trouble.log_then_crash({crash}, 500)
    """
    lines = with_runtime(how, code, status=status).stderr.splitlines()
    expected = [*(f"record {i}" for i in range(500)), "last words"]
    assert [line.rpartition("] ")[2] for line in lines] == expected


@pytest.mark.parametrize("needs", NEEDS_PYTHON)
@pytest.mark.parametrize("first", ["faulthandler", "setup"])
def test_sigterm_through_faulthandler_writes_what_waits_for_the_gil(
    troubled, tmp_path, first, needs
):
    steps = ["import faulthandler; faulthandler.register(signal.SIGTERM, chain=True)\n", SET_UP]
    if first == "setup":
        steps.reverse()
    code = program(*steps, NEEDS_PYTHON[needs], "trouble.log_then_signal(signal.SIGTERM)")
    result = troubled(code, status=-signal.SIGTERM, timeout=30)
    assert sorted(written(tmp_path)) == ["SIGTERM", "last words", "start"]
    assert result.stderr.count("last words") == 1
    assert result.stderr.count("Current thread") == 1
