"""Puts what the program writes to sys.stdout and sys.stderr into the rank's files.

The streams stay the objects that they are. Each gets a `write` of its own, in C++, which calls the
class's and gives the core a copy. So does a stream that the program opens in the place of one.
"""

import atexit
import io
import sys

from hybridlog import _native
from hybridlog._neighbours import workers
from hybridlog._runner import frameworks

# The next four name functions, as "module:function", "package:" or ":function".

# These write for their caller, whose place the line gets.
_FORWARDING = (
    *(":write", ":writelines", ":flush", ":print", ":emit"),
    *("codecs:", "pprint:", "traceback:", "warnings:", "_py_warnings:", "hybridlog:"),
    *(f"{package}:" for package in frameworks.PRINTING_PACKAGES),
)
# What these write is in the files as a record or an event, or only moves between bars.
_RECORDED = (
    *("logging:emit", "logging:handle", "tqdm.std:moveto"),
    "hybridlog._bridge.plain_handlers:write",
    "hybridlog._handlers.sink_handler:emit",
    "hybridlog._runner.routing:_show_warning",
)
# These report an uncaught exception, which is an event, wherever sys.stderr leads. What a hook of
# the program's writes to stdout when they call it is a print.
_REPORTING_EXCEPTION = (
    "hybridlog._evidence.exceptions:_on_uncaught",
    "hybridlog._evidence.exceptions:_on_thread_exception",
    "hybridlog._runner.as_python:_report",
    "multiprocessing.process:_bootstrap",
    "torch.distributed.distributed_c10d:_distributed_excepthook",
)
# Those above call these too, but not to show what is recorded.
_NOT_RECORDED = (
    *("logging:filter", "logging:format", "logging:getMessage", "logging:handleError"),
    "hybridlog._neighbours.workers:_run_and_report",
)

# Has an item for each thread that is showing a record or an exception. Only then is more of the
# stack looked at than the caller.
showing: list[None] = []


def follow() -> None:
    kinds = (_FORWARDING, _RECORDED, _REPORTING_EXCEPTION, _NOT_RECORDED)  # as Role in prints.cpp
    roles = {name: role for role, names in enumerate(kinds, 1) for name in names}
    _native.set_print_roles(roles, showing)
    for descriptor, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
        if type(stream) is io.TextIOWrapper and "write" not in vars(stream):
            vars(stream)["write"] = _native.recording_write(stream, descriptor)
    # A rank's last event ends its lines, but a worker has none.
    atexit.register(_native.end_printed_lines)
    workers.hasty_exit_listeners.append(lambda status: _native.end_printed_lines())
