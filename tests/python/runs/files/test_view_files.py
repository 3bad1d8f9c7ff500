"""Files as people bring them: `view` and `report` read each like the clean one."""

import codecs
import gzip
import json
import os
import shutil
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from run_files import PEER_GONE, Writer, blamed, ends, hybridlog, report_json, started


@pytest.fixture
def run(tmp_path):
    for rank, writer in enumerate(started(tmp_path / "logs", 3)):
        writer.log(2, "größe", step=42)
        if rank == 1:
            writer.raises(3, "bad batch", "ValueError")
        else:
            writer.raises(3.01, PEER_GONE)
    return tmp_path / "logs"


def edit(change):
    return lambda file: file.write_bytes(change(file.read_bytes()))


def insert(line):
    return edit(lambda data: data.replace(b"\n", b"\n" + line + b"\n", 1))


def rewrite(change):
    def each(data):
        return "".join(json.dumps(change(json.loads(line))) + "\n" for line in data.splitlines())

    return edit(lambda data: each(data).encode())


def gzip_in_two_members(file):
    data = file.read_bytes()
    file.with_suffix(".jsonl.gz").write_bytes(gzip.compress(data[:99]) + gzip.compress(data[99:]))
    file.unlink()


def gzip_and_keep(file):
    file.with_suffix(".jsonl.gz").write_bytes(gzip.compress(file.read_bytes()))


def keep_an_older_copy(file):
    (file.parent / "a").mkdir()
    (file.parent / "a" / file.name).write_bytes(file.read_bytes().splitlines(True)[0])


def rotate(file):
    lines = file.read_bytes().splitlines(True)
    file.with_suffix(".jsonl.10.gz").write_bytes(gzip.compress(lines[0]))
    file.with_suffix(".jsonl-20260301").write_bytes(lines[1])
    file.with_suffix(".jsonl.1").write_bytes(lines[2])
    file.write_bytes(b"".join(lines[3:]))


def move_to_a_hosts_folder(file):
    os.renames(file, file.parent / "node1" / "logs" / file.name)


def nested(depth):
    return b'{"time":"2026-03-01T09:30:01Z","message":"m","a":%s}' % (b"[" * depth + b"]" * depth)


UTF_16 = (2 * (nested(1).decode() + "\r\n")).encode("utf-16")  # as PowerShell saves a file

