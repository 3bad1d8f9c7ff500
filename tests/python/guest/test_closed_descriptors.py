"""A descriptor that the program has closed, or never had, is not ours to use."""

import json
import os
import signal
import sys

import pytest
from harness import extended, run
from process_life import program

LOG = """
def log_in_both_languages():
    logging.info("python")
    probe.info(b"native")
    probe.info_on_thread(b"worker")
    hybridlog.flush(5)
"""
LINES = ["python", "native", "worker"]

# The program's own files take every number that was in use, and each holds a line to be read.
TAKE_OVER = """
def close_and_take_over(end):
    numbers = [number for number in map(int, os.listdir("/proc/self/fd")) if 3 <= number < end]
    os.mkdir("own")
    for number in numbers:
        with open(f"own/{number}", "w") as file:
            file.write("mine\\n")
    os.closerange(3, min(end, max(numbers) + 1))
    for number in numbers:
        descriptor = os.open(f"own/{number}", os.O_RDWR)
        if descriptor != number:
            os.dup2(descriptor, number)
            os.close(descriptor)
    return numbers

def untouched(number):
    try:
        is_same = os.path.samestat(os.fstat(number), os.stat(f"own/{number}"))
        return is_same and os.lseek(number, 0, os.SEEK_CUR) == 0
    except OSError:
        return False

hybridlog.setup(log_dir=".", format="%(message)s")
"""


def contents_of_own_files(folder):
    return {path.read_text() for path in (folder / "own").iterdir()}


@pytest.mark.parametrize("ending", ["pass", "capture.close()"])
def test_print_and_console_reach_the_terminal_after_the_usual_closerange(script, tmp_path, ending):
    code = f"""
        capture = hybridlog.capture_output()
        numbers = close_and_take_over(256)
        print("printed", flush=True)
        print("warned", file=sys.stderr)
        log_in_both_languages()
        {ending}
        print("printed at the end")
        assert all(map(untouched, numbers))
    """
    result = script(program(LOG, TAKE_OVER, code), timeout=30)
    assert contents_of_own_files(tmp_path) == {"mine\n"}
    assert result.stdout.splitlines() == ["printed", "printed at the end"]
    assert result.stderr.splitlines() == ["warned", *LINES]
    assert (tmp_path / "rank0.log").read_text().splitlines()[1:-1] == LINES


@pytest.mark.parametrize(
    ("start", "ending"),
    [
        pytest.param("", "hybridlog.setup()", id="files"),
        pytest.param("capture = hybridlog.capture_output()", "pass", id="capture"),
        pytest.param("capture = hybridlog.capture_output()", "capture.close()", id="capture_ends"),
        pytest.param(
            "capture = hybridlog.capture_output()",
            "capture.close(); hybridlog.capture_output().close()",
            id="capture_starts_again",
        ),
    ],
)
def test_programs_files_are_left_alone_after_it_closed_every_descriptor(
    script, tmp_path, start, ending
):
    code = f"""
        import contextlib, gc, json
        {start}
        log_in_both_languages()
        numbers = close_and_take_over(2**31)
        with contextlib.suppress(OSError):  # the way to the terminal may be gone
            print("printed", flush=True)
        log_in_both_languages()
        child = os.fork() or os._exit(not all(map(untouched, numbers)))
        child_status = os.waitpid(child, 0)[1]
        time.sleep(0.2)
        with contextlib.suppress(OSError):
            {ending}
        capture = None
        gc.collect()
        touched = [number for number in numbers if not untouched(number)]
        with open("report.json", "w") as file:
            json.dump([touched, child_status], file)
    """
    result = script(program(LOG, TAKE_OVER, code), status=None, timeout=30)
    assert result.returncode in (0, 120), result.stderr  # 120: Python could not flush stdout
    assert contents_of_own_files(tmp_path) == {"mine\n"}
    assert json.loads((tmp_path / "report.json").read_text()) == [[], 0]
    lines = (tmp_path / "rank0.log").read_text().splitlines()
    assert [line for line in lines if line in LINES] == LINES * 2


@pytest.fixture
def started_without(tmp_path, probe_path, trouble_path):
    """Runs a program whose descriptors of these numbers are closed from its start."""

    def start(numbers, code, **options):
        imports = f"""
            import ctypes, json, logging, os, resource, sys
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            probe, trouble = ctypes.PyDLL({str(probe_path)!r}), ctypes.PyDLL({str(trouble_path)!r})
        """
        (tmp_path / "main.py").write_text(program(imports, LOG, code))
        shell = 'exec "$0" main.py ' + " ".join(f"{number}>&-" for number in numbers)
        return run(["sh", "-c", shell, sys.executable], cwd=tmp_path, timeout=30, **options)

    return start


@pytest.mark.parametrize("capture", ["", "hybridlog.capture_output()"], ids=["files", "capture"])
@pytest.mark.parametrize(
    "closed", [extended((0,)), extended((1,)), extended((2,)), (0, 1, 2)], ids=str
)
def test_our_files_never_take_a_standard_number(started_without, tmp_path, closed, capture):
    code = f"""
        import hybridlog
        taken = []

        def look():
            log_in_both_languages()
            paths = [f"/proc/self/fd/{{number}}" for number in {closed}]
            taken.extend(os.readlink(path) for path in paths if os.path.lexists(path))

        hybridlog.setup(log_dir=".", format="%(message)s")
        {capture}
        look()
        logging.root.addHandler(hybridlog.FileHandler("rotating.log", "a", 10, 1))
        look()
        os.remove("rank0.log")  # so that the core opens it
        look()
        with open("taken.json", "w") as file:
            json.dump(taken, file)
    """
    started_without(closed, code)
    assert set(json.loads((tmp_path / "taken.json").read_text())) <= {os.devnull}
    assert (tmp_path / "rank0.log").read_text().splitlines()[:3] == LINES


# What makes hybridlog write to stderr by itself, and the status with which the program ends.
OWN_MESSAGES = {
    "console": ("hybridlog.setup(); log_in_both_languages()", 0),
    "failed_write": (
        "logging.root.addHandler(hybridlog.FileHandler('/dev/full')); probe.error(b'lost')",
        0,
    ),
    "record_after_python": ("trouble.log_from_static_destructor()", 0),
    "crash": (
        "logging.root.setLevel('INFO'); trouble.log_then_crash(b'abort', 0)",
        -signal.SIGABRT,
    ),
}


@pytest.mark.extended
@pytest.mark.parametrize("cause", OWN_MESSAGES)
@pytest.mark.parametrize("earlier", ["", "import hybridlog"], ids=["before_import", "after_import"])
def test_our_messages_stay_out_of_the_file_that_took_number_2(
    started_without, tmp_path, earlier, cause
):
    action, status = OWN_MESSAGES[cause]
    code = f"""
        {earlier}
        data = os.open("data", os.O_WRONLY | os.O_CREAT)
        os.write(data, b"descriptor %d" % data)
        import hybridlog
        {action}
    """
    started_without([2], code, status=status)
    assert (tmp_path / "data").read_text() == "descriptor 2"
