"""Our handlers' lines against logging.Formatter's, and JSON lines against JSON parsers."""

import ctypes
import datetime
import decimal
import json
import logging
import os
import random
import socket
import time

import hybridlog
import pytest
from harness import extended_except
from hybridlog import formats

TEXTS = (
    *("name", "levelname", "pathname", "filename", "module", "funcName", "message", "asctime"),
    *("threadName", "processName", "label"),
)
INTEGERS = ("levelno", "lineno", "thread", "process", "rank", "local_rank", "world_size", "count")
FLOATS = ("created", "msecs", "relativeCreated", "ratio")
DATE_FORMATS = (None, None, "%H:%M:%S", "%d %b %Y %j %a %z %Z", "%c %% %f", "%Y年", "%10Y", "%s")
WORDS = ("a", "loss", " ", "é", "日本", "😀", "%s", "{}", "$x", "\n", "\x1b", "\\")


def percent_field(rng, name):
    kinds = "s" if name in (*TEXTS, "done") else "sdixfeg" if name in INTEGERS else "sdfeg"
    flags = "".join(rng.sample("-+ 0#", rng.choice([0, 0, 1, 2])))
    precision = rng.choice(["", "", "", f".{rng.randrange(9)}", "."])
    kind = "r" if rng.random() < 0.03 else rng.choice(kinds)
    return f"%({name}){flags}{rng.choice(['', rng.randrange(1, 30)])}{precision}{kind}"


def brace_field(rng, name):
    align = rng.choice(["", "", "<", ">", "^", "*^", "é<", "0>"])
    width = rng.choice(["", rng.randrange(1, 30)])
    precision = rng.choice(["", f".{rng.randrange(9)}"])
    if name in TEXTS or rng.random() < 0.2:
        converter = rng.choice(["", "!s", "!r"]) if name in TEXTS else "!s"
        return f"{{{name}{converter}:{align}{width}{precision}{rng.choice(['', 's'])}}}"
    kind = rng.choice(["", "f", "e", "g", *(["d", "x"] if name not in FLOATS else [])])
    if name not in FLOATS and kind in ("", "d", "x"):
        precision = ""
    flags = rng.choice(["", "", "", "+", " ", "0", "+0"])
    return f"{{{name}:{align}{flags}{width}{precision}{kind}}}"


def random_formatter(rng):
    style, field, literals = rng.choice(
        [
            ("%", percent_field, ["%%", "{", "$"]),
            ("{", brace_field, ["{{", "}}", "%"]),
            ("$", lambda rng, name: rng.choice([f"${name} ", f"${{{name}}}"]), ["$$", "%", "{"]),
        ]
    )
    names = rng.choices((*TEXTS, *INTEGERS, *FLOATS, "done"), k=rng.randint(1, 4))
    text = "".join(field(rng, name) + rng.choice(["", " ", "|é", *literals]) for name in names)
    formatter = logging.Formatter(text, rng.choice(DATE_FORMATS), style, validate=False)
    formatter.converter = rng.choice([time.localtime, time.gmtime])
    return formatter


@pytest.fixture
def time_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ-5:30")
        time.tzset()
        yield
    time.tzset()


class PythonsHandler(logging.FileHandler):
    """The core lays out no line for a subclass."""


@pytest.mark.parametrize("seed", extended_except(range(4), 0))
def test_a_standard_handlers_lines_are_what_python_makes_of_the_same_record(
    probe, logger, seen, tmp_path, time_zone, seed
):
    rng, moment = random.Random(seed), logging.Formatter("%(created)s %(relativeCreated)s")
    standard, witness = logging.FileHandler(tmp_path / "a"), hybridlog.FileHandler(tmp_path / "b")
    witness.formatter = moment  # it needs no Python, and tells the time of each record
    probe.info_with_fields(b"", ctypes.c_long(0), ctypes.c_double(0), b"")
    logger.handlers = [standard, witness]
    with open(tmp_path / "a", "rb") as lines, open(tmp_path / "b") as times:
        for _ in range(600):
            standard.formatter = formatter = random_formatter(rng)
            text, label = ("".join(rng.choices(WORDS, k=rng.randrange(5))) for _ in range(2))
            count, ratio = rng.randrange(-(10**12), 10**12), rng.uniform(-1e4, 1e4)
            probe.info_with_fields(
                text.encode(), ctypes.c_long(count), ctypes.c_double(ratio), label.encode()
            )
            created, relative = map(float, times.readline().split())
            facts = {"msg": text, "count": count, "ratio": ratio, "label": label}
            facts |= {"created": created, "relativeCreated": relative}
            facts["msecs"] = float(int(created % 1 * 1000))
            record = logging.makeLogRecord(vars(seen.records[0]) | facts)
            assert lines.read().decode() == formatter.format(record) + "\n", formatter._fmt


