"""A console's mask counts for native records and unprinted lines too, and a tee costs nothing."""

import json
import signal

import pytest
from harness import run_script

START = r"""
import ctypes, functools, io, logging, os, queue, re, resource, sys, time, zipfile
import hybridlog, rich.logging, tqdm
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
secret, app, real = "hunter" + "2", logging.getLogger("probe"), sys.stderr
KEY, COLOURS = re.compile("hunter\d"), re.compile("\x1b.*?m")
def hide(text): return text.replace(secret, "***")

class Tee:
    def __init__(self, *files): self.files = files or (real, open("copy.txt", "a"))
    def write(self, text):
        for file in self.files:
            file.write(text)
        return len(text)
    def flush(self):
        for file in self.files: file.flush()
class Base:
    def __init__(self): self.out, self.pending, self.lines = real, "", []
    def flush(self): self.out.flush()
def patched(layer, make):
    layer.write = make(layer.write)
    return real
def log(name):
    probe.info_with_fields(f"{name}: {secret}".encode(), 1, ctypes.c_double(1), secret.encode())
    app.info(f"{name}: {secret}", extra={"label": secret})
    probe.debug(f"history: {secret}".encode())
"""

TEES = r"""
class Stamping(Base):
    def write(self, text):
        if text.endswith("\n") and text != "\n":
            text = text.replace("\n", " [{}]\n".format(time.strftime("%X")))
        return self.out.write(f"{os.getpid()} {text}")
class Buffering(Base):
    def write(self, text):
        *lines, self.pending = (self.pending + text).split("\n")
        for line in lines: self.show(line)
    def show(self, line): print("> %s" % line.rstrip(), file=self.out)
class Cutting(Base):
    def write(self, text):
        self.pending += text.decode() if isinstance(text, bytes) else text
        while "\n" in self.pending:
            end = self.pending.index("\n") + 1
            self.out.write(self.pending[:end])
            self.pending = self.pending[end:]
class Colourless(Tee):
    def write(self, text): super().write(COLOURS.sub("", text))
class Unbuffered:
    def __init__(self): self.__stream = real
    def __getattr__(self, name): return getattr(self.__stream, name)
    def write(self, text): return len(text) > 0 and self.__stream.write(text)
class AboveBars(Base):
    def write(self, text):
        if text.strip(): tqdm.tqdm.write(text, file=self.out, end="")
class Tidying(Base):
    def write(self, text):
        self.pending = (self.pending + text)[-4000:]
        codes = re.compile(r"\x1b\[[0-9;]*m")
        for part in re.split(r"(\r\n|\n)", codes.sub("", text).replace("\033[A", "")):
            if part not in (" ", "\t"): self.out.write(part.replace(os.linesep, " |\n"))
class Choosing(Base):
    callbacks = [len]
    def write(self, text):
        self.out.write(text)
        if "it/s" not in text.lower(): self.lines.append(text.split(":")[0])
        for callback in self.callbacks: callback(text)
class Strict:
    __slots__ = ()
    def __getattr__(self, name): return {"isatty": real.isatty}[name]
    def write(self, text): real.write(text)
    def flush(self): pass
exec("class NoSource(Base):\n def write(self, text): self.out.write(text); self.flush()")
with zipfile.ZipFile("app.zip", "w") as archive:
    archive.writestr("zipped.py", "def write(self, text): self.out.write(text.rstrip(' '))")
sys.path.append("app.zip")
class Zipped(Base):
    from zipped import write
streams = {
    **{one.__name__: one for one in (Tidying, Choosing, Strict, NoSource, Zipped)},
    **{one.__name__: one for one in (Tee, Stamping, Buffering, Cutting, Colourless, Unbuffered)},
    "above bars": AboveBars,
    "tee of a tee": lambda: Tee(Tee()),
    "patch": lambda: patched(real, lambda write: lambda text: write(text)),
}
"""

