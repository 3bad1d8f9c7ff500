"""Which logger and minimum level a call has, however its file is built."""

import re

import pytest
from harness import build_flags, extended, require_program, run

INCLUDE = "#include <hybridlog/hybridlog.h>\n"
compilers = pytest.mark.parametrize("compiler", ["g++", extended("clang++")])


@pytest.fixture
def build(tmp_path, compiler):
    def build(*arguments, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        run([require_program(compiler), *build_flags("--cflags"), *arguments], cwd=tmp_path)

    return build


def logged(folder):
    """The logger and the text of each line that a.out writes."""
    return re.findall(r"\[(\w+)\]\[[\w.]+:\d+\] (.*)", run([folder / "a.out"]).stderr)


@compilers
def test_a_file_may_define_both_after_a_precompiled_header(tmp_path, build, compiler):
    compiled = "all.h.gch" if compiler == "g++" else "all.h.pch"
    build("-std=c++17", "-x", "c++-header", "all.h", "-o", compiled, all_h=INCLUDE)
    code = f"""
        #define HYBRIDLOG_LOGGER "kernels"
        #define HYBRIDLOG_MIN_LEVEL 40
        {INCLUDE}
        int main() {{
          LOG_WARNING("compiled out");
          LOG_ERROR("plain");
          HYBRIDLOG_STREAM(ERROR) << "streamed";
          HYBRIDLOG_PRINTF(ERROR, "printed");
          HYBRIDLOG_AT(40, "chosen");
          HYBRIDLOG_TIMED(ERROR, "timed");
        }}
    """
    flags = ("-std=c++17", "-include", "all.h", "-Werror=invalid-pch")
    build(*flags, "main.cpp", *build_flags("--libs"), main_cpp=code)
    assert [(logger, text.split()[0]) for logger, text in logged(tmp_path)] == [
        ("kernels", text) for text in ("plain", "streamed", "printed", "chosen", "timed")
    ]


@pytest.mark.extended
@pytest.mark.parametrize(("compiler", "optimization"), [("g++", "-O0"), ("g++", "-O2")])
def test_a_function_in_a_header_has_the_logger_that_the_manual_says(tmp_path, build, optimization):
    header = f"""{INCLUDE}
        static inline void own() {{ LOG_ERROR("static"); }}
        inline void named() {{ HYBRIDLOG_TO(hybridlog::get_logger("shared"), ERROR, "named"); }}
    """
    start = '#define HYBRIDLOG_LOGGER "%s"\n#include "both.h"\n'
    build(
        *("-std=c++17", optimization, "left.cpp", "right.cpp", *build_flags("--libs")),
        both_h=header,
        left_cpp=start % "left" + "void right(); int main() { own(); named(); right(); }",
        right_cpp=start % "right" + "void right() { own(); named(); }",
    )
    named = ("shared", "named")
    assert logged(tmp_path) == [("left", "static"), named, ("right", "static"), named]


@pytest.mark.extended
@compilers
def test_an_ordinary_function_in_a_modules_interface_logs(tmp_path, build, compiler):
    interface = f"""module;
        #define HYBRIDLOG_LOGGER "ops"
        {INCLUDE}
        export module ops;
        export void step(int number) {{ LOG_ERROR("{{}} {{}}", "step", number); }}
    """
    files = {"ops_cppm": interface, "main_cpp": "import ops;\nint main() { step(7); }"}
    if compiler == "g++":
        module = ("-fmodules-ts", "-x", "c++", "ops.cppm")
    else:
        build("-std=c++20", "--precompile", "ops.cppm", "-o", "ops.pcm", **files)
        module = ("-fmodule-file=ops.pcm", "ops.pcm")
    build("-std=c++20", *module, "main.cpp", *build_flags("--libs"), **files)
    assert logged(tmp_path) == [("ops", "step 7")]
