"""The standard library's types, format_as, fmt's formatters and CUDA's types as arguments."""

import ctypes
import importlib.util
import json
from pathlib import Path

import pytest
from harness import SOURCES, build_flags, build_library, missing, require_program, run
from stored_history import HISTORY, stored

SOURCE = SOURCES / "everyday_types.cpp"
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")
GROUPS = ("numbers", "wide_text", "holders", "with_format_as", "with_own_operators")


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("types") / "types.so"
    return build_library(SOURCE, path, "-std=c++17", *STRICT)


@pytest.fixture(scope="module")
def calls(library_path):
    return ctypes.PyDLL(str(library_path))


def assert_as_expected(seen):
    assert seen.records
    assert seen.messages == [record.expected for record in seen.records]


@pytest.mark.parametrize("group", GROUPS)
def test_values_print_as_documented(calls, seen, group):
    getattr(calls, group)()
    assert_as_expected(seen)


@pytest.mark.extended
def test_values_print_the_same_with_clang_and_cpp20_and_no_rtti(tmp_path, seen):
    flags = ("-std=c++20", "-fno-rtti", *STRICT)
    path = build_library(SOURCE, tmp_path / "lib.so", *flags, compiler=require_program("clang++"))
    for group in GROUPS:
        getattr(ctypes.PyDLL(str(path)), group)()
    assert_as_expected(seen)


@pytest.mark.extended
def test_cudas_types_print_as_numbers(tmp_path, seen):
    nvcc = [require_program("nvcc"), "-std=c++17", "-Werror=all-warnings", "-shared"]
    flags = ("-Xcompiler=-fPIC", *build_flags("--cflags"), *build_flags("--libs"))
    run([*nvcc, SOURCES / "cuda_types.cu", *flags, "-o", tmp_path / "lib.so"], timeout=300)
    for group in ("cuda_types", *GROUPS):
        getattr(ctypes.PyDLL(str(tmp_path / "lib.so")), group)()
    assert_as_expected(seen)


@pytest.mark.extended
@pytest.mark.parametrize(
    "whose", ["the system's", pytest.param("torch's", marks=pytest.mark.torch)]
)
def test_types_that_fmt_knows_print_with_the_authors_fmt(tmp_path, seen, whose):
    flags = []
    if whose == "torch's":
        flags = ["-isystem", Path(importlib.util.find_spec("torch").origin).parent / "include"]
    elif not Path("/usr/include/fmt").exists():
        missing("fmt")
    path = build_library(SOURCES / "fmt_types.cpp", tmp_path / "lib.so", *STRICT, *flags)
    ctypes.PyDLL(str(path)).log_cases()
    assert_as_expected(seen)


def test_stream_drops_a_last_newline_and_uses_the_callers_operators(calls, seen):
    calls.streams()
    assert seen.messages == [
        *("line", "two\nlines", "  ff 5"),
        *("own 0", "1own", "own (1,2)", "any1 own", "deduced nullptr"),
        *("moved0own", "own", "forwarded1 own 442"),
    ]


def test_field_is_a_number_where_its_value_stands_for_one(calls, seen):
    calls.fields()
    keys = ("optional", "none", "atomic", "meters", "pair", "time", "wide")
    values = [getattr(seen.records[0], key) for key in keys]
    assert repr(values) == repr([3, "None", True, 0.5, '(1, "a")', "5ms", "é"])


def test_mlperf_event_holds_them_as_json(script, library_path):
    code = "import hybridlog.mllog; ctypes.PyDLL(sys.argv[1]).events()"
    event = json.loads(script(code, library_path).stdout.removeprefix(":::MLLOG "))
    assert event["value"] == {"1": [True, None], "2": [False, 0.5]}
    del event["metadata"]["file"], event["metadata"]["lineno"]
    assert event["metadata"] == {"set": [1], "variant": "a", "time": "5ms", "size": 2.0}


def test_they_read_back_from_a_history(script, tmp_path, library_path):
    script(HISTORY + "ctypes.PyDLL(sys.argv[1]).for_the_history()", library_path)
    [record] = stored(tmp_path)
    assert (record["message"], record["set"]) == ("{1: (2.5, None)} (1.0+2.0i) 5ms", "{1}")


def test_range_too_large_to_copy_says_that_it_goes_on(calls, seen):
    calls.too_long()
    assert seen.messages[0].endswith("0i, 0i, ...]")


def test_they_add_no_symbol_that_libraries_would_share(library_path):
    symbols = run([require_program("nm"), "-DC", "--defined-only", library_path]).stdout
    assert "for_the_history" in symbols
    unique = [line for line in symbols.splitlines() if " u " in line]
    assert [line for line in unique if "hybridlog" in line or "std::__detail" in line] == []
