"""What a signal leaves in rank<N>.jsonl, beside other libraries' handlers too."""

import signal

import pytest
from harness import build_library, extended, require_program, run
from recorded import STUCK, events, main_thread, native_marks, python_lines

CALL = """
hybridlog.setup(log_dir=".")

def forward():
    getattr(stuck, sys.argv[1])()

forward()
"""
PYTHON_STACK = ["getattr(stuck, sys.argv[1])()", "forward()"]
OTHER_ENDINGS = ["SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU"]


def signalled(folder):
    (event,) = events(folder, "signal")
    (thread,) = (thread for thread in event["threads"] if thread["signalled"])
    return event, thread


@pytest.mark.parametrize(
    ("function", "name", "address", "marks"),
    [
        ("crash", "SIGSEGV", 0x10, ["write_nowhere", "crash"]),
        ("call_null", "SIGSEGV", 0, ["call_null"]),
        ("abort_now", "SIGABRT", None, ["abort_now"]),
        ("smash_stack", "SIGSEGV", 0x10, ["smash_stack"]),
    ],
)
def test_a_crash_has_its_address_and_both_stacks(watched, tmp_path, function, name, address, marks):
    watched(CALL, function, status=-getattr(signal, name))
    event, thread = signalled(tmp_path)
    assert (event["signal"], event["address"]) == (name, address)
    assert (thread["main"], thread["name"], thread["id"]) == (True, "MainThread", event["pid"])
    assert native_marks(event, thread) == marks
    assert python_lines(tmp_path, thread["python"]) == PYTHON_STACK
    assert [frame[2] for frame in thread["python"]] == ["forward", "<module>"]
    assert (tmp_path / "rank0.log").read_text().splitlines()[-1].endswith(f"received {name}")


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", ["-O0"]),
        extended("g++", ["-O2", "-fno-omit-frame-pointer"]),
        extended("clang++", ["-O2"]),
    ],
)
def test_native_frames_follow_each_kind_of_prologue(watched, tmp_path, compiler, flags):
    compiler = require_program(compiler)
    library = build_library(STUCK, tmp_path / "stuck.so", "-gdwarf-4", *flags, compiler=compiler)
    watched(CALL, "crash_on_aligned_stack", library=library, status=-signal.SIGSEGV)
    expected = ["write_nowhere", "crash", "call_on_aligned_stack", "crash_on_aligned_stack"]
    assert native_marks(*signalled(tmp_path)) == expected


def test_native_frames_end_where_python_last_called_out(watched, tmp_path):
    code = """
        hybridlog.setup(log_dir=".")
        inner = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(
            lambda *_: stuck.crash()
        )
        ctypes.PyDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, inner)
    """
    watched(code, status=-signal.SIGSEGV)
    event, thread = signalled(tmp_path)
    paths = [event["libraries"][index]["path"] for index, _ in thread["native"]]
    assert any("ctypes" in path for path in paths)
    assert not any("/libc.so" in path for path in paths)  # qsort, and the start of the program


def test_a_stack_overflow_has_its_innermost_frames(watched, tmp_path):
    watched(CALL, "overflow_stack", status=-signal.SIGSEGV)
    event, thread = signalled(tmp_path)
    assert native_marks(event, thread | {"native": thread["native"][1:4]}) == ["descend"] * 3
    assert python_lines(tmp_path, thread["python"]) == PYTHON_STACK


def test_a_crash_on_a_native_thread_has_the_python_call_in_the_main_thread(watched, tmp_path):
    watched(CALL, "crash_on_thread", status=-signal.SIGSEGV)
    event, thread = signalled(tmp_path)
    assert (thread["main"], thread["python"]) == (False, [])
    assert native_marks(event, thread) == ["write_nowhere", "crash"]
    assert python_lines(tmp_path, main_thread(event)["python"]) == PYTHON_STACK


@pytest.mark.extended
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_library_can_be_told_from_a_later_build(watched, tmp_path, build_id):
    library = build_library(STUCK, tmp_path / "stuck é.so", f"-Wl,--build-id={build_id}")
    watched(CALL, "crash", library=library, status=-signal.SIGSEGV)
    event, thread = signalled(tmp_path)
    found = event["libraries"][thread["native"][0][0]]
    assert found["path"] == str(library)
    if build_id == "none":
        stored = library.stat()
        assert list(found.values())[1:] == [None, stored.st_size, int(stored.st_mtime)]
    else:
        notes = run([require_program("readelf"), "-n", library]).stdout
        assert f"Build ID: {found['build_id']}\n" in notes


@pytest.mark.extended
def test_a_library_that_was_replaced_meanwhile_is_not_taken_for_the_new_one(watched, tmp_path):
    library = build_library(STUCK, tmp_path / "stuck.so", "-Wl,--build-id=none")
    code = "os.remove('stuck.so')\nopen('stuck.so', 'w').close()\n" + CALL
    watched(code, "crash", library=library, status=-signal.SIGSEGV)
    event, thread = signalled(tmp_path)
    found = event["libraries"][thread["native"][0][0]]
    assert found == {"path": str(library), "build_id": None, "size": None, "modified": None}


