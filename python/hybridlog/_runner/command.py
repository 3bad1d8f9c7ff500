"""The command line of `hybridlog run`."""

import argparse
import os
from collections.abc import Sequence

from hybridlog._levels import level_argument

ABOUT = "run a program as `python` would, and record its logs and the evidence for `report`"
_FLAGS = ("--help", "--no-prints")  # which take no value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hybridlog run",
        usage="%(prog)s [OPTIONS] (SCRIPT | -m MODULE) [ARGS...]",
        description=ABOUT,
        epilog="Under a launcher: torchrun --nproc-per-node 8 -m hybridlog run train.py",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--log-dir", default="logs", metavar="DIR", help="for the ranks' files; logs by default")
    add("--level", type=level_argument, help="the root logger's, which is otherwise left alone")
    add("--history", metavar="SPEC", help="levels to keep in rank<N>.history, as in myops=DEBUG")
    add("--max-mb", type=int, metavar="N", help="the most that a rank's .log and .jsonl take")
    add(
        "--console-ranks",
        default="0",
        metavar="RANKS",
        help="which show more than errors: 0 by default; a list, or all",
    )
    add("--no-prints", action="store_true", help="keep what the program prints out of the files")
    return parser


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Ours, and the program's. argparse would look for its own options among the program's too."""
    ours, rest = [], list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-" and not rest[0].startswith("-m"):
        word = rest.pop(0)
        if word == "--":
            break
        has_value = word.startswith("--") and "=" not in word and word not in _FLAGS and rest
        ours.append(f"{word}={rest.pop(0)}" if has_value else word)
    return ours, rest


def main(arguments: Sequence[str]) -> int:
    """Returns only if the program does. Its exceptions and its exit go on to the interpreter."""
    parser = _parser()
    ours, program = _split(arguments)
    options = parser.parse_args(ours)
    if program in ([], ["-m"]):
        parser.error("name a script, or a module after -m")

    from hybridlog._runner import as_python, own_ranks, routing

    try:
        routing.cap_files(options.max_mb)
        routing.begin(
            options.log_dir,
            options.level,
            options.history,
            options.console_ranks,
            records_prints=not options.no_prints,
        )
    except ValueError as error:
        text = str(error).replace("console_ranks", "--console-ranks")
        parser.error(text.replace("max_mb", "--max-mb").replace("log_dir", "--log-dir"))
    except OSError as error:
        parser.exit(2, f"{error.strerror}\n".replace("a log_dir", "a --log-dir"))
    own_ranks.follow([*ours, f"--log-dir={os.path.abspath(options.log_dir)}"])
    as_python.run(program)
    return 0
