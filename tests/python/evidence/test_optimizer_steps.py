"""A rank counts the steps of torch's optimizers, with no edit to the script."""

import json

import pytest
from harness import run_script
from recorded import WAITING, events
from run_files import report_json

pytestmark = [pytest.mark.torch, pytest.mark.extended]

# torch is imported once, and each case is a forked child with a folder of its own.
CASES = """
import gc, os, signal, sys, time, weakref
import hybridlog

hybridlog.setup(log_dir="parent")
import torch
from torch._dynamo.utils import counters

def made(kind=torch.optim.SGD):
    weight = torch.nn.Parameter(torch.ones(2))
    weight.grad = torch.ones(2)
    return kind([weight])

def steps(count, optimizer):
    for _ in range(count):
        optimizer.step()

class Derived(torch.optim.SGD):
    def step(self):
        super().step()

class Wrapper(torch.optim.Optimizer):
    __hash__ = None
    def __init__(self, weights):
        super().__init__(weights, {})
        self.inner = torch.optim.SGD(weights)
    def step(self):
        self.inner.step()

class Plain(torch.optim.Optimizer):  # torch's own break the graph themselves
    def __init__(self, weights):
        super().__init__(weights, {})
    @torch.no_grad()
    def step(self):
        self.param_groups[0]["params"][0].mul_(0.5)

def unused():
    made()

def raises():
    steps(412, made())
    raise ValueError("bad batch")

def crashes():
    steps(7, made())
    os.kill(os.getpid(), signal.SIGTERM)

def killed():
    steps(9, made())
    def shown():
        return [one["hybridlog"] for one in recorded("progress", "killed/*.status")]
    wait_for(lambda: any(keys.get("optimizer_steps") == 9 for keys in shown()))
    os.kill(os.getpid(), signal.SIGKILL)

def with_step():
    hybridlog.set_context(step=1000)
    steps(3, made())

def derived():
    steps(5, made(Derived))

def wrapped():
    steps(5, made(Wrapper))

def short_lived():
    for count in (2, 6, *[1] * 100):
        steps(count, optimizer := made())
    last = weakref.ref(optimizer)
    del optimizer
    assert last() is None

def inherited():
    steps(2, parents)

def scaled():
    scaler, optimizer = torch.amp.GradScaler("cpu"), made()
    (weight,) = optimizer.param_groups[0]["params"]
    for factor in (1, float("inf"), 1, 1):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        scaler.step(optimizer), scaler.update()

def stalls():
    hybridlog.setup(log_dir="stalls", stall_seconds=0.1)
    steps(3, made())
    wait_for(lambda: recorded("stall", "stalls/*.status"))
    while recorded("stall", "stalls/*.status"):  # not even the busiest optimizer steps
        steps(1, made()), time.sleep(0.01)

def compiled(kind, **options):
    optimizer, graphs = made(kind), []
    def eager(graph, inputs):
        graphs.append(graph)
        return graph.forward
    torch._dynamo.reset(), counters.clear()
    step = torch.compile(lambda: optimizer.step(), backend=eager, **options)
    step()
    with torch.compiler.set_stance("fail_on_recompile"):
        for _ in range(5):
            step()
    return [len(graphs), sum(counters["graph_break"].values())]

def one_graph():
    assert compiled(Plain, fullgraph=True) == [1, 0]

def with_breaks():
    hooks = sys.modules["torch.optim.optimizer"]
    counted = compiled(Derived)
    hooks._global_optimizer_pre_hooks.clear(), hooks._global_optimizer_post_hooks.clear()
    assert compiled(Derived) == counted

steps(50, parents := made())
compiled(Plain)  # the first takes seconds
gc.freeze()
for name in sys.argv[1:]:
    if os.fork() == 0:
        hybridlog.set_rank(0, 1)
        hybridlog.setup(log_dir=name)
        globals()[name]()
        os._exit(0)  # to finalise torch takes a second
    os.wait()
"""

EXPECTED = {
    "unused": (None, "rank 0 finished; no failure"),
    "raises": (412, "rank 0 raised ValueError after 412 optimizer steps at main.py:"),
    "crashes": (7, "rank 0 was terminated from outside after 7 optimizer steps"),
    "killed": (9, "rank 0 was killed after 9 optimizer steps"),
    "with_step": (3, "rank 0 finished after step 1000; no failure"),
    "derived": (5, "rank 0 finished after 5 optimizer steps; no failure"),
    "wrapped": (5, "rank 0 finished after 5 optimizer steps; no failure"),
    "short_lived": (6, "rank 0 finished after 6 optimizer steps; no failure"),
    "inherited": (2, "rank 0 finished after 2 optimizer steps; no failure"),
    "scaled": (3, "rank 0 finished after 3 optimizer steps; no failure"),
    "stalls": (3, "rank 0 finished after 3 optimizer steps; no failure"),
    "one_graph": (6, "rank 0 finished after 6 optimizer steps; no failure"),
    "with_breaks": (6, "rank 0 finished after 6 optimizer steps; no failure"),
}


def test_the_report_has_the_count_of_the_busiest_optimizer(tmp_path):
    errors = run_script(tmp_path, WAITING + CASES, *EXPECTED).stderr
    for name, (count, beginning) in EXPECTED.items():
        report = report_json(tmp_path / name)
        (rank,) = report["ranks"]
        found = rank["optimizer_steps"], report["summary"][: len(beginning)]
        assert found == (count, beginning), f"{name}: {json.dumps(report)}\n{errors}"
        assert rank["last_step"] == (1000 if name == "with_step" else None)
    assert events(tmp_path / "raises", "exception")[0]["optimizer_steps"] == 412
