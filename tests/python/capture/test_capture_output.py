"""capture_output(). It moves descriptors, so each test is a program of its own."""

import re
import signal
import sys
import textwrap

import pytest
from harness import SOURCES, build_library, extended

# `native` keeps the GIL. keep() sends the records to records.txt, and nowhere else.
START = """
import subprocess
native = ctypes.PyDLL({library!r})

def keep(format="%(name)s %(levelname)s %(message)s"):
    logging.basicConfig(filename="records.txt", level="INFO", format=format)
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(SOURCES / "printing.cpp", tmp_path_factory.mktemp("print") / "printing.so")


@pytest.fixture
def program(script, library, tmp_path):
    def run(code, **options):
        result = script(START.format(library=str(library)) + textwrap.dedent(code), **options)
        records = tmp_path / "records.txt"
        result.records = records.read_text().split("\n")[:-1] if records.exists() else None
        return result

    return run


def test_printf_cout_and_cerr_become_records_until_the_block_ends(program):
    result = program("""
        keep("%(name)s %(levelname)s %(filename)s %(message)s")
        native.out(b"before\\n")
        with hybridlog.capture_output():
            native.out(b"by printf\\n")
            native.to_cout(b"by cout")
            hybridlog.flush()
            native.to_cerr(b"by cerr\\n")
        print(open("records.txt").read().count("\\n"), file=sys.stderr)
        native.out(b"after\\n")
    """)
    assert result.records == [
        "stdio INFO <stdout> by printf",
        "stdio INFO <stdout> by cout",
        "stdio WARNING <stderr> by cerr",
    ]
    assert (result.stdout, result.stderr) == ("before\nafter\n", "3\n")


def test_lines_are_joined_split_and_ended(program):
    result = program("""
        keep("%(message)s")
        with hybridlog.capture_output():
            os.write(1, b"one ")
            hybridlog.flush()
            os.write(1, b"line\\n\\ndos\\r\\n\\xff {x} %s\\n")
            os.write(1, ("a" + "\\u00e9" * 600_000 + "\\n").encode())
            native.out(b"no newline")
    """)
    assert result.records[:4] == ["one line", "", "dos", "\\xff {x} %s"]
    assert "".join(result.records[4:6]) == "a" + "\u00e9" * 600_000
    assert result.records[6:] == ["no newline"]


def test_printed_lines_keep_their_place_among_pythons_records(program):
    result = program("""
        keep("%(message)s")
        native.out(b"stdout has been in use\\n")
        hybridlog.capture_output()
        for step in range(300):
            native.put_line(b"native %d" % step)
            logging.info("python %d", step)
    """)
    assert result.records == [f"{who} {i}" for i in range(300) for who in ("native", "python")]


def test_a_line_obeys_the_level_of_its_moment(program):
    result = program("""
        keep("%(message)s")
        hybridlog.capture_output()
        native.out(b"kept\\n")
        logging.getLogger("stdio").setLevel("WARNING")
        native.out(b"dropped\\n")
        native.err(b"warned\\n")
    """)
    assert (result.records, result.stdout) == (["kept", "warned"], "")


@pytest.mark.extended
def test_a_hundred_megabytes_from_a_call_that_holds_the_gil(program, tmp_path):
    program("""
        logging.root.addHandler(hybridlog.FileHandler("flood.txt"))
        logging.root.setLevel("INFO")
        with hybridlog.capture_output():
            native.flood(100_000, 1000)
    """)
    flood = tmp_path / "flood.txt"
    with flood.open("rb") as lines:
        assert [int(line[:8]) for line in lines] == list(range(100_000))
    assert flood.stat().st_size == 100_000_000
    flood.unlink()


@pytest.mark.parametrize("when", [extended("before"), "after"])
@pytest.mark.parametrize(
    "handler",
    [
        "hybridlog.StreamHandler()",
        "hybridlog.FileHandler('/dev/stderr')",
        "logging.StreamHandler()",
        "logging.StreamHandler(open(2, 'w', closefd=False))",
        "logging.FileHandler('/dev/stderr')",
    ],
)
def test_a_consoles_lines_do_not_loop_back(program, handler, when):
    result = program(f"""
        if {when == "after"}:
            hybridlog.capture_output()
        logging.basicConfig(handlers=[{handler}], level="INFO", format="%(name)s: %(message)s")
        hybridlog.capture_output()
        native.out(b"printed\\n")
        hybridlog.flush()
        probe.info(b"native")
        logging.info("python")
        hybridlog.flush()
    """)
    assert result.stderr == "stdio: printed\nprobe: native\nroot: python\n"


def test_the_last_resort_does_not_loop_back(program):
    result = program("""
        hybridlog.capture_output()
        native.err(b"printed\\n")
        hybridlog.flush()
        probe.warning(b"native")
    """)
    assert result.stderr == "printed\nnative\n"


@pytest.mark.parametrize("launcher", [(), ("-u",)], ids=["buffered", "unbuffered"])
def test_print_goes_to_the_terminal(program, launcher):
    result = program(
        """
        keep()
        print("before")
        with hybridlog.capture_output():
            print("during", flush=True)
            print("on stderr", file=sys.stderr)
            sys.stdout.buffer.write(b"bytes\\n")
        print("after", sys.stdout.fileno())
        """,
        launcher=launcher,
    )
    assert result.stdout == "before\nduring\nbytes\nafter 1\n"
    assert (result.stderr, result.records) == ("on stderr\n", [])


def test_another_threads_prints_are_never_caught_as_captures_come_and_go(program):
    result = program("""
        import threading
        keep()
        done, count = threading.Event(), 0
        def chatter():
            global count
            while not done.wait(0.0001):
                print("line", flush=True)
                count += 1
        thread = threading.Thread(target=chatter)
        thread.start()
        for _ in range(50):
            hybridlog.capture_output().close()
        done.set()
        thread.join()
        print(count, file=sys.stderr)
    """)
    assert result.stdout.count("line\n") + len(result.records) == int(result.stderr)
    assert result.records == []


def test_the_innermost_capture_names_the_logger(program):
    result = program("""
        keep("%(name)s %(message)s")
        outer = hybridlog.capture_output("outer")
        native.out(b"unfinished")
        with hybridlog.capture_output(logging.getLogger("inner")):
            native.out(b"two\\n")
        native.out(b"three\\n")
        last = hybridlog.capture_output("last")
        outer.close()
        native.out(b"four\\n")
        last.close()
        last.close()
        native.out(b"five\\n")
    """)
    assert result.records == ["outer unfinished", "inner two", "outer three", "last four"]
    assert result.stdout == "five\n"


def test_an_error_restores_the_descriptors_and_leaks_none(program):
    result = program("""
        def descriptors():
            paths = (f"/proc/self/fd/{number}" for number in range(64))
            return {path: os.readlink(path) for path in paths if os.path.exists(path)}

        keep("%(message)s")
        before = descriptors()
        for _ in range(20):
            try:
                with hybridlog.capture_output():
                    native.out(b"cut short")
                    raise KeyError
            except KeyError:
                assert descriptors() == before
    """)
    assert result.records == ["cut short"] * 20


def test_a_bad_logger_and_a_want_of_descriptors_are_named_and_change_nothing(program):
    result = program("""
        import resource
        try:
            hybridlog.capture_output(3)
        except TypeError as error:
            print(error)
        for limit in range(4, 10):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, 64))
            try:
                hybridlog.capture_output()
            except OSError as error:
                print(error.strerror, flush=True)
        native.out(b"not captured\\n")
    """)
    assert result.stdout.splitlines() == [
        "capture_output() takes a logger or its name, not 3",
        *["hybridlog: cannot capture stdout and stderr: Too many open files"] * 6,
        "not captured",
    ]


def test_a_closed_descriptor_is_left_alone(program):
    result = program("""
        keep()
        os.close(1)
        with hybridlog.capture_output():
            native.err(b"still captured\\n")
            assert not os.path.exists("/proc/self/fd/1")
    """)
    assert result.records == ["stdio WARNING still captured"]


@pytest.mark.parametrize(
    "ending", ["pass", "os._exit(0)", "os.execvp('echo', ['echo', 'the next program'])"]
)
def test_a_capture_left_on_keeps_its_last_words_at_exit(program, ending):
    result = program(f"""
        keep()
        hybridlog.capture_output()
        native.out(b"whole\\nunfinished")
        {ending}
    """)
    assert result.records == ["stdio INFO whole", "stdio INFO unfinished"]
    assert result.stdout == ("the next program\n" if "exec" in ending else "")


def test_a_subprocess_is_captured_and_can_outlive_the_capture(program):
    result = program("""
        keep()
        with hybridlog.capture_output():
            subprocess.run(["echo", "early"])
            late = subprocess.Popen(["sh", "-c", "read go; echo late; echo err >&2"], stdin=-1)
        late.communicate(b"go\\n")
        assert late.returncode == 0
    """)
    assert result.records == ["stdio INFO early"]
    assert (result.stdout, result.stderr) == ("late\n", "err\n")


def test_a_forked_childs_output_arrives_once_and_no_thread_is_alive_at_the_fork(program):
    result = program(
        """
        keep("%(message)s")
        threads = []
        os.register_at_fork(after_in_parent=lambda: threads.extend(os.listdir("/proc/self/task")))
        with hybridlog.capture_output():
            native.out(b"parent ")
            if (child := os.fork()) == 0:
                native.flood(2000, 100)  # more than a pipe holds
                print("print in the child", flush=True)
                os._exit(0)
            os.waitpid(child, 0)
        print(len(threads))
        """,
        launcher=("-Werror",),
    )
    assert [line[:-91] for line in result.records] == [
        "parent " * (i == 0) + f"{i:08}" for i in range(2000)
    ]
    assert (result.stdout, result.stderr) == ("print in the child\n1\n", "")


def test_a_forked_child_can_capture_for_itself_or_outlive_its_parent(program):
    result = program("""
        keep("%(name)s %(message)s")
        hybridlog.capture_output()
        if (child := os.fork()) == 0:
            with hybridlog.capture_output("child"):
                native.out(b"its own\\n")
            sys.exit()
        os.waitpid(child, 0)
        parent_is_alive, _ = os.pipe()
        if os.fork() == 0:
            os.close(_)
            os.read(parent_is_alive, 1)
            native.out(b"orphan\\n")
            os._exit(0)
    """)
    assert (result.records, result.stdout) == (["child its own"], "orphan\n")


def test_forking_beside_a_thread_that_floods_with_the_gil_does_not_hang(program):
    result = program("""
        import threading
        logging.getLogger("stdio").setLevel("ERROR")
        hybridlog.capture_output()
        done = threading.Event()
        def flood():
            while not done.wait(0.001):
                native.flood(200, 1000)
        threading.Thread(target=flood).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                os._exit(0)
            os.waitpid(child, 0)
        done.set()
        print("finished")
    """)
    assert result.stdout == "finished\n"


@pytest.mark.extended
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_workers_console_does_not_loop_back(program, tmp_path, method):
    result = program(f"""
        import multiprocessing
        def work():
            logging.info("logged")
            native.out(b"printed\\n")
        if __name__ == "__main__":
            hybridlog.setup(log_dir="logs", format="%(name)s: %(message)s")
            with hybridlog.capture_output():
                worker = multiprocessing.get_context({method!r}).Process(target=work)
                worker.start()
                worker.join()
    """)
    expected = ["root: logged", "stdio: printed"]
    assert result.stderr.splitlines() == expected
    saved = (tmp_path / "logs/rank0.log").read_text().splitlines()
    assert [line for line in saved if not line.startswith("hybridlog")] == expected


@pytest.mark.parametrize("pause", [0, extended(50_000)], ids=["at once", "after a pause"])
@pytest.mark.parametrize(
    ("how", "status"), [("segfault", -signal.SIGSEGV), ("abort", -signal.SIGABRT), ("exit", 3)]
)
@pytest.mark.parametrize(
    "handlers",
    ["pass", "keep()", "logging.basicConfig(level='INFO')", "hybridlog.setup(log_dir='logs')"],
)
def test_last_words_reach_the_terminal(program, handlers, how, status, pause):
    result = program(
        f"""
        {handlers}
        hybridlog.capture_output()
        native.die(b"{how}", {pause})
        """,
        status=status,
    )
    terminal = result.stdout + result.stderr
    counts = [terminal.count(f"last on {stream}") for stream in ("stdout", "stderr")]
    # A record that Python never got to put in its file is rescued to stderr as well. So is one
    # that a handler is in the middle of, which takes a pause or a Python with no GIL.
    may_be_in_hand = "setup" not in handlers and (pause or "t" in sys.abiflags)
    assert 1 <= min(counts) <= max(counts) <= (2 if handlers == "keep()" or may_be_in_hand else 1)


@pytest.mark.parametrize(
    "steps",
    [
        "faulthandler.enable(); hybridlog.capture_output()",
        "hybridlog.capture_output(); faulthandler.enable()",
        "capture = hybridlog.capture_output(); faulthandler.enable(); capture.close()",
    ],
)
def test_faulthandlers_report_reaches_the_terminal_as_it_is(program, steps):
    result = program(
        f"""
        import faulthandler
        hybridlog.setup()
        {steps}
        native.die(b"segfault", 0)
        """,
        status=-signal.SIGSEGV,
    )
    # Our thread may write a captured line between two of faulthandler's writes.
    report = re.sub(r"\[\d{4}-.*\] last on std(out|err)\n", "", result.stderr)
    assert report.count("Fatal Python error: Segmentation fault\n\n") == 1
    assert '\n  File "' in result.stderr


def test_an_uncaught_exception_is_reported_as_usual(program):
    result = program("keep()\nhybridlog.capture_output()\nraise KeyError('lost')", status=1)
    assert result.stderr.endswith("KeyError: 'lost'\n")
    assert result.records == []


def test_capture_torch_takes_only_what_is_shaped_like_a_c10_message(program):
    lookalikes = [
        "[W] no place\n",
        "[Warning a.cpp:1] a word\n",
        "[W1225 09:57:49.1 a.cpp:x] no line\n",
        "[W1225 09:57:49.1 a.cpp:] no line\n",
        "[rankx]:[W a.cpp:1] no rank\n",
        "[X a.cpp:1] no severity\n",
        "[W a.cpp:1] no newline",
        "[",
        "[W\n",
    ]
    result = program(f"""
        keep("%(name)s %(levelname)s %(filename)s %(lineno)d %(message)s")
        hybridlog.capture_torch()
        native.to_cerr(b"[rank12]:[W1225 09:57:49.161779133 main.cpp:16] [c10d] a: b] c\\n")
        native.to_cerr(b"[E old.cpp:7] with no time\\n")
        for text in {lookalikes!r}:
            native.to_cerr(text.encode())
    """)
    assert result.records == [
        "torch.cpp WARNING main.cpp 16 [c10d] a: b] c",
        "torch.cpp ERROR old.cpp 7 with no time",
    ]
    assert result.stderr == "".join(lookalikes)
