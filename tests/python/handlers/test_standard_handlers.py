"""`logging`'s own StreamHandler and FileHandler, whose lines the core lays out."""

import re
import signal

import pytest
from harness import extended, extended_except
from process_life import HOLD_HANDLERS, NEEDS_PYTHON, SET_UP, messages, program

STANDARD = SET_UP["standard"] + "(handler,) = logging.root.handlers\n"
COUNTED = [f"record {i}" for i in range(1000)]

# Another process ends this one as soon as the line is in the file.
KILLED_ONCE_SHOWN = """
import subprocess
subprocess.Popen([sys.executable, "-S", "-c", f'''
import os, time
while "last words" not in open("rank0.log").read():
    time.sleep(0.01)
os.kill({os.getpid()}, 9)
'''])
"""


@pytest.mark.parametrize("others_log", [False, True])
def test_the_line_of_a_call_that_hangs_with_the_gil_is_in_the_file(troubled, tmp_path, others_log):
    code = f"""
        logging.root.addHandler(logging.FileHandler("second.log"))
        if {others_log}:
            trouble.start_logging(1, 10, 100)
            time.sleep(0.1)
        trouble.log_then_hang()
    """
    result = troubled(program(STANDARD, KILLED_ONCE_SHOWN, code), status=-signal.SIGKILL)
    written = messages(tmp_path)
    assert (written.count("last words"), result.stderr) == (1, "")
    numbers = [int(line.split()[1]) for line in written if line != "last words"]
    assert numbers == list(range(len(numbers)))
    second = (tmp_path / "second.log").read_text().splitlines()
    assert second[: written.index("last words")] == written[: written.index("last words")]


def test_a_call_that_keeps_the_gil_for_long_has_each_line_once(script, tmp_path):
    script(program(STANDARD, "probe.tick(6, 70); logging.info('after')"))
    assert messages(tmp_path) == [*(f"tick {i}" for i in range(6)), "after"]


@pytest.mark.parametrize(
    ("how", "number"),
    [
        ("abort", signal.SIGABRT),
        pytest.param("segfault", signal.SIGSEGV, marks=pytest.mark.no_asan),
    ],
)
def test_a_crash_leaves_its_lines_in_the_file_once(troubled, tmp_path, how, number):
    code = HOLD_HANDLERS + f"trouble.log_then_crash({how.encode()}, 1000)"
    assert troubled(STANDARD + code, status=-number).stderr == ""
    assert messages(tmp_path) == [*COUNTED, "last words"]


@pytest.mark.parametrize("set_up", [STANDARD, NEEDS_PYTHON], ids=["standard", "the program's own"])
def test_sigterm_leaves_the_line_in_the_file_or_else_on_stderr(troubled, tmp_path, set_up):
    code = HOLD_HANDLERS + "trouble.log_then_signal(signal.SIGTERM)"
    stderr = troubled(set_up + code, status=-signal.SIGTERM).stderr
    places = messages(tmp_path).count("last words"), stderr.count("last words")
    assert places == ((1, 0) if set_up == STANDARD else (0, 1))


@pytest.mark.parametrize("set_up", [STANDARD, NEEDS_PYTHON], ids=["standard", "the program's own"])
def test_a_native_flush_is_true_only_if_the_line_is_written(troubled, tmp_path, set_up):
    hold = HOLD_HANDLERS * (set_up != STANDARD)
    status = troubled(set_up + hold + "trouble.log_flush_then_leave()", status=None).returncode
    assert (status, messages(tmp_path)) == ((1, ["last words"]) if set_up == STANDARD else (2, []))


def test_with_hybridlog_sync_a_line_outlives_a_sigkill(troubled, tmp_path):
    code, env = "trouble.count_up_then_die(50, 1)", {"HYBRIDLOG_SYNC": 1}
    assert troubled(STANDARD + code, env=env, status=-signal.SIGKILL).stderr == ""
    assert messages(tmp_path) == COUNTED[:50]


