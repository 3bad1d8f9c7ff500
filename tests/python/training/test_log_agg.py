import json
import math
import pickle
import warnings
from collections import OrderedDict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from harness import ROOT, run_script, torchrun
from hybridlog import LogAgg
from hypothesis import given, settings
from hypothesis import strategies as st


def fed(*values, **options):
    metrics = LogAgg(**options)
    for value in values:
        metrics.update({"x": value})
    return metrics


def exact_mean(pairs):
    total = sum(Fraction(value) * Fraction(count) for value, count in pairs)
    weight = sum(Fraction(count) for _, count in pairs)
    return float(total / weight) if weight else math.nan


@pytest.fixture(scope="module")
def device():
    """A device other than the CPU that every build of torch has, and that holds real data."""
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    return "lazy"


def test_aggregate_gives_recent_and_overall_means_in_the_order_keys_came():
    metrics = LogAgg()
    for loss, accuracy in [(0.1, 0.5), (0.2, 0.6), (0.3, 0.7)]:
        metrics.update({"loss": loss, "accuracy": accuracy})
    assert metrics.aggregate() == OrderedDict(loss=(0.3, 0.2), accuracy=(0.7, 0.6))
    assert isinstance(metrics.aggregate(), OrderedDict)


@settings(deadline=None, derandomize=True, database=None)
@given(
    updates=st.lists(
        st.tuples(
            st.dictionaries(
                st.sampled_from("abc"), st.floats(allow_nan=False, allow_infinity=False)
            ),
            st.integers(0, 10**9) | st.floats(0, 1e9),
        ),
        max_size=20,
    ),
    interval=st.integers(0, 5),
)
def test_means_are_the_exact_fractions_rounded_once(updates, interval):
    metrics, history = LogAgg(window=5), {}
    for values, count in updates:
        metrics.update(values, count)
        for key, value in values.items():
            history.setdefault(key, []).append((value, count))
    expected = {
        key: (exact_mean(pairs[-interval:]), exact_mean(pairs)) for key, pairs in history.items()
    }
    np.testing.assert_equal(dict(metrics.aggregate(interval)), expected)


@pytest.mark.extended
def test_ten_million_updates_stay_exact_in_constant_memory(tmp_path):
    code = """
        import json, resource
        from hybridlog import LogAgg

        metrics, peaks = LogAgg(), []
        cycle = [{"x": value} for value in (0.1, 1e9, 0.7, -1e9, 1e-3)] * 20_000
        for _ in range(100):
            for values in cycle:
                metrics.update(values)
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(json.dumps([metrics.aggregate(1000)["x"], peaks[-1] - peaks[0]]))
    """
    means, grown_kib = json.loads(run_script(tmp_path, code, timeout=400).stdout)
    assert means == [exact_mean([(value, 1) for value in (0.1, 1e9, 0.7, -1e9, 1e-3)])] * 2
    assert grown_kib < 1024


@pytest.mark.parametrize(
    ("values", "means"),
    [
        ([1, math.nan], (math.nan, math.nan)),
        ([math.nan, 1], (1, math.nan)),
        ([-math.inf, 1], (1, -math.inf)),
        ([-math.inf, math.inf], (math.inf, math.nan)),
    ],
)
def test_nan_and_infinity_show_while_they_are_in_the_mean(values, means):
    np.testing.assert_equal(fed(*values).aggregate()["x"], means)


def test_an_empty_batch_does_not_spoil_the_mean():
    metrics = fed(2.0)
    metrics.update({"x": math.nan}, count=0)
    np.testing.assert_equal(metrics.aggregate()["x"], (math.nan, 2))
    assert metrics.aggregate(2)["x"] == (2, 2)


@pytest.mark.parametrize(
    "one",
    [1, True, Fraction(1), Decimal(1), np.float16(1), np.float64(1), np.longdouble(1), np.array(1)],
    ids=lambda value: type(value).__name__,
)
def test_every_kind_of_real_number_is_a_value_and_a_count(one):
    metrics = fed(4.0)
    metrics.update({"x": one}, count=one)
    assert metrics.aggregate()["x"] == (1, 2.5)


