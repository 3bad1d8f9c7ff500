"""Why a job is slow, from the samples of simulator/slow_jobs.py."""

import gzip
import json
import random
import shutil
import tracemalloc

import pytest
from harness import extended
from run_files import hybridlog, in_collective, place, report_json, started_with_members
from simulator.slow_jobs import FAULTS, SlowJob, causes, pace_of, slow_job


@pytest.mark.parametrize("seeds", [range(30), extended(range(30, 150))])
def test_a_delay_of_a_fifth_gets_its_ranks_kind_and_line_and_health_gets_none(tmp_path, seeds):
    for job in map(slow_job, seeds):
        pace = report_json(job.write(tmp_path / str(job.seed)))["pace"]
        if job.fault is None:
            assert causes(pace) == [], job
            continue
        kind, where = FAULTS[job.fault]
        moves, is_shared = job.fault in ("garbage", "batches"), job.fault in ("link", "gpu")
        ranks = [*range(job.ranks)] if moves else [] if is_shared else [job.slow_rank]
        assert [cause[:2] for cause in causes(pace)] == [(ranks, kind)], job
        assert where in (None, causes(pace)[0][2]), job
        assert pace["slowdown"] == pytest.approx(job.slowdown, rel=0.15), job


def test_the_figures_are_those_of_the_job(tmp_path):
    pace = pace_of(tmp_path, fault="loader", delay=1)
    assert pace["seconds_per_step"] == pytest.approx(0.5, rel=0.03)
    assert pace["waiting"] == pytest.approx(3 / 4 * 0.5 + 0.015, abs=0.03)
    assert pace["slowdown"] == pytest.approx(0.5 / (0.25 + 0.25 / 4), rel=0.05)
    assert pace["causes"][0]["seconds"] == pytest.approx(30, rel=0.1)


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({"fault": "line"}, "rank 1 holds the job up at data.py:60 augment; the others wait 5"),
        ({"fault": "garbage"}, "one rank after another holds the job up collecting garbage at "),
        ({"fault": "link"}, "all ranks wait inside a collective at train.py:50 main; that takes "),
        ({"fault": "gpu", "layout": "gpus"}, "all ranks wait longer for their GPUs than in the "),
    ],
)
def test_the_line_follows_the_verdict_and_the_status_stays(tmp_path, settings, start):
    result = hybridlog("report", SlowJob(delay=1, **settings).run().write(tmp_path))
    verdict, slow, blank = result.out.splitlines()[:3]
    assert (result.status, "no failure" in verdict, blank) == (0, True, "")
    assert slow.startswith(f"Slow: {start}") and slow.endswith(" times as fast")


def test_a_healthy_job_has_no_such_line_and_one_without_samples_no_pace(tmp_path):
    SlowJob().run().write(tmp_path)
    assert "Slow" not in hybridlog("report", tmp_path).out
    for path in tmp_path.glob("*.samples"):
        path.unlink()
    assert report_json(tmp_path)["pace"] is None


def test_a_steady_delay_is_found_in_steps_far_shorter_than_the_samples_gaps(tmp_path):
    pace = pace_of(tmp_path, fault="line", step=0.01, ranks=3, counts=None)
    assert causes(pace) == [([1], "code", "data.py:60 augment")]


@pytest.mark.parametrize(("step", "delay", "count"), [(0.25, 1, 1), (0.06, 0.2, 0)])
def test_a_transfer_that_keeps_gloo_busy_is_a_cause_only_if_it_is_long(
    tmp_path, step, delay, count
):
    SlowJob(fault="link", step=step, delay=delay).run().write(tmp_path)
    for path in tmp_path.glob("*.samples"):
        path.write_text(path.read_text().replace('"sleeping"', '"delegating"'))
    found = causes(report_json(tmp_path)["pace"])
    assert found == [([], "communication", "train.py:50 main")] * count


def test_an_evaluator_that_nobody_waits_for_is_not_named(tmp_path):
    job = SlowJob(fault="link").run()
    job.spans[3] = [(job.spans[3][-1][0], "save", "running")]  # though it shares their group
    found = causes(report_json(job.write(tmp_path))["pace"])
    assert [cause for cause in found if cause[0]] == []


