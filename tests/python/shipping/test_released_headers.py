"""An extension that was compiled against a released header works with today's core."""

import hashlib
import json
import os
import re
import textwrap

import pytest
from harness import ROOT, build_flags, run, run_script

HEADERS = ROOT / "tests/released_headers/0.1"
SOURCE = HEADERS.parent / "every_call.cpp"
DIGESTS = {
    "0.1": "41117e5b799cdd0447140069dc2dbadad4432582232669c2656cc03d1a595a0e",
    "0.2": "aab59f6a734642f662be0e1d888e0ab54d1120fcb808cf14c37d843f74820541",
}
LEVELS = (5, 10, 20, 30, 40, 50)

START = """
import ctypes, json, logging, sys
import hybridlog

extension = ctypes.PyDLL(sys.argv[1])
logging.getLogger("released").setLevel(5)
logging.getLogger("other").setLevel("INFO")
"""


@pytest.fixture(scope="module", params=DIGESTS)
def extension(request, tmp_path_factory):
    """Built with the released headers as the only ones in sight."""
    path = tmp_path_factory.mktemp("released") / "every_call.so"
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O1", "-shared", "-fPIC", "-pthread"]
    headers = HEADERS.parent / request.param
    run([*compiler, f"-I{headers}", SOURCE, *build_flags("--libs"), "-o", path], timeout=300)
    return path


@pytest.fixture
def output(tmp_path, extension):
    def output(code, *args):
        job = {"RANK": 2, "WORLD_SIZE": 4}
        result = run_script(tmp_path, START + textwrap.dedent(code), extension, *args, env=job)
        assert result.stderr == ""
        return result.stdout.splitlines()

    return output


def line_of(words):
    lines = SOURCE.read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if words in line)
    return number


@pytest.mark.parametrize("release", DIGESTS)
def test_the_copy_is_as_it_was_released(release):
    digest = hashlib.sha256()
    for header in sorted((HEADERS.parent / release).rglob("*.h")):
        digest.update(header.read_bytes())
    assert digest.hexdigest() == DIGESTS[release]


def test_the_extension_uses_every_public_macro():
    headers = "".join((HEADERS / "hybridlog" / h).read_text() for h in ("hybridlog.h", "mllog.h"))
    macros = re.findall(r"^#define (?!HYBRIDLOG_DETAIL)(\w+\()", headers, re.MULTILINE)
    assert len(macros) == 22
    assert set(macros) <= set(re.findall(r"\w+\(", SOURCE.read_text()))


@pytest.mark.parametrize("module", ["logging", "hybridlog"])
def test_every_call_gives_its_record(output, module):
    code = """
        layout = "%(name)s %(levelno)d %(filename)s:%(lineno)d %(funcName)s %(message)s"
        handler = sys.modules[sys.argv[2]].StreamHandler(sys.stdout)
        logging.basicConfig(format=layout, handlers=[handler])
        for name in "levels values conditions formatted_at_the_call loggers from_c".split():
            getattr(extension, name)()
    """

    def record(function, words, message, level=20, logger="released", lines_below=0):
        place = f"{SOURCE.name}:{line_of(words) + lines_below}"
        return f"{logger} {level} {place} {function} {message}"

    assert output(code, module) == [
        *(
            record("levels", f'_TRACE("{text}")', text, level, lines_below=index)
            for text in ("short", "long")
            for index, level in enumerate(LEVELS)
        ),
        record("values", "UINT64_MAX", f"true c é -3 {2**64 - 1}"),
        record("values", "__int128", f"{-(2**100)} {2**127}"),
        record("values", "2.5L", "0.1 1e+21 2.5   0.12"),
        record("values", "0xab", "0x0 0xab"),
        record("values", '"literal"', "literal string view (null)"),
        record("values", "Mode::Fast", "(1, 2) 3 {}"),
        record("values", "{::.1f}", '[[1], [2, 3]] ["a", "b"] [1.0, 2.0]'),
        record("values", "100'000", "x" * 100_000),
        record("values", '"fields"', "fields"),
        record("conditions", "_ONCE", "once 0"),
        record("conditions", "_EVERY_N", "every third 0"),
        record("conditions", "_EVERY_SECONDS", "hourly 0"),
        record("conditions", "_ON_RANK", "on rank 2"),
        record("conditions", "_EVERY_N", "every third 3"),
        record("formatted_at_the_call", "_STREAM", "streamed (1, 2)"),
        record("formatted_at_the_call", "_PRINTF", "printed 007", 30),
        record("formatted_at_the_call", "in a lambda", "in a lambda"),
        record("loggers", "_TO(other, INFO", "enabled false true", logger="other"),
        "other 30 elsewhere.cpp:12 caller placed",
        "root 40 (unknown file):0 (unknown function) to the root",
        record("from_c", "hybridlog_enabled", "enabled 0 1"),
        "other 25 solver.c:34 solve cut",
        "root 50 (unknown file):0 (unknown function) to the root",
    ]


def test_fields_keep_their_types(output):
    code = """
        layout = "%(count)r %(ratio)r %(done)r %(label)r"
        logging.basicConfig(stream=sys.stdout, format=layout)
        logging.getLogger("released").addFilter(lambda record: record.getMessage() == "fields")
        extension.values()
    """
    assert output(code) == ["7 0.5 True 'text'"]


def test_sites_that_have_logged_follow_a_change_of_level(output):
    code = """
        logging.basicConfig(stream=sys.stdout, format="%(levelno)d")
        for level in (40, 5, 50):
            logging.getLogger("released").setLevel(level)
            extension.levels()
    """
    assert list(map(int, output(code))) == [40, 50] * 2 + [*LEVELS] * 2 + [50] * 2


def test_mlperf_events_reach_the_shared_logger(output):
    lines = output("import hybridlog.mllog; extension.mlperf()")
    events = [json.loads(line.removeprefix(":::MLLOG ")) for line in lines]
    assert [type(event.pop("time_ms")) for event in events] == [int] * 3
    assert events == [
        {
            "namespace": "",
            "event_type": kind,
            "key": key,
            "value": value,
            "metadata": {"file": str(SOURCE), "lineno": line_of(f'"{key}"'), **metadata},
        }
        for kind, key, value, metadata in [
            ("INTERVAL_START", "eval_start", None, {"epoch_num": 3}),
            ("POINT_IN_TIME", "eval_accuracy", 0.75, {"epoch_num": 3}),
            ("INTERVAL_END", "eval_stop", None, {}),
        ]
    ]


def test_a_burst_is_in_the_file_when_flush_returns(output):
    code = """
        logging.basicConfig(format="%(message)s", handlers=[hybridlog.FileHandler("burst.log")])
        extension.burst.restype = ctypes.c_bool
        assert extension.burst(50_000)
        print(open("burst.log").read(), end="")
    """
    assert output(code) == [f"record {i}" for i in range(50_000)]
