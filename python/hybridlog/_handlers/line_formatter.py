"""The formatter of setup()'s console and rank<N>.log. The core can do its work too."""

import logging
import re

from hybridlog import _native
from hybridlog._bridge import context

_PLACEHOLDER = re.compile(r"%%|%\((\w+)\)([-+ #0]*)(\d*)(?:\.\d*)?[hlL]?[a-zA-Z]")


class LineFormatter(logging.Formatter):
    """Shows `-` for a field that a record lacks, as `%(step)d` before the first step."""

    def __init__(self, format: str, shows_fields: bool) -> None:
        super().__init__(format)
        self.shows_fields = shows_fields

    def formatMessage(self, record: logging.LogRecord) -> str:
        try:
            line = super().formatMessage(record)
        except ValueError:
            values = {**context.format_defaults(record), **vars(record)}

            def dash_if_missing(match: re.Match[str]) -> str:
                name, flags, width = match.groups()
                if name is None or name in values:
                    return match[0]
                return ("-".ljust if "-" in flags else "-".rjust)(int(width or 0))

            line = _PLACEHOLDER.sub(dash_if_missing, self._style._fmt) % values
        return line + _native.shown_fields(record) if self.shows_fields else line
