"""A handler that cannot write says so once, counts, and goes on when it can."""

import re

import pytest

START = """
        def use(*handlers):
            logging.basicConfig(level="INFO", format="%(message)s", handlers=handlers)

        def counts():
            hybridlog.flush()
            return tuple(hybridlog.stats())
"""


def test_a_full_disk_is_reported_once_and_writing_resumes(script, tmp_path):
    result = script(
        START
        + """
        import resource
        use(hybridlog.FileHandler("out.log"), hybridlog.FileHandler("/dev/full"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, resource.RLIM_INFINITY))
        probe.count_up(10)
        probe.info(b"lost too")
        logging.info("and this")
        assert counts() == (11, 0, 11)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        probe.info(b"resumed")
    """
    )
    path = tmp_path / "out.log"
    assert path.read_text().splitlines() == [
        *("record 0", "record 1", "re", "resumed"),
        f"lost 10 lines meant for {path}",
    ]
    assert result.stderr.count("cannot write to /dev/full: No space left on device") == 1
    assert result.stderr.count(f"cannot write to {path}: File too large") == 1
    assert "lost 14 lines meant for /dev/full" in result.stderr


def test_a_closed_pipe_neither_raises_nor_kills(script):
    result = script(
        START
        + """
        import signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        reading, writing = os.pipe()
        use(hybridlog.StreamHandler(open(writing, "w")))
        os.close(reading)
        for _ in range(3):
            probe.count_up(100)
        assert counts() == (300, 0, 300)
    """
    )
    assert result.stderr.count("Broken pipe") == 1


def test_a_deleted_folder_is_reported_and_used_again_once_it_is_back(script, tmp_path):
    result = script(
        START
        + """
        import shutil
        os.mkdir("logs")
        use(hybridlog.FileHandler("logs/out.log"))
        probe.info(b"before")
        shutil.rmtree("logs")
        probe.count_up(5)
        probe.info(b"gone")
        os.mkdir("logs")
        probe.info(b"after")
        assert counts() == (8, 2, 6)
    """
    )
    path = tmp_path / "logs/out.log"
    assert result.stderr.count(f"cannot write to {path}: No such file or directory") == 1
    assert path.read_text() == f"after\nlost 6 lines meant for {path}\n"


def test_a_failing_stderr_is_reported_to_the_other_handlers(script, tmp_path):
    script(
        START
        + """
        use(hybridlog.StreamHandler(), hybridlog.FileHandler("out.log"))
        os.dup2(os.open("/dev/full", os.O_WRONLY), 2)
        probe.count_up(3)
    """
    )
    assert (tmp_path / "out.log").read_text().count("cannot write to stderr: No space left") == 1


def test_a_stalled_reader_holds_up_no_native_call_and_no_file(script, tmp_path):
    result = script(
        START
        + """
        reading, writing = os.pipe()
        use(hybridlog.StreamHandler(open(writing, "w")), hybridlog.FileHandler("out.log"))
        for _ in range(40):
            probe.count_up(5000)
        assert hybridlog.flush(timeout=0.2) is False
        assert probe.native_flush() == 0
        assert hybridlog.stats().dropped > 100_000
        """,
        env={"HYBRIDLOG_BUFFER_MB": 4},
        timeout=60,
    )
    assert len((tmp_path / "out.log").read_text().splitlines()) == 200_000
    assert result.stderr.count("it is not being read") == 1
    lost = int(re.search(r"lost (\d+) lines", result.stderr)[1])
    assert 190_000 < lost < 200_000


def test_a_reader_that_wakes_up_gets_every_line(script):
    script(
        START
        + """
        import threading
        reading, writing = os.pipe()
        handler = hybridlog.StreamHandler(open(writing, "w"))
        use(handler)
        probe.count_up(100_000)
        assert hybridlog.flush(timeout=0.1) is False
        lines = []
        reader = threading.Thread(target=lambda: lines.extend(open(reading)))
        reader.start()
        assert counts() == (100_000, 100_000, 0)
        logging.root.removeHandler(handler)
        handler.close()
        handler.stream.close()
        reader.join()
        assert lines == [f"record {i}\\n" for i in range(100_000)]
    """
    )


@pytest.mark.extended
def test_a_standard_handler_stuck_on_a_pipe_does_not_hold_flush_or_exit(script, tmp_path):
    result = script(
        START
        + """
        reading, writing = os.pipe()
        stuck = logging.StreamHandler(open(writing, "w"))
        use(hybridlog.FileHandler("out.log"), stuck)
        probe.count_up_on_threads(1, 10_000)
        assert hybridlog.flush(timeout=0.5) is False
        """,
        timeout=60,
    )
    assert len((tmp_path / "out.log").read_text().splitlines()) >= 10_000
    assert "Traceback" not in result.stderr


def test_files_are_reopened_when_descriptors_run_short(script, tmp_path):
    script("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        logging.root.setLevel("INFO")
        for i in range(300):
            logging.getLogger(f"task{i}").addHandler(hybridlog.FileHandler(f"{i}.log"))
        for turn in range(2):
            for i in range(300):
                probe.info_to(b"task%d" % i, b"%d" % i)
        open("the program's own", "w").close()
    """)
    assert [(tmp_path / f"{i}.log").read_text() for i in range(300)] == [
        f"{i}\n{i}\n" for i in range(300)
    ]
