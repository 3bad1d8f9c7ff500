"""<hybridlog/torch.h>: torch's values as arguments."""

import json
import re

import pytest
from harness import SOURCES, run_script
from torch_library import build_against_torch

pytestmark = [pytest.mark.torch, pytest.mark.extended]

SCRIPT = """
import ctypes, json, logging.handlers, sys, warnings
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from hybridlog.cpp_extension import load_inline

warnings.simplefilter("ignore")
source, stable_library, *calls = sys.argv[1:]
path = load_inline("arguments", source, is_python_module=False, no_implicit_headers=True,
                   extra_cflags=["-Wall", "-Wextra", "-Werror"])
torch.ops.load_library(stable_library)
ops, stable = torch.ops.arguments, torch.ops.stable_arguments
records = logging.handlers.BufferingHandler(1000)
logging.getLogger("arguments").addHandler(records)
logging.getLogger("arguments").setLevel(logging.INFO)
nan, inf = float("nan"), float("inf")

def without_data(tensor):
    tensor.untyped_storage().resize_(0)
    return tensor

def traced(op):
    from torch.fx.experimental.proxy_tensor import make_fx
    make_fx(lambda x: (op(x), x + 1)[1], tracing_mode="symbolic")(torch.ones(5, 1))

def with_fake():
    with FakeTensorMode():
        fake = torch.ones(2)
    with torch._C._DisableTorchDispatch():
        ops.keep(fake)
    ctypes.PyDLL(path).summarise_kept()

def unchanged_by(op, tensor):
    facts = lambda: (tensor._version, tensor.grad_fn, tensor.is_sparse and tensor.is_coalesced())
    before = facts()
    op(tensor)
    assert facts() == before

def unseen_by_a_mode():
    class Forbid(TorchDispatchMode):
        def __torch_dispatch__(self, op, *arguments, **options):
            raise RuntimeError("seen")
    ops.keep(torch.ones(2))
    with Forbid():
        ctypes.PyDLL(path).summarise_kept()

def profiled(op):
    tensor = torch.ones(2)
    with torch.profiler.profile() as profile:
        op(tensor)
    ops_run = {event.name for event in profile.events() if event.name.startswith("aten::")}
    logging.getLogger("arguments").info("reads" if ops_run else "does not read")

logged = {}
for call in calls:
    eval(call)
    record = records.buffer.pop()
    logged[call] = getattr(record, "value", record.getMessage())
print(json.dumps(logged))
"""

ONE = "Tensor(float32, [1], cpu)"

CASES = {
    "ops.show(torch.ones(2, 3))": "Tensor(float32, [2, 3], cpu)",
    "ops.show(torch.tensor(1))": "Tensor(int64, [], cpu)",
    "ops.show(torch.ones(4, dtype=torch.bfloat16, device='meta'))": "Tensor(bfloat16, [4], meta)",
    "ops.show(without_data(torch.ones(1000)))": "Tensor(float32, [1000], cpu)",
    "ops.show(torch.eye(3).to_sparse())": "Tensor(float32, [3, 3], cpu)",
    "ops.show(torch.nested.nested_tensor([[1.0], [2.0, 3.0]]))": "Tensor(float32, nested, cpu)",
    "ops.show_undefined()": "Tensor(undefined)",
    "ops.show_optional(None)": "None",
    "ops.show_optional(torch.ones(1))": "Tensor(float32, [1], cpu)",
    "ops.show_list([torch.ones(1), torch.ones(2).bool()])": (
        '["Tensor(float32, [1], cpu)", "Tensor(bool, [2], cpu)"]'
    ),
    "ops.show_facts(torch.ones(2, 3))": "[2, 3] cpu float",
    "ops.show_field(torch.ones(2))": "Tensor(float32, [2], cpu)",
    "ops.show_halves()": "1.5 0.250 [1, 0.5]",
    "ops.show_half_field()": 1.5,
    "ops.show_numbers(torch.arange(4.0))": (
        "1.23e+04 3.0000 true -1 18446744073709551615 (1+2i) 0x10 0.50 false 0.50 1.5 (1.0+2.0i)"
    ),
    "ops.show_sym_sizes(torch.ones(4))": "[4] 0x4",
    "ops.show_holders([1, 2], None)": "[1, 2] None None [None, 1] Float",
    "ops.show_lists(torch.ones(1))": f'["{ONE}"] ["{ONE}", None] [0.5]',
    "ops.show_beside_torchs_operators()": '(1, true) {"a": 0.1} [(1, None)] own own',
    "ops.show_values(torch.ones(1))": (
        f"{ONE} ([{ONE}], 1., a) {{k: {ONE}}} 1.23e+04 0x10 None True [1, 2] (1,)"
    ),
    "ops.stream(torch.ones(1))": f"{ONE} 1 a [1] cpu {ONE} 0 [{ONE}] [{ONE}, 2] None {ONE}",
    "ops.stream_after_others(torch.ones(1))": (
        f"1 2{ONE}[1]{ONE}(1, 2){ONE}0{ONE}mine{ONE}any{ONE}"
    ),
    "ops.stream_holders(torch.ones(1))": (
        f"{{k: [{ONE}]}}(1, {ONE})({ONE}, a)[{ONE}][({ONE}, 0.5)]{ONE}{ONE}[{ONE}]own"
    ),
    "ops.show_stand_ins(torch.ones(1), True)": f"{ONE} {{k: {ONE}}} [{ONE}]",
    "ops.show_stand_ins(torch.ones(1), False)": f"{ONE} {{k: {ONE}}}",
    "ops.summarise_while_capturing(torch.ones(1))": ONE,
    "ops.stream_summary(torch.ones(1))": f"{ONE} min=1 max=1 mean=1 nan=0 inf=0",
    "profiled(ops.summarise)": "reads",
    "profiled(ops.summarise_while_off)": "does not read",
    "unseen_by_a_mode()": "Tensor(float32, [2], cpu) min=1 max=1 mean=1 nan=0 inf=0",
    "with_fake()": "Tensor(float32, [2], cpu)",
    "ops.summarise_undefined()": "Tensor(undefined)",
    "stable.show_undefined()": "Tensor(undefined) Tensor(undefined) 1.50",
    "stable.stream(torch.ones(1))": f"a {ONE}",
}

