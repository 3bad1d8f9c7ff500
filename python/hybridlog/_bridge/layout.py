"""Translates a logging.Formatter for the core. What it cannot translate is left to Python."""

from __future__ import annotations

import logging
import re
import time

from hybridlog._bridge import methods

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# A conversion, a literal or an attribute's name, and a spec: see Piece in the core's settings.h.
Piece = tuple[str, str, str]

_DATE_FORMAT_LIMIT = 60
_PERCENT = r"%%|%\((\w+)\)([-+ 0]*)(\d*)(\.\d*)?([sdixfeg])|[^%]+|%"
_BRACE_SPEC = r"((?:.?[<>^])?)([-+ ]?)(0?)(\d*(?:\.\d+)?)([sdxfeg]?)"


class _Untranslatable(Exception):
    pass


def _percent_pieces(text: str) -> Iterator[Piece]:
    for match in re.finditer(_PERCENT, text, re.ASCII):
        name, flags, width, precision, conversion = match.groups("")
        if match[0] == "%":
            raise _Untranslatable
        if not name:
            yield "L", match[0].replace("%%", "%"), ""
            continue
        is_number = conversion != "s"
        sign = next((mark for mark in "+ " if mark in flags), "") if is_number else ""
        zero = "0" if is_number and "0" in flags and "-" not in flags else ""
        align = "" if zero or not width else "<" if "-" in flags else ">"
        precision = ".0" if precision == "." else precision
        yield conversion.replace("d", "i"), name, align + sign + zero + width + precision


def _brace_pieces(text: str) -> Iterator[Piece]:
    import string  # `logging` has, for this style

    for literal, name, spec, converter in string.Formatter().parse(text):
        if literal:
            yield "L", literal, ""
        if name is None:
            continue
        match = re.fullmatch(_BRACE_SPEC, spec or "", re.ASCII)
        if not name.isidentifier() or match is None or "{" in match[0]:
            raise _Untranslatable
        align, sign, zero, size, kind = match.groups()
        if (align and zero) or (converter and (converter != "s" or kind not in ("", "s"))):
            raise _Untranslatable
        yield converter or {"": "n", "s": "S"}.get(kind, kind), name, align + sign + zero + size


def _template_pieces(text: str) -> Iterator[Piece]:
    import string

    end = 0
    for match in string.Template.pattern.finditer(text):
        yield "L", text[end : match.start()], ""
        end = match.end()
        if match["invalid"] is not None:
            raise _Untranslatable
        name = match["named"] or match["braced"]
        yield ("s", name, "") if name else ("L", "$", "")
    yield "L", text[end:], ""


_STYLES = {
    "PercentStyle": _percent_pieces,
    "StrFormatStyle": _brace_pieces,
    "StringTemplateStyle": _template_pieces,
}


def translate(formatter: logging.Formatter) -> tuple[list[Piece], str, bool] | None:
    """Its pieces, its format of dates, and whether those are in UTC."""
    style: Any = getattr(formatter, "_style", None)
    if not (
        methods.has_original(formatter, methods.OF_FORMATTERS)
        and methods.has_original(style, methods.OF_STYLES)
    ):
        return None
    date_format = getattr(formatter, "datefmt", None) or ""
    has_usual_time = (
        formatter.converter in (time.localtime, time.gmtime)
        and formatter.default_time_format == "%Y-%m-%d %H:%M:%S"
        and formatter.default_msec_format == "%s,%03d"
        and isinstance(date_format, str)
        and len(date_format) <= _DATE_FORMAT_LIMIT
        and date_format.isascii()
        and date_format.isprintable()
        and not re.search(r"%[-_^#]*\d", date_format)  # a width can make it any length
    )
    if type(style).__name__ not in _STYLES or not has_usual_time:
        return None
    try:
        str.encode(style._fmt)  # what becomes of a lone surrogate is for the stream to say
        pieces = list(_STYLES[type(style).__name__](style._fmt))
    except (_Untranslatable, ValueError, TypeError):
        return None
    return pieces, date_format, formatter.converter is time.gmtime
