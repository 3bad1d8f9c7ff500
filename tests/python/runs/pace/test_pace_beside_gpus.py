"""Which work of a host holds its GPU up, from the samples of simulator/slow_jobs.py."""

import random
import re

import pytest
from run_files import hybridlog, report_json
from simulator.slow_jobs import FAULTS, SlowJob, causes, pace_of


@pytest.mark.parametrize("step", [0.02, 0.05, 0.08, 0.13, 1])
@pytest.mark.parametrize("counts", ["steps", None])
def test_a_hosts_work_beside_its_busy_gpu_is_no_cause(tmp_path, counts, step):
    pace = pace_of(tmp_path, layout="gpus", prefetcher=1, step=step, counts=counts)
    assert (pace["causes"], pace["slowdown"]) == ([], 1)
    assert pace["waiting"] < 0.02
    hybridlog("report", tmp_path, "--html", tmp_path / "a.html")
    shares = re.findall(r">(\d+)% of the time</text>", (tmp_path / "a.html").read_text())
    assert len(shares) == 4 and max(map(int, shares)) < 5


@pytest.mark.parametrize("step", [0.05, 0.3])
def test_a_checkpoint_that_outlasts_the_gpus_queue_is_a_cause(tmp_path, step):
    job = SlowJob(layout="gpus", step=step, seconds=-1).run()
    for number in range(round(40 / step)):
        for rank in range(job.ranks):
            job._work(rank, "forward", 0.3 * step)
        job._work(0, "save", 10 * step * (number % 20 == 19))
        job._meet("item", 0.7 * step)
        job.step_times.append(job._now(0))
    assert causes(report_json(job.write(tmp_path))["pace"]) == [([0], "code", "train.py:70 save")]


@pytest.mark.parametrize("step", [0.01, 0.05, 0.13, 1])
@pytest.mark.parametrize("counts", ["steps", None])
@pytest.mark.parametrize("prefetcher", [None, 2])
def test_a_hosts_work_beside_its_idle_gpu_is_a_cause(tmp_path, prefetcher, counts, step):
    pace = pace_of(
        tmp_path, layout="gpus", fault="line", prefetcher=prefetcher, step=step, counts=counts
    )
    assert causes(pace) == [([1], "code", "data.py:60 augment")]
    assert pace["slowdown"] == pytest.approx(1.2, rel=0.1)


@pytest.mark.parametrize("step", [0.01, 0.05, 0.3])
@pytest.mark.parametrize(
    "settings", [{"syncs_every": 10}, {"syncs_every": 50, "counts": None}, {"passes": 30}]
)
def test_work_that_comes_many_times_between_two_syncs_is_no_cause(tmp_path, settings, step):
    job = SlowJob(layout="gpus", fault="line", delay=0.3, step=step, seconds=120, **settings).run()
    assert job.slowdown < 1.04
    assert causes(report_json(job.write(tmp_path))["pace"]) == []


@pytest.mark.parametrize(
    "settings", [{"passes": 16}, {"passes": 8, "counts": None}, {"syncs_every": 12, "counts": None}]
)
@pytest.mark.parametrize("seed", range(3))
def test_nor_is_it_if_no_step_counts_the_quick_passes(tmp_path, settings, seed):
    job = SlowJob(layout="gpus", fault="line", delay=0.3, step=0.01, seed=seed, **settings).run()
    assert job.slowdown < 1.04
    assert causes(report_json(job.write(tmp_path))["pace"]) == []


def test_the_turns_of_an_inner_loop_are_no_passes(tmp_path):
    job = SlowJob(layout="gpus", step=0.1, seconds=-1).run()
    for step in range(400):
        for _ in range(5):
            job._work(1, "load", 0.002), job._work(1, "augment", 0.006)
        job.take_step(step)
    assert causes(report_json(job.write(tmp_path))["pace"])[0] == ([1], *FAULTS["line"])


@pytest.mark.parametrize("seed", range(16))
def test_with_rare_syncs_a_host_is_named_if_it_is_slower_than_its_gpu(tmp_path, seed):
    choose = random.Random(seed)
    job = SlowJob(
        layout="gpus",
        fault="loader",
        ranks=choose.choice([2, 4, 8]),
        step=choose.choice([0.08, 0.2]),
        delay=choose.choice([0.3, 1.3, 2.5]),  # the host has 0.45 of a step to spare
        syncs_every=choose.choice([10, 20]),
        queue=choose.choice([1, 2, 5]),
        counts=choose.choice(["steps", None]),
        seed=seed,
    ).run()
    pace = report_json(job.write(tmp_path))["pace"]
    assert causes(pace) == [([1], *FAULTS["loader"])] * (job.delay > 1)
    even = SlowJob(**{**job.settings, "delay": job.delay / job.ranks}).run()
    assert 0.8 * job.slowdown / even.slowdown < pace["slowdown"] < 1.2 * job.slowdown


@pytest.mark.parametrize(("delay", "count"), [(0.3, 0), (1.3, 1)])
def test_so_it_is_with_no_syncs(tmp_path, delay, count):
    pace = pace_of(tmp_path, layout="gpus", fault="loader", delay=delay, syncs_every=10**6, queue=2)
    assert causes(pace) == [([1], *FAULTS["loader"])] * count


