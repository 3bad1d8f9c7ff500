"""Stalls and progress, as a running process records them."""

import signal

import pytest
from harness import extended, run_script, torchrun
from recorded import WAITING, events, main_thread, native_marks, python_lines

# A thread of the program cannot end it, since the one that is stuck may hold the GIL.
UNTIL_STALLED = """
import subprocess
waiting = "until [ $(grep -c 'event.:.stall' rank0.jsonl) -ge {} ]; do sleep 0.05; done"

def kill_after_stalls(count):
    subprocess.Popen(f"{waiting.format(count)}; kill -9 {os.getpid()}", shell=True)
"""


def until_stalled(watched, code, *args, **options):
    return watched(UNTIL_STALLED + code, *args, status=-signal.SIGKILL, timeout=60, **options)


@pytest.mark.parametrize("library", ["stuck", extended("free_stuck")])
@pytest.mark.parametrize("function", ["spin", "lock_twice", "sleep_long", "poll_often"])
def test_a_stall_has_the_native_line_and_the_python_call(watched, tmp_path, library, function):
    code = f"""
hybridlog.setup(log_dir=".", stall_seconds=0.2)
kill_after_stalls(2)
hybridlog.set_context(step=13)
{library}.{function}()
"""
    until_stalled(watched, code)
    stall = events(tmp_path, "stall")[-1]
    assert stall["step"] == 13
    assert native_marks(stall, main_thread(stall)) == [function]
    assert python_lines(tmp_path, main_thread(stall)["python"]) == [f"{library}.{function}()"]
    assert len((tmp_path / "rank0.log").read_text().splitlines()) == 1


def test_a_deep_stack_keeps_both_its_ends(watched, tmp_path):
    code = """
def dive(depth):
    dive(depth - 1) if depth else (hybridlog.setup(log_dir=".", stall_seconds=0.3), time.sleep(60))
def main():
    kill_after_stalls(1)
    dive(300)
main()
"""
    until_stalled(watched, code)
    functions = [name for _, _, name in main_thread(events(tmp_path, "stall")[0])["python"]]
    assert (len(functions), functions[-3:]) == (128, ["dive", "main", "<module>"])


def test_without_signals_a_thread_that_computes_has_its_python_stack_alone(watched, tmp_path):
    code = "kill_after_stalls(1)\nhybridlog.setup(log_dir='.', stall_seconds=0.3)\nstuck.spin()"
    until_stalled(watched, code, env={"HYBRIDLOG_SIGNALS": 0})
    thread = main_thread(events(tmp_path, "stall")[0])
    assert (thread["native"], python_lines(tmp_path, thread["python"])) == ([], ["stuck.spin()"])


@pytest.mark.extended
@pytest.mark.parametrize("signals", [0, 1])
def test_frames_that_never_were_together_are_not_joined(watched, tmp_path, signals):
    code = """
        for x in "ab":
            exec(f"def {x}1(): {x}2()\\ndef {x}2(): {x}3()\\ndef {x}3(): 0")
        hybridlog.setup(log_dir=".", stall_seconds=0.002)
        while len(recorded("stall")) < 60:
            hybridlog.set_context(step=time.monotonic())
            for _ in range(200_000):
                a1(), b1()
    """
    watched(code, env={"HYBRIDLOG_SIGNALS": signals}, timeout=300)
    for stall in events(tmp_path, "stall"):
        frames = main_thread(stall)["python"]
        names = "".join(name for file, _, name in frames if file == "<string>")
        assert "a3a2a1".endswith(names) or "b3b2b1".endswith(names)


def test_every_python_thread_is_there_with_the_lines_that_python_gives(watched, tmp_path):
    code = '''
        import traceback

        def generate():
            yield [
                held.acquire()
                for _ in range(1)
            ]

        class Loader:
            def größe_名(self, depth):
                """Far lines take a wider form in the table."""
                return self.größe_名(depth - 1) if depth else next(generate())

        long = "def far():\\n" + "    x = 1\\n\\n" * 3000
        long += "    for _ in map(Loader().größe_名, [3]): x"
        exec(compile(long, 'a "名" 🙂.py', "exec"))
        held = threading.Lock()
        held.acquire()
        thread = threading.Thread(target=far, name="prefetch é", daemon=True)
        thread.start()

        def stack():
            frames = traceback.extract_stack(sys._current_frames()[thread.ident])
            return [[each.filename, each.lineno, each.name] for each in reversed(frames)]

        wait_for(lambda: any(name == "generate" for _, _, name in stack()))
        hybridlog.setup(log_dir=".", stall_seconds=0.1)
        (other,) = [
            each for each in wait_for(lambda: recorded("stall"))[0]["hybridlog"]["threads"]
            if not each["main"]
        ]
        assert (other["name"], other["id"]) == ("prefetch é", thread.native_id)
        assert other["python"] == stack(), (other["python"], stack())
    '''
    watched(code)