# Each tensor, and what follows its description. These are the same under the stable ABI.
SUMMARIES = {
    "torch.tensor([0, 2, nan, 3])": "min=0 max=3 mean=1.667 nan=1 inf=0",
    "torch.tensor([nan, inf, -inf]).half()": "nan=1 inf=2",
    "torch.tensor(-0.5).to(torch.float8_e5m2)": "min=-0.5 max=-0.5 mean=-0.5 nan=0 inf=0",
    "torch.tensor([1e308] * 2, dtype=float)": "min=1e+308 max=1e+308 mean=1e+308 nan=0 inf=0",
    "torch.tensor([-1, 2**53 + 1])": "min=-1 max=9007199254740993 mean=4.504e+15 nan=0 inf=0",
    "torch.tensor([2**63], dtype=torch.uint64)": (
        f"min={2**63} max={2**63} mean=9.223e+18 nan=0 inf=0"
    ),
    "torch.tensor([True, False])": "min=0 max=1 mean=0.5 nan=0 inf=0",
    "torch.arange(12).byte().view(3, 4).T[::2]": "min=0 max=10 mean=5 nan=0 inf=0",
    "torch.arange(3_000_001).int()": "min=0 max=3000000 mean=1.5e+06 nan=0 inf=0",
    "torch.ones(2, requires_grad=True).bfloat16()": "min=1 max=1 mean=1 nan=0 inf=0",
    "torch.ones(0, 2)": "nan=0 inf=0",
    "torch.ones(2, device='meta')": "",
    "without_data(torch.ones(1000))": "",
}
# The stable ABI gives only the description of these.
SPARSE = "torch.sparse_coo_tensor([[0, 0]], [1.0, 2.0], [4])"
FULL_SUMMARIES = {
    SPARSE: "min=0 max=3 mean=0.75 nan=0 inf=0",
    "torch.eye(2).to_sparse_csr()": "min=0 max=1 mean=0.5 nan=0 inf=0",
    "torch.tensor([3 + 4j, nan]).conj()": "min=5 max=5 mean=5 nan=1 inf=0",
}
ODD_SUMMARIES = {
    "torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8)": (
        "min=1 max=1 mean=1 nan=0 inf=0"
    ),
    "torch.ones(2).to_mkldnn()": "min=1 max=1 mean=1 nan=0 inf=0",
    "torch.nested.nested_tensor([[1.0], [2.0, 3.0]])": "",
}
ALL_SUMMARIES = SUMMARIES | FULL_SUMMARIES | ODD_SUMMARIES
WHILE_TRACING = "traced(ops.show)", "traced(ops.show_sym_sizes)"


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arguments")
    stable = build_against_torch(SOURCES / "stable_tensors.cpp", folder / "stable.so", "torch_cpu")
    calls = [*CASES, *WHILE_TRACING]
    for tensor in ALL_SUMMARIES:
        calls += f"ops.show({tensor})", f"unchanged_by(ops.summarise, {tensor})"
    calls += (f"stable.summarise({tensor})" for tensor in SUMMARIES | FULL_SUMMARIES)
    source = (SOURCES / "torch_arguments.cpp").read_text()
    options = {"env": {"TORCH_EXTENSIONS_DIR": folder}, "timeout": 300}
    return json.loads(run_script(folder, SCRIPT, source, stable, *calls, **options).stdout)


@pytest.mark.parametrize("call", CASES)
def test_argument_prints_as_documented(logged, call):
    assert logged[call] == CASES[call]


def test_symbolic_size_prints_as_its_symbol(logged):
    tensor, sizes = (logged[call] for call in WHILE_TRACING)
    assert re.fullmatch(r"Tensor\(float32, \[s\d+, 1\], \w+\)", tensor)
    assert re.fullmatch(r"\[(s\d+), 1\] \1", sizes)


@pytest.mark.parametrize("tensor", ALL_SUMMARIES)
def test_summary_is_the_description_and_then_the_figures(logged, tensor):
    expected = f"{logged[f'ops.show({tensor})']} {ALL_SUMMARIES[tensor]}".strip()
    assert logged[f"unchanged_by(ops.summarise, {tensor})"] == expected


@pytest.mark.parametrize("tensor", SUMMARIES | FULL_SUMMARIES)
def test_stable_tensor_prints_as_any_other(logged, tensor):
    expected = f"{logged[f'ops.show({tensor})']} {SUMMARIES.get(tensor, '')}".strip()
    assert logged[f"stable.summarise({tensor})"] == expected
