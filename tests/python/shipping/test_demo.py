"""examples/demo, as ./dev demo runs it."""

import json
import re
import sys

import pytest
from harness import ROOT, run

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")  # Shared, so that the op is compiled once.
    command = [sys.executable, ROOT / "examples" / "demo" / "run.py", "--out", out]
    return lambda *flags: run([*command, *flags], cwd=out, timeout=400)


def report_of(result):
    return result.stdout.partition("== hybridlog report")[2].splitlines()[1:]


@pytest.mark.extended
def test_both_languages_interleave_through_basic_config(demo):
    lines = demo("--basic").stderr.splitlines()
    for rank in (0, 1):
        own = [line.split()[2:] for line in lines if line.startswith(f"rank {rank} ")]
        # A letter a line: the op forward and backward, a worker's DEBUG line, Python.
        letters = {"swish": "f", "gradient": "b", "thread": "d", "step": "p", "turning": "!"}
        story = "".join(letters[words[2]] for words in own)
        assert story.replace("d", "") == "fbp" * 3 + "!" + "fbp" * 2
        assert story.index("d") > story.index("!")
        assert {words[3] for words in own if words[0] == "DEBUG"} == {"0", "1"}
        assert {words[1].split(":")[0] for words in own} == {"kernels.cpp", "demo_rank.py"}


@pytest.mark.extended
def test_healthy_run_learns_and_ends_with_a_report(demo):
    result = demo()
    log_dir = re.search(r"hybridlog view (.+)", result.stdout)[1]
    view = run([sys.executable, "-m", "hybridlog", "view", "--json", "--rank=1", log_dir]).stdout
    messages = [json.loads(line)["message"] for line in view.splitlines()]
    losses = [float(message.split()[-1]) for message in messages if " loss " in message]
    assert len(losses) == 5
    assert losses[-1] < losses[0]
    assert "swish of Tensor(float32, [128, 512], cpu)" in messages
    assert report_of(result)


def line_of(source, text):
    lines = (ROOT / "examples" / "demo" / source).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return f"{source}:{number}"


def test_report_names_the_line_of_the_kernel_that_crashed(demo):
    headline = report_of(demo("--fail"))[0]
    crash, call = line_of("kernels.cpp", "workspace[i] ="), line_of("demo_rank.py", ".fill_work")
    assert headline.startswith(f"rank 1 crashed with SIGSEGV in step 3 at {crash} fill_workspace")
    assert call in headline
    assert "copying 1024 floats" in headline


@pytest.mark.extended
def test_report_finds_the_hang_while_it_lasts(demo):
    result = demo("--hang")
    report = report_of(result)
    loop = line_of("kernels.cpp", "while (done < tiles)")
    assert report[0].startswith(f"rank 1 stalled in step 3 at {loop} wait_for_tiles")
    assert "rank 0 has waited" in report[0]
    assert "== Cancelling the job" in report

    log_dir = re.search(r"hybridlog view (.+)", result.stdout)[1]
    after = run([sys.executable, "-m", "hybridlog", "report", "--json", log_dir], status=1)
    assert "running" not in [rank["end"] for rank in json.loads(after.stdout)["ranks"]]


@pytest.mark.extended
def test_report_names_the_line_that_makes_the_job_slow(demo):
    verdict, slow, *_ = report_of(demo("--slow"))
    line = line_of("demo_rank.py", "not in the cache")
    assert verdict.endswith("no failure")
    assert slow.startswith(f"Slow: rank 1 holds the job up at {line} load_shard")
