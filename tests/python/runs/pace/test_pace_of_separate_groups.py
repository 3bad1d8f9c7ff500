"""Jobs whose ranks do not all meet, as in an ensemble, from simulator/slow_jobs.py."""

import re

import pytest
from harness import extended
from run_files import hybridlog, place, report_json
from simulator.slow_jobs import Ensemble, SlowJob, ensemble

AUGMENT = "data.py:60 augment"


def causes(folder):
    found = report_json(folder)["pace"]["causes"]
    return [(one["ranks"], one["kind"], place(one)) for one in found]


@pytest.mark.parametrize("seeds", [range(20), extended(range(20, 120))])
def test_only_ranks_that_their_own_groups_wait_for_are_named(tmp_path, seeds):
    named = late = 0
    for seed in seeds:
        job = ensemble(seed)
        ranks = {rank for own, *_ in causes(job.write(tmp_path / str(seed))) for rank in own}
        assert ranks <= job.late_ranks, seed
        named, late = named + len(ranks), late + len(job.late_ranks)
    assert named > 0.8 * late  # the rest are past the limits of docs/slow-jobs.md


@pytest.mark.parametrize(
    "settings",
    [
        {"counts": "steps"},
        {"counts": None},
        {"counts": "optimizer_steps", "clock_errors": (0, 0.4), "layout": "gpus"},
    ],
)
def test_each_group_is_judged_by_itself_though_all_have_one_pace(tmp_path, settings):
    groups = [
        SlowJob(ranks=2, step=0.4, fault="line", delay=0.25, **settings),
        SlowJob(ranks=2, step=0.5, seed=1, **settings),
        SlowJob(ranks=2, step=0.25, fault="line", delay=1, slow_rank=0, seed=2, **settings),
    ]
    assert causes(Ensemble(groups).run().write(tmp_path)) == [
        ([4], "code", AUGMENT),
        ([1], "code", AUGMENT),
    ]
    assert report_json(tmp_path)["pace"]["slowdown"] == pytest.approx(2 / 1.5, rel=0.05)
    result = hybridlog("report", tmp_path)
    assert "the ranks form 3 groups that seldom or never meet" in result.err
    assert re.search(r"^Slow: rank 4 .* about 1\.3 times as fast\nAlso, rank 1 ", result.out, re.M)


@pytest.mark.parametrize("counts", ["steps", None])
@pytest.mark.parametrize("period", [1, 8, 30])
def test_a_group_that_another_waits_for_as_a_whole_is_named(tmp_path, period, counts):
    groups = [SlowJob(ranks=2, step=step, counts=counts) for step in (0.25, 0.35)]
    found = causes(Ensemble(groups, period).run().write(tmp_path))
    assert {tuple(ranks) for ranks, *_ in found} == {(2, 3)}


def test_a_group_that_nobody_waits_for_is_not_named_though_all_meet_at_times(tmp_path):
    groups = [SlowJob(ranks=2, step=0.2, fault="line", delay=1), SlowJob(ranks=2, step=0.4, seed=1)]
    assert causes(Ensemble(groups, period=20).run().write(tmp_path)) == [([1], "code", AUGMENT)]


def test_a_delay_that_moves_is_found_among_subgroups_that_meet_in_each_step(tmp_path):
    job = SlowJob(fault="batches", delay=0.5).run()
    job.write(tmp_path)
    for rank in range(4):  # a mesh of two by two, with no collective of all
        path = tmp_path / f"rank{rank}.samples"
        mesh = rf'"groups":[{10 + rank // 2},\1,{20 + rank % 2},\1]'
        path.write_text(re.sub(r'"groups":\[1,(\d+)]', mesh, path.read_text()))
    assert causes(tmp_path) == [([0, 1, 2, 3], "code", "model.py:20 forward")]


def test_groups_that_met_only_in_the_first_half_are_not_compared(tmp_path):
    groups = [SlowJob(ranks=2, step=0.2, fault="line", delay=1), SlowJob(ranks=2, step=0.4, seed=1)]
    for group in Ensemble(groups).run().groups:
        group.entered = [[(time, time < 50) for time, _ in own] for own in group.entered]
    assert causes(Ensemble(groups).write(tmp_path)) == [([1], "code", AUGMENT)]


def two_pipelines(other_step, **settings):
    """They send in one process group. One has a slow stage, and the other's stages never wait."""
    uneven = SlowJob(ranks=2, layout="pipeline", fault="stage", delay=1, **settings)
    busy = SlowJob(ranks=2, layout="pipeline", step=other_step, **settings)
    job = Ensemble([uneven, busy]).run()
    busy.spans = [[(end, "forward", "running") for end, *_ in own] for own in busy.spans]
    for group in job.groups:
        group.entered = [[(time, True) for time, _ in own] for own in group.entered]
    return job


@pytest.mark.parametrize("counts", ["steps", None])
def test_pipelines_in_one_process_group_are_told_apart_by_their_peers(tmp_path, counts):
    job = two_pipelines(0.5, counts=counts)
    for own in job.groups[0].spans:  # it has no collective
        own[:] = [(end, "forward" if at == "all_reduce" else at, how) for end, at, how in own]
    assert causes(job.write(tmp_path)) == [([1], "code", "model.py:20 forward")]


@pytest.mark.parametrize(("counts", "other_step"), [("steps", 0.51), (None, 0.5)])
@pytest.mark.parametrize("is_asynchronous", [False, True])
def test_ranks_that_may_be_a_pipeline_of_their_own_are_not_named(
    tmp_path, is_asynchronous, counts, other_step
):
    job = two_pipelines(other_step, counts=counts, is_asynchronous=is_asynchronous)
    assert {2, 3}.isdisjoint(rank for own, *_ in causes(job.write(tmp_path)) for rank in own)


