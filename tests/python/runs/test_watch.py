"""`hybridlog watch` on jobs of other hosts, whose minutes pass in place of its pauses."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import environment
from run_files import Member, _shift, hybridlog, in_collective

READ_SHARD = ["data.py:31 read_shard"]


class StillWaiting(Exception):
    pass


class Rank(Member):
    """Writes at the present second of the scene, and renews its status file while it lives."""

    def __init__(self, scene, rank, size=2, attempt=0, skew=0):
        clock = {"host": f"node{rank}", "clock_error": scene.shift + skew}
        super().__init__(scene.logs, rank, size, pid=100 * (attempt + 1) + rank, **clock)
        self.scene, self.stuck_since = scene, None
        self.status_path = self.path.with_name(f"rank{rank}.{attempt}.status")
        keys = {"status_file": self.status_path.name, "main_thread": 1, "restart": attempt}
        self.start(scene.now, version=3, **keys)
        scene.alive.append(self)
        self.status_path.touch()
        self.renew()

    def renew(self):
        idle = 0 if self.stuck_since is None else self.scene.now - self.stuck_since
        event = {"event": "progress", "idle": idle}
        line = self.line(self.scene.now, "progress", logger="hybridlog", hybridlog=event)
        with self.status_path.open("r+") as file:
            file.write(line.ljust(400))
        if 60 <= idle < 60 + Scene.TICK:
            self.stall(self.scene.now, self.places, idle=idle)

    def hangs(self, places):
        self.stuck_since, self.places = self.scene.now, places

    def goes_on(self):
        self.stuck_since = None
        self.progress(self.scene.now)

    def vanishes(self):
        self.scene.alive.remove(self)

    def exits(self, status=0):
        self.vanishes()
        self.status_path.unlink()
        self.raises(self.scene.now, "bad batch") if status else self.end(self.scene.now)


class Scene:
    """A story is a generator, which yields the seconds that are to pass."""

    TICK = 5

    def __init__(self, logs, monkeypatch):
        self.logs, self.now, self.alive, self.shift = logs, 0, [], _shift(0)
        monkeypatch.setattr(time, "sleep", self._sleep)
        monkeypatch.setattr(time, "process_time", lambda: 0)  # so that every pause is the same
        monkeypatch.setattr("hybridlog._runs.watch.waiting._SHORTEST_PAUSE", self.TICK)

    def ranks(self, **keys):
        return [Rank(self, rank, **keys) for rank in range(2)]

    def watch(self, story, *flags):
        """What comes before the story's first `yield` happens before the command starts."""
        self._story, self._until = story, next(story) + self.now
        return hybridlog("watch", self.logs, *flags)

    def _sleep(self, seconds):
        self.now += seconds
        for rank in self.alive:
            rank.renew()
        if self.now >= self._until:
            if (pause := next(self._story, None)) is None:
                raise StillWaiting
            self._until = self.now + pause


@pytest.fixture
def scene(tmp_path, monkeypatch):
    return Scene(tmp_path / "logs", monkeypatch)


def finish(ranks):
    for rank in ranks:
        rank.exits()
    yield 15


def hang(ranks):
    ranks[0].hangs(in_collective())
    ranks[1].hangs(READ_SHARD)


def test_it_waits_for_the_folder_and_for_a_rank_that_starts_late(scene):
    def story():
        yield 700
        first = Rank(scene, 0)
        yield 50
        first.exits()
        yield 200
        yield from finish([Rank(scene, 1)])

    result = scene.watch(story())
    assert (result.status, scene.now) == (0, 950 + 5)
    assert result.out == hybridlog("report", scene.logs).out
    assert result.err.count("waiting: cannot read") == 1


def test_it_says_why_it_waits_on_a_file_with_no_records(scene, tmp_path):
    def story():
        yield 10
        yield from finish(scene.ranks())

    (tmp_path / "train.py").write_text("import torch\n")
    result = scene.watch(story(), tmp_path / "train.py")
    assert result.err.count(f"waiting: {tmp_path / 'train.py'} has no record") == 1


