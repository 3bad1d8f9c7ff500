"""Makes a job's files read as if time had passed, or as if they had been copied to another host."""

import json
import os
import time
from datetime import datetime, timedelta


def records(path):
    """A line that is being written is left out."""
    for line in path.read_text(errors="replace").splitlines():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def _edit(logs, change):
    for path in [*logs.glob("*.jsonl"), *logs.glob("*.status")]:
        edited = list(records(path))
        for record in edited:
            change(record, record.get("hybridlog", {}))
        path.write_text("".join(json.dumps(one, separators=(",", ":")) + "\n" for one in edited))


def _move_back(record, by):
    moved = datetime.fromisoformat(record["time"]) - by
    record["time"] = moved.isoformat(timespec="microseconds")


def as_if_elsewhere(logs):
    """Ten minutes later, on a host that has neither the job's processes nor its libraries."""
    age = timedelta(minutes=10)

    def change(record, event):
        _move_back(record, age)
        if "boot" in event:
            event["boot"] = "00000000-0000-4000-8000-000000000001"
        for library in event.get("libraries", ()):
            library["path"] = "/absent" + library["path"]

    _edit(logs, change)
    for path in logs.iterdir():
        os.utime(path, (time.time() - age.total_seconds(),) * 2)


def as_if_hours_after_threads_error(logs):
    times = [
        record["time"]
        for path in logs.glob("*.jsonl")
        for record in records(path)
        if record.get("hybridlog", {}).get("event") == "thread_exception"
    ]

    def change(record, _):
        if record["time"] <= max(times):
            _move_back(record, timedelta(hours=10))

    _edit(logs, change)
