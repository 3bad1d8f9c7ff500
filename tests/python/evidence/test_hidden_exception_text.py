"""The evidence holds no text of an exception that the program hides, or gets over in silence."""

import re
import signal

import pytest
from harness import extended, run_script
from recorded import events, main_thread, python_lines
from run_files import hybridlog, report_json

SECRET = "hunter2"
TEXT = f'no "route" to db:{SECRET}'
CONNECT = f"""
import traceback

def connect():
    raise ConnectionError({TEXT!r})

def masked(error):
    return "".join(traceback.format_exception(error)).replace("hunter" + "2", "***")
"""
SETUP = "hybridlog.setup(log_dir='logs', stall_seconds=0.1)\n"
STALLED = """
def status_has_text():
    return "hunter" + "2" in json.dumps(recorded("stall", "logs/*.status"))
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


def files_with_secret(tmp_path):
    return [path.suffix for path in (tmp_path / "logs").iterdir() if SECRET in path.read_text()]


def recorded_errors(tmp_path):
    found = [event for event in events(tmp_path / "logs") if "type" in event]
    return [(event.get("how", event["event"]), event["type"], event["text"]) for event in found]


def while_handling(inside, after=""):
    handling = f"try:\n    connect()\nexcept ConnectionError as error:\n    {inside}\n"
    return CONNECT + STALLED + SETUP + handling + after


@pytest.mark.parametrize(
    ("after", "status"),
    [
        ("", 0),
        (f"logging.info('on'); wait_for(lambda: not status_has_text()); {KILL}", -signal.SIGKILL),
    ],
    ids=["ends_well", "is_killed_later"],
)
def test_a_back_off_that_stalls_leaves_its_type_and_place_alone(watched, tmp_path, after, status):
    watched(while_handling("wait_for(status_has_text)", after), status=status, timeout=60)
    assert files_with_secret(tmp_path) == []
    stalls = events(tmp_path / "logs", "stall")
    (handled,) = next(filter(None, (main_thread(stall)["handling"] for stall in stalls)))
    assert (handled["type"], handled["text"]) == ("ConnectionError", "")
    assert python_lines(tmp_path, handled["python"])[1] == "connect()"


def test_the_text_leaves_the_status_file_with_the_except_block_and_not_with_the_stall(watched):
    code = """
texts = None
while texts != [""]:  # a later stall, which may come first, has no exception at all
    logging.info("again")
    try:
        connect()
    except ConnectionError:
        wait_for(status_has_text)
    wait_for(lambda: not status_has_text())
    for stall in recorded("stall", "logs/*.status"):
        texts = [error["text"] for error in stall["hybridlog"]["threads"][0]["handling"]]
"""
    watched(CONNECT + STALLED + SETUP + code, timeout=60)


@pytest.mark.parametrize(
    ("ending", "holders"),
    [("SIGKILL", [".status"]), ("SIGTERM", [".jsonl", ".status"])],
)
def test_the_text_stays_if_the_process_ends_there(watched, tmp_path, ending, holders):
    code = while_handling(f"wait_for(status_has_text); signal.raise_signal(signal.{ending})")
    watched(code, status=-getattr(signal, ending), timeout=60)
    assert sorted(files_with_secret(tmp_path)) == holders


def test_a_signal_that_is_survived_leaves_no_text(watched, tmp_path):
    inside = "signal.signal(signal.SIGTERM, print); signal.raise_signal(signal.SIGTERM)"
    watched(while_handling(inside))
    assert files_with_secret(tmp_path) == []
    (handled,) = main_thread(events(tmp_path / "logs", "signal")[0])["handling"]
    assert handled["type"] == "ConnectionError"


def test_what_a_class_leaves_out_of_its_text_is_not_read_from_its_args(watched, tmp_path):
    code = f"""
        class Denied(Exception):
            def __str__(self):
                return "denied"

        hybridlog.setup(log_dir="logs")
        try:
            raise Denied({SECRET!r})
        finally:
            os.abort()
    """
    watched(code, status=-signal.SIGABRT)
    assert files_with_secret(tmp_path) == []


def test_an_exit_that_is_caught_leaves_no_text(watched, tmp_path):
    code = """
try:
    try:
        connect()
    except ConnectionError:
        sys.exit("cannot connect")
except SystemExit:
    pass
"""
    watched(CONNECT + SETUP + code + KILL, status=-signal.SIGKILL)
    assert files_with_secret(tmp_path) == []
    assert recorded_errors(tmp_path) == [("exit", "ConnectionError", "<withheld>")]


def test_an_exit_that_is_killed_on_its_way_out_is_reported(watched, tmp_path):
    code = f"""
try:
    try:
        connect()
    except ConnectionError:
        sys.exit(1)
finally:
    {KILL}
"""
    watched(CONNECT + SETUP + code, status=-signal.SIGKILL)
    headline = hybridlog("report", tmp_path / "logs").headline
    assert re.fullmatch(rf"rank 0 raised ConnectionError at main.py:\d+ connect: {TEXT}", headline)


HOOKS = {
    "silent": "pass",
    "masks": "print(masked(error), file=sys.stderr)",
    "masks_and_exits": "print(masked(error), file=sys.stderr); os._exit(1)",
    "masks_and_aborts": "print(masked(error), file=sys.stderr); os.abort()",
    "masks_what_the_earlier_hook_prints": """
    import contextlib, io
    with contextlib.redirect_stderr(io.StringIO()) as text:
        earlier(*details)
    print(text.getvalue().replace("hunter" + "2", "***"), file=sys.stderr)""",
    "logs_it_masked": "logging.critical(masked(error))",
}


def with_hook(body, owner="sys"):
    return f"""
