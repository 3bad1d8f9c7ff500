"""A second import, after a tool has emptied sys.modules or by reload(), finds the same state."""

import json
import textwrap

import pytest
from harness import run_script

START = """
import ctypes, importlib, logging, os, sys
from unittest import mock
probe = ctypes.PyDLL(sys.argv[1])
"""

# Each imports hybridlog, calls first(hybridlog), and imports it again.
WAYS = {
    "patch_dict": """
        with mock.patch.dict(sys.modules):
            import hybridlog
            first(hybridlog)
        import hybridlog
    """,
    "parts_first_used_in_patch_dict": """
        import hybridlog
        with mock.patch.dict(sys.modules):
            first(hybridlog)
        import hybridlog
    """,
    "deleted_from_sys_modules": """
        import hybridlog
        first(hybridlog)
        for name in [name for name in sys.modules if name.split(".")[0] == "hybridlog"]:
            del sys.modules[name]
        import hybridlog
    """,
    "reload": """
        import hybridlog
        first(hybridlog)
        importlib.reload(hybridlog)
    """,
}


@pytest.fixture(params=WAYS)
def twice(request, tmp_path, probe_path):
    """Runs the code `first` after the first import, and `then` after the second."""

    def run(first, then, **options):
        body = textwrap.indent(textwrap.dedent(first), "    ")
        parts = (START, f"def first(hybridlog):\n{body}\n", WAYS[request.param], then)
        code = "".join(map(textwrap.dedent, parts))
        return run_script(tmp_path, code, probe_path, timeout=30, **options)

    return run


def test_both_languages_log_once_and_follow_levels(twice):
    then = """
        logging.basicConfig(level="INFO", format="%(message)s")
        logging.info("python")
        probe.info(b"native")
        probe.debug(b"hidden")
        logging.root.setLevel("DEBUG")
        probe.debug(b"shown")
        probe.info_on_thread(b"worker")
    """
    assert twice("pass", then).stderr.splitlines() == ["python", "native", "shown", "worker"]


@pytest.mark.extended
def test_rank_and_context_are_kept(twice):
    first = """
        hybridlog.set_rank(3, 8)
        hybridlog.set_context(step=41)
    """
    then = """
        hybridlog.set_context(epoch=2)
        logging.basicConfig(level="INFO", format="%(rank)d/%(world_size)d %(step)d %(epoch)d")
        logging.info("python")
        probe.info(b"native")
        print(hybridlog.get_rank())
    """
    result = twice(first, then)
    assert result.stderr.splitlines() == ["3/8 41 2"] * 2
    assert result.stdout == "3\n"


def test_second_setup_replaces_the_first(twice, tmp_path):
    first = "hybridlog.setup(log_dir='.', format='first %(message)s')"
    then = """
        hybridlog.setup(log_dir=".", format="second %(message)s")
        logging.info("python")
        probe.info(b"native")
        raise RuntimeError("the end")
    """
    console = twice(first, then, status=1).stderr.splitlines()
    assert console[:3] == ["second python", "second native", "Traceback (most recent call last):"]
    assert console.count("RuntimeError: the end") == 1
    records = map(json.loads, (tmp_path / "rank0.jsonl").read_text().splitlines())
    written = [r["hybridlog"]["event"] if "hybridlog" in r else r["message"] for r in records]
    assert written == ["start", "python", "native", "exception", "end"]


@pytest.mark.extended
def test_second_get_logger_adds_no_handler(twice):
    call = "hybridlog.get_logger('probe', format='%(message)s')"
    result = twice(call, f"{call}.info('python'); probe.info(b'native')")
    assert result.stdout.splitlines() == ["python", "native"]


@pytest.mark.extended
def test_handler_from_the_first_import_still_follows_its_formatter(twice, tmp_path):
    first = """
        handler = hybridlog.FileHandler("out.log")
        logging.basicConfig(level="INFO", format="old %(message)s", handlers=[handler])
    """
    then = """
        [handler] = logging.root.handlers
        assert isinstance(handler, hybridlog.FileHandler)
        handler.formatter._style._fmt = "new %(message)s"
        assert probe.size_after_native_flush(b"out.log") > 0
        logging.info("python")
    """
    twice(first, then)
    assert (tmp_path / "out.log").read_text().splitlines() == ["new measured", "new python"]


def test_hooks_are_not_stacked(twice):
    first = """
        global measure, before

        def measure():
            logger, handler, calls = logging.getLogger("app"), logging.NullHandler(), []
            for _ in range(2):  # the first round fills caches
                calls.clear()
                sys.setprofile(lambda frame, event, _: calls.append(event))
                logger.addHandler(handler)
                logger.setLevel(logging.INFO)
                logger.info("python")
                logger.removeHandler(handler)
                sys.setprofile(None)
            return calls.count("call"), len(sys.meta_path)

        before = measure()
    """
    twice(first, "assert measure() == before, (measure(), before)")
