"""The arguments of `view` and `report`. The build flags load this too, so it imports no reader."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from hybridlog._levels import level_argument
from hybridlog._runs.view.conditions import parse_condition
from hybridlog._runs.view.times import parse_time

_Value = TypeVar("_Value")


class _Command(argparse.ArgumentParser):
    """Refuses a wrong flag itself. argparse would leave that to the top level, with its usage."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return options, unknown


def add_commands(parser: argparse.ArgumentParser, others: dict[str, str]) -> None:
    """`others` are only listed, with what they do. They have parsers of their own."""
    commands = parser.add_subparsers(
        dest="command", title="commands", metavar="COMMAND", parser_class=_Command
    )
    for name, about in others.items():
        commands.add_parser(name, help=about)
    about = "print all ranks' records in time order"
    view = commands.add_parser("view", help=about, description=about)
    _add_paths(view)
    view.add_argument(
        "--rank", type=_ranks, action="extend", default=[], help="only these ranks, as in 0-2,5"
    )
    view.add_argument("--level", type=level_argument, default=0, help="only this level and above")
    view.add_argument(
        "--logger", action="append", default=[], help="only this logger and those below it"
    )
    view.add_argument(
        "--grep",
        type=_pattern,
        metavar="REGEX",
        help="only records whose message, fields or traceback match",
    )
    view.add_argument(
        "--where",
        type=_checked(parse_condition),
        action="append",
        default=[],
        metavar="CONDITION",
        help="only records with such a field, as in 'loss>=15'; also =, !=, <, <= and >",
    )
    view.add_argument(
        "--step", type=_steps, action="extend", default=[], help="only these steps, as in 40-45"
    )
    view.add_argument(
        "--since",
        type=_checked(parse_time),
        metavar="TIME",
        help="only from then on: 2026-03-01T09:30:00 or 09:30 in UTC, or 10m before the end",
    )
    view.add_argument(
        "--until", type=_checked(parse_time), metavar="TIME", help="only up to then, as for --since"
    )
    view.add_argument("--attempt", type=int, metavar="N", help="only this attempt, counted from 1")
    view.add_argument("-n", "--tail", type=_count, metavar="N", help="only the last N lines")
    view.add_argument("--history", action="store_true", help="also the records in rank<N>.history")
    view.add_argument("-f", "--follow", action="store_true", help="wait for more, until Ctrl-C")
    view.add_argument("--no-collapse", action="store_true", help="give each rank its own line")
    view.add_argument("--json", action="store_true", help="print one JSON object a line")

    about = "say how each rank ended, and which failed first"
    report = commands.add_parser(
        "report",
        help=about,
        description=about,
        epilog="The exit status is 1 if the attempt failed, and 2 if the files cannot be read.",
    )
    _add_paths(report)
    report.add_argument(
        "--attempt", type=int, metavar="N", help="counted from 1; the latest by default"
    )
    report.add_argument("--json", action="store_true", help="print one JSON object")
    report.add_argument("--html", type=Path, metavar="FILE", help="also draw the run on a page")


def _add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", type=Path, nargs="+", metavar="PATH", help="a log_dir, or a .jsonl file"
    )


def _checked(parse: Callable[[str], _Value]) -> Callable[[str], _Value]:
    """argparse would drop the text of a ValueError."""

    def checked(text: str) -> _Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{text!r} {error}") from None

    return checked


def _count(text: str) -> int:
    if not re.fullmatch(r"\s*\d{1,18}\s*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no number of lines; write it as in 20")
    return int(text)


def _ranks(text: str) -> list[range]:
    return _spans(text, "is no list of ranks; write it as in 0-2,5")


def _steps(text: str) -> list[range]:
    return _spans(text, "is no step or range of steps; write it as in 40, 40-45 or 40,50")


def _spans(text: str, complaint: str) -> list[range]:
    spans = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not span:
            raise argparse.ArgumentTypeError(f"{text!r} {complaint}")
        spans.append(span)
    return spans


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None
