import json
import logging
import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import missing, run_script
from hybridlog import mllog
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


@pytest.fixture(scope="module")
def reference():
    try:
        import mlperf_logging.mllog
    except ImportError:
        missing("mlperf-logging")
    return mlperf_logging.mllog


class Recorder(logging.Logger):
    """A logger outside the tree, which keeps its records."""

    def __init__(self):
        super().__init__("recorder")
        self.records = []

    def callHandlers(self, record):
        self.records.append(record)

    def lines(self):
        return [(record.levelname, record.getMessage()) for record in self.records]

    def events(self):
        return [json.loads(text.removeprefix(":::MLLOG ")) for _, text in self.lines()]


def lines_of(make_logger, method, *args, **kwargs):
    recorder = Recorder()
    getattr(make_logger(logger=recorder), method)(*args, **kwargs)
    return recorder.lines()


def logged(value):
    [(_, text)] = lines_of(mllog.MLLogger, "event", "key", value)
    return json.loads(text.removeprefix(":::MLLOG "))["value"]


SCRIPT = """
import logging, os, time
import numpy as np
from PACKAGE import mllog
from PACKAGE.mllog import constants
from PACKAGE.mllog.mllog import LOG_TEMPLATE, MLLogger, get_caller

time.time = lambda: 1234567890.1239
mllogger = mllog.get_mllogger()
assert mllogger is mllog.mllogger
print("ordinary output")
mllogger.start(key=mllog.constants.INIT_START)
mllog.config(filename="run.log", default_namespace="worker1", root_dir=os.getcwd())
mllogger.event(constants.SEED, np.int64(7), {"shape": np.eye(2), "lr": np.float32(0.1)})
mllogger.event("loss", float("nan"), clear_line=True)
mllogger.event("100%s", "naïve 😀 {x}", None, "other", 5)
mllogger.event("a", 1, ["no dict"])
mllogger.event("b", 1, [])
mllogger.event("c", 1, {"z": 0, "lineno": 1})
mllogger.event("d", {1j})

def wrapper():
    mllogger.end(constants.RUN_STOP, metadata={constants.STATUS: constants.SUCCESS})
    print(LOG_TEMPLATE.format(log_json=get_caller(root_dir=os.getcwd())))

mllog.config(default_stack_offset=2, default_clear_line=True, no_such_setting=1)
wrapper()
own = logging.getLogger("own")
own.setLevel("INFO")
mllog.config(logger=own, filename="own.log")
wrapper()
MLLogger(own, "second", 1, False, "/nowhere").event("e", stack_offset=1)
"""


@pytest.mark.extended
def test_a_script_gives_the_same_bytes_with_only_its_import_changed(tmp_path, reference):
    outputs = []
    for package in ("mlperf_logging", "hybridlog"):
        stdout = run_script(tmp_path, SCRIPT.replace("PACKAGE", package)).stdout
        outputs.append([stdout])
        for path in (tmp_path / "run.log", tmp_path / "own.log"):
            outputs[-1].append(path.read_bytes())
            path.unlink()
    assert outputs[0] == outputs[1]
    assert '"value": NaN' in stdout


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.integers(), inner, max_size=3)
    ),
    max_leaves=5,
)


