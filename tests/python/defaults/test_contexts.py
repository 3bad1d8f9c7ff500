"""A native record is handled in the context of its call, or in an empty one; never in another's."""

import json

import pytest
from harness import extended_except
from process_life import program

START = """
import json
logger = logging.getLogger("probe")
logger.setLevel("INFO")
seen = []  # each record's message, and the request that its handler took it for
"""

# Each defines request(name), a context manager, and collect(), which completes `seen`.
NEIGHBOURS = {
    "OpenTelemetry": """
        from opentelemetry.instrumentation.logging.handler import LoggingHandler
        from opentelemetry.sdk._logs import LoggerProvider, export
        from opentelemetry.sdk.trace import TracerProvider
        exporter, provider, names = export.InMemoryLogRecordExporter(), LoggerProvider(), {}
        provider.add_log_record_processor(export.SimpleLogRecordProcessor(exporter))
        logger.addHandler(LoggingHandler(logger_provider=provider))
        tracer = TracerProvider().get_tracer("test")

        @contextlib.contextmanager
        def request(name):
            with tracer.start_as_current_span(name) as span:
                names[span.get_span_context().trace_id] = name
                yield

        def collect():
            for one in exporter.get_finished_logs():
                seen.append((one.log_record.body, names.get(one.log_record.trace_id)))
    """,
    "Sentry": """
        import sentry_sdk
        from sentry_sdk.integrations.logging import LoggingIntegration

        class InMemory(sentry_sdk.transport.Transport):
            def capture_envelope(self, envelope):
                if event := envelope.get_event():
                    seen.append((event["logentry"]["formatted"], event.get("user", {}).get("id")))

        sentry_sdk.init(
            "http://key@127.0.0.1:1/1", transport=InMemory, default_integrations=False,
            integrations=[LoggingIntegration(event_level=logging.INFO)],
        )
        logger.addHandler(logging.NullHandler())

        @contextlib.contextmanager
        def request(name):
            with sentry_sdk.isolation_scope() as scope:
                scope.set_user({"id": name})
                yield
    """,
    "structlog": """
        import structlog
        def keep(_, __, event):
            seen.append((event["event"], event.get("request")))
            return ""
        handler = logging.FileHandler(os.devnull)
        handler.setFormatter(structlog.stdlib.ProcessorFormatter(
            keep, foreign_pre_chain=[structlog.contextvars.merge_contextvars]
        ))
        logger.addHandler(handler)
        request = lambda name: structlog.contextvars.bound_contextvars(request=name)
    """,
    "loguru": """
        import loguru
        loguru.logger.remove()
        loguru.logger.add(
            lambda line: seen.append((line.record["message"], line.record["extra"].get("request")))
        )
        class ToLoguru(logging.Handler):
            def emit(self, record):
                loguru.logger.info(record.getMessage())
        logger.addHandler(ToLoguru())
        request = lambda name: loguru.logger.contextualize(request=name)
    """,
    "threading.local": """
        local = threading.local()
        logger.addFilter(lambda record: seen.append((record.msg, getattr(local, "name", None))))

        @contextlib.contextmanager
        def request(name):
            local.name = name
            yield
            del local.name
    """,
}

SERVE = """
import concurrent.futures

def serve(name):
    with request(name):
        logger.info(f"python {name}")
        probe.info(f"native {name}".encode())

for number in range(20):
    serve(f"main{number}")
with concurrent.futures.ThreadPoolExecutor(1) as pool:
    list(pool.map(serve, [f"pool{number}" for number in range(100)]))
collect()
print(json.dumps(seen))
"""


@pytest.mark.parametrize("neighbour", extended_except(NEIGHBOURS, "structlog"))
def test_pools_thread_never_files_a_record_under_its_next_request(script, neighbour):
    start = "import contextlib, threading\ncollect = list\n"
    seen = json.loads(script(program(START, start, NEIGHBOURS[neighbour], SERVE)).stdout)
    requests = [f"main{i}" for i in range(20)] + [f"pool{i}" for i in range(100)]
    assert seen == [
        [f"{language} {name}", None if (language, name[:4]) == ("native", "pool") else name]
        for name in requests
        for language in ("python", "native")
    ]


# `-operand` logs natively, and the interpreter goes on without a pending call.
AFTER_AN_OPERATOR = """
import asyncio, contextvars, functools, threading
variable, local = contextvars.ContextVar("request", default=None), threading.local()
logger.addFilter(lambda record: seen.append((variable.get(), getattr(local, "name", None))))

class Operand:
    __neg__ = staticmethod(functools.partial(probe.info, b"negated"))

operand = Operand()
variable.set("own")
local.name = "own"
"""


@pytest.mark.extended
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("-operand; time.monotonic()", "own"),
        ("-operand; variable.set('next')", None),
        ("-operand; local.name = 'next'; time.monotonic()", None),
        ("-operand; setattr(local, 'name', 'next')", None),
        ("Operand.local = local; -operand; Operand.local.name = 'next'; time.monotonic()", None),
        ("other = contextvars.Context(); other.run(variable.set, 'next'); f = lambda: 0\n"
         "-operand; other.run(f)", None),
    ],
)  # fmt: skip
def test_operators_record_has_its_own_context_or_none(script, code, expected):
    result = script(program(START, AFTER_AN_OPERATOR, code, "\nhybridlog.flush()\nprint(seen)"))
    assert result.stdout == f"{[(expected, expected)]}\n"


def test_the_main_threads_record_keeps_its_context_just_after_a_patch(script):
    result = script("""
        import contextvars
        request = contextvars.ContextVar("request", default=None)
        class Showing(logging.Handler):
            def emit(self, record):
                print(request.get())
        logging.root.addHandler(Showing())
        for number in range(3000):  # so that following the patch takes a while
            logging.getLogger(f"module{number}")
        for number in range(5):
            request.set(number)
            logging.addLevelName(25, f"NOTE{number}")
            probe.warning(b"text")
    """)
    assert result.stdout.split() == list("01234")
