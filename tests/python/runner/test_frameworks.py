"""Real frameworks on two ranks, unedited. `./dev frameworks` also runs the slow ones."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import socket
import struct
import subprocess
import sys
import termios
import threading
import time
from pathlib import Path

import pyte
import pytest
from harness import ROOT, environment, run, torchrun

pytestmark = [pytest.mark.torch, pytest.mark.extended]

PROGRAMS = Path(__file__).with_name("programs")
RUN = ("-m", "hybridlog", "run", "--level", "INFO")
QUIET = {
    **dict.fromkeys(("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"), 1),
    "OMP_NUM_THREADS": 1,
    "TERM": "xterm",
    "COLUMNS": 240,
}
slow = pytest.mark.frameworks
FRAMEWORKS = ["hydra", pytest.param("trainer", marks=slow), pytest.param("lightning", marks=slow)]
# A line that each framework logs by itself on rank 0.
OWN_LINES = {"trainer": "Running training", "lightning": "GPU available"}


@contextlib.contextmanager
def job(folder, framework, *, launcher=RUN, **variables):
    """Runs it on a terminal. Gives the launcher's process, and the screen that fills as it runs."""
    for name in (f"with_{framework}.py", "faults.py"):
        shutil.copy(PROGRAMS / name, folder)
    screen, (terminal, their_end) = pyte.Screen(240, 300), pty.openpty()
    fcntl.ioctl(their_end, termios.TIOCSWINSZ, struct.pack("4H", 300, 240, 0, 0))
    process = subprocess.Popen(
        [sys.executable, *torchrun(2), *launcher, f"with_{framework}.py"],
        cwd=folder,
        env=environment(**QUIET, **variables),
        stdin=subprocess.DEVNULL,
        stdout=their_end,
        stderr=their_end,
    )
    os.close(their_end)

    def draw():
        stream = pyte.ByteStream(screen)
        with contextlib.suppress(OSError):
            while True:
                stream.feed(os.read(terminal, 65536))

    drawing = threading.Thread(target=draw, daemon=True)
    drawing.start()
    try:
        yield process, screen
    finally:
        process.terminate()
        process.wait(timeout=120)
        drawing.join(60)
        os.close(terminal)


def to_the_end(folder, framework, status=0, **options):
    with job(folder, framework, **options) as (process, screen):
        ended_with = process.wait(timeout=300)
    rows = [row.rstrip() for row in screen.display if row.strip()]
    assert ended_with == status, "\n".join(rows)
    return rows


def report(folder):
    command = [sys.executable, "-m", "hybridlog", "report", folder / "logs", "--json"]
    return json.loads(run(command, status=None).stdout or "{}")


def fault_at(text):
    (line,) = (
        number
        for number, row in enumerate((PROGRAMS / "faults.py").read_text().splitlines(), 1)
        if text in row
    )
    return "faults.py", line, "at_step"


def place(where):
    return Path(where["file"]).name, where["line"], where["function"]


def check_lines(folder, framework, rows):
    on_each = ["a line of the script's", ": a warning of the script's"]
    on_each += ["a line mid-way"] * (framework != "hydra")
    for rank in (0, 1):
        records = list(
            map(json.loads, (folder / f"logs/rank{rank}.jsonl").read_text().splitlines())
        )
        assert {record["rank"] for record in records} == {rank}
        text = (folder / f"logs/rank{rank}.log").read_text()
        own = [OWN_LINES[framework]] if rank == 0 and framework in OWN_LINES else []
        for words in on_each + own:
            assert sum(words in record["message"].split("\n")[0] for record in records) == 1, words
            assert sum(words in row and row[0] == "[" for row in text.splitlines() if row) == 1
            # Hydra's console is the program's own, and shows both ranks.
            shown = sum(words in row and "warn(" not in row for row in rows)
            assert shown == (2 if framework == "hydra" else 1), "\n".join(rows)
    bars = [row for row in rows if re.search(r"\d/6", row)]
    assert len(bars) == 1 and "6/6" in bars[0] and "script's" not in bars[0], "\n".join(rows)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_its_lines_and_warnings_come_once_and_its_bar_stays_whole(tmp_path, framework):
    check_lines(tmp_path, framework, to_the_end(tmp_path, framework))
    assert report(tmp_path)["first_failure"] is None


@slow
@pytest.mark.parametrize("framework", ["trainer", "lightning"])
@pytest.mark.parametrize("is_imported_first", [True, False])
def test_the_manuals_lines_do_the_same_with_setup(tmp_path, framework, is_imported_first):
    page = (ROOT / "docs/running-a-job.md").read_text()
    lines = re.search(f'```python title="with_{framework}.py"\n(.*?)```', page, re.DOTALL)[1]
    if is_imported_first:
        options = {"launcher": (), "WITH_SETUP": lines}
    else:
        first = 'import hybridlog, runpy, sys\nhybridlog.setup(log_dir="logs")\n'
        (tmp_path / "first.py").write_text(first + "runpy.run_path(sys.argv[1], None, '__main__')")
        options = {"launcher": ["first.py"], "WITH_SETUP": re.sub(".*setup.*", "", lines)}
    check_lines(tmp_path, framework, to_the_end(tmp_path, framework, **options))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_exception_gets_its_rank_and_its_line(tmp_path, framework):
    to_the_end(tmp_path, framework, status=1, FAULT="raise 1")
    check_rank_1_raised(tmp_path)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_stall_gets_its_rank_and_its_line_while_it_lasts(tmp_path, framework):
    with job(tmp_path, framework, FAULT="stall 1", HYBRIDLOG_STALL_SECONDS=1) as (process, _):
        deadline = time.monotonic() + 300
        while True:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(1)
            # Slow imports are stalls too.
            stall = report(tmp_path).get("stall") or {}
            if stall.get("where") and stall["where"]["function"] == "at_step":
                break
    assert (stall["rank"], place(stall["where"])) == (1, fault_at("sleep"))


def check_rank_1_raised(folder):
    failure = report(folder)["first_failure"]
    assert (failure["rank"], failure["kind"]) == (1, "exception")
    assert place(failure["where"]) == fault_at("raise ValueError")


@slow
def test_a_rank_that_lightning_starts_itself_gets_its_line(tmp_path):
    for name in ("with_lightning.py", "faults.py"):
        shutil.copy(PROGRAMS / name, tmp_path)
    variables = {**QUIET, "FAULT": "raise 1", "MASTER_ADDR": "127.0.0.1"}
    command = [sys.executable, *RUN, "with_lightning.py"]
    assert run(command, cwd=tmp_path, env=variables, status=None, timeout=300).returncode != 0
    check_rank_1_raised(tmp_path)


@slow
def test_accelerates_launcher_gives_the_prints_and_the_rank_that_raised(tmp_path):
    for name in ("with_accelerate.py", "faults.py"):
        shutil.copy(PROGRAMS / name, tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Only with --multi_gpu does it start the ranks itself. They then find no GPU, and use gloo.
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    launch += ["--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    variables = {**QUIET, "FAULT": "raise 1", "HF_HOME": tmp_path}
    command = [sys.executable, *launch, *RUN, "with_accelerate.py"]
    run(command, cwd=tmp_path, env=variables, status=1, timeout=300)
    check_rank_1_raised(tmp_path)
    logs = [(tmp_path / f"logs/rank{rank}.log").read_text() for rank in (0, 1)]
    assert [text.count("step 2 is done") for text in logs] == [1, 0]
