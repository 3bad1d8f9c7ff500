"""Under `hybridlog run`, the files hold no more of a record than comes out of the stream."""

import json

import pytest
from harness import extended_except, run_script

RUN = ("-m", "hybridlog", "run", "--history", "app=DEBUG")

START = """
import io, logging, os, sys, threading, warnings
secret, app = "hunter" + "2", logging.getLogger("app")
def hide(data):
    if isinstance(data, str): return data.replace(secret, "*******")
    return bytes(data).replace(secret.encode(), b"*******")
def patch(layer, change=hide):
    write = layer.write
    layer.write = lambda data: write(change(data))
class Wrapper:
    def __init__(self, *streams, change=hide): self.streams, self.change = streams, change
    def write(self, text): return [one.write(self.change(text)) for one in self.streams][0]
    def flush(self): [one.flush() for one in self.streams]
class Raw(Wrapper, io.RawIOBase):
    def writable(self): return True
class Buffer(io.BufferedWriter):
    def write(self, data): return super().write(hide(data))
"""

MASKS = {
    "wrapper": "sys.stderr = Wrapper(sys.stderr)",
    "wrapper of a reopened stream": "sys.stderr = Wrapper(open(2, 'w', closefd=False))",
    "wrapper that keeps write": (
        "write = sys.stderr.write; sys.stderr = Wrapper(); "
        "sys.stderr.write = lambda text: write(hide(text))"
    ),
    "patched write": "patch(sys.stderr)",
    "patched buffer": "patch(sys.stderr.buffer)",
    "buffer": "sys.stderr = io.TextIOWrapper(Buffer(io.FileIO(2, 'w', closefd=False)))",
    "raw": "sys.stderr = io.TextIOWrapper(io.BufferedWriter(Raw(sys.stderr.buffer)))",
}
WRITERS = {
    "console": "",
    "handler": "logging.basicConfig(format='%(levelname)s %(message)s')",
    "lastResort": "app.propagate = False",
    "setup": "import hybridlog; hybridlog.setup()",
}


def run(folder, *lines, rank=0):
    """Gives what is shown, and the records in the files."""
    env = {"RANK": rank, "WORLD_SIZE": 2, "PYTHONUNBUFFERED": ""}
    result = run_script(folder, "\n".join((START, *lines)), launcher=RUN, env=env)
    shown = result.stdout + result.stderr
    assert "hunter2" not in shown
    assert not any(b"hunter2" in path.read_bytes() for path in (folder / "logs").iterdir())
    records = map(json.loads, (folder / f"logs/rank{rank}.jsonl").read_text().splitlines())
    return shown, [one for one in records if one["logger"] in ("app", "py.warnings")]


@pytest.mark.parametrize("writer", extended_except(WRITERS, "console", "handler"))
@pytest.mark.parametrize("mask", MASKS)
def test_the_files_get_the_masked_text_and_other_records_whole(tmp_path, mask, writer):
    log = """
app.warning("key %s", secret)
warnings.warn("old key " + secret)
app.error("plain", exc_info=OSError("no space"), extra={"disk": "sda"})
"""
    shown, (key, warning, plain) = run(tmp_path, MASKS[mask], WRITERS[writer], log)
    assert shown.count("key *******") == 2
    assert key["message"] == "key *******"
    assert "UserWarning: old key *******" in warning["message"]
    assert (plain["message"], plain["disk"]) == ("plain", "sda" if "sda" in shown else "[withheld]")
    assert plain["exception"] == "OSError: no space"


def test_a_patch_counts_after_the_first_record_and_earlier_prints_stay_out(tmp_path):
    code = """
logging.basicConfig(stream=sys.stdout, format="%(message)s")
app.warning("first")
patch(sys.stdout.buffer)
print("pending")
app.warning("key %s", secret)
"""
    assert [one["message"] for one in run(tmp_path, code)[1]] == ["first", "key *******"]


