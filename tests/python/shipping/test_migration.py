"""examples/migration: code with a logger of its own."""

import shutil
import sys

import pytest
from harness import ROOT, build_library, extended, missing, require_program, run

EXAMPLES = ROOT / "examples/migration"


def flags_of(package):
    if package is None:
        return ["-std=c99", "-pedantic"]
    found = run([require_program("pkg-config"), "--cflags", "--libs", package], status=None)
    return found.stdout.split() if found.returncode == 0 else missing(package)


@pytest.mark.parametrize(
    ("name", "package"),
    [
        extended("spdlog_sink.cpp", "spdlog"),
        extended("glog_sink.cpp", "libglog"),
        ("solver.c", None),
    ],
)
def test_messages_arrive_with_their_level_file_and_line(tmp_path, name, package):
    source = EXAMPLES / name
    compiler = None if package else shutil.which("cc")
    flags = ("-Wall", "-Wextra", "-Werror", *flags_of(package))
    library = build_library(source, tmp_path / "solver.so", *flags, compiler=compiler)

    result = run([sys.executable, EXAMPLES / "show_logs.py", library], env={"TMPDIR": tmp_path})

    def place(words):
        lines = source.read_text().splitlines()
        return next(f"{name}:{number}" for number, line in enumerate(lines, 1) if words in line)

    warning = f"solver WARNING {place('did not converge')} did not converge"
    info = f"solver INFO {place('solving in')} solving in 3 steps"
    assert result.stdout.splitlines() == [info, warning, warning]
    assert result.stderr == ""
    assert list(tmp_path.iterdir()) == [library]