CHANGES = {
    "crlf": (edit(lambda data: data.replace(b"\n", b"\r\n")), ""),
    "cr": (edit(lambda data: data.replace(b"\n", b"\r")), ""),
    "numbers with a point": (rewrite(lambda r: r | {"pid": r["pid"] + 0.0, "line": 7.0}), ""),
    "numbers as text": (rewrite(lambda r: r | {"levelno": str(r["levelno"]), "line": "7"}), ""),
    "bom": (edit(lambda data: codecs.BOM_UTF8 + data), ""),
    "no last newline": (edit(bytes.rstrip), ""),
    "sorted keys": (rewrite(lambda record: dict(sorted(record.items()))), ""),
    "times in Z": (rewrite(lambda record: record | {"time": record["time"][:-6] + "Z"}), ""),
    "times in a zone": (
        rewrite(lambda r: r | {"time": r["time"].replace("T09", "T11").replace("+00", "+02")}),
        "",
    ),
    "gzip": (gzip_in_two_members, ""),
    "rotated": (rotate, ""),
    "several hosts": (move_to_a_hosts_folder, ""),
    "other data": (lambda file: file.with_name("metrics.jsonl").write_text("{}\n"), ""),
    "gzip kept": (gzip_and_keep, "skipped, as a copy of"),
    "older copy": (keep_an_older_copy, "a/rank1.jsonl: skipped, as a copy of"),
    "cut last line": (edit(lambda data: data + data[:70]), "1 line at line 6: cut short"),
    "cut, then appended to": (edit(lambda data: data[:70] + data), "cut short by the next record"),
    "blank": (insert(b"\n  "), "2 lines from line 2: blank"),
    "foreign text": (insert(b"srun: error"), "1 line at line 2: not JSON"),
    "latin-1": (insert('{"message": "größe"}'.encode("latin-1")), "at line 2: not UTF-8"),
    "zeros": (edit(lambda data: data + bytes(4096)), "not JSON"),
    "foreign json": (insert(b'{"loss": 1}\n[1]\nnull'), '3 lines from line 2: JSON with no "mess'),
    "bad time": (insert(b'{"time": "noon", "message": "m"}'), 'JSON with no "time"'),
    "too long": (insert(b'{"message": "' + b"x" * (9 << 20) + b'"}'), "at line 2: over 8 MiB"),
    "too deep": (insert(nested(1_000_000)), "at line 2: nested too deep"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_it_reads_like_the_clean_run(run, name):
    change, note = CHANGES[name]
    clean = [hybridlog(command, run) for command in ("view", "report")]
    change(run / "rank1.jsonl")
    for command, before in zip(("view", "report"), clean, strict=True):
        after = hybridlog(command, run)
        assert (after.status, after.out, before.err) == (before.status, before.out, "")
        assert note in after.err
        assert after.err.count("\n") == bool(note)


def test_a_gzip_file_with_a_wrong_checksum_is_called_that(tmp_path):
    packed = bytearray(gzip.compress(Writer(tmp_path / "aside", 0, 1).line(1, "line").encode()))
    packed[-8] ^= 1
    (tmp_path / "rank0.jsonl.gz").write_bytes(packed)
    assert "CRC check failed" in hybridlog("view", tmp_path / "rank0.jsonl.gz").err


def test_a_cut_gzip_file_gives_what_it_has(tmp_path):
    writer = Writer(tmp_path, 0, 1)
    packed = gzip.compress("".join(writer.line(n, f"line {n}") for n in range(2000)).encode())
    (tmp_path / "rank0.jsonl.gz").write_bytes(packed[: len(packed) // 2])
    result = hybridlog("view", tmp_path)
    assert 500 < len(result.lines) < 1500
    assert [line.split()[-1] for line in result.lines] == list(map(str, range(len(result.lines))))
    assert "Compressed file ended before" in result.err


def test_a_bare_nan_or_infinity_keeps_its_value(tmp_path):
    fields = {"loss": float("nan"), "norm": float("inf")}
    record = {"time": "2026-03-01T09:30:01Z", "message": "m"} | fields
    (tmp_path / "rank0.jsonl").write_text(json.dumps(record) + "\n")
    result = hybridlog("view", tmp_path, "--where", "loss=nan", "--where", "norm>1e300")
    assert result.lines == ["[0] m  loss=NaN norm=Infinity"]


def test_a_missing_rank_is_named(run):
    (run / "rank2.jsonl").unlink()
    assert hybridlog("view", run).err == "hybridlog: rank 2 has no records\n"
    report = report_json(run)
    assert blamed(report) == (1, "exception")
    assert ends(report) == ["exception", "exception", "missing"]


def test_folders_may_be_named_one_by_one_and_twice(run, tmp_path):
    clean = hybridlog("view", run)
    (tmp_path / "other").mkdir()
    shutil.move(run / "rank2.jsonl", tmp_path / "other")
    assert hybridlog("view", tmp_path / "other", run, run / "rank0.jsonl") == clean


def test_a_file_under_another_name_takes_its_ranks_from_the_records(run, tmp_path):
    joined = tmp_path / "all.txt"
    joined.write_bytes(b"".join(file.read_bytes() for file in sorted(run.iterdir())))
    assert hybridlog("view", joined) == hybridlog("view", run)
    assert hybridlog("report", joined) == hybridlog("report", run)


@pytest.mark.extended
@pytest.mark.parametrize("flags", [[], ["--json"], ["--grep", "m"]], ids=" ".join)
def test_a_line_about_as_deep_as_python_can_parse_is_shown_or_noted(tmp_path, flags):
    for depth in range(sys.getrecursionlimit() - 200, sys.getrecursionlimit() + 1):
        (tmp_path / "rank0.jsonl").write_bytes(nested(1) + b"\n" + nested(depth) + b"\n")
        result = hybridlog("view", tmp_path, *flags)
        assert result.status == 0
        assert result.out.count("\n") + result.err.count("line 2: nested too deep") == 2


def test_the_longest_message_and_deep_fields_are_read(tmp_path):
    writer = Writer(tmp_path, 0, 1).log(0, "\x01" * (1 << 20))
    with writer.path.open("ab") as file:
        file.write(nested(200) + b"\n")
    result = hybridlog("view", tmp_path, "--json")
    assert (result.out.count("\n"), result.out.count("\\u0001"), result.err) == (2, 1 << 20, "")
    assert len(hybridlog("view", tmp_path).lines) == 2


@pytest.mark.parametrize("command", ["view", "report"])
@pytest.mark.parametrize(
    ("files", "path", "cause"),
    [
        ({}, ".", "is empty. Pass the log_dir"),
        ({}, "typo", "typo: No such file or directory"),
        ({"train.py": b"x"}, ".", "has no rank<N>.jsonl file"),
        ({"rank0.log": b"x"}, ".", "has rank<N>.log files but no rank<N>.jsonl"),
        ({"rank0.log": b"x"}, "rank0.log", "is the log for people"),
        ({"logs.tar.gz": b"x"}, ".", "If logs.tar.gz holds the run, pass that file"),
        ({"logs.7z": b"x"}, "logs.7z", "Unpack it"),
        ({"rank0.jsonl": b""}, ".", "rank0.jsonl is empty"),
        ({"rank0.jsonl": UTF_16}, ".", "save the file as UTF-8"),
        ({"rank0.jsonl.gz": gzip.compress(UTF_16)}, ".", "save the file as UTF-8"),
        ({"rank0.jsonl.gz": b"\x1f\x8b rubbish"}, ".", "cannot read past line 0"),
        ({"data.jsonl": b'{"a": 1}\n'}, ".", 'JSON with no "message"'),
    ],
)
def test_a_wrong_path_gets_its_cause(tmp_path, command, files, path, cause):
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    result = hybridlog(command, tmp_path / path)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err


VALUES = st.sampled_from([None, True, -1, 3, 2.5, "", "x\x1b", "signal", "end", [1], {"a": 1}])


@pytest.mark.extended
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_values_of_the_wrong_type_never_crash_a_reader(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("odd")
    writer = started(folder, 2)[1].log(2, "e", "ERROR").signal(3).raises(4, PEER_GONE)
    records = [json.loads(line) for line in writer.path.read_text().splitlines()]
    for record in records:
        for holder in (record.get("hybridlog"), record):
            if holder:
                holder |= data.draw(st.dictionaries(st.sampled_from(sorted(holder)), VALUES))
    writer.path.write_text("".join(json.dumps(record) + "\n" for record in records))
    for command in (["view"], ["view", "--json"], ["report", "--html", folder / "page.html"]):
        result = hybridlog(*command, folder)
        assert result.status in (0, 1)
        assert "\x1b" not in result.out + result.err
