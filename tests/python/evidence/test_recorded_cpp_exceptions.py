"""The C++ exception behind a SIGABRT."""

import signal

import pytest
from harness import SOURCES
from recorded import events

TEXT = 'no shard "7"\nin /dätä'
OWN_HANDLER = "library.set_own_handler()"
MASK = """
def mask(record):
    record.msg, record.args = record.getMessage().replace("shard", "***"), ()
    return True

for handler in logging.root.handlers:
    handler.addFilter(mask)
logging.warning("masked")
"""


@pytest.fixture(scope="session")
def terminating_path(build_once):
    return build_once(SOURCES / "terminating.cpp", "-O2")


@pytest.fixture
def aborted(troubled, terminating_path, tmp_path):
    """Returns the event's type and text, and the program's stderr."""

    def run(function, *steps):
        start = f"library = ctypes.PyDLL({str(terminating_path)!r})\nhybridlog.setup(log_dir='.')"
        code = "\n".join([start, *steps, f"library.{function}()"])
        result = troubled(code, status=-signal.SIGABRT)
        (event,) = events(tmp_path, "signal")
        assert [thread["signalled"] for thread in event["threads"]].count(True) == 1
        return event.get("type"), event.get("text"), result.stderr

    return run


@pytest.mark.parametrize(
    "function",
    ["uncaught", "on_thread", "in_noexcept", "in_noexcept_after_cleanup", "rethrown_on_thread"],
)
def test_an_uncaught_exception_has_its_type_and_text(aborted, function):
    printed = (
        f"terminate called after throwing an instance of 'shards::Missing'\n  what():  {TEXT}\n"
    )
    assert aborted(function) == ("shards::Missing", TEXT, printed)


def test_it_is_found_behind_faulthandler(aborted):
    assert aborted("on_thread", "import faulthandler; faulthandler.enable()")[:2] == (
        "shards::Missing",
        TEXT,
    )


@pytest.mark.parametrize(
    ("function", "kind", "text"),
    [
        ("uncaught", "shards::Missing", TEXT),
        ("throw_number", "int", ""),
        ("throw_long_text", "std::length_error", "x" * 8191),
        ("throw_hanging", "shards::Hanging", ""),
        ("throw_crashing", "shards::Crashing", ""),
        ("terminate_without_exception", None, None),
    ],
    ids=["plain", "number", "long", "hanging", "crashing", "none"],
)
def test_the_programs_own_handler_runs_whatever_was_thrown(aborted, function, kind, text):
    assert aborted(function, OWN_HANDLER) == (kind, text, "their handler\n")


def test_an_exception_that_was_caught_is_not_blamed_for_an_abort(aborted):
    assert aborted("abort_in_catch") == (None, None, "")


def test_with_a_mask_a_text_that_was_printed_is_kept(aborted):
    kind, text, stderr = aborted("uncaught", MASK)
    assert (kind, text) == ("shards::Missing", TEXT)
    assert stderr.endswith(f"{TEXT}\n")


@pytest.mark.parametrize("step", [OWN_HANDLER, "hybridlog.capture_output()"])
def test_with_a_mask_any_other_text_is_in_no_file(aborted, tmp_path, step):
    assert aborted("uncaught", MASK, step)[:2] == ("shards::Missing", "<withheld>")
    assert not any("no shard" in path.read_text() for path in tmp_path.glob("rank0*"))
