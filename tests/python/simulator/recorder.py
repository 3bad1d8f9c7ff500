"""What hybridlog writes of a rank, by docs/evidence.md and docs/run-files.md."""

import json
import os
from datetime import timedelta

from . import stacks

LOOK_SECONDS = 0.5
STATUS_SECONDS = 5
PROGRESS_SECONDS = 30  # as in a job that has run for a while

_LEVELS = {"INFO": 20, "WARNING": 30, "ERROR": 40, "CRITICAL": 50}
_MEMORY = {"memory": 2 * 10**9, "memory_limit": 10**11, "memory_free": 6 * 10**10}
_OURSELVES = ("hybridlog", 0, "")
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Recorder:
    def __init__(self, rank):
        self.rank, self.job, self.clock = rank, rank.job, rank.clock
        self.version, self.numbers = rank.cluster.version, rank.cluster.numbers
        self.number = self.numbers[rank.index]
        self.launcher = 1000 * (rank.host + 1)
        self.pid = self.launcher + 10 + rank.index
        self.exit_status = None
        self.lines = []  # each with its time
        self.stall_lines = []  # those of the status file
        self.has_status_file = True
        self.stopped_at = None
        self.steps, self.moves = [(0, None)], [0]  # the times of each new step, and of all progress
        self.other_records = []  # the times of those that are no progress
        self.step_written_at = -PROGRESS_SECONDS
        self.thread_ids = {"MainThread": self.pid}
        self.next_stall, self.timer = self.job.stall_seconds, 0
        self._arm()

        self.status_name = f"rank{self.number}.{self.pid:08x}.status"
        start = {"version": self.version, "role": "rank", "in_job": True, "job": None, "restart": 0}
        start |= {"parent": self.launcher, "ancestors": [[self.launcher, 500], [1, 2]]}
        start |= {"boot": f"boot{rank.host}", "pid_namespace": 4026531836, "start_ticks": 700}
        start["status_file"] = self.status_name
        if self.version > 2:
            start["main_thread"] = self.pid
        self.lines.append(self._event("start", f"process {self.pid} started", "INFO", start))

    # What the program does.

    def set_step(self, step):
        self.steps.append((self.clock.now, step))
        self.note_progress()
        if self.clock.now - self.step_written_at >= PROGRESS_SECONDS:
            self.step_written_at = self.clock.now
            self.rank.later(self._until_look(), self._write_progress)

    def log(self, message, frame, thread="MainThread", level="INFO", logger="train"):
        self.lines.append((self.clock.now, self._record(message, level, logger, frame, thread)))
        # From version 3 on, other threads' records are no progress once the main one has made any.
        if thread == "MainThread" or self.version == 2:
            self.note_progress()
        else:
            self.other_records.append(self.clock.now)
            if self.clock.now - self.moves[-1] >= self.job.stall_seconds:
                wait = self.job.stall_seconds + LOOK_SECONDS
                self.rank.later(wait, self._look_once_quiet, self.clock.now)

    def exception(self, kind, text):
        frames = reversed(self.rank.op.frames)
        lines = [f'  File "{file}", line {line}, in {name}' for file, line, name in frames]
        told = "\n".join(["Traceback (most recent call last):", *lines, f"{kind}: {text}"])
        keys = {"type": kind, "text": text, "delay": 0.01}
        time, record = self._event("exception", f"uncaught {kind}: {text}", "CRITICAL", keys)
        # The event waits for torch's excepthook, so its counts come first.
        self.lines += [self._collectives(), (time, record | {"exception": told})]
        self.note_progress()

    def signal(self, name, sender, thread, **error):
        keys = {"signal": name, "sender": sender, "address": 0 if name == "SIGSEGV" else None}
        keys |= self._stacks(thread or "MainThread") | (error if self.version > 2 else {})
        if self.version > 2 and self.exit_status is not None:
            keys["exit_status"] = self.exit_status
        level = "WARNING" if name == "SIGTERM" else "CRITICAL"
        self.lines.append(self._event("signal", f"received {name}", level, keys))

    def end(self, status):
        message = f"process ended with status {status}"
        self.lines.append(self._event("end", message, "INFO", {"status": status}))
        self.has_status_file = False

    def stop(self):
        self.stopped_at = self.clock.now

    # The watcher.

    def note_progress(self):
        self.moves.append(self.clock.now)
        if self.next_stall > self.job.stall_seconds:
            self.next_stall = self.job.stall_seconds
            self.rank.later(self._until_look(), self._end_stall)
            self._arm()

    def _until_look(self):
        return LOOK_SECONDS - (self.clock.now + self.rank.index * 0.13) % LOOK_SECONDS

    def _arm(self):
        self.timer += 1
        left = self.moves[-1] + self.next_stall - self.clock.now
        self.rank.later(max(left, 0) + LOOK_SECONDS, self._look, self.timer)

    def _look(self, timer):
        if timer != self.timer:
            return
        if self.clock.now - self.moves[-1] >= self.next_stall:
            self.next_stall *= 2
            self._write_stall()
        self._arm()

    def _look_once_quiet(self, since):
        """The stacks are taken again when a thread that logged during a stall stops too."""
        if self.moves[-1] < since == self.other_records[-1]:
            self._write_stall()

    def _write_stall(self):
        keys = self._idle(self.clock.now) | self._stacks(None)
        message = "no new step, record or collective"
        self.stall_lines = [self._event("stall", message, "WARNING", keys)]
        if self.rank.runs_python:
            self.stall_lines.append(self._collectives())
        self.lines += self.stall_lines

    def _idle(self, time):
        moved = max(moved for moved in self.moves if moved <= time)
        logged = max((logged for logged in self.other_records if logged <= time), default=0)
        since = {"idle": moved, "quiet": logged} if logged > moved else {"idle": moved}
        return {
            k: round(time - at, 3) if time - at > LOOK_SECONDS else 0 for k, at in since.items()
        }

    def _end_stall(self):
        self.stall_lines = []
        self._write_progress()

    def _write_progress(self):
        self.lines.append(self._progress(self.clock.now))

    def _progress(self, time):
        _, record = self._event("progress", "progress", "INFO", self._idle(time) | _MEMORY)
        step = next(step for since, step in reversed(self.steps) if since <= time)
        record.pop("step", None)
        return time, record | ({"step": step} if step else {})

    def _last_status(self):
        """It is written at the look after a new step or a stall, and every 5 s."""
        end = self.clock.now if self.stopped_at is None else self.stopped_at
        looks = [since + LOOK_SECONDS / 2 for since, _ in self.steps]
        looks += [time for time, record in self.lines if record["logger"] == "hybridlog"][:-1]
        looks += [time for time, _ in self.stall_lines]
        since = max(look for look in looks if look <= end)
        return self._progress(end - (end - since) % STATUS_SECONDS)

    def _stacks(self, signalled):
        rank, libraries, threads = self.rank, {}, []
        frames = {"MainThread": (rank.op.frames, rank.native)} | rank.threads
        for name, (python, native) in frames.items():
            is_main = name == "MainThread"
            if self.version == 2 and not (python or is_main or name == signalled):
                continue
            if rank.random.random() < self.job.missing_frames:
                native = _cut_short(native, name == signalled)
            indexes = [libraries.setdefault(library, len(libraries)) for library in native]
            thread = {"id": self._thread_id(name), "name": name, "main": is_main}
            thread |= {"signalled": name == signalled, "native": [[i, 4096] for i in indexes]}
            threads.append(thread | {"python": python, "handling": []})
        files = [{"path": stacks.LIBRARIES[name], "build_id": "ab"} for name in libraries]
        return {"threads": threads, "libraries": files}

    def _collectives(self):
        rank, op = self.rank, self.rank.op
        keys = {"groups": []}
        for group in rank.groups:
            described = {"group": group.name, "size": len(group.members)}
            if self.version > 2:
                members = _as_runs(sorted(self.numbers[member] for member in group.members))
                described |= {"members": members, "backend": self.job.backend}
            keys["groups"].append(described | rank.counts(group, self.version))
        if self.version > 2:
            keys["calls"] = []
            if op.group and op.frames != stacks.BACKWARD:
                peer = self.numbers[op.peers[0][1]] if op.name in ("send", "recv") else None
                call = {"thread": None, "name": op.name, "group": op.group.name, "peer": peer}
                keys["calls"].append(call)
        return self._event("collectives", "collectives", "INFO", keys)

    # The files.

    def _thread_id(self, name):
        return self.thread_ids.setdefault(name, self.pid + 100 * len(self.thread_ids))

    def _event(self, event, message, level, keys):
        record = self._record(message, level, "hybridlog", _OURSELVES, "hybridlog")
        record["hybridlog"] = {"event": event} | keys
        return self.clock.now, record

    def _record(self, message, level, logger, frame, thread):
        record = {
            "level": level,
            "levelno": _LEVELS[level],
            "logger": logger,
            "message": message,
            "file": frame[0],
            "line": frame[1],
            "function": frame[2],
            "host": f"node{self.rank.host}",
            "pid": self.pid,
            "thread": self._thread_id(thread),
            "thread_name": thread,
            "rank": self.number,
            "local_rank": self.rank.index % self.job.ranks_per_host,
            "world_size": self.job.size,
        }
        if step := self.steps[-1][1]:
            record["step"] = step
        return record

    def write(self, folder, began):
        self._write(f"{folder}/rank{self.number}.jsonl", self.lines, began)
        if self.has_status_file:
            status = [self._last_status(), *self.stall_lines]
            self._write(f"{folder}/{self.status_name}", status, began)

    def _write(self, path, lines, began):
        skew, texts = self.job.skews[self.rank.host], []
        for time, record in lines:
            shown = (began + timedelta(seconds=time + skew)).isoformat(timespec="microseconds")
            texts.append(f'{{"time":"{shown}",{_encode(record)[1:]}\n')
        with open(path, "wb") as file:
            file.write("".join(texts).encode())
        modified = began.timestamp() + max(time for time, _ in lines)
        os.utime(path, (modified, modified))


def _cut_short(native, is_signalled):
    """A waiting thread's frames end inside the C library. A computing one has none, unless the
    signal has stopped it."""
    if native[0] == "c":
        return native[:1]
    return native if is_signalled else ()


def _as_runs(ranks):
    """`[first, last, step]` for each stretch of equal steps."""
    runs = []
    for rank in ranks:
        if runs and runs[-1][0] == runs[-1][1]:
            runs[-1][1:] = rank, rank - runs[-1][0]
        elif runs and rank - runs[-1][1] == runs[-1][2]:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank, 1])
    return runs
