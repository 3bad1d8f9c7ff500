"""The conditions of `--where`, such as `loss>=15`."""

import json
import operator
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

_CONDITION = re.compile(r"\s*([^=!<>]*[^=!<>\s])\s*(==|!=|<=|>=|=|<|>)\s*(?![\s=<>])(.*?)\s*", re.S)
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = {"true": True, "false": False, "null": None, "none": None}


class Condition(NamedTuple):
    field: str
    accepts: Callable[[Any], bool]

    def holds_for(self, record: Mapping[str, object]) -> bool:
        return self.field in record and self.accepts(record[self.field])


def number_in(value: object) -> int | float | None:
    """Also of a text, which is how a file holds NaN and the infinities. A bool is no number."""
    if type(value) is int or type(value) is float:
        return value
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        with suppress(ValueError):
            return int(value)  # a float would round a seed or a hash
        return float(value)
    return None


def parse_condition(text: str) -> Condition:
    match = _CONDITION.fullmatch(text)
    if not match or not match[3]:
        raise ArgumentTypeError(
            f"{text!r} is no condition; write a field, one of = != < <= > >=, and a value, "
            "in quotes for the shell: 'loss>=15'"
        )
    field, sign, wanted = match.groups()
    if sign not in _ORDERS:
        equals = _equality(wanted)
        return Condition(field, (lambda value: not equals(value)) if sign == "!=" else equals)
    limit, compare = number_in(wanted), _ORDERS[sign]
    if limit is None:
        raise ArgumentTypeError(f"{text!r} needs a number after {sign}, and {wanted!r} is none")
    if limit != limit:
        raise ArgumentTypeError(f"{text!r} can never hold, as NaN has no order; write {field}=nan")
    return Condition(field, lambda value: (n := number_in(value)) is not None and compare(n, limit))


def _equality(wanted: str) -> Callable[[Any], bool]:
    number = number_in(wanted)
    if number is not None and number != number:
        return lambda value: (n := number_in(value)) != n
    if number is not None:
        return lambda value: number_in(value) == number
    if wanted.lower() in _WORDS:
        constant = _WORDS[wanted.lower()]
        return lambda value: value is constant or value == wanted
    if wanted[0] in '"[{':  # as `view` shows a text with spaces, a list or a mapping
        with suppress(ValueError, RecursionError):
            decoded = json.loads(wanted)
            return lambda value: value in (decoded, wanted)
    elif len(wanted) > 1 and wanted[0] == wanted[-1] == "'":
        return lambda value: value in (wanted[1:-1], wanted)
    return lambda value: bool(value == wanted)
