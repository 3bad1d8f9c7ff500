"""`max_mb`: a rank's files stay within the cap, and the verdict stays what it is without one."""

import json
import random
import re
import signal
import sys

import hybridlog as package
import pytest
from harness import run, run_script
from recorded import WAITING, events
from run_files import hybridlog, report_json

MB = 10**6
IMPORTS = "import logging, multiprocessing, os, random, signal, sys, time\nimport hybridlog\n"

# The seed chooses what happens. Between any two things, the files turn over more than once.
LIFE = """
log_dir, max_mb, seed = sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3])
chance = random.Random(seed)
hybridlog.setup(log_dir=log_dir, max_mb=max_mb, console_ranks=[], stall_seconds=None)
step, norm = 0, 1.5

def train():
    global step
    for _ in range(chance.randrange(130, 200)):
        hybridlog.set_context(step=(step := step + 1))
        logging.info("grad_norm %s %s", norm, "x" * 4000)

def diverge():
    global norm
    norm = float(chance.choice(["nan", "inf"]))

def print_error():
    try:
        raise KeyError("no such shard")
    except KeyError:
        __import__("traceback").print_exc()

def survive_signal():
    signal.signal(signal.SIGUSR1, lambda *_: None)
    os.kill(os.getpid(), signal.SIGUSR1)

def in_worker(work):
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start(), worker.join()

def in_thread():
    thread = threading.Thread(target=lambda: [][1], name="loader")
    thread.start(), thread.join()

happenings = [diverge, print_error, survive_signal, in_thread, lambda: in_worker(lambda: 1 / 0)]
end = seed % 4
if end == 2:
    happenings.remove(survive_signal)  # a kill so soon after would be put down to that
train()
for happen in chance.sample(happenings, 3):
    happen()
    in_worker(lambda: logging.info("a worker that ends well"))
    train()
if end == 1:
    raise ValueError("bad batch")
if end > 1:
    os.kill(os.getpid(), signal.SIGKILL if end == 2 else signal.SIGTERM)
"""


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir() if path.suffix != ".status")


def records_in(folder):
    paths = (folder / f"rank0.{name}" for name in ("kept.jsonl", "jsonl.1", "jsonl"))
    lines = (line for path in paths if path.exists() for line in path.read_bytes().splitlines())
    return [json.loads(line) for line in lines]


def verdict(folder, attempt):
    """Less what differs between any two runs: times, pids and memory."""
    report = report_json(folder, "--attempt", attempt)
    (rank,) = report["ranks"]
    failure = report["first_failure"] or {}
    return (
        report["summary"],
        report["attempts"],
        [
            re.sub(r"(?i)(worker|process) \d+", "pid", one)
            for one in report["caveats"]
            if "memory" not in one
        ],
        [failure.get(key) for key in ("rank", "kind", "cause", "where", "traceback")],
        [rank["end"], rank["last_step"], rank["last_line"]["message"]],
    )


@pytest.mark.extended
@pytest.mark.parametrize("seed", [0, 4])
def test_the_verdict_on_each_attempt_is_the_same_with_a_cap(tmp_path, seed):
    for log_dir, max_mb in (("whole", "null"), ("capped", "1")):
        for attempt in range(4):
            code = IMPORTS + WAITING + LIFE
            run_script(tmp_path, code, log_dir, max_mb, seed + attempt, status=None)
    assert size_of(tmp_path / "capped") <= MB < size_of(tmp_path / "whole") / 10
    verdicts = [verdict(tmp_path / "whole", attempt) for attempt in range(1, 5)]
    assert [verdict(tmp_path / "capped", attempt) for attempt in range(1, 5)] == verdicts
    assert [one[-1][0] for one in verdicts] == ["finished", "exception", "killed", "terminated"]
    assert "grad_norm" in str([one[2] for one in verdicts])


def test_a_stall_and_a_live_workers_start_outlast_the_workers_lines(tmp_path):
    code = """
hybridlog.setup(log_dir=".", max_mb=1, console_ranks=[], stall_seconds=0.1)
def chatter():
    wait_for(lambda: recorded("stall"))
    for _ in range(400):
        logging.info("x" * 4000)
    os.kill(os.getppid(), signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)
worker = multiprocessing.get_context("fork").Process(target=chatter)
worker.start(), worker.join()
"""
    run_script(tmp_path, IMPORTS + WAITING + code, status=-signal.SIGKILL)
    kept = map(json.loads, (tmp_path / "rank0.kept.jsonl").read_text().splitlines())
    found = [record["hybridlog"] for record in kept if "hybridlog" in record]
    assert [keys["role"] for keys in found if keys["event"] == "start"] == ["rank", "worker"]
    assert "stall" in [keys["event"] for keys in found]
    report = report_json(tmp_path)
    assert (report["attempts"], report["first_failure"]["kind"]) == (1, "killed")


