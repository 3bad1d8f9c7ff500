"""The arguments of the readers. The build flags load this too, so it imports no reader."""

import argparse
import re
from contextlib import suppress
from typing import Any

from hybridlog._levels import level_argument
from hybridlog._runs.view.conditions import parse_condition
from hybridlog._runs.view.flags import parse_pattern, parse_ranks, parse_steps
from hybridlog._runs.view.times import parse_time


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
    _add_filters(view)
    flag = view.add_argument
    flag("-n", "--tail", type=_count, metavar="N", help="only the last N lines")
    flag("-f", "--follow", action="store_true", help="wait for more, until Ctrl-C")
    flag("--no-collapse", dest="collapse", action="store_false", help="give each rank its own line")
    flag("--json", action="store_true", help="print one JSON object a line")

    about = "say how each rank ended, and which failed first"
    report = commands.add_parser(
        "report",
        help=about,
        description=about,
        epilog="The exit status is 1 if the attempt failed, and 2 if the files cannot be read.",
    )
    flag = report.add_argument
    flag("--attempt", type=int, metavar="N", help="counted from 1; the latest by default")
    flag("--json", action="store_true", help="print one JSON object")
    flag("--html", metavar="FILE", help="also draw the run on a page; with -, print only that")

    about = "write the run as a trace, for Perfetto"
    trace = commands.add_parser("trace", help=about, description=about)
    about = "in Chrome's trace format; gzipped if the name ends in .gz; - for stdout"
    trace.add_argument("-o", "--output", required=True, metavar="FILE", help=about)
    _add_filters(trace)
    trace.set_defaults(tail=None, collapse=False, json=False)

    about = "a log_dir, a .jsonl file, a tar or zip file, or an fsspec URL"
    for command in (view, report, trace):
        command.add_argument("paths", nargs="+", metavar="PATH", help=about)

    about = "wait until a job has ended or has long been stalled, and then report"
    watch = commands.add_parser(
        "watch",
        help=about,
        description=about,
        epilog="The exit status is 0 if the job finished, 1 if it failed or is gone, "
        "and 3 if it has stalled.",
    )
    flag = watch.add_argument
    flag(
        "--stall-seconds",
        type=_seconds,
        default=600,
        metavar="N",
        help="how long all ranks may go without progress; 600 by default",
    )
    flag("--json", action="store_true", help="print one JSON object")
    flag("paths", nargs="+", metavar="PATH", help="a log_dir, which need not exist yet")


def _add_filters(command: argparse.ArgumentParser) -> None:
    flag = command.add_argument
    flag(
        "--rank",
        type=parse_ranks,
        action="extend",
        default=[],
        help="only these ranks, as in 0-2,5",
    )
    flag("--level", type=level_argument, default=0, help="only this level and above")
    flag("--logger", action="append", default=[], help="only this logger and those below it")
    flag(
        "--grep",
        type=parse_pattern,
        metavar="REGEX",
        help="only records whose message, fields or traceback match",
    )
    flag(
        "--where",
        type=parse_condition,
        action="append",
        default=[],
        metavar="CONDITION",
        help="only records with such a field, as in 'loss>=15'; also =, !=, <, <= and >",
    )
    flag(
        "--step",
        type=parse_steps,
        action="extend",
        default=[],
        help="only these steps, as in 40-45",
    )
    flag(
        "--since",
        type=parse_time,
        metavar="TIME",
        help="only from then on: 2026-03-01T09:30:00 or 09:30 in UTC, or 10m before the end",
    )
    flag("--until", type=parse_time, metavar="TIME", help="only up to then, as for --since")
    flag("--attempt", type=int, metavar="N", help="only this attempt, counted from 1")
    flag("--history", action="store_true", help="also the records in rank<N>.history")


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is no number of seconds; write it as in 600")


def _count(text: str) -> int:
    if not re.fullmatch(r"\s*\d{1,18}\s*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no number of lines; write it as in 20")
    return int(text)
