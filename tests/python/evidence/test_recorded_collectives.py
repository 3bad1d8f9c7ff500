"""The groups and calls that real gloo ranks record at a stall or an error."""

import pytest
from harness import run_script
from recorded import WAITING, events

pytestmark = [pytest.mark.extended, pytest.mark.torch]

# Importing torch is most of a job's cost, so one process does that and forks all the jobs.
JOBS = """
import datetime, functools, os, signal, sys, time, traceback
import hybridlog, torch, torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

SHORT = datetime.timedelta(seconds=0.3)

def hang():
    time.sleep(600)

def transfers(rank):
    odd = dist.new_group([1, 3])
    dist.all_reduce(torch.ones(1))
    if rank < 2:
        (dist.recv if rank else dist.send)(torch.ones(1), 1 - rank)
    dist.all_reduce(torch.ones(1))
    yield
    if rank == 0:
        dist.recv(torch.ones(1))
    elif rank == 1:
        dist.send(torch.ones(1), group=odd, group_dst=1)
    elif rank == 2:
        dist.recv_object_list([None], src=0)
    else:
        dist.send_object_list([0], dst=1, group=odd)

def ahead(rank):
    dist.barrier()
    yield
    if rank == 0:
        works = [dist.all_reduce(torch.ones(size), async_op=True) for size in range(1, 7)]
        saver = threading.Thread(target=dist.all_gather_object, args=([0, 0], 0), name="saver")
        saver.start()

def mesh(rank):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    dist.new_group([0, 1, 3])
    yield
    if rank == 1:
        dist.all_reduce(torch.ones(1), group=mesh.get_group("dp"))

def many(rank):
    groups = [dist.new_group() for _ in range(34)]
    yield
    if rank == 0:
        work = dist.barrier(groups[-1], async_op=True)
        dist.recv(torch.ones(1), 1, groups[-2])

def forgotten(rank):
    early = dist.new_group()
    dist.barrier(early)
    for _ in range(20):
        dist.barrier()
    yield

def wrapped(rank):
    dist.barrier()
    yield
    if rank == 0:
        dist.all_reduce(torch.ones(1))

def paired(rank):
    dist.barrier()
    yield
    if rank == 0:
        dist.all_reduce(torch.ones(1))

def pipeline(rank):
    shapes = dict(input_args=torch.ones(1, 2), output_args=torch.ones(1, 2))
    stage = PipelineStage(torch.nn.Identity(), rank, 2, torch.device("cpu"), **shapes)
    schedule = ScheduleGPipe(stage, 2)
    schedule.step(*[torch.ones(2, 2)][rank:])
    yield
    if rank == 1:
        schedule.step()

def timeout(rank):
    group = dist.new_group()
    dist.barrier(group)
    yield
    try:
        if rank == 0:
            dist.distributed_c10d._set_pg_timeout(SHORT, group)
            dist.all_reduce(torch.ones(1), group=group)
        else:
            dist.all_reduce("no tensor", group=group)
    except Exception:
        traceback.print_exc()

def backward(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    yield
    try:
        if rank == 0:
            dist.distributed_c10d._set_pg_timeout(SHORT)
            model(torch.ones(1)).backward()
    except RuntimeError:
        traceback.print_exc()

def run(job, rank, size):
    os.makedirs(job.__name__, exist_ok=True)
    os.chdir(job.__name__)
    backend = "gloo"
    if job is wrapped:
        dist.set_debug_level(dist.DebugLevel.DETAIL)
    if job is forgotten:
        os.environ["TORCH_FR_BUFFER_SIZE"] = "8"
    if job is paired:  # gloo under another name is the only second backend that needs no GPU
        class Other(dist.ProcessGroupGloo):
            def name(self):
                return "other"
        create = functools.cache(lambda store, *rest: Other(dist.PrefixStore("2", store), *rest))
        dist.Backend.register_backend("other", create, devices=["cuda"])
        backend = "cpu:gloo,cuda:other"
    dist.init_process_group(backend, f"file://{os.getcwd()}/store", rank=rank, world_size=size)
    steps = job(rank)
    next(steps)
    hybridlog.setup(log_dir=".", stall_seconds=1)
    next(steps, None)
    hang()

sizes = dict.fromkeys([ahead, many, forgotten, wrapped, paired, pipeline, timeout, backward], 2)
sizes |= {transfers: 4, mesh: 4}
children = []
for job, size in sizes.items():
    for rank in range(size):
        children.append(os.fork())
        if children[-1] == 0:
            try:
                run(job, rank, size)
            except BaseException:
                traceback.print_exc()
            os.killpg(0, signal.SIGKILL)

def has_settled(job, rank):
    stalls = recorded("stall", f"{job.__name__}/rank{rank}.*.status")
    after = recorded("collectives", f"{job.__name__}/rank{rank}.*.status")
    return stalls and after and stalls[0]["hybridlog"]["idle"] >= 2

for job, size in sizes.items():
    for rank in range(size):
        wait_for(lambda: has_settled(job, rank))
for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none sees another end
    for child in children:
        os.kill(child, number)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    run_script(folder, WAITING + JOBS, env={"OMP_NUM_THREADS": 1})
    return lambda job, rank, at=-1: events(folder / job, "collectives", f"rank{rank}.jsonl")[at]


def progress(event):
    return {group["group"]: (group["entered"], group["completed"]) for group in event["groups"]}


def call(name, group, peer=None, thread=None):
    return {"thread": thread, "name": name, "group": group, "peer": peer}


def test_a_send_or_receive_has_its_group_and_the_global_rank_of_its_peer(recorded):
    assert [recorded("transfers", rank)["calls"] for rank in range(4)] == [
        [call("recv", "0")],
        [call("send", "1", 3)],
        [call("recv_object_list", "0", 0)],
        [call("send_object_list", "1", 1)],
    ]


def test_sends_are_not_counted_among_the_collectives(recorded):
    assert [progress(recorded("transfers", rank)) for rank in range(4)] == 2 * [
        {"0": (2, 2)},
        {"0": (2, 2), "1": (0, 0)},
    ]


def test_a_rank_that_ran_ahead_lists_from_the_first_collective_that_has_not_finished(recorded):
    ahead, late = recorded("ahead", 0), recorded("ahead", 1)
    assert (progress(ahead), progress(late)) == ({"0": (8, 1)}, {"0": (1, 1)})
    assert ahead["groups"][0]["last"] == [
        {"number": size + 1, "name": "all_reduce", "shapes": [[size]], "thread": None}
        for size in range(1, 5)
    ]
    assert (ahead["calls"], late["calls"]) == ([call("all_gather_object", "0", thread="saver")], [])


def test_groups_have_their_members_as_runs(recorded):
    event = recorded("mesh", 1)
    assert [(group["backend"], group["size"], group["members"]) for group in event["groups"]] == [
        ("gloo", 4, [[0, 3, 1]]),
        ("gloo", 2, [[1, 3, 2]]),
        ("gloo", 2, [[0, 1, 1]]),
        ("gloo", 3, [[0, 1, 1], [3, 3, 1]]),
    ]
    data_parallel = event["groups"][1]["group"]
    assert event["calls"] == [call("all_reduce", data_parallel)]
    assert progress(event)[data_parallel] == (1, 0)


def test_only_idle_groups_are_cut(recorded):
    assert list(progress(recorded("many", 0))) == [*map(str, range(32)), "33", "34"]


def test_a_group_that_has_left_the_flight_recorder_is_still_counted(recorded):
    assert progress(recorded("forgotten", 0)) == {"0": (20, 20), "1": (1, 1)}


def test_a_call_that_waits_in_the_debug_wrapper_has_not_been_entered(recorded):
    event = recorded("wrapped", 0)
    assert (progress(event), event["calls"]) == ({"0": (1, None)}, [call("all_reduce", "0")])
    assert event["groups"][0]["backend"] == "gloo"


def test_gloo_beside_another_backend_is_a_group_of_its_own(recorded):
    event = recorded("paired", 0)
    assert progress(event) == {"0": (0, None), "0:gloo": (2, 1)}
    assert event["calls"] == [call("all_reduce", "0:gloo")]


def test_a_stage_of_a_pipeline_waits_in_its_group(recorded):
    assert recorded("pipeline", 1)["calls"] == [call("batch_isend_irecv", "0")]


def test_a_collective_that_timed_out_has_not_finished_then_or_later(recorded):
    printed, stalled = recorded("timeout", 0, 0), recorded("timeout", 0)
    assert (printed["calls"], stalled["calls"]) == ([call("all_reduce", "1")], [])
    assert progress(printed) == progress(stalled) == {"0": (0, 0), "1": (2, 1)}


def test_a_call_that_was_refused_fails_no_collective(recorded):
    assert progress(recorded("timeout", 1)) == {"0": (0, 0), "1": (1, 1)}


def test_after_a_timeout_in_backward_it_is_unknown_what_has_finished(recorded):
    printed = recorded("backward", 0, 0)
    assert (printed["groups"][0]["completed"], printed["calls"]) == (None, [])
