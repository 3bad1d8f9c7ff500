"""How `view` and `report` bring a history together with the other files of a run."""

import json

import pytest
from history_files import History, field, integer, record, saying, site, source, text
from run_files import Writer, hybridlog, report_json, started

THERE_IS_ONE = "hybridlog: this run also has a history, which `hybridlog view --history` shows\n"


@pytest.fixture
def job(tmp_path):
    for rank in range(2):
        Writer(tmp_path, rank, 2).log(1, "before").log(4, "after")
        saying((2, "alike"), (3, f"own {rank}"), pid=100 + rank).save(tmp_path, rank)
    return tmp_path


def test_view_merges_and_collapses_a_history_with_the_other_records(job):
    result = hybridlog("view", job, "--history")
    assert result.lines == [
        "[0-1] INFO train train.py:7 before",
        "[0-1] DEBUG ops op.cpp:8 alike",
        "[0] DEBUG ops op.cpp:8 own 0",
        "[1] DEBUG ops op.cpp:8 own 1",
        "[0-1] INFO train train.py:7 after",
    ]
    assert result.err == ""


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (("--rank", 1), ["before", "alike", "own 1", "after"]),
        (("--level", "INFO"), ["before", "after"]),
        (("--logger", "ops"), ["alike", "own 0", "own 1"]),
        (("--grep", "^a", "--no-collapse"), ["alike", "alike", "after", "after"]),
    ],
)
def test_views_flags_apply_to_a_history(job, flags, expected):
    out = hybridlog("view", job, "--history", "--json", *flags).out
    assert [json.loads(line)["message"] for line in out.splitlines()] == expected


def test_view_says_once_that_there_is_a_history(job):
    for path in (job, job / "rank1.jsonl"):
        result = hybridlog("view", path)
        assert (len(result.lines), result.err) == (2, THERE_IS_ONE)


def test_a_ranks_file_brings_its_own_history(job):
    lines = hybridlog("view", job / "rank1.jsonl", "--history").lines
    assert [line.split(maxsplit=4)[4] for line in lines] == ["before", "alike", "own 1", "after"]


def test_a_history_with_no_record_is_mentioned_only_when_asked_for(tmp_path):
    Writer(tmp_path, 0, 1).log(1, "only")
    path = History().save(tmp_path)
    assert hybridlog("view", tmp_path).err == ""
    assert "there is no history with records" in hybridlog("view", tmp_path, "--history").err
    assert hybridlog("view", path) == (2, "", f"hybridlog: {path} holds no record\n")


def test_a_folder_of_histories_only(tmp_path):
    saying((1, "alone")).save(tmp_path)
    assert hybridlog("view", tmp_path, "--history").lines == ["[0] DEBUG ops op.cpp:8 alone"]
    for command in ("view", "report"):
        result = hybridlog(command, tmp_path)
        assert result.status == 2
        assert "only what `hybridlog view --history` reads" in result.err


def test_a_copy_of_a_history_is_read_once(tmp_path):
    saying((1, "first")).save(tmp_path)
    (tmp_path / "later").mkdir()
    saying((1, "first"), (2, "second")).save(tmp_path / "later")
    result = hybridlog("view", tmp_path, "--history")
    assert [line.split()[-1] for line in result.lines] == ["first", "second"]
    assert "skipped, as a copy of" in result.err


def test_what_cannot_read_a_history_says_so(job):
    for arguments in ((job, "--history"), (job / "rank0.history",)):
        result = hybridlog("view", "--follow", *arguments)
        assert result.status == 2
        assert "--follow cannot read a history" in result.err
    assert "is a history" in hybridlog("report", job / "rank0.history").err


def history_of(report):
    return [line["message"] for line in report["history"]]


def test_report_shows_the_last_lines_of_the_failing_ranks_own_process(tmp_path):
    ranks = started(tmp_path, 2)
    ranks[1].raises(30, "bad batch")
    ranks[0].signal(31)
    (tmp_path / "rank0.history").write_text("never opened")
    history = History().add(site("tile {}"), source(101, context=field("step", integer(41))))
    history.add(*(record(n, integer(n)) for n in range(25)))
    history.add(site(), source(555), record(26, text("a worker's")), writer=2).save(tmp_path, 1)
    report = report_json(tmp_path)
    assert history_of(report) == [f"tile {n}" for n in range(15, 25)]
    assert report["history"][0]["step"] == 41
    result = hybridlog("report", tmp_path)
    assert result.out.splitlines()[-11:-9] == [
        "The last lines in the history of rank 1:",
        "    2026-03-01T09:30:15.000Z DEBUG ops op.cpp:8 tile 15  step=41",
    ]
    assert result.err == ""


def test_report_keeps_to_its_attempt_even_if_the_pid_recurs(tmp_path):
    for attempt in range(3):
        (rank,) = started(tmp_path, 1, seconds=100 * attempt, start_ticks=attempt)
        rank.raises(100 * attempt + 5, "bad batch")
    saying((2, "first"), (102, "second")).save(tmp_path)
    shown = [history_of(report_json(tmp_path, "--attempt", number)) for number in (1, 2, 3)]
    assert shown == [["first"], ["second"], []]


def test_report_shows_what_a_killed_rank_logged_after_its_last_other_line(tmp_path):
    ranks = started(tmp_path, 2)
    ranks[0].signal(50)
    saying((40, "allocating"), pid=101).save(tmp_path, 1)
    assert history_of(report_json(tmp_path)) == ["allocating"]


def test_report_shows_no_history_if_nothing_failed(tmp_path):
    started(tmp_path, 1)[0].end(5)
    saying((2, "fine")).save(tmp_path)
    assert report_json(tmp_path)["history"] == []


def test_a_damaged_history_changes_no_verdict(tmp_path):
    started(tmp_path, 1)[0].raises(5, "bad batch")
    without = hybridlog("report", tmp_path)
    path = tmp_path / "rank0.history"
    path.write_text("something else")
    note = f"hybridlog: {path}: it is no history of hybridlog's\n"
    assert hybridlog("report", tmp_path) == without._replace(err=note)


def test_a_historys_text_stays_text_in_the_report_and_on_the_page(tmp_path):
    started(tmp_path, 1)[0].raises(5, "bad batch")
    path = saying((2, "<script>\x1b[2J\nrank 9"), (3, "x" * 100_000)).save(tmp_path)
    out = hybridlog("report", tmp_path, "--html", tmp_path / "page.html").out
    assert out.splitlines()[-2].endswith("op.cpp:8 <script>\\x1b[2J\\nrank 9")
    assert len(out) < 2000
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;\\x1b[2J" in page.partition('<table id="history">')[2]
    assert "would overwrite" in hybridlog("report", tmp_path, "--html", path).err