def test_a_record_that_only_the_second_handler_leaves_to_python_is_in_each_file_once(
    probe, logger, tmp_path
):
    logger.handlers = [hybridlog.FileHandler(tmp_path / name) for name in "ab"]
    logger.handlers[1].formatter = logging.Formatter("%(ratio).1f")
    for text, ratio in [(b"1", 1), (b"2", 2), (b"3", float("inf")), (b"4", 4)]:
        probe.info_with_fields(text, ctypes.c_long(0), ctypes.c_double(ratio), b"")
    hybridlog.flush()
    assert (tmp_path / "a").read_text() == "1\n2\n3\n4\n"
    assert (tmp_path / "b").read_text() == "1.0\n2.0\ninf\n4.0\n"


@pytest.mark.parametrize("seed", extended_except(range(4), 0))
def test_lines_equal_the_standard_handlers_byte_for_byte(probe, logger, tmp_path, time_zone, seed):
    rng = random.Random(seed)
    ours = hybridlog.FileHandler(tmp_path / "ours")
    theirs = PythonsHandler(tmp_path / "theirs", encoding="utf-8")
    logger.handlers = [ours, theirs]
    with open(tmp_path / "ours", "rb") as our_lines, open(tmp_path / "theirs", "rb") as their_lines:
        for _ in range(600):
            ours.formatter = theirs.formatter = formatter = random_formatter(rng)
            text, label = ("".join(rng.choices(WORDS, k=rng.randrange(5))) for _ in range(2))
            count = rng.choice([0, -1, rng.randrange(-(10**12), 10**12)])
            ratio = rng.choice([0.0, -0.0, 1e16, 1e-5, 2.5, -0.4, rng.uniform(-1e4, 1e4)])
            probe.info_with_fields(
                text.encode() + b"\xff",
                ctypes.c_long(count),
                ctypes.c_double(ratio),
                label.encode(),
            )
            logger.warning(
                "%s",
                text,
                extra={"count": count, "ratio": ratio, "label": label, "done": False},
                exc_info=rng.choice([None, None, ValueError(text)]),
                stack_info=rng.random() < 0.01,
            )
            expected = their_lines.read()
            assert expected.count(b"\n") >= 2
            assert our_lines.read() == expected, (formatter._fmt, formatter.datefmt)


@pytest.mark.parametrize(
    "formatter",
    [
        logging.Formatter("%(asctime)s %(name)s %(threadName)s %(step)s|%(message)s|%(msecs)d"),
        hybridlog.JsonFormatter(),
    ],
)
def test_lines_of_a_burst_each_have_their_own_facts(probe, logger, tmp_path, formatter):
    logger.handlers = [hybridlog.FileHandler(tmp_path / "a"), PythonsHandler(tmp_path / "b")]
    for handler in logger.handlers:
        handler.setFormatter(formatter)
    try:
        for step in range(3):
            hybridlog.set_context(step=step)
            probe.count_up_on_threads(3, 1000)
            probe.info_to_each(b"probe.one", b"probe.other", 500)
    finally:
        hybridlog.set_context(step=None)
    ours, theirs = ((tmp_path / name).read_text().splitlines() for name in "ab")
    assert len(ours) == 12_000
    assert ours == theirs


@pytest.mark.parametrize(
    "formatter",
    [
        *map(logging.Formatter, (formats.BRACKETED, formats.VERBOSE, formats.PROCESS)),
        logging.Formatter("{asctime} {levelname:<8} {rank:03d} {message}", "%H:%M", "{"),
        logging.Formatter("$name ${message}", style="$"),
        hybridlog.JsonFormatter(),
    ],
)
def test_usual_formats_need_no_gil(probe, logger, tmp_path, formatter):
    handler = hybridlog.FileHandler(tmp_path / "out")
    handler.setFormatter(formatter)
    logger.addHandler(handler)
    assert probe.size_after_native_flush(os.fsencode(tmp_path / "out")) > 0


@pytest.fixture(params=[hybridlog.FileHandler, logging.FileHandler])
def json_lines(request, logger, tmp_path):
    handler = request.param(tmp_path / "out.jsonl")
    handler.setFormatter(hybridlog.JsonFormatter())
    logger.addHandler(handler)

    def read():
        lines = (tmp_path / "out.jsonl").read_bytes().decode().splitlines()
        assert lines
        # What stricter parsers refuse: NaN, a number that overflows a double, a lone surrogate.
        for line in lines:
            value = json.loads(line, parse_int=float)
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        return [json.loads(line) for line in lines]

    return read


