"""Where the rank comes from, and the loggers that filter by it."""

import json
import logging
import re
import threading

import hybridlog
import pytest
from harness import missing, torchrun

SLURM = {"SLURM_PROCID": 5, "SLURM_STEP_NUM_TASKS": 8, "SLURM_LOCALID": 1}
SBATCH = {"SLURM_PROCID": 0, "SLURM_NTASKS": 8, "SLURM_LOCALID": 0}
TORCHRUN = {"RANK": 3, "LOCAL_RANK": 1, "WORLD_SIZE": 4}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": 6, "OMPI_COMM_WORLD_SIZE": 16, "OMPI_COMM_WORLD_LOCAL_RANK": 2}
LIGHTNING = {"NODE_RANK": 0, "LOCAL_RANK": 1, "WORLD_SIZE": 2}

LAUNCHERS = {
    "none": ({}, None),
    "torchrun": (TORCHRUN, (3, 1, 4)),
    "torchrun under srun": ({**SLURM, "SLURM_PROCID": 0, **TORCHRUN}, (3, 1, 4)),
    "srun": (SLURM, (5, 1, 8)),
    "empty RANK": ({**SLURM, "RANK": ""}, (5, 1, 8)),
    "LOCAL_RANK=-1": ({"LOCAL_RANK": -1}, None),
    "sbatch with no srun": (SBATCH, None),
    "Open MPI in an allocation": ({**SLURM, **OPEN_MPI}, (6, 2, 16)),
    "MPICH in an allocation": (
        {**SLURM, "PMI_RANK": 2, "PMI_SIZE": 3, "MPI_LOCALRANKID": 0},
        (2, 0, 3),
    ),
    "Lightning": (LIGHTNING, (1, 1, 2)),
    "Lightning in one task": ({**SBATCH, "SLURM_STEP_NUM_TASKS": 1, **LIGHTNING}, (1, 1, 2)),
    "Lightning's second node": ({**LIGHTNING, "NODE_RANK": 1, "WORLD_SIZE": 8}, (5, 1, 8)),
}

BOTH_LANGUAGES = """
    hybridlog.setup(console_ranks="all", format="%(message)s")
    facts = logging.Formatter("%(rank)d %(local_rank)d %(world_size)d")
    logging.root.addHandler(logging.StreamHandler(sys.stdout))
    logging.root.handlers[-1].setFormatter(facts)
    probe.info_on_rank(hybridlog.get_rank())
    probe.info_on_rank(hybridlog.get_rank() + 1)
    logging.info("python")
"""


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_tag_comes_from_the_launchers_variables(script, launcher):
    env, place = LAUNCHERS[launcher]
    result = script(BOTH_LANGUAGES, env=env)
    rank, local_rank, world_size = place or (0, 0, 1)
    tag = f"[Rank {rank}] " if place else ""
    assert result.stdout == f"{rank} {local_rank} {world_size}\n" * 2
    assert result.stderr == f"{tag}only rank {rank}\n{tag}python\n"


def test_a_rank_that_is_no_number_gives_the_next_source_and_one_warning(script):
    result = script(BOTH_LANGUAGES, env={**SLURM, "RANK": "abc"})
    assert result.stdout == "5 1 8\n" * 2
    assert result.stderr.count("RANK='abc'") == 1


def test_set_rank_beats_the_launcher_and_keeps_what_it_leaves_out(script):
    result = script("if True:\n    hybridlog.set_rank(2)" + BOTH_LANGUAGES, env=TORCHRUN)
    assert result.stdout == "2 1 4\n" * 2


@pytest.mark.parametrize(
    ("arguments", "error", "name"),
    [((-1,), ValueError, "rank"), ((2, 2), ValueError, "world_size"), (("1",), TypeError, "rank")],
)
def test_set_rank_refuses_what_cannot_be_a_rank(arguments, error, name):
    with pytest.raises(error, match=name):
        hybridlog.set_rank(*arguments)
    assert hybridlog.get_rank() == 0