@pytest.mark.parametrize("skew", [0, -3600, 3600])
def test_a_stall_that_ends_is_forgotten_and_one_that_lasts_gives_3(scene, skew):
    def story():
        ranks = scene.ranks(skew=skew)
        yield 30
        hang(ranks)
        yield 590
        for rank in ranks:
            rank.goes_on()
        yield 80
        hang(ranks)
        yield 700

    result = scene.watch(story(), "--json")
    stall = json.loads(result.out)["stall"]
    assert (result.status, stall["rank"], stall["host"]) == (3, 1, "node1")
    assert scene.now == 700 + 600 + 5


def test_ranks_may_wait_any_time_for_one_that_makes_progress(scene):
    def story():
        ranks = scene.ranks()
        yield 10
        ranks[0].hangs(in_collective("barrier"))
        yield 300
        yield from finish(ranks)

    assert scene.watch(story(), "--stall-seconds", 100).status == 0


def test_a_status_file_that_lags_adds_nothing_to_a_stall(scene):
    def story():
        ranks = scene.ranks()
        yield 10
        hang(ranks)
        yield 90
        scene.alive.clear()
        yield 100
        scene.alive += ranks
        yield from finish(ranks)

    assert scene.watch(story(), "--stall-seconds", 100).status == 0


def test_it_outlasts_a_restart_and_reports_the_failure_that_has_none(scene):
    def story():
        yield 5
        for attempt in range(2):
            ranks = scene.ranks(attempt=attempt)
            yield 50
            ranks[attempt].exits(1)
            ranks[1 - attempt].signal(scene.now + 1).exits()
            yield 280
        yield 100

    result = scene.watch(story(), "--json")
    report = json.loads(result.out)
    assert (result.status, report["attempt"], report["first_failure"]["rank"]) == (1, 2, 1)
    assert scene.now == 385 + 300 + 5


def test_ranks_that_answer_sigterm_with_status_0_may_be_restarted(scene):
    def story():
        ranks = scene.ranks()
        yield 50
        for rank in ranks:
            rank.signal(scene.now).exits()
        yield 100
        yield from finish(scene.ranks(attempt=1))

    assert json.loads(scene.watch(story(), "--json").out)["attempt"] == 2


@pytest.mark.parametrize("skew", [0, 3600])
def test_a_job_that_falls_silent_is_gone(scene, skew):
    def story():
        ranks = scene.ranks(skew=skew)
        yield 50
        for rank in ranks:
            rank.vanishes()
        yield 300

    result = scene.watch(story(), "--json", "--stall-seconds", 60)
    assert (result.status, json.loads(result.out)["first_failure"]["kind"]) == (1, "killed")
    assert scene.now == 50 + 125 + 60 + 5


@pytest.mark.parametrize("end", ["finished", "failed", "killed in a stall"])
def test_an_old_jobs_files_are_not_the_new_ones(scene, end):
    def story():
        scene.now = -1000
        old = scene.ranks()
        scene.now = -10
        for rank in old:
            if end == "killed in a stall":
                rank.stall(scene.now, READ_SHARD, idle=900).vanishes()
            else:
                rank.exits(end == "failed")
        scene.now = 0
        yield 50
        for rank in old:  # as logrotate does
            rank.path.with_suffix(".jsonl.1.gz").write_bytes(gzip.compress(rank.path.read_bytes()))
            rank.path.unlink()
        yield 700
        yield from finish(scene.ranks(attempt=1))

    result = scene.watch(story(), "--json")
    assert (result.status, json.loads(result.out)["attempt"]) == (0, 2)
    assert "waiting for a new job" in result.err


@pytest.mark.parametrize("status", [0, 1])
def test_a_job_that_began_and_ended_just_before_is_the_new_one(scene, status):
    def story():
        for rank in scene.ranks():
            rank.exits(status)
        yield 50

    assert scene.watch(story(), "--stall-seconds", 30).status == status


def test_a_job_that_has_long_been_running_is_followed(scene):
    def story():
        scene.now = -5000
        ranks = scene.ranks()
        scene.now = -100
        ranks[0].exits()
        scene.now = 0
        yield 50
        yield from finish(ranks[1:])

    assert scene.watch(story()).status == 0