MASK = 'lambda line: line.replace("last", "****")'
# Each makes the next line read `**** words`, or sends it to other.log.
CHANGES = {
    "filter": "handler.addFilter(lambda record: setattr(record, 'msg', '**** words') or True)",
    "formatter": "handler.formatter = logging.Formatter('%(process)d **** words')",
    "format in place": "handler.formatter._style._fmt = '%(process)d **** words'",
    "method": f"handler.format = lambda record, f=handler.format: ({MASK})(f(record))",
    "class": f"""
        format = logging.Formatter.format
        logging.Formatter.format = lambda self, record: ({MASK})(format(self, record))
    """,
    "subclass": f"""
        class Masking(logging.FileHandler):
            def format(self, record):
                return ({MASK})(super().format(record))
        handler.__class__ = Masking
    """,
    "factory": """
        make = logging.getLogRecordFactory()
        logging.setLogRecordFactory(lambda *a, **k: make(*a[:4], "**** words", *a[5:], **k))
    """,
    "stream": "handler.stream = open('other.log', 'w')",
    "setStream": "handler.setStream(open('other.log', 'w'))",
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_obeyed_from_the_next_record_on(script, tmp_path, change):
    script(
        program(STANDARD, "probe.info(b'first')\n", CHANGES[change], "\nprobe.info(b'last words')")
    )
    if "tream" in change:
        assert (messages(tmp_path), (tmp_path / "other.log").read_text().split()[1:]) == (
            ["first"],
            ["last", "words"],
        )
    else:
        assert messages(tmp_path) == ["first", "**** words"]


@pytest.mark.parametrize("change", extended_except(CHANGES, "method", "class", "stream"))
def test_a_change_is_obeyed_by_a_crash_too(troubled, tmp_path, change):
    crash = f"\n{HOLD_HANDLERS}trouble.log_then_crash(b'abort', 0)"
    troubled(
        program(STANDARD, "probe.info(b'first')\n", CHANGES[change], crash), status=-signal.SIGABRT
    )
    assert messages(tmp_path) in (["first"], ["first", "**** words"])
    if "tream" in change:
        assert (tmp_path / "other.log").read_text().endswith(" last words\n")


def test_a_terminator_and_a_level_are_obeyed(script, tmp_path):
    code = """
        handler.formatter = None
        probe.info(b"a")
        handler.terminator = ";"
        probe.info(b"b")
        del handler.terminator
        handler.level = logging.WARNING
        probe.info(b"c"), probe.warning(b"d")
    """
    script(program(STANDARD, code))
    assert (tmp_path / "rank0.log").read_text() == "a\nb;d\n"


def test_what_print_has_buffered_comes_first(script):
    code = """
        logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")
        print("before", end=" ")
        probe.tick(2, 150)
        print("between")
        probe.info_on_thread(b"thread")
        hybridlog.flush()
        print("after")
    """
    assert script(code).stdout == "before tick 0\ntick 1\nbetween\nthread\nafter\n"


@pytest.mark.parametrize("delay", [False, True])
def test_a_file_that_is_not_appended_to_has_every_line(troubled, tmp_path, delay):
    (tmp_path / "out.log").write_text("old\n" * 100)
    code = f"""
        handler = logging.FileHandler("out.log", "w", delay={delay})
        logging.basicConfig(handlers=[handler], level="INFO", format="%(message)s")
        assert os.path.getsize("out.log") == {400 * delay}
        probe.info(b"one"), logging.info("two"), probe.tick(2, 150), logging.info("three")
        {HOLD_HANDLERS}
        trouble.log_then_crash(b"abort", 0)
    """
    troubled(code, status=-signal.SIGABRT)
    assert (tmp_path / "out.log").read_text() == "one\ntwo\ntick 0\ntick 1\nthree\nlast words\n"


def test_a_stream_keeps_its_newlines(script, tmp_path):
    code = """
        stream = open("out.log", "w", newline="\\r\\n")
        logging.basicConfig(stream=stream, level="INFO", format="%(message)s")
        probe.info(b"one\\ntwo")
    """
    script(code)
    assert (tmp_path / "out.log").read_bytes() == b"one\r\ntwo\r\n"


def test_no_line_comes_while_the_program_holds_the_handlers_lock(script, tmp_path):
    code = """
        with handler.lock:
            free.info_on_thread(b"thread")
            time.sleep(0.4)
            handler.stream.write("1 mine\\n"), handler.stream.flush()
    """
    script(program(STANDARD, code))
    assert messages(tmp_path) == ["mine", "thread"]


def test_a_closed_stream_is_reported_as_by_logging_and_its_number_is_left_alone(troubled, tmp_path):
    code = f"""
        number = handler.stream.fileno()
        handler.stream.close()
        os.dup2(os.open("anothers", os.O_WRONLY | os.O_CREAT), number)
        probe.info(b"late")
        {HOLD_HANDLERS}
        trouble.log_then_crash(b"abort", 0)
    """
    stderr = troubled(program(STANDARD, code), status=-signal.SIGABRT).stderr
    assert re.match(
        r"--- Logging error ---.*closed file.*Message: 'late'.*last words", stderr, re.S
    )
    assert (tmp_path / "anothers").read_text() == ""


def test_the_handler_stays_the_programs_own(script):
    code = """
        import gc, weakref
        before = dict(vars(handler := logging.StreamHandler(open(os.pipe()[1], "w"))))
        logging.root.addHandler(handler)
        files = len(os.listdir("/proc/self/fd"))
        probe.error(b"one")
        assert type(handler) is logging.StreamHandler and vars(handler) == before
        assert len(os.listdir("/proc/self/fd")) == files
        logging.root.removeHandler(handler)
        gone = weakref.ref(handler)
        del handler
        gc.collect()
        assert gone() is None
    """
    script(code)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_program_that_handles_sigterm_natively_goes_on(troubled, tmp_path, is_first):
    steps = ["trouble.handle_termination()\n", "probe.info(b'first')\n"]
    code = """
        trouble.log_then_raise(signal.SIGTERM)
        assert trouble.handle_termination() == 1
    """
    result = troubled(program(NEEDS_PYTHON, *steps[:: 1 if is_first else -1], code))
    assert (messages(tmp_path), result.stderr) == (["first", "last words"], "")


def test_a_native_flush_is_false_if_the_disk_is_full(troubled):
    code = f"""
        logging.basicConfig(filename="/dev/full", level="INFO")
        {HOLD_HANDLERS}
        trouble.log_flush_then_leave()
    """
    assert "No space left" in troubled(code, status=2).stderr


def test_a_mask_on_a_renamed_parent_is_obeyed(script, tmp_path):
    code = f"""
        logging.getLogger("probe").parent = parent = logging.getLogger("app")
        logging.root.removeHandler(handler), parent.addHandler(handler)
        probe.info(b"first")
        parent.name = "App"
        {CHANGES["filter"]}
        probe.info(b"last words")
    """
    script(program(STANDARD, code))
    assert messages(tmp_path) == ["first", "**** words"]


@pytest.mark.parametrize("layer", ["stream", extended("stream.buffer")])
def test_a_patch_of_the_stream_is_not_passed_by_in_a_long_call(troubled, tmp_path, layer):
    code = f"""
        probe.info(b"first")
        old, new = ("last", "****") if "{layer}" == "stream" else (b"last", b"****")
        handler.{layer}.write = lambda text, f=handler.{layer}.write: f(text.replace(old, new))
        trouble.log_then_sleep(b"last words", 300)
    """
    troubled(program(STANDARD, code))
    assert messages(tmp_path) == ["first", "**** words"]


def test_a_file_that_was_closed_and_opened_again_is_left_alone(troubled, tmp_path):
    code = """
        probe.info(b"first")
        number = handler.stream.fileno()
        handler.stream.close()
        os.dup2(os.open("rank0.log", os.O_RDWR), number)
        trouble.log_then_sleep(b"last words", 300)
    """
    assert "closed file" in troubled(program(STANDARD, code)).stderr
    assert messages(tmp_path) == ["first"]


def test_two_handlers_on_one_stream_take_turns_in_a_long_call(script):
    code = """
        logging.basicConfig(level="INFO", format="first %(message)s")
        logging.root.addHandler(logging.StreamHandler())
        probe.tick(6, 40)
    """
    lines = [f"{start}tick {i}" for i in range(6) for start in ("first ", "")]
    assert script(code).stderr.splitlines() == lines


@pytest.mark.extended
def test_a_slow_reader_gets_whole_lines_in_order(troubled, tmp_path):
    code = """
        import subprocess
        copy = '''import os, time
        while not time.sleep(0.2) and (data := os.read(0, 32768)): os.write(1, data)'''
        reader = subprocess.Popen([sys.executable, "-S", "-c", copy], stdin=subprocess.PIPE,
                                  stdout=open("out.log", "w"), encoding="utf-8")
        reader.stdin.reconfigure(line_buffering=True)
        logging.basicConfig(stream=reader.stdin, level="INFO", format="%(message)s")
        trouble.log_then_sleep(b"x" * 100_000, 150), logging.info("python")
        trouble.flood(3000, 80), hybridlog.flush()
        logging.root.handlers.clear(), reader.stdin.close(), reader.wait()
    """
    troubled(code)
    flood = [f"{i} {'x' * 80}" for i in range(3000)]
    lines = (tmp_path / "out.log").read_text().splitlines()
    assert lines == ["x" * 100_000, "python", *flood, "after the flood"]


@pytest.mark.extended
def test_a_hang_shows_though_our_thread_was_waiting_for_the_handlers_lock(troubled, tmp_path):
    code = """
        with handler.lock:
            free.info_on_thread(b"thread")
            time.sleep(0.2)
            trouble.log_then_hang()
    """
    troubled(program(STANDARD, KILLED_ONCE_SHOWN, code), status=-signal.SIGKILL)
    assert messages(tmp_path) == ["thread", "last words"]


def test_a_crash_repeats_no_line_that_another_thread_has_just_written(troubled, tmp_path):
    # Our thread gives the GIL up to write, so this one crashes while that has lines in hand.
    code = """
        trouble.start_logging(1, 100, 100)
        while not os.path.getsize("rank0.log"):
            pass
        trouble.log_then_crash(b"abort", 0)
    """
    troubled(program(STANDARD, code), status=-signal.SIGABRT)
    numbers = [int(line.split()[1]) for line in messages(tmp_path) if line != "last words"]
    assert numbers == list(range(len(numbers)))


def test_no_line_is_lost_if_the_handler_is_closed_while_lines_wait_for_its_lock(troubled, tmp_path):
    code = """
        import threading
        with handler.lock:
            thread = threading.Thread(target=trouble.flood, args=(5, 1))
            thread.start()
            time.sleep(0.2)
            stream, handler.stream = handler.stream, None
            stream.close()
        thread.join()
    """
    troubled(program(STANDARD, code))
    assert messages(tmp_path) == [*(f"{i} x" for i in range(5)), "after the flood"]


def test_the_stream_says_what_becomes_of_a_lone_surrogate_in_the_format(script, tmp_path):
    code = r"""
        logging.basicConfig(filename="out.log", errors="replace", format="\udcff %(message)s")
        probe.warning(b"native")
    """
    script(code)
    assert (tmp_path / "out.log").read_text() == "? native\n"