@pytest.mark.parametrize(
    ("delay", "syncs_every", "count"), [(0.3, 10**6, 0), (0.3, 10, 0), (1.3, 10, 1)]
)
@pytest.mark.parametrize("batch", [0.01, 0.08])
def test_an_evaluations_waits_say_nothing_of_the_training(
    tmp_path, batch, delay, syncs_every, count
):
    settings = {"delay": delay, "syncs_every": syncs_every, "queue": 2, "seconds": -1}
    job = SlowJob(layout="gpus", fault="loader", **settings).run()
    for step in range(240):
        job.take_step(step)
        for _ in range(round(4 / batch) * (step % 60 == 59)):
            job.done = max(job.done, *map(job._now, range(job.ranks))) + batch
            for rank in range(job.ranks):
                job._work(rank, "evaluate", batch / 3)
                job._wait(rank, "score", job.done)
    assert causes(report_json(job.write(tmp_path))["pace"]) == [([1], *FAULTS["loader"])] * count


@pytest.mark.parametrize(("queue", "count"), [(0.61, 0), (0.48, 1)])
def test_work_after_a_full_queue_costs_only_what_the_queue_does_not_cover(tmp_path, queue, count):
    """The work and the `fetch` after it take 0.6 of a step."""
    pace = pace_of(tmp_path, layout="gpus", prefetcher=1, queue=queue)
    assert causes(pace) == [([1], "code", "train.py:70 save")] * count
    assert pace["slowdown"] == pytest.approx(1 + 0.12 * count, rel=0.05)


def test_the_time_of_a_step_is_not_that_of_a_host_that_runs_ahead(tmp_path):
    pace = pace_of(tmp_path, layout="gpus", syncs_every=10, step=0.2)
    assert pace["seconds_per_step"] == pytest.approx(0.19, rel=0.1)


def test_a_wait_for_room_in_the_gpus_queue_does_not_empty_it(tmp_path):
    SlowJob(layout="gpus", fault="line").run().write(tmp_path)
    for path in tmp_path.glob("*.samples"):
        path.write_text(path.read_text().replace("[40,12]", '[40,12],"in_model":true'))
    assert causes(report_json(tmp_path)["pace"]) == []


@pytest.mark.parametrize(("batches", "every"), [(10, 20), (3, 6)])
def test_a_rank_that_evaluates_alone_is_named_though_it_waits_for_its_gpu(tmp_path, batches, every):
    job = SlowJob(layout="gpus", seconds=-1).run()
    for step in range(160):
        job.take_step(step)
        for _ in range(batches * (step % every == 2)):
            job._work(0, "evaluate", 0.03)
            job._wait(0, "score", job._now(0) + 0.1)
    assert causes(report_json(job.write(tmp_path))["pace"]) == [([0], "code", "train.py:91 test")]


@pytest.mark.parametrize(
    ("loading", "saving", "due"),
    [(0.005, 0.09, []), (0.06, 0, [([0], "data", "data.py:31 load_shard")])],
)
def test_a_ranks_own_sync_hides_its_work_before_and_exposes_that_after(
    tmp_path, loading, saving, due
):
    job = SlowJob(layout="gpus", ranks=8, seconds=-1).run()
    for step in range(200):
        for rank in range(job.ranks):
            job._work(rank, "load", loading)
        job.done = max(job.done, *map(job._now, range(job.ranks))) + 0.2
        for rank in range(job.ranks):
            job._work(rank, "forward", 0.05)
            job.entered[rank].append((job._now(rank), False))
            if rank == 0:
                job._work(0, "save", saving)
                job._wait(0, "item", job.done)
            if saving or step % 10 == 9:
                job._wait(rank, "score", job.done)
        job.step_times.append(job._now(0))
    assert causes(report_json(job.write(tmp_path))["pace"]) == due


@pytest.mark.parametrize(("every", "count"), [(1, 1), (4, 0)])
def test_work_between_item_and_a_long_copy_counts_if_each_step_has_both(tmp_path, every, count):
    job = SlowJob(layout="gpus", seconds=-1).run()
    for step in range(200):
        for rank in range(job.ranks):
            job._work(rank, "decode", 0.06 * (rank == 1))
            job._wait(rank, "score", max(job.done, job._now(rank)) + 0.06)
        job.done = max(map(job._now, range(job.ranks))) + 0.2
        for rank in range(job.ranks):
            job._work(rank, "forward", 0.03)
            job.entered[rank].append((job._now(rank), False))
            job._wait(rank, "item", job.done * (step % every == 0))
        job.step_times.append(job._now(0))
    job.write(tmp_path)
    assert [ranks for ranks, *_ in causes(report_json(tmp_path)["pace"])] == [[1]] * count


def test_a_host_that_hardly_waits_for_its_gpu_is_named_however_quick_the_steps(tmp_path):
    job = SlowJob(layout="gpus", step=0.05, seconds=-1).run()
    for _ in range(1000):
        job._work(1, "load", 0.03)
        for rank in range(job.ranks):
            job._work(rank, "forward", 0.03)
        job._meet("item", 0.001)
        job.step_times.append(job._now(0))
    found = causes(report_json(job.write(tmp_path))["pace"])
    assert found == [([1], "data", "data.py:31 load_shard")]
