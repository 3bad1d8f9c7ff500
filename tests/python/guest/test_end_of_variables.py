"""A program's variables are finalized at exit, though what it gave to `logging` leads to them."""

import pytest
from harness import extended_except
from process_life import SET_UP, program, with_any_handler

HOLDERS = {
    "a filter": "logging.getLogger('a.b').addFilter(lambda record: True)",
    "a patch": "logging.Logger.success = lambda logger: None",
    "a handler": """
        class Own(logging.Handler):
            def emit(self, record): ...
        logging.root.addHandler(Own())
    """,
    "a class of loggers": """
        class Own(logging.Logger):
            def success(self): ...
        logging.setLoggerClass(Own)
        logging.getLogger("own").warning("early")
    """,
    "a factory": """
        make = logging.getLogRecordFactory()
        logging.setLogRecordFactory(lambda *args, **kwargs: make(*args, **kwargs))
    """,
    "the context": """
        class Value:
            def __repr__(self): return "value"
        hybridlog.set_context(value=Value())
    """,
}
END = """
    class Last:
        def __del__(self, write=os.write, logger=logging.getLogger("last")):
            write(1, b"finalized")
            logger.level = 10  # our hooks outlive the modules
    last = Last()
    probe.info(b"native")
    logging.warning("python")
"""


@with_any_handler
@pytest.mark.parametrize("holder", extended_except(HOLDERS, "a filter", "a patch"))
def test_a_file_that_was_never_closed_is_written(script, tmp_path, handlers, holder):
    start = "unclosed = open('results', 'w')\nunclosed.write('kept')\n"
    result = script(program(SET_UP[handlers], start, HOLDERS[holder] + "\n", END))
    assert ((tmp_path / "results").read_text(), result.stdout) == ("kept", "finalized")
