"""What a release wrote opens in every later one. The samples are never edited."""

import json
import sys
from pathlib import Path

import pytest
from harness import run

VERSION_1 = Path(__file__).parents[2] / "samples/v1"
# On gloo: the prefetch thread of rank 1 raises, the rank stalls, and the job is cancelled.
VERSION_2 = VERSION_1.with_name("v2")
# On gloo: a coroutine of rank 2 hangs, 1 waits for 2 and 0 for 1, and the job is cancelled.
VERSION_3 = VERSION_1.with_name("v3")


def hybridlog_json(*arguments, status=0):
    return run([sys.executable, "-m", "hybridlog", *arguments, "--json"], status=status)


def stored(folder):
    return [json.loads(line) for line in (folder / "rank0.jsonl").read_text().splitlines()]


def test_version_1_is_viewed_whole():
    result = hybridlog_json("view", VERSION_1, "--no-collapse")
    viewed = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(viewed) == 8
    for line, original in zip(viewed, stored(VERSION_1), strict=True):
        assert {key: line[key] for key in original} == original
    assert result.stderr == ""


def test_version_1_is_reported_on():
    failures = [
        json.loads(hybridlog_json("report", VERSION_1, "--attempt", attempt, status=1).stdout)
        for attempt in (1, 2)
    ]
    assert [report["first_failure"]["kind"] for report in failures] == ["exception", "signal"]
    assert [report["ranks"][0]["last_step"] for report in failures] == [41, 41]


@pytest.mark.parametrize(("folder", "lines"), [(VERSION_2, 5), (VERSION_3, 3)], ids=["2", "3"])
def test_a_later_version_is_viewed_whole_but_for_the_evidence(folder, lines):
    result = hybridlog_json("view", folder, "--no-collapse", "--rank", 0)
    viewed = [json.loads(line) for line in result.stdout.splitlines()]
    shown = ("process", "loss", "received")
    originals = [line for line in stored(folder) if line["message"].startswith(shown)]
    assert len(viewed) == lines
    for line, original in zip(viewed, originals, strict=True):
        for key in ("threads", "libraries"):
            original.get("hybridlog", {}).pop(key, None)
        assert {key: line[key] for key in original} == original
    assert result.stderr == ""


def test_version_2_is_reported_on():
    report = json.loads(hybridlog_json("report", VERSION_2, status=1).stdout)
    failure = report["first_failure"]
    assert (failure["rank"], failure["kind"]) == (1, "stalled")
    assert failure["where"] == {"file": "/job/train.py", "line": 9, "function": "read_shard"}
    assert sorted(group["ranks"] for group in report["stacks"]) == [[0], [1]]
    assert [rank["last_step"] for rank in report["ranks"]] == [41, 41]


def test_version_3_is_reported_on():
    result = hybridlog_json("report", VERSION_3, status=1)
    report = json.loads(result.stdout)
    failure = report["first_failure"]
    assert (failure["rank"], failure["kind"]) == (2, "stalled")
    assert failure["where"] == {"file": "/job/train.py", "line": 6, "function": "fetch_reward"}
    assert sorted(report["waits"], key=lambda wait: wait["ranks"]) == [
        {"ranks": [0], "in": "all_reduce", "group": [0, 1], "for": [1]},
        {"ranks": [1], "in": "recv", "group": [0, 1, 2], "for": [2]},
    ]
    assert [rank["last_step"] for rank in report["ranks"]] == [41, 41, 41]
    assert "skipped" not in result.stderr


def shape(value):
    return (
        {key: shape(item) for key, item in value.items()}
        if isinstance(value, dict)
        else type(value)
    )


def test_what_is_written_today_has_the_keys_and_types_of_version_1(script, tmp_path):
    code = """
        hybridlog.setup(log_dir=".")
        hybridlog.set_context(step=41)
        logging.warning("loss", extra={"loss": float("nan"), "shape": (2, 3)})
        if sys.argv[1] == "raise":
            raise RuntimeError("out of memory")
        ctypes.string_at(0)
    """
    for way in ("raise", "crash"):
        script(code, way, env={"RANK": 0, "TORCHELASTIC_RUN_ID": "job"}, status=None)
    python_lines = [line for line in stored(VERSION_1) if line["logger"] != "native"]
    today = [line for line in stored(tmp_path) if line["message"] != "progress"]
    for line in today:
        for key in ("ancestors", "status_file", "main_thread", "address", "threads", "libraries"):
            line.get("hybridlog", {}).pop(key, None)
    assert list(map(shape, today)) == list(map(shape, python_lines))
    assert today[0]["hybridlog"]["version"] == 3
