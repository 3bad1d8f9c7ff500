import logging
import re
import sys
import textwrap

import pytest
from harness import ROOT, SOURCES, build_library, run, run_script
from hybridlog import TaskLoggers

PRELUDE = """
import ctypes, logging, logging.config, sys
import hybridlog
from hybridlog import TaskLoggers

def say(logger):
    for level in ("debug", "info", "warning"):
        getattr(logger, level)(level)

def native(logger, text):
    ctypes.CDLL(sys.argv[1]).log_to(logger.name.encode(), text.encode())

def on_stdout(level):
    logging.basicConfig(level=level, stream=sys.stdout, format="user %(name)s %(message)s")

def dict_config(**config):
    logging.config.dictConfig({
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"user": {"format": "user %(name)s %(message)s"}},
        "handlers": {"out": {
            "class": "logging.StreamHandler", "stream": "ext://sys.stdout", "formatter": "user",
        }},
    } | config)
"""

TASK, SCHEDULER = "tune.task_00_a", "tune.task_scheduler"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(SOURCES / "task_logs.cpp", tmp_path_factory.mktemp("tasks") / "lib.so")


class Outcome:
    """Runs a script, and gives the last word of each line that it wrote."""

    def __init__(self, folder, code, *args):
        result = run_script(folder, PRELUDE + textwrap.dedent(code), *args)
        self.out, self.err = result.stdout.splitlines(), result.stderr.splitlines()
        self.screen = [line.split()[-1] for line in self.err]
        self.files = {
            path.name.removesuffix(".log"): [
                line.split()[-1] for line in path.read_text().splitlines()
            ]
            for path in (folder / "logs").iterdir()
        }


def test_only_the_scheduler_reaches_the_screen_when_nothing_is_configured(tmp_path):
    code = """
        with TaskLoggers("tune", "logs", ["a", "b"]) as loggers:
            say(loggers[0])
            say(loggers.scheduler)
    """
    outcome = Outcome(tmp_path, code)
    both = ["info", "warning"]
    assert outcome.files == {TASK: ["warning"], "tune.task_01_b": [], SCHEDULER: both}
    assert (outcome.out, outcome.screen) == ([], both)
    assert all(SCHEDULER in line for line in outcome.err)


@pytest.mark.parametrize(
    ("options", "configured", "on_screen", "to_user"),
    [
        ("task_stream=True", False, 1, 0),
        ("task_stream=True", True, 1, 0),
        ("propagate=True", False, 1, 0),
        ("propagate=True", True, 0, 1),
        ("propagate=True, task_stream=True", False, 1, 0),
        ("", True, 0, 0),
    ],
)
def test_task_stream_and_propagate_show_a_task_once(
    tmp_path, options, configured, on_screen, to_user
):
    code = f"""
        if {configured}:
            on_stdout("INFO")
        with TaskLoggers("tune", "logs", ["a"], {options}) as loggers:
            loggers[0].warning("shown")
    """
    outcome = Outcome(tmp_path, code)
    assert outcome.files[TASK] == ["shown"]
    assert outcome.screen == ["shown"] * on_screen
    assert outcome.out == [f"user {TASK} shown"] * to_user


@pytest.mark.parametrize("level", ["'debug'", "logging.DEBUG"])
def test_task_level_is_for_the_tasks_alone(tmp_path, level):
    code = f"""
        on_stdout("WARNING")
        with TaskLoggers("tune", "logs", ["a"], task_level={level}) as loggers:
            say(loggers[0])
            say(loggers.scheduler)
    """
    assert Outcome(tmp_path, code).files == {
        TASK: ["debug", "info", "warning"],
        SCHEDULER: ["warning"],
    }


@pytest.mark.parametrize("formatter", ["'<%(message)s>'", "logging.Formatter('<%(message)s>')"])
def test_formatter_shapes_the_files_and_the_screen(tmp_path, library, formatter):
    code = f"""
        with TaskLoggers("tune", "logs", ["a"], formatter={formatter}) as loggers:
            native(loggers[0], "task")
            loggers.scheduler.info("scheduler")
    """
    outcome = Outcome(tmp_path, code, library)
    assert outcome.files == {TASK: ["<task>"], SCHEDULER: ["<scheduler>"]}
    assert outcome.err == ["<scheduler>"]