@pytest.mark.extended
@settings(
    deadline=None,
    derandomize=True,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
@given(
    method=st.sampled_from(["start", "end", "event"]),
    key=st.text(),
    value=JSON_VALUES,
    metadata=JSON_VALUES,
    namespace=st.none() | st.text(),
    time_ms=st.integers(),
    clear_line=st.none() | st.booleans(),
)
def test_any_call_gives_the_references_lines(reference, method, **arguments):
    ours, theirs = (
        lines_of(module.mllog.MLLogger, method, **arguments) for module in (mllog, reference)
    )
    assert ours == theirs


@pytest.mark.extended
def test_constants_hold_the_references_names_and_values(reference):
    ours, theirs = (
        {name: value for name, value in vars(module.constants).items() if name[0] != "_"}
        for module in (mllog, reference)
    )
    assert ours == theirs


@pytest.mark.parametrize("root_dir", ["/a/c++ (new", "/a/c++ (new/", Path("/a/c++ (new")])
@pytest.mark.parametrize(
    ("path", "shown"),
    [("/a/c++ (new/x/train.py", "x/train.py"), ("/a/c++ (newer/t.py", "/a/c++ (newer/t.py")],
)
def test_root_dir_is_a_plain_prefix_of_whole_folders(root_dir, path, shown):
    recorder = Recorder()
    mllogger = mllog.MLLogger(recorder, root_dir=root_dir)
    exec(compile("\nmllogger.event('key')", path, "exec"), {"mllogger": mllogger})
    assert recorder.events()[0]["metadata"] == {"file": shown, "lineno": 2}
    assert (recorder.records[0].pathname, recorder.records[0].lineno) == (path, 2)


def test_a_stack_offset_past_the_stack_names_the_outermost_frame(tmp_path):
    code = "from hybridlog import mllog\nmllog.mllogger.event('key', stack_offset=9)"
    assert run_script(tmp_path, code).stdout.endswith('main.py", "lineno": 2}}\n')


@pytest.mark.extended
@pytest.mark.parametrize(
    "imports",
    ["from hybridlog import mllog", "import mlperf_logging.mllog; from hybridlog import mllog"],
)
def test_more_mlloggers_do_not_double_a_line(tmp_path, reference, imports):
    code = f"""
        import logging
        {imports}
        logging.basicConfig(level="INFO")
        for mllogger in [mllog.MLLogger(), mllog.MLLogger(), mllog.mllogger]:
            mllogger.event("key")
    """
    result = run_script(tmp_path, code)
    assert (len(result.stdout.splitlines()), result.stderr) == (3, "")


def test_a_new_mllogger_prints_on_the_stdout_of_its_moment(tmp_path):
    code = """
        import contextlib, io
        from hybridlog import mllog
        with contextlib.redirect_stdout(io.StringIO()) as caught:
            mllog.MLLogger().event("inside")
        mllog.MLLogger().event("outside")
        print(caught.getvalue(), end="")
    """
    assert re.findall(r'"key": "(\w+)', run_script(tmp_path, code).stdout) == ["outside", "inside"]


def test_interval_ends_however_the_block_does_and_names_the_with_line():
    recorder = Recorder()
    mllogger = mllog.MLLogger(recorder)
    line = sys._getframe().f_lineno + 1
    with pytest.raises(KeyError), mllogger.interval("outer", metadata={"n": 1}):
        with mllogger.interval("eval_start", 2, namespace="gpu0", end_key="eval_stop"):
            pass
        raise KeyError
    outer = {"file": __file__, "lineno": line, "n": 1}
    inner = {"file": __file__, "lineno": line + 1}
    names = ("event_type", "key", "value", "namespace", "metadata")
    assert [tuple(event[name] for name in names) for event in recorder.events()] == [
        ("INTERVAL_START", "outer", None, "", outer),
        ("INTERVAL_START", "eval_start", 2, "gpu0", inner),
        ("INTERVAL_END", "eval_stop", 2, "gpu0", inner),
        ("INTERVAL_END", "outer", None, "", outer),
    ]


def test_the_loggers_level_and_filters_apply():
    recorder = Recorder()
    recorder.addFilter(lambda record: "secret" not in record.getMessage())
    mllog.MLLogger(recorder).event("secret")
    quiet = Recorder()
    quiet.setLevel(logging.WARNING)
    mllog.MLLogger(quiet).event("key")
    assert recorder.records == quiet.records == []


def test_numpy_values_are_encoded():
    values = [np.bool_(True), np.uint8(3), np.float16(0.5), np.longdouble(2), np.ones((1, 2))]
    assert logged(values) == [True, 3, 0.5, 2, [[1, 1]]]


@pytest.mark.extended
@pytest.mark.torch
def test_tensors_are_encoded():
    import torch

    loss = torch.tensor(0.5, requires_grad=True) * 3
    assert logged([loss, torch.ones(1, 2, dtype=torch.bfloat16)]) == [1.5, [[1, 1]]]
    assert math.isnan(logged(torch.tensor(math.nan)))


def test_a_value_that_cannot_be_encoded_logs_an_error():
    circular = []
    circular.append(circular)
    for value in (object(), circular, {(1, 2): 3}):
        [(level, text)] = lines_of(mllog.MLLogger, "event", "the key", value)
        assert level == "ERROR"
        assert re.match(r"\nFailed to encode: .*'the key'", text)


@pytest.mark.parametrize(
    ("metadata", "warning"),
    [
        (np.ones(2), "\nMetadata is not dictionary, ignored."),
        ({"lineno": 1, "file": "f"}, "\nMetadata fields overridden: file, lineno"),
    ],
)
def test_odd_metadata_warns_and_the_event_is_still_logged(metadata, warning):
    first, second = lines_of(mllog.MLLogger, "event", "key", metadata=metadata)
    assert (first, second[0]) == (("WARNING", warning), "INFO")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("logger", "a name"),
        ("logger", logging.getLogger("mllog_default")),
        ("filename", 3),
        ("default_namespace", 3),
        ("default_stack_offset", "2"),
        ("default_clear_line", 1),
        ("root_dir", 3),
    ],
)
def test_config_names_a_bad_setting_and_changes_nothing(name, value):
    before = dict(vars(mllog.mllogger))
    with pytest.raises(ValueError, match=f"^{name} must be"):
        mllog.config(**{"default_namespace": "changed", name: value})
    assert vars(mllog.mllogger) == before


def test_config_warns_of_a_setting_that_it_does_not_know():
    with pytest.warns(UserWarning, match="unknown settings: file_name"):
        mllog.config(file_name="run.log")


def test_mllogger_refuses_what_is_no_logger():
    with pytest.raises(ValueError, match=r"logger must be a logging\.Logger"):
        mllog.MLLogger(logger="a name")
