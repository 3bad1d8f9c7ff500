"""Which frame `report` calls the user's, and which ranks it groups."""

import pytest
from run_files import hybridlog, report_json, started

SITE = "/opt/conda/envs/train/lib/python3.12/site-packages"
MAIN = ["/job/train.py", 30, "main"]
ALL_REDUCE = [f"{SITE}/torch/distributed/distributed_c10d.py", 2900, "all_reduce"]


def thread(python=(MAIN,), native=(), **keys):
    usual = {"id": 1, "name": "MainThread", "main": True, "signalled": True, "handling": []}
    return usual | {"native": list(native), "python": list(python)} | keys


def library(path, **keys):
    return {"path": path, "build_id": "ab12", "size": 1, "modified": 1} | keys


def crash(folder, *threads, libraries=()):
    (rank,) = started(folder, 1)
    rank.event(2, "signal", signal="SIGSEGV", threads=list(threads), libraries=list(libraries))
    return report_json(folder)


def file_blamed(folder, *threads, libraries=()):
    where = crash(folder, *threads, libraries=libraries)["first_failure"]["where"]
    return where and where["file"]


@pytest.mark.parametrize(
    "file",
    [
        "/usr/lib/python3.10/threading.py",
        "/usr/lib64/python3.14t/multiprocessing/connection.py",
        "/home/u/.pyenv/versions/3.13.1/lib/python3.13/queue.py",
        "<frozen importlib._bootstrap>",
        "<string>",
        f"{SITE}/torch/_ops.py",
        "/usr/lib/python3/dist-packages/torch/serialization.py",
        "/src/pytorch/torch/serialization.py",
        "/opt/deps/torch/distributed/distributed_c10d.py",
        "/tmp/torchinductor_u/ab/cab12.py",
        f"{SITE}/hybridlog/__init__.py",
        "/opt/venv/bin/hybridlog",
        "/src/hybridlog/python/hybridlog/_job/setup.py",
        f"{SITE}/lightning/pytorch/strategies/ddp.py",
        f"{SITE}/numpy/lib/npyio.py",
        f"{SITE}/typing_extensions.py",
        "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/bits/stl_vector.h",
        f"{SITE}/torch/include/ATen/core/TensorAccessor.h",
        "/job/third_party/pybind11/include/pybind11/cast.h",
        "/src/hybridlog/csrc/include/hybridlog/detail/call_site.h",
    ],
)
def test_other_peoples_source_is_passed_over(tmp_path, file):
    assert file_blamed(tmp_path, thread([[file, 5, "inner"], MAIN])) == MAIN[0]


@pytest.mark.parametrize(
    "file",
    [
        "data.py",
        "/job/threading.py",
        "/home/u/torch/train.py",
        "/job/lib/python_tools/data.py",
        "/src/hybridlog/examples/demo/demo_rank.py",
        f"{SITE}/our_models/data.py",
        f"{SITE}/torch_ours/data.py",
        "/job/include/ops/tiles.h",
        "<ipython-input-3-1a2b>",
    ],
)
def test_the_users_source_is_named_wherever_it_lies(tmp_path, file):
    assert file_blamed(tmp_path, thread([ALL_REDUCE, [file, 5, "inner"], MAIN])) == file


@pytest.mark.parametrize(
    ("path", "is_users"),
    [
        ("/lib/x86_64-linux-gnu/libc.so.6", False),
        ("/usr/lib64/libcuda.so.550.54", False),
        ("/opt/conda/lib/libstdc++.so.6.0.33", False),
        ("/opt/conda/bin/python3.12", False),
        ("/opt/py/lib/libpython3.13t.so.1.0", False),
        ("/opt/py/lib/python3.13/lib-dynload/_ctypes.cpython-313-x86_64-linux-gnu.so", False),
        ("/opt/deps/libgomp-a34b3233.so.1", False),
        ("/src/build/libtorch_cpu.so", False),
        (f"{SITE}/nvidia/cusparse/lib/libcusparse.so.12", False),
        (f"{SITE}/numpy/_core/_multiarray_umath.cpython-312-x86_64-linux-gnu.so", False),
        ("/src/python/hybridlog/_native.cpython-312-x86_64-linux-gnu.so", False),
        ("/job/libcrash.so", True),
        ("/job/libcuda_ops.so", True),
        ("/job/libtorch_ours.so", True),
        ("/usr/local/lib/libours.so", True),
        ("/home/u/.cache/torch_extensions/py312_cu128/ops/ops.so", True),
        (f"{SITE}/ours/_native.cpython-312-x86_64-linux-gnu.so", True),
    ],
)
def test_a_library_is_the_users_unless_it_is_a_known_one(tmp_path, path, is_users):
    blamed = file_blamed(tmp_path, thread(native=[[0, 4409]]), libraries=[library(path)])
    assert blamed == (path if is_users else MAIN[0])