def test_get_logger_gives_the_standard_logger_with_one_stdout_handler(script):
    result = script("""
        def train():
            logger = hybridlog.get_logger("probe", hybridlog.DEBUG)
            assert logger is logging.getLogger("probe") is hybridlog.get_logger("probe")
            assert len(logger.handlers) == 1 and not logger.propagate
            logger.info("every %s", "call", ranks=[3])
            logger.exception("failed", ranks=1, exc_info=False)
            probe.debug(b"native")
            hybridlog.get_logger("probe", hybridlog.ERROR)
            assert logger.level == hybridlog.DEBUG
        train()
    """)
    assert re.sub(r"^\[.*?\]|:\d+", "", result.stdout, flags=re.M).splitlines() == [
        "[INFO][main.py:train] every call",
        "[ERROR][main.py:train] failed",
        "[DEBUG][probe.cpp:debug] native",
        "[WARNING][main.py:train] logger 'probe' already has the level DEBUG; "
        "not changing it to ERROR",
    ]


def test_in_a_job_get_logger_tags_lines_and_filters_by_rank(script):
    result = script(
        """
        logger = hybridlog.get_logger("probe", format="%(message)s")
        logger.addFilter(lambda record: not record.getMessage().startswith("["))
        for ranks in (3, (0, 3), -1, 0, [1, 2], [], "all"):
            logger.info("%s", str(ranks).strip("[]"), ranks=ranks)
        probe.info(b"native")
        """,
        env=TORCHRUN,
    )
    assert result.stdout.splitlines() == [
        f"[Rank 3] {text}" for text in (3, (0, 3), -1, "all", "native")
    ]
    assert "ranks='all'" in result.stderr


@pytest.mark.parametrize("setup_first", [True, False])
def test_with_setup_get_loggers_records_go_once_through_its_handlers(script, tmp_path, setup_first):
    steps = ["hybridlog.setup(log_dir='.', format='%(message)s')", "hybridlog.get_logger('probe')"]
    result = script(
        "\n".join(steps if setup_first else steps[::-1])
        + "\nprobe.info(b'native')\nhybridlog.get_logger('probe').info('python', ranks=0)"
    )
    assert (result.stdout, result.stderr) == ("", "native\npython\n")
    assert (tmp_path / "rank0.log").read_text().count("native") == 1


@pytest.mark.parametrize(
    ("rank", "launcher", "level"), [(0, "pytorch", 20), (1, "pytorch", 40), (1, "slurm", 20)]
)
def test_init_logger_gives_only_rank_zero_a_file(script, tmp_path, rank, launcher, level):
    result = script(
        f"""
        logger = logging.getLogger("probe")
        for _ in range(2):
            hybridlog.init_logger(logger, "new/run.log", {launcher!r})
        probe.info(b"native")
        print(logger.level)
        """,
        env={"RANK": rank, "WORLD_SIZE": 2},
    )
    assert int(result.stdout) == level
    assert (tmp_path / "new/run.log").exists() == (rank == 0)
    if rank == 0:
        first, second = (tmp_path / "new/run.log").read_text().splitlines()
        assert first.endswith("]  Running task with log file: new/run.log")
        assert re.fullmatch(
            r"probe \[INFO\] .* \[File: probe.cpp Function: info at .*\]  native", second
        )


def test_init_logger_writes_to_an_fsspec_url(probe, logger):
    import fsspec

    store = fsspec.filesystem("memory")
    store.pipe("/logs/run.log", b"earlier\n")
    for _ in range(2):
        hybridlog.init_logger(logger, "memory://logs/run.log")
    probe.info(b"native")
    earlier, running, native = store.cat("/logs/run.log").decode().splitlines()
    assert (earlier, native[-6:]) == ("earlier", "native")
    assert running.endswith("Running task with log file: memory://logs/run.log")
    with pytest.raises(ValueError, match="nowhere"):
        hybridlog.init_logger(logger, "nowhere://run.log")


@pytest.fixture
def ftp_server(tmp_path):
    try:
        from pyftpdlib import authorizers, handlers, servers
    except ImportError:
        missing("pyftpdlib")

    class Handler(handlers.FTPHandler):
        authorizer = authorizers.DummyAuthorizer()

    (tmp_path / "served").mkdir()
    Handler.authorizer.add_user("user", "secret", str(tmp_path / "served"), perm="elradfmw")
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    server = servers.FTPServer(("127.0.0.1", 0), Handler)
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            server.serve_forever(timeout=0.02, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve)
    thread.start()
    yield f"127.0.0.1:{server.address[1]}"
    stop.set()
    thread.join()


