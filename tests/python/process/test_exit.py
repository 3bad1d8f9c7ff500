"""However a process ends of its own accord, what it logged is written."""

import re
import signal

import pytest
from harness import extended, run_script
from process_life import (
    NEEDS_PYTHON,
    SET_UP,
    SLOW_READER,
    is_gapless,
    messages,
    program,
    read_log,
    sequences,
    with_any_handler,
    with_our_handlers,
)

COUNTED = [f"thread 0 record {i}" for i in range(2000)]
START_METHODS = pytest.mark.parametrize("method", ["fork", "spawn", extended("forkserver")])
EITHER_BUFFERING = pytest.mark.parametrize("buffered", [0, 1], ids=["unbuffered", "buffered"])


@with_any_handler
@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", 0),
        ("sys.exit(3)", 3),
        ("raise ValueError", 1),
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("os._exit(4)", 4),
    ],
)
def test_pending_records_are_delivered_at_exit(script, tmp_path, handlers, ending, status):
    script(SET_UP[handlers] + f"probe.count_up_on_threads(1, 2000); {ending}", status=status)
    assert [line for line in messages(tmp_path) if line.startswith("thread")] == COUNTED


def test_exit_from_native_code_writes_pending_records_to_stderr(troubled):
    result = troubled(NEEDS_PYTHON + "trouble.log_then_exit(5)", status=5)
    assert result.stderr.count("last words") == 1


@with_any_handler
def test_exit_functions_and_threads_that_outlive_the_main_one_can_log(script, tmp_path, handlers):
    code = """
        import atexit, threading
        atexit.register(probe.info_on_thread, b"exit function")
        threading.Timer(0.05, probe.info, [b"late thread"]).start()
    """
    script(program(SET_UP[handlers], code))
    assert messages(tmp_path) == ["late thread", "exit function"]


@with_any_handler
@pytest.mark.parametrize("call", ["info", "info_on_thread"])
def test_exit_function_from_before_the_import_loses_nothing(tmp_path, probe_path, handlers, call):
    code = f"""
        import atexit, ctypes, logging
        atexit.register(lambda: ctypes.PyDLL({str(probe_path)!r}).{call}(b"late"))
        import hybridlog
    """
    stderr = run_script(tmp_path, program(code, SET_UP[handlers])).stderr
    in_file = messages(tmp_path)
    if handlers != "standard":
        assert in_file == ["late"]
        assert re.fullmatch(r"\d+ late\n", stderr)
    elif call == "info" or in_file:
        assert (in_file, stderr) == (["late"], "")
    else:  # only another thread's record may go to stderr instead
        assert re.fullmatch(r".*probe\.cpp:\d+\] late\n", stderr)


@EITHER_BUFFERING
@pytest.mark.parametrize(("kind", "in_file"), [("logging", False), ("hybridlog", True)])
def test_records_logged_after_python_is_gone_go_to_stderr(
    troubled, tmp_path, kind, in_file, buffered
):
    code = f"""
        logging.root.addHandler({kind}.FileHandler("late.log"))
        trouble.log_from_static_destructor()
    """
    result = troubled(code, env={"HYBRIDLOG_BUFFERED": buffered})
    assert result.stderr.count("static destructor") == 1
    assert ("static destructor" in (tmp_path / "late.log").read_text()) == in_file