def test_the_error_behind_a_finally_that_hangs_is_there_with_its_cause(watched, tmp_path):
    code = """
class BadShard(Exception): pass

def read():
    open("missing")

def load():
    try:
        read()
    except OSError as error:
        raise BadShard("shard é", 7) from error

kill_after_stalls(2)
hybridlog.setup(log_dir=".", stall_seconds=0.2)
try:
    load()
finally:
    time.sleep(600)
"""
    until_stalled(watched, code)
    newest, cause = main_thread(events(tmp_path, "stall", "*.status")[0])["handling"]
    assert (newest["type"], newest["text"]) == ("BadShard", "shard é")
    raised = 'raise BadShard("shard é", 7) from error'
    assert python_lines(tmp_path, newest["python"]) == [raised, "load()"]
    assert (cause["type"], cause["text"]) == ("FileNotFoundError", "No such file or directory")
    assert python_lines(tmp_path, cause["python"]) == ['open("missing")', "read()"]


def test_stalls_are_recorded_at_doubling_intervals_and_their_end_is_too(watched, tmp_path):
    code = """
        hybridlog.setup(log_dir=".", stall_seconds=0.25)
        wait_for(lambda: len(recorded("stall")) == 3)
        wait_for(lambda: recorded("stall", "*.status"))
        while recorded("stall", "*.status") or not recorded("progress"):
            logging.info("on again")
            time.sleep(0.01)
    """
    watched(code)
    found = events(tmp_path)
    assert [event["event"] for event in found[:5]] == ["start", *["stall"] * 3, "progress"]
    assert all(
        event["idle"] >= least for event, least in zip(found[1:4], (0.25, 0.5, 1), strict=True)
    )
    assert found[4]["idle"] == 0


@pytest.mark.parametrize(
    "activity",
    [
        "hybridlog.set_context(step=turn)",
        extended("[hybridlog.set_context(phase=one) for one in 'ab']"),
        extended("logging.info('on')"),
        extended("probe.info(b'on')"),
    ],
)
def test_a_step_or_a_record_is_progress_and_the_same_step_is_not(watched, tmp_path, activity):
    code = f"""
        hybridlog.setup(log_dir=".", stall_seconds=1)
        for turn in range(150):
            {activity}
            time.sleep(0.01)
        assert not recorded("stall")
        while not recorded("stall"):
            hybridlog.set_context(step=149)
            time.sleep(0.01)
    """
    watched(code, timeout=60)


BESIDE = """
def beside(activity):
    def repeat():
        for turn in itertools.count():
            if done.wait(0.01):
                return
            activity(turn)

    threading.Thread(target=repeat, daemon=True).start()

import itertools
done = threading.Event()
hybridlog.setup(log_dir=".", stall_seconds=0.2)
"""


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("hybridlog.set_context(step=1)", "logging.info('gpu_util=100')"),
        ("logging.info('begin')", "free.info(b'gpu_util=100')"),
        ("probe.info(b'begin')", "hybridlog.set_context(gpu_util=turn)"),
    ],
)
def test_a_thread_that_logs_metrics_hides_no_stall(watched, tmp_path, own, other):
    code = f"beside(lambda turn: {other})\n{own}\nwait_for(lambda: len(recorded('stall')) >= 3)"
    watched(BESIDE + code, timeout=60)
    stall = events(tmp_path, "stall")[2]
    assert stall["quiet"] < stall["idle"]
    assert python_lines(tmp_path, main_thread(stall)["python"])[-1].startswith("wait_for(")


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("pass", "logging.info('on')"),
        extended("logging.info('begin')", "hybridlog.set_context(step=turn)"),
    ],
)
def test_a_trainer_on_another_thread_makes_progress(watched, tmp_path, own, other):
    code = f"{own}\nbeside(lambda turn: {other} or turn < 150 or done.set())\ndone.wait()"
    watched(BESIDE.replace("0.2", "1") + code, timeout=60)
    assert events(tmp_path, "stall") == []