@pytest.mark.extended
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("configure", "words"),
    [
        ("on_stdout('DEBUG')", ["debug", "info", "warning"]),
        ("on_stdout('WARNING')", ["warning"]),
        ("dict_config(root={'level': 'INFO', 'handlers': ['out']})", ["info", "warning"]),
        (
            "dict_config(loggers={'tune': {'level': 'INFO', 'handlers': ['out']}})",
            ["info", "warning"],
        ),
    ],
)
def test_the_users_configuration_sets_the_level_and_the_screen(
    tmp_path, library, when, configure, words
):
    code = f"""
        {configure if when == "before" else ""}
        with TaskLoggers("tune", "logs", ["a"]) as loggers:
            task, scheduler = loggers[0], loggers.scheduler
            {configure if when == "after" else ""}
            native(task, "native")
            say(task)
            say(scheduler)
    """
    outcome = Outcome(tmp_path, code, library)
    assert outcome.files == {TASK: ["native", *words], SCHEDULER: words}
    assert outcome.out == [f"user {SCHEDULER} {word}" for word in words]
    assert outcome.err == []


def test_the_options_outlive_each_dict_config_that_resets_the_loggers(tmp_path):
    code = """
        with TaskLoggers("tune", "logs", ["a"], task_level="DEBUG", task_stream=True) as loggers:
            for turn in "12":
                dict_config(loggers={"tune": {"level": "ERROR", "handlers": ["out"]}})
                loggers[0].debug(turn)
            print(loggers[0].filters)
    """
    outcome = Outcome(tmp_path, code)
    assert outcome.files[TASK] == outcome.screen == ["1", "2"]
    assert outcome.out == ["[]"]


def test_a_logger_in_hand_misses_no_line_after_a_file_config_resets_it(tmp_path, library):
    (tmp_path / "logging.ini").write_text(
        "[loggers]\nkeys=root,tune\n[handlers]\nkeys=\n[formatters]\nkeys=\n"
        "[logger_root]\nhandlers=\n[logger_tune]\nqualname=tune\nlevel=ERROR\nhandlers=\n"
    )
    code = """
        from logging.config import fileConfig

        with TaskLoggers("tune", "logs", ["a"], task_level="DEBUG") as (task,):
            fileConfig("logging.ini")
            native(task, "native")
            task.debug("python")
    """
    outcome = Outcome(tmp_path, code, library)
    assert (outcome.files[TASK], outcome.err) == (["native", "python"], [])


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_task_that_the_user_configures_by_name_keeps_its_file_too(tmp_path, when):
    configure = f"dict_config(loggers={{'{TASK}': {{'level': 'INFO', 'handlers': ['out']}}}})"
    code = f"""
        {configure if when == "before" else ""}
        with TaskLoggers("tune", "logs", ["a"]) as loggers:
            {configure if when == "after" else ""}
            say(loggers[0])
    """
    outcome = Outcome(tmp_path, code)
    assert outcome.files[TASK] == ["info", "warning"]
    assert outcome.out == [f"user {TASK} info", f"user {TASK} warning"]


def test_disable_existing_loggers_silences_the_open_loggers_but_not_the_next(tmp_path):
    code = """
        with TaskLoggers("tune", "logs", ["a"]) as loggers:
            dict_config(disable_existing_loggers=True)
            loggers[0].error("disabled")
        with TaskLoggers("tune", "logs", ["a"]) as loggers:
            loggers[0].error("again")
    """
    assert Outcome(tmp_path, code).files[TASK] == ["again"]


def test_with_setup_the_scheduler_goes_once_through_its_console(tmp_path):
    code = """
        with TaskLoggers("tune", "logs", ["a"]) as loggers:
            hybridlog.setup(format="setup %(message)s")
            loggers[0].info("task")
            loggers.scheduler.info("scheduler")
    """
    outcome = Outcome(tmp_path, code)
    assert outcome.files == {TASK: ["task"], SCHEDULER: ["scheduler"]}
    assert outcome.err == ["setup scheduler"]


def test_closing_leaves_the_loggers_as_they_were_even_after_an_error(tmp_path):
    code = """
        def state():
            loggers = map(logging.getLogger, ["tune", "tune.task_00_a", "tune.task_scheduler", ""])
            return [(x.level, x.propagate, [*x.handlers], [*x.filters]) for x in loggers]

        logging.getLogger("tune.task_00_a").setLevel("ERROR")
        before = state()
        try:
            with TaskLoggers("tune", "logs", ["a"], task_level=10, task_stream=True) as loggers:
                raise KeyError
        except KeyError:
            loggers.close()
        print(state() == before)
    """
    assert Outcome(tmp_path, code).out == ["True"]


