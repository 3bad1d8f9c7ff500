"""What the GIL would otherwise see to. A free-threaded CPython is where these can best fail."""

import sys

import pytest


@pytest.mark.extended
@pytest.mark.parametrize(
    "command",
    ["", "view logs", "view logs --history", "report logs --html report.html"],
)
def test_the_gil_is_on_only_where_cpython_has_one(script, command):
    code = """
        from hybridlog.__main__ import main

        hybridlog.setup(log_dir="logs", history="DEBUG")
        probe.info(b"native")
        hybridlog.flush()
        if sys.argv[1:]:
            assert main(sys.argv[1:]) == 0
        print(getattr(sys, "_is_gil_enabled", lambda: True)())  # once on, it stays on
    """
    # With PYTHON_GIL=0, a module that needs the GIL would not turn it on.
    result = script(code, *command.split(), env={"PYTHON_GIL": ""})
    assert result.stdout.splitlines()[-1] == str("t" not in sys.abiflags)


def test_handler_that_computes_for_ever_holds_up_no_other_thread(script):
    result = script(
        """
        class Spinning(logging.Handler):
            has_begun = may_end = False

            def emit(self, record):
                Spinning.has_begun = True
                while not Spinning.may_end:
                    pass

        logging.getLogger("probe").addHandler(Spinning())
        other = logging.getLogger("other")
        other.addHandler(hybridlog.StreamHandler(sys.stdout))
        logging.root.setLevel("INFO")
        probe.info_on_thread(b"spins")
        while not Spinning.has_begun:
            time.sleep(0.001)
        hybridlog.set_context(step=1)
        other.info("went on")
        Spinning.may_end = True
        """,
        timeout=30,
    )
    assert result.stdout == "went on\n"


@pytest.mark.extended
@pytest.mark.parametrize(
    ("patch", "undo"),
    [
        ("logging.LogRecord.getMessage = masked", "logging.LogRecord.getMessage = get_message"),
        ("logging.setLogRecordFactory(masking)", "logging.setLogRecordFactory(logging.LogRecord)"),
    ],
    ids=["class", "variable"],
)
def test_patch_holds_from_the_next_record_while_other_threads_look_for_patches(
    script, tmp_path, patch, undo
):
    script(
        f"""
        import threading
        get_message, masked = logging.LogRecord.getMessage, lambda record: "masked"

        def masking(*args):
            return logging.LogRecord(*args[:4], "masked", *args[5:])

        def keep_looking():
            while not done.is_set():
                hybridlog.set_context()

        logging.basicConfig(
            level="INFO", format="%(message)s", handlers=[hybridlog.FileHandler("out.log")]
        )
        sys.setswitchinterval(1e-5)
        done = threading.Event()
        threads = [threading.Thread(target=keep_looking, daemon=True) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(200):
            {patch}
            probe.info(b"secret")
            hybridlog.flush()
            {undo}
            probe.info(b"plain")
            hybridlog.flush()
        done.set()
        for thread in threads:
            thread.join()
        """
    )
    assert (tmp_path / "out.log").read_text().split() == ["masked", "plain"] * 200


@pytest.mark.extended
def test_flush_is_safe_while_another_thread_makes_and_drops_url_handlers(script):
    result = script(
        """
        import threading

        def make_handlers():
            for number in range(200):
                logger = logging.getLogger(f"task{number}")
                hybridlog.init_logger(logger, f"memory://logs/{number}.log")
                if number % 2:
                    logger.handlers = []

        sys.setswitchinterval(1e-5)
        thread = threading.Thread(target=make_handlers)
        thread.start()
        while thread.is_alive():
            hybridlog.flush()
        """
    )
    assert "Traceback" not in result.stderr