@pytest.mark.parametrize("name", ["SIGTERM", *OTHER_ENDINGS])
def test_a_signal_that_ends_the_process_is_recorded_with_where_it_was(watched, tmp_path, name):
    code = """
        hybridlog.setup(log_dir=".", stall_seconds=0.1)
        if os.fork() == 0:
            wait_for(lambda: any("step" in each for each in recorded("stall")))
            print(os.getpid(), flush=True)
            os.kill(os.getppid(), getattr(signal, sys.argv[1]))
            os._exit(0)
        hybridlog.set_context(step=1)
        stuck.spin()
    """
    sender = int(watched(code, name, status=-getattr(signal, name)).stdout)
    event, thread = signalled(tmp_path)
    assert (event["signal"], event["sender"], event["step"]) == (name, sender, 1)
    assert native_marks(event, thread) == ["spin"]
    assert python_lines(tmp_path, thread["python"]) == ["stuck.spin()"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1"])
@pytest.mark.parametrize("is_before_setup", [True, False])
def test_a_signal_that_python_handles_is_recorded_and_survived(
    watched, tmp_path, name, is_before_setup
):
    steps = ["hybridlog.setup(log_dir='.')\n", "for _ in range(30): handle_it()\n"]
    code = """
def handle_it():
    signal.signal(number, signal.SIG_DFL)
    signal.signal(number, lambda *_: print("handled"))

number = getattr(signal, sys.argv[1])
"""
    code += "".join(reversed(steps) if is_before_setup else steps) + "signal.raise_signal(number)"
    assert watched(code, name).stdout == "handled\n"
    endings = [event for event in events(tmp_path) if event["event"] != "progress"]
    assert [event.get("signal", event["event"]) for event in endings] == ["start", name, "end"]


def test_no_stacks_are_read_for_survived_signals_once_their_allowance_is_spent(watched, tmp_path):
    code = """
        def reads():
            return int(dict(row.split(":") for row in open("/proc/thread-self/io"))["syscr"])

        def reads_for_signals():
            start, before = reads(), reads()
            for number in numbers:
                signal.raise_signal(number)
            return reads() - before - (before - start)

        numbers = [signal.SIGUSR1, signal.SIGUSR2]
        for number in numbers:
            signal.signal(number, lambda *_: None)
        hybridlog.setup(log_dir=".", stall_seconds=None)
        assert reads_for_signals() > 0  # of /proc, for the libraries
        written = -1
        while written != (written := open("rank0.jsonl").read().count('"event":"signal"')):
            for _ in range(10):
                reads_for_signals()
        print(sum(reads_for_signals() for _ in range(250)), flush=True)
        signal.raise_signal(signal.SIGTERM)
    """
    assert watched(code, status=-signal.SIGTERM).stdout == "0\n"
    last = events(tmp_path, "signal")[-1]
    assert python_lines(tmp_path, main_thread(last)["python"]) == [
        "signal.raise_signal(signal.SIGTERM)"
    ]


@pytest.mark.parametrize("name", OTHER_ENDINGS)
def test_an_ignored_signal_stays_ignored_for_children_too(watched, tmp_path, name):
    code = """
        import subprocess
        signal.signal(getattr(signal, sys.argv[1]), signal.SIG_IGN)
        hybridlog.setup(log_dir=".")
        subprocess.run(f"kill -s {sys.argv[1][3:]} $$ $PPID", shell=True, check=True)
    """
    watched(code, name)
    assert events(tmp_path, "signal") == []


def test_a_later_native_handler_that_passes_a_signal_on_does_not_end_the_process(watched):
    code = """
        hybridlog.setup(log_dir=".")
        stuck.handle_and_pass_on(signal.SIGUSR1)
        signal.raise_signal(signal.SIGUSR1)
        print(stuck.last_effect())
    """
    assert watched(code).stdout == "7\n"


def test_a_handler_that_c_has_saved_and_put_back_still_records(watched, tmp_path):
    code = """
        hybridlog.setup(log_dir=".")
        install = ctypes.CDLL(None).signal
        install.restype, install.argtypes = ctypes.c_void_p, [ctypes.c_int, ctypes.c_void_p]
        install(signal.SIGHUP, install(signal.SIGHUP, 1))
        signal.raise_signal(signal.SIGHUP)
    """
    watched(code, status=-signal.SIGHUP)
    assert signalled(tmp_path)[0]["signal"] == "SIGHUP"


def test_an_abort_signal_that_python_handles_is_no_crash(watched, tmp_path):
    code = """
        hybridlog.setup(log_dir=".")
        signal.signal(signal.SIGABRT, lambda *_: print("handled"))
        signal.raise_signal(signal.SIGABRT)
    """
    assert watched(code).stdout == "handled\n"
    assert events(tmp_path, "signal") == []


LATER_HANDLER = """
def installed():
    action = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).sigaction(signal.SIGSEGV, None, action)
    return action.raw[:8]

hybridlog.setup(log_dir=".", stall_seconds=0.2)
for _ in range(int(sys.argv[2])):
    stuck.handle_faults(int(sys.argv[1]))
    theirs = globals().get("theirs") or installed()
    wait_for(lambda: installed() != theirs)
stuck.crash()
"""


@pytest.mark.parametrize("times", [1, 3])
@pytest.mark.parametrize(
    ("ending", "status", "pattern"),
    [(0, 70, "*.status"), (1, -signal.SIGSEGV, "*.jsonl"), (2, -signal.SIGSEGV, "*.jsonl")],
    ids=["exits", "raises", "chains"],
)
def test_a_crash_handler_that_came_later_runs_and_so_does_ours(
    watched, tmp_path, ending, status, pattern, times
):
    assert watched(LATER_HANDLER, ending, times, status=status).stderr.count("their handler") == 1
    (event,) = events(tmp_path, "signal", pattern)
    assert native_marks(event, main_thread(event)) == ["write_nowhere", "crash"]


def test_a_crash_that_faulthandler_passes_on_has_the_place_of_the_crash(watched, tmp_path):
    code = """
        import faulthandler
        hybridlog.setup(log_dir=".")
        faulthandler.enable()
        stuck.crash()
    """
    assert "Fatal Python error" in watched(code, status=-signal.SIGSEGV).stderr
    event, thread = signalled(tmp_path)
    assert native_marks(event, thread | {"native": thread["native"][:1]}) == ["write_nowhere"]


def test_faulthandler_may_come_and_go_any_number_of_times(watched, tmp_path):
    code = """
        import faulthandler
        for _ in range(20):
            faulthandler.disable()
            faulthandler.enable()
            hybridlog.setup(log_dir=".")
        stuck.crash()
    """
    assert watched(code, status=-signal.SIGSEGV).stderr.count("Fatal Python error") == 1
    assert signalled(tmp_path)[0]["address"] == 0x10


@pytest.mark.parametrize(
    ("log_dir", "variables", "caught"),
    [("'.'", {"HYBRIDLOG_SIGNALS": 0}, []), (None, {}, ["SIGTERM"])],
)
def test_signals_are_left_alone_on_request_and_without_files(watched, log_dir, variables, caught):
    code = f"""
        def caught():
            row = next(row for row in open("/proc/self/status") if row.startswith("SigCgt"))
            mask = int(row.split()[1], 16)
            return {{number.name for number in signal.Signals if mask >> (number - 1) & 1}}

        before = caught()
        hybridlog.setup(log_dir={log_dir}, stall_seconds=0.01)
        seen, end = set(), time.monotonic() + 0.5
        while time.monotonic() < end:
            seen |= caught() - before
        print(sorted(seen))
    """
    crashes = ["SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV"] if caught else []
    assert watched(code, env=variables).stdout == f"{crashes + caught}\n"


READ_TRUNCATED = """
import mmap, multiprocessing

def read_shard(_=None):
    with open("shard", "w+b") as file:
        file.truncate(4096)
        mapped = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
        return mapped[0]

if __name__ == "__main__":
    hybridlog.setup(log_dir=".")
    context = multiprocessing.get_context(sys.argv[1])
"""
PARENTS = {
    "EOFError": """
    ours, theirs = context.Pipe()
    context.Process(target=read_shard, args=(theirs,)).start()
    theirs.close()
    ours.recv()
""",
    "BrokenProcessPool": """
    from concurrent.futures import ProcessPoolExecutor
    ProcessPoolExecutor(1, context).submit(read_shard).result()
""",
    "RuntimeError": """
    from torch.utils.data import DataLoader
    list(DataLoader([0], num_workers=1, collate_fn=read_shard, multiprocessing_context=context))
""",
}


@pytest.mark.parametrize(
    ("method", "error"),
    [
        ("fork", "EOFError"),
        extended("spawn", "BrokenProcessPool"),
        extended("forkserver", "EOFError"),
        pytest.param("fork", "RuntimeError", marks=[pytest.mark.torch, pytest.mark.extended]),
    ],
)
def test_a_workers_bus_error_is_recorded_with_its_stack(watched, tmp_path, method, error):
    watched(READ_TRUNCATED + PARENTS[error], method, status=1)
    event, thread = signalled(tmp_path)
    roles = {start["pid"]: start["role"] for start in events(tmp_path, "start")}
    assert (event["signal"], roles[event["pid"]]) == ("SIGBUS", "worker")
    assert python_lines(tmp_path, thread["python"])[0] == "return mapped[0]"
    assert [each["type"] for each in events(tmp_path, "exception")] == [error]