MASKS = r"""
class Replacing(Base):
    def write(self, text): return self.out.write(hide(text))
class Matching(Base):
    def write(self, text): self.out.write(KEY.sub("***", text))
class Dropping(Base):
    def write(self, text):
        if secret not in text: self.out.write(text)
class Shortening(Base):
    def write(self, text): self.out.write(text[:9] + "\n")
class Filtering(Base):
    def filter(self, text): return "".join("*" if one.isdigit() else one for one in text)
    def write(self, text): self.out.write(self.filter(text))
class AtFlush(Base):
    def write(self, text): self.lines.append(text)
    def flush(self):
        while self.lines: self.out.write(hide(self.lines.pop(0)))
class InMemory(Base):
    memory = io.StringIO()
    def write(self, text): self.memory.write(text)
    def flush(self): self.out.write(hide(self.memory.getvalue()))
class Inheriting(Tee):
    def write(self, text): super().write(hide(text))
class Chosen(Base):
    changes = [hide]
    def write(self, text):
        for change in self.changes: text = change(text)
        self.out.write(text)
exec("class NoSource(Base):\n def write(self, text): self.out.write(hide(text))")
class ChoosingFirst(Base):
    def write(self, text):
        if secret in text: return
        self.out.write(text)
class CopyingFirst(Base):
    copy = open(os.devnull, "w")
    def write(self, text):
        self.copy.write(text)
        if secret not in text: self.out.write(text)
os.mkfifo("pipe.py")
code = "class FromPipe(Base):\n def write(self, text): self.out.write(hide(text))"
exec(compile(code, "pipe.py", "exec"))
classes = (Replacing, Matching, Dropping, Shortening, Filtering, AtFlush, InMemory, Inheriting)
hide_bytes = lambda data: bytes(data).replace(secret.encode(), b"***")
streams = {
    **{one.__name__: one for one in (*classes, Chosen, NoSource)},
    **{one.__name__: one for one in (ChoosingFirst, CopyingFirst, FromPipe)},
    "tee of a mask": lambda: Tee(Replacing()),
    "patch": lambda: patched(real, lambda write: lambda text: write(hide(text))),
    "tee patched over a mask": lambda: patched(
        patched(real, lambda write: lambda text: write(hide(text))),
        lambda below: functools.partial(lambda write, text: write(text), below),
    ),
    "buffer": lambda: patched(real.buffer, lambda write: lambda data: write(hide_bytes(data))),
}
"""

EACH_STREAM = """
for name, make in streams.items():
    app.info("before")
    own = vars(real).copy()
    sys.stderr = make()
    log(name)
    sys.stderr = real
    vars(real).clear(), vars(real).update(own), vars(real.buffer).clear()
probe.info(b"after")
print(len(streams))
"""

SET_UPS = {
    "setup": ((), "hybridlog.setup(log_dir='logs', history='probe=DEBUG', history_mb=1)"),
    "run": (("-m", "hybridlog", "run", "--level", "INFO", "--history", "probe=DEBUG"), ""),
}


@pytest.fixture(params=SET_UPS)
def job(request, tmp_path, probe_path):
    """Gives the process, the records of `probe`, and all that is in the files."""

    def run(*parts, rank=0, status=0):
        launcher, set_up = SET_UPS[request.param]
        code = "\n".join((START, f"probe = ctypes.PyDLL({str(probe_path)!r})", set_up, *parts))
        env = {"RANK": rank, "WORLD_SIZE": 2}
        result = run_script(tmp_path, code, launcher=launcher, env=env, status=status)
        lines = (tmp_path / f"logs/rank{rank}.jsonl").read_text().splitlines()
        records = [one for one in map(json.loads, lines) if one["logger"] == "probe"]
        return result, records, b"".join(one.read_bytes() for one in tmp_path.glob("logs/*"))

    return run


@pytest.mark.parametrize("rank", [0, 1])
def test_no_mask_is_passed_and_each_counts_only_while_it_is_there(job, rank):
    result, records, files = job(MASKS, EACH_STREAM, rank=rank)
    assert "hunter2" not in result.stderr
    assert [one for one in records if "hunter2" in str(one)] == []
    assert b"hunter2" not in files
    messages = [one["message"] for one in records]
    assert messages[::3] == ["before"] * int(result.stdout) + ["after"]
    if rank == 0:
        assert [one.split("  ")[0] for one in messages[1:3]] == ["Replacing: ***"] * 2
    else:
        assert {one[:10] for one in messages} == {"before", "after", "[withheld:"}


@pytest.mark.parametrize("rank", [0, 1])
def test_a_tee_costs_the_files_nothing_and_gets_no_other_lines(job, tmp_path, rank):
    result, records, files = job(TEES, EACH_STREAM, rank=rank)
    count = int(result.stdout)
    found = [(one["message"].split(": ")[-1], one.get("label")) for one in records]
    assert found == [("before", None), *[("hunter2", "hunter2")] * 2] * count + [("after", None)]
    assert files.count(b"history: hunter2") == count
    assert result.stderr.count(": hunter2") == (0 if rank else 2 * count)
    assert (tmp_path / "copy.txt").read_text().count(": hunter2") == (0 if rank else 6)


HANDLERS = r"""
class Printing(logging.Handler):
    def emit(self, record):
        try:
            tqdm.tqdm.write(self.format(record))
        except Exception:
            self.handleError(record)
class Sending(logging.Handler):
    waiting = queue.Queue()
    def emit(self, record):
        if record.name != "other": self.waiting.put({"text": record.getMessage()})
class Watching(logging.Handler):
    def emit(self, record):
        if "nan" in record.getMessage().lower(): self.has_seen_nan = True
class SendingMasked(Sending):
    def emit(self, record): self.waiting.put(hide(record.getMessage()))
class Rendering(rich.logging.RichHandler):
    def render_message(self, record, message): return super().render_message(record, hide(message))
class Limiting(Sending):
    seen = set()
    def emit(self, record):
        if record.msg not in self.seen: self.waiting.put(self.format(record)[:3000])
        self.seen.add(record.msg)
class Colouring(Sending):
    def emit(self, record):
        record.msg = "\x1b[32m" + record.getMessage()
        record.args = ()
        super().emit(record)
class Swapping(Sending):
    def emit(self, record):
        record.msg = record.__dict__.get("safe")
        self.waiting.put(record)
files = [one for one in logging.root.handlers if not hasattr(one, "_is_console")]
harmless = (Printing, Sending, Watching, Limiting, Colouring, rich.logging.RichHandler)
for kind in (*harmless, SendingMasked, Swapping, Rendering):
    logging.root.handlers = [kind(), *files]
    probe.info(f"{kind.__name__} {secret}".encode())
"""