@pytest.mark.parametrize("seed", [2, 9, 11, 31, 50, 92])
@pytest.mark.parametrize("period", [2, 3])
def test_subgroups_that_meet_every_few_steps_get_no_innocent_rank_named(tmp_path, period, seed):
    job = ensemble(seed, period)
    assert {rank for own, *_ in causes(job.write(tmp_path)) for rank in own} <= job.late_ranks


@pytest.mark.parametrize("layout", ["data", "gpus"])
def test_ranks_in_lockstep_are_compared_though_their_groups_are_not_counted(tmp_path, layout):
    job = SlowJob(layout=layout, fault="line", slow_rank=3).run()
    job.entered[2:] = [], []
    assert causes(job.write(tmp_path)) == [([3], "code", AUGMENT)]


@pytest.mark.parametrize("period", [3, 20])
def test_an_evaluator_that_is_meant_to_wait_gets_nobody_named(tmp_path, period):
    trainers, evaluator = SlowJob(ranks=3, step=0.2), SlowJob(ranks=1, step=0.08)
    Ensemble([trainers, evaluator], period).run()
    evaluator.spans[0] = [
        (end, at if at in ("import", "barrier") else "save", how if at == "barrier" else "running")
        for end, at, how in evaluator.spans[0]
    ]
    evaluator.entered[0] = [one for one in evaluator.entered[0] if one[1]]
    trainers.write(tmp_path, 0, 4)
    assert causes(evaluator.write(tmp_path, 3, 4)) == []
    assert report_json(tmp_path)["pace"]["slowdown"] < 1.02


def test_workers_are_not_named_for_a_server_that_waits_for_them(tmp_path):
    job = SlowJob(seconds=-1, counts=None).run()
    for _ in range(200):
        for rank in (1, 2, 3):
            job._work(rank, "forward", 0.2)
            job._wait(0, "recv", job._now(rank), rank)
            job.entered[rank].append((job._now(rank), True))
        job._work(0, "save", 0.01)
        job.entered[0].append((job._now(0), True))
    pace = report_json(job.write(tmp_path))["pace"]
    assert (pace["causes"], pace["slowdown"]) == ([], pytest.approx(1, abs=0.02))


@pytest.mark.parametrize("stays", [False, True])
def test_a_coordinator_that_leaves_or_idles_hides_nothing(tmp_path, stays):
    coordinator = SlowJob(ranks=1, counts=None, seconds=-1).run()
    coordinator._wait(0, "barrier", 80 * stays)
    coordinator.write(tmp_path, 0, 4)
    SlowJob(ranks=3, fault="line").run().write(tmp_path, 1, 4)
    assert causes(tmp_path) == [([2], "code", AUGMENT)]
    assert report_json(tmp_path)["pace"]["seconds_per_step"] == pytest.approx(0.3, rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_subgroups_own_meetings_are_not_taken_for_the_jobs(tmp_path, seed):
    slow = SlowJob(ranks=2, step=0.1, fault="link", delay=1, seed=seed)
    job = Ensemble([slow, SlowJob(ranks=2, step=0.1, seed=seed + 9)], period=3).run()
    assert [ranks for ranks, *_ in causes(job.write(tmp_path))] == [[]]


@pytest.mark.parametrize("counts", ["steps", None])
def test_ranks_that_wait_only_for_their_own_gpus_hold_nobody_up(tmp_path, counts):
    groups = [SlowJob(ranks=1, layout="gpus", counts=counts, seed=seed) for seed in range(3)]
    groups[0].fault, groups[0].slow_rank, groups[0].delay = "loader", 0, 1
    pace = report_json(Ensemble(groups).run().write(tmp_path))["pace"]
    assert (pace["causes"], pace["waiting"], pace["slowdown"]) == ([], 0, 1)


def test_a_rank_that_enters_no_collective_is_left_out(tmp_path):
    SlowJob(ranks=2, counts=None, fault="line", delay=0.7).run().write(tmp_path, 0, 3)
    alone = SlowJob(ranks=1, counts=None, seed=1).run()
    alone.spans = [[span for span in alone.spans[0] if span[1] != "all_reduce"]]
    alone.entered = [[]]
    assert causes(alone.write(tmp_path, 2, 3)) == [([1], "code", AUGMENT)]


def test_ranks_with_no_gpus_are_compared_though_their_backend_counts_nothing(tmp_path):
    job = SlowJob(fault="line").run()
    job.entered = [[]] * job.ranks
    assert causes(job.write(tmp_path)) == [([1], "code", AUGMENT)]


def test_of_many_groups_the_most_uneven_are_judged(tmp_path):
    groups = [SlowJob(ranks=2, seed=seed) for seed in range(20)]
    groups[-1].fault, groups[-1].delay = "line", 1
    assert causes(Ensemble(groups, seconds=15).run().write(tmp_path)) == [([39], "code", AUGMENT)]


def test_the_page_shows_no_rank_as_waited_for_by_another_group(tmp_path):
    groups = [SlowJob(ranks=2, fault="link", delay=2), SlowJob(ranks=2, seed=1)]
    hybridlog("report", Ensemble(groups).run().write(tmp_path), "--html", tmp_path / "a.html")
    shares = re.findall(r">(\d+)% of the time</text>", (tmp_path / "a.html").read_text())
    assert len(shares) == 4 and max(map(int, shares)) < 5