def hook(*details, earlier={owner}.excepthook):
    error = {"details[1]" if owner == "sys" else "details[0].exc_value"}
    {body}

{owner}.excepthook = hook
"""


@pytest.mark.parametrize("is_before_setup", [True, extended(False)])
@pytest.mark.parametrize("hook", HOOKS)
def test_what_the_programs_hook_hides_is_withheld(watched, tmp_path, hook, is_before_setup):
    steps = [SETUP, with_hook(HOOKS[hook])]
    watched(CONNECT + "".join(steps[:: -1 if is_before_setup else 1]) + "connect()", status=None)
    assert files_with_secret(tmp_path) == []
    headline = hybridlog("report", tmp_path / "logs").headline
    assert re.match(r"rank 0 raised ConnectionError at main.py:\d+ connect: <withheld>", headline)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("hook", "is_before_setup"), [*((hook, True) for hook in HOOKS), ("masks_and_exits", False)]
)
def test_what_its_hook_for_threads_hides_is_withheld(watched, tmp_path, hook, is_before_setup):
    steps = [SETUP, with_hook(HOOKS[hook], "threading")]
    code = "".join(steps[:: -1 if is_before_setup else 1])
    watched(CONNECT + code + "threading.Thread(target=connect).start()", status=None)
    assert files_with_secret(tmp_path) == []
    (event,) = (one for one in events(tmp_path / "logs", pattern="*.[js]*") if "type" in one)
    assert (event["type"], event["text"]) == ("ConnectionError", "<withheld>")


def test_a_hook_is_obeyed_under_run(tmp_path):
    code = "import sys\n" + CONNECT + with_hook(HOOKS["masks"]) + "connect()"
    run_script(tmp_path, code, launcher=("-m", "hybridlog", "run"), status=1)
    assert files_with_secret(tmp_path) == []
    assert recorded_errors(tmp_path) == [("exception", "ConnectionError", "<withheld>")]


@pytest.mark.parametrize(
    "body",
    [
        "print('Error:', error)",
        "logging.critical('uncaught', exc_info=error)",
        r"sys.stderr.write('\x1b[31m' + str(error).replace(' ', ' │\n│ '))",
        "earlier(*details); sys.stderr.flush(); ctypes.CDLL(None).exit(1)",
    ],
    ids=["prints", "logs", "decorates", "exits_in_c"],
)
def test_what_the_hook_shows_is_kept(watched, tmp_path, body):
    watched(CONNECT + SETUP + with_hook(body) + "connect()", status=1)
    assert recorded_errors(tmp_path) == [("exception", "ConnectionError", TEXT)]


@pytest.mark.extended
@pytest.mark.torch
def test_the_traceback_is_whole_behind_the_hook_of_a_process_group(watched, tmp_path):
    code = """
import torch.distributed as dist
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
try:
    connect()
except ConnectionError:
    raise ValueError("two\\nlines")
"""
    shown = watched(CONNECT + SETUP + code, status=1).stderr.replace("[rank0]: ", "")
    (event,) = events(tmp_path / "logs", "exception")
    assert [line for line in event["exception"].splitlines() if "Error" in line] == [
        line for line in shown.splitlines() if "Error" in line
    ]
    assert event["text"] == "two\nlines"


MASKING_STDERR = """
class Masking:
    def write(self, text):
        return sys.__stderr__.write(text.replace("hunter" + "2", "***"))

    def flush(self):
        sys.__stderr__.flush()

sys.stderr = Masking()
"""


@pytest.mark.parametrize("inside", ["raise", "traceback.print_exc()"])
def test_what_the_programs_stderr_masks_is_withheld(watched, tmp_path, inside):
    result = watched(MASKING_STDERR + while_handling(inside), status=None)
    assert "db:***" in result.stderr
    assert files_with_secret(tmp_path) == []
    assert [error[1:] for error in recorded_errors(tmp_path)] == [("ConnectionError", "<withheld>")]


@pytest.mark.parametrize(
    "ending",
    ["traceback.print_exception(later, chain=False)", "raise later"],
    ids=["printed_alone", "hook_shows_the_last"],
)
def test_a_cause_or_a_note_that_is_not_printed_is_withheld(watched, tmp_path, ending):
    code = with_hook("print(error, file=sys.stderr)")
    inside = "later = RuntimeError('giving up'); later.__cause__ = error"
    if "raise" in ending:
        inside += "; later.__notes__ = [str(error)]"
    watched(code + while_handling(inside, ending), status=None)
    assert files_with_secret(tmp_path) == []
    (event,) = (event for event in events(tmp_path / "logs") if "type" in event)
    said = [line for line in event["exception"].splitlines() if "Error" in line]
    assert said == ["ConnectionError: <withheld>", "RuntimeError: giving up"]


def test_a_withheld_text_still_tells_an_effect_from_a_cause(watched, tmp_path):
    code = f"raise RuntimeError('[gloo] Connection closed by peer {SECRET}')"
    watched(SETUP + with_hook("pass") + code, status=1)
    assert files_with_secret(tmp_path) == []
    assert report_json(tmp_path / "logs")["ranks"][0]["symptom"] == "lost a peer"


def test_the_streams_are_as_they_were_after_a_hook(watched):
    code = """
thread = threading.Thread(target=connect)
thread.start(), thread.join()
print(vars(sys.stderr.buffer).get("write"), vars(sys.stdout.buffer).get("write"))
"""
    assert watched(CONNECT + with_hook("pass", "threading") + SETUP + code).stdout == "None None\n"