def test_only_a_handler_whose_emit_may_hide_something_costs_the_files_anything(job):
    *whole, sent, swapped, rendered = (one["message"] for one in job(HANDLERS)[1])
    harmless = ("Printing", "Sending", "Watching", "Limiting", "Colouring", "RichHandler")
    assert whole == [f"{one} hunter2" for one in harmless]
    assert (sent[:10], swapped[:10]) == ("[withheld:",) * 2
    assert "Rendering ***" in rendered


@pytest.mark.parametrize("rank", [0, 1])
def test_a_tee_that_is_patched_into_a_mask_counts_from_the_next_record(job, rank):
    code = """
class Child(Tee): pass
def patch_instance(): patched(sys.stderr, lambda write: lambda text: write(hide(text)))
def patch_inner(): patched(sys.stderr.files[0], lambda write: lambda text: write(hide(text)))
def patch_base(): patched(Tee, lambda write: lambda self, text: write(self, hide(text)))
for patch in (patch_instance, patch_inner, patch_base):
    sys.stderr = Child(Child(real))
    app.info("before")
    patch()
    probe.info(secret.encode())
"""
    _, records, files = job(code, rank=rank)
    masked = "[withheld:" if rank else "***"
    assert [one["message"][:10] for one in records] == ["before", masked] * 3
    assert b"hunter2" not in files


def test_a_tee_ends_when_the_program_drops_it_and_at_exit(job, tmp_path):
    code = """
class Lazy(Tee):
    def flush(self): pass
sys.stderr = Lazy()
app.info("first")
sys.stderr = real
print(open("copy.txt").read())
sys.stderr = tee = Lazy()
tee.cycle = tee
app.info("second")
"""
    assert "first" in job(code)[0].stdout
    assert "second" in (tmp_path / "copy.txt").read_text()


def test_a_brief_mask_counts_for_a_threads_first_record_and_before_a_flush(job):
    code = """
sys.stderr = Replacing()
probe.debug(secret.encode())
sys.stderr = real
probe.info(b"between")
sys.stderr = Replacing()
probe.debug(secret.encode())
hybridlog.flush()
sys.stderr = real
"""
    _, records, files = job(MASKS, code)
    assert [one["message"] for one in records] == ["between"]
    assert b"hunter2" not in files


def test_a_patch_of_stderr_does_not_keep_the_programs_files_open_at_exit(tmp_path):
    code = """
import hybridlog, logging, sys
copy, write = open("copy.txt", "w"), sys.stderr.write
sys.stderr.write = lambda text: (copy.write(text), write(text))[1]
logging.getLogger("app").warning("last")
"""
    run_script(tmp_path, code)
    assert (tmp_path / "copy.txt").read_text() == "last\n"


def test_reading_a_streams_source_repeats_no_warning(tmp_path):
    code = r"""
import hybridlog, logging, sys, warnings
odd = [1if True else 2, "\d", b"\N"]
class Tee:
    def write(self, text): sys.__stderr__.write(text)
    def flush(self): pass
def warn(): warnings.warn("once")
warn()
filters = warnings.filters[:]
logging.root.addHandler(logging.StreamHandler(Tee()))
warn()
assert warnings.filters == filters
"""
    shown = run_script(tmp_path, code, launcher=("-Wdefault",)).stderr
    assert (shown.count(" invalid "), shown.count("Warning: once")) == (3, 1)


@pytest.mark.parametrize(
    "change",
    [
        "sys.stderr = Tee(); app.info('begun')",
        "sys.stderr = Tee(); app.info('begun'); sys.stderr.files = (); sys.anything = 1",
        "sys.anything = 1",
        "sys.stdout = Tee()",
        "vars(sys).update({f'a{n}': n for n in range(999)}); app.info('grown'); sys.anything = 1",
    ],
)
def test_a_crash_keeps_its_values_where_nothing_masks(job, trouble_path, change):
    crash = f"ctypes.CDLL({str(trouble_path)!r}).log_then_crash"
    _, _, files = job(f"crash = {crash}", change, "crash(b'abort', 0)", status=-signal.SIGABRT)
    assert b"values withheld" not in files
    assert b"last words" in files
