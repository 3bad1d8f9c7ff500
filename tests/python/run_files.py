"""Writes run files by docs/run-files.md, for histories that real jobs cannot give on demand."""

import contextlib
import copy
import io
import json
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

from hybridlog.__main__ import main

BEGAN = datetime(2026, 3, 1, 9, 30, tzinfo=timezone.utc)
TIMEOUT = "[gloo/unbound_buffer.cc:78] Timed out waiting 30000ms for recv operation to complete"
PEER_GONE = "[gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:4711"
LEVELS = {"DEBUG": 10, "INFO": 20, "WARNING": 30, "ERROR": 40, "CRITICAL": 50}
LAUNCHER_PID = 99
TORCH = "/env/lib/python3.11/site-packages/torch"


def frames(*places):
    """`["data.py:31 read_shard", ...]`, innermost first, as `[file, line, function]`."""
    parts = (re.fullmatch(r"(.*):(\d+) (.*)", place).groups() for place in places)
    return [[str(Path("/job", file)), int(line), function] for file, line, function in parts]


def in_collective(name="all_reduce", caller="train.py:9 main"):
    calls = f"{TORCH}/distributed/distributed_c10d.py:3252 {name}"
    return [calls, f"{TORCH}/distributed/c10d_logger.py:83 wrapper", caller]


def traceback(kind, text, places):
    lines = [f'  File "{f}", line {n}, in {name}' for f, n, name in reversed(frames(*places))]
    return "\n".join(["Traceback (most recent call last):", *lines, f"{kind}: {text}"])


def stacks(places, handling=(), native=(), signalled=None):
    """The keys of a main thread's stack. `handling` has a type, a text and places for each error.

    `native` has the paths of its native frames' libraries, and `signalled` names another thread.
    """
    handled = [{"type": k, "text": text, "python": frames(*at)} for k, text, at in handling]
    main = {"id": 1, "name": "MainThread", "main": True, "signalled": signalled is None}
    main |= {"native": [[index, 0x1000] for index in range(len(native))], "handling": handled}
    threads = [main | {"python": frames(*places)}]
    if signalled:
        threads.append({"id": 2, "name": signalled, "main": False, "signalled": True})
    return {"threads": threads, "libraries": [{"path": path, "build_id": "ab"} for path in native]}


class Writer:
    """One process on another machine. Times are seconds after BEGAN."""

    def __init__(self, folder, rank, world_size=4, *, pid=None, host="node0", clock_error=0):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.path = Path(folder) / f"rank{rank}.jsonl"
        self.clock_error = clock_error
        self.step = {}
        self.keys = {
            "host": host,
            "pid": pid or 100 + rank,
            "thread": 1,
            "thread_name": "MainThread",
        }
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
        keys = {"event": event} | keys
        return self.log(seconds, event, logger="hybridlog", hybridlog=keys, **self.step)

    def status(self, step):
        """A writer of this process's status file. Its `start` must have named that."""
        writer = copy.copy(self)
        writer.path, writer.step = self.path.with_suffix(".1.status"), {"step": step}
        return writer

    def progress(self, seconds, idle=0, memory=10**9, limit=10**11, free=10**10):
        figures = {"memory": memory, "memory_limit": limit, "memory_free": free}
        return self.event(seconds, "progress", idle=idle, **figures)

    def stall(self, seconds, places, idle=60, **keys):
        return self.event(seconds, "stall", idle=idle, **stacks(places, **keys))

    def entered(self, seconds, count, last=(), group="0", size=4):
        """`last` has a name and a shape for each of the last collectives."""
        numbered = enumerate(last, count - len(last) + 1)
        calls = [{"number": n, "name": name, "shapes": [shape]} for n, (name, shape) in numbered]
        groups = [{"group": group, "size": size, "entered": count, "last": calls}]
        return self.event(seconds, "collectives", groups=groups)

    def error(self, seconds, event, kind, text, places, during="", **keys):
        """An event with a traceback. `during` is the traceback of the error before it."""
        link = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
        told = (during and during + link) + traceback(kind, text, places)
        keys = {"event": event, "type": kind, "text": text} | keys
        return self.log(seconds, event, "CRITICAL", "hybridlog", exception=told, hybridlog=keys)

    def start(self, seconds=0, **keys):
        usual = {"version": 1, "role": "rank", "in_job": True, "job": None, "restart": 0}
        usual |= {"parent": LAUNCHER_PID, "boot": "another", "pid_namespace": 1}
        return self.event(seconds, "start", **usual | {"start_ticks": self.keys["pid"]} | keys)

    def end(self, seconds, status=0):
        return self.event(seconds, "end", status=status)

    def signal(self, seconds, name="SIGTERM", sender=LAUNCHER_PID, **keys):
        return self.event(seconds, "signal", signal=name, sender=sender, **keys)

    def raises(self, seconds, text, kind="RuntimeError", cause=""):
        traceback = f'{cause}Traceback (most recent call last):\n  File "train.py"\n{kind}: {text}'
        event = {"event": "exception", "type": kind, "text": text}
        self.log(seconds, "uncaught", "CRITICAL", "hybridlog", exception=traceback, hybridlog=event)
        return self.end(seconds + 0.0001, 1)


