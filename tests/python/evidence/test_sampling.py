"""What a rank writes to rank<N>.samples, read as docs/run-files.md describes it."""

import json
import platform
from collections import Counter
from itertools import accumulate

import pytest
from harness import SOURCES, build_library
from run_files import report_json

SET_UP = 'hybridlog.setup(log_dir=".")\n'


def lines_of(folder, name="rank0.samples"):
    return [json.loads(line) for line in (folder / name).read_bytes().splitlines() if line]


def samples_in(folder, function):
    """Those with that function as their innermost Python frame."""
    lines = lines_of(folder)
    keys = {line["key"]: line for line in lines if "key" in line}
    codes = [ord(one) - 256 for line in lines for one in line.get("samples", "")]
    found = [keys[code] for code in codes if code]
    return [one for one in found if one["python"] and one["python"][0][2] == function]


def states_in(folder, function):
    return Counter(one["state"] for one in samples_in(folder, function))


def commonest(folder, function):
    return states_in(folder, function).most_common(1)[0][0]


def test_samples_tell_sleep_work_and_garbage_apart_while_the_gil_is_held(script, tmp_path):
    script(
        SET_UP
        + """
import gc
def sleeps():
    ctypes.PyDLL(None).usleep(700_000)
def computes():
    end = time.monotonic() + 0.7
    while time.monotonic() < end:
        sum(range(10**5))
def collects():
    end = time.monotonic() + 0.7
    while time.monotonic() < end:
        gc.collect()
sleeps(), computes(), collects()
"""
    )
    assert commonest(tmp_path, "sleeps") == "sleeping"
    assert commonest(tmp_path, "computes") in ("running", "starved")
    assert commonest(tmp_path, "collects") == "collecting"
    asleep = next(one for one in samples_in(tmp_path, "sleeps") if one["state"] == "sleeping")
    assert "/libc.so" in asleep["libraries"][0]["path"] and len(asleep["native"]) > 1
    assert report_json(tmp_path)["pace"]["causes"] == []


def test_a_long_sleep_beside_a_thread_that_works_is_delegating_throughout(script, tmp_path):
    result = script(
        SET_UP
        + """
def computes():
    end = time.thread_time() + 1.2
    while time.thread_time() < end:
        pass
def sleeps(worker):
    ctypes.CDLL(None).pthread_join(ctypes.c_ulong(worker), None)
worker, work = ctypes.c_ulong(), ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: computes())
ctypes.CDLL(None).pthread_create(ctypes.byref(worker), None, work, None)
began = time.monotonic()
sleeps(worker.value)
print(time.monotonic() - began)
"""
    )
    if float(result.stdout) > 4:
        pytest.skip("the thread got too little of a processor")
    assert states_in(tmp_path, "sleeps")["delegating"] > 8


def test_a_thread_that_shares_its_core_is_starved(script, tmp_path):
    script(
        SET_UP
        + """
import subprocess
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
spin = "import time\\nend = time.monotonic() + 2\\nwhile time.monotonic() < end: pass"
others = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(3)]
def computes():
    end = time.monotonic() + 1.5
    while time.monotonic() < end:
        pass
computes()
[other.wait() for other in others]
"""
    )
    assert commonest(tmp_path, "computes") == "starved"


@pytest.mark.no_asan
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the search is for x86-64")
@pytest.mark.parametrize("frames", ["-DHAS_NO_FRAME_POINTER", "-fno-omit-frame-pointer"])
def test_a_spin_in_the_driver_is_a_wait_and_the_work_after_it_is_not(script, tmp_path, frames):
    build_library(SOURCES / "driver.cpp", tmp_path / "libcuda.so.1", "-O2", frames)
    script(
        'driver = ctypes.CDLL("./libcuda.so.1")\n'
        + SET_UP
        + """
def waits():
    driver.synchronize(150)
def computes():
    end = time.monotonic() + 0.15
    while time.monotonic() < end:
        sum(range(10**4))
for _ in range(6):
    waits(), computes()
"""
    )
    assert commonest(tmp_path, "waits") == "spinning"
    assert states_in(tmp_path, "computes").keys() & {"running", "starved"}
    assert "spinning" not in states_in(tmp_path, "computes")


