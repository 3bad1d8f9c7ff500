"""A program that works with plain `logging` works the same with us. SEEDS=N tries more programs."""

import os
import sys
from pathlib import Path

import pytest
from harness import run

PROGRAMS = Path(__file__).with_name("random_programs.py")
SEEDS = int(os.environ.get("SEEDS", 60))


@pytest.mark.extended
@pytest.mark.parametrize(("peer", "ours"), [("plain", "imported"), ("python", "native")])
def test_random_programs_show_the_same(tmp_path, probe_path, peer, ours):
    def outputs(mode):
        command = [sys.executable, PROGRAMS, mode, probe_path, 1, SEEDS]
        return run(command, cwd=tmp_path, timeout=SEEDS * 3).stdout.split("=== seed ")[1:]

    expected = outputs(peer)
    assert [one.endswith("status 0\n") for one in expected] == [True] * SEEDS
    assert "".join(expected).lower().count("line") > 30 * SEEDS
    for theirs, own in zip(expected, outputs(ours), strict=True):
        assert own.splitlines() == theirs.splitlines(), f"seed {theirs.split()[0]}"
