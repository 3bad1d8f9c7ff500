"""Under `hybridlog run` the files get every line once, whatever the program does with `logging`."""

import json
import textwrap

import pytest
from harness import run_script

RUN = ("-m", "hybridlog", "run", "--level", "INFO")


def filed(folder, rank=0):
    records = map(json.loads, (folder / f"rank{rank}.jsonl").read_text().splitlines())
    return [record["message"] for record in records if "hybridlog" not in record]


@pytest.fixture
def program(tmp_path, probe_path):
    """Runs one that knows nothing of hybridlog, but has an extension that logs."""

    def run(code, *options, **more):
        start = f"import ctypes, logging, sys\nprobe = ctypes.PyDLL({str(probe_path)!r})\n"
        return run_script(
            tmp_path, start + textwrap.dedent(code), launcher=(*RUN, *options), **more
        )

    return run


def test_both_languages_and_warnings_are_on_the_console_and_in_the_files(program, tmp_path):
    code = """
        import warnings
        assert not logging.root.hasHandlers()
        logging.info("python", extra={"loss": 0.5})
        logging.debug("hidden")
        probe.info(b"native")
        warnings.warn("old")
    """
    console = program(code).stderr
    python, native, warning = console.splitlines()
    assert python.endswith("] python  loss=0.5")
    assert native.endswith("] native")
    assert warning.endswith("[WARNING][main.py:9:warn] UserWarning: old")
    assert console in (tmp_path / "logs/rank0.log").read_text()
    assert len(filed(tmp_path / "logs")) == 3


CONSOLE = {"class": "logging.StreamHandler", "stream": "ext://sys.stdout"}
CONFIG = {"version": 1, "handlers": {"out": CONSOLE}, "root": {"handlers": ["out"]}}


@pytest.mark.parametrize(
    "configuration",
    [
        "logging.basicConfig(stream=sys.stdout, format='%(message)s')",
        f"import logging.config; logging.config.dictConfig({CONFIG})",
        "logging.root.handlers or logging.root.addHandler(logging.StreamHandler(sys.stdout))",
        "while logging.root.hasHandlers(): logging.root.handlers.pop()\n"
        "logging.root.handlers = [logging.StreamHandler(sys.stdout)]\n"
        "[each.setFormatter(logging.Formatter()) for each in logging.root.handlers]",
    ],
)
def test_its_own_configuration_takes_effect_and_then_has_the_console(
    program, tmp_path, configuration
):
    code = 'import warnings\nlogging.getLogger("early").info("before")\n' + configuration
    result = program(code + '\nlogging.info("after")\nprobe.info(b"native")\nwarnings.warn("old")')
    shown, warning, _source = result.stderr.splitlines()
    assert shown.endswith("] before") and warning.endswith(": UserWarning: old")
    assert result.stdout.splitlines() == ["after", "native"]
    before, after, native, warning = filed(tmp_path / "logs")
    assert (before, after, native, "old" in warning) == ("before", "after", "native", True)


def test_warnings_do_not_depend_on_the_programs_levels(program, tmp_path):
    code = """
        import warnings
        logging.basicConfig(filename="own")
        logging.disable()
        warnings.warn("old")
    """
    assert program(code).stderr.count("UserWarning: old") == 1
    assert filed(tmp_path / "logs") == ["UserWarning: old"]


def test_the_handler_that_logging_adds_unasked_is_there_for_the_program_to_take(program, tmp_path):
    code = """
        logging.info("ours")
        probe.info(b"native")
        logging.root.handlers[0].setFormatter(logging.Formatter("own: %(message)s"))
        logging.info("theirs")
    """
    ours, native, theirs = program(code).stderr.splitlines()
    assert (ours[-6:], native[-8:], theirs) == ("] ours", "] native", "own: theirs")
    assert filed(tmp_path / "logs") == ["ours", "native", "theirs"]


