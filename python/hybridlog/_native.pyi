"""The bindings to the core. Private: they change with it."""

import logging
import weakref
from collections.abc import Callable
from io import FileIO
from types import FrameType
from typing import Any

__version__: str
LEVEL_LIMIT: int
LEVEL_SYNTAX: str
RECORD_ATTRIBUTES: frozenset[str]

# The life of the interpreter.

_Levels = list[tuple[str, int]]

def environment() -> tuple[
    _Levels, tuple[int, int, int, bool] | None, list[str], _Levels, bool, bool
]:
    """HYBRIDLOG_LEVEL's levels; the launcher's rank, local rank, world size and whether they are
    certain; a sentence for each bad value; HYBRIDLOG_HISTORY's levels; HYBRIDLOG_BUFFERED; and
    HYBRIDLOG_SAMPLING."""

def parse_levels(text: str, /) -> tuple[_Levels, list[str]]:
    """Also returns the items that are not as `LEVEL_SYNTAX` says."""

def attach() -> None: ...
def monotonic() -> float:
    """The clock of all deadlines here, which no test tool replaces."""

def before_fork() -> None:
    """Stops our threads, which start again when there is work."""

def after_fork_in_parent() -> None: ...
def after_fork_in_child() -> None: ...
def stop_delivery() -> bool:
    """From now on the delivery thread works only when asked. False if it is stuck in a handler."""

def detach() -> None:
    """What Python has not handled, and all that follows, goes to our sinks and stderr."""

def set_exit_alarm(status: int, /) -> None:
    """Ends the process within 2 s, unless `cancel_exit()` is called."""

def exit_hastily(status: int, /) -> None:
    """Writes what is pending, in the time that the alarm leaves."""

def cancel_exit() -> None: ...
def catch_termination(now: bool, /) -> None:
    """Catches SIGTERM even if native code handles it: from the first native record on, or now."""

def catch_signals_again(others_are_fatal: bool, /) -> None: ...
def keep_signal_handlers_in_front() -> None: ...
def show_held_output_at_crash(real_stderr: int, log: int, /) -> None:
    """A fatal signal copies the end of `log`, and of a file at descriptor 2, there. -1 ends it."""

# What the bindings need of the package.

kept: dict[str, Any]
"""The same object at every import."""

standard_handlers: dict[int, weakref.ref[Any]]  # by their sinks

def set_callbacks(
    encode_json: Callable[[object], str],
    keep_waiting: Callable[[logging.Logger | None, logging.Logger | None, bool], bool],
    waits_for_reader: Callable[[logging.Logger | None, logging.Logger | None], bool],
    may_have_moved_on: Callable[[int, int], bool],
    write_plainly: Callable[[logging.LogRecord, list[Any]], None],
    report_write_error: Callable[[logging.Handler, logging.LogRecord, Exception], None],
    follow_patches: Callable[[], None],
    follow_streams: Callable[[], None],
    follow_levels: Callable[[], None],
    /,
) -> None: ...
def tag_python_records() -> None:
    """From now on `add_context` does its work."""

def look_up_logging() -> None:
    """Again, after it has been reloaded."""

def set_plain_make_record(method: object, /) -> None:
    """A logger with this `makeRecord` needs no call of it for a native record."""

def set_frame_hook_switch(swap: Callable[[Any], Any], /) -> None:
    """`swap(hook)` sets this thread's frame evaluation hook, and returns the one before."""

def set_shared_streams(streams: tuple[object, ...], /) -> None:
    """The buffered streams that our handlers share with print()."""

def logger_hook(
    assign: Callable[[logging.Logger, str, object], None],
    mirrored_attributes: dict[str, bool],
    changed_loggers: set[str],
    plain_classes: set[type],
    list_class: type,
    list_owners: dict[int, Any],
    /,
) -> object:
    """A `__setattr__` for Logger, which calls `assign` wherever the core must hear of it."""

def handler_hook(
    handler_class: type, names: frozenset[str], assign: Callable[..., None], /
) -> object:
    """A `__setattr__` for Handler, which calls `assign` wherever the core must hear of it."""

def adopt_list(items: list[Any], /) -> None:
    """Makes `list_class` its class."""

def track(owner: type | dict[Any, Any], names: tuple[str, ...], /) -> None:
    """Has `follow_patches` called when one of the names changes; with none, when anything does."""

def track_layer(attributes: dict[str, Any], /) -> None:
    """Has `follow_streams` called when a layer of a stream gets another `write`."""

