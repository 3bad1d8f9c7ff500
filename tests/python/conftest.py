import ctypes
import fcntl
import logging
import os
import textwrap

import hybridlog
import pytest
from harness import SOURCES, build_library, run, run_script
from recorded import STUCK, WAITING
from s3 import bucket, s3_server  # noqa: F401


def pytest_collection_modifyitems(items):
    # These build a wheel and a torch op. Started late, they would leave the other workers idle.
    items.sort(key=lambda item: item.path.name not in ("test_installed.py", "test_demo.py"))


@pytest.fixture(scope="session")
def build_once(request, tmp_path_factory):
    """build_library() for a library that all the workers of pytest-xdist share."""
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if hasattr(request.config, "workerinput") else own

    def build_once(source, *flags):
        library = folder / f"{source.stem}.so"
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return library if library.exists() else build_library(source, library, *flags)

    return build_once


@pytest.fixture(scope="session")
def probe_path(build_once):
    return build_once(SOURCES / "probe.cpp")


@pytest.fixture(scope="session")
def probe(probe_path):
    """sources/probe.cpp, called with the GIL held. It logs to the logger `probe`."""
    return ctypes.PyDLL(str(probe_path))


class Collector(logging.Handler):
    def __init__(self):
        super().__init__()
        self.records = []

    def emit(self, record):
        self.records.append(record)

    @property
    def messages(self):
        return [record.getMessage() for record in self.records]


@pytest.fixture
def logger():
    """The logger `probe`, at INFO and cut off from the root; all of it is undone afterwards."""
    logger = logging.getLogger("probe")
    logger.setLevel(logging.INFO)
    logger.propagate = False
    yield logger
    hybridlog.flush()
    for handler in logger.handlers:
        handler.close()
    logger.handlers.clear()
    logger.filters.clear()
    logger.setLevel(logging.NOTSET)
    logger.propagate = True


@pytest.fixture
def seen(logger):
    """A standard handler on that logger, which keeps the records."""
    handler = Collector()
    logger.addHandler(handler)
    return handler


@pytest.fixture
def script(tmp_path, probe_path):
    """Runs a program in tmp_path. Its `probe` keeps the GIL; `free` is the same without."""

    def run(code, *args, **options):
        start = (
            "import ctypes, logging, os, sys, time\nimport hybridlog\n"
            f"probe, free = ctypes.PyDLL({str(probe_path)!r}), ctypes.CDLL({str(probe_path)!r})\n"
        )
        return run_script(tmp_path, start + textwrap.dedent(code), *args, **options)

    return run


@pytest.fixture(scope="session")
def trouble_path(build_once):
    return build_once(SOURCES / "trouble.cpp")


@pytest.fixture
def troubled(script, trouble_path):
    """`script`, with sources/trouble.cpp as `trouble` and `free_trouble`, and no core dumps."""

    def run(code, *args, **options):
        start = (
            "import resource, signal\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
            f"trouble = ctypes.PyDLL({str(trouble_path)!r})\n"
            f"free_trouble = ctypes.CDLL({str(trouble_path)!r})\n"
        )
        return script(start + textwrap.dedent(code), *args, **options)

    return run


@pytest.fixture(scope="session")
def stuck_path(build_once):
    return build_once(STUCK, "-g", "-O2")


@pytest.fixture
def watched(troubled, stuck_path):
    """`troubled`, with sources/stuck.cpp as `stuck` and `free_stuck`, and recorded.WAITING."""

    def run(code, *args, library=stuck_path, **options):
        path = repr(str(library))
        start = f"stuck, free_stuck = ctypes.PyDLL({path}), ctypes.CDLL({path})"
        return troubled(start + WAITING + textwrap.dedent(code), *args, **options)

    return run


@pytest.fixture(scope="session")
def hanging_calls_path(tmp_path_factory):
    output = tmp_path_factory.mktemp("hanging") / "hanging_calls.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-ldl", "-o", output]
    run([os.environ.get("CXX", "c++"), SOURCES / "hanging_calls.cpp", *flags], timeout=300)
    return output
