"""What JSON makes of the values that a training program logs."""

import collections
import dataclasses
import datetime
import json
import logging
import pathlib

import hybridlog
import numpy
import pytest


def logged(value):
    line = hybridlog.JsonFormatter().format(logging.makeLogRecord({"value": value}))
    return json.loads(line, parse_constant=pytest.fail)["value"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (numpy.bool_(True), True),
        (numpy.uint64(2**64 - 1), 2**64 - 1),
        (numpy.float16(0.5), 0.5),
        (numpy.longdouble(0.5), 0.5),
        (numpy.complex64(1 + 2j), "(1+2j)"),
        (numpy.str_("text"), "text"),
        (numpy.datetime64("2026-03-01T09:30", "ns"), "2026-03-01T09:30:00.000000000"),
        (numpy.timedelta64(10**12, "ns"), "1000000000000 nanoseconds"),
        (numpy.array(["2026-03-01"], "datetime64[D]"), ["2026-03-01"]),
        (numpy.array(2.5), 2.5),
        (numpy.arange(3), [0, 1, 2]),
        (numpy.array([[numpy.nan], [-numpy.inf]]), [["NaN"], ["-Infinity"]]),
        (numpy.ma.array([1, 2], mask=[False, True]), [1, None]),
        (numpy.arange(256), list(range(256))),
        (numpy.arange(257), "ndarray(int64, [257], cpu)"),
        (numpy.empty((10**9, 0)), "ndarray(float64, [1000000000, 0], cpu)"),
        (datetime.datetime(2026, 3, 1, tzinfo=datetime.timezone.utc), "2026-03-01T00:00:00+00:00"),
        (datetime.date(2026, 3, 1), "2026-03-01"),
        (datetime.time(9, 30), "09:30:00"),
        (pathlib.Path("/data/train"), "/data/train"),
    ],
)
def test_a_value_is_plain_json_alone_and_nested(value, expected):
    # As text, since True == 1.
    assert json.dumps(logged(value)) == json.dumps(expected)
    assert json.dumps(logged({"in": (value,)})) == json.dumps({"in": [expected]})


def test_the_context_is_the_same_on_native_and_python_lines(script, tmp_path):
    script("""
        import pathlib
        hybridlog.setup(log_dir=".")
        hybridlog.set_context(data=pathlib.Path("/data"), other=object())
        assert not {"numpy", "torch"} & set(sys.modules)
        import numpy
        hybridlog.set_context(best=numpy.bool_(True), shape=numpy.arange(2))
        probe.info(b"native")
        logging.info("python")
    """)
    lines = map(json.loads, (tmp_path / "rank0.jsonl").read_text().splitlines())
    found = [
        [line["data"], line["best"], line["shape"]] for line in lines if "hybridlog" not in line
    ]
    assert found == [["/data", True, [0, 1]]] * 2


def test_an_array_of_another_library_is_described_and_not_read():
    class Array:
        dtype, shape, device = "float32", (2,), "gpu:1"
        __dlpack_device__ = tolist = __repr__ = pytest.fail

    assert logged(Array()) == "Array(float32, [2], gpu:1)"


@pytest.mark.extended
@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_small_cpu_tensor_is_its_numbers_and_any_other_is_described():
    import torch

    cases = [
        (torch.tensor(2.0**-14), 2.0**-14),
        (torch.tensor(True), True),
        (torch.ones(2, requires_grad=True) * 2, [2.0, 2.0]),
        (torch.nn.Parameter(torch.ones(1)), [1.0]),
        (torch.tensor([[0.5, torch.nan]], dtype=torch.bfloat16), [[0.5, "NaN"]]),
        (torch.zeros(20, 30), "Tensor(float32, [20, 30], cpu)"),
        (torch.eye(2).to_sparse(), "Tensor(float32, [2, 2], cpu)"),
        (torch.nested.nested_tensor([torch.ones(1)]), "Tensor(float32, nested, cpu)"),
        (torch.empty(2, 3, device="meta"), "Tensor(float32, [2, 3], meta)"),
    ]
    assert [json.dumps(logged(value)) for value, _ in cases] == [json.dumps(e) for _, e in cases]


@dataclasses.dataclass
class Batch:
    inputs: object


class Formatted(Batch):
    def __repr__(self):
        return f"loss {self.inputs:.3f}"


@pytest.mark.extended
@pytest.mark.torch
@pytest.mark.parametrize("device", ["meta", "cuda:0", "cpu"])
def test_a_tensor_whose_data_is_elsewhere_is_never_read_wherever_it_is_held(device):
    import torch

    reads = []

    class Elsewhere(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
            reads.append(operation)
            raise RuntimeError("read")

    if device == "meta":
        tensor = torch.empty((), device=device)
    else:
        tensor = torch.Tensor._make_wrapper_subclass(Elsewhere, (), device=device)
    text = f"Tensor(float32, [], {device})"
    loop, deep = [tensor], tensor
    loop.append(loop)
    for _ in range(20):
        deep = [deep]
    assert logged(tensor) == text
    assert logged({tensor: [tensor]}) == {text: [text]}
    assert logged(Batch(tensor)) == f"Batch(inputs={text})"
    assert logged(Formatted(tensor)) == f"loss {text}"
    assert logged(collections.deque([tensor])) == f"deque([{text}])"
    assert logged(loop) == [text, f"[{text}, [...]]"]
    assert text in str(logged(deep))
    assert reads == []
    assert repr(torch.empty((), device="meta")).startswith("tensor(")  # for the program, as ever
