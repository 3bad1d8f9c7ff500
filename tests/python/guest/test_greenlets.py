"""Under gevent and eventlet, many greenlets share a thread and switch inside handlers."""

import http.server
import threading
import urllib.parse

import pytest
from harness import extended, run_script
from process_life import program

pytestmark = pytest.mark.no_asan  # it takes greenlet's copying of the stack for an error

PATCHES = {
    "gevent": "import gevent.monkey; gevent.monkey.patch_all(); from gevent import spawn\n",
    "eventlet": "import eventlet; eventlet.monkey_patch(); from eventlet import spawn\n",
}
START = """
import ctypes, logging, logging.handlers, sys, threading, time
probe = ctypes.PyDLL(sys.argv[1])

def run_greenlets(work, count):
    for greenlet in [spawn(work, number) for number in range(count)]:
        greenlet.get() if hasattr(greenlet, "get") else greenlet.wait()

def count_in_both_languages(name):
    for number in range(0, 10, 2):
        probe.info(f"{name} {number}".encode())
        logging.getLogger("probe").info(f"{name} {number + 1}")
        time.sleep(0)
"""


@pytest.fixture(params=["import_first", "patch_first"])
def order(request):
    return request.param


@pytest.fixture(params=[pytest.param("gevent", marks=pytest.mark.gevent), extended("eventlet")])
def patched(request, order, tmp_path, probe_path):
    steps = ["import hybridlog\n", PATCHES[request.param]]
    if order == "patch_first":
        steps.reverse()

    def run(code, *args):
        return run_script(tmp_path, program(*steps, START, code), probe_path, *args, timeout=40)

    return run


@pytest.fixture
def server():
    """Takes what an HTTPHandler sends, on loopback, and keeps the messages."""

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            query = urllib.parse.parse_qs(urllib.parse.urlsplit(self.path).query)
            self.server.messages += query["msg"]
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.messages = []
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def assert_each_greenlet_counted_in_order(messages):
    by_greenlet = sorted(messages, key=lambda message: message.split()[0])
    assert by_greenlet == [f"{name} {number}" for name in range(3) for number in range(10)]


def test_handler_that_switches_greenlets_gets_each_ones_records_in_order(patched, server):
    code = """
        handler = logging.handlers.HTTPHandler(f"127.0.0.1:{sys.argv[2]}", "/")
        logging.basicConfig(level="INFO", handlers=[handler])
        run_greenlets(count_in_both_languages, 3)
        assert hybridlog.flush()
        assert hybridlog.stats() == (15, 15, 0), hybridlog.stats()
    """
    assert "Traceback" not in patched(code, server.server_port).stderr
    assert_each_greenlet_counted_in_order(server.messages)


def test_our_handlers_and_standard_ones_get_greenlets_and_native_threads(patched, tmp_path):
    code = """
        hybridlog.setup(log_dir=".", format="%(message)s")
        logging.root.addHandler(logging.FileHandler("standard.log"))
        run_greenlets(count_in_both_languages, 3)
        probe.info_on_thread(b"flushed")
        assert hybridlog.flush(20)
        probe.info_on_thread(b"at exit")
    """
    assert "Traceback" not in patched(code).stderr
    lines = (tmp_path / "standard.log").read_text().splitlines()
    assert (tmp_path / "rank0.log").read_text().splitlines()[1:-1] == lines
    assert lines[-2:] == ["flushed", "at exit"]
    assert_each_greenlet_counted_in_order(lines[:-2])


@pytest.mark.extended
def test_main_thread_keeps_its_name_beside_threads_that_are_greenlets(patched, tmp_path):
    code = """
        handlers = [hybridlog.FileHandler("ours.log"), logging.FileHandler("standard.log")]
        logging.basicConfig(level="INFO", format="%(message)s %(threadName)s", handlers=handlers)
        probe.info(b"before")
        done = threading.Event()
        thread = threading.Thread(target=done.wait, name="helper")
        thread.start()
        probe.info(b"during")
        thread.name = "renamed"
        probe.info(b"renamed")
        done.set()
        thread.join()
        time.sleep(0.01)
        probe.info(b"after")
    """
    patched(code)
    expected = [f"{moment} MainThread" for moment in ("before", "during", "renamed", "after")]
    for name in ("ours.log", "standard.log"):
        assert (tmp_path / name).read_text().splitlines() == expected
