"""A field named `rank`, `local_rank` or `world_size` is a field, and moves no record."""

import json

from run_files import Writer, ends, hybridlog, report_json, started

PROGRAM = """
hybridlog.set_rank(1, 2, 1)
hybridlog.setup(log_dir="logs", history="train=DEBUG")
log = logging.getLogger("train")
for level in (logging.INFO, logging.DEBUG):
    log.log(level, "adapter", extra={"rank": 64})
    log.log(level, "shard", extra={"local_rank": 3, "world_size": 8})
    log.log(level, "plain")
raise ValueError
"""
SHOWN = ["[1] adapter  rank=64", "[1] shard  local_rank=3 world_size=8", "[1] plain"]


def messages(*arguments):
    result = hybridlog("view", "--logger", "train", *arguments)
    return [" ".join(line.split(" ", 4)[::4]) for line in result.lines]


def test_it_is_shown_as_a_field_of_the_rank_that_logged_it(script, tmp_path):
    script(PROGRAM, status=1)
    lines, history = tmp_path / "logs/rank1.jsonl", tmp_path / "logs/rank1.history"
    last_of_history = hybridlog("report", lines.parent).out.splitlines()[-3:]
    assert [f"[1] {line.split(None, 4)[4]}" for line in last_of_history] == SHOWN
    renamed = tmp_path / "job.jsonl"
    renamed.write_bytes(lines.read_bytes())
    for path in (lines, renamed, history):
        assert messages(path) == messages(path, "--rank", "1") == SHOWN
        assert messages(path, "--tail", "2") == SHOWN[1:]
        assert (
            messages(path, "--where", "rank=64") == messages(path, "--grep", "rank=64") == SHOWN[:1]
        )
        record = json.loads(hybridlog("view", path, "--json", "--grep", "adapter").out)
        assert (record["rank"], record["ranks"]) == (64, [1])
        assert all(key.isidentifier() for key in record)
    assert ends(report_json(renamed)) == ["missing", "exception"]


def test_it_moves_no_record_in_a_file_that_ranks_share(tmp_path):
    ranks = started(tmp_path / "logs", 2)
    ranks[1].log(2, "adapter", rank=0)
    text = "".join(rank.end(3).path.read_text() for rank in ranks)
    (tmp_path / "all.jsonl").write_text(text)
    assert messages(tmp_path / "all.jsonl", "--grep", "adapter") == ["[1] adapter  rank=0"]
    assert ends(report_json(tmp_path / "all.jsonl")) == ["finished"] * 2


def test_it_adds_no_rank_to_a_file_whose_start_was_rotated_away(tmp_path):
    Writer(tmp_path, 0, 1).log(0, "plain").log(1, "shard", world_size=8).progress(2).end(3)
    assert ends(report_json(tmp_path)) == ["finished"]
    Writer(tmp_path / "first", 0, 1).log(0, "shard", world_size=8).log(1, "plain").end(3)
    assert hybridlog("view", tmp_path / "first").err == ""


def test_the_size_of_a_later_attempt_is_no_field_though_its_start_is_not_read(tmp_path):
    Writer(tmp_path, 0, 4).start().end(1)
    later = Writer(tmp_path, 0, 2, pid=200).start(2)
    with later.path.open("a") as file:
        file.writelines(later.line(3 + second, f"line {second}") for second in range(3000))
    assert messages(later.path, "--tail", "1") == ["[0] line 2999"]
