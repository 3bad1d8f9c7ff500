"""The step in which a value stopped being finite, however people log it."""

import gzip
import re

import pytest
from run_files import Writer, report_json

NAN, INF = "NaN", "Infinity"


def found(folder):
    """The step and the name."""
    remarks = " ".join(report_json(folder)["caveats"])
    match = re.search(r"in step (\d+), as (.+?)\.( |$)", remarks)
    return match and (int(match[1]), match[2])


def run_of(folder, lines):
    """Each line is a message, or the fields of one. It is logged in the step of its index."""
    rank = Writer(folder, 0, 1).start()
    with rank.path.open("a") as file:
        for step, line in enumerate(lines, 0):
            keys = {"message": line} if isinstance(line, str) else {"message": "step"} | line
            file.write(rank.line(1 + step, step=step, **keys))
    return rank.end(len(lines) + 1)


@pytest.mark.parametrize("value", ["nan", "-nan", "NaN", "inf", "-inf", "Infinity"])
@pytest.mark.parametrize(
    ("layout", "name"),
    [
        ("loss: {}", "loss"),
        ("Epoch(train) [1][5/9]  loss: 2.51  grad_norm: {}", "grad_norm"),
        ("{{'loss': 0.0, 'grad_norm': {}}}", "grad_norm"),
        ('{{"ppl":{},"lr":0.1}}', "ppl"),
        ("step:  3  loss: {:>8}  memory: 1GiB", "loss"),
        ("loss: tensor({}, grad_fn=<MulBackward0>)", "loss"),
        ("kl=np.float32({})", "kl"),
        ("OrderedDict([('reward', ({0}, {0}))])", "reward"),
        ("OrderedDict({{'reward': ({0}, {0})}})", "reward"),
        ("loss/train: {}", "loss/train"),
        ("step 3: train loss 1.5, val loss {}, time 3ms", "val loss"),
        ("lm loss: 1.0E+00 | grad norm: {} | number of nan iterations:   0 |", "grad norm"),
        ("the entropy is {}.", "entropy"),
    ],
)
def test_a_value_in_a_message(tmp_path, layout, name, value):
    run_of(tmp_path, [layout.format(one) for one in ("2.5", "1e-3", value, value)])
    assert found(tmp_path) == (2, name)


@pytest.mark.parametrize(
    ("finite", "then", "name"),
    [
        ({"kl": 1.0}, {"kl": NAN}, "kl"),
        ({"kl": 1}, {"kl": "-Infinity"}, "kl"),
        ({"kl": "0.250"}, {"kl": "nan"}, "kl"),
        ({"metrics": {"kl": 1.0}}, {"metrics": {"kl": NAN}}, "metrics.kl"),
        ({"norms": [1.0, 2.0]}, {"norms": [1.0, INF]}, "norms"),
        ({"best_val": NAN, "kl": 1.0}, {"best_val": NAN, "kl": NAN}, "kl"),
        ({"norm": 1.0, "kl": 1.0}, {"norm": INF, "kl": NAN}, "kl"),
    ],
)
def test_a_value_in_a_field(tmp_path, finite, then, name):
    run_of(tmp_path, [finite, finite, then, then])
    assert found(tmp_path) == (2, name)


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("Unexpected result nan on rank 0 (found NaN in local grad norm)", "grad norm"),
        ("Loss is nan, skipping", "Loss"),
        ("NaN or Inf found in logits.", "logits"),
        ("NaN loss, stopping", "loss"),
        ("hidden_states contains NaNs", "hidden_states"),
        ("no NaN found in logits", None),
        ("timeout is inf", None),
    ],
)
def test_a_warning_needs_no_earlier_value(tmp_path, message, name):
    run_of(tmp_path, ["forward", {"message": message, "level": "WARNING"}])
    assert found(tmp_path) == (name and (1, name))


@pytest.mark.parametrize(
    "lines",
    [
        ["iteration 1 of 9", "loss: 2.0 | number of nan iterations: 0"],
        [{"best_val": NAN, "loss": 2.0}] * 3,
        [{"best": INF}, {"best": INF}, {"best": 0.5}],
        ["loss: 2.0, best loss: inf"] * 3,
        ["max_norm=inf", "using inference mode", "loss 1", "loss info", "loss banana"],
        ["checking for NaN in loss"],
    ],
)
def test_what_was_never_finite_is_not_told(tmp_path, lines):
    run_of(tmp_path, lines)
    assert found(tmp_path) is None


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("placeholders", [0, 1, 700])
def test_the_finite_value_may_lie_far_back(tmp_path, placeholders, packed):
    lines = [{"val": NAN}] * placeholders + ["forward"] * 501 + [{"val": 0.5}]
    lines += ["forward"] * 1000 + [{"val": NAN}]
    path = run_of(tmp_path, lines).path
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    assert found(tmp_path) == (len(lines) - 1, "val")


@pytest.mark.parametrize("between", [0, 1000])
def test_an_earlier_attempts_value_does_not_count(tmp_path, between):
    run_of(tmp_path, [{"best": 0.5}])
    rank = Writer(tmp_path, 0, 1).start(100, start_ticks=7)
    for _ in range(between):
        rank.log(100, "forward")
    rank.log(101, "step", best=NAN, step=0).end(102)
    assert found(tmp_path) is None


def test_an_overflow_that_passed_does_not_hide_a_later_nan(tmp_path):
    lines = ["loss 2 norm 1", "loss 2 norm inf", "loss 2 norm 1", "loss nan norm nan"]
    run_of(tmp_path / "passed", lines)
    assert found(tmp_path / "passed") == (3, "loss")
    run_of(tmp_path / "lasted", lines[:2] + lines[3:])
    assert found(tmp_path / "lasted") == (1, "norm")
