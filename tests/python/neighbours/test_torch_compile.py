"""Operators that log, under torch.compile. One program does it all: Dynamo is slow to load."""

import json

import pytest
from harness import SOURCES, run_script
from torch_library import build_against_torch

pytestmark = [pytest.mark.torch, pytest.mark.extended]

PROGRAM = """
import json, logging, sys
import hybridlog, torch
from torch._dynamo.utils import counters

torch.ops.load_library(sys.argv[1])
ops = torch.ops.ops
torch.library.register_fake("ops::twice")(torch.empty_like)
torch.library.register_fake("ops::inspect")(lambda input: None)
torch.library.register_fake("ops::inspect_kept")(lambda input: None)
torch.fx.node.has_side_effect(ops.inspect_kept.default)

messages, traced = [], []

class Handler(logging.Handler):
    def emit(self, record):
        # Tensor code, which Dynamo would compile if it saw this frame.
        traced.append(torch.compiler.is_compiling() or torch.ones(1).sum() != 1)
        messages.append(record.getMessage())

logging.getLogger("ops").addHandler(Handler())
logging.getLogger("ops").setLevel("INFO")

def whole(x):
    return ops.twice(x + 1) + 1

def broken(x):
    x = ops.twice(x)
    torch._dynamo.graph_break()
    return ops.twice(x[:2] + 1)

def unused(x):
    ops.twice(x)
    ops.inspect(x)
    return x + 1

def kept(x):
    ops.inspect_kept(x)
    return x + 1

results = {}
for function in (whole, broken, unused, kept):
    compiled = torch.compile(function, backend=sys.argv[2], fullgraph=function is not broken)
    counters.clear()
    calls = []
    for _ in range(3):
        value = compiled(torch.ones(4))
        calls.append(messages[:])
        messages.clear()
    graphs = counters["stats"]["unique_graphs"]
    results[function.__name__] = {"calls": calls, "value": value.tolist(), "graphs": graphs}
print(json.dumps({**results, "traced": [bool(flag) for flag in traced]}))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compile")
    source = SOURCES / "compiled_ops.cpp"
    library = build_against_torch(source, folder / "ops.so", "torch_cpu", "c10")
    env = {"TORCHINDUCTOR_CACHE_DIR": folder}
    return json.loads(
        run_script(folder, PROGRAM, library, "aot_eager", env=env, timeout=300).stdout
    )


def test_a_full_graph_gives_one_record_an_execution(results):
    assert results["whole"] == {"calls": [["twice of 4"]] * 3, "value": [5] * 4, "graphs": 1}


def test_each_side_of_a_graph_break_gives_one_record_an_execution(results):
    calls = [["twice of 4", "twice of 2"]] * 3
    assert results["broken"] == {"calls": calls, "value": [6] * 2, "graphs": 2}


def test_dynamo_never_traces_a_handler(results):
    assert results["traced"] == [False] * 12


def test_an_op_with_an_unused_result_is_removed_unless_it_is_marked(results):
    assert results["unused"]["calls"] == [[]] * 3
    assert results["kept"]["calls"] == [["inspected 4"]] * 3
