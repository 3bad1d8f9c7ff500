"""The parts that the first line and the remarks are made of."""

from collections.abc import Sequence

from hybridlog._runs.diagnosis.endings import Ending
from hybridlog._runs.files.records import call_site
from hybridlog._runs.model.memory import grown_from, last_memory
from hybridlog._runs.model.processes import Process
from hybridlog._runs.stacks.errors import Error
from hybridlog._runs.stacks.frames import Frame, describe, user_frame
from hybridlog._runs.text.humanize import duration, shortened, size


def step_words(step: object, word: str = "in") -> str:
    return "" if step is None else f" {word} step {shortened(str(step), 40)}"


def in_step(endings: Sequence[Ending], word: str = "in") -> str:
    steps = {ending.process.step for ending in endings}
    return step_words(steps.pop(), word) if len(steps) == 1 else ""


def at(frame: Frame | None) -> str:
    return f" at {describe(frame)}" if frame else ""


def last_line(ending: Ending) -> str:
    if (line := ending.process.last_line) is None:
        return "it logged no line"
    return f'last line {call_site(line.record)} "{shortened(line.record["message"], 120)}"'


def placed(what: str, circumstances: str) -> str:
    """`raised ValueError in step 3: bad batch`."""
    action, colon, detail = what.partition(": ")
    return f"{action}{circumstances}{colon}{detail}"


def raised(error: Error, step: object = None) -> str:
    """`ValueError in step 3 at data.py:31 read_shard: bad batch`."""
    return placed(error.words, step_words(step) + at(user_frame(error.frames)))


def plural(what: str) -> str:
    verb, space, rest = what.partition(" ")
    plurals = {"was": "were", "is": "are", "has": "have", "waits": "wait"}
    return plurals.get(verb, verb) + space + rest


def memory_of(process: Process) -> str | None:
    """`had grown from 2 GB to 31 GB in 5 min, with a limit of 32 GB`."""
    if (last := last_memory(process)) is None:
        return None
    limit = f", with a limit of {size(last.limit)}" if last.limit else ""
    if (early := grown_from(process)) is None:
        return f"was {size(last.memory or 0)}{limit}"
    growth = f"from {size(early.memory or 0)} to {size(last.memory or 0)}"
    return f"had grown {growth} in {duration(last.time - early.time)}{limit}"
