"""An extension that logs and then overflows a buffer, under AddressSanitizer."""

import os
import re

import pytest
from harness import build_library, missing, run
from process_life import SET_UP

SOURCE = """
#define HYBRIDLOG_LOGGER "probe"
#include <hybridlog/hybridlog.h>
#include <thread>

extern "C" void overflow(int on_thread) {
  if (on_thread != 0) return std::thread(overflow, 0).join();
  volatile char* bytes = new char[4];
  for (int i = 0; i <= 4; ++i) {
    LOG_INFO("writing byte {}", i);
    bytes[i] = 0;
  }
}
"""


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """The library, and the variables under which Python can load it."""
    compiler = os.environ.get("CXX", "c++")
    names = ("libasan.so", "libstdc++.so")
    preload = [run([compiler, f"-print-file-name={name}"]).stdout.strip() for name in names]
    if not os.path.isabs(preload[0]):
        missing("libasan")
    source = tmp_path_factory.mktemp("sanitized") / "overflow.cpp"
    source.write_text(SOURCE)
    library = build_library(source, source.with_suffix(".so"), "-fsanitize=address")
    return library, {"LD_PRELOAD": " ".join(preload), "ASAN_OPTIONS": "detect_leaks=0:symbolize=0"}


@pytest.mark.no_asan
@pytest.mark.parametrize(
    ("set_up", "on_thread", "env"),
    [
        (SET_UP["setup"], 0, {}),
        (SET_UP["buffered"], 1, {}),
        ("logging.basicConfig(level='INFO')\n", 0, {"HYBRIDLOG_SYNC": 1}),
    ],
    ids=["setup", "buffered", "standard"],
)
def test_the_last_line_comes_before_the_report(script, sanitized, set_up, on_thread, env):
    library, preload = sanitized
    code = f"{set_up}ctypes.PyDLL({str(library)!r}).overflow({on_thread})"
    stderr = script(code, env=preload | env, status=1).stderr
    assert re.findall(r"writing byte \d|(?<=ERROR: AddressSanitizer: )\S+", stderr) == [
        *(f"writing byte {i}" for i in range(5)),
        "heap-buffer-overflow",
    ]


@pytest.mark.no_asan
def test_the_sanitizer_alone_sends_no_record_past_a_filter(script, sanitized):
    code = "logging.getLogger('probe').addFilter(lambda _: False)\nprobe.error(b'secret')"
    assert script("hybridlog.setup()\n" + code, env=sanitized[1]).stderr == ""
