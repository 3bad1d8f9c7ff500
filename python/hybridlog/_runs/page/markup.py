"""What all parts of the page share."""

import html
import logging

from hybridlog._runs.text.wording import inert


def escaped(text: str) -> str:
    return html.escape(inert(text))


def level_class(level: int) -> str:
    if level >= logging.ERROR:
        return "error"
    return "warning" if level >= logging.WARNING else "info"
