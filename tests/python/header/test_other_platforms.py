"""Where there is no core, the header still compiles with HYBRIDLOG_OPTIONAL."""

import importlib.util
import sys

import pytest
from harness import SOURCES, build_flags, missing, require_program, run

pytestmark = [pytest.mark.cross, pytest.mark.extended]

STRICT = ("-Wall", "-Wextra", "-Werror", "-DHYBRIDLOG_OPTIONAL", '-DHYBRIDLOG_LOGGER="other"')
IN_C = """
#include <hybridlog/c_api.h>
void greet(void) { hybridlog_log("c", 30, __FILE__, __LINE__, __func__, "hello", 5); }
"""


def compiler_for(platform, language):
    if platform == "mingw-w64":
        return [
            require_program(f"x86_64-w64-mingw32-{'g++' if language == 'c++' else 'gcc'}-posix")
        ]
    if importlib.util.find_spec("ziglang") is None:
        missing("ziglang")
    # Clang, with the headers of musl and of a libc++ that is set up for it.
    return [sys.executable, "-m", "ziglang", language, "-target", "x86_64-linux-musl"]


@pytest.mark.parametrize("platform", ["mingw-w64", "musl"])
@pytest.mark.parametrize("language", ["c++", "cc"])
def test_the_fallback_compiles_without_a_warning_and_refers_to_no_core(
    tmp_path, platform, language
):
    (tmp_path / "plain.c").write_text(IN_C)
    source = ("-std=c++17", SOURCES / "optional.cpp") if language == "c++" else ("plain.c",)
    command = [*compiler_for(platform, language), *STRICT, *build_flags("--cflags"), *source]
    caches = {"ZIG_GLOBAL_CACHE_DIR": tmp_path, "ZIG_LOCAL_CACHE_DIR": tmp_path}
    run([*command, "-c", "-o", "code.o"], cwd=tmp_path, env=caches, timeout=300)
    nm = "x86_64-w64-mingw32-nm" if platform == "mingw-w64" else "nm"
    undefined = run([nm, "--undefined-only", "code.o"], cwd=tmp_path).stdout
    assert "fwrite" in undefined
    assert "hybridlog" not in undefined and "dl_iterate_phdr" not in undefined
