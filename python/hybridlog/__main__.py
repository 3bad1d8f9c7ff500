"""The `hybridlog` command."""

import argparse
import shlex
import sys
from collections.abc import Sequence

from hybridlog._runner import command as run_command


def _parser() -> argparse.ArgumentParser:
    from hybridlog._runs.cli.arguments import add_commands

    parser = argparse.ArgumentParser(
        prog="hybridlog", description="Runs a program, reads its logs, or prints a build's flags."
    )
    flags = parser.add_mutually_exclusive_group()
    flags.add_argument("--version", action="store_true", help="print the installed version")
    flags.add_argument("--cflags", action="store_true", help="print the compiler's flags")
    flags.add_argument("--libs", action="store_true", help="print the linker's flags")
    flags.add_argument("--cmakedir", action="store_true", help="print the CMake package's folder")
    add_commands(parser, {"run": run_command.ABOUT})
    return parser


def _installation_fact(options: argparse.Namespace) -> str | None:
    if options.version:
        from importlib.metadata import version

        return f"hybridlog {version('hybridlog')}"
    if options.cflags or options.libs or options.cmakedir:
        from hybridlog import _paths

        if options.cmakedir:
            return str(_paths.get_cmake_dir())
        return shlex.join(_paths.compile_flags() if options.cflags else _paths.link_flags())
    return None


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments and arguments[0] == "run":
        return run_command.main(arguments[1:])
    parser = _parser()
    options = parser.parse_args(arguments)
    fact = _installation_fact(options)
    if fact is not None:
        print(fact)
        return 0
    if options.command is None:
        parser.error("name a command or a flag")
    from hybridlog._runs.cli.commands import run

    return run(options)


if __name__ == "__main__":
    sys.exit(main())