@pytest.mark.extended
def test_exit_is_clean_200_times_while_threads_and_a_destructor_log(tmp_path, trouble_path):
    # Forked before hybridlog is loaded, which is a new interpreter at a fraction of the cost.
    code = f"""
        import ctypes, logging, os, sys, threading, time
        for run in range(200):
            if os.fork() == 0:
                break
            assert os.wait()[1] == 0, run
        else:
            sys.exit()
        os.dup2(os.open(f"{{run}}.err", os.O_WRONLY | os.O_CREAT), 2)
        import hybridlog
        if run % 5 < 2:
            handler = hybridlog.FileHandler(f"{{run}}.log", buffered=run % 5 == 1)
        else:
            handler = logging.FileHandler(f"{{run}}.log")
        logging.basicConfig(handlers=[handler], format="%(message)s")
        trouble = ctypes.CDLL({str(trouble_path)!r})
        trouble.log_from_static_destructor()
        trouble.start_logging(1, 2, 300)
        def keep_flushing():
            while True:
                hybridlog.flush()
                time.sleep(0.0005)
        if run % 2:
            threading.Thread(target=keep_flushing, daemon=True).start()
        while trouble.logged_in_background() <= run % 20:
            time.sleep(0.0001)
        os.write(1, b"%d " % trouble.logged_in_background())
    """
    counts = run_script(tmp_path, code, timeout=300).stdout.split()
    assert len(counts) == 200
    for run, count in enumerate(map(int, counts)):
        handled = (tmp_path / f"{run}.log").read_text().splitlines()
        assert handled[:count] == [f"native-0 {i}" for i in range(count)]
        late = (tmp_path / f"{run}.err").read_text().splitlines()
        assert any(line.endswith("static destructor") for line in late)
        assert all("native-0" in line or "static destructor" in line for line in late), late
        numbers = {int(line.split()[-1]) for line in handled + late if "native-0" in line}
        assert is_gapless(sorted(numbers))


@EITHER_BUFFERING
@pytest.mark.parametrize("call", ["pass", "hybridlog.flush()", "logging.warning('from Python')"])
def test_nothing_waits_for_ever_behind_a_flood_and_a_slow_reader(troubled, call, buffered):
    code = f"""
        trouble.start_logging(1, 300, 1000)
        while not hybridlog.stats().dropped:
            time.sleep(0.01)
        {call}
        print("returned")
    """
    env = {"HYBRIDLOG_BUFFER_MB": 1, "HYBRIDLOG_BUFFERED": buffered}
    result = troubled(program(SLOW_READER, code), env=env, timeout=60)
    assert result.stdout == "returned\n"


def test_lines_for_a_slow_stderr_are_written_before_ctrl_c_ends_the_process(script, tmp_path):
    code = """
        import subprocess
        reader = "import sys, time; time.sleep(1); print(sys.stdin.read().count('record'))"
        pipe = subprocess.Popen([sys.executable, "-S", "-c", reader], stdin=subprocess.PIPE).stdin
        os.dup2(pipe.fileno(), 2)
        sys.stderr = None
        logging.root.setLevel("INFO")

        class Late:  # dies as the interpreter is taken apart
            def __del__(self, log=probe.count_up):
                log(5000)

        late = Late()
        raise KeyboardInterrupt
    """
    assert script(code, status=-signal.SIGINT).stdout == "5000\n"


@START_METHODS
@with_any_handler
def test_worker_delivers_its_records_however_it_ends(script, tmp_path, handlers, method):
    code = f"""
        import multiprocessing

        def work(ending, ready):
            probe.info_on_thread(b"%s 0" % ending.encode())
            if ending == "terminate":
                ready.send(None)
                time.sleep(60)
            elif ending == "raise":
                raise ValueError
            elif ending != "return":
                (sys.exit if ending == "exit" else os._exit)(2)

        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            for ending in ["return", "raise", "exit", "_exit", "terminate"]:
                ours, theirs = context.Pipe()
                worker = context.Process(target=work, args=(ending, theirs))
                worker.start()
                if ending == "terminate":
                    ours.recv()
                    worker.terminate()
                worker.join()
                print(ending, worker.pid, worker.exitcode, flush=True)
    """
    result = script(program(SET_UP[handlers], code))
    workers = [line.split() for line in result.stdout.splitlines()]
    assert [int(status) for _, _, status in workers] == [0, 1, 2, 2, -signal.SIGTERM]
    log = [line for line in read_log(tmp_path) if not line[1].startswith("uncaught")]
    expected = {(int(pid), ending): [0] for ending, pid, _ in workers}
    if handlers == "standard":  # the line that it was in the middle of may come twice
        log = [*dict.fromkeys(log)]
    assert sequences(log) == expected


@with_our_handlers
def test_pool_that_terminates_its_workers_loses_none_of_their_records(script, tmp_path, handlers):
    code = """
        import multiprocessing

        def work(task):
            probe.info_on_thread(b"task %d" % task)

        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(50))
    """
    script(program(SET_UP[handlers], code))
    assert sorted(messages(tmp_path)) == sorted(f"task {task}" for task in range(50))
