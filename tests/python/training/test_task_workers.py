"""TaskLoggers in `multiprocessing` workers, however they are started."""

import textwrap

import pytest

PRELUDE = """
import multiprocessing, pickle
from concurrent.futures import ProcessPoolExecutor
from hybridlog import TaskLoggers

context = multiprocessing.get_context(sys.argv[1])

class Masking(logging.Formatter):
    def format(self, record):
        return super().format(record).replace("hunter2", "***")

def drop_private(record):
    return "private" not in record.msg

def say(logger, *more):
    for text in ("debug", "info", "warning"):
        getattr(logger, text)(text)
    for text in more:
        logger.error(text)
    return logger
"""

every_method = pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])


@pytest.fixture
def tune(script, tmp_path):
    """Runs a program, and returns the lines of each file that has some, and those of stderr."""

    def run(code, method):
        stderr = script(PRELUDE + textwrap.dedent(code), method, timeout=60).stderr
        files = {
            str(path.relative_to(tmp_path)): path.read_text().splitlines()
            for path in tmp_path.rglob("*.log")
        }
        return {name: lines for name, lines in files.items() if lines}, stderr.splitlines()

    return run


@every_method
def test_a_worker_has_the_files_levels_filters_and_formatter_of_its_parent(tune, method):
    code = """
        def work(names):
            os.chdir("/")
            for name in names:
                say(logging.getLogger(name), "hunter2", "private")

        if __name__ == "__main__":
            logging.getLogger("tune").setLevel("INFO")
            with TaskLoggers("tune", "logs", ["a", "b"], formatter=Masking()) as loggers:
                loggers[0].addFilter(drop_private)
                loggers[1].setLevel("DEBUG")
                loggers[1].handlers[0].addFilter(drop_private)
                loggers.scheduler.setLevel("ERROR")
                names = [logger.name for logger in (*loggers, loggers.scheduler)]
                worker = context.Process(target=work, args=(names,))
                worker.start()
                worker.join()
    """
    files = {
        "logs/tune.task_00_a.log": ["info", "warning", "***"],
        "logs/tune.task_01_b.log": ["debug", "info", "warning", "***"],
        "logs/tune.task_scheduler.log": ["***", "private"],
    }
    assert tune(code, method) == (files, ["***", "private"])


@pytest.mark.extended
@every_method
def test_a_pool_that_is_older_than_the_loggers_writes_each_rounds_files(tune, method):
    code = """
        if __name__ == "__main__":
            with ProcessPoolExecutor(1, mp_context=context) as pool:
                pool.submit(int).result()
                for folder, level in (("first", "INFO"), ("second", None)):
                    with TaskLoggers(
                        "tune", folder, ["a"], task_level=level, formatter="%(message)s"
                    ) as loggers:
                        sent = [loggers[0], loggers.scheduler]
                        assert list(pool.map(say, sent)) == sent
                        assert b"hybridlog" not in pickle.dumps(sent)
                # The worker still has them open, and sends one back.
                assert pool.submit(logging.getLogger, sent[0].name).result().handlers == []
    """
    both = ["info", "warning"]
    files = {
        "first/tune.task_00_a.log": both,
        "first/tune.task_scheduler.log": both,
        "second/tune.task_00_a.log": ["warning"],
        "second/tune.task_scheduler.log": both,
    }
    assert tune(code, method) == (files, both * 2)


@pytest.mark.extended
@every_method
def test_loggers_that_the_main_module_makes_on_import_lead_to_the_parents_files(tune, method):
    code = """
        is_parent = __name__ == "__main__"
        loggers = TaskLoggers("tune", "logs" if is_parent else "own", ["a"], formatter=Masking())

        def work(copy):
            loggers[0].error("global")
            copy[0].error("argument")

        if is_parent:
            worker = context.Process(target=work, args=(loggers,))
            worker.start()
            worker.join()
    """
    assert tune(code, method) == ({"logs/tune.task_00_a.log": ["global", "argument"]}, [])


def test_a_spawned_worker_writes_native_lines_beside_its_inherited_setup(tune):
    code = """
        def work():
            logging.getLogger("probe").parent = logging.getLogger("tune.task_00_a")
            probe.debug(b"hidden")
            probe.info(b"native")
            logging.getLogger("tune.task_scheduler").info("shown")

        if __name__ == "__main__":
            with TaskLoggers("tune", "logs", ["a"], formatter="%(message)s"):
                hybridlog.setup(format="setup %(message)s")
                worker = context.Process(target=work)
                worker.start()
                worker.join()
    """
    files = {"logs/tune.task_00_a.log": ["native"], "logs/tune.task_scheduler.log": ["shown"]}
    assert tune(code, "spawn") == (files, ["setup shown"])


def test_a_worker_that_cannot_be_given_a_filter_says_so_and_writes_nothing_unfiltered(tune):
    code = """
        def work(logger):
            logger.info("private")

        if __name__ == "__main__":
            loggers = TaskLoggers("tune", "logs", ["a", "b"], task_level=20, formatter=Masking())
            loggers[0].addFilter(lambda record: drop_private(record))
            with ProcessPoolExecutor(1, mp_context=context) as pool:
                list(pool.map(work, loggers))
    """
    files, (warning,) = tune(code, "spawn")
    assert files == {"logs/tune.task_01_b.log": ["private"]}
    assert warning.startswith("this worker cannot write to a file of TaskLoggers 'tune', since")