def test_a_long_run_is_read_in_windows_that_stand_for_all_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr("hybridlog._runs.pace.loading._MOST_INSTANTS", 2400)
    pace = pace_of(tmp_path, fault="line", seconds=600, step=1, ranks=3)
    assert causes(pace) == [([1], "code", "data.py:60 augment")]
    assert pace["causes"][0]["seconds"] == pytest.approx(100, rel=0.15)


def test_no_rank_is_blamed_while_one_has_no_samples(tmp_path):
    SlowJob(fault="line", delay=1).run().write(tmp_path)
    (tmp_path / "rank1.samples").unlink()
    assert report_json(tmp_path)["pace"]["causes"] == []
    assert "rank 1 has no samples" in hybridlog("report", tmp_path).err


def edit_lines(path, edit):
    """`edit` takes the list of lines that have samples, and changes them in place."""
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    edit([line for line in lines if "at" in line])
    path.write_text("".join(json.dumps(one, separators=(",", ":")) + "\n" for one in lines if one))


@pytest.mark.parametrize("lost", [slice(3, 9), slice(-4, None)])
def test_the_time_for_which_a_rank_lacks_samples_is_left_out(tmp_path, lost):
    job = SlowJob(fault="line", delay=0.3, seconds=90).run()
    edit_lines(job.write(tmp_path) / "rank1.samples", lambda lines: [*map(dict.clear, lines[lost])])
    pace = report_json(tmp_path)["pace"]
    assert causes(pace) == [([1], "code", "data.py:60 augment")]
    assert pace["slowdown"] == pytest.approx(1.3 / 1.075, rel=0.04)


def test_a_rank_that_is_frozen_for_moments_is_not_taken_for_a_slow_link(tmp_path):
    path = SlowJob(ranks=2, fault="line", delay=1).run().write(tmp_path) / "rank1.samples"
    lines = path.read_text().splitlines(keepends=True)
    key = next(json.loads(line)["key"] for line in lines if "backward" in line)
    path.write_text("".join(lines).replace(f"\\u{256 + key:04x}", "\\u0100"))
    assert causes(report_json(tmp_path)["pace"]) == [([1], "code", "data.py:60 augment")]


def test_a_step_that_jumps_does_not_sway_the_time_of_a_step(tmp_path):
    def resume(lines):
        for line in [line for line in lines if "steps" in line][1:]:
            line["steps"][0] += 5000

    edit_lines(SlowJob(ranks=1).run().write(tmp_path) / "rank0.samples", resume)
    assert report_json(tmp_path)["pace"]["seconds_per_step"] == pytest.approx(0.25, rel=0.03)


@pytest.mark.parametrize("error", [0, 700])
def test_hosts_clocks_are_matched_though_one_file_ends_an_epoch_ahead(tmp_path, error):
    settings = {"fault": "batches", "step": 1, "delay": 0.5, "clock_errors": (0, error)}
    SlowJob(epoch=20, seconds=93, **settings).run().write(tmp_path)
    whole = report_json(tmp_path)["pace"]
    edit_lines(tmp_path / "rank0.samples", lambda lines: [*map(dict.clear, lines[-2:])])
    pace = report_json(tmp_path)["pace"]
    assert causes(pace) == [([0, 1, 2, 3], "code", "model.py:20 forward")]
    assert pace["slowdown"] == pytest.approx(whole["slowdown"], rel=0.02)
    assert pace["causes"][0]["seconds"] > 0.85 * whole["causes"][0]["seconds"]


@pytest.mark.parametrize("clock_errors", [(0,), (0, 0)])
def test_with_no_steps_what_comes_last_is_no_cause(tmp_path, clock_errors):
    job = SlowJob(counts=None, clock_errors=clock_errors).run()
    job._work(0, "save", 20)
    job._meet("barrier", 0.1)
    for rank in range(job.ranks):
        job._work(rank, "prepare", 1 if rank < 2 else 40)
    assert causes(report_json(job.write(tmp_path))["pace"]) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_subgroup_that_runs_ahead_gets_no_blame(tmp_path, seed):
    job = SlowJob(seconds=-1, seed=seed).run()
    for _ in range(70):
        for rank in range(4):
            job._work(rank, "forward", 0.2)
        job._work(1, "augment", 0.08)
        job._wait(0, "all_reduce", job._now(1))
        job.step_times.append(job._now(0))
    job._meet("barrier", 1)
    assert causes(report_json(job.write(tmp_path))["pace"]) == [([1], "code", "data.py:60 augment")]


