"""A fork neither repeats nor loses a record, and the child logs at once."""

from process_life import (
    SET_UP,
    is_gapless,
    messages,
    program,
    read_log,
    sequences,
    with_any_handler,
    with_our_handlers,
)

# The alarm turns a child that hangs into a failure.
FORK = """
import signal, warnings
warnings.simplefilter("ignore", DeprecationWarning)

def in_child(work):
    pid = os.fork()
    if pid == 0:
        signal.alarm(30)
        work()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    return pid
"""


@with_any_handler
def test_fork_beside_logging_threads_gives_each_record_once(troubled, tmp_path, handlers):
    code = """
        def work():
            probe.info(b"child 0")
            probe.info_on_thread(b"child 1")

        trouble.start_logging(3, 3, 3000)
        children = [in_child(work) for _ in range(60)]
        free_trouble.stop_background()
        print(os.getpid(), trouble.logged_in_background(), *children)
    """
    result = troubled(program(SET_UP[handlers], FORK, code))
    parent, count, *children = map(int, result.stdout.split())
    found = sequences(read_log(tmp_path))
    assert [found.pop((child, "child")) for child in children] == [[0, 1]] * 60
    assert {pid for pid, _ in found} == {parent}
    assert all(map(is_gapless, found.values()))
    assert sum(map(len, found.values())) == count


def test_fork_never_catches_our_thread_inside_a_handler(troubled):
    # The child would inherit whatever lock the handler held, such as a buffered file's.
    code = """
        class Slow(logging.Handler):
            is_busy = False

            def emit(self, record):
                Slow.is_busy = True
                time.sleep(0.002)
                Slow.is_busy = False

        logging.root.addHandler(Slow())
        trouble.start_logging(1, 1, 5000)
        for _ in range(15):
            in_child(lambda: os._exit(Slow.is_busy))
        free_trouble.stop_background()
    """
    # Hooks from before the import run after ours, and give a thread time to start again.
    early = "import os, time\nos.register_at_fork(before=lambda: time.sleep(0.02))\n"
    troubled(program(FORK, code), launcher=("-c", early + "exec(open('main.py').read())"))


@with_our_handlers
def test_fork_from_native_code_does_not_repeat_pending_records(script, tmp_path, handlers):
    code = """
        libc = ctypes.PyDLL(None)
        probe.count_up_on_threads(1, 1000)
        if libc.fork() == 0:
            probe.info_on_thread(b"child")
            libc.exit(0)
        assert os.wait()[1] == 0
    """
    script(program(SET_UP[handlers], code))
    expected = ["child", *(f"thread 0 record {i}" for i in range(1000))]
    assert sorted(messages(tmp_path)) == sorted(expected)


def test_child_starts_though_another_thread_held_the_time_zone_lock(troubled):
    code = """
        trouble.start_reading_local_time()
        for _ in range(30):
            if os.fork() == 0:
                os._exit(0)
            assert os.wait()[1] == 0
        free_trouble.stop_background()
    """
    troubled(program(FORK, code), timeout=30)


@with_any_handler
def test_both_sides_deliver_unasked_after_a_fork(script, tmp_path, handlers):
    code = """
        def log_and_wait(text):
            probe.info_on_thread(text.encode())
            while text not in open("rank0.log").read():
                time.sleep(0.005)

        log_and_wait("before")
        in_child(lambda: (log_and_wait("child"), in_child(lambda: log_and_wait("grand"))))
        log_and_wait("after")
    """
    script(program(SET_UP[handlers], FORK, code), timeout=60)
    assert messages(tmp_path) == ["before", "child", "grand", "after"]


def test_child_counts_only_its_own_records(script):
    code = """
        def work():
            probe.warning(b"child")
            print(*hybridlog.stats(), flush=True)

        probe.warning(b"one"), probe.warning(b"two")
        in_child(work)
    """
    assert script(program(FORK, code)).stdout == "1 1 0\n"


def test_handler_may_fork(script, tmp_path):
    code = """
        class Forking(logging.Handler):
            def emit(self, record):
                if record.getMessage() == "record 1":
                    in_child(lambda: probe.info(b"child"))

        logging.root.addHandler(Forking())
        probe.count_up(3)
    """
    script(program(SET_UP["standard"], FORK, code))
    assert messages(tmp_path) == ["record 0", "record 1", "child", "record 2"]


@with_any_handler
def test_no_thread_of_ours_is_there_for_python_to_warn_of(script, handlers):
    code = """
        import warnings
        os.register_at_fork(after_in_parent=lambda: counts.append(len(others())))
        counts = []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for turn in range(20):
                probe.count_up(50)
                probe.count_up_on_threads(1, 50)
                # Long enough for that thread to be gone, and at times for ours to be at rest.
                while any("hybridlog" not in name for name in others()):
                    time.sleep(0.001)
                time.sleep(turn % 2 * 0.02)
                assert others()
                if os.fork() == 0:
                    os._exit(0)
                assert len(others()) <= 1  # the watcher is back, now that Python has counted
                os.wait()
        assert counts == [0] * 20
        assert not caught, caught[0].message
    """
    others = """
        def others():
            names = []
            for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
                try:
                    with open(f"/proc/self/task/{thread}/comm") as name:
                        names.append(name.read())
                except OSError:
                    pass
            return names
    """
    script(program(SET_UP[handlers], others, code))


@with_our_handlers
def test_line_that_waits_behind_a_slow_filter_is_written_unasked_after_a_fork(script, handlers):
    code = """
        import threading
        forked = threading.Event()
        logging.getLogger("filtered").addFilter(lambda record: not forked.wait())
        probe.info_to_on_thread(b"filtered", b"rejected")
        probe.info_on_thread(b"behind it")
        in_child(lambda: None)
        forked.set()
        while "behind it" not in open("rank0.log").read():
            time.sleep(0.01)
    """
    script(program(SET_UP[handlers], FORK, code), timeout=60)
