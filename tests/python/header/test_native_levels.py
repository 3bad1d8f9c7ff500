"""Levels that C++ sets, reads and watches."""

import textwrap

import pytest
from harness import SOURCES, build_flags, build_library, run, run_script

LOAD = """
import ctypes, logging, os, sys, time
sys.stdout.reconfigure(line_buffering=True)
ctypes.CDLL("libstdc++.so.6")  # loaded with the library, it would keep that from being unloaded
lib = ctypes.PyDLL(sys.argv[1])
logger = logging.getLogger("lib")
"""
IMPORT = """
import hybridlog
logging.basicConfig(stream=sys.stdout, format="%(message)s")
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("levels")
    build_library(SOURCES / "levels.cpp", folder / "linked.so")
    flags = (
        "-std=c++17",
        "-shared",
        "-fPIC",
        "-pthread",
        "-DHYBRIDLOG_OPTIONAL",
    )
    command = ["g++", *flags, *build_flags("--cflags"), SOURCES / "levels.cpp", "-o", "optional.so"]
    run(command, cwd=folder, env={"LD_PRELOAD": ""}, timeout=300)
    return folder


@pytest.fixture(params=["linked", "optional"])
def bare(request, libraries, tmp_path):
    """Runs a program that has loaded the library, and has not imported hybridlog."""

    def bare(*parts, **env):
        code = LOAD + "".join(map(textwrap.dedent, parts))
        return run_script(tmp_path, code, libraries / f"{request.param}.so", env=env)

    return bare


@pytest.fixture
def output(bare):
    def output(code):
        result = bare(IMPORT, code)
        assert result.stderr == ""
        return result.stdout.splitlines()

    return output


def messages(text):
    return [line.rpartition("] ")[2] for line in text.splitlines()]


def test_a_level_holds_at_once_in_cpp_and_in_python_as_the_call_returns(output):
    code = """
        child = logging.getLogger("lib.other")
        child.debug("cached as off")
        lib.set_level_and_log(b"lib", 10)
        child.debug("python")
        print(logger.level, lib.level(b"lib.ops"), lib.level(b""))
        lib.set_level_and_log(b"lib", 0)
        print(logger.level, lib.level(b"lib.ops"))
        lib.set_level(b"never.seen", 15)
        print(logging.getLogger("never.seen").level)
    """
    assert output(code) == ["debug", "info", "error", "python", "10 10 30", "error", "0 30", "15"]


def test_a_handler_sees_the_level_that_another_thread_set_before_its_record(output):
    code = """
        logging.root.handlers[0].addFilter(lambda record: print(logger.level) or True)
        lib.set_level_and_log_on_thread(b"lib", 20)
    """
    assert output(code) == ["20", "info", "20", "error"]


def test_python_hears_of_another_threads_level_with_no_record(output):
    code = """
        lib.set_level_on_thread(b"", 10)
        while not logger.isEnabledFor(10):
            time.sleep(0.001)
        print(logging.root.level)
    """
    assert output(code) == ["10"]


def test_the_later_of_two_changes_wins_and_other_settings_leave_it_alone(output):
    code = """
        import random
        chance, wanted = random.Random(1), {"": 30, "lib": 0, "lib.ops": 0}
        for step in range(2000):
            name, level = chance.choice(list(wanted)), chance.choice([0, 10, 20, 40])
            one, way = logging.getLogger(name), chance.randrange(4)
            if way == 0:
                one.setLevel(level)
            elif way == 1:
                one.propagate, level = True, wanted[name]
            else:
                (lib.set_level, lib.set_level_on_thread)[way - 2](name.encode(), level)
            wanted[name] = level
            assert lib.level(b"lib.ops") == (wanted["lib.ops"] or wanted["lib"] or wanted[""]), step
            if step % 5 == 0:
                hybridlog.flush()
                assert {name: logging.getLogger(name).level for name in wanted} == wanted, step
    """
    assert output(code) == []


def test_both_languages_agree_after_a_race(output):
    code = """
        import threading
        free = ctypes.CDLL(sys.argv[1])
        sys.setswitchinterval(1e-5)
        count_up = lambda: [free.set_level(b"lib", level) for level in range(1, 9)]
        for _ in range(100):
            native = threading.Thread(target=count_up)
            native.start()
            for level in range(11, 19):
                logger.setLevel(level)
            native.join()
            hybridlog.flush()
            assert logger.level == lib.level(b"lib") and logger.level in (8, 18)
            assert logger.isEnabledFor(10) == (logger.level == 8)
    """
    assert output(code) == []


def test_with_a_history_the_level_shows_its_records_at_once(bare):
    code = """
        import hybridlog
        hybridlog.setup(log_dir="run", history="DEBUG", format="%(message)s")
        lib.debug(b"only for the history")
        lib.set_level_and_log_on_thread(b"lib", 10)
    """
    assert bare(code).stderr.splitlines() == ["debug", "info", "error"]


def test_levels_and_watches_work_before_the_import_and_outlast_it(bare):
    before = """
        lib.start_watch(b"lib.ops")
        lib.set_level_and_log(b"lib", 20)
        lib.set_level(b"", 40)
        print(lib.level(b"other"), lib.level(b"quiet"))
    """
    after = """
        print(logger.level, logging.root.level, logging.getLogger("quiet").level)
        logger.setLevel(10)
    """
    result = bare(before, IMPORT, after, HYBRIDLOG_LEVEL="lib=ERROR,quiet=50")
    shown = result.stdout.splitlines() + messages(result.stderr)
    assert [line for line in shown if line not in ("info", "error")] == [
        *("level 40", "level 20", "40 50", "20 40 50", "level 10")
    ]
    assert [line for line in shown if line.isalpha()] == ["info", "error"]


def test_with_no_python_a_level_can_go_down_and_up_again(bare):
    code = """
        lib.set_level_and_log(b"lib.ops", 10)
        print(lib.level(b"lib"))
        lib.set_level_and_log(b"lib.ops", 0)
        lib.set_level_and_log(b"", 50)
    """
    result = bare(code)
    assert (result.stdout, messages(result.stderr)) == ("30\n", ["debug", "info", "error", "error"])


def test_a_watch_hears_of_each_change_of_the_effective_level_until_it_ends(output):
    code = """
        lib.start_watch(b"lib.ops")
        logging.root.setLevel(20), print("root")
        logger.setLevel(20), logging.getLogger("other").setLevel(10), logging.disable(40)
        lib.set_level(b"lib.ops", 5), print("native")
        lib.end_watch()
        lib.set_level(b"lib.ops", 40)
        lib.start_threshold_watch(b"lib")
        logging.disable(0)
        logger.disabled = True
    """
    assert output(code) == [
        *("level 30", "level 20", "root", "level 5", "native"),
        *("threshold 41", "threshold 20", f"threshold {2**31 - 1}"),
    ]


def test_a_reload_of_logging_goes_straight_to_the_new_level(output):
    code = """
        import importlib
        logger.setLevel(40)
        lib.start_watch(b"lib")
        importlib.reload(logging)
    """
    assert output(code) == ["level 40", "level 30"]


def test_a_callback_may_throw_log_and_set_levels(output):
    code = """
        lib.start_watch_that_throws_and_logs(b"lib")
        logger.setLevel(10)
        lib.start_watch_that_sets_no_less_than_info(b"lib")
        logger.setLevel(5)
        print(logger.level, lib.level(b"lib"))
        lib.start_watch_that_is_never_content(b"other")
        lib.end_watch()
        assert logging.getLogger("other").level == lib.level(b"other")
    """
    error = "a callback of on_level_change() ended with <exception: no>"
    assert output(code) == ["now 30", error, "now 10", error, "now 20", error, "20 20"]


def test_no_callback_comes_after_its_library_is_unloaded(output):
    code = """
        import _ctypes
        lib.start_watch_that_never_ends(b"lib")
        _ctypes.dlclose(lib._handle)
        assert sys.argv[1] not in open("/proc/self/maps").read()
        logger.setLevel(10)
    """
    assert output(code) == ["level 30"]