def test_init_logger_uploads_to_a_real_server_by_the_end_of_the_run(script, tmp_path, ftp_server):
    url = f"ftp://user:secret@{ftp_server}/logs/run.log"
    for _ in range(2):
        script(f"hybridlog.init_logger(logging.getLogger('probe'), {url!r})\nprobe.count_up(2)")
    lines = (tmp_path / "served/logs/run.log").read_text().splitlines()
    shown = f"Running task with log file: ftp://user:***@{ftp_server}/logs/run.log"
    assert [line.split("]  ")[1] for line in lines] == [shown, "record 0", "record 1"] * 2


def tagged(folder):
    """Each file's messages, with the rank on each."""
    lines = {
        path.stem: [json.loads(line) for line in path.read_text().splitlines()]
        for path in folder.glob("rank*.jsonl")
    }
    return {
        name: [(line["rank"], line["message"]) for line in found if "hybridlog" not in line]
        for name, found in lines.items()
    }


@pytest.mark.extended
@pytest.mark.torch
def test_a_torchrun_job_tags_filters_and_waits_for_nobody(script, tmp_path):
    result = script(
        """
        hybridlog.setup(log_dir=".", format="%(message)s")
        logger = hybridlog.get_logger("job")
        probe.info(b"before")
        import torch.distributed as dist
        dist.init_process_group("gloo")
        rank = dist.get_rank()
        odd = dist.new_group([1, 3])
        logger.info("first of odd", ranks=0, group=odd)
        logger.info("all of odd", group=odd)
        if rank == 1:  # the others are in a collective of their own, and would never join one here
            logger.info("alone", ranks=1, group=dist.group.WORLD)
        if rank == 3:
            probe.error(b"trouble")
        dist.barrier()
        dist.destroy_process_group()
        probe.info(b"after")
        """,
        launcher=torchrun(4),
        timeout=240,
    )
    during = {
        0: [],
        1: ["first of odd", "all of odd", "alone"],
        2: [],
        3: ["all of odd", "trouble"],
    }
    assert tagged(tmp_path) == {
        f"rank{rank}": [(rank, text) for text in ("before", *texts, "after")]
        for rank, texts in during.items()
    }
    assert re.findall(r"\[Rank \d\] .*", result.stderr) == [
        "[Rank 0] before",
        "[Rank 3] trouble",
        "[Rank 0] after",
    ]


@pytest.mark.extended
@pytest.mark.torch
def test_under_mp_spawn_the_process_group_gives_the_rank(script, tmp_path):
    result = script(
        """
        import multiprocessing

        def load():
            probe.info(b"worker")

        def train(rank):
            import torch.distributed as dist
            dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
            probe.info(b"during")
            dist.barrier()
            dist.destroy_process_group()
            logging.info("after")
            worker = multiprocessing.get_context("spawn").Process(target=load)
            worker.start()
            worker.join()

        if __name__ == "__main__":
            import torch.multiprocessing
            hybridlog.setup(log_dir=".", format="%(message)s")
            torch.multiprocessing.spawn(train, nprocs=2)
        """,
        timeout=240,
    )
    texts = ("during", "after", "worker")
    assert tagged(tmp_path) == {f"rank{rank}": [(rank, text) for text in texts] for rank in (0, 1)}
    assert re.findall(r"\[Rank \d\] .*", result.stderr) == [f"[Rank 0] {text}" for text in texts]


def test_get_logger_after_setup_reaches_the_root_whatever_the_logger_was(script):
    result = script("""
        hybridlog.setup(format="%(message)s")
        logging.getLogger("main").propagate = False
        hybridlog.get_logger().info("shown")
    """)
    assert result.stderr == "shown\n"


def test_a_killed_run_does_not_cost_a_url_its_earlier_lines(script, tmp_path):
    (tmp_path / "run.log").write_text("earlier\n")
    url = f"local://{tmp_path}/run.log"
    script(f"hybridlog.init_logger(logging.root, {url!r})\nos.kill(os.getpid(), 9)", status=-9)
    earlier, running = (tmp_path / "run.log").read_text().splitlines()
    assert (earlier, "Running task" in running) == ("earlier", True)
