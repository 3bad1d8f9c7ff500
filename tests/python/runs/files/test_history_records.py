"""A history gives back what rank<N>.jsonl would have held. The sample is never edited."""

import json
from pathlib import Path

import pytest
from harness import SOURCES, build_library
from run_files import hybridlog, report_json

VERSION_1 = Path(__file__).parents[2] / "samples/history_v1"

# A handler of the program's own takes all that the history's levels let through.
BOTH_WAYS = """
    hybridlog.setup("CRITICAL", log_dir="logs", history="TRACE")
    same = hybridlog.FileHandler("rank0.jsonl")
    same.setFormatter(hybridlog.JsonFormatter())
    logging.root.addHandler(same)
"""


def viewed(path):
    result = hybridlog("view", path, "--json", "--no-collapse")
    assert result.err == ""
    return result.out.split("\n")[:-1]


@pytest.mark.extended
def test_every_kind_of_argument_and_field_reads_as_in_the_json_lines(script, tmp_path):
    calls = build_library(SOURCES / "arguments.cpp", tmp_path / "arguments.so")
    code = f"""
    calls = ctypes.PyDLL({str(calls)!r})
    hybridlog.set_context(step=3, shape=(2, 3), count="hidden by a field", name_="é")
    for name in "scalars strings ranges_and_objects misfits odd_fields other_ways".split():
        getattr(calls, name)()
    calls.long_text(1 << 21)
    hybridlog.set_context(step=4)
    probe.info_with_fields(b"\\xff\\x1b[2J\\n", 7, ctypes.c_double(float("nan")), b'"')
    probe.info_on_thread(b"on a thread")
    probe.log_at_run_time(b"other", 25, b"{{}}", b"a.c", 3, b"f")
    fields = dict(big=2**70, nested=dict(a=[1.5e-9, None, "é\\n"]), time=object, rank=5)
    logging.debug("%d%% {{}} \\udc80", 5, extra=fields, stack_info=True)
    try:
        1 / 0
    except ZeroDivisionError:
        logging.exception("caught")
    """
    script(BOTH_WAYS + code)
    lines = viewed(tmp_path / "logs/rank0.history")
    assert len(lines) > 30
    assert lines == viewed(tmp_path / "rank0.jsonl")


def test_after_wraps_and_a_restart_each_attempt_has_its_newest_records(script, tmp_path):
    code = """
    hybridlog.setup("ERROR", log_dir="logs", history="DEBUG", history_mb=1)
    probe.count_up(100_000)
    """
    for _ in range(2):
        script(code)
    attempts = {}
    for record in map(json.loads, viewed(tmp_path / "logs/rank0.history")):
        attempts.setdefault(record["pid"], []).append(int(record["message"].split()[1]))
    assert len(attempts) == 2
    for numbers in attempts.values():
        assert len(numbers) > 10_000
        assert numbers == list(range(numbers[0], 100_000))


def test_version_1_is_viewed_whole():
    expected = (VERSION_1 / "expected.txt").read_text(encoding="utf-8")
    assert viewed(VERSION_1 / "rank0.history") == expected.splitlines()


def test_version_1_is_reported_on():
    reports = [report_json(VERSION_1, "--attempt", attempt) for attempt in (1, 2)]
    assert [[line["message"] for line in report["history"]] for report in reports] == [
        ["batch 41", "tile 3 of [2, 3]: loss 0.1250 2.5 true", "retrying"],
        ["batch 42", "tile 3 of [2, 3]: loss 0.1250 2.5 true", "retrying"],
    ]
