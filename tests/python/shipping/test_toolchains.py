"""Compilers that are too old to build hybridlog, and libraries that are older than its compiler."""

import re
from pathlib import Path

import hybridlog
import pytest
from harness import ROOT, build_library, run


@pytest.mark.extended
def test_a_standard_library_like_gcc_10s_gets_a_message_that_names_gcc_11(tmp_path):
    # What sets GCC 10 apart: its std::to_chars takes only integers.
    (tmp_path / "charconv").write_text("""
        namespace std {
        enum class chars_format { scientific = 1, fixed = 2, hex = 4, general = 3 };
        struct to_chars_result { char* ptr; };
        to_chars_result to_chars(char* first, char* last, long value, int base = 10);
        }
    """)
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DCMAKE_CXX_FLAGS=-I{tmp_path}"]
    assert "hybridlog needs GCC 11 or later" in run(command, status=1).stderr
    run([*command, "-DCMAKE_CXX_FLAGS="])  # the failure is not remembered


def traces_of_iostream(library):
    """GCC 13's needs GLIBCXX_3.4.32. An earlier GCC's leaves an object of its own in its place."""
    symbols = run(["nm", "--with-symbol-versions", library]).stdout
    assert "hybridlog" in symbols, "stripped"
    return re.findall(r"__ioinit|ios_base_library_init|GLIBCXX_3\.4\.32", symbols)


@pytest.mark.extended
def test_nothing_of_ours_needs_the_libstdcxx_of_gcc_13_for_iostream(tmp_path):
    source = """
        #include <hybridlog/c_api.h>
        #include <hybridlog/hybridlog.h>
        #include <hybridlog/mllog.h>
        void greet() { HYBRIDLOG_STREAM(INFO) << 1; }
    """
    libraries = []
    for name, text in (("plain", source), ("control", "#include <iostream>" + source)):
        (tmp_path / f"{name}.cpp").write_text(text)
        libraries.append(build_library(tmp_path / f"{name}.cpp", tmp_path / f"{name}.so"))
    assert traces_of_iostream(libraries.pop())
    bindings = Path(hybridlog._native.__file__)
    libraries += [bindings, bindings.parent / "lib/libhybridlog.so.1"]
    assert [library for library in libraries if traces_of_iostream(library)] == []
