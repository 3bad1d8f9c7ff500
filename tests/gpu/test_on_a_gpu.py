"""What only a GPU can show, with the ops of examples/cuda. ./dev gpu runs these; CI cannot."""

import json
import re
import sys

import pytest
from cuda_page import save_example
from harness import ROOT, run, run_script
from process_life import program

EXAMPLE = ROOT / "examples" / "cuda"

START = """
import logging, sys, threading, time
import hybridlog, torch

torch.ops.load_library(sys.argv[1])
ops, logger = torch.ops.cuda_ops, logging.getLogger("cuda_ops")
hybridlog.setup(log_dir=".", console_ranks=[])

def with_nan_at(index):
    x = torch.ones(1000, device="cuda")
    x[index] = float("nan")
    torch.cuda.synchronize()
    return x

def comes(text):
    deadline = time.monotonic() + 20
    while text not in open("rank0.log").read() and time.monotonic() < deadline:
        time.sleep(0.01)
    return text in open("rank0.log").read()
"""


@pytest.fixture(scope="session")
def jit(tmp_path_factory):
    """New each time, since a build that was stopped leaves a lock that torch waits for."""
    return {"TORCH_EXTENSIONS_DIR": tmp_path_factory.mktemp("jit")}


@pytest.fixture(scope="session")
def library(jit):
    code = "import find_nan, torch; torch.cuda.init(); print(find_nan.build_ops())"
    built = run([sys.executable, "-c", code], cwd=EXAMPLE, env=jit, timeout=240)
    return built.stdout.splitlines()[-1]


@pytest.fixture
def job(tmp_path, library):
    """Runs a program after START. Returns its result, with the kernels' records and messages."""

    def job(code, **options):
        result = run_script(tmp_path, program(START, code), library, timeout=60, **options)
        records = map(json.loads, (tmp_path / "rank0.jsonl").read_text().splitlines())
        result.records = [record for record in records if record.get("logger") == "cuda_ops"]
        result.messages = [record["message"] for record in result.records]
        return result

    return job


def test_the_pages_example_prints_what_it_shows(tmp_path):
    commands, shown = save_example(tmp_path)
    assert run(["bash", "-ec", "\n".join(commands)], cwd=tmp_path).stderr.splitlines() == shown


@pytest.mark.usefixtures("library")
def test_the_example_finds_its_nan(jit):
    result = run([sys.executable, EXAMPLE / "find_nan.py"], env=jit, timeout=60)
    lines = (EXAMPLE / "kernels.cu").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "NaN at" in text)
    assert re.findall(".*NaN.*", result.stderr) == [f"WARNING kernels.cu:{line} NaN at 700"]


def test_a_record_has_its_place_and_stands_between_the_hosts_lines(job):
    result = job("""
        x = with_nan_at(700)
        logger.info("before")
        ops.scale_(x, 2.0)
        torch.cuda.synchronize()
        logger.info("after")
        assert x.nansum().item() == 1998
    """)
    assert result.messages == ["before", "NaN at 700", "after"]
    expected = {"function": "scale", "rank": 0, "device": 0, "block": 2, "lane": 188}
    assert {key: result.records[1][key] for key in expected} == expected
    times = [record["time"] for record in result.records]
    assert times == sorted(times)


def test_a_line_arrives_while_its_kernel_spins_and_the_host_waits_for_it(job):
    result = job("""
        flag = torch.zeros(1, dtype=torch.int32).pin_memory()
        threading.Thread(target=lambda: flag.fill_(1 if comes("waiting for") else 2)).start()
        ops.wait_for(flag)
        torch.cuda.synchronize()
    """)
    assert result.messages == ["waiting for the flag", "the flag is 1"]


