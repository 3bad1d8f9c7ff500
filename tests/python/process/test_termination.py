"""SIGTERM and SIGKILL, which is how launchers and schedulers end a job."""

import json
import signal
import sys

import pytest
from harness import SECONDS_WITHHELD, extended, run
from process_life import SET_UP, messages, program, with_any_handler, with_our_handlers


def first_failure(folder):
    command = [sys.executable, "-m", "hybridlog", "report", "--json", folder]
    return json.loads(run(command, status=None).stdout)["first_failure"]


@pytest.mark.parametrize("library", ["trouble", extended("free_trouble")])
@with_our_handlers
def test_sigterm_writes_what_is_pending_while_stuck_in_native_code(
    troubled, tmp_path, library, handlers
):
    troubled(SET_UP[handlers] + f"{library}.log_then_signal(15)", status=-signal.SIGTERM)
    assert messages(tmp_path) == ["last words"]
    assert first_failure(tmp_path)["kind"] == "terminated"


@with_our_handlers
def test_sigterm_writes_a_record_that_waits_for_a_filter(troubled, tmp_path, handlers):
    code = """
        logging.getLogger("probe").addFilter(lambda record: True)
        trouble.log_then_signal(15)
    """
    troubled(program(SET_UP[handlers], code), status=-signal.SIGTERM)
    assert messages(tmp_path) == ["last words"]


@with_our_handlers
def test_sigterm_in_the_middle_of_a_write_tears_and_loses_nothing(script, tmp_path, handlers):
    # Such a loop is mostly inside the core, so the signal tends to find its lock held.
    code = """
        import signal, threading
        for turn in range(10):
            if os.fork() == 0:
                send, to = os.kill, os.getpid()
                if "t" in sys.abiflags:  # no GIL stops the loop while the timer's thread handles it
                    send, to = signal.pthread_kill, threading.get_ident()
                threading.Timer(0.01, send, [to, signal.SIGTERM]).start()
                with open(f"{turn}.count", "wb", buffering=0) as count:
                    while True:
                        probe.info_on_thread(b"turn %d" % turn)
                        count.write(b".")
                        for _ in range(20):
                            free.native_flush()
            assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
    """
    script(program(SET_UP[handlers], code))
    written = messages(tmp_path)
    assert set(written) <= {f"turn {turn}" for turn in range(10)}
    for turn in range(10):
        count = tmp_path / f"{turn}.count"
        assert written.count(f"turn {turn}") >= (count.stat().st_size if count.exists() else 0)


@with_any_handler
def test_blocked_sigterm_is_left_for_sigwait(troubled, tmp_path, handlers):
    code = """
        probe.info_on_thread(b"before")
        hybridlog.flush(timeout=60)  # our threads are running now, from before the block
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.1)
        assert signal.sigwait([signal.SIGTERM]) == signal.SIGTERM
        probe.info(b"after")
    """
    troubled(program(SET_UP[handlers], code))
    assert messages(tmp_path) == ["before", "after"]
    assert handlers == "standard" or first_failure(tmp_path) is None


@pytest.mark.parametrize("order", ["handler first", "setup first"])
@with_our_handlers
def test_program_that_catches_sigterm_and_saves_is_no_failure(troubled, tmp_path, order, handlers):
    handler = """
        def save(number, frame):
            probe.info(b"checkpoint saved")
            sys.exit(0)

        signal.signal(signal.SIGTERM, save)
    """
    work = """
        import threading
        probe.info(b"training")
        main = threading.get_ident()
        threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGTERM]).start()
        os.read(os.pipe()[0], 1)  # the signal must interrupt this, as it does without us
    """
    parts = [handler, SET_UP[handlers]]
    troubled(program(*(parts if order == "handler first" else parts[::-1]), work), timeout=60)
    assert messages(tmp_path) == ["training", "checkpoint saved"]
    assert first_failure(tmp_path) is None


@with_our_handlers
def test_ignored_sigterm_stays_ignored(troubled, tmp_path, handlers):
    ignore = "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
    troubled(ignore + SET_UP[handlers] + "os.kill(os.getpid(), 15); probe.info(b'alive')")
    assert messages(tmp_path) == ["alive"]


@pytest.mark.parametrize("seconds", [extended(0.08), 0.19, extended(0.33), extended(0.47)])
@with_our_handlers
def test_sigkill_loses_at_most_the_last_50_ms(troubled, tmp_path, seconds, handlers):
    code = f"""
        import json
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            {SET_UP[handlers].strip()}
            os.write(writing, b"ready")
            trouble.log_until_killed(60_000)

        def note():
            withheld = seconds_withheld(child, os.listdir(f"/proc/{{child}}/task"))
            return time.monotonic(), withheld

        os.close(writing)
        assert os.read(reading, 5)
        notes = [note()]
        while (killed_at := time.monotonic()) < notes[0][0] + {seconds}:
            time.sleep(0.002)
            notes.append(note())
        # A stopped process writes no more than a killed one, and its waits can still be read.
        os.kill(child, signal.SIGSTOP)
        os.waitpid(child, os.WUNTRACED)
        print(json.dumps([notes, killed_at, note()[1]]))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
    """
    notes, killed_at, withheld = json.loads(troubled(program(SECONDS_WITHHELD, code)).stdout)
    written = [int(message.removeprefix("at ")) / 1000 for message in messages(tmp_path)]
    lost_from = max([notes[0][0], *written])
    withheld_before = max(total for time, total in notes if time <= lost_from)
    assert killed_at - lost_from - (withheld - withheld_before) <= 0.05