@pytest.mark.extended
def test_stacks_are_taken_again_when_the_thread_that_logged_through_a_stall_hangs(
    watched, tmp_path
):
    code = """
logging.info("begin")
beside(lambda turn: logging.info("on"))
wait_for(lambda: any(stall["hybridlog"]["idle"] >= 1.6 for stall in recorded("stall")))
done.set()
hung = lambda: [each for each in recorded("stall") if each["hybridlog"].get("quiet", 0) >= 0.2]
wait_for(lambda: len(hung()) >= 2)
"""
    watched(BESIDE + code, timeout=60)
    first, second = [each for each in events(tmp_path, "stall") if each.get("quiet", 0) >= 0.2][-2:]
    assert second["idle"] < 2 * first["idle"] - 1  # sooner than the stall's own time has doubled


@pytest.mark.extended
@pytest.mark.parametrize(
    ("argument", "variable"), [("None", ""), (0.01, "never"), (0.01, "0"), (0.01, "600")]
)
def test_stalls_can_be_turned_off_and_the_variable_wins(watched, tmp_path, argument, variable):
    code = f"""
        hybridlog.setup(log_dir=".", stall_seconds={argument})
        wait_for(lambda: recorded("progress", "*.status"))
        time.sleep(0.5)
    """
    assert watched(code, env={"HYBRIDLOG_STALL_SECONDS": variable}).stderr == ""
    assert events(tmp_path, "stall") == []


def test_a_bad_stall_seconds_is_named(watched, tmp_path):
    code = """
        for seconds in (0, -1, float("nan"), "60", True):
            try:
                hybridlog.setup(log_dir="never", stall_seconds=seconds)
            except (TypeError, ValueError) as error:
                assert "stall_seconds" in str(error) and repr(seconds) in str(error)
                print(type(error).__name__)
        os.environ["HYBRIDLOG_STALL_SECONDS"] = "soon"
        hybridlog.setup(log_dir=".")
    """
    result = watched(code)
    assert result.stdout.split() == ["ValueError"] * 3 + ["TypeError"] * 2
    assert "ignoring HYBRIDLOG_STALL_SECONDS='soon'" in result.stderr
    assert not (tmp_path / "never").exists()


def test_the_status_file_has_the_last_step_and_the_memory_after_sigkill(watched, tmp_path):
    code = """
        hybridlog.setup(log_dir=".")
        leak = []
        for step in (11, 12, 13):
            leak.append(b"x" * (50 << 20))
            hybridlog.set_context(step=step)
            steps = lambda: [each.get("step") for each in recorded("progress", "*.status")]
            wait_for(lambda: steps() == [step])
        os.kill(os.getpid(), signal.SIGKILL)
    """
    watched(code, status=-signal.SIGKILL)
    (start,) = events(tmp_path, "start")
    (last,) = events(tmp_path, pattern=start["status_file"])
    assert (last["event"], last["step"], last["pid"]) == ("progress", 13, start["pid"])
    assert 150 << 20 < last["memory"] < 300 << 20
    assert 0 < last["memory_free"] <= last["memory_limit"] - (150 << 20)
    before, same = events(tmp_path, "progress")[-2:]
    assert (before["step"], same["step"]) == (12, 13)
    assert same["memory"] - before["memory"] == pytest.approx(50 << 20, rel=0.2)


@pytest.mark.parametrize(
    "ending", ["pass", "os._exit(0)", "raise KeyboardInterrupt", "hybridlog.setup()"]
)
def test_a_process_that_ends_or_leaves_deletes_its_status_file(watched, tmp_path, ending):
    code = f"hybridlog.setup(log_dir='.')\nwait_for(lambda: glob.glob('*.status'))\n{ending}"
    watched(code, status=-signal.SIGINT if "Interrupt" in ending else 0)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "main.py",
        "rank0.jsonl",
        "rank0.log",
    ]


@pytest.mark.extended
@pytest.mark.parametrize(
    "fork",
    [
        "subprocess.run(['sleep', '3'], preexec_fn=lambda: None)",
        "multiprocessing.get_context('fork').Process(target=int).start(); time.sleep(600)",
        "os.fork() or (time.sleep(3), os._exit(0)); os.wait()",
        "os.fork() or os._exit(0); time.sleep(600)",
        # As the package `multiprocess` does: from a function, with none of our hooks around it.
        "(lambda: os.fork() or os._exit(0))(); time.sleep(600)",
    ],
)
def test_watching_goes_on_after_a_fork(watched, tmp_path, fork):
    code = "import multiprocessing\nkill_after_stalls(1)\n"
    until_stalled(watched, f"{code}hybridlog.setup(log_dir='.', stall_seconds=0.3)\n{fork}")
    assert python_lines(tmp_path, main_thread(events(tmp_path, "stall")[0])["python"]) == [fork]