def track_sys_stream(name: str, /) -> None:
    """Has `follow_streams` called when `sys` gets another stream. Once for each name."""

def watch_wrappers(owners: list[type | dict[str, Any]], /) -> None:
    """Has `follow_streams` called when a class or a dict's size changes. Replaces the last list."""

def release_layers() -> None: ...
def follow_patches() -> None: ...
def track_stream(descriptor: int, expected: object, /) -> None: ...

# The mirror.

def set_logger(
    name: str,
    parent: str,
    level: int,
    disabled: bool,
    propagate: bool,
    screened: bool,
    has_python_handlers: bool,
    sinks: list[int],
    level_without_history: int | None,
    handler_traits: tuple[bool, int, bool, int | None],
    standard_sinks: list[int],
    /,
) -> None: ...
def native_levels() -> dict[str, int]: ...
def forget_native_level(name: str, if_still: int | None, /) -> None: ...
def set_tree(
    disabled_up_to: int,
    all_screened: bool,
    is_call_handlers_wrapped: bool,
    level_names: dict[int, str],
    /,
) -> None: ...
def set_stderr_mask(has_mask: bool, /) -> None: ...
def set_context(rank: int, fields: dict[str, object], /) -> None: ...
def set_process(name: str, logging_started: float, /) -> None: ...
def set_thread_name(kernel_id_and_ident: tuple[int, int], name: str, /) -> None: ...
def forget_thread_name(kernel_id_and_ident: tuple[int, int], /) -> None: ...
def set_mllog(logger: str, namespace: str, root_prefix: str, clear_line: bool, /) -> None: ...

# Delivery.

def deliver() -> None:
    """Handles the native records logged so far, unless another thread is stuck doing so."""

def before_record(logger: logging.Logger, /) -> None:
    """The same, before a record of this logger is made."""

def add_context(record: logging.LogRecord, /) -> logging.LogRecord: ...
def flush(deadline: float | None, patience: float, handles_own: bool, /) -> bool:
    """`patience` is how long to bear with no progress."""

def flush_for_exit(patience: float, /) -> bool:
    """A handler whose reader pauses is waited for all the same."""

def await_own_records() -> None: ...
def wait_for_sinks(deadline: float | None, patience: float, /) -> bool: ...
def counts() -> tuple[int, int, int]: ...

# Other people's output.

def duplicate_high(descriptor: int, /) -> int: ...
def direct_captured_output(logger: str, /) -> None: ...
def set_captured_fate(shown_by_python: int, passes_stdout: bool, /) -> None:
    """Python's own handlers show that logger's records on the terminal from that level up. With
    `passes_stdout`, what is written to descriptor 1 goes to the terminal and makes no record."""

def start_output_capture(terminals: list[int], /) -> int:
    """Takes duplicates of descriptors 1 and 2, or -1 to leave one alone. Returns errno, or 0."""

def end_output_capture(failing: bool, /) -> None: ...
def pause_output_capture() -> None: ...
def resume_output_capture() -> None: ...
def set_torch_capture(on: bool, /) -> None: ...
def find_torch_level() -> bool: ...

# None if code of the program's lies at or below a stream's buffer.

def plain_file_under(buffer: object, /) -> FileIO | None: ...
def is_plain_stream(stream: object, /) -> bool:
    """Whether it is a text file with no code of the program's in any layer."""

# What Python code prints: see _runner/prints.py. set_print_roles() comes first.

class RecordingWrite:
    def __call__(self, text: str, /) -> int: ...

def set_print_roles(roles: dict[str, int], showing: list[None], /) -> None: ...
def recording_write(stream: object, descriptor: int, /) -> RecordingWrite: ...
def end_printed_lines() -> None: ...

# Stored histories. `read_at(offset, size)` gives the file's bytes, and `memory` is for definitions.

def open_history(
    read_at: Callable[[int, int], bytes], memory: int, /
) -> Callable[[int], tuple[bytes, set[str]]]:
    """A function that gives about so many bytes of JSON lines, none at the end, and the notes."""

def last_of_history(
    read_at: Callable[[int, int], bytes],
    memory: int,
    count: int,
    host: bytes,
    pid: int,
    since_ns: int,
    until_ns: int,
    /,
) -> tuple[bytes, set[str]]:
    """The JSON lines of one process's last records, and the notes."""

# Sinks.

