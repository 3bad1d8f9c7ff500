"""What all parts of the page share."""

import html
import logging

from hybridlog._runs.text.escaping import escape_controls


def escaped(text: str) -> str:
    return html.escape(escape_controls(text))


def level_class(level: int) -> str:
    if level >= logging.ERROR:
        return "error"
    return "warning" if level >= logging.WARNING else "info"
