"""Where `hybridlog trace -o` and `hybridlog report --html` write."""

import os

import pytest
from harness import ROOT, run

FAILED_RUN = ROOT / "tests/python/samples/v2"
COMMANDS = pytest.mark.parametrize(
    ("command", "status"), [("hybridlog trace $RUN -o", 0), ("hybridlog report $RUN --html", 1)]
)


def shell(folder, script, status):
    return run(["bash", "-c", script], cwd=folder, env={"RUN": FAILED_RUN}, status=status)


@COMMANDS
def test_stdout_gets_what_a_file_would_and_nothing_else(tmp_path, command, status):
    printed = shell(tmp_path, f"{command} -", status).stdout
    assert os.listdir(tmp_path) == []
    shell(tmp_path, f"{command} ./-; echo earlier > out; {command} /dev/stdout >> out", status)
    assert (tmp_path / "-").read_text() == printed != ""
    assert (tmp_path / "out").read_text() == "earlier\n" + printed


@COMMANDS
def test_a_reader_that_has_left_is_no_error_but_a_full_disk_is(tmp_path, command, status):
    assert shell(tmp_path, f"exec > >(true); wait $!; {command} -", status).stderr == ""
    errors = shell(tmp_path, f"{command} - > /dev/full; {command} - >&-", 2).stderr
    assert errors.splitlines() == [
        f"hybridlog: cannot write to stdout: {cause}"
        for cause in ("No space left on device", "it is closed")
    ]


def test_the_page_and_json_cannot_share_stdout(tmp_path):
    result = shell(tmp_path, "hybridlog report $RUN --json --html -", 2)
    assert result.stdout == "" and "would both write to stdout" in result.stderr


def test_a_writable_file_needs_no_writable_folder(tmp_path):
    (tmp_path / "run.json").touch()
    tmp_path.chmod(0o500)
    as_any_user = "setpriv --bounding-set -dac_override" if os.geteuid() == 0 else ""
    shell(tmp_path, f"{as_any_user} hybridlog trace $RUN -o run.json", 0)
    assert "traceEvents" in (tmp_path / "run.json").read_text()