def add_sink() -> int: ...
def configure_sink(
    sink: int,
    level: int,
    native: bool,
    follows: int,
    json: bool,
    pieces: list[tuple[str, str, str]],
    date_format: str,
    utc: bool,
    shows_missing_fields: bool,
    terminal: bool,
    line_prefix: str,
    takes_events: bool,
    shares_stream: bool,
    buffered: bool,
    share: int,
    follows_program: bool,
    layout_version: int,
    /,
) -> None: ...
def configure_standard_sink(
    sink: int,
    level: int,
    pieces: list[tuple[str, str, str]],
    date_format: str,
    utc: bool,
    descriptor: int,
    patience: float,
    batch: int,
    layers: list[tuple[dict[str, Any], int]],
    /,
) -> None:
    """`layers` has the attributes of each layer of the stream, and their number. The caller keeps
    those dicts alive for as long as the sink has them."""

def use_stream(sink: int, descriptor: int, /) -> None: ...
def set_size_cap(sink: int, total: int, is_json: bool, /) -> None: ...
def use_file(
    sink: int, descriptor: int, path: bytes, max_bytes: int, backups: int, first_flags: int, /
) -> None:
    """With a descriptor of -1 the first line opens the file, and adds those flags of `os.open`."""

def use_history(sink: int, path: bytes, capacity: int, is_new_attempt: bool, /) -> tuple[int, bool]:
    """Returns errno or 0, and whether a file that was no history has been renamed to PATH.old."""

def flush_sink(sink: int, /) -> None: ...
def close_sink(sink: int, /) -> None: ...
def destroy_sink(sink: int, /) -> None: ...
def wait_for_reader(sink: int | None, /) -> None:
    """Until the sink, or every sink, has written what it holds. Ctrl-C ends that, and so does
    a pause of a reader in this process, which may be waiting for the caller."""

def is_read_here(descriptor: int, /) -> bool: ...
def is_for(sink: int, share: int, record: logging.LogRecord, /) -> bool:
    """Whether the record is of that share, and the core has not given it to the sink already."""

def handle_record(handler: logging.Handler, record: logging.LogRecord, /) -> bool:
    """Whether nothing is left to do: the record is not for the handler's `_route`, the core has
    given it to the sink already, or this call has."""

def write_record(
    sink: int,
    record: logging.LogRecord,
    keys: tuple[str | None, ...] | None,
    layout_version: int,
    /,
) -> bool:
    """False if only Python can format it, or if the sink no longer has the layout that `keys` are
    for. A version of 0 fits any."""

def write_line(
    sink: int, line: str | bytes, level: int, record: logging.LogRecord | None, /
) -> None: ...
def write_event(level: int, message: str, event: str, exception: str, /) -> None: ...
def to_json(record: logging.LogRecord, /) -> str: ...
def shown_fields(record: logging.LogRecord, /) -> str:
    """As `hybridlog view` puts them at the end of a line."""

# The evidence for `hybridlog report`.

def watch_process(
    status_path: bytes,
    is_worker: bool,
    stall_seconds: float | None,
    memory_limit: int,
    memory_statistics: bytes,
    samples_path: bytes,
    process_id: str,
    /,
) -> None:
    """A worker only reads the rank's status file. An empty `samples_path` means no sampling."""

def stop_watching() -> None: ...
def before_exec() -> None: ...
def after_failed_exec() -> None: ...
def note_group_in_use(group: int, /) -> None: ...
def note_optimizer_step(count: int, /) -> None: ...
def on_collection(phase: str, info: dict[str, int], /) -> None: ...
def optimizer_steps() -> int: ...
def note_exit_status(code: int | None, /) -> None: ...
def write_evidence(
    quota: int, level: int, message: str, event: str, exception: str, thread_name: str, /
) -> None: ...
def show_exception(
    level: int, message: str, event: str, exception: str, thread_name: str, /
) -> None:
    """Puts the event in the status file, in the place of the last."""

def withdraw_exception() -> None: ...
def withhold_exception_texts(withholds: bool, /) -> None:
    """Whether stacks leave out the texts of the exceptions that threads are handling."""

def set_exit_timer(seconds: float | None, /) -> None:
    """In how many seconds faulthandler will end the process, or None if it will not."""

def call_before_excepthook(listener: Callable[[BaseException], None], /) -> None:
    """From now on, for an exception that nothing has caught."""

def set_collectives_callback(look: Callable[[bool], int] | None, counts: bool, /) -> None:
    """The delivery thread calls it with True at a stall and, if `counts`, with False while the
    process is quiet or sampled. It returns how many collectives have been entered."""

def current_frames() -> dict[int, tuple[bytes, FrameType]]:
    """`sys._current_frames()`, with the kernel's name of each thread before its frame."""