def causes_with_own_steps(folder, job, steps):
    """Of two ranks, with the times of each one's steps."""
    for rank in range(2):
        job.step_times = steps[rank]
        job.write(folder / str(rank))
        for path in (folder / str(rank)).glob(f"rank{1 - rank}.*"):
            path.unlink()
    return causes(report_json(folder / "0", folder / "1")["pace"])


@pytest.mark.parametrize("counts", ["steps", None])
def test_ranks_that_meet_only_now_and_then_are_still_compared(tmp_path, counts):
    job = SlowJob(ranks=2, seconds=-1, counts=counts).run()
    steps = [[job._now(0)], [job._now(1)]]
    for step in range(400):
        for rank in range(2):
            job._work(rank, "forward", 0.1)
            job._work(rank, "backward", 0.1)
            job._work(rank, "augment", 0.06 * rank)
            steps[rank].append(job._now(rank))
        if step % 50 == 49:
            job._meet("all_reduce", 0.01)
    assert causes_with_own_steps(tmp_path, job, steps) == [([1], "code", "data.py:60 augment")]


@pytest.mark.parametrize("slow_rank", [0, 1])
def test_a_rank_whose_loader_becomes_very_slow_is_still_compared(tmp_path, slow_rank):
    job = SlowJob(ranks=2, seconds=-1).run()
    steps = [[], []]
    for step in range(38):
        for rank in range(2):
            job._work(rank, "load", 5 if rank == slow_rank and step >= 20 else 0.02)
            steps[rank].append(job._now(rank))
            job._work(rank, "forward", 0.2)
        job._meet("all_reduce", 0.01)
    expected = [([slow_rank], "data", "data.py:31 load_shard")]
    assert causes_with_own_steps(tmp_path, job, steps) == expected


@pytest.mark.parametrize("clock_errors", [(0,), (0, 0.001)])
@pytest.mark.parametrize(("first", "each"), [(5000, 1), (0, 2)])
def test_a_rank_may_number_its_steps_in_its_own_way(tmp_path, first, each, clock_errors):
    def renumber(lines):
        for steps in (line["steps"] for line in lines if "steps" in line):
            steps[::2] = [each * one for one in steps[::2]]
            steps[0] += first

    job = SlowJob(ranks=2, fault="line", clock_errors=clock_errors).run()
    edit_lines(job.write(tmp_path) / "rank1.samples", renumber)
    assert causes(report_json(tmp_path)["pace"]) == [([1], "code", "data.py:60 augment")]


@pytest.mark.parametrize("epoch", [1, 2, 5])
def test_steps_that_keep_going_back_do_not_set_ranks_apart(tmp_path, epoch):
    job = SlowJob(fault="garbage", epoch=epoch).run()
    assert [cause[:2] for cause in causes(report_json(job.write(tmp_path))["pace"])] == [
        ([0, 1, 2, 3], "gc")
    ]


def test_a_delay_that_moves_is_found_where_ranks_wait_in_a_call_with_no_name(tmp_path):
    pace = pace_of(tmp_path, fault="batches", step=0.5, is_asynchronous=True)
    assert causes(pace) == [([0, 1, 2, 3], "code", "model.py:20 forward")]


@pytest.mark.parametrize("step", [0.1, 0.25, 0.4, 1])
@pytest.mark.parametrize("ranks", [2, 4])
def test_a_pipelines_bubbles_in_such_a_call_are_no_cause(tmp_path, ranks, step):
    pace = pace_of(tmp_path, layout="pipeline", ranks=ranks, step=step, is_asynchronous=True)
    assert causes(pace) == []


def test_pickling_for_a_collective_is_work(tmp_path):
    job = SlowJob(fault="line", ranks=2, delay=1).run()
    job.spans[1] = [(end, at.replace("augment", "pickle"), how) for end, at, how in job.spans[1]]
    assert causes(report_json(job.write(tmp_path))["pace"]) == [([1], "code", "train.py:50 main")]