def test_workers_share_the_cap_and_the_newest_lines_are_all_there(tmp_path):
    code = """
import logging, multiprocessing
def work(name):
    for number in range(600):
        logging.warning("%s %d %s", name, number, "x" * 1000)
if __name__ == "__main__":
    methods = {"a": "fork", "b": "fork", "c": "spawn"}
    workers = [
        multiprocessing.get_context(method).Process(target=work, args=name)
        for name, method in methods.items()
    ]
    [one.start() for one in workers], [one.join() for one in workers]
    import hybridlog
    hybridlog.setup(console_ranks=[])  # it keeps the command's cap
    work("d")
"""
    run_script(tmp_path, code, launcher=("-m", "hybridlog", "run", "--max-mb", "1"))
    logs = tmp_path / "logs"
    assert size_of(logs) <= MB
    numbers = [
        int(one["message"].split()[1]) for one in records_in(logs) if one["message"][0] == "d"
    ]
    assert numbers[-180:] == list(range(420, 600))
    assert hybridlog("report", logs).headline == "rank 0 finished; no failure"
    assert "older lines of rank 0 have given way" in hybridlog("view", logs, "--tail", 1).err


@pytest.mark.extended
def test_sigkill_at_any_moment_leaves_the_cap_and_every_attempt(tmp_path):
    code = """
import threading
hybridlog.setup(log_dir="logs", max_mb=1, console_ranks=[])
threading.Timer(float(sys.argv[1]), os.kill, (os.getpid(), signal.SIGKILL)).start()
while True:
    logging.info("x" * 20000)
"""
    chance = random.Random(0)
    for attempt in range(1, 7):
        run_script(tmp_path, IMPORTS + code, chance.uniform(0.01, 0.05), status=-signal.SIGKILL)
        assert size_of(tmp_path / "logs") <= MB
        report = report_json(tmp_path / "logs")
        assert (report["attempts"], report["first_failure"]["kind"]) == (attempt, "killed")


FLOOD = """
hybridlog.setup(log_dir="logs", max_mb=int(sys.argv[1]) or None, console_ranks=[])
for _ in range(int(sys.argv[2])):
    logging.info("x" * 4000)
"""


def test_a_kill_between_the_two_renames_doubles_nothing(tmp_path):
    logs = tmp_path / "logs"
    run_script(tmp_path, IMPORTS + FLOOD, 1, 200)
    (logs / "rank0.jsonl.1").write_bytes((logs / "rank0.kept.jsonl").read_bytes())
    assert report_json(logs)["attempts"] == 1
    run_script(tmp_path, IMPORTS + FLOOD, 1, 200)
    assert [one["message"][-7:] for one in records_in(logs)].count("started") == 2


def test_the_files_of_a_run_with_no_cap_give_way_at_once(tmp_path):
    run_script(tmp_path, IMPORTS + FLOOD, 0, 300)
    assert "given way" not in hybridlog("view", tmp_path / "logs", "--tail", 1).err
    run_script(tmp_path, IMPORTS + FLOOD, 1, 0)
    assert size_of(tmp_path / "logs") <= MB
    assert report_json(tmp_path / "logs", "--attempt", 1)["ranks"][0]["end"] == "finished"


def test_a_nan_counts_though_its_finite_value_is_in_the_part_before(tmp_path):
    code = """
hybridlog.setup(log_dir=".", max_mb=1, console_ranks=[])
logging.info("grad_norm 1.5")
while not os.path.exists("rank0.jsonl.1"):
    logging.info("x" * 4000)
logging.info("grad_norm nan", extra={"step": 7})
"""
    run_script(tmp_path, IMPORTS + code)
    (remark,) = report_json(tmp_path)["caveats"]
    assert "in step 7, as grad_norm" in remark


def test_a_huge_line_loses_its_middle_and_stays_a_record(tmp_path):
    code = r"""
hybridlog.setup(log_dir="logs", max_mb=1, console_ranks=[], show_fields=True)
logging.info("first " + 'é"\x01\\' * 400_000 + " last")
logging.info("list", extra={"values": [[1.5, "a,]"]] * 5000, "after": 7})
raise ValueError("first " + "\N{ROCKET}" * 300_000 + " last")
"""
    run_script(tmp_path, IMPORTS + code, status=1)
    logs = tmp_path / "logs"
    assert size_of(logs) <= MB
    text, listed = (one for one in records_in(logs) if one["logger"] == "root")
    assert re.fullmatch(r'first [é"\x01\\]+ \[\.\.\.\] [é"\x01\\]+ last', text["message"])
    assert (listed["values"][-1], listed["after"]) == ([1.5, "a,]"], 7)
    (raised,) = events(logs, "exception")
    assert re.fullmatch("first \N{ROCKET}+ \\[...] \N{ROCKET}+ last", raised["text"])
    assert " [...] " in (logs / "rank0.log").read_text(encoding="utf-8")
    assert hybridlog("report", logs).headline.startswith("rank 0 raised ValueError at main.py:")


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (0, ValueError, "max_mb must be from 1 to 1000000000, not 0"),
        (1.5, TypeError, "max_mb must be a whole number or None, not 1.5"),
        (True, TypeError, "max_mb must be a whole number or None, not True"),
        (5, ValueError, "pass a log_dir too"),
    ],
)
def test_a_bad_cap_is_refused(value, error, words):
    with pytest.raises(error, match=words):
        package.setup(max_mb=value)


def test_the_command_refuses_a_bad_cap(tmp_path):
    command = [sys.executable, "-m", "hybridlog", "run", "--max-mb", "0", "main.py"]
    assert "--max-mb must be from 1" in run(command, cwd=tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == []
