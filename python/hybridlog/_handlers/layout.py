"""The layout of one of our handlers: a standard formatter's, or that of one of our own."""

import logging
import sys
from typing import NamedTuple

from hybridlog._bridge import layout, methods
from hybridlog._bridge.layout import Piece
from hybridlog._handlers.json import JsonFormatter
from hybridlog._handlers.line_formatter import LineFormatter

_ALL_FIELDS = ("F", "", "")


class Layout(NamedTuple):
    json: bool
    pieces: list[Piece]
    date_format: str
    utc: bool
    shows_missing_fields: bool = False

    def field_names(self) -> tuple[str | None, ...] | None:
        """The attributes that it needs of a record, and None if also all fields. None for JSON."""
        names = {text for conversion, text, _ in self.pieces if conversion not in "LCRF"}
        if "asctime" in names:
            names = names - {"asctime"} | {"created", "msecs"}
        others = [None] if _ALL_FIELDS in self.pieces else []
        return None if self.json else (*map(sys.intern, names), *others)

    def coloured(self) -> "Layout":
        """With the level's name in colour, or the message if there is none."""
        names = [text if conversion != "L" else None for conversion, text, _ in self.pieces]
        for name in ("levelname", "message"):
            if name in names:
                at = names.index(name)
                marked = [("C", "", ""), self.pieces[at], ("R", "", "")]
                return self._replace(pieces=self.pieces[:at] + marked + self.pieces[at + 1 :])
        return self


JSON = Layout(json=True, pieces=[], date_format="", utc=True)
NONE = Layout(json=False, pieces=[], date_format="", utc=False)


def translate(formatter: logging.Formatter) -> Layout | None:
    if isinstance(formatter, JsonFormatter):
        return JSON if methods.has_original(formatter, ("format",)) else None
    if (translated := layout.translate(formatter)) is None:
        return None
    pieces, date_format, is_utc = translated
    if isinstance(formatter, LineFormatter) and formatter.shows_fields:
        pieces.append(_ALL_FIELDS)
    return Layout(False, pieces, date_format, is_utc, isinstance(formatter, LineFormatter))