@pytest.mark.parametrize("shape", [(1,), (1, 1, 1)])
def test_an_array_of_one_element_is_a_value_and_a_count(shape):
    metrics = fed(4.0)
    metrics.update({"x": np.full(shape, 1.0)}, count=np.full(shape, 2))
    assert metrics.aggregate()["x"] == (1, 2)


def test_an_array_that_has_only_the_array_apis_methods_is_a_value():
    class Array:
        def __init__(self, *shape):
            self.shape = shape

        def __getitem__(self, index):
            return Array(*self.shape[len(index) :])

        def __float__(self):
            assert not self.shape
            return 7.0

    assert fed(Array(), Array(1, 1)).aggregate(2) == {"x": (7, 7)}


@pytest.mark.parametrize(
    ("value", "what"),
    [
        ("1", "of type str, and no real number"),
        (None, "of type NoneType, and no real number"),
        ([1], "of type list, and no real number"),
        (1j, "of type complex, and no real number"),
        (np.array("1"), "of type ndarray, and no real number"),
        (np.array([1j]), "of type ndarray, and no real number"),
        (np.datetime64(1, "ns"), "of type datetime64, and no real number"),
        (np.ma.array([1.0], mask=True), "of type MaskedArray, and no real number"),
        (np.ones((2, 1)), "an array of shape [2, 1], and not of one element"),
        (np.ones(0), "an array of shape [0], and not of one element"),
    ],
)
def test_what_is_no_real_number_is_skipped_with_one_warning_for_each_key(value, what, recwarn):
    warnings.simplefilter("always")
    metrics = LogAgg()
    for _ in range(2):
        metrics.reset()
        metrics.update({"a": value, "loss": 2, "b": value})
    assert metrics.aggregate() == {"loss": (2, 2)}
    assert [(one.category, one.filename, str(one.message)) for one in recwarn] == [
        (RuntimeWarning, __file__, f"LogAgg skips {key!r}, which is {what}") for key in "ab"
    ]


@pytest.mark.filterwarnings("error")
def test_a_warning_that_is_made_an_error_leaves_the_step_whole():
    metrics = LogAgg()
    with pytest.raises(RuntimeWarning, match="skips 'name'"):
        metrics.update({"name": "train", "loss": 2})
    assert metrics.aggregate() == {"loss": (2, 2)}


def test_threads_may_update_aggregate_pickle_and_fork_at_once(tmp_path):
    code = """
        import os, pickle, sys, threading
        from hybridlog import LogAgg

        def feed(value):
            for _ in range(20_000):
                metrics.update({"x": value, "y": value})

        sys.setswitchinterval(1e-5)
        metrics = LogAgg()
        threads = [threading.Thread(target=feed, args=(value,)) for value in (1.0, 2.0)]
        for thread in threads:
            thread.start()
        for _ in range(20):
            for seen in (metrics, pickle.loads(pickle.dumps(metrics))):
                means = seen.aggregate(1000)
                assert means.get("x") == means.get("y")
            if os.fork() == 0:
                metrics.update({"x": 0})
                os._exit(0)
            assert os.wait()[1] == 0
        for thread in threads:
            thread.join()
        print(metrics.aggregate(0)["x"])
    """
    assert run_script(tmp_path, code, timeout=60).stdout == "(1.5, 1.5)\n"


def test_an_array_that_changes_later_keeps_the_value_it_had():
    value = np.array(1.0)
    metrics = fed(value)
    value += 1
    assert metrics.aggregate()["x"] == (1, 1)


@pytest.mark.parametrize("method", ["reset", "clear"])
def test_reset_forgets_everything(method):
    metrics = fed(math.nan)
    getattr(metrics, method)()
    assert metrics.aggregate() == {}
    metrics.update({"x": 3})
    assert metrics.aggregate()["x"] == (3, 3)


