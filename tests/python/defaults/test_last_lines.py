"""A thread's last native line reaches handlers that an exit function stops, as Python's does."""

import pytest
from harness import extended_except
from process_life import SET_UP, messages, program, with_any_handler

# Each prints the messages that it gets, from a thread of its own that is stopped at exit.
NEIGHBOURS = {
    "QueueListener": """
        import atexit, logging.handlers, queue
        front = logging.handlers.QueueHandler(queue.Queue())
        listener = logging.handlers.QueueListener(front.queue, logging.StreamHandler(sys.stdout))
        listener.start()
        stop = listener.stop
        atexit.register(stop)
    """,
    "loguru": """
        import loguru
        loguru.logger.configure(handlers=[{"sink": sys.stdout, "format": "{message}"}])
        class ToLoguru(logging.Handler):
            def emit(self, record):
                loguru.logger.info(record.getMessage())
        front, stop = ToLoguru(), loguru.logger.remove
    """,
    "OpenTelemetry": """
        from opentelemetry.instrumentation.logging.handler import LoggingHandler
        from opentelemetry.sdk._logs import LoggerProvider, export
        exporter = export.ConsoleLogRecordExporter(formatter=lambda it: it.log_record.body + "\\n")
        provider = LoggerProvider()
        provider.add_log_record_processor(export.BatchLogRecordProcessor(exporter))
        front, stop = LoggingHandler(logger_provider=provider), provider.shutdown
    """,
}
START = """
import threading
logging.basicConfig(level="INFO", format="%(message)s", handlers=[front])
sys.setswitchinterval(600)  # so that our thread does not come first by luck
"""
ENDINGS = {
    "native thread": "probe.info_on_thread(b'last')",
    "thread that outlives the main one": """
        def work():
            threading.main_thread().join()
            probe.info_on_thread(b"last")
        threading.Thread(target=work).start()
    """,
    "stopped after a join": """
        thread = threading.Thread(target=probe.info, args=[b"last"])
        thread.start()
        thread.join()
        stop()
        sys.stdout.flush()
        os._exit(0)
    """,
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("neighbour", extended_except(NEIGHBOURS, "QueueListener"))
def test_last_line_arrives(script, neighbour, ending):
    assert script(program(NEIGHBOURS[neighbour], START, ENDINGS[ending])).stdout == "last\n"


@with_any_handler
@pytest.mark.parametrize("call", ["execlp('true', 'true')", "execve('/bin/true', ['true'], {})"])
def test_exec_writes_what_is_pending(script, tmp_path, handlers, call):
    script(program(SET_UP[handlers], f"probe.count_up_on_threads(1, 1000)\nos.{call}"))
    assert messages(tmp_path) == [f"thread 0 record {i}" for i in range(1000)]
