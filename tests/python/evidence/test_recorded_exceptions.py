"""The exception that a program ends of, however it gets there."""

import pytest
from recorded import events

FAIL = """
import traceback
hybridlog.setup(log_dir=".")

def fail():
    raise ValueError("bad shard")
"""


def errors(folder):
    found = [event for event in events(folder) if "type" in event]
    assert all((event["type"], event["text"]) == ("ValueError", "bad shard") for event in found)
    assert all('raise ValueError("bad shard")' in event["exception"] for event in found)
    return [event.get("how", event["event"]) for event in found]


@pytest.mark.parametrize(
    ("handling", "status", "expected"),
    [
        ("raise", 1, ["exception"]),
        ("traceback.print_exc(); sys.exit(1)", 1, ["printed", "exit"]),
        ("traceback.print_exception(error, file=sys.stdout)", 0, ["printed"]),
        ("traceback.print_exception(None, value=error, tb=None)", 0, ["printed"]),
        ("sys.exit('no good')", 1, ["exit"]),
        ("exit(3)", 3, ["exit"]),
        ("os._exit(4)", 4, ["exit"]),
        ("sys.excepthook = lambda *a: traceback.print_exception(*a); raise", 1, ["exception"]),
        ("sys.exit()", 0, []),
        ("sys.exit(0)", 0, []),
        ("logging.exception('skipping it'); traceback.format_exc()", 0, []),
        ("logging.error('loss %d', 'x')", 0, []),
        ("sys.last_value, sys.last_traceback = error, error.__traceback__.tb_next", 0, []),
    ],
)
def test_it_is_recorded_however_it_is_printed_or_turned_into_an_exit(
    watched, tmp_path, handling, status, expected
):
    watched(f"{FAIL}try:\n    fail()\nexcept Exception as error:\n    {handling}", status=status)
    assert errors(tmp_path) == expected
    assert events(tmp_path)[-1]["status"] == status
    assert "caught ValueError" not in (tmp_path / "rank0.log").read_text().replace("uncaught", "")


def test_one_behind_a_replaced_hook_is_recorded_while_threads_are_waited_for(watched, tmp_path):
    code = """
sys.excepthook = lambda *error: sys.__excepthook__(*error)
threading.Thread(target=wait_for, args=[lambda: recorded("exception")]).start()
fail()
"""
    watched(FAIL + code, status=1, timeout=60)
    assert errors(tmp_path) == ["exception"]


def test_one_that_ends_a_worker_is_recorded_once(watched, tmp_path):
    code = (
        "import multiprocessing\nmultiprocessing.get_context('fork').Process(target=fail).start()"
    )
    watched(FAIL + code)
    assert errors(tmp_path) == ["exception"]


def test_a_huge_one_is_shortened_to_fit(watched, tmp_path):
    watched(FAIL + "try:\n    raise KeyError('🙂' * 10**6)\nfinally:\n    sys.exit(1)", status=1)
    (event,) = events(tmp_path, "caught")
    assert (event["type"], "🙂 [...] 🙂" in event["text"]) == ("KeyError", True)


def test_an_exit_for_no_exception_records_none(watched, tmp_path):
    code = "try:\n    sys.exit(2)\nexcept SystemExit:\n    sys.exit(3)"
    watched(FAIL + code, status=3)
    assert errors(tmp_path) == []


def test_the_wrapped_functions_do_what_they_did(watched):
    code = """
        import io, pickle, traceback
        if sys.argv[1] == "on":
            hybridlog.setup(log_dir=".")
        for leave in (sys.exit, exit):
            for arguments in [(), (None,), (3,), ("text",), ((1, 2),), (1, 2)]:
                try:
                    leave(*arguments)
                except (SystemExit, TypeError) as error:
                    print(type(error).__name__, getattr(error, "code", ""))
        try:
            exit(code=5)
        except SystemExit as error:
            print(error.code)
        try:
            type("Command", (), {"leave": sys.exit})().leave(6)
        except SystemExit as error:
            print(error.code)
        for function in (sys.exit, os._exit, signal.signal, traceback.print_exception):
            print(pickle.loads(pickle.dumps(function)) is function)
        print(signal.signal(signal.SIGUSR1, print), signal.signal(signal.SIGUSR1, signal.SIG_DFL))
        traceback.print_exception(KeyError(1), file=sys.stdout)
        traceback.print_exc()
    """
    on, off = watched(code, "on"), watched(code, "off")
    assert (on.stdout, on.stderr) == (off.stdout, off.stderr)


def test_one_that_ends_a_thread_is_recorded_once_under_its_name(watched, tmp_path):
    code = """
for target in (fail, sys.exit):
    thread = threading.Thread(target=target, name="prefetch")
    thread.start()
    thread.join()
"""
    assert watched(FAIL + code).stderr.count("ValueError: bad shard") == 1
    assert errors(tmp_path) == ["thread_exception"]
    assert events(tmp_path, "thread_exception")[0]["thread_name"] == "prefetch"


def test_a_daemonized_child_says_who_it_is_and_then_what_it_raised(watched, tmp_path):
    code = "if os.fork() == 0:\n    os.setsid()\n    fail()\nos.wait()"
    watched(FAIL + code)
    rank, child = events(tmp_path, "start")
    assert (child["role"], child["status_file"]) == ("worker", None)
    assert child["ancestors"][0] == [rank["pid"], rank["start_ticks"]]
    assert child["ancestors"][1:] == rank["ancestors"][: len(child["ancestors"]) - 1]
    assert errors(tmp_path) == ["exception"]
    assert events(tmp_path, "exception")[0]["pid"] == child["pid"]


def test_a_caught_exception_does_not_keep_its_frames_alive(watched):
    code = """
import weakref

class Batch: pass

def train(batch):
    fail()

batch = Batch()
alive = weakref.ref(batch)
try:
    train(batch)
except ValueError:
    traceback.print_exc()
del batch
assert alive() is None
"""
    watched(FAIL + code)


def test_a_flood_of_errors_is_cut_off_and_leaves_room_for_the_last(watched, tmp_path):
    code = """
for turn in range(2000):
    try:
        fail()
    except ValueError:
        traceback.print_exc()
        if turn == 1999:
            sys.exit(1)
"""
    watched(FAIL + code, status=1)
    assert 300_000 < (tmp_path / "rank0.jsonl").stat().st_size < 360_000
    assert errors(tmp_path)[-2:] == ["printed", "exit"]