def test_with_no_frame_of_the_users_a_package_is_named_but_never_torch(tmp_path):
    fit = [f"{SITE}/lightning/pytorch/trainer/trainer.py", 561, "fit"]
    assert file_blamed(tmp_path / "package", thread([ALL_REDUCE, fit])) == fit[0]
    assert file_blamed(tmp_path / "torch", thread([ALL_REDUCE])) is None


def test_a_jump_to_nowhere_is_laid_to_its_caller(tmp_path):
    assert file_blamed(tmp_path, thread(native=[[None, 0]])) == MAIN[0]


def test_the_thread_that_crashed_counts_even_as_one_of_hundreds(tmp_path):
    idle = [thread(main=False, signalled=False)] * 300
    crashed = thread([["/job/prefetch.py", 9, "fill"]], main=False)
    assert file_blamed(tmp_path, thread(signalled=False), *idle, crashed) == "/job/prefetch.py"


def test_ranks_that_wait_in_one_call_are_one_group_whatever_lies_below_it(tmp_path):
    libraries = [library("/elsewhere/libc.so.6"), library(f"{SITE}/torch/lib/libtorch_cpu.so")]
    stacks = [
        thread([ALL_REDUCE, MAIN], [[0, 16], [1, 4096]]),
        thread([["/job/data.py", 31, "read_shard"], MAIN]),
        thread([ALL_REDUCE, MAIN], [[1, 512], [1, 4096]]),
        thread([ALL_REDUCE, MAIN]),
        thread([ALL_REDUCE, ["/job/train.py", 31, "main"]]),
    ]
    for rank, stack in zip(started(tmp_path, 5), stacks, strict=True):
        rank.event(2, "signal", signal="SIGTERM", threads=[stack], libraries=libraries)
    groups = {tuple(group["ranks"]): group["frames"] for group in report_json(tmp_path)["stacks"]}
    assert groups.keys() == {(1,), (4,), (0, 2, 3)}
    assert groups[0, 2, 3] == [
        {"file": libraries[1]["path"], "line": None, "function": None, "offset": "0x1000"},
        *({"file": file, "line": line, "function": f} for file, line, f in (ALL_REDUCE, MAIN)),
    ]


ODD = [None, True, -1, 1.5, 2**70, "", "a\ud800\x1b", [], {}, [[]], [{}], [[[], {}, []]], [[1, 2]]]


@pytest.mark.parametrize("key", ["threads", "libraries", "thread", "library", "frame", "handled"])
def test_any_json_in_a_stack_leaves_the_verdict_standing(tmp_path, key):
    for number, odd in enumerate(ODD):
        one, loaded = thread(native=[[0, 16]]), library("/job/ops.so")
        event = {"threads": [one], "libraries": [loaded]}
        if key == "thread":
            one |= dict.fromkeys(one, odd)
        elif key == "library":
            event["libraries"] = [loaded | {"build_id": odd}, dict.fromkeys(loaded, odd), odd]
        elif key == "frame":
            one |= {"python": [odd, [odd] * 3], "native": [odd, [odd, 16], [0, odd]]}
        elif key == "handled":
            one["handling"] = [odd, {"type": odd, "text": odd, "python": odd}]
        else:
            event[key] = odd
        (rank,) = started(tmp_path / str(number), 1)
        rank.event(2, "signal", signal="SIGSEGV", **event)
        result = hybridlog("report", rank.path, "--html", tmp_path / "page.html")
        assert result.headline.startswith("rank 0 crashed with SIGSEGV")
        assert "\x1b" not in result.out + result.err
        assert report_json(rank.path)["first_failure"]["rank"] == 0


def test_numbers_that_a_data_frame_has_respelled_are_read(tmp_path):
    stack = thread([["/job/train.py", "30", "main"]], [[0.0, "4409"]])
    (group,) = crash(tmp_path, stack, libraries=[library("/job/ops.so")])["stacks"]
    native, python = group["frames"]
    assert (native["file"], native["offset"], python["line"]) == ("/job/ops.so", "0x1139", 30)


def test_a_damaged_stack_gives_a_note_and_its_whole_frames(tmp_path):
    assert file_blamed(tmp_path, thread([["torn"], MAIN])) == MAIN[0]
    assert "skipped the parts of a stack" in hybridlog("report", tmp_path).err


def test_endless_recursion_is_cut_to_its_innermost_frames(tmp_path):
    report = crash(tmp_path, thread([["/job/a.py", line, "f" * 5000] for line in range(1, 900)]))
    (group,) = report["stacks"]
    assert [frame["line"] for frame in group["frames"]] == list(range(1, 257))
