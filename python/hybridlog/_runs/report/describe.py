"""Words for frames, errors and ends, of which every output's sentences are made."""

from collections.abc import Sequence

from hybridlog._error_patterns import reason_in
from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.files.records import call_site
from hybridlog._runs.model.events import Exit, Signal
from hybridlog._runs.model.processes import Process
from hybridlog._runs.stacks.collectives import GPU, Call
from hybridlog._runs.stacks.errors import CTRL_C, Error
from hybridlog._runs.stacks.frames import Frame, user_frame
from hybridlog._runs.text.humanize import counted, duration, named, shortened, size

_LONGEST_NAME, _LONGEST_ERROR = 120, 200


def who(endings: Sequence[Ending], singular: str = "", plural: str = "") -> str:
    """`rank 2` or `ranks 0-1`, then the verb that agrees with it."""
    return named([ending.rank for ending in endings], singular, plural)


def step_words(step: object, word: str = "in") -> str:
    return "" if step is None else f" {word} step {shortened(str(step), 40)}"


def in_step(endings: Sequence[Ending], word: str = "in") -> str:
    """` in step 3`, or ` after 412 optimizer steps` if the program sets none."""
    steps = {ending.process.step for ending in endings}
    counts = {ending.process.optimizer_steps for ending in endings}
    if steps == {None} and len(counts) == 1 and (count := counts.pop()):
        return f" after {counted(count, 'optimizer step')}"
    return step_words(steps.pop(), word) if len(steps) == 1 else ""


def location(frame: Frame) -> str:
    """`data.py:31`, or without a source file `libops.so+0x1139`."""
    name = shortened((frame.file or frame.library or "").rpartition("/")[2], _LONGEST_NAME)
    if frame.file is not None:
        return f"{name}:{frame.line}" if frame.line else name
    return "+".join(filter(None, (name, "" if frame.offset is None else hex(frame.offset)))) or "?"


def frame_words(frame: Frame) -> str:
    """`data.py:31 read_shard`. It is on one line, but not yet escaped."""
    return f"{location(frame)} {shortened(frame.function or '', _LONGEST_NAME)}".rstrip()


def at(frame: Frame | None) -> str:
    return f" at {frame_words(frame)}" if frame else ""


def call_words(call: Call) -> str:
    amount = call.shapes or (call.elements and f"{call.elements} elements")
    return (call.name or "a collective") + (f" of {amount}" if amount else "")


def wait_words(call: Call, *, plural: bool = False) -> str:
    """Completes `rank 2 waits ...`."""
    if call == GPU:
        return "for their GPUs" if plural else "for its GPU"
    return f"in {call_words(call)}"


def last_line(ending: Ending) -> str:
    if (line := ending.process.last_line) is None:
        return "it logged no line"
    return f'last line {call_site(line.record)} "{shortened(line.record["message"], 120)}"'


def error_type(error: Error) -> str:
    return shortened(error.type, 80)


def error_text(error: Error | None) -> str:
    """`: bad batch`."""
    return f": {gist(error.text)}" if error and error.text.strip() else ""


def gist(text: str) -> str:
    """Cuts a long error's text so that its cause stays."""
    start = reason_in(text) if len(text) > _LONGEST_ERROR else 0
    if start < _LONGEST_ERROR // 4 or not text[start:].strip():
        return shortened(text, _LONGEST_ERROR)
    opening = shortened(text[:start].strip().partition("\n")[0], _LONGEST_ERROR // 3).removesuffix(
        "..."
    )
    return f"{opening} ... {shortened(text[start:], _LONGEST_ERROR)}"


def error_words(error: Error, when: str = "") -> str:
    """`ValueError in step 3 at data.py:31 read_shard: bad batch`."""
    return error_type(error) + when + at(user_frame(error.frames)) + error_text(error)


def ended(ending: Ending, *, plural: bool = False) -> str:
    """Completes `rank 2 ...`, with no text of an error."""
    was, is_, has = ("were", "are", "have") if plural else ("was", "is", "has")
    if ending.raised:
        return f"raised {error_type(ending.raised)}"
    if ending.end == "terminated":
        return f"{was} interrupted" if ending.stop == CTRL_C else f"got {ending.stop}"
    if isinstance(ending.event, Signal):
        return f"crashed with {ending.event.name}"
    if isinstance(ending.event, Exit) and ending.event.status:
        by = " on faulthandler's timeout" if ending.event.is_timeout else ""
        return f"exited with status {ending.event.status}{by}"
    return {
        "finished": "finished after SIGTERM" if ending.finished_after_sigterm else "finished",
        "left": "went on outside these files",
        "running": f"{is_} still running",
        "killed": f"{was} killed",
        "unknown": f"{has} no recorded end",
    }[ending.end]


def fatal_message(ending: Ending) -> str:
    """What the HYBRIDLOG_CHECK or HYBRIDLOG_FATAL that ended it said, if one did."""
    event = ending.event
    return event.fatal_message if isinstance(event, Signal) and not ending.raised else ""


def ended_in(ending: Ending, circumstances: str = "") -> str:
    """`raised ValueError in step 3: bad batch`."""
    if message := fatal_message(ending):
        return f"{ended(ending)}{circumstances}: {gist(message)}"
    uncaught = ending.event.uncaught if isinstance(ending.event, Signal) else None
    thrown = f", on an uncaught {error_type(uncaught)}" if uncaught else ""
    return ended(ending) + circumstances + thrown + error_text(ending.raised or uncaught)


def memory_of(process: Process) -> str | None:
    """`had grown from 2 GB to 31 GB in 5 min, with a limit of 32 GB`."""
    if (last := process.series.last_memory()) is None:
        return None
    limit = f", with a limit of {size(last.limit)}" if last.limit else ""
    if (early := process.series.grown_from()) is None:
        return f"was {size(last.memory or 0)}{limit}"
    growth = f"from {size(early.memory or 0)} to {size(last.memory or 0)}"
    return f"had grown {growth} in {duration(last.time - early.time)}{limit}"
