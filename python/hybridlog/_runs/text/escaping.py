"""Makes text from a run's files safe to show on a terminal or a page."""

import html
import re

# Controls other than tab and newline, line separators, overrides of direction, and surrogates.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")


def escape_controls(text: str) -> str:
    """Spells out, as `\\x1b`, each character that a terminal would obey."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def indented(text: str) -> str:
    """Escaped text whose later lines cannot pass for records of their own."""
    return escape_controls(text.rstrip("\n")).replace("\n", "\n    ")


def as_html(text: str) -> str:
    return html.escape(escape_controls(text))


def one_line(text: str) -> str:
    return escape_controls(text).replace("\n", "\\n").replace("\t", " ")
