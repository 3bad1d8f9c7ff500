"""read_report() and read_records() give what the commands print."""

import json
import re
import typing
from datetime import timedelta

import pytest
from harness import run_script
from hybridlog import read_records, read_report
from run_files import BEGAN, hybridlog, report_json, started, started_with_members


@pytest.fixture
def logs(tmp_path):
    """Two attempts. In the first, rank 1 raises."""
    first = started(tmp_path, 2)
    first[1].log(2, "odd", "WARNING", "data.io", step=42, loss=17.5).raises(3, "bad batch")
    first[0].signal(4)
    for rank in started(tmp_path, 2, seconds=100, first_pid=200, restart=1):
        rank.end(103)
    return tmp_path


def test_the_report_is_the_commands(logs):
    assert read_report(logs)["first_failure"] is None
    report = read_report(str(logs), attempt=1)
    assert report == report_json(logs, "--attempt", 1)
    assert (report["first_failure"]["rank"], report["attempts"]) == (1, 2)


def test_the_type_of_the_report_has_exactly_its_keys(logs, tmp_path_factory):
    hung = tmp_path_factory.mktemp("hung")
    ranks = started_with_members(hung, 2, now=62)
    ranks[0].waits("all_reduce", 5, range(2))
    ranks[1].is_stuck(["data.py:31 read_shard"], {(0, 1): 4})
    failed, stalled = read_report(logs, attempt=1), read_report(hung)
    hints = typing.get_type_hints(typing.get_type_hints(read_report)["return"])
    assert hints.keys() == failed.keys()
    parts = {"first_failure": failed["first_failure"], "stall": stalled["stall"]}
    for key, part in (
        parts | {key: stalled[key][0] for key in ("waits", "stacks", "ranks")}
    ).items():
        assert typing.get_type_hints(typing.get_args(hints[key])[0]).keys() == part.keys()


@pytest.mark.parametrize(
    ("arguments", "flags", "count"),
    [
        ({}, "", 14),
        ({"rank": 0}, "--rank 0", 6),
        ({"rank": [0, "1"], "attempt": 2}, "--rank 0-1 --attempt 2", 6),
        ({"level": "warning"}, "--level WARNING", 2),
        ({"logger": "data"}, "--logger data", 1),
        ({"logger": ["data", "train"], "step": range(42, 10**9)}, "--step 42", 1),
        ({"grep": re.compile("FORW", re.I), "step": "40-41"}, "--grep forw", 4),
        ({"where": "loss>=15"}, "--where loss>=15", 1),
        ({"since": timedelta(seconds=10)}, "--since 10s", 6),
        (
            {"since": "09:30:01", "until": BEGAN + timedelta(seconds=2)},
            "--step 41-42 --attempt 1",
            3,
        ),
    ],
)
def test_the_records_are_those_of_view(logs, arguments, flags, count):
    shown = hybridlog("view", logs, "--json", "--no-collapse", *flags.split()).out.splitlines()
    records = list(read_records(logs, **arguments))
    assert [one | {"ranks": [one["rank"]]} for one in records] == list(map(json.loads, shown))
    assert len(records) == count


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"rank": "two"}, "is no list of ranks"),
        ({"rank": []}, "rank is empty"),
        ({"level": "LOUD"}, "unknown level"),
        ({"grep": "("}, "is no regular expression"),
        ({"where": "loss"}, "is no condition"),
        ({"since": "noon"}, "is no time"),
        ({"attempt": 3}, "there is no attempt 3"),
    ],
)
def test_a_bad_argument_raises_at_the_call(logs, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        read_records(logs, **arguments)


@pytest.mark.parametrize("read", [read_report, read_records])
def test_a_bad_path_raises_at_the_call(tmp_path, read):
    with pytest.raises(FileNotFoundError, match="typo: No such file"):
        read(tmp_path / "typo")
    with pytest.raises(ValueError, match="is empty"):
        read(tmp_path)
    with pytest.raises(ValueError, match="at least one path"):
        read()


def test_they_print_nothing_and_leave_the_process_as_it_was(logs):
    with (logs / "rank0.jsonl").open("a") as file:
        file.write("rubbish\n")
    result = run_script(
        logs,
        """
        import gc, logging, os, sys, threading
        import hybridlog

        assert not [name for name in sys.modules if name.startswith("hybridlog._runs")]

        def state():
            return (gc.isenabled(), gc.get_threshold(), sys.stdout.errors, logging.root.handlers[:],
                    threading.active_count(), os.listdir("/proc/self/fd"))

        before = state()
        hybridlog.read_report(".")
        assert {state() == before for _ in hybridlog.read_records(".")} == {True}
        """,
    )
    assert (result.stdout, result.stderr) == ("", "")