@pytest.mark.parametrize("checked", [True, False], ids=["trap", "illegal access"])
@pytest.mark.parametrize("is_first", [True, False], ids=["first call", "later call"])
def test_the_last_line_before_a_fault_arrives(job, checked, is_first):
    code = f"""
        x = with_nan_at(0)
        if not {is_first}:
            assert ops.pick(x, 1, True).item() == 1
        ops.pick(x, 1 << 40, {checked})
        torch.cuda.synchronize()
    """
    result = job(code, status=None)
    assert result.returncode != 0 and "CUDA error" in result.stderr
    expected = [] if is_first else ["reading x[1]"]
    expected += [f"reading x[{1 << 40}]"] + (["x has only 1000 elements"] if checked else [])
    assert result.messages == expected


def test_a_line_arrives_though_a_million_threads_log_and_trap(job):
    code = """
        ops.require_positive(torch.full((1 << 20,), -1.0, device="cuda"))
        torch.cuda.synchronize()
    """
    result = job(code, status=None)
    assert result.returncode != 0 and "CUDA error" in result.stderr
    assert result.messages
    threads = [(record["block"] * 256) + record["lane"] for record in result.records]
    assert result.messages == [f"x[{i}] is not positive" for i in threads]


def test_a_graph_is_captured_with_the_first_handle_and_logs_at_each_replay(job):
    result = job("""
        x, graph = with_nan_at(700), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            ops.scale_(x, 2.0)
        for level in ("INFO", "ERROR", "DEBUG"):
            logger.setLevel(level)
            logger.error(level)
            graph.replay()
            torch.cuda.synchronize()
        assert x.nansum().item() == 999 * 8
    """)
    assert result.messages == ["INFO", "NaN at 700", "ERROR", "DEBUG", "NaN at 700"]


def test_a_stream_logs_while_another_hangs(job):
    result = job("""
        x, flag = with_nan_at(700), torch.zeros(1, dtype=torch.int32).pin_memory()
        ops.scale_(with_nan_at(1), 2.0)  # loading a kernel may wait for those that run
        torch.cuda.synchronize()
        hanging, other = torch.cuda.Stream(), torch.cuda.Stream()
        with torch.cuda.stream(hanging):
            ops.wait_for(flag)
        comes("waiting for")
        with torch.cuda.stream(other):
            ops.scale_(x, 2.0)
        flag.fill_(1 if comes("NaN at 700") else 2)
        torch.cuda.synchronize()
    """)
    assert result.messages == ["NaN at 1", "waiting for the flag", "NaN at 700", "the flag is 1"]


def test_two_streams_that_log_at_once_lose_nothing_through_wraps(job):
    result = job("""
        logger.setLevel("DEBUG")
        streams = [torch.cuda.Stream(), torch.cuda.Stream()]
        tensors = [torch.full((10_000,), value, device="cuda") for value in (0.5, 1.5)]
        torch.cuda.synchronize()
        for _ in range(4):
            for stream, x in zip(streams, tensors):
                with torch.cuda.stream(stream):
                    ops.scale_(x, 1.0)
            torch.cuda.synchronize()
            hybridlog.flush()
    """)
    expected = [f"x[{i}] is {value}" for i in range(10_000) for value in (0.5, 1.5)] * 4
    assert sorted(result.messages) == sorted(expected)


def test_each_record_of_a_million_threads_arrives_once_or_is_counted(job):
    result = job("""
        logger.setLevel("DEBUG")
        ops.scale_(torch.arange(1 << 20, device="cuda") + 0.5, 2.0)
        torch.cuda.synchronize()
        hybridlog.flush()
        logger.setLevel("INFO")
        ops.scale_(with_nan_at(700), 2.0)
        torch.cuda.synchronize()
        hybridlog.flush()
        print(hybridlog.stats().dropped)
    """)
    *flood, last = result.records
    assert last["message"] == "NaN at 700"
    threads = [(record["block"] * 256) + record["lane"] for record in flood]
    assert result.messages[:-1] == [f"x[{i}] is {i}.5" for i in threads]
    assert len(set(threads)) == len(threads) == (1 << 20) - int(result.stdout)
    assert len(threads) >= 24_576  # the ring's room for DEBUG