@pytest.mark.no_asan
@pytest.mark.parametrize("work", ["time.sleep(0.003)", "sum(range(10**5))"])
def test_work_beside_a_gpu_has_the_position_that_it_moves_on_to(script, tmp_path, work):
    build_library(SOURCES / "driver.cpp", tmp_path / "libcuda.so.1", "-O1")
    (tmp_path / "torch/nn/modules").mkdir(parents=True)
    (tmp_path / "torch/nn/modules/model.py").write_text("import time\ndef run(): time.sleep(0.01)")
    script(
        'ctypes.CDLL("./libcuda.so.1")\nsys.path.insert(0, os.getcwd() + "/torch/nn/modules")\n'
        + SET_UP
        + f"""
import model
def works():
    end = time.monotonic() + 0.02
    while time.monotonic() < end:
        {work}
end = time.monotonic() + 4
while time.monotonic() < end:
    works()
    model.run()
"""
    )
    in_model = samples_in(tmp_path, "run")
    assert all(one["in_model"] and "next_position" not in one for one in in_model)
    moves = Counter(str(one.get("next_position")) for one in samples_in(tmp_path, "works"))
    assert {"None", str(in_model[-1]["position"])} <= set(moves)


def test_a_wait_in_a_send_or_a_receive_has_its_peer_if_that_is_a_rank(script, tmp_path):
    (tmp_path / "distributed").mkdir()
    (tmp_path / "distributed/distributed_c10d.py").write_text(
        "import time\n"
        + "".join(
            f"def {name}(tensor, peer): time.sleep(0.4)\n"
            for name in ("send", "recv", "recv_any", "send_far", "reduce")
        )
    )
    script(
        "sys.path.insert(0, os.getcwd())\nfrom distributed.distributed_c10d import *\n"
        + SET_UP
        + "send(1, 0), recv(1, 70_000), recv_any(1, None), send_far(1, 2**40), reduce(1, 3)"
    )
    for name, peer in {"send": 0, "recv": 70_000, "recv_any": None, "send_far": None}.items():
        asleep = [one for one in samples_in(tmp_path, name) if "native" in one]
        assert {one.get("peer") for one in asleep} == {peer}
    assert not any("peer" in one for one in samples_in(tmp_path, "reduce"))


def test_each_step_is_kept_and_a_flood_of_them_is_thinned(script, tmp_path):
    script(
        SET_UP
        + """
time.sleep(0.5)
for step in range(100, 110):
    hybridlog.set_context(step=step, epoch=0), hybridlog.set_context(epoch=1)
    time.sleep(0.03)
time.sleep(0.3)
end = time.monotonic() + 1.5
while time.monotonic() < end:
    hybridlog.set_context(step=(step := step + 1))
"""
    )
    steps = [n for line in lines_of(tmp_path) for n in accumulate(line.get("steps", [])[::2])]
    assert steps[:10] == [*range(100, 110)]
    assert steps == sorted(set(steps)) and len(steps) < 1100 < steps[-1]


def test_sampling_can_be_turned_off(script, tmp_path):
    code = SET_UP + "import gc\ntime.sleep(1.3)\nassert gc.callbacks == []"
    script(code, env={"HYBRIDLOG_SAMPLING": "0"})
    assert (list(tmp_path.glob("*.samples")), report_json(tmp_path)["pace"]) == ([], None)


@pytest.mark.extended
def test_a_full_file_gives_way_and_the_next_stands_alone(script, tmp_path):
    (tmp_path / "rank0.samples.1").write_text("oldest")
    (tmp_path / "rank0.samples").write_text('{"id":"other","at":' + " " * 4_500_000)
    script(
        SET_UP
        + """
def sleeps():
    while os.path.getsize("rank0.samples.1") < 100:
        time.sleep(0.3)
    time.sleep(0.5)
sleeps()
"""
    )
    older = (tmp_path / "rank0.samples.1").read_bytes().splitlines()
    assert json.loads(older[1])["version"] == lines_of(tmp_path)[0]["version"] == 1
    assert commonest(tmp_path, "sleeps") == "sleeping"


@pytest.mark.extended
def test_a_file_that_is_emptied_gets_its_definitions_again(script, tmp_path):
    script(
        SET_UP
        + """
def sleeps():
    while not os.path.exists("rank0.samples") or not os.path.getsize("rank0.samples"):
        time.sleep(0.3)
for _ in range(2):
    sleeps()
    os.truncate("rank0.samples", 0)
time.sleep(0.5)
"""
    )
    assert lines_of(tmp_path)[0]["version"] == 1


@pytest.mark.extended
def test_a_process_that_sleeps_on_is_looked_at_seldom_and_loses_no_sample(script, tmp_path):
    result = script(
        SET_UP
        + """
import glob, re
def wake_ups():
    texts = (open(path).read() for path in glob.glob("/proc/self/task/*/status"))
    watcher = next(text for text in texts if "hybridlog-watch" in text)
    return int(re.search(r"\\nvoluntary_ctxt_switches:\\s+(\\d+)", watcher)[1])
def sleeps():
    time.sleep(8)
sleeps()
print(wake_ups())
"""
    )
    assert int(result.stdout) < 120  # 20 a second and the watcher's own would be 176
    assert states_in(tmp_path, "sleeps")["sleeping"] > 140