def test_it_goes_into_a_checkpoint_and_on_from_there():
    metrics = pickle.loads(pickle.dumps(fed(1, 2)))
    metrics.update({"x": 6})
    assert metrics.aggregate(2)["x"] == (4, 3)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda m: m.update({"x": 1}, -1), ValueError, "count must be finite and not negative"),
        (lambda m: m.update({"x": 1}, math.nan), ValueError, "count must be finite"),
        (lambda m: m.update({"x": 1}, "2"), TypeError, "count must be a number"),
        (lambda m: m.update(0.5), TypeError, "values must map names to numbers"),
        (lambda m: m.aggregate(11), ValueError, r"past the window of 10.*LogAgg\(window=11\)"),
        (lambda m: m.aggregate(-1), ValueError, "log_interval must not be negative"),
        (lambda m: m.aggregate(1.5), TypeError, "log_interval must be an integer"),
        (lambda m: m.aggregate(group=object()), ValueError, "without all_reduce"),
        (lambda m: LogAgg(0), ValueError, "window must be at least 1"),
        (lambda m: LogAgg(None), TypeError, "window must be an integer"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(call, error, cause):
    metrics = fed(5, window=10)
    with pytest.raises(error, match=cause):
        call(metrics)
    assert metrics.aggregate(10) == {"x": (5, 5)}


def test_all_reduce_outside_a_job_gives_this_processs_means():
    assert fed(1, 3).aggregate(all_reduce=True) == {"x": (3, 2)}


def test_the_training_tools_import_neither_torch_nor_numpy(tmp_path):
    code = """
        import sys
        import hybridlog
        from hybridlog import mllog

        metrics = hybridlog.LogAgg()
        metrics.update({"x": 1, "y": object()})
        metrics.aggregate(all_reduce=True)
        hybridlog.time_since(0, 0.5)
        mllog.config(filename="run.log")
        mllog.mllogger.event("key", object())
        hybridlog.TaskLoggers("tune", "logs", ["a"]).close()
        hybridlog.get_destination_logger("library")
        print({"torch", "numpy"} & set(sys.modules))
    """
    assert run_script(tmp_path, code).stdout.splitlines()[-1] == "set()"


@pytest.mark.torch
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("on_device", [False, True])
def test_half_precision_neither_overflows_nor_stalls(dtype, on_device, device):
    import torch

    values = torch.tensor([60000, 0.1, 3] * 20, dtype=getattr(torch, dtype))
    metrics = LogAgg(window=4)
    for count, value in enumerate(values, 1000):
        metrics.update({"x": value.to(device if on_device else "cpu")}, count)
    pairs = list(zip(values.tolist(), range(1000, 1060), strict=True))
    expected = exact_mean(pairs[-2:]), exact_mean(pairs)
    assert metrics.aggregate(2)["x"] == pytest.approx(expected, rel=1e-14)


@pytest.mark.torch
def test_device_tensors_and_numbers_keep_their_order_and_their_first_value(device):
    import torch

    metrics, reused = LogAgg(window=3), torch.zeros((), device=device)
    for step in range(1, 21):
        reused.fill_(step)
        metrics.update({"x": reused if step % 4 else step})
        if step in (2, 9, 20):
            assert metrics.aggregate(2)["x"] == (step - 0.5, (step + 1) / 2)
    metrics.update({"x": reused * math.nan})
    np.testing.assert_equal(metrics.aggregate()["x"], (math.nan, math.nan))


@pytest.mark.torch
def test_update_never_reads_a_device_and_holds_only_a_window_of_its_tensors():
    import weakref

    import torch

    made = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor):
                made.append(weakref.ref(result))
            return result

    metrics = LogAgg(window=10)
    value = torch.ones((), device="meta")  # it has no data, so any read raises
    with Watch():
        for _ in range(200):
            metrics.update({"x": value}, count=3)
    assert 10 <= sum(tensor() is not None for tensor in made) <= 11
    with pytest.raises(TypeError, match="count is a tensor on meta"):
        metrics.update({"x": 1}, count=value)


