"""A run in an archive or at a URL reads as its folder does."""

import io
import json
import os
import random
import shutil
import sys
import tarfile
import tempfile
import time
import zipfile

import fsspec
import pytest
from harness import run_script
from hybridlog import read_records, read_report
from run_files import Writer, blamed, ends, hybridlog, report_json, started_with_evidence


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where the copies go. None may stay."""
    folder = tmp_path / "deep/scratch"
    folder.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.parent.rglob("*")) == [folder]


@pytest.fixture
def logs(tmp_path):
    """Rank 1 raised long ago, and only its status file has rank 0's last step."""
    folder = tmp_path / "logs"
    ranks = started_with_evidence(folder, 2)
    ranks[0].status(step=42).progress(2)
    ranks[1].raises(3, "bad batch")
    for path in folder.iterdir():
        os.utime(path, (time.time() - 7200,) * 2)
    return folder


def pack(folder, kind):
    return shutil.make_archive(str(folder.parent / "run"), kind, folder.parent, folder.name)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_as_its_folder(logs, kind):
    archive = pack(logs, kind)
    report = report_json(archive)
    assert report == report_json(logs) == read_report(archive)
    assert (blamed(report), report["ranks"][0]["last_step"]) == ((1, "exception"), 42)
    assert report["summary"].endswith(" old")
    assert hybridlog("view", archive) == hybridlog("view", logs)
    assert list(read_records(archive)) == list(read_records(logs))


@pytest.mark.parametrize("inside", [".", "a/b/c/d/e/f/logs"])
def test_a_tar_keeps_the_times_that_show_a_host_with_a_slow_clock_to_be_alive(tmp_path, inside):
    for rank in started_with_evidence(tmp_path / "logs", 2, now=3600):
        rank.status(step=42).progress(2)
    os.utime(tmp_path / "logs", (time.time() - 600,) * 2)
    with tarfile.open(tmp_path / "run.tgz", "w:gz") as archive:
        archive.add(tmp_path / "logs", inside)
    assert ends(report_json(tmp_path / "run.tgz")) == ["unknown", "unknown"]


def test_notes_errors_and_the_page_name_the_users_path(logs, scratch):
    with (logs / "rank0.jsonl").open("a") as file:
        file.write("rubbish\n")
    archive, page = pack(logs, "zip"), logs / "page.html"
    result = hybridlog("report", archive, "--html", page)
    assert (
        result.err == f"hybridlog: {archive}/logs/rank0.jsonl: skipped 1 line at line 3: not JSON\n"
    )
    assert str(scratch) not in page.read_text()
    for path in logs.glob("rank*"):
        path.rename(path.with_suffix(".log"))
    with pytest.raises(ValueError, match=f"^{archive} has rank<N>.log files but no"):
        read_report(pack(logs, "zip"))


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_no_member_is_written_outside_the_temporary_folder(tmp_path, kind):
    def line(rank):
        return Writer(tmp_path, rank).line(1, f"from {rank}").encode()

    members = {"../../rank0.jsonl": line(0), f"{tmp_path}/rank1.jsonl": line(1)}
    members |= {"up/rank2.jsonl": line(2)}
    path = tmp_path / f"run.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(name), data)
    else:
        with tarfile.open(path, "w") as archive:
            for name, target in ("up", tmp_path), ("rank3.jsonl", tmp_path / "own"):
                link = tarfile.TarInfo(name)
                link.type, link.linkname = tarfile.SYMTYPE, str(target)
                archive.addfile(link)
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    (tmp_path / "own").write_bytes(line(3))
    result = hybridlog("view", path)
    assert [text.rpartition("from ")[2] for text in result.lines] == ["0", "2"]
    skipped = "2 members" if kind == "tar" else "1 member"
    assert f"{path}: skipped {skipped} with an absolute name or a link" in result.err
    assert {one.name for one in tmp_path.iterdir()} == {"deep", "own", path.name}


def test_an_archive_with_only_absolute_names_says_so(tmp_path):
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("/logs/rank0.jsonl"), "{}")
    with pytest.raises(ValueError, match="under relative names"):
        read_report(tmp_path / "run.zip")