@pytest.mark.parametrize("writer", ["", "logging.basicConfig(format='%(message)s %(token)s')"])
def test_a_field_or_a_stack_that_is_masked_stays_out(tmp_path, writer):
    code = """
app.warning("in", extra={"token": secret})
app.warning("here", stack_info=True, extra={"token": 1})  # hunter2
"""
    _, records = run(tmp_path, MASKS["wrapper"], writer, code)
    assert ["*******" in one["message"] for one in records] == [True, True]


@pytest.mark.parametrize("writer", ["console", "handler"])
def test_a_record_is_withheld_if_the_mask_is_in_the_lowest_layer(tmp_path, writer):
    lines = "patch(sys.stderr.buffer.raw)", WRITERS[writer], "app.warning('key %s', secret)"
    shown, (record,) = run(tmp_path, *lines)
    assert (shown[-12:], record["message"][:10]) == ("key *******\n", "[withheld:")


def test_threads_that_log_together_each_get_their_own_text(tmp_path):
    code = """
sys.setswitchinterval(1e-5)
def log(name):
    for step in range(100): app.warning("%s %d %s", name, step, secret)
threads = [threading.Thread(target=log, args=[name]) for name in "abcd"]
[one.start() for one in threads], [one.join() for one in threads]
"""
    _, records = run(tmp_path, MASKS["patched buffer"], MASKS["wrapper"], code)
    expected = [f"{name} {step} *******" for name in "abcd" for step in range(100)]
    assert sorted(one["message"] for one in records) == sorted(expected)


NO_MASKS = """
import codecs, gzip, re, rich.console, rich.file_proxy, tqdm.contrib
from _pytest.capture import CaptureIO, EncodedFile
real, same = sys.stderr, lambda data: data
for make in (
    lambda: Wrapper(real, open("tee.txt", "w"), change=same),
    lambda: io.TextIOWrapper(Raw(real.buffer, open("tee.bin", "wb"), change=same)),
    lambda: Wrapper(real, change=lambda text: re.sub("\\x1b.*?m", "", text)),
    lambda: Wrapper(real, change=lambda text: text.replace("\\n", "\\n12:00 ")),
    lambda: rich.file_proxy.FileProxy(rich.console.Console(file=real, width=20), real),
    lambda: tqdm.contrib.DummyTqdmFile(real),
    lambda: codecs.getwriter("utf-8")(real.buffer),
    lambda: io.TextIOWrapper(sys.stdout.buffer),
    lambda: EncodedFile(open("captured", "wb", 0)),
    lambda: gzip.open("errors.gz", "wt"),
    lambda: sys.stdout,
    CaptureIO,
    io.StringIO,
    lambda: patch(real, same) or real,
):
    sys.stderr = make()
    kept.append(sys.stderr)
    if has_handler:
        logging.basicConfig(force=True)
    app.warning(text, exc_info=OSError("no space"), extra={"disk": "sd\\ta"})
"""


@pytest.mark.parametrize(("rank", "has_handler"), [(0, False), (1, False), (1, True)])
def test_streams_that_hide_nothing_cost_the_files_nothing(tmp_path, rank, has_handler):
    text = 'a \x1b[1mbold\x1b[0m "é"\nand ' + "long" * 20
    values = f"kept, text, has_handler = [], {text!r}, {has_handler}"
    _, records = run(tmp_path, values, NO_MASKS, rank=rank)
    found = [(one["message"], one.get("exception"), one.get("disk")) for one in records]
    assert found == [(text, "OSError: no space", "sd\ta")] * NO_MASKS.count(",\n")


def test_the_console_shows_a_line_once_if_a_patched_write_logs_it(tmp_path):
    code = "sys.stderr.write = logging.getLogger('err').error; app.warning('once')"
    shown, records = run(tmp_path, code)
    assert (shown.count("once"), len(records)) == (1, 1)
