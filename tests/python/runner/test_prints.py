"""`hybridlog run` puts what the program prints into the files, and leaves the console alone."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import textwrap

import pytest
from harness import environment, extended, run, run_script, torchrun
from recorded import events

RUN = ("-m", "hybridlog", "run")


def records(folder, rank=0):
    return list(map(json.loads, (folder / f"logs/rank{rank}.jsonl").read_text().splitlines()))


def prints(folder, rank=0):
    return [one for one in records(folder, rank) if one["logger"] in ("stdout", "stderr")]


def messages(folder, rank=0):
    return [one["message"] for one in prints(folder, rank)]


def source_of(folder, record):
    assert record["file"] == str(folder / "main.py")
    return (folder / "main.py").read_text().splitlines()[record["line"] - 1].strip()


def both(folder, code, **options):
    """Runs it both ways, which must give the same console."""
    plain = run_script(folder, code, **options)
    ours = run_script(folder, code, launcher=RUN, **options)
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
    return ours


def report(folder, *flags):
    command = [sys.executable, "-m", "hybridlog", "report", folder / "logs", *flags]
    return run(command, status=None).stdout


def test_a_print_is_a_record_with_its_place_whatever_the_levels_and_the_rank(tmp_path):
    code = """
    import logging, pprint, sys
    logging.disable()
    logging.getLogger("stdout").addHandler(logging.FileHandler("own.log"))
    def train():
        print("loss", 0.25, "{}")
    train()
    sys.stderr.writelines(["two\\nli", "nes\\n\\n"])
    pprint.pprint({"lr": 1})
    print("\\x1b[1;31mr\\xe9d\\x1b[0m\\r\\n\\udc80", file=sys.stderr)
    print("no end", end="")
    """
    both(tmp_path, code, env={"RANK": 1, "WORLD_SIZE": 2})
    found = prints(tmp_path, 1)
    assert [(one["logger"], one["level"], one["message"], one["line"]) for one in found] == [
        ("stdout", "INFO", "loss 0.25 {}", 6),
        ("stderr", "WARNING", "two", 8),
        ("stderr", "WARNING", "lines", 8),
        ("stdout", "INFO", "{'lr': 1}", 9),
        ("stderr", "WARNING", "réd", 10),
        ("stderr", "WARNING", "\\udc80", 10),
        ("stdout", "INFO", "no end", 11),
    ]
    assert [one.get("unfinished") for one in found] == [None] * 6 + [True]
    assert {(one["rank"], one["file"]) for one in found} == {(1, str(tmp_path / "main.py"))}
    assert "[INFO][main.py:6:train] [Rank 1] loss 0.25 {}\n" in (
        (tmp_path / "logs/rank1.log").read_text()
    )
    assert (tmp_path / "own.log").read_text() == ""


def test_no_prints_leaves_them_out(tmp_path):
    result = run_script(tmp_path, "print('shown')", launcher=(*RUN, "--no-prints"))
    assert (result.stdout, messages(tmp_path)) == ("shown\n", [])


def test_the_streams_are_what_they_would_be(tmp_path):
    code = """
    import contextlib, copy, io, sys
    out = sys.stdout
    print(out.write.__name__, out.write.__self__ is out, copy.deepcopy(out.write) == out.write)
    print(type(out), out is sys.__stdout__, out.isatty(), out.fileno(), out.write("é\\n"))
    for wrong in ([b"bytes"], [], ["a", "b"]):
        try: out.write(*wrong)
        except TypeError as error: print(error)
    out.reconfigure(encoding="ascii", errors="replace", line_buffering=True)
    out.buffer.write(b"bytes\\n")
    with contextlib.redirect_stdout(io.StringIO()): print("redirected")
    sys.stderr.close()
    try: print("closed", file=sys.stderr)
    except ValueError as error: print(error)
    sys.stdout = None
    print("nowhere")
    class Last:
        def __del__(self): out.write("as the interpreter ends")
    out.reconfigure(line_buffering=False)
    last = Last()
    """
    shown = both(tmp_path, code).stdout.splitlines()
    assert shown[-1] == "as the interpreter ends"
    assert messages(tmp_path) == [line for line in shown if line != "bytes"]


@pytest.mark.parametrize(
    "reopened",
    [
        "os.fdopen(old.fileno(), 'w', buffering=1)",
        "io.TextIOWrapper(old.detach(), encoding='utf-8')",
        "io.TextIOWrapper(open(old.fileno(), 'wb', 0), write_through=True)",
    ],
)
def test_a_stream_that_is_opened_in_the_place_of_one_is_recorded(tmp_path, reopened):
    code = f"""
    import io, logging, os, sys
    sys.stdout, sys.stderr = [{reopened} for old in (sys.stdout, sys.stderr)]
    logging.basicConfig()
    print("out")
    print("err", file=sys.stderr)
    logging.warning("a record")
    write = sys.stdout.write
    print(type(write), write.__qualname__, write.__self__ is sys.stdout, write == sys.stdout.write)
    sys.stdout = open("own.txt", "w")
    print("in a file")
    write("the stream lives on\\n")
    del write
    """
    shown = both(tmp_path, code).stdout.splitlines()
    found = [(one["logger"], one["message"]) for one in records(tmp_path) if "hybridlog" not in one]
    assert found == [
        *(("stdout", "out"), ("stderr", "err"), ("root", "a record")),
        *(("stdout", shown[1]), ("stdout", "the stream lives on")),
    ]
    assert source_of(tmp_path, prints(tmp_path)[0]) == 'print("out")'


def test_a_reopened_stream_with_a_mask_below_it_is_left_out(tmp_path):
    code = """
    import io, sys
    class Masking(io.FileIO):
        def write(self, data): return super().write(bytes(data).replace(b"hunter2", b"*******"))
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(Masking(1, "w", closefd=False)))
    print("password hunter2")
    """
    assert (both(tmp_path, code).stdout, messages(tmp_path)) == ("password *******\n", [])


MASKS_BELOW = """
import io, sys
def hide(data): return bytes(data).replace(b"hunter" + b"2", b"*******")
def patch(layer):
    write = layer.write
    layer.write = lambda data: write(hide(data))