@pytest.mark.extended
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_records_a_stall_only_if_it_is_busy_and_its_rank_has_stalled(
    watched, tmp_path, method
):
    code = """
        import multiprocessing

        def read_shard():
            open("reading", "w").close()
            time.sleep(600)

        if __name__ == "__main__":
            hybridlog.setup(log_dir=".", stall_seconds=0.5)
            processes = multiprocessing.get_context(sys.argv[1])
            tasks = processes.Queue()
            idle = processes.Process(target=tasks.get, daemon=True)
            busy = processes.Process(target=read_shard, daemon=True)
            idle.start(), busy.start()
            step, end = 0, float("inf")
            while step < end:
                hybridlog.set_context(step=(step := step + 1))
                time.sleep(0.01)
                if os.path.exists("reading") and len(recorded("start")) == 3:
                    end = min(end, step + 100)
            hybridlog.set_context(step="last")
            wait_for(lambda: sum(each["pid"] == busy.pid for each in recorded("stall")) >= 2)
            print(busy.pid)
    """
    busy = int(watched(code, method, timeout=60).stdout)
    first, *later = events(tmp_path, "stall")
    assert first["pid"] == events(tmp_path, "start")[0]["pid"]
    workers = [stall for stall in later if stall["pid"] != first["pid"]]
    assert {stall["pid"] for stall in workers} == {busy}
    assert python_lines(tmp_path, main_thread(workers[-1])["python"])[0] == "time.sleep(600)"
    assert not any("threads" in event for event in events(tmp_path, "signal"))


@pytest.mark.extended
@pytest.mark.parametrize(
    "start",
    [
        "(pool := multiprocessing.Pool(2)).apply_async(read_shard, [0])",
        "concurrent.futures.ProcessPoolExecutor(2).submit(read_shard, 0)",
        pytest.param(
            "iter(__import__('torch').utils.data.DataLoader(Shards(), num_workers=2))",
            marks=pytest.mark.torch,
        ),
    ],
)
def test_a_worker_that_waits_on_a_queue_of_its_own_is_not_idle(watched, tmp_path, start):
    code = f"""
import concurrent.futures, multiprocessing
multiprocessing.set_start_method("fork")

def read_shard(index):
    print(os.getpid(), flush=True)
    multiprocessing.Queue().get()

class Shards:
    __len__ = lambda self: 1
    __getitem__ = lambda self, index: read_shard(index)

hybridlog.setup(log_dir=".", stall_seconds=0.2)
work = {start}
wait_for(lambda: sum('"read_shard"' in json.dumps(each) for each in recorded("stall")) >= 2)
signal.signal(signal.SIGCHLD, signal.SIG_DFL)
[worker.kill() for worker in multiprocessing.active_children()]
os.kill(os.getpid(), signal.SIGKILL)
"""
    busy = int(watched(code, status=-signal.SIGKILL, timeout=120).stdout)
    stalls = events(tmp_path, "stall")
    assert stalls[0]["pid"] == events(tmp_path, "start")[0]["pid"]
    # The other worker has a stall too if it is slow to start, but none once it waits for a task.
    in_queue = {
        stall["pid"]
        for stall in stalls
        for file, _, name in main_thread(stall)["python"]
        if file.endswith("multiprocessing/queues.py") and name == "get"
    }
    assert in_queue == {busy}


@pytest.mark.extended
@pytest.mark.torch
def test_a_collective_is_progress_and_a_stall_has_the_last_ones_entered(tmp_path):
    code = """
import os, time, hybridlog, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.barrier()
hybridlog.setup(log_dir=".", stall_seconds=2)
own = f"rank{dist.get_rank()}.jsonl"
for _ in range(30):
    dist.all_reduce(torch.ones(2, 3))
    time.sleep(0.1)
assert not recorded("stall", own)
if dist.get_rank() == 1:
    wait_for(lambda: len(recorded("collectives", "rank?.jsonl")) >= 2)
dist.broadcast(torch.ones(5), 1)
dist.destroy_process_group()
"""
    run_script(tmp_path, WAITING + code, launcher=torchrun(2))
    waiting, late = (events(tmp_path, "collectives", f"rank{n}.jsonl")[0]["groups"] for n in (0, 1))
    assert [(group["group"], group["size"], group["entered"]) for group in waiting + late] == [
        ("0", 2, 32),
        ("0", 2, 31),
    ]
    assert waiting[0]["last"][-2:] == [
        {"number": 31, "name": "all_reduce", "shapes": [[2, 3]], "thread": None},
        {"number": 32, "name": "broadcast", "shapes": [[5]], "thread": None},
    ]
