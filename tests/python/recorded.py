"""What the tests of the evidence share: reading it back, and waiting for it inside a program."""

import json
import re

from harness import SOURCES, require_program, run

STUCK = SOURCES / "stuck.cpp"

# For programs. It reads as the watcher writes, and so skips a line that is not whole.
WAITING = """
import glob, json, threading

def recorded(name, pattern="rank0.jsonl"):
    found = []
    for path in glob.glob(pattern):
        with open(path, errors="replace") as file:
            for line in file:
                try:
                    record = json.loads(line)
                except ValueError:
                    continue
                if record.get("hybridlog", {}).get("event") == name:
                    found.append(record)
    return found

def wait_for(condition):
    while not (result := condition()):
        time.sleep(0.02)
    return result
"""


def events(folder, name=None, pattern="rank0.jsonl"):
    """The records of those events, each with the event's keys among its own."""
    lines = (line for path in folder.glob(pattern) for line in path.read_text().splitlines())
    records = [
        record | record.get("hybridlog", {}) for record in map(json.loads, filter(str.strip, lines))
    ]
    return [record for record in records if "event" in record and name in (None, record["event"])]


def main_thread(event):
    (thread,) = (thread for thread in event["threads"] if thread["main"])
    return thread


def python_lines(folder, frames):
    """The text of each of those frames that is in main.py."""
    source = (folder / "main.py").read_text().splitlines()
    return [source[line - 1].strip() for file, line, _ in frames if file.endswith("main.py")]


def native_marks(event, thread):
    """The comment at the end of the line of each of its frames in stuck.cpp, innermost first."""
    source = STUCK.read_text().splitlines()
    marks = []
    for index, address in thread["native"]:
        path = event["libraries"][index]["path"] if index is not None else ""
        if "stuck" in path.rpartition("/")[2]:
            command = [require_program("addr2line"), "-i", "-e", path, hex(address)]
            lines = re.findall(r"stuck\.cpp:(\d+)", run(command).stdout)
            marks += [source[int(line) - 1].partition("  // ")[2] for line in lines]
    return list(filter(None, marks))
