"""How a process ended is recorded though the log's disk is full."""

import json
import signal
import sys

import pytest
from harness import extended, require_program, run
from recorded import events
from run_files import report_json

# A small disk, which only this command sees. What it held is then copied to logs/.
ON_SMALL_DISK = """
mkdir disk && mount -t tmpfs -o size=256k small disk || exit 77
"$@"; status=$?
cp -r disk logs; exit $status
"""

# The program's own lines use up what is left of the log's last block.
FILL = """
import ctypes, logging, os, resource, signal, sys
import hybridlog
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
hybridlog.setup(log_dir="disk")
hybridlog.set_context(step=7)

def save():
    with open("disk/checkpoint", "ab", buffering=0) as file:
        try:
            while True:
                file.write(b"x" * 4096)
        finally:
            for _ in range(30):
                logging.info("saving")

def fill():
    try:
        save()
    except OSError:
        pass

"""


@pytest.fixture
def on_small_disk(tmp_path):
    """Runs a program, and returns the events of the status file by name."""
    unshare = [require_program("unshare"), "--user", "--map-root-user", "--mount"]
    if run([*unshare, "true"], status=None).returncode != 0:
        pytest.skip("this user may not have a mount namespace")

    def start(code, status):
        (tmp_path / "main.py").write_text(FILL + code)
        command = [*unshare, "sh", "-c", ON_SMALL_DISK, "sh", sys.executable, "main.py"]
        result = run(command, cwd=tmp_path, status=None)
        if result.returncode == 77:
            pytest.skip("this user may not mount a tmpfs")
        assert result.returncode == status, result.stderr
        assert "No space left on device. Its lines are dropped" in result.stderr
        (path,) = (tmp_path / "logs").glob("*.status")
        assert path.stat().st_size == 16 << 10
        return {event["event"]: event for event in events(path.parent, pattern=path.name)}

    return start


def test_the_report_has_the_error_of_a_rank_that_filled_the_disk(on_small_disk, tmp_path):
    kept = on_small_disk("save()", 1)
    error = "OSError: [Errno 28] No space left on device"
    lines = [line.strip(" ~^") for line in kept["exception"]["exception"].splitlines()]
    assert [*filter(None, lines)][-2:] == ['file.write(b"x" * 4096)', error]
    assert (kept["exception"]["step"], kept["end"]["status"]) == (7, 1)
    assert error in json.dumps(report_json(tmp_path / "logs")["first_failure"])


def test_a_rank_that_ends_well_on_a_full_disk_is_no_failure(on_small_disk, tmp_path):
    assert on_small_disk("fill()", 0)["end"]["status"] == 0
    assert report_json(tmp_path / "logs")["first_failure"] is None


@pytest.mark.parametrize(
    ("ending", "number"),
    [
        ("signal.raise_signal(signal.SIGTERM)", signal.SIGTERM),
        extended("ctypes.string_at(0)", signal.SIGSEGV),
    ],
)
def test_a_signal_is_kept_with_its_stacks(on_small_disk, ending, number):
    kept = on_small_disk(f"fill()\n{ending}", 128 + number)["signal"]
    assert kept["signal"] == number.name
    assert kept["threads"][0]["python"][-1][1:] == [FILL.count("\n") + 2, "<module>"]


@pytest.mark.extended
def test_an_error_that_the_program_exits_for_is_kept(on_small_disk):
    kept = on_small_disk("try:\n    save()\nexcept OSError:\n    sys.exit(3)", 3)
    assert (kept["caught"]["type"], kept["caught"]["how"]) == ("OSError", "exit")
    assert kept["end"]["status"] == 3


def test_what_is_too_long_for_the_room_is_cut(on_small_disk):
    code = """
import atexit, threading
for _ in range(60):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
atexit.register(signal.raise_signal, signal.SIGTERM)
fill()
raise ValueError("first " + 'é"\\x01名' * 20_000 + " last")
"""
    kept = on_small_disk(code, 128 + signal.SIGTERM)
    assert kept["exception"]["text"].startswith('first é"\x01名')
    assert kept["exception"]["exception"].startswith("Traceback (most recent call last):")
    assert kept["exception"]["exception"].endswith('é"\x01名 last')
    assert (kept["signal"]["signal"], "threads" in kept["signal"]) == ("SIGTERM", False)


def test_the_end_is_kept_when_the_log_has_reached_the_limit_on_a_files_size(troubled, tmp_path):
    code = """
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        hybridlog.setup(log_dir=".")
        for _ in range(100):
            logging.info("on")
        raise KeyError("labels")
    """
    troubled(code, status=1)
    assert events(tmp_path, "exception", "*.status")[0]["text"] == "'labels'"
    assert events(tmp_path, "end", "*.status")[0]["status"] == 1
