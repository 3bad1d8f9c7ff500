"""A URL is no log_dir, and must not become a local folder named `s3:`."""

import os

import pytest
from harness import run_script


@pytest.mark.parametrize("call", ["setup(log_dir=one)", "TaskLoggers('tuner', one, ['a'])"])
def test_a_url_is_refused_and_a_folder_with_a_colon_is_not(tmp_path, call):
    code = f"""
    import hybridlog, pathlib
    url = "s3://user:hunter2@bucket/x"
    for one in (url, pathlib.Path(url), "simplecache::" + url, "run-09:30/x", "./gs:/x"):
        try: hybridlog.{call}
        except ValueError as error: print(error)
    """
    assert [line.partition(". ")[0] for line in run_script(tmp_path, code).stdout.splitlines()] == [
        f"log_dir must be a local or mounted folder, not a URL ({scheme}://...)"
        for scheme in ("s3", "s3", "simplecache")
    ]
    assert sorted(os.listdir(tmp_path)) == ["gs:", "main.py", "run-09:30"]


def test_the_runner_refuses_it_before_the_program_starts(tmp_path):
    launcher = ("-m", "hybridlog", "run", "--log-dir", "s3://bucket/x")
    result = run_script(tmp_path, "print('started')", launcher=launcher, status=2)
    assert "error: --log-dir must be a local or mounted folder, not a URL" in result.stderr
    assert (result.stdout, os.listdir(tmp_path)) == ("", ["main.py"])