class Masking(io.BufferedWriter):
    def write(self, data): return super().write(hide(data))
"""


@pytest.mark.parametrize(
    ("mask", "withheld_lines"),
    [
        ("patch(sys.stderr.buffer)", 1),
        ("patch(sys.stderr.buffer.raw)", 1),
        ("sys.stderr.__init__(Masking(sys.stderr.detach().detach()))", 1),
        ("sys.stderr = open(2, 'w', closefd=False); patch(sys.stderr.buffer)", 0),
        ("sys.stderr = io.TextIOWrapper(Masking(sys.stderr.buffer))", 0),
    ],
)
def test_what_is_masked_below_the_text_stream_stays_out(tmp_path, mask, withheld_lines):
    code = f"""{MASKS_BELOW}
{mask}
secret = "hunter" + "2"
print("password", secret, file=sys.stderr)
print("on stdout")
raise KeyError(secret)
"""
    assert run_script(tmp_path, code, launcher=RUN, status=1).stderr.count("*******") == 2
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "logs").iterdir())
    assert [text[:9] for text in messages(tmp_path)] == [
        *["[withheld"] * withheld_lines,
        "on stdout",
    ]


def test_the_console_does_not_go_around_a_mask_below_the_text_stream(tmp_path):
    code = f"""{MASKS_BELOW}
