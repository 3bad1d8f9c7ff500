"""What the tests of exit, fork, crash and overload share."""

import collections
import textwrap

import pytest
from harness import extended, extended_except

FORMAT = "%(process)d %(message)s"

# Each sends INFO and above to rank0.log.
SET_UP = {
    "standard": f"logging.basicConfig(filename='rank0.log', level='INFO', format={FORMAT!r})\n",
    "setup": f"hybridlog.setup(log_dir='.', format={FORMAT!r})\n",
    "buffered": f"hybridlog.setup(log_dir='.', format={FORMAT!r}, buffered=True)\n",
}
# The same, but only Python can run the handler.
NEEDS_PYTHON = f"""
class OwnHandler(logging.FileHandler): ...
logging.basicConfig(handlers=[OwnHandler("rank0.log")], level="INFO", format={FORMAT!r})
"""
with_any_handler = pytest.mark.parametrize("handlers", extended_except(SET_UP, "standard", "setup"))
with_our_handlers = pytest.mark.parametrize("handlers", [extended("setup"), "buffered"])

# A native call that keeps the GIL keeps its records from such a handler. Without a GIL, our
# thread would hand them over in the meantime, so there the caller takes the handlers' locks.
HOLD_HANDLERS = "[each.acquire() for each in logging.root.handlers if 't' in sys.abiflags]\n"

# A handler of ours on a pipe that is read, but far more slowly than a thread can log.
SLOW_READER = """
import subprocess
code = "import os, time\\nwhile os.read(0, 4096): time.sleep(0.002)"
reader = subprocess.Popen([sys.executable, "-S", "-c", code], stdin=subprocess.PIPE, text=True)
logging.root.addHandler(hybridlog.StreamHandler(reader.stdin))
"""


def program(*parts):
    return "".join(map(textwrap.dedent, parts))


def read_log(folder, name="rank0.log"):
    """(pid, message) for each line in FORMAT, less setup()'s lines on starts and ends."""
    lines = (line.split(" ", 1) for line in (folder / name).read_text().splitlines())
    return [
        (int(line[0]), line[1])
        for line in lines
        if line[0].isdecimal() and not line[1].startswith(("process ", "worker ", "received "))
    ]


def messages(folder):
    return [message for _, message in read_log(folder)]


def sequences(log):
    """The numbers of the messages `<source> <number>`, by pid and source."""
    found = collections.defaultdict(list)
    for pid, message in log:
        source, number = message.split()
        found[pid, source].append(int(number))
    return found


def is_gapless(numbers):
    return numbers == list(range(len(numbers)))
