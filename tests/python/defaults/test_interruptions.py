"""Signals in the middle of a standard handler cost no record, and change no order."""

import pytest
from harness import extended_except
from process_life import SET_UP, messages, program

HANDLERS = {
    "FileHandler": "",
    "RotatingFileHandler": """
        import logging.handlers
        logging.root.handlers = [logging.handlers.RotatingFileHandler("rank0.log", maxBytes=10**9)]
        logging.root.handlers[0].setFormatter(logging.Formatter("%(process)d %(message)s"))
    """,
    "with a filter": "logging.root.handlers[0].addFilter(lambda record: True)\n",
}


@pytest.mark.parametrize("handler", extended_except(HANDLERS, "FileHandler"))
def test_caught_ctrl_c_leaves_no_lock_held(script, tmp_path, handler):
    code = """
        import random, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        moments = random.Random(1)
        for _ in range(3000):
            try:
                signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-6, 1e-4))
                while True:
                    probe.info(b"busy")
            except KeyboardInterrupt:
                assert not logging.root.handlers[0].lock._is_owned()
        probe.info_on_thread(b"later")
        assert hybridlog.flush(30)
    """
    script(program(SET_UP["standard"], HANDLERS[handler], code))
    assert messages(tmp_path)[-1] == "later"


def test_signal_handlers_line_comes_after_the_native_ones_before_it(script, tmp_path):
    code = """
        import pathlib, re, signal
        def tick(*_):
            logging.info("python %d", hybridlog.stats().logged)
            signal.setitimer(signal.ITIMER_REAL, 2e-4)
        signal.signal(signal.SIGALRM, tick)
        logging.raiseExceptions = False  # a file refuses a write from inside its own flush
        logging.getLogger("probe")
        tick()
        # A signal inside a flush leaves no line, so a fast machine needs more rounds.
        rounds = 0
        while len(re.findall("python [1-9]", pathlib.Path("rank0.log").read_text())) < 30:
            for _ in range(1000):
                probe.count_up(3)
            rounds += 1000
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        print(rounds)
    """
    rounds = int(script(program(SET_UP["standard"], code)).stdout)
    native, claims = [], []
    for message in messages(tmp_path):
        if message.startswith("record"):
            native.append(message)
        else:
            claims.append((int(message.split()[1]), len(native)))
    assert native == ["record 0", "record 1", "record 2"] * rounds
    assert sum(written > 0 for _, written in claims) > 10
    assert [claim for claim in claims if claim[0] != claim[1]] == []


def test_process_that_is_stopped_during_a_wait_keeps_its_order(script, tmp_path):
    code = """
        def stop_for_a_while(record):
            if record.msg == "native":
                os.system("kill -STOP $PPID; sleep 1.2; kill -CONT $PPID; sleep 0.1")
            return True
        logging.getLogger("probe").addFilter(stop_for_a_while)
        probe.info_on_thread(b"native")
        logging.info("python")
    """
    script(program(SET_UP["standard"], code))
    assert messages(tmp_path) == ["native", "python"]
