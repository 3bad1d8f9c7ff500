"""What an event says of an exception: all that Python prints, or what the program has shown."""

import traceback
from collections.abc import Callable
from typing import NamedTuple

_MOST_LINKS = 100
_CAUSED = "The above exception was the direct cause of the following exception:"
_DURING = "During handling of the above exception, another exception occurred:"


class Description(NamedTuple):
    type: str
    text: str
    traceback: str


class _Link(NamedTuple):
    frames: str  # with no source, which may spell a secret out
    type: str
    text: str
    next_link: str  # what leads on to the next one, if there is one


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<unprintable>"


def describe(error: BaseException) -> Description:
    trace = "".join(traceback.format_exception(error)).rstrip("\n")
    return Description(type(error).__name__, _text_of(error), trace)


def _frames_of(error: BaseException) -> str:
    lines = [
        f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}\n'
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return "".join(["Traceback (most recent call last):\n", *lines]) if lines else ""


class Chain:
    """An exception and those before it, as text, so that it keeps no frame alive."""

    def __init__(self, error: BaseException) -> None:
        self._links: list[_Link] = []
        seen: set[int] = set()
        link: BaseException | None = error
        lead = ""
        while link is not None and id(link) not in seen and len(seen) < _MOST_LINKS:
            seen.add(id(link))
            self._links.insert(
                0, _Link(_frames_of(link), type(link).__name__, _text_of(link), lead)
            )
            has_cause = link.__cause__ is not None or link.__suppress_context__
            lead = f"\n\n{_CAUSED if has_cause else _DURING}\n\n"
            link = link.__cause__ if has_cause else link.__context__

    def describe(self, is_shown: Callable[[str], bool]) -> Description:
        """The types and the places, and those texts that the program has shown."""
        from hybridlog._error_patterns import withheld

        trace = text = ""
        for link in self._links:
            is_kept = not link.text or is_shown(link.text)
            text = link.text if is_kept else withheld(f"{link.type}: {link.text}")
            trace += f"{link.frames}{link.type}{text and ': '}{text}{link.next_link}"
        return Description(self._links[-1].type, text, trace)
