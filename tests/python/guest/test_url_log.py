"""init_logger() with a URL: against an S3 server on loopback, and stores that misbehave."""

import re
import textwrap

import pytest


def messages(text):
    lines = (line.rpartition("]  ")[2] for line in text.splitlines())
    return [line for line in lines if not line.startswith(("Running task", "Found "))]


@pytest.fixture
def on_s3(script, bucket):
    def run(code, **options):
        start = f"url, log = {bucket.url!r}, logging.root\n"
        return script(start + textwrap.dedent(code), env=bucket.env, timeout=60, **options)

    return run


@pytest.mark.extended
@pytest.mark.s3
def test_the_log_is_whole_after_an_exception_late_threads_and_exit_functions(on_s3, bucket):
    bucket.write("earlier\n")
    result = on_s3(
        """
        import atexit, threading
        atexit.register(probe.info, b"registered before")
        hybridlog.init_logger(log, url)
        atexit.register(log.info, "registered after")

        def outlive():
            threading.main_thread().join()
            log.info("thread")

        threading.Thread(target=outlive).start()
        probe.count_up(1000)
        raise KeyError("the end")
        """,
        status=1,
    )
    native = [f"record {number}" for number in range(1000)]
    late = ["thread", "registered after", "registered before"]
    assert messages(bucket.read()) == ["earlier", *native, *late]
    assert result.stderr.endswith("KeyError: 'the end'\n")


@pytest.mark.extended
@pytest.mark.s3
def test_a_mistyped_bucket_is_an_error_and_is_not_created(on_s3, bucket):
    result = on_s3("hybridlog.init_logger(log, 's3://mistyped/logs/run.log')", status=1)
    assert "OSError: hybridlog: cannot write the log file s3://mistyped/logs/" in result.stderr
    assert "mistyped" not in bucket.request("GET", "")


@pytest.mark.extended
@pytest.mark.s3
def test_whichever_request_fails_no_line_is_lost(on_s3, bucket, tmp_path):
    bucket.write("earlier\n")
    plan = tmp_path / "plan"

    def refuses(method):
        """Counts down the number in `plan`, and refuses the one request at which it is 0."""
        left = int(plan.read_text()) if plan.exists() else -1
        plan.write_text(str(left - 1))
        return left == 0

    bucket.server.refuses = refuses
    result = on_s3("""
        import gc, pathlib
        hybridlog.init_logger(log, url)
        for number in range(8):
            pathlib.Path("plan").write_text(str(number))
            log.info("line %d", number)
            hybridlog.flush()
            left = int(pathlib.Path("plan").read_text())
            pathlib.Path("plan").write_text("-1")
            gc.collect()
            hybridlog.flush()
        assert left >= 0, "an upload has more requests than were tried"
    """)
    assert messages(bucket.read()) == ["earlier", *(f"line {number}" for number in range(8))]
    assert f"hybridlog: cannot upload to {bucket.url}: " in result.stderr


@pytest.mark.extended
@pytest.mark.s3
def test_a_flush_sends_only_what_is_new(on_s3, bucket, tmp_path):
    earlier = "x" * (5 << 20)  # the least that S3 can append to
    bucket.write(f"{earlier}\n")
    seen = {"new": [], "idle": []}

    def note(method):
        for phase in (tmp_path / "phase").glob("*"):
            seen[phase.name].append(bucket.server.requests[-1])

    bucket.server.refuses = note
    on_s3("""
        hybridlog.init_logger(log, url)
        os.makedirs("phase/new")
        log.info("new")
        hybridlog.flush()
        os.rename("phase/new", "phase/idle")
        hybridlog.flush()
    """)
    assert seen["idle"] == []
    assert "GET" not in dict(seen["new"])
    assert 0 < sum(size for _, size in seen["new"]) < 5000
    assert messages(bucket.read()) == [earlier, "new"]


