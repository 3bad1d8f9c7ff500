"""The manual's recipes for nanobind, Cython, and a C library that logs through a callback."""

import importlib.util
import sys

import extension_guide as guide
import pytest
from harness import build_flags, build_library, missing, run, run_script

pytestmark = pytest.mark.extended

SHOW_PLACES = """
import logging, sys
import myops
form = "%(name)s %(levelname)s %(filename)s:%(lineno)d %(message)s"
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format=form)
print(myops.twice(21))
"""

# Each thread's pieces come between the other's.
CODEC = r"""
#include <pthread.h>
#include "codec.h"

static void (*say)(enum codec_level, const char*);
void codec_set_log_callback(void (*callback)(enum codec_level, const char*)) { say = callback; }

static void* work(void* name) {
  say(CODEC_WARNING, name);
  say(CODEC_INFO, " is slow\n");
  say(CODEC_ERROR, name);
  return 0;
}

void codec_run(void) {
  char* names[] = {"left", "right"};
  say(CODEC_INFO, "loading ");
  for (int i = 0; i < 2; ++i) {
    pthread_t thread;
    pthread_create(&thread, 0, work, names[i]);
    pthread_join(thread, 0);
    say(CODEC_INFO, ".");
  }
  say(CODEC_INFO, " done\nfirst\nsecond\n");
  say(CODEC_DEBUG, "hidden ");
  say(CODEC_INFO, "to its end\n");
  say(CODEC_INFO, "");
  say(CODEC_INFO, "no newline");
}
"""


def write_recipe(folder, tool, *names):
    if importlib.util.find_spec(tool) is None:
        missing(tool)
    guide.write(folder, "myops/__init__.py")
    for name in names:
        (folder / name).write_text(guide.text_of(f"{tool}/{name}"))


def test_nanobind_extension_logs(tmp_path):
    write_recipe(tmp_path, "nanobind", "kernels.cpp", "CMakeLists.txt")
    # What scikit-build-core would tell CMake.
    nanobind = run([sys.executable, "-m", "nanobind", "--cmake_dir"]).stdout.strip()
    options = (
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dnanobind_DIR={nanobind}",
        f"-Dhybridlog_DIR={build_flags('--cmakedir')[0]}",
    )
    run(["cmake", "-B", "build", "-G", "Ninja", *options], cwd=tmp_path)
    run(["cmake", "--build", "build"], cwd=tmp_path, timeout=300)
    run(["cmake", "--install", "build", "--prefix", "."], cwd=tmp_path)
    shown = run_script(tmp_path, SHOW_PLACES).stdout
    assert shown == "myops._C INFO kernels.cpp:5 doubling 21\n42\n"


def test_cython_logs_a_format_with_arguments_from_its_own_line(tmp_path):
    write_recipe(tmp_path, "cython", "_C.pyx", "build.sh")
    run(["sh", "-e", "build.sh"], cwd=tmp_path, timeout=300)
    assert run_script(tmp_path, SHOW_PLACES).stdout == "myops._C INFO _C.pyx:7 doubling 21\n42\n"


def test_a_callbacks_pieces_become_whole_lines(tmp_path):
    guide.write(tmp_path, "codec.h", "codec_logs.cpp")
    (tmp_path / "codec.c").write_text(CODEC)
    run(["cc", "-c", "-fPIC", "codec.c"], cwd=tmp_path)
    flags = (tmp_path / "codec.o", "-std=c++17", "-Wall", "-Wextra", "-Werror")
    build_library(tmp_path / "codec_logs.cpp", tmp_path / "codec.so", *flags)
    code = """
        import ctypes, logging, sys, hybridlog
        logging.basicConfig(level=logging.INFO, stream=sys.stdout)
        ctypes.CDLL("./codec.so").run()
    """
    lines = run_script(tmp_path, code).stdout.splitlines()
    assert lines[:5] == [
        "WARNING:codec:left is slow",
        "WARNING:codec:right is slow",
        "INFO:codec:loading .. done",
        "INFO:codec:first",
        "INFO:codec:second",
    ]
    assert sorted(lines[5:]) == ["ERROR:codec:left", "ERROR:codec:right", "INFO:codec:no newline"]
