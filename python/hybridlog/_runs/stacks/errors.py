"""Takes a chain of exceptions apart, from a traceback or from a thread that is handling it."""

import re
from typing import NamedTuple

from hybridlog._runs.files.records import Record
from hybridlog._runs.stacks.frames import Frame, traceback_frames, user_frame
from hybridlog._runs.stacks.snapshots import Thread
from hybridlog._runs.text.humanize import shortened

_LINK = re.compile(
    r"(\n+(?:During handling of the above exception, another exception occurred"
    r"|The above exception was the direct cause of the following exception):\n+)"
)
_MOST_CHARACTERS_KEPT = 16_000
_MOST_LINKS_KEPT = 3


class Error(NamedTuple):
    type: str
    text: str
    frames: tuple[Frame, ...]  # innermost first
    lines: str  # all that it says, less its frames, whose source may well say `gloo` and `timeout`

    @property
    def signature(self) -> tuple[str, Frame | None]:
        """Equal for the same error on two ranks."""
        return self.type, user_frame(self.frames)

    @property
    def words(self) -> str:
        """`ValueError: bad batch`."""
        kind = shortened(self.type, 80)
        return f"{kind}: {shortened(self.text, 200)}" if self.text.strip() else kind


def traceback_of(record: Record) -> str | None:
    text = record.get("exception")
    return text if isinstance(text, str) else None


def raised_in(record: Record) -> list[Error]:
    """The chain in an `exception`, `caught` or `thread_exception` event, oldest first."""
    event = record["hybridlog"]
    kind, text = str(event.get("type", "an exception")), str(event.get("text") or "")
    *earlier, last = map(_parse, _LINK.split(traceback_of(record) or "")[::2])
    return [*earlier, Error(kind, text, last.frames, f"{kind}: {text}\n{last.lines}")]


def handled_by(thread: Thread) -> list[Error]:
    """Oldest first."""
    return [Error(*one, f"{one.type}: {one.text}") for one in reversed(thread.handling)]


def logged_in(record: Record) -> str:
    """All that an ordinary record says."""
    return f"{cut(record['message'])}\n{_parse(cut(traceback_of(record) or '')).lines}"


def as_traceback(error: Error) -> str:
    lines = ["Traceback (most recent call last):"]
    lines += [f'  File "{f.file}", line {f.line}, in {f.function}' for f in reversed(error.frames)]
    return "\n".join([*lines, f"{error.type}: {error.text}".removesuffix(": ")])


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
    lines = [line for line in traceback.splitlines() if not line.startswith((" ", "Traceback ("))]
    said = "\n".join(lines).strip()
    kind, _, text = said.partition(":")
    return Error(kind.rpartition(".")[2], text.strip(), tuple(traceback_frames(traceback)), said)