@pytest.mark.torch
@pytest.mark.parametrize("where", ["cpu", "meta"])
def test_the_autograd_graph_is_let_go(where):
    import weakref

    import torch

    weights = torch.ones(3, device=where, requires_grad=True)
    metrics, leaf = fed((weights * weights).sum()), weakref.ref(weights)
    del weights
    assert leaf() is None
    del metrics


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_any_tensor_of_one_element_is_a_value(device):
    import torch

    one = torch.ones(1, 1)
    tensors = [one, one.bool(), one.to_sparse(), torch.nested.nested_tensor([one])]
    tensors += [(one * 2).to(device), (one[0] * 3).to(device), torch.tensor(5.0).to(device)]
    assert fed(*tensors, window=2).aggregate(2) == {"x": (4, 2)}


@pytest.mark.torch
def test_tensors_that_are_no_real_number_are_skipped_unread(recwarn):
    import torch

    metrics = LogAgg()
    metrics.update({"many": torch.ones(2, 3, device="meta"), "complex": torch.tensor(1j)})
    assert metrics.aggregate() == {}
    assert [str(one.message) for one in recwarn] == [
        "LogAgg skips 'many', which is a tensor of 6 elements, and not of one",
        "LogAgg skips 'complex', which is a complex tensor",
    ]


@pytest.mark.extended
@pytest.mark.torch
def test_all_reduce_matches_keys_by_name_and_weighs_ranks_by_count(tmp_path):
    code = """
        import json, pathlib
        import torch, torch.distributed as dist
        from hybridlog import LogAgg

        dist.init_process_group("gloo")
        rank = dist.get_rank()
        pair = dist.new_group([1, 2])
        metrics = LogAgg()
        if rank == 0:
            metrics.update({"loss": 1.0, "accuracy": 0.5}, count=1)
            metrics.update({"loss": 3.0, "accuracy": 0.25}, count=1)
        elif rank == 1:
            metrics.update({"accuracy": 1.0, "loss": torch.tensor(5.0).half()}, count=3)
        else:
            metrics.update({"loss": 8.0, "rare": float("nan")}, count=12)
        seen = {"all": metrics.aggregate(all_reduce=True), "own": metrics.aggregate()["loss"]}
        try:
            seen["pair"] = metrics.aggregate(all_reduce=True, group=pair)["loss"]
        except ValueError as error:
            seen["pair"] = str(error)
        if rank:
            metrics.reset()
        seen["one left"] = metrics.aggregate(all_reduce=True)["loss"]
        pathlib.Path(f"{rank}.json").write_text(json.dumps(seen))
        dist.destroy_process_group()
    """
    run_script(tmp_path, code, launcher=torchrun(3), timeout=240)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(3)]
    for seen in ranks:
        assert list(seen["all"]) == ["loss", "accuracy", "rare"]
        assert seen["all"]["loss"] == [114 / 16, 115 / 17]
        assert seen["all"]["accuracy"] == [3.25 / 4, 3.75 / 5]
        assert all(map(math.isnan, seen["all"]["rare"]))
        assert seen["one left"] == [3, 2]
    assert [seen["own"] for seen in ranks] == [[3, 2], [5, 5], [8, 8]]
    assert "rank 0 is not in the group" in ranks[0]["pair"]
    assert ranks[1]["pair"] == ranks[2]["pair"] == [111 / 15] * 2


@pytest.mark.parametrize("sample", ["log_agg_0.1.pickle", "log_agg_in_training.pickle"])
def test_a_pickle_from_an_earlier_release_opens_whole_and_goes_on(sample):
    metrics = pickle.loads((ROOT / "tests/python/samples" / sample).read_bytes())
    assert type(metrics) is LogAgg
    assert metrics.aggregate(2) == {"loss": (41 / 9, 55 / 15), "accuracy": (41 / 72, 55 / 120)}
    with pytest.warns(RuntimeWarning, match="skips 'name'"):
        metrics.update({"loss": 9, "name": "train"})
    assert metrics.aggregate()["loss"] == (9, 4)
