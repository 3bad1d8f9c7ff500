"""Takes a chain of exceptions apart, and reads what each says of its origin."""

import re
from functools import lru_cache
from typing import NamedTuple

from hybridlog import _error_patterns as patterns
from hybridlog._error_patterns import Cause, Symptom
from hybridlog._runs.stacks.frames import Frame, traceback_frames, user_frame

CTRL_C = "Ctrl-C"  # it stands where a signal's name would
# Lightning takes SIGTERM over, and calls a collective in its handler.
LIGHTNINGS_HANDLER = "_sigterm_notifier_fn"

_LINK = re.compile(
    r"(\n+(?:During handling of the above exception, another exception occurred"
    r"|The above exception was the direct cause of the following exception):\n+)"
)
_GROUPS_BAR = re.compile(r"^ {1,40}\| ", re.MULTILINE)  # before the members of an exception group
_MOST_CHARACTERS_KEPT = 16_000
_MOST_LINKS_KEPT = 3


class Error(NamedTuple):
    type: str
    text: str
    frames: tuple[Frame, ...]  # innermost first
    symptom: Symptom | None
    cause: Cause | None
    stop: str | None  # what came from outside and raised it: a signal's name, or CTRL_C

    @property
    def signature(self) -> tuple[str, Frame | None]:
        """Equal for the same error on two ranks."""
        return self.type, user_frame(self.frames)


# Most ranks of a job raise the same error, so they share what is made of it.
@lru_cache(maxsize=64)
def error_of(kind: str, text: str, frames: tuple[Frame, ...], more: str = "") -> Error:
    """`more` is what else its traceback says."""
    said = f"{kind}: {text}\n{more}"
    in_handler = any(frame.function == LIGHTNINGS_HANDLER for frame in frames)
    stop = "SIGTERM" if in_handler or patterns.is_about_sigterm(said) else None
    stop = CTRL_C if kind == "KeyboardInterrupt" else stop
    symptom = patterns.symptom_in(said)
    is_torchs = patterns.is_torchs(said) or any(
        "/torch/distributed/" in (f.file or "") for f in frames[:1]
    )
    if not is_torchs or symptom in patterns.ONLY_LOGGED:
        symptom = None
    return Error(kind, text, frames, symptom, patterns.cause_in(said), stop)


@lru_cache(maxsize=64)
def chain_in(traceback: str, kind: str, text: str) -> tuple[Error, ...]:
    """Oldest first. `kind` and `text` are those of the last, which its event states."""
    *earlier, last = _LINK.split(traceback)[::2]
    frames = tuple(traceback_frames(last))
    return (*map(_parse, earlier), error_of(kind, text, frames, without_frames(last)))


def logged_chain(traceback: str) -> tuple[Error, ...]:
    """Of a record's traceback, with no event to state its type."""
    return tuple(map(_parse, _LINK.split(traceback)[::2]))


def without_frames(traceback: str) -> str:
    """The source of a frame may well say `gloo` and `timeout`, and must not be searched."""
    plain = _GROUPS_BAR.sub("", traceback).splitlines()
    lines = [
        line for line in plain if not line.startswith((" ", "Traceback (", "Exception Group T"))
    ]
    return "\n".join(lines).strip()


def cut(text: str) -> str:
    """Keeps both ends of a long text. The line that is cut is indented, as a frame's would be."""
    half = _MOST_CHARACTERS_KEPT // 2
    return f"{text[:half]}\n  ...{text[-half:]}" if len(text) > 2 * half + 6 else text


def cut_traceback(text: str) -> str:
    """Keeps both ends of each of the first errors, and of the last."""
    if len(text) <= _MOST_CHARACTERS_KEPT:
        return text
    parts = _LINK.split(text)
    del parts[2 * _MOST_LINKS_KEPT : -1]
    return "".join(map(cut, parts))


def _parse(traceback: str) -> Error:
    said = without_frames(traceback)
    kind, _, text = said.partition(":")
    return error_of(kind.rpartition(".")[2], text.strip(), tuple(traceback_frames(traceback)), said)