def test_a_second_set_under_one_name_takes_over_with_a_warning(tmp_path):
    first = TaskLoggers("again", tmp_path / "first", ["a"])
    with pytest.warns(RuntimeWarning, match="closing the earlier TaskLoggers 'again'"):
        second = TaskLoggers("again", tmp_path / "second", ["a"], formatter="%(message)s")
    with second:
        first.close()
        second[0].error("once")
    assert (tmp_path / "first/again.task_00_a.log").read_text() == ""
    assert (tmp_path / "second/again.task_00_a.log").read_text() == "once\n"


def test_it_is_a_sequence_of_loggers(tmp_path):
    with TaskLoggers("many", tmp_path, range(101)) as loggers:
        assert len(loggers) == 101
        assert loggers[7] is logging.getLogger("many.task_007_7")
        assert loggers[-1].name == "many.task_100_100"
        assert loggers[:2] == list(loggers)[:2]


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"name": "a/b"}, ValueError, "name begins each file's name"),
        ({"name": ""}, ValueError, "not empty"),
        ({"name": "n" * 240}, ValueError, "must be short"),
        ({"name": None}, TypeError, "name must be a string"),
        ({"tasks": "matmul"}, TypeError, "tasks must be a list"),
        ({"task_level": "LOUD"}, ValueError, "task_level must be a level"),
        ({"formatter": 3}, TypeError, "formatter must be"),
    ],
)
def test_bad_arguments_are_named_before_any_file_is_made(tmp_path, arguments, error, cause):
    with pytest.raises(error, match=cause):
        TaskLoggers(**{"name": "bad", "log_dir": tmp_path / "logs", "tasks": ["a"]} | arguments)
    assert not (tmp_path / "logs").exists()


def test_a_file_that_cannot_be_opened_undoes_the_rest(tmp_path):
    (tmp_path / "blocked.task_01_b.log").mkdir()
    with pytest.raises(IsADirectoryError, match=r"blocked\.task_01_b\.log"):
        TaskLoggers("blocked", tmp_path, ["a", "b"])
    first = logging.getLogger("blocked.task_00_a")
    assert (first.handlers, first.propagate) == ([], True)


@pytest.mark.extended
def test_2000_tasks_with_odd_names_on_8_threads_and_256_descriptors(tmp_path, library):
    code = r"""
        import os, resource
        from concurrent.futures import ThreadPoolExecutor

        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        odd = ["../../x", "/abs", ".", "..", "a.b", "", "x" * 400, "é" * 400, "\0\n\udcff", "%s{}"]
        tasks = odd * 2 + [f"kernel{i}" for i in range(1980)]

        def work(i):
            loggers[i].warning("python:%d", i)
            native(loggers[i], f"native:{i}")

        with TaskLoggers("tune", "logs", tasks) as loggers:
            with ThreadPoolExecutor(8) as pool:
                for _ in range(2):
                    list(pool.map(work, range(2000)))
            assert all(os.path.exists(f"logs/{logger.name}.log") for logger in loggers)
        links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
        print([link for link in links if link.endswith(".log")])
    """
    outcome = Outcome(tmp_path, code, library)
    assert (outcome.out, outcome.err) == (["[]"], [])
    assert outcome.files.pop(SCHEDULER) == []
    by_index = {int(name.split("_")[1]): lines for name, lines in outcome.files.items()}
    assert by_index == {i: [f"python:{i}", f"native:{i}"] * 2 for i in range(2000)}
    assert {path.name for path in tmp_path.iterdir()} == {"main.py", "logs"}


def test_the_tuning_example_gives_each_kernel_its_file(tmp_path):
    result = run([sys.executable, ROOT / "examples/tuning/tune.py", "--out", tmp_path])
    screen = result.stderr.splitlines()
    assert (result.stdout, len(screen)) == ("", 4)
    assert all(SCHEDULER in line for line in screen)
    for index, kernel in enumerate(["transpose", "symmetrize", "matmul"]):
        text = (tmp_path / f"logs/tune.task_0{index}_{kernel}.log").read_text()
        lines = re.findall(r"\[(\w+\.\w+):\d+:\w+\] (\w+) block", text)
        assert lines == ([("kernels.cpp", kernel)] * 3 + [("tune.py", kernel)]) * 6
        assert len(lines) == len(text.splitlines())
        assert f"{kernel} is fastest with block {text.split()[-1]}:" in result.stderr
