"""`hybridlog trace`."""

import copy
import gzip
import json
import os
import random
import shutil
import sys
import tracemalloc
from collections import defaultdict
from typing import NamedTuple

import harness
import pytest
from run_files import BEGAN, Writer, hybridlog, in_collective, started, started_with_members
from simulator.slow_jobs import SlowJob

SAMPLES = harness.ROOT / "tests" / "python" / "samples"
RANK_0 = "rank 0 (node0, pid 100)"


class Event(NamedTuple):
    name: str
    began: float  # in seconds after BEGAN
    ended: float | None
    args: dict


def tracks_in(path):
    """By process and track. Fails on what Perfetto would count as an import error."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    events = json.loads(data.decode(), parse_constant=pytest.fail)["traceEvents"]
    names, spans = {}, defaultdict(list)
    found = defaultdict(lambda: defaultdict(list))
    for one in sorted(events, key=lambda one: (one.get("ts", -1), -one.get("dur", 0))):
        ids = one["pid"], one.get("tid")
        if one["ph"] == "M":
            assert ids not in names
            names[ids] = one["args"]["name"]
            continue
        began, ended = one["ts"], one["ts"] + one.get("dur", 0)
        assert 0 <= began <= ended < 2**63 / 1000
        spans[ids] = [end for end in spans[ids] if end > began]
        assert all(ended <= end for end in spans[ids])
        spans[ids].append(ended)
        began, ended = (round(time / 1e6 - BEGAN.timestamp(), 6) for time in (began, ended))
        event = Event(one["name"], began, ended if one["ph"] == "X" else None, one["args"])
        found[names[one["pid"], None]][names[ids]].append(event)
    return {process: dict(tracks) for process, tracks in found.items()}


@pytest.fixture
def trace(tmp_path_factory):
    def run(*arguments):
        path = tmp_path_factory.mktemp("trace") / "run.json.gz"
        result = hybridlog("trace", *arguments, "-o", path)
        assert (result.status, result.out) == (0, ""), result.err
        return tracks_in(path)

    return run


def times(events):
    return [event[:3] for event in events]


def names(events):
    return [event.name for event in events]


def with_seconds(writer, time, message, seconds, **fields):
    writer = copy.copy(writer)
    writer.keys = writer.keys | {"seconds": seconds}
    return writer.log(time, message, **fields)


def timed(writer, began, ended, name, **fields):
    with_seconds(writer, ended, f"{name} took 1.25 ms", ended - began, **fields)


@pytest.fixture
def job(tmp_path):
    """Rank 0 stalls twice, and raises. Rank 1 has a second thread, and finishes."""
    first, second = started_with_members(tmp_path, 2)
    first.stall(61, ["data.py:31 read_shard"]).progress(70.5, idle=0.5)
    first.log(71, "slow disk", "WARNING", step=42).log(72, "forward", step=50)
    first.stall(132, in_collective()).raises(140, "bad batch", "ValueError")
    second.log(2, "fetched", thread=2, thread_name="loader", shard=7).end(141)
    return tmp_path


def test_each_rank_has_its_steps_stalls_records_and_end(job, trace):
    first, second = trace(job).values()
    assert times(first["steps"]) == [
        ("step 41", 1, 71),
        ("step 42 until 50", 71, 72),
        ("step 50", 72, 140.0001),
    ]
    assert times(first["stalls"]) == [
        ("no progress at data.py:31 read_shard", 1, 70),
        ("no progress: waits in all_reduce at train.py:9 main", 72, 140.0001),
    ]
    assert times(first["end"]) == [("raised ValueError: bad batch", 140, None)]
    assert first["MainThread"][-2].args["exception"].endswith("ValueError: bad batch")
    assert second.keys() == {"steps", "end", "MainThread", "loader"}
    place = {"file": "/job/train.py", "line": 7, "function": "f"}
    details = {"level": "INFO", "logger": "train", **place, "shard": 7}
    assert second["loader"] == [("fetched", 2, None, details)]


def test_a_killed_ranks_status_file_gives_its_last_step_and_stall(tmp_path, trace):
    killed, other = started_with_members(tmp_path, 2)
    killed.stall(61, ["data.py:31 read_shard"]).progress(70)
    killed.status(step=42).progress(140, idle=60).stall(140, ["data.py:8 decode"])
    other.raises(141, "Connection closed by peer [10.0.0.2]:4711")
    tracks = trace(tmp_path)[RANK_0]
    assert times(tracks["steps"]) == [("step 41", 1, 80), ("step 42", 80, 140)]
    assert [event[1:3] for event in tracks["stalls"]] == [(1, 70), (80, 140)]
    assert names(tracks["end"]) == ["was killed"]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--rank 1",
        "--level WARNING",
        "--logger train --grep ^f",
        "--where shard=7",
        "--step 42-50",
        "--since 09:30:02 --until 09:31:11",
        "--since 10s",
        "--attempt 2",
    ],
)
def test_its_records_are_those_that_view_shows(job, trace, flags):
    started(job, 2, seconds=200, first_pid=200)
    lines = hybridlog("view", job, "--json", "--no-collapse", *flags.split()).out.splitlines()
    events = [e for one in trace(job, *flags.split()).values() for t in one.values() for e in t]
    records = names(event for event in events if "level" in event.args)
    assert sorted(records) == sorted(json.loads(line)["message"] for line in lines) != []


def test_times_and_steps_cut_every_track_and_a_level_only_the_records(job, trace):
    tracks = trace(job, "--since", "09:30:30", "--until", "09:30:40.000000")[RANK_0]
    assert {name: [one[1:3] for one in events] for name, events in tracks.items()} == {
        "steps": [(30, 40)],
        "stalls": [(30, 40)],
    }
    tracks = trace(job, "--step", "45,50")[RANK_0]
    assert names(tracks["steps"]) == ["step 42 until 50", "step 50"]
    assert (len(tracks["stalls"]), len(tracks["end"])) == (1, 1)
    assert trace(job, "--step", "41")[RANK_0].keys() == {"steps", "stalls", "MainThread"}
    assert trace(job, "--level", "60")[RANK_0].keys() == {"steps", "stalls", "end"}


def test_samples_give_each_step_and_the_waits(tmp_path, trace):
    job = SlowJob(ranks=2, fault="line", delay=2, seconds=9).run()
    waiting, slow = trace(job.write(tmp_path)).values()
    assert names(slow["steps"]) == [f"step {n}" for n in range(12)]
    assert [one.began for one in slow["steps"]] == pytest.approx(job.step_times[:12], abs=0.001)
    assert set(names(waiting["waits"])) == {"waits in all_reduce at train.py:50 main"}

    def waited(tracks):
        waits = [one for one in tracks.get("waits", []) if one.began > job.step_times[0]]
        return sum(one.ended - one.began for one in waits)

    assert (waited(waiting), waited(slow)) == pytest.approx((6, 0), abs=0.7)
    waiting, _ = trace(tmp_path, "--step", 3).values()
    (step,) = waiting["steps"]
    assert all(step.began <= one.began < one.ended <= step.ended for one in waiting["waits"])


def test_records_give_the_steps_before_and_after_the_samples(tmp_path, trace):
    job = SlowJob(ranks=1, step=1, seconds=2.5).run()
    path = job.write(tmp_path) / "rank0.jsonl"
    path.write_text(path.read_text().splitlines(keepends=True)[0])
    rank = Writer(tmp_path, 0, 1).log(5, "old", step=-1)
    rank.log(job.step_times[1] + 0.5, "within", step=1).log(30, "new", step=9).end(31)
    steps = trace(tmp_path)[RANK_0]["steps"]
    assert names(steps)[:3] + names(steps)[-1:] == ["step -1", "step 0", "step 1", "step 9"]
    expected = [5, *job.step_times[:3], 30]
    assert [one.began for one in steps[:4] + steps[-1:]] == pytest.approx(expected, abs=0.001)


def test_records_give_the_quick_steps_that_the_samples_leave_out(tmp_path, trace):
    rank = Writer(tmp_path, 0, 1).start(version=3, status_file="rank0.1.status")
    for step in range(10):
        rank.log(1.02 + step / 10, "loss", step=step)
    rank.log(1.95, "of another", step=2).log(1.96, "of another", step="eval").end(3)
    began = round(BEGAN.timestamp() * 1000)
    line = {"id": "1", "at": began // 50, "samples": "Ā" * 60}
    line["steps"] = [0, began + 1000, 5, 500, 5, 500]
    (tmp_path / "rank0.samples").write_text(json.dumps(line, separators=(",", ":")))
    steps = trace(tmp_path)[RANK_0]["steps"]
    assert names(steps) == [f"step {n}" for n in range(11)]
    assert [one.began for one in steps[4:7]] == [1.42, 1.5, 1.62]
    assert times(trace(tmp_path, "--step", 7)[RANK_0]["steps"]) == [("step 7", 1.72, 1.82)]


def test_optimizer_steps_are_not_the_scripts(tmp_path, trace):
    SlowJob(ranks=1, seconds=2, counts="optimizer_steps").run().write(tmp_path)
    tracks = trace(tmp_path)[RANK_0]
    assert "steps" not in tracks
    assert names(tracks["optimizer steps"])[0] == "after optimizer step 1"
    assert trace(tmp_path, "--step", 1) == {}


def test_restarts_and_workers_are_kept_apart_though_pids_recur(tmp_path, trace):
    started(tmp_path, 1)[0].end(5, 1)
    (rank,) = started(tmp_path, 1, seconds=10, restart=1)
    worker = Writer(tmp_path, 0, 1, pid=300).start(12, role="worker", parent=100)
    worker.log(13, "opened", step=41).end(14)
    rank.end(15)
    processes = trace(tmp_path)
    assert {name: names(tracks.get("end", [])) for name, tracks in processes.items()} == {
        f"attempt 1, {RANK_0}": ["exited with status 1"],
        f"attempt 2, {RANK_0}": ["finished"],
        "attempt 2, worker of rank 0 (node0, pid 300)": [],
    }
    assert len(trace(tmp_path, "--attempt", 1)) == 1


def test_a_scope_whose_record_came_late_still_holds_those_inside_it(tmp_path, trace):
    (rank,) = started(tmp_path, 1)
    timed(rank, 1.5, 2, "before")
    timed(rank, 2.00001, 3, "attention 0")
    timed(rank, 2.999999, 4, "attention 1")
    timed(rank, 2.00005, 4.00005, "forward")
    with_seconds(rank, 5, "no scope", 2)
    rank.log(6, "it took 2 s")
    assert times(trace(tmp_path)[RANK_0]["MainThread"][2:]) == [
        ("before", 1.5, 2),
        ("forward", 2.00001, 4.00005),
        ("attention 0", 2.00001, 3),
        ("attention 1", 3, 4),
        ("no scope", 5, None),
        ("it took 2 s", 6, None),
    ]


def test_scopes_that_overlap_or_hold_thousands_keep_their_times(tmp_path, trace):
    (rank,) = started(tmp_path, 1)
    chance = random.Random(1)
    spans = [(n, n + 0.5) for n in range(10, 3000)] + [(1500.75, 3000), (2, 3001)]
    spans += [(4000 + n - chance.randrange(5) - 0.25, 4000 + n) for n in range(100)]
    for began, ended in spans:
        timed(rank, began, ended, "scope")
    events = [one for track in trace(tmp_path)[RANK_0].values() for one in track]
    assert sorted(one[1:3] for one in events if one.name == "scope") == sorted(spans)


def test_real_timed_scopes_are_spans(tmp_path, trace, build_once):
    script = """
        import ctypes, sys, hybridlog
        hybridlog.setup(log_dir="logs")
        ctypes.PyDLL(sys.argv[1]).every_kind()
    """
    harness.run_script(tmp_path, script, build_once(harness.SOURCES / "scopes.cpp"))
    (tracks,) = trace(tmp_path / "logs").values()
    (scope,) = [event for event in tracks["MainThread"] if event.ended is not None]
    assert (scope.name, scope.args["layer"]) == ("timed", 3)


@pytest.mark.extended
def test_memory_does_not_grow_with_steps_scopes_threads_or_workers(tmp_path):
    def peak(count):
        (rank,) = started(tmp_path / str(count), 1)
        with rank.path.open("a") as file:
            for n in range(2, count):
                scope = rank.line(n, "scope took 1 ms", step=n, length=0.001)
                file.write(scope.replace('"length"', '"seconds"'))
                file.write(rank.line(n, "request", thread=n))
                file.write(rank.line(n, "start", logger="hybridlog", pid=1000 + n, hybridlog=start))
                file.write(rank.line(n, "end", logger="hybridlog", pid=1000 + n, hybridlog=end))
        tracemalloc.start()
        try:
            assert hybridlog("trace", rank.path, "-o", tmp_path / "run.json").status == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    start = {"event": "start", "version": 3, "role": "worker", "parent": 100}
    end = {"event": "end", "status": 0}
    peak(3)  # loads the modules
    assert peak(1100) - peak(600) < 300_000


def test_any_text_and_value_stays_text(tmp_path, trace):
    text = '"}]\\ <b>\x1b[2J\x00\ud800 é'
    spelled = r'"}]\ <b>\x1b[2J\x00\ud800 é'
    rank = Writer(tmp_path, 0, 1, host=text).start()
    fields = {text: [text, None], "loss": float("nan"), "seed": 2**64 + 1, "step": text}
    rank.log(1, text, thread=2, thread_name=text, **fields).log(2, "a\n" * 200)
    for odd in (None, True, -1, 1e308, 10**400, "3", [], {}):
        with_seconds(rank, 3, "x took 1 s", odd, step=odd, thread=odd, thread_name=odd)
    tracks = trace(tmp_path)[f"rank 0 ({spelled}, pid 100)"]
    (event,) = tracks[spelled]
    assert (event.name, tracks["steps"][0].name) == (spelled, f"step {spelled}")
    assert json.loads(event.args[spelled]) == [text, None]
    assert (event.args["loss"], event.args["seed"]) == ("NaN", str(2**64 + 1))
    assert tracks["MainThread"][1].args["message"] == "a\n" * 200


def test_a_clock_that_is_set_back_or_wild_leaves_the_trace_whole(tmp_path):
    (rank,) = started(tmp_path / "logs", 1)
    for step, seconds in enumerate((10, 20, 5, 15, -2e9, 30, 1e10)):
        timed(rank, seconds - 7, seconds, "scope", step=step)
    result = hybridlog("trace", tmp_path / "logs", "-o", tmp_path / "run.json")
    assert "leaves out what is dated before 1970 or after 2262" in result.err
    (tracks,) = tracks_in(tmp_path / "run.json").values()
    assert sum(names(track).count("scope") for track in tracks.values()) == 5


@pytest.mark.parametrize("sample", ["v1", "v2", "v3", "v1_jobs/restarted"])
def test_stored_runs_give_the_same_trace_from_an_archive(tmp_path, trace, sample):
    processes = trace(SAMPLES / sample)
    assert any("steps" in tracks for tracks in processes.values())
    assert trace(shutil.make_archive(tmp_path / "run", "zip", SAMPLES / sample)) == processes


@pytest.mark.parametrize("path", [["."], ["rank0.history"]])
def test_a_history_adds_its_records(trace, path, monkeypatch):
    monkeypatch.chdir(SAMPLES / "history_v1")
    lines = hybridlog("view", *path, "--history", "--json", "--no-collapse").out.splitlines()
    events = [e for one in trace(*path, "--history").values() for t in one.values() for e in t]
    assert sum("level" in event.args for event in events) == len(lines)


def test_an_empty_trace_is_valid_and_says_so(job):
    result = hybridlog("trace", job, "--step", "9", "-o", job / "new" / "run.json")
    assert result == (0, "", "hybridlog: nothing passes the filters, so the trace is empty\n")
    assert tracks_in(job / "new" / "run.json") == {}


@pytest.mark.parametrize("command", [["trace", "-o"], ["report", "--html"]])
def test_no_file_of_a_run_is_overwritten(job, command):
    kept = ["rank0.log", "rank0.log.1", "rank0.samples", "rank0.1.status", "run.tar.gz"]
    for name in kept:
        (job / name).write_text("kept")
    (job / "link").symlink_to("rank0.log")
    os.link(job / "rank0.jsonl", job / "same")
    for name in (*kept, "rank0.jsonl", "rank1.jsonl", "link", "same"):
        before = (job / name).read_bytes()
        result = hybridlog(*command, job / name, job / "rank0.jsonl")
        assert (result.status, (job / name).read_bytes()) == (2, before)
        assert f"{command[1]} would overwrite {job / name}" in result.err
    assert "the name of a rank's file" in hybridlog(*command, job / "rank5.jsonl", job).err
    for _ in range(2):
        assert hybridlog(*command, job / "rank0.json.gz", job).status < 2


@pytest.mark.parametrize("name", ["run.json", "run.json.gz"])
def test_a_failed_write_names_its_cause_and_leaves_no_half_trace(job, name):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    script = f"{limit}; from hybridlog.__main__ import main; print(main())"
    before = set(job.iterdir())
    result = harness.run([sys.executable, "-B", "-c", script, "trace", job, "-o", job / name])
    assert result.stdout == "2\n"
    assert result.stderr == f"hybridlog: cannot write {job / name}: File too large\n"
    assert set(job.iterdir()) == before
    (job / name).write_text("an earlier one")
    harness.run([sys.executable, "-B", "-c", script, "trace", job, "-o", job / name])
    assert (job / name).read_text() == "an earlier one"


def test_a_trace_is_as_private_as_the_file_that_it_replaces(job):
    (job / "run.json").touch(0o600)
    hybridlog("trace", job, "-o", job / "run.json")
    assert json.loads((job / "run.json").read_text())["traceEvents"]
    assert (job / "run.json").stat().st_mode & 0o777 == 0o600


def test_a_name_in_capitals_is_gzipped_too(job):
    hybridlog("trace", job, "-o", job / "RUN.JSON.GZ")
    assert json.loads(gzip.decompress((job / "RUN.JSON.GZ").read_bytes()))["traceEvents"]


def test_it_unpacks_under_its_own_name(job):
    hybridlog("trace", job, "-o", job / "run.json.gz")
    assert (job / "run.json.gz").read_bytes()[10:].startswith(b"run.json\0")


def test_it_has_the_reports_notes_on_the_files_once(tmp_path):
    rank = Writer(tmp_path, 0, 1).start(version=99).end(2)
    rank.path.write_text(rank.path.read_text() + "damaged\n")
    notes = hybridlog("trace", tmp_path, "-o", tmp_path / "run.json").err.splitlines()
    assert len(notes) == 2
    assert sorted(notes) == sorted(hybridlog("report", tmp_path).err.splitlines())