# A store of local files that, like FTP, accepts "ab" and overwrites. `trouble(operation)` is called
# before each operation.
STORE = """
import fsspec, pathlib, threading

log, trouble = logging.root, lambda operation: None

class File(fsspec.spec.AbstractBufferedFile):
    def _upload_chunk(self, final=False):
        with open(self.path, "ab" if self.offset else "wb") as file:
            trouble("write")
            file.write(self.buffer.getvalue())

class Store(fsspec.AbstractFileSystem):
    protocol = "store"

    def info(self, path):
        trouble("info")
        return {"name": path, "type": "file", "size": os.path.getsize(path)}

    def cat_file(self, path):
        trouble("read")
        return pathlib.Path(path).read_bytes()

    def _open(self, path, mode, **options):
        return File(self, path, mode)

def failing(which, error=OSError):
    def trouble(operation):
        if operation == which:
            raise error("out of order")
    return trouble

fsspec.register_implementation("store", Store)
"""


@pytest.fixture
def on_store(script, tmp_path):
    """Runs a program, and returns the log's messages and its stderr."""

    def run(code, **options):
        (tmp_path / "run.log").write_text("earlier\n")
        result = script(STORE + textwrap.dedent(code), timeout=60, **options)
        return messages((tmp_path / "run.log").read_text()), result.stderr

    return run


def not_uploaded(stderr):
    _, lines = re.split("hybridlog: these lines were not uploaded to store://run.log:\n", stderr)
    return messages(lines)


def test_a_store_that_cannot_append_keeps_its_old_lines_through_failures(on_store):
    stored, _ = on_store("""
        for trouble in (failing("info"), failing("read"), failing("read", FileNotFoundError)):
            try:
                hybridlog.init_logger(log, "store://run.log")
            except OSError as error:
                assert "store://run.log: out of order" in str(error)
            assert not log.handlers
        trouble = failing("info", FileNotFoundError)
        hybridlog.init_logger(log, "store://run.log")
        for operation in ("info", "write", "nothing"):
            trouble = failing(operation)
            log.info(operation)
            hybridlog.flush()
    """)
    assert stored == ["earlier", "info", "write", "nothing"]


def test_two_loggers_share_a_url_and_outlast_dict_config(on_store):
    stored, stderr = on_store("""
        import logging.config
        loggers = logging.getLogger("a"), logging.getLogger("b")
        for logger in loggers:
            hybridlog.init_logger(logger, "store://run.log")
        logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})
        for logger in loggers:
            logger.info(logger.name)
    """)
    assert (sorted(stored), stderr) == (["a", "b", "earlier"], "")


def test_a_store_may_log_while_it_uploads_at_exit(on_store):
    stored, stderr = on_store("""
        hybridlog.init_logger(log, "store://run.log")

        def trouble(operation):
            global trouble
            trouble = failing("nothing")
            log.info("reconnecting")
    """)
    assert (stored, stderr) == (["earlier", "reconnecting"], "")


SOON = """
from hybridlog._handlers import url_handler
url_handler._INTERVAL_SECONDS /= 1000

def wait_until_stored(text):
    while text not in pathlib.Path("run.log").read_text():
        time.sleep(0.01)
"""


def test_lines_are_uploaded_by_time_though_an_upload_fails_and_nothing_follows(on_store):
    code = """
        hybridlog.init_logger(log, "store://run.log")
        log.info("python")
        wait_until_stored("python")

        def trouble(operation):
            global trouble
            if operation == "write":
                trouble = failing("nothing")
                raise OSError("out of order")

        probe.info(b"native")
        wait_until_stored("native")
        os.kill(os.getpid(), 9)
    """
    stored, _ = on_store(SOON + textwrap.dedent(code), status=-9)
    assert stored == ["earlier", "python", "native"]


def test_what_a_store_logs_starts_no_upload_of_its_own(on_store):
    code = """
        hybridlog.init_logger(log, "store://run.log")
        hybridlog.flush()
        trouble = lambda operation: operation == "write" and log.info("sending")
        log.info("last")
        wait_until_stored("last")
        time.sleep(10 * url_handler._INTERVAL_SECONDS)
        os.kill(os.getpid(), 9)
    """
    stored, _ = on_store(SOON + textwrap.dedent(code), status=-9)
    # The second is for when "last" was logged just as an upload began, and asked for one more.
    assert stored in (["earlier", "last"], ["earlier", "last", "sending"])


