"""examples/migration: a C library with a logging macro of its own."""

import sys

from harness import ROOT, build_library, run

EXAMPLES = ROOT / "examples/migration"


def test_messages_arrive_with_their_level_file_and_line(tmp_path):
    source = EXAMPLES / "solver.c"
    flags = ("-Wall", "-Wextra", "-Werror", "-std=c99", "-pedantic")
    library = build_library(source, tmp_path / "solver.so", *flags, compiler="cc")

    result = run([sys.executable, EXAMPLES / "show_logs.py", library])

    def place(words):
        lines = source.read_text().splitlines()
        return next(f"solver.c:{number}" for number, line in enumerate(lines, 1) if words in line)

    warning = f"solver WARNING {place('did not converge')} did not converge"
    info = f"solver INFO {place('solving in')} solving in 3 steps"
    assert result.stdout.splitlines() == [info, warning, warning]
    assert result.stderr == ""