def started(folder, count=4, seconds=0, first_pid=100, **keys):
    """The ranks of a job that has reached step 41."""
    ranks = [Writer(folder, rank, count, pid=first_pid + rank) for rank in range(count)]
    return [rank.start(seconds, **keys).log(seconds + 1, "forward", step=41) for rank in ranks]


def started_with_evidence(folder, count=4, *, now=None):
    """The same, in version 2. For a job that still runs, `now` is the present in its seconds."""
    shift = _shift(now)
    ranks = [Writer(folder, rank, count, clock_error=shift) for rank in range(count)]
    for number, rank in enumerate(ranks):
        rank.start(version=2, status_file=f"rank{number}.1.status").log(1, "forward", step=41)
    return ranks


class Member(Writer):
    """A rank of gloo that writes version 3. A group is given as its members, evenly spaced."""

    def counts(self, seconds, entered, unfinished=None, calls=(), **keys):
        groups = [
            {"group": str(members), "size": len(members), "backend": "gloo", "last": []}
            | {"members": [[members[0], members[-1], members[1] - members[0]]]}
            | {"entered": count, "completed": count - (members == unfinished)}
            | keys
            for members, count in entered.items()
        ]
        return self.event(seconds, "collectives", groups=groups, calls=calls)

    def waits(self, name, number, members, peer=None, also=None):
        """`also` has the counts of its other groups."""
        members = tuple(members)
        call = {"thread": None, "name": name, "group": str(members), "peer": peer}
        unfinished = members if peer is None else None
        self.stall(61, in_collective(name))
        return self.counts(61.1, {members: number} | (also or {}), unfinished, [call])

    def is_stuck(self, places, entered, native=("/env/lib/libpython3.11.so.1.0",), **keys):
        return self.stall(61, places, native=native).counts(61.1, entered, **keys)


def started_with_members(folder, count=4, *, hosts=1, now=None):
    """The same, in version 3."""
    ranks = [
        Member(folder, rank, count, host=f"node{rank * hosts // count}", clock_error=_shift(now))
        for rank in range(count)
    ]
    for number, rank in enumerate(ranks):
        rank.start(version=3, status_file=f"rank{number}.1.status", main_thread=1)
    return [rank.log(1, "forward", step=41) for rank in ranks]


def _shift(now):
    return 0 if now is None else (datetime.now(timezone.utc) - BEGAN).total_seconds() - now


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


def place(found):
    """Of a `first_failure` or a `stall`, as `data.py:31 read_shard`."""
    where = found["where"]
    return where and f"{Path(where['file']).name}:{where['line']} {where['function']}"