def test_the_files_go_on_after_logging_is_reloaded(program, tmp_path):
    code = """
        import importlib
        importlib.reload(logging)
        logging.basicConfig()
        logging.error("after")
    """
    assert program(code).stderr == "ERROR:root:after\n"
    assert filed(tmp_path / "logs") == ["after"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_worker_keeps_its_own_level_and_a_queue_doubles_nothing(program, tmp_path, method):
    code = f"""
        import logging.handlers, multiprocessing
        logging.basicConfig(level="DEBUG", format="%(message)s")
        logging.debug("importing %s", __name__)

        def work(queue):
            logging.root.handlers = [logging.handlers.QueueHandler(queue)]
            logging.debug("working")

        if __name__ == "__main__":
            processes = multiprocessing.get_context({method!r})
            queue = processes.Queue()
            processes.Process(target=work, args=[queue]).start()
            logging.root.handle(queue.get())
    """
    shown = program(code).stderr.splitlines()
    assert (shown[0], shown[-1], shown.count("working")) == ("importing __main__", "working", 1)
    assert ("importing __mp_main__" in shown) == (method != "fork")
    lines = filed(tmp_path / "logs")
    # Where the fork server imports the script, that is before any worker exists.
    assert lines == shown or (method == "forkserver" and lines == [shown[0], shown[-1]])


@pytest.mark.parametrize("handler", ["logging.StreamHandler(sys.stdout)", "Printer()"])
@pytest.mark.parametrize("propagates", [True, False])
def test_a_logger_with_a_console_of_its_own_shows_once_and_is_filed(
    program, tmp_path, propagates, handler
):
    code = f"""
        class Printer(logging.Handler):
            def emit(self, record):
                print(record.getMessage())

        library = logging.getLogger("library")
        library.addHandler({handler})
        library.propagate = {propagates}
        logging.getLogger("library.part").warning("kept to itself")
    """
    result = program(code)
    assert (result.stdout, result.stderr) == ("kept to itself\n", "")
    assert filed(tmp_path / "logs") == ["kept to itself"]


def test_a_native_record_that_is_kept_to_a_console_is_filed(program, tmp_path):
    code = """
        logging.getLogger("probe").addHandler(logging.StreamHandler(sys.stdout))
        logging.getLogger("probe").propagate = False
        probe.info(b"native")
    """
    assert program(code).stdout == "native\n"
    assert filed(tmp_path / "logs") == ["native"]


def test_a_logger_that_is_kept_to_a_file_or_silenced_stays_so(program, tmp_path):
    code = """
        handlers = {"audit": logging.FileHandler("audit.log"), "noisy": logging.NullHandler()}
        for name, handler in handlers.items():
            logging.getLogger(name).addHandler(handler)
            logging.getLogger(name).propagate = False
            logging.getLogger(name).error("private")
    """
    assert program(code).stderr == ""
    assert (filed(tmp_path / "logs"), (tmp_path / "audit.log").read_text()) == ([], "private\n")


def test_the_options_choose_the_folder_the_level_the_history_and_who_is_shown(program, tmp_path):
    code = "for level in (10, 20, 30, 40): logging.getLogger('ops').log(level, f'at {level}')"
    options = ["--log-dir=out", "--level", "warning", "--history", "ops=INFO", "--console-ranks"]
    shown = [
        program(code, *options, ranks, env={"RANK": 1, "WORLD_SIZE": 2}).stderr.count("] at ")
        for ranks in ("0", "-1", "all")
    ]
    assert shown == [1, 2, 2]
    assert filed(tmp_path / "out", 1) == ["at 30", "at 40"] * 3
    assert b"at 20" in (tmp_path / "out/rank1.history").read_bytes()


@pytest.mark.parametrize("log_dir", ["logs", "own", None])
def test_a_script_that_calls_setup_wins(program, tmp_path, log_dir):
    code = f"""
        import hybridlog
        hybridlog.setup("DEBUG", {log_dir!r}, format="%(message)s")
        logging.debug("python", extra={{"loss": 0.5}})
        probe.info(b"native")
    """
    assert program(code).stderr == "python\nnative\n"
    assert filed(tmp_path / (log_dir or "logs")) == ["python", "native"]
    assert log_dir != "own" or filed(tmp_path / "logs") == []


@pytest.mark.extended
@pytest.mark.torch
def test_torchs_own_lines_are_filed(program, tmp_path):
    code = """
        import torch
        logging.getLogger("torch.distributed").warning("from Python")
        print(logging.getLogger("torch.cpp").getEffectiveLevel())
    """
    result = program(code)
    assert (result.stdout, result.stderr.count("from Python")) == ("30\n", 1)
    assert filed(tmp_path / "logs") == ["from Python", "30"]