def renamed(path):
    start = path.read_text().splitlines(keepends=True)[-1]
    path.rename(f"{path}.1")
    path.write_text(start)


def replaced(path):
    shutil.copy(path, path.with_name(".new"))
    os.replace(path.with_name(".new"), path)


def truncated(path):
    shutil.copy(path, f"{path}.1")
    path.write_text("")


def packed(path):
    truncated(path)
    Path(f"{path}.1.gz").write_bytes(gzip.compress(Path(f"{path}.1").read_bytes()))
    os.unlink(f"{path}.1")


@pytest.mark.parametrize("rotate", [renamed, replaced, truncated, packed])
def test_it_keeps_its_place_through_rotation(scene, rotate):
    def story():
        yield 5
        for rank in scene.ranks():
            rank.exits(1)
        yield 5
        ranks = scene.ranks(attempt=1)
        yield 20
        for rank in ranks:
            rotate(rank.path)
        yield 200
        yield from finish(ranks)

    assert (scene.watch(story(), "--stall-seconds", 60).status, scene.now) == (0, 235)


def test_parts_are_read_in_the_order_of_their_lines_whenever_they_were_written(scene):
    def story():
        scene.now = -5000
        for rank in scene.ranks():
            rank.exits(1)
            rank.path.rename(rank.path.with_suffix(".kept.jsonl"))
        scene.now = -4000
        ranks = scene.ranks(attempt=1)
        for rank in ranks:
            os.utime(rank.path, (1, 1))
        scene.now = 0
        yield 50
        yield from finish(ranks)

    assert scene.watch(story()).status == 0


def test_a_folder_that_vanishes_is_no_proof_that_the_job_has(scene):
    def story():
        ranks = scene.ranks()
        yield 20
        scene.alive.clear()
        scene.logs.rename(scene.logs.with_name("unmounted"))
        yield 300
        scene.logs.with_name("unmounted").rename(scene.logs)
        scene.alive += ranks
        yield 20
        yield from finish(ranks)

    assert scene.watch(story(), "--stall-seconds", 60).status == 0


def test_it_reads_only_what_is_new(scene):
    def bytes_read():
        return int(Path("/proc/thread-self/io").read_text().split()[1])

    def story():
        ranks = scene.ranks()
        with ranks[0].path.open("a") as file:
            file.write(ranks[0].line(0, "x" * 1000) * 1000)
        yield 5
        before = bytes_read()
        for _ in range(20):
            ranks[0].log(scene.now, "forward")
            yield 5
        assert bytes_read() - before < 100_000

    with pytest.raises(StillWaiting):
        scene.watch(story())


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "10m"])
def test_a_bad_time_is_refused(tmp_path, seconds):
    result = hybridlog("watch", tmp_path, "--stall-seconds", seconds)
    assert result.status == 2
    assert "is no number of seconds" in result.err


STOPS = """
import signal, hybridlog
signal.alarm(60)
hybridlog.setup(log_dir="logs")
signal.raise_signal(signal.SIGSTOP)
"""


@pytest.fixture
def stopped_ranks(tmp_path):
    """Two real processes, which end well once they go on."""
    command = [sys.executable, "-c", STOPS]
    ranks = [
        subprocess.Popen(command, cwd=tmp_path, env=environment(RANK=rank, WORLD_SIZE=2))
        for rank in range(2)
    ]
    for rank in ranks:
        os.waitid(os.P_PID, rank.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    yield ranks
    for rank in ranks:
        rank.kill()
        rank.wait()


def test_it_waits_out_a_job_that_is_suspended_on_this_machine(scene, stopped_ranks):
    def story():
        yield 1000
        for rank in stopped_ranks:
            rank.send_signal(signal.SIGCONT)
            rank.wait()
        yield 15

    result = scene.watch(story())
    assert (result.status, result.err.count("all ranks are stopped")) == (0, 1)


def test_a_stopped_rank_that_outlives_its_peer_is_no_suspended_job(scene, stopped_ranks):
    def story():
        yield 30
        stopped_ranks[0].kill()
        stopped_ranks[0].wait()
        yield 1000

    assert scene.watch(story()).status == 1