@pytest.mark.parametrize("damage", ["empty", "cut", "overwritten"])
@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_a_damaged_archive_is_refused(logs, kind, damage):
    Writer(logs, 0).log(2, random.Random(0).randbytes(20_000).hex())
    path = pack(logs, kind)
    with open(path, "r+b") as file:
        middle = os.path.getsize(path) // 2
        if damage != "overwritten":
            file.truncate(middle if damage == "cut" else 0)
        else:
            file.seek(file.read().index(b"logs/rank1.jsonl") if kind == "tar" else middle)
            file.write(b"x" * 16)
    result = hybridlog("report", path)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert result.err.startswith(f"hybridlog: cannot read {path}: it is damaged")


def test_an_iterator_that_is_dropped_takes_its_copy_along(logs, scratch):
    records = read_records(pack(logs, "tar"))
    assert any(scratch.iterdir())
    del records


def test_a_url_may_be_of_a_folder_a_file_or_an_archive(logs):
    store, url = fsspec.filesystem("memory"), f"memory:/{logs}"
    store.put(str(logs), url, recursive=True)
    store.put(pack(logs, "gztar"), f"{url}.tar.gz")
    try:
        for path in (
            url,
            f"{url}/",
            f"{url}.tar.gz",
            f"file://{logs}",
            f"zip://::file://{pack(logs, 'zip')}",
        ):
            assert read_report(path)["ranks"] == read_report(logs)["ranks"]
        assert list(read_records(f"{url}/rank1.jsonl")) == list(read_records(logs, rank=1))
        with pytest.raises(FileNotFoundError, match=f"cannot read {url}/typo: No such file"):
            read_report(f"{url}/typo")
    finally:
        store.rm([url, f"{url}.tar.gz"], recursive=True)


def test_a_missing_package_is_named(logs, monkeypatch):
    assert "Protocol not known: nowhere" in hybridlog("view", "nowhere://logs").err
    monkeypatch.delitem(sys.modules, "hybridlog._runs.files.fetch")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    result = hybridlog("view", pack(logs, "zip"))
    assert result.status == 2
    assert result.err.endswith("Install hybridlog's [fsspec] extra.\n")


@pytest.mark.parametrize("unpack", [None, lambda file, mode="rb": io.RawIOBase()])
def test_zstd_needs_a_package_that_can_seek(logs, monkeypatch, unpack):
    """The second is as fsspec finds it with `zstandard`."""
    monkeypatch.setitem(fsspec.compression.compr, "zstd", unpack)
    (archive := logs.with_name("run.tar.zst")).touch()
    assert "run.tar.zst: Install backports.zstd" in hybridlog("report", archive).err


@pytest.mark.parametrize("command", [["watch"], ["view", "--follow"]])
def test_a_copy_cannot_be_followed(logs, command):
    result = hybridlog(*command, pack(logs, "zip"))
    assert result.status == 2
    assert "as it is an archive or a URL" in result.err


READ_FROM_S3 = """
import json, sys, hybridlog

def read(url):
    try:
        return hybridlog.read_report(url)["ranks"]
    except (OSError, ValueError) as error:
        return f"{type(error).__name__}: {error}"

sys.modules["s3fs"] = None
found = [read(sys.argv[1])]
del sys.modules["s3fs"]
print(json.dumps(found + list(map(read, sys.argv[1:]))))
"""


@pytest.mark.extended
@pytest.mark.s3
def test_a_run_in_a_bucket(logs, bucket, scratch):
    pack(logs, "gztar")
    for path in (*logs.iterdir(), logs.with_name("run.tar.gz")):
        bucket.request("PUT", f"{bucket.name}/{path.relative_to(logs.parent)}", path.read_bytes())
    url = f"s3://{bucket.name}"
    urls = f"{url}/logs", f"{url}/run.tar.gz", f"{url}/typo", "s3://wrong/logs", "s3://wrong/a.zip"
    result = run_script(logs, READ_FROM_S3, *urls, env=bucket.env | {"TMPDIR": scratch})
    without_s3fs, folder, archive, typo, *wrong = json.loads(result.stdout)
    assert without_s3fs == f"ValueError: cannot read {url}/logs: Install s3fs to access S3"
    assert folder == archive == read_report(logs)["ranks"]
    assert typo.endswith(f"cannot read {url}/typo: No such file or directory")
    assert [text.rpartition(": ")[2] for text in wrong] == [
        "The specified bucket does not exist"
    ] * 2
    assert result.stderr == ""
