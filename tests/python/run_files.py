"""Writes run files by docs/run-files.md, for histories that real jobs cannot give on demand."""

import contextlib
import io
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from hybridlog.__main__ import main

BEGAN = datetime(2026, 3, 1, 9, 30, tzinfo=timezone.utc)
TIMEOUT = "[gloo/unbound_buffer.cc:78] Timed out waiting 30000ms for recv operation to complete"
PEER_GONE = "[gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:4711"
LEVELS = {"DEBUG": 10, "INFO": 20, "WARNING": 30, "ERROR": 40, "CRITICAL": 50}
LAUNCHER_PID = 99


class Writer:
    """One process on another machine. Times are seconds after BEGAN."""

    def __init__(self, folder, rank, world_size=4, *, pid=None, host="node0", clock_error=0):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.path = Path(folder) / f"rank{rank}.jsonl"
        self.clock_error = clock_error
        self.keys = {"host": host, "pid": pid or 100 + rank, "thread": 1, "thread_name": "main"}
        self.keys |= {"rank": rank, "local_rank": rank, "world_size": world_size}

    def line(self, seconds, message, level="INFO", logger="train", site="train.py:7", **fields):
        time = BEGAN + timedelta(seconds=seconds + self.clock_error)
        file, line = site.split(":")
        record = {"time": time.isoformat(timespec="microseconds")}
        record |= {"level": level, "levelno": LEVELS[level], "logger": logger, "message": message}
        record |= {"file": f"/job/{file}", "line": int(line), "function": "f"}
        return json.dumps(record | self.keys | fields, separators=(",", ":")) + "\n"

    def log(self, seconds, message, *arguments, **fields):
        with self.path.open("a") as file:
            file.write(self.line(seconds, message, *arguments, **fields))
        return self

    def event(self, seconds, event, **keys):
        return self.log(seconds, event, logger="hybridlog", hybridlog={"event": event} | keys)

    def start(self, seconds=0, **keys):
        usual = {"version": 1, "role": "rank", "in_job": True, "job": None, "restart": 0}
        usual |= {"parent": LAUNCHER_PID, "boot": "another", "pid_namespace": 1}
        return self.event(seconds, "start", **usual | {"start_ticks": self.keys["pid"]} | keys)

    def end(self, seconds, status=0):
        return self.event(seconds, "end", status=status)

    def signal(self, seconds, name="SIGTERM", sender=LAUNCHER_PID):
        return self.event(seconds, "signal", signal=name, sender=sender)

    def raises(self, seconds, text, kind="RuntimeError", cause=""):
        traceback = f'{cause}Traceback (most recent call last):\n  File "train.py"\n{kind}: {text}'
        event = {"event": "exception", "type": kind, "text": text}
        self.log(seconds, "uncaught", "CRITICAL", "hybridlog", exception=traceback, hybridlog=event)
        return self.end(seconds + 0.0001, 1)


def started(folder, count=4, seconds=0, first_pid=100, **keys):
    """The ranks of a job that has reached step 41."""
    ranks = [Writer(folder, rank, count, pid=first_pid + rank) for rank in range(count)]
    return [rank.start(seconds, **keys).log(seconds + 1, "forward", step=41) for rank in ranks]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        """The lines of `view`, less their times."""
        return [line.partition(" ")[2] for line in self.out.splitlines()]

    @property
    def headline(self):
        return self.out.partition("\n")[0]


def hybridlog(*arguments):
    """Runs the console script's function in this process, which is ten times cheaper."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Result(status, out.getvalue(), err.getvalue())


def report_json(*arguments):
    result = hybridlog("report", "--json", *arguments)
    assert result.status in (0, 1), result.err
    report = json.loads(result.out)
    assert result.status == (report["first_failure"] is not None)
    return report


def blamed(report):
    failure = report["first_failure"]
    return failure and (failure["rank"], failure["kind"])


def ends(report):
    return [rank["end"] for rank in report["ranks"]]