@pytest.mark.parametrize("buffered", [False, True])
@pytest.mark.parametrize(
    "later",
    [logging.Formatter("%(process)d %(name)s:%(lineno)d %(message)s"), hybridlog.JsonFormatter()],
)
def test_a_record_that_meets_a_change_of_formatter_is_whole(tmp_path, later, buffered):
    handler = hybridlog.FileHandler(tmp_path / "out.log", buffered=buffered)

    class Message:
        def __str__(self):  # where another thread may come in between
            if handler.formatter is None:
                handler.setFormatter(later)
            return "text"

    record = logging.LogRecord("train", logging.WARNING, "a.py", 7, Message(), (), None)
    handler.handle(record)
    handler.close()
    assert (tmp_path / "out.log").read_text() == later.format(record) + "\n"


def test_json_has_the_facts_of_a_record(probe, logger, seen, json_lines):
    probe.info_with_fields(b"native", ctypes.c_long(3), ctypes.c_double(1.0), b"x")
    logger.error("python %d", 1, exc_info=KeyError("k"), stack_info=True, extra={"time": "mine"})
    native, python = json_lines()
    record = seen.records[0]
    when = datetime.datetime.fromtimestamp(record.created, datetime.timezone.utc)
    assert native == {
        "time": when.isoformat(timespec="microseconds"),
        **{"level": "INFO", "levelno": 20, "logger": "probe", "message": "native"},
        **{"file": record.pathname, "line": record.lineno, "function": "info_with_fields"},
        **{"host": socket.gethostname(), "pid": os.getpid()},
        **{"thread": record.thread, "thread_name": record.threadName},
        **{"rank": 0, "local_rank": 0, "world_size": 1},
        **{"count": 3, "ratio": 1.0, "label": "x", "done": True, "name_": "mine"},
    }
    assert isinstance(native["ratio"], float)
    assert (python["message"], python["time_"]) == ("python 1", "mine")
    assert python["exception"] == "KeyError: 'k'"
    assert python["stack"].startswith("Stack (most recent call last):")


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def test_json_is_valid_whatever_it_holds(probe, logger, json_lines):
    # pytest's own handlers would keep the lone surrogate, which xdist then cannot send.
    logger.handlers = [
        h for h in logger.handlers if isinstance(h.formatter, hybridlog.JsonFormatter)
    ]
    every_byte = bytes(range(256))
    loop = []
    loop.append(loop)
    probe.info_bytes(every_byte, 256)
    probe.info_with_fields(
        "\u2028\x85".encode(), ctypes.c_long(0), ctypes.c_double(-1e999), b'"\xff'
    )
    fields = {
        "nan": float("nan"),
        "nested": {(1, 2): [float("inf"), None, b"\xff", {"\ud800"}]},
        "loop": loop,
        "number": decimal.Decimal("1.5"),
        "huge": 10**400,
        "broken": Unprintable(),
        'odd "key"\n': 2**70,
    }
    logger.info("\ud800", extra=fields)
    bytes_line, native, python = json_lines()
    assert bytes_line["message"] == every_byte.decode(errors="backslashreplace")
    assert [native[key] for key in ("message", "ratio", "label")] == [
        "\u2028\x85",
        "-Infinity",
        '"\\xff',
    ]
    assert python["message"] == "\\ud800"
    assert {key: python[key] for key in fields} == {
        "nan": "NaN",
        "nested": {"(1, 2)": ["Infinity", None, "\\xff", ["\\ud800"]]},
        "loop": ["[[...]]"],
        "number": "Decimal('1.5')",
        "huge": str(10**400),
        "broken": "<unprintable Unprintable>",
        'odd "key"\n': 2**70,
    }


def test_json_takes_a_record_that_no_logger_made():
    line = json.loads(hybridlog.JsonFormatter().format(logging.makeLogRecord({"msg": "bare"})))
    assert (line["message"], line["rank"], line["function"]) == ("bare", 0, "")


def test_a_field_hides_the_context_in_json(probe, json_lines, tmp_path):
    hybridlog.set_context(count="context", shape=(2, 3))
    try:
        probe.info_with_fields(b"", ctypes.c_long(1), ctypes.c_double(0), b"")
    finally:
        hybridlog.set_context(count=None, shape=None)
    (line,) = json_lines()
    assert (line["count"], line["shape"]) == (1, [2, 3])
    assert (tmp_path / "out.jsonl").read_text().count('"count"') == 1
