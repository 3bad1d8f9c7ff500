"""FileHandler's `encoding`, `errors` and `delay`, held to what the standard handlers do."""

import logging
import logging.handlers
import os
import signal

import hybridlog
import pytest

ENCODINGS = ["UTF8", "utf-8-sig", "utf-16", "latin-1", "iso2022_jp"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.log"


@pytest.fixture
def both(logger, tmp_path):
    """Logs through a standard handler and ours, and returns the files of each."""

    def log(work, mode="a", max_bytes=0, backup_count=0, **options):
        kinds = (logging.handlers.RotatingFileHandler, hybridlog.FileHandler)
        folders = [tmp_path / kind.__name__ for kind in kinds]
        for kind, folder in zip(kinds, folders, strict=True):
            folder.mkdir(exist_ok=True)
            logger.addHandler(kind(folder / "log", mode, max_bytes, backup_count, **options))
        work()
        hybridlog.flush()
        for handler in logger.handlers[-2:]:
            logger.removeHandler(handler)
            handler.close()
        return [{file.name: file.read_bytes() for file in folder.iterdir()} for folder in folders]

    return log


@pytest.mark.parametrize("delay", [False, True])
@pytest.mark.parametrize("mode", ["a", "w"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_two_runs_leave_the_standard_handlers_bytes(both, probe, logger, encoding, mode, delay):
    def work():
        probe.info("native é 日本".encode())
        logger.info("python é 日本")

    for _ in range(2):
        standard, ours = both(work, mode, encoding=encoding, errors="replace", delay=delay)
    assert ours == standard
    assert ours["log"].decode(encoding).count("native") == (2 if mode == "a" else 1)


# Not the encoding with shift states, which repeats its state after a seek. The standard handler
# seeks before each line in some releases of CPython, and not in others.
@pytest.mark.parametrize("delay", [False, True])
@pytest.mark.parametrize("encoding", ENCODINGS[:-1])
def test_each_rotated_file_is_the_standard_handlers(both, probe, encoding, delay):
    standard, ours = both(lambda: probe.count_up(40), "a", 90, 2, encoding=encoding, delay=delay)
    assert ours == standard
    assert sorted(ours) == ["log", "log.1", "log.2"]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize(
    "errors", ["strict", "ignore", "replace", "surrogateescape", "backslashreplace"]
)
def test_errors_treats_what_cannot_be_encoded(both, probe, logger, capsys, encoding, errors):
    logger.handlers.clear()  # pytest's, whose report xdist cannot send with a surrogate in it

    def work():
        logger.info("file \udcff")
        probe.info("é".encode())
        logger.info("last")

    standard, ours = both(work, encoding=encoding, errors=errors)
    assert ours == standard
    refused = (errors == "strict") + (encoding == "ascii" and errors.startswith("s"))
    assert capsys.readouterr().err.count("--- Logging error ---") == 2 * refused


@pytest.mark.parametrize("language", ["native", "python"])
@pytest.mark.parametrize("encoding", [None, "utf-16"])
def test_delay_creates_no_file_before_the_first_record(probe, logger, path, encoding, language):
    hybridlog.FileHandler(path, encoding=encoding, delay=True).close()
    handler = hybridlog.FileHandler(path, "x", encoding=encoding, delay=True)
    handler.setLevel("WARNING")
    logger.addHandler(handler)
    probe.info(b"too low")
    handler.flush()
    assert not path.exists()
    for _ in range(2):
        probe.warning(b"line") if language == "native" else logger.warning("line")
        handler.close()
    assert path.read_text(encoding) == "line\nline\n"


@pytest.mark.parametrize("mode", ["w", "x"])
def test_delay_leaves_an_old_file_until_the_first_record(probe, logger, path, capfd, mode):
    path.write_text("old\n")
    logger.addHandler(hybridlog.FileHandler(path, mode, delay=True))
    assert path.read_text() == "old\n"
    probe.info(b"new")
    assert path.read_text() == ("new\n" if mode == "w" else "old\n")
    assert ("File exists" in capfd.readouterr().err) == (mode == "x")


def test_a_delayed_pipe_is_not_rotated(probe, logger, path):
    os.mkfifo(path)
    logger.addHandler(hybridlog.FileHandler(path, max_bytes=5, backup_count=1, delay=True))
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        probe.count_up(2)
        assert reader.read(100) == b"record 0\nrecord 1\n"
    assert os.listdir(path.parent) == [path.name]


def test_utf8_needs_no_gil_even_to_create_the_file(troubled, path):
    code = """
        ours = hybridlog.FileHandler("out.log", "w", encoding="UTF8", errors="strict", delay=True)
        logging.basicConfig(level="INFO", format="%(message)s", handlers=[ours])
        trouble.log_on_thread_then_die()
    """
    troubled(code, status=-signal.SIGKILL)
    assert path.read_text() == "last words\n"


@pytest.mark.no_asan
def test_a_crash_puts_no_utf8_into_a_file_of_another_encoding(troubled, path):
    code = """
        ours = hybridlog.FileHandler("out.log", encoding="utf-16")
        logging.basicConfig(level="INFO", format="%(message)s", handlers=[ours])
        logging.info("before")
        trouble.log_then_crash(b"segfault", 0)
    """
    assert "last words" in troubled(code, status=-signal.SIGSEGV).stderr
    assert path.read_bytes() == "before\n".encode("utf-16")


def test_two_writers_of_another_encoding_follow_each_others_rotation(logger, path):
    handlers = [hybridlog.FileHandler(path, "a", 40, 50, encoding="utf-16") for _ in range(2)]
    for number in range(30):
        handlers[number % 2].handle(logging.makeLogRecord({"msg": str(number)}))
    for handler in handlers:
        handler.close()
    files = sorted(path.parent.glob("*.log.*"), key=lambda file: -int(file.suffix[1:]))
    lines = "".join(file.read_text("utf-16") for file in (*files, path)).split()
    assert lines == list(map(str, range(30)))


def test_another_encoding_loses_no_line_if_its_file_is_deleted_or_cannot_be_rotated(logger, path):
    logger.addHandler(hybridlog.FileHandler(path, "a", 40, 1, encoding="utf-16"))
    logger.info("deleted")
    path.unlink()
    path.with_name(f"{path.name}.1").mkdir()
    for number in range(30):
        logger.info("%d", number)
    assert path.read_text("utf-16").split() == list(map(str, range(30)))


def test_a_fake_file_system_gets_the_delayed_and_rotated_files(script):
    result = script("""
        from pyfakefs.fake_filesystem_unittest import Patcher
        with Patcher() as patcher:
            patcher.fs.create_dir("/fake")
            logging.root.addHandler(hybridlog.FileHandler("/fake/log", "a", 9, 1, delay=True))
            print(os.listdir("/fake"))
            logging.error("first")
            probe.error(b"second")
            print(open("/fake/log.1").read(), open("/fake/log").read(), sep="", end="")
    """)
    assert (result.stdout, result.stderr) == ("[]\nfirst\nsecond\n", "")


@pytest.mark.parametrize("delay", [False, True])
def test_an_unknown_encoding_is_refused_at_once(path, delay):
    with pytest.raises(LookupError, match="klingon"):
        hybridlog.FileHandler(path, encoding="klingon", delay=delay)