@pytest.mark.extended
@pytest.mark.parametrize("can_append", [False, True])
@pytest.mark.parametrize("missing_bytes", [0, 3])
def test_what_a_failed_upload_has_stored_is_not_doubled(
    on_store, tmp_path, can_append, missing_bytes
):
    stored, _ = on_store(f"""
        def open_file(self, path, mode, **options):
            return Unanswered(path, mode if {can_append} else "wb")

        class Unanswered:
            def __init__(self, path, mode):
                self.path, self.mode = path, mode
            __enter__, __exit__, close = lambda self: self, lambda *_: None, lambda self: None
            tell = lambda self: os.path.getsize(self.path) if self.mode == "ab" else 0

            def write(self, data):
                is_lost = data.endswith(b"unanswered\\n")
                with open(self.path, self.mode) as file:
                    file.write(data[: len(data) - {missing_bytes} * is_lost])
                if is_lost:
                    raise TimeoutError

        Store._open = open_file
        hybridlog.init_logger(log, "store://run.log")
        log.info("unanswered")
        assert hybridlog.flush() is False
        log.info("next")
    """)
    assert stored == ["earlier", "unanswered", "next"]
    assert (tmp_path / "run.log").read_text().count("[INFO]") == 3  # with init_logger's own line


def test_uploads_do_not_share_the_programs_own_connection(on_store):
    stored, _ = on_store("""
        theirs = fsspec.filesystem("store")
        theirs.info = theirs._open = None
        hybridlog.init_logger(log, "store://run.log")
        log.info("line")
    """)
    assert stored == ["earlier", "line"]


def test_a_long_log_is_uploaded_without_a_flush(on_store):
    on_store("""
        hybridlog.init_logger(log, "store://run.log")
        for _ in range(8):
            log.info("x" * 2**20)
        while os.path.getsize("run.log") < 8 << 20:
            time.sleep(0.01)
    """)


@pytest.mark.parametrize(
    "trouble", ["failing('info')", "lambda _: threading.Event().wait()"], ids=["fails", "hangs"]
)
def test_lines_that_cannot_be_uploaded_at_exit_go_to_stderr(on_store, trouble):
    stored, stderr = on_store(f"""
        hybridlog.init_logger(log, "store://run.log")
        log.info("uploaded")
        hybridlog.flush()
        trouble = {trouble}
        wait = threading.Event.wait  # an endless wait stays so, and any other is ten times shorter
        threading.Event.wait = lambda event, timeout=None: wait(event, timeout and timeout / 10)
        probe.info(b"left over")
    """)
    assert (stored, not_uploaded(stderr)) == (["earlier", "uploaded"], ["left over"])


def test_a_hasty_exit_uploads_the_log(on_store):
    code = """
        hybridlog.init_logger(log, "store://run.log")
        probe.info(b"last")
        os._exit(7)
    """
    assert on_store(code, status=7)[0] == ["earlier", "last"]


def test_a_hasty_exit_gives_up_on_a_store_that_hangs_and_shows_the_lines(on_store):
    code = """
        hybridlog.init_logger(log, "store://run.log")
        trouble = lambda _: threading.Event().wait()
        probe.info(b"last")
        assert hybridlog.flush(timeout=0.1) is False
        os._exit(7)
    """
    assert not_uploaded(on_store(code, status=7)[1]) == ["last"]


def test_a_worker_uploads_its_own_log_and_leaves_its_parents_alone(on_store, tmp_path):
    stored, stderr = on_store("""
        import multiprocessing

        def work(method):
            log.warning("inherited")
            hybridlog.init_logger(log, f"store://{method}.log")
            probe.info(method.encode())

        if __name__ == "__main__":
            hybridlog.init_logger(log, "store://run.log")
            log.info("parent")
            for method in ("fork", "spawn"):
                worker = multiprocessing.get_context(method).Process(target=work, args=(method,))
                worker.start()
                worker.join()
    """)
    assert (stored, stderr) == (["earlier", "parent"], "inherited\n" * 2)
    for method in ("fork", "spawn"):
        assert messages((tmp_path / f"{method}.log").read_text()) == [method]