def test_samples_that_have_lost_their_newlines_take_little_memory(tmp_path):
    path = SlowJob(ranks=1, seconds=1).run().write(tmp_path) / "rank0.samples"
    keys = "".join(f'{{"id":"1","key":{key},"state":"running"}}' for key in range(4000))
    path.write_text(path.read_text() + keys)
    tracemalloc.start()
    try:
        report_json(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_samples_are_read_as_people_pack_and_name_them(tmp_path):
    logs = SlowJob(fault="line", ranks=2).run().write(tmp_path / "logs")
    pace = report_json(logs)["pace"]
    assert pace["causes"]
    assert report_json(shutil.make_archive(tmp_path / "run", "gztar", logs))["pace"] == pace
    assert hybridlog("report", *logs.iterdir()).err == ""
    path = logs / "rank1.samples"
    text = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
    path.with_suffix(".samples.1.gz").write_bytes(gzip.compress(text))
    path.unlink()
    assert (report_json(logs)["pace"], hybridlog("report", logs).err) == (pace, "")


def test_a_damaged_line_gives_a_note_and_the_rest_counts(tmp_path):
    SlowJob(fault="line").run().write(tmp_path)
    path = tmp_path / "rank2.samples"
    lines = path.read_bytes().splitlines(keepends=True)
    lines[-4] = lines[-4][:60] + b"\n"
    path.write_bytes(b"".join(lines))
    assert causes(report_json(tmp_path)["pace"]) == [([1], "code", "data.py:60 augment")]
    assert f"{path}: skipped samples that are damaged" in hybridlog("report", tmp_path).err


@pytest.mark.parametrize(
    "damage", [('"state"', '"stale"'), ('"at":3', '"at":9', 1), ('"groups":[', '"groups":[null,')]
)
def test_samples_that_are_json_but_make_no_sense_give_a_note(tmp_path, damage):
    path = SlowJob(ranks=1).run().write(tmp_path) / "rank0.samples"
    path.write_text(path.read_text().replace(*damage))
    assert f"{path}: skipped samples that are damaged" in hybridlog("report", tmp_path).err


def test_a_later_version_is_skipped_with_a_note(tmp_path):
    path = SlowJob(ranks=1).run().write(tmp_path) / "rank0.samples"
    path.write_text(path.read_text().replace('"version":1', '"version":2'))
    assert report_json(tmp_path)["pace"] is None
    assert "its version is 2. Upgrade hybridlog." in hybridlog("report", tmp_path).err


def test_no_damage_to_the_samples_costs_the_verdict(tmp_path):
    SlowJob(fault="line", ranks=2, seconds=8, clock_errors=(0, 1)).run().write(tmp_path)
    choose = random.Random(0)
    junk = [b"", b"\n", b"9", b"-", b"999999999", b"1e9", b"[", b'"', b"null,", b"\xff", b"\\ud800"]
    for number in range(200):
        path = tmp_path / f"rank{number % 2}.samples"
        whole = path.read_bytes()
        data = bytearray(whole)
        for _ in range(choose.choice([1, 3, 20])):
            at = choose.randrange(len(data))
            data[at : at + choose.choice([0, 1, 2])] = choose.choice(junk)
        path.write_bytes(data)
        assert report_json(tmp_path)["summary"].startswith("ranks 0-1 finished; no failure")
        path.write_bytes(whole)


def test_a_pause_is_given_for_the_rank_that_the_others_waited_for(tmp_path):
    for rank, writer in enumerate(started_with_members(tmp_path, 3)):
        for began in (1, 201):
            writer.stall(began + 60, in_collective("barrier") if rank else ["train.py:70 save"])
            writer.progress(began + 90)
        writer.end(300)
    SlowJob(ranks=3, seconds=1).run().write(tmp_path / "other")
    for path in (tmp_path / "other").glob("*.samples"):
        path.rename(tmp_path / path.name)
    shutil.rmtree(tmp_path / "other")
    (pause,) = report_json(tmp_path)["pace"]["pauses"]
    assert (pause["ranks"], place(pause)) == ([0], "train.py:70 save")
    assert (pause["count"], pause["seconds"]) == (2, 180)
    assert (
        "Paused: rank 0 at train.py:70 save, 2 times, for 3 min"
        in hybridlog("report", tmp_path).out
    )


def test_a_functions_name_stays_text_in_a_terminal(tmp_path):
    for path in SlowJob(fault="line").run().write(tmp_path).glob("*.samples"):
        path.write_text(path.read_text().replace('"augment"', '"a\\u001b[2J\\nb"'))
    slow = hybridlog("report", tmp_path).out.splitlines()[1]
    assert "data.py:60 a\\x1b[2J b; the others" in slow