import logging
sys.stderr = io.TextIOWrapper(Masking(io.FileIO(2, "w", closefd=False)))
logging.getLogger("train").warning("password hunter2")
"""
    assert run_script(tmp_path, code, launcher=RUN).stderr.endswith("password *******\n")


def test_a_program_without_stdout_runs(tmp_path):
    (tmp_path / "main.py").write_text("import sys; print(sys.stdout, file=sys.stderr)")
    run(["sh", "-c", '"$@" >&-', "sh", sys.executable, *RUN, "main.py"], cwd=tmp_path)
    assert messages(tmp_path) == ["None"]


def on_a_terminal(folder, launcher, answers):
    """All that it shows. Each answer is typed once its prompt is there."""
    terminal, their_end = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, *launcher, "main.py"],
        cwd=folder,
        env=environment(TERM="xterm", HOME=folder),
        **dict.fromkeys(("stdin", "stdout", "stderr"), their_end),
    )
    os.close(their_end)
    shown, answers = b"", list(answers)
    try:
        while select.select([terminal], [], [], 60)[0]:
            shown += os.read(terminal, 65536)
            if answers and shown.endswith(answers[0][0]):
                os.write(terminal, answers.pop(0)[1])
    except OSError:
        process.wait(60)
    finally:
        process.kill()
        os.close(terminal)
    assert process.wait() == 0, shown
    return shown


def test_a_terminal_shows_the_same_with_bars_input_and_pdb(tmp_path):
    code = """
    import pdb, readline, sys, tqdm
    def bar(name, **options):
        return tqdm.trange(3, desc=name, bar_format="{desc} {n}", mininterval=0, **options)
    for _ in bar("epoch", ncols=40, nrows=20):
        for _ in bar("batch", ncols=40, nrows=20, leave=False): pass
    print("\\x1b[32m" + input("name? "), sys.stdout.isatty(), "\\x1b[0m")
    def step():
        pdb.set_trace()
        print("stepped over")
        return
    step()
    """
    (tmp_path / "main.py").write_text(textwrap.dedent(code))
    answers = [(b"name? ", b"da\x01a\n"), *((b"(Pdb) ", key) for key in (b"s\n", b"c\n"))]
    if sys.version_info >= (3, 13):  # which stops in the line of set_trace()
        answers.insert(1, (b"(Pdb) ", b"n\n"))
    assert on_a_terminal(tmp_path, RUN, answers) == on_a_terminal(tmp_path, (), answers)
    assert messages(tmp_path)[:2] == ["epoch 3", "ada True"]
    assert source_of(tmp_path, prints(tmp_path)[0]).startswith('for _ in bar("epoch"')
    assert messages(tmp_path).count("stepped over") == 1


def test_redraws_give_their_last_state_and_a_line_that_never_ends_comes_in_parts(tmp_path):
    code = """
    for n in range(100): print(f"{n}%", end="\\r")
    print()
    for n in range(9): print("\\b" * 5 + f"{n} / 8", end="")
    print()
    for n in range(5): print("\\x1b[2A" * bool(n) + f"\\x1b[2Kupper {n}\\nlower {n}")
    print("after")
    for _ in range(100): print("€" * 1000, end="")
    print("é" * 100_000)
    """
    both(tmp_path, code)
    found = messages(tmp_path)
    assert found[:7] == ["99%", "8 / 8", "upper 0", "lower 0", "upper 4", "lower 4", "after"]
    assert "".join(found[7:]) == "€" * 100_000 + "é" * 100_000
    assert max(len(one.encode()) for one in found) <= 65536


def test_a_line_in_the_place_of_a_display_that_was_erased_is_kept(tmp_path):
    code = """
    from rich.console import Console
    from rich.live import Live
    terminal = Console(force_terminal=True)
    for epoch in range(3):
        with Live("a\\nb\\nc", console=terminal, transient=True, auto_refresh=False) as live:
            for n in range(50):
                live.update(f"a {n}\\nb\\nc", refresh=True)
                live.refresh()
        print("epoch", epoch)
    for n in range(50):
        print("status", n)
        print("\\x1b[F" * (n < 49), end="")
    print("end")
    """
    both(tmp_path, code, env={"TERM": "xterm"})
    found = {one["message"]: source_of(tmp_path, one) for one in prints(tmp_path)}
    assert [found.get(f"epoch {n}") for n in range(3)] == ['print("epoch", epoch)'] * 3
    assert found["status 49"] == 'print("status", n)'
    assert "a 49" in found and not found.keys() & {"a 25", "status 25"}


def test_a_flood_waits_for_room_and_loses_nothing(tmp_path):
    code = "for n in range(40_000): print(n)"
    both(tmp_path, code, env={"HYBRIDLOG_BUFFER_MB": 1})
    assert messages(tmp_path) == list(map(str, range(40_000)))


def test_each_thread_has_its_own_line(tmp_path):
    code = """
    import threading
    together = threading.Barrier(4)
    def work(name):
        for part in (name, " is", " whole\\n"):
            print(part, end="")
            together.wait()
    for name in "abcd": threading.Thread(target=work, args=name, name=name).start()
    """
    run_script(tmp_path, code, launcher=RUN)
    found = sorted((one["thread_name"], one["message"]) for one in prints(tmp_path))
    assert found == [(name, f"{name} is whole") for name in "abcd"]


@pytest.mark.parametrize(
    ("end", "status"),
    [
        ("os._exit(0)", 0),
        ("os.abort()", -signal.SIGABRT),
        ("os.kill(os.getpid(), 15); time.sleep(60)", -signal.SIGTERM),
        extended(
            "while 'loading' not in open('logs/rank0.jsonl').read(): time.sleep(0.05)\n"
            "os.kill(os.getpid(), 9)",
            -signal.SIGKILL,
        ),
    ],
)
def test_an_unfinished_line_is_written_at_an_end_and_at_a_stall(tmp_path, end, status):
    code = f"import os, time\nprint('whole')\nprint('loading', end='')\n{end}"
    run_script(tmp_path, code, launcher=RUN, status=status, env={"HYBRIDLOG_STALL_SECONDS": 0.5})
    assert messages(tmp_path) == ["whole", "loading"]


@pytest.mark.extended
def test_prints_are_progress(tmp_path):
    code = "import time\nfor n in range(50): print(n); time.sleep(0.05)"
    run_script(tmp_path, code, launcher=RUN, env={"HYBRIDLOG_STALL_SECONDS": 1.5})
    assert events(tmp_path / "logs", "stall") == []


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_workers_prints_and_its_traceback_come_once(tmp_path, method):
    code = f"""
    import multiprocessing, sys
    def work():
        print("of the worker")
        print("unfinished", end="")
        raise KeyError("shard")
    if __name__ == "__main__":
        print("of the", end="", flush=True)
        worker = multiprocessing.get_context("{method}").Process(target=work)
        worker.start()
        worker.join()
        print(" parent")
    """
    run_script(tmp_path, code, launcher=RUN)
    assert sorted(messages(tmp_path)) == ["of the parent", "of the worker", "unfinished"]
    assert len(events(tmp_path / "logs", "exception")) == 1


HANDLERS = {
    "ours": "",
    "standard": "logging.basicConfig()",
    "behind a tee": """
        class Tee:
            def write(self, text): sys.__stderr__.write(text)
            def flush(self): pass
        sys.stderr = Tee()
    """,
    "one that prints": """
        def show(text): print(text)
        class Printing(logging.Handler):
            def emit(self, record): show(self.format(record))
        logging.root.addHandler(Printing())
    """,
    "behind a queue": """
        waiting = queue.Queue()
        logging.root.addHandler(logging.handlers.QueueHandler(waiting))
        listener = logging.handlers.QueueListener(waiting, logging.StreamHandler())
        listener.start()
        atexit.register(listener.stop)
    """,
    "a hook of its own": """
        logging.basicConfig()
        sys.excepthook = lambda *info: sys.stderr.write("".join(traceback.format_exception(*info)))
    """,
}


@pytest.mark.parametrize("set_up", HANDLERS)
def test_what_handlers_warnings_and_tracebacks_show_is_in_the_files_once(tmp_path, set_up):
    code = "import atexit, logging.handlers, queue, sys, threading, traceback, warnings\n"
    code += textwrap.dedent(HANDLERS[set_up]) + textwrap.dedent("""
    print("before", file=sys.stderr)
    logging.getLogger("train").warning("a record")
    warnings.warn("a warning")
    print("after", file=sys.stderr)
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()
    raise KeyError("shard")
    """)
    run_script(tmp_path, code, launcher=RUN, status=1)
    lines = [one["message"] for one in records(tmp_path) if "hybridlog" not in one]
    assert lines == ["before", "a record", "UserWarning: a warning", "after"]
    assert source_of(tmp_path, prints(tmp_path)[0]).startswith('print("before"')


@pytest.mark.parametrize(
    "set_up",
    [
        "sys.stderr = sys.stdout",
        "sys.stderr = Tee()",
        pytest.param(
            "sys.stderr = sys.stdout; import torch.distributed as dist; "
            "dist.init_process_group('gloo', store=dist.HashStore(), rank=0, world_size=1)",
            marks=[pytest.mark.torch, pytest.mark.extended],
        ),
    ],
)
def test_a_traceback_that_is_sent_to_stdout_is_in_the_files_once(tmp_path, set_up):
    code = f"""
    import sys, threading
    class Tee:
        def write(self, text): sys.stdout.write(text)
        def flush(self): pass
    {set_up}
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()
    hook = sys.excepthook
    sys.excepthook = lambda *info: (print("saving"), hook(*info))
    raise KeyError("shard")
    """
    assert run_script(tmp_path, code, launcher=RUN, status=1).stdout.count("Traceback") == 2
    assert messages(tmp_path) == ["saving"]
    last_lines = [
        one["exception"].split("\n")[-1] for one in records(tmp_path) if "exception" in one
    ]
    assert last_lines == ["ZeroDivisionError: division by zero", "KeyError: 'shard'"]


def test_what_is_printed_in_the_middle_of_a_handler_is_kept(tmp_path):
    code = """
    import logging, signal
    class Interrupted(logging.Handler):
        def emit(self, record):
            signal.raise_signal(signal.SIGALRM)
            print(self.format(record))
    class Noisy(logging.Filter):
        def filter(self, record): return not print("of a filter")
    signal.signal(signal.SIGALRM, lambda *_: print("of a signal handler"))
    logging.root.addHandler(handler := Interrupted())
    handler.addFilter(Noisy())
    logging.warning("a record")
    """
    both(tmp_path, code)
    assert messages(tmp_path) == ["of a filter", "of a signal handler"]


def test_the_files_hold_no_more_than_a_wrapper_lets_through(tmp_path):
    code = """
    import sys
    original = sys.stdout.write
    def write(text): return original(text.replace("hunter2", "***"))
    sys.stdout.write = write
    print("password hunter2")
    """
    both(tmp_path, code)
    assert messages(tmp_path) == ["password ***"]


@pytest.mark.parametrize("set_up", ["", "logging.basicConfig()"])
def test_a_native_line_needs_no_gil_to_reach_the_console(tmp_path, trouble_path, set_up):
    code = f"""
    import ctypes, logging
    {set_up}
    print("before the call")
    ctypes.PyDLL({str(trouble_path)!r}).log_then_hang()
    """
    (tmp_path / "main.py").write_text(textwrap.dedent(code))
    command = [sys.executable, *RUN, "--level", "INFO", "main.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE) as one:
        try:
            assert select.select([one.stderr], [], [], 60)[0]
            assert one.stderr.readline().endswith(b"last words\n")
            one.terminate()
            one.wait(60)
        finally:
            one.kill()
    lines = [one["message"] for one in records(tmp_path) if "hybridlog" not in one]
    assert lines == ["before the call", "last words"]


def test_a_patch_in_the_place_of_ours_still_masks_native_lines(tmp_path, probe_path):
    code = f"""
    import ctypes, logging, sys
    probe = ctypes.PyDLL({str(probe_path)!r})
    logging.basicConfig(level="INFO", format="%(message)s")
    probe.info(b"first")
    original = sys.stderr.write
    sys.stderr.write = lambda text: original(text.replace("hunter2", "***"))
    probe.info(b"password hunter2")
    """
    assert run_script(tmp_path, code, launcher=RUN).stderr == "first\npassword ***\n"
    assert messages(tmp_path) == []


def test_a_print_under_capture_output_comes_once(tmp_path):
    code = """
    import hybridlog, os
    with hybridlog.capture_output():
        print("of Python", flush=True)
        os.write(2, b"native\\n")
    """
    assert run_script(tmp_path, code, launcher=RUN).stdout == "of Python\n"
    lines = [(one["logger"], one["message"]) for one in records(tmp_path) if "hybridlog" not in one]
    assert lines == [("stdout", "of Python"), ("stdio", "native")]


@pytest.mark.parametrize(
    ("line", "remark"),
    [
        ("iter {step}: loss {loss:.4f}", "in step 7, as loss"),
        ("Step [{step}/10] lr 0.1 grad_norm={loss}", "in step 7, as grad_norm"),
        ("loss {loss}", "rank 0, as loss"),
    ],
)
def test_the_report_has_the_nan_of_a_script_that_only_prints(tmp_path, line, remark):
    code = f"""
    for step in range(10):
        loss = float("nan") if step >= 7 else 1.0
        print(f{line!r})
    """
    run_script(tmp_path, code, launcher=RUN)
    text = report(tmp_path)
    assert "The first NaN was logged by rank 0" in text and f"{remark}." in text
    assert line.format(step=9, loss=float("nan")) in text


@pytest.mark.torch
@pytest.mark.extended
def test_an_error_that_loguru_swallows_gets_its_rank(tmp_path):
    code = """
    import torch, torch.distributed as dist
    from loguru import logger
    dist.init_process_group("gloo")
    @logger.catch
    def main():
        for step in range(9):
            if dist.get_rank() == 1 and step == 5:
                raise KeyError("labels")
            dist.all_reduce(torch.ones(4))
    main()
    """
    run_script(tmp_path, code, launcher=(*torchrun(2), *RUN))
    failure = json.loads(report(tmp_path, "--json"))["first_failure"]
    assert (failure["rank"], failure["kind"], failure["where"]["line"]) == (1, "exception", 9)
    text = report(tmp_path)
    assert text.startswith("rank 1 raised KeyError at main.py:9 main: 'labels'; it then exited")
    assert "Nothing has failed" not in text
    assert "KeyError: 'labels'" in messages(tmp_path, 1)


def test_what_loguru_hides_of_an_error_stays_out(tmp_path):
    code = """
    import sys
    from loguru import logger
    logger.remove()
    logger.add(sys.stderr, format=lambda record: "{message}\\n")
    with logger.catch(message="no login"):
        raise KeyError("hunter" + "2")
    """
    both(tmp_path, code)
    assert messages(tmp_path) == ["no login"]
    assert [event["type"] for event in events(tmp_path / "logs", "caught")] == ["KeyError"]
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "logs").iterdir())


@pytest.mark.parametrize("program", [["main.py"], ["-m", "main"]])
def test_ranks_that_the_script_starts_are_recorded_and_no_other_child_changes(tmp_path, program):
    code = f"""
    import os, subprocess, sys
    if sys.argv[1:]:
        print(sys.argv[1], "hybridlog" in sys.modules, flush=True)
        sys.exit()
    os.environ.update(RANK="0", WORLD_SIZE="2")
    as_rank, folder = dict(os.environ, RANK="1"), os.getcwd()
    os.chdir("/")
    for words, env in [
        (["-u", *{program}, "rank"], as_rank),
        ([*{program}, "helper"], None),
        ([*{program}, "copy"], dict(os.environ)),
        (["other.py", "other"], as_rank),
    ]:
        child = subprocess.Popen([sys.executable, *words], env=env, cwd=folder)
        assert (child.wait(), child.args[1:]) == (0, words)
    """
    for name in ("main.py", "other.py"):
        (tmp_path / name).write_text(textwrap.dedent(code))
    result = run([sys.executable, *RUN, *program], cwd=tmp_path)
    assert result.stdout == "rank True\nhelper False\ncopy False\nother False\n"
    assert (messages(tmp_path, 0), messages(tmp_path, 1)) == ([], ["rank True"])


@pytest.mark.torch
@pytest.mark.extended
def test_torch_compile_treats_a_print_as_it_would(tmp_path):
    code = """
    import sys, torch
    graphs = []
    @torch.compile(backend=lambda graph, inputs: graphs.append(graph) or graph)
    def step(x):
        x = x + 1
        print("printed")
        x = x * 2
        sys.stdout.write("written\\n")
        return x - 1
    for _ in range(2): step(torch.ones(2))
    print(len(graphs), "graphs")
    """
    result = run_script(tmp_path, code, launcher=RUN)
    assert (
        result.stdout.splitlines()
        == messages(tmp_path)
        == ["printed", "written"] * 2 + ["3 graphs"]
    )
    assert result.stderr == ""
    assert source_of(tmp_path, prints(tmp_path)[0]) == 'print("printed")'
